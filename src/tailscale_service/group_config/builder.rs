//! Works out a group's next config from the stored one and the owners of its names.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;

use tailkeeper_api::{ProxyGroup, Service};
use tailkeeper_engine::Cached;
use tailkeeper_rules::Lookup;
use tailkeeper_tailscale::proxy::ingress::{FORWARD_FILE, Forward, SERVE_FILE, Sites};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, Site};

use super::GroupConfig;
use super::advertising::{self, Advertisement, Advertisers};
use super::fit::fit;
use super::routes::{self, SharedSite};
use super::usage::Usage;
use crate::base::{Listener, ServiceName};
use crate::cache::{Index, ObjectExt, Pod, Secret, View};
use crate::group::capacity::RouteRoom;
use crate::group::certificates::Sources;
use crate::group::health::tailnet_domain;
use crate::group::{replica_names, userspace};
use crate::policy::tenancy;
use crate::records::registration::Registration;
use crate::records::{NameEntry, devices};
use crate::tailscale_service::backends::has_ready_backend;
use crate::tailscale_service::certificate::Certificate;
use crate::tailscale_service::claim::ClaimResult;
use crate::tailscale_service::entries::Entries;
use crate::tailscale_service::registry::{self, NameOwner};
use crate::tailscale_service::stored_config::StoredConfig;
use crate::tailscale_service::{Exposure, own_domain, ports, site};

/// The config that the group should have in place of `stored`, in which routes hold `route_room`.
///
/// Gateways first get only their ports. Their routes come last, when it is known how much room is left.
pub fn build(view: &View, group: &Cached<ProxyGroup>, stored: &StoredConfig, route_room: &RouteRoom) -> GroupConfig {
    let owners = owners_on_group(view, group, stored);

    let stored_entries = without_attached_routes(&stored.entries, &owners);
    let mut builder = Builder {
        view,
        group,
        stored,
        stored_entries: &stored_entries,
        config: GroupConfig::default(),
        shared_sites: Vec::new(),
        applied_sites: None,
        sources: Sources::of(view, group),
        forwards_by_tcp: userspace::forwards_by_tcp(view, group),
    };
    let mut advertisements = Vec::new();
    for owner in &owners {
        let name = owner.entry.name.to_string();
        let by = match Treatment::of(view, owner, stored) {
            Treatment::Drop => continue,
            Treatment::KeepWithoutOpening => builder.keep_without_opening(owner),
            Treatment::Update { exposure, addresses } => builder.update(&name, owner, exposure, &addresses),
        };
        advertisements.push(Advertisement { name, by });
    }
    let Builder { mut config, shared_sites, .. } = builder;

    config.refused = fit(&mut config.entries, &stored_entries, &owners, route_room);
    if !shared_sites.is_empty() {
        let usage = Usage::of(&config.entries, &owners);
        config.routes = routes::add(view, &mut config.entries.sites, &shared_sites, usage, route_room);
    }

    for site in config.entries.sites.services.values_mut() {
        site::close_if_forgeable(view, group.name(), site);
    }
    for owner in &owners {
        keep_declared_ports(view, &owner.entry, &mut config.entries.sites, &stored.entries.sites);
    }

    // A name may find no room at all, and must then not start to be advertised.
    advertisements.retain(|Advertisement { name, by }| matches!(by, Advertisers::Unchanged) || config.has(name));
    advertising::extend_to_new_replicas(&mut advertisements, &stored.advertised, &config.entries.forwards);
    for (replica, advertised_now) in replica_names(group).zip(&stored.advertised) {
        config.advertised.push(advertising::names_for(view, &replica, advertised_now, &advertisements));
    }

    config.changed_files = stored.corrupt_files.clone();
    if config.entries.sites != stored.entries.sites {
        config.changed_files.insert(SERVE_FILE);
    }
    if config.entries.forwards != stored.entries.forwards {
        config.changed_files.insert(FORWARD_FILE);
    }
    config
}

/// Keeps listening, with nothing behind it, on each port that is closing while the Tailscale Service may still declare it.
/// A replica without that port would get no traffic on the others either.
fn keep_declared_ports(view: &View, entry: &NameEntry, sites: &mut Sites, stored: &Sites) {
    let name = entry.name.to_string();
    let (Some(site), Some(stored_site)) = (sites.services.get_mut(&name), stored.services.get(&name)) else { return };
    for port in stored_site.ports_closed_in(site) {
        // Read only now, so that a registration does not wake the group otherwise.
        let registration = Registration::of(view, &entry.name, &entry.tailnet);
        let observed = registration.as_ref().and_then(|registration| registration.observed.as_ref());
        if observed.is_none_or(|observed| ports::require(&observed.ports, port)) {
            site.keep_listening(stored_site, port);
        }
    }
}

