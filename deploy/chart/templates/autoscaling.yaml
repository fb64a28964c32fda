{{- /* Both ask for demand / concurrency workers. Stream lag would measure the trainer instead. */ -}}
{{- $scale := .Values.autoscaling }}
{{- if eq $scale.mode "keda" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "rollq.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ .Release.Name }}-worker}
  minReplicaCount: {{ $scale.minReplicas }}
  maxReplicaCount: {{ $scale.maxReplicas }}
  # While the metric is missing, as when the broker is replaced, the workers stay as they are.
  fallback:
    failureThreshold: 3
    replicas: {{ $scale.minReplicas }}
    behavior: currentReplicasIfHigher
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{- include "rollq.scaleBehavior" . | nindent 8 }}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote $scale.prometheusUrl }}
        query: {{ $scale.query | default (printf "max(rollq_demand_rollouts{namespace=%q,app_kubernetes_io_instance=%q})" .Release.Namespace .Release.Name) | quote }}
        threshold: {{ include "rollq.concurrency" . | quote }}
        ignoreNullValues: "false"
{{- else if eq $scale.mode "hpa" }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "rollq.metadata" (list . "worker") | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ .Release.Name }}-worker}
  minReplicas: {{ $scale.minReplicas }}
  maxReplicas: {{ $scale.maxReplicas }}
  behavior: {{- include "rollq.scaleBehavior" . | nindent 4 }}
  metrics:
    - type: External
      external:
        metric:
          name: rollq_demand_rollouts
          selector:
            matchLabels: {app_kubernetes_io_instance: {{ quote .Release.Name }}}
        target: {type: AverageValue, averageValue: {{ include "rollq.concurrency" . | quote }}}
{{- end }}
