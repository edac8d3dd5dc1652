//! What the proxies of a fresh installation may do. Those of an upgrade and a take-over are checked there.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox, TARGET_PREFIX, TailnetState, parse_yaml};

use crate::chart::{CHART, as_deployed_in, deploy, render};
use crate::harness::{World, dedicated_with};

const OWN: &str = "tailscale-operator";
const OBJECTS: &str = "
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {ports: [{port: 80}]}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: site, namespace: default}
spec: {ingressClassName: tailscale, defaultBackend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: default, annotations: {tailscale.com/tailnet-ip: 100.64.8.7}}
spec: {type: ExternalName, externalName: placeholder}
---
{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: exit}, spec: {exitNode: true, replicas: 2}}
---
{apiVersion: tailscale.com/v1alpha1, kind: Recorder, metadata: {name: rec}, spec: {enableUI: true}}
---
{apiVersion: tailscale.com/v1alpha1, kind: PeerRelay, metadata: {name: relay}, spec: {}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: in}, spec: {type: ingress, replicas: 1}}
---
{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: out}, spec: {type: egress, replicas: 1}}
---
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata: {name: api}
spec: {type: kube-apiserver, replicas: 1, kubeAPIServer: {mode: noauth}}";
const PODS: usize = 9;

/// Waits until every proxy has logged in, and gives each one's UID and device.
fn proxies(w: &World) -> BTreeMap<String, Option<String>> {
    let pods = w.wait_list("Pod", "app.kubernetes.io/name!=tailkeeper", |all| all.len() == PODS);
    w.wait_tailnet(|it| {
        it.devices.values().filter(|device| device.online && !device.hostname.starts_with(TARGET_PREFIX)).count()
            == PODS
    });
    let device = |pod: &Value| w.wait("Secret", pod.name(), |it| it.data("_machinekey").is_some()).data("_machinekey");
    pods.iter().map(|pod| (pod.uid().to_owned(), device(pod))).collect()
}

fn assert_unprivileged_pods_are_restricted(w: &World) {
    w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}");
    w.wait_exists("ServiceAccount", "strict/default");
    for pod in w.list("Pod", "tailscale.com/parent-resource") {
        let parent = pod.label("tailscale.com/parent-resource");
        let metadata = json!({"name": "copy", "namespace": "strict"});
        let mut copy = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]});
        (copy["spec"]["serviceAccountName"], copy["spec"]["serviceAccount"]) = (Value::Null, Value::Null);
        let admitted = w.cluster().request("POST", "/api/v1/namespaces/strict/pods?dryRun=All", &copy).map(drop);
        let refusal = admitted.err().map(|it| it.message);
        assert_eq!(refusal.is_none(), ["site", "api", "relay"].contains(&parent), "{parent}: {refusal:?}");
        assert!(refusal.is_none_or(|it| it.contains("PodSecurity")));
    }
}

fn assert_a_proxy_writes_only_data(w: &World, pod: &Value) {
    let account = format!("--as=system:serviceaccount:{NAMESPACE}:{}", pod["spec"]["serviceAccountName"].text());
    for change in ["label tailscale.com/parent-resource-ns=other", "annotate tailkeeper.dev/parent=forged"] {
        let (verb, entry) = change.split_once(' ').unwrap();
        let attempt = w.kubectl(&["-n", NAMESPACE, &account, verb, "--overwrite", "secret", pod.name(), entry]);
        assert!(attempt.stderr.contains("may change only a Secret's data"), "{attempt:?}");
    }
}

#[test]
fn with_default_values_every_account_reaches_only_its_own_secrets_and_the_operator_can_move_out() {
    let w = &dedicated_with(Sandbox::builder().bare());
    let TailnetState { client_id, client_secret, .. } = w.tailnet().state();
    w.namespace(NAMESPACE);
    let lab = format!("loginServer={}", w.tailnet().url());
    deploy(w, &format!("{lab},oauth.clientId={client_id},oauth.clientSecret={client_secret}"));
    let operator = w.add_operator(&as_deployed_in(w, NAMESPACE));
    w.wait_for_admission();
    w.add_target("100.64.8.7");
    parse_yaml(OBJECTS).unwrap().iter().for_each(|object| drop(w.apply_json(object)));
    let before = proxies(w);
    assert_eq!(w.must("check the proxies' rights", w.cluster().check_confinement()), PODS - 1);
    assert_unprivileged_pods_are_restricted(w);
    assert_a_proxy_writes_only_data(w, &w.wait_child("Pod", "site"));
    assert_a_proxy_writes_only_data(w, &w.get("Pod", "rec-0"));

    let apart = format!("{lab},proxyConfig.hardened=true,proxyConfig.egressNetworkPolicies=true");
    let refusal = w.helm(&["upgrade", "tailkeeper", CHART, "-n", NAMESPACE, "--set", &apart]).stderr;
    assert!(refusal.contains("tailscale-operator, which has no Secret operator-oauth"), "{refusal}");
    w.must("stop", operator.stop());
    deploy(w, &format!("{apart},oauth.clientId={client_id},oauth.clientSecret={client_secret}"));
    let operator = w.add_operator(&as_deployed_in(w, OWN));
    ["tailkeeper-seal", "tailkeeper-ca", "operator-oauth"].into_iter().for_each(|name| w.wait_gone("Secret", name));
    w.wait_list("NetworkPolicy", "", |policies| policies.len() == 2);
    let mark = w.settle("");
    assert_eq!(proxies(w), before);
    w.must("check the proxies' rights", w.cluster().check_confinement());
    w.must("restart", operator.restart());
    w.assert_no_changes(mark, "");
    w.wait_for_admission();
    assert!(w.try_apply(crate::chart::BAD_CLASS).unwrap_err().message.contains("proxyclass-port-overlap"));
    w.assert_nothing_forbidden();
}

#[test]
fn only_the_operators_own_objects_move_to_its_namespace() {
    let values = json!({
        "proxyConfig": {"hardened": true}, "oauth": {"clientId": "id", "clientSecret": "secret"},
        "apiServerProxyConfig": {"mode": "true"}, "serviceMonitor": {"enabled": true},
    });
    let objects = render(values);
    assert!(objects.iter().any(|it| it["kind"] == "Namespace" && it.name() == OWN));
    let beside_proxies = objects.iter().filter(|it| it.namespace() == NAMESPACE);
    assert!(beside_proxies.clone().all(|it| ["ServiceAccount", "Role", "RoleBinding"].contains(&it["kind"].text())));
    assert!(beside_proxies.filter(|it| it["kind"] == "ServiceAccount").all(|it| it.name() != "tailkeeper"));
    let alone = render(json!({"profile": "webhook-only", "proxyConfig": {"hardened": true}}));
    assert!(alone.iter().all(|it| !it.to_string().contains(OWN)));
}
