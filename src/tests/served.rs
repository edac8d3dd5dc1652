//! TenantPolicies judge what is served, whatever a tenant writes on its objects.

use serde_json::{Value, json};
use tailkeeper_api::annotations::{DELETION_POLICY, DEVICES, SUSPEND, TAGS, TAILSCALE_SERVICES};
use tailkeeper_api::gateway::{CONTROLLER, Gateway, GatewayClass, HttpRoute};
use tailkeeper_api::{ProxyGroup, TenantPolicy};
use tailkeeper_engine::Kind;

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use crate::base::Cause;
use crate::cache::{Body, ConfigMap, ObjectExt, Secret};
use crate::kinds::service::GROUP_SERVICE_FINALIZER;

const OBJECT: &str = "red/s";
const GATEWAY: &str = "blue/gw";
const ROUTE: &str = "red/r";
const PROD: &str = "tag:prod";
/// The policy grants it, and the tailnet refuses it.
const UNOWNED: &str = "tag:unowned";

/// A policy grants `red` nearly everything, and none selects `blue`.
fn confined() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.insert(UNOWNED.into()));
    cluster.apply(ProxyGroup::KIND, "in", group("ingress", 1));
    cluster.apply(GatewayClass::KIND, "ours", json!({ "spec": { "controllerName": CONTROLLER } }));
    cluster.apply(Kind::NAMESPACE, "red", json!({ "metadata": { "labels": { "team": "yes" } } }));
    cluster.apply(Kind::NAMESPACE, "blue", json!({}));
    cluster.apply(Kind::SERVICE, "red/web", json!({ "spec": { "clusterIP": "10.96.0.1", "ports": [{ "port": 80 }] } }));
    let grants = json!({
        "namespaceSelector": { "matchLabels": { "team": "yes" } }, "hostnames": ["red*"], "tags": ["tag:*"],
        "proxyGroups": ["*"], "egressTargets": ["*"], "standalone": true, "funnel": true,
    });
    set(&cluster, grants);
    cluster
}

fn set(cluster: &TestCluster, spec: Value) {
    cluster.apply(TenantPolicy::KIND, "teams", json!({ "spec": spec }));
    cluster.settle();
}

fn revoke_prod(cluster: &TestCluster) {
    set(cluster, json!({ "tags": [UNOWNED, "tag:red"], "revoke": true }));
}

fn violations(cluster: &TestCluster) -> Value {
    cluster.get(TenantPolicy::KIND, "teams").unwrap().json()["status"]["violations"].take()
}

fn annotated(mut object: Value, annotations: Value) -> Value {
    for (key, value) in annotations.as_object().unwrap() {
        object["metadata"]["annotations"][key] = value.clone();
    }
    object
}

fn with_finalizer(mut object: Value, finalizer: &str) -> Value {
    object["metadata"]["finalizers"] = json!([finalizer]);
    object
}

fn put(cluster: &TestCluster, kind: Kind, name: &str, fields: Value) {
    cluster.apply(kind, name, fields);
    cluster.settle();
}

fn annotate(cluster: &TestCluster, annotations: Value) {
    put(cluster, Kind::SERVICE, OBJECT, json!({ "metadata": { "annotations": annotations } }));
}

fn remove(cluster: &TestCluster, kind: Kind, name: &str) {
    cluster.delete(kind, name);
    cluster.settle();
}

fn group_config(cluster: &TestCluster) -> String {
    let config = cluster.get(Kind::CONFIG_MAP, "in-ingress-config").unwrap().body::<ConfigMap>().unwrap();
    ["serve-config.json", "ingress-config.json"].map(|file| config.binary_data.text(file).unwrap_or_default()).concat()
}

fn own_pod(cluster: &TestCluster) -> Option<String> {
    cluster.names(Kind::POD).into_iter().find(|pod| pod.starts_with("ts-"))
}

/// The tags that the name `red` is served with, by a group or by a proxy of its own.
fn served_tags(cluster: &TestCluster) -> Value {
    let tailnet = cluster.tailnet.state();
    if group_config(cluster).contains("svc:red") {
        return tailnet.services["svc:red"]["tags"].clone();
    }
    if own_pod(cluster).is_some() {
        return json!(tailnet.devices.values().find(|device| device.name.starts_with("red.")).unwrap().tags);
    }
    Value::Null
}

fn message(cluster: &TestCluster, kind: Kind, name: &str) -> String {
    crate::records::health::problem(&cluster.get(kind, name).unwrap()).unwrap().to_string()
}

