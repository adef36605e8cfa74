# For a scrape job named `tidemark`. Every flag raises one of the first three alerts, with the flag as a label.
# Those read the last sample, so that a restart or a failed scrape does not clear them.

groups:
  - name: tidemark
    rules:
      - alert: TidemarkFeedAtRisk
        expr: last_over_time(tidemark_feed_flag{flag=~"stalled|failing|pages_skipped|quarantined|gap|chain_broken|missing"}[5m]) == 1
        labels:
          severity: critical
        annotations: &flagged
          summary: "{{ $labels.feed }} is flagged {{ $labels.flag }}. `tidemark status` gives the cause and the remedy."
          runbook: "docs/runbook.md#{{ $labels.flag }}"

      # These often clear by themselves.
      - alert: TidemarkFeedBehind
        expr: last_over_time(tidemark_feed_flag{flag=~"never_ran|lagging|paused|owed"}[5m]) == 1
        for: 20m
        labels:
          severity: warning
        annotations: *flagged

      # All the others, so that no flag of a later release goes unheard.
      - alert: TidemarkFeedNeedsALook
        expr: |
          last_over_time(
            tidemark_feed_flag{flag!~"stalled|failing|pages_skipped|quarantined|gap|chain_broken|missing|never_ran|lagging|paused|owed"}[5m]
          ) == 1
        labels:
          severity: warning
        annotations: *flagged

      - alert: TidemarkDown
        expr: up{job="tidemark"} == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so it may not be polling."

      - alert: TidemarkAbsent
        expr: absent(up{job="tidemark"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no target in the job tidemark, so no other alert of Tidemark can fire.

      - alert: TidemarkStoreDown
        expr: tidemark_store_up == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot read its checkpoints. Its other figures are the last known."

      # From `up`, so that it also fires if the monitor has never succeeded. The wait covers the first polls.
      - alert: TidemarkMonitorStale
        expr: |
          up{job="tidemark"}
          unless on (job, instance) (time() - tidemark_monitor_last_success_timestamp_seconds < 600)
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "The monitor of {{ $labels.instance }} does not succeed, so Loki lacks its health lines."

      - alert: TidemarkApiQuota
        expr: tidemark_org_api_used / (tidemark_org_api_max > 0) > 0.8
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.org }} has used {{ $value | humanizePercentage }} of its daily API calls."
