# Each alert waits until the prober or the kubelet has had its turn. docs/reference.md says what to do.
groups:
  - name: readiness
    rules:
      - alert: GatewayDown
        # Summed, so that going from hung to dead does not begin the wait again.
        expr: >
          sum without (state) (readiness_process_state{state=~"dead|hung"}) > 0
          and readiness_report_fresh == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: the gateway is dead or hung"

      - alert: GatewayStopped
        # A logout or a reboot can leave the same record as a person's stop, and only the prober can tell.
        expr: >
          sum without (state) (readiness_process_state{state="stopped"}) > 0
          and readiness_report_fresh == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the gateway has recorded a stop, and has not been started again"

      - alert: GatewayNotReady
        expr: readiness_gateway_ready == 0 and readiness_gateway_live == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: the gateway is alive, but cannot do its work"

      - alert: GatewayRestartingOften
        expr: readiness_recent_starts > 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the gateway has started {{ $value }} times in an hour"

      - alert: GatewayNotAnswering
        expr: readiness_check_ok{check=~"turns|deliveries"} == 0 and ignoring (check) readiness_gateway_ready == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: people get no answer, by the {{ $labels.check }} check"

      - alert: GatewayJobsFailing
        expr: readiness_check_ok{check="jobs"} == 0 and ignoring (check) readiness_gateway_ready == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: a scheduled job has failed, or does not run"

      - alert: GatewayOverspending
        expr: >
          readiness_usage_cost_last_day > readiness_usage_daily_cost
          or readiness_usage_tokens_last_day > readiness_usage_daily_tokens
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: the last day's cost or tokens are over their limit"

      - alert: GatewayLooping
        expr: readiness_usage_loops > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: a conversation goes round in circles, and each round costs money"

      - alert: GatewayResourcesRunningOut
        expr: >
          max without (check) (
            readiness_check_ok{check="resources"} == 0 or readiness_resources_seconds_to_exhaustion < 3600
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the gateway is running out of memory, descriptors or threads"

      - alert: GatewayDegraded
        expr: >
          readiness_check_ok{check!~"turns|deliveries|jobs|resources"} == 0
          and ignoring (check) readiness_gateway_ready == 1
          unless ignoring (detail) readiness_check_detail_info{detail=~"over daily .*|tool loop|bots answering each other"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the {{ $labels.check }} check is degraded"

      - alert: GatewayDiskFilling
        expr: readiness_disk_time_to_full_seconds < 6 * 3600
        # A long download can look like steady growth for up to an hour.
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: the disk will be full in {{ $value | humanizeDuration }}"

      - alert: SidecarBlind
        expr: >
          up{job="readiness"} == 0
          or readiness_report_fresh == 0
          or sum without (state) (readiness_process_state{state="unknown"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: the sidecar does not answer, or cannot tell how the gateway is"

      - alert: NoSidecars
        expr: absent(up{job="readiness"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has found no sidecar to scrape

      - alert: ProberNotRunning
        # The gauge already allows for three missed runs. This allows for a reboot as well.
        expr: readiness_prober_running == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: the prober has stopped running, so nothing is restarted or paged"

      - alert: PagesNotGettingOut
        expr: readiness_channel_ok == 0 and on (instance) readiness_prober_running == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: the prober's pages do not reach its {{ $labels.kind }} channel"
