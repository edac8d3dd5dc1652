//! All that an operator made of a populated cluster, with whatever is random replaced by what it stands for.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::LazyLock,
};

use regex::{Captures, Regex, RegexSet};
use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Device, NAMESPACE, ObjectExt, TARGET_PREFIX, Tailnet};

use super::PopulatedCluster;
use crate::harness::CHILD_KINDS;

/// What proxies write to their Secrets, and so says nothing about an operator.
static PROXY_KEYS: LazyLock<Regex> = LazyLock::new(|| {
    let keys = r"^(_|profile-|device_|pod_uid|tailscale_capver|https_endpoint|egress-services|ingress-config|acme-)|\.(crt|key|pem)$";
    Regex::new(keys).unwrap()
});

/// The places, as `object: path`, where we differ on purpose. docs/contributing/compatibility.md gives the reasons.
const DELIBERATE: &[&str] = &[
    r"\.annotations\.tailkeeper\.dev/",
    r"^(ConfigMap|Secret) tailscale/tailkeeper-(owner|seal|name-.*|certificates-.*): $",
    r"^Secret tailscale/[\w-]+-\d+: \.metadata\.ownerReferences$",
    r"^PodDisruptionBudget ",
    r"^Service tailscale/peerrelay-.*: \.metadata\.ownerReferences$",
    r"^ValidatingAdmissionPolicy",
    r": \.status\.conditions\.(Ready|Reconciling|Stalled)$",
    r": \.status\.conditions\.\w+\.message$",
    r"^Tailscale API reads: $",
    r"^Tailscale API writes: \.Delete keys ",
];

/// What we may have where the official operator has nothing. An item of a list goes by its name or its verbs.
const ADDED: &[&str] = &[
    r"^(ServiceAccount|Role|RoleBinding) tailscale/(ts-|peerrelay-).*: $",
    r"^Role .*: \.rules\[watch\]$",
    r"\.template\.spec\.(topologySpreadConstraints|affinity(\.podAntiAffinity)?|volumes(\[.*-tmp\])?)$",
    r"\.template\.spec\.securityContext\.(runAs\w+|seccompProfile|sysctls)$",
    r"\.containers\[0\]\.(\w+Probe|securityContext|resources\.requests|volumeMounts(\[.*-tmp\])?)$",
    r"\.containers\[0\]\.env\[(HOME|TS_ENABLE_HEALTH_CHECK|TS_SERVE_ALLOW_ALL_INTERFACES)\]$",
    r"^StatefulSet .*: \.spec\.(volumeClaimTemplates|persistentVolumeClaimRetentionPolicy)$",
];
/// What it may have where we have nothing.
const DROPPED: &[&str] = &[
    r"^Role .*: \.rules\[list,watch\]$",
    r"\.containers\[0\]\.(ports\[debug\]|env\[TS_(DEBUG_ADDR_PORT|TAILSCALED_EXTRA_ARGS)\])$",
    r"\.template\.spec\.volumes(\[data\])?$",
];

/// By object.
#[derive(PartialEq)]
pub struct Footprint(BTreeMap<String, Value>);

impl Footprint {
    pub fn of(cluster: &PopulatedCluster) -> Self {
        let w = cluster.w;
        let children = CHILD_KINDS.iter().chain(&["ServiceMonitor"]).flat_map(|kind| w.list(kind, "")).filter(is_child);
        let mut objects: Vec<_> = children.chain(w.list("ValidatingAdmissionPolicy", "")).collect();
        objects.extend(cluster.objects().into_iter().filter(|object| object["kind"] != "Secret"));
        let aliases = Aliases::of(cluster, &objects);

        let mut entries: Vec<_> = objects
            .iter()
            .map(|object| (format!("{} {}", object["kind"].text(), object.key()), essence(object)))
            .collect();
        for state in cluster.tailnets().map(Tailnet::state) {
            entries.extend(
                state.services.into_iter().map(|(name, service)| (format!("Tailscale Service {name}"), service)),
            );
            entries.extend(state.devices.values().filter(is_of_scenario).map(|device| {
                let mut services = device.advertised_services.clone();
                services.sort();
                let facts = json!({"tags": device.tags, "routes": device.advertised_routes, "services": services});
                (format!("Device {}", device.name), facts)
            }));
        }
        let calls: Vec<_> = cluster.tailnets().iter().flat_map(|tailnet| tailnet.traffic().calls()).collect();
        for (title, is_write) in [("Tailscale API writes", true), ("Tailscale API reads", false)] {
            let calls = calls.iter().filter(|call| call.is_write() == is_write);
            entries.push((title.to_owned(), Value::Object(calls.filter_map(request).collect())));
        }
        let mut footprint = BTreeMap::new();
        for (name, mut value) in entries {
            let name = aliases.apply(&name);
            aliases.apply_within(&mut value);
            unorder(&mut value);
            if prune(&format!("{name}: "), &mut value) {
                footprint.insert(name, value);
            }
        }
        Self(footprint)
    }

