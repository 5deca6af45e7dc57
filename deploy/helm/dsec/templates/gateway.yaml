{{- $role := list . "gateway" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "dsec.labels" $role | nindent 4 }}
spec:
  replicas: {{ .Values.gateway.replicas }}
  # A gateway cannot start while etcd is down, so none goes before its successor is ready.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "dsec.labels" $role | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.labels" $role | nindent 8 }}
      annotations:
        checksum/settings: {{ print (include "dsec.gatewaySettings" .) .Values.secret .Values.adminKey | sha256sum | quote }}
    spec:
      {{- include "dsec.pod" $role | nindent 6 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "dsec.labels" $role | nindent 14 }}
      containers:
        - {{- include "dsec.container" $role | nindent 10 }}
          # It answers once it has reached etcd.
          startupProbe:
            httpGet: {path: /healthz, port: api}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: api}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            {{- include "dsec.mounts" . | nindent 12 }}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/dsec/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "dsec.volumes" . | nindent 8 }}
        - {name: data, emptyDir: {}}
        - name: secrets
          secret: {secretName: {{ include "dsec.secretName" . }}, defaultMode: 0440}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0440}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "dsec.labels" $role | nindent 4 }}
  annotations: {{ toJson .Values.gateway.service.annotations }}
spec:
  type: {{ .Values.gateway.service.type }}
  selector: {{- include "dsec.labels" $role | nindent 4 }}
  ports:
    - {name: api, port: {{ .Values.gateway.service.port }}, targetPort: api}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name }}-gateway
  labels: {{- include "dsec.labels" $role | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "dsec.labels" $role | nindent 6 }}
