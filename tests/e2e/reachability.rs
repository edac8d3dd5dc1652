//! Ready means reachable: the tailnet's side and the cluster's, as status, health annotations and metrics tell them.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, NAMESPACE, ObjectExt, Sandbox, Tailnet, certificate, parse_yaml};

use crate::harness::{Run, World, dedicated_with, operator};
use crate::monitoring::documented;
use crate::proxy_group::{KIND, group};

/// A team's namespace, with a backend that has no endpoint yet, and the right to read its own objects.
const SHOP: &str = "
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: [{port: 80}]}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress,
 metadata: {name: shared, namespace: shop, annotations: {tailscale.com/proxy-group: in}},
 spec: {ingressClassName: tailscale, tls: [{hosts: [shared]}], defaultBackend: {service: {name: web, port: {number: 80}}}}}
---
{apiVersion: networking.k8s.io/v1, kind: Ingress,
 metadata: {name: open, namespace: shop, annotations: {tailscale.com/funnel: 'true', tailscale.com/tags: 'tag:www'}},
 spec: {ingressClassName: tailscale, tls: [{hosts: [open]}], defaultBackend: {service: {name: web, port: {number: 80}}}}}
---
{apiVersion: v1, kind: Service,
 metadata: {name: late, namespace: shop,
            annotations: {tailscale.com/proxy-group: out, tailscale.com/tailnet-fqdn: late.tail1234.ts.net}},
 spec: {type: ExternalName, externalName: x, ports: [{port: 5432}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: team, namespace: shop},
 rules: [{apiGroups: ['', networking.k8s.io], resources: [services, ingresses], verbs: [list]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: team, namespace: shop},
 roleRef: {kind: Role, name: team}, subjects: [{kind: User, name: team}]}";

const ENDPOINT: &str = "{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
  metadata: {name: web, namespace: shop, labels: {kubernetes.io/service-name: web}}, endpoints: [{addresses: [192.0.2.1]}]}";

#[track_caller]
fn wait_metric(w: &World, series: &str) -> String {
    w.must(series, w.operator().wait_http("/metrics", |_, metrics| metrics.contains(series)))
}

fn as_team(w: &World, args: &[&str]) -> Run {
    let mut config = parse_yaml(&std::fs::read_to_string(w.kubeconfig()).unwrap()).unwrap().remove(0);
    config["users"][0]["user"]["as"] = "team".into();
    let path = w.write_file("team.kubeconfig", config.to_string()).unwrap();
    w.tailkeeper(&[args, &["--kubeconfig", path.to_str().unwrap()]].concat())
}

/// The name and the reason of each item.
fn reasons(output: &str) -> Vec<String> {
    let document: Value = serde_json::from_str(output).unwrap();
    document["items"].items().iter().map(|it| format!("{} {}", it["name"].text(), it["reason"].text())).collect()
}

/// One world serves all of it, since starting one costs more than any part.
#[test]
fn faults_on_either_side_reach_the_platform_and_the_team_and_heal() {
    let w = dedicated_with(Sandbox::builder()).with_operator(&operator().env("TAILKEEPER_TAILNET_POLL_SECONDS", "1"));
    group(&w, "in", json!({ "replicas": 1 }));
    group(&w, "out", json!({ "type": "egress", "replicas": 1 }));
    w.namespace("shop");
    w.apply(SHOP);
    a_team_sees_why_its_apps_are_down(&w);
    they_heal_without_a_restart(&w);
    an_expired_certificate_shows_in_health_and_metrics(&w);
    a_restart_of_the_operator_writes_nothing_while_a_fault_stands(&w);
    refused_credentials_show_in_status_and_hold_up_a_deletion(&w);
    w.assert_nothing_forbidden();
}

fn a_team_sees_why_its_apps_are_down(w: &World) {
    ["shop/shared", "shop/open"].iter().for_each(|name| drop(w.wait_health("Ingress", name, "NoBackends")));
    w.wait_health("Service", "shop/late", "TargetMissing");
    w.wait_condition(KIND, "in", "Ready", "True");
    w.wait_condition(KIND, "out", "Ready", "True");
    let faults = ["open NoBackends", "shared NoBackends", "late TargetMissing"];
    let shown = as_team(w, &["status", "--in", "shop", "--exit-code", "-o", "json"]);
    assert_eq!((shown.code, reasons(&shown.stdout)), (Some(1), faults.map(String::from).into()), "{}", shown.stderr);
    let platform = reasons(&w.tailkeeper(&["status", "--unhealthy", "-o", "json"]).success());
    assert_eq!(platform, [faults[1], faults[2], faults[0]]);

    let line = "https://open.tail1234.ts.net  tag:www  PUBLIC through Funnel\n";
    for tree in [as_team(w, &["status", "--in", "shop", "ing/open"]), w.tailkeeper(&["status", "ing/open"])] {
        let tree = tree.success();
        assert!(tree.contains(line) && tree.contains(r#"Service "web", which has no ready endpoint"#), "{tree}");
    }
    let elsewhere = as_team(w, &["status", "--in", "default", "--exit-code"]);
    assert!(elsewhere.code == Some(2) && elsewhere.stderr.contains("in namespace default"), "{elsewhere:?}");
    let everything = as_team(w, &["status"]);
    assert!(everything.code == Some(1) && everything.stderr.contains("--in NAMESPACE"), "{everything:?}");
    let own = as_team(w, &["status", "--in", "shop"]).success();
    assert!(own.contains("cannot tell whether an operator runs") && own.contains("svc:"), "{own}");
    let no_operator = w.tailkeeper(&["status", "-n", "shop"]);
    assert!(no_operator.code == Some(1) && no_operator.stderr.contains("no operator is in namespace shop"));
    wait_metric(w, r#"tailkeeper_object_ready{kind="Ingress",namespace="shop",name="shared",reason="NoBackends"} 0"#);
}

fn they_heal_without_a_restart(w: &World) {
    let pod = w.get("Pod", "out-0");
    w.apply(ENDPOINT);
    w.tailnet().add_device("late");
    ["shop/shared", "shop/open"].iter().for_each(|name| drop(w.wait_health("Ingress", name, "Ready")));
    w.wait_health("Service", "shop/late", "Ready");
    let containers = |pod: &Value| (pod.uid().to_owned(), pod["status"]["containerStatuses"].clone());
    assert_eq!(containers(&w.get("Pod", "out-0")), containers(&pod));
    assert_eq!(w.tailkeeper(&["status", "--unhealthy", "--exit-code"]).success(), "Nothing is unhealthy.\n");
    let metrics = wait_metric(w, r#"name="shared",reason="Ready"} 1"#);
    assert!(!metrics.contains("NoBackends") && metrics.contains("tailkeeper_credentials_valid{tailnet=\"\"} 1"));
}

fn an_expired_certificate_shows_in_health_and_metrics(w: &World) {
    let (domain, at) = ("shared.tail1234.ts.net", |second| jiff::Timestamp::from_second(second).unwrap());
    // Only a timer can tell that it has expired since it was stored.
    let end = jiff::Timestamp::now().as_second() + 3;
    w.set_secret_key(domain, "tls.crt", Some(&certificate(domain, at(0)..at(end)).unwrap()[0]));
    w.wait_health("Ingress", "shop/shared", "CertificateExpired");
    let labels = r#"{kind="Ingress",namespace="shop",name="shared"}"#;
    wait_metric(w, &format!("tailkeeper_object_certificate_expiry_timestamp_seconds{labels} {end}"));
    // By now every metric has a series, but those of findings and of forbidden kinds.
    let metrics = wait_metric(w, "tailkeeper_tailnet_poll_age_seconds{");
    let served = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE tailkeeper_")?.split(' ').next());
    let documented = documented("Metrics").into_iter().map(|name| name.trim_end_matches("_total"));
    let is_expected = |name: &&str| !name.starts_with("admission_finding") && *name != "watch_forbidden";
    assert_eq!(BTreeSet::from_iter(served.filter(is_expected)), documented.filter(is_expected).collect());
    w.set_secret_key(domain, "tls.crt", Some(""));
    w.wait_health("Ingress", "shop/shared", "Ready");
}

fn a_restart_of_the_operator_writes_nothing_while_a_fault_stands(w: &World) {
    let set_locked_out = |is_locked_out| {
        let id = w.tailnet().device("in-0").unwrap().id;
        w.tailnet().edit(|tailnet| tailnet.devices.get_mut(&id).unwrap().locked_out = is_locked_out);
    };
    let polls = |count| {
        for _ in 0..count {
            let traffic = w.tailnet().traffic();
            traffic.wait_for(traffic.mark(), |call| call.resource == "devices").unwrap();
        }
    };
    set_locked_out(true);
    w.wait_reason(KIND, "in", "Ready", "DeviceLockedOut");
    w.wait_health("Ingress", "shop/shared", "ProxyGroupFailing");
    let tree = w.tailkeeper(&["status", "--unhealthy"]).success();
    assert!(tree.contains("in-0") && tree.contains("tailscale lock sign") && !tree.contains("out-0"), "{tree}");
    w.wait_exists("ConfigMap", "tailkeeper-faults");
    // The other members of the group get their health meanwhile.
    polls(3);
    w.operator().stop().unwrap();
    let mark = w.traffic().mark();
    w.operator().restart().unwrap();
    polls(3);
    assert_eq!(Vec::from_iter(w.traffic().changes_since(mark).iter().map(Call::to_string)), [""; 0]);
    set_locked_out(false);
    w.wait_health("Ingress", "shop/shared", "Ready");
    w.wait_gone("ConfigMap", "tailkeeper-faults");
    wait_metric(w, r#"tailkeeper_object_ready{kind="ProxyGroup",namespace="",name="in",reason="Ready"} 1"#);
}

fn refused_credentials_show_in_status_and_hold_up_a_deletion(w: &World) {
    let second = Tailnet::start("tail2.ts.net").unwrap();
    let login = json!({ "client_id": second.state().client_id, "client_secret": second.state().client_secret });
    let metadata = json!({ "name": "second", "namespace": NAMESPACE });
    w.apply_json(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": login }));
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "Tailnet", "metadata": { "name": "second" },
        "spec": { "loginUrl": second.url(), "credentials": { "secretName": "second" } },
    }));
    w.wait_condition("Tailnet", "second", "Ready", "True");

    [w.tailnet(), &second].iter().for_each(|it| it.edit(|tailnet| tailnet.refuse_credentials = true));
    w.delete("Ingress", "shop/open");
    w.wait_health("Ingress", "shop/open", "CredentialsRefused");
    for (kind, name) in [(KIND, "in"), (KIND, "out"), ("Tailnet", "second")] {
        w.wait_reason(kind, name, "Ready", "CredentialsRefused");
    }
    let shown = reasons(&w.tailkeeper(&["status", "--unhealthy", "-o", "json"]).success());
    assert_eq!(shown, ["tailscale", "second", "in", "out", "open"].map(|name| format!("{name} CredentialsRefused")));
    for tailnet in ["", "second"] {
        wait_metric(w, &format!("tailkeeper_credentials_valid{{tailnet={tailnet:?}}} 0"));
    }
    w.tailnet().edit(|tailnet| tailnet.refuse_credentials = false);
    w.wait_condition(KIND, "in", "Ready", "True");
}
