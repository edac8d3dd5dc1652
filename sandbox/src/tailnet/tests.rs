use std::sync::atomic::{AtomicUsize, Ordering};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use super::*;
use crate::{
    Fault, ObjectExt, faults,
    runtime::{block_on, loopback_client},
};

/// A client of a fresh tailnet, logged in with its OAuth credential.
struct Api {
    tailnet: Tailnet,
    token: String,
}

impl Api {
    fn new() -> Self {
        let mut api = Self { tailnet: Tailnet::start("example.ts.net").unwrap(), token: String::new() };
        let TailnetState { client_id, client_secret, .. } = api.tailnet.state();
        let request = api.request("POST", "oauth/token").basic_auth(client_id, Some(client_secret));
        api.token = send(request.form(&[("grant_type", "client_credentials")])).1["access_token"].text().to_owned();
        api
    }

    fn request(&self, method: &str, path: &str) -> reqwest::RequestBuilder {
        loopback_client(None).unwrap().request(method.parse().unwrap(), format!("{}/api/v2/{path}", self.tailnet.url()))
    }

    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        send(self.request(method, path).bearer_auth(&self.token).json(&body))
    }

    fn create_key(&self, tag: &str) -> (u16, Value) {
        self.call("POST", "tailnet/-/keys", json!({"capabilities": {"devices": {"create": {"tags": [tag]}}}}))
    }

    fn log_in(&self, key: &Value) -> Option<Device> {
        self.tailnet.edit(|tailnet| tailnet.log_in(key["key"].text(), "web"))
    }
}

/// The status is 0 when there was no answer.
fn send(request: reqwest::RequestBuilder) -> (u16, Value) {
    block_on(async {
        let Ok(response) = request.send().await else { return (0, Value::Null) };
        (response.status().as_u16(), response.json().await.unwrap())
    })
}

#[test]
fn a_key_works_once_unless_it_is_revoked_or_expired() {
    let api = Api::new();
    let [first, second, revoked, expired] = std::array::from_fn(|_| api.create_key("tag:k8s").1);
    assert_eq!(api.call("DELETE", &format!("tailnet/-/keys/{}", revoked["id"].text()), Value::Null).0, 200);
    assert!(api.tailnet.expire_key(expired["id"].text()));

    assert_eq!(api.log_in(&first).unwrap().name, "web.example.ts.net");
    assert_eq!([&first, &revoked, &expired].map(|key| api.log_in(key)), [None, None, None]);
    assert_eq!(api.call("GET", "tailnet/-/keys", Value::Null).1["keys"], json!([]));
    let listed = api.call("GET", "tailnet/-/keys?all=true", Value::Null).1;
    assert_eq!(listed["keys"].items().iter().map(|key| &key["id"]).collect::<Vec<_>>(), [&second["id"]]);
    assert_eq!(listed["keys"][0]["key"], Value::Null);
    assert_eq!(api.log_in(&second).unwrap().name, "web-1.example.ts.net");
}

#[test]
fn only_owned_tags_are_given_to_keys_and_devices() {
    let api = Api::new();
    api.tailnet.edit(|tailnet| tailnet.forbidden_tags.insert("tag:prod".into()));
    let refusal = (400, json!({"message": "requested tags [tag:prod] are invalid or not permitted"}));
    assert_eq!(api.create_key("tag:prod"), refusal);

    let device = format!("device/{}", api.tailnet.add_device("web").id);
    assert_eq!(api.call("POST", &format!("{device}/tags"), json!({"tags": ["tag:prod"]})), refusal);
    api.call("POST", &format!("{device}/tags"), json!({"tags": ["tag:web"]}));
    assert_eq!(api.call("GET", "tailnet/-/devices?tags=tag:web", Value::Null).1["devices"][0]["hostname"], "web");
    assert_eq!([(); 2].map(|()| api.call("DELETE", &device, Value::Null).0), [200, 404]);
}

#[test]
fn a_service_keeps_its_addresses_and_cannot_take_a_device_s_name() {
    let api = Api::new();
    let path = "tailnet/-/vip-services/svc:shop";
    assert_eq!(api.call("GET", path, Value::Null).0, 404);
    assert_eq!([(); 2].map(|()| api.call("PUT", path, json!({"name": "svc:shop"})).0), [200, 400]);
    let stored = api.call("GET", path, Value::Null).1;
    assert_eq!(api.call("PUT", path, stored.clone()), (200, stored));

    api.tailnet.add_device("db");
    assert_eq!(api.call("PUT", "tailnet/-/vip-services/svc:db", json!({"name": "svc:db"})).0, 409);
    assert_eq!(api.call("GET", "tailnet/-/vip-services/svc:db", Value::Null).0, 400);
}

