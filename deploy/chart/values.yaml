image:
  # Build it with `./run image` and push it to your registry.
  repository: rollq
  tag: "" # Default: the chart's appVersion.
  pullPolicy: IfNotPresent

run:
  file: "" # Required: --set-file run.file=run.toml
  name: "" # Default: the file's `name`, else the release's.
  baseUrls: [] # Inference servers, in place of the file's.
  trainer: true # false is --no-trainer.
  files: {} # Small text files to put beside the run file, by name; 1 MiB in all.

# Python environments and rewards need an image built from deploy/python/Containerfile.
hosts:
  # What workers may import, besides each `id` in the run file and the .py files in run.files.
  allow: []
  processes: 2 # At most, for each environment in a worker. One with verifiers takes about 300 MB.

# CURVE keys from `rollq keygen keys`. One of the four forms is required.
keys:
  existingSecret: "" # kubectl create secret generic NAME --from-file=keys
  brokerKey: "" # --set-file keys.brokerKey=keys/broker.key, and likewise the other three.
  brokerPub: ""
  workerKey: ""
  workerPub: ""
  volume: {} # Any volume that holds the files, such as a secret store's CSI volume.
  insecure: false # No keys: whoever reaches the broker's port may join as a worker.

# Variables of the broker and the workers: OPENAI_API_KEY, HF_TOKEN, ROLLQ_HTTP_TOKEN and so on.
secrets:
  values: {}
  existingSecret: "" # Its keys override those above.

redis:
  url: "" # An outside Redis or cluster, without its password. Valkey is then left out.
  password: "" # Default for Valkey: made at the first install.
  existingSecret: "" # Has the key REDIS_PASSWORD.

valkey:
  maxMemory: 2gb # The stream may fill half. Rewriting the log can double what Valkey holds.
  appendFsync: everysec # `always` also survives a loss of power.
  extraArgs: []
  storage:
    size: 16Gi
    className: null # null is the cluster's default class.
  resources:
    requests: {cpu: 500m, memory: 4Gi}
    limits: {memory: 4Gi}
  podSpec: {}

broker:
  port: 5570
  httpPort: 9570
  startSeconds: 1800 # Allowed for downloading and loading the data.
  extraArgs: []
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
  podSpec: {}

worker:
  replicas: 2 # Unless an autoscaler is on.
  # Most rollouts at once in each, and the autoscalers' target. With 0, it follows the memory
  # limit, or is 256 under an autoscaler.
  concurrency: 0
  drainSeconds: 120 # Time to finish groups on scaling down. The rest are handed back.
  httpPort: 9571
  # The disruption budget. The broker and Valkey have none: one on a single pod would block a drain.
  maxUnavailable: 25%
  extraArgs: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  podSpec: {}

autoscaling:
  mode: none # keda, hpa or none.
  minReplicas: 1
  maxReplicas: 32
  scaleDownSeconds: 300 # Demand falls at the end of every step, so keep this above a step's time.
  prometheusUrl: "" # For keda.
  query: "" # For keda, in place of the chart's query of rollq_demand_rollouts.

podMonitor:
  enabled: false
  interval: 15s
  labels: {} # Those by which your Prometheus selects monitors.

networkPolicy:
  enabled: true
  trainers: # May reach Valkey.
    - podSelector:
        matchLabels: {rollq/trainer: "true"}
  monitors: # May reach the metrics and the status page.
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

# WhoDunItHolmes's style scorer. Build its image from deploy/classifier/Containerfile.
classifier:
  enabled: false
  image: rollq-classifier:0.1.0
  replicas: 1
  model: facebook/bart-large-mnli
  device: cpu
  resources:
    requests: {cpu: "2", memory: 3Gi}
    limits: {memory: 6Gi}
  podSpec: {}

# For the broker and the workers, such as a volume with the data or a private authority's file.
# An authority's file in run.files is /etc/rollq/run/NAME; name it in SSL_CERT_FILE.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Further fields of every pod: imagePullSecrets, nodeSelector, tolerations and so on.
# A component's own podSpec overrides them.
podSpec: {}
