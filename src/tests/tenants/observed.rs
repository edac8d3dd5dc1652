//! Reads what is served and held from the running Pods, the proxies' configs and the tailnet, as plain JSON.
//!
//! Only who holds a name is taken from the operator's records. The backends in the configs check those.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;
use tailkeeper_api::TenantPolicy;
use tailkeeper_api::annotations::{HOSTNAME, PROXY_GROUP};
use tailkeeper_api::gateway::ReferenceGrant;
use tailkeeper_engine::{Kind, Object};
use tailkeeper_sandbox::{ObjectExt as _, TailnetState};
use tailkeeper_tailscale::proxy::Config;

use super::acts::{DEFAULT_TAG, Grants, Id, Right, Route, TENANTS, Tenant};
use super::world::{EGRESS_GROUP, INGRESS_GROUPS, World, network};
use crate::cache::{Body, ConfigMap, Secret};
use crate::tests::cluster::TestCluster;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Way {
    Pod,
    Name,
    Egress,
    Route,
}

/// Something that carries traffic for a tenant's object.
#[derive(Clone, Debug, PartialEq)]
pub struct Served {
    pub object: Id,
    pub way: Way,
    /// The rights that it takes.
    pub uses: BTreeSet<Right>,
    /// Its device or addresses. For a route, its Tailscale Service and a path.
    pub identity: String,
    /// Whose Services the traffic goes to. A Gateway's are its routes'.
    pub backends: BTreeSet<Tenant>,
    /// For a route, the object that holds the name.
    pub gateway: Option<Id>,
}

/// A Tailscale Service that is registered to a tenant, or a device that is retained for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub tenant: Tenant,
    pub hostname: String,
    pub is_retained: bool,
    /// The device or the addresses, if the tailnet has them.
    pub identity: Option<String>,
}

/// A tenant's object.
pub struct Written {
    pub created: Option<Timestamp>,
    pub is_deleting: bool,
    pub hostname: String,
    pub group: Option<String>,
    pub route: Option<Route>,
    pub says_cut_off: bool,
}

#[derive(Default)]
pub struct Observed {
    pub served: Vec<Served>,
    pub held: Vec<Held>,
    /// The names that a group serves and that are registered to no tenant's object.
    pub served_for_nobody: Vec<String>,
    pub objects: BTreeMap<Id, Written>,
    pub grants: BTreeMap<Tenant, Grants>,
    /// What each policy's status lists.
    pub violators: BTreeMap<Tenant, Vec<String>>,
    /// The tenants that have a ReferenceGrant.
    pub sharing: BTreeSet<Tenant>,
}

pub fn observe(world: &World) -> Observed {
    let cluster = &world.cluster;
    let tailnet = cluster.tailnet.state();
    let mut seen = Observed { grants: world.grants.clone(), ..Observed::default() };

    for pod in cluster.all(Kind::POD) {
        seen.served.extend(standalone_proxy(cluster, &tailnet, &pod));
    }
    let holders = read_registrations(cluster, &tailnet, &mut seen);
    for group in INGRESS_GROUPS {
        read_ingress_group(cluster, &tailnet, group, &holders, &mut seen);
    }
    read_egress_group(cluster, &mut seen);
    read_retained_devices(cluster, &tailnet, &mut seen);

    for id in Id::proxies().chain(Id::routes()) {
        if let Some(object) = cluster.get(id.kind, &id.key()) {
            seen.objects.insert(id, written(&object, world.routes.get(&id).copied()));
        }
    }
    for tenant in TENANTS {
        let status: Value = cluster.get(TenantPolicy::KIND, tenant).unwrap().status();
        seen.violators.insert(tenant, status["violators"].items().iter().map(|line| line.text().into()).collect());
        if cluster.get(ReferenceGrant::KIND, &format!("{tenant}/web")).is_some() {
            seen.sharing.insert(tenant);
        }
    }
    seen
}

