//! Every scenario, with what it needs and what it must reach.

use anyhow::Result;
use tailkeeper_sandbox::lab::Setup;

use crate::{egress, inbound, measurements, recovery, rollouts, trial::Trial};

pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&Trial) -> Result<()>,
    pub needs: Needs,
    /// Set for a measurement.
    pub target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// Certificates, Tailscale Services or `ts.net` names, none of which Headscale has.
    Tailscale,
    /// tailkeeper, and no other scenario running.
    TailkeeperAlone,
}

impl Needs {
    pub fn are_met_by(self, setup: Setup) -> bool {
        match self {
            Self::Nothing => true,
            Self::Tailscale => setup != Setup::Headscale,
            Self::TailkeeperAlone => setup != Setup::Official,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The median is under this many seconds.
    Within(f64),
    /// That, and at most a tenth of the official operator's median.
    WithinAndTenfold(f64),
    NothingLost,
}

const fn check(name: &'static str, needs: Needs, run: fn(&Trial) -> Result<()>) -> Scenario {
    Scenario { name, run, needs, target: None }
}

const fn measure(name: &'static str, needs: Needs, target: Target, run: fn(&Trial) -> Result<()>) -> Scenario {
    Scenario { name, run, needs, target: Some(target) }
}

/// The slow ones come first, so that they overlap the rest.
pub const SCENARIOS: &[Scenario] = &[
    check("key-expiry", Needs::Nothing, recovery::key_expiry),
    check("ingress-group", Needs::Tailscale, inbound::ingress_on_a_group),
    check("service-group", Needs::Tailscale, inbound::service_on_a_group),
    check("egress-group", Needs::Nothing, egress::on_a_group),
    check("dns", Needs::Tailscale, egress::by_tailnet_name),
    check("api-server", Needs::Tailscale, inbound::api_server),
    check("ingress", Needs::Tailscale, inbound::ingress),
    check("service", Needs::Nothing, inbound::service),
    check("egress", Needs::Nothing, egress::standalone),
    check("subnet-router", Needs::Nothing, inbound::subnet_router),
    check("http-proxy", Needs::TailkeeperAlone, inbound::behind_an_http_proxy),
    check("failover", Needs::TailkeeperAlone, recovery::failover),
    measure("new-egress", Needs::Nothing, Target::WithinAndTenfold(5.0), measurements::new_egress),
    measure("changed-path", Needs::Tailscale, Target::Within(5.0), measurements::changed_path),
    measure("egress-rollout", Needs::Nothing, Target::NothingLost, rollouts::egress),
    measure("ingress-rollout", Needs::Tailscale, Target::NothingLost, rollouts::ingress),
    measure("api-server-rollout", Needs::Tailscale, Target::NothingLost, rollouts::api_server),
];
