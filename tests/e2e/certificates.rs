//! The webhook's certificates, judged by the API server.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Instant,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{ApiError, Fault, NAMESPACE, ObjectExt, OperatorSpec, Sandbox, patience};
use tailkeeper_tailscale::proxy::certificate::Validity;

use crate::harness::{World, dedicated_with, operator};

const CONFIGURATIONS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
const EXPIRY: &str = "tailkeeper_certificate_expiry_timestamp_seconds ";

pub fn webhook() -> OperatorSpec {
    operator().args(&["--components", "webhook"])
}

/// Sets one field of every webhook.
fn set_everywhere(w: &World, field: &str, value: &Value) {
    for kind in CONFIGURATIONS {
        let count = w.get(kind, "tailkeeper")["webhooks"].items().len();
        let set = |index| json!({"op": "add", "path": format!("/webhooks/{index}/{field}"), "value": value});
        w.patch(kind, "tailkeeper", (0..count).map(set).collect());
    }
}

/// A world in which a failed call refuses the request, and so shows.
pub fn failing_closed() -> World {
    let w = dedicated_with(Sandbox::builder());
    set_everywhere(&w, "failurePolicy", &json!("Fail"));
    set_everywhere(&w, "timeoutSeconds", &json!(30));
    w
}

/// Passes through both webhooks.
fn admit(w: &World) -> Result<(), ApiError> {
    let metadata = json!({"name": "probe"});
    let group = json!({"apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": metadata, "spec": {"type": "egress"}});
    assert_eq!(w.cluster().dry_run(&group)?.object["spec"]["replicas"], 2);
    Ok(())
}

/// For the moments when the API server has yet to notice a change of configuration.
pub fn admit_soon(w: &World) {
    let deadline = Instant::now() + patience();
    while admit(w).is_err() && Instant::now() < deadline {}
    w.must("admit", admit(w));
}

fn wait_for_bundles_to_equal_the_secret(w: &World) {
    let bundle = w.get("Secret", "tailkeeper-ca")["data"]["ca.crt"].take();
    for kind in CONFIGURATIONS {
        w.wait(kind, "tailkeeper", |live| {
            live["webhooks"].items().iter().all(|webhook| webhook["clientConfig"]["caBundle"] == bundle)
        });
    }
}

fn trusted_cas(secret: &Value) -> BTreeSet<String> {
    let bundle = secret.data("ca.crt").unwrap_or_default();
    bundle.split("-----BEGIN CERTIFICATE-----").skip(1).map(str::to_owned).collect()
}

fn expiry(metrics: &str) -> Option<&str> {
    metrics.lines().find_map(|line| line.strip_prefix(EXPIRY))
}

/// Runs `action` while requests are admitted without a pause, and asserts that none failed.
pub fn under_load(w: &World, action: impl FnOnce()) {
    struct Finish<'a>(&'a AtomicBool);
    impl Drop for Finish<'_> {
        fn drop(&mut self) {
            self.0.store(true, Ordering::Relaxed);
        }
    }

    let finished = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !finished.load(Ordering::Relaxed) {
                w.must("admit", admit(w));
            }
        });
        let _finish = Finish(&finished);
        action();
    });
}

#[test]
fn replicas_share_one_ca_and_mend_a_wiped_bundle() {
    let w = failing_closed();
    let replicas = [(); 2].map(|()| w.must("start a replica", w.spawn_operator(&webhook())));
    replicas.iter().for_each(|replica| w.must("wait for a replica", replica.wait_ready()));
    let secret = w.get("Secret", "tailkeeper-ca");
    assert_eq!(trusted_cas(&secret).len(), 1);

    let webhooks = || CONFIGURATIONS.map(|kind| w.get(kind, "tailkeeper")["webhooks"].take());
    let before = webhooks();
    set_everywhere(&w, "clientConfig/caBundle", &Value::Null);
    wait_for_bundles_to_equal_the_secret(&w);
    assert_eq!(webhooks(), before);
    admit_soon(&w);

    // Each replica in turn is the only one up, and a restart writes nothing.
    let mark = w.settle("tailkeeper");
    for replica in &replicas {
        w.must("stop", replica.stop());
        admit_soon(&w);
        w.must("restart", replica.restart());
    }
    w.assert_no_changes(mark, "tailkeeper");
    assert_eq!(w.get("Secret", "tailkeeper-ca"), secret);
    let key = secret.data("ca.key").unwrap();
    assert!(replicas.iter().all(|replica| !replica.log().contains(key.lines().nth(1).unwrap())));
}

