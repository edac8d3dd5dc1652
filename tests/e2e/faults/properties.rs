//! What a spec leads to does not depend on the specs before it.

use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt};

use super::rig::Rig;
use super::scenarios::{Scenario, Stage, backend, custom};

/// Pieces of a ProxyClass, each with the values that it may take.
fn class_options() -> Vec<(&'static str, Vec<Value>)> {
    let maps = || vec![json!({ "a": "1" }), json!({ "a": "2", "b": "" })];
    let affinity = |key: &str| {
        let terms = json!([{ "matchExpressions": [{ "key": key, "operator": "Exists" }] }]);
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } })
    };
    let resources = || vec![json!({ "requests": { "cpu": "0.5" } }), json!({ "limits": { "memory": "1Gi" } })];
    let spread = json!([{ "maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway" }]);
    let monitor = |labels| json!({ "enable": true, "serviceMonitor": { "enable": true, "labels": labels } });
    let twice = json!([{ "name": "A", "value": "1" }, { "name": "A", "value": "2" }, { "name": "EMPTY" }]);
    vec![
        ("metrics", vec![json!({ "enable": true }), monitor(json!({ "a": "1" })), monitor(json!({ "b": "1" }))]),
        ("tailscale.acceptRoutes", vec![json!(true), json!(false)]),
        ("useLetsEncryptStagingEnvironment", vec![json!(true)]),
        ("statefulSet.labels", maps()),
        ("statefulSet.annotations", maps()),
        ("statefulSet.pod.labels", maps()),
        ("statefulSet.pod.annotations", maps()),
        ("statefulSet.pod.nodeSelector", maps()),
        ("statefulSet.pod.nodeName", vec![json!("sandbox")]),
        ("statefulSet.pod.affinity", vec![affinity("a"), affinity("b")]),
        ("statefulSet.pod.tolerations", vec![json!([{ "operator": "Exists" }]), json!([{ "key": "a", "value": "1" }])]),
        ("statefulSet.pod.imagePullSecrets", vec![json!([{ "name": "a" }]), json!([{ "name": "b" }, { "name": "a" }])]),
        ("statefulSet.pod.priorityClassName", vec![json!("system-cluster-critical")]),
        ("statefulSet.pod.securityContext", vec![json!({ "runAsUser": 0 }), json!({ "fsGroup": 7 })]),
        ("statefulSet.pod.topologySpreadConstraints", vec![spread]),
        ("statefulSet.pod.dnsPolicy", vec![json!("Default"), json!("ClusterFirst")]),
        (
            "statefulSet.pod.dnsConfig",
            vec![json!({ "searches": ["a.example"] }), json!({ "options": [{ "name": "edns0" }] })],
        ),
        ("statefulSet.pod.tailscaleContainer.debug.enable", vec![json!(true), json!(false)]),
        ("statefulSet.pod.tailscaleContainer.env", vec![json!([{ "name": "A", "value": "1" }]), twice]),
        (
            "statefulSet.pod.tailscaleContainer.image",
            vec![json!("tailscale/tailscale:v1"), json!("tailscale/tailscale")],
        ),
        (
            "statefulSet.pod.tailscaleContainer.imagePullPolicy",
            vec![json!("Always"), json!("IfNotPresent"), json!("Never")],
        ),
        ("statefulSet.pod.tailscaleContainer.resources", resources()),
        (
            "statefulSet.pod.tailscaleContainer.securityContext",
            vec![json!({ "privileged": false }), json!({ "runAsUser": 0 })],
        ),
        ("statefulSet.pod.tailscaleInitContainer.resources", resources()),
        ("statefulSet.pod.tailscaleInitContainer.image", vec![json!("tailscale/tailscale:v1")]),
    ]
}

fn random_class(random: &mut fastrand::Rng) -> Value {
    // A spec that is applied empty would be stored as null.
    let (mut spec, share) = (json!({ "tailscale": { "acceptRoutes": false } }), random.f32());
    for (path, values) in class_options() {
        if random.f32() < share {
            *path.split('.').fold(&mut spec, |map, key| &mut map[key]) = random.choice(values).unwrap();
        }
    }
    custom("ProxyClass", spec)
}

/// Something of each kind that takes a ProxyClass.
fn class_users() -> [Value; 4] {
    [
        custom("ProxyGroup", json!({ "type": "ingress", "replicas": 1, "proxyClass": "$" })),
        custom("Connector", json!({ "exitNode": true, "proxyClass": "$" })),
        custom("PeerRelay", json!({ "proxyClass": "$" })),
        backend(json!({ "tailscale.com/expose": "true", "tailscale.com/proxy-class": "$" })),
    ]
}

