//! Kustomize's two sorts of patch, each as the fields that it sets.

use crate::read::Node;

/// The kind that a patch's `target` selects. It is empty for another project's, which may have a Connector too.
pub(super) fn target_kind(target: &Node) -> Option<&str> {
    let kind = target.get("kind")?.as_str()?;
    let group = target.get("group").and_then(Node::as_str).unwrap_or_default();
    let is_known = ["", "tailscale.com", "tailkeeper.dev"].contains(&group) || group.ends_with("networking.k8s.io");
    Some(if is_known { kind } else { "" })
}

/// What a JSON patch adds or replaces, if this is one. An item of a list is left out, as the list's others are not known.
pub(super) fn fields_of_operations(patch: &Node) -> Option<Node> {
    const MAX_OPERATIONS: usize = 200;
    const MAX_KEYS: usize = 20;

    let operations = patch.items().filter(|items| items.first().is_some_and(|first| first.get("op").is_some()))?;
    let mut fields = Node::object(patch.at, []);
    for operation in operations.iter().take(MAX_OPERATIONS) {
        let (Some(path), Some(value)) = (operation.get("path"), operation.get("value")) else { continue };
        let keys = path.as_str().unwrap_or_default().split('/').skip(1);
        let keys = Vec::from_iter(keys.map(|key| key.replace("~1", "/").replace("~0", "~")));
        let is_in_list = keys.iter().any(|key| key == "-" || key.parse::<usize>().is_ok());
        let sets = matches!(operation.get("op").and_then(Node::as_str), Some("add" | "replace"));
        if sets && !is_in_list && (1..=MAX_KEYS).contains(&keys.len()) {
            let mut value = value.clone();
            value.at = path.at;
            fields = fields.with(&Vec::from_iter(keys.iter().map(String::as_str)), value);
        }
    }
    Some(fields)
}

/// A strategic merge patch without its directives, such as `$patch`, and without the nulls that remove a field.
pub(super) fn fields_of_merge(patch: &Node) -> Node {
    if let Some(items) = patch.items() {
        return Node::list(patch.at, items.iter().filter(|item| item.get("$patch").is_none()).map(fields_of_merge));
    }
    if patch.fields().is_empty() {
        return patch.clone();
    }
    let kept = patch.fields().iter().filter(|(key, value)| !key.starts_with('$') && !value.is_null());
    Node::object(patch.at, kept.map(|(key, value)| (key.as_str(), fields_of_merge(value))))
}
