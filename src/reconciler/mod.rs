//! Makes the cluster and the tailnet what the users' objects ask for.
//!
//! Each kind is a pure function from a [`View`] to a [`Blueprint`]. [`converge`] turns that into a [`Plan`], and the
//! [`Executor`] carries it out.

mod child;
pub mod connector;
mod converge;
mod diff;
pub mod dns;
pub mod egress;
mod equal;
mod executor;
mod generated_policies;
mod ingress;
pub mod installation;
mod outcome;
pub mod peer_relay;
mod plan;
pub mod proxy_class;
pub mod proxy_group;
mod rbac;
pub mod recorder;
pub mod replica;
mod service;
pub mod standalone;
mod tags;
pub mod tailnet;
pub mod tailscale_service;
pub mod workload;

use tailkeeper_api as api;
use tailkeeper_rules::Finding;

pub use child::{Child, Family};
pub use converge::{Blueprint, Parent};
pub use diff::changed_fields;
pub use executor::Executor;
pub use outcome::Outcome;
pub use plan::{Effect, Plan, Step};

use crate::cache::{Object, View};
use crate::cluster::Kind;
use crate::problem::{Cause, Problem};
use crate::tailnets::TailnetName;
use crate::work::Subject;

/// The subjects that exist whatever the cluster holds.
const STANDING: [Subject; 4] =
    [Subject::GeneratedPolicies, Subject::DnsRecords, Subject::Installation, Subject::StrayKeys(TailnetName::OWN)];

/// The subjects that an object gives rise to.
fn roots(object: &Object) -> Vec<Subject> {
    let mut roots = Vec::from_iter(object.as_parent());
    roots.extend(object.held_names().cloned().map(Subject::TailscaleService));
    roots.extend(egress::Task::root(object));
    if object.kind == Kind::Tailnet {
        roots.push(Subject::StrayKeys(TailnetName::new(&object.meta.name)));
    }
    roots
}

/// Every subject that there is now.
pub fn subjects(view: &View) -> std::collections::BTreeSet<Subject> {
    view.everything().flat_map(|object| roots(object)).chain(STANDING).collect()
}

pub fn plan(view: &View, subject: &Subject) -> Plan {
    match subject {
        Subject::Parent(Kind::ProxyGroup, name) => converge::plan::<api::ProxyGroup>(view, name),
        Subject::Parent(Kind::Connector, name) => converge::plan::<api::Connector>(view, name),
        Subject::Parent(Kind::ProxyClass, name) => converge::plan::<api::ProxyClass>(view, name),
        Subject::Parent(Kind::PeerRelay, name) => converge::plan::<api::PeerRelay>(view, name),
        Subject::Parent(Kind::Recorder, name) => converge::plan::<api::Recorder>(view, name),
        Subject::Parent(Kind::DnsConfig, name) => dns::plan(view, name),
        Subject::DnsRecords => dns::records::plan(view),
        Subject::Parent(Kind::Tailnet, name) => converge::plan::<api::Tailnet>(view, name),
        Subject::Parent(Kind::Service, name) => converge::plan::<api::Service>(view, name),
        Subject::Parent(Kind::Ingress, name) => converge::plan::<api::Ingress>(view, name),
        Subject::Parent(..) => Plan::default(),
        Subject::Egress(task) => task.plan(view),
        Subject::Installation => installation::plan(view),
        Subject::GeneratedPolicies => generated_policies::plan(view),
        Subject::StrayKeys(tailnet) => replica::stray::plan(view, tailnet),
        Subject::TailscaleService(name) => tailscale_service::plan(view, name),
    }
}

/// Fails with the words that admission would have used, if there are any findings.
pub fn refuse<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Result<(), Problem> {
    let lines: Vec<String> = findings.into_iter().map(Finding::to_string).collect();
    if lines.is_empty() { Ok(()) } else { Err(Problem::new(Cause::Invalid, lines.join("\n"))) }
}

/// Fails if admission would deny the object.
pub fn admit(view: &View, object: &Object) -> Result<(), Problem> {
    refuse(view.findings(object).iter().filter(|finding| finding.is_denial()))
}

/// A replica count from a spec that the rules have admitted.
pub fn count(replicas: i32) -> u32 {
    replicas.try_into().unwrap_or(0)
}
