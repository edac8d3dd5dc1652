//! Someone edits or deletes each child.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Device, NAMESPACE, ObjectExt, TARGET_PREFIX};

use super::rig::Rig;
use super::scenarios::{Stage, TARGET};

/// A patch that breaks the child, if it has anything of ours to break.
fn damage(child: &Value) -> Option<Value> {
    let garbled = |field: &str, content: &str| {
        let files = child[field].as_object().into_iter().flat_map(|files| files.keys());
        let ours =
            files.filter(|file| child["kind"] == "ConfigMap" || file.ends_with(".hujson") || *file == "serve-config");
        let files: BTreeMap<_, _> = ours.map(|file| (file, content)).collect();
        (!files.is_empty()).then(|| json!({ field: files }))
    };
    Some(match child["kind"].text() {
        "StatefulSet" | "Deployment" => json!({ "spec": { "replicas": 0 } }),
        "Service" => json!({ "spec": { "selector": { "app": "another" } } }),
        "EndpointSlice" => json!({ "endpoints": [] }),
        "Role" => json!({ "rules": [] }),
        "RoleBinding" => json!({ "subjects": [] }),
        "PodDisruptionBudget" | "ServiceMonitor" => {
            json!({ "spec": { "selector": { "matchLabels": { "app": "another" } } } })
        }
        // "e3s=" is "{{".
        "Secret" => garbled("data", "e3s=")?,
        "ConfigMap" => garbled("binaryData", "e3s=").or_else(|| garbled("data", "{{"))?,
        _ => return None,
    })
}

fn holds_identity(child: &Value) -> bool {
    child.data("_machinekey").is_some()
}

enum Deed {
    Edit(Value),
    Delete,
}

/// Each scenario's children, one at a time. Nothing may cost a device but the loss of its state.
pub fn tamper(rig: &mut Rig) {
    let names = rig.names();
    rig.begin();
    rig.enter(&names, Stage::Created);
    rig.converge("before tampering", &names, &mut ());

    let (mut deeds, mut identities) = (BTreeMap::<String, Vec<_>>::new(), Vec::new());
    for (scenario, child) in rig.snapshot().objects.into_iter().filter(|(_, it)| it.namespace() == NAMESPACE) {
        if !names.contains(&scenario) || child["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet" {
            continue;
        }
        let deletion = (!holds_identity(&child)).then_some(Deed::Delete);
        let list = deeds.entry(scenario).or_default();
        list.extend(damage(&child).map(Deed::Edit).into_iter().chain(deletion).map(|deed| (child.clone(), deed)));
        identities.extend(holds_identity(&child).then_some(child));
    }
    let deeds: Vec<_> = deeds.into_iter().map(|(scenario, deeds)| (scenario, rig.scope.pick(2, deeds))).collect();
    for round in 0..deeds.iter().map(|(_, deeds)| deeds.len()).max().unwrap_or_default() {
        let (cast, mut done) = (rig.names(), Vec::new());
        let due =
            deeds.iter().filter(|(scenario, _)| cast.contains(scenario)).filter_map(|(_, deeds)| deeds.get(round));
        for (child, deed) in due {
            let (kind, name) = (child["kind"].text(), child.name());
            match deed {
                Deed::Edit(patch) => drop(rig.w.patch(kind, name, patch.clone())),
                Deed::Delete => rig.w.delete(kind, name),
            }
            done.push(format!("{} {kind} {name}", if matches!(deed, Deed::Delete) { "delete" } else { "edit" }));
        }
        rig.count("children tampered with", done.len());
        rig.converge(&done.join(", "), &cast, &mut ());
    }

    // With its state a replica loses its device. The next Pod gets another, and the old one must not stay.
    let before = rig.tailnets().map(|tailnet| tailnet.state().devices);
    for secret in &identities {
        rig.w.delete("Secret", secret.name());
        rig.w.wait("Secret", secret.name(), |again| again.uid() != secret.uid());
        rig.w.delete("Pod", secret.name());
    }
    rig.count("children tampered with", identities.len());
    for (tailnet, before) in rig.tailnets().into_iter().zip(before) {
        let is_target = |device: &Device| device.hostname == TARGET || device.hostname.starts_with(TARGET_PREFIX);
        let is_new = |device: &Device| is_target(device) || (device.online && !before.contains_key(&device.id));
        let replaced = tailnet.wait(|now| now.devices.len() == before.len() && now.devices.values().all(is_new));
        rig.w.must("wait for each device to be replaced", replaced);
    }
    rig.checks_history = false;
    rig.enter(&names, Stage::Deleted);
    rig.converge("after tampering", &names, &mut ());
}
