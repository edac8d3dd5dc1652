//! What kustomizations change before they apply an object, so that a fault in its file may never reach a cluster.

use std::collections::HashSet;

use tailkeeper_rules::{Finding, Verdict};

use crate::read::{self, Node};
use crate::report::ObjectName;

#[derive(Default)]
pub(crate) struct Overlays {
    /// Kinds and names. An empty one stands for any.
    targets: HashSet<(String, String)>,
    sets_namespaces: bool,
}

fn text<'a>(node: &'a Node, field: &str) -> &'a str {
    node.get(field).and_then(Node::as_str).unwrap_or_default()
}

fn items<'a>(node: &'a Node, field: &str) -> &'a [Node] {
    node.get(field).and_then(Node::items).unwrap_or_default()
}

impl Overlays {
    /// Takes Kustomize's own, and Flux's.
    pub fn add_kustomization(&mut self, node: &Node) {
        let node = node.get("spec").unwrap_or(node);
        self.sets_namespaces |= ["namespace", "targetNamespace"].iter().any(|field| node.get(field).is_some());
        let patches = ["patches", "patchesJson6902"].into_iter().flat_map(|list| items(node, list));
        let replaced = items(node, "replacements").iter().flat_map(|replacement| items(replacement, "targets"));
        for change in patches.chain(replaced) {
            let Some(target) = change.get("target").or(change.get("select")) else {
                self.add_patch(text(change, "patch"));
                continue;
            };
            let name = Some(text(target, "name")).filter(|name| !name.contains(['*', '|', '[', '+']));
            self.targets.insert((text(target, "kind").into(), name.unwrap_or_default().into()));
        }
    }

    /// One that names its own target.
    pub fn add_patch(&mut self, patch: &str) {
        let _ = read::parse(patch, |patch| {
            let name = patch.get("metadata").map(|metadata| text(metadata, "name"));
            self.targets.extend(name.map(|name| (text(&patch, "kind").into(), name.into())));
        });
    }

    /// Makes a warning of a denial that a kustomization may mend.
    pub fn soften(&self, object: &ObjectName, has_namespace: bool, finding: &mut Finding) {
        let (kind, name) = (object.kind.as_str(), object.name.as_str());
        let is_target = |(kind, name): (&str, &str)| self.targets.contains(&(kind.into(), name.into()));
        if finding.is_denial()
            && ([(kind, name), (kind, ""), ("", name)].into_iter().any(is_target)
                || (finding.rule.goes_by_namespace() && self.sets_namespaces && !has_namespace))
        {
            finding.verdict = Verdict::Warn;
            finding.fix += ", unless a kustomization mends it";
        }
    }
}
