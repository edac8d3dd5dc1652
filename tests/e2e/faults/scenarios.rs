//! One life, of creation, edit and deletion, for each kind and mode.

use serde_json::{Value, json};
use tailkeeper_api::annotations::DELETION_POLICY;

/// Each scenario's name starts with this and is part of all its objects' names, which tells whose an object or call is.
const MARK: &str = "fx";
/// Its children have fixed names.
pub const DNS: &str = "fxdns";
/// The namespace that a TenantPolicy confines. It outlasts the stages of the scenario that has its name.
pub const TENANT: &str = "fxtenant";
/// The device that egress Services lead to.
pub const TARGET: &str = "target";
/// The addresses that egress Services lead to, before and after an edit.
pub const TARGET_ADDRESSES: [&str; 2] = ["100.99.0.1", "100.99.0.2"];
/// The Secret with the credentials of the second tailnet.
pub const PARTNER_LOGIN: &str = "partner-login";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Created,
    Edited,
    Deleted,
}

pub const STAGES: [Stage; 3] = [Stage::Created, Stage::Edited, Stage::Deleted];

#[derive(Clone)]
pub struct Scenario {
    pub name: String,
    pub created: Vec<Value>,
    pub edited: Vec<Value>,
}

impl Scenario {
    /// `objects` gives the manifests before and after the edit. In them, `$` stands for the scenario's name.
    pub fn new(name: &str, mut objects: impl FnMut(bool) -> Vec<Value>) -> Self {
        let name = format!("{MARK}{name}");
        let mut version =
            |is_edited| serde_json::from_str(&Value::from(objects(is_edited)).to_string().replace('$', &name)).unwrap();
        Self { created: version(false), edited: version(true), name }
    }

    pub fn objects(&self, stage: Stage) -> &[Value] {
        match stage {
            Stage::Created => &self.created,
            Stage::Edited => &self.edited,
            Stage::Deleted => &[],
        }
    }
}

/// The first scenario that the text names.
pub fn named_in(text: &str) -> Option<&str> {
    let starts_word = |at: &usize| !text[..*at].ends_with(|c: char| c.is_ascii_alphanumeric());
    let name = &text[text.match_indices(MARK).map(|(at, _)| at).find(starts_word)?..];
    name.split(|c: char| !c.is_ascii_alphanumeric()).next()
}

/// The scenario that an object's name, a key's description or a line of `/queues` is about.
pub fn scenario_of(text: &str) -> Option<&str> {
    // This comes first, as the random end of a nameserver Pod's name may start with the mark.
    let is_dns = text.starts_with("nameserver") || text == "dnsrecords" || text.contains(": the DNS records");
    if is_dns { Some(DNS) } else { named_in(text) }
}

pub fn custom(kind: &str, spec: Value) -> Value {
    json!({ "apiVersion": "tailscale.com/v1alpha1", "kind": kind, "metadata": { "name": "$" }, "spec": spec })
}

pub fn service(annotations: Value, spec: Value) -> Value {
    let metadata = json!({ "name": "$", "namespace": "default", "annotations": annotations });
    json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec })
}

pub fn backend(annotations: Value) -> Value {
    service(annotations, json!({ "selector": { "app": "$" }, "ports": [{ "port": 80 }] }))
}

fn load_balancer(annotations: Value) -> Value {
    let mut service = backend(annotations);
    json_patch::merge(&mut service["spec"], &json!({ "type": "LoadBalancer", "loadBalancerClass": "tailscale" }));
    service
}

fn egress(annotations: Value, ports: &[u16]) -> Value {
    let ports: Vec<_> = ports.iter().map(|port| json!({ "name": format!("p{port}"), "port": port })).collect();
    service(annotations, json!({ "type": "ExternalName", "externalName": "placeholder", "ports": ports }))
}

fn pod() -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "$", "namespace": "default", "labels": { "app": "$" } },
        "spec": { "containers": [{ "name": "web", "image": "nginx" }] },
    })
}

