use serde_json::json;
use tailkeeper_sandbox::{Call, Fault, Hold, ObjectExt, Sandbox, Verb, faults};

use super::{
    CONNECTOR_READY, PROXY_READY, addresses, annotate, connector, has_funnel, ingress, remove, replica, service,
    wait_address, wait_served,
};
use crate::harness::{World, dedicated_with, operator, shared};
use crate::proxy_group::class;

const KIND: &str = "Connector";

fn only_device(w: &World, prefix: &str) -> String {
    let devices = w.tailnet().devices(prefix);
    assert_eq!(devices.len(), 1, "devices of {prefix}");
    devices[0].id.clone()
}

#[test]
fn a_dead_key_or_device_is_replaced() {
    let (w, name, tag) = (shared(), "sa-rekeyed", "tag:sa-rekeyed");
    let start = w.kubelet().hold("ts-sa-rekeyed-*", Hold::Start);
    let key = service(w, name, json!({ "tailscale.com/expose": "true", "tailscale.com/tags": tag }), json!({}));
    w.wait_child("StatefulSet", name);
    assert!(w.tailnet().expire_key(&w.tailnet().keys_tagged(tag)[0].id));
    start.release();
    w.wait_condition("Service", &key, PROXY_READY, "True");

    let (hostname, first) = ("default-sa-rekeyed", only_device(w, "default-sa-rekeyed"));
    w.tailnet().delete_device(&first);
    w.wait_tailnet(|tailnet| tailnet.device(hostname).is_some_and(|device| device.online));
    w.wait_condition("Service", &key, PROXY_READY, "True");
    assert_eq!(w.tailnet().keys_tagged(tag).len(), 3);
    remove(w, "Service", &key, hostname);
}

#[test]
fn a_proxy_that_loses_its_state_comes_back_under_its_own_name() {
    let (w, name) = (shared(), "sa-forgetful");
    connector(w, name, json!({}));
    w.wait(KIND, name, |connector| connector["metadata"]["annotations"]["tailkeeper.dev/devices"].is_string());
    w.wait_condition(KIND, name, "Ready", "True");
    let (first, secret) = (w.tailnet().devices(name).remove(0), w.get("Secret", &replica(w, name)));
    w.delete("Secret", secret.name());
    w.wait("Secret", secret.name(), |again| again.uid() != secret.uid());
    w.delete("Pod", secret.name());

    w.wait_tailnet(|tailnet| tailnet.devices.values().any(|it| it.hostname == first.hostname && it.id != first.id));
    w.wait_tailnet(|tailnet| !tailnet.devices.contains_key(&first.id));
    w.wait_condition(KIND, name, "Ready", "True");
    assert_eq!(Vec::from_iter(w.tailnet().devices(name).into_iter().map(|device| device.name)), [first.name]);
    remove(w, KIND, name, name);
}

#[test]
fn lost_replies_make_no_second_proxy() {
    let (w, name) = (shared(), "sa-retried");
    let injections = ["services", "secrets", "statefulsets"].map(|resource| {
        let creates =
            move |call: &Call| call.verb == Verb::Create && call.resource == resource && call.name.contains(name);
        w.traffic().inject(faults::first(1, Fault::LostReply, creates))
    });
    connector(w, name, json!({ "tags": ["tag:sa-retried"] }));
    w.wait_condition(KIND, name, "Ready", "True");
    assert!(injections.iter().all(|injection| injection.hits() == 1));
    assert_eq!(["Service", "Secret", "StatefulSet"].map(|kind| w.children(kind, name).len()), [1; 3]);
    assert_eq!(w.tailnet().keys_tagged("tag:sa-retried").len(), 1);
    remove(w, KIND, name, name);
}

#[test]
fn a_random_name_is_recovered_from_whichever_child_is_left() {
    let (w, name, workload) = (shared(), "sa-adopted", "ts-sa-adopted-x7k2p");
    let labels = json!({
        "tailscale.com/managed": "true", "tailscale.com/parent-resource": name,
        "tailscale.com/parent-resource-ns": "", "tailscale.com/parent-resource-type": "connector",
    });
    let metadata = json!({ "name": workload, "namespace": "tailscale", "labels": labels });
    w.apply_json(
        &json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "clusterIP": "None" } }),
    );
    w.wait_list("Service", "tailscale.com/parent-resource=sa-adopted", |found| found.len() == 1);
    w.settle(name);
    connector(w, name, json!({}));
    w.wait_condition(KIND, name, "Ready", "True");
    let device = only_device(w, name);

    for kind in ["Service", "StatefulSet"] {
        let old = w.get(kind, workload);
        w.delete(kind, workload);
        w.wait(kind, workload, |new| new.uid() != old.uid());
    }
    w.patch("Secret", &replica(w, name), json!({ "metadata": { "labels": null } }));
    assert_eq!(w.wait_child("Secret", name).name(), format!("{workload}-0"));

    let twin = json!({ "name": "ts-sa-adopted-bbbbb", "namespace": "tailscale", "labels": labels });
    let spec = w.get("StatefulSet", workload)["spec"].take();
    w.apply_json(&json!({ "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": twin, "spec": spec }));
    assert_eq!(w.wait_child("StatefulSet", name).name(), workload);

    let restarted = json!({ "kubectl.kubernetes.io/restartedAt": "now" });
    w.patch("StatefulSet", workload, json!({ "spec": { "template": { "metadata": { "annotations": restarted } } } }));
    w.wait("Pod", &replica(w, name), |pod| pod["metadata"]["annotations"] == restarted);
    w.wait_condition(KIND, name, "Ready", "True");
    w.settle(name);
    assert_eq!(w.get("StatefulSet", workload)["spec"]["template"]["metadata"]["annotations"], restarted);
    assert_eq!(only_device(w, name), device);
    remove(w, KIND, name, name);
}

