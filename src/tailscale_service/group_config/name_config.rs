//! What a group's next config has for one name. It is worked out again only when something about that name changes.

use std::net::IpAddr;
use std::sync::Arc;

use tailkeeper_api::{ProxyGroup, Service};
use tailkeeper_engine::{Cached, Object};
use tailkeeper_rules::Lookup;
use tailkeeper_tailscale::proxy::ingress::{Forward, Sites};
use tailkeeper_tailscale::proxy::serve::{Added, Changed, Site};

use super::advertisers::Advertisers;
use crate::base::listener::AttachedRoutes;
use crate::base::{Listener, ServiceName};
use crate::cache::{ObjectExt, Pod, Secret, View};
use crate::group::certificates::Sources;
use crate::group::health::tailnet_domain;
use crate::group::{replica_names, userspace};
use crate::policy::tenancy;
use crate::records::devices;
use crate::records::registration::Registration;
use crate::tailscale_service::backends::has_ready_backend;
use crate::tailscale_service::certificate::Certificate;
use crate::tailscale_service::claim::ClaimResult;
use crate::tailscale_service::entries::Entry;
use crate::tailscale_service::registry::{self, NameOwner};
use crate::tailscale_service::{Exposure, own_domain, site, stored_config};

pub struct NameConfig {
    /// With `svc:`.
    pub name: String,
    pub holder: Arc<Object>,
    /// `None` if the stored entry stays. A Gateway's has only its ports, so it is always there.
    pub entry: Option<Box<Entry>>,
    /// Whether the stored entry's handlers come from routes.
    pub has_routes: bool,
    /// The routes that are yet to be added to its site.
    pub shared_site: Option<Box<SharedSite>>,
    pub advertisers: Advertisers,
    /// Whether a kube-apiserver group gets a certificate for it.
    pub is_api_server: bool,
}

/// A name whose site has its ports, and has yet to get the handlers of its routes.
pub struct SharedSite {
    pub name: String,
    /// The name's MagicDNS name.
    pub host: String,
    pub holder: Arc<Object>,
    pub routes: Arc<dyn AttachedRoutes>,
}

impl NameConfig {
    /// `None` unless the name's owner is on this group, and may be served.
    pub fn of(view: &View, group: &Arc<str>, name: ServiceName) -> Option<Arc<Self>> {
        let kept = view.memo((group.clone(), name), |(group, name)| Self::work_out(view, group, name).map(Arc::new));
        Option::clone(&kept)
    }

