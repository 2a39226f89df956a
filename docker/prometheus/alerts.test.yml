# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: hung and then dead is one outage, but a stop, a quick restart and a stale report are none
    interval: 1m
    input_series:
      - {series: 'readiness_process_state{instance="a", state="hung"}', values: 1x5 0x10}
      - {series: 'readiness_process_state{instance="a", state="dead"}', values: 0x5 1x10}
      - {series: 'readiness_report_fresh{instance="a"}', values: 1x15}
      - {series: 'readiness_process_state{instance="stopped", state="stopped"}', values: 1x15}
      - {series: 'readiness_report_fresh{instance="stopped"}', values: 1x15}
      - {series: 'readiness_process_state{instance="quick", state="dead"}', values: 1x7 0x8}
      - {series: 'readiness_report_fresh{instance="quick"}', values: 1x15}
      - {series: 'readiness_process_state{instance="stale", state="dead"}', values: 1x15}
      - {series: 'readiness_report_fresh{instance="stale"}', values: 0x15}
    alert_rule_test:
      - {alertname: GatewayDown, eval_time: 9m, exp_alerts: []}
      - alertname: GatewayDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a: the gateway is dead or hung"}

  - name: a stop that lasts is reported, in case nobody asked for it
    interval: 1m
    input_series:
      - {series: 'readiness_process_state{instance="a", state="stopped"}', values: 1x35}
      - {series: 'readiness_report_fresh{instance="a"}', values: 1x35}
    alert_rule_test:
      - {alertname: GatewayStopped, eval_time: 29m, exp_alerts: []}
      - alertname: GatewayStopped
        eval_time: 31m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a: the gateway has recorded a stop, and has not been started again"}

  - name: one trouble is one alert
    interval: 1m
    input_series:
      - {series: 'readiness_gateway_live{instance="unready"}', values: 1x20}
      - {series: 'readiness_gateway_ready{instance="unready"}', values: 0x20}
      - {series: 'readiness_check_ok{instance="unready", check="state_db"}', values: 0x20}
      - {series: 'readiness_gateway_live{instance="dead"}', values: 0x20}
      - {series: 'readiness_gateway_ready{instance="dead"}', values: 0x20}
      - {series: 'readiness_check_ok{instance="dead", check="process"}', values: 0x20}
      - {series: 'readiness_gateway_live{instance="degraded"}', values: 1x20}
      - {series: 'readiness_gateway_ready{instance="degraded"}', values: 1x20}
      - {series: 'readiness_check_ok{instance="degraded", check="model"}', values: 0x20}
      - {series: 'readiness_check_ok{instance="degraded", check="disk"}', values: 1x20}
    alert_rule_test:
      - {alertname: GatewayNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: GatewayNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: unready, severity: critical}
            exp_annotations: {summary: "unready: the gateway is alive, but cannot do its work"}
      - {alertname: GatewayDegraded, eval_time: 14m, exp_alerts: []}
      - alertname: GatewayDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: degraded, check: model, severity: warning}
            exp_annotations: {summary: "degraded: the model check is degraded"}

  - name: work that is not done has alerts of its own, and no second one
    interval: 1m
    input_series:
      - {series: 'readiness_gateway_ready{instance="a"}', values: 1x20}
      - {series: 'readiness_check_ok{instance="a", check="turns"}', values: 0x20}
      - {series: 'readiness_check_ok{instance="a", check="deliveries"}', values: 1x20}
      - {series: 'readiness_check_ok{instance="a", check="jobs"}', values: 0x20}
      - {series: 'readiness_check_ok{instance="a", check="resources"}', values: 1x5 0x15}
      - {series: 'readiness_resources_seconds_to_exhaustion{instance="a"}', values: 1800-60x20}
      - {series: 'readiness_resources_seconds_to_exhaustion{instance="slow"}', values: 90000-60x20}
    alert_rule_test:
      - {alertname: GatewayNotAnswering, eval_time: 4m, exp_alerts: []}
      - alertname: GatewayNotAnswering
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, check: turns, severity: critical}
            exp_annotations: {summary: "a: people get no answer, by the turns check"}
      - alertname: GatewayJobsFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: a, check: jobs, severity: warning}
            exp_annotations: {summary: "a: a scheduled job has failed, or does not run"}
      - alertname: GatewayResourcesRunningOut
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a: the gateway is running out of memory, descriptors or threads"}
      - {alertname: GatewayDegraded, eval_time: 19m, exp_alerts: []}

  - name: a first start and three restarts are within the prober's budget
    interval: 1m
    input_series:
      - {series: 'readiness_recent_starts{instance="a"}', values: 1+1x5}
    alert_rule_test:
      - {alertname: GatewayRestartingOften, eval_time: 3m, exp_alerts: []}
      - alertname: GatewayRestartingOften
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a: the gateway has started 5 times in an hour"}

  - name: a disk that keeps filling, but not a download or slow growth
    interval: 1m
    input_series:
      - {series: 'readiness_disk_time_to_full_seconds{instance="a"}', values: 7200x70}
      - {series: 'readiness_disk_time_to_full_seconds{instance="download"}', values: 7200x50 stale}
      - {series: 'readiness_disk_time_to_full_seconds{instance="slow"}', values: 86400x70}
    alert_rule_test:
      - alertname: GatewayDiskFilling
        eval_time: 61m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "a: the disk will be full in 2h 0m 0s"}

  - name: each way for a sidecar to be of no use
    interval: 1m
    input_series:
      - {series: 'up{job="readiness", instance="a"}', values: 0x15}
      - {series: 'readiness_report_fresh{instance="b"}', values: 0x15}
      - {series: 'readiness_process_state{instance="c", state="unknown"}', values: 1x15}
      - {series: 'up{job="readiness", instance="well"}', values: 1x15}
      - {series: 'up{job="other", instance="not ours"}', values: 0x15}
    alert_rule_test:
      - {alertname: NoSidecars, eval_time: 11m, exp_alerts: []}
      - alertname: SidecarBlind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: readiness, instance: a, severity: critical}
            exp_annotations: {summary: "a: the sidecar does not answer, or cannot tell how the gateway is"}
          - exp_labels: {instance: b, severity: critical}
            exp_annotations: {summary: "b: the sidecar does not answer, or cannot tell how the gateway is"}
          - exp_labels: {instance: c, severity: critical}
            exp_annotations: {summary: "c: the sidecar does not answer, or cannot tell how the gateway is"}

  - name: nothing to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="not ours"}', values: 1x15}
    alert_rule_test:
      - alertname: NoSidecars
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: readiness, severity: critical}
            exp_annotations: {summary: Prometheus has found no sidecar to scrape}

  - name: a prober that has stopped, but not one that a reboot held up, and a channel of one that runs
    interval: 1m
    input_series:
      - {series: 'readiness_prober_running{instance="a"}', values: 1x2 0x12}
      - {series: 'readiness_channel_ok{instance="a", channel="1", kind="slack"}', values: 0x15}
      - {series: 'readiness_prober_running{instance="rebooted"}', values: 1x5 0x3 1x6}
      - {series: 'readiness_prober_running{instance="b"}', values: 1x15}
      - {series: 'readiness_channel_ok{instance="b", channel="1", kind="slack"}', values: 1x15}
      - {series: 'readiness_channel_ok{instance="b", channel="2", kind="email"}', values: 0x15}
    alert_rule_test:
      - {alertname: ProberNotRunning, eval_time: 7m, exp_alerts: []}
      - alertname: ProberNotRunning
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a: the prober has stopped running, so nothing is restarted or paged"}
      - alertname: PagesNotGettingOut
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: b, channel: "2", kind: email, severity: critical}
            exp_annotations: {summary: "b: the prober's pages do not reach its email channel"}

  - name: either limit and a loop each have one alert, and spending within the limits has none
    interval: 1m
    input_series:
      - {series: 'readiness_usage_cost_last_day{instance="a"}', values: 21x20}
      - {series: 'readiness_usage_daily_cost{instance="a"}', values: 20x20}
      - {series: 'readiness_usage_loops{instance="a"}', values: 1x20}
      - {series: 'readiness_check_ok{instance="a", check="usage"}', values: 0x20}
      - {series: 'readiness_check_detail_info{instance="a", check="usage", detail="tool loop"}', values: 1x20}
      - {series: 'readiness_gateway_ready{instance="a"}', values: 1x20}
      - {series: 'readiness_usage_tokens_last_day{instance="unpriced"}', values: 6x20}
      - {series: 'readiness_usage_daily_tokens{instance="unpriced"}', values: 5x20}
      - {series: 'readiness_usage_cost_last_day{instance="within"}', values: 19x20}
      - {series: 'readiness_usage_daily_cost{instance="within"}', values: 20x20}
      - {series: 'readiness_usage_loops{instance="within"}', values: 0x20}
    alert_rule_test:
      - {alertname: GatewayDegraded, eval_time: 18m, exp_alerts: []}
      - alertname: GatewayOverspending
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a: the last day's cost or tokens are over their limit"}
          - exp_labels: {instance: unpriced, severity: critical}
            exp_annotations: {summary: "unpriced: the last day's cost or tokens are over their limit"}
      - alertname: GatewayLooping
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "a: a conversation goes round in circles, and each round costs money"}
