//! Following the official operator, without its programs. `cargo compare` does the same with them.

use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox};

use crate::harness::{World, broad_role, dedicated, operator};
use crate::populated_cluster::{Footprint, PopulatedCluster, SNAPSHOT, Scenario};

const OFFICIAL_ID: &str = "nOfficialCNTRL";
const OWNERS: &str = "tailscale.com/owner-references";

/// Removes all that only tailkeeper writes, and signs the rest as the official operator.
fn disown(cluster: &PopulatedCluster) {
    let w = cluster.w;
    for object in cluster.objects() {
        let (kind, name) = (object["kind"].text(), object.key());
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, _) in annotations.filter(|(key, _)| key.starts_with("tailkeeper.dev/")) {
            w.patch(kind, &name, json!({"metadata": {"annotations": {key: null}}}));
        }
        if !object.condition("Ready").is_null() {
            let others: Vec<_> =
                object["status"]["conditions"].items().iter().filter(|it| it["type"] != "Ready").collect();
            w.must("drop Ready", w.cluster().patch_status(kind, &name, &json!({"conditions": others})));
        }
    }
    give_official_rights(w);
    for set in w.list("StatefulSet", "") {
        let mut entries = set["metadata"]["managedFields"].items().to_vec();
        entries
            .iter_mut()
            .filter(|entry| entry["manager"] == "tailkeeper")
            .for_each(|it| it["manager"] = "operator".into());
        let annotations = json!({"tailkeeper.dev/template": null});
        w.patch("StatefulSet", &set.key(), json!({"metadata": {"managedFields": entries, "annotations": annotations}}));
    }
    for budget in w.list("PodDisruptionBudget", "tailscale.com/managed=true") {
        w.delete("PodDisruptionBudget", &budget.key());
    }
    for record in w.list("ConfigMap", "tailkeeper.dev/record in (name,certificates)") {
        w.delete("ConfigMap", &record.key());
    }
    for secret in w.list("Secret", "tailscale.com/managed=true") {
        w.patch("Secret", &secret.key(), json!({"metadata": {"annotations": {"tailkeeper.dev/parent": null}}}));
    }

    w.delete("Secret", "tailkeeper-seal");
    let our_id = w.get("ConfigMap", "tailkeeper-owner").data("id").unwrap();
    w.delete("ConfigMap", "tailkeeper-owner");
    let state = json!({"_current-profile": "profile-1a2b", "profile-1a2b": json!({"Config": {"NodeID": OFFICIAL_ID}}).to_string()});
    let metadata = json!({"name": "operator", "namespace": NAMESPACE});
    w.apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": state}));
    w.tailnet().edit(|tailnet| {
        for owners in tailnet.services.values_mut().map(|service| &mut service["annotations"][OWNERS]) {
            *owners = owners.text().replace(&our_id, OFFICIAL_ID).into();
        }
    });
}

/// Puts the standalone proxies on the shared account, which reaches every Secret, and lets the groups list them.
fn give_official_rights(w: &World) {
    broad_role().iter().for_each(|object| drop(w.apply_json(object)));
    for group in w.list("ProxyGroup", "") {
        let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch"]});
        w.patch("Role", group.name(), json!([{"op": "add", "path": "/rules/0", "value": rule}]));
    }
    let standalone = "tailscale.com/parent-resource-type in (svc,ingress,connector,peerrelay)";
    for set in w.list("StatefulSet", standalone) {
        let pod = json!({"serviceAccountName": "proxies", "serviceAccount": "proxies"});
        w.patch("StatefulSet", &set.key(), json!({"spec": {"template": {"spec": pod}}}));
    }
    let is_done = |set: &Value| {
        let status = &set["status"];
        status["observedGeneration"] == set["metadata"]["generation"]
            && [&status["updatedReplicas"], &status["readyReplicas"]].iter().all(|it| **it == set["spec"]["replicas"])
    };
    w.wait_list("StatefulSet", standalone, |sets| sets.iter().all(is_done));
    for kind in ["RoleBinding", "Role", "ServiceAccount"] {
        w.list(kind, standalone).iter().for_each(|own| w.delete(kind, &own.key()));
    }
}

#[test]
fn every_kind_is_as_the_official_operator_makes_it_and_is_taken_over_in_place() {
    let scenario = Scenario::variations();
    let w = Scenario::world(Sandbox::builder());
    let outgoing = w.add_operator(&scenario.configure(operator()));
    let cluster = PopulatedCluster::build(&w, &scenario, &outgoing);
    let verified = Footprint::parse(&std::fs::read_to_string(SNAPSHOT).unwrap());
    let differences = verified.differences(&Footprint::of(&cluster));
    assert!(differences.is_empty(), "see docs/contributing/compatibility.md:\n{}", differences.join("\n"));

    outgoing.stop().unwrap();
    disown(&cluster);
    let device = w.tailnet().device("router-0").unwrap().id;
    w.tailnet().edit(|tailnet| {
        tailnet.devices.get_mut(&device).unwrap().tags = vec!["tag:older".into()];
        tailnet.services.get_mut("svc:site").unwrap()["tags"] = json!(["tag:older"]);
    });
    let takeover = cluster.take_over();
    assert_inherited_proxies_write_only_their_own_state(&w);
    let managers = w.get("Role", "proxies")["metadata"]["managedFields"].take();
    assert!(managers.items().iter().all(|it| it["manager"] != "tailkeeper"), "a rollback would conflict: {managers}");
    let warned: Vec<_> = takeover.plan["warnings"].items().iter().map(|warning| warning["object"].text()).collect();
    assert_eq!(warned, ["Connector router", "Ingress default/site"]);
    for (kind, name) in [("Connector", "router"), ("Ingress", "default/site")] {
        assert!(w.wait_event(kind, name, "TagsDiffer")["message"].text().contains("has the tags [tag:older]"));
    }

    w.patch("Connector", "router", json!({"spec": {"tags": ["tag:newer"]}}));
    w.patch("Ingress", "default/site", json!({"metadata": {"annotations": {"tailscale.com/tags": "tag:newer"}}}));
    w.wait_tailnet(|now| {
        now.devices[&device].tags == ["tag:newer"] && now.services["svc:site"]["tags"][0] == "tag:newer"
    });
    cluster.assert_class_fields_can_go();
    w.assert_nothing_forbidden();
}

