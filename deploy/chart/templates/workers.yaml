{{- $ansible := .Values.ansible }}
{{- range $name, $site := .Values.sites }}
{{- $unit := dict "root" $ "process" "worker" "siteName" $name "site" $site "secrets" (dict) "flags" (dict
  "site" $name
  "gateway-replicas" (printf "temper-replicas-%s.%s.svc:8443" $name $.Release.Namespace)
  "allow-local-cluster" $.Values.localCluster.enabled
  "trusted-namespaces" (join "," $.Values.trustedNamespaces)
  "ansible-executor" $ansible.executor
  "ansible-image" ($ansible.image | default (include "temper.image" $))
  "ansible-forks" $ansible.forks
  "ansible-cpu-request" $ansible.resources.requests.cpu
  "ansible-cpu-limit" $ansible.resources.limits.cpu
  "ansible-memory-request" $ansible.resources.requests.memory
  "ansible-memory-limit" $ansible.resources.limits.memory
) }}
{{- include "temper.addTemporal" $unit }}
{{- include "temper.addSite" $unit }}
{{- $labels := list }}
{{- range $key, $value := $ansible.nodeSelector | default $unit.own.nodeSelector }}
{{- $labels = append $labels (printf "%s=%s" $key $value) }}
{{- end }}
{{- $taints := list }}
{{- range $ansible.tolerations | default $unit.own.tolerations }}
{{- $value := eq (.operator | default "Equal") "Exists" | ternary "" (print "=" (.value | default "")) }}
{{- $taints = append $taints (print (.key | default "*") $value (empty .effect | ternary "" (print ":" .effect))) }}
{{- end }}
{{- $_ := merge $unit.flags (dict "ansible-node-selector" (join "," $labels) "ansible-tolerations" (join "," $taints)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "temper.metadata" $unit | nindent 2 }}
spec: {{- include "temper.workload" $unit | nindent 2 }}
{{- include "temper.guards" $unit }}
{{- end }}
