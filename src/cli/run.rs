//! `tailkeeper run`: checks all that can be wrong at start, then hands over to the service.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use tailkeeper_certs::{Certificates, Lifetimes};
use tailkeeper_engine::{Cluster, LoadError, Watches, WriteError};
use tailkeeper_tailscale::api::Client;
use tokio::net::TcpListener;

use super::connection::{Connection, ConnectionArgs};
use super::context::writer_without_lease;
use super::credentials::{CredentialArgs, NO_CREDENTIALS};
use super::logging;
use super::settings::SettingsArgs;
use crate::apply::Step;
use crate::base::Mode;
use crate::cache::Cache;
use crate::ingest::{self, Coverage};
use crate::installation::least_privilege;
use crate::kinds;
use crate::service::{self, Controllers, Health, Service, Webhook};

/// The time between attempts to fill the cache while the API server is unavailable.
const OUTAGE_RETRY_DELAY: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Component {
    Webhook,
    Aggregator,
    Reconciler,
}

#[derive(clap::Args)]
pub struct Args {
    /// The parts to run
    #[arg(long, value_name = "PART,...", value_delimiter = ',', default_value = "webhook,aggregator,reconciler")]
    components: Vec<Component>,
    /// Where the admission webhook listens
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:10250")]
    webhook_addr: String,
    /// Where /healthz, /readyz, /metrics and /queues are served
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:8081")]
    health_addr: String,
    /// `enforce` denies invalid objects; `warn` admits them with a warning
    #[arg(long, env = "TAILKEEPER_ADMISSION_MODE", value_name = "MODE", default_value = "enforce")]
    admission_mode: tailkeeper_webhook::Mode,
    #[command(flatten)]
    certificates: CertificateArgs,
    /// How long the webhook keeps answering after SIGTERM, while the Service stops sending to this Pod
    #[arg(long, env = "TAILKEEPER_DRAIN_SECONDS", value_name = "SECONDS", default_value = "0")]
    drain_seconds: u16,
    /// About how often every object is reconciled, even if nothing has changed
    #[arg(long, env = "TAILKEEPER_RESYNC_SECONDS", value_name = "SECONDS", default_value = "1800")]
    resync_seconds: std::num::NonZeroU32,
    /// The form of log lines
    #[arg(long, env = "TAILKEEPER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    log_format: logging::Format,
    /// This replica's name in the Lease [default: a random one]
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    identity: Option<String>,
    #[command(flatten)]
    credentials: CredentialArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Args)]
#[group(skip)]
struct CertificateArgs {
    /// A certificate for the webhook that something else renews [default: one that tailkeeper issues]
    #[arg(long, env = "TAILKEEPER_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "TAILKEEPER_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// How long the webhook's self-signed CA is valid [default: 31104000, which is 360 days]
    #[arg(long, env = "TAILKEEPER_CA_LIFETIME_SECONDS", value_name = "SECONDS")]
    ca_lifetime_seconds: Option<u64>,
}

