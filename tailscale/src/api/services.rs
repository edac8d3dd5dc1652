//! The calls on Tailscale Services.
//!
//! A 404 here has three meanings: there is no such Service, the credentials lack the scope, or the server has no
//! Tailscale Services at all.

use http::{Method, StatusCode, Uri};
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, DeletionPermit, Route};
use super::error::{Error, ErrorKind};
use super::scopes::Scope;
use super::transport::Call;
use super::types::{DeviceId, Service, or_default};

const SERVICES: &[&str] = &["tailnet", "-", "vip-services"];

const LIST_SERVICES: &Route = &Route::new(Method::GET, "list_services", "list Tailscale Services", Scope::Services);
const LIST_SERVICE_HOSTS: &Route =
    &Route::new(Method::GET, "list_service_hosts", "list a Tailscale Service's hosts", Scope::Services);
const GET_SERVICE: &Route = &Route::new(Method::GET, "get_service", "read a Tailscale Service", Scope::Services);
const PUT_SERVICE: &Route = &Route::new(Method::PUT, "put_service", "write a Tailscale Service", Scope::Services);
const DELETE_SERVICE: &Route =
    &Route::new(Method::DELETE, "delete_service", "delete a Tailscale Service", Scope::Services);

const PROBE_SERVICES: Call = Call { name: "probe_services", action: "find out whether there are Tailscale Services" };

/// Why the list of Services was answered with 404.
enum NoList {
    /// The server has no such feature, as with Headscale.
    Unsupported,
    /// The token has the scope, so the tailnet probably has no Service yet.
    NoneYet,
    /// The scope is missing, or may be.
    Denied(Error),
}

impl Client {
    /// `name` has its `svc:` prefix. `None` only if it is known that there is no such Service.
    pub async fn get_service(&self, name: &str) -> Result<Option<Service>, Error> {
        if let Some(reply) = self.send(GET_SERVICE, &[SERVICES, &[name]].concat(), None).await? {
            return reply.json(GET_SERVICE.call).map(Some);
        }
        let has_scope = self.scopes().await?.is_some_and(|scopes| scopes.can_read(Scope::Services));
        if has_scope || self.send(LIST_SERVICES, SERVICES, None).await?.is_some() {
            return Ok(None);
        }
        match self.why_no_list(GET_SERVICE).await? {
            NoList::Unsupported | NoList::NoneYet => Ok(None),
            NoList::Denied(error) => Err(error),
        }
    }

    /// Creates or replaces the Service.
    pub async fn put_service(&self, service: &Service) -> Result<(), Error> {
        let reply = self.send(PUT_SERVICE, &[SERVICES, &[&service.name]].concat(), Some(&json!(service))).await?;
        if reply.is_some() {
            return Ok(());
        }
        if self.supports_services().await? { Err(scope_missing(PUT_SERVICE)) } else { Err(unsupported()) }
    }

    /// Fails where every name looks free and none can be had: without the scope, or on a server that has no Services.
    pub async fn probe_services(&self) -> Result<(), Error> {
        if self.send(LIST_SERVICES, SERVICES, None).await?.is_some() {
            return Ok(());
        }
        match self.why_no_list(LIST_SERVICES).await? {
            NoList::Unsupported => Err(unsupported()),
            NoList::NoneYet => Ok(()),
            NoList::Denied(error) => Err(error),
        }
    }

    /// Fails if the token says that it may only read Services. A deletion with it could be answered like one that is done.
    pub async fn check_may_write_services(&self) -> Result<(), Error> {
        match self.scopes().await? {
            Some(scopes) if scopes.can_read(Scope::Services) && !scopes.can_write(Scope::Services) => {
                Err(scope_missing(PUT_SERVICE))
            }
            _ => Ok(()),
        }
    }

