//! A map that a chart or a controller makes an Ingress or a Service of.

use tailkeeper_api::annotations::{INGRESS_CLASS, PREFIX};
use tailkeeper_rules::Kind;

use super::stand_ins;
use crate::read::Node;

const INGRESS_CLASS_KEYS: [&str; 4] = ["ingressClassName", "className", "ingressClass", "class"];
const ANNOTATION_KEYS: [&str; 4] = ["annotations", "customAnnotations", "extraAnnotations", "additionalAnnotations"];
const SERVICE_FIELDS: [&str; 7] = [
    "type",
    "loadBalancerClass",
    "loadBalancerSourceRanges",
    "clusterIP",
    "externalName",
    "ipFamilies",
    "ipFamilyPolicy",
];

/// Whether a section has no Tailscale settings under this key but its own.
pub(super) fn reads(key: &str) -> bool {
    ["metadata", "spec", "labels", "loadBalancerClass"].contains(&key)
        || INGRESS_CLASS_KEYS.contains(&key)
        || ANNOTATION_KEYS.contains(&key)
}

/// The kind that a key such as `ingress`, `envoyService` or `serviceAnnotations` speaks of.
pub(super) fn kind_named_by(key: &str) -> Option<Kind> {
    let key = key.to_ascii_lowercase();
    let is_other = ["serviceaccount", "servicemonitor"].iter().any(|other| key.contains(other));
    // A Gateway's `infrastructure` goes onto the Service that its controller makes.
    if (key.contains("service") && !is_other) || key.contains("svc") || key == "infrastructure" {
        Some(Kind::Service)
    } else if key.contains("ingress") {
        Some(Kind::Ingress)
    } else {
        None
    }
}

pub(super) struct Section<'a>(pub &'a Node);

impl<'a> Section<'a> {
    /// Some charts have an object's `metadata` and `spec`, and most have their fields side by side.
    fn field(&self, part: &str, keys: &[&str]) -> Option<&'a Node> {
        let places = [Some(self.0), self.0.get(part)].into_iter().flatten();
        places.flat_map(|place| keys.iter().filter_map(|key| place.get(key))).find(|value| !value.is_empty())
    }

    fn annotations(&self) -> Option<&'a Node> {
        self.field("metadata", &ANNOTATION_KEYS)
    }

    pub fn is_ours(&self, ingress_class: &str) -> bool {
        let is_our_class = |class: &Node| class.as_str().is_some_and(|it| it == ingress_class || it == "tailscale");
        let maps = [self.annotations(), self.field("metadata", &["labels"])];
        let mut entries = maps.into_iter().flatten().flat_map(Node::fields);
        entries.any(|(key, value)| key.starts_with(PREFIX) || (key == INGRESS_CLASS && is_our_class(value)))
            || self.field("spec", &INGRESS_CLASS_KEYS).is_some_and(is_our_class)
            || self.field("spec", &["loadBalancerClass"]).is_some_and(is_our_class)
    }

    /// The kind that its own fields give away.
    pub fn evident_kind(&self) -> Option<Kind> {
        let is_load_balancer = self.field("spec", &["type"]).and_then(Node::as_str) == Some("LoadBalancer");
        if self.field("spec", &["ingressClassName"]).is_some() {
            Some(Kind::Ingress)
        } else if is_load_balancer || self.field("spec", &["loadBalancerClass"]).is_some() {
            Some(Kind::Service)
        } else {
            None
        }
    }

    /// The `metadata` and `spec` of the object that it stands for.
    pub fn to_object(&self, kind: Kind) -> Node {
        let mut object = Node::object(self.0.at, []);
        for (name, map) in [("annotations", self.annotations()), ("labels", self.field("metadata", &["labels"]))] {
            if let Some(map) = map.filter(|map| !map.fields().is_empty()) {
                object = object.with(&["metadata", name], quoted(map));
            }
        }
        let spec = if kind == Kind::Ingress { self.ingress_spec() } else { self.service_spec() };
        object.with(&["spec"], Node::object(self.0.at, spec))
    }

    fn service_spec(&self) -> Vec<(&'static str, Node)> {
        SERVICE_FIELDS.into_iter().filter_map(|key| Some((key, self.field("spec", &[key])?.clone()))).collect()
    }

    /// Hosts are read only in the shapes that `helm create` and app-template have, since other charts differ in what they make of them.
    fn ingress_spec(&self) -> Vec<(&'static str, Node)> {
        let mut spec = Vec::new();
        if let Some(class) = self.field("spec", &INGRESS_CLASS_KEYS).filter(|class| class.as_str().is_some()) {
            spec.push(("ingressClassName", class.clone()));
        }
        let tls = self.0.get("tls").filter(|tls| !tls.is_empty());
        let known_tls = tls.and_then(known_tls);
        if tls.is_some() && known_tls.is_none() {
            return spec;
        }
        spec.extend(known_tls.map(|tls| ("tls", tls)));
        if let Some(rules) = self.0.get("hosts").and_then(known_rules) {
            spec.push(("rules", rules));
        }
        if self.0.get("defaultBackend").is_some_and(|backend| !backend.is_empty()) {
            spec.push(("defaultBackend", stand_ins::backend()));
        }
        spec
    }
}

/// Many charts quote each value, so a number or a boolean proves no fault.
fn quoted(map: &Node) -> Node {
    let entries = map.fields().iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| match value.as_str() {
        Some(_) => (key.as_str(), value.clone()),
        None => (key.as_str(), Node::text(value.at, &value.to_json().to_string())),
    });
    Node::object(map.at, entries)
}

/// `[{hosts: [web], secretName: web}]`
fn known_tls(tls: &Node) -> Option<Node> {
    let mut entries = Vec::new();
    for entry in tls.items()? {
        entry.get("hosts")?.items()?;
        let fields = ["hosts", "secretName"].into_iter().filter_map(|key| Some((key, entry.get(key)?.clone())));
        entries.push(Node::object(entry.at, fields));
    }
    Some(Node::list(tls.at, entries))
}

/// `[{host: web, paths: [{path: /, pathType: Prefix}]}]`
fn known_rules(hosts: &Node) -> Option<Node> {
    let mut rules = Vec::new();
    for entry in hosts.items().filter(|items| !items.is_empty())? {
        if entry.fields().iter().any(|(key, _)| key != "host" && key != "paths") {
            return None;
        }
        let paths = entry.get("paths").filter(|paths| !paths.is_empty())?;
        let known_paths: Option<Vec<Node>> = paths.items()?.iter().map(known_path).collect();
        let rule = Node::object(entry.at, [("host", entry.get("host")?.clone())]);
        rules.push(rule.with(&["http", "paths"], Node::list(paths.at, known_paths?)));
    }
    Some(Node::list(hosts.at, rules))
}

/// The chart names the backend.
fn known_path(path: &Node) -> Option<Node> {
    let path_type = path.get("pathType").cloned().unwrap_or_else(|| stand_ins::text("Prefix"));
    let fields = [("path", path.get("path")?.clone()), ("pathType", path_type), ("backend", stand_ins::backend())];
    Some(Node::object(path.at, fields))
}
