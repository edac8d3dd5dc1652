# The `tests` of a promtool test file, with one sample a minute. Annotations of fixed text are left out of the rules.
# Values are quoted, or YAML would read 0x20 as a number.
- name: every replica goes away
  interval: 1m
  input_series:
    - {series: 'tailkeeper_certificate_expiry_timestamp_seconds{pod="a"}', values: '9000000x5 stale'}
  alert_rule_test:
    - {alertname: TailkeeperDown, eval_time: 8m}
    - {alertname: TailkeeperDown, eval_time: 12m, exp_alerts: [{exp_labels: {severity: critical}}]}

- name: the webhook's certificate, which is 0 until one is loaded
  interval: 1m
  input_series:
    - {series: 'tailkeeper_certificate_expiry_timestamp_seconds{pod="a"}', values: '200000x20'}
    - {series: 'tailkeeper_certificate_expiry_timestamp_seconds{pod="b"}', values: '300000x20'}
    - {series: 'tailkeeper_certificate_expiry_timestamp_seconds{pod="c"}', values: '0x20'}
  alert_rule_test:
    - {alertname: TailkeeperCertificateExpiring, eval_time: 10m}
    - alertname: TailkeeperCertificateExpiring
      eval_time: 20m
      exp_alerts:
        - exp_labels: {severity: warning, pod: a}
          exp_annotations: {summary: The webhook certificate of a expires within three days.}

- name: half an hour of health, then everything slows and fails
  interval: 1m
  input_series:
    - {series: 'tailkeeper_admission_duration_seconds_bucket{le="0.1"}', values: '0+10x30 300x40'}
    - {series: 'tailkeeper_admission_duration_seconds_bucket{le="1.6"}', values: '0+10x70'}
    - {series: 'tailkeeper_admission_duration_seconds_bucket{le="+Inf"}', values: '0+10x70'}
    - {series: 'tailkeeper_reconcile_duration_seconds_bucket{kind="Ingress", le="1"}', values: '0+10x30 300x40'}
    - {series: 'tailkeeper_reconcile_duration_seconds_bucket{kind="Ingress", le="16"}', values: '0+10x70'}
    - {series: 'tailkeeper_reconcile_duration_seconds_bucket{kind="Ingress", le="+Inf"}', values: '0+10x70'}
    - {series: 'tailkeeper_reconcile_total{kind="Ingress", result="conflict"}', values: '0+1x70'}
    - {series: 'tailkeeper_reconcile_total{kind="Ingress", result="error"}', values: '0x30 1+1x40'}
    - {series: 'tailkeeper_tailscale_api_requests_total{call="list_devices", code="200"}', values: '0+1x70'}
    - {series: 'tailkeeper_tailscale_api_requests_total{call="get_service", code="404"}', values: '0+1x70'}
    - {series: 'tailkeeper_tailscale_api_requests_total{call="list_service_hosts", code="403"}', values: '0x30 1+1x40'}
  alert_rule_test:
    - {alertname: TailkeeperAdmissionSlow, eval_time: 30m}
    - {alertname: TailkeeperReconcileSlow, eval_time: 30m}
    - {alertname: TailkeeperReconcileErrors, eval_time: 30m}
    - {alertname: TailkeeperTailscaleAPIErrors, eval_time: 30m}
    - {alertname: TailkeeperAdmissionSlow, eval_time: 60m, exp_alerts: [{exp_labels: {severity: warning}}]}
    - alertname: TailkeeperReconcileSlow
      eval_time: 60m
      exp_alerts:
        - exp_labels: {severity: warning, kind: Ingress}
          exp_annotations: {summary: Reconciling Ingress takes over five seconds at the 90th percentile.}
    - alertname: TailkeeperReconcileErrors
      eval_time: 60m
      exp_alerts:
        - exp_labels: {severity: warning, kind: Ingress}
          exp_annotations: {summary: Reconciling Ingress keeps failing.}
    - alertname: TailkeeperTailscaleAPIErrors
      eval_time: 60m
      exp_alerts:
        - exp_labels: {severity: warning, call: list_service_hosts, code: "403"}
          exp_annotations: {summary: The Tailscale API call list_service_hosts keeps failing with 403.}

