//! Keeps the nameserver's records in line with the proxies. One write serves a whole burst of changes.
//!
//! An entry is ours if a proxy's Service is marked with its name; all others were added by hand, and stay. A Service is
//! marked before its entry is written and unmarked after it is removed, so a crash never leaves an entry unaccounted for.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;

use serde_json::json;
use tailkeeper_api::{DnsConfig, Ingress, Service, ServiceMode, ServicePort, Target};
use tailkeeper_engine::{Cached, Kind, Object};

use super::file::{DnsName, Records};
use super::nameserver::RECORDS;
use super::plan::incumbent;
use super::{DNS_FINALIZER, DnsIndex};
use crate::apply::{Instances, Plan, Step, Task};
use crate::base::{Problem, labels, problem, warning};
use crate::cache::{Body, ConfigMap, EndpointSlice, Index, ObjectExt, View};
use crate::policy::admit;
use crate::records::stored;

const MARK: &str = labels::DNS_NAME;
const FILE: &str = "records.json";
const BACKUP: &str = "records.json.malformed";
/// A ConfigMap holds 1 MiB in all.
const BACKUP_LIMIT: usize = 256 * 1024;

/// Whether this Service may have a record, or still bears the marks of one.
pub fn is_source(object: &Object) -> bool {
    let Some(service) = object.body::<Service>() else { return false };
    let is_proxy = object.parent(Kind::SERVICE).or(object.parent(Kind::INGRESS)).is_some();
    object.meta.has_finalizer(DNS_FINALIZER) || (is_proxy && (service.is_headless() || is_on_group(object)))
}

/// The name that an egress proxy's Service is marked with.
pub fn egress_name(service: &Object) -> Option<DnsName> {
    service.parent(Kind::SERVICE).and(service.meta.annotation(MARK)).map(DnsName::new)
}

/// Why the nameserver's record for an egress Service's target does not lead to one of its ports.
pub fn unreached_port(view: &View, egress: &Cached<Service>) -> Option<Problem> {
    let children = view.members(&Index::Children(egress.object.subject()));
    let (own, name) = children.iter().find_map(|child| Some((child, egress_name(child)?)))?;
    let oldest = |all: &[Arc<Object>]| all.iter().min_by_key(|it| it.meta.seniority()).cloned();
    let listed = view.batched(|| view.summary(&DnsIndex::Egress(name), oldest));
    // A standalone proxy forwards every port.
    let listed =
        listed.as_ref().as_ref().filter(|it| it.meta.uid != own.meta.uid && is_on_group(it))?.body::<Service>()?;
    let is_listed =
        |port: &&ServicePort| listed.spec.ports.iter().any(|it| (it.port, it.protocol) == (port.port, port.protocol));
    let port = egress.spec.ports.iter().find(|port| !is_listed(port))?.port;
    let name = own.meta.annotation(MARK)?;
    Some(problem!(
        HostnameTaken,
        "in the cluster's DNS, {name} leads to an older egress Service, which lacks port {port}; call this Service by \
         its own name, or add the port to the older one"
    ))
}

fn is_on_group(service: &Object) -> bool {
    service.meta.label(labels::SERVICE_TYPE) == Some("egress")
}

/// A proxy's Service, and the name that should lead to it.
struct Source {
    service: Cached<Service>,
    name: Option<String>,
    /// An Ingress's proxy answers on its Pod IP only if it forwards cluster traffic.
    is_deaf: bool,
}

impl Source {
    fn new(view: &View, service: Cached<Service>, has_nameserver: bool) -> Self {
        let parent = |kind| service.object.parent(kind).filter(|_| has_nameserver && !service.meta().is_deleting());
        let ingress = parent(Kind::INGRESS).and_then(|parent| view.get::<Ingress>(parent));
        let is_deaf = ingress.as_ref().is_some_and(|ingress| !ingress.forwards_cluster_traffic());
        let name = match ingress {
            // A record follows the name that is published, which outlasts a restart of the proxy.
            Some(ingress) => stored::addresses(&ingress.object).into_iter().next().and_then(|first| first.hostname),
            None => parent(Kind::SERVICE).and_then(|parent| target(view, &view.get(parent)?, &service.object)),
        };
        Self { service, name: name.filter(|name| !name.is_empty()), is_deaf }
    }

    fn mark(&self) -> Option<&str> {
        self.service.meta().annotation(MARK)
    }

