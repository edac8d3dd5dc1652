//! Identity beyond its object, and faults that once cost one.

use std::io::{Seek, Write};
use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Fault, ObjectExt, Sandbox, TailnetState, faults};

use crate::harness::{BINARY, Run, World, dedicated, dedicated_with, operator, run, shared};
use crate::migration::guide::Reader;
use crate::proxy_group::{KIND as GROUP, ready_group, wait_key_dropped};

const RETAIN: &str = "tailkeeper.dev/deletion-policy";

/// Applies an Ingress and its backend.
fn ingress(w: &World, key: &str, hostname: &str, annotations: Value) {
    let (namespace, name) = key.split_once('/').unwrap();
    w.namespace(namespace);
    let metadata = json!({ "name": "web", "namespace": namespace });
    w.apply_json(
        &json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "ports": [{ "port": 80 }] } }),
    );
    // Or the operator may see the Ingress first, and warn that its backend is missing.
    w.settle(namespace);
    w.apply_json(&json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": { "name": name, "namespace": namespace, "annotations": annotations },
        "spec": {
            "ingressClassName": "tailscale", "tls": [{ "hosts": [hostname] }],
            "defaultBackend": { "service": { "name": "web", "port": { "number": 80 } } },
        },
    }));
}

#[track_caller]
fn wait_name(w: &World, key: &str, name: &str) {
    w.wait("Ingress", key, |it| {
        it["status"]["loadBalancer"]["ingress"][0]["hostname"] == format!("{name}.tail1234.ts.net")
    });
}

fn orphans(w: &World, args: &[&str], answer: &str) -> Run {
    let (mut command, mut input) = (w.command(BINARY), tempfile::tempfile().unwrap());
    input.write_all(answer.as_bytes()).and_then(|()| input.rewind()).unwrap();
    command.arg("orphans").args(args).stdin(input).env("OPERATOR_LOGIN_SERVER", w.tailnet().url());
    run(command.envs(["CLIENT_ID_FILE", "CLIENT_SECRET_FILE"].map(|it| (it, w.operator().file(it)))))
}

#[test]
fn a_proxy_that_logs_in_after_all_while_its_key_is_minted_keeps_its_device() {
    let (w, name, pod) = (shared(), "id-second", "id-second-0");
    ready_group(w, name, json!({ "replicas": 1 }));
    wait_key_dropped(w, pod);
    let id = w.tailnet().device(pod).unwrap().id;
    let expire =
        move |id: &str, is_expired| w.tailnet().edit(|it| it.devices.get_mut(id).unwrap().expired = is_expired);
    let revived = id.clone();
    let revive = Fault::BeforeApplying(Arc::new(move || expire(&revived, false)));
    let mint = w
        .tailnet()
        .traffic()
        .inject(faults::first(1, revive, move |call| call.json()["description"].text().ends_with(pod)));
    expire(&id, true);
    w.must("wait for the mint", mint.wait_for_hits(1));
    w.replace_pod(pod);
    w.wait("Secret", pod, |state| state.data("reissue_authkey").is_none());
    w.wait_condition(GROUP, name, "Ready", "True");
    assert_eq!(Vec::from_iter(w.tailnet().devices(name).into_iter().map(|it| it.id)), [id]);
    w.wait_tailnet(|tailnet| !tailnet.keys.iter().any(|key| key.is_valid() && key.description.ends_with(pod)));
    w.delete_and_wait(GROUP, name);
}

#[test]
fn a_renamed_object_takes_the_name_that_the_old_one_frees() {
    let w = shared();
    ingress(w, "id-rename/old", "id-site", json!({}));
    wait_name(w, "id-rename/old", "id-site");
    ingress(w, "id-rename/new", "id-site", json!({}));
    wait_name(w, "id-rename/new", "id-site-1");
    w.wait("Ingress", "id-rename/new", |it| it["metadata"]["annotations"].to_string().contains("awaitsName"));
    w.delete_and_wait("Ingress", "id-rename/old");
    wait_name(w, "id-rename/new", "id-site");
    w.delete_and_wait("Ingress", "id-rename/new");
}