- name: status writes that conflict, and then fail
  interval: 1m
  input_series:
    - {series: 'tailkeeper_status_writes_total{kind="Ingress", result="conflict"}', values: '0+1x70'}
    - {series: 'tailkeeper_status_writes_total{kind="Ingress", result="error"}', values: '0x30 1+1x40'}
  alert_rule_test:
    - {alertname: TailkeeperStatusWriteErrors, eval_time: 30m}
    - alertname: TailkeeperStatusWriteErrors
      eval_time: 60m
      exp_alerts:
        - exp_labels: {severity: warning, kind: Ingress}
          exp_annotations: {summary: Writing the status of Ingress keeps failing.}

- name: one watch is idle, one falls silent once, one keeps falling silent, and one keeps failing
  interval: 1m
  input_series:
    - {series: 'tailkeeper_watch_age_seconds{kind="Role"}', values: '64x40'}
    - {series: 'tailkeeper_watch_timeouts_total{kind="Role"}', values: '0x5 1x35'}
    - {series: 'tailkeeper_watch_age_seconds{kind="Pod"}', values: '70x40'}
    - {series: 'tailkeeper_watch_timeouts_total{kind="Pod"}', values: '0x20 1+1x20'}
    - {series: 'tailkeeper_watch_age_seconds{kind="Node"}', values: '30x20 90+60x20'}
  alert_rule_test:
    - {alertname: TailkeeperWatchStale, eval_time: 17m}
    - alertname: TailkeeperWatchStale
      eval_time: 40m
      exp_alerts:
        - exp_labels: {severity: warning, kind: Node}
          exp_annotations: {summary: The watch on Node keeps failing or falling silent.}
        - exp_labels: {severity: warning, kind: Pod}
          exp_annotations: {summary: The watch on Pod keeps failing or falling silent.}

- name: a webhook without the right to Secrets loses that to TenantPolicies
  interval: 1m
  input_series:
    - {series: 'tailkeeper_watch_forbidden{kind="Secret"}', values: '1x20'}
    - {series: 'tailkeeper_watch_forbidden{kind="TenantPolicy"}', values: '_x10 1x10'}
  alert_rule_test:
    - {alertname: TailkeeperWatchForbidden, eval_time: 9m}
    - alertname: TailkeeperWatchForbidden
      eval_time: 20m
      exp_alerts:
        - exp_labels: {severity: critical, kind: TenantPolicy}
          exp_annotations: {summary: tailkeeper may not list TenantPolicy.}

- name: a leader works, stands down, and goes
  interval: 1m
  input_series:
    - {series: 'tailkeeper_leader{pod="a"}', values: '1x40 0x10'}
    - {series: 'tailkeeper_leader{pod="b"}', values: '0x50'}
    - {series: 'tailkeeper_standing_down{pod="a"}', values: '0x20 1x19 0x10'}
    - {series: 'tailkeeper_standing_down{pod="b"}', values: '0x50'}
  alert_rule_test:
    - {alertname: TailkeeperStandingDown, eval_time: 30m}
    - {alertname: TailkeeperStandingDown, eval_time: 40m, exp_alerts: [{exp_labels: {severity: warning}}]}
    - {alertname: TailkeeperNoLeader, eval_time: 40m}
    - {alertname: TailkeeperNoLeader, eval_time: 50m, exp_alerts: [{exp_labels: {severity: critical}}]}

