groups:
  - name: drover
    rules:
      - alert: DroverDown
        expr: up{job="drover"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: drover does not answer. Its agents keep running, but drover cannot restart them.

      - alert: DroverEngineUnreachable
        expr: drover_engine_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: drover cannot reach the Docker engine.

      - alert: DroverStoreUnwritable
        expr: drover_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: drover cannot write its database. Free some space; do not restart it first, or what it holds in memory is lost.

      - alert: DroverAgentDown
        expr: >-
          drover_agent_wanted == 1 and drover_agent_up == 0
          unless on (job, instance) (drover_halted == 1 or drover_engine_up == 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} should be running, and is not. Run `drover show {{ $labels.agent }}`."

      - alert: DroverAgentNeedsAttention
        expr: drover_agent_attention == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} needs a person: {{ $labels.code }}."

      - alert: DroverAgentAlwaysBusy
        expr: drover_agent_busy == 1 and drover_agent_drifted == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} has been busy for 12 hours, so it cannot be upgraded."

      - alert: DroverRunFailed
        expr: drover_last_run_success == 0 and time() - drover_last_run_timestamp_seconds < 86400
        labels: {severity: warning}
        annotations:
          summary: The last apply, upgrade or fleet restart failed, or is only partly done. Run `drover ops`.

      - alert: DroverBackupOld
        expr: drover_backup_age_seconds > 2 * 86400 or drover_backup_failing == 1
        labels: {severity: warning}
        annotations:
          summary: The scheduled backup has failed, or the last whole one is over two days old. Run `drover status`.

      - alert: DroverHalted
        expr: drover_halted == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The fleet is still halted. `drover resume` starts it again.

      - alert: DroverNotificationsFailing
        expr: drover_notify_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Notifications do not reach receiver {{ $labels.receiver }}. Run `drover notify test`."
