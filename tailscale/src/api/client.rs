//! The API calls.

use std::fmt;
use std::sync::Arc;

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::credentials::Credentials;
use super::error::{Error, ErrorKind, server_message};
use super::listing::{ListedDevice, ServiceHost};
use super::throttle::CallPermit;
use super::token::{Token, Tokens};
use super::transport::{Call, Observation, Reply, Transport, unusable_answer};
use super::types::{Device, DeviceId, KeyId, KeyInfo, MachineKey, MintedKey, Service, key_description, or_default};

pub const DEFAULT_BASE_URL: &str = "https://controlplane.tailscale.com";

const KEYS: &[&str] = &["tailnet", "-", "keys"];
const DEVICES: &[&str] = &["tailnet", "-", "devices"];
const SERVICES: &[&str] = &["tailnet", "-", "vip-services"];

/// A call, with the OAuth scope that it needs.
struct Route {
    call: Call,
    method: Method,
    scope: &'static str,
}

macro_rules! routes {
    ($($route:ident: $method:ident, $name:literal, $action:literal, $scope:literal;)*) => {
        $(const $route: &Route =
            &Route { call: Call { name: $name, action: $action }, method: Method::$method, scope: $scope };)*
    };
}

routes! {
    CREATE_KEY: POST, "create_key", "create an auth key", "auth_keys";
    LIST_KEYS: GET, "list_keys", "list auth keys", "auth_keys";
    REVOKE_KEY: DELETE, "revoke_key", "revoke an auth key", "auth_keys";
    GET_DEVICE: GET, "get_device", "read a device", "devices:core";
    LIST_DEVICES: GET, "list_devices", "list devices", "devices:core";
    SET_DEVICE_TAGS: POST, "set_device_tags", "set a device's tags", "devices:core";
    SET_DEVICE_NAME: POST, "set_device_name", "rename a device", "devices:core";
    DELETE_DEVICE: DELETE, "delete_device", "delete a device", "devices:core";
    LIST_SERVICES: GET, "list_services", "list Tailscale Services", "services";
    LIST_SERVICE_HOSTS: GET, "list_service_hosts", "list a Tailscale Service's hosts", "services";
    GET_SERVICE: GET, "get_service", "read a Tailscale Service", "services";
    PUT_SERVICE: PUT, "put_service", "write a Tailscale Service", "services";
    DELETE_SERVICE: DELETE, "delete_service", "delete a Tailscale Service", "services";
}

/// A client for the tailnet that its credentials belong to. Clones share the token and any rate-limit pause.
#[derive(Clone)]
pub struct Client {
    pub(super) transport: Transport,
    tokens: Arc<Tokens>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("base_url", &self.base_url()).finish_non_exhaustive()
    }
}

impl Client {
    /// Makes no call; the first call logs in.
    pub fn new(base_url: &str, credentials: Credentials) -> Result<Self, Error> {
        Ok(Self { transport: Transport::new(base_url)?, tokens: Arc::new(Tokens::new(credentials)) })
    }

    /// Reports every HTTP exchange to `observer`.
    #[must_use]
    pub fn with_observer(mut self, observer: impl Fn(Observation) + Send + Sync + 'static) -> Self {
        self.transport.observer = Some(Arc::new(observer));
        self
    }

    /// Without a trailing slash.
    pub fn base_url(&self) -> &str {
        self.transport.base_url()
    }

    /// Mints a single-use, pre-authorised key, described by [`key_description`] of `description`. After a
    /// [`ErrorKind::Transient`] error the key may exist: the call is never repeated on a guess.
    pub async fn create_key(&self, tags: &[String], description: &str) -> Result<MintedKey, Error> {
        let create = json!({ "reusable": false, "ephemeral": false, "tags": tags, "preauthorized": true });
        let body = json!({
            "capabilities": { "devices": { "create": create } },
            "expirySeconds": 0,
            "description": key_description(description),
        });
        let minted: MintedKey = self.require(CREATE_KEY, KEYS, Some(&body)).await?.json(CREATE_KEY.call)?;
        if minted.key.expose().is_empty() { Err(unusable_answer(CREATE_KEY.call)) } else { Ok(minted) }
    }

