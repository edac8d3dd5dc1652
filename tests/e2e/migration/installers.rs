//! There and back from a release that owns the CRDs.

use std::fs;

use serde_json::json;
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox, TailnetState, parse_yaml};

use super::{
    CRD, assert_refused, follow,
    guide::{self, Reader},
};
use crate::chart::variables;
use crate::harness::{BINARY, World, broad_role, dedicated_with};

const RELEASE: &str = "tailscale-operator";
const API_PROXY: &str = "tailkeeper-api-proxy";

fn install_predecessor(w: &World) {
    let mut shared = parse_yaml(include_str!("../../../deploy/install.yaml")).unwrap();
    shared.retain(|object| [CRD, "IngressClass"].contains(&object["kind"].text()) || object.name() == "proxies");
    shared.retain(|object| object["spec"]["group"] != "tailkeeper.dev");
    shared.extend(broad_role());
    for object in &mut shared {
        // Nothing tells Helm to keep the official chart's objects.
        object["metadata"].as_object_mut().unwrap().remove("annotations");
        if object["kind"] == CRD {
            object["spec"]["names"].as_object_mut().unwrap().remove("categories");
        }
    }
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    for (name, content) in [
        ("Chart.yaml", include_str!("predecessor/Chart.yaml")),
        ("templates/objects.yaml", include_str!("predecessor/templates/objects.yaml")),
        ("shared.yaml", &shared.iter().map(|object| format!("---\n{object}\n")).collect::<String>()),
    ] {
        fs::write(chart.path().join(name), content).unwrap();
    }
    let TailnetState { client_id, client_secret, .. } = w.tailnet().state();
    let values = json!({
        "loginServer": w.tailnet().url(),
        "oauth": {"clientId": client_id, "clientSecret": client_secret},
        "apiServerProxyConfig": {"mode": "true"},
        "operatorConfig": {"image": {"repo": "tailscale/k8s-operator", "tag": "stable"}},
        "fullnameOverride": "unused",
        "resources": {"limits": {"memory": "300Mi"}},
    });
    let (chart, values) = (chart.path().to_str().unwrap(), w.write_file("values.json", values.to_string()).unwrap());
    w.helm(&["install", RELEASE, chart, "-n", NAMESPACE, "--create-namespace", "-f", values.to_str().unwrap()])
        .success();
    w.apply("{apiVersion: v1, kind: Secret, metadata: {name: operator, namespace: tailscale}}");
    w.kubectl(&["wait", "crd", "--all", "--for=condition=Established"]).success();
    w.apply("{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: out}, spec: {type: egress}}");
}

/// The UIDs of all that the proxies cannot do without.
fn essentials(w: &World) -> Vec<String> {
    let rbac = ["ServiceAccount", "Role", "RoleBinding"].map(|kind| w.get(kind, "proxies"));
    let crds = w.list(CRD, "").into_iter().filter(|crd| crd["spec"]["group"] == "tailscale.com").collect();
    let objects = [crds, rbac.into(), vec![w.get("ProxyGroup", "out")]].concat();
    objects.iter().filter(|object| !object.is_terminating()).map(|object| object.uid().to_owned()).collect()
}

/// What a running tailkeeper would have left.
fn leave_traces(w: &World) {
    for name in [API_PROXY, "out"] {
        let (labels, container) = (json!({"app": name}), json!({"name": "proxy", "image": "tailkeeper.invalid/proxy"}));
        w.apply_json(&json!({
            "apiVersion": "apps/v1", "kind": "StatefulSet",
            "metadata": {"name": name, "namespace": NAMESPACE, "annotations": {"tailkeeper.dev/template": "{}"}},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
            },
        }));
    }
    for name in ["tailkeeper-faults", "tailkeeper-faults-other", "tailkeeper-owner"] {
        w.apply(&format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: {NAMESPACE}}}}}"));
    }
    w.patch("ProxyGroup", "out", json!({"metadata": {"annotations": {"tailkeeper.dev/devices": "{}"}}}));
    w.wait_exists("Pod", &format!("{API_PROXY}-0"));
}

