//! The field `AdvertiseRoutes` of a replica's config.
//!
//! A proxy keeps its routes when the field goes, so withdrawing the last one takes an empty list. But the proxy applies
//! that list at every load of its config, and an app connector then loses the routes that the tailnet's policy gave it.
//! So the list stays only until the proxy has applied it.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailkeeper_engine::Child;
use tailkeeper_tailscale::proxy::{Config, State};

use crate::cache::{Pod, Secret, View};
use crate::records::Record;

/// What a replica's config is to say of routes.
pub enum AdvertisedRoutes {
    Listed(Vec<String>),
    /// An empty list, which the proxy is not yet known to have applied.
    Withdrawing(Withdrawal),
    LeftOut,
}

/// How things stood when the empty list was written. It is an annotation of the config's Secret, so one write stores both.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Withdrawal {
    /// One route of the last list. The proxy drops them all at once.
    route: Option<String>,
    /// Whether the proxy had that whole list. If not, to lack the route proves nothing.
    was_advertised: bool,
    /// The UID of the replica's Pod. Any later one starts with the empty list.
    pod: Option<String>,
}

impl Record for Withdrawal {
    const KEY: &str = "tailkeeper.dev/withdrawn-routes";
}

impl AdvertisedRoutes {
    /// `routes` are those of the Connector's spec, and `replica` is the name of both the Pod and its Secret.
    pub fn of(view: &View, replica: &str, routes: &[String]) -> Self {
        if !routes.is_empty() {
            return Self::Listed(routes.to_vec());
        }
        let Some(secret) = view.local::<Secret>(replica) else { return Self::LeftOut };
        let Some(last_list) = Config::stored_field::<Vec<String>>(&secret.data, "/AdvertiseRoutes") else {
            return Self::LeftOut;
        };
        if !last_list.is_empty() {
            return Self::Withdrawing(Withdrawal::begin(view, replica, secret.state(), &last_list));
        }

        // An earlier release wrote its empty list with no record.
        let withdrawal = Withdrawal::in_annotation(secret.meta()).unwrap_or_default();
        if withdrawal.is_applied(view, replica, secret.state()) { Self::LeftOut } else { Self::Withdrawing(withdrawal) }
    }

    /// The value of the field. `None` leaves it out.
    pub fn field(&self) -> Option<Vec<String>> {
        match self {
            Self::Listed(routes) => Some(routes.clone()),
            Self::Withdrawing(_) => Some(Vec::new()),
            Self::LeftOut => None,
        }
    }

    /// Puts the record of a withdrawal on the config's Secret, or takes it off.
    pub fn annotate(&self, secret: Child) -> Child {
        let record = match self {
            Self::Withdrawing(withdrawal) => Some(json!(withdrawal).to_string()),
            Self::Listed(_) | Self::LeftOut => None,
        };
        secret.with(json!({ "metadata": { "annotations": { Withdrawal::KEY: record } } }))
    }
}

impl Withdrawal {
    fn begin(view: &View, replica: &str, state: &State, last_list: &[String]) -> Self {
        let was_advertised = match &state.profile {
            Some(profile) => last_list.iter().all(|route| profile.advertised_routes.contains(route)),
            None => false,
        };
        let pod = view.local::<Pod>(replica).map(|pod| pod.meta().uid.clone());
        // The first is the widest, and so the least likely to be learnt again from DNS.
        Self { route: last_list.first().cloned(), was_advertised, pod }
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
