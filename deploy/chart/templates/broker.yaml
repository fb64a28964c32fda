{{- $self := list . "broker" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  # One broker serves a run. Workers keep committing while it is replaced.
  strategy: {type: Recreate}
  progressDeadlineSeconds: {{ add .Values.broker.startSeconds 600 }}
  selector:
    matchLabels: {{- include "rollq.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollq.selector" $self | nindent 8 }}
      annotations:
        checksum/run: {{ toJson .Values.run | sha256sum | quote }}
        {{- include "rollq.secretsChecksum" . | nindent 8 }}
    spec:
      {{- include "rollq.pod" $self | nindent 6 }}
      volumes: {{- include "rollq.volumes" $self | nindent 8 }}
      containers:
        - {{- include "rollq.service" $self | nindent 10 }}
          args:
            - broker
            - /etc/rollq/run/{{ .Release.Name }}.toml
            - --stay
            - --log-json
            - --bind=tcp://[::]:{{ .Values.broker.port }}
            - --http=[::]:{{ .Values.broker.httpPort }}
            - {{ printf "--redis=%s" (include "rollq.redisUrl" .) | quote }}
            - {{ .Values.keys.insecure | ternary "--insecure" "--keys=/etc/rollq/keys" }}
            {{- with .Values.run.name }}
            - {{ printf "--name=%s" . | quote }}
            {{- end }}
            {{- range .Values.run.baseUrls }}
            - {{ printf "--base-url=%s" . | quote }}
            {{- end }}
            {{- if not .Values.run.trainer }}
            - --no-trainer
            {{- end }}
            {{- range .Values.broker.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: tasks, containerPort: {{ .Values.broker.port }}}
            - {name: http, containerPort: {{ .Values.broker.httpPort }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: {{ div .Values.broker.startSeconds 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  # The status page matters most when the broker is waiting for something.
  publishNotReadyAddresses: true
  selector: {{- include "rollq.selector" $self | nindent 4 }}
  ports:
    - {name: tasks, port: {{ .Values.broker.port }}, targetPort: tasks}
    - {name: http, port: {{ .Values.broker.httpPort }}, targetPort: http}
