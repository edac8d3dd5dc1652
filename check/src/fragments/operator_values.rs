//! The values of the operator's own chart, and the keys among them that it ignores.

use std::sync::LazyLock;

use tailkeeper_rules::{FieldPath, Finding, RuleId, quote};

use crate::read::{self, Node, segment};
use crate::spelling::{is_slip, nearest};
use crate::variables::is_unfilled;

/// The official operator's, whose values ours takes, and ours.
const CHARTS: [&str; 2] = ["tailscale-operator", "tailkeeper"];
/// Maps that have defaults, and whose keys the user chooses all the same.
const FREE_MAPS: [&str; 5] = ["labels", "nodeSelector", "podSecurityContext", "resources", "securityContext"];
/// The chart or Helm reads these, though they have no default.
const ALSO_READ: [&str; 5] =
    ["annotations", "enabled", "global", "operatorConfig.image.repo", "proxyConfig.image.repo"];
const MAX_FINDINGS: usize = 100;

static DEFAULTS: LazyLock<Node> = LazyLock::new(|| {
    let mut defaults = None;
    let _ = read::parse(include_str!("../../../deploy/chart/files/defaults.yaml"), |it| defaults = Some(it));
    defaults.expect("the chart has defaults")
});

/// Whether the map under `key` of `parent` is given to the operator's chart.
pub(super) fn are_under(parent: &Node, key: &str) -> bool {
    match key {
        // Flux, kustomize's `helmCharts` and the HelmChart of K3s.
        "values" | "valuesInline" | "valuesContent" => names_the_chart(parent),
        // A chart that has it as a dependency.
        _ => CHARTS.contains(&key) && parent.get(key).is_some_and(has_a_section),
    }
}

pub(super) fn names_the_chart(release: &Node) -> bool {
    let fields = ["chart.spec.chart", "chartRef.name", "chart", "name"];
    let name = fields.into_iter().find_map(|field| release.find(&field.into())?.as_str());
    // A chart in the repository itself may wrap the operator's, and have values of its own.
    name.filter(|name| !name.starts_with('.')).is_some_and(|name| CHARTS.contains(&name))
}

fn has_a_section(values: &Node) -> bool {
    values.fields().iter().any(|(key, _)| key == "oauth" || DEFAULTS.get(key).is_some() && key.ends_with("Config"))
}

/// Whether it has keys that only the operator's chart has, for a file that does not say which chart it is for.
pub(super) fn are_evident(values: &Node) -> bool {
    let has = |key: &str| values.get(key).is_some();
    has("apiServerProxyConfig")
        || has("oauthSecretVolume")
        || (has("operatorConfig") && (has("oauth") || has("proxyConfig")))
}

/// The keys that the chart ignores, and the default class, which counts as missing until the input is found to have it.
pub(crate) fn findings(values: &Node) -> Vec<Finding> {
    let mut found = Vec::new();
    compare(values, &DEFAULTS, &[], &mut found);
    let field = FieldPath::new("proxyConfig.defaultProxyClass");
    if let Some(class) = values.find(&field).and_then(Node::as_str).filter(|it| !it.is_empty() && !is_unfilled(it)) {
        found.push(Finding::new(RuleId::ProxyClassMissing, field, format!("there is no ProxyClass {}", quote(class))));
    }
    found
}

fn compare(section: &Node, defaults: &Node, path: &[&str], found: &mut Vec<Finding>) {
    for (key, value) in section.fields() {
        let path = [path, &[key.as_str()]].concat();
        match defaults.get(key) {
            Some(default) if default.fields().is_empty() || FREE_MAPS.contains(&key.as_str()) => {}
            Some(default) => compare(value, default, &path, found),
            None if ALSO_READ.contains(&path.join(".").as_str()) || found.len() == MAX_FINDINGS => {}
            None => found.push(ignored(&path, defaults)),
        }
    }
}

fn ignored(path: &[&str], siblings: &Node) -> Finding {
    let field = FieldPath::from_iter(path.iter().map(|key| segment(key)));
    let finding = Finding::new(RuleId::ChartValueIgnored, field, "is ignored by the operator's chart");
    let key = path.last().copied().unwrap_or_default();
    let sibling = nearest(key, siblings.fields().iter().map(|(key, _)| key.as_str())).filter(|it| is_slip(key, it));
    // `clientSecretKey` is near `clientSecret`, but its value is a key of a Secret and no credential.
    let lowercase = key.to_ascii_lowercase();
    let names_a_secret = lowercase.ends_with("key") || (lowercase.contains("secret") && sibling.is_none());
    if path.first() == Some(&"oauth") && names_a_secret {
        return finding.with_fix(
            "the chart reads client_id and client_secret of the Secret operator-oauth; to name another, use oauthSecretVolume",
        );
    }
    if let Some(sibling) = sibling {
        return finding.with_fix(format!("did you mean {sibling}?"));
    }
    if siblings.get(&format!("{key}Config")).is_some() {
        return finding.with_fix(format!("did you mean {key}Config?"));
    }
    let section = DEFAULTS.fields().iter().find(|(name, it)| name.ends_with("Config") && it.get(key).is_some());
    match section {
        Some((section, _)) if key != "namespace" => finding.with_fix(format!("did you mean {section}.{key}?")),
        _ => finding,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_maps_that_the_chart_leaves_free_are_free_here() {
        let template = include_str!("../../../deploy/chart/templates/_values.tpl");
        let lists = template.lines().filter(|line| line.contains("Maps := list"));
        let free = Vec::from_iter(lists.flat_map(|line| line.split('"').skip(1).step_by(2)));
        assert!(free.len() > 10 && FREE_MAPS.iter().all(|key| free.contains(key)), "{free:?}");

        let mut sections = vec![&*DEFAULTS];
        while let Some(section) = sections.pop() {
            for (key, default) in section.fields().iter().filter(|(_, default)| !default.fields().is_empty()) {
                assert_eq!(free.contains(&key.as_str()), FREE_MAPS.contains(&key.as_str()), "{key}");
                sections.extend(Some(default).filter(|_| !FREE_MAPS.contains(&key.as_str())));
            }
        }
    }
}
