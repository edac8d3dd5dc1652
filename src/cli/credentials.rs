//! The flags that give the credentials of the operator's own tailnet.

use std::path::PathBuf;

use anyhow::{Context, bail};
use tailkeeper_tailscale::api::{Client, Credentials, DEFAULT_JWT_FILE};

pub const NO_CREDENTIALS: &str = "no Tailscale credentials. Set CLIENT_ID_FILE and CLIENT_SECRET_FILE for an OAuth client, or \
                                  CLIENT_ID for workload identity; `--components webhook` needs none";

#[derive(clap::Args)]
#[command(next_help_heading = "Tailscale credentials")]
pub struct CredentialArgs {
    /// The file that holds the OAuth client's ID
    #[arg(long, env = "CLIENT_ID_FILE", value_name = "FILE")]
    client_id_file: Option<PathBuf>,
    /// The file that holds the OAuth client's secret
    #[arg(long, env = "CLIENT_SECRET_FILE", value_name = "FILE")]
    client_secret_file: Option<PathBuf>,
    /// Log in with workload identity, as this client
    #[arg(long, env = "CLIENT_ID", value_name = "ID")]
    client_id: Option<String>,
    /// The file that holds the identity token for --client-id
    #[arg(long, env = "TAILKEEPER_IDENTITY_TOKEN_FILE", value_name = "FILE", default_value = DEFAULT_JWT_FILE)]
    identity_token_file: PathBuf,
}

impl CredentialArgs {
    /// The API client of the operator's own tailnet, or `None` if no credentials are given at all.
    pub fn client(self, login_url: &str) -> anyhow::Result<Option<Client>> {
        let credentials = match (self.client_id, self.client_id_file, self.client_secret_file) {
            (Some(client_id), ..) => Credentials::JwtFile { client_id, jwt_file: self.identity_token_file },
            (None, Some(client_id_file), Some(client_secret_file)) => {
                Credentials::OAuthFiles { client_id_file, client_secret_file }
            }
            (None, None, None) => return Ok(None),
            _ => bail!(NO_CREDENTIALS),
        };
        credentials.check()?;
        let client = Client::new(login_url, credentials).context("OPERATOR_LOGIN_SERVER")?;
        Ok(Some(client))
    }
}
