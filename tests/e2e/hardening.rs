//! Hardened mode, switched on and off with the chart.

use std::collections::BTreeMap;

use crate::chart::{CHART, as_deployed_in, deploy, render};
use crate::harness::*;

const OWN: &str = "tailscale-operator";
const MARK: &str = "tailkeeper.dev/hardened";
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
const PODS: usize = 8;

fn is_hardened(pod: &Value) -> bool {
    pod["metadata"]["annotations"][MARK] == "true"
}

/// Waits until every proxy runs in this mode and has logged in, and gives each one's device.
fn devices(w: &World, hardened: bool) -> BTreeMap<String, Option<String>> {
    let is_up = |pod: &Value| is_hardened(pod) == hardened && !pod.is_terminating();
    let pods = w.wait_list("Pod", "tailscale.com/managed=true", |all| all.len() == PODS && all.iter().all(is_up));
    w.wait_tailnet(|it| it.devices.values().filter(|device| device.online).count() == PODS);
    let state = |pod: &Value| w.wait("Secret", pod.name(), |state| state.data("device_id").is_some());
    pods.iter().map(|pod| (pod.name().to_owned(), state(pod).data("device_id"))).collect()
}

fn may(w: &World, pod: &Value, verb: &str, namespace: &str, name: &str) -> bool {
    let user = format!("system:serviceaccount:{NAMESPACE}:{}", pod["spec"]["serviceAccountName"].text());
    let spec = json!({
        "user": user, "groups": ["system:authenticated", "system:serviceaccounts", "system:serviceaccounts:tailscale"],
        "resourceAttributes": {"verb": verb, "resource": "secrets", "namespace": namespace, "name": name},
    });
    let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
    w.must("ask", w.cluster().request("POST", path, &json!({"spec": spec}))).object["status"]["allowed"] == true
}

fn assert_confined(w: &World) {
    let (pods, secrets) = (w.list("Pod", "tailscale.com/managed=true"), w.list("Secret", ""));
    let kept = Vec::from_iter(secrets.iter().filter(|it| it.namespace() == OWN).map(|it| it.name()));
    assert_eq!(kept, ["operator-oauth", "tailkeeper-ca", "tailkeeper-seal"]);
    for pod in &pods {
        let parent = pod["metadata"]["labels"]["tailscale.com/parent-resource"].text();
        for secret in &secrets {
            let is_own = secret["metadata"]["labels"]["tailscale.com/parent-resource"] == parent;
            for verb in ["get", "patch", "update", "delete"] {
                let is_allowed = may(w, pod, verb, secret.namespace(), secret.name());
                let is_needed = secret.name() == pod.name() && verb != "delete";
                assert!(
                    is_allowed == is_needed || (is_own && verb != "delete"),
                    "{} {verb} {}",
                    pod.name(),
                    secret.key()
                );
            }
        }
        for verb in ["list", "watch", "create", "deletecollection"] {
            let finds_certificates = ["in", "api"].contains(&parent) && ["list", "watch"].contains(&verb);
            assert_eq!(may(w, pod, verb, NAMESPACE, ""), finds_certificates, "{} {verb}", pod.name());
            assert!(!may(w, pod, verb, OWN, ""), "{} {verb}", pod.name());
        }

        let metadata = json!({"name": "copy", "namespace": "strict"});
        let mut copy = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]});
        (copy["spec"]["serviceAccountName"], copy["spec"]["serviceAccount"]) = (Value::Null, Value::Null);
        let admitted = w.cluster().request("POST", "/api/v1/namespaces/strict/pods?dryRun=All", &copy).map(drop);
        let refusal = admitted.err().map(|it| it.message);
        assert_eq!(refusal.is_none(), ["site", "api", "relay"].contains(&parent), "{parent}: {refusal:?}");
        assert!(refusal.is_none_or(|it| it.contains("PodSecurity")));
    }
}

