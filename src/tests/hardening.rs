//! What Pod templates get by default, and NetworkPolicies. The lab runs such Pods.

use serde_json::{Value, json};
use tailkeeper_api::{Connector, PeerRelay, ProxyClass, ProxyGroup, Tailnet};
use tailkeeper_engine::{Kind, Object};

use super::cluster::{TestCluster, egress, exposed, group, ingress};
use crate::base::{Cause, Settings, TailnetName, labels};
use crate::cache::Body;
use crate::records::deviations::Deviations;
use crate::records::template::{self, TemplateRecord};
use crate::tailnet::Access;

fn only_pod(cluster: &TestCluster) -> Value {
    cluster.settle();
    cluster.all(Kind::STATEFUL_SET)[0].json()["spec"]["template"]["spec"].take()
}

fn with_backend() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(
        Kind::SERVICE,
        "shop/web",
        json!({ "spec": { "clusterIP": "10.96.0.9", "ports": [{ "port": 80 }] } }),
    );
    cluster
}

fn ingress_under(class: Value) -> Value {
    let cluster = with_backend();
    cluster.apply(ProxyClass::KIND, "class", json!({ "spec": { "statefulSet": { "pod": class } } }));
    let mut site = ingress("site", None);
    site["metadata"]["annotations"]["tailscale.com/proxy-class"] = "class".into();
    cluster.apply(Kind::INGRESS, "shop/site", site);
    only_pod(&cluster)
}

#[test]
fn a_class_overrides_each_thing_that_hardening_adds_and_no_other() {
    let spread = json!([{ "topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule" }]);
    let variable =
        |name: &str, value: &str| json!({ "tailscaleContainer": { "env": [{ "name": name, "value": value }] } });
    let places = [
        "/topologySpreadConstraints/0/topologyKey",
        "/securityContext/runAsUser",
        "/containers/0/securityContext/readOnlyRootFilesystem",
        "/containers/0/resources/requests/memory",
        "/containers/0/readinessProbe/httpGet/port",
    ];
    let look = |pod: &Value| places.map(|place| pod.pointer(place).cloned().unwrap_or_default());
    let defaults = look(&ingress_under(json!({})));
    assert_eq!(json!(defaults), json!(["kubernetes.io/hostname", 65532, true, "64Mi", 9002]));
    for (class, changes) in [
        (json!({ "topologySpreadConstraints": spread }), vec![(0, json!("rack"))]),
        (json!({ "securityContext": { "runAsUser": 1000 } }), vec![(1, json!(1000))]),
        (json!({ "securityContext": { "fsGroup": 1000 } }), vec![]),
        (
            json!({ "tailscaleContainer": { "securityContext": { "privileged": true } } }),
            vec![(1, Value::Null), (2, Value::Null)],
        ),
        (json!({ "tailscaleContainer": { "resources": { "limits": { "memory": "32Mi" } } } }), vec![(3, json!("1Mi"))]),
        (variable("TS_ENABLE_HEALTH_CHECK", "false"), vec![(4, Value::Null)]),
        (variable("TS_LOCAL_ADDR_PORT", "[::]:9100"), vec![(4, Value::Null)]),
        (variable("TS_LOCAL_ADDR_PORT", ":9002"), vec![(4, Value::Null)]),
        (variable("TS_HEALTHCHECK_ADDR_PORT", "[::]:9003"), vec![(4, Value::Null)]),
        (json!({ "tailscaleContainer": { "image": "t:v1.76.1" } }), vec![(4, Value::Null)]),
    ] {
        let (pod, mut expected) = (ingress_under(class.clone()), defaults.clone());
        changes.into_iter().for_each(|(place, value)| expected[place] = value);
        assert_eq!(look(&pod), expected, "{class}");
        let is_probed = pod["containers"][0]["livenessProbe"].is_object();
        assert_eq!(is_probed, !class.to_string().contains("HEALTH_CHECK"), "{class}");
    }
}

