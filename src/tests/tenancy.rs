//! TenantPolicies with no webhook in the way.

use serde_json::{Value, json};
use tailkeeper_api::annotations::{DELETION_POLICY, SUSPEND};
use tailkeeper_api::{ProxyGroup, TenantPolicy};
use tailkeeper_engine::Kind;
use tailkeeper_rules::tenancy::{Limited, Tally};

use super::cluster::{TestCluster, egress, exposed, group};
use crate::base::Cause;
use crate::cache::{Body, ConfigMap, ObjectExt};
use crate::kinds::service::GROUP_SERVICE_FINALIZER;
use crate::policy::tally;

const OBJECT: &str = "shop/s";

/// Its policy grants `shop` the names that start with `ok`.
fn confined() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "in", group("ingress", 1));
    cluster.apply(ProxyGroup::KIND, "out", group("egress", 1));
    cluster.apply(Kind::NAMESPACE, "shop", json!({ "metadata": { "labels": { "team": "yes" } } }));
    cluster.apply(Kind::NAMESPACE, "free", json!({}));
    let selector = json!({ "matchLabels": { "team": "yes" } });
    set(&cluster, json!({ "namespaceSelector": selector, "proxyGroups": ["*"], "standalone": true }));
    grant(&cluster, "ok*");
    cluster
}

fn set(cluster: &TestCluster, spec: Value) {
    cluster.apply(TenantPolicy::KIND, "teams", json!({ "spec": spec }));
    cluster.settle();
}

fn grant(cluster: &TestCluster, pattern: &str) {
    set(cluster, json!({ "hostnames": [pattern], "egressTargets": [pattern] }));
}

/// Each way to have something by this name served.
fn kinds(name: &str) -> [Value; 4] {
    let target = format!("{name}.tail1.ts.net");
    let mut alone = egress(&target, None);
    alone["metadata"]["annotations"]["tailscale.com/hostname"] = name.into();
    [exposed(name, None), exposed(name, Some("in")), alone, egress(&target, Some("out"))]
}

/// How many standalone proxies run, and how many entries the groups have.
fn served(cluster: &TestCluster) -> usize {
    cluster.settle();
    let entries = |name, file| {
        let map = cluster.get(Kind::CONFIG_MAP, name).unwrap().body::<ConfigMap>().unwrap();
        let config: Value = serde_json::from_slice(map.binary_data.get(file).unwrap_or(b"{}")).unwrap();
        config.as_object().unwrap().len()
    };
    cluster.names(Kind::POD).len() - 2
        + entries("in-ingress-config", "ingress-config.json")
        + entries("out-egress-config", "egress-services")
}

fn identities(cluster: &TestCluster) -> Vec<String> {
    let state = cluster.tailnet.state();
    state.devices.into_keys().chain(state.services.values().map(|it| it["addrs"].to_string())).collect()
}

fn status(cluster: &TestCluster) -> Value {
    cluster.get(TenantPolicy::KIND, "teams").unwrap().json()["status"].take()
}

#[test]
fn narrowing_reports_and_revoking_cuts_off_until_it_is_granted_again() {
    for object in kinds("ok") {
        let cluster = confined();
        cluster.apply(Kind::SERVICE, OBJECT, object.clone());
        assert_eq!((served(&cluster), status(&cluster)["violations"].take()), (1, json!(0)), "{object}");
        let before = identities(&cluster);
        grant(&cluster, "other");
        assert_eq!((served(&cluster), cluster.problem(Kind::SERVICE, OBJECT)), (1, Some(Cause::Invalid)), "{object}");
        assert!(status(&cluster)["violators"][0].as_str().unwrap().starts_with("Service shop/s: no TenantPolicy"));
        set(&cluster, json!({ "revoke": true }));
        assert_eq!((served(&cluster), cluster.problem(Kind::SERVICE, OBJECT)), (0, Some(Cause::Revoked)), "{object}");
        grant(&cluster, "ok*");
        assert_eq!((served(&cluster), identities(&cluster)), (1, before), "{object}");
        assert_eq!(
            (status(&cluster)["namespaces"].take(), status(&cluster)["violations"].take()),
            (json!(1), json!(0))
        );
    }
}

