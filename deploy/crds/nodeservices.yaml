# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeservices.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: NodeService
    plural: nodeservices
    singular: nodeservice
    shortNames:
    - nsvc
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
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
        description: One Ansible playbook or role, with its inputs.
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
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              playbookContents:
                maxLength: 524288
                minLength: 1
                type: string
                description: A playbook's text.
              git:
                description: The repository that has the playbook.
                properties:
                  url:
                    description: https://host/path, ssh://user@host/path or user@host:path.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be https://host/path, ssh://user@host/path or user@host:path; a login belongs
                        in credentialsSecret
                      rule: self.matches(r'^((https?://|ssh://([A-Za-z0-9_][-A-Za-z0-9_.]*@)?)([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?/[A-Za-z0-9_.~%+][-A-Za-z0-9_.~%+/]*|([A-Za-z0-9_][-A-Za-z0-9_.]*@)([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\]):/?[A-Za-z0-9_.~%+][-A-Za-z0-9_.~%+/]*)$')
                  ref:
                    default: HEAD
                    description: A branch, a tag or a whole commit id. HEAD is the default branch. A rollout freezes
                      the commit.
                    maxLength: 255
                    type: string
                    x-kubernetes-validations:
                    - message: must be a branch, a tag or a commit
                      rule: self.matches(r'^([A-Za-z0-9_][-A-Za-z0-9_./+@#=,]*)$')
                  credentialsSecret:
                    description: For HTTPS, its keys are username and password, and ca.crt. For SSH, ssh-privatekey
                      and known_hosts.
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
              playbook:
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be a name such as my.collection.site, or a path
                  rule: self.matches(r'^([A-Za-z0-9_/][-A-Za-z0-9_./]*)$')
                description: A playbook that is installed where Ansible runs; or, with git, its path in the repository.
              role:
                maxLength: 512
                type: string
                x-kubernetes-validations:
                - message: must be a name such as my.collection.site, or a path
                  rule: self.matches(r'^([A-Za-z0-9_/][-A-Za-z0-9_./]*)$')
                description: A role that is installed where Ansible runs. It is applied to every machine.
              files:
                description: ConfigMaps and Secrets whose keys the playbook finds as {{ temper_files }}/<name>/<key>.
                items:
                  description: A ConfigMap or a Secret. The playbook finds each key as the file {{ temper_files
                    }}/<name>/<key>.
                  properties:
                    configMapRef:
                      description: A ConfigMap in the same namespace.
                      properties:
                        name:
                          description: The ConfigMap's name.
                          maxLength: 253
                          type: string
                          x-kubernetes-validations:
                          - message: must be the name of an object, such as r1-u07
                            rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
                      required:
                      - name
                      type: object
                    secretRef:
                      description: A Secret in the same namespace.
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
                    optional:
                      default: false
                      description: Whether the service may run while it does not exist.
                      type: boolean
                  type: object
                  x-kubernetes-validations:
                  - message: give either configMapRef or secretRef
                    rule: has(self.configMapRef) != has(self.secretRef)
                maxItems: 64
                type: array
              allNodeSets:
                default: false
                description: Runs once, over the machines of all of a rollout's sets, which wait for it.
                type: boolean
              timeout:
                default: 1h
                description: For one run, over one batch.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 10m or 1h30m
                  rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
            type: object
            x-kubernetes-validations:
            - message: give exactly one of playbookContents, playbook and role
              rule: '[has(self.playbookContents), has(self.playbook), has(self.role)].exists_one(given, given)'
            - message: 'with git, give playbook: its path in the repository'
              rule: '!has(self.git) || has(self.playbook)'
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 240
          message: metadata.name may have at most 240 characters