fn written(object: &Object, route: Option<Route>) -> Written {
    let meta = &object.meta;
    let mut hostname = meta.annotation(HOSTNAME).unwrap_or_default().to_owned();
    if object.kind == Kind::INGRESS {
        hostname = object.json()["spec"]["tls"][0]["hosts"][0].text().into();
    }
    let status: Value = object.status();
    let is_not_allowed = status["parents"][0]["conditions"]
        .items()
        .iter()
        .any(|condition| condition["type"] == "Accepted" && condition["reason"] == "NotAllowedByListeners");
    let is_revoked = meta.annotation("tailkeeper.dev/health") == Some("Revoked");
    Written {
        created: meta.creation_timestamp,
        is_deleting: meta.is_deleting(),
        hostname,
        group: meta.annotation(PROXY_GROUP).map(str::to_owned),
        route,
        says_cut_off: is_revoked || is_not_allowed,
    }
}

fn find(kind: &str, namespace: &str, name: &str) -> Option<Id> {
    Id::proxies().find(|id| id.kind.name.eq_ignore_ascii_case(kind) && id.tenant == namespace && id.name == name)
}

fn tags<'a>(tags: impl Iterator<Item = &'a str>) -> BTreeSet<Right> {
    tags.filter(|tag| *tag != DEFAULT_TAG).map(|tag| Right::Tag(tag.into())).collect()
}

fn backends_in(config: &str) -> BTreeSet<Tenant> {
    TENANTS.into_iter().filter(|tenant| config.contains(network(tenant))).collect()
}

fn parse(json: Option<&[u8]>) -> Value {
    json.map_or(Value::Null, |json| serde_json::from_slice(json).unwrap_or_default())
}