    pub fn parse(text: &str) -> Self {
        let entry = |line: &str| {
            let (name, json) = line.split_once('\t').expect("a name and a tab");
            let mut value = serde_json::from_str(json).expect("JSON");
            prune(&format!("{name}: "), &mut value).then(|| (name.to_owned(), value))
        };
        Self(text.lines().filter_map(entry).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One line for each place where `ours` is not as here.
    pub fn differences(&self, ours: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for name in BTreeSet::from_iter(self.0.keys().chain(ours.0.keys())) {
            let [left, right] = [self, ours].map(|side| side.0.get(name).unwrap_or(&Value::Null));
            compare(&format!("{name}: "), left, right, &mut lines);
        }
        lines
    }
}

impl fmt::Display for Footprint {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| writeln!(out, "{name}\t{value}"))
    }
}

/// Leaves out the devices that stand at the addresses of egress targets. Those addresses are not random.
fn is_of_scenario(device: &&Device) -> bool {
    !device.hostname.starts_with(TARGET_PREFIX)
}

/// Leaves out the installation itself, and what Kubernetes makes.
fn is_child(object: &Value) -> bool {
    let installed = ["operator", "proxies", "default", "tailkeeper", "tailkeeper-ca", "kube-apiserver-auth-proxy"];
    let is_applied = object["metadata"]["managedFields"][0]["manager"] == "sandbox";
    object.namespace() == NAMESPACE
        && !(installed.contains(&object.name()) || is_applied)
        && !object.label("endpointslice.kubernetes.io/managed-by").ends_with(".k8s.io")
}

/// What an operator decides about an object, with files decoded and conditions keyed by type.
fn essence(object: &Value) -> Value {
    let mut kept = object.clone();
    let metadata = ["labels", "annotations", "finalizers", "ownerReferences"];
    kept["metadata"].as_object_mut().unwrap().retain(|key, _| metadata.contains(&key.as_str()));
    let mut noise = vec!["apiVersion", "kind"];
    if object.namespace() == NAMESPACE {
        noise.push("status");
    } else if object["apiVersion"].text().starts_with("tailscale.com/") || object["kind"] == "Ingress" {
        noise.push("spec");
    }
    kept.as_object_mut().unwrap().retain(|key, _| !noise.contains(&key.as_str()));
    for field in ["data", "binaryData"] {
        let Some(files) = kept.get_mut(field).and_then(Value::as_object_mut) else { continue };
        files.retain(|key, _| object["kind"] != "Secret" || !PROXY_KEYS.is_match(key));
        for (key, content) in files {
            let text = object.data(key).unwrap_or_default();
            *content = serde_json::from_str(&text).unwrap_or(text.into());
        }
    }
    if let Some(conditions) = kept.pointer_mut("/status/conditions") {
        let keyed = conditions.items().iter().map(|it| {
            let mut facts = json!({"status": it["status"], "reason": it["reason"], "message": it["message"]});
            if it["type"] == "ProxyGroupAvailable" {
                facts["count"] = it["message"].clone();
            }
            (it["type"].text().to_owned(), facts)
        });
        *conditions = Value::Object(keyed.collect());
    }
    kept
}

/// The official operator lists replicas, names and ports in any order, and repeats the first replica at the top of a status.
fn unorder(object: &mut Value) {
    for list in ["/endpoints", "/status/devices"] {
        let Some(items) = object.pointer_mut(list).and_then(Value::as_array_mut) else { continue };
        items.sort_by_key(|item| item["hostname"].to_string());
    }
    let services = object.pointer_mut("/data/cap-106.hujson/AdvertiseServices");
    services.and_then(Value::as_array_mut).into_iter().for_each(|names| names.sort_by_key(Value::to_string));
    let egress = object.pointer_mut("/binaryData/egress-services").and_then(Value::as_object_mut);
    for ports in egress.into_iter().flat_map(|entries| entries.values_mut()).map(|entry| &mut entry["ports"]) {
        ports.as_array_mut().into_iter().for_each(|ports| ports.sort_by_key(Value::to_string));
    }
    if object["status"]["devices"].items().len() > 1 {
        object["status"].as_object_mut().unwrap().retain(|key, _| key != "hostname" && key != "tailnetIPs");
    }
}