/// The entries, less the handlers that come from routes. A holder that cannot be decoded keeps those that it has.
fn without_attached_routes<'a>(entries: &'a Entries, owners: &[NameOwner]) -> Cow<'a, Entries> {
    let mut entries = Cow::Borrowed(entries);
    for NameOwner { holder, entry, .. } in owners {
        if holder.exposer().is_some_and(|exposer| exposer.has_routes)
            && holder.decoded.is_ok()
            && let Some(site) = entries.to_mut().sites.services.get_mut(&entry.name.to_string())
        {
            site.clear_handlers();
        }
    }
    entries
}

/// The owners that are on this group, of the names that it has now or is asked for, in order of name.
fn owners_on_group(view: &View, group: &Cached<ProxyGroup>, stored: &StoredConfig) -> Vec<NameOwner> {
    let mut names: BTreeSet<ServiceName> =
        stored.names().into_iter().filter_map(|name| ServiceName::parse(name)).collect();
    let members = view.members(&Index::GroupMembers(group.name().into()));
    names.extend(members.iter().filter_map(|member| member.requested_name(view)));
    // A kube-apiserver group asks for a name of its own.
    if let Some(own_name) = group.object.requested_name(view) {
        names.insert(own_name);
    }

    let tailnet = devices::tailnet_of(&group.object);
    let owners = names.iter().filter_map(|name| registry::owner(view, name, &tailnet));
    owners.filter(|owner| owner.entry.group == group.name()).collect()
}

/// What the next config does with a name that has an owner.
enum Treatment<'a> {
    /// The tailnet has refused the name, a tenant policy has revoked it, or it is passing to a tenant.
    Drop,
    /// The owner is refused or suspended, or the name has yet to be claimed. Nothing new is opened.
    KeepWithoutOpening,
    /// The name is claimed, has these addresses, and is served as its owner asks.
    Update { exposure: &'a Exposure, addresses: Vec<IpAddr> },
}

impl<'a> Treatment<'a> {
    fn of(view: &View, owner: &'a NameOwner, stored: &StoredConfig) -> Self {
        let result = ClaimResult::of(view, &owner.entry);
        let claimed_addresses = match result.as_ref().map(|result| &result.verdict) {
            Some(Err(_)) => return Self::Drop,
            Some(Ok(addresses)) => Some(addresses),
            None => None,
        };
        if is_revoked(view, owner) || is_passing_to_tenant(view, owner, result.as_deref()) {
            return Self::Drop;
        }
        let Some(exposure) = &owner.exposure else { return Self::KeepWithoutOpening };
        if let Some(addresses) = claimed_addresses {
            return Self::Update { exposure, addresses: addresses.clone() };
        }

        // Until the tailnet has answered after a restart, being in the config is proof of the claim.
        let name = owner.entry.name.to_string();
        if !stored.has(&name) || tenancy::violation(view, &owner.holder).is_some() {
            return Self::KeepWithoutOpening;
        }
        let addresses = match stored.entries.forwards.get(&name) {
            Some(forward) => forward.service_ips(),
            // It is forwarded by TCP, and its addresses are needed only if that ends.
            None if matches!(exposure.listeners[..], [Listener::AllPorts(_)]) => registered_addresses(view, owner),
            None => Vec::new(),
        };
        Self::Update { exposure, addresses }
    }
}

fn registered_addresses(view: &View, owner: &NameOwner) -> Vec<IpAddr> {
    let registration = Registration::of(view, &owner.entry.name, &owner.entry.tailnet);
    let observed = registration.as_ref().and_then(|registration| registration.observed.as_ref());
    observed.map(|observed| observed.addresses.clone()).unwrap_or_default()
}

/// Whether a tenant has yet to claim a name that was another namespace's, and so has that one's tags.
fn is_passing_to_tenant(view: &View, owner: &NameOwner, result: Option<&ClaimResult>) -> bool {
    let NameOwner { holder, entry, .. } = owner;
    let namespace = &holder.meta.namespace;
    if !holder.kind.is_namespaced || view.tenant_policies(namespace).is_empty() {
        return false;
    }
    match result {
        Some(result) => result.namespace() != namespace,
        // After a restart, only the registration tells whose the name was.
        None => Registration::of(view, &entry.name, &entry.tailnet)
            .is_some_and(|registration| registration.holder.namespace != *namespace),
    }
}

