//! The calls on Tailscale Services.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, DeletionPermit, Route};
use super::error::{Error, ErrorKind};
use super::scopes::Scope;
use super::types::{DeviceId, Service, or_default};

const SERVICES: &[&str] = &["tailnet", "-", "vip-services"];

const LIST_SERVICES: &Route = &Route::new(Method::GET, "list_services", "list Tailscale Services", Scope::Services);
const LIST_SERVICE_HOSTS: &Route =
    &Route::new(Method::GET, "list_service_hosts", "list a Tailscale Service's hosts", Scope::Services);
const GET_SERVICE: &Route = &Route::new(Method::GET, "get_service", "read a Tailscale Service", Scope::Services);
const PUT_SERVICE: &Route = &Route::new(Method::PUT, "put_service", "write a Tailscale Service", Scope::Services);
const DELETE_SERVICE: &Route =
    &Route::new(Method::DELETE, "delete_service", "delete a Tailscale Service", Scope::Services);

impl Client {
    /// `name` has its `svc:` prefix.
    pub async fn get_service(&self, name: &str) -> Result<Option<Service>, Error> {
        let reply = self.send(GET_SERVICE, &[SERVICES, &[name]].concat(), None).await?;
        reply.map(|reply| reply.json(GET_SERVICE.call)).transpose()
    }

    /// Creates or replaces the Service.
    pub async fn put_service(&self, service: &Service) -> Result<(), Error> {
        let reply = self.send(PUT_SERVICE, &[SERVICES, &[&service.name]].concat(), Some(&json!(service))).await?;
        reply.map(drop).ok_or_else(no_services)
    }

    /// Fails on a control server that has no Tailscale Services, where every name looks free.
    pub async fn probe_services(&self) -> Result<(), Error> {
        self.send(LIST_SERVICES, SERVICES, None).await?.map(drop).ok_or_else(no_services)
    }

    /// Empty on a control server that has no Tailscale Services.
    pub async fn list_services(&self) -> Result<Vec<Service>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default, rename = "vipServices", deserialize_with = "or_default")]
            services: Vec<Service>,
        }
        let Some(reply) = self.send(LIST_SERVICES, SERVICES, None).await? else { return Ok(Vec::new()) };
        Ok(reply.json::<List>(LIST_SERVICES.call)?.services)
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

fn no_services() -> Error {
    Error::new(
        ErrorKind::Other,
        "the control server has no Tailscale Services (HTTP 404), which ingress and API server groups need; on an Ingress \
         or Service, remove the annotation tailscale.com/proxy-group",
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
}

impl ServiceHost {
    pub fn id(&self) -> Option<DeviceId> {
        DeviceId::parse(self.node_id.as_ref().or(self.stable_node_id.as_ref())?)
    }

    pub fn is_approved(&self) -> Option<bool> {
        match self.approval_level.as_str() {
            "not-approved" => Some(false),
            level => level.starts_with("approved").then_some(true),
        }
    }
}
