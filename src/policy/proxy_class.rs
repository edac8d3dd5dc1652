//! ProxyClass: whether one can be used.

use std::ops::RangeInclusive;

use tailkeeper_api::{PortRange, ProxyClass};
use tailkeeper_engine::{Cached, Fact};
use tailkeeper_rules::{Finding, RuleId};

use super::admission::{admit, findings, refuse};
use crate::base::{Cause, Mode, Problem, Subject, problem};
use crate::cache::{Cache, View};
use crate::records::stored;

/// The type of a ProxyClass's readiness condition.
pub const CLASS_READY: &str = "ProxyClassReady";

/// The class of this name, if one is named. It is checked here and now, so that no user waits for its status.
pub fn resolve(view: &View, name: Option<&str>) -> Result<Option<Cached<ProxyClass>>, Problem> {
    resolve_despite(view, name, &[])
}

/// The class of a kube-apiserver group, whose image reads none of the variables that stop other proxies.
pub fn resolve_for_api_server(view: &View, name: Option<&str>) -> Result<Option<Cached<ProxyClass>>, Problem> {
    resolve_despite(view, name, &[RuleId::ProxyClassEnvFatal])
}

fn resolve_despite(
    view: &View,
    name: Option<&str>,
    harmless: &[RuleId],
) -> Result<Option<Cached<ProxyClass>>, Problem> {
    let Some(name) = name else { return Ok(None) };
    let Some(class) = view.spec::<ProxyClass>(name) else {
        return Err(problem!(ProxyClassMissing, "ProxyClass {name:?} does not exist; create it, or name another"));
    };
    match check_despite(view, &class, harmless) {
        Ok(()) => Ok(Some(class)),
        Err(problem) if problem.cause == Cause::Invalid => {
            Err(problem!(ProxyClassInvalid, "ProxyClass {name:?} is not valid: {problem}"))
        }
        Err(problem) => Err(problem),
    }
}

/// Fails if the class cannot be used, and as [`Cause::Progressing`] while that is not yet known.
pub fn check(view: &View, class: &Cached<ProxyClass>) -> Result<(), Problem> {
    check_despite(view, class, &[])
}

fn check_despite(view: &View, class: &Cached<ProxyClass>, harmless: &[RuleId]) -> Result<(), Problem> {
    let mut findings = findings(view, &class.object);
    findings.retain(|finding| !harmless.contains(&finding.rule));
    refuse(findings.iter().filter(|finding| makes_unusable(view, class, finding)))?;

    if has_default_range_ports(class) {
        return Ok(());
    }
    check_node_port_range(view, class)
}

fn makes_unusable(view: &View, class: &Cached<ProxyClass>, finding: &Finding) -> bool {
    match finding.rule {
        RuleId::ProxyClassMonitorCrdMissing => true,
        RuleId::ProxyClassPortClash => clashes_with_older_class(view, class),
        _ => finding.is_denial(),
    }
}

/// Fails if a port of the class is outside the cluster's node port range.
fn check_node_port_range(view: &View, class: &Cached<ProxyClass>) -> Result<(), Problem> {
    let Some(range) = view.fact::<NodePortRange>(&()) else {
        return match view.settings.mode {
            Mode::Reconciling => Err(problem!(Progressing, "asking the API server for its node port range")),
            Mode::StatusOnly => Ok(()),
            // The rules found no fault, so one that the operator reports is about the range.
            Mode::ReadOnly => check_reported_status(class),
        };
    };
    let Some(allowed) = &range.0 else { return Ok(()) };

    for (index, ports) in ports(class).iter().enumerate() {
        if !allowed.contains(&ports.port) || !allowed.contains(&ports.last()) {
            return Err(problem!(
                Invalid,
                "spec.staticEndpoints.nodePort.ports[{index}]: this cluster's node ports are {}-{}; stay within them",
                allowed.start(),
                allowed.end()
            ));
        }
    }
    Ok(())
}

/// Fails if the class's status says that it is not ready.
fn check_reported_status(class: &Cached<ProxyClass>) -> Result<(), Problem> {
    match stored::current_condition(&class.object, CLASS_READY) {
        Some(ready) if ready.is_false() => Err(Problem::new(Cause::Invalid, ready.message)),
        _ => Ok(()),
    }
}

fn ports(class: &ProxyClass) -> &[PortRange] {
    class.node_ports().map_or(&[], |settings| &settings.ports)
}

/// Whether every port is in the default range. Only other ports are worth asking the API server about.
pub fn has_default_range_ports(class: &ProxyClass) -> bool {
    ports(class).iter().all(|range| range.port >= 30_000 && range.last() <= 32_767)
}

/// Whether an older, usable class has one of this class's ports.
fn clashes_with_older_class(view: &View, class: &Cached<ProxyClass>) -> bool {
    view.all::<ProxyClass>().any(|other| {
        let is_older = other.meta().seniority() < class.meta().seniority();
        is_older && share_a_port(class, &other) && admit(view, &other.object).is_ok()
    })
}

fn share_a_port(one: &ProxyClass, other: &ProxyClass) -> bool {
    let overlap = |a: &PortRange, b: &PortRange| a.port <= b.last() && b.port <= a.last();
    ports(one).iter().any(|ours| ports(other).iter().any(|theirs| overlap(ours, theirs)))
}

/// The cluster's node port range. `None` if the API server would not say.
#[derive(PartialEq)]
pub struct NodePortRange(pub Option<RangeInclusive<i64>>);

impl Fact for NodePortRange {
    type Key = ();
}

impl NodePortRange {
    /// Stores the range as a fact of the installation, so that it outlives the class that asked for it.
    pub fn record(self, cache: &Cache) {
        cache.engine.set_fact(&Subject::Task(Subject::INSTALLATION, "".into()), &(), Some(self));
    }
}
