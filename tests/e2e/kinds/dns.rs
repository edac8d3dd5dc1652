//! A cluster has one nameserver, so each test has a cluster of its own.

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, Family, Fault, Hold, ObjectExt, Sandbox, Verb, faults};

use super::{custom, edit, ready, remove};
use crate::chart::default_image;
use crate::harness::{World, dedicated, dedicated_with, operator};
use crate::proxy_group::causes::expect_cause;
use crate::proxy_group::row;

const KIND: &str = "DNSConfig";
const READY: &str = "NameserverReady";
const FILE: &str = "records.json";
const FINALIZER: &str = "tailscale.com/dns-records-reconciler";
const FQDN: &str = "tailscale.com/tailnet-fqdn";

fn write_file(w: &World, text: &str) {
    w.patch("ConfigMap", "dnsrecords", json!({ "data": { FILE: text } }));
}

#[test]
fn the_nameserver_follows_the_oldest_config_and_keeps_its_address() {
    let w = &dedicated();
    let pulling = w.kubelet().hold("nameserver-*", Hold::ImagePull);
    w.apply_file("examples/dns-config.yaml");
    expect_cause(w, KIND, "ts-dns", "ImagePullFailed", &default_image("k8s-nameserver"));
    pulling.release();
    let config = ready(w, KIND, "ts-dns");
    let service = w.get("Service", "nameserver");
    let ip = &service["spec"]["clusterIP"];
    assert_eq!((&config["status"]["nameserver"]["ip"], row(&config, READY)[1]), (ip, "NameserverCreated"));

    let settings =
        json!({ "replicas": 2, "image": { "tag": "v2" }, "pod": { "tolerations": [{ "operator": "Exists" }] } });
    edit(w, KIND, "ts-dns", json!({ "nameserver": settings }));
    ready(w, KIND, "ts-dns");
    let deployment = w.get("Deployment", "nameserver");
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["image"], "tailscale/k8s-nameserver:v2");
    assert_eq!(
        (&pod["tolerations"], &deployment["status"]["readyReplicas"]),
        (&settings["pod"]["tolerations"], &json!(2))
    );

    w.patch("Service", "nameserver", json!({ "spec": { "selector": { "app": "other" } } }));
    w.wait("Service", "nameserver", |service| service["spec"]["selector"]["app"] == "nameserver");
    let is_creation = |call: &Call| call.verb == Verb::Create && call.resource == "services";
    let quota = w.traffic().inject(faults::first(usize::MAX, Fault::Status(422), is_creation));
    w.delete("Service", "nameserver");
    w.wait_reason(KIND, "ts-dns", "Ready", "WriteFailed");
    drop(quota);
    let service = w.wait("Service", "nameserver", |new| new.uid() != service.uid());
    assert_eq!(service["spec"]["clusterIP"], *ip);

    let by_hand = r#"{"version":"v1alpha1","ip4":{"hand.ts.net":["192.0.2.1"]}}"#;
    write_file(w, by_hand);
    custom(w, KIND, "younger", json!({ "nameserver": settings }));
    expect_cause(w, KIND, "younger", "Superseded", "ts-dns");
    w.wait_reason(KIND, "younger", READY, "MultipleDNSConfigsPresent");
    w.wait_event(KIND, "younger", "MultipleDNSConfigsPresent");
    ready(w, KIND, "ts-dns");

    w.delete_and_wait(KIND, "ts-dns");
    assert_eq!(ready(w, KIND, "younger")["status"]["nameserver"]["ip"], *ip);
    assert_eq!(w.wait_child("Service", "younger").uid(), service.uid());
    assert_eq!(w.wait_child("ConfigMap", "younger").data(FILE).unwrap(), by_hand);
    assert_eq!(w.wait_child("Deployment", "younger")["metadata"]["generation"], deployment["metadata"]["generation"]);

    // An address outside the cluster's range is refused, and the status says so.
    edit(w, KIND, "younger", json!({ "nameserver": { "service": { "clusterIP": "192.0.2.53" } } }));
    w.wait_event(KIND, "younger", "ClusterIPNotChanged");
    w.delete("Service", "nameserver");
    w.wait_reason(KIND, "younger", READY, "NameserverCreationFailed");
    edit(w, KIND, "younger", json!({ "nameserver": { "service": { "clusterIP": ip } } }));
    assert_eq!(ready(w, KIND, "younger")["status"]["nameserver"]["ip"], *ip);
    remove(w, KIND, "younger");
}

fn egress(w: &World, name: &str, annotations: Value) {
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": { "name": name, "annotations": annotations },
        "spec": { "type": "ExternalName", "externalName": "placeholder", "ports": [{ "port": 443 }] },
    }));
}

/// Waits until the name has exactly these addresses, in both families.
#[track_caller]
fn wait_record(w: &World, name: &str, addresses: &[Value]) {
    let family = |is_ipv6| {
        let addresses: Vec<_> = addresses.iter().filter(|address| address.text().contains(':') == is_ipv6).collect();
        if addresses.is_empty() { Value::Null } else { json!(addresses) }
    };
    w.wait("ConfigMap", "dnsrecords", |config| {
        let file = config.data_json(FILE);
        !file.is_null() && file["ip4"][name] == family(false) && file["ip6"][name] == family(true)
    });
}

