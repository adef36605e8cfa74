# Generated from alerts.json, for Loki's ruler: UPDATE_DOCS=1 tests/run --test e2e deployment::cloud
groups:
  - name: Tidemark
    interval: 2m
    rules:
      - alert: "A feed has stopped"
        expr: |-
          max by (job, feed, flags) (max_over_time({source="monitor", event_type="health"} | json tm_feed="key", tm_flags="flag_names" | label_format feed=tm_feed, flags=tm_flags, tm_one="1" | flags=~".*(stalled|failing).*" | unwrap tm_one | __error__="" [15m])) > 0
        for: "0s"
        labels: {"severity":"critical"}
        annotations: {"summary":"{{ $labels.feed }} is flagged {{ $labels.flags }}. `tidemark status` gives the cause and the remedy."}
      - alert: "Records were set aside or may be missing"
        expr: |-
          max by (job, feed, flags) (max_over_time({source="monitor", event_type="health"} | json tm_feed="key", tm_flags="flag_names" | label_format feed=tm_feed, flags=tm_flags, tm_one="1" | flags=~".*(pages_skipped|quarantined|gap|chain_broken|missing).*" | unwrap tm_one | __error__="" [15m])) > 0
        for: "0s"
        labels: {"severity":"critical"}
        annotations: {"summary":"{{ $labels.feed }} is flagged {{ $labels.flags }}. `tidemark status` gives the cause and the remedy."}
      - alert: "A feed's position needs a look"
        expr: |-
          max by (job, feed, flags) (max_over_time({source="monitor", event_type="health"} | json tm_feed="key", tm_flags="flag_names" | label_format feed=tm_feed, flags=tm_flags, tm_one="1" | flags=~".*(held|cursor_reset|orphaned).*" | unwrap tm_one | __error__="" [15m])) > 0
        for: "0s"
        labels: {"severity":"warning"}
        annotations: {"summary":"{{ $labels.feed }} is flagged {{ $labels.flags }}. `tidemark status` gives the cause and the remedy."}
      - alert: "A source delivers nothing"
        expr: |-
          max by (job, feed, flags) (max_over_time({source="monitor", event_type="health"} | json tm_feed="key", tm_flags="flag_names" | label_format feed=tm_feed, flags=tm_flags, tm_one="1" | flags=~".*(silent).*" | unwrap tm_one | __error__="" [15m])) > 0
        for: "0s"
        labels: {"severity":"warning"}
        annotations: {"summary":"{{ $labels.feed }} is flagged {{ $labels.flags }}. `tidemark status` gives the cause and the remedy."}
      - alert: "A feed is behind"
        expr: |-
          max by (job, feed, flags) (max_over_time({source="monitor", event_type="health"} | json tm_feed="key", tm_flags="flag_names" | label_format feed=tm_feed, flags=tm_flags, tm_one="1" | flags=~".*(never_ran|lagging|paused|owed).*" | unwrap tm_one | __error__="" [15m])) > 0
        for: "20m"
        labels: {"severity":"warning"}
        annotations: {"summary":"{{ $labels.feed }} is flagged {{ $labels.flags }}. `tidemark status` gives the cause and the remedy."}
      - alert: "The monitor is silent"
        expr: |-
          sum(absent_over_time({source="monitor", event_type="health"} [20m])) > 0
        for: "0s"
        labels: {"severity":"critical"}
        annotations: {"summary":"No health line has reached Loki for 20 minutes."}
      - alert: "An org's API quota is running out"
        expr: |-
          100 * max by (job, org_name) (max_over_time({source="monitor", event_type="api_usage"} | json tm_org_name="org", tm_value="api_used" | label_format org_name=tm_org_name | tm_value!="" | unwrap tm_value | __error__="" [15m])) / max by (job, org_name) (max_over_time({source="monitor", event_type="api_usage"} | json tm_org_name="org", tm_value="api_max" | label_format org_name=tm_org_name | tm_value!="" | unwrap tm_value | __error__="" [15m])) > 80
        for: "0s"
        labels: {"severity":"warning"}
        annotations: {"summary":"{{ $labels.org_name }} has used over 80% of its daily API calls."}
