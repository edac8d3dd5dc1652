//! Who may use an egress route, going by the NetworkPolicies as a network plugin would read them.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_api::{ProxyClass, ProxyGroup, TenantPolicy};
use tailkeeper_engine::{Kind, Object};
use tailkeeper_rules::{Lookup, RuleId};

use super::cluster::{TestCluster, egress, exposed, group};
use crate::base::{Cause, Settings, labels};
use crate::cache::Body;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const NAMESPACES: [&str; 4] = ["blog", "news", "shop", "wiki"];
/// Each namespace has one Service with a proxy of its own, and one on the group.
const SERVICES: [&str; 2] = ["alone", "grouped"];

/// The labels of a Pod that connects, and of its Namespace.
struct Client {
    namespace: Value,
    pod: Value,
}

impl Client {
    /// A Pod of this namespace, which need not exist.
    fn of(cluster: &TestCluster, name: &str) -> Self {
        let mut namespace = json!({ NAME_LABEL: name });
        if let Some(object) = cluster.get(Kind::NAMESPACE, name) {
            for (key, value) in object.meta.labels.iter() {
                namespace[key.to_string()] = value.to_string().into();
            }
        }
        Self { namespace, pod: json!({}) }
    }

    fn may_reach(&self, cluster: &TestCluster, pod: &str, port: &Value) -> bool {
        let pod_labels = cluster.get(Kind::POD, pod).unwrap().json()["metadata"]["labels"].take();
        let mut specs: Vec<Value> =
            cluster.all(Kind::NETWORK_POLICY).iter().map(|it| it.json()["spec"].take()).collect();
        specs.retain(|spec| selects(&spec["podSelector"], &pod_labels));
        // What a proxy sends, WireGuard included, is never filtered.
        assert!(specs.iter().all(|spec| spec["policyTypes"] == json!(["Ingress"])));
        specs.is_empty() || specs.iter().flat_map(|spec| items(&spec["ingress"])).any(|rule| self.fits(rule, port))
    }

