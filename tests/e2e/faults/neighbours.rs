//! Other tools, webhooks and controllers write our objects, a follower with a stale cache takes over, and both APIs are away.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tailkeeper_sandbox::{Fault, NAMESPACE, ObjectExt};

use super::rig::{API_RESTARTS, Rig};
use super::scenarios::{STAGES, Stage, named_in};
use crate::harness::operator;

/// Longer than any limit of the operator's.
const LONG_OUTAGE_SECONDS: usize = 340;

#[test]
fn replaced_objects_and_foreign_writers_cost_nothing_and_start_no_fight() {
    let mut rig = Rig::start("neighbours");
    rig.cast_scenarios(3);
    rig.record_baseline(&STAGES);
    for trouble in rig.scope.pick(1, [replace, fail_over, share_workloads] as [fn(&mut Rig); 3]) {
        trouble(&mut rig);
    }
    rig.finish();
}

/// `kubectl replace` drops our annotations and finalizers. The deletion follows it while no operator runs.
fn replace(rig: &mut Rig) {
    rig.begin();
    rig.go_to("replace", Stage::Created);
    // The manifest says what the Service is to be from now on.
    rig.ignored = Some("original-spec");
    for stage in [Stage::Created, Stage::Edited] {
        rig.replace(stage);
        rig.go_to("replace", stage);
    }
    rig.w.must("stop the operator", rig.w.operator().stop());
    rig.replace(Stage::Edited);
    rig.enter(&rig.names(), Stage::Deleted);
    rig.w.must("start the operator", rig.w.operator().restart());
    rig.go_to("replace", Stage::Deleted);
    rig.ignored = None;
}

/// The follower hears nothing of what the leader does in a stage, and then takes over.
fn fail_over(rig: &mut Rig) {
    rig.begin();
    for stage in STAGES {
        let follower = rig.w.add_operator(&operator());
        rig.enter(&rig.names(), stage);
        let blindness = rig.w.watches().pause(&["*"]).may_miss();
        rig.w.settle("fx");
        rig.w.must("stop the leader", rig.w.operator().stop());
        rig.w.settle("fx");
        drop(blindness);
        rig.go_to("failover", stage);
        rig.w.must("start the leader again", rig.w.operator().restart());
        rig.w.must("stop the follower", follower.stop());
        rig.count("failovers", 1);
    }
}

