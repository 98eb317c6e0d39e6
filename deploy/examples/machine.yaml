# A server, a recipe and a machine. The addresses are documentation ranges; the Secrets are yours to create.
apiVersion: temper.metal/v1alpha1
kind: Host
metadata:
  name: a3-u12
  labels: {topology.kubernetes.io/zone: a3, role: storage}
spec:
  bmc:
    address: https://192.0.2.12
    credentialsSecret: {name: a3-u12-bmc}  # username, password
    caSecret: {name: bmc-ca}               # ca.crt
  bootMAC: "00:00:5e:00:53:12"
  rootDisk: {serial: BTYF2044}
---
apiVersion: temper.metal/v1alpha1
kind: MachineClass
metadata: {name: storage}
spec:
  image:
    url: https://images.example.com/storage-node.raw
    checksum: https://images.example.com/SHA256SUMS
  sshKeySecret: {name: operators}          # authorized_keys
  userDataSecret: {name: storage-join}     # value
  hostSelector: {matchLabels: {role: storage}}
  hardware: {minCPUs: 8, minMemory: 32Gi}
  kubernetes:
    cluster: {kubeconfigSecret: {name: production}}  # value
  health: {joinTimeout: 30m}
---
apiVersion: temper.metal/v1alpha1
kind: MetalMachine
metadata: {name: storage-0}
spec:
  machineClass: storage
