//! Verdicts and patches.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tailkeeper_rules::{RuleId, Settings};
use tailkeeper_webhook::{Mode, Outcome};

use crate::support::{UID, Webhook, review};

fn two_faults_and_a_doubt() -> Value {
    review(json!({"type": "egress", "replicas": 1000, "proxyClass": "Large", "tailnet": "corp"}))
}

#[tokio::test]
async fn a_denial_lists_every_fault_and_keeps_its_warnings() {
    let webhook = Webhook::start().await;
    let response = webhook.ask("/validate", &two_faults_and_a_doubt()).await;
    let status = &response["status"];
    assert_eq!(
        (&response["allowed"], &status["code"], &status["reason"]),
        (&json!(false), &json!(422), &json!("Invalid"))
    );
    let causes = status["details"]["causes"].as_array().unwrap();
    assert_eq!(causes.iter().map(|cause| &cause["field"]).collect::<Vec<_>>(), ["spec.replicas", "spec.proxyClass"]);
    for (cause, rule) in causes.iter().zip(["[replicas-limit]", "[reference-invalid]"]) {
        let message = cause["message"].as_str().unwrap();
        assert!(message.ends_with(rule) && status["message"].as_str().unwrap().contains(message), "{status}");
    }
    assert!(response["warnings"][0].as_str().unwrap().starts_with("spec.tailnet: "));
    let rules = vec![RuleId::ReplicasLimit, RuleId::ReferenceInvalid, RuleId::TailnetMissing];
    assert_eq!(*webhook.host.observed.lock().unwrap(), [(Outcome::Denied, rules)]);
}

#[tokio::test]
async fn warn_mode_admits_and_rules_can_be_switched_off() {
    let settings =
        Settings { disabled: [RuleId::ReferenceInvalid, RuleId::TailnetMissing].into(), ..Settings::default() };
    let response = Webhook::start_with(Mode::Warn, settings).await.ask("/validate", &two_faults_and_a_doubt()).await;
    assert_eq!((&response["allowed"], &response["status"]), (&json!(true), &Value::Null));
    let [warning] = &response["warnings"].as_array().unwrap()[..] else { panic!("{response}") };
    assert!(warning.as_str().unwrap().starts_with("would be denied: spec.replicas: "));
}

#[tokio::test]
async fn only_mutate_patches_and_only_what_is_absent() {
    let (webhook, bare) = (Webhook::start().await, review(json!({"type": "egress"})));
    let response = webhook.ask("/mutate", &bare).await;
    let patch: Value =
        serde_json::from_slice(&BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap()).unwrap();
    assert_eq!(patch, json!([{"op": "add", "path": "/spec/replicas", "value": 2}]));
    assert_eq!(response["patchType"], "JSONPatch");
    let silent = json!({"uid": UID, "allowed": true});
    assert_eq!(webhook.ask("/validate", &bare).await, silent);
    assert_eq!(webhook.ask("/mutate", &two_faults_and_a_doubt()).await, silent);
}

#[tokio::test]
async fn fields_of_newer_releases_are_admitted_and_left() {
    let newer = review(json!({"type": "egress", "replicas": 2, "autoscaling": {"most": 5}}));
    let webhook = Webhook::start().await;
    for path in ["/mutate", "/validate"] {
        assert_eq!(webhook.ask(path, &newer).await, json!({"uid": UID, "allowed": true}), "{path}");
    }
}

#[tokio::test]
async fn deletions_subresources_and_other_kinds_pass() {
    let webhook = Webhook::start().await;
    for (field, value) in
        [("operation", json!("DELETE")), ("subResource", json!("status")), ("kind", json!({"kind": "Pod"}))]
    {
        let mut review = two_faults_and_a_doubt();
        review["request"][field] = value;
        assert_eq!(webhook.ask("/validate", &review).await, json!({"uid": UID, "allowed": true}));
    }
}

