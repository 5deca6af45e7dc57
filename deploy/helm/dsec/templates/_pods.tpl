{{/* What the two kinds of pod have in common. */}}

{{- define "dsec.labels" -}}
app.kubernetes.io/name: dsec
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "dsec.secretName" -}}
{{ .Values.existingSecret | default .Release.Name | quote }}
{{- end -}}

{{/* These take the chart and the role. */}}
{{- define "dsec.pod" -}}
{{- $values := (first .).Values -}}
{{- $role := get $values (last .) -}}
automountServiceAccountToken: false
enableServiceLinks: false
imagePullSecrets: {{ toJson $values.image.pullSecrets }}
nodeSelector: {{ toJson $role.nodeSelector }}
tolerations: {{ toJson $role.tolerations }}
{{- end -}}

{{- define "dsec.container" -}}
{{- $values := (first .).Values -}}
name: {{ last . }}
image: {{ printf "%s:%v" $values.image.repository $values.image.tag | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args: [{{ last . }}, --config, /etc/dsec/settings/{{ last . }}.toml]
resources: {{ toJson (get $values (last .)).resources }}
ports:
  - {name: api, containerPort: 7437}
# It is answered in plain HTTP on a port that speaks TLS too.
readinessProbe:
  httpGet: {path: /healthz, port: api}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end -}}

{{- define "dsec.mounts" -}}
- {name: data, mountPath: /var/lib/dsec}
- {name: settings, mountPath: /etc/dsec/settings, readOnly: true}
- {name: secrets, mountPath: /etc/dsec/secrets, readOnly: true}
{{- if .Values.etcd.tlsSecret }}
- {name: etcd, mountPath: /etc/dsec/etcd, readOnly: true}
{{- end }}
{{- if .Values.metricsSecret }}
- {name: metrics, mountPath: /etc/dsec/metrics, readOnly: true}
{{- end }}
{{- end -}}

{{- define "dsec.volumes" -}}
- name: settings
  secret: {secretName: {{ .Release.Name }}-settings, defaultMode: 0440}
{{- with .Values.metricsSecret }}
- name: metrics
  secret: {secretName: {{ quote . }}, defaultMode: 0440}
{{- end }}
{{- with .Values.etcd.tlsSecret }}
- name: etcd
  secret: {secretName: {{ quote . }}, defaultMode: 0440}
{{- end }}
{{- end -}}
