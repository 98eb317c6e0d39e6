# Required: image.repository, temporal.address with a login, and one entry in sites. See docs/installing.md.

image:
  repository: ""  # built from deploy/Dockerfile
  tag: ""  # empty: the chart's appVersion
  digest: ""  # sha256:..., in place of the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

temporal:
  address: ""  # HOST:PORT
  namespace: default
  tls: false  # each of the next four implies it
  serverName: ""  # if the certificate is not for the address's host
  caSecret: ""  # has ca.crt. Empty: the public CAs
  certSecret: ""  # has tls.crt and tls.key, for mTLS
  apiKeySecret: ""  # has api-key
  trusted: false  # true does without those two. Whoever reaches Temporal can then reinstall any server

# Each site gets workers and a gateway. A Host that names no site is in `default`.
sites: {}
#  default:
#    gatewayUrl: https://temper.example.com:8443  # where servers, BMCs and workers reach the gateway's Service
#    signingKeySecret: temper-signing
#    signingKey: signing.key  # the key of that Secret that signs
#    otherSigningKeys: []  # its keys that are only accepted, during a rotation
#    tlsSecret: temper-gateway-tls  # has tls.crt, tls.key, and ca.crt unless publicCa
#    issuerRef: {kind: ClusterIssuer, name: internal}  # has cert-manager fill tlsSecret
#    publicCa: false
#    networkBoot:  # left out: off. The site then has one gateway, on its node's network: see docs/installing.md
#      address: 192.0.2.2  # that node's, on the servers' network. Place the gateway there with gateway.nodeSelector
#      mode: proxy  # beside the site's DHCP server; or `files`, where that server sends them here
#      port: 8080  # plain HTTP, for loaders and the agent
#      statusPort: 8081  # for probes and metrics
#    worker: {}  # laid over `worker` below, as for a nodeSelector
#    gateway: {}  # and over `gateway`

# Temper gets Roles in these namespaces, and acts in no other. Empty: ClusterRoles, and all namespaces.
namespaces: []

crds:
  install: true  # they are upgraded with the release, and outlive it

# Each of these grants the rights that it needs.
localCluster:
  enabled: false  # classes may have Nodes in this cluster, and so drain and delete them
  bootstrapTokens: false  # and have Temper make their join tokens, in kube-system
clusterApi:
  enabled: false
openShiftRegistries:
  enabled: false  # sets may copy this cluster's registry mirrors
trustedNamespaces: []  # the only ones that may use the local cluster and the local executor. Empty: all
ansible:
  executor: job  # `local` needs no rights, but gives playbooks all of the worker's
  image: ""  # for sets that name none. Empty: Temper's own
  forks: 20
  nodeSelector: {}  # of the Jobs' pods. Empty: that of their site's workers
  tolerations: []  # likewise
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {cpu: "2", memory: 2Gi}

# CIDRs, host names and *.domains where images, BMCs and other clusters may, and may not, be. See docs/security.md.
allowHosts: []
denyHosts: []
allowLoopback: false

logLevel: info
otlpEndpoint: ""

watcher:
  replicas: 2  # one works, and the others stand by
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  egress: []  # a NetworkPolicy's rules. Empty: anywhere

worker:
  replicas: 2
  resources:
    requests: {cpu: 500m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  egress: []

gateway:
  replicas: 2
  service:
    type: LoadBalancer  # its port is that of the site's gatewayUrl
    annotations: {}
  clients: []  # CIDRs of the servers and BMCs. Empty: anyone
  bootIso: /usr/share/temper/agent.iso  # the image's own. Another can come from extraVolumes
  bootIsoArm64: /usr/share/temper/agent-arm64.iso  # likewise. Empty: Arm servers get no agent
  imageCaSecret: ""  # has ca.crt, a CA of image servers
  cache:  # each replica has its own
    size: 90Gi  # for the images, and the files of the fetches under way
    volumeSize: 100Gi
    persistent: true  # false: an emptyDir
    storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  egress: []

networkPolicies:
  enabled: true
  metricsFrom: [{namespaceSelector: {}}]  # a NetworkPolicy's peers. This is any pod of the cluster; empty is nobody

monitoring:  # for the Prometheus operator
  enabled: false
  labels: {}
