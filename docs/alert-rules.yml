# Sample Prometheus rules for a scrape job named "ackord". Every copy reports the same store, hence `max`.
# If one Prometheus watches several stores, add the label that tells them apart to each `by`.
groups:
  - name: ackord
    rules:
      - alert: AckordDown
        expr: absent(up{job="ackord"} == 1)
        for: 2m
        labels: { severity: page }
        annotations:
          summary: No copy of ackord answers, so nothing is relayed or delivered.

      - alert: AckordNotReady
        expr: ackord_ready == 0 or ackord_store_up == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store or its broker. Run `ackord check`."

      - alert: AckordBlockedKeys
        expr: max by (mailbox) (ackord_blocked_keys) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "Dead messages hold up {{ $value }} keys in {{ $labels.mailbox }}. Replay or discard them."

      - alert: AckordDeadMessages
        expr: max by (mailbox) (ackord_messages{state="dead"}) > 0
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.mailbox }} has {{ $value }} dead messages."

      # This also fires for a sink that is down, whose alerts wait in the mailbox alerts:SINK.
      - alert: AckordStalled
        expr: max by (mailbox) (ackord_oldest_waiting_seconds) > 600
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "A message in {{ $labels.mailbox }} has waited {{ $value | humanizeDuration }}."

      - alert: AckordAttemptsFailing
        expr: >
          sum by (mailbox) (rate(ackord_settled_total{state=~"returned|dead"}[5m]))
          / sum by (mailbox) (rate(ackord_settled_total[5m])) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts in {{ $labels.mailbox }} fail."

      - alert: AckordPostsRefused
        expr: sum(rate(ackord_posts_total{status="503"}[5m])) > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Senders are being turned away.
