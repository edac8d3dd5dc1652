//! Metrics and logs.

use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Sandbox, Verb};

use crate::harness::{dedicated, dedicated_with, operator};
use crate::proxy_group::{KIND, ready_group, wait_key_dropped};

#[test]
fn metrics_count_what_happens_and_json_logs_are_silent_at_rest() {
    let w = dedicated_with(Sandbox::builder()).with_operator(&operator().env("TAILKEEPER_LOG_FORMAT", "json"));
    ready_group(&w, "counted", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "counted-0");
    // It ends with one refusal, of too many replicas.
    w.wait_for_admission();
    w.settle("counted");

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

    w.wait_condition(KIND, "counted", "Ready", "True");
    let (mark, log) = (w.settle(""), w.operator().log());
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).unwrap()["message"].is_string()), "{log}");
    w.watches().drop_all();
    w.traffic().wait_for(mark, |call| call.verb == Verb::Watch && call.resource == "proxygroups").unwrap();
    assert_eq!(w.operator().log(), log);

    w.delete_and_wait(KIND, "counted");
    w.operator().wait_http("/metrics", |_, metrics| !metrics.contains("counted")).unwrap();
}

#[test]
fn the_slow_pass_writes_nothing_and_each_pass_says_what_woke_it() {
    let spec = operator().env("TAILKEEPER_LOG_FORMAT", "json").env("OPERATOR_LOGGING", "debug");
    let w = dedicated_with(Sandbox::builder()).with_operator(&spec);
    ready_group(&w, "calm", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "calm-0");
    // It has a warning that stands, as its backend is missing.
    w.apply(
        "{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: calm, namespace: default},
          spec: {ingressClassName: tailscale, defaultBackend: {service: {name: none, port: {number: 80}}}}}",
    );
    w.wait_event("Ingress", "default/calm", "NoValidBackends");
    w.settle("");
    let has_pass = |log: &str, queue: &str, subject: &str, cause: &str| {
        let span = json!({ "name": "pass", "queue": queue, "subject": subject, "woken_by": cause });
        log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).any(|line| line["span"] == span)
    };
    assert!(has_pass(&w.operator().log(), "reconciler", "ProxyGroup calm", "ProxyGroup calm changed"));
    let metrics = w.operator().http_get("/metrics").unwrap().1;
    for series in [
        r#"tailkeeper_queue_depth{queue="reconciler"} "#,
        r#"tailkeeper_queue_depth{queue="aggregator"} "#,
        r#"tailkeeper_watch_age_seconds{kind="Secret"} "#,
        r#"tailkeeper_cache_objects{kind="ProxyGroup"} 1"#,
        "tailkeeper_cache_facts ",
    ] {
        assert!(metrics.contains(series), "no {series} in\n{metrics}");
    }

    w.operator().stop().unwrap();
    let w = w.with_operator(&spec.env("TAILKEEPER_RESYNC_SECONDS", "2"));
    let all_resynced = |subjects: &[&str], from: usize| {
        let log = w.operator().log();
        ["reconciler", "aggregator"]
            .iter()
            .all(|queue| subjects.iter().all(|it| has_pass(&log[from..], queue, it, "Resync")))
    };
    let subjects = ["ProxyGroup calm", "Ingress default/calm"];
    w.operator().wait_http("/queues", |_, _| all_resynced(&subjects, 0)).unwrap();
    let (marks, from) = ((w.traffic().mark(), w.tailnet().traffic().mark()), w.operator().log().len());
    w.operator().wait_http("/queues", |_, _| all_resynced(&subjects, from)).unwrap();
    let writes = [w.traffic().changes_since(marks.0), w.tailnet().traffic().changes_since(marks.1)].concat();
    assert_eq!(Vec::from_iter(writes.iter().map(ToString::to_string)), [""; 0]);
}

#[test]
fn the_watch_of_an_optional_kind_starts_and_stops_with_its_crd() {
    let (w, crd) = (dedicated(), Sandbox::service_monitor_crd());
    let wait_for_watch = |is_wanted| {
        let is_there = |metrics: &str| metrics.contains(r#"tailkeeper_watch_age_seconds{kind="ServiceMonitor"}"#);
        w.must("wait for the watch", w.operator().wait_http("/metrics", |_, metrics| is_there(metrics) == is_wanted));
    };
    for _ in 0..2 {
        wait_for_watch(false);
        w.apply_json(&crd);
        wait_for_watch(true);
        w.delete_and_wait("CustomResourceDefinition", crd.name());
    }
    wait_for_watch(false);
    assert_eq!(w.operator().http_get("/healthz").unwrap().0, 200);
}
