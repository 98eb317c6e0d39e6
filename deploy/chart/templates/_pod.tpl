{{/*
What the workloads of all three processes have in their spec. Its unit also has: flags, a dict in which an empty value
leaves the flag out; and secrets, a dict of {name, keys} that are mounted in /etc/temper under their key. A
gateway's may have networkBoot, which puts it on its node's network.
*/}}
{{- define "temper.workload" -}}
{{- $values := .root.Values -}}
{{- $own := .own -}}
{{- $isGateway := eq .process "gateway" -}}
{{- $boot := .networkBoot -}}
{{- $flags := merge (dict) .flags (dict
  "log-level" $values.logLevel
  "status-host" "0.0.0.0"
  "status-port" "8080"
  "namespaces" (join "," $values.namespaces)
  "allow-hosts" (join "," $values.allowHosts)
  "allow-loopback" $values.allowLoopback
  "deny-hosts" (join "," $values.denyHosts)
) -}}
replicas: {{ $own.replicas }}
selector:
  matchLabels: {{- include "temper.selector" . | nindent 4 }}
template:
  metadata:
    labels: {{- include "temper.labels" . | nindent 6 }}
    annotations: {{ toJson $own.podAnnotations }}
  spec:
    serviceAccountName: temper-{{ .process }}
    enableServiceLinks: false  # their variables begin with TEMPER_, as settings do
    terminationGracePeriodSeconds: 60
    {{- if $boot }}
    hostNetwork: true  # DHCP's broadcasts and TFTP's changing ports pass through no Service
    dnsPolicy: ClusterFirstWithHostNet
    {{- end }}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      fsGroupChangePolicy: OnRootMismatch
      seccompProfile: {type: RuntimeDefault}
    {{- with $values.image.pullSecrets }}
    imagePullSecrets:
      {{- range . }}
      - name: {{ quote . }}
      {{- end }}
    {{- end }}
    {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
    {{- with get $own $key }}
    {{ $key }}: {{ toJson . }}
    {{- end }}
    {{- end }}
    topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{- include "temper.selector" . | nindent 12 }}
    containers:
      - name: {{ .process }}
        image: {{ include "temper.image" .root | quote }}
        imagePullPolicy: {{ $values.image.pullPolicy }}
        {{- if $boot }}
        # Kubernetes gives no capability to a user but root. So this starts as root, and at once becomes the usual user,
        # who keeps only the right to bind ports 67 and 69.
        command: [setpriv, --reuid=65532, --inh-caps=+net_bind_service, --ambient-caps=+net_bind_service, tini, --]
        {{- end }}
        args:  # for the image's entry point, which reaps what plays leave behind
          - temper-{{ .process }}
          {{- range $flag, $value := $flags }}
          {{- if $value }}
          - {{ kindIs "bool" $value | ternary "" (print "=" $value) | print "--" $flag | quote }}
          {{- end }}
          {{- end }}
          {{- range $own.extraArgs }}
          - {{ quote . }}
          {{- end }}
        {{- with concat (.env | default list) $own.extraEnv }}
        env: {{ toJson . }}
        {{- end }}
        ports:
          - {name: status, containerPort: {{ get $flags "status-port" }}}
          {{- if $isGateway }}
          - {name: https, containerPort: 8443}
          {{- end }}
          {{- with $boot }}
          - {name: boot, containerPort: {{ int .port }}}
          - {name: tftp, containerPort: 69, protocol: UDP}
          {{- if eq .mode "proxy" }}
          - {name: dhcp, containerPort: 67, protocol: UDP}
          - {name: pxe, containerPort: 4011, protocol: UDP}
          {{- end }}
          {{- end }}
        startupProbe: {httpGet: {path: /healthz, port: status}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 90}
        livenessProbe: {httpGet: {path: /healthz, port: status}, periodSeconds: 20, timeoutSeconds: 10, failureThreshold: 3}
        readinessProbe: {httpGet: {path: /readyz, port: status}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 3}
        {{- if $isGateway }}
        lifecycle: {preStop: {sleep: {seconds: 15}}}  # until the load balancer sends it no more
        {{- end }}
        resources: {{ toJson $own.resources }}
        securityContext:
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          {{- if $boot }}
          runAsNonRoot: false
          runAsUser: 0
          capabilities: {drop: [ALL], add: [NET_BIND_SERVICE, SETUID]}
          {{- else }}
          capabilities: {drop: [ALL]}
          {{- end }}
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
          {{- if $isGateway }}
          - {name: cache, mountPath: /var/cache/temper}
          {{- else if eq (get $flags "ansible-executor") "local" }}
          - {name: plays, mountPath: /dev/shm}
          {{- end }}
          {{- range $volume, $secret := .secrets }}
          {{- if $secret.name }}
          - {name: {{ $volume }}, mountPath: /etc/temper/{{ $volume }}, readOnly: true}
          {{- end }}
          {{- end }}
          {{- range $own.extraVolumeMounts }}
          - {{ toJson . }}
          {{- end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      {{- if and $isGateway (not $own.cache.persistent) }}
      - {name: cache, emptyDir: {}}  # past a sizeLimit the pod would be evicted
      {{- else if eq (get $flags "ansible-executor") "local" }}
      - {name: plays, emptyDir: {medium: Memory}}
      {{- end }}
      {{- range $volume, $secret := .secrets }}
      {{- if $secret.name }}
      - name: {{ $volume }}
        secret:
          secretName: {{ quote $secret.name }}
          defaultMode: 288  # 0440
          items:
            {{- range $secret.keys }}
            - {key: {{ quote . }}, path: {{ quote . }}}
            {{- end }}
      {{- end }}
      {{- end }}
      {{- range $own.extraVolumes }}
      - {{ toJson . }}
      {{- end }}
{{- end }}

{{/* Mounts one key of a Secret, if one is named, and gives its path to a flag. Takes (list unit flag secret key). */}}
{{- define "temper.addFile" }}
{{- $unit := index . 0 }}
{{- if $secret := index . 2 }}
{{- $volume := index . 1 | trimSuffix "-file" }}
{{- $_ := set $unit.secrets $volume (dict "name" $secret "keys" (list (index . 3))) }}
{{- $_ := set $unit.flags (index . 1) (printf "/etc/temper/%s/%s" $volume (index . 3)) }}
{{- end }}
{{- end }}

{{/* Likewise a certificate and its key, in one volume so that they are renewed together. Takes (list unit prefix secret). */}}
{{- define "temper.addCertificate" }}
{{- $unit := index . 0 }}
{{- $prefix := index . 1 }}
{{- if $secret := index . 2 }}
{{- $_ := set $unit.secrets $prefix (dict "name" $secret "keys" (list "tls.crt" "tls.key")) }}
{{- $_ := set $unit.flags (print $prefix "-cert-file") (printf "/etc/temper/%s/tls.crt" $prefix) }}
{{- $_ := set $unit.flags (print $prefix "-key-file") (printf "/etc/temper/%s/tls.key" $prefix) }}
{{- end }}
{{- end }}

{{/* Adds to a unit what watcher and worker share. */}}
{{- define "temper.addTemporal" }}
{{- $temporal := .root.Values.temporal }}
{{- if not (or $temporal.certSecret $temporal.apiKeySecret $temporal.trusted) }}
{{- fail "Temporal is reached without mTLS or an API key, so whoever reaches it can reinstall any server. Set temporal.certSecret or temporal.apiKeySecret. If only trusted programs can reach it, set temporal.trusted=true." }}
{{- end }}
{{- $_ := merge .flags (dict
  "own-namespace" .root.Release.Namespace
  "otlp-endpoint" .root.Values.otlpEndpoint
  "temporal-address" $temporal.address
  "temporal-namespace" $temporal.namespace
  "temporal-server-name" $temporal.serverName
  "temporal-tls" (or $temporal.tls $temporal.serverName $temporal.caSecret $temporal.certSecret $temporal.apiKeySecret | empty | not)
) }}
{{- include "temper.addFile" (list . "temporal-ca-file" $temporal.caSecret "ca.crt") }}
{{- include "temper.addFile" (list . "temporal-api-key-file" $temporal.apiKeySecret "api-key") }}
{{- include "temper.addCertificate" (list . "temporal" $temporal.certSecret) }}
{{- end }}

{{/* Adds to a unit what a site's worker and gateway share, and its own values. */}}
{{- define "temper.addSite" }}
{{- $values := .root.Values }}
{{- $_ := set . "own" (mergeOverwrite (deepCopy (get $values .process)) (get .site .process | default dict)) }}
{{- $signing := .site.signingKey | default "signing.key" }}
{{- $others := without (.site.otherSigningKeys | default list) $signing }}
{{- $otherFiles := list }}
{{- range $others }}{{ $otherFiles = append $otherFiles (print "/etc/temper/signing/" .) }}{{ end }}
{{- $_ := set .secrets "signing" (dict "name" .site.signingKeySecret "keys" (prepend $others $signing)) }}
{{- $_ := merge .flags (dict
  "gateway-url" .site.gatewayUrl
  "signing-key-file" (print "/etc/temper/signing/" $signing)
  "other-signing-key-files" (join "," $otherFiles)
) }}
{{- include "temper.addFile" (list . "gateway-ca-file" (empty .site.publicCa | ternary .site.tlsSecret "") "ca.crt") }}
{{- end }}
