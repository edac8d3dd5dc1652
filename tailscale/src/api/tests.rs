//! The client against a scripted server on loopback.

#![allow(clippy::disallowed_methods, reason = "there is no cluster to confirm anything")]

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::transport::{MAX_WAIT, retry_after};
use super::*;

struct Seen {
    line: String,
    authorization: String,
    accepts_gzip: bool,
    body: String,
}

/// Grants numbered tokens, and answers other calls from a script and then with `{}`.
#[derive(Default)]
struct Script {
    token_replies: VecDeque<Response>,
    replies: VecDeque<Response>,
    logins: Vec<Seen>,
    calls: Vec<Seen>,
}

type Shared = Arc<Mutex<Script>>;

async fn answer(State(script): State<Shared>, method: Method, uri: Uri, headers: HeaderMap, body: String) -> Response {
    let authorization = headers.get("authorization").map(|v| v.to_str().unwrap().to_owned()).unwrap_or_default();
    let accepts_gzip = headers.get("accept-encoding").is_some_and(|encodings| encodings == "gzip");
    let seen = Seen { line: format!("{method} {uri}"), authorization, accepts_gzip, body };
    let mut script = script.lock();
    if uri.path().starts_with("/api/v2/oauth/") {
        script.logins.push(seen);
        let grant = json!({ "access_token": format!("bearer{}", script.logins.len()), "expires_in": 3600 });
        script.token_replies.pop_front().unwrap_or_else(|| reply(200, grant))
    } else {
        script.calls.push(seen);
        script.replies.pop_front().unwrap_or_else(|| reply(200, json!({})))
    }
}

fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}

fn with_header(status: u16, name: &'static str, value: &'static str) -> Response {
    (StatusCode::from_u16(status).unwrap(), [(name, value)]).into_response()
}

fn oauth() -> Credentials {
    Credentials::OAuth { client_id: "id".into(), client_secret: "hunter2\n".into() }
}

async fn serve_with(credentials: Credentials, replies: impl IntoIterator<Item = Response>) -> (Client, Shared) {
    let script = Shared::new(Mutex::new(Script { replies: replies.into_iter().collect(), ..Script::default() }));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let app = axum::Router::new().fallback(answer).with_state(script.clone());
    tokio::spawn(async { axum::serve(listener, app).await });
    (Client::new(&url, credentials).unwrap(), script)
}

async fn serve(replies: impl IntoIterator<Item = Response>) -> (Client, Shared) {
    serve_with(oauth(), replies).await
}

fn device() -> DeviceId {
    DeviceId::parse("n1").unwrap()
}

#[tokio::test]
async fn a_key_is_single_use_described_and_unprintable() {
    let (client, script) = serve([reply(200, json!({ "id": "k1", "key": "tskey-auth-k1-s" }))]).await;
    let minted = client.create_key(&["tag:k8s".into()], "web-0").await.unwrap();
    assert_eq!((minted.id.as_str(), minted.key.expose()), ("k1", "tskey-auth-k1-s"));
    assert!(!format!("{minted:?} {client:?} {:?}", oauth()).contains("tskey"));
    let script = script.lock();
    assert_eq!(script.logins[0].body, "grant_type=client_credentials&client_id=id&client_secret=hunter2");
    assert_eq!(script.calls[0].line, "POST /api/v2/tailnet/-/keys");
    let sent: Value = serde_json::from_str(&script.calls[0].body).unwrap();
    let create = json!({ "reusable": false, "ephemeral": false, "tags": ["tag:k8s"], "preauthorized": true });
    assert_eq!((&sent["capabilities"]["devices"]["create"], &sent["description"]), (&create, &json!("web-0")));
}

#[tokio::test]
async fn key_creation_is_not_repeated_after_a_server_error() {
    for failure in [reply(500, json!({})), with_header(503, "retry-after", "1")] {
        let (client, script) = serve([failure]).await;
        assert!(client.create_key(&[], "").await.unwrap_err().is_transient());
        assert_eq!(script.lock().calls.len(), 1);
    }
}

