//! Following the official operator, without its programs. `cargo compare` does the same with them.

use crate::harness::*;
use crate::populated_cluster::{Footprint, PopulatedCluster, SNAPSHOT, Scenario};

const OFFICIAL_ID: &str = "nOfficialCNTRL";
const OWNERS: &str = "tailscale.com/owner-references";

/// Removes all that only tailkeeper writes, and signs the rest as the official operator.
fn disown(cluster: &PopulatedCluster) {
    let w = cluster.w;
    for object in cluster.objects() {
        let (kind, name) = (object["kind"].text(), object.key());
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, _) in annotations.filter(|(key, _)| key.starts_with("tailkeeper.dev/")) {
            w.patch(kind, &name, json!({"metadata": {"annotations": {key: null}}}));
        }
        if !object.condition("Ready").is_null() {
            let others: Vec<_> =
                object["status"]["conditions"].items().iter().filter(|it| it["type"] != "Ready").collect();
            w.must("drop Ready", w.cluster().patch_status(kind, &name, &json!({"conditions": others})));
        }
    }
    for set in w.list("StatefulSet", "") {
        let mut entries = set["metadata"]["managedFields"].items().to_vec();
        entries
            .iter_mut()
            .filter(|entry| entry["manager"] == "tailkeeper")
            .for_each(|it| it["manager"] = "operator".into());
        w.patch("StatefulSet", &set.key(), json!({"metadata": {"managedFields": entries}}));
    }
    for budget in w.list("PodDisruptionBudget", "tailscale.com/managed=true") {
        w.delete("PodDisruptionBudget", &budget.key());
    }

    w.delete("Secret", "tailkeeper-seal");
    let our_id = w.get("ConfigMap", "tailkeeper-owner").data("id").unwrap();
    w.delete("ConfigMap", "tailkeeper-owner");
    let state = json!({"_current-profile": "profile-1a2b", "profile-1a2b": json!({"Config": {"NodeID": OFFICIAL_ID}}).to_string()});
    let metadata = json!({"name": "operator", "namespace": NAMESPACE});
    w.apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": state}));
    w.tailnet().edit(|tailnet| {
        for owners in tailnet.services.values_mut().map(|service| &mut service["annotations"][OWNERS]) {
            *owners = owners.text().replace(&our_id, OFFICIAL_ID).into();
        }
    });
}

#[test]
fn every_kind_is_as_the_official_operator_makes_it_and_is_taken_over_in_place() {
    let scenario = Scenario::variations();
    let w = Scenario::world(Sandbox::builder());
    let outgoing = w.add_operator(&scenario.configure(operator()));
    let cluster = PopulatedCluster::build(&w, &scenario, &outgoing);
    let verified = Footprint::parse(&std::fs::read_to_string(SNAPSHOT).unwrap());
    let differences = verified.differences(&Footprint::of(&cluster));
    assert!(differences.is_empty(), "see docs/compatibility.md:\n{}", differences.join("\n"));

    outgoing.stop().unwrap();
    disown(&cluster);
    let device = w.tailnet().device("router-0").unwrap().id;
    w.tailnet().edit(|tailnet| {
        tailnet.devices.get_mut(&device).unwrap().tags = vec!["tag:older".into()];
        tailnet.services.get_mut("svc:site").unwrap()["tags"] = json!(["tag:older"]);
    });
    let takeover = cluster.take_over();
    let warned: Vec<_> = takeover.plan["warnings"].items().iter().map(|warning| warning["object"].text()).collect();
    assert_eq!(warned, ["Connector router", "Ingress default/site"]);
    for (kind, name) in [("Connector", "router"), ("Ingress", "default/site")] {
        assert!(w.wait_event(kind, name, "TagsDiffer")["message"].text().contains("has the tags [tag:older]"));
    }

    w.patch("Connector", "router", json!({"spec": {"tags": ["tag:newer"]}}));
    w.patch("Ingress", "default/site", json!({"metadata": {"annotations": {"tailscale.com/tags": "tag:newer"}}}));
    w.wait_tailnet(|now| {
        now.devices[&device].tags == ["tag:newer"] && now.services["svc:site"]["tags"][0] == "tag:newer"
    });
    cluster.assert_class_fields_can_go();
    w.assert_nothing_forbidden();
}
