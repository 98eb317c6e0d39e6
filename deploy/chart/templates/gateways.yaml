{{- range $name, $site := .Values.sites }}
{{- $unit := dict "root" $ "process" "gateway" "siteName" $name "site" $site "secrets" (dict) "flags" (dict) }}
{{- include "temper.addSite" $unit }}
{{- $own := $unit.own }}
{{- $_ := merge $unit.flags (dict
  "boot-iso" $own.bootIso
  "boot-iso-arm64" $own.bootIsoArm64
  "cache-dir" "/var/cache/temper"
  "cache-size" $own.cache.size
) }}
{{- include "temper.addNetworkBoot" $unit }}
{{- include "temper.addCertificate" (list $unit "tls" $site.tlsSecret) }}
{{- include "temper.addFile" (list $unit "image-ca-file" $own.imageCaSecret "ca.crt") }}
{{- $url := urlParse $site.gatewayUrl }}
{{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default "443" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "temper.metadata" $unit | nindent 2 }}
spec:
  serviceName: temper-replicas-{{ $name }}
  podManagementPolicy: Parallel
  {{- include "temper.workload" $unit | nindent 2 }}
  {{- if $own.cache.persistent }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Delete}
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $own.cache.volumeSize }}}}
        {{- with $own.cache.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "temper.metadata" $unit | nindent 2 }}
  annotations: {{ toJson $own.service.annotations }}
spec:
  type: {{ $own.service.type }}
  {{- if ne $own.service.type "ClusterIP" }}
  externalTrafficPolicy: Local  # keeps the client's address, for the network policy
  {{- end }}
  selector: {{- include "temper.selector" $unit | nindent 4 }}
  ports:
    - {name: https, port: {{ $port }}, targetPort: https{{ if eq $own.service.type "NodePort" }}, nodePort: {{ $port }}{{ end }}}
---
# By this the workers find each replica, to have it cache an image.
apiVersion: v1
kind: Service
metadata:
  name: temper-replicas-{{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "temper.labels" $unit | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "temper.selector" $unit | nindent 4 }}
  ports: [{name: https, port: 8443}]
{{- with $site.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "temper.metadata" $unit | nindent 2 }}
spec:
  secretName: {{ quote $site.tlsSecret }}
  issuerRef: {{ toJson . }}
  {{ regexMatch "^[0-9.]+$|:" $url.hostname | ternary "ipAddresses" "dnsNames" }}: [{{ quote $url.hostname }}]
{{- end }}
{{- include "temper.guards" $unit }}
{{- end }}
