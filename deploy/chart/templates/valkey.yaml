{{- if not .Values.redis.url }}
{{- $self := list . "valkey" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-valkey
  selector:
    matchLabels: {{- include "rollq.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollq.selector" $self | nindent 8 }}
      annotations:
        checksum/password: {{ toJson .Values.redis | sha256sum | quote }}
    spec:
      {{- include "rollq.pod" $self | nindent 6 }}
      terminationGracePeriodSeconds: 60
      containers:
        - {{- include "rollq.container" $self | nindent 10 }}
          command: [valkey-server]
          args:
            - --dir
            - /data
            - --requirepass
            - $(REDIS_PASSWORD)
            - --save
            - ""
            - --appendonly
            - "yes"
            - --appendfsync
            - {{ .Values.valkey.appendFsync }}
            - --maxmemory
            - {{ .Values.valkey.maxMemory }}
            - --maxmemory-policy
            - noeviction
            {{- range .Values.valkey.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{- include "rollq.redisPassword" . | nindent 12 }}
          ports:
            - {name: redis, containerPort: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
          # The port opens before the log is loaded, and rollq waits for the loading to end.
          readinessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 2
          livenessProbe:
            tcpSocket: {port: redis}
            failureThreshold: 6
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" .Values.valkey.storage.className }}
        storageClassName: {{ quote .Values.valkey.storage.className }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.valkey.storage.size }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "rollq.selector" $self | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
{{- end }}
