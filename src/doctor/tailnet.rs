//! The checks of one tailnet, and the order that they depend on: login, whose tailnet it is, and only then keys.

use tailkeeper_tailscale::api::{Client, ErrorKind, RawAnswer, Scope, Scopes};

use super::answers::{self, Inspector, TailnetLists};
use super::deadline::{CallError, Deadline};
use super::features;
use super::needs::{Needs, Proxies};
use super::report::{Check, Outcome, Verdict};
use super::tags::Trials;
use crate::base::TailnetName;

pub const CLEANUP: &str = "cleanup";
const AFTER_LOGIN: [&str; 6] = ["scopes", "same-tailnet", "tags", CLEANUP, "https", "magic-dns"];

/// How to get at a tailnet, as far as that is known before any call to it.
pub enum Login {
    Client(Client),
    /// There are no credentials to try, which is the outcome of the check `login`.
    Unavailable(Outcome),
}

pub async fn check(name: TailnetName, login: Login, needs: Needs, deadline: &Deadline) -> Vec<Check> {
    let mut checks = match login {
        Login::Client(client) => check_with(&client, &needs, deadline).await,
        Login::Unavailable(outcome) => without_login(outcome, &needs),
    };
    for check in &mut checks {
        check.tailnet = Some(name.clone());
    }
    checks
}

fn without_login(login: Outcome, needs: &Needs) -> Vec<Check> {
    let mut checks = vec![Check::new("login", login)];
    for id in AFTER_LOGIN.into_iter().chain(answers::IDS) {
        if id == "same-tailnet" && needs.proxies == Proxies::Elsewhere {
            checks.push(Check::new(id, wrong_tailnet()));
        } else {
            checks.push(Check::new(id, Outcome::not_possible("needs a login")));
        }
    }
    checks
}

async fn check_with(client: &Client, needs: &Needs, deadline: &Deadline) -> Vec<Check> {
    let scopes = match deadline.call(client.scopes()).await {
        Ok(scopes) => scopes,
        Err(error) => return without_login(judge_failed_login(error), needs),
    };
    let inspector = Inspector { client, deadline };
    let lists = TailnetLists::new(inspector);

    let try_tags = async {
        let same_tailnet = judge_tailnet(client, needs.proxies, deadline).await;
        let trials = match why_no_key(&same_tailnet, scopes.as_ref(), needs) {
            Some(reason) => Err(Outcome::not_possible(reason)),
            None => Ok(Trials::run(client, deadline, &needs.tags).await),
        };
        (same_tailnet, trials)
    };
    let ((same_tailnet, trials), (https, magic_dns), mut comparisons) =
        tokio::join!(try_tags, features::check(inspector, needs), answers::compare(inspector, &lists, scopes.as_ref()));

    let missing = missing_scopes(scopes.as_ref(), &lists, trials.as_ref().ok()).await;
    let (tags, cleanup) = match &trials {
        Ok(trials) => (trials.judge_tags(), trials.judge_cleanup()),
        Err(skipped) => (skipped.clone(), Outcome::passed("no trial key was minted")),
    };
    comparisons.push(answers::compare_keys(trials.ok().and_then(|trials| trials.listed())));

    let mut checks = vec![Check::new("login", Outcome::passed(format_args!("logged in at {}", client.base_url())))];
    let outcomes = [judge_scopes(missing, scopes.as_ref(), needs), same_tailnet, tags, cleanup, https, magic_dns];
    checks.extend(AFTER_LOGIN.into_iter().zip(outcomes).map(|(id, outcome)| Check::new(id, outcome)));
    checks.extend(comparisons);
    checks
}

fn judge_failed_login(error: CallError) -> Outcome {
    // The token is requested with the user's rights, so a refusal says nothing of the operator's.
    let message = error.to_string();
    if message.starts_with("cannot get an identity token") && message.contains("is forbidden") {
        return Outcome::not_possible(message);
    }
    error.into()
}

fn why_no_key(same_tailnet: &Outcome, scopes: Option<&Scopes>, needs: &Needs) -> Option<&'static str> {
    if same_tailnet.result != Verdict::Passed {
        Some("no key is minted unless same-tailnet passes")
    } else if scopes.is_some_and(|scopes| !scopes.can_write(Scope::AuthKeys)) {
        Some("needs the scope auth_keys")
    } else if needs.tags.is_empty() {
        Some("no object is on this tailnet yet")
    } else {
        None
    }
}

