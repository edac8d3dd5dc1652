//! What a fragment is given so that the rules take it for an object of ours.

use tailkeeper_api::annotations::{EXPOSE, INGRESS_CLASS, OLD_TAILNET_IP, TAILNET_FQDN, TAILNET_IP};
use tailkeeper_rules::FieldPath;

use crate::read::{Node, Position};

pub(super) fn text(text: &str) -> Node {
    Node::text(Position::NOWHERE, text)
}

pub(super) fn backend() -> Node {
    let empty = Node::object(Position::NOWHERE, []);
    empty.with(&["service", "name"], text("stand-in")).with(&["service", "port", "name"], text("http"))
}

/// For a fragment that has all of its object's Tailscale settings. If those rule out that it is ours, they stand.
pub(super) fn complete(manifest: Node, ingress_class: &str) -> Node {
    let manifest = or(manifest, &["metadata", "name"], "stand-in");
    match kind(&manifest) {
        "Ingress" if !has_annotation(&manifest, INGRESS_CLASS) => {
            or(manifest, &["spec", "ingressClassName"], ingress_class)
        }
        "Service" if has_target(&manifest) => or(manifest, &["spec", "type"], "ExternalName"),
        "Service" if manifest.find(&"spec.loadBalancerClass".into()).is_some() => {
            or(manifest, &["spec", "type"], "LoadBalancer")
        }
        // A load balancer may get its class from the chart, or from the operator's default.
        "Service" if manifest.find(&"spec.type".into()).is_none_or(|it| it.as_str() == Some("LoadBalancer")) => {
            or(manifest, &["metadata", "annotations", EXPOSE], "true")
        }
        _ => manifest,
    }
}

/// For a fragment whose object may have any other setting.
pub(super) fn complete_part(manifest: Node, ingress_class: &str) -> Node {
    let manifest = complete(manifest, ingress_class);
    match kind(&manifest) {
        "Ingress" => or(manifest, &["spec", "ingressClassName"], ingress_class),
        "Service" if !has_target(&manifest) && manifest.find(&"spec.loadBalancerClass".into()).is_none() => {
            or(manifest, &["metadata", "annotations", EXPOSE], "true")
        }
        "ProxyGroup" if manifest.find(&"spec.kubeAPIServer".into()).is_some() => {
            or(manifest, &["spec", "type"], "kube-apiserver")
        }
        "ProxyGroup" => or(manifest, &["spec", "type"], "ingress"),
        _ => manifest,
    }
}

fn or(manifest: Node, path: &[&str], stand_in: &str) -> Node {
    match path.iter().try_fold(&manifest, |node, key| node.get(key)) {
        Some(value) if !value.is_empty() => manifest,
        _ => manifest.with(path, text(stand_in)),
    }
}

fn kind(manifest: &Node) -> &str {
    manifest.get("kind").and_then(Node::as_str).unwrap_or_default()
}

fn has_annotation(manifest: &Node, key: &str) -> bool {
    manifest.find(&FieldPath::annotation(key)).is_some()
}

fn has_target(manifest: &Node) -> bool {
    [TAILNET_IP, TAILNET_FQDN, OLD_TAILNET_IP].into_iter().any(|key| has_annotation(manifest, key))
}
