{{- $role := list . "node" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
  labels: {{- include "dsec.labels" $role | nindent 4 }}
spec:
  updateStrategy: {{ toJson .Values.node.updateStrategy }}
  selector:
    matchLabels: {{- include "dsec.labels" $role | nindent 6 }}
  template:
    metadata:
      labels: {{- include "dsec.labels" $role | nindent 8 }}
      annotations:
        checksum/settings: {{ print (include "dsec.nodeSettings" .) .Values.secret | sha256sum | quote }}
    spec:
      {{- include "dsec.pod" $role | nindent 6 }}
      priorityClassName: {{ quote .Values.node.priorityClassName }}
      # The pod's own first process then reaps orphans, from outside the container's cgroup.
      shareProcessNamespace: true
      containers:
        # It has no liveness probe, since a restart of the container ends every sandbox in it.
        - {{- include "dsec.container" $role | nindent 10 }}
          # The default lies in /dev, where it would be made on the host.
          terminationMessagePath: /run/termination-log
          # It mounts file systems, attaches loop devices, and makes cgroups and namespaces.
          securityContext: {privileged: true, runAsUser: 0}
          {{- with .Values.store.credentialsSecret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          volumeMounts:
            {{- include "dsec.mounts" . | nindent 12 }}
            # A container's own /dev would lack the loop devices made after its start.
            - {name: dev, mountPath: /dev}
            # The kernel loads file systems by itself, but zram takes modprobe.
            - {name: modules, mountPath: /lib/modules, readOnly: true}
            {{- if .Values.store.volume }}
            - {name: shared, mountPath: /shared}
            {{- end }}
      volumes:
        {{- include "dsec.volumes" . | nindent 8 }}
        - name: data
          hostPath: {path: {{ quote .Values.node.dataDir }}, type: DirectoryOrCreate}
        - {name: dev, hostPath: {path: /dev}}
        - {name: modules, hostPath: {path: /lib/modules}}
        - name: secrets
          secret:
            secretName: {{ include "dsec.secretName" . }}
            defaultMode: 0440
            items: [{key: secret, path: secret}]
        {{- with .Values.store.volume }}
        - {{ toJson (merge (dict "name" "shared") .) }}
        {{- end }}