#[test]
fn a_host_is_ready_only_with_every_declared_port() {
    let api = Api::new();
    let id = api.tailnet.add_device("host").id;
    for (declared, expected) in [("tcp:80", "ready"), ("tcp:80-81", "partial"), ("do-not-validate", "ready")] {
        api.tailnet.edit(|tailnet| {
            tailnet.services.insert("svc:shop".into(), json!({"ports": [declared]}));
            let host = tailnet.devices.get_mut(&id).unwrap();
            host.advertised_services = vec!["svc:shop".into()];
            host.service_ports.insert("svc:shop".into(), [80, 443].into());
        });
        let listed = api.call("GET", "tailnet/-/services/svc:shop/devices", Value::Null).1;
        assert_eq!(listed["hosts"][0]["configured"], expected, "{declared}");
    }
}

#[test]
fn credentials_and_scopes_are_checked() {
    let api = Api::new();
    let settings = || api.call("GET", "tailnet/-/settings", Value::Null);
    assert_eq!(settings().0, 403);
    api.tailnet.edit(|tailnet| tailnet.scopes.insert(Scope::Settings));
    assert_eq!(settings().1["httpsEnabled"], true);

    let client_id = api.tailnet.state().client_id;
    let exchange = |claims: Value| {
        let jwt = format!("header.{}.signature", BASE64_URL_SAFE_NO_PAD.encode(claims.to_string()));
        send(api.request("POST", "oauth/token-exchange").form(&[("client_id", &client_id), ("jwt", &jwt)])).0
    };
    api.tailnet.edit(|tailnet| tailnet.audience = Some("ours".into()));
    assert_eq!(exchange(json!({"aud": ["ours"], "exp": i64::MAX})), 200);
    assert_eq!(exchange(json!({"aud": ["theirs"], "exp": i64::MAX})), 401);
    assert_eq!(exchange(json!({"aud": ["ours"], "exp": 1})), 401);
    let wrong_secret = [("client_id", client_id.as_str()), ("client_secret", "wrong")];
    assert_eq!(send(api.request("POST", "oauth/token").form(&wrong_secret)).0, 401);

    api.tailnet.edit(|tailnet| tailnet.refuse_credentials = true);
    assert_eq!(settings().0, 401);
}

#[test]
fn only_a_lost_reply_applies_a_failed_call() {
    for (fault, status, keys) in [
        (Fault::Status(503), 503, 0),
        (Fault::Throttle { seconds: 1 }, 429, 0),
        (Fault::LostRequest, 0, 0),
        (Fault::LostReply, 0, 1),
    ] {
        let api = Api::new();
        let _faults = api.tailnet.traffic().inject(faults::first(1, fault, |call| call.resource == "keys"));
        assert_eq!((api.create_key("tag:k8s").0, api.tailnet.state().keys.len()), (status, keys));
        assert_eq!(api.create_key("tag:k8s").0, 200);
    }
}

#[test]
fn the_hook_runs_between_the_nth_change_and_its_reply() {
    let (api, keys_at_hook) = (Api::new(), Arc::new(AtomicUsize::new(0)));
    let (tailnet, seen) = (api.tailnet.clone(), keys_at_hook.clone());
    let hook = move || seen.store(tailnet.state().keys.len(), Ordering::Relaxed);
    let _crash = api.tailnet.traffic().inject(faults::after_change(2, hook));
    assert_eq!([(); 3].map(|()| api.create_key("tag:k8s").0), [200, 0, 200]);
    assert_eq!(keys_at_hook.load(Ordering::Relaxed), 2);
}

#[test]
fn random_faults_follow_their_seed() {
    let call = Api::new().tailnet.traffic().calls().remove(0);
    let strikes = |seed| {
        let rule = faults::random(seed, 0.3);
        (0..100).map(|_| rule(&call).map(|fault| std::mem::discriminant(&fault))).collect::<Vec<_>>()
    };
    assert_eq!(strikes(1), strikes(1));
    assert_ne!(strikes(1), strikes(2));
    assert!((15..45).contains(&strikes(1).iter().flatten().count()));
}
