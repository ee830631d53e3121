# Prometheus alert rules for Brakeline. They expect a scrape job named `brakeline`.
# Every web process reports the whole installation, so each rule takes the max of its targets and never their sum.
groups:
  - name: brakeline
    rules:
      - alert: BrakelineDown
        expr: max by (job) (up{job="brakeline"}) == 0 or absent(up{job="brakeline"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Brakeline or its database does not answer
          description: Agents are using up their outage allowance, and will then stop.

      - alert: BrakelineWorkersBehind
        expr: max by (job) (brakeline_worker_lag_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Brakeline's workers are {{ $value | humanizeDuration }} behind
          description: The gate still enforces every limit, but Brakeline's own alerts are late. Check the worker, beat and Redis.

      - alert: BrakelineGateSlow
        expr: histogram_quantile(0.99, max by (job, le) (rate(brakeline_gate_duration_seconds_bucket[5m]))) > 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: One check in a hundred takes over {{ $value | humanizeDuration }}
          description: Every agent waits for the gate before each call. Check the database and the web processes' CPU.

      - alert: BrakelineGateFailing
        expr: max by (job, status) (rate(brakeline_gate_errors_total{status=~"5.."}[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The gate answers with {{ $labels.status }}
          description: 503 means overload or a busy database. For 500, see the web process's log.

      - alert: BrakelineRequestsRejected
        expr: max by (job, status) (rate(brakeline_gate_errors_total{status=~"400|401|403|409|413"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A client keeps getting {{ $labels.status }} from the gate
          description: Its key or its requests are wrong, so its calls may be going uncounted.

      - alert: BrakelineCapNearlySpent
        expr: max by (job, tenant, cap) (brakeline_cap_spent_usd / brakeline_cap_usd) >= 0.9
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.tenant "All tenants" }}: {{ $value | humanizePercentage }} of the {{ $labels.cap }} is spent'
          description: At the cap, calls are refused until it resets or is raised.

      - alert: BrakelineSpendSurge
        expr: |
          max by (job) (sum without (basis) (delta(brakeline_spent_usd{basis!="correction"}[10m]))) * 6 > 10
          > 5 * max by (job) (sum without (basis) (deriv(brakeline_spent_usd{basis!="correction"}[1d] offset 10m))) * 3600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Agents are spending ${{ $value | printf "%.0f" }} an hour
          description: That is over $10 an hour, and over five times the mean of the day before.

      - alert: BrakelineAlertsUndelivered
        expr: max by (job) (min_over_time(brakeline_pending_deliveries[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Brakeline's own alerts are not reaching a destination
          description: The Destinations page names it and gives its last error.
