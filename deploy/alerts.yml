# Prometheus alert rules. They expect the relays to be scraped as job "convalesce-relay", and any
# gateways as "convalesce-gateway". The Helm chart installs this same file, with its release's jobs.
groups:
  - name: convalesce-relay
    rules:
      - alert: ConvalesceNoRelay
        # `absent` takes its labels, by which alerts are routed, only from a bare selector.
        expr: >-
          max by (job, namespace) (up{job="convalesce-relay"}) == 0
          or absent(up{job="convalesce-relay"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No relay is running
          description: Results wait on the topic until its retention ends. Start a relay.

      - alert: ConvalesceRelayHolding
        expr: convalesce_holding{job="convalesce-relay"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Relay {{ $labels.instance }} is holding"
          description: Its set-up must be mended. Its /readyz page and its log name the fix.

      - alert: ConvalesceRelayStalled
        expr: >-
          convalesce_stalled{job="convalesce-relay"} == 1
          unless convalesce_holding{job="convalesce-relay"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Relay {{ $labels.instance }} is making no progress"
          description: Its /readyz page and its log say what it is waiting for.

      - alert: ConvalesceRelayRestarting
        expr: changes(convalesce_process_start_time_seconds{job="convalesce-relay"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Relay {{ $labels.instance }} keeps restarting"
          description: Its last log line names the cause, such as a group.instance.id used twice.

      - alert: ConvalesceLagGrowing
        expr: >-
          sum by (job, namespace) (convalesce_lag_events{job="convalesce-relay"}) > 100
          > sum by (job, namespace) (convalesce_lag_events{job="convalesce-relay"} offset 10m)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Results arrive faster than they are relayed
          description: Add relays, up to one for each partition. Run `convalesce-relay status`.

      - alert: ConvalesceLagMissing
        # A partition that was read within the hour and is not now, or else relays that read none.
        expr: >-
          (count by (job, namespace, partition) (last_over_time(convalesce_lag_events{job="convalesce-relay"}[1h]))
            unless on (partition) convalesce_lag_events{job="convalesce-relay"})
          and on () convalesce_lag_events{job="convalesce-relay"}
          or (count by (job, namespace) (up{job="convalesce-relay"} == 1)
            unless on () convalesce_lag_events{job="convalesce-relay"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No relay reports the lag of {{ with $labels.partition }}partition {{ . }}{{ else }}any partition{{ end }}"
          description: Results may be waiting unseen. Run `convalesce-relay status` and `convalesce-relay check`.

      - alert: ConvalesceResultsDelayed
        expr: max by (job, namespace) (convalesce_oldest_waiting_seconds{job="convalesce-relay"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Results have waited for more than 15 minutes
          description: Convalesce is unavailable, or the relays are too few. Run `convalesce-relay status`.

      # In the next three, the second half covers what a relay counted before its first scrape.
      - alert: ConvalesceEventsLost
        expr: >-
          increase(convalesce_events_lost_to_retention_total{job="convalesce-relay"}[1h]) > 0
          or (convalesce_events_lost_to_retention_total{job="convalesce-relay"} > 0
              and time() - convalesce_process_start_time_seconds < 3600)
        labels: {severity: critical}
        annotations:
          summary: Kafka removed results before they were relayed
          description: The relay's log says which. Raise the topic's retention.ms, or find out who deleted it.

      - alert: ConvalesceTopicRecreated
        expr: >-
          increase(convalesce_topic_recreations_total{job="convalesce-relay"}[1h]) > 0
          or (convalesce_topic_recreations_total{job="convalesce-relay"} > 0
              and time() - convalesce_process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: The topic was deleted and made again
          description: Relays read the new one from its start. What the old one still had is gone.

      - alert: ConvalesceDeadLetters
        expr: >-
          increase(convalesce_dead_letters_total{job="convalesce-relay"}[1h]) > 0
          or (convalesce_dead_letters_total{job="convalesce-relay"} > 0
              and ignoring (cause) time() - convalesce_process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: "Results were dead-lettered ({{ $labels.cause }})"
          description: Run `convalesce-relay dlq list`, mend the cause, then `convalesce-relay dlq redrive`.

      - alert: ConvalescePolicyBroken
        expr: convalesce_policy_file_broken{job="convalesce-relay"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The policy file of relay {{ $labels.instance }} cannot be used"
          description: The last good rules are in force, so the edit withholds nothing yet. The log names the line.

      - alert: ConvalesceSettingsLooser
        expr: max by (job, namespace) (convalesce_settings_looser{job="convalesce-relay"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A relay's settings are looser than the stored rules
          description: The stricter rules stay in force. `convalesce-relay status` shows the difference. Mend the settings, or run `convalesce-relay policy accept`.

      - alert: ConvalesceKeyNotAdopted
        expr: max by (job, namespace) (convalesce_ingest_key_unadopted{job="convalesce-relay"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A relay's key file has an ingest key that the topic is not bound to
          description: The relay goes on with the old key, and will hold if it restarts. Restore the file, or run `convalesce-relay adopt` with the new key.

      - alert: ConvalesceCheckpointQuiet
        expr: max by (job, namespace, checkpoint) (convalesce_checkpoint_quiet_seconds{job="convalesce-relay"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Checkpoint {{ $labels.checkpoint }} has sent nothing for {{ $value | humanizeDuration }}"
          description: That is well past its usual interval. Run `convalesce-relay fleet --by checkpoint`.

  - name: convalesce-gateway
    rules:
      # Gateways are optional, so this looks only for those that were scraped within a day.
      - alert: ConvalesceNoGateway
        expr: >-
          group by (job, namespace) (last_over_time(up{job="convalesce-gateway"}[1d]))
          unless on (job, namespace) convalesce_gateway_ready{job="convalesce-gateway"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No gateway is ready
          description: Results wait on their senders' disks, which may not last. A gateway's log names the fix.

      - alert: ConvalesceGatewayFailing
        expr: >-
          sum by (job, namespace) (rate(convalesce_gateway_requests_total{job="convalesce-gateway",status="503"}[10m]))
          > 0.1 * sum by (job, namespace) (rate(convalesce_gateway_requests_total{job="convalesce-gateway"}[10m]))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Gateways cannot publish more than a tenth of their requests
          description: Kafka refuses the events, or the gateways are too few. A gateway's log says which.

      - alert: ConvalesceGatewayRefusing
        expr: >-
          sum by (job, namespace, status)
          (increase(convalesce_gateway_requests_total{job="convalesce-gateway",status=~"400|401|413|422"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A gateway refused results with status {{ $labels.status }}"
          description: They stay on their sender's disk. The gateway's log names the sender and the cause.
