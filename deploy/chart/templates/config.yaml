apiVersion: v1
kind: ConfigMap
metadata: {{- include "rollq.metadata" (list . "run") | nindent 2 }}
data:
  {{ .Release.Name }}.toml: {{ toJson .Values.run.file }}
  {{- range $name, $contents := .Values.run.files }}
  {{ quote $name }}: {{ toJson $contents }}
  {{- end }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rollq.metadata" (list . "env") | nindent 2 }}
data:
  {{- $token := dict "ROLLQ_HTTP_TOKEN" (include "rollq.keptOrRandom" (list . "env" "ROLLQ_HTTP_TOKEN")) }}
  {{- range $name, $value := mergeOverwrite $token .Values.secrets.values }}
  {{ quote $name }}: {{ b64enc $value | quote }}
  {{- end }}
{{- with .Values.redis }}
{{- if and (not .existingSecret) (or .password (not .url)) }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rollq.metadata" (list $ "redis") | nindent 2 }}
data:
  REDIS_PASSWORD: {{ .password | default (include "rollq.keptOrRandom" (list $ "redis" "REDIS_PASSWORD")) | b64enc | quote }}
{{- end }}
{{- end }}
{{- if .Values.keys.brokerKey }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "rollq.metadata" (list . "keys") | nindent 2 }}
data:
  broker.key: {{ b64enc .Values.keys.brokerKey | quote }}
  broker.pub: {{ b64enc .Values.keys.brokerPub | quote }}
  worker.key: {{ b64enc .Values.keys.workerKey | quote }}
  worker.pub: {{ b64enc .Values.keys.workerPub | quote }}
{{- end }}
