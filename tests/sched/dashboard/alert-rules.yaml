# For `promtool test rules`. rules.yaml is the block in docs/guides/metrics.md.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'sched_healthy{app="shop",event="job"}', values: 1x4 0x20}
      - {series: 'sched_app_healthy{app="shop"}', values: 1x25}
      - {series: sched_schedule_errors, values: 0x25}
      - {series: 'sched_last_tick_timestamp_seconds{app="shop"}', values: 0+60x10 600x15}
      - {series: 'sched_gap_slots{app="shop",event="job",result="missed"}', values: 0x4 2x20}
      - {series: 'sched_gap_slots{app="shop",event="job",result="skipped"}', values: 9x25}
      - {series: 'sched_last_run_lateness_seconds{app="shop",event="job"}', values: 2x4 900x20}
      - {series: 'sched_pool_waiting{app="shop",pool="db"}', values: 1x10 0 3x60}
      - {series: 'sched_undelivered_alerts{app="shop",event="job"}', values: 1 0x3 1x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: SchedEventUnhealthy}
      - eval_time: 7m
        alertname: SchedEventUnhealthy
        exp_alerts:
          - exp_labels: {app: shop, event: job}
            exp_annotations: {summary: "Unhealthy or invalid: shop job"}
      - {eval_time: 13m, alertname: SchedNotTicking}
      - eval_time: 14m
        alertname: SchedNotTicking
        exp_alerts:
          - exp_labels: {app: shop}
            exp_annotations: {summary: No tick for three minutes}
      - {eval_time: 9m, alertname: SchedMissedSlots}
      - eval_time: 10m
        alertname: SchedMissedSlots
        exp_alerts:
          - exp_labels: {app: shop, event: job, result: missed}
            exp_annotations: {summary: "shop job has missed 2 slots; see `sched audit`"}
      - {eval_time: 4m, alertname: SchedLate}
      - eval_time: 5m
        alertname: SchedLate
        exp_alerts:
          - exp_labels: {app: shop, event: job}
            exp_annotations: {summary: shop job started 15m 0s after its slot}
      - {eval_time: 41m, alertname: SchedPoolBacklog}
      - eval_time: 42m
        alertname: SchedPoolBacklog
        exp_alerts:
          - exp_labels: {app: shop, pool: db}
            exp_annotations: {summary: Runs have been waiting for the pool db of shop for 30 minutes}
      - {eval_time: 9m, alertname: SchedAlertUndelivered}
      - eval_time: 10m
        alertname: SchedAlertUndelivered
        exp_alerts:
          - exp_labels: {app: shop, event: job}
            exp_annotations: {summary: "An alert of shop job is not arriving; see `sched status`"}

  - name: the dashboard itself is down
    interval: 1m
    input_series: []
    alert_rule_test:
      - eval_time: 1m
        alertname: SchedNotTicking
        exp_alerts:
          - exp_annotations: {summary: No tick for three minutes}
