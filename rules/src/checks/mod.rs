//! The rules themselves: a file for each kind, and one for each topic that several kinds share.

mod annotations;
mod certificates;
mod connector;
mod devices;
mod dns_config;
pub mod foreign;
mod gateway;
mod ingress;
mod lifecycle;
mod names;
mod no_effect;
mod peer_relay;
mod placement;
mod pod;
mod policy;
mod proxy_class;
mod proxy_group;
mod recorder;
mod references;
mod route;
mod service;
pub(crate) mod syntax;
mod tailnet;
mod tenant_policy;
mod userspace;
mod variables;

use crate::{FieldPath, Finding, Lookup, Resource, RuleId, Settings};

/// Keeps a reply small, whatever is sent.
const MAX_FINDINGS_PER_RULE: u16 = 1000;

/// The judging of one object.
struct Review<'a> {
    resource: &'a Resource,
    /// Its version before an update.
    old: Option<&'a Resource>,
    settings: &'a Settings,
    lookup: &'a dyn Lookup,
    findings: Vec<Finding>,
    counts: [u16; RuleId::ALL.len()],
}

impl Review<'_> {
    /// Reports a fault with the rule's general fix. `problem` must not hold list indexes: it identifies the fault
    /// across an update.
    fn report(&mut self, rule: RuleId, field: impl Into<FieldPath>, problem: impl Into<String>) {
        self.report_with_fix(rule, field, problem, rule.fix());
    }

    fn report_with_fix(
        &mut self,
        rule: RuleId,
        field: impl Into<FieldPath>,
        problem: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let count = &mut self.counts[rule as usize];
        if *count < MAX_FINDINGS_PER_RULE && !self.settings.disabled.contains(&rule) {
            *count += 1;
            self.findings.push(Finding::new(rule, field, problem).with_fix(fix));
        }
    }
}

pub(crate) fn run(
    resource: &Resource,
    old: Option<&Resource>,
    settings: &Settings,
    lookup: &dyn Lookup,
) -> Vec<Finding> {
    if crate::gateway::is_foreign(resource, lookup) {
        return Vec::new();
    }
    let mut review = Review { resource, old, settings, lookup, findings: Vec::new(), counts: [0; _] };
    tenant_policy::confine(&mut review);
    macro_rules! old {
        ($variant:ident) => {
            if let Some(Resource::$variant(old)) = old { Some(old) } else { None }
        };
    }
    match resource {
        Resource::Connector(new) => connector::check(&mut review, new, old!(Connector)),
        Resource::DnsConfig(new) => dns_config::check(&mut review, new, old!(DnsConfig)),
        Resource::Ingress(new) => ingress::check(&mut review, new, old!(Ingress)),
        Resource::PeerRelay(new) => peer_relay::check(&mut review, new, old!(PeerRelay)),
        Resource::ProxyClass(new) => proxy_class::check(&mut review, new),
        Resource::ProxyGroup(new) => proxy_group::check(&mut review, new, old!(ProxyGroup)),
        Resource::ProxyGroupPolicy(new) => policy::check(&mut review, new),
        Resource::Recorder(new) => recorder::check(&mut review, new, old!(Recorder)),
        Resource::Service(new) => service::check(&mut review, new, old!(Service)),
        Resource::Tailnet(new) => tailnet::check(&mut review, new),
        Resource::TenantPolicy(new) => tenant_policy::check(&mut review, new),
        Resource::GatewayClass(new) => gateway::check_class(&mut review, new),
        Resource::Gateway(new) => gateway::check(&mut review, new),
        Resource::HttpRoute(new) => route::check(&mut review, new),
        Resource::TcpRoute(new) => route::check(&mut review, new),
        Resource::GrpcRoute(new) => route::check(&mut review, new),
        Resource::TlsRoute(new) => route::check(&mut review, new),
        Resource::UdpRoute(new) => route::check(&mut review, new),
        Resource::ReferenceGrant(_) => {}
    }
    variables::check_user_of_class(&mut review);
    no_effect::check(&mut review);
    lifecycle::check(&mut review);
    userspace::check(&mut review);
    certificates::check(&mut review);
    review.findings
}
