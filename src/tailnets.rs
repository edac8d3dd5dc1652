//! Which tailnet an object is on, and how to reach it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_api::{Connector, PeerRelay, ProxyGroup, Recorder, Tailnet};

use crate::cache::{Cached, Object, Secret, View};
use crate::cluster::{self, Cluster, Kind, Name};
use crate::ledger::Ledger;
use crate::metrics::Metrics;
use crate::problem::{Cause, Problem};
use crate::tailnet::{self, Client, Credentials, ErrorKind, NoToken};

pub const TAILNET_READY: &str = "TailnetReady";

/// The name of a Tailnet resource; empty for the operator's own tailnet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TailnetName(String);

impl TailnetName {
    pub const OWN: Self = Self(String::new());

    pub fn new(name: &str) -> Self {
        Self(name.to_owned())
    }

    /// The Tailnet resource, unless this is the operator's own tailnet.
    pub fn resource(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|name| !name.is_empty())
    }

    pub fn exists(&self, view: &View) -> bool {
        self.resource().is_none_or(|name| view.object(Kind::Tailnet, &Name::global(name)).is_some())
    }

    /// Where the object's devices are. They stay there even if `spec.tailnet` is later added or removed.
    pub fn of(object: &Object) -> Self {
        Ledger::tailnet_of(object).unwrap_or_else(|| Self::declared_by(object))
    }

    pub fn declared_by(object: &Object) -> Self {
        let name = match object.kind {
            Kind::ProxyGroup => object.body::<ProxyGroup>().and_then(|group| group.spec.tailnet.clone()),
            Kind::Connector => object.body::<Connector>().and_then(|connector| connector.spec.tailnet.clone()),
            Kind::Recorder => object.body::<Recorder>().and_then(|recorder| recorder.spec.tailnet.clone()),
            Kind::PeerRelay => object.body::<PeerRelay>().and_then(|relay| relay.spec.tailnet.clone()),
            _ => None,
        };
        Self(name.unwrap_or_default())
    }
}

impl fmt::Display for TailnetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resource() {
            Some(name) => write!(f, "Tailnet {name:?}"),
            None => f.write_str("the operator's tailnet"),
        }
    }
}

/// All it takes to call a tailnet's API. It comes from the cache alone, so it is there right after a restart.
#[derive(Clone, PartialEq, Eq)]
pub struct Access {
    pub name: TailnetName,
    pub login_url: String,
    login: Login,
}

#[derive(Clone, PartialEq, Eq)]
enum Login {
    Own,
    OAuth { client_id: String, client_secret: String },
    Federated { client_id: String, audience: String },
}

impl Access {
    /// Access to a tailnet that is not known to be broken.
    pub fn to(view: &View, name: &TailnetName) -> Result<Self, Problem> {
        let access = Self::unchecked(view, name)?;
        let refusal = name.resource().and_then(|name| view.global::<Tailnet>(name)).and_then(|tailnet| {
            let conditions = &tailnet.status.as_ref()?.conditions;
            let ready = conditions.iter().find(|condition| condition.type_ == TAILNET_READY)?;
            let is_current = ready.observed_generation == Some(tailnet.meta().generation);
            (is_current && ready.status == "False").then(|| ready.message.clone())
        });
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
        let (secret_name, namespace) = (&tailnet.spec.credentials.secret_name, &view.settings.namespace);
        let fault =
            |what| unavailable(format_args!("spec.credentials.secretName: Secret {namespace}/{secret_name} {what}"));
        let secret = view.local::<Secret>(secret_name).ok_or_else(|| fault("does not exist; create it"))?;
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
        let mut deletions = waiting.into_iter().filter_map(|object| object.meta.deletion_timestamp);
        let has_waited = deletions.any(|since| Timestamp::now().duration_since(since) >= Self::GRACE);
        match Access::unchecked(view, tailnet) {
            Ok(access) => Self::Proceed(access),
            Err(problem) if tailnet.exists(view) && !has_waited => Self::Wait(problem),
            Err(problem) => Self::Abandon(problem),
        }
    }
}

fn unavailable(message: fmt::Arguments) -> Problem {
    Problem::new(Cause::TailnetUnavailable, message)
}

impl From<tailnet::Error> for Problem {
    fn from(error: tailnet::Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::CredentialsRefused | ErrorKind::ScopeMissing => Cause::CredentialsRefused,
            ErrorKind::TagNotPermitted => Cause::TagNotPermitted,
            _ => Cause::TailscaleApiFailed,
        };
        Problem::new(cause, error)
    }
}

/// One API client per tailnet, rebuilt when its credentials change.
pub struct Clients {
    /// Only `plan` runs without.
    own: Option<Client>,
    named: Mutex<HashMap<TailnetName, (Access, Client)>>,
    cluster: Cluster,
    account: Name,
    metrics: Arc<Metrics>,
}

impl Clients {
    /// `account` is the operator's ServiceAccount, whose tokens prove its identity to federated tailnets.
    pub fn new(own: Option<Client>, cluster: Cluster, account: Name, metrics: Arc<Metrics>) -> Self {
        Self { own: own.map(|own| observed(own, &metrics)), named: Mutex::default(), cluster, account, metrics }
    }

    pub fn get(&self, access: &Access) -> Result<Client, Problem> {
        let mut named = self.named.lock();
        if let Some((_, client)) = named.get(&access.name).filter(|(known, _)| known == access) {
            return Ok(client.clone());
        }
        let credentials = match access.login.clone() {
            Login::Own => {
                let missing = || Problem::new(Cause::CredentialsRefused, "set CLIENT_ID_FILE and CLIENT_SECRET_FILE");
                return self.own.clone().ok_or_else(missing);
            }
            Login::OAuth { client_id, client_secret } => Credentials::OAuth { client_id, client_secret },
            Login::Federated { client_id, audience } => {
                let (cluster, account) = (self.cluster.clone(), self.account.clone());
                let source = move || identity_token(cluster.clone(), account.clone(), audience.clone()).boxed();
                Credentials::JwtSource { client_id, source: Box::new(source) }
            }
        };
        let client = observed(Client::new(&access.login_url, credentials)?, &self.metrics);
        named.insert(access.name.clone(), (access.clone(), client.clone()));
        Ok(client)
    }
}

fn observed(client: Client, metrics: &Arc<Metrics>) -> Client {
    let metrics = metrics.clone();
    client.with_observer(move |call| metrics.tailscale_call(call.call, call.status))
}

async fn identity_token(cluster: Cluster, account: Name, audience: String) -> Result<String, NoToken> {
    let path = format!("{}/token", cluster::path(Kind::ServiceAccount, &account));
    let request = json!({ "spec": { "audiences": [audience] } });
    let failed = |error: cluster::Error| NoToken {
        why: format!("cannot get a token for ServiceAccount {account}: {error}"),
        is_transient: error.is_transient(),
    };
    let reply = cluster.call(http::Method::POST, &path, Some(&request)).await.map_err(failed)?;
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    let token = reply["status"]["token"].as_str().map(str::to_owned);
    token.ok_or_else(|| failed(cluster::Error::Garbled("it holds no token".into())))
}
