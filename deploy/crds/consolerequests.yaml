# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: consolerequests.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: ConsoleRequest
    plural: consolerequests
    singular: consolerequest
    shortNames:
    - creq
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Host
      type: string
      jsonPath: .spec.host
      priority: 0
    - name: User
      type: string
      jsonPath: .spec.user
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
      priority: 0
    schema:
      openAPIV3Schema:
        description: Made by `temper host console`, and deleted within two minutes. The right to create one is the
          right to attach.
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
          spec:
            properties:
              host:
                description: The Host whose console it is.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: must be the name of an object, such as r1-u07
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$')
              user:
                description: For the audit trail. An admission policy takes only the name of the user who creates
                  it.
                maxLength: 256
                type: string
              keyDigest:
                description: Of a key that the command has made up, and shows only to the gateway.
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a SHA-256 in hexadecimal
                  rule: self.matches(r'^([0-9a-f]{64})$')
            required:
            - host
            - user
            - keyDigest
            type: object
          status:
            properties:
              gatewayUrl:
                type: string
                description: Where the site's worker waits.
              gatewayCa:
                type: string
                description: 'The CA of that gateway''s certificate. Absent: the system''s CAs.'
              token:
                type: string
                description: Good for one connection, and only together with the key.
              refusal:
                type: string
                description: Why there is to be no connection.
            type: object
            x-kubernetes-map-type: atomic
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 240
          message: metadata.name may have at most 240 characters
