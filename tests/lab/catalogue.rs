//! Every scenario, with what it needs and what it must reach.

use anyhow::Result;
use tailkeeper_sandbox::lab::{Setup, Shape};

use crate::{
    api_proxy, app_connector, argocd, confinement, conformance, doctor, dual_stack, egress, funnel, gateway, health,
    inbound, manual, measurements, network_policy, node_death, paths, peer_relay, recovery, renewal, rollouts,
    take_over, trial::Trial, upgrade,
};

pub struct Scenario {
    pub name: &'static str,
    pub run: fn(&Trial) -> Result<()>,
    pub needs: &'static [Need],
    /// Set for a measurement.
    pub target: Option<Target>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// What Headscale lacks, such as certificates, Tailscale Services and `ts.net` names.
    Tailscale,
    /// What the official operator lacks.
    Tailkeeper,
    /// No other scenario running.
    Alone,
    /// A release of the official operator to start from, and a lab to itself.
    Predecessor,
    /// The same of tailkeeper.
    EarlierRelease,
    /// A lab with nothing installed.
    EmptyCluster,
    /// A lab with both IP families, and then one with IPv6 alone.
    Ipv6,
    /// A lab with a second Node.
    TwoNodes,
    Traefik,
    /// One that enforces NetworkPolicies.
    NetworkPlugin,
    /// Such a scenario runs only when it is named.
    ArgoCd,
    /// The Gateway API's conformance tests.
    Suite,
}
use Need::{
    Alone, ArgoCd, EarlierRelease, EmptyCluster, NetworkPlugin, Predecessor, Suite, Tailkeeper, Tailscale, Traefik,
};

impl Scenario {
    /// It runs once in a lab of each of these.
    pub fn shapes(&self) -> &'static [Shape] {
        if self.needs.contains(&Need::Ipv6) {
            &[Shape::DualStack, Shape::Ipv6]
        } else if self.needs.contains(&Need::TwoNodes) {
            &[Shape::TwoNodes]
        } else {
            &[Shape::Plain]
        }
    }

    pub fn runs_in(&self, setup: Setup) -> bool {
        let needs = |need| self.needs.contains(&need);
        match setup {
            Setup::TakeOver => needs(Predecessor),
            Setup::Upgrade => needs(EarlierRelease),
            Setup::Empty => needs(EmptyCluster),
            _ if needs(Predecessor) || needs(EarlierRelease) || needs(EmptyCluster) => false,
            Setup::Headscale => !needs(Tailscale),
            Setup::Official => !needs(Tailkeeper),
            Setup::Tailkeeper => true,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The median is under this many seconds.
    Within(f64),
    /// The 99th percentile is under this many seconds.
    NearlyAllWithin(f64),
    /// The median is under this many seconds, and at most a tenth of the official operator's median.
    WithinAndTenfold(f64),
    NothingLost,
    /// Nothing is lost for a client that retries once.
    NothingLostWithRetry,
}

const fn check(name: &'static str, needs: &'static [Need], run: fn(&Trial) -> Result<()>) -> Scenario {
    Scenario { name, run, needs, target: None }
}

const fn measure(
    name: &'static str,
    needs: &'static [Need],
    target: Target,
    run: fn(&Trial) -> Result<()>,
) -> Scenario {
    Scenario { name, run, needs, target: Some(target) }
}

/// Those that can be asked for by name.
pub fn names() -> impl Iterator<Item = &'static str> {
    SCENARIOS.iter().filter(|it| !it.needs.contains(&Suite)).map(|it| it.name)
}

