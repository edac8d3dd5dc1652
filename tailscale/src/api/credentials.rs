//! The ways to prove who we are, and reading them afresh so that rotation needs no restart.

use std::fmt;
use std::path::{Path, PathBuf};

use futures::future::BoxFuture;

use super::error::{Error, ErrorKind, quote};

/// Where the chart mounts the operator's identity token.
pub const DEFAULT_JWT_FILE: &str = "/var/run/secrets/tailscale/serviceaccount/token";

/// Produces a fresh identity token, or says why it cannot.
pub type JwtSource = Box<dyn Fn() -> BoxFuture<'static, Result<String, NoToken>> + Send + Sync>;

pub struct NoToken {
    pub why: String,
    pub is_transient: bool,
}

/// White space around any value is ignored.
pub enum Credentials {
    /// An OAuth client in two files, which are read again before each call.
    OAuthFiles {
        client_id_file: PathBuf,
        client_secret_file: PathBuf,
    },
    OAuth {
        client_id: String,
        client_secret: String,
    },
    /// Workload identity with a token that the kubelet keeps fresh.
    JwtFile {
        client_id: String,
        jwt_file: PathBuf,
    },
    /// Workload identity with a token made on demand.
    JwtSource {
        client_id: String,
        source: JwtSource,
    },
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OAuthFiles { .. } => "OAuthFiles(..)",
            Self::OAuth { .. } => "OAuth(..)",
            Self::JwtFile { .. } => "JwtFile(..)",
            Self::JwtSource { .. } => "JwtSource(..)",
        })
    }
}

/// What is traded for an access token.
#[derive(PartialEq, Eq)]
pub(super) enum Proof {
    OAuth { client_id: String, client_secret: String },
    Jwt { client_id: String, jwt: String },
}

impl Credentials {
    /// Checks that every value is there, without calling Tailscale.
    pub fn check(&self) -> Result<(), Error> {
        match self {
            Self::OAuthFiles { client_id_file, client_secret_file } => {
                oauth_files(client_id_file, client_secret_file).map(drop)
            }
            Self::OAuth { client_id, client_secret } => oauth(client_id, client_secret).map(drop),
            Self::JwtFile { client_id, jwt_file } => jwt_in_file(client_id, jwt_file).map(drop),
            Self::JwtSource { client_id, .. } => value("client ID", client_id).map(drop),
        }
    }

    /// Whether the files now hold another OAuth client than `used`. Unreadable files are no change: a valid token
    /// outlives a volume that is being swapped.
    pub(super) fn replaced(&self, used: &Proof) -> bool {
        let Self::OAuthFiles { client_id_file, client_secret_file } = self else { return false };
        oauth_files(client_id_file, client_secret_file).is_ok_and(|now| now != *used)
    }

    pub(super) async fn proof(&self) -> Result<Proof, Error> {
        match self {
            Self::OAuthFiles { client_id_file, client_secret_file } => oauth_files(client_id_file, client_secret_file),
            Self::OAuth { client_id, client_secret } => oauth(client_id, client_secret),
            Self::JwtFile { client_id, jwt_file } => jwt_in_file(client_id, jwt_file),
            Self::JwtSource { client_id, source } => {
                let client_id = value("client ID", client_id)?;
                let jwt = source().await.map_err(|NoToken { why, is_transient }| {
                    let kind = if is_transient { ErrorKind::Transient } else { ErrorKind::Other };
                    Error::new(kind, format!("cannot get an identity token for Tailscale: {}", quote(&why, &[])))
                })?;
                Ok(Proof::Jwt { client_id, jwt: value("identity token", &jwt)? })
            }
        }
    }
}

fn oauth_files(id: &Path, secret: &Path) -> Result<Proof, Error> {
    let fix = "put an OAuth client's client_id and client_secret in the Secret mounted there";
    Ok(Proof::OAuth { client_id: file("client ID", id, fix)?, client_secret: file("client secret", secret, fix)? })
}

fn oauth(id: &str, secret: &str) -> Result<Proof, Error> {
    Ok(Proof::OAuth { client_id: value("client ID", id)?, client_secret: value("client secret", secret)? })
}

fn jwt_in_file(id: &str, jwt: &Path) -> Result<Proof, Error> {
    let fix = "mount a projected ServiceAccount token there (chart value oauth.audience)";
    Ok(Proof::Jwt { client_id: value("client ID", id)?, jwt: file("identity token", jwt, fix)? })
}

fn missing(problem: String) -> Error {
    Error::new(ErrorKind::CredentialsRefused, format!("Tailscale credentials are missing: {problem}"))
}

fn clean(text: &str) -> Option<String> {
    Some(text.trim_start_matches('\u{feff}').trim().to_owned()).filter(|text| !text.is_empty())
}

fn value(what: &str, text: &str) -> Result<String, Error> {
    clean(text).ok_or_else(|| missing(format!("the {what} is empty")))
}

// The files are tiny and on tmpfs, so reading them in place is cheaper than a trip to the blocking pool.
fn file(what: &str, path: &Path, fix: &str) -> Result<String, Error> {
    let problem = |state: String| missing(format!("the {what} file {} {state}; {fix}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => problem("does not exist".to_owned()),
        _ => problem(format!("cannot be read ({error})")),
    })?;
    clean(&text).ok_or_else(|| problem("is empty".to_owned()))
}
