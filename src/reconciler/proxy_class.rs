//! ProxyClass: whether one can be used. It has no children.

use std::fmt;
use std::ops::RangeInclusive;

use futures::future::BoxFuture;
use serde_json::json;
use tailkeeper_api::{PortRange, ProxyClass};
use tailkeeper_rules::{Finding, RuleId};

use super::{Blueprint, Effect, Executor, Parent, Plan, Step};
use crate::cache::{Cache, Cached, Fact, View};
use crate::cluster::{Kind, Name};
use crate::labels::FINALIZER;
use crate::problem::{Cause, Problem};
use crate::settings::Vantage;
use crate::writer::{self, Setback};

const RANGE_IS: &str = "this cluster's node ports are";

/// The class of this name, if one is named. It is judged here and now, so no user waits for its status.
pub fn resolve(view: &View, name: Option<&str>) -> Result<Option<Cached<ProxyClass>>, Problem> {
    let Some(name) = name else { return Ok(None) };
    let class = view.spec::<ProxyClass>(name).ok_or_else(|| {
        let message = format_args!("ProxyClass {name:?} does not exist; create it, or name another");
        Problem::new(Cause::ProxyClassMissing, message)
    })?;
    match check(view, &class) {
        Err(problem) if problem.cause == Cause::Invalid => {
            Err(Problem::new(Cause::ProxyClassInvalid, format_args!("ProxyClass {name:?} is not valid: {problem}")))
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
    super::refuse(view.findings(&class.object).iter().filter(blocks))?;
    if has_usual_ports(class) {
        return Ok(());
    }
    let allowed = match view.fact::<NodePortRange>(&()) {
        Some(range) => range.0.clone(),
        None if view.settings.vantage == Vantage::Reconciling => {
            return Err(Problem::new(Cause::Progressing, "asking the API server for its node port range"));
        }
        None => reported_range(class),
    };
    let Some(allowed) = allowed else { return Ok(()) };
    let Some(index) =
        ports(class).iter().position(|range| !allowed.contains(&range.port) || !allowed.contains(&range.last()))
    else {
        return Ok(());
    };
    let (first, last) = allowed.into_inner();
    let message =
        format_args!("spec.staticEndpoints.nodePort.ports[{index}]: {RANGE_IS} {first}-{last}; stay within them");
    Err(Problem::new(Cause::Invalid, message))
}

/// The range that the class's status gives, for a process that cannot ask for it.
fn reported_range(class: &ProxyClass) -> Option<RangeInclusive<i64>> {
    class.status.as_ref()?.conditions.iter().find_map(|condition| range_after(RANGE_IS, &condition.message))
}

fn ports(class: &ProxyClass) -> &[PortRange] {
    class.node_ports().map_or(&[], |settings| &settings.ports)
}

/// Whether every port is in the default range. Only other ports are worth asking the API server about.
fn has_usual_ports(class: &ProxyClass) -> bool {
    ports(class).iter().all(|range| range.port >= 30_000 && range.last() <= 32_767)
}

/// Whether an older, usable class has one of this class's ports.
fn yields_ports(view: &View, class: &Cached<ProxyClass>) -> bool {
    let overlaps = |a: &PortRange, b: &PortRange| a.port <= b.last() && b.port <= a.last();
    view.all::<ProxyClass>().any(|other| {
        other.meta().seniority() < class.meta().seniority()
            && ports(&other).iter().any(|theirs| ports(class).iter().any(|ours| overlaps(ours, theirs)))
            && super::admit(view, &other.object).is_ok()
    })
}

impl Parent for ProxyClass {
    fn blueprint(view: &View, class: &Cached<Self>) -> Result<Blueprint, Problem> {
        let needs_range = !has_usual_ports(class) && view.fact::<NodePortRange>(&()).is_none();
        let extra = Plan::of(needs_range.then(|| Step::effect(AskNodePortRange)));
        Ok(Blueprint { finalizers: vec![FINALIZER], extra, ..Blueprint::default() })
    }
}

/// `None` if the API server would not say.
#[derive(PartialEq)]
struct NodePortRange(Option<RangeInclusive<i64>>);

impl Fact for NodePortRange {
    type Key = ();
}

/// For a process that must not even attempt a write.
pub fn assume_any_node_port(cache: &Cache) {
    cache.set_fact(&(), Some(NodePortRange(None)));
}

/// No API tells the range, but the refusal of an impossible port does. A dry run skips that check.
struct AskNodePortRange;

impl Effect for AskNodePortRange {
    fn is_read_only(&self) -> bool {
        true
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let cache = &executor.writer.cache;
            let name = Name::new(&cache.settings.namespace, "tailkeeper-node-port-range");
            let service = json!({
                "metadata": { "name": name.name },
                "spec": { "type": "NodePort", "ports": [{ "port": 1, "nodePort": 777_777 }] },
            });
            let path = Kind::Service.collection(&name.namespace);
            let refusal = match executor.writer.cluster.call(http::Method::POST, &path, Some(&service)).await {
                Err(error) if error.is_transient() => {
                    return Err(writer::failed("try out", Kind::Service, &name, error));
                }
                reply => reply.err().map(|error| error.to_string()).unwrap_or_default(),
            };
            cache.set_fact(&(), Some(NodePortRange(range_after("range of valid ports is", &refusal))));
            Ok(())
        })
    }
}

fn range_after(words: &str, message: &str) -> Option<RangeInclusive<i64>> {
    let range = message.split_once(words)?.1.trim_start();
    let mut numbers = range.split(|c: char| !c.is_ascii_digit()).map(str::parse);
    Some(numbers.next()?.ok()?..=numbers.next()?.ok()?)
}

impl fmt::Display for AskNodePortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ask for the cluster's node port range")
    }
}
