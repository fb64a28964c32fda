{{- /* Ingress only: the chart cannot know where inference servers and data sets are. */ -}}
{{- if .Values.networkPolicy.enabled }}
{{- $peer := dict }}
{{- range list "broker" "worker" }}
{{- $labels := include "rollq.selector" (list $ .) | fromYaml }}
{{- $_ := set $peer . (dict "podSelector" (dict "matchLabels" $labels)) }}
{{- end }}
{{- $both := list $peer.broker $peer.worker }}
{{- $monitors := .Values.networkPolicy.monitors | default list }}
{{- $allowed := dict "broker" (dict "tasks" (list $peer.worker) "http" $monitors) "worker" (dict "http" $monitors) }}
{{- if not .Values.redis.url }}
{{- $_ := set $allowed "valkey" (dict "redis" (concat $both (.Values.networkPolicy.trainers | default list))) }}
{{- end }}
{{- if .Values.classifier.enabled }}
{{- $_ := set $allowed "classifier" (dict "classify" $both) }}
{{- end }}
{{- range $component, $ports := $allowed }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "rollq.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "rollq.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- /* A rule with no peers would admit everyone, so it is left out. */}}
    {{- range $port, $peers := $ports }}
    {{- if $peers }}
    - ports: [{port: {{ $port }}}]
      from: {{- toYaml $peers | nindent 8 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
