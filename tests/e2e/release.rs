//! Leaving: `tailkeeper release`.

use serde_json::json;

use crate::harness::{BINARY, dedicated};
use crate::proxy_group::{KIND, class, ready_group, wait_key_dropped};

#[test]
fn finalizers_are_released_only_once_the_operator_has_stopped() {
    let w = dedicated();
    ready_group(&w, "leaving", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "leaving-0");
    class(&w, "leaving-too", json!({}));
    w.wait("ProxyClass", "leaving-too", |class| class["metadata"]["finalizers"].is_array());
    let finalizers = json!(["tailscale.com/finalizer", "example.com/theirs"]);
    w.patch(KIND, "leaving", json!({ "metadata": { "finalizers": finalizers } }));
    let refused = w.tailkeeper(&["release"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("Stop it first"), "{}", refused.stderr);
    w.delete_and_wait("Deployment", "tailkeeper");
    let uninstalled = w.tailkeeper(&["release"]);
    assert!(uninstalled.code == Some(1) && uninstalled.stderr.contains("wait until its Pod"), "{uninstalled:?}");

    w.operator().stop().unwrap();
    w.delete_and_wait("CustomResourceDefinition", "recorders.tailscale.com");
    let device = w.tailnet().device("leaving-0").unwrap().id;
    let listed = w.tailkeeper(&["release", "--dry-run"]).success();
    let group = format!("would release ProxyGroup leaving; its devices stay on the tailnet: {device}");
    assert_eq!(
        Vec::from_iter(listed.lines()),
        [&group, "would release ProxyClass leaving-too", "would release StatefulSet tailscale/leaving"]
    );
    assert_eq!(w.get(KIND, "leaving")["metadata"]["finalizers"], finalizers);

    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert!(w.command(BINARY).arg("release").stdout(closed).status().unwrap().success());
    assert_eq!(w.get(KIND, "leaving")["metadata"]["finalizers"], json!(["example.com/theirs"]));
    assert_eq!(w.get("StatefulSet", "leaving")["spec"]["updateStrategy"]["type"], "RollingUpdate");
    assert!(w.tailkeeper(&["release"]).success().starts_with("No object"));

    // As if an earlier release had stopped in the middle of a rollout.
    let metadata = json!({ "annotations": { "tailkeeper.dev/min-ready-seconds": "2" } });
    w.patch("StatefulSet", "leaving", json!({ "metadata": metadata, "spec": { "minReadySeconds": 30 * 86_400 } }));
    assert_eq!(w.tailkeeper(&["release"]).success(), "released StatefulSet tailscale/leaving\n");
    assert_eq!(w.get("StatefulSet", "leaving")["spec"]["minReadySeconds"], 2);
    assert!(w.tailkeeper(&["release"]).success().starts_with("No object"));
}
