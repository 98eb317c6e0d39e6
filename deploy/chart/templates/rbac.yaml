{{- /* Takes (list $ process name namespace rules). Without a namespace it makes a ClusterRole, and without rules nothing. */}}
{{- define "temper.grant" }}
{{- $root := index . 0 }}
{{- $name := include "temper.outsideName" (list $root (index . 2)) }}
{{- $namespace := index . 3 }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- if $rules := index . 4 | trim }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {name: {{ $name }}{{ with $namespace }}, namespace: {{ quote . }}{{ end }}}
rules: {{- $rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {name: {{ $name }}{{ with $namespace }}, namespace: {{ quote . }}{{ end }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: temper-{{ index . 1 }}, namespace: {{ quote $root.Release.Namespace }}}]
{{- end }}
{{- end }}

{{- $home := .Release.Namespace }}
{{- range $process := list "worker" "watcher" "gateway" }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: temper-{{ $process }}, namespace: {{ quote $home }}}
{{- $inside := include (print "temper.rules." $process) $ }}
{{- $beyond := include (print "temper.rules." $process ".cluster") $ }}
{{- range $.Values.namespaces }}
{{- include "temper.grant" (list $ $process $process . $inside) }}
{{- end }}
{{- include "temper.grant" (list $ $process $process "" (print (empty $.Values.namespaces | ternary $inside "") $beyond)) }}
{{- end }}

---
# For people, and bound to nobody. A RoleBinding gives the serial consoles of one namespace's Hosts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ include "temper.outsideName" (list $ "console") }}}
rules:
  - {apiGroups: [temper.metal], resources: [hosts], verbs: [get]}
  - {apiGroups: [temper.metal], resources: [consolerequests], verbs: [create, get]}

{{- include "temper.grant" (list $ "watcher" "lease" $home (include "temper.rules.lease" $)) }}
{{- if .Values.namespaces }}
{{- include "temper.grant" (list $ "worker" "take-locks" $home (include "temper.rules.take-locks" $)) }}
{{- include "temper.grant" (list $ "watcher" "watch-locks" $home (include "temper.rules.watch-locks" $)) }}
{{- end }}
{{- if .Values.localCluster.bootstrapTokens }}
{{- if not .Values.localCluster.enabled }}{{ fail "localCluster.bootstrapTokens needs localCluster.enabled" }}{{ end }}
{{- include "temper.grant" (list $ "worker" "join-tokens" "kube-system" (include "temper.rules.join-tokens" $)) }}
{{- end }}
