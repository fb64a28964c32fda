{{- $self := list . "worker" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  {{- if eq .Values.autoscaling.mode "none" }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "rollq.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollq.selector" $self | nindent 8 }}
      annotations:
        {{- include "rollq.secretsChecksum" . | nindent 8 }}
        {{- /* A new run must not meet a worker whose copy of the code is still the old one. */}}
        {{- $code := "" }}
        {{- range $name, $contents := .Values.run.files }}
        {{- if hasSuffix ".py" $name }}{{ $code = print $code $name $contents }}{{ end }}
        {{- end }}
        checksum/code: {{ sha256sum $code | quote }}
    spec:
      {{- include "rollq.pod" $self | nindent 6 }}
      # The drain, and then time to hand back what is left and to close its episodes.
      terminationGracePeriodSeconds: {{ add .Values.worker.drainSeconds 20 }}
      volumes: {{- include "rollq.volumes" $self | nindent 8 }}
      containers:
        - {{- include "rollq.service" $self | nindent 10 }}
          args:
            - worker
            - --stay
            - --log-json
            - --broker=tcp://{{ .Release.Name }}-broker.{{ .Release.Namespace }}:{{ .Values.broker.port }}
            - --http=[::]:{{ .Values.worker.httpPort }}
            {{- with include "rollq.concurrency" . }}
            - --concurrency={{ . }}
            {{- end }}
            - --grace={{ .Values.worker.drainSeconds }}
            {{- if not .Values.keys.insecure }}
            - --keys=/etc/rollq/keys
            {{- end }}
            {{- include "rollq.allow" . | trim | nindent 12 }}
            {{- range .Values.worker.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.worker.httpPort }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.worker.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "rollq.selector" $self | nindent 6 }}
