//! `tailkeeper run`: checks all that can be wrong at start, then hands over to the service.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tailkeeper_certs::{Certificates, Lifetimes};
use tailkeeper_engine::{Cluster, LoadError, Watches, WriteError, Writer};
use tokio::net::TcpListener;

use super::connection::{Connection, ConnectionArgs};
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
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:8081")]
    health_addr: String,
    /// `enforce` denies faults; `warn` only reports them
    #[arg(long, env = "TAILKEEPER_ADMISSION_MODE", value_name = "MODE", default_value = "enforce")]
    admission_mode: tailkeeper_webhook::Mode,
    /// A serving certificate that something else renews [default: make our own]
    #[arg(long, env = "TAILKEEPER_TLS_CERT_FILE", value_name = "FILE", requires = "tls_key_file")]
    tls_cert_file: Option<PathBuf>,
    /// The key of that certificate
    #[arg(long, env = "TAILKEEPER_TLS_KEY_FILE", value_name = "FILE", requires = "tls_cert_file")]
    tls_key_file: Option<PathBuf>,
    /// How long our own CA lasts
    #[arg(long, env = "TAILKEEPER_CA_LIFETIME_SECONDS", value_name = "SECONDS")]
    ca_lifetime_seconds: Option<u64>,
    /// How long to go on admitting after SIGTERM, while the Service stops sending to this Pod
    #[arg(long, env = "TAILKEEPER_DRAIN_SECONDS", value_name = "SECONDS", default_value = "0")]
    drain_seconds: u16,
    /// About how often everything is planned again, although nothing has changed
    #[arg(long, env = "TAILKEEPER_RESYNC_SECONDS", value_name = "SECONDS", default_value = "1800")]
    resync_seconds: std::num::NonZeroU32,
    #[arg(long, env = "TAILKEEPER_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    /// The form of log lines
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

pub async fn run(args: Args) -> anyhow::Result<()> {
    logging::start(args.settings.logging, args.log_format);
    let shutdown = service::on_signal()?;
    let [admits, aggregates, reconciles] =
        [Component::Webhook, Component::Aggregator, Component::Reconciler].map(|part| args.components.contains(&part));
    let cache = ingest::new_cache(
        args.settings.into_settings(if reconciles { Mode::Reconciling } else { Mode::StatusOnly }),
        kinds::ALL,
    );
    let tailnet =
        reconciles.then(|| args.credentials.client(&cache.settings.login_url)?.context(NO_CREDENTIALS)).transpose()?;
    let webhook_listener = if admits { Some(listen(&args.webhook_addr, "--webhook-addr").await?) } else { None };
    let health = Arc::new(Health::default());
    tokio::spawn(health.clone().serve(listen(&args.health_addr, "--health-addr").await?));

    let connection = args.connection.connect().await?;
    let coverage = if aggregates || reconciles { Coverage::Everything } else { Coverage::Admission };
    let Some(watches) = shutdown.run_until_cancelled(load(&connection, &cache, coverage)).await.transpose()? else {
        return Ok(());
    };

    if reconciles {
        keep_inherited_proxies_working(&connection.cluster, &cache).await?;
    }

    let webhook = match webhook_listener {
        Some(listener) => Some(Webhook {
            listener,
            certificates: match args.tls_cert_file.zip(args.tls_key_file) {
                Some((certificate, key)) => Certificates::mounted(certificate, key)?,
                None => own_certificates(&connection.cluster, &cache.settings.own_namespace, args.ca_lifetime_seconds),
            },
            mode: args.admission_mode,
            drain: Duration::from_secs(args.drain_seconds.into()),
        }),
        None => None,
    };
    let identity = args.identity.unwrap_or_else(|| format!("tailkeeper-{:016x}", fastrand::u64(..)));
    let resync = Duration::from_secs(args.resync_seconds.get().into());
    let controllers =
        (aggregates || reconciles).then_some(Controllers { kinds: kinds::ALL, identity, aggregates, resync, tailnet });
    Service { cluster: connection.cluster, cache, watches, health, shutdown }.run(webhook, controllers).await
}

/// Argo CD narrows the shared Role once our Pods are ready, which may be before one of them leads. So the Role that takes
/// its place is made, and the CA marked as exposed, before this replica is ready. That only adds, so it needs no Lease.
async fn keep_inherited_proxies_working(cluster: &Cluster, cache: &Cache) -> anyhow::Result<()> {
    let writer = Writer::new(cluster.clone(), cache.engine.clone(), || true);
    let mut steps = cache.read(least_privilege::grant_to_inherited)?;
    steps.extend(cache.read(least_privilege::replace_ca));
    for step in steps {
        if !matches!(step, Step::Create(..) | Step::Annotate(..)) {
            continue;
        }
        // Any other error says that another replica was first.
        if let Err(error @ WriteError::Failed(..)) = writer.take(step).await {
            return Err(error.into());
        }
    }
    Ok(())
}

/// Waits out an outage. To exit would only add the kubelet's back-off to it.
async fn load(connection: &Connection, cache: &Cache, coverage: Coverage<'_>) -> anyhow::Result<Arc<Watches>> {
    let is_outage =
        |error: &anyhow::Error| matches!(error.downcast_ref(), Some(LoadError::Unavailable(why)) if why.is_transient());
    let mut has_warned = false;
    loop {
        match connection.load(cache, coverage).await {
            Err(error) if is_outage(&error) && !std::mem::replace(&mut has_warned, true) => {
                tracing::warn!("{error:#}; waiting")
            }
            Err(error) if is_outage(&error) => tokio::time::sleep(Duration::from_secs(2)).await,
            loaded => return loaded,
        }
    }
}

fn own_certificates(cluster: &Cluster, namespace: &str, ca_seconds: Option<u64>) -> Certificates {
    let mut settings = tailkeeper_certs::Settings::new(namespace);
    if let Some(seconds) = ca_seconds {
        settings.lifetimes = Lifetimes::for_ca(Duration::from_secs(seconds));
    }
    Certificates::self_managed(cluster.client(), settings)
}

async fn listen(address: &str, flag: &str) -> anyhow::Result<TcpListener> {
    let listener = match address.parse::<SocketAddr>() {
        // Both families where there is IPv6, since a Pod's only address may be either.
        Ok(any) if any.ip().is_unspecified() && any.is_ipv4() => match TcpListener::bind(("::", any.port())).await {
            Err(error) if error.kind() != std::io::ErrorKind::AddrInUse => TcpListener::bind(any).await,
            bound => bound,
        },
        _ => TcpListener::bind(address).await,
    };
    listener
        .map_err(|error| anyhow::anyhow!("cannot listen on {address}: {error}. Choose a free HOST:PORT with {flag}"))
}