fn assert_no_traces(w: &World) {
    assert!(w.list("Pod", "app.kubernetes.io/name=tailkeeper").is_empty());
    assert!(w.try_get("StatefulSet", API_PROXY).is_none() && w.list("Pod", &format!("app={API_PROXY}")).is_empty());
    for kind in ["ProxyGroup", "StatefulSet"] {
        assert!(!w.get(kind, "out")["metadata"]["annotations"].to_string().contains("tailkeeper.dev/"), "{kind}");
    }
    let maps = w.list("ConfigMap", "");
    let ours = maps.iter().map(|map| map.name()).filter(|name| name.starts_with("tailkeeper"));
    assert_eq!(Vec::from_iter(ours), ["tailkeeper-owner"]);
}

/// One cluster for all, as each costs seconds.
#[test]
fn the_guide_leads_there_and_back_and_survives_an_uninstall() {
    let (w, reader) = (dedicated_with(Sandbox::builder().bare()), Reader::new(BINARY).unwrap());
    install_predecessor(&w);
    let before = essentials(&w);
    follow(&w, &reader, guide::GUARD).success();
    for phase in [uninstall_by_mistake, with_helm, with_plain_manifests] {
        phase(&w, &reader);
        assert_eq!(essentials(&w), before);
        assert_eq!(w.get("Deployment", "operator")["spec"]["replicas"], 1);
    }
    reader.assert_no_file_is_left();
}

/// As Flux does when only the name of a HelmRelease's chart is changed.
fn uninstall_by_mistake(w: &World, reader: &Reader) {
    assert_refused(&w.helm(&["uninstall", RELEASE, "-n", NAMESPACE]), RELEASE);
    w.wait_gone("Deployment", "operator");
    follow(w, reader, "After a refused uninstall").success();
}

fn with_helm(w: &World, reader: &Reader) {
    // It would exit 2 if it could not read the credentials.
    let plan = follow(w, reader, guide::PLAN);
    assert!(plan.code == Some(1) && plan.stdout.contains("StatefulSet"), "{plan:#?}");

    let dropping = w.helm(&["upgrade", RELEASE, "deploy/chart", "-n", NAMESPACE, "--set=installCRDs=false"]);
    assert_refused(&dropping, "tailnets.tailscale.com helm.sh/resource-policy=keep");

    let credentials = w.get("Secret", "operator-oauth");
    let notes = follow(w, reader, guide::HELM).success();
    for note in ["registry.example.com/tailkeeper:0.", "operatorConfig.resources?", "fullnameOverride are ignored"] {
        assert!(notes.contains(note), "{note}: {notes}");
    }
    w.wait_gone("Deployment", "operator");
    let deployment = w.get("Deployment", "tailkeeper");
    let settings = variables(&deployment);
    assert_eq!((settings["APISERVER_PROXY"], settings["OPERATOR_SECRET"]), ("true", "operator"));
    let kept = w.get("Secret", "operator-oauth");
    assert!(kept.uid() == credentials.uid() && kept["data"] == credentials["data"], "the credentials changed");
    assert!(notes.contains("replace any OAuth client") && !proxies_may(w, "get"), "{notes}");
    let status = follow(w, reader, guide::CHECK);
    assert!(status.stdout.contains("out"), "{status:#?}");

    leave_traces(w);
    follow(w, reader, guide::STOP).success();
    assert_no_traces(w);
    follow(w, reader, guide::HELM_BACK).success();
    w.wait_gone("Deployment", "tailkeeper");
    assert!(proxies_may(w, "create"));
}

/// Whether the shared account may do this to any Secret.
fn proxies_may(w: &World, verb: &str) -> bool {
    let account = "--as=system:serviceaccount:tailscale:proxies";
    w.kubectl(&["auth", "can-i", verb, "secrets", "-n", NAMESPACE, account]).stdout == "yes\n"
}

fn with_plain_manifests(w: &World, reader: &Reader) {
    follow(w, reader, "Plain manifests").success();
    assert!(proxies_may(w, "patch"), "running proxies lost their state before the operator had started");
    assert_eq!(w.get("Deployment", "operator")["spec"]["replicas"], 0);
    let deployment = w.get("Deployment", "tailkeeper");
    let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"].text();
    assert!(image.starts_with("registry.example.com/tailkeeper:"), "{image}");
    let settings = variables(&deployment);
    assert_eq!(settings["PROXY_IMAGE"], "tailscale/tailscale:v1.90.0");
    assert!(!settings.contains_key("TAILKEEPER_PROXY_IMAGE_IS_DEFAULT"));
    follow(w, reader, guide::STOP).success();
    w.patch("Role", "proxies", json!({"rules": []}));
    follow(w, reader, "Back with plain manifests").success();
    assert!(proxies_may(w, "create"));
}
