//! The state of the cluster and the tailnets as lines of text, in which two runs that did the same do not differ.
//!
//! A generated UID, ID or address is replaced by the name of whatever has it now, so a stale one still shows.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Value, json};
use tailkeeper_sandbox::{Device, NAMESPACE, ObjectExt, Tailnet, TailnetState};

use super::scenarios::{DNS, named_in, scenario_of};
use crate::harness::{CHILD_KINDS, World};

const CUSTOM_KINDS: [&str; 12] = [
    "TenantPolicy",
    "ProxyGroup",
    "ProxyClass",
    "Connector",
    "PeerRelay",
    "Recorder",
    "DNSConfig",
    "Tailnet",
    "GatewayClass",
    "Gateway",
    "HTTPRoute",
    "TCPRoute",
];
/// Fields that tell when or how often something was written, or that are as good as random.
const NOISE: [&str; 11] = [
    "seal",
    "generated",
    "inputs",
    "managedFields",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "lastTransitionTime",
    "nodePort",
    "healthCheckNodePort",
    "deployment.kubernetes.io/revision",
];
/// Lists whose order means nothing.
const SETS: [&str; 5] = ["conditions", "finalizers", "endpoints", "ports", "AdvertiseServices"];
const MATCH_PORTS: std::ops::Range<u64> = 10_000..11_000;

/// Sorted lines, by scenario.
pub type State = BTreeMap<String, Vec<String>>;

pub struct Snapshot {
    /// The objects of each scenario.
    pub objects: Vec<(String, Value)>,
    pub tailnets: Vec<TailnetState>,
}

impl Snapshot {
    pub fn take(w: &World, tailnets: &[&Tailnet]) -> Self {
        let objects =
            CUSTOM_KINDS.iter().chain(&["Ingress", "Pod", "ServiceMonitor"]).chain(&CHILD_KINDS).flat_map(|kind| {
                match *kind {
                    "EndpointSlice" => w.list(kind, "endpointslice.kubernetes.io/managed-by=tailscale.com"),
                    "Role" | "RoleBinding" => w.list(kind, "!kubernetes.io/bootstrapping"),
                    _ => w.list(kind, ""),
                }
            });
        let owned = objects.filter_map(|object| Some((scenario_of(object.name())?.to_owned(), object)));
        Self { objects: owned.collect(), tailnets: tailnets.iter().map(|tailnet| tailnet.state()).collect() }
    }

    pub fn state(&self) -> State {
        let (names, mut state) = (Names::of(self), State::new());
        let mut add = |owner: &str, title: String, content: &Value| {
            let mut lines = Vec::new();
            flatten(&names, names.rename(&title), content, &mut lines);
            // Whether a DNSConfig runs beside another scenario is no part of either.
            lines.retain(|line| match owner {
                DNS => line.split(['.', ' ', '"']).all(|word| named_in(word).is_none_or(|name| name == DNS)),
                _ => !line.contains("dns-records") && !line.contains("magic-dnsname"),
            });
            state.entry(owner.to_owned()).or_default().extend(lines);
        };
        for (owner, object) in &self.objects {
            if !self.is_kept_for_a_pod(object) {
                add(owner, title(object), &essence(object));
            }
        }
        for tailnet in &self.tailnets {
            for device in tailnet.devices.values() {
                let Device { hostname, tags, online, advertised_routes, advertised_services, .. } = device;
                let content = json!({ "tags": tags, "online": online, "routes": advertised_routes, "AdvertiseServices": advertised_services });
                named_in(hostname).inspect(|owner| add(owner, format!("device {}", device.name), &content));
            }
            for (name, service) in &tailnet.services {
                named_in(name).inspect(|owner| add(owner, name.clone(), service));
            }
            for key in tailnet.keys.iter().filter(|key| key.is_valid()) {
                named_in(&key.description).inspect(|owner| add(owner, "unused key".into(), &json!(key.description)));
            }
        }
        state.values_mut().for_each(|lines| lines.sort());
        state
    }

    /// A removed replica's config Secret stays, empty, while a Pod mounts it. Whether one does depends on whether
    /// that Pod was made before the scale-down.
    fn is_kept_for_a_pod(&self, object: &Value) -> bool {
        if object["kind"] != "Secret" || !object["data"].is_null() {
            return false;
        }
        let mut volumes = self.objects.iter().flat_map(|(_, pod)| pod["spec"]["volumes"].items());
        volumes.any(|volume| volume["secret"]["secretName"] == object.name())
    }
}

fn title(object: &Value) -> String {
    match object["metadata"]["ownerReferences"][0]["kind"].text() {
        "ReplicaSet" => "Pod of a Deployment".into(),
        _ => format!("{} {}", object["kind"].text(), object.key()),
    }
}

/// The object without what Kubernetes and the proxies keep for themselves.
fn essence(object: &Value) -> Value {
    let mut essence = object.clone();
    let status = &object["status"];
    match object["kind"].text() {
        "Pod" => return json!({ "ready": object.condition("Ready")["status"], "leaving": object.is_terminating() }),
        "StatefulSet" | "Deployment" => {
            let is_current = status["observedGeneration"] == object["metadata"]["generation"];
            let count = |field: &str| status[field].as_u64().unwrap_or_default();
            essence["status"] =
                json!([is_current, count("replicas"), count("readyReplicas"), count("updatedReplicas")]);
        }
        _ => {}
    }
    essence.get_mut("status").into_iter().for_each(|status| mark_current(status, &object["metadata"]["generation"]));
    for field in ["data", "binaryData"] {
        let Some(files) = essence.get_mut(field).and_then(Value::as_object_mut) else { continue };
        files.retain(|key, _| !key.starts_with('_') && !key.starts_with("profile-"));
        // Traces of the way that are meant to stay: the copy of an unreadable file, and a group's word that it once served.
        let is_of_group = object.label("tailscale.com/parent-resource-type") == "proxygroup";
        files.retain(|key, _| !(key.ends_with(".malformed") || (is_of_group && key == "https_endpoint")));
        for (key, content) in files {
            let text = object.data(key).unwrap_or_default();
            *content = json!(if text.starts_with("-----BEGIN") { "<PEM>" } else { &text });
        }
    }
    essence
}

