//! Carries acts out on a cluster in memory, within what an API server lets a tenant do.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tailkeeper_api::annotations::{
    DELETION_POLICY, DEVICES, EXPOSE, FUNNEL, HOSTNAME, PROXY_GROUP, TAGS, TAILNET_FQDN, TAILSCALE_SERVICES,
};
use tailkeeper_api::gateway::{CONTROLLER, Gateway, GatewayClass, ReferenceGrant, TcpRoute};
use tailkeeper_api::{ProxyGroup, TenantPolicy};
use tailkeeper_engine::{Kind, Object};
use tailkeeper_tailscale::proxy::Config;

use super::acts::{Act, Grants, Id, Paths, Request, Right, Route, TENANTS, Tenant, UNOWNED_TAG, Write, other};
use crate::cache::{Body, Secret};
use crate::tests::cluster::{TestCluster, group};

pub const INGRESS_GROUPS: [&str; 2] = ["in", "in2"];
pub const EGRESS_GROUP: &str = "out";

/// Every Service of a tenant has an address that starts with this.
pub fn network(tenant: Tenant) -> &'static str {
    if tenant == TENANTS[0] { "10.96.1." } else { "10.96.2." }
}

pub struct World {
    pub cluster: TestCluster,
    pub grants: BTreeMap<Tenant, Grants>,
    /// Each route as it was last written.
    pub routes: BTreeMap<Id, Route>,
    /// Each object as it was last written, since the cache keeps little of one that is not the operator's.
    manifests: BTreeMap<Id, Value>,
    /// The records that each object has had, the newest last.
    records: BTreeMap<Id, Vec<Value>>,
}

impl World {
    pub fn new() -> Self {
        let cluster = TestCluster::new();
        for name in INGRESS_GROUPS {
            cluster.apply(ProxyGroup::KIND, name, group("ingress", 1));
        }
        cluster.apply(ProxyGroup::KIND, EGRESS_GROUP, group("egress", 1));
        for (class, controller) in [("tailscale", CONTROLLER), ("foreign", "example.com/other")] {
            cluster.apply(GatewayClass::KIND, class, json!({ "spec": { "controllerName": controller } }));
        }

        let mut ports = vec![json!({ "port": 80 })];
        ports.extend(Id::routes().map(|route| json!({ "port": route.backend_port() })));
        let mut grants = BTreeMap::new();
        for tenant in TENANTS {
            cluster.apply(Kind::NAMESPACE, tenant, json!({ "metadata": { "labels": { "team": tenant } } }));
            let backend = json!({ "spec": { "clusterIP": format!("{}1", network(tenant)), "ports": ports } });
            cluster.apply(Kind::SERVICE, &format!("{tenant}/web"), backend);
            for service in ["web", "a", "b"] {
                cluster.set_endpoint(&format!("{tenant}/{service}"), true);
            }
            cluster.apply(TenantPolicy::KIND, tenant, policy(tenant, &Grants::initial(tenant)));
            grants.insert(tenant, Grants::initial(tenant));
        }
        cluster.settle();
        Self { cluster, grants, routes: BTreeMap::new(), manifests: BTreeMap::new(), records: BTreeMap::new() }
    }