impl CertificateArgs {
    fn into_certificates(self, cluster: &Cluster, own_namespace: &str) -> anyhow::Result<Certificates> {
        if let (Some(certificate), Some(key)) = (self.tls_cert_file, self.tls_key_file) {
            return Ok(Certificates::mounted(certificate, key)?);
        }
        let mut settings = tailkeeper_certs::Settings::new(own_namespace);
        if let Some(seconds) = self.ca_lifetime_seconds {
            settings.lifetimes = Lifetimes::for_ca(Duration::from_secs(seconds));
        }
        Ok(Certificates::self_managed(cluster.client(), settings))
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    logging::start(args.settings.logging, args.log_format);
    let shutdown = service::shutdown_on_signal()?;
    let admits = args.components.contains(&Component::Webhook);
    let aggregates = args.components.contains(&Component::Aggregator);
    let reconciles = args.components.contains(&Component::Reconciler);
    let runs_controllers = aggregates || reconciles;

    // Missing credentials and ports in use are reported before any wait for the cluster.
    let mode = if reconciles { Mode::Reconciling } else { Mode::StatusOnly };
    let cache = ingest::new_cache(args.settings.into_settings(mode), kinds::ALL);
    let own_tailnet = if reconciles { Some(require_client(args.credentials, &cache)?) } else { None };
    let webhook_listener = if admits { Some(listen(&args.webhook_addr, "--webhook-addr").await?) } else { None };
    let health = start_health_server(&args.health_addr).await?;

    let connection = args.connection.connect().await?;
    let coverage = if runs_controllers { Coverage::Everything } else { Coverage::Admission };
    let Some(loaded) = shutdown.run_until_cancelled(load_with_retries(&connection, &cache, coverage)).await else {
        return Ok(());
    };
    let service = Service { cluster: connection.cluster, cache, watches: loaded?, health, shutdown };
    if reconciles {
        keep_inherited_proxies_working(&service.cluster, &service.cache).await?;
    }

    let mut webhook = None;
    if let Some(listener) = webhook_listener {
        let certificates =
            args.certificates.into_certificates(&service.cluster, &service.cache.settings.own_namespace)?;
        let drain = Duration::from_secs(args.drain_seconds.into());
        webhook = Some(Webhook { listener, certificates, mode: args.admission_mode, drain });
    }
    let mut controllers = None;
    if runs_controllers {
        let identity = args.identity.unwrap_or_else(random_identity);
        let resync = Duration::from_secs(args.resync_seconds.get().into());
        controllers = Some(Controllers { kinds: kinds::ALL, identity, aggregates, resync, own_tailnet });
    }
    service.run(webhook, controllers).await
}

fn require_client(credentials: CredentialArgs, cache: &Cache) -> anyhow::Result<Client> {
    credentials.client(&cache.settings.login_url)?.context(NO_CREDENTIALS)
}

fn random_identity() -> String {
    format!("tailkeeper-{:016x}", fastrand::u64(..))
}

async fn start_health_server(address: &str) -> anyhow::Result<Arc<Health>> {
    let listener = listen(address, "--health-addr").await?;
    let health = Arc::new(Health::default());
    tokio::spawn(health.clone().serve(listener));
    Ok(health)
}

/// Listens on the address that `flag` gave.
async fn listen(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = match address.parse::<SocketAddr>() {
        Ok(parsed) if parsed.is_ipv4() && parsed.ip().is_unspecified() => bind_dual_stack(parsed).await,
        _ => TcpListener::bind(address).await,
    };
    listener.map_err(|error| anyhow!("cannot listen on {address}: {error}. Choose a free HOST:PORT with {flag}"))
}

/// Takes `0.0.0.0` to mean both IP families where there is IPv6, since a Pod's only address may be either.
async fn bind_dual_stack(any_ipv4: SocketAddr) -> io::Result<TcpListener> {
    match TcpListener::bind(("::", any_ipv4.port())).await {
        Ok(listener) => Ok(listener),
        Err(error) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
        Err(_) => TcpListener::bind(any_ipv4).await,
    }
}

/// Fills the cache, and waits out an outage of the API server. To exit would only add the kubelet's backoff to it.
async fn load_with_retries(
    connection: &Connection,
    cache: &Cache,
    coverage: Coverage<'_>,
) -> anyhow::Result<Arc<Watches>> {
    let mut has_warned = false;
    loop {
        let outage = match connection.load(cache, coverage).await {
            Ok(watches) => return Ok(watches),
            Err(error) if is_outage(&error) => error,
            Err(error) => return Err(error),
        };
        if has_warned {
            tokio::time::sleep(OUTAGE_RETRY_DELAY).await;
        } else {
            tracing::warn!("{outage:#}; waiting");
            has_warned = true;
        }
    }
}

fn is_outage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(LoadError::Unavailable(cause)) if cause.is_transient())
}

/// Argo CD narrows the shared Role once our Pods are ready, which may be before one of them leads. So the Role that takes
/// its place is made, and the CA marked as exposed, before this replica is ready. That only adds, so it needs no Lease.
async fn keep_inherited_proxies_working(cluster: &Cluster, cache: &Cache) -> anyhow::Result<()> {
    let writer = writer_without_lease(cluster.clone(), cache);
    let mut steps = cache.read(least_privilege::grant_to_inherited)?;
    steps.extend(cache.read(least_privilege::replace_ca));
    steps.retain(|step| matches!(step, Step::Create(..) | Step::Annotate(..)));

    for step in steps {
        // Any other error says that another replica was first.
        if let Err(error @ WriteError::Failed(..)) = writer.take(step).await {
            return Err(error.into());
        }
    }
    Ok(())
}
