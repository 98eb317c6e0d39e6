# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodesets.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: NodeSet
    plural: nodesets
    singular: nodeset
    shortNames:
    - nset
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Replicas
      type: integer
      jsonPath: .status.replicas
      priority: 0
    - name: Running
      type: integer
      jsonPath: .status.running
      priority: 0
    - name: Up-to-date
      type: integer
      jsonPath: .status.upToDate
      priority: 0
    - name: Version
      type: string
      jsonPath: .status.deployedVersion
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
        description: A group of machines with Ansible variables, ordered services and a disruption budget.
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
              replicas:
                type: integer
                description: All members, numbered and named, but for those that are removed.
              running:
                type: integer
                description: How many members are Running.
              upToDate:
                type: integer
                description: How many members have had every service with its present inputs.
              selector:
                type: string
                description: Selects its machines, for the scale subresource.
              members:
                items:
                  properties:
                    name:
                      description: Of its MetalMachine.
                      type: string
                    hostNames:
                      items:
                        properties:
                          network:
                            description: The network that the address is on.
                            type: string
                          address:
                            description: The member's address there.
                            type: string
                          name:
                            description: With the Subnet's domain, if it has one.
                            type: string
                        required:
                        - network
                        - address
                        - name
                        type: object
                      type: array
                      description: One for each of its addresses.
                    changed:
                      items:
                        type: string
                      type: array
                      description: What differs from what was applied. Absent if the member is up to date, or not
                        running yet.
                  required:
                  - name
                  type: object
                type: array
                description: Each member's names, and what is out of date there.
              removed:
                items:
                  properties:
                    name:
                      description: Of its MetalMachine.
                      type: string
                    eraseAt:
                      format: date-time
                      type: string
                      description: Absent while something holds that up, which the machine's own status names.
                  required:
                  - name
                  type: object
                type: array
                description: Members that it no longer wants, and that are off with their disks whole.
              nameservers:
                items:
                  type: string
                type: array
                description: Of the management network.
              searchDomains:
                items:
                  type: string
                type: array
                description: Of the management network.
              hostsConfigMap:
                type: string
                description: Its key `hosts` has the members' names in the form of /etc/hosts.
              rollouts:
                items:
                  properties:
                    name:
                      description: Of the NodeRollout.
                      type: string
                    phase:
                      description: As in its own status.
                      type: string
                    time:
                      description: When it ended, or else when it started.
                      format: date-time
                      type: string
                  required:
                  - name
                  - phase
                  - time
                  type: object
                type: array
                description: The latest first.
              deployedVersion:
                type: string
                description: spec.version, once every member has had every service with it.
              deployedImages:
                additionalProperties:
                  type: string
                type: object
                description: The images, once every member has had every service with them.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              machineClass:
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of an object, such as r1-u07
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                description: For the numbered members, and for named ones that have no class of their own.
              replicas:
                default: 0
                description: How many members are numbered, as <set>-0, <set>-1 and so on.
                maximum: 2000
                minimum: 0
                type: integer
              members:
                additionalProperties:
                  properties:
                    preProvisioned:
                      description: A system that was installed by other means. Temper only configures it.
                      properties:
                        address:
                          description: 'Where Ansible reaches it: an IP address, or a DNS name in lower case.'
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be an IP address or a DNS name
                            rule: isIP(self) || self.matches('^([a-z0-9][-a-z0-9]*[.])*[a-z][-a-z0-9]*$')
                        hostKeys:
                          description: 'Its SSH public keys. Left out: those that it shows at first contact are
                            pinned.'
                          items:
                            maxLength: 4096
                            type: string
                          maxItems: 16
                          type: array
                      required:
                      - address
                      type: object
                    machineClass:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                      description: 'Left out: the set''s.'
                    host:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      type: string
                      description: 'Left out: any free Host that fits.'
                    addresses:
                      additionalProperties:
                        items:
                          maxLength: 45
                          type: string
                          x-kubernetes-validations:
                          - message: must be an IP address
                            rule: isIP(self)
                        maxItems: 16
                        type: array
                      description: Fixed addresses, by network.
                      maxProperties: 8
                      type: object
                    ansible:
                      properties:
                        user:
                          maxLength: 64
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.@]*$
                          type: string
                          description: 'Left out: root.'
                        port:
                          maximum: 65535
                          minimum: 1
                          type: integer
                          description: 'Left out: the one that the machine named in its first-boot call, or 22.'
                        managementNetwork:
                          maxLength: 63
                          type: string
                          description: 'Whose address Ansible connects to. Left out: ctlplane, or else the machine''s
                            first address.'
                        vars:
                          description: The only values that Ansible may template.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        varsFrom:
                          description: Variables from ConfigMaps and Secrets. Later ones win, and `vars` over all
                            of them.
                          items:
                            description: Each key becomes a variable, whose value is the exact text.
                            properties:
                              configMapRef:
                                description: A ConfigMap or a Secret in the same namespace.
                                properties:
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  optional:
                                    default: false
                                    description: Whether it may be absent.
                                    type: boolean
                                required:
                                - name
                                type: object
                              secretRef:
                                description: A ConfigMap or a Secret in the same namespace.
                                properties:
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                    type: string
                                  optional:
                                    default: false
                                    description: Whether it may be absent.
                                    type: boolean
                                required:
                                - name
                                type: object
                              prefix:
                                default: ''
                                description: Put before each key.
                                maxLength: 64
                                type: string
                              optional:
                                default: false
                                description: Whether it may be absent. It can also be said in the reference.
                                type: boolean
                            type: object
                            x-kubernetes-validations:
                            - message: give either configMapRef or secretRef
                              rule: has(self.configMapRef) != has(self.secretRef)
                          maxItems: 32
                          type: array
                      type: object
                      description: These win over the set's.
                  type: object
                description: More members by name, or settings for a numbered one.
                maxProperties: 2000
                type: object
              hostSelector:
                description: Narrows the class's selector.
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
              site:
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and dashes, such as fra-1
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
                description: 'Where its members'' Hosts must be. Left out: any site.'
              deletionPolicy:
                default: Retain
                description: What deleting the set does to its machines. `--cascade=orphan` keeps them in any case.
                enum:
                - Retain
                - Delete
                type: string
              removalGrace:
                default: 1h
                description: 'How long a member that the set no longer wants is off before it is erased. 0s: it
                  is deleted at once.'
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 0s, 10m or 1h30m
                  rule: self.matches(r'^((0[hms]){1,3}|(0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
              disruption:
                description: It governs all that drains, reboots or removes a member.
                properties:
                  maxUnavailable:
                    default: 1
                    description: A count, or a percentage of the members, rounded down but at least 1.
                    minimum: 1
                    pattern: ^([1-9][0-9]?|100)%$
                    x-kubernetes-int-or-string: true
                  topologyKey:
                    maxLength: 317
                    type: string
                    description: A label of the Hosts. Only one of its values is disturbed at a time.
                  group:
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be lower-case letters, digits and dashes, such as fra-1
                      rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
                    description: Sets of one group share a budget, and the strictest of their limits holds.
                  hooks:
                    properties:
                      before:
                        description: Run on the machine once it has its slot, before it is disturbed.
                        items:
                          description: A NodeService in the same namespace, or a built-in one.
                          properties:
                            name:
                              description: The service's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object, such as r1-u07
                                rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                            optional:
                              default: false
                              description: Whether it is passed over while it does not exist.
                              type: boolean
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      verify:
                        description: They are repeated until they pass. Until then the machine keeps its slot.
                        items:
                          description: A NodeService in the same namespace, or a built-in one.
                          properties:
                            name:
                              description: The service's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object, such as r1-u07
                                rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                            optional:
                              default: false
                              description: Whether it is passed over while it does not exist.
                              type: boolean
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                      after:
                        description: Run once those of `verify` have passed.
                        items:
                          description: A NodeService in the same namespace, or a built-in one.
                          properties:
                            name:
                              description: The service's name.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of an object, such as r1-u07
                                rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                            optional:
                              default: false
                              description: Whether it is passed over while it does not exist.
                              type: boolean
                          required:
                          - name
                          type: object
                        maxItems: 64
                        type: array
                        x-kubernetes-list-map-keys:
                        - name
                        x-kubernetes-list-type: map
                    type: object
                    description: Services that run around each disruption.
                type: object
                default:
                  maxUnavailable: 1
                  hooks:
                    after: []
                    before: []
                    verify: []
              services:
                description: In the order in which they run.
                items:
                  description: A NodeService in the same namespace, or a built-in one.
                  properties:
                    name:
                      description: The service's name.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: must be the name of an object, such as r1-u07
                        rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                    optional:
                      default: false
                      description: Whether it is passed over while it does not exist.
                      type: boolean
                  required:
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              ansible:
                properties:
                  user:
                    maxLength: 64
                    pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.@]*$
                    type: string
                    description: 'Left out: root.'
                  port:
                    maximum: 65535
                    minimum: 1
                    type: integer
                    description: 'Left out: the one that the machine named in its first-boot call, or 22.'
                  managementNetwork:
                    maxLength: 63
                    type: string
                    description: 'Whose address Ansible connects to. Left out: ctlplane, or else the machine''s
                      first address.'
                  vars:
                    description: The only values that Ansible may template.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  varsFrom:
                    description: Variables from ConfigMaps and Secrets. Later ones win, and `vars` over all of them.
                    items:
                      description: Each key becomes a variable, whose value is the exact text.
                      properties:
                        configMapRef:
                          description: A ConfigMap or a Secret in the same namespace.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              default: false
                              description: Whether it may be absent.
                              type: boolean
                          required:
                          - name
                          type: object
                        secretRef:
                          description: A ConfigMap or a Secret in the same namespace.
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                            optional:
                              default: false
                              description: Whether it may be absent.
                              type: boolean
                          required:
                          - name
                          type: object
                        prefix:
                          default: ''
                          description: Put before each key.
                          maxLength: 64
                          type: string
                        optional:
                          default: false
                          description: Whether it may be absent. It can also be said in the reference.
                          type: boolean
                      type: object
                      x-kubernetes-validations:
                      - message: give either configMapRef or secretRef
                        rule: has(self.configMapRef) != has(self.secretRef)
                    maxItems: 32
                    type: array
                  sshKeySecret:
                    description: 'Key: ssh-privatekey. A set with services or hooks needs it.'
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
                  jumpHost:
                    description: The SSH server through which Ansible reaches the members.
                    properties:
                      address:
                        description: An IP address or a host name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be an IP address or a host name
                          rule: self.matches(r'^([A-Za-z0-9:][-A-Za-z0-9.:]*)$')
                      port:
                        default: 22
                        description: Its SSH port.
                        maximum: 65535
                        minimum: 1
                        type: integer
                      user:
                        description: Needs no shell there, only the right to forward connections.
                        maxLength: 64
                        type: string
                        x-kubernetes-validations:
                        - message: must be a user's name, such as cloud-admin
                          rule: self.matches(r'^([A-Za-z0-9_][-A-Za-z0-9_.@]*)$')
                      hostKeys:
                        description: It must show one of these, each as in /etc/ssh/ssh_host_*_key.pub.
                        items:
                          maxLength: 2048
                          type: string
                          x-kubernetes-validations:
                          - message: must be like `ssh-ed25519 AAAA...`
                            rule: self.matches(r'^((ssh|ecdsa|sk)-[-a-z0-9@.]+ +[A-Za-z0-9+/]+=*( [ -~]*)?)$')
                        maxItems: 8
                        minItems: 1
                        type: array
                      sshKeySecret:
                        description: 'Key: ssh-privatekey. Left out: the set''s.'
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
                    required:
                    - address
                    - user
                    - hostKeys
                    type: object
                  vaultPasswordSecret:
                    description: 'Key: password. It opens what the services have encrypted with ansible-vault.'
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
                  image:
                    maxLength: 512
                    type: string
                    description: 'The execution environment, where Ansible runs in Jobs. Left out: the worker''s
                      default.'
                  imagePullSecrets:
                    description: Secrets for pulling that image.
                    items:
                      description: A ConfigMap or a Secret in the same namespace.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          type: string
                        optional:
                          default: false
                          description: Whether it may be absent.
                          type: boolean
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                type: object
                description: How Ansible reaches the members, and their variables.
              version:
                maxLength: 128
                type: string
                description: The variable temper_version.
              images:
                additionalProperties:
                  type: string
                description: The variable temper_images. These win over those of imagesFrom.
                maxProperties: 256
                type: object
              imagesFrom:
                description: A ConfigMap.
                properties:
                  name:
                    description: The object's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    type: string
                  optional:
                    default: false
                    description: Whether it may be absent.
                    type: boolean
                required:
                - name
                type: object
              registries:
                description: Where the variable temper_registries_conf comes from.
                properties:
                  configMapRef:
                    description: A ConfigMap or a Secret in the same namespace.
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      optional:
                        default: false
                        description: Whether it may be absent.
                        type: boolean
                    required:
                    - name
                    type: object
                  key:
                    default: registries.conf
                    description: Of the ConfigMap.
                    maxLength: 253
                    type: string
                  openShift:
                    default: false
                    description: From the MachineConfig in which OpenShift keeps its own mirrors, whenever there
                      is one.
                    type: boolean
                type: object
                x-kubernetes-validations:
                - message: give either configMapRef or openShift
                  rule: has(self.configMapRef) != self.openShift
            type: object
            x-kubernetes-validations:
            - fieldPath: .machineClass
              message: is needed for numbered members
              rule: self.replicas == 0 || has(self.machineClass)
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 58
          message: metadata.name may have at most 58 characters