    pub async fn list_keys(&self) -> Result<Vec<KeyInfo>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default, deserialize_with = "or_default")]
            keys: Vec<KeyInfo>,
        }
        // Otherwise an OAuth token is shown OAuth clients, and no auth key.
        let reply = self.send_with_query(LIST_KEYS, KEYS, &[("all", "true")], None).await?;
        Ok(found(LIST_KEYS, reply)?.json::<List>(LIST_KEYS.call)?.keys)
    }

    /// Succeeds when the key is already gone.
    pub async fn revoke_key(&self, id: &KeyId) -> Result<(), Error> {
        self.send(REVOKE_KEY, &[KEYS, &[id.as_str()]].concat(), None).await.map(drop)
    }

    pub async fn get_device(&self, id: &DeviceId) -> Result<Option<Device>, Error> {
        let reply = self.send(GET_DEVICE, &["device", id.as_str()], None).await?;
        reply.map(|reply| reply.json(GET_DEVICE.call)).transpose()
    }

    /// Reads one device in the form that [`Self::list_devices`] gives, which says how it is doing.
    pub async fn get_listed_device(&self, id: &DeviceId) -> Result<Option<ListedDevice>, Error> {
        let reply = self.send(GET_DEVICE, &["device", id.as_str()], None).await?;
        reply.map(|reply| reply.json(GET_DEVICE.call)).transpose()
    }

    /// The devices that logged in with this key. It reads the whole tailnet's list.
    pub async fn find_devices(&self, machine: &MachineKey) -> Result<Vec<DeviceId>, Error> {
        let devices = self.list_devices().await?;
        Ok(devices.iter().filter(|it| it.machine_key == machine.as_str()).filter_map(ListedDevice::id).collect())
    }

    /// Every device, with its routes. An answer that has no list fails, as it must not pass for an empty tailnet.
    pub async fn list_devices(&self) -> Result<Vec<ListedDevice>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(deserialize_with = "or_default")]
            devices: Vec<ListedDevice>,
        }
        let reply = self.send_with_query(LIST_DEVICES, DEVICES, &[("fields", "all")], None).await?;
        let List { devices } = found(LIST_DEVICES, reply)?.json(LIST_DEVICES.call)?;
        let has_ids = devices.is_empty() || devices.iter().any(|device| device.id().is_some());
        if has_ids { Ok(devices) } else { Err(unusable_answer(LIST_DEVICES.call)) }
    }

    pub async fn set_device_tags(&self, id: &DeviceId, tags: &[String]) -> Result<(), Error> {
        self.require(SET_DEVICE_TAGS, &["device", id.as_str(), "tags"], Some(&json!({ "tags": tags }))).await.map(drop)
    }

    /// Has the device's name follow its hostname again. Headscale cannot, and is given the name itself.
    pub async fn reset_device_name(&self, id: &DeviceId, hostname: &str) -> Result<(), Error> {
        let (path, reset, named) =
            (["device", id.as_str(), "name"], json!({ "name": "" }), json!({ "name": hostname }));
        match self.require(SET_DEVICE_NAME, &path, Some(&reset)).await {
            Err(error) if error.kind() == ErrorKind::Other => self.require(SET_DEVICE_NAME, &path, Some(&named)).await,
            reply => reply,
        }
        .map(drop)
    }

    /// Logs in and waits for any rate limit, so that a deletion can follow the caller's last check without delay.
    pub async fn deletion_permit(&self) -> Result<DeletionPermit, Error> {
        let token = self.tokens.get(&self.transport, None).await?;
        let permit = self.transport.permit(Call { name: "", action: "delete anything" }).await?;
        Ok(DeletionPermit { client: self.clone(), token, permit })
    }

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

    /// Checks that the credentials work and can read devices and keys. The error names every lasting fault, and is
    /// transient only when there is none. Services are left out, as only some tailnets need that scope.
    pub async fn probe(&self) -> Result<(), Error> {
        self.tokens.get(&self.transport, None).await?;
        // The filter matches next to nothing, which spares us the list of every device.
        let no_devices = [("hostname", "tailkeeper-probe")];
        let results = futures::future::join(
            self.send_with_query(LIST_DEVICES, DEVICES, &no_devices, None),
            self.send(LIST_KEYS, KEYS, None),
        )
        .await;
        let (passing, lasting): (Vec<Error>, Vec<Error>) = [(LIST_DEVICES, results.0), (LIST_KEYS, results.1)]
            .into_iter()
            .filter_map(|(route, result)| result.and_then(|reply| found(route, reply)).err())
            .partition(Error::is_transient);
        let Some(first) = lasting.first() else { return passing.into_iter().next().map_or(Ok(()), Err) };
        let mut messages: Vec<String> = lasting.iter().map(Error::to_string).collect();
        messages.dedup();
        Err(Error::new(first.kind(), messages.join(". ")))
    }

    async fn require(&self, route: &Route, path: &[&str], body: Option<&Value>) -> Result<Reply, Error> {
        found(route, self.send(route, path, body).await?)
    }

    /// `None` is a 404, whatever its body.
    async fn send(&self, route: &Route, path: &[&str], body: Option<&Value>) -> Result<Option<Reply>, Error> {
        self.send_with_query(route, path, &[], body).await
    }

    async fn send_with_query(
        &self,
        route: &Route,
        path: &[&str],
        query: &[(&str, &str)],
        body: Option<&Value>,
    ) -> Result<Option<Reply>, Error> {
        let mut refused: Option<Arc<Token>> = None;
        loop {
            let mut request = self.transport.request(route.call, route.method.clone(), path, query)?;
            if let Some(body) = body {
                request = request.json(body);
            }
            let token = self.tokens.get(&self.transport, refused.as_ref()).await?;
            let reply = self.transport.send(route.call, request.bearer_auth(&token.bearer)).await?;
            match reply.status {
                StatusCode::UNAUTHORIZED if refused.is_none() => refused = Some(token),
                StatusCode::NOT_FOUND => return Ok(None),
                status if status.is_success() => return Ok(Some(reply)),
                _ => return Err(refusal(route, &reply, &token)),
            }
        }
    }
}

