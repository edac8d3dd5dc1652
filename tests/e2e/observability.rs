//! Metrics and logs.

use crate::harness::*;
use crate::proxy_group::{KIND, ready_group, wait_key_dropped};

#[test]
fn metrics_count_what_happens_and_json_logs_are_silent_at_rest() {
    let w = dedicated_with(Sandbox::builder()).with_operator(&operator().env("TAILKEEPER_LOG_FORMAT", "json"));
    ready_group(&w, "counted", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "counted-0");
    let too_many = "{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: huge}, spec: {type: egress, replicas: 999}}";
    w.must("wait for a refusal", w.operator().wait_http("/readyz", |_, _| w.try_apply(too_many).is_err()));

    let metrics = w.operator().http_get("/metrics").unwrap().1;
    for series in [
        r#"tailkeeper_admission_reviews_total{kind="ProxyGroup",verdict="#,
        r#"tailkeeper_admission_findings_total{rule="replicas-limit",verdict="deny"} 1"#,
        r#"tailkeeper_admission_finding_duration_seconds_count{rule="replicas-limit"} 1"#,
        r#"tailkeeper_reconcile_total{kind="ProxyGroup",result="ok"}"#,
        r#"tailkeeper_reconcile_duration_seconds_count{kind="ProxyGroup"}"#,
        r#"tailkeeper_replicas_desired{kind="ProxyGroup",name="counted"} 1"#,
        r#"tailkeeper_replicas_ready{kind="ProxyGroup",name="counted"} 1"#,
        r#"tailkeeper_tailscale_api_requests_total{call="create_key",code="200"} 1"#,
        "tailkeeper_certificate_expiry_timestamp_seconds 1",
        "tailkeeper_leader 1",
    ] {
        assert!(metrics.contains(series), "no {series} in\n{metrics}");
    }

    let (mark, log) = (w.settle(""), w.operator().log());
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string()), "{log}");
    w.watches().drop_all();
    w.traffic().wait_for(mark, |call| call.verb == Verb::Watch && call.resource == "proxygroups").unwrap();
    assert_eq!(w.operator().log(), log);

    w.delete_and_wait(KIND, "counted");
    w.operator().wait_http("/metrics", |_, metrics| !metrics.contains("counted")).unwrap();
}
