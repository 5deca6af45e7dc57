{{/* Takes a prefix and a table. toToml would write every number with a fraction. */}}
{{- define "dsec.toml" -}}
{{- $prefix := first . -}}
{{- range $key, $value := last . -}}
  {{- $name := print $prefix (regexMatch "^[A-Za-z0-9_-]+$" $key | ternary $key (quote $key)) -}}
  {{- if kindIs "map" $value -}}
    {{- include "dsec.toml" (list (print $name ".") $value) -}}
  {{- else -}}
    {{- printf "%s = %s\n" $name (toJson $value) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* Takes the chart and a role's tables. What the chart sets wins over the value `settings`. */}}
{{- define "dsec.settings" -}}
{{- $values := (first .).Values -}}
{{- $server := dict "listen" "0.0.0.0:7437" "data_dir" "/var/lib/dsec" -}}
{{- $cluster := dict "etcd" $values.etcd.urls "prefix" $values.etcd.prefix -}}
{{- $_ := set $cluster "secret_file" "/etc/dsec/secrets/secret" -}}
{{- if $values.etcd.tlsSecret -}}
  {{- $_ := set $cluster "etcd_ca" "/etc/dsec/etcd/ca.crt" -}}
  {{- $_ := set $cluster "etcd_cert" "/etc/dsec/etcd/tls.crt" -}}
  {{- $_ := set $cluster "etcd_key" "/etc/dsec/etcd/tls.key" -}}
{{- end -}}
{{- if $values.metricsSecret -}}
  {{- $_ := set $server "metrics_token_file" "/etc/dsec/metrics/token" -}}
{{- end -}}
{{- $common := dict "server" $server "cluster" $cluster -}}
{{- include "dsec.toml" (list "" (mergeOverwrite (deepCopy $values.settings) $common (last .))) -}}
{{- end -}}

{{- define "dsec.gatewaySettings" -}}
{{- $own := dict "cluster" (dict "admin_key_file" "/etc/dsec/secrets/admin-key") -}}
{{- if .Values.tlsSecret -}}
  {{- $_ := set $own "server" (dict "tls_cert" "/etc/dsec/tls/tls.crt" "tls_key" "/etc/dsec/tls/tls.key") -}}
{{- end -}}
{{- include "dsec.settings" (list . $own) -}}
{{- end -}}

{{- define "dsec.nodeSettings" -}}
{{- $labels := list -}}
{{- range $key, $value := .Values.node.labels -}}
  {{- $labels = append $labels (printf "%s=%v" $key $value) -}}
{{- end -}}
{{- $store := dict "location" .Values.store.location -}}
{{- with .Values.store.s3Endpoint }}{{ $_ := set $store "s3_endpoint" . }}{{ end -}}
{{- with .Values.store.s3Region }}{{ $_ := set $store "s3_region" . }}{{ end -}}
{{- include "dsec.settings" (list . (dict "store" $store "cluster" (dict "labels" $labels))) -}}
{{- end -}}