/// Whether a tenant policy takes the name out of the config. That waits until the name is registered, since the config
/// may be the only proof that its holder has it.
fn is_revoked(view: &View, owner: &NameOwner) -> bool {
    let NameOwner { holder, entry, .. } = owner;
    tenancy::revocation(view, holder).is_some() && Registration::of(view, &entry.name, &entry.tailnet).is_some()
}

/// Adds names to a config, one by one. Each method that adds a name returns the replicas that are to advertise it.
struct Builder<'a> {
    view: &'a View<'a>,
    group: &'a Cached<ProxyGroup>,
    stored: &'a StoredConfig,
    /// The stored entries, in which Gateways have only their ports.
    stored_entries: &'a Entries,
    config: GroupConfig,
    shared_sites: Vec<SharedSite<'a>>,
    /// Read only once a site changes, so that the replicas' state does not wake the group otherwise.
    applied_sites: Option<Vec<Sites>>,
    sources: Sources,
    forwards_by_tcp: bool,
}

impl<'a> Builder<'a> {
    /// Adds a claimed name as its owner asks for it.
    fn update(&mut self, name: &str, owner: &'a NameOwner, exposure: &Exposure, addresses: &[IpAddr]) -> Advertisers {
        let advertisers = match &exposure.listeners[..] {
            [Listener::AllPorts(service)] if self.forwards_by_tcp => self.forward_by_tcp(name, exposure, service),
            [Listener::AllPorts(service)] => self.forward(name, service, addresses),
            _ => self.serve(name, owner, exposure),
        };
        self.hold_back_changed_ports(name);
        advertisers
    }

    /// Forwards the name's addresses to the Service's cluster IPs.
    fn forward(&mut self, name: &str, service: &Service, addresses: &[IpAddr]) -> Advertisers {
        let forward = Forward::new(addresses, &cluster_ips(service));
        if forward == Forward::default() {
            return Advertisers::None;
        }
        self.config.entries.forwards.insert(name.into(), forward.clone());
        if has_ready_backend(self.view, &service.metadata.namespace, &service.metadata.name) {
            Advertisers::OnceInstalled(forward)
        } else {
            Advertisers::None
        }
    }

    /// Forwards each TCP port of the Service to its cluster IP.
    fn forward_by_tcp(&mut self, name: &str, exposure: &Exposure, service: &Service) -> Advertisers {
        let site = site::build(self.view, &exposure.domain(), &exposure.listeners);
        self.config.entries.sites.services.insert(name.into(), site);
        if has_ready_backend(self.view, &service.metadata.namespace, &service.metadata.name) {
            Advertisers::All
        } else {
            Advertisers::None
        }
    }

    /// Lists the domain in the config, once there is a certificate for it.
    fn add_own_domain(&mut self, name: &str, domain: &str) {
        if own_domain::can_be_served(self.view, self.group, &self.sources, domain) {
            self.config.entries.sites.set_own_domain(name, Some(domain));
        }
    }

    /// Serves the exposure's listeners, once the group has somewhere to store any certificate that they need.
    fn serve(&mut self, name: &str, owner: &'a NameOwner, exposure: &Exposure) -> Advertisers {
        let certificate = Certificate::of(self.view, exposure);
        if certificate == Certificate::Unprepared && exposure.needs_certificate() {
            return self.keep_without_opening(owner);
        }

        if let [Listener::ApiServer] = &exposure.listeners[..] {
            self.config.api_server_name = Some(name.into());
        } else {
            let with_routes = self.listeners_with_routes(owner, exposure);
            let site = self.site(owner, exposure.domain(), with_routes.as_deref().unwrap_or(&exposure.listeners));
            self.config.entries.sites.services.insert(name.into(), site);
            if let Some(domain) = own_domain::needing_certificate(exposure) {
                self.add_own_domain(name, domain);
            }
        }

        let can_answer = |listener: &Listener| certificate == Certificate::Issued || !listener.needs_certificate();
        if exposure.listeners.iter().any(can_answer) { Advertisers::All } else { Advertisers::None }
    }

    /// The listeners of a holder whose routes are other objects. Its exposure has only their ports.
    fn listeners_with_routes(&self, owner: &NameOwner, exposure: &Exposure) -> Option<Vec<Listener>> {
        let exposer = owner.holder.exposer().filter(|exposer| exposer.has_routes)?;
        (exposer.listeners_while_on_hold)(self.view, &owner.holder, &owner.entry.name, &exposure.tailnet_domain)
    }