    fn work_out(view: &View, group: &str, name: &ServiceName) -> Option<Self> {
        let group = view.spec::<ProxyGroup>(group)?;
        let owner = registry::owner(view, name, &devices::tailnet_of(&group.object))?;
        if owner.entry.group != group.name() {
            return None;
        }

        let name = name.to_string();
        let mut stored = stored_config::entry(view, &group, &name);
        // A holder that cannot be decoded keeps the handlers that it has.
        let has_routes =
            owner.holder.exposer().is_some_and(|exposer| exposer.has_routes) && owner.holder.decoded.is_ok();
        if has_routes && let Some(site) = &mut stored.site {
            site.clear_handlers();
        }
        let mut builder = Builder {
            view,
            group: &group,
            owner: &owner,
            was_api_server: stored_config::api_server_name(view, &group).as_ref() == Some(&name),
            stored: &stored,
            entry: Entry::default(),
            shared_site: None,
            is_api_server: false,
        };
        let advertisers = match Treatment::of(view, &owner, &stored, builder.was_api_server) {
            Treatment::Drop => return None,
            Treatment::KeepWithoutOpening => builder.keep_without_opening(),
            Treatment::Update { exposure, addresses } => builder.update(exposure, &addresses),
        };

        let Builder { mut entry, shared_site, is_api_server, .. } = builder;
        if let Some(site) = &mut entry.site {
            site::close_if_forgeable(view, group.name(), site);
        }
        let entry = if has_routes || entry != stored { Some(Box::new(entry)) } else { None };
        Some(Self { name, holder: owner.holder, entry, has_routes, shared_site, advertisers, is_api_server })
    }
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
    fn of(view: &View, owner: &'a NameOwner, stored: &Entry, was_api_server: bool) -> Self {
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
        let is_in_config = stored.site.is_some() || stored.forward.is_some() || was_api_server;
        if !is_in_config || tenancy::violation(view, &owner.holder).is_some() {
            return Self::KeepWithoutOpening;
        }
        let addresses = match &stored.forward {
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

/// Fills in one name's entry. Each method that does so returns the replicas that are to advertise the name.
struct Builder<'a> {
    view: &'a View<'a>,
    group: &'a Cached<ProxyGroup>,
    owner: &'a NameOwner,
    /// A Gateway's has only its ports.
    stored: &'a Entry,
    was_api_server: bool,
    entry: Entry,
    shared_site: Option<Box<SharedSite>>,
    is_api_server: bool,
}

impl Builder<'_> {
    /// Serves a claimed name as its owner asks for it.
    fn update(&mut self, exposure: &Exposure, addresses: &[IpAddr]) -> Advertisers {
        let advertisers = match &exposure.listeners[..] {
            [Listener::AllPorts(service)] if userspace::forwards_by_tcp(self.view, self.group) => {
                self.forward_by_tcp(exposure, service)
            }
            [Listener::AllPorts(service)] => self.forward(service, addresses),
            _ => self.serve(exposure),
        };
        self.hold_back_changed_ports();
        advertisers
    }

    /// Forwards the name's addresses to the Service's cluster IPs.
    fn forward(&mut self, service: &Service, addresses: &[IpAddr]) -> Advertisers {
        let forward = Forward::new(addresses, &cluster_ips(service));
        if forward == Forward::default() {
            return Advertisers::None;
        }
        self.entry.forward = Some(forward.clone());
        if has_ready_backend(self.view, &service.metadata.namespace, &service.metadata.name) {
            Advertisers::OnceInstalled(Box::new(forward))
        } else {
            Advertisers::None
        }
    }

    /// Forwards each TCP port of the Service to its cluster IP.
    fn forward_by_tcp(&mut self, exposure: &Exposure, service: &Service) -> Advertisers {
        self.entry.site = Some(site::build(self.view, &exposure.domain(), &exposure.listeners));
        if has_ready_backend(self.view, &service.metadata.namespace, &service.metadata.name) {
            Advertisers::All
        } else {
            Advertisers::None
        }
    }

    /// Lists the domain in the config, once there is a certificate for it.
    fn add_own_domain(&mut self, domain: &str) {
        if own_domain::can_be_served(self.view, self.group, &Sources::of(self.view, self.group), domain) {
            self.entry.own_domain = Some(domain.into());
        }
    }

    /// Serves the exposure's listeners, once the group has somewhere to store any certificate that they need.
    fn serve(&mut self, exposure: &Exposure) -> Advertisers {
        let certificate = Certificate::of(self.view, exposure);
        if certificate == Certificate::Unprepared && exposure.needs_certificate() {
            return self.keep_without_opening();
        }

        if let [Listener::ApiServer] = &exposure.listeners[..] {
            self.is_api_server = true;
        } else {
            let with_routes = self.listeners_with_routes(exposure);
            self.entry.site = Some(self.site(exposure.domain(), with_routes.as_deref().unwrap_or(&exposure.listeners)));
            if let Some(domain) = own_domain::needing_certificate(exposure) {
                self.add_own_domain(domain);
            }
        }

        let can_answer = |listener: &Listener| certificate == Certificate::Issued || !listener.needs_certificate();
        if exposure.listeners.iter().any(can_answer) { Advertisers::All } else { Advertisers::None }
    }

    /// The listeners of a holder whose routes are other objects. Its exposure has only their ports.
    fn listeners_with_routes(&self, exposure: &Exposure) -> Option<Vec<Listener>> {
        let NameOwner { holder, entry, .. } = self.owner;
        let exposer = holder.exposer().filter(|exposer| exposer.has_routes)?;
        (exposer.listeners_while_on_hold)(self.view, holder, &entry.name, &exposure.tailnet_domain)
    }

    /// The site of these listeners. Any routes that are attached to them are noted, to be added last.
    fn site(&mut self, host: String, listeners: &[Listener]) -> Site {
        let site = site::build(self.view, &host, listeners);
        if let Some(routes) = listeners.first().and_then(Listener::attached_routes) {
            let (name, holder) = (self.owner.entry.name.to_string(), self.owner.holder.clone());
            self.shared_site = Some(Box::new(SharedSite { name, host, holder, routes: routes.clone() }));
        }
        site
    }

    /// Leaves out each port of the site that is changing its protocol, until no replica has the old one open.
    /// A proxy exits if a port changes its protocol in a single step.
    fn hold_back_changed_ports(&mut self) {
        // The replicas' state is read only for a site that changes, so that it wakes no other.
        if self.entry.site == self.stored.site {
            return;
        }
        let Some(site) = &mut self.entry.site else { return };

        let name = self.owner.entry.name.to_string();
        for replica in replica_names(self.group) {
            if let Some(applied_site) = applied_ports(self.view, replica).services.get(&name) {
                site.hold_back_changed_ports(applied_site);
            }
        }
        if let Some(stored_site) = &self.stored.site {
            site.hold_back_changed_ports(stored_site);
        }
    }

    /// For a holder that is refused or on hold: copies the name's stored entry, less what its holder no longer has open.
    /// A changed path fails, and so does a new one whose requests a wider path would get.
    fn keep_without_opening(&mut self) -> Advertisers {
        let NameOwner { holder, entry, .. } = self.owner;
        self.is_api_server = self.was_api_server;
        let Some(exposer) = holder.exposer() else { return Advertisers::Unchanged };

        let domain = self.tailnet_domain();
        let listeners = (exposer.listeners_while_on_hold)(self.view, holder, &entry.name, &domain);

        if let Some(open) = &self.stored.site {
            let wanted = listeners.as_ref().map(|listeners| self.site(entry.name.under(&domain), listeners));
            self.entry.site = Some(match wanted {
                // Its routes are objects of their own, so the ports that are open go on following them.
                Some(wanted) if exposer.has_routes => wanted.within_ports(open),
                Some(wanted) => open.closed_to(&wanted, Changed::Fails, Added::Fails),
                // The holder cannot be decoded, or is a ProxyGroup, so nothing tells what to close.
                None => open.clone(),
            });
            self.keep_own_domain();
        }

        if let Some(mut forward) = self.stored.forward.clone() {
            if let Some([Listener::AllPorts(service)]) = listeners.as_deref() {
                forward.keep_only(&cluster_ips(service));
            }
            if forward == Forward::default() {
                return Advertisers::None;
            }
            self.entry.forward = Some(forward);
        }
        Advertisers::Unchanged
    }

    /// Keeps the stored own domain for as long as the holder asks for that one.
    fn keep_own_domain(&mut self) {
        let Some(stored) = self.stored.own_domain.as_deref() else { return };
        let resource = self.owner.holder.resource();
        if resource.is_none_or(|resource| tailkeeper_rules::own_domain::of(&resource, self.view) == Some(stored)) {
            self.add_own_domain(stored);
        }
    }

    /// The tailnet's domain, or an empty string. Until a replica has logged in again, only the stored site knows it.
    fn tailnet_domain(&self) -> String {
        match self.stored.site.as_ref().and_then(Site::domain) {
            Some(domain) => domain.to_owned(),
            None => tailnet_domain(self.view, self.group).unwrap_or_default(),
        }
    }
}

fn cluster_ips(service: &Service) -> Vec<IpAddr> {
    service.spec.cluster_ips.iter().filter_map(|ip| ip.parse().ok()).collect()
}

/// The ports that a running replica has open. One that starts begins with none.
fn applied_ports(view: &View, replica: String) -> Arc<Sites> {
    view.memo(replica, |replica| {
        let is_running = view.local::<Pod>(replica).is_some_and(|pod| !pod.is_down());
        let state = if is_running { view.local::<Secret>(replica) } else { None };
        state.and_then(|state| Sites::applied_ports(&state.data)).unwrap_or_default()
    })
}
