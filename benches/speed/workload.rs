//! The objects that both operators are given.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, Sandbox};

use crate::process::poll;

/// Selects the objects that must become Ready.
pub const MEASURED: &str = "measured=true";
pub const REPLICAS: usize = 2;
/// The device that routes to every egress target.
const ROUTER: &str = "router";
pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const CLIENTS: usize = 8;
/// The EndpointSlice controller reads all of a namespace's slices for each Service in it.
const UNRELATED_PER_NAMESPACE: usize = 100;

/// Groups come in pairs, one for egress and one for ingress. The other counts are for each pair.
#[derive(Clone, Copy, Default)]
pub struct Workload {
    pairs: usize,
    has_no_ingress_groups: bool,
    services: usize,
    ingresses: usize,
    unrelated_services: usize,
    unrelated_ingresses: usize,
}

impl Workload {
    pub fn bare_groups(groups: usize) -> Self {
        Self { pairs: groups.div_ceil(2), ..Self::default() }
    }

    pub fn fleet(groups: usize) -> Self {
        Self { services: 10, ingresses: 4, unrelated_services: 100, ..Self::bare_groups(groups) }
    }

    pub fn large(groups: usize) -> Self {
        Self {
            services: 140,
            ingresses: 60,
            unrelated_services: 500,
            unrelated_ingresses: 500,
            ..Self::bare_groups(groups)
        }
    }

    pub fn one_group(services: usize) -> Self {
        Self { pairs: 1, has_no_ingress_groups: true, services, ..Self::default() }
    }

    fn types(self) -> &'static [&'static str] {
        if self.has_no_ingress_groups { &["egress"] } else { &["egress", "ingress"] }
    }

    pub fn has_device(self, hostname: &str) -> bool {
        self.types().iter().any(|type_| hostname.starts_with(type_))
    }

    pub fn groups(self) -> usize {
        self.types().len() * self.pairs
    }

    pub fn services(self) -> usize {
        self.services * self.pairs
    }

    pub fn ingresses(self) -> usize {
        self.ingresses * self.pairs
    }

    pub fn unrelated(self) -> usize {
        (self.unrelated_services + self.unrelated_ingresses) * self.pairs
    }

    /// Creates what is there before the operator starts, and waits for the control plane to catch up.
    pub fn furnish(self, sandbox: &Sandbox) -> Result<()> {
        add_router(sandbox);
        let services = Vec::from_iter((0..self.unrelated_services * self.pairs).map(unrelated_service));
        let namespaces = BTreeSet::from_iter(services.iter().map(ObjectExt::namespace));
        create_all(sandbox, &Vec::from_iter(namespaces.into_iter().map(namespace)))?;
        let slices = Arc::new(Mutex::new(BTreeSet::new()));
        let seen = slices.clone();
        let _following = sandbox.cluster().follow("EndpointSlice", "app", move |key, _| seen.lock().extend([key]))?;
        create_all(sandbox, &services)?;
        let ingresses = (0..self.unrelated_ingresses * self.pairs).map(unrelated_ingress);
        let backends = (0..self.ingresses()).flat_map(|i| ready_backend(&site(i)));
        create_all(sandbox, &Vec::from_iter(ingresses.chain(backends)))?;
        poll("the Services' EndpointSlices", Duration::from_secs(600), || slices.lock().len() >= services.len())
    }

    pub fn objects(self) -> Vec<Value> {
        let groups = (0..self.pairs).flat_map(|i| self.types().iter().map(move |type_| group(type_, i)));
        let services = (0..self.services()).map(|i| egress_service(i, i % self.pairs));
        let ingresses = (0..self.ingresses()).map(|i| ingress(&site(i), &format!("ingress-{}", i % self.pairs)));
        let mut objects: Vec<Value> = groups.chain(services).chain(ingresses).collect();
        objects.iter_mut().for_each(|object| object["metadata"]["labels"]["measured"] = json!("true"));
        objects
    }
}

pub fn add_router(sandbox: &Sandbox) {
    let router = sandbox.tailnet().add_device(ROUTER).id;
    let routes = vec!["100.120.0.0/16".to_owned()];
    sandbox.tailnet().edit(|it| it.devices.get_mut(&router).map(|router| router.advertised_routes = routes));
}

pub fn create_all(sandbox: &Sandbox, objects: &[Value]) -> Result<()> {
    in_parallel(objects, |object| sandbox.cluster().create(object).map(drop).with_context(|| object.key()))
}