    /// A list that is empty or absent allows everything.
    fn fits(&self, rule: &Value, port: &Value) -> bool {
        let (peers, ports) = (items(&rule["from"]), items(&rule["ports"]));
        let is_peer = |peer: &Value| {
            selects(&peer["namespaceSelector"], &self.namespace) && selects(&peer["podSelector"], &self.pod)
        };
        (peers.is_empty() || peers.iter().any(is_peer)) && (ports.is_empty() || ports.contains(port))
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// It panics on a requirement that the API server would refuse.
fn selects(selector: &Value, labels: &Value) -> bool {
    let holds = |requirement: &Value| {
        assert!(!requirement.to_string().contains(' '), "{requirement}");
        let value = &labels[requirement["key"].as_str().unwrap()];
        match (requirement["operator"].as_str().unwrap(), items(&requirement["values"])) {
            ("In", values @ [_, ..]) => values.contains(value),
            ("NotIn", values @ [_, ..]) => !values.contains(value),
            ("Exists", []) => !value.is_null(),
            ("DoesNotExist", []) => value.is_null(),
            _ => panic!("{requirement}"),
        }
    };
    let wanted_labels = selector["matchLabels"].as_object().cloned().unwrap_or_default();
    wanted_labels.iter().all(|(key, value)| labels[key] == *value)
        && items(&selector["matchExpressions"]).iter().all(holds)
}

fn tcp(port: impl Into<Value>) -> Value {
    json!({ "protocol": "TCP", "port": port.into() })
}

fn child(cluster: &TestCluster, kind: Kind, namespace: &str, service: &str) -> Arc<Object> {
    let is_its = |child: &Arc<Object>| {
        child.meta.label(labels::PARENT_NAMESPACE) == Some(namespace)
            && child.meta.label(labels::PARENT_NAME) == Some(service)
    };
    cluster.all(kind).into_iter().find(is_its).unwrap()
}

/// The Pod and the port that a Service leads to.
fn route(cluster: &TestCluster, namespace: &str, service: &str) -> (String, Value) {
    if service == "alone" {
        return (child(cluster, Kind::POD, namespace, service).meta.name.to_string(), tcp(80));
    }
    let mut front = child(cluster, Kind::SERVICE, namespace, service).json();
    ("out-0".into(), tcp(front["spec"]["ports"][0]["targetPort"].take()))
}

/// The namespaces whose routes the client reaches. Both kinds of route must agree.
#[track_caller]
fn reached_by(cluster: &TestCluster, client: &Client) -> Vec<&'static str> {
    let [alone, grouped] = SERVICES.map(|service| {
        let mut reached = NAMESPACES.to_vec();
        reached.retain(|namespace| {
            let (pod, port) = route(cluster, namespace, service);
            client.may_reach(cluster, &pod, &port)
        });
        reached
    });
    assert_eq!(alone, grouped, "{}", client.namespace);
    alone
}

/// These namespaces reach each other's routes, and any other reaches only its own.
#[track_caller]
fn assert_sharing(cluster: &TestCluster, sharing: &[&str]) {
    cluster.settle();
    for namespace in NAMESPACES {
        let expected = if sharing.contains(&namespace) { sharing.to_vec() } else { vec![namespace] };
        assert_eq!(reached_by(cluster, &Client::of(cluster, namespace)), expected, "from {namespace}");
    }
    assert_eq!(cluster.fresh_writes(), [""; 0]);
}

/// `shop` and `wiki` have the label `team`. There is no policy yet.
fn with_routes(settings: Settings) -> TestCluster {
    let cluster = TestCluster::under(settings);
    cluster.apply(ProxyGroup::KIND, "out", group("egress", 1));
    for namespace in NAMESPACES {
        cluster.apply(Kind::NAMESPACE, namespace, json!({}));
        cluster.apply(Kind::SERVICE, &format!("{namespace}/alone"), egress("db.tail1.ts.net", None));
        cluster.apply(Kind::SERVICE, &format!("{namespace}/grouped"), egress("db.tail1.ts.net", Some("out")));
    }
    label(&cluster, "shop", json!({ "team": "yes" }));
    label(&cluster, "wiki", json!({ "team": "yes" }));
    cluster.settle();
    cluster
}

/// Replaces the labels of a Namespace, or creates it.
fn label(cluster: &TestCluster, namespace: &str, labels: Value) {
    cluster.apply(Kind::NAMESPACE, namespace, json!({ "metadata": { "labels": labels } }));
}

/// Adds a policy that grants everything.
fn confine(cluster: &TestCluster, policy: &str, selector: Value) {
    let spec = json!({
        "namespaceSelector": selector, "hostnames": ["*"], "egressTargets": ["*"],
        "proxyGroups": ["*"], "standalone": true,
    });
    cluster.apply(TenantPolicy::KIND, policy, json!({ "spec": spec }));
}

fn confine_teams(cluster: &TestCluster) {
    confine(cluster, "teams", json!({ "matchLabels": { "team": "yes" } }));
}

fn annotate_standalone_services(cluster: &TestCluster, annotations: Value) {
    for namespace in NAMESPACES {
        let patch = json!({ "metadata": { "annotations": annotations } });
        cluster.apply(Kind::SERVICE, &format!("{namespace}/alone"), patch);
    }
}

fn suspend_group(cluster: &TestCluster, value: Option<&str>) {
    cluster.apply(ProxyGroup::KIND, "out", json!({ "metadata": { "annotations": { SUSPEND: value } } }));
}

#[test]
fn routes_follow_policies_and_labels_and_no_pod_restarts() {
    let cluster = with_routes(Settings::default());
    let workloads = || -> Vec<Value> { cluster.all(Kind::STATEFUL_SET).iter().map(|it| it.json()).collect() };
    let before = workloads();
    assert!(cluster.names(Kind::NETWORK_POLICY).is_empty());

    confine_teams(&cluster);
    assert_sharing(&cluster, &["blog", "news"]);
    label(&cluster, "wiki", json!({ "team": "no" }));
    assert_sharing(&cluster, &["blog", "news", "wiki"]);
    label(&cluster, "blog", json!({ "team": "yes" }));
    assert_sharing(&cluster, &["news", "wiki"]);
    confine(&cluster, "all", json!({}));
    assert_sharing(&cluster, &[]);
    cluster.delete(TenantPolicy::KIND, "all");
    assert_sharing(&cluster, &["news", "wiki"]);

    cluster.delete(TenantPolicy::KIND, "teams");
    assert_sharing(&cluster, &NAMESPACES);
    assert!(cluster.names(Kind::NETWORK_POLICY).is_empty());
    assert_eq!(workloads(), before);
}

#[test]
fn a_namespace_is_confined_by_its_labels_before_any_pass_has_run() {
    let cluster = with_routes(Settings::default());
    confine_teams(&cluster);
    cluster.settle();

    label(&cluster, "later", json!({ "team": "yes" }));
    label(&cluster, "blog", json!({ "team": "yes" }));
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "later")), [""; 0]);
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "blog")), ["blog"]);
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "unlabelled")), ["blog", "news"]);
}

