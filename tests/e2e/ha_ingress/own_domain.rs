//! An own domain and a TCP Service on a group with no privilege, under the shipped RBAC.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{Authority, ObjectExt};

use super::{GROUP, SERVE, ingress, service, shared_config, wait_released};
use crate::harness::{World, shared};

const NAME: &str = "own-domain";
const DOMAIN: &str = "own-domain.corp.example";

/// Stores a certificate with so many days left, and gives it.
fn issue(w: &World, authority: &Authority, days: i64) -> Option<String> {
    let end = Timestamp::now() + SignedDuration::from_hours(24 * days);
    w.apply_json(&authority.secret("own-domain-tls", "*.corp.example", end).unwrap()).data("tls.crt")
}

fn assert_is_restricted(w: &World, pod: &Value) {
    let labels = json!({ "pod-security.kubernetes.io/enforce": "restricted" });
    w.apply_json(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAME, "labels": labels } }));
    w.wait_exists("ServiceAccount", "own-domain/default");
    let mut copy = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "copy" }, "spec": pod["spec"] });
    (copy["spec"]["serviceAccountName"], copy["spec"]["serviceAccount"]) = (Value::Null, Value::Null);
    let admitted = w.cluster().request("POST", "/api/v1/namespaces/own-domain/pods?dryRun=All", &copy);
    assert_eq!(admitted.err().map(|error| error.message), None);
}

#[test]
fn a_restricted_group_serves_a_domain_through_a_renewal_and_leaves_nothing_behind() {
    let w = shared();
    let authority = Authority::new("corp").unwrap();
    let first = issue(w, &authority, 60);
    let annotations = json!({ "tailkeeper.dev/userspace": "true", "tailkeeper.dev/certificates": "own-domain-tls" });
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": GROUP,
        "metadata": { "name": NAME, "annotations": annotations }, "spec": { "type": "ingress", "replicas": 1 },
    }));
    let (web, tcp) = (ingress(w, NAME, NAME, DOMAIN), service(w, "own-domain-tcp", NAME, "own-domain-tcp"));
    let backend = json!({ "service": { "name": "own-domain-tcp", "port": { "number": 80 } } });
    w.patch("Ingress", &web, json!({ "spec": { "defaultBackend": backend } }));
    w.wait_health("Ingress", &web, "Ready");
    w.wait_health("Service", &tcp, "Ready");

    let pod = w.get("Pod", "own-domain-0");
    assert_is_restricted(w, &pod);
    assert_eq!(w.get("Secret", DOMAIN).data("tls.crt"), first);
    assert!(shared_config(w, NAME, SERVE)["Services"]["svc:own-domain-tcp"]["TCP"]["80"]["TCPForward"].is_string());
    w.wait("Ingress", &web, |it| it["status"]["loadBalancer"]["ingress"][1]["ip"].is_string());

    let mut uncovered = w.get("Ingress", &web);
    uncovered["metadata"]["managedFields"] = Value::Null;
    uncovered["spec"]["tls"][0]["hosts"][0] = "own-domain.other.example".into();
    let path = "/apis/networking.k8s.io/v1/namespaces/default/ingresses/own-domain?dryRun=All";
    uncovered["metadata"]["resourceVersion"] = Value::Null;
    let warnings = w.cluster().request("PUT", path, &uncovered).unwrap().warnings;
    assert!(warnings.iter().any(|warning| warning.contains("no certificate of ProxyGroup")), "{warnings:?}");

    let second = issue(w, &authority, 85);
    w.wait("Secret", DOMAIN, |copy| copy.data("tls.crt") == second);
    w.wait("Pod", pod.name(), |it| it.uid() != pod.uid());
    w.wait_health("Ingress", &web, "Ready");

    w.delete_and_wait("Ingress", &web);
    wait_released(w, NAME);
    for kind in ["Secret", "Role", "RoleBinding"] {
        w.wait_gone(kind, DOMAIN);
    }
    w.delete_and_wait("Service", &tcp);
    w.delete_and_wait(GROUP, NAME);
}