    /// Empty on a control server that has no Tailscale Services. On any other, a 404 is an error.
    pub async fn list_services(&self) -> Result<Vec<Service>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default, rename = "vipServices", deserialize_with = "or_default")]
            services: Vec<Service>,
        }
        if let Some(reply) = self.send(LIST_SERVICES, SERVICES, None).await? {
            return Ok(reply.json::<List>(LIST_SERVICES.call)?.services);
        }
        match self.why_no_list(LIST_SERVICES).await? {
            NoList::Unsupported => Ok(Vec::new()),
            NoList::NoneYet => {
                let said = "HTTP 404, as it may while the tailnet has none";
                Err(Error::unexpected(LIST_SERVICES.call.action, StatusCode::NOT_FOUND, said))
            }
            NoList::Denied(error) => Err(error),
        }
    }

    /// `route` is the call that an error is worded for.
    async fn why_no_list(&self, route: &Route) -> Result<NoList, Error> {
        if !self.supports_services().await? {
            return Ok(NoList::Unsupported);
        }
        Ok(match self.scopes().await? {
            Some(scopes) if scopes.can_read(Scope::Services) => NoList::NoneYet,
            Some(_) => NoList::Denied(scope_missing(route)),
            None => NoList::Denied(scope_in_doubt(route)),
        })
    }

    /// Whether the server has Tailscale Services at all. Tailscale's own does. Another is asked without a token, so that
    /// no scope plays a part: it then demands one if it knows the path, and answers 404 if not.
    async fn supports_services(&self) -> Result<bool, Error> {
        if is_run_by_tailscale(self.base_url()) {
            return Ok(true);
        }
        let request = self.transport.request(PROBE_SERVICES, Method::GET, SERVICES, &[])?;
        match self.transport.send(PROBE_SERVICES, request).await?.status {
            StatusCode::NOT_FOUND => Ok(false),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::OK => Ok(true),
            status => Err(Error::unexpected(PROBE_SERVICES.action, status, &format!("HTTP {}", status.as_u16()))),
        }
    }

    /// The devices that advertise the Service. The API's description has this call only under `services`.
    pub async fn list_service_hosts(&self, name: &str) -> Result<Vec<ServiceHost>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default, deserialize_with = "or_default")]
            hosts: Vec<ServiceHost>,
        }
        let reply = self.require(LIST_SERVICE_HOSTS, &["tailnet", "-", "services", name, "devices"], None).await?;
        Ok(reply.json::<List>(LIST_SERVICE_HOSTS.call)?.hosts)
    }
}

impl DeletionPermit {
    /// Succeeds when the Service is already gone.
    pub async fn delete_service(self, name: &str) -> Result<(), Error> {
        self.delete(DELETE_SERVICE, &[SERVICES, &[name]].concat()).await
    }
}

pub(super) fn is_run_by_tailscale(base_url: &str) -> bool {
    base_url.parse::<Uri>().is_ok_and(|url| url.host().is_some_and(|host| host.ends_with(".tailscale.com")))
}

fn scope_missing(route: &Route) -> Error {
    let Route { call: Call { action, .. }, scope, .. } = route;
    let fix = "add it with write access in the admin console, or use credentials that have it";
    Error::new(ErrorKind::ScopeMissing, format!("cannot {action}: the credentials lack the scope {scope}; {fix}"))
}

fn scope_in_doubt(route: &Route) -> Error {
    let Route { call: Call { action, .. }, scope, .. } = route;
    let message = format!(
        "cannot {action} (HTTP 404); add the scope {scope} to the credentials or, if they have it, make the tailnet's \
         first Tailscale Service in the admin console"
    );
    Error::new(ErrorKind::ScopeInDoubt, message)
}

fn unsupported() -> Error {
    Error::new(
        ErrorKind::Other,
        "the control server has no Tailscale Services (HTTP 404), which ingress and kube-apiserver ProxyGroups need; \
         on an Ingress or Service, remove the annotation tailscale.com/proxy-group",
    )
}

/// A device that advertises a Tailscale Service.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServiceHost {
    /// The API's description has this name for it, and the service is reported to send the next.
    #[serde(rename = "stableNodeID")]
    stable_node_id: Option<String>,
    node_id: Option<String>,
    #[serde(deserialize_with = "or_default")]
    approval_level: String,
    /// The API's description calls it text, and names only the value `ready`.
    configured: serde_json::Value,
}

impl ServiceHost {
    pub fn id(&self) -> Option<DeviceId> {
        DeviceId::parse(self.node_id.as_ref().or(self.stable_node_id.as_ref())?)
    }

    /// Whether the server finds fault with what the device serves. Not if it says nothing of that.
    pub fn is_misconfigured(&self) -> bool {
        self.configured.as_str().is_some_and(|status| !status.is_empty() && status != "ready")
    }

    pub fn is_approved(&self) -> Option<bool> {
        match self.approval_level.as_str() {
            "not-approved" => Some(false),
            level => level.starts_with("approved").then_some(true),
        }
    }
}
