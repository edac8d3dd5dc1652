//! Which references that lead nowhere are worth a warning, and what they may have meant.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use tailkeeper_rules::{Finding, Kind, RuleId, quote};

use crate::spelling::{is_one_slip, is_slip, nearest};
use crate::variables::is_unfilled;

/// A missing name is compared with no more names than this, so that the work grows in step with the input.
const MAX_CANDIDATES: usize = 1000;

/// What becomes of a finding that some object is absent.
pub(crate) enum Absence {
    Reported,
    /// The input has the object, in a form that the rules cannot see.
    Disproved,
    /// Something may yet make the object.
    Unsure,
}

/// The names of the input's objects, those in fragments included.
#[derive(Default)]
pub(crate) struct Names {
    /// By kind, then by namespace, which is empty if a manifest names none.
    by_namespace: HashMap<Kind, BTreeMap<String, BTreeSet<String>>>,
    all: HashSet<(Kind, String)>,
    /// The kinds that have an object whose name is not known.
    incomplete: HashSet<Kind>,
    /// Those of other projects' resources, such as a HelmRelease, which often make a Service of their own name.
    makers: HashSet<String>,
}

impl Names {
    pub fn add(&mut self, kind: Kind, namespace: &str, name: &str) {
        if name.is_empty() || is_unfilled(name) {
            return self.add_unknown(kind);
        }
        let namespace = if is_unfilled(namespace) { "" } else { namespace };
        self.by_namespace.entry(kind).or_default().entry(namespace.into()).or_default().insert(name.into());
        self.all.insert((kind, name.into()));
    }

    pub fn add_unknown(&mut self, kind: Kind) {
        self.incomplete.insert(kind);
    }

    pub fn add_maker(&mut self, name: &str) {
        self.makers.insert(name.into());
    }

    /// `name` is the missing one, and `namespace` the one that the referring manifest names. A near name goes into the fix.
    pub fn weigh(&self, finding: &mut Finding, namespace: &str, name: Option<&str>, is_complete: bool) -> Absence {
        let by_default = if is_complete { Absence::Reported } else { Absence::Unsure };
        let (Some(kind), Some(name)) = (kind_referred_to(finding.rule), name) else { return by_default };
        // Charts make Services all the time, and hardly ever one of these.
        let is_seldom_made = matches!(finding.rule, RuleId::ProxyGroupMissing | RuleId::ProxyClassMissing);
        if self.all.contains(&(kind, name.into())) {
            return if is_seldom_made { Absence::Disproved } else { by_default };
        }
        if kind == Kind::Service && self.makers.contains(name) {
            return by_default;
        }
        if let Some(near) = self.near(kind, namespace, name) {
            finding.fix = format!("did you mean {}? If not, {}", quote(near), finding.fix);
            return Absence::Reported;
        }
        if is_seldom_made && !self.incomplete.contains(&kind) { Absence::Reported } else { by_default }
    }

    fn near(&self, kind: Kind, namespace: &str, name: &str) -> Option<&str> {
        let namespaces = self.by_namespace.get(&kind)?;
        // A kustomization may put a manifest that names no namespace in any.
        let sets: Vec<&BTreeSet<String>> = match namespace {
            "" => namespaces.values().take(MAX_CANDIDATES).collect(),
            _ => [namespace, ""].into_iter().filter_map(|it| namespaces.get(it)).collect(),
        };
        let candidates = sets.into_iter().flatten().map(String::as_str).take(MAX_CANDIDATES);
        if let Some(slip) = candidates.clone().find(|candidate| is_one_slip(name, candidate)) {
            return Some(slip);
        }
        // A chart's Services are often named much like their neighbours, so for those only one slip counts.
        let others = candidates.take(if kind == Kind::Service { 0 } else { 20 });
        nearest(name, others).filter(|near| is_slip(name, near))
    }
}

fn kind_referred_to(rule: RuleId) -> Option<Kind> {
    match rule {
        RuleId::ProxyGroupMissing | RuleId::PolicyGroupUnusable => Some(Kind::ProxyGroup),
        RuleId::ProxyClassMissing => Some(Kind::ProxyClass),
        RuleId::TailnetMissing => Some(Kind::Tailnet),
        RuleId::IngressBackendMissing | RuleId::RouteBackendMissing => Some(Kind::Service),
        _ => None,
    }
}