fn config_file(cluster: &TestCluster, config_map: &str, file: &str) -> Value {
    let config_map = cluster.get(Kind::CONFIG_MAP, config_map).unwrap().body::<ConfigMap>().unwrap();
    parse(config_map.binary_data.get(file))
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// `None` for a group's Pod, and for one that has no device.
fn standalone_proxy(cluster: &TestCluster, tailnet: &TailnetState, pod: &Object) -> Option<Served> {
    let label = |suffix| pod.meta.label(&format!("tailscale.com/parent-resource{suffix}")).unwrap_or_default();
    let kind = if label("-type") == "svc" { "Service" } else { label("-type") };
    let object = find(kind, label("-ns"), label(""))?;
    let state = cluster.get(Kind::SECRET, &pod.meta.name)?.body::<Secret>()?;
    let device = tailnet.devices.get(state.data.text("device_id")?)?;

    let mut uses = tags(device.tags.iter().map(String::as_str));
    uses.insert(Right::Standalone);
    uses.insert(Right::Hostname(Config::stored_field(&state.data, "/Hostname").unwrap_or(device.hostname.clone())));
    let serve_config = parse(state.data.get("serve-config"));
    if entries(&serve_config["AllowFunnel"]).any(|(_, is_open)| is_open == true) {
        uses.insert(Right::Funnel);
    }

    // The Pods in memory have no containers, and are taken to follow their template.
    let workload = cluster.get(Kind::STATEFUL_SET, pod.meta.name.trim_end_matches("-0"));
    let container = workload.map_or(Value::Null, |it| it.json()["spec"]["template"]["spec"]["containers"][0].take());
    for variable in container["env"].items() {
        if variable["name"] == "TS_TAILNET_TARGET_FQDN" {
            uses.insert(Right::Target(variable["value"].text().trim_end_matches('.').into()));
        }
    }
    let backends = backends_in(&format!("{serve_config} {container}"));
    Some(Served { object, way: Way::Pod, uses, identity: device.id.clone(), backends, gateway: None })
}

/// Notes what is held, and returns the object that each `svc:` name is registered to.
fn read_registrations(cluster: &TestCluster, tailnet: &TailnetState, seen: &mut Observed) -> BTreeMap<String, Id> {
    let mut holders = BTreeMap::new();
    for config_map in cluster.all(Kind::CONFIG_MAP) {
        if config_map.meta.label("tailkeeper.dev/record") != Some("name") {
            continue;
        }
        let record: Value = serde_json::from_str(config_map.json()["data"]["name.json"].text()).unwrap();
        let holder = &record["holder"];
        let id = find(holder["kind"].text(), holder["namespace"].text(), holder["name"].text()).unwrap();
        let hostname = record["name"].text().trim_start_matches("svc:");
        let name = format!("svc:{hostname}");
        let identity = tailnet.services.get(&name).map(|service| service["addrs"].to_string());
        let is_retained = holder["uid"].is_null();
        seen.held.push(Held { tenant: id.tenant, hostname: hostname.into(), is_retained, identity });
        holders.insert(name, id);
    }
    holders
}

fn read_retained_devices(cluster: &TestCluster, tailnet: &TailnetState, seen: &mut Observed) {
    for secret in cluster.all(Kind::SECRET) {
        let Some(record) = secret.meta.annotation("tailkeeper.dev/retained") else { continue };
        let record: Value = serde_json::from_str(record).unwrap();
        let tenant = TENANTS.into_iter().find(|tenant| record["namespace"] == *tenant).unwrap();
        let state = secret.body::<Secret>().unwrap();
        let device = state.data.text("device_id").and_then(|id| tailnet.devices.get(id));
        let Some(device) = device else { continue };
        let identity = Some(device.id.clone());
        seen.held.push(Held { tenant, hostname: device.hostname.clone(), is_retained: true, identity });
    }
}

fn read_ingress_group(
    cluster: &TestCluster,
    tailnet: &TailnetState,
    group: &str,
    holders: &BTreeMap<String, Id>,
    seen: &mut Observed,
) {
    let config_map = format!("{group}-ingress-config");
    let sites = config_file(cluster, &config_map, "serve-config.json");
    let forwards = config_file(cluster, &config_map, "ingress-config.json");
    for (name, config) in entries(&sites["Services"]).chain(entries(&forwards)) {
        // No traffic comes for a name that the tailnet does not have, or to one with no port open.
        let Some(service) = tailnet.services.get(name) else { continue };
        if entries(config).next().is_none() {
            continue;
        }
        let Some(&holder) = holders.get(name) else {
            seen.served_for_nobody.push(name.clone());
            continue;
        };

        let mut uses = tags(service["tags"].items().iter().map(Value::text));
        uses.insert(Right::Group(group.into()));
        uses.insert(Right::Hostname(name.trim_start_matches("svc:").into()));
        let mut backends = BTreeSet::new();
        if holder != Id::gateway(holder.tenant) {
            backends = backends_in(&config.to_string());
        }
        let identity = service["addrs"].to_string();
        seen.served.push(Served { object: holder, way: Way::Name, uses, identity, backends, gateway: None });

        let targets = targets(config);
        for route in Id::routes() {
            let port = format!(":{}", route.backend_port());
            let Some((path, target)) = targets.iter().find(|(_, target)| target.contains(&port)) else { continue };
            seen.served.push(Served {
                object: route,
                way: Way::Route,
                uses: BTreeSet::from([Right::Group(group.into())]),
                identity: format!("{name} {path:.20}"),
                backends: backends_in(target),
                gateway: Some(holder),
            });
        }
    }
}

/// Where each path and each TCP port of a site leads.
fn targets(site: &Value) -> Vec<(&str, &str)> {
    let mut targets = Vec::new();
    for (_, host) in entries(&site["Web"]) {
        targets.extend(entries(&host["Handlers"]).map(|(path, handler)| (path.as_str(), handler["Proxy"].text())));
    }
    targets.extend(entries(&site["TCP"]).map(|(port, handler)| (port.as_str(), handler["TCPForward"].text())));
    targets
}

fn read_egress_group(cluster: &TestCluster, seen: &mut Observed) {
    let config = config_file(cluster, &format!("{EGRESS_GROUP}-egress-config"), "egress-services");
    for (key, entry) in entries(&config) {
        let (namespace, name) = key.split_once('-').unwrap();
        let target = entry["tailnetTarget"]["fqdn"].text().trim_end_matches('.');
        seen.served.push(Served {
            object: find("Service", namespace, name).unwrap(),
            way: Way::Egress,
            uses: BTreeSet::from([Right::Group(EGRESS_GROUP.into()), Right::Target(target.into())]),
            identity: key.clone(),
            backends: BTreeSet::new(),
            gateway: None,
        });
    }
}