/// A webhook adds a toleration and a stamp at every write, and a mirror's image at creation. Then a controller joins in.
fn share_workloads(rig: &mut Rig) {
    let stamps = AtomicUsize::new(0);
    let mutate = move |request: &Value| {
        let (mut pod, stamp) =
            (request["object"]["spec"]["template"]["spec"].clone(), stamps.fetch_add(1, Ordering::Relaxed));
        let with = |list: &Value, item: Value| Value::from_iter(list.items().iter().cloned().chain([item]));
        pod["tolerations"] =
            with(&pod["tolerations"], json!({ "key": format!("stamp-{stamp}"), "operator": "Exists" }));
        let main = &mut pod["containers"][0];
        if request["operation"] == "CREATE" {
            main["image"] = format!("mirror.example.com/{}", main["image"].text()).into();
        }
        main["env"] = with(&main["env"], json!({ "name": "STAMP", "value": stamp.to_string() }));
        json!([{ "op": "replace", "path": "/spec/template/spec", "value": pod }])
    };
    let rules = json!([{ "apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["statefulsets"] }]);
    let webhook = rig.w.apply_json(&rig.w.must("serve a webhook", rig.w.foreign_webhook("stamps", &rules, mutate)));
    let workloads = |rig: &Rig| {
        Vec::from_iter(rig.w.list("StatefulSet", "").into_iter().filter(|it| named_in(it.name()).is_some()))
    };
    rig.begin();
    for stage in [Stage::Created, Stage::Edited] {
        rig.enter(&rig.names(), stage);
        rig.rest(stage);
        let mark = rig.w.settle("fx");
        rig.w.must("restart the operator", rig.w.operator().restart());
        rig.w.assert_no_changes(mark, "fx");
        let is_mirrored =
            |it: &Value| it["spec"]["template"]["spec"]["containers"][0]["image"].text().starts_with("mirror");
        assert!(stage != Stage::Created || workloads(rig).iter().any(is_mirrored));
        assert!(workloads(rig).iter().all(|it| it["metadata"]["generation"].as_u64() < Some(6)));
    }
    rig.w.delete_and_wait("MutatingWebhookConfiguration", webhook.name());

    let names = Vec::from_iter(workloads(rig).iter().map(|it| format!("statefulset/{}", it.name())));
    for _ in 0..5 {
        let targets = names.iter().map(String::as_str);
        let args = ["-n", NAMESPACE, "set", "env", "--field-manager=injector"]
            .into_iter()
            .chain(targets)
            .chain(["INJECTED=1"]);
        rig.w.kubectl(&Vec::from_iter(args)).success();
        rig.w.settle("fx");
    }
    assert!(workloads(rig).iter().all(|it| it["spec"].to_string().contains("INJECTED")));
    let status = rig.command(&["status"]).stdout;
    assert!(
        status.contains(r#"the field manager "injector" keeps changing spec.template.spec.containers"#),
        "{status}"
    );
    rig.count("workloads shared with others", names.len());
    rig.go_to("beside other writers", Stage::Deleted);
    rig.w.wait_list("ConfigMap", "tailkeeper.dev/record=deviations", <[Value]>::is_empty);
}

#[test]
fn an_outage_of_either_api_is_ridden_out() {
    let mut rig = Rig::start("outages");
    rig.cast_scenarios(3);
    rig.record_baseline(&STAGES);
    let seconds = if rig.scope.is_full { LONG_OUTAGE_SECONDS } else { 10 };
    rig.run("outages", &rig.names(), |rig, stage| {
        rig.enter(&rig.names(), stage);
        if stage == Stage::Edited {
            lose_api_server(rig, seconds);
        }
    });
    let (w, tailnet) = (&rig.w, rig.w.tailnet().traffic());
    w.apply_file("examples/ingress-standalone.yaml");
    let site = "default/team-wiki";
    let has_funnel = |secret: &Value| secret.data_json("serve-config")["AllowFunnel"].is_object();
    let annotate = |annotations: Value| w.patch("Ingress", site, json!({ "metadata": { "annotations": annotations } }));
    annotate(json!({ "tailscale.com/funnel": "true" }));
    w.wait("Ingress", site, |it| it["metadata"]["annotations"]["tailkeeper.dev/devices"].is_string());
    w.wait_list("Secret", "", |all| all.iter().any(has_funnel));

    let (failures, started) = (tailnet.inject(|_| Some(Fault::Status(500))), Instant::now());
    for name in (0..40).map(|index| format!("waiting-{index}")) {
        w.apply(&format!("{{apiVersion: tailscale.com/v1alpha1, kind: Connector, metadata: {{name: {name}}}, spec: {{exitNode: true}}}}"));
    }
    w.must("wait for failures", failures.wait_for_hits(45));
    assert!(
        failures.hits() as u64 <= 30 + 4 * started.elapsed().as_secs(),
        "{} calls in {:?}",
        failures.hits(),
        started.elapsed()
    );

    let hang = tailnet.inject(|_| Some(Fault::Delay(Duration::from_secs(3600))));
    drop(failures);
    w.must("wait for calls to hang", hang.wait_for_hits(16));
    annotate(json!({ "tailscale.com/tags": "tag:other" }));
    w.wait("Ingress", site, |it| {
        it["metadata"]["annotations"]["tailkeeper.dev/devices"].text().contains(r#""tags":[]"#)
    });
    annotate(json!({ "tailscale.com/funnel": null }));
    w.wait_list("Secret", "", |all| !all.iter().any(has_funnel));
    assert!(tailnet.calls().iter().all(|call| call.subresource != "tags" || call.json()["tags"][0] != "tag:other"));
    drop(hang);
    rig.finish();
}

fn lose_api_server(rig: &mut Rig, seconds: usize) {
    let operator = rig.w.operator();
    let age = |metrics: &str| {
        let ages = metrics.lines().filter(|line| line.starts_with("tailkeeper_watch_age_seconds"));
        ages.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).fold(f64::MAX, f64::min)
    };
    let outage = rig.w.without_api_server(|| {
        for seconds in (10..=seconds).step_by(10) {
            operator.wait_http("/metrics", |_, metrics| age(metrics) >= seconds as f64).unwrap();
            assert_eq!(operator.http_get("/healthz").unwrap().0, 200, "after {seconds} s");
        }
    });
    rig.w.must("bring the API server back", outage);
    rig.count(API_RESTARTS, 1);
}
