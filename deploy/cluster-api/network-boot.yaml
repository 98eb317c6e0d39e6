# What network boot needs of the gateway's pod, and clusterctl's variables cannot give: see docs/installing.md.
# kubectl -n temper-system patch deployment temper-gateway --patch-file deploy/cluster-api/network-boot.yaml
spec:
  template:
    spec:
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        - name: gateway
          # Kubernetes gives no capability to a user but root. So this starts as root, and at once becomes the usual
          # user, who keeps only the right to bind ports 67 and 69.
          command: [setpriv, --reuid=65532, --inh-caps=+net_bind_service, --ambient-caps=+net_bind_service, temper-gateway]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            runAsGroup: 65532
            capabilities: {add: [NET_BIND_SERVICE, SETUID]}
