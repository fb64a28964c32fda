{{- if not .Values.run.file }}
{{- fail "there is no run file; pass --set-file run.file=run.toml" }}
{{- end }}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,39}$" .Release.Name) }}
{{- fail "the release's name becomes part of host names; use up to 40 letters, digits and dashes, and begin with a letter" }}
{{- end }}
{{- $keys := .Values.keys }}
{{- $inline := compact (list $keys.brokerKey $keys.brokerPub $keys.workerKey $keys.workerPub) }}
{{- if ne 1 (len (compact (list $keys.existingSecret $inline $keys.volume $keys.insecure))) }}
{{- fail "give the CURVE keys in exactly one form; for example, run `rollq keygen keys` and `kubectl create secret generic NAME --from-file=keys`, and set keys.existingSecret=NAME" }}
{{- end }}
{{- if and $inline (ne 4 (len $inline)) }}
{{- fail "set all four of keys.brokerKey, keys.brokerPub, keys.workerKey and keys.workerPub" }}
{{- end }}
{{- if contains "@" .Values.redis.url }}
{{- fail "redis.url would show its password in every pod's description; use redis.password or redis.existingSecret, and REDIS_USERNAME under secrets" }}
{{- end }}
{{- with .Values.autoscaling }}
{{- if and (eq .mode "keda") (not .prometheusUrl) }}
{{- fail "KEDA reads rollq_demand_rollouts from Prometheus; set autoscaling.prometheusUrl" }}
{{- end }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas; change one" }}
{{- end }}
{{- end }}
