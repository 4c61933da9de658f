apiVersion: v2
name: convalesce-relay
description: Relays Great Expectations results from Kafka to Convalesce
type: application
version: 0.3.0
kubeVersion: ">=1.27.0-0"
