//! Routes each call of the Tailscale HTTP API to its answer.

use http::Method;
use serde_json::json;
use tokio::sync::watch;

use super::answer::{Answer, Refusal, refuse};
use super::{Scope, TailnetState, devices, keys, oauth, services, settings};
use crate::{
    Call, Traffic, Verb,
    server::{Request, Response, respond_json},
};

pub(super) async fn handle(
    state: &watch::Sender<TailnetState>,
    traffic: &Traffic,
    request: Request,
) -> Option<Response> {
    let call = classify(&request);
    let apply = async {
        let mut answer = refuse(500, "unanswered");
        // Reads wake no proxy.
        state.send_if_modified(|state| {
            answer = route(state, &call, &request);
            !matches!(call.verb, Verb::Get | Verb::List)
        });
        Some(match answer {
            Ok(body) => respond_json(200, &body),
            // The error's shape is that of the API description.
            Err(Refusal(code, message)) => respond_json(code, &json!({"message": message})),
        })
    };
    traffic.pass(call.clone(), apply).await
}

fn classify(request: &Request) -> Call {
    let path = request.uri().path().replace("%3A", ":").replace("%3a", ":");
    let segments: Vec<_> = path.strip_prefix("/api/v2/").unwrap_or_default().split('/').collect();
    let (resource, rest) = match segments.as_slice() {
        ["oauth", rest @ ..] => ("oauth", rest),
        ["device", rest @ ..] if !rest.is_empty() => ("devices", rest),
        ["tailnet", "-", "vip-services", rest @ ..] => ("services", rest),
        ["tailnet", "-", "services", rest @ ..] if rest.len() == 2 => ("services", rest),
        ["tailnet", "-", "keys", rest @ ..] => ("keys", rest),
        ["tailnet", "-", "dns", rest @ ..] => ("dns", rest),
        ["tailnet", "-", resource @ ("devices" | "settings")] => (*resource, &[][..]),
        _ => ("", &[][..]),
    };
    Call {
        replica: String::new(),
        verb: match *request.method() {
            Method::GET if rest.is_empty() => Verb::List,
            Method::GET => Verb::Get,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::DELETE => Verb::Delete,
            _ => Verb::Patch,
        },
        resource: resource.to_owned(),
        subresource: rest.get(1..).unwrap_or_default().join("/"),
        namespace: String::new(),
        name: rest.first().copied().unwrap_or_default().to_owned(),
        uri: request.uri().to_string(),
        dry_run: false,
        body: bytes::Bytes::copy_from_slice(request.body()),
        status: None,
    }
}

fn route(state: &mut TailnetState, call: &Call, request: &Request) -> Answer {
    let name = call.name.as_str();
    let scope = match (call.resource.as_str(), call.verb, name) {
        ("oauth", Verb::Create, "token") => return oauth::client_credentials(state, request),
        ("oauth", Verb::Create, "token-exchange") => return oauth::exchange(state, request),
        ("keys", ..) => Scope::AuthKeys,
        ("devices", ..) => Scope::Devices,
        ("services", ..) => Scope::Services,
        // The API description gives each its own read scope. Here one stands for both.
        ("settings" | "dns", ..) => Scope::Settings,
        // A guess.
        _ => return refuse(404, "not found"),
    };
    oauth::authorize(state, request, scope)?;
    match scope {
        Scope::AuthKeys => keys::answer(state, call, request),
        Scope::Devices => devices::answer(state, call, request),
        Scope::Services => services::answer(state, call),
        Scope::Settings => settings::answer(state, call),
    }
}
