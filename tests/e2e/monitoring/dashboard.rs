//! The chart's Grafana dashboard.

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use super::{assert_names_documented_metrics, promtool};
use crate::chart::{of_kind, render};

fn config_map(settings: Value) -> Value {
    of_kind(&render(json!({"grafanaDashboard": settings})), "ConfigMap").clone()
}

/// The query as Grafana sends it.
fn filled_in(query: &str) -> String {
    query.replace("$namespace", "(shop|wiki)").replace("$__rate_interval", "2m")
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
            // The lab's scenario `app-capabilities` finds the proxies' counters.
            if !query.contains("tailscaled_") {
                assert_names_documented_metrics(query);
            }
            let is_about_objects =
                ["tailkeeper_object_", "tailkeeper_replicas_", "ts_proxy_parent_"].iter().any(|it| query.contains(it));
            assert_eq!(query.contains("$namespace"), is_about_objects, "{query}");
            rules.push(json!({"record": format!("query_{}", rules.len()), "expr": filled_in(query)}));
        }
    }
    assert!(!rules.is_empty());
    promtool(&json!({"groups": [{"name": "dashboard", "rules": rules}]}), None);
}

/// The Prometheus Operator gives each target a label `service`, which pushes the proxy's own to `exported_service`.
#[test]
fn traffic_is_summed_by_app_however_the_proxies_are_scraped() {
    let dashboard = config_map(json!({"enabled": true})).data_json("tailkeeper.json");
    for (title, direction) in [("From callers, by app", "inbound"), ("To callers, by app", "outbound")] {
        let on_group = |labels: &str| format!("tailscaled_serve_{direction}_bytes_total{{{labels}}}");
        let standalone = |proxy_type: &str, namespace: &str, path: &str| {
            let parent = format!(r#"ts_proxy_parent_namespace="{namespace}", ts_proxy_parent_name="web""#);
            format!(r#"tailscaled_{direction}_bytes_total{{ts_proxy_type="{proxy_type}", {parent}, path="{path}"}}"#)
        };
        let series = [
            on_group(r#"pod="edge-0", service="edge-metrics", exported_service="svc:shop""#),
            on_group(r#"pod="edge-1", service="edge-metrics", exported_service="svc:shop""#),
            on_group(r#"pod="other-0", service="svc:wiki""#),
            standalone("ingress_resource", "shop", "derp"),
            standalone("ingress_resource", "shop", "direct_ipv4"),
            standalone("ingress_service", "wiki", "derp"),
            standalone("ingress_service", "not-selected", "derp"),
            standalone("proxygroup", "", "derp"),
        ];
        let by_name = |name, value| json!({"labels": format!(r#"{{tailscale_service="{name}"}}"#), "value": value});
        let by_object = |namespace, value| {
            let labels = format!(r#"{{ts_proxy_parent_namespace="{namespace}", ts_proxy_parent_name="web"}}"#);
            json!({"labels": labels, "value": value})
        };
        let expected = [[by_name("svc:shop", 2), by_name("svc:wiki", 1)], [by_object("shop", 2), by_object("wiki", 1)]];

        let panel = dashboard["panels"].items().iter().find(|panel| panel["title"] == title).expect("find the panel");
        let mut queries = Vec::new();
        for (index, samples) in expected.iter().enumerate() {
            let query = filled_in(panel["targets"][index]["expr"].text());
            queries.push(json!({"expr": query, "eval_time": "5m", "exp_samples": samples}));
        }
        // Each series grows by a byte a second.
        let series = series.map(|series| json!({"series": series, "values": "0+60x5"}));
        let tests = json!([{"interval": "1m", "input_series": series, "promql_expr_test": queries}]);
        promtool(&json!({"groups": []}), Some(&tests));
    }
}

#[test]
fn the_sidecar_may_select_another_label() {
    let labels = json!({"grafana_dashboard": null, "dashboards": "net"});
    let map = config_map(json!({"enabled": true, "labels": labels, "annotations": {"grafana_folder": "Network"}}));
    assert_eq!(map["metadata"]["labels"], json!({"app.kubernetes.io/name": "tailkeeper", "dashboards": "net"}));
    assert_eq!(map["metadata"]["annotations"], json!({"grafana_folder": "Network"}));
}
