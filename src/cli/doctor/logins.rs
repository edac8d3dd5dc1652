//! Finds an installation's tailnets and their credentials, and has each checked.

use std::sync::Arc;

use futures::future::join_all;
use futures::{FutureExt, future};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};
use tailkeeper_api::Tailnet;
use tailkeeper_engine::{ApiError, Kind, LoadError, Name, Watches};
use tailkeeper_tailscale::api::{Client, Credentials};

use super::process::{CredentialSource, Process, SecretKey};
use crate::base::TailnetName;
use crate::cache::Cache;
use crate::cli::context::{reconciler_context, writer_without_lease};
use crate::cli::installed::Installed;
use crate::cli::setting_values::SettingValues;
use crate::doctor::deadline::{CallError, Deadline};
use crate::doctor::needs::{Needs, default_request};
use crate::doctor::report::{Check, Outcome, counted};
use crate::doctor::tailnet::{self, Login};
use crate::ingest::Coverage;
use crate::kinds;
use crate::tailnet::Access;

pub const GIVE_CREDENTIALS: &str = "give credentials with --client-id-file and --client-secret-file, or --client-id";
const LOGIN_SERVER: &str = "OPERATOR_LOGIN_SERVER";
/// The shortest life that the API server gives a token.
const TOKEN_SECONDS: u32 = 600;

/// The check `objects`, and then those of each tailnet. `given_client` has the credentials of the command line.
pub async fn check_tailnets(
    installed: &Installed,
    process: &Process<'_>,
    given: &SettingValues,
    given_client: Option<Client>,
    deadline: &Deadline,
) -> Vec<Check> {
    if !process.runs("reconciler") {
        let login = match given_client {
            Some(_) => "this installation calls no tailnet; add --pre to check these credentials",
            None => "this installation calls no tailnet",
        };
        let login = Login::Unavailable(Outcome::not_possible(login));
        return tailnet::check(TailnetName::OWN, login, Needs::default(), deadline).await;
    }

    let find_own_login = async {
        match given_client {
            _ if !knows_login_server(process, given) => Login::Unavailable(Outcome::not_possible(
                "the Deployment takes its login server from another object; name it with --login-server",
            )),
            Some(client) => Login::Client(client),
            None => own_login(installed, process, deadline).await.unwrap_or_else(unreadable),
        }
    };
    let (cache, own_login) = tokio::join!(load_objects(installed, deadline), find_own_login);

    let (objects, tailnets) = match cache {
        Ok(cache) => {
            let tailnets = tailnets_in(&cache, installed, own_login);
            (Outcome::passed(format_args!("the objects are on {}", counted(tailnets.len(), "tailnet"))), tailnets)
        }
        Err(outcome) => {
            let needs = Needs { tags: vec![default_request(&installed.settings.default_tags)], ..Needs::default() };
            (outcome, vec![Target { name: TailnetName::OWN, login: own_login, needs }])
        }
    };
    let checks = tailnets.into_iter().map(|Target { name, login, needs }| tailnet::check(name, login, needs, deadline));
    let mut all = vec![Check::new("objects", objects)];
    all.extend(join_all(checks).await.into_iter().flatten());
    all
}

/// A tailnet to check.
struct Target {
    name: TailnetName,
    login: Login,
    needs: Needs,
}

/// Credentials must not go to the default server if they may be another's.
fn knows_login_server(process: &Process, given: &SettingValues) -> bool {
    let is_named = given.get(LOGIN_SERVER).is_some() || process.deployment.values.get(LOGIN_SERVER).is_some();
    is_named || !process.deployment.unknown_values.iter().any(|name| name == LOGIN_SERVER || name == "envFrom")
}

/// Fills a cache. If that fails, the error is the outcome of the check `objects`.
async fn load_objects(installed: &Installed, deadline: &Deadline) -> Result<Arc<Cache>, Outcome> {
    let cache = installed.new_cache();
    let mut watches = Coverage::Everything.watches(&cache.settings, kinds::ALL);
    // These are the longest lists of a large cluster, and say nothing of a tailnet.
    watches.retain(|watch| watch.kind != Kind::NODE && watch.kind != Kind::ENDPOINT_SLICE);

    match deadline.wait(Watches::load(installed.connection.cluster.clone(), cache.engine.clone(), watches)).await {
        Some(Ok(_)) => Ok(cache),
        Some(Err(LoadError::Forbidden(kinds))) => Err(Outcome::not_possible(format_args!(
            "you may not list {}, so Tailnets and the objects' tags are not checked",
            kinds.join(", ")
        ))),
        Some(Err(error)) => Err(Outcome::failed(error, "fix that, and run this again")),
        None => Err(CallError::TimedOut.into()),
    }
}

