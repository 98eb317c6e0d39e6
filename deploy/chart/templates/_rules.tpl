{{/* What each process may do in the namespaces that it serves, and (".cluster") beyond any namespace. */}}

{{- define "temper.rules.worker" }}
- apiGroups: [temper.metal]
  resources: [hosts, metalmachines, subnets, nodesets, noderollouts]
  verbs: [get, list, patch]  # patch: the id annotation and the finalizer
- apiGroups: [temper.metal]
  resources: [machineclasses]
  verbs: [patch]  # to take off the signature of a pause, once that is in the audit trail
- apiGroups: [temper.metal]
  resources: [hosts, hostprofiles, machineclasses, metalmachines, subnets, records, addressleases]
  verbs: [list, watch]
- apiGroups: [temper.metal]
  resources: [metalmachines]
  verbs: [create, delete]  # for sets
- apiGroups: [temper.metal]
  resources: [machineclasses, nodeservices]
  verbs: [get]
- apiGroups: [temper.metal]
  resources: [records, addressleases]
  verbs: [get, list, create, update, delete]
- apiGroups: [temper.metal]
  resources: [consolerequests]
  verbs: [list, watch, delete]
- apiGroups: [temper.metal]
  resources: [consolerequests/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, patch, delete]  # an admission policy lets it write only its own, and BMC passwords
- apiGroups: [""]
  resources: [secrets]  # it asks for the metadata alone, to learn when one that it has read changes
  verbs: [list, watch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, create, update, delete]  # likewise. Some clusters let only those who may delete one give it a new owner.
{{- if .Values.clusterApi.enabled }}
# The next five are only for Cluster API.
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [tempermachines]
  verbs: [get, list, watch, patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [tempermachines/finalizers]
  verbs: [update]  # to own an IPAddressClaim
- apiGroups: [cluster.x-k8s.io]
  resources: [machines]
  verbs: [get, list, patch]  # list: to see which are being replaced; patch: skip-remediation
- apiGroups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, ipam.cluster.x-k8s.io]
  resources: [clusters, temperclusters, ipaddresses]
  verbs: [get]
- apiGroups: [ipam.cluster.x-k8s.io]
  resources: [ipaddressclaims]
  verbs: [get, list, create, delete]
{{- end }}
{{- if eq .Values.ansible.executor "job" }}
# The next five are only for the `job` executor. An admission policy narrows them.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get, create, patch, delete]
- apiGroups: [batch]
  resources: [jobs/finalizers]  # some clusters ask for it before a play's Secrets may hold up their Job's deletion
  verbs: [update]
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [create]
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
{{- end }}
{{- end }}

{{- define "temper.rules.worker.cluster" }}
{{- if .Values.openShiftRegistries.enabled }}
- apiGroups: [machineconfiguration.openshift.io]
  resources: [machineconfigs]
  resourceNames: [99-master-generated-registries]
  verbs: [get]
{{- end }}
{{- if .Values.localCluster.enabled }}
# The rest is only for classes with `cluster: {local: true}`. A kubeconfigSecret needs the same in its cluster.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch, delete]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, delete]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [get]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [volumeattachments]
  verbs: [list, watch, delete]
{{- end }}
{{- end }}

{{- define "temper.rules.watcher" }}
- apiGroups: [temper.metal]
  resources:
    [hosts, hostprofiles, machineclasses, metalmachines, subnets, addressleases,
     nodesets, nodeservices, noderollouts, records]
  verbs: [list, watch]
- apiGroups: [temper.metal]
  resources: [hosts, metalmachines, subnets, nodesets, noderollouts]
  verbs: [patch]  # to take the finalizer off once their CRD is being deleted
- apiGroups: [temper.metal]
  resources:
    [hosts/status, hostprofiles/status, machineclasses/status, metalmachines/status, subnets/status,
     nodesets/status, nodeservices/status, noderollouts/status]
  verbs: [patch]
- apiGroups: [""]
  resources: [secrets, configmaps]  # it asks for the metadata alone
  verbs: [list, watch]
- apiGroups: [""]
  resources: [secrets]  # kubeconfigs, to watch the Nodes of other clusters
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- if .Values.clusterApi.enabled }}
- apiGroups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io]
  resources: [clusters, machines, temperclusters, tempermachines, tempermachinetemplates]
  verbs: [list, watch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: [temperclusters/status, tempermachines, tempermachines/status, tempermachinetemplates/status]
  verbs: [patch]
{{- end }}
{{- end }}

{{- define "temper.rules.watcher.cluster" }}
{{- if .Values.openShiftRegistries.enabled }}
- apiGroups: [machineconfiguration.openshift.io]
  resources: [machineconfigs]  # the metadata alone
  verbs: [list, watch]
{{- end }}
{{- if .Values.localCluster.enabled }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- end }}
{{- end }}

{{- define "temper.rules.gateway" }}
- apiGroups: [temper.metal]
  resources: [machineclasses, metalmachines]
  verbs: [get]
- apiGroups: [temper.metal]
  resources: [hosts]
  verbs: [get, list, watch]
- apiGroups: [temper.metal]
  resources: [records]
  verbs: [get, list, watch, update]
- apiGroups: [""]
  resources: [secrets]  # SSH keys and user data, for the first-boot partition; an image's login
  verbs: [get]
{{- if .Values.clusterApi.enabled }}
- apiGroups: [cluster.x-k8s.io, infrastructure.cluster.x-k8s.io]
  resources: [clusters, machines, temperclusters, tempermachines]  # a pause stops the next order to a server
  verbs: [get]
{{- end }}
{{- end }}

{{- define "temper.rules.gateway.cluster" }}{{ end }}

{{- define "temper.rules.lease" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]  # to choose the one watcher that works
  verbs: [get, create, update]
{{- end }}

{{- define "temper.rules.take-locks" }}
- apiGroups: [temper.metal]
  resources: [records]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{- define "temper.rules.watch-locks" }}
- apiGroups: [temper.metal]
  resources: [records]
  verbs: [list, watch]
{{- end }}

{{- define "temper.rules.join-tokens" }}
# Only for `bootstrapToken` with `cluster: {local: true}`. An admission policy narrows it.
- apiGroups: [""]
  resources: [secrets]
  verbs: [create, patch, delete]
{{- end }}