#[tokio::test]
async fn concurrent_calls_share_one_login_and_one_refusal() {
    let (client, script) = serve([]).await;
    script.lock().token_replies.push_back(reply(401, json!({ "message": "bad secret hunter2" })));
    for result in futures::future::join_all((0..8).map(|_| client.list_keys())).await {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::CredentialsRefused);
        assert!(error.to_string().contains("bad secret [redacted]"), "{error}");
    }
    futures::future::try_join_all((0..8).map(|_| client.list_keys())).await.unwrap();
    assert_eq!(script.lock().logins.len(), 2);
}

#[tokio::test]
async fn a_refused_token_is_replaced_once() {
    let (client, script) = serve([401, 200, 401, 401].map(|status| reply(status, json!({})))).await;
    client.list_keys().await.unwrap();
    assert_eq!(client.list_keys().await.unwrap_err().kind(), ErrorKind::CredentialsRefused);
    let used: Vec<String> = script.lock().calls.iter().map(|call| call.authorization.clone()).collect();
    assert_eq!(used, [1, 2, 2, 3].map(|n| format!("Bearer bearer{n}")));
}

#[tokio::test]
async fn each_exchange_uses_a_fresh_identity_token_before_the_old_grant_expires() {
    let issued = Mutex::new(0);
    let source: super::credentials::JwtSource = Box::new(move || {
        *issued.lock() += 1;
        Box::pin(std::future::ready(Ok(format!("jwt{}\n", issued.lock()))))
    });
    let (client, script) = serve_with(Credentials::JwtSource { client_id: "id".into(), source }, []).await;
    client.list_keys().await.unwrap();
    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(3550)).await;
    tokio::time::resume();
    client.list_keys().await.unwrap();
    let logins: Vec<String> = script.lock().logins.iter().map(|seen| format!("{} {}", seen.line, seen.body)).collect();
    assert_eq!(logins, [1, 2].map(|n| format!("POST /api/v2/oauth/token-exchange client_id=id&jwt=jwt{n}")));
}

#[tokio::test]
async fn credential_files_are_checked_trimmed_and_reloaded() {
    let folder = tempfile::tempdir().unwrap();
    let (id, secret) = (folder.path().join("client_id"), folder.path().join("client_secret"));
    let files = || Credentials::OAuthFiles { client_id_file: id.clone(), client_secret_file: secret.clone() };
    assert!(files().check().unwrap_err().to_string().contains("client_id does not exist"));
    std::fs::write(&id, "id\r\n").unwrap();
    std::fs::write(&secret, "\n").unwrap();
    assert!(files().check().unwrap_err().to_string().contains("client_secret is empty"));

    let (client, script) = serve_with(files(), []).await;
    for content in ["one\n", "one", "", "two"] {
        std::fs::write(&secret, content).unwrap();
        client.list_keys().await.unwrap();
    }
    let logins: Vec<String> = script.lock().logins.iter().map(|seen| seen.body.clone()).collect();
    assert_eq!(logins, ["one", "two"].map(|s| format!("grant_type=client_credentials&client_id=id&client_secret={s}")));
}

#[tokio::test]
async fn a_404_means_gone_whatever_its_body() {
    let (client, _) = serve([(); 7].map(|()| (StatusCode::NOT_FOUND, "<html>").into_response())).await;
    client.deletion_permit().await.unwrap().delete_device(&device()).await.unwrap();
    client.deletion_permit().await.unwrap().delete_service("svc:web").await.unwrap();
    client.revoke_key(&KeyId::parse("k1").unwrap()).await.unwrap();
    assert_eq!(client.get_service("svc:web").await, Ok(None));
    assert_eq!(client.list_keys().await.unwrap_err().kind(), ErrorKind::Other);
}

#[tokio::test]
async fn a_name_of_a_device_is_known_whichever_call_says_so() {
    for (status, message) in [(400, "name exists but is not a service"), (409, "name is in use but is not a service")] {
        let (client, _) = serve([(); 2].map(|()| reply(status, json!({ "message": message })))).await;
        let service = Service { name: "svc:web".into(), ..Service::default() };
        assert_eq!(client.get_service("svc:web").await.unwrap_err().kind(), ErrorKind::NameOfDevice);
        assert_eq!(client.put_service(&service).await.unwrap_err().kind(), ErrorKind::NameOfDevice);
    }
}

