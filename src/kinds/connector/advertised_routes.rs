//! The field `AdvertiseRoutes` of a replica's config.
//!
//! At every load of its config, a proxy replaces all its routes with this list. An app connector then advertises again
//! what it has learnt from DNS, but not what the tailnet's policy gave it. So the list includes the policy's routes.
//!
//! A proxy keeps its routes when the field goes. So once the spec has none, a last list withdraws them, and stays only
//! until the proxy has applied it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_api::{Connector, Route};
use tailkeeper_engine::Child;
use tailkeeper_tailscale::proxy::{Config, State};

use crate::cache::{Pod, Secret, View};
use crate::records::Record;

/// What a replica's config is to say of routes.
pub enum AdvertisedRoutes {
    Listed(Vec<String>),
    /// A list with no route of the spec, which the proxy is not yet known to have applied.
    Withdrawing {
        list: Vec<String>,
        withdrawal: Withdrawal,
    },
    LeftOut,
}

/// How things stood when the withdrawal began. It is an annotation of the config's Secret, so one write stores both.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Withdrawal {
    /// One of the withdrawn routes. The proxy drops them all at once.
    route: Option<String>,
    /// Whether the proxy had the whole list that named it. If not, to lack the route proves nothing.
    was_advertised: bool,
    /// The UID of the replica's Pod. Any later one starts without the withdrawn routes.
    pod: Option<String>,
}

impl Record for Withdrawal {
    const KEY: &str = "tailkeeper.dev/withdrawn-routes";
}

impl AdvertisedRoutes {
    /// `replica` is the name of both the Pod and its Secret.
    pub fn of(view: &View, connector: &Connector, replica: &str) -> Self {
        let secret = view.local::<Secret>(replica);
        let mut in_policy = BTreeSet::new();
        if connector.spec.app_connector.is_some()
            && let Some(secret) = &secret
        {
            in_policy = policy_routes(secret.state());
        }
        let in_spec = spec_routes(connector);
        let list = in_spec.union(&in_policy).map(Route::to_string).collect();
        if !in_spec.is_empty() {
            return Self::Listed(list);
        }

        let Some(secret) = secret else { return Self::LeftOut };
        let Some(last_list) = Config::stored_field::<Vec<String>>(&secret.data, "/AdvertiseRoutes") else {
            return Self::LeftOut;
        };
        let withdrawal = match Withdrawal::in_annotation(secret.meta()) {
            Some(withdrawal) => withdrawal,
            // An earlier release wrote its empty list with no record.
            None if last_list.is_empty() => Withdrawal::default(),
            None => Withdrawal::begin(view, replica, secret.state(), &last_list, &list),
        };
        if withdrawal.is_applied(view, replica, secret.state()) {
            return Self::LeftOut;
        }
        Self::Withdrawing { list, withdrawal }
    }

    /// The value of the field. `None` leaves it out.
    pub fn field(&self) -> Option<Vec<String>> {
        match self {
            Self::Listed(list) | Self::Withdrawing { list, .. } => Some(list.clone()),
            Self::LeftOut => None,
        }
    }

    /// Puts the record of a withdrawal on the config's Secret, or takes it off.
    pub fn annotate(&self, secret: Child) -> Child {
        let record = match self {
            Self::Withdrawing { withdrawal, .. } => Some(json!(withdrawal).to_string()),
            Self::Listed(_) | Self::LeftOut => None,
        };
        secret.with(json!({ "metadata": { "annotations": { Withdrawal::KEY: record } } }))
    }
}

impl Withdrawal {
    fn begin(view: &View, replica: &str, state: &State, last_list: &[String], next_list: &[String]) -> Self {
        // The first is the widest, and so the least likely to be learnt again from DNS.
        let route = last_list.iter().find(|route| !next_list.contains(route)).cloned();
        let had_last_list = match &state.profile {
            Some(profile) => last_list.iter().all(|route| profile.advertised_routes.contains(route)),
            None => false,
        };
        let pod = view.local::<Pod>(replica).map(|pod| pod.meta().uid.clone());
        Self { was_advertised: had_last_list && route.is_some(), route, pod }
    }

    fn is_applied(&self, view: &View, replica: &str, state: &State) -> bool {
        let Some(profile) = &state.profile else { return false };
        if self.route.as_ref().is_some_and(|route| profile.advertised_routes.contains(route)) {
            return false;
        }
        if self.was_advertised {
            return true;
        }

        let Some(pod) = view.local::<Pod>(replica) else { return false };
        let uid = &pod.meta().uid;
        self.pod.as_ref() != Some(uid) && pod.is_ready() && state.is_from(uid)
    }
}

fn spec_routes(connector: &Connector) -> BTreeSet<Route> {
    let mut routes = BTreeSet::new();
    if let Some(router) = &connector.spec.subnet_router {
        routes.extend(parse(&router.advertise_routes));
    }
    if let Some(app_connector) = &connector.spec.app_connector {
        routes.extend(parse(&app_connector.routes));
    }
    if connector.is_exit_node() {
        routes.extend(Route::DEFAULTS);
    }
    routes
}

fn policy_routes(state: &State) -> BTreeSet<Route> {
    let Some(profile) = &state.profile else { return BTreeSet::new() };
    // An app connector never advertises a default route by itself. In its config, that would make it an exit node.
    parse(&profile.policy_routes).filter(|route| !Route::DEFAULTS.contains(route)).collect()
}

/// Leaves out what is no route, as a proxy would refuse its whole config for it.
fn parse(routes: &[String]) -> impl Iterator<Item = Route> {
    routes.iter().filter_map(|route| route.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_are_canonical_distinct_and_sorted() {
        let written = ["10.1.0.0/24", "FD00:0::/16", "10.2.0.0/16", "10.1.0.0/24"];
        let spec = json!({ "exitNode": true, "subnetRouter": { "advertiseRoutes": written } });
        let connector = Connector::new("c", serde_json::from_value(spec).unwrap());
        let routes: Vec<_> = spec_routes(&connector).iter().map(Route::to_string).collect();
        assert_eq!(routes, ["0.0.0.0/0", "::/0", "10.2.0.0/16", "fd00::/16", "10.1.0.0/24"]);
    }
}
