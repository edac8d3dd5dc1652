//! What becomes of the broad Roles that proxies come with. The end-to-end tests ask a real API server.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, exposed, group};
use crate::cache::Body;
use crate::records::template::ANNOTATION as TEMPLATE;

const INHERITED: &str = "tailkeeper-inherited-proxies";

fn rules(cluster: &TestCluster, role: &str) -> Value {
    cluster.get(Kind::ROLE, role).map(|role| role.json()["rules"].take()).unwrap_or_default()
}

fn rule(resources: &[&str], verbs: &[&str]) -> Value {
    json!({ "apiGroups": [""], "resources": resources, "verbs": verbs })
}

/// A standalone proxy and a group, with the account and the Roles that the official operator gives them.
fn taken_over(hold: Value) -> (TestCluster, String) {
    let cluster = TestCluster::new();
    cluster.apply(Kind::SERVICE, "shop/s", exposed("x", None));
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 2));
    cluster.settle();
    let workload = cluster.names(Kind::STATEFUL_SET).into_iter().find(|name| name != "pg").unwrap();
    let metadata = json!({ "annotations": { TEMPLATE: null } });
    let spec = json!({ "template": { "spec": { "serviceAccountName": "proxies" } } });
    cluster.apply(Kind::STATEFUL_SET, &workload, json!({ "metadata": metadata, "spec": spec }));
    cluster.apply(Kind::ROLE, "proxies", json!({ "rules": [rule(&["secrets", "events"], &["get", "create"])] }));
    let mut of_group = rules(&cluster, "pg");
    of_group.as_array_mut().unwrap().push(rule(&["secrets"], &["list", "watch"]));
    cluster.apply(Kind::ROLE, "pg", json!({ "rules": of_group }));
    cluster.apply(Kind::SERVICE, "shop/s", hold.clone());
    cluster.apply(ProxyGroup::KIND, "pg", hold);
    (cluster, workload)
}

#[test]
fn every_right_on_secrets_becomes_one_by_name_whatever_holds_the_parent() {
    let annotated = |key: &str, value: &str| json!({ "metadata": { "annotations": { key: value } } });
    for hold in [json!({}), annotated(SUSPEND, "true"), annotated("tailscale.com/proxy-class", "absent")] {
        let (cluster, workload) = taken_over(hold.clone());
        let pods = || Vec::from_iter(cluster.all(Kind::POD).iter().map(|pod| pod.meta.uid.clone()));
        let before = pods();
        // No step leaves the proxy without its state.
        while cluster.step() {
            let is_granted = |role| rules(&cluster, role).to_string().contains("secrets");
            assert!(is_granted("proxies") || is_granted(INHERITED), "{hold}");
        }
        assert_eq!(rules(&cluster, "proxies"), json!([rule(&["events"], &["get", "create"])]), "{hold}");
        assert_eq!(rules(&cluster, INHERITED)[0]["resourceNames"], json!([format!("{workload}-0")]), "{hold}");
        let of_group = rules(&cluster, "pg");
        let on_secrets =
            Vec::from_iter(of_group.as_array().unwrap().iter().filter(|it| it["resources"][0] == "secrets"));
        assert!(!on_secrets.is_empty() && on_secrets.iter().all(|it| it["resourceNames"][0].is_string()), "{of_group}");
        assert_eq!(pods(), before);
    }
}

#[test]
fn the_grant_to_the_shared_account_goes_with_its_last_proxy() {
    let (cluster, _) = taken_over(json!({}));
    cluster.settle();
    assert!(cluster.get(Kind::ROLE_BINDING, INHERITED).is_some());
    cluster.delete(Kind::SERVICE, "shop/s");
    cluster.settle();
    assert!(cluster.get(Kind::ROLE, INHERITED).is_none() && cluster.get(Kind::ROLE_BINDING, INHERITED).is_none());
}

#[test]
fn the_webhooks_ca_is_replaced_once_and_only_if_proxies_could_read_it() {
    const CA: &str = "tailkeeper-ca";
    let (cluster, _) = taken_over(json!({}));
    cluster.write_files(CA, &[("ca.key", "read by all")]);
    cluster.settle();
    assert!(cluster.get(Kind::SECRET, CA).is_none());
    cluster.write_files(CA, &[("ca.key", "new")]);
    cluster.restart();
    assert!(cluster.get(Kind::SECRET, CA).is_some());
}
