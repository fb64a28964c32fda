{{/* Templates that concern one component take (list $ "COMPONENT"). */}}

{{- define "rollq.selector" -}}
app.kubernetes.io/name: rollq
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "rollq.metadata" -}}
{{- $root := first . -}}
name: {{ $root.Release.Name }}-{{ last . }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "rollq.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* With rollq.container, this meets the restricted Pod Security Standard. */}}
{{- define "rollq.pod" -}}
{{- $values := (first .).Values -}}
{{- $context := dict "runAsNonRoot" true "runAsUser" 65532 "runAsGroup" 65532 "fsGroup" 65532 -}}
{{- $_ := set $context "seccompProfile" (dict "type" "RuntimeDefault") -}}
{{- $spec := dict "securityContext" $context "automountServiceAccountToken" false "enableServiceLinks" false -}}
{{- toYaml (mergeOverwrite $spec (deepCopy $values.podSpec) (deepCopy (get $values (last .)).podSpec)) -}}
{{- end }}

{{- define "rollq.container" -}}
{{- $values := (first .).Values -}}
{{- $own := get $values (last .) -}}
{{- $tag := toString ($values.image.tag | default (first .).Chart.AppVersion) -}}
name: {{ last . }}
image: {{ $own.image | default (printf "%s:%s" $values.image.repository $tag) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
resources: {{- toYaml $own.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "rollq.redisPassword" -}}
- name: REDIS_PASSWORD
  valueFrom:
    secretKeyRef:
      name: {{ .Values.redis.existingSecret | default (printf "%s-redis" .Release.Name) | quote }}
      key: REDIS_PASSWORD
{{- end }}

{{- define "rollq.redisUrl" -}}
{{ .Values.redis.url | default (printf "redis://%s-valkey.%s:6379" .Release.Name .Release.Namespace) }}
{{- end }}

{{/* What the containers of the broker and the workers share. */}}
{{- define "rollq.service" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{ include "rollq.container" . }}
env:
  - {name: REDIS_URL, value: {{ include "rollq.redisUrl" $root | quote }}}
  {{- if or (not $values.redis.url) $values.redis.password $values.redis.existingSecret }}
  {{- include "rollq.redisPassword" $root | nindent 2 }}
  {{- end }}
  {{- with dig "hosts" "processes" "" $values.AsMap }}
  - {name: ROLLQ_HOST_PROCESSES, value: {{ quote . }}}
  {{- end }}
  {{- with $values.extraEnv }}{{ toYaml . | nindent 2 }}{{ end }}
envFrom:
  - secretRef: {name: {{ $root.Release.Name }}-env}
  {{- with $values.secrets.existingSecret }}
  - secretRef: {name: {{ quote . }}}
  {{- end }}
volumeMounts:
  - {name: run, mountPath: /etc/rollq/run, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- if not $values.keys.insecure }}
  - {name: keys, mountPath: /etc/rollq/keys, readOnly: true}
  {{- end }}
  {{- with $values.extraVolumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 3
  timeoutSeconds: 3
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* The --allow flags. The run file here is the operator's own, unlike the copy in Redis. */}}
{{- define "rollq.allow" -}}
{{- $allowed := dig "hosts" "allow" (list) .Values.AsMap -}}
{{- range regexFindAll `(?m)(^|[{,.])\s*id\s*=\s*["'][^"']+` (regexReplaceAll `(?m)^\s*#.*` .Values.run.file "") -1 -}}
{{- $id := regexFind `[^"']+$` . -}}
{{- if and (not (hasSuffix ".toml" $id)) (or (isAbs $id) (not (hasSuffix ".py" $id))) -}}
{{- $allowed = append $allowed $id -}}
{{- end -}}
{{- end -}}
{{- range $name, $_ := .Values.run.files -}}
{{- if hasSuffix ".py" $name }}{{ $allowed = append $allowed (printf "/etc/rollq/run/%s" $name) }}{{ end -}}
{{- end -}}
{{- range uniq $allowed }}
- {{ printf "--allow=%s" . | quote }}
{{- end }}
{{- end }}

{{/* Each side is given its own secret key only. */}}
{{- define "rollq.volumes" -}}
{{- $root := first . -}}
{{- $keys := $root.Values.keys -}}
{{- $peer := eq (last .) "broker" | ternary "worker" "broker" -}}
- {name: run, configMap: {name: {{ $root.Release.Name }}-run}}
- {name: tmp, emptyDir: {}}
{{- if $keys.volume }}
- name: keys
  {{- toYaml $keys.volume | nindent 2 }}
{{- else if not $keys.insecure }}
- name: keys
  secret:
    secretName: {{ $keys.existingSecret | default (printf "%s-keys" $root.Release.Name) | quote }}
    defaultMode: 0440
    items:
      - {key: {{ last . }}.key, path: {{ last . }}.key}
      - {key: {{ $peer }}.pub, path: {{ $peer }}.pub}
{{- end }}
{{- with $root.Values.extraVolumes }}{{ toYaml . | nindent 0 }}{{ end }}
{{- end }}

{{/* Pods read these once, so a change must replace them. */}}
{{- define "rollq.secretsChecksum" -}}
checksum/secrets: {{ list .Values.keys .Values.secrets .Values.redis | toJson | sha256sum | quote }}
{{- end }}

{{/* Takes (list $ SECRET KEY), and gives the installed value or a new random one. */}}
{{- define "rollq.keptOrRandom" -}}
{{- $root := first . -}}
{{- $installed := lookup "v1" "Secret" $root.Release.Namespace (printf "%s-%s" $root.Release.Name (index . 1)) -}}
{{- dig "data" (last .) "" $installed | b64dec | default (randAlphaNum 32) -}}
{{- end }}

{{- define "rollq.scaleBehavior" -}}
scaleDown: {stabilizationWindowSeconds: {{ .Values.autoscaling.scaleDownSeconds }}}
{{- end }}

{{- /* An autoscaler must know what one worker takes. Empty leaves it to the worker. */ -}}
{{- define "rollq.concurrency" -}}
{{- if .Values.worker.concurrency }}{{ int .Values.worker.concurrency }}
{{- else if ne .Values.autoscaling.mode "none" }}256
{{- end }}
{{- end }}