/// The slow ones come first, so that they overlap the rest.
pub const SCENARIOS: &[Scenario] = &[
    check("target-joins-later", &[Tailkeeper], health::target_joins_later),
    check("peer-relay", &[Tailkeeper, Tailscale], peer_relay::carries_traffic),
    check("app-connector", &[Tailkeeper, Tailscale], app_connector::learns_and_keeps_routes),
    check("device-offline", &[Tailkeeper, Tailscale], health::device_offline),
    check("device-deleted", &[Tailkeeper], health::device_deleted),
    check("device-not-approved", &[Tailkeeper, Tailscale], health::device_not_approved),
    check("route-not-approved", &[Tailkeeper], health::route_not_approved),
    check("exit-not-approved", &[Tailkeeper], health::exit_node_not_approved),
    check("service-not-approved", &[Tailkeeper, Tailscale], health::service_not_approved),
    check("service-deleted", &[Tailkeeper, Tailscale], health::service_deleted),
    check("no-backends", &[Tailkeeper], health::no_backends),
    check("paths", &[Tailkeeper, Tailscale], paths::standalone),
    check("paths-group", &[Tailkeeper, Tailscale], paths::on_a_group),
    check("paths-gateway", &[Tailkeeper, Tailscale], paths::of_a_gateway),
    check("app-capabilities", &[Tailkeeper, Tailscale], crate::app_capabilities::reach_the_app),
    check("scaling", &[Tailkeeper, Tailscale], crate::scaling::up_and_down),
    check("move", &[Tailkeeper, Tailscale], crate::moves::there_and_back),
    check("from-ingress-nginx", &[Tailkeeper, Tailscale], crate::from_nginx::as_written),
    check("key-expiry", &[], recovery::key_expiry),
    check("gateway", &[Tailkeeper, Tailscale], gateway::shared_name),
    check("own-domain", &[Tailkeeper, Tailscale, Traefik], gateway::own_domain),
    check("ingress-group", &[Tailscale], inbound::ingress_on_a_group),
    check("service-group", &[Tailscale], inbound::service_on_a_group),
    check("egress-group", &[], egress::on_a_group),
    check("dns", &[Tailscale], egress::by_tailnet_name),
    check("api-server", &[Tailscale], inbound::api_server),
    check("ingress", &[Tailscale], inbound::ingress),
    check("service", &[], inbound::service),
    check("egress", &[], egress::standalone),
    check("subnet-router", &[], inbound::subnet_router),
    check("funnel", &[Tailkeeper, Tailscale, Alone], funnel::opens_and_closes),
    check("doctor", &[Tailkeeper, Alone], doctor::passes),
    check("doctor-mistakes", &[Tailkeeper, Tailscale, Alone], doctor::names_mistakes),
    check("certificate-expired", &[Tailkeeper, Tailscale, Alone], health::certificate_expired),
    check("http-proxy", &[Tailkeeper, Alone], inbound::behind_an_http_proxy),
    check("api-server-device", &[Tailkeeper, Tailscale, Alone], api_proxy::on_a_fresh_installation),
    check("certificate-renewal", &[Tailkeeper, Tailscale, Alone], renewal::through_a_later_replica),
    check("own-certificate", &[Tailkeeper, Tailscale, Alone], crate::own_certificate::through_renewals),
    check("userspace", &[Tailkeeper, Alone], crate::userspace::standalone),
    check("userspace-group", &[Tailkeeper, Tailscale, Alone], crate::userspace::on_a_group),
    check("confinement", &[Tailkeeper, Tailscale, Alone], confinement::of_a_fresh_installation),
    check("bad-image", &[Tailkeeper, Alone], crate::bad_image::stops_at_the_first),
    check("network-policy", &[Tailkeeper, Tailscale, Alone, NetworkPlugin], network_policy::between_tenants),
    check("failover", &[Tailkeeper, Alone], recovery::failover),
    check("dual-stack", &[Tailkeeper, Tailscale, Need::Ipv6], dual_stack::egress),
    check("node-death", &[Tailscale, Alone, Need::TwoNodes], node_death::with_the_leader),
    check("manual", &[EmptyCluster], manual::as_written),
    check("argocd", &[EmptyCluster, ArgoCd], argocd::install_and_sync),
    check("conformance", &[Tailkeeper, Tailscale, Alone, Suite], conformance::run),
    measure("take-over", &[Predecessor], Target::NothingLost, take_over::there_and_back),
    measure("upgrade", &[EarlierRelease], Target::NothingLost, upgrade::under_traffic),
    measure("new-egress", &[], Target::WithinAndTenfold(5.0), measurements::new_egress),
    measure("changed-path", &[Tailscale], Target::Within(5.0), measurements::changed_path),
    measure("new-route", &[Tailkeeper, Tailscale, Alone], Target::NearlyAllWithin(1.5), crate::many_routes::one_more),
    measure("route-edits", &[Tailkeeper, Tailscale, Alone], Target::NothingLost, crate::many_routes::edits),
    measure("evictions", &[Tailkeeper, Tailscale], Target::NothingLostWithRetry, crate::evictions::in_a_row),
    measure("egress-rollout", &[], Target::NothingLostWithRetry, rollouts::egress),
    measure("ingress-rollout", &[Tailscale], Target::NothingLostWithRetry, rollouts::ingress),
    measure("api-server-rollout", &[Tailscale], Target::NothingLostWithRetry, rollouts::api_server),
];