#[test]
fn what_is_retained_goes_back_to_its_own_namespace_or_with_the_command() {
    let (w, on_group) = (shared(), json!({ RETAIN: "Retain", "tailscale.com/proxy-group": "id-keeper" }));
    ready_group(w, "id-keeper", json!({ "replicas": 1 }));
    let both = |alone: &str, member: &str| {
        ingress(w, alone, "id-alone", json!({ RETAIN: "Retain" }));
        ingress(w, member, "id-member", on_group.clone());
        wait_name(w, alone, "id-alone");
        wait_name(w, member, "id-member");
        let certificate = w.get("Secret", "id-member.tail1234.ts.net").data("tls.crt");
        let identity = (w.tailnet().device("id-alone").unwrap().id, w.tailnet().service("svc:id-member"), certificate);
        [alone, member].into_iter().for_each(|key| w.delete_and_wait("Ingress", key));
        w.wait_tailnet(|it| {
            !it.device("id-alone").unwrap().online && it.device("id-keeper-0").unwrap().advertised_services.is_empty()
        });
        identity
    };
    let first = both("id-keep/a", "id-keep/b");
    ingress(w, "id-thief/b", "id-member", on_group.clone());
    let thief = w.wait_health("Ingress", "id-thief/b", "Invalid");
    let message = thief["metadata"]["annotations"]["tailkeeper.dev/health-message"].text();
    assert!(message.contains("kept for another namespace"), "{message}");
    w.delete_and_wait("Ingress", "id-thief/b");
    assert_eq!(both("id-keep/c", "id-keep/d"), first);

    let names = ["id-alone", "svc:id-member"];
    let listed: Value = serde_json::from_str(&orphans(w, &[names[0], names[1], "-o", "json"], "").success()).unwrap();
    let row = |it: &Value| ["type", "name", "state", "owner"].map(|field| it[field].text().to_owned()).join(" ");
    assert_eq!(
        Vec::from_iter(listed["items"].items().iter().map(row)),
        ["Device id-alone Retained Ingress id-keep/c", "TailscaleService svc:id-member Retained Ingress id-keep/d"]
    );
    let unnamed = orphans(w, &["--delete"], "n\n");
    for name in names {
        assert!(unnamed.stderr.contains(&format!("{name} is retained")), "{unnamed:?}");
    }
    let delete = [names[0], names[1], "--delete"];
    assert_eq!((orphans(w, &delete, "n\n").code, w.tailnet().devices("id-alone").len()), (Some(1), 1));
    orphans(w, &delete, "y\n").success();
    assert!(w.tailnet().devices("id-alone").is_empty() && w.tailnet().service("svc:id-member").is_none());
    assert!(w.try_get("Secret", "id-member.tail1234.ts.net").is_none());
    assert!(orphans(w, &names[1..], "").stderr.contains("no orphan is called"));
    w.delete_and_wait(GROUP, "id-keeper");
}

#[test]
fn our_label_on_a_users_object_changes_nothing() {
    let (w, key) = (shared(), "id-label/id-labelled");
    ingress(w, key, "id-labelled", json!({}));
    w.patch("Ingress", key, json!({ "metadata": { "labels": { "tailscale.com/managed": "true" } } }));
    wait_name(w, key, "id-labelled");
    w.delete_and_wait("Ingress", key);
    w.assert_nothing_left("id-labelled", "id-labelled");
}

#[test]
fn an_event_that_could_not_be_written_comes_later() {
    let (w, key) = (shared(), "id-event/id-warned");
    let is_event = |call: &Call| call.resource == "events" && call.name.starts_with("id-warned");
    let _refusals = w.traffic().inject(faults::first(3, Fault::Status(500), is_event));
    ingress(w, key, "id-warned", json!({}));
    w.wait_event("Ingress", key, "NoBackends");
    w.delete_and_wait("Ingress", key);
}

#[test]
fn the_manuals_backup_brings_every_identity_to_a_new_cluster() {
    let (old, reader) = (dedicated(), Reader::new(BINARY).unwrap());
    let apps = |w: &World| {
        ingress(w, "shop/alone", "alone", json!({}));
        ingress(w, "shop/member", "member", json!({ "tailscale.com/proxy-group": "edge" }));
        ["alone", "member"].into_iter().for_each(|name| wait_name(w, &format!("shop/{name}"), name));
        w.wait_condition(GROUP, "edge", "Ready", "True");
        let TailnetState { devices, services, .. } = w.tailnet().state();
        (Vec::from_iter(devices.into_keys()), services, w.get("Secret", "member.tail1234.ts.net").data("tls.crt"))
    };
    let follow = |w: &World, heading| run(&mut reader.follow(w.command("/bin/sh"), heading)).success();
    let set_client = |w: &World, id: &str| {
        let metadata = json!({ "name": "operator-oauth", "namespace": "tailscale" });
        let data = json!({ "client_id": id });
        w.apply_json(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }))
    };
    set_client(&old, "revoked");
    ready_group(&old, "edge", json!({ "replicas": 1 }));
    let (before, tailnet) = (apps(&old), old.tailnet().clone());
    follow(&old, "Save");
    drop(old);

    let w = dedicated_with(Sandbox::builder().tailnet(&tailnet)).with_operator(&operator());
    let current = set_client(&w, "current");
    follow(&w, "Restore");
    assert_eq!(w.get("Secret", "operator-oauth")["data"], current["data"], "an old OAuth client came back");
    let listed = orphans(&w, &[], "").success();
    assert!(listed.contains("ingress/shop/alone  LeftBehind") && listed.contains("svc:member  LeftBehind"), "{listed}");
    assert_eq!(apps(&w), before);
    assert_eq!(orphans(&w, &[], "").success(), "Nothing is retained or left behind.\n");
    w.delete_and_wait("Ingress", "shop/member");
    assert!(tailnet.state().services.is_empty());

    w.must("stop the operator", w.operator().stop());
    w.tailkeeper(&["release"]).success();
    w.delete_and_wait("Ingress", "shop/alone");
    w.must("start the operator", w.operator().restart());
    w.settle("alone");
    assert!(tailnet.device("alone").is_some_and(|device| device.online));
    orphans(&w, &["--delete", "--yes"], "").success();
    w.assert_nothing_left("alone", "alone");
}
