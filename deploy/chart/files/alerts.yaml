# A Prometheus rule file. The chart wraps it in a PrometheusRule; the webhook-only profile takes the first group.
groups:
  - name: tailkeeper-admission
    rules:
      - alert: TailkeeperDown
        expr: absent(tailkeeper_certificate_expiry_timestamp_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No tailkeeper replica reports metrics.
          description: Proxies go on running, but changes are not checked. Look at the Pods of Deployment tailkeeper.
      - alert: TailkeeperAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(tailkeeper_admission_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Admission takes over half a second at the 99th percentile.
          description: Check whether the tailkeeper Pods are short of CPU.
      - alert: TailkeeperCertificateExpiring
        expr: (tailkeeper_certificate_expiry_timestamp_seconds > 0) - time() < 3 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhook certificate of {{ $labels.pod }} expires within three days.
          description: Renewal is overdue. Read that Pod's log, or check the issuer of a mounted certificate.
  - name: tailkeeper-operator
    rules:
      - alert: TailkeeperNoLeader
        expr: max(tailkeeper_leader) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No tailkeeper replica holds the Lease.
          description: Nothing is reconciled and status is stale. The Pods' logs say why.
      - alert: TailkeeperReconcileErrors
        expr: sum by (kind) (increase(tailkeeper_reconcile_total{result="error"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Reconciling {{ $labels.kind }} keeps failing.
          description: Run `tailkeeper status` for the object and the cause.
      - alert: TailkeeperReconcileSlow
        expr: histogram_quantile(0.9, sum by (kind, le) (rate(tailkeeper_reconcile_duration_seconds_bucket[10m]))) > 5
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Reconciling {{ $labels.kind }} takes over five seconds at the 90th percentile.
          description: The API server or the Tailscale API is slow.
      - alert: TailkeeperProxiesDegraded
        expr: 0 < max by (kind, name) (tailkeeper_replicas_ready) < max by (kind, name) (tailkeeper_replicas_desired)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Some replicas of {{ $labels.kind }} {{ $labels.name }} are not ready.
          description: Run `tailkeeper status {{ $labels.kind }}/{{ $labels.name }}` for the cause.
      - alert: TailkeeperProxiesDown
        expr: max by (kind, name) (tailkeeper_replicas_ready) == 0 and max by (kind, name) (tailkeeper_replicas_desired) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.kind }} {{ $labels.name }} is ready.
          description: Run `tailkeeper status {{ $labels.kind }}/{{ $labels.name }}` for the cause.
      - alert: TailkeeperTailscaleAPIErrors
        # 404 is an ordinary answer, and most credentials may not read the tailnet's settings.
        expr: sum by (call, code) (increase(tailkeeper_tailscale_api_requests_total{code!~"2..|404",call!="get_settings"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The Tailscale API call {{ $labels.call }} keeps failing with {{ $labels.code }}.
          description: For 400, 401 and 403, check the credentials, their scopes and their tags.
