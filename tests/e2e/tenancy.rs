//! A TenantPolicy, tried by someone with rights in one namespace.

use serde_json::json;
use tailkeeper_sandbox::ObjectExt;

use crate::harness::{Run, World, dedicated};

const POLICY: &str = "
apiVersion: tailkeeper.dev/v1alpha1
kind: TenantPolicy
metadata: {name: teams}
spec:
  namespaceSelector: {matchLabels: {team: 'yes'}}
  hostnames: ['{namespace}-*']
  egressTargets: [100.64.8.0/24]
  standalone: true
";

fn as_tenant(w: &World, args: &str) -> Run {
    w.kubectl(&Vec::from_iter(["-n", "shop", "--as=tenant"].into_iter().chain(args.split(' '))))
}

#[test]
fn a_tenant_gets_only_what_is_granted_with_the_webhook_up_or_down() {
    let w = &dedicated();
    w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: 'yes'}}}");
    w.kubectl(&["-n", "shop", "create", "role", "all", "--verb=*", "--resource=services,ingresses"]).success();
    w.kubectl(&["-n", "shop", "create", "rolebinding", "all", "--role=all", "--user=tenant"]).success();
    w.add_target("100.64.8.7");
    w.add_target("100.64.8.8");
    w.apply(POLICY);
    w.wait("TenantPolicy", "teams", |it| it["status"]["namespaces"] == 1 && it.condition("Ready")["status"] == "True");
    w.retry_until("the tenant has its Role", || as_tenant(w, "get services").code == Some(0));
    for name in ["db", "web", "tagged"] {
        as_tenant(w, &format!("create service externalname {name} --external-name=placeholder")).success();
    }
    as_tenant(w, "annotate service db tailscale.com/tailnet-ip=100.64.8.7").success();
    let device = w.wait_tailnet(|it| it.device("shop-db").is_some()).device("shop-db").unwrap().id.clone();

    let attempts = [
        ("service db --overwrite tailscale.com/tailnet-ip=100.64.9.7", r#"it may use the targets "100.64.8.0/24""#),
        ("service web tailscale.com/ts-tailnet-target-ip=100.64.9.7", r#"the target "100.64.9.7""#),
        ("service tagged tailscale.com/tailnet-ip=100.64.8.7 tailscale.com/tags=tag:k8s-operator", "the tag"),
    ];
    for (attempt, said) in attempts {
        let refusal = as_tenant(w, &format!("annotate {attempt}"));
        assert!(refusal.stderr.contains(said) && refusal.stderr.contains("[tenant-policy]"), "{}", refusal.stderr);
    }
    for attempt in ["label namespace shop team-", "delete tenantpolicy teams"] {
        assert!(as_tenant(w, attempt).stderr.contains("Forbidden"), "{attempt}");
    }

    w.must("stop the operator", w.operator().stop());
    attempts.iter().for_each(|(attempt, _)| drop(as_tenant(w, &format!("annotate {attempt}")).success()));
    as_tenant(w, "annotate service db tailkeeper.dev/suspend=true").success();
    assert!(w.tailkeeper(&["check", "--cluster"]).stdout.contains("tag:k8s-operator"));
    w.must("start the operator", w.operator().restart());
    w.wait("TenantPolicy", "teams", |it| it["status"]["violations"] == 3);
    w.settle("");
    let workloads = w.list("StatefulSet", "");
    assert!(workloads.len() == 1 && workloads[0]["spec"].to_string().contains("100.64.8.7"), "{workloads:?}");

    w.patch("TenantPolicy", "teams", json!({ "spec": { "revoke": true } }));
    w.wait_health("Service", "shop/db", "Revoked");
    w.wait_tailnet(|it| !it.devices[&device].online);
    as_tenant(w, "annotate service db --overwrite tailscale.com/tailnet-ip=100.64.8.8 tailkeeper.dev/suspend-")
        .success();
    w.wait_tailnet(|it| it.devices[&device].online);
    w.assert_nothing_forbidden();
}

#[test]
fn policies_that_the_operator_may_not_list_do_not_count_as_none() {
    let w = &dedicated();
    w.apply("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: 'yes'}}}");
    w.add_target("100.64.8.7");
    w.apply(POLICY);
    let egress = |name: &str, target: &str| {
        w.apply(&format!(
            "{{apiVersion: v1, kind: Service, spec: {{type: ExternalName, externalName: placeholder}},
               metadata: {{name: {name}, namespace: shop, annotations: {{tailscale.com/tailnet-ip: {target}}}}}}}"
        ))
    };
    w.wait("TenantPolicy", "teams", |it| it["status"]["namespaces"] == 1);
    egress("served", "100.64.8.7");
    w.wait_health("Service", "shop/served", "Ready");
    let workload = w.wait_child("StatefulSet", "served");

    // The API server takes what the policies imply, also where a selector is one that it would refuse.
    w.apply(
        "{apiVersion: tailkeeper.dev/v1alpha1, kind: TenantPolicy, metadata: {name: odd}, spec: {namespaceSelector: {
           matchExpressions: [{key: tier, operator: In, values: [a, no value]}, {key: no key, operator: DoesNotExist},
                              {key: example.com/owner, operator: Exists}]}}}",
    );
    w.apply(
        "{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: out},
          spec: {type: egress, replicas: 1}}",
    );
    w.apply(
        "{apiVersion: v1, kind: Service, spec: {type: ExternalName, externalName: placeholder, ports: [{port: 80}]},
          metadata: {name: shared, namespace: default,
                     annotations: {tailscale.com/tailnet-ip: 100.64.8.7, tailscale.com/proxy-group: out}}}",
    );
    w.wait_health("Service", "default/shared", "Ready");
    let not_a_team = json!({ "key": "team", "operator": "NotIn", "values": ["yes"] });
    let unselected = json!([
        { "namespaceSelector": { "matchExpressions": [
            not_a_team, { "key": "tier", "operator": "NotIn", "values": ["a"] },
        ] } },
        { "namespaceSelector": { "matchExpressions": [
            { "key": "example.com/owner", "operator": "DoesNotExist" }, not_a_team,
        ] } },
    ]);
    let shared_rule = json!({ "from": unselected, "ports": [{ "protocol": "TCP", "port": 10_000 }] });
    w.wait("NetworkPolicy", "out", |it| it["spec"]["ingress"].items().contains(&shared_rule));
    let shop = json!({ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "shop" } } });
    let its_proxies = json!({
        "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "tailscale" } },
        "podSelector": { "matchLabels": { "tailscale.com/parent-resource-ns": "shop" } },
    });
    assert_eq!(w.wait_child("NetworkPolicy", "served")["spec"]["ingress"], json!([{ "from": [shop, its_proxies] }]));
    w.settle("");
    w.assert_nothing_forbidden();
    let network_policies = w.list("NetworkPolicy", "");

    w.must("stop the operator", w.operator().stop());
    let shipped = w.get("ClusterRole", "tailkeeper")["rules"].clone();
    let older = Vec::from_iter(shipped.items().iter().filter(|rule| rule["apiGroups"] != json!(["tailkeeper.dev"])));
    w.patch("ClusterRole", "tailkeeper", json!({ "rules": older }));
    let as_operator = ["auth", "can-i", "list", "tenantpolicies", "--as=system:serviceaccount:tailscale:tailkeeper"];
    w.retry_until("the right is gone", || w.kubectl(&as_operator).code == Some(1));
    egress("granted", "100.64.8.7");
    egress("other", "100.64.9.7");

    w.must("start the operator", w.operator().restart());
    w.wait_health("Service", "shop/other", "PoliciesUnreadable");
    let gauge = r#"tailkeeper_watch_forbidden{kind="TenantPolicy"} 1"#;
    w.must("wait for the metric", w.operator().wait_http("/metrics", |_, text| text.contains(gauge)));
    w.settle("");
    let standalone = "tailscale.com/parent-resource-type=svc";
    let workloads = w.list("StatefulSet", standalone);
    assert!(workloads.len() == 1 && workloads[0]["spec"] == workload["spec"], "{workloads:?}");
    assert_eq!(w.list("NetworkPolicy", ""), network_policies);

    // The operator asks again every 30 s.
    w.patch("ClusterRole", "tailkeeper", json!({ "rules": shipped }));
    w.wait_health("Service", "shop/granted", "Ready");
    w.wait_health("Service", "shop/other", "Invalid");
    assert_eq!(w.list("StatefulSet", standalone).len(), 2);

    w.delete("TenantPolicy", "odd");
    w.delete("TenantPolicy", "teams");
    w.wait_list("NetworkPolicy", "", <[_]>::is_empty);
}
