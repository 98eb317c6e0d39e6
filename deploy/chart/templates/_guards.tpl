{{/* A unit's disruption budget and network policy. No such policy holds for a pod on its node's network. */}}
{{- define "temper.guards" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "temper.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "temper.selector" . | nindent 6 }}
{{- if and .root.Values.networkPolicies.enabled (not .networkBoot) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "temper.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "temper.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .own.egress }}, Egress{{ end }}]
  ingress:
    {{- with .root.Values.networkPolicies.metricsFrom }}
    - ports: [{port: status}]
      from: {{ toJson . }}
    {{- end }}
    {{- if eq .process "gateway" }}
    - ports: [{port: https}]
      {{- if .own.clients }}
      from:
        - podSelector:
            matchLabels: {{- include "temper.selector" (dict "process" "worker" "siteName" .siteName) | nindent 14 }}
        {{- range .own.clients }}
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
      {{- end }}
    {{- end }}
  {{- if .own.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- if eq .process "worker" }}
    - ports: [{port: 8443}]
      {{- if not .site.networkBoot }}{{/* no selector finds a gateway on its node's network */}}
      to:
        - podSelector:
            matchLabels: {{- include "temper.selector" (dict "process" "gateway" "siteName" .siteName) | nindent 14 }}
      {{- end }}
    {{- end }}
    {{- range .own.egress }}
    - {{ toJson . }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
