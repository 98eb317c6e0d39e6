# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: noderollouts.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: NodeRollout
    plural: noderollouts
    singular: noderollout
    shortNames:
    - nro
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
    - name: Disruption
      type: string
      jsonPath: .spec.disruption
      priority: 0
    - name: Total
      type: integer
      jsonPath: .status.total
      priority: 0
    - name: Succeeded
      type: integer
      jsonPath: .status.succeeded
      priority: 0
    - name: Failed
      type: integer
      jsonPath: .status.failed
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
        description: 'One run over NodeSets: configure, reboot or reimage, in batches.'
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
                - Running
                - Paused
                - Succeeded
                - Failed
                - Cancelled
                type: string
                description: Pending until it starts. Succeeded, Failed and Cancelled are final.
              plan:
                type: string
                description: The digest of what it will do.
              total:
                type: integer
                description: How many machines its plan has.
              succeeded:
                type: integer
                description: Of the total, those that are done.
              failed:
                type: integer
                description: Of the total, those that have failed.
              skipped:
                type: integer
                description: Of the total, those that were deleted, or went into maintenance, before the rollout
                  reached them.
              failedMachines:
                items:
                  properties:
                    machine:
                      description: The machine's name.
                      type: string
                    service:
                      type: string
                      description: The service that failed there, if one did.
                    task:
                      type: string
                      description: The task of it that failed.
                    message:
                      description: The error, with secrets redacted.
                      type: string
                  required:
                  - machine
                  - message
                  type: object
                type: array
                description: The first hundred.
              started:
                format: date-time
                type: string
                description: When its inputs were frozen.
              finished:
                format: date-time
                type: string
                description: When it ended, in whichever way.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              nodeSets:
                description: The sets, which go side by side.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: must be the name of an object, such as r1-u07
                    rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                maxItems: 64
                minItems: 1
                type: array
              disruption:
                default: None
                description: Reboot and Reimage wait for `temper rollout approve`, or for `plan` to match.
                enum:
                - None
                - Drain
                - Reboot
                - Reimage
                type: string
              hardware:
                default: false
                description: 'Brings servers to their profiles. With Reboot: BIOS settings and firmware. With Reimage:
                  RAID too.'
                type: boolean
              plan:
                maxLength: 64
                type: string
                description: The digest that `temper rollout plan` prints. If given, the rollout runs unasked only
                  while it matches.
              batches:
                description: 'Counts, or percentages of a set''s targets. The last repeats. Left out: as wide as
                  is allowed.'
                items:
                  minimum: 1
                  pattern: ^([1-9][0-9]?|100)%$
                  x-kubernetes-int-or-string: true
                maxItems: 32
                type: array
              maxFailures:
                default: 0
                description: With more failed machines than this, no further batch begins.
                minimum: 0
                type: integer
              pauseAfterBatch:
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be Manual, or a duration such as 10m
                  rule: self.matches(r'^(Manual|(0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                description: A duration; or Manual, which waits for `temper rollout resume`.
              limit:
                description: Names of machines, which may have * and ?.
                items:
                  maxLength: 63
                  pattern: ^[-a-z0-9.*?]+$
                  type: string
                maxItems: 2000
                type: array
              services:
                description: Run in place of the sets' own, whether or not they are up to date.
                items:
                  maxLength: 253
                  type: string
                  x-kubernetes-validations:
                  - message: must be the name of an object, such as r1-u07
                    rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                maxItems: 64
                type: array
              tags:
                description: Ansible's --tags.
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: must be one Ansible tag
                    rule: self.matches(r'^([A-Za-z0-9_][-A-Za-z0-9_.:/]*)$')
                maxItems: 64
                type: array
              skipTags:
                description: Ansible's --skip-tags.
                items:
                  maxLength: 128
                  type: string
                  x-kubernetes-validations:
                  - message: must be one Ansible tag
                    rule: self.matches(r'^([A-Za-z0-9_][-A-Za-z0-9_.:/]*)$')
                maxItems: 64
                type: array
              extraVars:
                description: Variables that win over all others. They are never templated.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              check:
                default: false
                description: Ansible's check mode, with diffs.
                type: boolean
              force:
                default: false
                description: Also run the services that are up to date; with Reimage, also reinstall the machines
                  that match their class.
                type: boolean
              unreachableRetries:
                default: 2
                description: After this many more tries, a machine that Ansible cannot reach has failed.
                maximum: 100
                minimum: 0
                type: integer
            required:
            - nodeSets
            type: object
            x-kubernetes-validations:
            - fieldPath: .check
              message: cannot go with a disruption
              rule: '!self.check || self.disruption == ''None'''
            - fieldPath: .hardware
              message: needs the disruption Reboot or Reimage
              rule: '!self.hardware || self.disruption in [''Reboot'', ''Reimage'']'
            - fieldPath: .disruption
              message: 'a reinstalled machine needs all of its services: leave out services, tags and skipTags'
              rule: self.disruption != 'Reimage' || (!has(self.services) || size(self.services) == 0) && (!has(self.tags)
                || size(self.tags) == 0) && (!has(self.skipTags) || size(self.skipTags) == 0)
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: metadata.name may have at most 63 characters
