use serde_json::{Value, json};
use tailkeeper_sandbox::{Fault, ObjectExt, Sandbox};

use super::{custom, edit, ready, recorder, tailnet};
use crate::harness::{World, dedicated_with, operator};
use crate::proxy_group::pod_spec;

const IMAGE: &str = "TAILKEEPER_RECORDER_IMAGE";

fn image(w: &World, recorder: &str) -> Value {
    pod_spec(w, recorder)["containers"][0]["image"].take()
}

#[test]
fn a_restart_writes_nothing_and_a_new_default_image_spares_inherited_recorders() {
    let w = dedicated_with(Sandbox::builder()).with_operator(&operator().env(IMAGE, "tailscale/tsrecorder:v1.100.0"));
    let other = tailnet::join(&w, "other");
    w.load_balancer().set_addresses("*", &["localhost"]);
    let objects = [
        ("Recorder", "ours", json!({ "enableUI": true, "tailnet": "other" })),
        ("Recorder", "inherited", json!({ "enableUI": true })),
        ("PeerRelay", "relay", json!({ "tailnet": "other" })),
        ("DNSConfig", "dns", json!({ "nameserver": {} })),
    ];
    objects.iter().for_each(|(kind, name, spec)| drop(custom(&w, kind, name, spec.clone())));
    objects.iter().for_each(|(kind, name, _)| drop(ready(&w, kind, name)));
    recorder::wait_listed(&w, "ours", &other.device("ours-0").unwrap());
    recorder::wait_listed(&w, "inherited", &w.tailnet().device("inherited-0").unwrap());
    let mark = w.settle("");
    w.operator().stop().unwrap();

    let pod = w.get("Pod", "inherited-0");
    let outage = other.traffic().inject(|_| Some(Fault::LostRequest));
    let w = w.with_operator(&operator().env(IMAGE, "tailscale/tsrecorder:v1.100.0"));
    w.operator().wait_for_log("TailscaleApiFailed").unwrap();
    w.assert_no_changes(mark, "");
    drop(outage);

    w.operator().stop().unwrap();
    // The official operator leaves no annotation on a Recorder's StatefulSet.
    w.patch("StatefulSet", "inherited", json!({ "metadata": { "annotations": null } }));
    let w = w.with_operator(&operator().env(IMAGE, "tailscale/tsrecorder:v1.102.0"));
    w.wait("Pod", "ours-0", |pod| pod["spec"]["containers"][0]["image"] == "tailscale/tsrecorder:v1.102.0");
    w.wait("StatefulSet", "inherited", |it| it["metadata"]["annotations"].to_string().contains("differences"));
    w.settle("inherited");
    assert_eq!(
        (image(&w, "inherited"), w.get("Pod", "inherited-0").uid()),
        (json!("tailscale/tsrecorder:v1.100.0"), pod.uid())
    );

    edit(&w, "Recorder", "inherited", json!({ "statefulSet": { "pod": { "annotations": { "restart": "now" } } } }));
    ready(&w, "Recorder", "inherited");
    assert_eq!(image(&w, "inherited"), "tailscale/tsrecorder:v1.102.0");
}
