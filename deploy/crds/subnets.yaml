# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: subnets.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: Subnet
    plural: subnets
    singular: subnet
    shortNames:
    - sn
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Network
      type: string
      jsonPath: .spec.network
      priority: 0
    - name: CIDR
      type: string
      jsonPath: .spec.cidr
      priority: 0
    - name: Leased
      type: integer
      jsonPath: .status.leased
      priority: 0
    - name: Free
      type: integer
      jsonPath: .status.free
      priority: 0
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
        description: An address range of one network, for all Hosts or for some.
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
              leased:
                type: integer
                description: How many of its addresses have a lease.
              retained:
                type: integer
                description: Of those leased, how many outlived their machine.
              free:
                type: integer
                description: Counted up to 2^53.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              network:
                description: The name by which classes ask for it.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be a lower-case word, such as ctlplane
                  rule: self.matches(r'^([a-z][-a-z0-9_]*)$')
              hostSelector:
                description: 'The Hosts that it has addresses for. Left out: every Host.'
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
              cidr:
                description: It may not overlap that of another Subnet in the namespace.
                maxLength: 49
                type: string
                x-kubernetes-validations:
                - message: must be a CIDR such as 198.51.100.0/24
                  rule: isCIDR(self)
              ranges:
                description: 'Where addresses are chosen from. Left out: all of the CIDR. A fixed address may lie
                  outside them.'
                items:
                  properties:
                    start:
                      description: The first address.
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address
                        rule: isIP(self)
                    end:
                      description: The last address.
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address
                        rule: isIP(self)
                  required:
                  - start
                  - end
                  type: object
                maxItems: 256
                type: array
              exclude:
                description: Never chosen. Nor are the gateway, the routers and the name servers.
                items:
                  maxLength: 49
                  type: string
                  x-kubernetes-validations:
                  - message: must be an IP address or a CIDR
                    rule: isIP(self) || isCIDR(self)
                maxItems: 1024
                type: array
              gateway:
                maxLength: 45
                type: string
                x-kubernetes-validations:
                - message: must be an IP address
                  rule: isIP(self)
                description: The default router, for classes that give this network defaultRoute.
              routes:
                description: Static routes.
                items:
                  properties:
                    to:
                      description: The destination.
                      maxLength: 49
                      type: string
                      x-kubernetes-validations:
                      - message: must be a CIDR such as 198.51.100.0/24
                        rule: isCIDR(self)
                    via:
                      description: The router.
                      maxLength: 45
                      type: string
                      x-kubernetes-validations:
                      - message: must be an IP address
                        rule: isIP(self)
                  required:
                  - to
                  - via
                  type: object
                maxItems: 256
                type: array
              onLink:
                default: false
                description: Lets the gateway and the routers lie outside the CIDR. A Subnet of one address, such
                  as a /32, always does.
                type: boolean
              nameservers:
                description: The machines' DNS servers.
                items:
                  maxLength: 45
                  type: string
                  x-kubernetes-validations:
                  - message: must be an IP address
                    rule: isIP(self)
                maxItems: 16
                type: array
              domain:
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of an object, such as r1-u07
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                description: The search domain, which also completes the machines' names.
              vlan:
                maximum: 4094
                minimum: 1
                type: integer
                description: 'Left out: untagged.'
              mtu:
                maximum: 65535
                minimum: 576
                type: integer
                description: 'Left out: the interface''s own.'
            required:
            - network
            - cidr
            type: object
            x-kubernetes-validations:
            - fieldPath: .network
              message: cannot be changed; create another Subnet
              rule: has(self.network) == has(oldSelf.network) && (!has(self.network) || self.network == oldSelf.network)
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 240
          message: metadata.name may have at most 240 characters
