//! Every manifest in `tests/cases` gets its verdict.

use tailkeeper_rules::{Finding, RuleId, Settings};

use crate::support::{case_files, documents, judge, judge_with};

struct Case {
    name: String,
    text: String,
}

impl Case {
    fn all() -> impl Iterator<Item = Self> {
        case_files().into_iter().map(|(name, text)| Self { name, text })
    }

    fn header(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(&format!("# {key}: ")))
    }

    fn rule(&self) -> Option<RuleId> {
        self.header("rule").map(|id| id.parse().unwrap())
    }

    fn repaired(&self) -> Option<String> {
        let repair = self.header("repair")?.replace(r"\n", "\n");
        let (old, new) = repair.split_once(" =>").unwrap();
        let (before, after) = self.text.rsplit_once(old).unwrap_or_else(|| panic!("{}: no {old:?}", self.name));
        Some([before, new.strip_prefix(' ').unwrap_or(new), after].concat())
    }
}

#[test]
fn every_case_gets_its_verdict_from_its_rule_on_its_field() {
    for case in Case::all() {
        let findings = judge(&documents(&case.text));
        let verdict = findings.first().map_or("allow", |finding| finding.verdict.as_str());
        assert_eq!(Some(verdict), case.header("expect"), "{}: {findings:#?}", case.name);
        let is_expected = |finding: &Finding| {
            Some(finding.rule) == case.rule() && Some(&*finding.field.to_string()) == case.header("field")
        };
        assert!(verdict == "allow" || findings.iter().any(is_expected), "{}: {findings:#?}", case.name);
        let mut alike = findings.iter().filter(|finding| finding.verdict.as_str() == verdict);
        assert!(alike.all(|finding| Some(finding.rule) == case.rule()), "{}: {findings:#?}", case.name);
    }
}

#[test]
fn every_rule_fails_a_case_and_passes_its_repair() {
    let mut untested = RuleId::ALL.to_vec();
    // A case cannot be a deletion. `updates` has those.
    untested.retain(|rule| *rule != RuleId::DeletionInUse);
    // Nor can it be a chart's values. The tests of `check` have those.
    untested.retain(|rule| *rule != RuleId::ChartValueIgnored);
    // Nor can it hold a certificate, which only the operator reads. Its own tests have those.
    untested.retain(|rule| *rule != RuleId::DomainNotCovered);
    for case in Case::all() {
        let Some(repaired) = case.repaired() else { continue };
        let findings = judge(&documents(&repaired));
        let is_faulty = findings.iter().any(|finding| finding.is_denial() || Some(finding.rule) == case.rule());
        assert!(!is_faulty, "{}: {findings:#?}", case.name);
        untested.retain(|rule| Some(*rule) != case.rule());
    }
    assert_eq!(untested, [], "these rules need a case with a repair");
}

#[test]
fn a_rule_that_is_switched_off_is_silent_and_the_others_are_not() {
    for (rule, manifests) in Case::all().filter_map(|case| Some((case.rule()?, documents(&case.text)))) {
        let mut others = judge(&manifests);
        others.retain(|finding| finding.rule != rule);
        assert_eq!(judge_with(&Settings { disabled: [rule].into(), ..Settings::default() }, &manifests), others);
    }
}

#[test]
fn every_invalid_object_can_still_be_labelled() {
    for case in Case::all() {
        let mut manifests = documents(&case.text);
        let mut labelled = manifests.last().unwrap().clone();
        labelled["metadata"]["labels"]["team"] = "payments".into();
        labelled["metadata"]["finalizers"] = vec!["tailscale.com/finalizer"].into();
        manifests.push(labelled);
        assert!(!judge(&manifests).iter().any(Finding::is_denial), "{}", case.name);
    }
}
