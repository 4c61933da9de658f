# Build the image from the project's Dockerfile, and push it to your own registry.
image:
  repository: convalesce-relay
  tag: latest
  pullSecrets: []

replicas: 2

# CONVALESCE_* variables, without the prefix. Secrets go under `secret`.
settings:
  LOG_FORMAT: json
  # KAFKA_BOOTSTRAP_SERVERS: kafka:9092

# A Secret that you create. It is mounted whole at /etc/convalesce/secrets.
secret:
  name: convalesce-relay
  # Each NAME: KEY sets CONVALESCE_<NAME>_FILE to that key's file.
  files:
    INGEST_KEY: ingest-key
    # KAFKA_CONFIG: client.properties
    # KAFKA_SASL_PASSWORD: kafka-password
    # SEAL_PRIVATE_KEYS: seal-private-keys

# The text of a policy file. Relays add a change to the stored rules without a restart. Whatever
# you remove, here or under `settings`, stays in force until `convalesce-relay policy accept`.
policy: ""

# Other variables, such as HTTPS_PROXY, as Kubernetes writes them.
extraEnv: []

topics:
  create: true
  # Options of `topics create`, such as [--partitions, "24"].
  args: []
  # A Secret with the same Kafka keys, for a user that may create topics. Default: secret.name.
  secretName: ""

# Takes results over HTTP, from hosts that cannot reach Kafka and from the published plugin.
gateway:
  enabled: false
  replicas: 2
  # Use "::" in a cluster with IPv6.
  host: 0.0.0.0
  port: 8080
  # Added to the `settings` above, such as SEAL_PUBLIC_KEY.
  settings: {}
  # A Secret of its own, so that it never has the ingest key or a private seal key. This one
  # also needs the KAFKA_* and SCHEMA_REGISTRY_* keys of `secret.files`.
  secret:
    name: convalesce-gateway
    files:
      GATEWAY_TOKENS: tokens
  # A kubernetes.io/tls Secret. Without one, end TLS in your ingress or load balancer.
  tlsSecretName: ""
  # The text of a policy that applies to the published plugin's results before Kafka.
  policy: ""
  service: {type: ClusterIP, annotations: {}}
  serviceAccount: {annotations: {}}
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 512Mi}

metricsPort: 9464

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 512Mi}

serviceAccount:
  # For MSK's IAM login, such as eks.amazonaws.com/role-arn.
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# On OpenShift, set the three ids to null.
podSecurityContext: {runAsUser: 10001, runAsGroup: 10001, fsGroup: 10001}

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# These need the Prometheus Operator. The labels are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

# Scales between `replicas` and `maxReplicas` on the group's lag. Needs KEDA.
keda:
  enabled: false
  maxReplicas: 12
  # Waiting events for each relay.
  lagThreshold: 10000
  # The name of your TriggerAuthentication, if Kafka needs a login.
  authentication: ""
  # More metadata for KEDA's Kafka trigger, such as bootstrapServers, sasl or tls. KEDA looks up
  # names from its own namespace, so write kafka.NAMESPACE.svc:9092, not kafka:9092.
  metadata: {}
