//! The client, and what all its calls share: the token, and the meaning of a refusal.

use std::fmt;
use std::sync::Arc;

use http::{Method, StatusCode};
use serde_json::Value;

use super::credentials::Credentials;
use super::error::{Error, ErrorKind, server_message};
use super::guard::{Guard, KnownDevice};
use super::scopes::{Scope, Scopes};
use super::throttle::CallPermit;
use super::token::{Token, Tokens};
use super::transport::{Call, Observation, Reply, Transport};

pub const DEFAULT_BASE_URL: &str = "https://controlplane.tailscale.com";

/// A call, with the OAuth scope that it needs.
pub(super) struct Route {
    pub call: Call,
    pub method: Method,
    pub scope: Scope,
}

impl Route {
    /// `name` is the call's label in metrics, and `action` completes "cannot …".
    pub const fn new(method: Method, name: &'static str, action: &'static str, scope: Scope) -> Self {
        Self { call: Call { name, action }, method, scope }
    }
}

/// A client for the tailnet that its credentials belong to. Clones share the token and any rate-limit pause.
#[derive(Clone)]
pub struct Client {
    pub(super) transport: Transport,
    pub(super) tokens: Arc<Tokens>,
    guard: Option<Arc<Guard>>,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("base_url", &self.base_url()).finish_non_exhaustive()
    }
}

impl Client {
    /// Makes no call; the first call logs in.
    pub fn new(base_url: &str, credentials: Credentials) -> Result<Self, Error> {
        Ok(Self { transport: Transport::new(base_url)?, tokens: Arc::new(Tokens::new(credentials)), guard: None })
    }

    /// Reports every HTTP exchange to `observer`.
    #[must_use]
    pub fn with_observer(mut self, observer: impl Fn(Observation) + Send + Sync + 'static) -> Self {
        self.transport.observer = Some(Arc::new(observer));
        self
    }

    /// Has each call fail with [`ErrorKind::WrongTailnet`], unless the credentials are for these devices' tailnet.
    #[must_use]
    pub fn only_on_tailnet_of(mut self, known_devices: impl Fn() -> Vec<KnownDevice> + Send + Sync + 'static) -> Self {
        self.guard = Some(Arc::new(Guard::new(Box::new(known_devices))));
        self
    }

    /// Checks afresh that the credentials are for the right tailnet.
    pub async fn check_tailnet(&self) -> Result<(), Error> {
        if let Some(guard) = &self.guard {
            guard.forget().await;
        }
        self.token(None).await?;
        Ok(())
    }

    /// A token for the right tailnet, other than `refused`, which the API has just turned down.
    pub(super) async fn token(&self, refused: Option<&Arc<Token>>) -> Result<Arc<Token>, Error> {
        let token = self.tokens.get(&self.transport, refused).await?;
        if let Some(guard) = &self.guard {
            guard.check(Self { guard: None, ..self.clone() }, &token).await?;
        }
        Ok(token)
    }

    /// Without a trailing slash.
    pub fn base_url(&self) -> &str {
        self.transport.base_url()
    }

    /// Logs in, and returns the scopes that came with the token. `None` if the server does not tell.
    pub async fn scopes(&self) -> Result<Option<Scopes>, Error> {
        Ok(self.tokens.get(&self.transport, None).await?.scopes.clone())
    }

    /// Logs in and waits for any rate limit, so that a deletion can follow the caller's last check without delay.
    pub async fn deletion_permit(&self) -> Result<DeletionPermit, Error> {
        let token = self.token(None).await?;
        let permit = self.transport.permit(Call { name: "", action: "delete anything" }).await?;
        Ok(DeletionPermit { client: self.clone(), token, permit })
    }

    pub(super) async fn require(&self, route: &Route, path: &[&str], body: Option<&Value>) -> Result<Reply, Error> {
        found(route, self.send(route, path, body).await?)
    }

    /// `None` is a 404, whatever its body.
    pub(super) async fn send(
        &self,
        route: &Route,
        path: &[&str],
        body: Option<&Value>,
    ) -> Result<Option<Reply>, Error> {
        self.send_with_query(route, path, &[], body).await
    }

    pub(super) async fn send_with_query(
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
            let token = self.token(refused.as_ref()).await?;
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
    pub(super) async fn delete(self, route: &Route, path: &[&str]) -> Result<(), Error> {
        let Self { client: Client { transport, tokens, .. }, token, permit } = self;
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

pub(super) fn found(route: &Route, reply: Option<Reply>) -> Result<Reply, Error> {
    reply.ok_or_else(|| Error::unexpected(route.call.action, StatusCode::NOT_FOUND, "HTTP 404: not found"))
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
            format!("cannot {action} ({said}); one cause is credentials without the scope {scope}"),
        ),
        status => Error::unexpected(action, status, &said),
    }
}