/// The operator's own tailnet, and then each Tailnet by name.
fn tailnets_in(cache: &Arc<Cache>, installed: &Installed, own_login: Login) -> Vec<Target> {
    let cluster = &installed.connection.cluster;
    let own_client = match &own_login {
        Login::Client(client) => Some(client.clone()),
        Login::Unavailable(_) => None,
    };
    let context = reconciler_context(cluster, cache, &writer_without_lease(cluster.clone(), cache), own_client);

    let mut names: Vec<TailnetName> =
        cache.read(|view| view.all::<Tailnet>().map(|tailnet| TailnetName::new(tailnet.name())).collect());
    names.sort();
    names.insert(0, TailnetName::OWN);

    let mut targets = Vec::new();
    for name in names {
        let (access, needs) = cache.read(|view| (Access::unchecked(view, &name), Needs::of(view, &name)));
        let login = match &own_login {
            Login::Unavailable(outcome) if name == TailnetName::OWN => Login::Unavailable(outcome.clone()),
            _ => match access.and_then(|access| context.clients.get(&access)) {
                Ok(client) => Login::Client(client),
                Err(problem) => Login::Unavailable(Outcome::failed_with_advice(problem)),
            },
        };
        targets.push(Target { name, login, needs });
    }
    targets
}

fn unreadable(error: CallError) -> Login {
    if error.cluster_code() == Some(403) {
        return Login::Unavailable(Outcome::not_possible(format_args!("{error}; {GIVE_CREDENTIALS}")));
    }
    Login::Unavailable(error.into())
}

/// The credentials that the operator's Pods get, read with the user's rights.
async fn own_login(installed: &Installed, process: &Process<'_>, deadline: &Deadline) -> Result<Login, CallError> {
    let credentials = match process.credentials() {
        CredentialSource::OAuth { client_id, client_secret } => {
            let (id, secret) = tokio::try_join!(
                read_value(installed, &client_id, deadline),
                read_value(installed, &client_secret, deadline)
            )?;
            match (id, secret) {
                (Some(client_id), Some(client_secret)) => Credentials::OAuth { client_id, client_secret },
                (None, _) => return Ok(missing(installed, &client_id)),
                (_, None) => return Ok(missing(installed, &client_secret)),
            }
        }
        CredentialSource::Identity { client_id, audience } => {
            let token = request_token(installed, &audience, deadline).await?;
            Credentials::JwtSource { client_id, source: Box::new(move || future::ok(token.clone()).boxed()) }
        }
        CredentialSource::Elsewhere => {
            let reason = format!("only the operator's Pods can read its credentials; {GIVE_CREDENTIALS}");
            return Ok(Login::Unavailable(Outcome::not_possible(reason)));
        }
    };
    Ok(Login::Client(Client::new(&installed.settings.login_url, credentials)?))
}

fn missing(installed: &Installed, SecretKey { secret, key }: &SecretKey) -> Login {
    let namespace = &installed.settings.own_namespace;
    Login::Unavailable(Outcome::failed(
        format_args!("Secret {namespace}/{secret} does not exist, or has no {key}"),
        "create it with an OAuth client's client_id and client_secret",
    ))
}

async fn read_value(installed: &Installed, at: &SecretKey, deadline: &Deadline) -> Result<Option<String>, CallError> {
    let path = Kind::SECRET.path(&Name::new(&installed.settings.own_namespace, &at.secret));
    let text = match deadline.call(installed.connection.cluster.call(http::Method::GET, &path, None)).await {
        Err(error) if error.cluster_code() == Some(404) => return Ok(None),
        reply => reply?,
    };
    // This conversion drops the parser's message, which could quote the Secret.
    let secret: Secret = serde_json::from_str(&text).map_err(ApiError::from)?;
    let value = secret.data.unwrap_or_default().remove(&at.key);
    Ok(value.map(|bytes| String::from_utf8_lossy(&bytes.0).into_owned()))
}

/// A token like the one that the kubelet mounts. The API server stores none.
async fn request_token(installed: &Installed, audience: &str, deadline: &Deadline) -> Result<String, CallError> {
    let account = Name::new(&installed.settings.own_namespace, &installed.settings.service_account);
    let path = format!("{}/token", Kind::SERVICE_ACCOUNT.path(&account));
    let request = json!({ "spec": { "audiences": [audience], "expirationSeconds": TOKEN_SECONDS } });
    let text = deadline.call(installed.connection.cluster.call(http::Method::POST, &path, Some(&request))).await?;
    let reply: Value = serde_json::from_str(&text).map_err(ApiError::from)?;
    Ok(reply["status"]["token"].as_str().unwrap_or_default().to_owned())
}
