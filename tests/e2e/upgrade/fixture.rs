//! What a release left in a cluster and on its tailnets, as a file: a line for the header, and one for each object.
//!
//! Every key and credential in it is the simulators', and opens nothing.

use std::{collections::BTreeSet, net::IpAddr, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_sandbox::{AuthKey, Device, ObjectExt, Tailnet, TailnetState};

use crate::harness::World;
use crate::populated_cluster::{PopulatedCluster, Scenario, add_target_of};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/upgrade/stored");
/// A ProxyGroup whose replica is kept from logging in, so that its key stays unspent.
pub const WAITING: &str = "waiting";

/// Owners come before their dependants, and workloads after what their Pods need.
const KINDS: [&str; 21] = [
    "Tailnet",
    "ProxyClass",
    "ProxyGroup",
    "Connector",
    "PeerRelay",
    "Recorder",
    "DNSConfig",
    "ProxyGroupPolicy",
    "Ingress",
    "Service",
    "EndpointSlice",
    "ServiceMonitor",
    "Secret",
    "ConfigMap",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "PodDisruptionBudget",
    "Pod",
    "Deployment",
    "StatefulSet",
];

pub struct Fixture {
    header: Header,
    pub objects: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    /// The kind and name of each object that the user applied, and that works.
    applied: Vec<(String, String)>,
    tailnets: [StoredTailnet; 2],
}

#[derive(Serialize, Deserialize)]
struct StoredTailnet {
    /// Where it listened. Configs and Pod templates name it.
    url: String,
    credentials: (String, String),
    allocated: u32,
    devices: Vec<StoredDevice>,
    unspent_keys: Vec<StoredKey>,
    services: Vec<Value>,
}

#[derive(Serialize, Deserialize)]
struct StoredDevice {
    id: String,
    machine_key: String,
    hostname: String,
    addresses: [IpAddr; 2],
    tags: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    id: String,
    secret: String,
    description: String,
    tags: Vec<String>,
}

impl Fixture {
    /// Takes every object but those with the UIDs in `installed`.
    pub fn take(cluster: &PopulatedCluster, installed: &BTreeSet<String>) -> Self {
        let mut objects = stored_objects(cluster.w);
        objects.retain(|object| !installed.contains(object.uid()));
        let header = Header { applied: cluster.applied.clone(), tailnets: cluster.tailnets().map(StoredTailnet::take) };
        Self { header, objects: objects.into_iter().map(legible).collect() }
    }

    pub fn write(&self, file: &Path) -> std::io::Result<()> {
        let lines = [json!(self.header)].into_iter().chain(self.objects.clone()).map(|line| format!("{line}\n"));
        std::fs::write(file, lines.collect::<String>())
    }

    pub fn read(file: &Path) -> Self {
        let text = std::fs::read_to_string(file).unwrap();
        let (header, objects) = text.split_once('\n').unwrap();
        let objects = objects.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Self { header: serde_json::from_str(header).unwrap(), objects }
    }

    /// Fills an empty world. Only the tailnets' URLs are changed, to where they listen now.
    pub fn restore<'a>(&self, w: &'a World, scenario: &'a Scenario) -> PopulatedCluster<'a> {
        let mut cluster = PopulatedCluster::empty(w, scenario);
        cluster.applied = self.header.applied.clone();
        let mut text = json!(self.objects).to_string();
        for (index, stored) in self.header.tailnets.iter().enumerate() {
            text = text.replace(&stored.url, &format!("<tailnet {index}>"));
        }
        for (index, (stored, tailnet)) in self.header.tailnets.iter().zip(cluster.tailnets()).enumerate() {
            text = text.replace(&format!("<tailnet {index}>"), tailnet.url());
            tailnet.edit(|state| stored.restore(state));
        }
        let objects: Vec<Value> = serde_json::from_str(&text).unwrap();
        for object in &objects {
            add_target_of(w, object);
        }
        w.must("restore the objects", w.restore(&objects.into_iter().map(storable).collect::<Vec<_>>()));
        cluster
    }
}

/// What the user and the operator have stored. Kubernetes makes its own objects again, and the operator its CA, which
/// would expire in a file.
pub fn stored_objects(w: &World) -> Vec<Value> {
    let is_derived = |object: &Value| {
        (object["kind"] == "Pod" && object["metadata"]["ownerReferences"].is_array())
            || object.label("endpointslice.kubernetes.io/managed-by").ends_with(".k8s.io")
            || object.name() == "tailkeeper-ca"
    };
    KINDS.iter().flat_map(|kind| w.list(kind, "")).filter(|object| !is_derived(object)).collect()
}

/// Decodes a Secret's text, and drops what is true only of the cluster that the object came from.
fn legible(mut object: Value) -> Value {
    object["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    if matches!(object["kind"].text(), "Pod" | "StatefulSet" | "Deployment" | "PodDisruptionBudget") {
        object.as_object_mut().unwrap().remove("status");
    }
    let data = if object["kind"] == "Secret" { object["data"].as_object().cloned() } else { None };
    for (key, encoded) in data.into_iter().flatten() {
        if let Ok(text) = String::from_utf8(BASE64_STANDARD.decode(encoded.text()).unwrap()) {
            object["data"].as_object_mut().unwrap().remove(&key);
            object["stringData"][key] = text.into();
        }
    }
    object
}

fn storable(mut object: Value) -> Value {
    if let Some(Value::Object(texts)) = object.as_object_mut().unwrap().remove("stringData") {
        texts.into_iter().for_each(|(key, text)| object["data"][key] = BASE64_STANDARD.encode(text.text()).into());
    }
    object
}

impl StoredTailnet {
    fn take(tailnet: &Tailnet) -> Self {
        let TailnetState { client_id, client_secret, allocated, devices, keys, services, .. } = tailnet.state();
        let device = |Device { id, machine_key, hostname, addresses, tags, .. }| StoredDevice {
            id,
            machine_key,
            hostname,
            addresses,
            tags,
        };
        let key = |AuthKey { id, secret, description, tags, .. }| StoredKey { id, secret, description, tags };
        Self {
            url: tailnet.url().to_owned(),
            credentials: (client_id, client_secret),
            allocated,
            devices: devices.into_values().map(device).collect(),
            unspent_keys: keys.into_iter().filter(AuthKey::is_valid).map(key).collect(),
            services: services.into_values().collect(),
        }
    }

    /// The keys get a new lifetime, so that a fixture does not age.
    fn restore(&self, state: &mut TailnetState) {
        (state.client_id, state.client_secret) = self.credentials.clone();
        state.allocated = self.allocated;
        for stored in &self.devices {
            let mut device = state.add_device(&stored.hostname, &stored.tags);
            state.devices.remove(&device.id);
            (device.id, device.machine_key) = (stored.id.clone(), stored.machine_key.clone());
            // A proxy's device comes online when its Pod runs.
            (device.addresses, device.online) = (stored.addresses, stored.tags.is_empty());
            state.devices.insert(device.id.clone(), device);
        }
        for stored in &self.unspent_keys {
            let key = state.add_key(&stored.tags);
            (key.id, key.secret, key.description) =
                (stored.id.clone(), stored.secret.clone(), stored.description.clone());
        }
        state.services.extend(self.services.iter().map(|service| (service["name"].text().to_owned(), service.clone())));
    }
}
