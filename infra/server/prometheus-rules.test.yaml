# promtool test rules prometheus-rules.test.yaml. Samples are a minute apart.

rule_files: [prometheus-rules.yaml]

tests:
  - name: each flag raises one alert, and a flag that is down raises none
    interval: 1m
    input_series:
      - {series: 'tidemark_feed_flag{feed="crm", flag="stalled"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="failing"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="pages_skipped"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="quarantined"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="gap"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="chain_broken"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="missing"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="never_ran"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="lagging"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="paused"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="owed"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="held"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="cursor_reset"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="orphaned"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="silent"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="crm", flag="from_a_later_release"}', values: 1x30}
      - {series: 'tidemark_feed_flag{feed="fine", flag="gap"}', values: 0x30}
      - {series: 'tidemark_feed_flag{feed="fine", flag="paused"}', values: 0x30}
      - {series: 'tidemark_feed_flag{feed="fine", flag="held"}', values: 0x30}
    alert_rule_test:
      - eval_time: 1m
        alertname: TidemarkFeedAtRisk
        exp_alerts:
          - exp_labels: {severity: critical, feed: crm, flag: stalled}
            exp_annotations:
              summary: crm is flagged stalled. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#stalled
          - exp_labels: {severity: critical, feed: crm, flag: failing}
            exp_annotations:
              summary: crm is flagged failing. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#failing
          - exp_labels: {severity: critical, feed: crm, flag: pages_skipped}
            exp_annotations:
              summary: crm is flagged pages_skipped. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#pages_skipped
          - exp_labels: {severity: critical, feed: crm, flag: quarantined}
            exp_annotations:
              summary: crm is flagged quarantined. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#quarantined
          - exp_labels: {severity: critical, feed: crm, flag: gap}
            exp_annotations:
              summary: crm is flagged gap. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#gap
          - exp_labels: {severity: critical, feed: crm, flag: chain_broken}
            exp_annotations:
              summary: crm is flagged chain_broken. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#chain_broken
          - exp_labels: {severity: critical, feed: crm, flag: missing}
            exp_annotations:
              summary: crm is flagged missing. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#missing
      - eval_time: 1m
        alertname: TidemarkFeedNeedsALook
        exp_alerts:
          - exp_labels: {severity: warning, feed: crm, flag: held}
            exp_annotations:
              summary: crm is flagged held. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#held
          - exp_labels: {severity: warning, feed: crm, flag: cursor_reset}
            exp_annotations:
              summary: crm is flagged cursor_reset. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#cursor_reset
          - exp_labels: {severity: warning, feed: crm, flag: orphaned}
            exp_annotations:
              summary: crm is flagged orphaned. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#orphaned
          - exp_labels: {severity: warning, feed: crm, flag: silent}
            exp_annotations:
              summary: crm is flagged silent. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#silent
          - exp_labels: {severity: warning, feed: crm, flag: from_a_later_release}
            exp_annotations:
              summary: crm is flagged from_a_later_release. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#from_a_later_release
      - {eval_time: 19m, alertname: TidemarkFeedBehind}
      - eval_time: 20m
        alertname: TidemarkFeedBehind
        exp_alerts:
          - exp_labels: {severity: warning, feed: crm, flag: never_ran}
            exp_annotations:
              summary: crm is flagged never_ran. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#never_ran
          - exp_labels: {severity: warning, feed: crm, flag: lagging}
            exp_annotations:
              summary: crm is flagged lagging. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#lagging
          - exp_labels: {severity: warning, feed: crm, flag: paused}
            exp_annotations:
              summary: crm is flagged paused. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#paused
          - exp_labels: {severity: warning, feed: crm, flag: owed}
            exp_annotations:
              summary: crm is flagged owed. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#owed

  - name: an alert outlasts a restart, and clears with its flag
    interval: 1m
    input_series:
      - {series: 'tidemark_feed_flag{feed="crm", flag="gap"}', values: 1 1 stale _ 1 0}
    alert_rule_test:
      - eval_time: 3m
        alertname: TidemarkFeedAtRisk
        exp_alerts:
          - exp_labels: {severity: critical, feed: crm, flag: gap}
            exp_annotations:
              summary: crm is flagged gap. `tidemark status` gives the cause and the remedy.
              runbook: docs/runbook.md#gap
      - {eval_time: 5m, alertname: TidemarkFeedAtRisk}

  - name: a target that is down, but not one that restarts or another job's
    interval: 1m
    input_series:
      - {series: 'up{job="tidemark", instance="down"}', values: 1 0x10}
      - {series: 'up{job="tidemark", instance="restarted"}', values: 1 1 1 1 1 0 0 1}
      - {series: 'up{job="other", instance="other"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: TidemarkDown}
      - {eval_time: 6m, alertname: TidemarkAbsent}
      - eval_time: 6m
        alertname: TidemarkDown
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark, instance: down}
            exp_annotations: {summary: "down does not answer, so it may not be polling."}

  - name: no target at all
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="other"}', values: 1x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: TidemarkAbsent}
      - eval_time: 5m
        alertname: TidemarkAbsent
        exp_alerts:
          - exp_labels: {severity: critical, job: tidemark}
            exp_annotations:
              summary: Prometheus has no target in the job tidemark, so no other alert of Tidemark can fire.

  - name: a store that stays down, but not one failed reading
    interval: 1m
    input_series:
      - {series: 'tidemark_store_up{instance="down"}', values: 1 0x10}
      - {series: 'tidemark_store_up{instance="blip"}', values: 1x5 0 1}
    alert_rule_test:
      - eval_time: 6m
        alertname: TidemarkStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: down}
            exp_annotations: {summary: down cannot read its checkpoints. Its other figures are the last known.}

  - name: a monitor that has stopped or has never succeeded, but not one that waits for long first polls
    interval: 1m
    input_series:
      - {series: 'up{job="tidemark", instance="stopped"}', values: 1x40}
      - {series: 'up{job="tidemark", instance="never"}', values: 1x40}
      - {series: 'up{job="tidemark", instance="late"}', values: 1x40}
      - series: tidemark_monitor_last_success_timestamp_seconds{job="tidemark", instance="stopped"}
        values: 0x4 300x35
      - series: tidemark_monitor_last_success_timestamp_seconds{job="tidemark", instance="late"}
        values: _x15 900+60x25
    alert_rule_test:
      - {eval_time: 19m, alertname: TidemarkMonitorStale}
      - eval_time: 34m
        alertname: TidemarkMonitorStale
        exp_alerts:
          - &never
            exp_labels: {severity: warning, job: tidemark, instance: never}
            exp_annotations: {summary: "The monitor of never does not succeed, so Loki lacks its health lines."}
      - eval_time: 35m
        alertname: TidemarkMonitorStale
        exp_alerts:
          - *never
          - exp_labels: {severity: warning, job: tidemark, instance: stopped}
            exp_annotations: {summary: "The monitor of stopped does not succeed, so Loki lacks its health lines."}

  - name: a quota over 80%, but not one at 80% or an org with no limit
    interval: 1m
    input_series:
      - {series: 'tidemark_org_api_used{org="prod"}', values: 80 81}
      - {series: 'tidemark_org_api_max{org="prod"}', values: 100 100}
      - {series: 'tidemark_org_api_used{org="unknown"}', values: 5 5}
      - {series: 'tidemark_org_api_max{org="unknown"}', values: 0 0}
    alert_rule_test:
      - {eval_time: 0m, alertname: TidemarkApiQuota}
      - eval_time: 1m
        alertname: TidemarkApiQuota
        exp_alerts:
          - exp_labels: {severity: warning, org: prod}
            exp_annotations: {summary: prod has used 81% of its daily API calls.}
