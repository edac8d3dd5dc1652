//! Which tailnet an object is on, and how to reach it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Cached, Name, Object};

use super::credentials;
use crate::base::{Cause, Problem, TailnetName};
use crate::cache::{Body, View};

/// All it takes to call a tailnet's API. It comes from the cache alone, so it is there right after a restart.
#[derive(Clone, PartialEq, Eq)]
pub struct Access {
    pub name: TailnetName,
    pub login_url: String,
    pub(super) login: Login,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Login {
    Own,
    OAuth { client_id: String, client_secret: String },
    Federated { client_id: String, audience: String },
}

impl Access {
    /// Access to a tailnet that is not known to be broken.
    pub fn to(view: &View, name: &TailnetName) -> Result<Self, Problem> {
        let access = Self::unchecked(view, name)?;
        let tailnet = name.resource().and_then(|name| view.spec::<Tailnet>(name));
        let refusal = tailnet.and_then(|tailnet| credentials::refusal(view, &tailnet, &access));
        refusal.map_or(Ok(access), |why| Err(unavailable(format_args!("{name} is not ready: {why}"))))
    }

    /// Access whatever the Tailnet's status says: cleanup is worth a try in any case.
    pub fn unchecked(view: &View, name: &TailnetName) -> Result<Self, Problem> {
        let Some(resource) = name.resource() else {
            return Ok(Self { name: name.clone(), login_url: view.settings.login_url.clone(), login: Login::Own });
        };
        let missing = || unavailable(format_args!("spec.tailnet: {name} does not exist; create it"));
        let tailnet = view.spec::<Tailnet>(resource).ok_or_else(missing)?;
        Self::through(view, &tailnet).map_err(|problem| unavailable(format_args!("{name} is not ready: {problem}")))
    }

    pub fn through(view: &View, tailnet: &Cached<Tailnet>) -> Result<Self, Problem> {
        let (secret_name, namespace) = (&tailnet.spec.credentials.secret_name, &view.settings.own_namespace);
        let fault =
            |what| unavailable(format_args!("spec.credentials.secretName: Secret {namespace}/{secret_name} {what}"));
        let secret = view.own_secret(secret_name).ok_or_else(|| fault("does not exist; create it"))?;
        let value = |key| secret.data.text(key).map(str::to_owned);
        let client_id = value("client_id").ok_or_else(|| fault("has no client_id; add it"))?;
        let login = match (value("audience"), value("client_secret")) {
            (Some(audience), _) => Login::Federated { client_id, audience },
            (None, Some(client_secret)) => Login::OAuth { client_id, client_secret },
            (None, None) => return Err(fault("has neither client_secret nor audience; add one of them")),
        };
        let login_url = tailnet.login_url().trim_end_matches('/').to_owned();
        Ok(Self { name: TailnetName::new(tailnet.name()), login_url, login })
    }
}

/// How to go about taking something off a tailnet.
pub enum Cleanup {
    Proceed(Access),
    /// The credentials are missing, and worth waiting for. Look again within [`Self::RECHECK`].
    Wait(Problem),
    /// It stays on the tailnet.
    Abandon(Problem),
}

impl Cleanup {
    pub const RECHECK: Duration = Duration::from_secs(60);
    /// How long a deletion waits for a Tailnet's missing credentials.
    const GRACE: SignedDuration = SignedDuration::from_hours(1);

    /// `waiting` are the objects that the cleanup holds up.
    pub fn on<'a>(view: &View, tailnet: &TailnetName, waiting: impl IntoIterator<Item = &'a Arc<Object>>) -> Self {
        // A parent that went without its finalizer has no time of its own.
        let resource = tailnet.resource().and_then(|name| view.object(Tailnet::KIND, &Name::global(name)));
        let deletions = waiting.into_iter().filter_map(|object| object.meta.deletion_timestamp);
        let mut deletions = deletions.chain(resource.and_then(|resource| resource.meta.deletion_timestamp));
        let has_waited = deletions.any(|since| Timestamp::now().duration_since(since) >= Self::GRACE);
        match Access::unchecked(view, tailnet) {
            Ok(access) => Self::Proceed(access),
            Err(problem) if (view.has_tailnet(tailnet) || view.is_missing(Tailnet::KIND)) && !has_waited => {
                Self::Wait(problem)
            }
            Err(problem) => Self::Abandon(problem),
        }
    }
}

fn unavailable(message: fmt::Arguments) -> Problem {
    Problem::new(Cause::TailnetUnavailable, message)
}
