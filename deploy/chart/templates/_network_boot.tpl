{{/* Adds to a gateway's unit what network boot needs, if its site has that, and refuses values that could not work. */}}
{{- define "temper.addNetworkBoot" }}
{{- if .site.networkBoot }}
{{- $boot := merge (dict) .site.networkBoot (dict "mode" "proxy" "port" 8080 "statusPort" 8081) }}
{{- $site := print "sites." .siteName }}
{{- if regexMatch "^(0|127|22[4-9]|2[3-5][0-9])\\." $boot.address }}
{{- fail (printf "%s.networkBoot.address must be an address at which the servers reach the gateway's node." $site) }}
{{- end }}
{{- range $name, $other := omit .root.Values.sites .siteName }}
{{- if eq (dig "networkBoot" "address" "" $other) $boot.address }}
{{- fail (printf "%s and sites.%s have the same networkBoot.address. Give each site's gateway a node of its own." $site $name) }}
{{- end }}
{{- end }}
{{- if not (or .own.nodeSelector .own.affinity.nodeAffinity) }}
{{- fail (printf "%s.networkBoot needs the gateway on the node that has %s. Set %s.gateway.nodeSelector." $site $boot.address $site) }}
{{- end }}
{{- if gt (dig "gateway" "replicas" 1 .site | int) 1 }}
{{- fail (printf "%s.networkBoot has one address, and so one gateway. Remove %s.gateway.replicas." $site $site) }}
{{- end }}
{{- if ne (list (int $boot.port) (int $boot.statusPort) 8443 | uniq | len) 3 }}
{{- fail (printf "In %s.networkBoot, port and statusPort must differ from each other, and from 8443." $site) }}
{{- end }}
{{- if and .root.Values.networkPolicies.enabled (or .own.clients .own.egress) }}
{{- fail (printf "%s.networkBoot puts the gateway on its node's network, where no network policy holds. Set %s.gateway.clients and egress to [], and use that node's firewall." $site $site) }}
{{- end }}
{{- $_ := set . "networkBoot" $boot }}
{{- $_ := set .own "replicas" (min .own.replicas 1) }}
{{- /* The status port is for the cluster, so it keeps off the node's other addresses. */}}
{{- $_ := set . "env" (list (dict "name" "NODE_IP" "valueFrom" (dict "fieldRef" (dict "fieldPath" "status.podIP")))) }}
{{- $_ := merge .flags (dict
  "network-boot" $boot.mode
  "network-boot-address" $boot.address
  "network-boot-port" (int $boot.port)
  "status-host" "$(NODE_IP)"
  "status-port" (int $boot.statusPort)
) }}
{{- end }}
{{- end }}