#[test]
fn another_releases_template_stays_until_a_refresh_and_the_operators_device_serves_the_api() {
    const PROXY: &str = "tailkeeper-api-proxy";
    let w = dedicated();
    crate::proxy_group::ready_group(&w, "older", json!({"replicas": 1}));
    w.must("stop the operator", w.operator().stop());
    let args = "/spec/template/spec/initContainers/0/args";
    let edit = |value: &str| json!([{"op": "replace", "path": args, "value": [value]}]);
    w.patch("StatefulSet", "older", json!({"spec": {"updateStrategy": {"type": "RollingUpdate"}}}));
    w.patch("StatefulSet", "older", edit("found"));
    w.patch("StatefulSet", "older", json!({"metadata": {"annotations": {"tailkeeper.dev/template": null}}}));
    let pod = w.wait("Pod", "older-0", |pod| pod["spec"]["initContainers"][0]["args"][0] == "found");

    let differences = json!(["spec.initContainers[sysctler].args"]);
    let plan = w.tailkeeper(&["plan", "-o", "json", "--login-server", w.tailnet().url(), "--proxy-firewall-mode=auto"]);
    let plan: Value = serde_json::from_str(&plan.stdout).unwrap();
    assert_eq!((&plan["restarts"], &plan["inherited"][0]["differences"]), (&json!([]), &differences));

    let metadata = json!({"name": PROXY, "namespace": NAMESPACE});
    w.apply_json(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));
    let operator = w.add_operator(&operator().env("APISERVER_PROXY", "noauth"));
    w.wait("StatefulSet", "older", |set| set["metadata"]["annotations"]["tailkeeper.dev/template"].is_string());
    let status: Value = serde_json::from_str(&w.tailkeeper(&["status", "pg", "-o", "json"]).success()).unwrap();
    assert_eq!((&status["items"][0]["inherited"], w.get("Pod", "older-0").uid()), (&differences, pod.uid()));
    w.patch("StatefulSet", "older", edit("by hand"));
    w.wait("StatefulSet", "older", |set| set.pointer(args) == Some(&json!(["found"])));

    let said = "would refresh ProxyGroup older: spec.initContainers[sysctler].args\n";
    assert_eq!(w.tailkeeper(&["refresh", "--all", "--dry-run"]).success(), said);
    assert_eq!(w.tailkeeper(&["refresh", "pg/misspelt"]).code, Some(1));
    assert_eq!(w.tailkeeper(&["refresh", "connector"]).success(), "Nothing runs an older Pod template.\n");
    w.tailkeeper(&["refresh", "pg/older"]).success();
    w.wait("StatefulSet", "older", |set| set.pointer(args) != Some(&json!(["found"])));
    assert_eq!(w.tailkeeper(&["refresh", "--all"]).success(), "Nothing runs an older Pod template.\n");

    // Only a Pod's first container is simulated, so the authenticator never logs in.
    w.wait("Secret", "operator", |state| {
        state.data("device_fqdn").is_some_and(|it| it.starts_with("tailscale-operator."))
    });
    let is_waiting = |metrics: &str| metrics.contains(&format!(r#"name="{PROXY}",reason="WaitingForLogin"}} 0"#));
    w.must("wait for the metric", operator.wait_http("/metrics", |_, metrics| is_waiting(metrics)));
    w.delete("ServiceAccount", PROXY);
    w.wait_gone("StatefulSet", PROXY);
    assert!(w.try_get("Secret", "operator").is_some());
    w.assert_nothing_forbidden();
}

/// RBAC lets inherited proxies reach each other's state, since they share an account.
fn assert_inherited_proxies_write_only_their_own_state(w: &World) {
    let mut pods = w.list("Pod", "tailscale.com/managed=true");
    pods.retain(|pod| pod["spec"]["serviceAccountName"] == "proxies");
    let (own, neighbour) = (pods[0].name(), pods[1].name());
    let bound = ["--bound-object-kind=Pod", "--bound-object-name", own];
    let token = w.kubectl(&[&["-n", NAMESPACE, "create", "token", "proxies"], &bound[..]].concat()).success();
    let write = |secret: &str| {
        let patch = ["patch", "secret", secret, "--dry-run=server", "-p", r#"{"stringData": {"a": "b"}}"#];
        w.kubectl(&[&["-n", NAMESPACE, "--token", token.trim()], &patch[..]].concat())
    };
    write(own).success();
    assert!(write(neighbour).stderr.contains("only the Secret that is named after its Pod"));
}
