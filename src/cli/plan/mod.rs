//! `tailkeeper plan`: what running here would change. It only reads.

mod forecast;
mod rehearsal;

use std::io::Write;
use std::sync::Arc;

use super::connection::ConnectionArgs;
use super::run::CredentialArgs;
use super::settings::SettingsArgs;
use crate::cache::{Cache, Coverage};
use crate::cluster::Name;
use crate::metrics::Metrics;
use crate::reconciler::{Executor, proxy_class};
use crate::settings::Vantage;
use crate::tailnets::Clients;
use crate::writer::Writer;
use forecast::Forecast;
use rehearsal::Rehearsal;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Output,
    #[command(flatten)]
    credentials: CredentialArgs,
    #[command(flatten)]
    settings: SettingsArgs,
    #[command(flatten)]
    connection: ConnectionArgs,
}

/// Returns whether anything would change.
pub async fn run(args: Args) -> anyhow::Result<bool> {
    let cache = Cache::new(args.settings.into_settings(Vantage::Reconciling));
    let own = args.credentials.client(&cache.settings.login_url)?;
    let connection = args.connection.connect().await?;
    connection.load(&cache, Coverage::Survey).await?;
    proxy_class::assume_any_node_port(&cache);
    let mut forecast = cache.read(Forecast::of_cluster);

    let (account, metrics) =
        (Name::new(&cache.settings.namespace, &cache.settings.service_account), Arc::new(Metrics::default()));
    let clients = Clients::new(own, connection.cluster.clone(), account, metrics.clone());
    let writer = Writer::new(connection.cluster, cache.clone(), || true);
    let rehearsal = Rehearsal::run(&Executor::new(Arc::new(writer), Arc::new(clients), metrics)).await;
    cache.read(|view| forecast.add(view, rehearsal));

    let text =
        if args.output == Output::Json { format!("{:#}\n", serde_json::json!(forecast)) } else { forecast.to_string() };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(forecast.has_changes())
}