#[test]
fn those_share_that_the_rules_take_as_unselected_whatever_the_selectors() {
    let expression = |key: &str, operator: &str, values: &[&str]| {
        let requirement = json!({ "key": key, "operator": operator, "values": values });
        json!({ "matchExpressions": [requirement] })
    };
    let selectors = [
        json!({ "matchLabels": { "team": "yes", "tier": "a" } }),
        json!({ "matchLabels": { "team": "yes", "tier": "b" } }),
        json!({ "matchLabels": { NAME_LABEL: "blog" } }),
        expression("tier", "In", &["a", "no value"]),
        expression("tier", "NotIn", &["a", "b"]),
        expression("tier", "NotIn", &["b", "c"]),
        expression("tier", "Exists", &["ignored"]),
        expression("team", "DoesNotExist", &[]),
        expression("tier", "In", &[]),
        expression("tier", "NotIn", &[]),
        expression("no key", "DoesNotExist", &[]),
        json!({ "matchLabels": { "no key": "a" } }),
    ];
    let cluster = with_routes(Settings::default());
    label(&cluster, "shop", json!({ "team": "yes", "tier": "a" }));
    label(&cluster, "wiki", json!({ "team": "yes", "tier": "b" }));
    label(&cluster, "news", json!({ "tier": "b" }));

    for (i, first) in selectors.iter().enumerate() {
        for second in &selectors[i..] {
            for (policy, selector) in [("first", first), ("second", second)] {
                cluster.delete(TenantPolicy::KIND, policy);
                confine(&cluster, policy, selector.clone());
            }
            let mut unselected = NAMESPACES.to_vec();
            unselected.retain(|namespace| cluster.cache.read(|view| view.tenant_policies(namespace).is_empty()));
            assert_sharing(&cluster, &unselected);
        }
    }
}

#[test]
fn many_policies_stay_small_and_fail_closed() {
    let largest = |cluster: &TestCluster| {
        cluster.all(Kind::NETWORK_POLICY).iter().map(|policy| policy.json()["spec"].to_string().len()).max().unwrap()
    };
    let cluster = with_routes(Settings::default());
    confine_teams(&cluster);
    for i in 0..30 {
        confine(
            &cluster,
            &format!("alike-{i}"),
            json!({ "matchLabels": { "tenant": "yes", "owner": format!("o{i}") } }),
        );
    }
    assert_sharing(&cluster, &["blog", "news"]);
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "later")), ["blog", "news"]);
    assert!(largest(&cluster) < 3_000);

    // To negate these would take a billion selectors.
    for i in 0..30 {
        let selector = json!({ "matchLabels": { format!("a{i}"): "yes", format!("b{i}"): "yes" } });
        confine(&cluster, &format!("unlike-{i}"), selector);
    }
    assert_sharing(&cluster, &["blog", "news"]);
    assert!(largest(&cluster) < 3_000);
    label(&cluster, "later", json!({ "a0": "yes" }));
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "later")), [""; 0]);
    cluster.settle();
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "later")), ["blog", "news"]);
    label(&cluster, "later", json!({ "a0": "yes", "b0": "yes" }));
    cluster.settle();
    assert_eq!(reached_by(&cluster, &Client::of(&cluster, "later")), [""; 0]);
}

#[test]
fn suspension_keeps_no_route_open_and_deletes_nothing() {
    let cluster = with_routes(Settings::default());
    annotate_standalone_services(&cluster, json!({ SUSPEND: "true" }));
    suspend_group(&cluster, Some("true"));
    confine_teams(&cluster);
    assert_sharing(&cluster, &["blog", "news"]);
    label(&cluster, "blog", json!({ "team": "yes" }));
    assert_sharing(&cluster, &["news"]);

    cluster.delete(TenantPolicy::KIND, "teams");
    assert_sharing(&cluster, &["news"]);
    annotate_standalone_services(&cluster, json!({ SUSPEND: null }));
    suspend_group(&cluster, None);
    assert_sharing(&cluster, &NAMESPACES);
}

#[test]
fn what_is_refused_or_blocked_goes_by_what_runs() {
    let cluster = with_routes(Settings::default());
    // They no longer ask for egress, but their proxies still forward.
    let exposed_with_a_fault =
        json!({ "tailscale.com/tailnet-fqdn": null, "tailscale.com/expose": "true", "tailscale.com/tags": "no tag" });
    annotate_standalone_services(&cluster, exposed_with_a_fault);
    cluster.apply(ProxyGroup::KIND, "out", json!({ "spec": { "proxyClass": "missing" } }));
    confine_teams(&cluster);
    assert_sharing(&cluster, &["blog", "news"]);

    cluster.delete(TenantPolicy::KIND, "teams");
    assert_sharing(&cluster, &NAMESPACES);
    assert!(cluster.names(Kind::NETWORK_POLICY).is_empty());
}