/// Leaves the Service as the official operator would have, with this tag on the tailnet, and starts a new leader.
fn hand_over(cluster: &TestCluster, tag: &str) {
    cluster.tailnet.edit(|tailnet| {
        for service in tailnet.services.values_mut() {
            service["tags"] = json!([tag]);
        }
        for device in tailnet.devices.values_mut().filter(|device| device.name.starts_with("red.")) {
            device.tags = vec![tag.into()];
        }
    });
    let records = json!({ DEVICES: null, TAILSCALE_SERVICES: null });
    cluster.apply(Kind::SERVICE, OBJECT, json!({ "metadata": { "annotations": records } }));
    for name in cluster.names(Kind::CONFIG_MAP).iter().filter(|name| name.starts_with("tailkeeper-name-")) {
        cluster.delete(Kind::CONFIG_MAP, name);
    }
    if let Some(pod) = own_pod(cluster) {
        cluster.apply(Kind::SECRET, &pod, json!({ "metadata": { "annotations": { "tailkeeper.dev/parent": null } } }));
    }
}

fn restart(cluster: &TestCluster) {
    cluster.restart();
    cluster.settle();
}

#[test]
fn a_finalizer_or_a_copied_record_does_not_keep_the_tags_of_a_retained_name() {
    let copied = json!({ TAILSCALE_SERVICES: json!({ "uid": "other", "inheritedTags": ["tag:k8s"] }).to_string() });
    for annotations in [json!({}), copied] {
        let cluster = confined();
        let first = annotated(exposed("red", Some("in")), json!({ TAGS: PROD, DELETION_POLICY: "Retain" }));
        put(&cluster, Kind::SERVICE, OBJECT, first);
        revoke_prod(&cluster);
        remove(&cluster, Kind::SERVICE, OBJECT);
        let second = with_finalizer(annotated(exposed("red", Some("in")), annotations), GROUP_SERVICE_FINALIZER);
        put(&cluster, Kind::SERVICE, OBJECT, second);
        assert_eq!((served_tags(&cluster), violations(&cluster)), (json!(["tag:k8s"]), json!(0)));
    }
}

#[test]
fn what_is_taken_back_is_not_served_until_its_revoked_tag_is_off() {
    for group in [None, Some("in")] {
        for is_edited_first in [false, true] {
            let cluster = confined();
            let first = annotated(exposed("red", group), json!({ TAGS: PROD, DELETION_POLICY: "Retain" }));
            put(&cluster, Kind::SERVICE, OBJECT, first);
            revoke_prod(&cluster);
            if is_edited_first {
                annotate(&cluster, json!({ TAGS: UNOWNED }));
            }
            remove(&cluster, Kind::SERVICE, OBJECT);

            cluster.apply(Kind::SERVICE, OBJECT, annotated(exposed("red", group), json!({ TAGS: UNOWNED })));
            while cluster.step() || cluster.run_pods() {
                assert_eq!(served_tags(&cluster), Value::Null, "{group:?} {is_edited_first}");
            }
            restart(&cluster);
            assert_eq!((served_tags(&cluster), violations(&cluster)), (Value::Null, json!(1)), "{group:?}");

            cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.clear());
            restart(&cluster);
            assert_eq!((served_tags(&cluster), violations(&cluster)), (json!([UNOWNED]), json!(0)), "{group:?}");
        }
    }
}

#[test]
fn tags_that_were_taken_over_are_kept_and_judged() {
    for group in [None, Some("in")] {
        let cluster = confined();
        put(&cluster, Kind::SERVICE, OBJECT, exposed("red", group));
        cluster.set_endpoint(OBJECT, true);
        set(&cluster, json!({ "tags": ["tag:red"] }));
        hand_over(&cluster, PROD);
        restart(&cluster);
        assert_eq!((served_tags(&cluster), violations(&cluster)), (json!([PROD]), json!(1)), "{group:?}");
        assert_eq!(cluster.problem(Kind::SERVICE, OBJECT), Some(Cause::Invalid), "{group:?}");

        revoke_prod(&cluster);
        restart(&cluster);
        assert_eq!(served_tags(&cluster), Value::Null, "{group:?}");
        annotate(&cluster, json!({ TAGS: "tag:red" }));
        assert_eq!((served_tags(&cluster), violations(&cluster)), (json!(["tag:red"]), json!(0)), "{group:?}");
    }
}

