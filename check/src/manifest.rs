//! Telling which documents are ours, also when their `apiVersion` or `kind` is mistyped.

use tailkeeper_rules::{Finding, Kind, RuleId, Settings, quote};

use crate::read::Node;
use crate::schema::Schemas;
use crate::spelling::{is_slip, nearest};

/// One object of a document. The items of a typed list, such as a ServiceList, take their type from it.
pub(crate) struct Manifest<'a> {
    pub node: &'a Node,
    pub api_version: &'a str,
    pub kind: &'a str,
}

pub(crate) enum Recognition {
    Judged(Kind),
    Mistyped(Finding),
    Unrelated,
}

/// The objects of a document, with lists flattened.
pub(crate) fn manifests(document: &Node) -> Vec<Manifest<'_>> {
    let mut found = Vec::new();
    flatten(Manifest { node: document, api_version: "", kind: "" }, &mut found);
    found
}

fn flatten<'a>(inherited: Manifest<'a>, found: &mut Vec<Manifest<'a>>) {
    let node = inherited.node;
    let api_version = node.get("apiVersion").and_then(Node::as_str).unwrap_or(inherited.api_version);
    let kind = node.get("kind").and_then(Node::as_str).unwrap_or(inherited.kind);
    let item_kind = kind.strip_suffix("List");
    match node.items().or_else(|| item_kind.and(node.get("items")?.items())) {
        Some(items) => {
            let kind = item_kind.unwrap_or_default();
            let api_version = if kind.is_empty() { "" } else { api_version };
            items.iter().for_each(|node| flatten(Manifest { node, api_version, kind }, found));
        }
        None if node.fields().is_empty() => {}
        None => found.push(Manifest { node, api_version, kind }),
    }
}

impl<'a> Manifest<'a> {
    pub fn of(node: &'a Node) -> Self {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|key| node.get(key).and_then(Node::as_str).unwrap_or_default());
        Self { node, api_version, kind }
    }

    /// Whether Kubernetes itself has its kind. Any other has a tool or a controller, which may make Services.
    pub fn is_built_in(&self) -> bool {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        let is_of_kubernetes = !group.contains('.') || (group.ends_with(".k8s.io") && !group.starts_with("kustomize."));
        is_of_kubernetes && !["", "Kustomization"].contains(&self.kind)
    }

    pub fn metadata(&self, field: &str) -> Option<&str> {
        let value = self.node.get("metadata")?.get(field).filter(|value| !value.is_stand_in())?;
        value.as_str().filter(|value| !value.is_empty())
    }

    pub fn recognise(&self, schemas: &Schemas, settings: &Settings) -> Recognition {
        let mistyped = |field: &'static str, written: &str, fix: String| {
            let problem =
                if written.is_empty() { "is required".into() } else { format!("{} is not served", quote(written)) };
            Recognition::Mistyped(Finding::new(RuleId::SchemaConstraint, field, problem).with_fix(fix))
        };
        let is_our_group = is_slip(group(self.api_version), "tailscale.com")
            || ["tailscale.", "tailkeeper."].iter().any(|start| self.api_version.starts_with(start));
        let concerns_us = |kind: Kind| match kind {
            Kind::Ingress | Kind::Service => self.mentions_tailscale(settings),
            _ if kind.is_gateway_api() => self.mentions_tailscale(settings),
            // Other projects have a Connector or a DNSConfig too, each in its own group.
            _ => is_our_group || group(self.api_version).is_empty(),
        };

        if let Some((kind, api_version)) = schemas.kinds().find(|(kind, _)| kind.as_str() == self.kind) {
            // Knative's Service is no mistyped one, whereas `extensions/v1beta1` is an Ingress's former group.
            let is_foreign =
                group(self.api_version).contains('.') && !is_slip(group(self.api_version), group(api_version));
            return match api_version == self.api_version || kind.gateway_versions().contains(&self.api_version) {
                true => Recognition::Judged(kind),
                false if concerns_us(kind) && (is_our_group || !is_foreign) => {
                    mistyped("apiVersion", self.api_version, format!("use {api_version}"))
                }
                false => Recognition::Unrelated,
            };
        }
        let of_version = schemas.kinds().filter(|(_, api_version)| group(api_version) == group(self.api_version));
        let guess = nearest(self.kind, of_version.map(|(kind, _)| kind.as_str()));
        match guess.filter(|guess| is_slip(self.kind, guess)) {
            Some(guess) if is_our_group || self.mentions_tailscale(settings) => {
                mistyped("kind", self.kind, format!("did you mean {guess}?"))
            }
            None if group(self.api_version) == "tailscale.com" => {
                let ours = schemas.kinds().filter(|(_, api_version)| group(api_version) == "tailscale.com");
                let names: Vec<_> = ours.map(|(kind, _)| kind.as_str()).collect();
                mistyped("kind", self.kind, format!("use one of {}", names.join(", ")))
            }
            _ => Recognition::Unrelated,
        }
    }

    /// Whether one of our annotations or classes appears, even under a misspelt or misplaced field.
    pub fn mentions_tailscale(&self, settings: &Settings) -> bool {
        fn search(node: &Node, class: &str) -> bool {
            node.fields().iter().any(|(key, value)| {
                let names_our_class = value.as_str().is_some_and(|value| value == class || value == "tailscale");
                key.starts_with("tailscale.com/")
                    || (names_our_class && key.to_lowercase().contains("class"))
                    || (*key != "selector" && search(value, class))
            })
        }
        search(self.node, &settings.ingress_class)
    }
}

fn group(api_version: &str) -> &str {
    match api_version.split_once('/') {
        Some((group, _)) => group,
        None if api_version.contains('.') => api_version,
        None => "",
    }
}
