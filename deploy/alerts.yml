# Prometheus alert rules. They expect the relays to be scraped as job "convalesce-relay".
groups:
  - name: convalesce-relay
    rules:
      - alert: ConvalesceNoRelay
        expr: absent(up{job="convalesce-relay"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No relay is running
          description: Results wait on the topic until its retention ends. Start a relay.

      - alert: ConvalesceRelayHolding
        expr: convalesce_holding == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Relay {{ $labels.instance }} is holding"
          description: Its set-up must be mended. Its /readyz page and its log name the fix.

      - alert: ConvalesceEventsLost
        # The second half covers a loss found at start, before the first scrape.
        expr: >-
          increase(convalesce_events_lost_to_retention_total[1h]) > 0
          or (convalesce_events_lost_to_retention_total > 0
              and time() - convalesce_process_start_time_seconds < 3600)
        labels: {severity: critical}
        annotations:
          summary: Kafka removed results before they were relayed
          description: Raise the topic's retention.ms, and find out why no relay kept up.

      - alert: ConvalesceResultsDelayed
        expr: max(convalesce_oldest_waiting_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Results have waited for more than 15 minutes
          description: Convalesce is unavailable, or the relays are too few. Run `convalesce-relay status`.

      - alert: ConvalesceDeadLetters
        expr: >-
          increase(convalesce_dead_letters_total[1h]) > 0
          or (convalesce_dead_letters_total > 0
              and ignoring (cause) time() - convalesce_process_start_time_seconds < 3600)
        labels: {severity: warning}
        annotations:
          summary: "Results were dead-lettered ({{ $labels.cause }})"
          description: Run `convalesce-relay dlq list`, mend the cause, then `convalesce-relay dlq redrive`.