#[test]
fn replicas_avoid_each_other_without_zones_unless_the_class_places_them() {
    let term = "/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/podAffinityTerm";
    let pod = ingress_under(json!({ "affinity": { "nodeAffinity": {} } }));
    let own_pods = &pod["topologySpreadConstraints"][0]["labelSelector"];
    assert_eq!(pod.pointer(term), Some(&json!({ "topologyKey": "kubernetes.io/hostname", "labelSelector": own_pods })));

    let spread = json!([{ "topologyKey": "rack", "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule" }]);
    let apart = json!({ "requiredDuringSchedulingIgnoredDuringExecution": [{ "topologyKey": "rack" }] });
    for class in [json!({ "topologySpreadConstraints": spread }), json!({ "affinity": { "podAntiAffinity": apart } })] {
        assert_eq!(ingress_under(class.clone()).pointer(term), None, "{class}");
    }
}

#[test]
fn a_proxy_that_forwards_every_port_is_probed_by_its_command() {
    let cluster = TestCluster::new();
    cluster.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", None));
    let main = only_pod(&cluster)["containers"][0].take();
    assert_eq!(main["readinessProbe"]["exec"]["command"][0], "tailscale");
    assert_eq!(main["securityContext"], json!({ "privileged": true }));
}

/// A proxy of each kind that runs tailscaled, all with a class that accepts routes or does not.
fn every_proxy(accepts_routes: bool) -> TestCluster {
    let cluster = with_backend();
    cluster.apply(ProxyClass::KIND, "class", json!({ "spec": { "tailscale": { "acceptRoutes": accepts_routes } } }));
    for type_ in ["egress", "ingress"] {
        cluster.apply(ProxyGroup::KIND, type_, json!({ "spec": { "type": type_, "proxyClass": "class" } }));
    }
    cluster.apply(Connector::KIND, "exit", json!({ "spec": { "exitNode": true, "proxyClass": "class" } }));
    cluster.apply(PeerRelay::KIND, "relay", json!({ "spec": { "proxyClass": "class" } }));
    for (kind, name, mut object) in [
        (Kind::INGRESS, "shop/site", ingress("site", None)),
        (Kind::SERVICE, "shop/in", exposed("in", None)),
        (Kind::SERVICE, "shop/out", egress("db.tail1.ts.net", None)),
    ] {
        object["metadata"]["annotations"]["tailscale.com/proxy-class"] = "class".into();
        cluster.apply(kind, name, object);
    }
    cluster.settle();
    assert_eq!(cluster.names(Kind::STATEFUL_SET).len(), 7);
    cluster
}

fn set_variable(cluster: &TestCluster, name: &str) {
    let pod = json!({ "tailscaleContainer": { "env": [{ "name": name, "value": "true" }] } });
    cluster.apply(ProxyClass::KIND, "class", json!({ "spec": { "statefulSet": { "pod": pod } } }));
}

#[test]
fn a_variable_is_not_rolled_onto_the_proxies_that_it_would_stop() {
    for (variable, cause, workloads_with_it) in
        [("TS_ACCEPT_DNS", Cause::ProxyClassInvalid, 0), ("TS_USERSPACE", Cause::Invalid, 5)]
    {
        let cluster = every_proxy(false);
        set_variable(&cluster, variable);
        cluster.settle();

        let workloads = cluster.all(Kind::STATEFUL_SET);
        let has_it = |workload: &Object| {
            let env = workload.json()["spec"]["template"]["spec"]["containers"][0]["env"].take();
            env.as_array().unwrap().contains(&json!({ "name": variable, "value": "true" }))
        };
        assert_eq!(workloads.len(), 7);
        assert_eq!(workloads.iter().filter(|workload| has_it(workload)).count(), workloads_with_it, "{variable}");
        for service in ["shop/in", "shop/out"] {
            assert_eq!(cluster.problem(Kind::SERVICE, service), Some(cause), "{variable}");
        }
    }
}

