# The thresholds are starting points. After an edit: promtool test rules alerts.test.yaml
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: absent(up{job="weir"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Weir answers Prometheus. Read its log.

      - alert: WeirDatabaseAway
        expr: weir_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot reach its database.
            Keep its data directory, where calls wait to be recorded.

      # The provider "none" stands for requests that Weir turned away, as for a wrong key.
      - alert: WeirCallsFailing
        expr: |
          (sum by (provider) (increase(weir_requests_total{provider!="none", outcome="error"}[5m])) >= 5)
          / sum by (provider) (increase(weir_requests_total[5m]))
          > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the calls to {{ $labels.provider }} fail.
            weir_attempts_total has the causes.

      # A series begins at 1, which `increase` cannot see. The second line finds new ones.
      - alert: WeirRetriesExhausted
        expr: |
          count by (provider, model, code) (
            increase(weir_retries_exhausted_total[10m]) > 0
            or (weir_retries_exhausted_total > 0 unless last_over_time(weir_retries_exhausted_total[1h] offset 10m))
          )
        labels: {severity: warning}
        annotations:
          summary: >-
            A call to {{ $labels.provider }}/{{ $labels.model }} failed with {{ $labels.code }}
            and had no tries left. Give its alias another target.

      # Only a call can close a circuit, so that of a model which is no longer used stays open.
      - alert: WeirCircuitOpen
        expr: |
          max by (provider, model) (weir_circuit_open) == 1
          and sum by (provider, model) (increase(weir_attempts_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.provider }}/{{ $labels.model }} keeps failing, and aliases skip it.
            Try `weir check --live`.

      - alert: WeirSlowFirstToken
        expr: |
          histogram_quantile(0.95,
            sum by (provider, model, le) (rate(weir_time_to_first_token_seconds_bucket[5m]))
          ) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            One call in twenty to {{ $labels.provider }}/{{ $labels.model }} waits
            {{ $value | humanizeDuration }} or more for its first output.

      - alert: WeirSpendHigh
        expr: sum(increase(weir_cost_usd_total[1h])) > 50
        labels: {severity: warning}
        annotations:
          summary: >-
            Calls cost ${{ $value | printf "%.0f" }} in the last hour.
            `weir usage --by key` shows who spends.
