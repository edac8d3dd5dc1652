//! ProxyClass: whether one can be used.

use std::ops::RangeInclusive;

use tailkeeper_api::{PortRange, ProxyClass};
use tailkeeper_engine::{Cached, Fact};
use tailkeeper_rules::{Finding, RuleId};

use super::admission::{admit, findings, refuse};
use crate::base::{Cause, Condition, Mode, Problem, Subject, problem};
use crate::cache::{Cache, View};
use crate::records::stored;

pub const CLASS_READY: &str = "ProxyClassReady";

/// The class of this name, if one is named. It is judged here and now, so no user waits for its status.
pub fn resolve(view: &View, name: Option<&str>) -> Result<Option<Cached<ProxyClass>>, Problem> {
    let Some(name) = name else { return Ok(None) };
    let class = view
        .spec::<ProxyClass>(name)
        .ok_or_else(|| problem!(ProxyClassMissing, "ProxyClass {name:?} does not exist; create it, or name another"))?;
    match check(view, &class) {
        Err(problem) if problem.cause == Cause::Invalid => {
            Err(problem!(ProxyClassInvalid, "ProxyClass {name:?} is not valid: {problem}"))
        }
        result => result.map(|()| Some(class)),
    }
}

/// Fails as [`Cause::Progressing`] while the verdict is not known.
pub fn check(view: &View, class: &Cached<ProxyClass>) -> Result<(), Problem> {
    let blocks = |finding: &&Finding| match finding.rule {
        RuleId::ProxyClassMonitorCrdMissing => true,
        RuleId::ProxyClassPortClash => yields_ports(view, class),
        _ => finding.is_denial(),
    };
    refuse(findings(view, &class.object).iter().filter(blocks))?;
    if has_usual_ports(class) {
        return Ok(());
    }
    let allowed = match (view.fact::<NodePortRange>(&()), view.settings.mode) {
        (Some(range), _) => range.0.clone(),
        (None, Mode::Reconciling) => {
            return Err(problem!(Progressing, "asking the API server for its node port range"));
        }
        (None, Mode::StatusOnly) => None,
        // The rules find no fault, so one that the operator reports is about the range.
        (None, Mode::ReadOnly) => {
            let reported = stored::current(&class.object, CLASS_READY).filter(Condition::is_false);
            return reported.map_or(Ok(()), |ready| Err(Problem::new(Cause::Invalid, ready.message)));
        }
    };
    let Some(allowed) = allowed else { return Ok(()) };
    let Some(index) =
        ports(class).iter().position(|range| !allowed.contains(&range.port) || !allowed.contains(&range.last()))
    else {
        return Ok(());
    };
    let (first, last) = allowed.into_inner();
    Err(problem!(
        Invalid,
        "spec.staticEndpoints.nodePort.ports[{index}]: this cluster's node ports are {first}-{last}; stay within them"
    ))
}

fn ports(class: &ProxyClass) -> &[PortRange] {
    class.node_ports().map_or(&[], |settings| &settings.ports)
}

/// Whether every port is in the default range. Only other ports are worth asking the API server about.
pub fn has_usual_ports(class: &ProxyClass) -> bool {
    ports(class).iter().all(|range| range.port >= 30_000 && range.last() <= 32_767)
}

/// Whether an older, usable class has one of this class's ports.
fn yields_ports(view: &View, class: &Cached<ProxyClass>) -> bool {
    let overlaps = |a: &PortRange, b: &PortRange| a.port <= b.last() && b.port <= a.last();
    view.all::<ProxyClass>().any(|other| {
        other.meta().seniority() < class.meta().seniority()
            && ports(&other).iter().any(|theirs| ports(class).iter().any(|ours| overlaps(ours, theirs)))
            && admit(view, &other.object).is_ok()
    })
}

/// `None` if the API server would not say.
#[derive(PartialEq)]
pub struct NodePortRange(pub Option<RangeInclusive<i64>>);

impl Fact for NodePortRange {
    type Key = ();
}

impl NodePortRange {
    /// It is a fact about the cluster, and outlives the class that asked for it.
    pub fn record(self, cache: &Cache) {
        cache.engine.set_fact(&Subject::Task(Subject::INSTALLATION, "".into()), &(), Some(self));
    }
}
