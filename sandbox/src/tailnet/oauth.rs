//! Access tokens: OAuth client credentials and workload identity.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use super::{
    Scope, TailnetState,
    answer::{Answer, Refusal, not_found, refuse},
};
use crate::{
    ObjectExt,
    json::random_text,
    server::{Request, form_pairs, lookup},
};

pub(super) fn client_credentials(state: &mut TailnetState, request: &Request) -> Answer {
    let form = form_pairs(request.body());
    if lookup(&form, "grant_type").is_some_and(|grant| grant != "client_credentials") {
        // RFC 6749, section 5.2. The words are a guess.
        return refuse(400, "unsupported grant type");
    }
    let presented = match authorization(request, "Basic ") {
        Some(encoded) => String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap_or_default()).into_owned(),
        None => ["client_id", "client_secret"].map(|field| lookup(&form, field).unwrap_or_default()).join(":"),
    };
    let valid = presented == format!("{}:{}", state.client_id, state.client_secret);
    issue(state, valid)
}

pub(super) fn exchange(state: &mut TailnetState, request: &Request) -> Answer {
    let form = form_pairs(request.body());
    let claims = lookup(&form, "jwt").and_then(claims).unwrap_or_default();
    let audience = &claims["aud"];
    let valid = lookup(&form, "client_id") == Some(&state.client_id)
        && claims["exp"].as_i64().is_some_and(|expiry| expiry > jiff::Timestamp::now().as_second())
        && state.audience.as_ref().is_none_or(|ours| audience == ours || audience.items().iter().any(|it| it == ours));
    issue(state, valid)
}

pub(super) fn authorize(state: &TailnetState, request: &Request, scope: Scope) -> Result<(), Refusal> {
    let token = authorization(request, "Bearer ").unwrap_or_default();
    // A guess: a token is revoked once its credential loses a scope.
    let has_lost_scope = state.token_scopes.get(token).is_some_and(|issued| !issued.is_subset(&state.scopes));
    if !state.tokens.contains(token) || has_lost_scope || state.refuse_credentials {
        // The status is RFC 6750's, and the words are from memory of users' reports: a guess.
        return refuse(401, "API token invalid");
    }
    if state.scopes.contains(&scope) {
        return Ok(());
    }
    if scope == Scope::Services {
        // tailscale/tailscale#19471 and #19881 show it for the list. For one Service it is a guess.
        return Err(not_found());
    }
    // The API's description has the 403. The words are a guess.
    refuse(403, "calling actor does not have enough permissions to perform this function")
}

fn issue(state: &mut TailnetState, valid: bool) -> Answer {
    if !valid || state.refuse_credentials {
        // RFC 6749, section 5.2. The words are a guess.
        return refuse(401, "API token invalid");
    }
    let token = format!("tskey-api-{}", random_text(32));
    state.tokens.insert(token.clone());
    state.token_scopes.insert(token.clone(), state.scopes.clone());
    let scopes = state.scopes.iter().map(|scope| match scope {
        Scope::Devices => "devices:core",
        Scope::AuthKeys => "auth_keys",
        Scope::Services => "services",
        Scope::Settings => "feature_settings:read",
    });
    // RFC 6749, section 5.1, where `scope` is optional. Headscale's port of this call has the same members.
    let mut grant = json!({"access_token": token, "token_type": "Bearer", "expires_in": state.token_seconds});
    if state.tells_scopes {
        grant["scope"] = scopes.collect::<Vec<_>>().join(" ").into();
    }
    Ok(grant)
}

fn authorization<'a>(request: &'a Request, scheme: &str) -> Option<&'a str> {
    request.headers().get(http::header::AUTHORIZATION)?.to_str().ok()?.strip_prefix(scheme)
}

/// The claims of a JWT. Its signature is not checked.
fn claims(jwt: &str) -> Option<Value> {
    let [_, payload, _] = jwt.split('.').collect::<Vec<_>>()[..] else { return None };
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload).ok()?).ok()
}
