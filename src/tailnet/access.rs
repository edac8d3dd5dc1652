//! The URL and the credentials with which to call a tailnet's API.

use std::fmt::Display;

use tailkeeper_api::Tailnet;
use tailkeeper_engine::Cached;

use crate::base::{Problem, TailnetName, problem};
use crate::cache::View;

/// All it takes to call a tailnet's API. It comes from the cache alone, so it is there right after a restart.
#[derive(Clone, PartialEq, Eq)]
pub struct Access {
    pub name: TailnetName,
    pub login_url: String,
    pub(super) login: Login,
}

/// How to authenticate to a tailnet.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Login {
    /// With the credentials that the operator was started with.
    Own,
    OAuth {
        client_id: String,
        client_secret: String,
    },
    Federated {
        client_id: String,
        audience: String,
    },
}

impl Access {
    /// Access to a tailnet even if its credentials are known to be refused, since a cleanup is worth a try in any case.
    ///
    /// Everything else uses [`Access::to`].
    pub fn unchecked(view: &View, name: &TailnetName) -> Result<Self, Problem> {
        let Some(resource) = name.resource() else {
            return Ok(Self { name: name.clone(), login_url: view.settings.login_url.clone(), login: Login::Own });
        };
        let Some(tailnet) = view.spec::<Tailnet>(resource) else {
            return Err(problem!(TailnetUnavailable, "spec.tailnet: {name} does not exist; create it"));
        };
        Self::from_tailnet(view, &tailnet).map_err(|problem| not_ready(name, problem))
    }

    /// Access with the credentials in the Secret that this Tailnet names.
    pub fn from_tailnet(view: &View, tailnet: &Cached<Tailnet>) -> Result<Self, Problem> {
        let login = Login::from_secret(view, &tailnet.spec.credentials.secret_name)?;
        let login_url = tailnet.login_url().trim_end_matches('/').to_owned();
        Ok(Self { name: TailnetName::new(tailnet.name()), login_url, login })
    }
}

impl Login {
    /// Reads a Secret of the operator's own namespace. An `audience` takes precedence over a `client_secret`.
    fn from_secret(view: &View, secret_name: &str) -> Result<Self, Problem> {
        let namespace = &view.settings.own_namespace;
        let unusable = |why: &str| {
            problem!(TailnetUnavailable, "spec.credentials.secretName: Secret {namespace}/{secret_name} {why}")
        };

        let Some(secret) = view.own_secret(secret_name) else {
            return Err(unusable("does not exist; create it"));
        };
        let Some(client_id) = secret.data.text("client_id") else {
            return Err(unusable("has no client_id; add it"));
        };
        if let Some(audience) = secret.data.text("audience") {
            return Ok(Self::Federated { client_id: client_id.to_owned(), audience: audience.to_owned() });
        }
        if let Some(client_secret) = secret.data.text("client_secret") {
            return Ok(Self::OAuth { client_id: client_id.to_owned(), client_secret: client_secret.to_owned() });
        }
        Err(unusable("has neither client_secret nor audience; add one of them"))
    }
}

/// The problem of an object whose Tailnet exists, but cannot be used.
pub(super) fn not_ready(tailnet: &TailnetName, why: impl Display) -> Problem {
    problem!(TailnetUnavailable, "{tailnet} is not ready: {why}")
}