/// Whether the credentials are those of the tailnet that the proxies are on.
async fn judge_tailnet(client: &Client, proxies: Proxies, deadline: &Deadline) -> Outcome {
    match proxies {
        Proxies::Unknown => return Outcome::not_possible("needs the cluster's objects"),
        Proxies::None => return Outcome::passed("before an installation, any tailnet will do"),
        // What the operator has recorded may be of other credentials than these.
        Proxies::Known | Proxies::Elsewhere => {}
    }
    match deadline.call(client.check_tailnet()).await {
        Ok(()) => Outcome::passed("no proxy of this cluster is on another tailnet than the credentials"),
        Err(CallError::Tailnet(error)) if error.kind() == ErrorKind::WrongTailnet => wrong_tailnet(),
        Err(CallError::Tailnet(error)) if error.kind() == ErrorKind::ScopeMissing => {
            Outcome::not_possible("needs the scope devices:core")
        }
        Err(error) => error.into(),
    }
}

fn wrong_tailnet() -> Outcome {
    Outcome::failed(
        "the credentials are for another tailnet than the proxies are on",
        "put back credentials of the proxies' tailnet; if those are lost, delete the proxies' state Secrets and Pods, \
         which makes each a new device",
    )
}

/// The scopes that the credentials lack. If the token does not tell, the answers to calls do.
async fn missing_scopes(
    scopes: Option<&Scopes>,
    lists: &TailnetLists<'_>,
    trials: Option<&Trials<'_>>,
) -> Result<Vec<Scope>, CallError> {
    if let Some(scopes) = scopes {
        let all = [Scope::Devices, Scope::AuthKeys, Scope::Services];
        return Ok(all.into_iter().filter(|scope| !scopes.can_write(*scope)).collect());
    }

    let is_refused = |answer: &RawAnswer| answer.status != 200;
    let mut missing = Vec::new();
    if is_refused(lists.devices().await?) {
        missing.push(Scope::Devices);
    }
    if trials.is_some_and(Trials::lacks_scope) {
        missing.push(Scope::AuthKeys);
    }
    if is_refused(lists.services().await?) {
        missing.push(Scope::Services);
    }
    Ok(missing)
}

fn judge_scopes(missing: Result<Vec<Scope>, CallError>, told: Option<&Scopes>, needs: &Needs) -> Outcome {
    let missing = match missing {
        Ok(missing) => missing,
        Err(error) => return error.into(),
    };
    let mut needed = Vec::new();
    for scope in &missing {
        match (scope, &needs.user_of_services) {
            (Scope::Services, Some(user)) => needed.push(format!("{scope}, which {user} needs")),
            (Scope::Services, None) => {}
            _ => needed.push(scope.to_string()),
        }
    }
    if !needed.is_empty() {
        return Outcome::failed(
            format_args!("the credentials lack the write scope {}", needed.join(" and ")),
            "use credentials with the write scopes devices:core, auth_keys and services",
        );
    }

    let found = if missing.is_empty() {
        "the credentials have devices:core, auth_keys and services"
    } else {
        "the credentials lack only services, which ingress and kube-apiserver ProxyGroups would need"
    };
    match told {
        Some(_) => Outcome::passed(found),
        None => Outcome::passed(format_args!("{found}, as far as calls show; the token names no scopes")),
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::{get, post};
    use axum::{Json, Router};
    use http::StatusCode;
    use serde_json::json;
    use tailkeeper_tailscale::api::Credentials;
    use tokio_util::sync::CancellationToken;

    use super::*;

    #[tokio::test]
    async fn scopes_are_tried_if_the_token_names_none() {
        let server = Router::new()
            .route("/api/v2/oauth/token", post(async || Json(json!({ "access_token": "token" }))))
            .route("/api/v2/tailnet/-/devices", get(async || Json(json!({ "devices": [] }))))
            .route("/api/v2/tailnet/-/keys", post(async || StatusCode::FORBIDDEN));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, server).into_future());

        let client = Client::new(&url, Credentials::OAuth { client_id: "id".into(), client_secret: "secret".into() });
        let needs = Needs::before_installation(&["tag:k8s".into()]);
        let checks = check_with(&client.unwrap(), &needs, &Deadline::start(CancellationToken::new())).await;
        let scopes = checks.iter().find(|check| check.id == "scopes").unwrap();
        assert_eq!(scopes.outcome.message, "the credentials lack the write scope auth_keys");
    }
}
