use serde_json::json;
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::{
    CONFIGURED, TARGET, VALID, annotate, assert_no_children, egress_group, manifest, ready_service, roll, tcp,
    wait_entries, wait_listed, wait_ready,
};
use crate::harness::{dedicated, shared};

#[test]
fn what_slips_past_admission_keeps_what_it_has_and_gets_nothing_new() {
    let w = &dedicated();
    let (kept, barred, served, elder) = ("locked/kept", "locked/barred", "team-a/db", "team/a-db");
    ["locked", "team", "team-a"].into_iter().for_each(|namespace| w.namespace(namespace));
    let mut plain = manifest(elder, "pg", tcp([443]));
    plain["metadata"]["annotations"] = json!({});
    w.apply_json(&plain);
    egress_group(w, "pg", 2);
    ready_service(w, kept, "pg");
    ready_service(w, served, "pg");
    let entries = wait_entries(w, "pg", |_| true);

    let mark = w.settle("");
    w.must("restart the operator", w.operator().restart());
    w.must("wait for the lead", w.operator().wait_http("/metrics", |_, text| text.contains("Egress")));
    w.assert_no_changes(mark, "");

    w.must("stop the operator", w.operator().stop());
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroupPolicy",
        "metadata": { "namespace": "locked", "name": "none" }, "spec": { "egress": ["other"] },
    }));
    w.add_target("100.64.6.6");
    annotate(w, kept, json!({ TARGET: "100.64.6.6" }));
    w.apply_json(&manifest(barred, "pg", tcp([80])));
    w.apply_json(&manifest(elder, "pg", tcp([443])));
    w.apply_json(&manifest("team/sctp", "pg", json!([{ "port": 80, "protocol": "SCTP" }])));
    w.apply_json(&manifest("team/named", "pg", json!([{ "port": 80, "name": "tailscale-health-check" }])));
    w.must("start the operator", w.operator().restart());

    for (service, fault) in [
        (kept, "ProxyGroupPolicy"),
        (barred, "ProxyGroupPolicy"),
        (elder, "another Service"),
        ("team/sctp", "spec.ports[0].protocol"),
        ("team/named", "spec.ports[0].name"),
    ] {
        let refused = w.wait_message("Service", service, VALID, fault);
        assert_eq!(refused.condition(VALID)["reason"], "EgressSvcInvalid");
        assert!(refused.condition(CONFIGURED).is_null());
    }
    w.wait_event("Service", barred, "INVALIDSERVICE");
    // A refused Service's slices still follow the Pods, so it holds up no rollout.
    roll(w, "pg", &["pg-0", "pg-1"]);
    wait_listed(w, kept, &["pg-0", "pg-1"]);
    assert_eq!(wait_ready(w, served).condition(VALID)["status"], "True");
    assert_eq!(wait_entries(w, "pg", |_| true), entries);
    [barred, elder].into_iter().for_each(|service| assert_no_children(w, service));

    w.delete_and_wait("Service", served);
    wait_ready(w, elder);
    assert_eq!(wait_entries(w, "pg", |_| true)["team-a-db"]["ports"][0]["targetPort"], 443);
}

#[test]
fn a_service_on_a_failing_group_names_the_groups_cause() {
    let w = shared();
    w.add_target("100.64.9.9");
    let _pull = w.kubelet().hold("eg-unpulled-0", Hold::ImagePull);
    let groups = [("eg-unpulled", "", "ImagePullFailed"), ("eg-classless", "eg-absent", "ProxyClassMissing")];
    for (name, class, cause) in groups {
        crate::proxy_group::group(w, name, json!({ "type": "egress", "replicas": 1, "proxyClass": class }));
        let service = w.apply_json(&manifest(&format!("default/{name}"), name, tcp([80]))).key();
        assert!(w.wait_event("Service", &service, "ProxyGroupFailing")["message"].text().contains(cause));
        w.delete_and_wait("Service", &service);
        w.delete_and_wait("ProxyGroup", name);
    }
}
