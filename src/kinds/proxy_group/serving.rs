//! Which Tailscale Services each replica of a group serves right now.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Cached, clock};
use tailkeeper_tailscale::proxy::ingress::{Forwards, Installed};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use crate::cache::{ConfigMap, Pod, Secret, View};
use crate::group::shared_config_name;
use crate::status::{Replica, Replicas};

/// How long after its login a proxy may not be reachable yet. A caller repeats a lost handshake after this long.
const TAILNET_DELAY: Duration = Duration::from_secs(5);

/// Tells what the replicas of one group serve.
pub struct Serving {
    /// The Tailscale Services that firewall rules forward. `None` for a kube-apiserver group.
    forwards: Option<Arc<Forwards>>,
}

impl Serving {
    pub fn of(view: &View, group: &Cached<ProxyGroup>) -> Self {
        Self { forwards: stored_forwards(view, group) }
    }

    /// The Tailscale Services that a replica advertises and can answer for.
    ///
    /// An ingress proxy advertises from its start, and the state of its former Pod says that it is logged in. Only its
    /// firewall rules and its HTTPS endpoint are cleared at each start, and come back after the login.
    pub fn served_by(&self, view: &View, replica: &Replica) -> BTreeSet<String> {
        if !replica.is_logged_in() {
            return BTreeSet::new();
        }
        let Some(state) = replica.trusted_state() else { return BTreeSet::new() };
        let installed = installed_rules(view, replica);
        let Some(profile) = &state.profile else { return BTreeSet::new() };

        let mut served = BTreeSet::new();
        for service in &profile.advertised_services {
            let can_answer = match &self.forwards {
                Some(forwards) if forwards.contains_key(service) => installed.contains_key(service),
                Some(_) => state.https_endpoint.is_some(),
                // An API server proxy advertises only after its login.
                None => true,
            };
            if can_answer {
                served.insert(service.clone());
            }
        }
        served
    }
}

/// The Tailscale Services that any replica's config tells it to advertise.
///
/// One config is not enough: that of an added replica lists an exposed Service only once it has the rules for it.
pub fn configured_services(view: &View, replicas: &Replicas) -> BTreeSet<String> {
    let mut services = BTreeSet::new();
    for replica in replicas.wanted_replicas() {
        let Some(config) = view.local::<Secret>(&config_secret_name(&replica.name)) else { continue };
        let advertised = Config::stored_field::<Vec<String>>(&config.data, "/AdvertiseServices");
        services.extend(advertised.unwrap_or_default());
    }
    services
}

/// How much longer the tailnet needs to learn of this Pod, before it may be left alone with Tailscale Services.
pub fn until_reachable(pod: &Pod) -> Duration {
    left_of(TAILNET_DELAY, pod.containers_ready_since())
}

/// What is left of a delay that began at a time which a Node stamped. With no such time, nothing is.
pub fn left_of(delay: Duration, began: Option<Timestamp>) -> Duration {
    let Some(began) = began else { return Duration::ZERO };
    // A Node whose clock is ahead gives a negative age.
    let age = Duration::try_from(clock::now().duration_since(began)).unwrap_or_default();
    delay.saturating_sub(age)
}

fn stored_forwards(view: &View, group: &Cached<ProxyGroup>) -> Option<Arc<Forwards>> {
    let config_map = view.local::<ConfigMap>(&shared_config_name(group)?)?;
    Some(config_map.ingress().forwards.clone())
}

/// The forwards for which the replica's current Pod has installed firewall rules.
fn installed_rules(view: &View, replica: &Replica) -> Forwards {
    let pod_ips: Vec<IpAddr> = match &replica.pod {
        Some(pod) => pod.ips().collect(),
        None => Vec::new(),
    };
    match view.local::<Secret>(&replica.name) {
        Some(state_secret) => Installed::by(&state_secret.data, &pod_ips),
        None => Forwards::default(),
    }
}