/// A call without what varies between runs. Repeats count once, and the official operator's own login not at all.
fn request(call: &Call) -> Option<(String, Value)> {
    let options = &call.json()["capabilities"]["devices"]["create"];
    let line = format!("{:?} {} {} {}", call.verb, call.resource, call.name, options["tags"]);
    (options["tags"] != json!(["tag:k8s-operator"])).then(|| (line, options.clone()))
}

/// Random texts and numbers, each with what it stands for.
#[derive(Default)]
struct Aliases {
    names: BTreeMap<String, String>,
    pattern: Option<Regex>,
}

impl Aliases {
    fn of(cluster: &PopulatedCluster, objects: &[Value]) -> Self {
        let mut aliases = Self::default();
        let generated = Regex::new("^(ts-.*-)[a-z0-9]{5}$").unwrap();
        for service in objects.iter().filter(|it| it["kind"] == "Service" && it.namespace() == NAMESPACE) {
            if let Some(parts) = generated.captures(service.name()) {
                let parent = service.label("tailscale.com/parent-resource-type");
                aliases.add(service.name(), format!("{}<{parent}>", &parts[1]));
            }
        }
        let names = std::mem::take(&mut aliases.names);
        let stable = |name: &str| names.iter().fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
        for object in objects.iter().chain(&cluster.w.list("Pod", "")) {
            let (name, spec, status) = (stable(object.name()), &object["spec"], &object["status"]);
            aliases.add(object.uid(), format!("<uid of {name}>"));
            let pod_ips = status["podIPs"].items().iter().map(|entry| &entry["ip"]);
            for ip in spec["clusterIPs"].items().iter().chain(pod_ips).map(Value::text).filter(|ip| *ip != "None") {
                aliases.add_address(ip, &name);
            }
            if object.namespace() == NAMESPACE {
                aliases.add(status["loadBalancer"]["ingress"][0]["ip"].text(), format!("<balancer of {name}>"));
            }
            for port in spec["ports"].items() {
                let lowest_drawn = if port["name"] == "static-endpoint-port" { 1024 } else { 10_000 };
                let is_drawn = |number: &&Value| number.as_u64() >= Some(lowest_drawn);
                for number in [&port["nodePort"], &port["targetPort"]].into_iter().filter(is_drawn) {
                    aliases.add(&number.to_string(), "<port>");
                }
            }
        }
        for tailnet in cluster.tailnets() {
            let state = tailnet.state();
            aliases.add(tailnet.url(), format!("<url of {}>", state.suffix));
            state.keys.iter().for_each(|key| aliases.add(&key.secret, "<auth key>"));
            for device in state.devices.values().filter(is_of_scenario) {
                aliases.add(&device.id, format!("<id of {}>", device.hostname));
                device.addresses.iter().for_each(|ip| aliases.add_address(&ip.to_string(), &device.hostname));
            }
            for (name, service) in &state.services {
                service["addrs"].items().iter().for_each(|ip| aliases.add_address(ip.text(), name));
                let owners = service["annotations"]["tailscale.com/owner-references"].text();
                let owners: Value = serde_json::from_str(owners).unwrap_or_default();
                aliases.add(owners["ownerRefs"][0]["operatorID"].text(), "<owner>");
            }
        }
        aliases.names.extend(names);
        // Each operator has its own idea of the current version.
        for workload in objects {
            let image = workload["spec"]["template"]["spec"]["containers"][0]["image"].text();
            let Some((name, tag)) = image.strip_prefix("tailscale/").and_then(|it| it.split_once(':')) else {
                continue;
            };
            if name == "tsrecorder" {
                aliases.add(image, "<default recorder image>");
            } else if matches!(tag, "latest" | "stable" | tailkeeper_api::images::DEFAULT_RELEASE) {
                aliases.add(image, format!("<default {name} image>"));
            }
        }
        ["cap-141", "cap-145"].into_iter().for_each(|version| aliases.add(version, "cap-<relay version>"));
        let choices: Vec<_> = aliases.names.keys().rev().map(|text| regex::escape(text)).collect();
        aliases.pattern = Regex::new(&format!(r"\b({})\b", choices.join("|"))).ok();
        aliases
    }

    fn add(&mut self, text: &str, alias: impl Into<String>) {
        if !text.is_empty() {
            self.names.insert(text.to_owned(), alias.into());
        }
    }

