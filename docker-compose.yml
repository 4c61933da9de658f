# One Kafka node, its topics, and relays. The relays read their settings from `.env`.
#   echo CONVALESCE_INGEST_KEY=... > .env
#   docker compose up --detach --scale relay=3
# With a gateway too, for hosts that post over HTTP:
#   echo CONVALESCE_GATEWAY_TOKENS=$(openssl rand -hex 24) > gateway.env
#   docker compose --profile gateway up --detach
services:
  kafka:
    image: apache/kafka:4.2.0
    restart: unless-stopped
    # This listener has no authentication, so it is published to this machine alone.
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka-data:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOSTS://:9092,RELAYS://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOSTS://127.0.0.1:9092,RELAYS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOSTS:PLAINTEXT,RELAYS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: RELAYS
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      # As long as the topic's own retention, so that an idle group keeps its place.
      KAFKA_OFFSETS_RETENTION_MINUTES: 43200
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      # With no replica to fall back on, an acknowledgement has to mean "on disk".
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    healthcheck:
      test: /opt/kafka/bin/kafka-broker-api-versions.sh --bootstrap-server localhost:19092
      interval: 15s
      timeout: 15s
      retries: 10

  topics:
    build: .
    command: topics create
    environment:
      CONVALESCE_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    env_file: .env
    depends_on:
      kafka: {condition: service_healthy}

  relay:
    build: .
    restart: unless-stopped
    stop_grace_period: 20s
    environment:
      CONVALESCE_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
    env_file: .env
    expose: ["9464"]
    healthcheck:
      test: python -c "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:9464/healthz')"
      interval: 30s
    depends_on:
      topics: {condition: service_completed_successfully}

  gateway:
    profiles: [gateway]
    build: .
    command: gateway --host 0.0.0.0 --port 8080
    restart: unless-stopped
    stop_grace_period: 20s
    # This is plain HTTP, so it is published to this machine alone. Put a TLS proxy in front.
    ports: ["127.0.0.1:8080:8080"]
    environment:
      CONVALESCE_KAFKA_BOOTSTRAP_SERVERS: kafka:19092
      CONVALESCE_TOPIC: ${CONVALESCE_TOPIC:-}
    # A file of its own, so that it never has the ingest key.
    env_file:
      - {path: gateway.env, required: false}
    healthcheck:
      test: python -c "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/readyz')"
      interval: 30s
    depends_on:
      topics: {condition: service_completed_successfully}

volumes:
  kafka-data:
