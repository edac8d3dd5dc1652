//! The health checks for Argo CD, in Lua 5.1 with only the libraries that Argo CD opens.

use std::{fs, process::Command, sync::LazyLock};

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Tool, parse_yaml};

use crate::harness::run;

/// The scripts by key, as the documented command stores them.
static SCRIPTS: LazyLock<Value> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("argocd-cm.yaml");
    fs::write(&path, "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-cm}").unwrap();
    let mut kubectl = Command::new(Tool::Kubectl.locate().expect("find kubectl"));
    kubectl.env("KUBECONFIG", "/nonexistent").args(["patch", "--local", "-o=json", "-f"]).arg(path);
    parse_yaml(&run(kubectl.arg("--patch-file=deploy/argocd-health.yaml")).success()).unwrap().remove(0)["data"].take()
});

const PASSING: &str = "Progressing ProxyGroupUnavailable RollingOut PodStarting WaitingForLogin WaitingForKey \
    Terminating LoadBalancerPending CertificatePending";
const FAULTS: &str = "Invalid CrashLoop DeviceOffline RouteNotApproved CertificateExpired NoBackends NotYetInvented";

fn lua(value: &Value) -> String {
    let table = |fields: Vec<String>| format!("{{{}}}", fields.join(", "));
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => table(items.iter().map(lua).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(key, value)| format!("[{key:?}] = {}", lua(value))).collect())
        }
        plain => plain.to_string(),
    }
}

/// Each object must get its verdict: a status, followed by the message if there is one.
#[track_caller]
fn assert_verdicts(cases: &[(Value, String)]) {
    let call = |(object, _): &(Value, String)| {
        let group = object["apiVersion"].text().split_once('/').map_or(String::new(), |(group, _)| format!("{group}_"));
        let key = format!("resource.customizations.health.{group}{}", object["kind"].text());
        format!("judge([==[{}]==], {})\n", SCRIPTS[&key].as_str().unwrap_or_else(|| panic!("no {key}")), lua(object))
    };
    let program = tempfile::NamedTempFile::new().unwrap();
    fs::write(&program, include_str!("argocd.lua").to_owned() + &cases.iter().map(call).collect::<String>()).unwrap();
    // Far from UTC, where a script that confuses the two is wrong by hours.
    let output = run(Command::new(Tool::Lua.locate().expect("find Lua")).env("TZ", "FAR-9").arg(program.path()));
    let output = output.success();
    assert_eq!(output.lines().count(), cases.len(), "{output}");
    for ((object, expected), verdict) in cases.iter().zip(output.lines()) {
        assert_eq!(verdict, expected, "{object}");
    }
}

