{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "rollq.metadata" (list . "metrics") | nindent 2 }}
  {{- with .Values.podMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rollq
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  # The autoscalers find this release's demand by the first.
  podTargetLabels: [app.kubernetes.io/instance, app.kubernetes.io/component]
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: {{ quote .Values.podMonitor.interval }}}
{{- end }}
