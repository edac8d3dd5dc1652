//! Fast tests of both loops and all kinds together, on a cluster in memory.

mod api_proxy;
mod closing;
pub mod cluster;
mod converge;
mod egress;
mod evidence;
mod files;
mod fuzz;
mod gateway;
mod hardening;
mod health;
mod identity;
mod images;
mod ingress;
mod inheritance;
mod layers;
mod least_privilege;
mod manual;
mod names;
mod neighbours;
mod network_policies;
mod newer_fields;
mod observation;
mod paths;
mod peer_relay;
mod permits;
mod poll;
mod rbac;
mod recorder;
mod released;
mod renewal;
mod replicas;
mod rollout;
mod served;
mod settings;
mod sharing;
mod static_endpoints;
mod tailscale_services;
mod tenancy;
mod tenants;
mod wake_ups;

/// The seed and the number of cases of a property test.
fn property(cases: usize) -> (fastrand::Rng, usize) {
    let seed = std::env::var("TAILKEEPER_FAULTS_SEED").map_or(1, |seed| seed.parse().unwrap());
    let cases = if std::env::var("TAILKEEPER_FAULTS").is_ok_and(|scope| scope == "full") { 10 * cases } else { cases };
    println!("{cases} cases with TAILKEEPER_FAULTS_SEED={seed}");
    (fastrand::Rng::with_seed(seed), cases)
}
