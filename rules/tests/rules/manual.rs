//! Generates `docs/rules.md`, and fails when the committed page is stale.

use std::{env, fs};

use tailkeeper_rules::RuleId;

use crate::support::repository;

const REGENERATE: &str = "TAILKEEPER_REGENERATE=1 cargo test -p tailkeeper-rules manual";

const INTRODUCTION: &str = "\
The webhook, the reconciler and `tailkeeper check` apply the same rules. Every message ends with its rule's id in
brackets. [Catch mistakes](check.md) covers updates, and how to switch a rule off.

- **deny**: the object cannot work as written, or a limit or policy forbids it.
- **warn**: the object is admitted, but is probably not what you meant, or needs another that may yet be created.

An Ingress or Service is *on a group* when it names a ProxyGroup in `tailscale.com/proxy-group`, and *standalone* when
it has a proxy of its own. One that the operator does not serve meets only the rules marked \"any\", along with
`annotation-value`, `annotation-ignored` and `annotation-unknown`.
";

fn page() -> String {
    let mut page =
        format!("# Rules\n\n<!-- Generated from rules/src/catalogue.rs by: {REGENERATE} -->\n\n{INTRODUCTION}");
    for rules in RuleId::ALL.chunk_by(|a, b| a.topic() == b.topic()) {
        page +=
            &format!("\n## {}\n\n| Id | Verdict | Applies to | Why | Fix |\n|---|---|---|---|---|\n", rules[0].topic());
        for rule in rules {
            let (verdict, objects) = (rule.verdict().as_str(), rule.applies_to());
            page += &format!("| `{rule}` | {verdict} | {objects} | {} | {} |\n", rule.why(), rule.fix());
        }
    }
    page
}

#[test]
fn the_rules_page_is_current() {
    let path = repository().join("docs/rules.md");
    if env::var_os("TAILKEEPER_REGENERATE").is_some() {
        fs::write(&path, page()).unwrap();
    }
    assert!(fs::read_to_string(path).is_ok_and(|text| text == page()), "docs/rules.md is stale; run: {REGENERATE}");
}