pub fn in_parallel<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let next = AtomicUsize::new(0);
    let client = || std::iter::from_fn(|| items.get(next.fetch_add(1, Ordering::Relaxed))).try_for_each(&work);
    std::thread::scope(|scope| {
        let clients = [(); CLIENTS].map(|()| scope.spawn(client));
        clients
            .into_iter()
            .try_for_each(|client| client.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

pub fn site(index: usize) -> String {
    format!("site-{index}")
}

pub fn group(type_: &str, index: usize) -> Value {
    json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup",
        "metadata": {"name": format!("{type_}-{index}")},
        "spec": {"type": type_, "replicas": REPLICAS},
    })
}

pub fn backend(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {"selector": {"app": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]},
    })
}

/// A Service and its EndpointSlice.
pub fn ready_backend(name: &str) -> [Value; 2] {
    let mut service = backend(name);
    (service["spec"]["selector"], service["metadata"]["labels"]) = (Value::Null, Value::Null);
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4", "ports": [{"name": "http", "port": 8080}], "endpoints": [{"addresses": ["10.250.0.1"]}],
    });
    [service, slice]
}

/// The first selects the namespace `default`, once that has its label.
pub fn tenant_policy(index: usize) -> Value {
    json!({
        "apiVersion": "tailkeeper.dev/v1alpha1", "kind": "TenantPolicy",
        "metadata": {"name": format!("team-{index}")},
        "spec": {
            "namespaceSelector": {"matchLabels": {"team": format!("team-{index}")}},
            "tags": ["tag:{namespace}", "tag:web"], "hostnames": ["{namespace}-*", "shop", "store"],
            "proxyGroups": ["ingress-*", "egress-*"], "egressTargets": ["100.120.0.0/16"],
            "limits": {"names": 10, "egressPorts": 1000},
        },
    })
}

/// It is headless: the API server counts all cluster IPs for each that it gives out, and gives out one at a time.
fn unrelated_service(index: usize) -> Value {
    let mut service = backend(&format!("app-{index}"));
    service["spec"]["clusterIP"] = json!("None");
    in_namespace(service, &unrelated_namespace(index))
}

fn unrelated_ingress(index: usize) -> Value {
    let mut ingress = ingress(&format!("app-{index}"), "");
    (ingress["metadata"]["annotations"], ingress["spec"]["ingressClassName"]) = (Value::Null, "nginx".into());
    in_namespace(ingress, &unrelated_namespace(index))
}

fn unrelated_namespace(index: usize) -> String {
    format!("apps-{}", index / UNRELATED_PER_NAMESPACE)
}

pub fn egress_service(index: usize, group: usize) -> Value {
    let target = Ipv4Addr::from_bits(Ipv4Addr::new(100, 120, 0, 1).to_bits() + index as u32);
    json!({
        "apiVersion": "v1", "kind": "Service",
        "metadata": {
            "name": format!("db-{index}"),
            "annotations": {"tailscale.com/proxy-group": format!("egress-{group}"), "tailscale.com/tailnet-ip": target},
        },
        "spec": {"type": "ExternalName", "externalName": "placeholder", "ports": [{"name": "sql", "port": 5432}]},
    })
}

/// An Ingress on a group, for the Service of the same name.
pub fn ingress(name: &str, group: &str) -> Value {
    let backend = json!({"service": {"name": name, "port": {"number": 80}}});
    let paths = ["/", "/api"].map(|path| json!({"path": path, "pathType": "Prefix", "backend": backend}));
    json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "Ingress",
        "metadata": {
            "name": name, "namespace": "default", "labels": {"app": name},
            "annotations": {"tailscale.com/proxy-group": group, "tailscale.com/tags": "tag:k8s,tag:web"},
        },
        "spec": {"ingressClassName": "tailscale", "tls": [{"hosts": [name]}], "rules": [{"http": {"paths": paths}}]},
    })
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

pub fn in_namespace(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["namespace"] = json!(namespace);
    object
}

pub fn gateway_class() -> Value {
    json!({
        "apiVersion": GATEWAY_API, "kind": "GatewayClass", "metadata": {"name": "tailscale"},
        "spec": {"controllerName": "tailkeeper.dev/gateway"},
    })
}

/// The Gateway `portal`, with HTTPS.
pub fn gateway(group: &str) -> Value {
    json!({
        "apiVersion": GATEWAY_API, "kind": "Gateway",
        "metadata": {"name": "portal", "annotations": {"tailscale.com/proxy-group": group}},
        "spec": {"gatewayClassName": "tailscale", "listeners": [{"name": "https", "protocol": "HTTPS", "port": 443}]},
    })
}

/// A route on that Gateway, for the Service of the same name.
pub fn route(name: &str) -> Value {
    let rule =
        json!({"matches": [{"path": {"value": format!("/{name}")}}], "backendRefs": [{"name": name, "port": 80}]});
    json!({
        "apiVersion": GATEWAY_API, "kind": "HTTPRoute", "metadata": {"name": name},
        "spec": {"parentRefs": [{"name": "portal"}], "rules": [rule]},
    })
}
