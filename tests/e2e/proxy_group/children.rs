//! What a ProxyClass and the annotations do to a group's children.

use serde_json::json;
use tailkeeper_sandbox::ObjectExt;

use super::{KIND, READY, class, config, env, group, pod_spec, ready_group, row, wait_key_dropped};
use crate::chart::default_image;
use crate::harness::{dedicated, shared};

#[test]
fn a_class_is_merged_in_and_what_it_drops_goes_again() {
    let w = shared();
    let pod = json!({
        "labels": { "team": "net", "tailscale.com/managed": "no" },
        "annotations": { "note": "x" },
        "nodeSelector": { "zone": "a" },
        "tailscaleContainer": {
            "image": "example.com/tailscale:v1",
            "resources": { "limits": { "memory": "1Gi" } },
            "env": [{ "name": "TS_USERSPACE", "value": "true" }],
        },
        "tailscaleInitContainer": { "imagePullPolicy": "Never" },
    });
    class(w, "merged", json!({}));
    group(w, "merged", json!({ "replicas": 0, "proxyClass": "merged" }));
    let plain = w.wait_exists("StatefulSet", "merged");

    class(
        w,
        "merged",
        json!({ "useLetsEncryptStagingEnvironment": true, "statefulSet": { "labels": { "tier": "edge" }, "pod": pod } }),
    );
    let workload = w.wait("StatefulSet", "merged", |workload| workload.label("tier") == "edge");
    let (template, pod) = (&workload["spec"]["template"], &workload["spec"]["template"]["spec"]);
    assert_eq!((template.label("team"), template.label("tailscale.com/managed")), ("net", "true"));
    assert_eq!(
        pod["containers"][0]["resources"],
        json!({ "limits": { "memory": "1Gi" }, "requests": { "cpu": "1m", "memory": "1Mi" } })
    );
    assert_eq!(pod["initContainers"][0]["image"], default_image("tailscale"));
    let mut env = env(pod);
    assert_eq!(env.pop().as_deref(), Some("TS_ENABLE_HEALTH_CHECK=true"));
    assert_eq!((env[0].as_str(), env.last().unwrap().as_str()), ("TS_USERSPACE=false", "TS_USERSPACE=true"));
    assert!(env[env.len() - 2].starts_with("TS_DEBUG_ACME_DIRECTORY_URL=https://acme-staging"));
    w.wait_event("ProxyClass", "merged", "CustomTSEnvVar");

    class(w, "merged", json!({}));
    let again = w.wait("StatefulSet", "merged", |workload| workload.label("tier").is_empty());
    assert_eq!(again["spec"], plain["spec"]);
}

#[test]
fn metrics_objects_follow_the_class() {
    let w = shared();
    let monitor = json!({ "enable": true, "labels": { "release": "prometheus" } });
    class(w, "measured", json!({ "metrics": { "enable": true, "serviceMonitor": monitor } }));
    group(w, "measured", json!({ "replicas": 0, "proxyClass": "measured" }));
    let monitor = w.wait_exists("ServiceMonitor", "measured-metrics");
    let service = w.wait_exists("Service", "measured-metrics");
    assert_eq!(service.label("ts_prom_job"), "ts_proxygroup_measured");
    assert_eq!(
        service["spec"]["selector"],
        w.wait_exists("StatefulSet", "measured")["spec"]["selector"]["matchLabels"]
    );
    assert_eq!(monitor["spec"]["selector"]["matchLabels"], service["metadata"]["labels"]);
    assert_eq!(
        (monitor.label("release"), monitor["metadata"]["ownerReferences"][0]["uid"].text()),
        ("prometheus", service.uid())
    );
    let ports = pod_spec(w, "measured")["containers"][0]["ports"].clone();
    assert_eq!(ports.items().iter().map(|port| port["name"].text()).collect::<Vec<_>>(), ["metrics"]);

    class(w, "measured", json!({ "metrics": { "enable": true } }));
    w.wait_gone("ServiceMonitor", "measured-metrics");
    class(w, "measured", json!({}));
    w.wait_gone("Service", "measured-metrics");
}