/// A client whose token has these scopes, and whose calls get these statuses.
async fn serve_scoped(scope: &str, statuses: &[u16]) -> (Client, Shared) {
    let (client, script) = serve(statuses.iter().map(|status| reply(*status, json!({})))).await;
    script.lock().token_replies.push_back(reply(200, json!({ "access_token": "bearer", "scope": scope })));
    (client, script)
}

#[tokio::test]
async fn a_404_on_the_list_of_services_is_empty_only_on_a_server_without_them() {
    for (scope, without_token, expected) in [
        ("devices:core", 404, Ok(Vec::new())),
        ("all", 404, Ok(Vec::new())),
        ("devices:core", 401, Err(ErrorKind::ScopeMissing)),
        ("", 401, Err(ErrorKind::ScopeInDoubt)),
        ("services", 401, Err(ErrorKind::Other)),
        ("services", 503, Err(ErrorKind::Transient)),
    ] {
        let (client, script) = serve_scoped(scope, &[404, without_token]).await;
        assert_eq!(client.list_services().await.map_err(|error| error.kind()), expected, "{scope} {without_token}");
        assert_eq!(script.lock().calls[1].authorization, "");
    }
    let urls =
        [DEFAULT_BASE_URL, "https://api.tailscale.com:443", "https://nottailscale.com", "http://a/.tailscale.com"];
    assert_eq!(urls.map(services::is_run_by_tailscale), [true, true, false, false]);
}

#[tokio::test]
async fn a_service_is_absent_only_for_credentials_that_could_see_it() {
    let cases: [(&str, &[u16], _); 5] = [
        ("services", &[404], Ok(None)),
        ("", &[404, 200], Ok(None)),
        ("", &[404, 403], Err(ErrorKind::ScopeMissing)),
        ("", &[404, 404, 401], Err(ErrorKind::ScopeInDoubt)),
        ("devices:core", &[404, 404, 401], Err(ErrorKind::ScopeMissing)),
    ];
    for (scope, statuses, expected) in cases {
        let (client, script) = serve_scoped(scope, statuses).await;
        assert_eq!(client.get_service("svc:web").await.map_err(|error| error.kind()), expected, "{scope} {statuses:?}");
        assert_eq!(script.lock().calls.len(), statuses.len());
    }
    let (reader, _) = serve_scoped("services:read", &[]).await;
    assert_eq!(reader.check_may_write_services().await.unwrap_err().kind(), ErrorKind::ScopeMissing);
}

#[tokio::test]
async fn failures_are_told_apart() {
    let tags = "requested tags [tag:x] are invalid or not permitted";
    let cases = [
        (reply(400, json!({ "message": tags })), ErrorKind::TagNotPermitted, "[tag:x]"),
        (reply(403, json!({ "message": "token may not assign tag tag:x" })), ErrorKind::TagNotPermitted, "tag:x"),
        (reply(400, json!({ "message": "tag tag:x is not defined in policy" })), ErrorKind::TagNotPermitted, "tag:x"),
        (reply(400, json!({ "message": "bad hskey-auth-x" })), ErrorKind::Other, "bad [redacted]"),
        (reply(403, json!({ "message": "no" })), ErrorKind::ScopeMissing, "scope devices:core"),
        (reply(502, json!({ "message": "trace 8f3a" })), ErrorKind::Transient, "failed with HTTP 502"),
        (reply(501, json!({ "message": "not yours" })), ErrorKind::Other, "HTTP 501: not yours"),
        (with_header(302, "location", "/elsewhere"), ErrorKind::Other, "redirects"),
        (reply(400, json!({ "message": "a\n\u{1b}b tskey-x bearer1 REQ-7" })), ErrorKind::Other, "a b [redacted] [r"),
        (reply(400, json!({ "message": "é".repeat(4000) })), ErrorKind::Other, "é…"),
    ];
    for (response, kind, words) in cases {
        let (client, script) = serve([response]).await;
        let error = client.set_device_tags(&device(), &["tag:x".into()]).await.unwrap_err();
        let text = error.to_string();
        assert_eq!((error.kind(), script.lock().calls.len()), (kind, 1), "{text}");
        assert!(text.contains(words) && text.len() < 800 && !text.contains("8f3a") && !text.contains("REQ"), "{text}");
    }
}