- name: refused credentials do not also count as a tailnet unread
  interval: 1m
  input_series:
    - {series: 'tailkeeper_credentials_valid{tailnet=""}', values: '0x20 1x20'}
    - {series: 'tailkeeper_tailnet_poll_age_seconds{tailnet=""}', values: '0+60x40'}
    - {series: 'tailkeeper_credentials_valid{tailnet="eu"}', values: '1x25 0x15'}
    - {series: 'tailkeeper_tailnet_poll_age_seconds{tailnet="eu"}', values: '0+60x40'}
    - {series: 'tailkeeper_credentials_valid{tailnet="us"}', values: '1x40'}
    - {series: 'tailkeeper_tailnet_poll_age_seconds{tailnet="us"}', values: '29x40'}
  alert_rule_test:
    - {alertname: TailkeeperCredentialsRefused, eval_time: 3m}
    - {alertname: TailkeeperTailnetNotRead, eval_time: 12m}
    - alertname: TailkeeperCredentialsRefused
      eval_time: 20m
      exp_alerts:
        - exp_labels: {severity: critical}
          exp_annotations: {summary: Tailscale refuses the credentials of the operator.}
    - alertname: TailkeeperTailnetNotRead
      eval_time: 20m
      exp_alerts:
        - exp_labels: {severity: warning, tailnet: eu}
          exp_annotations: {summary: The devices of Tailnet eu have not been read for 20m 0s.}
    - alertname: TailkeeperCredentialsRefused
      eval_time: 40m
      exp_alerts:
        - exp_labels: {severity: critical, tailnet: eu}
          exp_annotations: {summary: Tailscale refuses the credentials of Tailnet eu.}
    - alertname: TailkeeperTailnetNotRead
      eval_time: 40m
      exp_alerts:
        - exp_labels: {severity: warning}
          exp_annotations: {summary: The devices of the operator's tailnet have not been read for 40m 0s.}

- name: time not ready adds up over reasons and leaders, and ends at once
  interval: 1m
  input_series:
    - {series: 'tailkeeper_object_ready{pod="a", kind="Ingress", namespace="shop", name="web", reason="PodStarting"}', values: '0x4 stale'}
    - {series: 'tailkeeper_object_ready{pod="a", kind="Ingress", namespace="shop", name="web", reason="NoBackends"}', values: '_x5 0x4 stale'}
    - {series: 'tailkeeper_object_ready{pod="b", kind="Ingress", namespace="shop", name="web", reason="DeviceOffline"}', values: '_x11 0x6 stale'}
    - {series: 'tailkeeper_object_ready{pod="b", kind="Ingress", namespace="shop", name="web", reason="Ready"}', values: '_x18 1x5'}
    - {series: 'tailkeeper_object_ready{kind="Ingress", namespace="wiki", name="web", reason="Ready"}', values: '1x20'}
    - {series: 'tailkeeper_object_ready{kind="Connector", namespace="", name="office", reason="WaitingForLogin"}', values: '0x17 stale'}
    - {series: 'tailkeeper_object_ready{kind="Connector", namespace="", name="office", reason="Ready"}', values: '_x18 1x5'}
  alert_rule_test:
    - {alertname: TailkeeperObjectNotReady, eval_time: 14m}
    - alertname: TailkeeperObjectNotReady
      eval_time: 16m
      exp_alerts:
        - exp_labels: {severity: warning, kind: Ingress, namespace: shop, name: web}
          exp_annotations:
            summary: Ingress shop/web is not ready (DeviceOffline).
            description: Run `tailkeeper status Ingress/shop/web` for the cause.
        - exp_labels: {severity: warning, kind: Connector, name: office}
          exp_annotations:
            summary: Connector office is not ready (WaitingForLogin).
            description: Run `tailkeeper status Connector/office` for the cause.
    - {alertname: TailkeeperObjectNotReady, eval_time: 18m}

- name: missing replicas raise one alert, not two
  interval: 1m
  input_series:
    - {series: 'tailkeeper_replicas_desired{kind="ProxyGroup", name="edge"}', values: '2x20'}
    - {series: 'tailkeeper_replicas_ready{kind="ProxyGroup", name="edge"}', values: '1x20'}
    - {series: 'tailkeeper_object_ready{kind="ProxyGroup", name="edge", reason="CrashLoop"}', values: '0x20'}
    - {series: 'tailkeeper_replicas_desired{kind="Service", name="shop/db"}', values: '1x20'}
    - {series: 'tailkeeper_replicas_ready{kind="Service", name="shop/db"}', values: '0x20'}
    - {series: 'tailkeeper_object_ready{kind="Service", namespace="shop", name="db", reason="CrashLoop"}', values: '0x20'}
    - {series: 'tailkeeper_replicas_desired{kind="ProxyGroup", name="idle"}', values: '0x20'}
    - {series: 'tailkeeper_replicas_ready{kind="ProxyGroup", name="idle"}', values: '0x20'}
    - {series: 'tailkeeper_replicas_desired{kind="ProxyGroup", name="whole"}', values: '2x20'}
    - {series: 'tailkeeper_replicas_ready{kind="ProxyGroup", name="whole"}', values: '2x20'}
  alert_rule_test:
    - {alertname: TailkeeperProxiesDown, eval_time: 4m}
    - {alertname: TailkeeperProxiesDegraded, eval_time: 14m}
    - {alertname: TailkeeperObjectNotReady, eval_time: 15m}
    - alertname: TailkeeperProxiesDown
      eval_time: 15m
      exp_alerts:
        - exp_labels: {severity: critical, kind: Service, name: shop/db}
          exp_annotations:
            summary: No replica of Service shop/db is ready.
            description: Run `tailkeeper status Service/shop/db` for the cause.
    - alertname: TailkeeperProxiesDegraded
      eval_time: 15m
      exp_alerts:
        - exp_labels: {severity: warning, kind: ProxyGroup, name: edge}
          exp_annotations:
            summary: Some replicas of ProxyGroup edge are not ready.
            description: Run `tailkeeper status ProxyGroup/edge` for the cause.

- name: certificates that are overdue, in their last day, short-lived but sound, and expired
  interval: 1m
  input_series:
    - {series: 'tailkeeper_object_certificate_expiry_timestamp_seconds{kind="Ingress", namespace="shop", name="late"}', values: '865200x20'}
    - {series: 'tailkeeper_object_ready{kind="Ingress", namespace="shop", name="late", reason="CertificateOverdue"}', values: '0x20'}
    - {series: 'tailkeeper_object_certificate_expiry_timestamp_seconds{kind="ProxyGroup", name="api"}', values: '4800x20'}
    - {series: 'tailkeeper_object_certificate_expiry_timestamp_seconds{kind="Ingress", namespace="shop", name="short"}', values: '200000x20'}
    - {series: 'tailkeeper_object_ready{kind="Ingress", namespace="shop", name="short", reason="Ready"}', values: '1x20'}
    - {series: 'tailkeeper_object_certificate_expiry_timestamp_seconds{kind="Ingress", namespace="shop", name="gone"}', values: '600x20'}
    - {series: 'tailkeeper_object_ready{kind="Ingress", namespace="shop", name="gone", reason="CertificateExpired"}', values: '0x20'}
  alert_rule_test:
    - {alertname: TailkeeperProxyCertificateExpiring, eval_time: 9m}
    - {alertname: TailkeeperProxyCertificateExpired, eval_time: 9m}
    - {alertname: TailkeeperObjectNotReady, eval_time: 20m}
    - alertname: TailkeeperProxyCertificateExpiring
      eval_time: 20m
      exp_alerts:
        - exp_labels: {severity: warning, kind: Ingress, namespace: shop, name: late}
          exp_annotations: {summary: The certificate of Ingress shop/late expires in 10d 0h 0m 0s.}
        - exp_labels: {severity: warning, kind: ProxyGroup, name: api}
          exp_annotations: {summary: The certificate of ProxyGroup api expires in 1h 0m 0s.}
    - alertname: TailkeeperProxyCertificateExpired
      eval_time: 20m
      exp_alerts:
        - exp_labels: {severity: critical, kind: Ingress, namespace: shop, name: gone}
          exp_annotations: {summary: The certificate of Ingress shop/gone has expired.}
- name: a change to many workloads stops
  interval: 1m
  input_series:
    - {series: 'tailkeeper_rollout_waiting{workload="ts-db"}', values: '2x20'}
    - {series: 'tailkeeper_rollout_waiting{workload="ts-web"}', values: '3x2 stale'}
  alert_rule_test:
    - {alertname: TailkeeperRolloutStopped, eval_time: 14m}
    - alertname: TailkeeperRolloutStopped
      eval_time: 16m
      exp_alerts:
        - exp_labels: {severity: warning, workload: ts-db}
          exp_annotations: {summary: A change to many proxies waits for StatefulSet ts-db.}