#[test]
fn an_old_record_that_is_put_back_hides_no_tag() {
    for (group, key) in [(None, DEVICES), (Some("in"), TAILSCALE_SERVICES)] {
        let cluster = confined();
        put(&cluster, Kind::SERVICE, OBJECT, exposed("red", group));
        hand_over(&cluster, "tag:k8s");
        restart(&cluster);
        let old = cluster.get(Kind::SERVICE, OBJECT).unwrap().meta.annotation(key).unwrap().to_owned();
        annotate(&cluster, json!({ TAGS: PROD }));
        revoke_prod(&cluster);
        cluster.apply(Kind::SERVICE, OBJECT, json!({ "metadata": { "annotations": { TAGS: null, key: old } } }));
        restart(&cluster);
        assert_eq!((served_tags(&cluster), violations(&cluster)), (json!(["tag:k8s"]), json!(0)), "{group:?}");
    }
}

#[test]
fn a_device_has_the_tags_of_the_key_that_it_logged_in_with() {
    for annotations in [json!({}), json!({ SUSPEND: "true" })] {
        let cluster = confined();
        for tag in [PROD, UNOWNED] {
            cluster.apply(Kind::SERVICE, OBJECT, annotated(exposed("red", None), json!({ TAGS: tag })));
            cluster.drain();
        }
        annotate(&cluster, annotations);
        revoke_prod(&cluster);
        assert_eq!((served_tags(&cluster), violations(&cluster)), (Value::Null, json!(1)));
    }
}

#[test]
fn what_is_suspended_since_before_the_take_over_can_be_revoked() {
    for group in [None, Some("in")] {
        let cluster = confined();
        put(&cluster, Kind::SERVICE, OBJECT, exposed("red", group));
        let hostname = if group.is_some() { "red" } else { "other" };
        annotate(&cluster, json!({ SUSPEND: "true", "tailscale.com/hostname": hostname }));
        hand_over(&cluster, "tag:k8s");
        restart(&cluster);
        set(&cluster, json!({ "hostnames": ["other"], "revoke": true }));
        assert_eq!((served_tags(&cluster), violations(&cluster)), (Value::Null, json!(1)), "{group:?}");
    }
}

fn gateway(class: &str, hostname: &str) -> Value {
    let listener =
        json!({ "name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": { "namespaces": { "from": "All" } } });
    json!({
        "metadata": { "annotations": { "tailscale.com/proxy-group": "in", "tailscale.com/hostname": hostname } },
        "spec": { "gatewayClassName": class, "listeners": [listener] },
    })
}

#[test]
fn a_gateway_of_no_class_reserves_no_name() {
    for record in [Value::Null, json!("{}")] {
        let cluster = confined();
        let annotations = json!({ DELETION_POLICY: "Retain", TAILSCALE_SERVICES: record });
        let forged =
            with_finalizer(annotated(gateway("none", "blue"), annotations), "tailkeeper.dev/gateway-finalizer");
        cluster.apply(Gateway::KIND, "red/gw", forged);
        let forged = cluster.get(Gateway::KIND, "red/gw").unwrap();
        assert!(!cluster.cache.read(|view| forged.is_ours(view)));
        remove(&cluster, Gateway::KIND, "red/gw");
        put(&cluster, Gateway::KIND, GATEWAY, gateway("ours", "blue"));
        assert_eq!(cluster.problem(Gateway::KIND, GATEWAY), None);
    }
}

#[test]
fn a_gateway_that_has_lost_its_class_and_record_is_still_judged() {
    let cluster = confined();
    put(&cluster, Gateway::KIND, "red/gw", gateway("ours", "red"));
    let edit = json!({ "spec": { "gatewayClassName": "none" } });
    put(&cluster, Gateway::KIND, "red/gw", annotated(edit, json!({ TAILSCALE_SERVICES: null })));
    assert_eq!(served_tags(&cluster), json!(["tag:k8s"]));
    set(&cluster, json!({ "hostnames": [], "revoke": true }));
    assert_eq!((served_tags(&cluster), violations(&cluster)), (Value::Null, json!(1)));
}

