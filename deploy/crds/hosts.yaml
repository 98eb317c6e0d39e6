# Generated from temper/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hosts.temper.metal
  labels:
    clusterctl.cluster.x-k8s.io: ''
    clusterctl.cluster.x-k8s.io/move: ''
spec:
  group: temper.metal
  scope: Namespaced
  names:
    kind: Host
    plural: hosts
    singular: host
    shortNames:
    - th
    categories:
    - temper
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: State
      type: string
      jsonPath: .status.state
      priority: 0
    - name: Machine
      type: string
      jsonPath: .status.machine
      priority: 0
    - name: Power
      type: string
      jsonPath: .status.power
      priority: 0
    - name: Site
      type: string
      jsonPath: .spec.site
      priority: 0
    - name: BMC
      type: string
      jsonPath: .spec.bmc.address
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
        description: 'A server: its BMC, its interfaces, its root disk and its site.'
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
              state:
                enum:
                - Registering
                - Available
                - Claimed
                - Cleaning
                - Inspecting
                - Configuring
                - Maintenance
                - Held
                - Retired
                type: string
                description: 'Available: a machine may claim it. Held: a person must decide.'
              machine:
                type: string
                description: The machine that has claimed it.
              power:
                enum:
                - 'On'
                - 'Off'
                - PoweringOn
                - PoweringOff
                - Unknown
                type: string
                description: As Temper last saw it. The condition PowerCurrent says how old that may be.
              powerSince:
                format: date-time
                type: string
                description: When Temper saw it change.
              hardware:
                description: What is known of a server, most of it from its BMC.
                properties:
                  uuid:
                    description: The system's UUID, which is the server's identity. If its BMC gives none, Temper
                      makes one of a serial number.
                    type: string
                  manufacturer:
                    type: string
                    description: As the BMC spells it.
                  model:
                    type: string
                    description: As the BMC spells it.
                  serial:
                    type: string
                    description: The system's serial number. On a Dell, the board's.
                  sku:
                    type: string
                    description: On a Dell, the service tag.
                  serials:
                    description: From the FRU, over IPMI.
                    properties:
                      board:
                        default: ''
                        description: The mainboard's.
                        maxLength: 256
                        type: string
                      product:
                        default: ''
                        description: The whole system's.
                        maxLength: 256
                        type: string
                    type: object
                  architecture:
                    enum:
                    - amd64
                    - arm64
                    type: string
                    description: Its processors', once its BMC or Temper's agent has told.
                  cpus:
                    type: integer
                    description: Logical processors, or sockets where the BMC counts only those.
                  memory:
                    type: string
                    description: In all, as a size such as 64Gi.
                  macs:
                    description: Of the interfaces that the BMC lists.
                    items:
                      type: string
                    type: array
                  processor:
                    type: string
                    description: The processors' model.
                  disks:
                    items:
                      description: A disk that the server has.
                      properties:
                        size:
                          description: In bytes.
                          type: integer
                        rotational:
                          type: boolean
                          description: True for a spinning disk, and false for a solid-state one.
                        serial:
                          type: string
                          description: Its serial number.
                        wwn:
                          type: string
                          description: Its World Wide Name.
                        vendor:
                          type: string
                          description: Its maker.
                        model:
                          type: string
                          description: Its model.
                        sectorSize:
                          type: integer
                          description: In bytes, if the agent has seen that it is not 512.
                      required:
                      - size
                      type: object
                    type: array
                    description: Its local disks. Absent while that is not known, as with `nics` and `gpus`.
                  nics:
                    items:
                      description: A network interface that the server has.
                      properties:
                        mac:
                          description: In lower case.
                          type: string
                        speed:
                          type: string
                          description: Of its link, in bits a second, such as 25G. Absent with no link.
                        switch:
                          type: string
                          description: The name of the switch that it is cabled to, by LLDP.
                        port:
                          type: string
                          description: That switch's port.
                      required:
                      - mac
                      type: object
                    type: array
                    description: Its network interfaces.
                  nicsUnsettled:
                    type: boolean
                    description: True if the agent left before every link could come up and every switch be heard,
                      so some may be missing.
                  gpus:
                    items:
                      description: A GPU or other accelerator that the server has.
                      properties:
                        vendor:
                          type: string
                          description: Its maker.
                        model:
                          type: string
                          description: Its model.
                      type: object
                    type: array
                    description: Its GPUs.
                  firmware:
                    additionalProperties:
                      type: string
                    type: object
                    description: The version of each component, such as BIOS and BMC.
                  raid:
                    items:
                      description: A RAID controller.
                      properties:
                        id:
                          description: The path of its volumes at the BMC.
                          type: string
                        levels:
                          description: Those that it offers. Empty if the BMC does not tell.
                          items:
                            type: string
                          type: array
                        atPost:
                          type: boolean
                          description: True if it makes a change only in the server's next POST.
                        drives:
                          description: Also those that are in a volume.
                          items:
                            description: A drive on a RAID controller.
                            properties:
                              id:
                                description: Its path at the BMC.
                                type: string
                              size:
                                description: In bytes.
                                type: integer
                              rotational:
                                type: boolean
                                description: True for a spinning drive, and false for a solid-state one.
                              protocol:
                                type: string
                                description: Such as SAS, SATA or NVMe.
                              serial:
                                type: string
                                description: Its serial number.
                              unusable:
                                type: string
                                description: Why no new volume is made of it.
                            required:
                            - id
                            - size
                            type: object
                          type: array
                        volumes:
                          description: Without those that only pass one drive through.
                          items:
                            description: A RAID volume.
                            properties:
                              id:
                                description: Its path at the BMC.
                                type: string
                              level:
                                description: Such as RAID1.
                                type: string
                              size:
                                description: In bytes.
                                type: integer
                              drives:
                                description: The id of each.
                                items:
                                  type: string
                                type: array
                              wwn:
                                type: string
                                description: By this the agent's disk is known to be this volume.
                              degraded:
                                type: boolean
                                description: True if the BMC says that it is not healthy.
                            required:
                            - id
                            - level
                            - size
                            - drives
                            type: object
                          type: array
                      required:
                      - id
                      - levels
                      - drives
                      - volumes
                      type: object
                    type: array
                    description: Its RAID controllers. They are read only for a Host whose profile has `raid`.
                  inspected:
                    format: date-time
                    type: string
                    description: When Temper's agent last looked. Until it has, all of this is the BMC's word.
                required:
                - uuid
                type: object
              bmcHealth:
                description: What the BMC says of the server's health. Temper only shows it.
                properties:
                  level:
                    enum:
                    - OK
                    - Warning
                    - Critical
                    type: string
                    description: Over IPMI it covers only the faults of power, fans and drives that the chassis
                      shows.
                  events:
                    description: The latest critical ones, newest first. Their cause may have been mended since.
                    items:
                      description: An entry of the BMC's hardware log.
                      properties:
                        time:
                          format: date-time
                          type: string
                          description: By the BMC's clock.
                        message:
                          description: In the BMC's words.
                          type: string
                      required:
                      - message
                      type: object
                    type: array
                type: object
              bootMethod:
                enum:
                - VirtualMedia
                - Network
                type: string
                description: How it gets Temper's agent.
              agentLog:
                items:
                  type: string
                type: array
                description: The end of the agent's log, while the Host is Held after an erase or a burn-in that
                  failed.
            type: object
            default:
              observedGeneration: -1
            x-kubernetes-map-type: atomic
          spec:
            properties:
              bmc:
                description: How to reach the server's BMC.
                properties:
                  address:
                    description: 'For Redfish the system''s URL, whose path may be left out on a BMC with one system.
                      For IPMI, ipmi://HOST, with

                      :PORT if that is not 623.'
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be an http:// or https:// URL, or ipmi://HOST[:PORT], with no spaces, user or
                        password
                      rule: self.matches(r'^(https?://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?(/[!-~]*)?|ipmi://([A-Za-z0-9][-A-Za-z0-9._]*|\[[0-9A-Fa-f:.]+\])(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?/?)$')
                  credentialsSecret:
                    description: 'Keys: username, password.'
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
                  caSecret:
                    description: 'The CA of the BMC''s certificate, or that certificate alone (key: ca.crt). Left
                      out: the system''s CAs.'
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
                  insecureSkipVerify:
                    default: false
                    description: Accept any certificate.
                    type: boolean
                  sshHostKey:
                    maxLength: 128
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be SHA256: and 43 characters, as `ssh-keygen -l` prints it'
                      rule: self.matches(r'^(SHA256:[A-Za-z0-9+/]{43})$')
                    description: The fingerprint of the BMC's SSH host key, for a serial console that it offers
                      only by SSH.
                  cdBootTarget:
                    enum:
                    - Cd
                    - UsbCd
                    type: string
                    description: 'The boot target that is the virtual CD. Left out: UsbCd on most Supermicro servers,
                      and else Cd.'
                required:
                - address
                - credentialsSecret
                type: object
                x-kubernetes-validations:
                - fieldPath: .insecureSkipVerify
                  message: give either caSecret or insecureSkipVerify, not both
                  rule: '!(has(self.caSecret) && self.insecureSkipVerify)'
              boot:
                description: How the server starts.
                properties:
                  method:
                    enum:
                    - VirtualMedia
                    - Network
                    type: string
                    description: 'How it gets Temper''s agent. Left out: by virtual media where the BMC has that,
                      and else from the network.'
                  mode:
                    default: UEFI
                    description: Legacy is the BIOS. UEFISecureBoot has a network boot use only signed loaders;
                      virtual media always does.
                    enum:
                    - UEFI
                    - UEFISecureBoot
                    - Legacy
                    type: string
                  window:
                    default: 10m
                    description: How long after Temper has powered it on the server may take to boot from the network.
                      It is then restarted.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 90s, 10m or 1h30m
                      rule: self.matches(r'^((0[hm])*[1-9][0-9]{0,5}[hms]([0-9]{1,6}[ms]){0,2})$')
                type: object
              architecture:
                enum:
                - amd64
                - arm64
                type: string
                description: Its processors'. Needed only for an Arm server whose BMC does not tell, as none does
                  over IPMI.
              serial:
                maxLength: 128
                minLength: 1
                type: string
                description: Its serial number or service tag. A free server whose BMC gives another is not used.
              bootMAC:
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a MAC address such as 00:00:5e:00:53:07
                  rule: self.matches(r'^(([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2})$')
                description: The interface that boots from the network, and that the installed system brings up.
                  The server must have it.
              nics:
                additionalProperties:
                  properties:
                    mac:
                      description: The interface's MAC address.
                      maxLength: 64
                      type: string
                      x-kubernetes-validations:
                      - message: must be a MAC address such as 00:00:5e:00:53:07
                        rule: self.matches(r'^(([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2})$')
                  required:
                  - mac
                  type: object
                description: Names for a class's interfaces to use.
                maxProperties: 64
                type: object
              rootDisk:
                description: Which disk to install on. Exactly one must match all that is given, or two for a class
                  with rootMirror.
                properties:
                  serial:
                    type: string
                    description: Its serial number.
                  wwn:
                    type: string
                    description: In either case, with or without 0x, naa. or eui.
                  path:
                    type: string
                    description: The kernel's name for it, or a link under /dev/disk/by-path or /dev/disk/by-id.
                  hctl:
                    type: string
                    description: Its SCSI address, such as 0:2:0:0.
                  model:
                    type: string
                    description: As lsblk prints it.
                  vendor:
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
                type: object
              site:
                default: default
                description: Whose worker and gateway serve this server.
                maxLength: 63
                type: string
                x-kubernetes-validations:
                - message: must be lower-case letters, digits and dashes, such as fra-1
                  rule: self.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?)$')
              maintenance:
                default: false
                description: Drains and powers off its machine, which is then not repaired, and keeps new machines
                  away.
                type: boolean
            required:
            - bmc
            type: object
            x-kubernetes-validations:
            - fieldPath: .boot
              message: IPMI has no virtual media; leave out boot.method, or give the BMC's Redfish address
              rule: '!(self.bmc.address.startsWith(''ipmi:'') && has(self.boot) && has(self.boot.method) && self.boot.method
                == ''VirtualMedia'')'
            - fieldPath: .boot
              message: an arm64 server boots only by UEFI; leave out boot.mode, or correct architecture
              rule: '!(has(self.architecture) && self.architecture == ''arm64'' && has(self.boot) && self.boot.mode
                == ''Legacy'')'
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 240
          message: metadata.name may have at most 240 characters