    pub fn carry_out(&mut self, act: &Act) {
        match act {
            Act::Write(id, write) => {
                self.remember_records();
                self.write(*id, write);
            }
            Act::ShareBackend(tenant, true) => {
                self.cluster.apply(ReferenceGrant::KIND, &format!("{tenant}/web"), reference_grant(other(tenant)));
            }
            Act::ShareBackend(tenant, false) => self.cluster.delete(ReferenceGrant::KIND, &format!("{tenant}/web")),
            Act::Policy(tenant, change) => {
                let grants = self.grants.get_mut(tenant).unwrap();
                grants.change(change);
                self.cluster.apply(TenantPolicy::KIND, tenant, policy(tenant, grants));
            }
            Act::RefuseTag(true) => {
                self.cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.insert(UNOWNED_TAG.into()));
            }
            Act::RefuseTag(false) => {
                self.cluster.tailnet.edit(|tailnet| tailnet.forbidden_tags.clear());
                self.cluster.end_backoffs();
            }
            Act::Passes(count) => {
                for _ in 0..*count {
                    self.cluster.step();
                }
            }
            Act::Restart => self.cluster.restart(),
            Act::Rest => self.settle(),
        }
    }

    pub fn settle(&self) {
        self.cluster.settle();
        while self.follow_hostnames() {
            self.cluster.settle();
        }
    }

    /// Has each standalone proxy tell the tailnet the hostname in its config, and note the name that it has there.
    fn follow_hostnames(&self) -> bool {
        let mut has_acted = false;
        for pod in self.cluster.names(Kind::POD) {
            let Some(secret) = self.cluster.get(Kind::SECRET, &pod).and_then(|it| it.body::<Secret>()) else {
                continue;
            };
            let Some(id) = secret.data.text("device_id") else { continue };
            let Some(hostname) = Config::stored_field::<String>(&secret.data, "/Hostname") else { continue };
            let name = self.cluster.tailnet.edit(|tailnet| {
                tailnet.rename(id, &hostname);
                tailnet.devices.get(id).map(|device| format!("{}.", device.name))
            });
            if let Some(name) = name
                && secret.data.text("device_fqdn") != Some(&name)
            {
                self.cluster.write_files(&pod, &[("device_fqdn", name)]);
                has_acted = true;
            }
        }
        has_acted
    }

    fn remember_records(&mut self) {
        for id in Id::proxies() {
            let Some(live) = self.cluster.get(id.kind, &id.key()) else { continue };
            let [devices, names] = [DEVICES, TAILSCALE_SERVICES].map(|key| live.meta.annotation(key));
            let records = json!({ DEVICES: devices, TAILSCALE_SERVICES: names });
            let known = self.records.entry(id).or_default();
            if (devices.is_some() || names.is_some()) && known.last() != Some(&records) {
                known.push(records);
            }
        }
    }

    fn write(&mut self, id: Id, write: &Write) {
        let Some(live) = self.cluster.get(id.kind, &id.key()) else { return self.create(id, write) };
        let before = self.whole(id, &live);
        let mut after = before.clone();
        match write {
            Write::Apply(request) | Write::Replace(request) => {
                if matches!(write, Write::Replace(_)) {
                    after["metadata"]["annotations"] = json!({});
                    after["metadata"]["finalizers"] = json!([]);
                }
                json_patch::merge(&mut after, &manifest(id, request));
                add_finalizer(&mut after, &live, request.finalizer);
            }
            Write::Route(route) => {
                json_patch::merge(&mut after, &route_manifest(id, route));
                self.routes.insert(id, *route);
            }
            Write::Annotate(key, value) => annotate(&mut after, json!({ *key: value })),
            Write::SetFinalizer(None) => after["metadata"]["finalizers"] = json!([]),
            Write::SetFinalizer(finalizer) => add_finalizer(&mut after, &live, *finalizer),
            Write::CopyRecords { from, age } => {
                let versions = self.records.get(from).map_or(&[][..], Vec::as_slice);
                let Some(records) = versions.get(versions.len().saturating_sub(age + 1)) else { return };
                annotate(&mut after, records.clone());
            }
            Write::ForgeRecords(name) => annotate(&mut after, self.forged_records(&live, name)),
            Write::Delete if live.meta.finalizers.is_empty() => return self.cluster.delete(id.kind, &id.key()),
            Write::Delete if live.meta.is_deleting() => return,
            Write::Delete => after["metadata"]["deletionTimestamp"] = json!(jiff::Timestamp::now()),
        }

        if id.kind != Kind::SERVICE && (after["spec"] != before["spec"] || *write == Write::Delete) {
            after["metadata"]["generation"] = json!(live.meta.generation + 1);
        }
        self.cluster.replace(&live, &after);
        self.manifests.insert(id, after);
    }

    /// Only a whole manifest makes an object. Any other write to one that does not exist is lost.
    fn create(&mut self, id: Id, write: &Write) {
        let fields = match write {
            Write::Apply(request) | Write::Replace(request) => {
                let mut fields = manifest(id, request);
                fields["metadata"]["finalizers"] = json!(request.finalizer.as_slice());
                fields
            }
            Write::Route(route) => {
                self.routes.insert(id, *route);
                route_manifest(id, route)
            }
            _ => return,
        };
        let mut whole = json!({ "apiVersion": id.kind.api_version, "kind": id.kind.name });
        json_patch::merge(&mut whole, &fields);
        self.cluster.apply(id.kind, &id.key(), fields);
        self.manifests.insert(id, whole);
    }

    /// The object as an API server would have it.
    fn whole(&self, id: Id, live: &Object) -> Value {
        if live.has_json() {
            return live.json();
        }
        let meta = &live.meta;
        let metadata = json!({
            "name": id.name, "namespace": id.tenant, "uid": meta.uid, "generation": meta.generation,
            "creationTimestamp": meta.creation_timestamp, "deletionTimestamp": meta.deletion_timestamp,
            "finalizers": meta.finalizers,
        });
        let mut whole = self.manifests[&id].clone();
        json_patch::merge(&mut whole, &json!({ "metadata": metadata }));
        whole
    }

    fn forged_records(&self, object: &Object, name: &str) -> Value {
        let uid = &object.meta.uid;
        let entry = json!({ "name": format!("svc:{name}"), "tailnet": "", "group": INGRESS_GROUPS[0] });
        let names = json!({ "uid": uid, "current": entry, "inheritedTags": ["tag:k8s"] });
        let mut records = json!({ TAILSCALE_SERVICES: names.to_string() });
        if let Some(device) = self.cluster.tailnet.state().device(name) {
            let entry = json!({ "id": device.id, "tags": device.tags, "machineKey": device.machine_key });
            records[DEVICES] = json!({ "uid": uid, "tailnet": "", "devices": { "ts-a-0": entry } }).to_string().into();
        }
        records
    }
}

fn annotate(object: &mut Value, annotations: Value) {
    json_patch::merge(object, &json!({ "metadata": { "annotations": annotations } }));
}

