//! The kube-apiserver ProxyGroup.

use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::{domain, owners, plant, roll, tailscale_service, wait_released};
use crate::harness::{World, shared, shared_ipv4, shared_ipv6};
use crate::proxy_group::{KIND as GROUP, READY, group};

const API_VALID: &str = "KubeAPIServerProxyValid";
const API_CONFIGURED: &str = "KubeAPIServerProxyConfigured";

pub fn api_server(w: &World, name: &str, hostname: &str) {
    let settings = json!({ "mode": "noauth", "hostname": hostname });
    group(w, name, json!({ "type": "kube-apiserver", "replicas": 1, "kubeAPIServer": settings }));
}

fn row(group: &Value, condition: &str) -> [String; 3] {
    ["status", "reason", "message"].map(|field| group.condition(condition)[field].text().to_owned())
}

fn create_restart_rename_and_delete(w: &World) {
    let name = "api-proxies";
    let unissued = w.kubelet().hold("api-proxies-0", Hold::Certificate);
    w.apply_file("examples/api-server-proxy.yaml");
    let stored = |ordinal| w.get("Secret", &format!("{name}-{ordinal}-config")).data_json("config.hujson");
    w.wait("Secret", "api-proxies-1-config", |secret| {
        secret.data_json("config.hujson")["APIServerProxy"]["ServiceName"] == "svc:my-cluster"
    });
    let waiting = w.wait_message(GROUP, name, READY, "advertise");
    assert_eq!(row(&waiting, READY)[..2], ["False", "ProxyGroupCreating"]);
    assert_eq!(
        row(&waiting, API_CONFIGURED),
        ["False", "KubeAPIServerProxyNoBackends", "0/2 proxy backends ready and advertising"]
    );
    assert!(waiting["status"]["url"].is_null() && stored(0)["AdvertiseServices"].is_null());
    crate::proxy_group::causes::expect_cause(w, GROUP, name, "CertificatePending", "logs api-proxies-0");

    unissued.release();
    w.wait_message(GROUP, name, API_CONFIGURED, "2/2");
    let ready = w.wait_condition(GROUP, name, "Ready", "True");
    let url = format!("https://{}", domain("my-cluster"));
    assert_eq!((ready["status"]["url"].text(), &*row(&ready, READY)[0]), (&*url, "True"));
    assert_eq!(row(&ready, API_VALID), ["True", API_VALID, API_VALID]);
    assert_eq!(row(&ready, API_CONFIGURED)[..2], ["True", API_CONFIGURED]);
    assert!(ready["metadata"]["finalizers"].items().contains(&json!("tailscale.com/kube-apiserver-finalizer")));
    let owner = &owners(&tailscale_service(w, "my-cluster"))[0];
    assert_eq!(owner["resource"], json!({ "kind": GROUP, "name": name, "uid": ready.uid() }));
    assert_eq!([0, 1].map(|ordinal| stored(ordinal)["APIServerProxy"]["IssueCerts"] == true), [true, false]);

    roll(w, name, &["my-cluster"], || {
        assert_eq!(w.wait_message(GROUP, name, API_CONFIGURED, "1/2")["status"]["url"], url)
    });

    w.patch(GROUP, name, json!({ "spec": { "kubeAPIServer": { "hostname": "our-cluster" } } }));
    w.wait(GROUP, name, |group| group["status"]["url"] == format!("https://{}", domain("our-cluster")));
    wait_released(w, "my-cluster");

    w.delete_and_wait(GROUP, name);
    wait_released(w, "our-cluster");
    w.assert_nothing_left(name, name);
    w.assert_nothing_forbidden();
}

#[test]
fn on_ipv4() {
    create_restart_rename_and_delete(shared_ipv4());
}

#[test]
fn on_ipv6() {
    create_restart_rename_and_delete(shared_ipv6());
}

#[test]
fn on_dual_stack() {
    create_restart_rename_and_delete(shared());
}

#[test]
fn a_name_that_another_cluster_uses_is_refused_and_left_alone() {
    let w = shared();
    let theirs = plant(w, "their-api", json!([{ "operatorID": "nOther" }]));
    api_server(w, "api-rival", "their-api");
    let refused = w.wait_reason(GROUP, "api-rival", API_VALID, "KubeAPIServerProxyInvalid");
    assert_eq!(row(&refused, READY)[..2], ["False", "ProxyGroupInvalid"]);
    crate::proxy_group::causes::expect_cause(w, GROUP, "api-rival", "TailscaleServiceTaken", "another cluster");
    w.wait_event(GROUP, "api-rival", "InvalidTailscaleService");

    api_server(w, "api-rival", "own-api");
    w.wait_condition(GROUP, "api-rival", API_VALID, "True");
    w.wait_condition(GROUP, "api-rival", READY, "True");
    w.delete_and_wait(GROUP, "api-rival");
    assert_eq!(tailscale_service(w, "their-api"), theirs);
}