#[tokio::test]
async fn a_short_pause_is_sat_out_and_a_long_one_holds_every_call() {
    let replies =
        [with_header(429, "retry-after", "0"), reply(200, json!({})), with_header(429, "retry-after", "9999")];
    let (client, script) = serve(replies).await;
    client.list_keys().await.unwrap();
    let first = client.list_keys().await.unwrap_err();
    let second = client.clone().list_keys().await.unwrap_err();
    assert!(first.retry_after().is_some_and(|wait| wait <= MAX_WAIT && wait > MAX_WAIT / 2));
    assert_eq!((first.to_string(), script.lock().calls.len()), (second.to_string(), 3));
}

#[test]
fn retry_after_takes_seconds_or_a_date() {
    let now = "2026-01-01T00:00:00Z".parse().unwrap();
    let headers = ["7", "Thu, 01 Jan 2026 00:00:30 GMT", "Wed, 31 Dec 2025 00:00:00 GMT", "soon"];
    assert_eq!(headers.map(|h| retry_after(h, now).map(|wait| wait.as_secs())), [Some(7), Some(30), Some(0), None]);
}

#[tokio::test]
async fn a_silent_server_meets_the_deadline() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let mut client = Client::new(&format!("http://{}", listener.local_addr().unwrap()), oauth())
        .unwrap()
        .with_observer(move |observation| record.lock().push((observation.call, observation.status)));
    client.transport.deadline = Duration::from_millis(50);
    let error = client.list_keys().await.unwrap_err();
    assert!(error.is_transient() && error.to_string().ends_with("no answer in time"), "{error}");
    assert_eq!(*seen.lock(), [("token", None)]);
}

#[tokio::test]
async fn a_service_keeps_fields_that_we_do_not_know() {
    let stored = json!({ "name": "svc:web", "addrs": ["100.100.1.1"], "displayName": "Web", "tags": null });
    let (client, script) = serve([reply(200, stored)]).await;
    let mut service = client.get_service("svc:web").await.unwrap().unwrap();
    service.ports = vec!["tcp:443".into()];
    client.put_service(&service).await.unwrap();
    let put = &script.lock().calls[1];
    assert_eq!(put.line, "PUT /api/v2/tailnet/-/vip-services/svc:web");
    let expected = json!({ "name": "svc:web", "addrs": ["100.100.1.1"], "displayName": "Web", "ports": ["tcp:443"] });
    assert_eq!(serde_json::from_str::<Value>(&put.body).unwrap(), expected);
}

#[tokio::test]
async fn a_name_stays_one_path_segment() {
    let (client, script) = serve([]).await;
    client.deletion_permit().await.unwrap().delete_service("svc:a/b?c#%").await.unwrap();
    for name in ["", "..", ".\n."] {
        assert!(client.deletion_permit().await.unwrap().delete_service(name).await.is_err());
        assert_eq!(DeviceId::parse(name), None);
    }
    let lines: Vec<String> = script.lock().calls.iter().map(|call| call.line.clone()).collect();
    assert_eq!(lines, ["DELETE /api/v2/tailnet/-/vip-services/svc:a%2Fb%3Fc%23%25"]);
}

