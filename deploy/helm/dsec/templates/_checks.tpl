{{/* Refuses values with which the pods could only crash. */}}
{{- define "dsec.checks" -}}
{{- if not (and .Values.image.repository .Values.image.tag) -}}
  {{- fail "set image.repository and image.tag to an image built with deploy/Containerfile" -}}
{{- end -}}
{{- if not (and .Values.etcd.urls (kindIs "slice" .Values.etcd.urls)) -}}
  {{- fail "set etcd.urls to a list of the client URLs of an etcd" -}}
{{- end -}}

{{- if .Values.existingSecret -}}
  {{- if or .Values.secret .Values.adminKey -}}
    {{- fail "existingSecret replaces secret and adminKey; leave those empty" -}}
  {{- end -}}
{{- else if lt (len (toString .Values.secret)) 32 -}}
  {{- fail "set secret to at least 32 characters, as from `openssl rand -hex 32`, or set existingSecret" -}}
{{- else if not (regexMatch "^dsec_[0-9a-f]{32,}$" (toString .Values.adminKey)) -}}
  {{- fail "set adminKey to dsec_ and at least 32 lowercase hex digits, or set existingSecret" -}}
{{- end -}}

{{- $store := .Values.store -}}
{{- if hasPrefix "/shared/" $store.location -}}
  {{- if not $store.volume -}}
    {{- fail "set store.volume to the volume that all nodes mount at /shared" -}}
  {{- end -}}
{{- else if not (hasPrefix "s3://" $store.location) -}}
  {{- fail "set store.location to s3://BUCKET/PREFIX, or to a folder beneath /shared" -}}
{{- else if not $store.credentialsSecret -}}
  {{- fail "set store.credentialsSecret to a Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY" -}}
{{- end -}}
{{- end -}}
