{{- if .Values.monitoring.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {name: temper, namespace: {{ quote .Release.Namespace }}, labels: {{ toJson .Values.monitoring.labels }}}
spec:
  jobLabel: app.kubernetes.io/name
  selector: {matchLabels: {app.kubernetes.io/part-of: temper}}
  podMetricsEndpoints: [{port: status, honorLabels: true}]  # or the pod's namespace would replace the object's
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {name: temper, namespace: {{ quote .Release.Namespace }}, labels: {{ toJson .Values.monitoring.labels }}}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
