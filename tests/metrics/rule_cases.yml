# For `promtool test rules`. Two targets report the same installation, as two web processes would.
rule_files: [../../static/monitoring/prometheus-rules.yml]
evaluation_interval: 1m
tests:
  - name: a healthy installation, in which an estimate is replaced by less and a price is corrected
    interval: 1m
    input_series:
      - {series: 'up{job="brakeline", instance="a"}', values: 1x120}
      - {series: 'up{job="brakeline", instance="b"}', values: 0x120}
      - {series: 'brakeline_worker_lag_seconds{job="brakeline"}', values: 1x100 45 1x20}
      - {series: 'brakeline_spent_usd{job="brakeline", basis="reported"}', values: 9000+1x120}
      - {series: 'brakeline_spent_usd{job="brakeline", basis="estimated"}', values: 500x114 499x6}
      - {series: 'brakeline_spent_usd{job="brakeline", basis="correction"}', values: 0x114 900x6}
      - {series: 'brakeline_cap_usd{job="brakeline", tenant="acme", cap="daily_cap"}', values: 20x120}
      - {series: 'brakeline_cap_spent_usd{job="brakeline", tenant="acme", cap="daily_cap"}', values: 17x120}
      - {series: 'brakeline_gate_errors_total{job="brakeline", status="503"}', values: 0+1x120}
      - {series: 'brakeline_gate_duration_seconds_bucket{job="brakeline", le="0.1"}', values: 0+1000x120}
      - {series: 'brakeline_gate_duration_seconds_bucket{job="brakeline", le="+Inf"}', values: 0+1001x120}
      - {series: 'brakeline_pending_deliveries{job="brakeline"}', values: 0x117 3x3}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}

  - name: a bad night
    interval: 1m
    input_series:
      - {series: 'up{job="brakeline", instance="a"}', values: 1x115 0x5}
      - {series: 'brakeline_worker_lag_seconds{job="brakeline"}', values: 0+1x120}
      - {series: 'brakeline_spent_usd{job="brakeline", instance="a", basis="reported"}', values: 0+0.01x110 2+1x10}
      - {series: 'brakeline_spent_usd{job="brakeline", instance="b", basis="reported"}', values: 0+0.01x110 2+1x10}
      - {series: 'brakeline_cap_usd{job="brakeline", tenant="acme", cap="daily_cap"}', values: 20x120}
      - {series: 'brakeline_cap_spent_usd{job="brakeline", tenant="acme", cap="daily_cap"}', values: 19x120}
      - {series: 'brakeline_gate_errors_total{job="brakeline", status="503"}', values: 0+60x120}
      - {series: 'brakeline_gate_errors_total{job="brakeline", status="401"}', values: 0+60x120}
      - {series: 'brakeline_gate_duration_seconds_bucket{job="brakeline", le="0.25"}', values: 0+900x120}
      - {series: 'brakeline_gate_duration_seconds_bucket{job="brakeline", le="0.5"}', values: 0+1000x120}
      - {series: 'brakeline_gate_duration_seconds_bucket{job="brakeline", le="+Inf"}', values: 0+1000x120}
      - {series: 'brakeline_pending_deliveries{job="brakeline"}', values: 3x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="BrakelineDown"}', value: 1}
          - {labels: '{alertname="BrakelineWorkersBehind"}', value: 1}
          - {labels: '{alertname="BrakelineGateSlow"}', value: 1}
          - {labels: '{alertname="BrakelineGateFailing"}', value: 1}
          - {labels: '{alertname="BrakelineRequestsRejected"}', value: 1}
          - {labels: '{alertname="BrakelineCapNearlySpent"}', value: 1}
          - {labels: '{alertname="BrakelineSpendSurge"}', value: 1}
          - {labels: '{alertname="BrakelineAlertsUndelivered"}', value: 1}
    alert_rule_test:
      - alertname: BrakelineCapNearlySpent
        eval_time: 2h
        exp_alerts:
          - exp_labels: {job: brakeline, tenant: acme, cap: daily_cap, severity: warning}
            exp_annotations:
              summary: "acme: 95% of the daily_cap is spent"
              description: At the cap, calls are refused until it resets or is raised.
