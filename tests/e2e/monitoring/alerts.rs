//! The chart's alerts.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, parse_yaml};

use super::{assert_names_documented_metrics, documented, promtool};
use crate::chart::{of_kind, render};

/// The rendered rule file, or null.
fn rule_file(mut values: Value) -> Value {
    values["prometheusRule"]["enabled"] = json!(true);
    let resource = render(values).into_iter().find(|object| object["kind"] == "PrometheusRule");
    resource.unwrap_or_default()["spec"].take()
}

fn names(file: &Value) -> BTreeSet<&str> {
    file["groups"].items().iter().flat_map(|group| group["rules"].items()).map(|rule| rule["alert"].text()).collect()
}

#[test]
fn every_alert_fires_when_it_should_and_only_then() {
    let mut file = rule_file(json!({}));
    assert_eq!(names(&file), documented("Alerts"));
    assert_names_documented_metrics(&file.to_string());

    let tests = parse_yaml(include_str!("alerts.yaml")).unwrap().remove(0);
    for fires in [true, false] {
        let cases = tests.items().iter().flat_map(|test| test["alert_rule_test"].items());
        let cases = cases.filter(|case| case["exp_alerts"].items().is_empty() != fires);
        let tested: BTreeSet<&str> = cases.map(|case| case["alertname"].text()).collect();
        assert_eq!(tested, names(&file), "each alert needs a case where firing is {fires}");
    }
    // The cases would only repeat fixed text.
    for group in file["groups"].as_array_mut().unwrap() {
        for rule in group["rules"].as_array_mut().unwrap() {
            rule["annotations"].as_object_mut().unwrap().retain(|_, text| text.text().contains("{{"));
        }
    }
    promtool(&file, Some(&tests));
}

#[test]
fn alerts_can_be_switched_off_and_leave_no_empty_group() {
    let without = |profile: &str, alerts: &BTreeSet<&str>| {
        rule_file(json!({"profile": profile, "prometheusRule": {"disabledAlerts": alerts}}))
    };
    let webhook_only = without("webhook-only", &BTreeSet::new());
    let admission = names(&webhook_only);
    assert_eq!(
        admission,
        [
            "TailkeeperAdmissionSlow",
            "TailkeeperCertificateExpiring",
            "TailkeeperDown",
            "TailkeeperWatchForbidden",
            "TailkeeperWatchStale"
        ]
        .into()
    );
    assert_eq!(without("webhook-only", &admission), Value::Null);

    let disabled = &admission | &["TailkeeperStandingDown"].into();
    let rest = without("full", &disabled);
    assert_eq!((names(&rest), rest["groups"].items().len()), (&documented("Alerts") - &disabled, 1));
    promtool(&rest, None);
}

#[test]
fn a_slow_poll_is_late_after_three_turns() {
    let file = rule_file(json!({"operatorConfig": {"tailnetPollSeconds": 900}}));
    let firing = r#"count(ALERTS{alertname="TailkeeperTailnetNotRead", alertstate="firing"})"#;
    let test = json!({
        "interval": "1m",
        "input_series": [{"series": "tailkeeper_tailnet_poll_age_seconds", "values": "0+60x55"}],
        "promql_expr_test": [
            {"expr": firing, "eval_time": "44m", "exp_samples": []},
            {"expr": firing, "eval_time": "55m", "exp_samples": [{"labels": "{}", "value": 1}]},
        ],
    });
    promtool(&file, Some(&json!([test])));
}

#[test]
fn scraping_keeps_the_namespace_of_an_object() {
    let objects = render(json!({"serviceMonitor": {"enabled": true}}));
    assert_eq!(of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"][0]["honorLabels"], true);
}