fn ingress(annotations: Value, host: &str, path: &str) -> Value {
    let backend = json!({ "service": { "name": "$", "port": { "number": 80 } } });
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": { "name": "$", "namespace": "default", "annotations": annotations },
        "spec": {
            "ingressClassName": "tailscale",
            "tls": [{ "hosts": [host] }],
            "rules": [{ "http": { "paths": [{ "path": path, "pathType": "Prefix", "backend": backend }] } }],
        },
    })
}

fn gateway_api(kind: &str, spec: Value) -> Value {
    let metadata = json!({ "name": "$", "namespace": (kind != "GatewayClass").then_some("default") });
    json!({ "apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": metadata, "spec": spec })
}

fn gateway(is_edited: bool) -> Vec<Value> {
    let listeners = json!([
        { "name": "https", "protocol": "HTTPS", "port": 443 },
        { "name": "ssh", "protocol": "TCP", "port": 22 },
        { "name": "other", "protocol": either(is_edited, "HTTP", "TCP"), "port": 8080 },
    ]);
    let mut gateway = gateway_api("Gateway", json!({ "gatewayClassName": "$", "listeners": listeners }));
    gateway["metadata"]["annotations"] = json!({ "tailscale.com/proxy-group": "$", "tailscale.com/hostname": "$" });
    let rule = json!({ "backendRefs": [{ "name": "$", "port": 80 }] });
    let route = |kind| gateway_api(kind, json!({ "parentRefs": [{ "name": "$" }], "rules": [rule] }));
    let class = gateway_api("GatewayClass", json!({ "controllerName": "tailkeeper.dev/gateway" }));
    vec![group("ingress"), class, backend(json!({})), gateway, route("HTTPRoute"), route("TCPRoute")]
}

/// A Gateway retains its name, and a successor takes that back with another tag, while the policy revokes the first.
fn tenant(is_edited: bool) -> Vec<Value> {
    let name = either(is_edited, "$-old", "$-new");
    let tag = either(is_edited, "tag:before", "tag:after");
    let policy = json!({
        "apiVersion": "tailkeeper.dev/v1alpha1", "kind": "TenantPolicy", "metadata": { "name": "$" },
        "spec": {
            "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": TENANT } },
            "hostnames": ["$"], "tags": [either(is_edited, "tag:*", tag)], "proxyGroups": ["$"], "revoke": true,
        },
    });

    let listeners = json!([{ "name": "https", "protocol": "HTTPS", "port": 443 }]);
    let mut gateway = gateway_api("Gateway", json!({ "gatewayClassName": "$", "listeners": listeners }));
    gateway["metadata"]["name"] = name.into();
    gateway["metadata"]["annotations"] = json!({
        "tailscale.com/proxy-group": "$", "tailscale.com/hostname": "$", "tailscale.com/tags": tag,
        DELETION_POLICY: either(is_edited, "Retain", "Delete"),
    });
    let rule = json!({ "backendRefs": [{ "name": "$", "port": 80 }] });
    let route = gateway_api("HTTPRoute", json!({ "parentRefs": [{ "name": name }], "rules": [rule] }));

    let class = gateway_api("GatewayClass", json!({ "controllerName": "tailkeeper.dev/gateway" }));
    let mut objects = vec![policy, group("ingress"), class];
    for mut object in [backend(json!({})), gateway, route] {
        object["metadata"]["namespace"] = TENANT.into();
        objects.push(object);
    }
    objects
}

fn group(kind: &str) -> Value {
    custom("ProxyGroup", json!({ "type": kind, "replicas": 1 }))
}

fn either<T>(is_edited: bool, before: T, after: T) -> T {
    if is_edited { after } else { before }
}