/// Only whether each condition is of this generation counts. Listeners and a route's parents have conditions too.
fn mark_current(status: &mut Value, generation: &Value) {
    match status {
        Value::Array(items) => items.iter_mut().for_each(|item| mark_current(item, generation)),
        Value::Object(fields) => {
            fields.get_mut("observedGeneration").into_iter().for_each(|seen| *seen = json!(seen == generation));
            fields.values_mut().for_each(|field| mark_current(field, generation));
        }
        _ => {}
    }
}

fn flatten(names: &Names, path: String, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| !NOISE.contains(&key.as_str())) {
                flatten(names, format!("{path} .{}", names.rename(key)), value, lines);
            }
        }
        Value::Array(items) => {
            let is_set = SETS.iter().any(|set| path.ends_with(set));
            for (index, item) in items.iter().enumerate() {
                let place = if is_set { item["type"].text().to_owned() } else { index.to_string() };
                flatten(names, format!("{path}[{place}]"), item, lines);
            }
        }
        Value::String(text) => match text.starts_with('{').then(|| serde_json::from_str(text)) {
            Some(Ok(inner)) => flatten(names, path, &inner, lines),
            _ => lines.push(format!("{path} = {:?}", names.rename(text))),
        },
        _ if value.as_u64().is_some_and(|port| MATCH_PORTS.contains(&port)) => {
            lines.push(format!("{path} = <match port>"))
        }
        _ => lines.push(format!("{path} = {value}")),
    }
}

/// What each generated value belongs to.
struct Names(HashMap<String, String>);

impl Names {
    fn of(snapshot: &Snapshot) -> Self {
        let mut names = HashMap::new();
        let mut note = |value: &str, what: &str, holder: &str| {
            names.insert(value.to_owned(), format!("<{what} of {}>", without_suffixes(holder)));
        };
        for tailnet in &snapshot.tailnets {
            for device in tailnet.devices.values() {
                note(&device.id, "ID", &device.name);
                note(&device.machine_key, "machine key", &device.name);
                device.addresses.iter().for_each(|address| note(&address.to_string(), "IP", &device.name));
            }
            for (name, service) in &tailnet.services {
                service["addrs"].items().iter().for_each(|address| note(address.text(), "IP", name));
            }
            for key in &tailnet.keys {
                note(&key.secret, "key", &key.description);
            }
        }
        for (_, object) in &snapshot.objects {
            let holder = title(object);
            note(object.uid(), "UID", &holder);
            let (spec, status) = (&object["spec"], &object["status"]);
            let balancer = &status["loadBalancer"]["ingress"][0]["ip"];
            let balancer = Some(balancer).filter(|_| object.namespace() == NAMESPACE);
            for address in [&spec["clusterIP"], &status["podIP"]].into_iter().chain(balancer) {
                if address.text().contains('.') {
                    note(address.text(), "IP", &holder);
                }
            }
        }
        Self(names)
    }

    fn rename(&self, text: &str) -> String {
        if !text.contains(|c: char| c.is_ascii_digit() || c == '-') && !text.contains("CNTRL") {
            return text.into();
        }
        let is_gap = |c: char| !c.is_ascii_alphanumeric() && !".:-".contains(c);
        let word = |piece: &str| {
            let word = piece.trim_end_matches(is_gap);
            let known = |word: &str| Some(format!("{}{}", self.0.get(word)?, &piece[word.len()..]));
            known(word).or_else(|| known(word.rsplit_once(':')?.0)).unwrap_or_else(|| piece.into())
        };
        without_suffixes(&text.split_inclusive(is_gap).map(word).collect::<String>())
    }
}

/// Masks the five characters that end a generated name such as `ts-fxweb-x7k2p`.
fn without_suffixes(text: &str) -> String {
    let mut masked = text.to_owned();
    for (at, prefix) in text.match_indices("ts-") {
        let rest = &text[at + prefix.len()..];
        if let Some(name) = named_in(rest).filter(|name| rest.starts_with(name)) {
            let start = at + prefix.len() + name.len() + 1;
            if text.get(start..start + 5).is_some_and(|suffix| suffix.chars().all(|c| c.is_ascii_alphanumeric())) {
                masked.replace_range(start..start + 5, "*****");
            }
        }
    }
    masked
}

/// The lines that only one side has, as often as it has them more.
pub fn difference(expected: &[String], found: &[String]) -> Vec<String> {
    let mut surplus: BTreeMap<&str, i32> = BTreeMap::new();
    if expected != found {
        expected.iter().for_each(|line| *surplus.entry(line).or_default() -= 1);
        found.iter().for_each(|line| *surplus.entry(line).or_default() += 1);
    }
    surplus.into_iter().filter(|(_, count)| *count != 0).map(|(line, count)| format!("{count:+} {line}")).collect()
}