fn pod_ips(w: &World, parent: &str) -> Vec<Value> {
    let pod = w.wait_child("Pod", parent);
    let pod = w.wait("Pod", pod.name(), |pod| pod.condition("Ready")["status"] == "True");
    pod["status"]["podIPs"].items().iter().map(|address| address["ip"].clone()).collect()
}

#[test]
fn records_follow_the_proxies() {
    let w = &dedicated_with(Sandbox::builder().family(Family::DualStack)).with_operator(&operator());
    let [db, cache, queue] = ["db", "cache", "queue"].map(|hostname| w.tailnet().add_device(hostname).name);
    w.apply_file("examples/dns-config.yaml");
    custom(w, "ProxyGroup", "out", json!({ "type": "egress", "replicas": 1 }));
    w.wait_exists("ConfigMap", "dnsrecords");
    write_file(w, r#"{"version":"v1alpha1","ip4":{"hand.ts.net":["192.0.2.1"]}}"#);
    egress(w, "first", json!({ FQDN: db }));
    egress(w, "grouped", json!({ FQDN: queue, "tailscale.com/proxy-group": "out" }));
    w.apply(
        "apiVersion: v1\nkind: Service\nmetadata: {name: backend}\nspec: {ports: [{port: 80}]}\n---\n\
         apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: site}\n\
         spec: {ingressClassName: tailscale, tls: [{hosts: [site]}], \
         defaultBackend: {service: {name: backend, port: {number: 80}}}}",
    );
    let first = pod_ips(w, "first");
    assert_eq!(first.len(), 2);
    wait_record(w, &db, &first);
    wait_record(w, "site.tail1234.ts.net", &pod_ips(w, "site"));
    let grouped = w.wait_child("Service", "grouped");
    wait_record(w, &queue, grouped["spec"]["clusterIPs"].items());

    // A second proxy for the name waits its turn, and a rename moves both families.
    egress(w, "second", json!({ FQDN: format!("{db}.") }));
    let second = pod_ips(w, "second");
    w.settle("");
    wait_record(w, &db, &first);
    wait_record(w, &format!("{db}."), &[]);
    w.patch("Service", "default/first", json!({ "metadata": { "annotations": { FQDN: cache } } }));
    wait_record(w, &db, &[]);
    wait_record(w, &format!("{db}."), &second);
    w.wait("ConfigMap", "dnsrecords", |config| config.data_json(FILE)["ip6"][&cache].is_array());

    // A Pod IP is reused, so it goes with its Pod.
    let pod = w.wait_child("Pod", "second");
    let crashing = w.kubelet().hold(pod.name(), Hold::CrashLoop);
    wait_record(w, &format!("{db}."), &[]);
    crashing.release();
    w.add_target("100.64.0.9");
    let by_ip = json!({ FQDN: null, "tailscale.com/tailnet-ip": "100.64.0.9" });
    w.patch("Service", "default/first", json!({ "metadata": { "annotations": by_ip } }));
    wait_record(w, &cache, &[]);
    w.delete_and_wait("Ingress", "default/site");
    wait_record(w, "site.tail1234.ts.net", &[]);
    wait_record(w, "hand.ts.net", &[json!("192.0.2.1")]);

    // An edit that slipped past admission reaches neither the proxy nor its record.
    w.operator().stop().unwrap();
    w.patch("Service", "default/grouped", json!({ "metadata": { "annotations": { FQDN: "not a name" } } }));
    write_file(w, "{");
    w.operator().restart().unwrap();
    wait_record(w, &queue, grouped["spec"]["clusterIPs"].items());
    assert_eq!(w.get("ConfigMap", "dnsrecords").data("records.json.malformed").unwrap(), "{");
    w.wait_event("ConfigMap", "dnsrecords", "RecordsRebuilt");
    w.delete("ConfigMap", "dnsrecords");
    wait_record(w, &format!("{db}."), &second);
    wait_record(w, &queue, grouped["spec"]["clusterIPs"].items());

    let is_held = |service: &Value| service["metadata"]["finalizers"].items().contains(&json!(FINALIZER));
    assert!(is_held(&w.get("Service", grouped.name())));
    remove(w, KIND, "ts-dns");
    w.wait_list("Service", "", |services| !services.iter().any(is_held));

    // The official operator leaves its finalizer behind when the DNSConfig goes.
    w.patch("Service", grouped.name(), json!({ "metadata": { "finalizers": [FINALIZER] } }));
    w.delete_and_wait("Service", "default/grouped");
    w.wait_gone("Service", grouped.name());
}

#[test]
fn an_egress_service_says_so_if_its_name_leads_to_another_that_lacks_its_port() {
    let w = &dedicated();
    let annotations = json!({ FQDN: w.tailnet().add_device("db").name, "tailscale.com/proxy-group": "out" });
    w.apply_file("examples/dns-config.yaml");
    custom(w, "ProxyGroup", "out", json!({ "type": "egress", "replicas": 1 }));
    let wait_health = |name: &str, health: &str| w.wait_health("Service", &format!("default/{name}"), health);
    for name in ["first", "second"] {
        egress(w, name, annotations.clone());
        wait_health(name, "Ready");
    }
    w.patch("Service", "default/second", json!({ "spec": { "ports": [{ "port": 5432 }] } }));
    wait_health("second", "HostnameTaken");
    w.delete("Service", "default/first");
    wait_health("second", "Ready");
}