#[test]
fn static_endpoints_need_nodes_and_free_ports_and_go_with_the_class() {
    let w = shared();
    let ports = |last| json!({ "staticEndpoints": { "nodePort": { "ports": [{ "port": 30020, "endPort": last }], "selector": { "pool": "direct" } } } });
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": { "name": "squatter", "namespace": "default" },
        "spec": { "type": "NodePort", "ports": [{ "port": 80, "nodePort": 30020 }] },
    }));
    w.settle("squatter");
    class(w, "direct", ports(30021));
    group(w, "direct", json!({ "proxyClass": "direct" }));
    let failed = w.wait_message(KIND, "direct", READY, "has an ExternalIP");
    assert_eq!(row(&failed, READY)[1], "ProxyGroupCreationFailed");
    w.wait_event(KIND, "direct", "ProxyGroupCreationFailed");
    w.kubelet().add_node("direct-b", &json!({ "pool": "direct" }), &["203.0.113.2", "203.0.113.3"]).unwrap();
    let failed = w.wait_message(KIND, "direct", READY, "no free port");
    assert_eq!(row(&failed, READY)[1], "ProxyGroupCreationFailed");

    class(w, "direct", ports(30022));
    let ready = w.wait_condition(KIND, "direct", READY, "True");
    let endpoints = json!(["203.0.113.2:30022", "203.0.113.3:30022"]);
    assert_eq!(
        (&ready["status"]["devices"][1]["staticEndpoints"], &config(w, "direct-1")["StaticEndpoints"]),
        (&endpoints, &endpoints)
    );
    let port = w.get("Service", "direct-1-nodeport")["spec"]["ports"][0].clone();
    assert!(env(&pod_spec(w, "direct")).contains(&format!("PORT={}", port["targetPort"])));

    ["direct-0", "direct-1"].into_iter().for_each(|replica| wait_key_dropped(w, replica));
    w.wait_condition(KIND, "direct", "Ready", "True");
    let mark = w.settle("direct");
    w.kubelet().add_node("direct-a", &json!({ "pool": "direct" }), &["203.0.113.1"]).unwrap();
    w.assert_no_changes(mark, "direct");

    class(w, "direct-rival", ports(30020));
    w.wait_reason("ProxyClass", "direct-rival", "ProxyClassReady", "ProxyClassInvalid");
    w.patch(KIND, "direct", json!({ "spec": { "proxyClass": null } }));
    w.wait_gone("Service", "direct-0-nodeport");
    w.delete_and_wait("ProxyClass", "direct");
    w.wait_condition("ProxyClass", "direct-rival", "ProxyClassReady", "True");
}

#[test]
fn the_shared_acme_account_outlives_its_groups() {
    let w = shared();
    group(w, "acme", json!({ "replicas": 0 }));
    w.wait_exists("StatefulSet", "acme");
    w.patch(KIND, "acme", json!({ "metadata": { "annotations": { "tailscale.com/share-acme-account": "true" } } }));
    w.wait("StatefulSet", "acme", |workload| {
        env(&workload["spec"]["template"]["spec"])
            .contains(&"TS_ACME_ACCOUNT_FIELD=_default.acme-account.key.pem".into())
    });
    w.wait("Role", "acme", |role| role["rules"][0]["resourceNames"] == json!(["tailscale-acme-accounts"]));
    w.wait_exists("Secret", "tailscale-acme-accounts");
    w.delete("Secret", "tailscale-acme-accounts");
    w.wait_event("Secret", "tailscale-acme-accounts", "ACMEAccountsPendingDeletion");
    w.delete_and_wait(KIND, "acme");
    assert_eq!(
        w.get("Secret", "tailscale-acme-accounts")["metadata"]["finalizers"],
        json!(["tailscale.com/acme-account-protection"])
    );
}

#[test]
fn a_disruption_budget_gives_way_to_a_users_own() {
    let w = shared();
    group(w, "budgeted", json!({}));
    assert_eq!(w.wait_exists("PodDisruptionBudget", "budgeted")["spec"]["maxUnavailable"], 1);
    w.apply_json(&json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": { "name": "my-own", "namespace": "tailscale" },
        "spec": { "minAvailable": 1, "selector": { "matchLabels": { "tailscale.com/parent-resource": "budgeted" } } },
    }));
    w.wait_gone("PodDisruptionBudget", "budgeted");
}

#[test]
fn a_groups_pods_pull_with_the_secrets_that_the_chart_gives_the_shared_account() {
    let w = dedicated();
    let mirror = json!([{ "name": "mirror" }]);
    ready_group(&w, "mirrored", json!({ "replicas": 1 }));
    let running = w.get("Pod", "mirrored-0");

    w.patch("ServiceAccount", "proxies", json!({ "imagePullSecrets": mirror }));
    w.wait("ServiceAccount", "mirrored", |account| account["imagePullSecrets"] == mirror);
    w.settle("");
    assert_eq!(w.get("Pod", "mirrored-0").uid(), running.uid());

    w.delete("Pod", "mirrored-0");
    w.wait("Pod", "mirrored-0", |pod| pod["spec"]["imagePullSecrets"] == mirror);
    w.assert_nothing_forbidden();
}
