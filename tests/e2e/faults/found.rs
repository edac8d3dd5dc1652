//! Faults that were found in the operator, each pinned to the one order of events that shows it.

use serde_json::json;
use tailkeeper_api::annotations::DEVICES;
use tailkeeper_sandbox::{AuthKey, Call, Fault, Hold, KeyState, TailnetState, Verb, faults};

use crate::harness::{dedicated, shared};
use crate::kinds::tailnet::join;
use crate::proxy_group::{KIND, READY, group, keys, ready_group, wait_key_dropped};

fn valid_keys(tailnet: &TailnetState, group: &str) -> usize {
    tailnet.keys.iter().filter(|key| key.is_valid() && key.description.contains(group)).count()
}

#[test]
fn a_retag_whose_reply_is_lost_is_undone_when_the_edit_is() {
    let (w, name) = (shared(), "found-retag");
    let tagged = |tag: &str| json!({ "replicas": 1, "tags": [tag] });
    let has_tag =
        |tag: &'static str| move |tailnet: &TailnetState| tailnet.device("found-retag-0").unwrap().tags == [tag];
    ready_group(w, name, tagged("tag:narrow"));
    w.settle(name);
    let _lost =
        w.tailnet().traffic().inject(|call| (call.json()["tags"][0] == "tag:found-wide").then_some(Fault::LostReply));
    group(w, name, tagged("tag:found-wide"));
    w.wait_tailnet(has_tag("tag:found-wide"));

    group(w, name, tagged("tag:narrow"));
    w.wait_tailnet(has_tag("tag:narrow"));
    w.delete_and_wait(KIND, name);
}

#[test]
fn an_unspent_key_is_revoked_when_its_secret_is_deleted() {
    let (w, name) = (shared(), "found-unspent");
    let _held = w.kubelet().hold("found-unspent-0", Hold::Start);
    group(w, name, json!({ "replicas": 1 }));
    w.wait_exists("Pod", "found-unspent-0");
    w.delete("Secret", "found-unspent-0-config");

    let first = keys(w, name).remove(0).id;
    w.wait_tailnet(|tailnet| tailnet.keys.iter().any(|key| key.id == first && key.state == KeyState::Revoked));
    w.wait_tailnet(|tailnet| valid_keys(tailnet, name) == 1);
    w.delete_and_wait(KIND, name);
}

#[test]
fn a_spare_key_is_revoked_although_the_first_try_fails() {
    let (w, name) = (shared(), "found-spare");
    ready_group(w, name, json!({ "replicas": 1 }));
    wait_key_dropped(w, "found-spare-0");
    let tailnet = w.tailnet().clone();
    let is_for_spare = move |call: &Call| {
        call.verb == Verb::Delete
            && tailnet.state().keys.iter().any(|key| key.id == call.name && key.description.contains(name))
    };
    let refusals = w.tailnet().traffic().inject(faults::first(2, Fault::Status(500), is_for_spare));
    w.delete("Secret", "found-spare-0-config");

    w.must("wait for the revocation to fail", refusals.wait_for_hits(1));
    w.wait_tailnet(|tailnet| valid_keys(tailnet, name) == 0);
    w.wait_condition(KIND, name, READY, "True");
    w.delete_and_wait(KIND, name);
}

#[test]
fn a_child_whose_creation_went_unheard_does_not_outlive_its_parent() {
    let (w, name) = (dedicated(), "unheard");
    let blindness = w.watches().pause(&["statefulsets", "pods"]);
    let is_creation = |call: &Call| call.verb == Verb::Create && call.resource == "statefulsets";
    let _lost = w.traffic().inject(move |call| is_creation(call).then_some(Fault::LostReply));
    w.apply("{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {name: unheard}, spec: {exitNode: true}}");
    w.wait_child("StatefulSet", name);
    w.delete("Connector", name);
    w.must("wait for the deletion", w.traffic().wait_for(0, |call| call.verb == Verb::Delete));
    w.settle(name);

    drop(blindness);
    w.wait_gone("Connector", name);
    w.assert_nothing_left(name, "unheard-connector");
}

#[test]
fn a_stray_key_is_revoked_before_its_tailnet_goes() {
    let (w, name) = (shared(), "found-last");
    let tailnet = join(w, name);
    ready_group(w, name, json!({ "replicas": 1 }));
    let stray = AuthKey { state: KeyState::Unused, ..keys(w, name).remove(0) };
    w.delete_and_wait(KIND, name);
    // The sweep that a new Tailnet gets is over by now, and the next is an hour away.
    tailnet.edit(|state| state.keys.push(stray));

    w.delete_and_wait("Tailnet", name);
    assert_eq!(valid_keys(&tailnet.state(), name), 0);
}

#[test]
fn a_tailnet_that_cannot_be_swept_still_goes() {
    let (w, name) = (shared(), "found-dead");
    let tailnet = join(w, name);
    let mark = tailnet.traffic().mark();
    let _failures = tailnet.traffic().inject(|_| Some(Fault::Status(500)));
    w.delete_and_wait("Tailnet", name);
    // A poll fails too, but never asks for keys.
    let sweeps = tailnet.traffic().since(mark).iter().filter(|call| call.resource == "keys").count();
    assert!(sweeps > 1, "the sweep was to be retried");
}

#[test]
fn a_device_whose_login_was_never_stored_is_not_left_behind() {
    let w = shared();
    let names = ["found-unstored", "found-unfinished"];
    let holds = names.map(|name| w.kubelet().hold(&format!("{name}-0"), Hold::StoringLogin));
    names.into_iter().for_each(|name| drop(group(w, name, json!({ "replicas": 1 }))));
    w.wait_tailnet(|tailnet| names.iter().all(|name| tailnet.device(&format!("{name}-0")).is_some()));
    let orphan = w.tailnet().device("found-unstored-0").unwrap();

    w.delete_and_wait(KIND, "found-unfinished");
    w.assert_nothing_left("found-unfinished", "found-unfinished");

    w.delete("Pod", "found-unstored-0");
    w.wait_tailnet(|tailnet| !tailnet.devices.contains_key(&orphan.id));
    drop(holds);
    w.wait_condition(KIND, "found-unstored", "Ready", "True");
    assert_eq!(Vec::from_iter(w.tailnet().devices("found-unstored").into_iter().map(|it| it.name)), [orphan.name]);
    w.delete_and_wait(KIND, "found-unstored");
}

#[test]
fn the_record_of_devices_does_not_outlast_the_finalizer() {
    let (w, key) = (shared(), "default/found-record");
    let set_exposed = |is_exposed: bool| {
        let metadata =
            json!({ "name": "found-record", "annotations": { "tailscale.com/expose": is_exposed.to_string() } });
        w.apply_json(&json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } }));
    };
    set_exposed(true);
    w.wait("Service", key, |service| service["metadata"]["annotations"][DEVICES].is_string());
    let _refusals = w.traffic().inject(|call| {
        let metadata = &call.json()["metadata"];
        let is_only_record = metadata["annotations"].get(DEVICES).is_some() && metadata.get("finalizers").is_none();
        (call.name == "found-record" && is_only_record).then_some(Fault::Status(500))
    });

    set_exposed(false);
    let released = w.wait("Service", key, |service| service["metadata"]["finalizers"].is_null());
    assert_eq!(released["metadata"]["annotations"].get(DEVICES), None);
    w.delete_and_wait("Service", key);
}