#[test]
fn a_finalizer_neither_takes_nor_deletes_a_name_that_is_not_granted() {
    let forged = with_finalizer(exposed("blue", Some("in")), GROUP_SERVICE_FINALIZER);
    for loses_finalizer in [false, true] {
        let cluster = confined();
        put(&cluster, Kind::SERVICE, "blue/s", exposed("blue", Some("in")));
        let left_behind = cluster.tailnet.state().services;
        cluster.apply(Kind::SERVICE, OBJECT, forged.clone());
        if loses_finalizer {
            cluster.apply(Kind::SERVICE, "blue/s", json!({ "metadata": { "finalizers": null } }));
        }
        remove(&cluster, Kind::SERVICE, "blue/s");
        assert!(!group_config(&cluster).contains("svc:blue"), "{loses_finalizer}");
        remove(&cluster, Kind::SERVICE, OBJECT);

        cluster.tailnet.edit(|tailnet| tailnet.services = left_behind.clone());
        cluster.apply(Kind::SERVICE, OBJECT, forged.clone());
        remove(&cluster, Kind::SERVICE, OBJECT);
        assert_eq!(cluster.tailnet.state().services, left_behind);
        assert!(cluster.get(Kind::SERVICE, OBJECT).is_none());
    }
}

#[test]
fn at_a_take_over_an_older_object_with_a_forged_finalizer_does_not_get_a_name_that_it_is_not_granted() {
    let cluster = confined();
    put(&cluster, Kind::SERVICE, OBJECT, exposed("red", Some("in")));
    put(&cluster, Kind::SERVICE, "blue/s", exposed("blue", Some("in")));
    hand_over(&cluster, "tag:k8s");
    let records = json!({ DEVICES: null, TAILSCALE_SERVICES: null });
    cluster.apply(Kind::SERVICE, "blue/s", json!({ "metadata": { "annotations": records } }));
    cluster.apply(Kind::SERVICE, OBJECT, exposed("blue", Some("in")));
    restart(&cluster);

    let record =
        |name| cluster.get(Kind::SERVICE, name).unwrap().meta.annotation(TAILSCALE_SERVICES).map(str::to_owned);
    assert!(record("blue/s").is_some_and(|record| record.contains("blue")));
    assert!(!record(OBJECT).is_some_and(|record| record.contains("blue")));
}

#[test]
fn a_name_that_passes_to_a_tenant_is_not_served_while_it_has_its_former_holders_tag() {
    let cluster = confined();
    set(&cluster, json!({ "tags": [UNOWNED] }));
    put(&cluster, Kind::SERVICE, "blue/s", annotated(exposed("red", Some("in")), json!({ TAGS: "tag:prod" })));
    let mut heir = annotated(exposed("red", Some("in")), json!({ TAGS: UNOWNED }));
    heir["spec"]["clusterIP"] = "10.96.7.7".into();
    heir["spec"]["clusterIPs"] = json!(["10.96.7.7"]);
    put(&cluster, Kind::SERVICE, OBJECT, heir);

    remove(&cluster, Kind::SERVICE, "blue/s");
    assert!(!group_config(&cluster).contains("10.96.7.7"));
    restart(&cluster);
    assert!(!group_config(&cluster).contains("10.96.7.7"));

    cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.clear());
    restart(&cluster);
    assert!(group_config(&cluster).contains("10.96.7.7"));
    assert_eq!(served_tags(&cluster), json!([UNOWNED]));
}

#[test]
fn a_retained_name_that_is_no_longer_granted_is_a_violation() {
    for group in [None, Some("in")] {
        let cluster = confined();
        put(&cluster, Kind::SERVICE, OBJECT, annotated(exposed("red", group), json!({ DELETION_POLICY: "Retain" })));
        remove(&cluster, Kind::SERVICE, OBJECT);
        assert_eq!(violations(&cluster), 0);
        set(&cluster, json!({ "hostnames": [] }));
        assert_eq!(violations(&cluster), 1, "{group:?}");
    }
}

fn route() -> Value {
    let rule = json!({ "backendRefs": [{ "name": "web", "port": 80 }] });
    json!({ "spec": { "parentRefs": [{ "name": "gw", "namespace": "blue" }], "rules": [rule] } })
}

fn is_route_served(cluster: &TestCluster) -> bool {
    group_config(cluster).contains("10.96.0.1")
}

#[test]
fn a_route_is_judged_by_the_group_that_serves_its_gateway() {
    let cluster = confined();
    put(&cluster, Gateway::KIND, GATEWAY, gateway("ours", "blue"));
    put(&cluster, HttpRoute::KIND, ROUTE, route());
    assert!(is_route_served(&cluster));
    set(&cluster, json!({ "proxyGroups": ["open"], "revoke": true }));
    put(&cluster, Gateway::KIND, GATEWAY, annotated(json!({}), json!({ "tailscale.com/proxy-group": "open" })));
    assert_eq!((is_route_served(&cluster), violations(&cluster)), (false, json!(1)));
    put(&cluster, ProxyGroup::KIND, "open", group("ingress", 1));
    assert_eq!(
        (cluster.problem(HttpRoute::KIND, ROUTE) == Some(Cause::Revoked), violations(&cluster)),
        (false, json!(0))
    );
}