#[tokio::test]
async fn an_undecodable_object_gets_a_verdict_and_stays_open_to_repair() {
    let (webhook, unreadable) = (Webhook::start().await, review(json!({"type": "egress", "replicas": "two"})));
    let response = webhook.ask("/validate", &unreadable).await;
    assert_eq!(response["status"]["details"]["causes"][0]["field"], "spec.replicas");
    assert_eq!(webhook.ask("/mutate", &unreadable).await["allowed"], true);
    for mut update in [unreadable.clone(), two_faults_and_a_doubt()] {
        update["request"]["operation"] = "UPDATE".into();
        update["request"]["oldObject"] = unreadable["request"]["object"].clone();
        assert_eq!(webhook.ask("/validate", &update).await["allowed"], true);
    }
}

#[tokio::test]
async fn a_flood_of_faults_is_counted_not_listed() {
    let response =
        Webhook::start().await.ask("/validate", &review(json!({"type": "egress", "tags": vec!["x"; 150]}))).await;
    let causes = response["status"]["details"]["causes"].as_array().unwrap();
    assert_eq!(causes.len(), 101);
    assert!(causes[100]["message"].as_str().unwrap().starts_with("50 more"));
}

#[tokio::test]
async fn no_damaged_body_goes_unanswered() {
    let (webhook, mut rng) = (Webhook::start().await, fastrand::Rng::with_seed(7));
    let mut client = webhook.connect().await;
    let mut statuses = std::collections::BTreeSet::new();
    for _ in 0..400 {
        let mut body = two_faults_and_a_doubt().to_string().into_bytes();
        let at = rng.usize(..body.len());
        let insert =
            rng.choice([&b""[..], b"\"", b"\\", b"{", b"]", b"\xff", b"\\ud800", b"9e999", b"null", b"x"]).unwrap();
        body.splice(at..body.len().min(at + rng.usize(..4)), insert.iter().copied());
        let reply = client.post(rng.choice(["/validate", "/mutate"]).unwrap(), &body).await;
        statuses.insert(reply.status);
        if reply.closes {
            client = webhook.connect().await;
        }
    }
    assert_eq!(statuses, [200, 400].into());
}

#[tokio::test]
async fn a_common_kind_gets_the_same_reply_however_it_is_spaced_and_whatever_it_mentions() {
    let webhook = Webhook::start().await;
    let object = |kind: &str, tags: Value| {
        let annotations = json!({"tailscale.com/expose": "true", "tailscale.com/tags": tags});
        let metadata =
            json!({"generateName": "web.", "annotations": annotations, "ownerReferences": [{"kind": "Ingress"}]});
        json!({"kind": kind, "metadata": metadata, "spec": {"ingressClassName": "tailscale", "type": "ClusterIP"}})
    };
    let mut replies = std::collections::BTreeSet::new();
    for (group, kind) in [("", "Service"), ("networking.k8s.io", "Ingress"), ("other.example.com", "Service")] {
        let versions = [Value::Null, object(kind, json!("web")), object(kind, json!(5))];
        for (new, old) in versions.iter().flat_map(|new| versions.iter().map(move |old| (new, old))) {
            let mut review = review(Value::Null);
            let request = &mut review["request"];
            (request["kind"], request["namespace"]) = (json!({"group": group, "kind": kind}), json!("shop"));
            (request["object"], request["oldObject"]) = (new.clone(), old.clone());
            let mut client = webhook.connect().await;
            let compact = client.post("/validate", review.to_string().as_bytes()).await.response();
            let spaced = client.post("/validate", format!("{review:#}").as_bytes()).await.response();
            assert_eq!(compact, spaced, "{review}");
            replies.insert(compact.to_string());
        }
    }
    assert!(replies.len() > 6, "{replies:#?}");
}

#[tokio::test]
async fn the_message_of_a_denial_names_its_object() {
    let webhook = Webhook::start().await;
    let mut service = review(Value::Null);
    let request = &mut service["request"];
    request["kind"] = json!({"kind": "Service"});
    request["namespace"] = "shop".into();
    request["object"] = json!({"metadata": {"name": "pool", "annotations": {"tailscale.com/expose": true}}});
    for (review, start) in [
        (two_faults_and_a_doubt(), "ProxyGroup \"pool\" is invalid: spec.replicas: "),
        (service, "Service \"shop/pool\" is invalid: metadata.annotations"),
    ] {
        let response = webhook.ask("/validate", &review).await;
        assert!(response["status"]["message"].as_str().unwrap().starts_with(start), "{response}");
    }
}