#[test]
fn a_switch_goes_one_workload_at_a_time_keeps_every_device_and_confines_every_account() {
    let w = &dedicated_with(Sandbox::builder().bare());
    let TailnetState { client_id, client_secret, .. } = w.tailnet().state();
    let store_credentials = |namespace: &str| {
        w.namespace(namespace);
        let metadata = json!({"name": "operator-oauth", "namespace": namespace});
        let data = json!({"client_id": client_id, "client_secret": client_secret});
        w.apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    };
    store_credentials(NAMESPACE);
    w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: strict, labels: {pod-security.kubernetes.io/enforce: restricted}}}");
    let off = format!("loginServer={},operatorConfig.tailnetPollSeconds=0", w.tailnet().url());
    let on = format!("{off},proxyConfig.hardened=true,proxyConfig.egressNetworkPolicies=true");
    deploy(w, &off);
    let operator = w.add_operator(&as_deployed_in(w, NAMESPACE));
    parse_yaml(OBJECTS).unwrap().iter().for_each(|object| drop(w.apply_json(object)));
    let before = devices(w, false);
    assert!(may(w, &w.wait_child("Pod", "site"), "get", NAMESPACE, "operator-oauth"));

    let refusal = |values: &str| w.helm(&["upgrade", "tailkeeper", CHART, "-n", NAMESPACE, "--set", values]).stderr;
    assert!(refusal(&on).contains("tailscale-operator, which has no Secret operator-oauth"));
    store_credentials(OWN);
    assert!(refusal(&format!("{on},oauth.clientId=a,oauth.clientSecret=b")).contains("proxies can read them"));
    w.must("stop", operator.stop());
    deploy(w, &on);
    let stuck = w.kubelet().hold("*", Hold::Start);
    let operator = w.add_operator(&as_deployed_in(w, OWN));
    w.wait_list("Pod", "", |pods| pods.iter().any(is_hardened));
    w.settle("");
    assert_eq!(w.list("StatefulSet", "").iter().filter(|it| is_hardened(&it["spec"]["template"])).count(), 1);
    assert!(w.tailkeeper(&["status"]).stdout.contains("inherited Pod template"));
    stuck.release();
    assert_eq!(devices(w, true), before);

    w.wait_event("Secret", "operator-oauth", "CredentialsExposed");
    w.delete("Secret", "operator-oauth");
    ["tailkeeper-seal", "tailkeeper-ca"].into_iter().for_each(|name| w.wait_gone("Secret", name));
    assert_confined(w);
    let proxy = w.wait_child("Pod", "site");
    let account = format!("--as=system:serviceaccount:{NAMESPACE}:{}", proxy["spec"]["serviceAccountName"].text());
    for change in ["label tailscale.com/parent-resource-ns=other", "annotate tailkeeper.dev/parent-"] {
        let (verb, entry) = change.split_once(' ').unwrap();
        let attempt = w.kubectl(&["-n", NAMESPACE, &account, verb, "--overwrite", "secret", proxy.name(), entry]);
        assert!(attempt.stderr.contains("may change only a Secret's data"), "{attempt:?}");
    }
    assert_eq!(w.list("NetworkPolicy", "").len(), 2);
    let mark = w.settle("");
    w.must("restart", operator.restart());
    w.assert_no_changes(mark, "");
    assert!(w.try_apply(crate::chart::BAD_CLASS).unwrap_err().message.contains("proxyclass-port-overlap"));
    w.assert_nothing_forbidden();

    assert!(refusal(&off).contains("namespace tailscale, which has no Secret operator-oauth"));
    store_credentials(NAMESPACE);
    w.must("stop", operator.stop());
    deploy(w, &off);
    let _operator = w.add_operator(&as_deployed_in(w, NAMESPACE));
    assert_eq!(devices(w, false), before);
    w.wait_list("NetworkPolicy", "", <[Value]>::is_empty);
    for kind in ["Role", "ServiceAccount"] {
        w.wait_list(
            kind,
            "tailscale.com/parent-resource-type in (svc,ingress,connector,peerrelay)",
            <[Value]>::is_empty,
        );
    }
    assert_eq!(w.tailnet().state().devices.len(), PODS);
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