fn object(kind: &str, minutes_old: i64, rest: Value) -> Value {
    let version = match kind {
        "Service" => "v1",
        "Ingress" => "networking.k8s.io/v1",
        "TenantPolicy" => "tailkeeper.dev/v1alpha1",
        _ => "tailscale.com/v1alpha1",
    };
    let created = format!("{:.0}", Timestamp::now() - SignedDuration::from_mins(minutes_old));
    let metadata = json!({"name": "a", "generation": 2, "creationTimestamp": created});
    let mut object = json!({"apiVersion": version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &rest);
    object
}

/// Each reason with its verdict, for an object that is no longer new and whose message is "why".
fn reasons() -> Vec<(&'static str, String)> {
    let all = [(PASSING, "Progressing"), (FAULTS, "Degraded"), ("CertificateOverdue", "Healthy")].into_iter();
    let all = all.flat_map(|(reasons, status)| reasons.split(' ').map(move |it| (it, format!("{status} {it}: why"))));
    all.chain([("Ready", "Healthy".into())]).collect()
}

#[test]
fn the_patch_is_current() {
    let source = include_str!("../../../deploy/argocd/health.lua");
    let scripts: Vec<_> = SCRIPTS.as_object().unwrap().iter().filter(|(key, _)| key.contains(".health.")).collect();
    assert!(scripts.len() == 9 && scripts.iter().all(|(_, script)| *script == source), "run deploy/render.sh");
}

#[test]
fn a_custom_resource_follows_its_current_conditions() {
    let condition = |type_: &str, is_true: bool, reason: &str, generation: u32| {
        let status = if is_true { "True" } else { "False" };
        json!({"type": type_, "status": status, "reason": reason, "message": "why", "observedGeneration": generation})
    };
    let (ready, waiting) = (condition("Ready", true, "Ready", 2), "Progressing waiting for tailkeeper");
    let mut cases = Vec::new();
    for kind in ["ProxyGroup", "Connector", "PeerRelay", "Recorder", "DNSConfig", "Tailnet", "TenantPolicy"] {
        cases.push((object(kind, 0, json!({})), waiting.to_owned()));
        let mut case = |conditions: Value, verdict: &str| {
            cases.push((object(kind, 60, json!({"status": {"conditions": conditions}})), verdict.to_owned()));
        };
        for (reason, verdict) in reasons() {
            case(json!([condition("Ready", reason == "Ready", reason, 2)]), &verdict);
        }
        case(json!([condition("Ready", true, "Ready", 1), condition("ProxyGroupReady", true, "Ready", 2)]), waiting);
        case(json!([ready, condition("Stalled", true, "Invalid", 2)]), "Degraded why");
        case(json!([ready, condition("Stalled", false, "Invalid", 2)]), "Healthy");
        case(json!([condition("Stalled", true, "Invalid", 1)]), waiting);
    }
    assert_verdicts(&cases);
}

#[test]
fn an_ingress_or_service_follows_its_annotations() {
    let mut cases = Vec::new();
    for kind in ["Ingress", "Service"] {
        let reporting = |reason: &str, minutes_old| {
            let annotations = json!({"tailkeeper.dev/health": reason, "tailkeeper.dev/health-message": "why"});
            object(kind, minutes_old, json!({"metadata": {"annotations": annotations}}))
        };
        cases.extend(reasons().into_iter().map(|(reason, verdict)| (reporting(reason, 11), verdict)));
        cases.push((reporting("NoBackends", 5), "Progressing NoBackends: why".into()));
        cases.push((reporting("CrashLoop", 0), "Degraded CrashLoop: why".into()));
        let no_message = json!({"metadata": {"annotations": {"tailkeeper.dev/health": "DeviceGone"}}});
        cases.push((object(kind, 0, no_message), "Degraded DeviceGone".into()));
    }
    assert_verdicts(&cases);
}

#[test]
fn a_service_that_asks_for_a_proxy_waits_for_either_operator() {
    let waiting = "Progressing waiting for tailkeeper";
    let mut cases = Vec::new();
    for (key, value, condition) in [
        ("expose", "true", "TailscaleProxyReady"),
        ("expose", "true", "TailscaleIngressSvcConfigured"),
        ("tailnet-ip", "100.64.0.1", "TailscaleProxyReady"),
        ("ts-tailnet-target-ip", "100.64.0.1", "TailscaleProxyReady"),
        ("tailnet-fqdn", "db.example.ts.net", "TailscaleEgressSvcReady"),
    ] {
        for (conditions, verdict) in [
            (Value::Null, waiting),
            (json!([{"type": condition, "status": "False"}]), waiting),
            (json!([{"type": "TailscaleEgressSvcValid", "status": "True"}]), waiting),
            (json!([{"type": condition, "status": "True"}]), "Healthy"),
        ] {
            let metadata = json!({"annotations": {format!("tailscale.com/{key}"): value}});
            let rest = json!({"metadata": metadata, "status": {"conditions": conditions}});
            cases.push((object("Service", 0, rest), verdict.to_owned()));
        }
    }
    assert_verdicts(&cases);
}

#[test]
fn any_other_ingress_or_service_gets_the_built_in_verdict() {
    let balanced = |entries: Value| json!({"loadBalancer": {"ingress": entries}});
    let statuses = [
        (Value::Null, "Progressing"),
        (json!({"loadBalancer": {}}), "Progressing"),
        (balanced(json!([])), "Progressing"),
        (balanced(json!([{}])), "Healthy"),
        (balanced(json!([{"ip": "192.0.2.1"}])), "Healthy"),
    ];
    let (expose, managed) = (json!({"tailscale.com/expose": "true"}), json!({"tailscale.com/managed": "true"}));
    let switched_off = json!({"tailscale.com/expose": "false", "tailscale.com/tailnet-ip": ""});
    let mut cases = Vec::new();
    for (needs_address, kind, metadata, spec) in [
        (true, "Ingress", json!({}), json!({"ingressClassName": "nginx"})),
        (true, "Ingress", json!({}), json!({"ingressClassName": "tailscale"})),
        (true, "Ingress", json!({"annotations": expose}), json!({})),
        (true, "Service", json!({}), json!({"type": "LoadBalancer"})),
        (true, "Service", json!({}), json!({"type": "LoadBalancer", "loadBalancerClass": "tailscale"})),
        (false, "Service", json!({}), json!({"type": "NodePort"})),
        (false, "Service", json!({}), json!({"type": "ExternalName"})),
        (false, "Service", json!({"annotations": switched_off}), json!({"type": "ClusterIP"})),
        (false, "Service", json!({"annotations": expose, "labels": managed}), json!({"type": "ClusterIP"})),
    ] {
        for (status, verdict) in &statuses {
            let object = object(kind, 0, json!({"metadata": metadata, "spec": spec, "status": status}));
            cases.push((object, if needs_address { verdict } else { "Healthy" }.to_owned()));
        }
    }
    assert_verdicts(&cases);
}