#[test]
fn an_api_server_group_takes_a_class_that_stops_only_other_proxies() {
    let cluster = TestCluster::new();
    set_variable(&cluster, "TS_ACCEPT_DNS");
    let spec = json!({ "type": "kube-apiserver", "kubeAPIServer": { "mode": "noauth" }, "proxyClass": "class" });
    cluster.apply(ProxyGroup::KIND, "api", json!({ "spec": spec }));
    assert!(only_pod(&cluster).to_string().contains("TS_ACCEPT_DNS"));
}

#[test]
fn a_proxy_that_accepts_routes_is_probed_by_its_command() {
    for (accepts_routes, with_http_probes) in [(true, 0), (false, 6)] {
        let workloads = every_proxy(accepts_routes).all(Kind::STATEFUL_SET);
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let count = |way: &str| {
                let pointer = format!("/spec/template/spec/containers/0/{probe}/{way}");
                workloads.iter().filter(|workload| workload.json().pointer(&pointer).is_some()).count()
            };
            assert_eq!((count("httpGet"), count("exec")), (with_http_probes, 7 - with_http_probes), "{probe}");
        }
    }
}

#[test]
fn a_running_proxy_keeps_the_http_probes_of_an_earlier_release() {
    let cluster = every_proxy(true);
    let mut earlier = Vec::new();
    for workload in cluster.all(Kind::STATEFUL_SET) {
        let mut template = workload.json()["spec"]["template"].take();
        let probe = &mut template["spec"]["containers"][0]["livenessProbe"];
        probe.as_object_mut().unwrap().remove("exec");
        probe["httpGet"] = json!({ "path": "/healthz", "port": 9002 });
        let mut record = TemplateRecord::of(&workload).unwrap();
        record.generated = "earlier".into();
        let metadata = json!({ "annotations": { template::ANNOTATION: json!(record).to_string() } });
        let patch = json!({ "metadata": metadata, "spec": { "template": template } });
        cluster.apply(Kind::STATEFUL_SET, &workload.meta.name, patch);
        earlier.push((workload.meta.name.to_string(), template));
    }

    cluster.restart();
    for (name, template) in earlier {
        assert_eq!(cluster.get(Kind::STATEFUL_SET, &name).unwrap().json()["spec"]["template"], template, "{name}");
    }
}

#[test]
fn no_user_is_fixed_where_the_platform_assigns_one() {
    let cluster = with_backend();
    let annotations = json!({ "openshift.io/sa.scc.uid-range": "1000650000/10000" });
    cluster.apply(Kind::NAMESPACE, "tailscale", json!({ "metadata": { "annotations": annotations } }));
    cluster.apply(Kind::INGRESS, "shop/site", ingress("site", None));
    let context = only_pod(&cluster)["securityContext"].take();
    assert_eq!(
        json!([context["runAsUser"], context["runAsGroup"], context["runAsNonRoot"]]),
        json!([null, null, true])
    );
}

#[test]
fn an_account_has_the_pull_secrets_of_the_shared_one() {
    let cluster = with_backend();
    cluster.apply(Kind::SERVICE_ACCOUNT, "proxies", json!({ "imagePullSecrets": [{ "name": "mirror" }] }));
    cluster.apply(Kind::INGRESS, "shop/site", ingress("site", None));
    let account = cluster.get(Kind::SERVICE_ACCOUNT, only_pod(&cluster)["serviceAccountName"].as_str().unwrap());
    assert_eq!(account.unwrap().json()["imagePullSecrets"][0]["name"], "mirror");
    assert_eq!(cluster.names(Kind::SERVICE_ACCOUNT).len(), 2);
}

#[test]
fn a_record_of_deviations_has_no_owner_in_another_namespace() {
    let cluster = TestCluster::new();
    for (name, has_owner) in [("tailscale/config", true), ("operator/seal", false)] {
        cluster.apply(Kind::SECRET, name, json!({}));
        let child = cluster.get(Kind::SECRET, name).unwrap();
        let record = cluster.cache.read(|view| Deviations::new(&child).config_map(view, &child));
        assert_eq!(record.manifest()["metadata"]["ownerReferences"].is_array(), has_owner, "{name}");
    }
}

