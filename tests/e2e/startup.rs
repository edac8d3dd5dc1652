//! Each thing that can be wrong at start gives one clear message.

use std::net::TcpListener;

use serde_json::json;
use tailkeeper_sandbox::{OperatorSpec, Sandbox};

use crate::harness::{World, dedicated_with, operator, tailkeeper, unmanaged};

fn expect_refusal(w: &World, spec: &OperatorSpec, words: &[&str]) {
    let operator = w.spawn_operator(spec).unwrap();
    assert_eq!(operator.wait_exit().unwrap().code(), Some(1));
    let log = operator.log();
    assert!(log.lines().count() == 1 && words.iter().all(|word| log.contains(word)), "{log}");
}

#[test]
fn missing_credentials_are_named() {
    let w = unmanaged();
    expect_refusal(w, &operator().without_env("CLIENT_ID_FILE"), &["no Tailscale credentials", "CLIENT_ID_FILE"]);
    expect_refusal(w, &operator().env("CLIENT_SECRET_FILE", "/nonexistent/secret"), &["/nonexistent/secret"]);
}

#[test]
fn an_unreachable_api_server_is_named_and_waited_for() {
    let w = unmanaged();
    let kubeconfig = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'http://127.0.0.1:1'}}]}";
    let path = w.write_file("unreachable.kubeconfig", kubeconfig).unwrap();
    let waiting = w.spawn_operator(&operator().env("KUBECONFIG", path.to_str().unwrap())).unwrap();
    waiting.wait_for_log("127.0.0.1:1/: the API server cannot be reached").unwrap();
    assert_eq!(["/healthz", "/readyz"].map(|path| waiting.http_get(path).unwrap().0), [200, 503]);
    drop(waiting);
    expect_refusal(
        w,
        &operator().env("KUBECONFIG", "/nonexistent/config"),
        &["cannot find a cluster", "/nonexistent/config"],
    );
}

#[test]
fn missing_rbac_is_named() {
    let w = unmanaged();
    expect_refusal(
        w,
        &operator().service_account("proxies"),
        &["may not list", "proxygroups.tailscale.com", "deploy/install.yaml"],
    );
}

#[test]
fn a_missing_crd_is_named_and_done_without() {
    let w = dedicated_with(Sandbox::builder());
    w.delete_and_wait("CustomResourceDefinition", "peerrelays.tailscale.com");
    // An older official operator has no such kind, and the commands work beside it.
    assert!(w.tailkeeper(&["status"]).success().ends_with("Nothing is on the tailnet yet.\n"));

    w.delete_and_wait("CustomResourceDefinition", "recorders.tailscale.com");
    assert!(w.tailkeeper(&["status"]).stderr.contains("not installed: recorders.tailscale.com."));
    let running = w.add_operator(&operator());
    running.wait_for_log("going on without recorders.tailscale.com").unwrap();
    crate::proxy_group::ready_group(&w, "edge", json!({ "replicas": 1 }));
}

#[test]
fn a_taken_port_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for (flag, other) in [("--webhook-addr", "--health-addr"), ("--health-addr", "--webhook-addr")] {
        let run = tailkeeper(&["run", "--components", "webhook", flag, &address, other, "127.0.0.1:0"]);
        assert_eq!((run.code, run.stderr.lines().count()), (Some(1), 1));
        assert!(run.stderr.contains(&address) && run.stderr.contains(flag), "{}", run.stderr);
    }
}
