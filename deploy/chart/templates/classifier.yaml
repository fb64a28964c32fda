{{- if .Values.classifier.enabled }}
{{- $self := list . "classifier" -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.classifier.replicas }}
  selector:
    matchLabels: {{- include "rollq.selector" $self | nindent 6 }}
  template:
    metadata:
      labels: {{- include "rollq.selector" $self | nindent 8 }}
    spec:
      {{- include "rollq.pod" $self | nindent 6 }}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - {{- include "rollq.container" $self | nindent 10 }}
          args:
            - {{ printf "--model=%s" .Values.classifier.model | quote }}
            - {{ printf "--device=%s" .Values.classifier.device | quote }}
          ports:
            - {name: classify, containerPort: 8090}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          # The port opens once the model has been downloaded and loaded.
          startupProbe:
            httpGet: {path: /healthz, port: classify}
            periodSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: classify}
            timeoutSeconds: 10
            failureThreshold: 6
---
apiVersion: v1
kind: Service
metadata: {{- include "rollq.metadata" $self | nindent 2 }}
spec:
  selector: {{- include "rollq.selector" $self | nindent 4 }}
  ports:
    - {name: classify, port: 8090, targetPort: classify}
{{- end }}