fn random_pairs(rig: &mut Rig, count: usize) -> Vec<Scenario> {
    let random = &mut rig.scope.random;
    let users = class_users().into_iter().cycle().skip(random.usize(..4));
    let pair = |(index, user): (usize, Value)| {
        Scenario::new(&format!("class{index}"), |_| vec![random_class(random), user.clone()])
    };
    users.take(count).enumerate().map(pair).collect()
}

fn edit_ends_as_a_fresh_start(rig: &mut Rig) {
    rig.record_baseline(&[Stage::Edited, Stage::Deleted]);
    let names = rig.names();
    rig.begin();
    rig.enter(&names, Stage::Created);
    rig.rest(Stage::Created);
    for stage in [Stage::Edited, Stage::Deleted] {
        rig.enter(&names, stage);
        rig.converge(&format!("A then B, {stage:?}"), &names, &mut ());
    }
    rig.count("pairs of specs", names.len());
}

/// Edits that admission lets through and that cannot work, with the reason that each gives.
fn bad_edits() -> Vec<(Scenario, &'static str)> {
    let class = |pod: Value| custom("ProxyClass", json!({ "statefulSet": { "pod": pod } }));
    let good = || class(json!({ "labels": { "a": "1" } }));
    let mut edits = Vec::new();
    for (index, user) in class_users().into_iter().take(3).enumerate() {
        let changed = |patch: Value| {
            let mut user = user.clone();
            json_patch::merge(&mut user["spec"], &patch);
            vec![good(), user]
        };
        let with_class = |pod: Value| vec![class(pod), user.clone()];
        for (name, bad, reason) in [
            (
                "pull",
                with_class(json!({ "tailscaleContainer": { "image": "tailscale/tailscale:typo" } })),
                "ImagePullFailed",
            ),
            ("refused", with_class(json!({ "priorityClassName": "absent" })), "PodRefused"),
            ("class", changed(json!({ "proxyClass": "absent" })), "ProxyClassMissing"),
            ("tag", changed(json!({ "tags": ["tag:forbidden"] })), "TagNotPermitted"),
        ] {
            let versions = |is_edited: bool| if is_edited { bad.clone() } else { vec![good(), user.clone()] };
            edits.push((Scenario::new(&format!("{name}{index}"), versions), reason));
        }
    }
    edits
}

fn bad_edit_is_rolled_back(rig: &mut Rig) {
    let edits = rig.scope.pick(2, bad_edits());
    rig.cast = edits.iter().map(|(scenario, _)| scenario.clone()).collect();
    rig.w.tailnet().edit(|tailnet| tailnet.forbidden_tags.insert("tag:forbidden".into()));
    rig.record_baseline(&[Stage::Created]);
    let names = rig.names();
    let pulls = ["*fxpull0-0", "ts-fxpull1-*", "*fxpull2-0"].map(|pods| rig.w.kubelet().hold(pods, Hold::ImagePull));
    rig.enter(&names, Stage::Edited);
    for (scenario, reason) in &edits {
        rig.w.wait(scenario.edited[1]["kind"].text(), &scenario.name, |object| {
            let ready = object.condition("Ready");
            let is_passing = ["Progressing", "RollingOut", "Ready"].contains(&ready["reason"].text());
            !is_passing && ready["reason"].text().contains(reason)
        });
    }
    // The Pods that cannot pull must be replaced, not merely let through.
    let stuck: Vec<_> = rig.w.list("Pod", "").into_iter().filter(|pod| pod.name().contains("fxpull")).collect();
    rig.enter(&names, Stage::Created);
    for pod in stuck {
        rig.w.wait("Pod", pod.name(), |successor| successor.uid() != pod.uid());
    }
    drop(pulls);
    rig.converge("a bad spec rolled back", &names, &mut ());
    rig.count("bad specs rolled back", names.len());
}

#[test]
fn an_edit_ends_as_a_fresh_start_does_and_a_bad_one_can_be_rolled_back() {
    let mut rig = Rig::start("properties");
    rig.checks_history = false;
    rig.cast_scenarios(1);
    let rounds = if rig.scope.is_full { [0, 12].as_slice() } else { &[2] };
    for &count in rounds {
        let pairs = random_pairs(&mut rig, count);
        rig.cast.extend(pairs);
        edit_ends_as_a_fresh_start(&mut rig);
        rig.cast.clear();
    }
    rig.checks_history = true;
    bad_edit_is_rolled_back(&mut rig);
    rig.finish();
}
