apiVersion: v2
name: rollq
description: A broker, workers and Valkey, producing scored rollouts for one training run
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