/// These need an operator without admission, other settings, or a tailnet of their own.
#[test]
fn operator_wide_changes_and_objects_that_slip_past_admission() {
    let plain = || operator().args(&["--components", "aggregator,reconciler"]).env("PROXY_DEFAULT_CLASS", "base");
    let w = dedicated_with(Sandbox::builder()).with_operator(&plain().env("OPERATOR_DEFAULT_LOAD_BALANCER", "true"));
    w.tailnet().edit(|tailnet| tailnet.https = false);
    let balancer = service(&w, "site", json!({}), json!({ "type": "LoadBalancer" }));
    let site = ingress(&w, "site", json!({ "tailscale.com/funnel": "true" }));
    connector(&w, "router", json!({}));
    w.wait_event("Ingress", &site, "ProxyClassMissing");
    class(&w, "base", json!({}));
    w.wait_event("Ingress", &site, "HTTPSNotEnabled");
    assert!(addresses(&w.get("Ingress", &site)).is_empty());
    w.tailnet().edit(|tailnet| tailnet.https = true);
    wait_address(&w, "Ingress", &site, "site");
    wait_address(&w, "Service", &balancer, "default-site");
    w.wait_condition(KIND, "router", "Ready", "True");

    let mark = w.settle("");
    w.operator().restart().unwrap();
    w.assert_no_changes(mark, "site");
    w.assert_no_changes(mark, "router");

    let (pod, device) = (w.get("Pod", &replica(&w, "router")), only_device(&w, "router"));
    w.operator().stop().unwrap();
    w.patch(KIND, "router", json!({ "metadata": { "finalizers": null } }));
    w.delete_and_wait(KIND, "router");
    connector(&w, "router", json!({}));
    let w = w.with_operator(&plain());
    w.wait_condition(KIND, "router", "Ready", "True");
    assert_eq!((w.get("Pod", pod.name()).uid(), only_device(&w, "router")), (pod.uid(), device));
    assert_eq!(w.wait_child("Service", "router")["spec"]["selector"]["app"], pod.label("app"));
    w.wait_health("Service", &balancer, "SettingChanged");
    assert!(w.tailnet().device("default-site").is_some() && !addresses(&w.get("Service", &balancer)).is_empty());
    w.patch("Service", &balancer, json!({ "spec": { "type": "ClusterIP" } }));
    w.wait("Service", &balancer, |service| {
        service["metadata"]["finalizers"].items().is_empty() && !service["status"].to_string().contains("ts.net")
    });

    w.patch(KIND, "router", json!({ "spec": { "subnetRouter": { "advertiseRoutes": ["10.0.0.1/8"] } } }));
    w.wait_reason(KIND, "router", CONNECTOR_READY, "ConnectorInvalid");
    let bad = service(&w, "bad", json!({ "tailscale.com/tailnet-ip": "nowhere" }), json!({}));
    w.wait_reason("Service", &bad, PROXY_READY, "ProxyInvalid");
    w.wait_event("Service", &bad, "INVALIDSERVICE");

    wait_served(&w, "site", has_funnel);
    annotate(&w, "Ingress", &site, json!({ "tailscale.com/funnel": null, "tailscale.com/tags": "untagged" }));
    wait_served(&w, "site", |config| !has_funnel(config) && config["Web"].is_object());
    w.wait_event("Ingress", &site, "Invalid");
    w.patch("Ingress", &site, json!({ "spec": { "defaultBackend": null, "rules": [{ "host": "site" }] } }));
    let no_paths =
        json!({ "TCP": { "443": { "HTTPS": true } }, "Web": { "site.tail1234.ts.net:443": { "Handlers": null } } });
    wait_served(&w, "site", |config| *config == no_paths);
    remove(&w, "Ingress", &site, "site");
    w.assert_nothing_forbidden();
}

#[test]
fn a_move_to_a_group_and_back_strands_no_proxy_and_closes_funnel_at_once() {
    let (w, name, group) = (shared(), "sa-moved", "sa-group");
    let exposed = service(w, name, json!({ "tailscale.com/expose": "true" }), json!({}));
    service(w, "sa-moved-web", json!({}), json!({}));
    let site = ingress(w, "sa-moved-web", json!({ "tailscale.com/funnel": "true" }));
    w.wait_condition("Service", &exposed, PROXY_READY, "True");
    wait_served(w, "sa-moved-web", has_funnel);
    let secret = replica(w, "sa-moved-web");

    let stopping = w.kubelet().hold(&secret, Hold::Termination);
    annotate(w, "Service", &exposed, json!({ "tailscale.com/proxy-group": group }));
    annotate(w, "Ingress", &site, json!({ "tailscale.com/proxy-group": group }));
    w.wait("Secret", &secret, |secret| !has_funnel(&secret.data_json("serve-config")));
    stopping.release();
    crate::proxy_group::ready_group(w, group, json!({ "replicas": 1 }));
    w.wait_tailnet(|tailnet| tailnet.device("default-sa-moved").is_none() && tailnet.device("sa-moved-web").is_none());
    w.wait("Service", &exposed, |service| {
        service["metadata"]["finalizers"] == json!(["tailscale.com/service-pg-finalizer"])
            && service.condition(PROXY_READY).is_null()
    });

    annotate(w, "Service", &exposed, json!({ "tailscale.com/proxy-group": null }));
    w.wait_condition("Service", &exposed, PROXY_READY, "True");
    remove(w, "Service", &exposed, "default-sa-moved");
    w.delete_and_wait("Ingress", &site);
    w.delete_and_wait("ProxyGroup", group);
}
