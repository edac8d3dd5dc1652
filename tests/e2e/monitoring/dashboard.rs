//! The chart's Grafana dashboard.

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use super::{assert_names_documented_metrics, promtool};
use crate::chart::{of_kind, render};

fn config_map(settings: Value) -> Value {
    of_kind(&render(json!({"grafanaDashboard": settings})), "ConfigMap").clone()
}

#[test]
fn every_query_parses_and_names_metrics_that_exist() {
    let map = config_map(json!({"enabled": true}));
    assert_eq!(map.label("grafana_dashboard"), "1");
    let dashboard = map.data_json("tailkeeper.json");
    let variables = &dashboard["templating"]["list"];
    assert_eq!(variables.items().iter().map(|it| it["name"].text()).collect::<Vec<_>>(), ["datasource", "namespace"]);
    assert_names_documented_metrics(variables[1]["query"].text());

    let mut rules = Vec::new();
    for panel in dashboard["panels"].items().iter().filter(|panel| panel["type"] != "row") {
        assert!(panel["datasource"]["uid"] == "${datasource}" && !panel["targets"].items().is_empty(), "{panel}");
        for query in panel["targets"].items().iter().map(|target| target["expr"].text()) {
            assert_names_documented_metrics(query);
            let is_about_objects = query.contains("tailkeeper_object_") || query.contains("tailkeeper_replicas_");
            assert_eq!(query.contains("$namespace"), is_about_objects, "{query}");
            let query = query.replace("$namespace", "(shop|wiki)").replace("$__rate_interval", "2m");
            rules.push(json!({"record": format!("query_{}", rules.len()), "expr": query}));
        }
    }
    assert!(!rules.is_empty());
    promtool(&json!({"groups": [{"name": "dashboard", "rules": rules}]}), None);
}

#[test]
fn the_sidecar_may_select_another_label() {
    let labels = json!({"grafana_dashboard": null, "dashboards": "net"});
    let map = config_map(json!({"enabled": true, "labels": labels, "annotations": {"grafana_folder": "Network"}}));
    assert_eq!(map["metadata"]["labels"], json!({"app.kubernetes.io/name": "tailkeeper", "dashboards": "net"}));
    assert_eq!(map["metadata"]["annotations"], json!({"grafana_folder": "Network"}));
}