    fn add_address(&mut self, ip: &str, holder: &str) {
        self.add(ip, format!("<{} of {holder}>", if ip.contains(':') { "IPv6" } else { "IPv4" }));
    }

    fn apply(&self, text: &str) -> String {
        let pattern = self.pattern.as_ref().expect("a valid pattern");
        pattern.replace_all(text, |found: &Captures| self.names[&found[0]].clone()).into_owned()
    }

    fn apply_within(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.apply(text),
            Value::Number(number) => {
                if let Some(alias) = self.names.get(&number.to_string()) {
                    *value = alias.clone().into();
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply_within(item)),
            Value::Object(fields) => {
                *fields = std::mem::take(fields).into_iter().map(|(key, value)| (self.apply(&key), value)).collect();
                fields.values_mut().for_each(|value| self.apply_within(value));
            }
            _ => {}
        }
    }
}

/// Removes the deliberate differences, and maps that they leave empty. Tells whether anything is left.
fn prune(path: &str, value: &mut Value) -> bool {
    static PLACES: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(DELIBERATE).unwrap());
    if PLACES.is_match(path) {
        return false;
    }
    match value {
        Value::Object(fields) => fields.retain(|key, value| {
            let may_vanish = ["metadata", "annotations", "data"].contains(&key.as_str());
            prune(&format!("{path}.{key}"), value) && !(may_vanish && *value == json!({}))
        }),
        Value::Array(items) => items.retain_mut(|item| prune(&format!("{path}[]"), item)),
        _ => {}
    }
    true
}

fn compare(path: &str, official: &Value, ours: &Value, lines: &mut Vec<String>) {
    static MAY_ADD: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(ADDED).unwrap());
    static MAY_DROP: LazyLock<RegexSet> = LazyLock::new(|| RegexSet::new(DROPPED).unwrap());
    match (official, ours) {
        _ if official == ours || is_safer_default(path, official, ours) => {}
        (Value::Null, _) if MAY_ADD.is_match(path) => {}
        (_, Value::Null) if MAY_DROP.is_match(path) => {}
        (Value::Object(these), Value::Object(those)) => {
            for key in BTreeSet::from_iter(these.keys().chain(those.keys())) {
                // Kubernetes defaults this by the image's tag, and the official operator's default tag is `latest`.
                let has_default_image = ours["image"].text().starts_with("<default ");
                let is_kept_on_node = official[key] == "Always" && ours[key] == "IfNotPresent";
                if key == "imagePullPolicy" && has_default_image && is_kept_on_node {
                    continue;
                }
                if these.contains_key(key) != those.contains_key(key) && official[key] == ours[key] {
                    lines.push(format!("{path}.{key}\n    is null on one side and absent on the other"));
                }
                compare(&format!("{path}.{key}"), &official[key], &ours[key], lines);
            }
        }
        (Value::Array(these), Value::Array(those)) => {
            let (these, those) = (without(&MAY_DROP, path, these, those), without(&MAY_ADD, path, those, these));
            if these.len() != those.len() {
                return lines.push(format!("{path}\n    official: {official}\n    ours:     {ours}"));
            }
            for (index, (this, that)) in these.into_iter().zip(those).enumerate() {
                compare(&format!("{path}[{index}]"), this, that, lines);
            }
        }
        _ => lines.push(format!("{path}\n    official: {official}\n    ours:     {ours}")),
    }
}

/// Where we have our default in place of its own.
fn is_safer_default(path: &str, official: &Value, ours: &Value) -> bool {
    match path.rsplit('.').next().unwrap_or_default() {
        "serviceAccount" | "serviceAccountName" => {
            official == "proxies" && path.starts_with(&format!("StatefulSet {NAMESPACE}/{}:", ours.text()))
        }
        "updateStrategy" => *ours == json!({"type": "OnDelete"}),
        "readinessGates" => official.is_null() && *ours == json!([{"conditionType": "tailkeeper.dev/serving"}]),
        "cpu" => official == "1m" && ours == "10m",
        "memory" => official == "1Mi" && ours == "64Mi",
        _ => false,
    }
}

/// The items of a list, but for those that the other side lacks at one of these places.
fn without<'a>(places: &RegexSet, path: &str, items: &'a [Value], others: &[Value]) -> Vec<&'a Value> {
    let is_excused = |item: &Value| {
        let verbs = Vec::from_iter(item["verbs"].items().iter().map(Value::text)).join(",");
        !others.contains(item) && places.is_match(&format!("{path}[{}{verbs}]", item["name"].text()))
    };
    items.iter().filter(|item| !is_excused(item)).collect()
}