#[test]
fn a_revoked_route_is_closed_even_on_a_suspended_group() {
    let cluster = with_routes(Settings::default());
    confine_teams(&cluster);
    cluster.settle();
    let (pod, port) = route(&cluster, "shop", "grouped");
    suspend_group(&cluster, Some("true"));

    cluster.apply(TenantPolicy::KIND, "teams", json!({ "spec": { "egressTargets": null, "revoke": true } }));
    cluster.settle();
    assert_eq!(cluster.problem(Kind::SERVICE, "shop/alone"), Some(Cause::Revoked));
    for namespace in NAMESPACES {
        assert!(!Client::of(&cluster, namespace).may_reach(&cluster, &pod, &port), "{namespace}");
    }

    suspend_group(&cluster, None);
    confine_teams(&cluster);
    assert_sharing(&cluster, &["blog", "news"]);
}

#[test]
fn a_front_that_lags_behind_does_not_open_the_port_of_another() {
    let cluster = with_routes(Settings::default());
    confine_teams(&cluster);
    cluster.apply(Kind::SERVICE, "shop/grouped", json!({ "metadata": { "annotations": { SUSPEND: "true" } } }));
    cluster.settle();

    let (pod, port) = route(&cluster, "wiki", "grouped");
    let front = child(&cluster, Kind::SERVICE, "shop", "grouped");
    let ports = json!([{ "name": "http", "port": 80, "targetPort": port["port"] }]);
    cluster.apply(Kind::SERVICE, &front.meta.name, json!({ "spec": { "ports": ports } }));
    cluster.settle();
    assert!(!Client::of(&cluster, "shop").may_reach(&cluster, &pod, &port));
    assert!(Client::of(&cluster, "wiki").may_reach(&cluster, &pod, &port));
}

#[test]
fn a_namespaces_own_proxy_reaches_its_routes_and_no_others() {
    let cluster = with_routes(Settings::default());
    cluster.apply(Kind::SERVICE, "shop/web", exposed("web", None));
    confine(&cluster, "all", json!({}));
    cluster.settle();

    let labels = child(&cluster, Kind::POD, "shop", "web").json()["metadata"]["labels"].take();
    let proxy = Client { pod: labels.clone(), ..Client::of(&cluster, "tailscale") };
    assert_eq!(reached_by(&cluster, &proxy), ["shop"]);
    let impostor = Client { pod: labels, ..Client::of(&cluster, "wiki") };
    assert_eq!(reached_by(&cluster, &impostor), ["wiki"]);
}

#[test]
fn probes_metrics_static_endpoints_and_other_proxies_stay_open() {
    let cluster = with_routes(Settings::default());
    let addresses = json!([{ "type": "ExternalIP", "address": "203.0.113.7" }]);
    cluster.apply(Kind::NODE, "node", json!({ "status": { "addresses": addresses } }));
    let ports = json!({ "nodePort": { "ports": [{ "port": 30_000, "endPort": 30_009 }] } });
    cluster.apply(ProxyClass::KIND, "direct", json!({ "spec": { "staticEndpoints": ports } }));
    cluster.apply(ProxyGroup::KIND, "out", json!({ "spec": { "proxyClass": "direct" } }));
    cluster.apply(ProxyGroup::KIND, "in", group("ingress", 1));
    cluster.apply(Kind::SERVICE, "shop/web", exposed("web", None));
    confine(&cluster, "all", json!({}));
    cluster.settle();

    let anyone = Client::of(&cluster, "monitoring");
    let mut node_port = cluster.get(Kind::SERVICE, "out-0-nodeport").unwrap().json();
    let wireguard = json!({ "protocol": "UDP", "port": node_port["spec"]["ports"][0]["targetPort"].take() });
    assert!(anyone.may_reach(&cluster, "out-0", &wireguard));
    for pod in ["out-0", "in-0", &child(&cluster, Kind::POD, "shop", "web").meta.name] {
        assert!(anyone.may_reach(&cluster, pod, &tcp(9002)), "{pod}");
    }

    let (pod, port) = route(&cluster, "shop", "grouped");
    assert!(!anyone.may_reach(&cluster, &pod, &port));
    let labelled_as_operator = |namespace| Client {
        pod: json!({ "app.kubernetes.io/name": "tailkeeper" }),
        ..Client::of(&cluster, namespace)
    };
    assert!(labelled_as_operator("tailscale").may_reach(&cluster, &pod, &port));
    assert!(!labelled_as_operator("wiki").may_reach(&cluster, &pod, &port));
}

#[test]
fn the_setting_shares_nothing_with_or_without_a_policy() {
    let cluster = with_routes(Settings { egress_network_policies: true, ..Settings::default() });
    assert_sharing(&cluster, &[]);
    confine_teams(&cluster);
    assert_sharing(&cluster, &[]);
}

#[test]
fn policies_whose_rule_is_disabled_imply_nothing() {
    let mut settings = Settings::default();
    settings.rules.disabled.extend([RuleId::TenantNotGranted]);
    let cluster = with_routes(settings);
    confine_teams(&cluster);
    cluster.settle();
    assert!(cluster.names(Kind::NETWORK_POLICY).is_empty());
}