/// `partner` is the URL of the second tailnet.
pub fn all(partner: &str) -> Vec<Scenario> {
    let on_group = || json!({ "tailscale.com/proxy-group": "$" });
    let replicas = |edited| either(edited, 2, 1);
    let tag = |edited| either(edited, "tag:before", "tag:after");
    let target = format!("{TARGET}.tail1234.ts.net");
    vec![
        Scenario::new("group", |edited| {
            let spec =
                json!({ "type": "egress", "replicas": replicas(edited), "tags": [tag(edited)], "proxyClass": "$" });
            vec![custom("ProxyClass", json!({ "metrics": { "enable": !edited } })), custom("ProxyGroup", spec)]
        }),
        Scenario::new("connector", |edited| {
            let router = json!({ "advertiseRoutes": [either(edited, "192.0.2.0/24", "198.51.100.0/24")] });
            let spec = json!({ "replicas": replicas(edited), "hostnamePrefix": "$", "subnetRouter": router });
            vec![custom("Connector", spec)]
        }),
        Scenario::new("relay", |edited| vec![custom("PeerRelay", json!({ "replicas": replicas(edited) }))]),
        Scenario::new("recorder", |edited| {
            vec![custom("Recorder", json!({ "enableUI": true, "tags": [tag(edited)], "storage": {} }))]
        }),
        Scenario::new("dns", |edited| {
            let config = custom("DNSConfig", json!({ "nameserver": { "replicas": replicas(edited) } }));
            let source = egress(json!({ "tailscale.com/tailnet-fqdn": target }), &[]);
            either(edited, vec![config.clone(), source], vec![config])
        }),
        Scenario::new("tailnet", |edited| {
            let tailnet = json!({ "loginUrl": partner, "credentials": { "secretName": PARTNER_LOGIN } });
            let group = json!({ "type": "ingress", "tailnet": "$", "replicas": either(edited, 1, 2) });
            vec![custom("Tailnet", tailnet), custom("ProxyGroup", group)]
        }),
        Scenario::new("expose", |edited| {
            vec![load_balancer(
                json!({ "tailscale.com/hostname": either(edited, "$", "$-new"), "tailscale.com/tags": tag(edited) }),
            )]
        }),
        Scenario::new("unexpose", |edited| vec![backend(json!({ "tailscale.com/expose": (!edited).to_string() }))]),
        Scenario::new("egress", |edited| {
            vec![egress(
                json!({ "tailscale.com/tailnet-ip": either(edited, TARGET_ADDRESSES[0], TARGET_ADDRESSES[1]) }),
                &[],
            )]
        }),
        Scenario::new("ingress", |edited| {
            vec![backend(json!({})), ingress(json!({}), "$", either(edited, "/", "/new"))]
        }),
        Scenario::new("haegress", |edited| {
            let annotations =
                json!({ "tailscale.com/proxy-group": "$", "tailscale.com/tailnet-ip": TARGET_ADDRESSES[0] });
            vec![group("egress"), egress(annotations, either(edited, &[80, 443], &[443, 5432]))]
        }),
        Scenario::new("haingress", |edited| {
            vec![group("ingress"), backend(json!({})), ingress(on_group(), either(edited, "$-old", "$-new"), "/")]
        }),
        Scenario::new("haservice", |edited| {
            let annotations = json!({ "tailscale.com/proxy-group": "$", "tailscale.com/tags": tag(edited) });
            vec![group("ingress"), pod(), load_balancer(annotations)]
        }),
        Scenario::new("gateway", gateway),
        Scenario::new("tenant", tenant),
        Scenario::new("apiserver", |edited| {
            let server = json!({ "mode": "noauth", "hostname": "$-api" });
            let spec = json!({ "type": "kube-apiserver", "replicas": replicas(edited), "kubeAPIServer": server });
            vec![custom("ProxyGroup", spec)]
        }),
        Scenario::new("move", |edited| {
            vec![group("ingress"), backend(json!({})), ingress(either(edited, json!({}), on_group()), "$-site", "/")]
        }),
    ]
}
