//! The access token: fetched by one caller at a time and shared by all.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use serde::Deserialize;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

use super::credentials::{Credentials, Proof};
use super::error::{Error, ErrorKind, server_message};
use super::scopes::Scopes;
use super::transport::{Call, Transport, unusable_answer};

const CALL: Call = Call { name: "token", action: "log in to Tailscale" };
/// Longer than any call takes, so that a token cannot lapse in flight.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);
const MAX_LIFETIME_SECONDS: u64 = 3600;

pub(super) struct Token {
    pub bearer: String,
    pub scopes: Option<Scopes>,
    renew_at: Instant,
    proof: Proof,
}

impl Token {
    /// The ID of the OAuth client or federated identity that it was issued to.
    pub fn client_id(&self) -> &str {
        let (Proof::OAuth { client_id, .. } | Proof::Jwt { client_id, .. }) = &self.proof;
        client_id
    }
}

enum State {
    Empty,
    Held(Arc<Token>),
    Failed { error: Error, at: Instant },
}

pub(super) struct Tokens {
    credentials: Credentials,
    state: Mutex<State>,
}

impl Tokens {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, state: Mutex::new(State::Empty) }
    }

    /// A usable token other than `refused`, which the API has just turned down.
    pub async fn get(&self, transport: &Transport, refused: Option<&Arc<Token>>) -> Result<Arc<Token>, Error> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &*state {
            State::Held(token)
                if Instant::now() < token.renew_at
                    && !refused.is_some_and(|refused| Arc::ptr_eq(refused, token))
                    && !self.credentials.replaced(&token.proof) =>
            {
                return Ok(token.clone());
            }
            // Callers who queued behind a failing attempt share its result; else their deadlines would add up.
            State::Failed { error, at } if *at > asked => return Err(error.clone()),
            _ => {}
        }
        let fetched = self.fetch(transport).await.map(Arc::new);
        *state = match &fetched {
            Ok(token) => State::Held(token.clone()),
            Err(error) => State::Failed { error: error.clone(), at: Instant::now() },
        };
        fetched
    }

    async fn fetch(&self, transport: &Transport) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: String,
            expires_in: Option<u64>,
            scope: Option<String>,
        }

        let proof = timeout(transport.deadline, self.credentials.proof()).await.map_err(|_| {
            Error::new(ErrorKind::Transient, "cannot get an identity token for Tailscale: no answer in time")
        })??;
        let (route, form, secret, fix) = match &proof {
            Proof::OAuth { client_id, client_secret } => (
                "token",
                vec![("grant_type", "client_credentials"), ("client_id", client_id), ("client_secret", client_secret)],
                client_secret,
                "check the OAuth client's ID and secret, and that it has not been revoked",
            ),
            Proof::Jwt { client_id, jwt } => (
                "token-exchange",
                vec![("client_id", client_id.as_str()), ("jwt", jwt)],
                jwt,
                "check the federated identity's client ID, issuer, audience and subject (the ServiceAccount)",
            ),
        };
        let started = Instant::now();
        let reply =
            transport.send(CALL, transport.request(CALL, Method::POST, &["oauth", route], &[])?.form(&form)).await?;
        if !reply.status.is_success() {
            let said = server_message(reply.status, &reply.body, &[secret]);
            return Err(match reply.status {
                StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Error::new(
                    ErrorKind::CredentialsRefused,
                    format!("Tailscale refused the credentials ({said}); {fix}"),
                ),
                status => Error::unexpected(CALL.action, status, &said),
            });
        }
        let grant: Grant = reply.json(CALL)?;
        if grant.access_token.is_empty() || !grant.access_token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(unusable_answer(CALL));
        }
        let seconds = grant.expires_in.filter(|seconds| *seconds > 0).unwrap_or(MAX_LIFETIME_SECONDS);
        let lifetime = Duration::from_secs(seconds.min(MAX_LIFETIME_SECONDS));
        Ok(Token {
            bearer: grant.access_token,
            scopes: grant.scope.as_deref().and_then(Scopes::parse),
            renew_at: started + lifetime - EXPIRY_MARGIN.min(lifetime / 2),
            proof,
        })
    }
}
