//! deploy/guard.yaml, and the chart's own check of live CRDs.

use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox, parse_yaml};

use super::{
    CRD, assert_refused, follow,
    guide::{self, Reader},
};
use crate::harness::{BINARY, World, broad_role, dedicated_with};

const CLASSES: &str = "proxyclasses.tailscale.com";
const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";
const TOLERATION: &str = "properties/spec/properties/statefulSet/properties/pod/properties/tolerations/items";

fn our_crds() -> Vec<Value> {
    parse_yaml(include_str!("../../../deploy/chart/files/crds.yaml")).unwrap()
}

fn add_newer_field(w: &World) -> Value {
    let path = format!("{SCHEMA}/{TOLERATION}/properties/newer");
    w.patch(CRD, CLASSES, json!([{"op": "add", "path": path, "value": {"type": "string"}}]))
}

#[test]
fn crds_are_neither_deleted_nor_pruned_until_their_user_says_so() {
    let (w, reader) = (dedicated_with(Sandbox::builder().with_service_monitors()), Reader::new(BINARY).unwrap());
    broad_role().iter().for_each(|object| drop(w.apply_json(object)));
    follow(&w, &reader, guide::GUARD).success();
    let every_crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let collection = format!("{every_crd}?fieldSelector=metadata.name={CLASSES}");
    for path in [format!("{every_crd}/{CLASSES}"), collection] {
        assert_refused(&w.kubectl(&["delete", "--raw", &path]), "lift the guard");
    }
    w.delete(CRD, Sandbox::service_monitor_crd().name());

    // The whole comparison runs here, within the API server's limit on its cost.
    for crd in our_crds() {
        w.must(crd.name(), w.cluster().dry_run(&crd));
    }
    let ours = our_crds().into_iter().find(|crd| crd.name() == CLASSES).unwrap();
    let generation = add_newer_field(&w)["metadata"]["generation"].to_string();
    let fix = format!("kubectl annotate --overwrite crd {CLASSES} tailkeeper.dev/accept-pruning={generation}");
    let refusal = w.cluster().apply(&ours).unwrap_err().message;
    assert!(refusal.contains(".spec.statefulSet.pod.tolerations.[].newer") && refusal.contains(&fix), "{refusal}");
    let helm = w.helm(&["install", "tailkeeper", "deploy/chart", "-n", NAMESPACE, "--dry-run=server"]);
    assert_refused(&helm, &format!("{CLASSES}: v1alpha1.spec.statefulSet.pod.tolerations[].newer\n"));
    assert_refused(&helm, &fix);

    // The way back is open, although the official schema has fewer fields.
    let mut official = ours.clone();
    official.pointer_mut(SCHEMA).unwrap()["properties"]["apiVersion"] = json!({"type": "string", "description": "a"});
    w.must("go back", w.cluster().dry_run(&official));

    w.kubectl(&Vec::from_iter(fix.split(' ').skip(1))).success();
    w.apply_json(&ours);
    add_newer_field(&w);
    assert!(w.cluster().apply(&ours).is_err(), "one acceptance served twice");

    follow(&w, &reader, "Remove the guard").success();
    assert!(w.list("ValidatingAdmissionPolicy", "").iter().all(|policy| !policy.name().contains("guard")));
}

fn depth(schema: &Value) -> usize {
    let fields = schema["properties"].as_object().into_iter().flat_map(|fields| fields.values());
    let children = fields.chain([&schema["items"], &schema["additionalProperties"]]).filter(|it| it.is_object());
    children.map(|child| 1 + depth(child)).max().unwrap_or(0)
}

#[test]
fn the_guard_recognises_each_of_our_crds_and_descends_below_its_last_field() {
    let levels = include_str!("../../../deploy/guard.yaml").matches("a[0].map(k,").count();
    for crd in our_crds() {
        let (name, schema) = (crd.name(), crd.pointer(SCHEMA).unwrap());
        assert!(crd["spec"]["names"]["categories"].items().contains(&json!("tailscale")), "{name}");
        assert!(schema["properties"]["apiVersion"]["description"].is_null(), "{name}");
        assert!(depth(schema) < levels, "{name} is {} deep; add levels to deploy/guard.yaml", depth(schema));
    }
}
