//! `tailkeeper status`.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt, Tool};

use crate::harness::{BINARY, run, shared, tailkeeper, unmanaged};
use crate::proxy_group::{KIND, group, ready_group};

#[test]
fn the_tree_and_the_json_show_each_device() {
    let w = shared();
    ready_group(w, "shown", json!({}));
    w.wait_condition(KIND, "shown", "Ready", "True");
    let [v4, v6] = w.tailnet().device("shown-1").unwrap().addresses;
    let tree = w.tailkeeper(&["status", "pg/shown"]).success();
    let lines: Vec<&str> = tree.lines().collect();
    assert_eq!(lines[0], "ProxyGroup shown  Ready  2/2  ingress  tag:k8s");
    assert_eq!(lines[2], format!("└─ shown-1        Ready  shown-1.tail1234.ts.net  {v4}  {v6}"));

    let all: Value = serde_json::from_str(&w.tailkeeper(&["status", "-o", "json"]).success()).unwrap();
    let shown = all["items"].items().iter().find(|item| item["name"] == "shown").unwrap();
    assert_eq!((&shown["ready"], &shown["readyReplicas"]), (&json!(true), &json!(2)));
    assert_eq!(
        shown["replicas"][1],
        json!({ "name": "shown-1", "ready": true, "device": "shown-1.tail1234.ts.net", "ips": [v4, v6] })
    );
}

#[test]
fn watching_prints_each_change() {
    let w = shared();
    let login = w.kubelet().hold("watched-0", Hold::Login);
    group(w, "watched", json!({ "replicas": 1 }));
    w.wait_reason(KIND, "watched", "Ready", "WaitingForLogin");
    let mut watcher = w
        .command(BINARY)
        .args(["status", "pg/watched", "--watch", "-o", "json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    let mut versions = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap()["items"][0].clone());
    assert_eq!(versions.next().unwrap()["reason"], "WaitingForLogin");
    login.release();
    assert!(versions.any(|version| version["ready"] == true));
    watcher.kill().unwrap();
    watcher.wait().unwrap();
}

#[test]
fn a_wrong_target_is_explained() {
    let unknown = tailkeeper(&["status", "pod/x"]);
    assert!(unknown.code == Some(2) && unknown.stderr.contains("one of Tailnet, "), "{}", unknown.stderr);
    let absent = unmanaged().tailkeeper(&["status", "proxygroup.tailscale.com/absent"]);
    assert!(absent.code == Some(1) && absent.stderr.contains(r#"no ProxyGroup "absent""#), "{}", absent.stderr);
}

#[test]
fn it_completes_in_a_shell() {
    assert!(tailkeeper(&["completions", "bash"]).success().contains("--watch"));
}

#[test]
fn it_runs_as_a_kubectl_plugin() {
    let (w, plugins) = (unmanaged(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(BINARY, plugins.path().join("kubectl-tailkeeper")).unwrap();
    let path = format!("{}:{}", plugins.path().display(), std::env::var("PATH").unwrap());
    let shown =
        run(w.tool(Tool::Kubectl).unwrap().env("PATH", path).args(["tailkeeper", "status", "-o", "json"])).success();
    assert!(shown.contains(r#""items""#));
}
