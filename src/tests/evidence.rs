//! No identity goes, or changes, on the word of a proxy or of a reset setting.

use serde_json::json;
use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::TAGS;
use tailkeeper_engine::{Kind, Name};

use super::cluster::{TestCluster, exposed, group, ingress};
use crate::apply::confirmation::unedited;
use crate::apply::{Pass, Step};
use crate::base::{Cause, Settings, Subject};
use crate::cache::Body;

/// Has the only proxy claim a device, as its Pod could.
fn claim(cluster: &TestCluster, device: &str) {
    let profile = json!({ "Config": { "NodeID": device } }).to_string();
    cluster.write_files(&cluster.names(Kind::POD)[0], &[("device_id", device), ("profile-1", &profile)]);
    cluster.settle();
}

#[test]
fn a_proxy_that_names_anothers_device_cannot_have_it_deleted_retagged_or_renamed() {
    let edits: [fn(&TestCluster); 4] = [
        |it| claim(it, "nAnotherCNTRL"),
        |it| it.apply(Kind::SERVICE, "shop/s", json!({ "metadata": { "annotations": { TAGS: "tag:mine" } } })),
        |it| it.apply(Kind::SERVICE, "shop/s", exposed("y", None)),
        |it| it.delete(Kind::SERVICE, "shop/s"),
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        let cluster = TestCluster::new();
        let victim = cluster.tailnet.edit(|tailnet| tailnet.add_device("x-1", &["tag:k8s".into()]));
        cluster.give_machine_key(&victim.id);
        cluster.apply(Kind::SERVICE, "shop/s", exposed("x", None));
        cluster.settle();
        claim(&cluster, &victim.id);
        edit(&cluster);
        cluster.settle();
        cluster.restart();
        let found = cluster.tailnet.state().devices.remove(&victim.id);
        assert_eq!(found.map(|it| (it.name, it.tags)), Some((victim.name, victim.tags)), "edit {index}");
    }
}

#[test]
fn a_false_claim_does_not_keep_a_neighbours_device_on_the_tailnet() {
    let cluster = TestCluster::new();
    for (name, hostname) in [("a/a", "liar"), ("b/b", "neighbour")] {
        cluster.apply(Kind::SERVICE, name, exposed(hostname, None));
    }
    cluster.settle();
    claim(&cluster, &cluster.tailnet.device("neighbour").unwrap().id);
    assert!(cluster.tailnet.device("neighbour").is_some());
    cluster.delete(Kind::SERVICE, "b/b");
    cluster.settle();
    assert!(cluster.tailnet.device("neighbour").is_none());
}

#[test]
fn a_changed_setting_holds_what_it_no_longer_selects_until_its_user_edits_it() {
    let mut settings = Settings::default();
    settings.rules.default_load_balancer = true;
    let cluster = TestCluster::under(settings);
    cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
    let mut balancer = exposed("web", None);
    balancer["metadata"]["annotations"]["tailscale.com/expose"].take();
    balancer["spec"]["type"] = "LoadBalancer".into();
    cluster.apply(Kind::SERVICE, "shop/web", balancer);
    cluster.apply(Kind::INGRESS, "shop/alone", ingress("alone", None));
    cluster.apply(Kind::INGRESS, "shop/shared", ingress("shared", Some("pg")));
    cluster.settle();
    let objects = [(Kind::SERVICE, "shop/web"), (Kind::INGRESS, "shop/alone"), (Kind::INGRESS, "shop/shared")];
    let kept = |it: &TestCluster| (it.tailnet.state().devices.len(), it.names(Kind::POD), it.names(Kind::SECRET));

    let mut settings = Settings::default();
    settings.rules.ingress_class = "other".into();
    let reset = cluster.reopen(settings);
    reset.tailnet.edit(|tailnet| tailnet.services = cluster.tailnet.state().services);
    reset.settle();
    assert_eq!((kept(&reset), reset.tailnet.state().services.len()), (kept(&cluster), 1));
    for (kind, name) in objects {
        assert_eq!(reset.problem(kind, name), Some(Cause::SettingChanged), "{name}");
    }

    reset.apply(Kind::SERVICE, "shop/web", json!({ "spec": { "type": "ClusterIP" } }));
    reset.apply(Kind::INGRESS, "shop/alone", json!({ "spec": { "ingressClassName": "nginx" } }));
    reset.delete(Kind::INGRESS, "shop/shared");
    reset.settle();
    assert_eq!((reset.tailnet.state().devices.len(), reset.tailnet.state().services.len()), (1, 0));
}

#[test]
fn the_check_before_a_deletion_sees_an_edit_of_a_services_spec() {
    let cluster = TestCluster::new();
    cluster.apply(Kind::SERVICE, "shop/s", exposed("x", None));
    let check = unedited(&cluster.get(Kind::SERVICE, "shop/s").unwrap());
    let pass = Pass {
        context: cluster.executor.context.clone(),
        subject: Subject::Parent(Kind::SERVICE, Name::new("shop", "s")),
    };
    let holds = || cluster.runtime.block_on(pass.take(Step::Confirm(check.clone()))).is_ok();
    cluster.settle();
    assert!(holds());
    let spec = json!({ "type": "LoadBalancer", "loadBalancerClass": "tailscale" });
    cluster.apply(Kind::SERVICE, "shop/s", json!({ "spec": spec }));
    assert!(!holds());
}

#[test]
fn another_controllers_load_balancer_leaves_with_its_annotation_even_without_a_record() {
    let cluster = TestCluster::new();
    let mut balancer = exposed("web", None);
    balancer["spec"]["type"] = "LoadBalancer".into();
    cluster.apply(Kind::SERVICE, "shop/web", balancer);
    cluster.settle();
    let without = |key: &str| json!({ "metadata": { "annotations": { key: null } } });
    cluster.apply(Kind::SECRET, &cluster.names(Kind::POD)[0], without(crate::records::parent::ANNOTATION));
    cluster.apply(Kind::SERVICE, "shop/web", without("tailscale.com/expose"));
    cluster.settle();
    assert!(cluster.tailnet.state().devices.is_empty());
}