#[test]
fn a_routes_status_does_not_prove_that_it_was_accepted() {
    let cluster = confined();
    set(&cluster, json!({ "proxyGroups": [] }));
    put(&cluster, Gateway::KIND, GATEWAY, gateway("ours", "blue"));
    let mut forged = route();
    let accepted = json!({ "type": "Accepted", "status": "True" });
    let parent = forged["spec"]["parentRefs"][0].clone();
    forged["status"] =
        json!({ "parents": [{ "parentRef": parent, "controllerName": CONTROLLER, "conditions": [accepted] }] });
    put(&cluster, HttpRoute::KIND, ROUTE, forged);
    assert!(!is_route_served(&cluster));
}

#[test]
fn a_pod_that_cannot_stop_has_its_config_closed_and_is_not_reported_as_cut_off() {
    let by_name = (json!({ "hostnames": [] }), json!({}));
    let while_suspended = (json!({ "hostnames": [] }), json!({ SUSPEND: "true" }));
    let by_former_tag = (json!({ "tags": [UNOWNED] }), json!({ TAGS: UNOWNED }));
    for (grants, edit) in [by_name, while_suspended, by_former_tag] {
        let cluster = confined();
        let public = annotated(ingress("red", None), json!({ "tailscale.com/funnel": "true", TAGS: PROD }));
        put(&cluster, Kind::INGRESS, OBJECT, public);
        put(&cluster, Kind::INGRESS, OBJECT, annotated(json!({}), edit));
        set(&cluster, grants);
        let pod = own_pod(&cluster).unwrap();

        cluster.apply(TenantPolicy::KIND, "teams", json!({ "spec": { "revoke": true } }));
        cluster.drain();
        let secret = cluster.get(Kind::SECRET, &pod).unwrap().body::<Secret>().unwrap();
        assert_eq!(secret.data.text("serve-config"), Some("{}"));
        assert_eq!(cluster.problem(Kind::INGRESS, OBJECT), Some(Cause::Invalid));
        assert!(message(&cluster, Kind::INGRESS, OBJECT).contains(&format!("Pod {pod} has yet to stop")));

        cluster.apply(Kind::POD, &pod, json!({ "status": { "conditions": [{ "type": "Ready", "status": "False" }] } }));
        cluster.drain();
        assert_eq!(cluster.problem(Kind::INGRESS, OBJECT), Some(Cause::NodeLost));
        cluster.settle();
        assert_eq!(cluster.problem(Kind::INGRESS, OBJECT), Some(Cause::Revoked));
    }
}

#[test]
fn what_a_group_may_still_serve_is_not_reported_as_cut_off() {
    let cluster = confined();
    cluster.set_endpoint(OBJECT, true);
    put(&cluster, Kind::SERVICE, OBJECT, exposed("red", Some("in")));
    cluster.apply(TenantPolicy::KIND, "teams", json!({ "spec": { "hostnames": [], "revoke": true } }));
    assert_eq!(cluster.problem(Kind::SERVICE, OBJECT), Some(Cause::Invalid));
    cluster.drain();
    assert!(message(&cluster, Kind::SERVICE, OBJECT).contains("still advertises svc:red"));
    cluster.settle();
    assert_eq!(cluster.problem(Kind::SERVICE, OBJECT), Some(Cause::Revoked));

    put(&cluster, ProxyGroup::KIND, "out", group("egress", 1));
    put(&cluster, Kind::SERVICE, "red/db", egress("db.tail1.ts.net", Some("out")));
    put(&cluster, ProxyGroup::KIND, "out", annotated(json!({}), json!({ SUSPEND: "true" })));
    set(&cluster, json!({ "egressTargets": [] }));
    assert!(message(&cluster, Kind::SERVICE, "red/db").contains("may still be served"));
    cluster.write_files("out-0", &[("egress-services", json!({ "services": { "red-db": {} } }).to_string())]);
    put(&cluster, ProxyGroup::KIND, "out", annotated(json!({}), json!({ SUSPEND: null })));
    assert!(message(&cluster, Kind::SERVICE, "red/db").contains("still forwards"));
    cluster.write_files("out-0", &[("egress-services", "{}")]);
    cluster.settle();
    assert_eq!(cluster.problem(Kind::SERVICE, "red/db"), Some(Cause::Revoked));
}
