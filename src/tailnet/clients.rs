//! The API clients of the tailnets.

use std::collections::HashMap;
use std::sync::Arc;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_engine::{ApiError, Cluster, Kind, Name};
use tailkeeper_tailscale::api::{Client, Credentials, NoToken};

use super::access::{Access, Login};
use super::known_devices;
use crate::base::{Problem, TailnetName, problem};
use crate::cache::{Cache, View};

/// One API client per tailnet, rebuilt when its credentials change. None calls another tailnet than its proxies are on.
pub struct Clients {
    /// The client of the operator's own tailnet. Only the commands `plan` and `orphans` run without one.
    own: Option<Client>,
    /// The client of each Tailnet, with the credentials that it was built from.
    named: Mutex<HashMap<TailnetName, (Access, Client)>>,
    cluster: Cluster,
    cache: Arc<Cache>,
    observer: CallObserver,
}

/// Is told the name and the HTTP status of each API call.
pub type CallObserver = Arc<dyn Fn(&str, Option<u16>) + Send + Sync>;

impl Clients {
    pub fn new(own: Option<Client>, cluster: Cluster, cache: &Arc<Cache>, observer: CallObserver) -> Arc<Self> {
        let mut clients = Self { own: None, named: Mutex::default(), cluster, cache: cache.clone(), observer };
        clients.own = own.map(|client| clients.set_up(client, TailnetName::OWN));
        Arc::new(clients)
    }

    /// Has the client report its calls, and refuse any tailnet but the one that these proxies are on.
    fn set_up(&self, client: Client, tailnet: TailnetName) -> Client {
        let observer = self.observer.clone();
        let cache = self.cache.clone();
        client
            .with_observer(move |call| observer(call.call, call.status))
            .only_on_tailnet_of(move || cache.read(|view| known_devices::on(view, &tailnet)))
    }

    /// Drops the credentials of Tailnets that are gone.
    pub fn prune(&self, view: &View) {
        self.named.lock().retain(|name, _| view.has_tailnet(name));
    }

    /// The client that calls a tailnet with these credentials.
    pub fn get(&self, access: &Access) -> Result<Client, Problem> {
        let mut named = self.named.lock();
        if let Some((built_from, client)) = named.get(&access.name)
            && built_from == access
        {
            return Ok(client.clone());
        }

        let credentials = match access.login.clone() {
            Login::Own => return self.own_client(),
            Login::OAuth { client_id, client_secret } => Credentials::OAuth { client_id, client_secret },
            Login::Federated { client_id, audience } => self.federated_credentials(client_id, audience),
        };
        let client = self.set_up(Client::new(&access.login_url, credentials)?, access.name.clone());
        named.insert(access.name.clone(), (access.clone(), client.clone()));
        Ok(client)
    }

    fn own_client(&self) -> Result<Client, Problem> {
        self.own.clone().ok_or_else(|| problem!(CredentialsRefused, "set CLIENT_ID_FILE and CLIENT_SECRET_FILE"))
    }

    /// Credentials that log in with a fresh token of the operator's ServiceAccount.
    fn federated_credentials(&self, client_id: String, audience: String) -> Credentials {
        let cluster = self.cluster.clone();
        let account = Name::new(&self.cache.settings.own_namespace, &self.cache.settings.service_account);
        let source = move || identity_token(cluster.clone(), account.clone(), audience.clone()).boxed();
        Credentials::JwtSource { client_id, source: Box::new(source) }
    }
}

/// Asks the API server for a token of the ServiceAccount, by a TokenRequest.
async fn identity_token(cluster: Cluster, account: Name, audience: String) -> Result<String, NoToken> {
    let path = format!("{}/token", Kind::SERVICE_ACCOUNT.path(&account));
    let request = json!({ "spec": { "audiences": [audience] } });
    let failed = |error: ApiError| NoToken {
        why: format!("cannot get a token for ServiceAccount {account}: {error}"),
        is_transient: error.is_transient(),
    };

    let reply = cluster.call(http::Method::POST, &path, Some(&request)).await.map_err(failed)?;
    let reply: Value = serde_json::from_str(&reply).unwrap_or_default();
    match reply["status"]["token"].as_str() {
        Some(token) => Ok(token.to_owned()),
        None => Err(failed(ApiError::Garbled("it holds no token".into()))),
    }
}
