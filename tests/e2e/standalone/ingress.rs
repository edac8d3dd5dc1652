use serde_json::{Value, json};
use tailkeeper_sandbox::{Generation, Hold, ObjectExt};

use super::{
    addresses, annotate, assert_at_rest, has_funnel, ingress, pod_spec, remove, replica, service, variable,
    wait_address, wait_served, wait_untouched, wait_variable,
};
use crate::harness::{World, shared};
use crate::proxy_group::class;

const KIND: &str = "Ingress";

fn cluster_ip(w: &World, key: &str) -> String {
    w.get("Service", key)["spec"]["clusterIP"].text().to_owned()
}

fn handlers<'a>(config: &'a Value, name: &str) -> &'a Value {
    &config["Web"][format!("{name}.tail1234.ts.net:443")]["Handlers"]
}

#[test]
fn an_ingress_is_served_edited_and_handed_to_another_class() {
    let (w, name, key) = (shared(), "team-wiki", "default/team-wiki");
    w.apply_file("examples/ingress-standalone.yaml");
    let ports = addresses(&wait_address(w, KIND, key, name))[0]["ports"].clone();
    assert_eq!(ports, json!([{ "port": 443, "protocol": "TCP" }, { "port": 80, "protocol": "TCP" }]));
    let config = wait_served(w, name, |config| config["TCP"].is_object());
    assert_eq!(*handlers(&config, name), json!({ "/": { "Proxy": format!("http://{}:8080/", cluster_ip(w, key)) } }));
    assert!(!has_funnel(&config));
    let workload = w.wait_child("StatefulSet", name);
    assert_eq!(variable(&workload, "TS_USERSPACE"), "true");
    assert_eq!(pod_spec(&workload)["securityContext"]["runAsNonRoot"], true);
    assert!(!pod_spec(&workload).to_string().contains(r#""privileged""#));
    assert_at_rest(w, name);

    let path = |path, service, port| json!({ "path": path, "pathType": "Prefix", "backend": { "service": { "name": service, "port": port } } });
    let paths = [path("/api", "sa-api", json!({ "name": "https" })), path("/gone", "sa-gone", json!({ "number": 80 }))];
    let spec = json!({ "ipFamilies": ["IPv6"], "ports": [{ "name": "https", "port": 8443 }] });
    let api = service(w, "sa-api", json!({}), spec);
    w.patch(KIND, key, json!({ "spec": { "rules": [{ "http": { "paths": paths } }] } }));
    let config = wait_served(w, name, |config| handlers(config, name)["/api"]["Proxy"].is_string());
    assert_eq!(
        handlers(&config, name)["/api"]["Proxy"],
        format!("https+insecure://[{}]:8443/api", cluster_ip(w, &api))
    );
    assert_eq!(handlers(&config, name).get("/gone"), Some(&json!({})));
    w.wait_event(KIND, key, "InvalidIngressBackend");

    w.patch(KIND, key, json!({ "spec": { "ingressClassName": "nginx" } }));
    wait_untouched(w, KIND, key);
    w.assert_nothing_left(name, name);
}

#[test]
fn without_its_last_backend_an_ingress_fails_every_path_and_keeps_its_device() {
    let (w, name, key) = (shared(), "payment-hooks", "default/payment-hooks");
    // An Ingress that is seen before its Service gets the Event that is counted below.
    w.apply_file_in_order("examples/ingress-funnel.yaml");
    wait_address(w, KIND, key, name);
    wait_served(w, name, has_funnel);
    let device = w.tailnet().device(name).unwrap().id;

    w.delete("Service", key);
    wait_served(w, name, |config| *handlers(config, name) == json!({ "/hooks": {} }));
    w.wait(KIND, key, |ingress| addresses(ingress).is_empty());
    assert!(w.wait_event(KIND, key, "NoValidBackends")["message"].text().contains("no Service \"payment-hooks\""));
    assert_eq!(w.events(KIND, key).iter().filter(|event| event["reason"] != "NoBackends").count(), 1);

    w.apply_file("examples/ingress-funnel.yaml");
    let config = wait_served(w, name, |config| handlers(config, name)["/hooks"]["Proxy"].is_string());
    assert_eq!(handlers(&config, name)["/hooks"]["Proxy"], format!("http://{}:8080/hooks", cluster_ip(w, key)));
    wait_address(w, KIND, key, name);
    assert_eq!(w.tailnet().device(name).unwrap().id, device);

    let stopping = w.kubelet().hold(&replica(w, name), Hold::Termination);
    w.delete(KIND, key);
    w.wait("Secret", &replica(w, name), |secret| !has_funnel(&secret.data_json("serve-config")));
    stopping.release();
    w.wait_gone(KIND, key);
    w.assert_nothing_left(name, name);
}

#[test]
fn a_missing_class_holds_up_opening_funnel_but_not_closing_it() {
    let (w, name) = (shared(), "sa-held-up");
    let _no_periodic_sync = w.kubelet().hold("ts-sa-held-up-*", Hold::Sync);
    let key = ingress(w, name, json!({ "tailscale.com/funnel": "true" }));
    w.wait_event(KIND, &key, "NoValidBackends");
    assert!(w.children("Secret", name).is_empty());
    service(w, name, json!({}), json!({}));
    wait_served(w, name, has_funnel);

    annotate(w, KIND, &key, json!({ "tailscale.com/funnel": null, "tailscale.com/proxy-class": name }));
    assert!(handlers(&wait_served(w, name, |config| !has_funnel(config)), name).is_object());
    w.wait_event(KIND, &key, "ProxyClassMissing");
    annotate(w, KIND, &key, json!({ "tailscale.com/funnel": "true" }));
    w.settle(name);
    assert!(!has_funnel(&w.get("Secret", &replica(w, name)).data_json("serve-config")));

    class(w, name, json!({ "useLetsEncryptStagingEnvironment": true }));
    wait_served(w, name, has_funnel);
    wait_variable(w, name, "TS_DEBUG_ACME_DIRECTORY_URL", "https://acme-staging-v02.api.letsencrypt.org/directory");
    remove(w, KIND, &key, name);
}

#[test]
fn forwarding_cluster_traffic_takes_kernel_mode_and_a_crash_withdraws_the_address() {
    let (w, name, key) = (shared(), "token-issuer", "default/token-issuer");
    w.kubelet().set_generation("ts-token-issuer-*", Generation::Clearing);
    w.apply_file("examples/ingress-cluster-traffic.yaml");
    wait_address(w, KIND, key, name);
    let workload = wait_variable(w, name, "EXPERIMENTAL_ALLOW_PROXYING_CLUSTER_TRAFFIC_VIA_INGRESS", "true");
    assert_eq!(variable(&workload, "TS_USERSPACE"), "false");
    assert_eq!(pod_spec(&workload)["initContainers"][0]["name"], "sysctler");

    let crash = w.kubelet().hold(&replica(w, name), Hold::CrashLoop);
    w.wait_event(KIND, key, "CrashLoop");
    w.wait(KIND, key, |ingress| addresses(ingress).is_empty());
    crash.release();
    wait_address(w, KIND, key, name);

    annotate(w, KIND, key, json!({ "tailscale.com/experimental-forward-cluster-traffic-via-ingress": null }));
    assert_eq!(pod_spec(&wait_variable(w, name, "TS_USERSPACE", "true")).get("initContainers"), None);
    remove(w, KIND, key, name);
}
