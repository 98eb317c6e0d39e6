# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: metalmachines.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: MetalMachine
    plural: metalmachines
    singular: metalmachine
    shortNames:
    - mm
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
      priority: 0
    - name: Host
      type: string
      jsonPath: .status.host
      priority: 0
    - name: Node
      type: string
      jsonPath: .status.node
      priority: 0
    - name: Address
      type: string
      jsonPath: .status.addresses[?(@.type=="InternalIP")].address
      priority: 0
    - name: Class
      type: string
      jsonPath: .spec.machineClass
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
        description: 'A machine: one installed operating system on one Host, or a pre-provisioned one.'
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
              phase:
                enum:
                - Pending
                - Provisioning
                - Joining
                - Running
                - Unknown
                - Failed
                - Draining
                - Deprovisioning
                - Removed
                type: string
                description: Where it is in its life.
              host:
                type: string
                description: The Host that it has claimed.
              providerID:
                type: string
                description: 'That of its Node: temper://<namespace>/<id>, unless the Node brought its own.'
              node:
                type: string
                description: The name of its Node.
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
                description: The one that Temper has written to its disk. Absent during a write, and for a system
                  that was adopted.
              addresses:
                items:
                  properties:
                    type:
                      description: Whether it is an IP address or the host name.
                      enum:
                      - Hostname
                      - InternalIP
                      type: string
                    address:
                      description: The address or the name.
                      type: string
                  required:
                  - type
                  - address
                  type: object
                type: array
                description: Those that it has leased, those of its first-boot call, and its host name.
              eraseAt:
                format: date-time
                type: string
                description: When it is deleted and erased, if its set has removed it and nothing holds that up.
              lastOperation:
                properties:
                  type:
                    description: Such as Provision or Reboot.
                    type: string
                  state:
                    description: Whether it is under way, or how it ended.
                    enum:
                    - Processing
                    - Successful
                    - Failed
                    type: string
                  description:
                    description: Its step, or its outcome.
                    type: string
                  time:
                    description: When it ended, or else when its step or its wait began.
                    format: date-time
                    type: string
                required:
                - type
                - state
                - description
                - time
                type: object
                description: The one under way, or else the latest.
              agentLog:
                items:
                  type: string
                type: array
                description: The end of the agent's log, while an install is Failed.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              machineClass:
                description: The MachineClass to install it from.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of an object, such as r1-u07
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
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
                    description: 'Its SSH public keys. Left out: those that it shows at first contact are pinned.'
                    items:
                      maxLength: 4096
                      type: string
                    maxItems: 16
                    type: array
                required:
                - address
                type: object
              host:
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of an object, such as r1-u07
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                description: 'Left out: any free Host that fits.'
              hostSelector:
                description: Narrows the class's selector. It matters only while a Host is being chosen.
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
                description: 'Left out: any site. It matters only while a Host is being chosen.'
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
                description: Fixed addresses, by network. They matter only until the install begins.
                maxProperties: 32
                type: object
            type: object
            x-kubernetes-validations:
            - message: give either machineClass or preProvisioned
              rule: has(self.machineClass) != has(self.preProvisioned)
            - fieldPath: .host
              message: cannot go with preProvisioned
              rule: '!has(self.host) || !has(self.preProvisioned)'
            - fieldPath: .machineClass
              message: cannot be changed; delete the machine and create another
              rule: has(self.machineClass) == has(oldSelf.machineClass) && (!has(self.machineClass) || self.machineClass
                == oldSelf.machineClass)
            - fieldPath: .host
              message: cannot be changed; delete the machine and create another
              rule: has(self.host) == has(oldSelf.host) && (!has(self.host) || self.host == oldSelf.host)
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: metadata.name may have at most 63 characters
