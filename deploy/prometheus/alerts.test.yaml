# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: down only when every replica is
    interval: 1m
    input_series:
      - {series: 'up{job="weir", instance="a"}', values: 0x20}
      - {series: 'up{job="weir", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {alertname: WeirDown, eval_time: 11m}
      - alertname: WeirDown
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No Weir answers Prometheus. Read its log.}

  - name: a short outage of the database passes
    interval: 1m
    input_series:
      - {series: 'weir_database_up{instance="a"}', values: 1 0 0 1 0 0 0}
    alert_rule_test:
      - {alertname: WeirDatabaseAway, eval_time: 2m}
      - alertname: WeirDatabaseAway
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: >-
                a cannot reach its database.
                Keep its data directory, where calls wait to be recorded.

  - name: failures count, but not refusals, clients that leave, or a few
    interval: 1m
    input_series:
      - {series: 'weir_requests_total{provider="failing", outcome="ok"}', values: 0+90x20}
      - {series: 'weir_requests_total{provider="failing", outcome="error"}', values: 0+10x20}
      - {series: 'weir_requests_total{provider="fine", outcome="ok"}', values: 0+70x20}
      - {series: 'weir_requests_total{provider="fine", outcome="aborted"}', values: 0+26x20}
      - {series: 'weir_requests_total{provider="fine", outcome="error"}', values: 0+4x20}
      - {series: 'weir_requests_total{provider="quiet", outcome="error"}', values: 0+0.5x20}
      - {series: 'weir_requests_total{provider="none", outcome="error"}', values: 0+100x20}
    alert_rule_test:
      - {alertname: WeirCallsFailing, eval_time: 4m}
      - alertname: WeirCallsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, provider: failing}
            exp_annotations:
              summary: 10% of the calls to failing fail. weir_attempts_total has the causes.

  - name: the first exhaustion is seen, and so is a later one, but not a gap in the scrapes
    interval: 1m
    input_series:
      - series: 'weir_retries_exhausted_total{provider="p", model="m", code="SERVER"}'
        values: _x20 1x19 2x19 _x20 2x20
    alert_rule_test:
      - alertname: WeirRetriesExhausted
        eval_time: 21m
        exp_alerts: &exhausted
          - exp_labels: {severity: warning, provider: p, model: m, code: SERVER}
            exp_annotations:
              summary: >-
                A call to p/m failed with SERVER and had no tries left.
                Give its alias another target.
      - {alertname: WeirRetriesExhausted, eval_time: 35m}
      - {alertname: WeirRetriesExhausted, eval_time: 41m, exp_alerts: *exhausted}
      - {alertname: WeirRetriesExhausted, eval_time: 82m}

  - name: an open circuit matters while its model is in use
    interval: 1m
    input_series:
      - {series: 'weir_circuit_open{provider="p", model="used", instance="a"}', values: 0x20}
      - {series: 'weir_circuit_open{provider="p", model="used", instance="b"}', values: 1x20}
      - {series: 'weir_attempts_total{provider="p", model="used"}', values: 5+2x20}
      - {series: 'weir_circuit_open{provider="p", model="unused"}', values: 1x20}
      - {series: 'weir_attempts_total{provider="p", model="unused"}', values: 0 5x19}
    alert_rule_test:
      - {alertname: WeirCircuitOpen, eval_time: 9m}
      - alertname: WeirCircuitOpen
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, provider: p, model: used}
            exp_annotations:
              summary: p/used keeps failing, and aliases skip it. Try `weir check --live`.

  - name: first tokens are slow when more than one in twenty is
    interval: 1m
    input_series:
      - series: 'weir_time_to_first_token_seconds_bucket{provider="p", model="slow", le="10.0"}'
        values: 0+90x20
      - series: 'weir_time_to_first_token_seconds_bucket{provider="p", model="slow", le="20.0"}'
        values: 0+100x20
      - series: 'weir_time_to_first_token_seconds_bucket{provider="p", model="slow", le="+Inf"}'
        values: 0+100x20
      - series: 'weir_time_to_first_token_seconds_bucket{provider="p", model="quick", le="10.0"}'
        values: 0+96x20
      - series: 'weir_time_to_first_token_seconds_bucket{provider="p", model="quick", le="+Inf"}'
        values: 0+100x20
    alert_rule_test:
      - {alertname: WeirSlowFirstToken, eval_time: 9m}
      - alertname: WeirSlowFirstToken
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, provider: p, model: slow}
            exp_annotations:
              summary: One call in twenty to p/slow waits 15s or more for its first output.

  - name: spend adds up over replicas, and through a restart
    interval: 1m
    input_series:
      - {series: 'weir_cost_usd_total{instance="a"}', values: 0+0.5x70}
      - {series: 'weir_cost_usd_total{instance="b"}', values: 0+0.5x29 0.5+0.5x40}
    alert_rule_test:
      - {alertname: WeirSpendHigh, eval_time: 45m}
      - alertname: WeirSpendHigh
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Calls cost $60 in the last hour. `weir usage --by key` shows who spends.