    fn addresses(&self, view: &View) -> Vec<IpAddr> {
        if !self.service.is_headless() {
            let spec = &self.service.spec;
            return spec.cluster_ips.iter().chain([&spec.cluster_ip]).filter_map(|ip| ip.parse().ok()).collect();
        }
        let slices: Vec<_> =
            view.members_of_kind::<EndpointSlice>(&Index::Slices(self.service.object.name())).collect();
        let ready = slices.iter().flat_map(|slice| &slice.endpoints).filter(|endpoint| endpoint.is_ready());
        ready.flat_map(|endpoint| &endpoint.addresses).filter_map(|ip| ip.parse().ok()).collect()
    }

    /// The write that gives the Service the marks of its name, or takes them off.
    fn remark(&self) -> Option<Step> {
        let meta = self.service.meta();
        let is_marked = self.mark() == self.name.as_deref() && meta.has_finalizer(DNS_FINALIZER) == self.name.is_some();
        let finalizers = meta.finalizers_with(DNS_FINALIZER, self.name.is_some());
        let patch = || json!({ "metadata": { "finalizers": finalizers, "annotations": { MARK: self.name } } });
        (!is_marked).then(|| Step::edit(&self.service.object, patch()))
    }
}

/// The tailnet name that an egress Service reaches through this child.
fn target(view: &View, parent: &Cached<Service>, child: &Object) -> Option<String> {
    let wanted = match (parent.mode(view.settings.default_load_balancer), is_on_group(child)) {
        (ServiceMode::Egress(Target::Fqdn(name)), false)
        | (ServiceMode::GroupEgress { target: Target::Fqdn(name), .. }, true) => Some(name),
        _ => None,
    };
    // A refused edit does not reach the proxy, which still leads where it did.
    let marked = child.meta.annotation(MARK);
    let is_refused = wanted != marked && admit(view, &parent.object).is_err();
    if is_refused { marked } else { wanted }.map(str::to_owned)
}

pub const TASK: Task =
    Task { title: "the DNS records", category: "DnsRecords", instances: Instances::One, skips_suspended: true, plan };

fn plan(view: &View, _: &str) -> Option<Plan> {
    view.batched(|| {
        let has_nameserver = incumbent(view).is_some();
        let services = view.members_of_kind::<Service>(&DnsIndex::RecordSources);
        let mut sources: Vec<_> = services.map(|service| Source::new(view, service, has_nameserver)).collect();
        sources
            .sort_by(|a, b| (a.is_deaf, a.service.meta().seniority()).cmp(&(b.is_deaf, b.service.meta().seniority())));

        let config = view.local::<ConfigMap>(RECORDS).filter(|config| config.object.parent(DnsConfig::KIND).is_some());
        let (mut write, listed) = config.map(|config| rewrite(view, &config, &sources)).unwrap_or_default();
        let mut independent = Plan::default();
        for source in &sources {
            match source.mark().is_some_and(|mark| listed.contains(&DnsName::new(mark))) {
                true => write.extend(source.remark()),
                false => independent.add(source.remark()),
            }
        }
        let mut plan = Plan::of(write);
        plan.absorb(independent);
        Some(plan)
    })
}

/// The steps that bring the file up to date, and the names that it lists until they have run.
fn rewrite(view: &View, config: &Cached<ConfigMap>, sources: &[Source]) -> (Vec<Step>, HashSet<DnsName>) {
    let text = config.data.get(FILE).map_or("", String::as_str);
    let (stored, is_sound) = Records::read(text);
    let mut records = stored.clone();
    records.remove(&sources.iter().filter_map(Source::mark).map(DnsName::new).collect());

    // Proxies for one name may forward different ports, so only the first that has an address is listed.
    let mut served = HashSet::new();
    for source in sources {
        let Some(name) = source.name.as_deref() else { continue };
        let is_marked = source.mark().is_some_and(|mark| DnsName::new(mark) == DnsName::new(name));
        let addresses = source.addresses(view);
        if is_marked && !addresses.is_empty() && served.insert(DnsName::new(name)) {
            records.insert(name, &addresses);
        }
    }
    let steps = match (is_sound, records == stored) {
        (true, true) => Vec::new(),
        (true, false) => vec![Step::edit(&config.object, json!({ "data": { FILE: records.text() } }))],
        (false, _) => repair(&config.object, text, &records),
    };
    (steps, stored.names())
}

fn repair(config: &Arc<Object>, malformed: &str, records: &Records) -> Vec<Step> {
    let backup = &malformed[..malformed.floor_char_boundary(BACKUP_LIMIT)];
    let message = format_args!(
        "{FILE} was malformed, which stops the nameserver, so it was rebuilt; its old text is in {BACKUP}, from which \
         you can add your own entries again"
    );
    vec![
        Step::edit(config, json!({ "data": { FILE: records.text(), BACKUP: backup } })),
        Step::Warn(config.clone(), warning("RecordsRebuilt", message)),
    ]
}
