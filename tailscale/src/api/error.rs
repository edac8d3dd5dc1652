//! Failures of API calls, worded so that they can go straight into a condition or an Event.

use std::time::Duration;

use http::StatusCode;
use serde::Deserialize;

const MAX_QUOTED_CHARS: usize = 300;

/// What a caller can do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The credentials are missing, or Tailscale does not accept them.
    CredentialsRefused,
    /// The credentials are valid but lack the scope for this call.
    ScopeMissing,
    /// Either that scope is missing or the tailnet has no Tailscale Services yet, and nothing tells which.
    ScopeInDoubt,
    /// A device has the name, so no Tailscale Service has it or can have it.
    NameOfDevice,
    /// The credentials may not assign one of the tags.
    TagNotPermitted,
    /// The credentials are for another tailnet than the proxies are on. The call was not made.
    WrongTailnet,
    /// Tailscale asked for a pause.
    RateLimited {
        wait: Duration,
    },
    /// A network fault or a server error. The call may or may not have taken effect.
    Transient,
    Other,
}

/// A failed call. Its text is short, the same on every retry, and free of secrets.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// How long Tailscale asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.kind {
            ErrorKind::RateLimited { wait } => Some(wait),
            _ => None,
        }
    }

    /// Whether the same call may succeed later with nothing changed.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Transient | ErrorKind::RateLimited { .. })
    }

    pub(super) fn rate_limited(action: &str, wait: Duration) -> Self {
        Self::new(ErrorKind::RateLimited { wait }, format!("cannot {action}: the Tailscale API asked us to slow down"))
    }

    pub(super) fn network(action: &str, base_url: &str, error: &reqwest::Error) -> Self {
        let cause = if error.is_timeout() {
            "no answer in time".to_owned()
        } else if error.is_connect() {
            let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
            chain.last().map(|root| quote(&root.to_string(), &[])).unwrap_or_default()
        } else {
            "the connection broke".to_owned()
        };
        Self::new(ErrorKind::Transient, format!("cannot {action}: the Tailscale API at {base_url} failed: {cause}"))
    }

    /// An answer whose status means the same for every call. `said` comes from [`server_message`].
    pub(super) fn unexpected(action: &str, status: StatusCode, said: &str) -> Self {
        let code = status.as_u16();
        // 501 is how Tailscale says that a device belongs to another tailnet, which time does not cure.
        if (status.is_server_error() && code != 501) || status == StatusCode::REQUEST_TIMEOUT {
            // Bodies of server errors tend to differ on each try, so they are left out.
            Self::new(ErrorKind::Transient, format!("cannot {action}: the Tailscale API failed with HTTP {code}"))
        } else if status.is_redirection() {
            let fix = "set the login server to the address that it redirects to";
            Self::new(ErrorKind::Other, format!("cannot {action}: the Tailscale API redirects (HTTP {code}); {fix}"))
        } else if matches!(status, StatusCode::BAD_REQUEST | StatusCode::CONFLICT) && said.contains("not a service") {
            Self::new(ErrorKind::NameOfDevice, format!("cannot {action}: a machine has its name ({said})"))
        } else {
            Self::new(ErrorKind::Other, format!("cannot {action}: the Tailscale API answered {said}"))
        }
    }
}

/// `HTTP 400: what the server said`, or the status alone when the body is not an API error.
pub(super) fn server_message(status: StatusCode, body: &[u8], secrets: &[&str]) -> String {
    #[derive(Deserialize)]
    struct Body {
        message: Option<String>,
        error_description: Option<String>,
        error: Option<String>,
    }
    let text = serde_json::from_slice::<Body>(body).ok().and_then(|b| b.message.or(b.error_description).or(b.error));
    match text.map(|text| quote(&text, secrets)).filter(|text| !text.is_empty()) {
        Some(text) => format!("HTTP {}: {text}", status.as_u16()),
        None => format!("HTTP {}", status.as_u16()),
    }
}

/// Whether the text holds a key or client secret of Tailscale's or Headscale's.
pub fn has_key(text: &str) -> bool {
    text.contains("tskey-") || text.contains("hskey-")
}

/// Makes another party's text safe to repeat: one bounded line without secrets or request ids.
pub(super) fn quote(text: &str, secrets: &[&str]) -> String {
    const REDACTED: &str = "[redacted]";
    let known = secrets.iter().filter(|secret| !secret.is_empty());
    let text = known.fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
    let words: Vec<&str> = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty() && !word.contains("REQ-"))
        .map(|word| if has_key(word) || word.contains("eyJ") { REDACTED } else { word })
        .collect();
    let mut line = words.join(" ");
    if let Some((cut, _)) = line.char_indices().nth(MAX_QUOTED_CHARS) {
        line.replace_range(cut.., "…");
    }
    line
}