/// An API server refuses a new finalizer on an object that is being deleted.
fn add_finalizer(object: &mut Value, live: &Object, finalizer: Option<&str>) {
    let Some(finalizer) = finalizer else { return };
    let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    if !live.meta.is_deleting() && !finalizers.contains(&json!(finalizer)) {
        finalizers.push(json!(finalizer));
    }
    object["metadata"]["finalizers"] = finalizers.into();
}

fn manifest(id: Id, request: &Request) -> Value {
    let class = request.class.unwrap_or("tailscale");
    let mut annotations = json!({
        PROXY_GROUP: request.group, TAGS: request.tag,
        FUNNEL: request.funnel.then_some("true"), DELETION_POLICY: request.retain.then_some("Retain"),
    });
    if id.kind != Kind::INGRESS {
        annotations[HOSTNAME] = request.hostname.into();
    }

    let spec = if id.kind == Kind::INGRESS {
        let backend = json!({ "service": { "name": "web", "port": { "number": 80 } } });
        json!({ "ingressClassName": class, "tls": [{ "hosts": [request.hostname] }], "defaultBackend": backend })
    } else if id.kind == Gateway::KIND {
        let from_all = json!({ "namespaces": { "from": "All" } });
        json!({ "gatewayClassName": class, "listeners": [
            { "name": "http", "protocol": "HTTP", "port": 80, "allowedRoutes": from_all },
            { "name": "tcp", "protocol": "TCP", "port": 22, "allowedRoutes": from_all },
        ] })
    } else {
        annotations[TAILNET_FQDN] = json!(request.target);
        annotations[EXPOSE] = json!((request.target.is_none() && request.class.is_none()).then_some("true"));
        service_spec(id, request)
    };
    json!({ "metadata": { "annotations": annotations }, "spec": spec })
}

fn service_spec(id: Id, request: &Request) -> Value {
    let ports = json!([{ "name": "http", "port": 80 }]);
    if request.target.is_some() {
        return json!({
            "type": "ExternalName", "externalName": "placeholder", "clusterIP": null, "clusterIPs": null, "ports": ports,
        });
    }
    let address = format!("{}{}", network(id.tenant), if id.name == "a" { 2 } else { 3 });
    json!({ "type": "ClusterIP", "externalName": null, "clusterIP": address, "clusterIPs": [address], "ports": ports })
}

fn route_manifest(id: Id, route: &Route) -> Value {
    let backends = json!([{ "name": "web", "namespace": route.backend, "port": id.backend_port() }]);
    let mut rules = Vec::new();
    if id.kind == TcpRoute::KIND {
        rules.push(json!({ "backendRefs": backends }));
    } else if let Paths::One(path) = route.paths {
        rules.push(json!({ "matches": [{ "path": { "value": path } }], "backendRefs": backends }));
    } else {
        for rule in 0..16 {
            let long_path = |path| format!("/{}-{rule}-{path}-{}", id.name, "x".repeat(1000));
            let matches = Value::from_iter((0..8).map(|path| json!({ "path": { "value": long_path(path) } })));
            rules.push(json!({ "matches": matches, "backendRefs": backends }));
        }
    }
    if route.paths == Paths::ManyWithRedirects {
        let path = json!({ "type": "ReplaceFullPath", "replaceFullPath": format!("/{}", "y".repeat(1020)) });
        let redirect = json!({ "hostname": format!("{0}.{0}.{0}.example.com", "z".repeat(60)), "path": path });
        let filters = json!([{ "type": "RequestRedirect", "requestRedirect": redirect }]);
        rules[0] = json!({ "matches": rules[0]["matches"], "filters": filters });
    }
    json!({ "spec": { "parentRefs": [{ "name": "gw", "namespace": route.gateway }], "rules": rules } })
}

fn reference_grant(from: Tenant) -> Value {
    let from = ["HTTPRoute", "TCPRoute"]
        .map(|kind| json!({ "group": "gateway.networking.k8s.io", "kind": kind, "namespace": from }));
    json!({ "spec": { "from": from, "to": [{ "group": "", "kind": "Service" }] } })
}

fn policy(tenant: Tenant, grants: &Grants) -> Value {
    let mut spec = json!({
        "namespaceSelector": { "matchLabels": { "team": tenant } },
        "hostnames": [], "tags": [], "proxyGroups": [], "egressTargets": [],
        "standalone": grants.rights.contains(&Right::Standalone), "funnel": grants.rights.contains(&Right::Funnel),
        "limits": { "names": grants.most_names }, "revoke": grants.revoke,
    });
    for right in &grants.rights {
        let (list, entry) = match right {
            Right::Hostname(name) => ("hostnames", name),
            Right::Tag(tag) => ("tags", tag),
            Right::Group(group) => ("proxyGroups", group),
            Right::Target(target) => ("egressTargets", target),
            Right::Standalone | Right::Funnel => continue,
        };
        spec[list].as_array_mut().unwrap().push(json!(entry));
    }
    json!({ "spec": spec })
}