#[tokio::test]
async fn unset_times_and_null_lists_are_read() {
    let keys = json!({ "keys": [{ "id": "k", "created": "2026-01-01T00:00:00Z", "revoked": "0001-01-01T00:00:00Z" }] });
    let untagged = json!({ "nodeId": "n1", "created": "", "tags": null });
    let (client, _) = serve([keys, untagged, json!({ "keys": null })].map(|body| reply(200, body))).await;
    let key = client.list_keys().await.unwrap().remove(0);
    assert!(key.revoked.is_none());
    assert!(client.get_device(&device()).await.unwrap().unwrap().tags.is_empty());
    assert!(client.list_keys().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_probe_puts_lasting_faults_before_passing_ones() {
    let (client, _) = serve([500, 403, 500, 200].map(|status| reply(status, json!({})))).await;
    let error = client.probe().await.unwrap_err();
    assert_eq!((error.kind(), error.to_string().matches("scope").count()), (ErrorKind::ScopeMissing, 1));
    assert_eq!(client.probe().await.unwrap_err().kind(), ErrorKind::Transient);
    client.probe().await.unwrap();
}

#[test]
fn a_base_url_is_checked_without_being_quoted() {
    for url in ["", "localhost:80", "ftp://127.0.0.1", "http://me:hunter2@127.0.0.1", "http://127.0.0.1/?a"] {
        assert!(!Client::new(url, oauth()).unwrap_err().to_string().contains("hunter2"));
    }
    assert_eq!(Client::new("http://127.0.0.1:1/base//", oauth()).unwrap().base_url(), "http://127.0.0.1:1/base");
}

#[test]
fn long_descriptions_fit_and_stay_distinct() {
    let [a, b] = ["a", "b"].map(|end| key_description(&format!("{}.{end}", "é".repeat(60))));
    assert!(a != b && a.len() == 50 && key_description(&a) == a);
}

#[tokio::test]
async fn a_deletion_is_sent_once_whatever_the_answer() {
    for answer in [with_header(429, "retry-after", "0"), reply(401, json!({})), reply(500, json!({}))] {
        let (client, script) = serve([answer]).await;
        assert!(client.deletion_permit().await.unwrap().delete_device(&device()).await.unwrap_err().is_transient());
        assert_eq!(script.lock().calls.len(), 1);
    }
}

#[tokio::test]
async fn a_name_is_reset_or_else_set() {
    let (client, script) = serve([reply(200, json!({})), reply(400, json!({ "message": "invalid name" }))]).await;
    for _ in 0..2 {
        client.reset_device_name(&device(), "web").await.unwrap();
    }
    let bodies = Vec::from_iter(script.lock().calls.iter().map(|call| call.body.clone()));
    assert_eq!(bodies, ["", "", "web"].map(|name| json!({ "name": name }).to_string()));
}

fn gzipped(body: &[u8]) -> Response {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, body).unwrap();
    ([("content-encoding", "gzip")], encoder.finish().unwrap()).into_response()
}

#[tokio::test]
async fn a_list_may_come_compressed() {
    let (client, script) = serve([gzipped(br#"{"devices":[{"nodeId":"n1"}]}"#)]).await;
    assert_eq!(client.list_devices().await.unwrap()[0].id(), Some(device()));
    assert!(script.lock().calls[0].accepts_gzip);
}

#[tokio::test]
async fn one_device_is_found_by_a_filter_even_where_the_server_ignores_that() {
    let devices = json!([{ "nodeId": "n1", "name": "a", "machineKey": "mkey:1" }, { "nodeId": "n2", "name": "b" }]);
    let (client, script) = serve([(); 2].map(|()| reply(200, json!({ "devices": devices })))).await;
    assert_eq!(client.find_devices(&MachineKey::parse("mkey:1").unwrap()).await.unwrap(), [device()]);
    assert_eq!(client.find_device_named("a").await.unwrap().unwrap().id(), Some(device()));

    let lines = Vec::from_iter(script.lock().calls.iter().map(|call| call.line.clone()));
    assert_eq!(lines, ["GET /api/v2/tailnet/-/devices?machineKey=mkey%3A1", "GET /api/v2/tailnet/-/devices?name=a"]);
}

#[tokio::test]
async fn a_device_that_cannot_be_read_does_not_keep_the_tailnet_from_being_known() {
    let listed = reply(200, json!({ "devices": [{ "nodeId": "n1" }] }));
    let (client, _) = serve([reply(500, json!({})), listed]).await;
    let client = client.only_on_tailnet_of(|| vec![KnownDevice { id: device(), domain: None, is_rejected: false }]);
    client.check_tailnet().await.unwrap();
    assert_eq!(DeviceId::parse(&"n".repeat(70_000)), None);
}