#[test]
fn credentials_beside_the_proxies_are_not_used() {
    let cluster = TestCluster::under(Settings { own_namespace: "own".into(), ..Settings::default() });
    cluster.apply(Tailnet::KIND, "other", json!({ "spec": { "credentials": { "secretName": "login" } } }));
    cluster.write_files("login", &[("client_id", "id"), ("client_secret", "secret")]);
    cluster.drain();
    let refusal = cluster.cache.read(|view| Access::unchecked(view, &TailnetName::new("other")).err().unwrap());
    assert!(refusal.message().contains("Secret own/login does not exist"), "{refusal}");
}

/// The ports that a policy opens to one namespace.
fn opened(cluster: &TestCluster, policy: &str, namespace: &str) -> Option<Value> {
    let rules = cluster.get(Kind::NETWORK_POLICY, policy)?.json()["spec"]["ingress"].take();
    let in_namespace = |name| json!({ "matchLabels": { "kubernetes.io/metadata.name": name } });
    let own_proxies = json!({ "matchLabels": { labels::PARENT_NAMESPACE: namespace } });
    let from = json!([
        { "namespaceSelector": in_namespace(namespace) },
        { "namespaceSelector": in_namespace("tailscale"), "podSelector": own_proxies },
    ]);
    Some(rules.as_array()?.iter().find(|rule| rule["from"] == from)?["ports"].clone())
}

#[test]
fn each_egress_route_is_open_to_its_own_namespace_alone_even_while_its_group_is_blocked() {
    let cluster = TestCluster::under(Settings { egress_network_policies: true, ..Settings::default() });
    let forwarded = |namespace: &str| {
        let is_front = |it: &&std::sync::Arc<Object>| it.meta.label(labels::PARENT_NAMESPACE) == Some(namespace);
        let port = cluster.all(Kind::SERVICE).iter().find(is_front)?.json()["spec"]["ports"][0]["targetPort"].take();
        Some(json!([{ "protocol": "TCP", "port": port }]))
    };
    cluster.apply(ProxyGroup::KIND, "out", group("egress", 1));
    cluster.apply(ProxyGroup::KIND, "in", group("ingress", 1));
    for service in ["shop/db", "blog/db"] {
        cluster.apply(Kind::SERVICE, service, egress("db.tail1.ts.net", Some("out")));
    }
    cluster.apply(Kind::SERVICE, "wiki/db", egress("db.tail1.ts.net", None));
    cluster.settle();
    assert_ne!(forwarded("shop"), forwarded("blog"));
    ["shop", "blog"].into_iter().for_each(|it| assert_eq!(opened(&cluster, "out", it), forwarded(it)));
    let [_, standalone] = &cluster.names(Kind::NETWORK_POLICY)[..] else { panic!("two policies") };
    assert_eq!((opened(&cluster, standalone, "wiki"), opened(&cluster, standalone, "shop")), (Some(Value::Null), None));

    cluster.apply(ProxyGroup::KIND, "out", json!({ "spec": { "proxyClass": "missing" } }));
    cluster.delete(Kind::SERVICE, "shop/db");
    cluster.apply(Kind::SERVICE, "news/db", egress("db.tail1.ts.net", Some("out")));
    cluster.settle();
    assert!(opened(&cluster, "out", "shop").is_none() && forwarded("news").is_some());
    assert_eq!(opened(&cluster, "out", "news"), forwarded("news"));

    cluster.apply(ProxyGroup::KIND, "out", json!({ "spec": { "proxyClass": null } }));
    let without = cluster.reopen(Settings::default());
    without.settle();
    assert!(without.names(Kind::NETWORK_POLICY).is_empty());
}
