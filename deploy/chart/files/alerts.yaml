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
      - alert: TailkeeperWatchStale
        # A watch that falls silent is replaced by a list, which resets its age.
        expr: |
          max by (kind) (tailkeeper_watch_age_seconds) > 120
          or max by (kind) (increase(tailkeeper_watch_timeouts_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The watch on {{ $labels.kind }} keeps failing or falling silent.
          description: Admission and reconciling go by stale objects. Read the log, and check any proxy in front of the API server.
      - alert: TailkeeperWatchForbidden
        # The webhook-only profile may run without the right to read Secrets.
        expr: max by (kind) (tailkeeper_watch_forbidden{kind!~"Secret|OwnSecret"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: tailkeeper may not list {{ $labels.kind }}.
          description: Apply the ClusterRole of this release. Without TenantPolicies, the webhook enforces none and no tenant's change is applied.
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
      - alert: TailkeeperStatusWriteErrors
        expr: sum by (kind) (increase(tailkeeper_status_writes_total{result="error"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Writing the status of {{ $labels.kind }} keeps failing.
          description: That status is stale, and may say Ready. The leader's log names the object; check RBAC and admission policies.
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
        # 404 is an ordinary answer.
        expr: sum by (call, code) (increase(tailkeeper_tailscale_api_requests_total{code!~"2..|404"}[10m])) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: The Tailscale API call {{ $labels.call }} keeps failing with {{ $labels.code }}.
          description: For 400, 401 and 403, check the credentials, their scopes and their tags.
      - alert: TailkeeperRolloutStopped
        expr: max by (workload) (tailkeeper_rollout_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A change to many proxies waits for StatefulSet {{ $labels.workload }}.
          description: Run tailkeeper status to see why it fails, and how to go on.
      - alert: TailkeeperCredentialsRefused
        # Only the leader reports this and the objects' metrics. The range carries `for` over a change of leader.
        expr: max by (tailnet) (max_over_time(tailkeeper_credentials_valid[3m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Tailscale refuses the credentials of {{ with $labels.tailnet }}Tailnet {{ . }}{{ else }}the operator{{ end }}.
          description: Running proxies go on serving, but no new one can log in. Check the client and its scopes.
      - alert: TailkeeperTailnetNotRead
        # The chart raises the 600 for a slow poll.
        expr: |
          min by (tailnet) (tailkeeper_tailnet_poll_age_seconds) > 600
          unless on (tailnet) ALERTS{alertname="TailkeeperCredentialsRefused", alertstate="firing"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The devices of {{ with $labels.tailnet }}Tailnet {{ . }}{{ else }}the operator's tailnet{{ end }} have not been read for {{ $value | humanizeDuration }}.
          description: A device that goes offline or is deleted stays unnoticed. The leader's log says why.
      - alert: TailkeeperStandingDown
        expr: max(tailkeeper_standing_down) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: tailkeeper does not reconcile, because the official operator runs.
          description: Finish the migration by stopping the official operator, or use the webhook-only profile.
      - alert: TailkeeperObjectNotReady
        # The reason is no label of the alert, so that a change of reason does not restart `for`.
        # The alerts on replicas name an object namespace/name. They come earlier in this group, so they are current.
        expr: |
          max by (kind, namespace, name) (
            max_over_time(tailkeeper_object_ready{reason!~"CertificateOverdue|CertificateExpired"}[3m])
          ) == 0
          unless on (kind, namespace, name) label_replace(
            label_replace(
              ALERTS{alertname=~"TailkeeperProxiesDown|TailkeeperProxiesDegraded", alertstate="firing"},
              "namespace", "$1", "name", "(?:(.+)/)?.+"
            ),
            "name", "$1", "name", ".+/(.+)"
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} is not ready
            {{- with printf "tailkeeper_object_ready{kind=%q,namespace=%q,name=%q} == 0" $labels.kind $labels.namespace $labels.name | query }}
            ({{ . | first | label "reason" }}){{ end }}.
          description: Run `tailkeeper status {{ $labels.kind }}/{{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }}` for the cause.
      - alert: TailkeeperProxyCertificateExpiring
        # The operator's verdict follows the certificate's lifetime. The last day counts even if another reason hides it.
        expr: |
          max by (kind, namespace, name) (max_over_time(tailkeeper_object_certificate_expiry_timestamp_seconds[3m])) - time() > 0
          and (
            max by (kind, namespace, name) (max_over_time(tailkeeper_object_ready{reason="CertificateOverdue"}[3m]))
            or
            max by (kind, namespace, name) (max_over_time(tailkeeper_object_certificate_expiry_timestamp_seconds[3m])) - time() < 86400
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} expires in {{ $value | humanizeDuration }}.
          description: Renewal is overdue. Read the proxy's log for ACME errors and rate limits.
      - alert: TailkeeperProxyCertificateExpired
        expr: max by (kind, namespace, name) (max_over_time(tailkeeper_object_certificate_expiry_timestamp_seconds[3m])) <= time()
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.kind }} {{ with $labels.namespace }}{{ . }}/{{ end }}{{ $labels.name }} has expired.
          description: Clients refuse it. Read the proxy's log for ACME errors and rate limits.
