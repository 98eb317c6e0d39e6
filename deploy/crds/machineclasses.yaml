# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineclasses.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: MachineClass
    plural: machineclasses
    singular: machineclass
    shortNames:
    - mcl
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Valid
      type: boolean
      jsonPath: .status.specValid
      priority: 0
    - name: Image
      type: string
      jsonPath: .status.image.url
      priority: 1
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: 'A template for machines: the image, the first-boot data, which Hosts will do, and the policies.'
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            properties:
              observedGeneration:
                type: integer
                description: The generation of the spec that this status speaks of.
              conditions:
                description: Standard conditions, Ready among them.
                items:
                  properties:
                    type:
                      description: What it is about, such as Ready.
                      type: string
                    status:
                      description: Whether that holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: A code that programs may depend on.
                      type: string
                    message:
                      default: ''
                      description: For people. Its wording may change.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                      description: The generation of the spec that it speaks of.
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              waiting:
                description: What an object waits for, since when, and what would help.
                properties:
                  step:
                    type: string
                    description: The step of the operation that it is in.
                  reason:
                    description: A code that programs may depend on.
                    type: string
                  message:
                    description: What it waits for, with the last error.
                    type: string
                  remedy:
                    type: string
                    description: What would help.
                  since:
                    description: When the wait began.
                    format: date-time
                    type: string
                required:
                - reason
                - message
                - since
                type: object
              specValid:
                type: boolean
                description: Absent until the spec has been checked.
              failureMessage:
                type: string
                description: Every fault, each with its site or Secret.
              image:
                properties:
                  url:
                    description: Without its query.
                    type: string
                  digest:
                    description: 'Of the file as published: sha256:<hex> or sha512:<hex>.'
                    type: string
                required:
                - url
                - digest
                type: object
                description: The one that new machines get.
              bootsOn:
                items:
                  enum:
                  - amd64/UEFI
                  - amd64/Legacy
                  - arm64/UEFI
                  type: string
                type: array
                description: Where that image can boot, by architecture and boot mode. Other Hosts are not claimed.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              image:
                description: 'A disk image: raw or qcow2, plain or compressed with gzip, xz or zstd.'
                properties:
                  url:
                    description: Where each site's gateway fetches it.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// URL, oci://REGISTRY/NAME:TAG or oci://REGISTRY/NAME@sha256:<64
                        hex digits>, with no spaces, user or password, and NAME in lower case
                      rule: self.matches(r'^(https?://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[!-~]*)?|oci://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[a-z0-9]+(([.]|__?|-+)[a-z0-9]+)*)+(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?(@sha256:[0-9a-f]{64})?)$')
                  checksum:
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be sha256:<64 hex digits>, sha512:<128 hex digits>, or the URL of a checksum
                        file
                      rule: self.matches(r'^(sha256:[0-9A-Fa-f]{64}|sha512:[0-9A-Fa-f]{128}|https?://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[!-~]*)?)$')
                    description: Of the disk's file as published. An image in a registry needs none, and takes no
                      checksum file.
                  credentialsSecret:
                    description: 'Keys: username and password. Sent only to the scheme, host and port of `url`,
                      and a registry''s token service.'
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an object, such as r1-u07
                          rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                    required:
                    - name
                    type: object
                required:
                - url
                type: object
                x-kubernetes-validations:
                - fieldPath: .checksum
                  message: is required, except for an oci:// image
                  rule: has(self.checksum) || self.url.startsWith('oci://')
                - fieldPath: .checksum
                  message: of an oci:// image must be sha256:<hex>, or be left out
                  rule: '!has(self.checksum) || !self.url.startsWith(''oci://'') || self.checksum.startsWith(''sha'')'
              sshKeySecret:
                description: 'Public keys that may log in (key: authorized_keys).'
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object, such as r1-u07
                      rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                  key:
                    maxLength: 253
                    type: string
                    description: 'Left out: the usual key for this field.'
                required:
                - name
                type: object
              userDataSecret:
                description: 'For cloud-init, Ignition or Talos, which gets it untouched (key: value).'
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be the name of an object, such as r1-u07
                      rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                  key:
                    maxLength: 253
                    type: string
                    description: 'Left out: the usual key for this field.'
                required:
                - name
                type: object
              metaData:
                description: More keys for the user data's templates. Every value is text.
                items:
                  properties:
                    key:
                      description: Templates read it as ds.meta_data.<key>.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits and underscores, such as rack_id
                        rule: self.matches(r'^([A-Za-z][A-Za-z0-9_]*)$')
                    value:
                      maxLength: 4096
                      type: string
                      description: This very text.
                    number:
                      description: offset + step * n, where n is the number that ends the machine's name, as in
                        compute-3.
                      properties:
                        offset:
                          default: 0
                          description: The value for machine 0.
                          minimum: 0
                          type: integer
                        step:
                          default: 1
                          description: The difference from one machine to the next.
                          minimum: 1
                          type: integer
                      type: object
                    label:
                      maxLength: 317
                      minLength: 1
                      type: string
                      description: The value of this label of the Host.
                    annotation:
                      maxLength: 317
                      minLength: 1
                      type: string
                      description: The value of this annotation of the Host.
                    mac:
                      properties:
                        nic:
                          maxLength: 15
                          type: string
                          x-kubernetes-validations:
                          - message: must be an interface's name, such as bond0
                            rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                          description: 'A name from the Host''s `nics`. Left out: its `bootMAC`.'
                      type: object
                      description: A MAC address of the Host, in lower case.
                    address:
                      properties:
                        network:
                          description: One of the class's `networks`.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: must be a lower-case word, such as ctlplane
                            rule: self.matches(r'^([a-z][-a-z0-9_]*)$')
                        family:
                          default: IPv4
                          description: Which address, where the network has both.
                          enum:
                          - IPv4
                          - IPv6
                          type: string
                      required:
                      - network
                      type: object
                      description: An address that the machine has leased, without its prefix length.
                    prefix:
                      default: ''
                      description: Text to put before the value.
                      maxLength: 256
                      type: string
                    suffix:
                      default: ''
                      description: Text to put after the value.
                      maxLength: 256
                      type: string
                  required:
                  - key
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of value, number, label, annotation, mac, address
                    rule: '[has(self.value), has(self.number), has(self.label), has(self.annotation), has(self.mac),
                      has(self.address)].exists_one(given, given)'
                  - fieldPath: .key
                    message: is set by Temper; choose another key
                    rule: '!(self.key in [''addresses'', ''bootstrap_token'', ''instance_id'', ''kubernetes_node'',
                      ''local_hostname'', ''name'', ''provider_id'', ''public_keys'', ''zone''])'
                  - fieldPath: .key
                    message: has a meaning to cloud-init; choose another key
                    rule: '!(self.key in [''base64_encoded_keys'', ''dsmode'', ''merge_how'', ''merge_type'', ''placement'',
                      ''seedfrom'', ''sensitive_keys''])'
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - key
                x-kubernetes-list-type: map
              hostSelector:
                description: 'The Hosts that its machines may claim. Left out: every Host.'
                properties:
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must all have these values.
                    type: object
                  matchExpressions:
                    description: Requirements that must all hold.
                    items:
                      properties:
                        key:
                          description: A label's name.
                          type: string
                        operator:
                          description: How the label is tested.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: For In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .values
                        message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                    maxItems: 64
                    type: array
                type: object
              hardware:
                description: The least hardware that a Host must report.
                properties:
                  architecture:
                    enum:
                    - amd64
                    - arm64
                    type: string
                    description: 'Left out: any that the image boots on.'
                  minCPUs:
                    minimum: 1
                    type: integer
                    description: Compared with the Host's status.hardware.cpus.
                  minMemory:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size such as 64Gi or 480G
                      rule: self.matches(r'^([0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?)$')
                    description: Compared with the Host's status.hardware.memory.
                  minGPUs:
                    minimum: 1
                    type: integer
                    description: Compared with the Host's status.hardware.gpus. A Host whose GPUs are not known
                      is not claimed.
                type: object
              rootDisk:
                description: Which local disk to install on, for a Host with no rootDisk. A profile's comes before
                  a class's.
                properties:
                  model:
                    maxLength: 256
                    minLength: 1
                    type: string
                    description: As lsblk prints it.
                  vendor:
                    maxLength: 256
                    minLength: 1
                    type: string
                    description: As lsblk prints it.
                  minSize:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size such as 64Gi or 480G
                      rule: self.matches(r'^([0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?)$')
                    description: It has at least this size.
                  rotational:
                    type: boolean
                    description: True for a spinning disk, and false for a solid-state one.
                  pick:
                    enum:
                    - Smallest
                    - Largest
                    type: string
                    description: 'Of those that match all else. Of equal ones it takes a blank one. Left out: exactly
                      one must match.'
                type: object
              rootMirror:
                type: boolean
                description: Installs on two disks, as a RAID 1 of Linux's md. Exactly two must match the Host's
                  rootDisk, or the rule.
              nics:
                items:
                  description: A name for a NIC, on each Host whose own `nics` lack that name.
                  properties:
                    name:
                      description: For a class's interfaces, networks and meta data to use.
                      maxLength: 15
                      type: string
                      x-kubernetes-validations:
                      - message: must be an interface's name, such as bond0
                        rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                    minSpeed:
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be bits a second, such as 25G or 100M
                        rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,3})?[MGT])$')
                      description: Its link has at least this speed.
                    maxSpeed:
                      maxLength: 16
                      type: string
                      x-kubernetes-validations:
                      - message: must be bits a second, such as 25G or 100M
                        rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,3})?[MGT])$')
                      description: Its link has at most this speed.
                    switch:
                      maxLength: 256
                      minLength: 1
                      type: string
                      description: The name of the switch that it is cabled to, by LLDP. * stands for any text,
                        and ? for one character.
                    port:
                      maxLength: 256
                      minLength: 1
                      type: string
                      description: That switch's port, written likewise.
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                description: Names for NICs, by speed, switch or port. For each name a Host's own entry counts first,
                  then its profile's.
              interfaces:
                description: Bonds, bridges and NICs for `networks` to use.
                items:
                  description: With neither bond nor bridge, it is the Host's NIC of this name.
                  properties:
                    name:
                      description: The name by which `networks` refer to it.
                      maxLength: 15
                      type: string
                      x-kubernetes-validations:
                      - message: must be an interface's name, such as bond0
                        rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                    bond:
                      properties:
                        mode:
                          description: Linux's bonding mode. 802.3ad is LACP.
                          enum:
                          - 802.3ad
                          - active-backup
                          - balance-alb
                          - balance-rr
                          - balance-tlb
                          - balance-xor
                          - broadcast
                          type: string
                        members:
                          description: Names from the `nics` of the Host, its profile or the class.
                          items:
                            maxLength: 15
                            type: string
                            x-kubernetes-validations:
                            - message: must be an interface's name, such as bond0
                              rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                          maxItems: 16
                          minItems: 1
                          type: array
                        hashPolicy:
                          enum:
                          - layer2
                          - layer2+3
                          - layer3+4
                          - encap2+3
                          - encap3+4
                          type: string
                          description: 'What chooses the member for a packet. Left out: layer2, which sends all
                            for one peer through one member.'
                        lacpRate:
                          enum:
                          - slow
                          - fast
                          type: string
                          description: 'How often the switch is asked to send LACP packets: every 30 s, or every
                            second. Left out: slow.'
                        monitorIntervalMs:
                          maximum: 60000
                          minimum: 1
                          type: integer
                          description: 'Milliseconds between checks of the members'' links (miimon). Left out: 100.'
                        primary:
                          maxLength: 15
                          type: string
                          x-kubernetes-validations:
                          - message: must be an interface's name, such as bond0
                            rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                          description: The member that is used whenever its link is up.
                      required:
                      - mode
                      - members
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .hashPolicy
                        message: needs the mode 802.3ad or balance-xor or balance-tlb or balance-alb
                        rule: '!has(self.hashPolicy) || self.mode in [''802.3ad'', ''balance-xor'', ''balance-tlb'',
                          ''balance-alb'']'
                      - fieldPath: .lacpRate
                        message: needs the mode 802.3ad
                        rule: '!has(self.lacpRate) || self.mode in [''802.3ad'']'
                      - fieldPath: .primary
                        message: needs the mode active-backup or balance-tlb or balance-alb
                        rule: '!has(self.primary) || self.mode in [''active-backup'', ''balance-tlb'', ''balance-alb'']'
                      - fieldPath: .primary
                        message: must be one of the members
                        rule: '!has(self.primary) || self.primary in self.members'
                      description: Makes it a bond.
                    bridge:
                      description: A Linux bridge with one uplink, and no spanning tree.
                      properties:
                        interface:
                          maxLength: 15
                          type: string
                          x-kubernetes-validations:
                          - message: must be an interface's name, such as bond0
                            rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                          description: 'The uplink: a bond, or a NIC. Left out: the boot interface.'
                        vlan:
                          maximum: 4094
                          minimum: 1
                          type: integer
                          description: 'The uplink''s VLAN. Left out: that of the networks on the bridge, or none.'
                        mtu:
                          maximum: 65535
                          minimum: 576
                          type: integer
                          description: 'Left out: that of the networks on the bridge.'
                      type: object
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .bridge
                    message: give either bond or bridge; a bridge can name a bond
                    rule: '!has(self.bond) || !has(self.bridge)'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              networks:
                description: 'Left out: DHCP on the boot interface.'
                items:
                  properties:
                    network:
                      description: Its addresses come from the Subnets of this network that select the Host, unless
                        it has `dhcp`.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be a lower-case word, such as ctlplane
                        rule: self.matches(r'^([a-z][-a-z0-9_]*)$')
                    interface:
                      maxLength: 15
                      type: string
                      x-kubernetes-validations:
                      - message: must be an interface's name, such as bond0
                        rule: self.matches(r'^([A-Za-z][-A-Za-z0-9_]*)$')
                      description: 'One of the class''s `interfaces`, or of the Host''s `nics`. Left out: the boot
                        interface.'
                    defaultRoute:
                      default: false
                      description: Through the Subnet's gateway, or the router that DHCP names.
                      type: boolean
                    dhcp:
                      type: boolean
                      description: Its IPv4 address comes from the site's DHCP server, and it needs no Subnet.
                    vlan:
                      maximum: 4094
                      minimum: 1
                      type: integer
                      description: 'Only with `dhcp`. Left out: untagged.'
                    mtu:
                      maximum: 65535
                      minimum: 576
                      type: integer
                      description: 'Only with `dhcp`. Left out: the interface''s own.'
                  required:
                  - network
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .vlan
                    message: 'needs dhcp: true; or set it on the Subnet'
                    rule: '!has(self.vlan) || has(self.dhcp) && self.dhcp'
                  - fieldPath: .mtu
                    message: 'needs dhcp: true; or set it on the Subnet'
                    rule: '!has(self.mtu) || has(self.dhcp) && self.dhcp'
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - network
                x-kubernetes-list-type: map
              kubernetes:
                properties:
                  cluster:
                    description: The cluster that the machines' Nodes appear in.
                    properties:
                      kubeconfigSecret:
                        description: 'Key: value.'
                        properties:
                          name:
                            description: The Secret's name.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of an object, such as r1-u07
                              rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                          key:
                            maxLength: 253
                            type: string
                            description: 'Left out: the usual key for this field.'
                        required:
                        - name
                        type: object
                      local:
                        default: false
                        description: The cluster that Temper runs in, where its operator allows that.
                        type: boolean
                    type: object
                    x-kubernetes-validations:
                    - message: 'give either kubeconfigSecret or local: true'
                      rule: has(self.kubeconfigSecret) != self.local
                  bootstrapToken:
                    default: false
                    description: Gives each install a token for `kubeadm join`, as bootstrap_token in its meta data.
                    type: boolean
                  nodeTemplate:
                    description: Kept in step on the machines' Nodes.
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        description: Set on each Node. Those that others have set are left.
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        description: Set on each Node. Those that others have set are left.
                        type: object
                      taints:
                        description: Set a moment after the Node has registered.
                        items:
                          properties:
                            key:
                              description: What a toleration names.
                              type: string
                            value:
                              type: string
                              description: 'Left out: empty.'
                            effect:
                              description: On pods that do not tolerate it.
                              enum:
                              - NoSchedule
                              - PreferNoSchedule
                              - NoExecute
                              type: string
                          required:
                          - key
                          - effect
                          type: object
                        type: array
                    type: object
                required:
                - cluster
                type: object
                description: 'Left out: the machines are not Kubernetes nodes.'
              health:
                properties:
                  joinTimeout:
                    default: 20m
                    description: 'How long a server has for each boot of an install: to write the image, and then
                      to come up from it.'
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                  unhealthyTimeout:
                    default: 10m
                    description: How long a machine may be unhealthy before it is Failed, and repaired.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                  conditions:
                    default:
                    - type: KernelDeadlock
                      status: 'True'
                    - type: ReadonlyFilesystem
                      status: 'True'
                    - type: DiskPressure
                      status: 'True'
                    - type: NetworkUnavailable
                      status: 'True'
                    description: A Node that is not Ready, or is gone, is always unhealthy.
                    items:
                      description: A condition of a Node that makes its machine unhealthy.
                      properties:
                        type:
                          description: Such as DiskPressure.
                          maxLength: 316
                          minLength: 1
                          type: string
                        status:
                          default: 'True'
                          description: The status that is bad.
                          enum:
                          - 'True'
                          - 'False'
                          - Unknown
                          type: string
                        timeout:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a duration such as 90s, 10m or 1h30m
                            rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                          description: 'Left out: unhealthyTimeout.'
                      required:
                      - type
                      type: object
                    maxItems: 32
                    type: array
                  powerPollInterval:
                    default: 1m
                    description: How often a machine's BMC is asked for its power.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                  powerOn:
                    default: false
                    description: Lets a repair, a rollout or the end of maintenance start a server that someone
                      else has powered off.
                    type: boolean
                  repair:
                    default: Reboot
                    description: Reimage tries a reboot first.
                    enum:
                    - None
                    - Reboot
                    - Reimage
                    type: string
                  repairCooldown:
                    default: 30m
                    description: The least time from one repair to the first for a new fault.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                  maxRepairs:
                    default: 3
                    description: For one machine, within a day.
                    maximum: 100
                    minimum: 1
                    type: integer
                  outagePercent:
                    default: 40
                    description: If more than this share of a zone or a cluster is unhealthy, and at least two machines,
                      none is repaired.
                    maximum: 100
                    minimum: 0
                    type: integer
                type: object
                default:
                  joinTimeout: 20m
                  unhealthyTimeout: 10m
                  conditions:
                  - status: 'True'
                    type: KernelDeadlock
                  - status: 'True'
                    type: ReadonlyFilesystem
                  - status: 'True'
                    type: DiskPressure
                  - status: 'True'
                    type: NetworkUnavailable
                  powerPollInterval: 1m
                  powerOn: false
                  repair: Reboot
                  repairCooldown: 30m
                  maxRepairs: 3
                  outagePercent: 40
                description: When a machine has failed, and how it is repaired.
              drain:
                properties:
                  timeout:
                    default: 2h
                    description: From the start of a drain until onTimeout applies.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                  volumeDetachTimeout:
                    default: 2m
                    description: For each pod. After it the drain names the volume, and goes on.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                  onTimeout:
                    default: Wait
                    description: Force powers the server off, and then removes the pods.
                    enum:
                    - Wait
                    - Force
                    type: string
                  shutdownTimeout:
                    default: 2m
                    description: How long the system has to shut itself down before its power is cut.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                type: object
                default:
                  timeout: 2h
                  volumeDetachTimeout: 2m
                  onTimeout: Wait
                  shutdownTimeout: 2m
                description: How a Node is emptied before its server is powered off.
              erase:
                properties:
                  onRelease:
                    default: RootDisk
                    description: What is erased when a machine is deleted.
                    enum:
                    - None
                    - RootDisk
                    - AllDisks
                    - Secure
                    type: string
                  onReimage:
                    default: RootDisk
                    description: What is erased before a machine is installed again.
                    enum:
                    - RootDisk
                    - AllDisks
                    - Secure
                    type: string
                type: object
                default:
                  onRelease: RootDisk
                  onReimage: RootDisk
                description: Which disks are erased, and how thoroughly.
            required:
            - image
            type: object
            x-kubernetes-validations:
            - fieldPath: .networks
              message: only one for each IP version may have defaultRoute
              rule: '!has(self.networks) || size(self.networks.filter(each, each.defaultRoute)) <= 2'
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 240
          message: metadata.name may have at most 240 characters