    /// The site of these listeners. Any routes that are attached to them are noted, to be added last.
    fn site(&mut self, owner: &'a NameOwner, host: String, listeners: &[Listener]) -> Site {
        let site = site::build(self.view, &host, listeners);
        if let Some(routes) = listeners.first().and_then(Listener::attached_routes) {
            let name = owner.entry.name.to_string();
            self.shared_sites.push(SharedSite { name, host, holder: &owner.holder, routes: routes.clone() });
        }
        site
    }

    /// Leaves out each port of the name's site that is changing its protocol, until no replica has the old one open.
    /// A proxy exits if a port changes its protocol in a single step.
    fn hold_back_changed_ports(&mut self, name: &str) {
        let Some(site) = self.config.entries.sites.services.get_mut(name) else { return };
        let stored_site = self.stored_entries.sites.services.get(name);
        if stored_site == Some(site) {
            return;
        }

        let applied = self.applied_sites.get_or_insert_with(|| applied_sites(self.view, self.group));
        for applied_site in applied.iter().filter_map(|sites| sites.services.get(name)) {
            site.hold_back_changed_ports(applied_site);
        }
        if let Some(stored_site) = stored_site {
            site.hold_back_changed_ports(stored_site);
        }
    }

    /// For a holder that is refused or on hold: copies the name's stored entry, less what its holder no longer has open.
    /// A changed path fails, and so does a new one whose requests a wider path would get.
    fn keep_without_opening(&mut self, owner: &'a NameOwner) -> Advertisers {
        let name = owner.entry.name.to_string();
        if self.stored.api_server_name.as_ref() == Some(&name) {
            self.config.api_server_name = Some(name.clone());
        }
        let Some(exposer) = owner.holder.exposer() else { return Advertisers::Unchanged };

        let stored_site = self.stored_entries.sites.services.get(&name);
        let domain = self.tailnet_domain(stored_site);
        let listeners = (exposer.listeners_while_on_hold)(self.view, &owner.holder, &owner.entry.name, &domain);

        if let Some(open) = stored_site {
            let host = owner.entry.name.under(&domain);
            let wanted = listeners.as_ref().map(|listeners| self.site(owner, host, listeners));
            let site = match wanted {
                // Its routes are objects of their own, so the ports that are open go on following them.
                Some(wanted) if exposer.has_routes => wanted.within_ports(open),
                Some(wanted) => open.closed_to(&wanted, Changed::Fails, Added::Fails),
                // The holder cannot be decoded, or is a ProxyGroup, so nothing tells what to close.
                None => open.clone(),
            };
            self.config.entries.sites.services.insert(name.clone(), site);
            self.keep_own_domain(&name, owner);
        }

        if let Some(mut forward) = self.stored_entries.forwards.get(&name).cloned() {
            if let Some([Listener::AllPorts(service)]) = listeners.as_deref() {
                forward.keep_only(&cluster_ips(service));
            }
            if forward == Forward::default() {
                return Advertisers::None;
            }
            self.config.entries.forwards.insert(name, forward);
        }
        Advertisers::Unchanged
    }

    /// Keeps the stored own domain for as long as the holder asks for that one.
    fn keep_own_domain(&mut self, name: &str, owner: &NameOwner) {
        let Some(stored) = self.stored.entries.sites.own_domain(name) else { return };
        let resource = owner.holder.resource();
        if resource.is_none_or(|resource| tailkeeper_rules::own_domain::of(&resource, self.view) == Some(stored)) {
            self.add_own_domain(name, stored);
        }
    }

    /// The tailnet's domain, or an empty string. Until a replica has logged in again, only the stored site knows it.
    fn tailnet_domain(&self, stored_site: Option<&Site>) -> String {
        match stored_site.and_then(Site::domain) {
            Some(domain) => domain.to_owned(),
            None => tailnet_domain(self.view, self.group).unwrap_or_default(),
        }
    }
}

fn cluster_ips(service: &Service) -> Vec<IpAddr> {
    service.spec.cluster_ips.iter().filter_map(|ip| ip.parse().ok()).collect()
}

/// The serve configs that the running replicas have. One that starts begins with none.
fn applied_sites(view: &View, group: &Cached<ProxyGroup>) -> Vec<Sites> {
    let mut applied = Vec::new();
    for replica in replica_names(group) {
        let is_running = view.local::<Pod>(&replica).is_some_and(|pod| !pod.is_down());
        if is_running
            && let Some(state) = view.local::<Secret>(&replica)
            && let Some(sites) = Sites::applied(&state.data)
        {
            applied.push(sites);
        }
    }
    applied
}