#[test]
fn an_object_that_only_seems_to_fit_does_not_escape_a_revocation() {
    let annotate = |key: &str, value| json!({ "metadata": { "annotations": { key: value } } });
    let invalid = ("tailscale.com/proxy-group", "Not A Name");
    for (key, value) in [(SUSPEND, "true"), invalid] {
        for (running, written) in kinds("ok-old").into_iter().zip(kinds("ok-new")) {
            let cluster = confined();
            cluster.apply(Kind::SERVICE, OBJECT, running.clone());
            cluster.settle();
            cluster.apply(Kind::SERVICE, OBJECT, written.clone());
            cluster.apply(Kind::SERVICE, OBJECT, annotate(key, value));
            set(&cluster, json!({ "revoke": true }));
            assert_eq!(served(&cluster), 1, "{key} {running}");
            grant(&cluster, "ok-new*");
            assert_eq!(served(&cluster), 0, "{key} {running}");
            cluster.apply(Kind::SERVICE, OBJECT, json!({ "metadata": { "annotations": { key: null } } }));
            cluster.apply(Kind::SERVICE, OBJECT, written);
            assert_eq!(served(&cluster), 1, "{key} {running}");
        }
    }
}

#[test]
fn what_is_not_granted_gets_nothing_and_neither_does_a_namespace_that_is_not_known() {
    for (name, hostname, expected) in [(OBJECT, "bad", 0), ("free/s", "bad", 1), ("new/s", "ok", 0)] {
        for object in kinds(hostname) {
            let cluster = confined();
            cluster.apply(Kind::SERVICE, name, object.clone());
            assert_eq!(served(&cluster), expected, "{name} {object}");
        }
    }
}

#[test]
fn a_forged_finalizer_neither_holds_nor_retains_a_name_that_is_not_granted() {
    for is_deleted in [false, true] {
        let cluster = confined();
        let mut forged = exposed("bank", Some("in"));
        forged["metadata"]["finalizers"] = json!([GROUP_SERVICE_FINALIZER]);
        forged["metadata"]["annotations"][DELETION_POLICY] = "Retain".into();
        cluster.apply(Kind::SERVICE, OBJECT, forged);
        is_deleted.then(|| cluster.delete(Kind::SERVICE, OBJECT));
        cluster.settle();
        cluster.apply(Kind::SERVICE, "free/s", exposed("bank", Some("in")));
        assert_eq!(served(&cluster), 1);
    }
}

#[test]
fn an_older_object_that_joins_displaces_none_and_a_lowered_limit_cuts_the_newest() {
    let cluster = confined();
    set(&cluster, json!({ "limits": { "names": 2 }, "revoke": true }));
    cluster.apply(Kind::SERVICE, "shop/old", json!({ "spec": {} }));
    let mut counts = Vec::new();
    for (name, group) in [("a", None), ("b", Some("in")), ("old", None)] {
        let created = cluster.get(Kind::SERVICE, &format!("shop/{name}")).map(|it| it.meta.creation_timestamp);
        cluster.apply(Kind::SERVICE, &format!("shop/{name}"), exposed(&format!("ok-{name}"), group));
        if let Some(created) = created {
            cluster.apply(Kind::SERVICE, "shop/old", json!({ "metadata": { "creationTimestamp": created } }));
        }
        counts.push(served(&cluster));
    }
    let is_revoked = |name| cluster.problem(Kind::SERVICE, name) == Some(Cause::Revoked);
    assert_eq!((counts, ["shop/a", "shop/b", "shop/old"].map(is_revoked)), (vec![1, 2, 2], [false, false, true]));
    cluster.delete(Kind::SERVICE, "shop/old");
    set(&cluster, json!({ "limits": { "names": 1 } }));
    assert_eq!((served(&cluster), ["shop/a", "shop/b"].map(is_revoked)), (1, [false, true]));
}

