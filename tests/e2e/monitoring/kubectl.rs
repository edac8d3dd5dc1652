//! What kubectl shows, and to whom.

use std::process::Stdio;

use serde_json::json;
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Tool};

use crate::harness::unmanaged;

#[test]
fn one_command_lists_every_kind_and_shows_what_is_ready() {
    let w = unmanaged();
    // Each kind with a spec, the official columns, and what its Ready condition says, if it has one.
    let kinds = [
        ("Connector", json!({"exitNode": true}), "SUBNETROUTES ISEXITNODE ISAPPCONNECTOR STATUS AGE", Some("True")),
        ("DNSConfig", json!({"nameserver": {}}), "NAMESERVERIP AGE", Some("False")),
        ("PeerRelay", json!({}), "AGE STATUS ENDPOINTS", Some("True")),
        ("ProxyClass", json!({}), "STATUS AGE", None),
        ("ProxyGroup", json!({"type": "egress"}), "STATUS URL TYPE AGE", Some("False")),
        ("ProxyGroupPolicy", json!({}), "AGE", None),
        ("Recorder", json!({"enableUI": true}), "STATUS URL AGE", Some("True")),
        ("Tailnet", json!({"credentials": {"secretName": "none"}}), "AGE STATUS", Some("False")),
    ];
    assert_eq!(kinds.len(), tailkeeper_api::crds().len());
    w.namespace("listed");
    let name = |kind: &str| if kind == "ProxyGroupPolicy" { "listed/listed" } else { "listed" };
    for (kind, spec, _, ready) in &kinds {
        let metadata = json!({"name": "listed", "namespace": name(kind).split_once('/').map(|(it, _)| it)});
        w.apply_json(
            &json!({"apiVersion": "tailscale.com/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
        let Some(ready) = ready else { continue };
        let conditions = [("Reconciling", "Unknown"), ("Ready", ready)].map(|(type_, status)| {
            let since = "2026-01-01T00:00:00Z";
            json!({"type": type_, "status": status, "reason": "Some", "message": "", "lastTransitionTime": since})
        });
        let patch = json!({"status": {"conditions": conditions}}).to_string();
        w.kubectl(&["patch", kind, "listed", "--subresource=status", "--type=merge", "-p", &patch]).success();
    }

    let listing = w.kubectl(&["get", "tailscale", "-n", "listed", "--field-selector=metadata.name=listed"]).success();
    for (kind, _, columns, ready) in kinds {
        let row = format!("\n{}.tailscale.com/listed ", kind.to_lowercase());
        let table = listing.split("\n\n").find(|table| table.contains(&row));
        let table = table.unwrap_or_else(|| panic!("no {kind} in\n{listing}"));
        let header = table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(header, format!("NAME {columns}{}", ready.map_or("", |_| " READY")));
        assert!(ready.is_none_or(|ready| table.trim_end().ends_with(ready)), "{table}");
        w.delete(kind, name(kind));
    }
}

#[test]
fn the_built_in_roles_may_read_our_resources_and_gain_nothing_else() {
    let w = unmanaged();
    let plurals: Vec<String> = tailkeeper_api::crds().into_iter().map(|crd| crd.spec.names.plural).collect();
    let rule = json!({"apiGroups": ["tailscale.com"], "resources": plurals, "verbs": ["get", "list", "watch"]});
    let own = json!({"apiGroups": ["tailkeeper.dev"], "resources": ["tenantpolicies"], "verbs": rule["verbs"]});
    assert_eq!(w.get("ClusterRole", "tailkeeper-view")["rules"], json!([rule, own]));

    // The sandbox leaves this controller out, as no other test needs it.
    let mut manager = w.must("find kube-controller-manager", w.tool(Tool::ControllerManager));
    manager.args(["--controllers=clusterrole-aggregation", "--secure-port=0", "--leader-elect=false", "--kubeconfig"]);
    let mut manager = manager.arg(w.kubeconfig()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    for role in ["view", "edit", "admin"] {
        w.wait("ClusterRole", role, |role| role["rules"].items().contains(&rule));
    }
    manager.kill().unwrap();
    manager.wait().unwrap();

    w.kubectl(&["create", "clusterrolebinding", "viewer", "--clusterrole=view", "--user=viewer"]).success();
    // The authorizer hears of the binding a moment later.
    w.retry_until("a viewer can list our resources", || {
        w.kubectl(&["get", "tailscale", "--all-namespaces", "--as=viewer"]).code == Some(0)
    });
    for [verb, resource] in [["get", "secrets"], ["patch", "proxygroups"]] {
        assert_eq!(w.kubectl(&["auth", "can-i", verb, resource, "-n", NAMESPACE, "--as=viewer"]).stdout, "no\n");
    }
}
