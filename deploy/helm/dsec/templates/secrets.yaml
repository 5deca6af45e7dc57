{{- include "dsec.checks" . -}}
# Not a ConfigMap, since settings may hold a proxy's password.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}-settings
  labels: {{- include "dsec.labels" (list . "settings") | nindent 4 }}
data:
  gateway.toml: {{ include "dsec.gatewaySettings" . | b64enc }}
  node.toml: {{ include "dsec.nodeSettings" . | b64enc }}
{{- if not .Values.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "dsec.secretName" . }}
  labels: {{- include "dsec.labels" (list . "secrets") | nindent 4 }}
data:
  secret: {{ toString .Values.secret | b64enc }}
  admin-key: {{ b64enc .Values.adminKey }}
{{- end }}
