//! Every row of the auth-key table.

use serde_json::json;
use tailkeeper_sandbox::{Call, Fault, Hold, KeyState, ObjectExt, faults};

use super::{KIND, READY, config, group, keys, ready_group, row, wait_devices_recorded, wait_key_dropped};
use crate::harness::shared;

#[test]
fn a_key_is_minted_once_kept_until_login_and_then_dropped() {
    let w = shared();
    let login = w.kubelet().hold("first-key-0", Hold::Login);
    group(w, "first-key", json!({ "replicas": 1, "tags": ["tag:a", "tag:b"] }));
    w.wait_reason(KIND, "first-key", "Ready", "WaitingForLogin");
    w.patch(KIND, "first-key", json!({ "spec": { "hostnamePrefix": "renamed" } }));
    w.wait("Secret", "first-key-0-config", |secret| secret.data_json("cap-106.hujson")["Hostname"] == "renamed-0");
    let [key] = &keys(w, "first-key")[..] else { panic!("not one key") };
    assert_eq!((key.reusable, key.ephemeral, key.preauthorized), (false, false, true));
    assert_eq!(key.tags, ["tag:a", "tag:b"]);
    assert_eq!(config(w, "first-key-0")["AuthKey"], *key.secret);

    login.release();
    wait_key_dropped(w, "first-key-0");
    assert_eq!(keys(w, "first-key").len(), 1);
    assert!(!w.operator().log().contains(&key.secret));
}

#[test]
fn a_lost_config_secret_gets_a_key_that_is_revoked_if_not_needed() {
    let w = shared();
    ready_group(w, "spare-key", json!({ "replicas": 1 }));
    wait_key_dropped(w, "spare-key-0");
    let device = w.tailnet().device("spare-key-0").unwrap().id;
    w.delete("Secret", "spare-key-0-config");
    w.wait_tailnet(|tailnet| {
        tailnet.keys.iter().any(|key| key.description.ends_with(" spare-key-0") && key.state == KeyState::Revoked)
    });
    wait_key_dropped(w, "spare-key-0");
    assert_eq!(w.tailnet().device("spare-key-0").unwrap().id, device);
}

#[test]
fn a_replica_whose_device_was_deleted_gets_a_new_one() {
    let w = shared();
    let _no_periodic_sync = w.kubelet().hold("evicted-0", Hold::Sync);
    ready_group(w, "evicted", json!({ "replicas": 1 }));
    wait_key_dropped(w, "evicted-0");
    let old = w.tailnet().device("evicted-0").unwrap().id;
    w.tailnet().delete_device(&old);
    w.wait_tailnet(|tailnet| tailnet.device("evicted-0").is_some_and(|device| device.id != old));
    w.wait_condition(KIND, "evicted", "Ready", "True");
    assert_eq!(keys(w, "evicted").len(), 2);
}

#[test]
fn a_request_for_a_key_is_answered_once_and_then_rate_limited() {
    let w = shared();
    ready_group(w, "asking", json!({ "replicas": 1 }));
    wait_key_dropped(w, "asking-0");
    let _stopped = w.kubelet().hold("asking-0", Hold::CrashLoop);
    w.wait_reason(KIND, "asking", "Ready", "CrashLoop");

    let id = w.tailnet().device("asking-0").unwrap().id;
    w.tailnet().edit(|tailnet| tailnet.devices.get_mut(&id).unwrap().expired = true);
    w.set_secret_key("asking-0", "reissue_authkey", Some(""));
    w.wait("Secret", "asking-0-config", |secret| secret.data_json("cap-106.hujson")["AuthKey"].is_string());
    assert!(w.tailnet().device("asking-0").is_none());
    let mark = w.settle("asking");
    let second = keys(w, "asking").pop().unwrap().secret;
    assert_eq!((keys(w, "asking").len(), config(w, "asking-0")["AuthKey"].text()), (2, second.as_str()));

    // A restart clears the request and leaves the deleted device's ID, which must not pass for a login.
    w.set_secret_key("asking-0", "reissue_authkey", None);
    w.assert_no_changes(mark, "asking-0-config");

    w.set_secret_key("asking-0", "reissue_authkey", Some(&second));
    let limited = w.wait_reason(KIND, "asking", READY, "ProxyGroupCreationFailed");
    assert!(row(&limited, READY)[2].contains("rate limit"));
    assert_eq!(keys(w, "asking").len(), 2);
}

#[test]
fn a_key_that_could_not_be_stored_is_not_minted_again() {
    let w = shared();
    let outage = w.traffic().inject(faults::first(3, Fault::Status(500), |call| call.name == "unstored-0-config"));
    ready_group(w, "unstored", json!({ "replicas": 1 }));
    assert_eq!((outage.hits(), keys(w, "unstored").len()), (3, 1));
}

#[test]
fn a_key_whose_reply_was_lost_is_revoked() {
    let w = shared();
    let is_ours = |call: &Call| call.json()["description"].text().ends_with(" unheard-0");
    let _lost = w.tailnet().traffic().inject(faults::first(1, Fault::LostReply, is_ours));
    ready_group(w, "unheard", json!({ "replicas": 1 }));
    let lost = keys(w, "unheard").remove(0).id;
    w.wait_tailnet(|tailnet| tailnet.keys.iter().any(|key| key.id == lost && key.state == KeyState::Revoked));
}

#[test]
fn an_unspent_key_is_revoked_with_its_replica() {
    let w = shared();
    let _never = w.kubelet().hold("unspent-0", Hold::Start);
    group(w, "unspent", json!({ "replicas": 1 }));
    w.wait_exists("Pod", "unspent-0");
    w.delete_and_wait(KIND, "unspent");
    assert_eq!(keys(w, "unspent")[0].state, KeyState::Revoked);
}

#[test]
fn a_replica_that_lost_its_state_leaves_no_second_device() {
    let w = shared();
    ready_group(w, "amnesia", json!({ "replicas": 1 }));
    wait_key_dropped(w, "amnesia-0");
    wait_devices_recorded(w, "amnesia");
    let (old, secret) = (w.tailnet().device("amnesia-0").unwrap().id, w.get("Secret", "amnesia-0"));
    w.delete("Secret", "amnesia-0");
    w.wait("Secret", "amnesia-0", |again| again.uid() != secret.uid());
    w.replace_pod("amnesia-0");
    w.wait_tailnet(|tailnet| tailnet.device("amnesia-0").is_some_and(|device| device.id != old));
    w.wait_condition(KIND, "amnesia", "Ready", "True");
    assert_eq!(w.tailnet().devices("amnesia-").len(), 1);
}

#[test]
fn edited_tags_reach_the_live_devices_or_status_says_why_not() {
    let w = shared();
    ready_group(w, "retag", json!({ "replicas": 1 }));
    w.tailnet().edit(|tailnet| tailnet.forbidden_tags.insert("tag:retag-no".into()));
    w.patch(KIND, "retag", json!({ "spec": { "tags": ["tag:retag-no"] } }));
    w.wait_reason(KIND, "retag", "Ready", "TagNotPermitted");
    w.patch(KIND, "retag", json!({ "spec": { "tags": ["tag:retag-yes"] } }));
    w.wait_condition(KIND, "retag", "Ready", "True");
    assert_eq!(w.tailnet().device("retag-0").unwrap().tags, ["tag:retag-yes"]);
    assert_eq!(keys(w, "retag").len(), 1);
}