/// The permission to make one deletion, at once. The call is never retried, since the caller's checks may be stale by then.
pub struct DeletionPermit {
    client: Client,
    token: Arc<Token>,
    permit: CallPermit,
}

impl DeletionPermit {
    /// Succeeds when the device is already gone.
    pub async fn delete_device(self, id: &DeviceId) -> Result<(), Error> {
        self.delete(DELETE_DEVICE, &["device", id.as_str()]).await
    }

    /// Succeeds when the Service is already gone.
    pub async fn delete_service(self, name: &str) -> Result<(), Error> {
        self.delete(DELETE_SERVICE, &[SERVICES, &[name]].concat()).await
    }

    async fn delete(self, route: &Route, path: &[&str]) -> Result<(), Error> {
        let Self { client: Client { transport, tokens }, token, permit } = self;
        let request = transport.request(route.call, route.method.clone(), path, &[])?.bearer_auth(&token.bearer);
        let reply = transport.send_once(route.call, request, permit).await?;
        match reply.status {
            status if status.is_success() || status == StatusCode::NOT_FOUND => Ok(()),
            StatusCode::UNAUTHORIZED => {
                tokens.get(&transport, Some(&token)).await?;
                Err(Error::new(ErrorKind::Transient, format!("cannot {}: the token was refused", route.call.action)))
            }
            _ => Err(refusal(route, &reply, &token)),
        }
    }
}

fn found(route: &Route, reply: Option<Reply>) -> Result<Reply, Error> {
    reply.ok_or_else(|| Error::unexpected(route.call.action, StatusCode::NOT_FOUND, "HTTP 404: not found"))
}

fn no_services() -> Error {
    Error::new(
        ErrorKind::Other,
        "the control server has no Tailscale Services (HTTP 404), which ingress and API server groups need; on an Ingress \
         or Service, remove the annotation tailscale.com/proxy-group",
    )
}

fn refusal(route: &Route, reply: &Reply, token: &Token) -> Error {
    let Route { call: Call { action, .. }, scope, .. } = route;
    let said = server_message(reply.status, &reply.body, &[&token.bearer]);
    let tailscale = said.contains("tags") && (said.contains("not permitted") || said.contains("invalid"));
    let headscale = said.contains("may not assign tag") || said.contains("is not defined in policy");
    let about_tags = tailscale || headscale;
    match reply.status {
        StatusCode::UNAUTHORIZED => Error::new(
            ErrorKind::CredentialsRefused,
            format!("Tailscale refused the credentials ({said}); check that they have not been revoked"),
        ),
        StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN if about_tags => Error::new(
            ErrorKind::TagNotPermitted,
            format!(
                "cannot {action} ({said}); in tagOwners of the tailnet policy, let the operator's tag own these tags"
            ),
        ),
        StatusCode::FORBIDDEN => Error::new(
            ErrorKind::ScopeMissing,
            format!("cannot {action} ({said}); give the Tailscale credentials the scope {scope}"),
        ),
        status => Error::unexpected(action, status, &said),
    }
}