#[test]
fn a_revoked_tag_stays_revoked_until_the_tailnet_has_taken_it_off() {
    let tagged = |tag: &str| json!({ "metadata": { "annotations": { "tailscale.com/tags": tag } } });
    for mut object in [exposed("ok", None), exposed("ok", Some("in"))] {
        let cluster = confined();
        cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.insert("tag:unowned".into()));
        set(&cluster, json!({ "tags": ["tag:*"], "revoke": true }));
        json_patch::merge(&mut object, &tagged("tag:admin"));
        cluster.apply(Kind::SERVICE, OBJECT, object.clone());
        cluster.settle();
        cluster.apply(Kind::SERVICE, OBJECT, tagged("tag:unowned"));
        set(&cluster, json!({ "tags": ["tag:unowned", "tag:shop"] }));
        assert_eq!((served(&cluster), status(&cluster)["violations"].take()), (0, json!(1)), "{object}");
        cluster.apply(Kind::SERVICE, OBJECT, tagged("tag:shop"));
        assert_eq!((served(&cluster), status(&cluster)["violations"].take()), (1, json!(0)), "{object}");
    }
}

#[test]
fn what_is_refused_uses_up_no_limit() {
    let cluster = confined();
    set(&cluster, json!({ "limits": { "names": 1 } }));
    cluster.apply(Kind::SERVICE, "shop/refused", exposed("bad", None));
    cluster.apply(Kind::SERVICE, OBJECT, exposed("ok", None));
    assert_eq!(served(&cluster), 1);
}

#[test]
fn a_suspended_object_is_listed_while_it_is_served_whatever_its_spec_says() {
    let cluster = confined();
    cluster.apply(Kind::SERVICE, OBJECT, exposed("ok", None));
    cluster.settle();
    let annotations = json!({ SUSPEND: "true", "tailscale.com/expose": null, "tailscale.com/hostname": null });
    cluster.apply(Kind::SERVICE, OBJECT, json!({ "metadata": { "annotations": annotations } }));
    let hidden = (served(&cluster), cluster.get(Kind::SERVICE, OBJECT).unwrap());
    assert!(hidden.0 == 1 && cluster.cache.read(|view| crate::status::is_listed(view, &hidden.1)));
}

#[test]
fn a_full_namespace_is_judged_by_its_tally_and_only_the_one_too_many_is_refused() {
    let cluster = confined();
    set(&cluster, json!({ "limits": { "names": 2, "egressPorts": 3 } }));
    let [_, on_group, alone, to_group] = kinds("ok");
    for (name, mut object) in [("named", on_group), ("alone", alone), ("a", to_group.clone()), ("b", to_group.clone())]
    {
        object["metadata"]["annotations"]["tailscale.com/hostname"] = format!("ok-{name}").into();
        cluster.apply(Kind::SERVICE, &format!("shop/{name}"), object);
    }
    cluster.apply(Kind::SERVICE, "free/other", to_group.clone());
    assert_eq!(served(&cluster), 5);
    cluster.apply(Kind::SERVICE, "shop/late", to_group);
    assert_eq!((served(&cluster), cluster.problem(Kind::SERVICE, "shop/late")), (5, Some(Cause::Invalid)));

    let tally = |name, limited| {
        let resource = cluster.get(Kind::SERVICE, name).unwrap().resource().unwrap();
        let Tally { own_served, others_served, others_asked } =
            cluster.cache.read(|it| tally::of(it, &resource, limited));
        [own_served, others_served, others_asked]
    };
    assert_eq!(tally("shop/a", Limited::EgressPorts), [1, 2, 3]);
    assert_eq!(tally("shop/late", Limited::EgressPorts), [0, 3, 3]);
    assert_eq!(tally("shop/named", Limited::Names), [1, 1, 1]);
    cluster.delete(Kind::SERVICE, "shop/b");
    assert_eq!((served(&cluster), tally("shop/late", Limited::EgressPorts)), (5, [1, 2, 2]));
}

#[test]
fn a_name_that_fits_two_namespaces_is_the_longer_ones() {
    let cluster = confined();
    grant(&cluster, "{namespace}-*");
    cluster.apply(Kind::NAMESPACE, "shop-eu", json!({ "metadata": { "labels": { "team": "yes" } } }));
    for (object, hostname, expected) in
        [("shop/a", "shop-eu-pay", 0), ("shop-eu/b", "shop-eu-pay", 1), ("shop/c", "shop-europe", 2)]
    {
        cluster.apply(Kind::SERVICE, object, exposed(hostname, None));
        assert_eq!(served(&cluster), expected, "{object}");
    }
}
