//! Leaving: `tailkeeper release`.

use crate::harness::*;
use crate::proxy_group::{KIND, ready_group, wait_key_dropped};

#[test]
fn finalizers_are_released_only_once_the_operator_has_stopped() {
    let w = dedicated();
    ready_group(&w, "leaving", json!({ "replicas": 1 }));
    wait_key_dropped(&w, "leaving-0");
    let finalizers = json!(["tailscale.com/finalizer", "example.com/theirs"]);
    w.patch(KIND, "leaving", json!({ "metadata": { "finalizers": finalizers } }));
    let refused = w.tailkeeper(&["release"]);
    assert!(refused.code == Some(1) && refused.stderr.contains("Stop it first"), "{}", refused.stderr);

    w.operator().stop().unwrap();
    w.delete_and_wait("CustomResourceDefinition", "recorders.tailscale.com");
    let device = w.tailnet().device("leaving-0").unwrap().id;
    let listed = w.tailkeeper(&["release", "--dry-run"]).success();
    assert_eq!(listed, format!("would release ProxyGroup leaving; its devices stay on the tailnet: {device}\n"));
    assert_eq!(w.get(KIND, "leaving")["metadata"]["finalizers"], finalizers);

    w.tailkeeper(&["release"]).success();
    assert_eq!(w.get(KIND, "leaving")["metadata"]["finalizers"], json!(["example.com/theirs"]));
    assert!(w.tailkeeper(&["release"]).success().starts_with("No object"));
}
