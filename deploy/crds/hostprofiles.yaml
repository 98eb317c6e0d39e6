# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hostprofiles.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: HostProfile
    plural: hostprofiles
    singular: hostprofile
    shortNames:
    - hprof
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Hosts
      type: integer
      jsonPath: .status.hosts
      priority: 0
    - name: Matching
      type: integer
      jsonPath: .status.matching
      priority: 0
    - name: Differing
      type: integer
      jsonPath: .status.differing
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
        description: What a model of server must contain, and how it is set. Editing one changes no server.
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
              hosts:
                type: integer
                description: How many it selects.
              matching:
                type: integer
                description: Those that are known to match it.
              differing:
                type: integer
                description: Those that are known not to. Of the rest, too little is known.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              hostSelector:
                description: 'The Hosts that it is for. Left out: every Host. One that two profiles select has neither,
                  and is not claimed.'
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
              expect:
                description: The least that a server must contain. A Host that is known to fall short is not claimed.
                properties:
                  cpus:
                    minimum: 1
                    type: integer
                    description: Compared with the Host's status.hardware.cpus.
                  memory:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size such as 64Gi or 480G
                      rule: self.matches(r'^([0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?)$')
                    description: Compared with the Host's status.hardware.memory.
                  disks:
                    description: No disk counts for two entries.
                    items:
                      description: Some of the server's local disks.
                      properties:
                        count:
                          default: 1
                          description: At least this many match all that is given.
                          maximum: 256
                          minimum: 1
                          type: integer
                        minSize:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a size such as 64Gi or 480G
                            rule: self.matches(r'^([0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?)$')
                          description: Each has at least this size.
                        rotational:
                          type: boolean
                          description: True for spinning disks, and false for solid-state ones.
                      type: object
                    maxItems: 16
                    type: array
                  nics:
                    description: No interface counts for two entries.
                    items:
                      description: Some of the server's network interfaces.
                      properties:
                        count:
                          default: 1
                          description: At least this many match all that is given.
                          maximum: 64
                          minimum: 1
                          type: integer
                        minSpeed:
                          maxLength: 16
                          type: string
                          x-kubernetes-validations:
                          - message: must be bits a second, such as 25G or 100M
                            rule: self.matches(r'^([0-9]{1,6}(\.[0-9]{1,3})?[MGT])$')
                          description: Each has a link of at least this speed.
                      type: object
                    maxItems: 16
                    type: array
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
              bios:
                description: The settings that matter. Any other is left as it is.
                properties:
                  attributes:
                    description: By the vendor's names, as the BMC's Bios page has them. Each is a text, a number
                      or a boolean.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  secureBoot:
                    type: boolean
                    description: 'Left out: either will do.'
                type: object
              firmware:
                description: At most one for each component.
                items:
                  description: The version that one component is to have. A newer one differs too.
                  properties:
                    component:
                      description: As status.hardware.firmware names it.
                      maxLength: 128
                      minLength: 1
                      type: string
                    version:
                      description: As status.hardware.firmware shows it once this file is in effect.
                      maxLength: 128
                      minLength: 1
                      type: string
                    url:
                      description: Where each site's gateway fetches the vendor's file.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be an http:// or https:// URL with no spaces, user or password
                        rule: self.matches(r'^(https?://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[!-~]*)?)$')
                    checksum:
                      description: sha256:<hex>, sha512:<hex>, or the URL of a SHA256SUMS or SHA512SUMS file.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must be sha256:<64 hex digits>, sha512:<128 hex digits>, or the URL of a checksum
                          file
                        rule: self.matches(r'^(sha256:[0-9A-Fa-f]{64}|sha512:[0-9A-Fa-f]{128}|https?://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[!-~]*)?)$')
                    credentialsSecret:
                      description: 'Keys: username and password, as for an image.'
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
                    model:
                      maxLength: 256
                      type: string
                      description: The status.hardware.model that the file is for. No other server is sent it.
                  required:
                  - component
                  - version
                  - url
                  - checksum
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - component
                x-kubernetes-list-type: map
              raid:
                description: Volumes of the server's RAID controllers. Changing them needs the consent of an erase.
                properties:
                  volumes:
                    description: Any other volume is left as it is, unless these need its drives.
                    items:
                      description: A volume that fills its drives. They are of one kind, and on one controller.
                      properties:
                        level:
                          description: The controller must offer it.
                          enum:
                          - RAID0
                          - RAID1
                          - RAID5
                          - RAID6
                          - RAID10
                          type: string
                        count:
                          description: How many drives it is made of.
                          maximum: 64
                          minimum: 1
                          type: integer
                        rotational:
                          type: boolean
                          description: True for spinning drives, and false for solid-state ones.
                        minSize:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a size such as 64Gi or 480G
                            rule: self.matches(r'^([0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?)$')
                          description: Each drive has at least this size.
                        maxSize:
                          maxLength: 32
                          type: string
                          x-kubernetes-validations:
                          - message: must be a size such as 64Gi or 480G
                            rule: self.matches(r'^([0-9]{1,19}(\.[0-9]{1,9})?([KMGTP]i|[kMGTP])?)$')
                          description: Each drive has at most this size.
                        root:
                          default: false
                          description: It is the root disk of each Host that has no rootDisk of its own.
                          type: boolean
                      required:
                      - level
                      - count
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .count
                        message: RAID1 has 2 drives
                        rule: self.level != 'RAID1' || self.count == 2
                      - fieldPath: .count
                        message: RAID5 needs at least 3 drives
                        rule: self.level != 'RAID5' || self.count >= 3
                      - fieldPath: .count
                        message: RAID6 needs at least 4 drives
                        rule: self.level != 'RAID6' || self.count >= 4
                      - fieldPath: .count
                        message: RAID10 needs an even number of drives, and at least 4
                        rule: self.level != 'RAID10' || self.count >= 4 && self.count % 2 == 0
                    maxItems: 8
                    minItems: 1
                    type: array
                required:
                - volumes
                type: object
                x-kubernetes-validations:
                - fieldPath: .volumes
                  message: only one can be the root
                  rule: self.volumes.filter(v, has(v.root) && v.root).size() <= 1
            type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 240
          message: metadata.name may have at most 240 characters