#[test]
fn certificates_are_dated_by_the_api_servers_clock() {
    let w = failing_closed();
    let behind = SignedDuration::from_hours(2);
    let _clock = w.traffic().inject(move |_| Some(Fault::Date(-behind)));
    let replica = w.must("start a replica", w.spawn_operator(&webhook()));
    w.must("wait for the replica", replica.wait_ready());

    let authority = w.get("Secret", "tailkeeper-ca").data("ca.crt").unwrap();
    let start = Validity::read(authority.as_bytes()).unwrap().start;
    assert!(start < Timestamp::now() - behind, "an API server with that clock would not trust it before {start}");
}

#[test]
fn no_admission_fails_while_leaves_and_the_ca_are_replaced() {
    let w = failing_closed();
    let short_lived = webhook().env("TAILKEEPER_CA_LIFETIME_SECONDS", "24");
    let replicas = [(); 2].map(|()| w.add_operator(&short_lived));
    let wait_until_gone = |old: BTreeSet<String>| {
        w.wait("Secret", "tailkeeper-ca", |secret| trusted_cas(secret).is_disjoint(&old));
        wait_for_bundles_to_equal_the_secret(&w);
    };
    admit_soon(&w);
    under_load(&w, || {
        wait_until_gone(trusted_cas(&w.get("Secret", "tailkeeper-ca")));
        let rotated = trusted_cas(&w.get("Secret", "tailkeeper-ca"));
        w.delete("Secret", "tailkeeper-ca");
        wait_until_gone(rotated);
    });
    // Each change of caBundle makes the API server shake hands anew.
    assert!(replicas.iter().all(|replica| replica.webhook_connections() > 0));
    admit_soon(&w);
}

#[test]
fn a_mounted_certificate_is_reloaded_and_nothing_is_written() {
    let w = failing_closed();
    let mount = |year: i32| {
        let mut parameters = rcgen::CertificateParams::new(["tailkeeper.tailscale.svc".to_owned()]).unwrap();
        parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = parameters.self_signed(&key).unwrap().pem();
        set_everywhere(&w, "clientConfig/caBundle", &json!(BASE64_STANDARD.encode(&certificate)));
        [("tls.crt", certificate), ("tls.key", key.serialize_pem())]
            .map(|(name, pem)| w.must(name, w.write_file(name, pem)).display().to_string())
    };
    let [certificate, key] = mount(2200);
    let replica =
        w.add_operator(&webhook().env("TAILKEEPER_TLS_CERT_FILE", &certificate).env("TAILKEEPER_TLS_KEY_FILE", &key));
    admit_soon(&w);
    let (_, before) = w.must("read metrics", replica.http_get("/metrics"));

    mount(2300);
    w.must("wait for the reload", replica.wait_http("/metrics", |_, metrics| expiry(metrics) != expiry(&before)));
    admit_soon(&w);
    assert!(w.traffic().changes_since(0).is_empty() && w.try_get("Secret", "tailkeeper-ca").is_none());

    // The built-in CA gives up with one message when it may not have its Secret.
    w.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: tailkeeper-ca, namespace: tailscale}, stringData: {mine: x}}",
    );
    let last_words = |text: &str| {
        let refused = w.must("start a replica", w.spawn_operator(&webhook()));
        assert!(!w.must("wait for the exit", refused.wait_exit()).success());
        assert_eq!(refused.log().matches(text).count(), 1, "{}", refused.log());
    };
    last_words("Secret tailscale/tailkeeper-ca holds someone else's data");
    w.delete("Secret", "tailkeeper-ca");
    w.patch(
        "Role",
        "tailkeeper",
        json!([{"op": "replace", "path": "/rules/0/verbs", "value": ["get", "list", "watch"]}]),
    );
    w.retry_until("the Role is narrowed", || {
        let account = "--as=system:serviceaccount:tailscale:tailkeeper";
        w.kubectl(&["auth", "can-i", "create", "secrets", "-n", NAMESPACE, account]).stdout == "no\n"
    });
    last_words("not permitted to create Secret tailscale/tailkeeper-ca");
}
