//! `tailkeeper plan`: what running here would change. It only reads.

mod forecast;
mod rehearsal;
mod unknown_fields;

use tailkeeper_engine::Writer;

use super::connection::ConnectionArgs;
use super::credentials::CredentialArgs;
use super::output::Output;
use super::settings::SettingsArgs;
use crate::base::Mode;
use crate::ingest::Coverage;
use crate::policy::proxy_class::NodePortRange;
use crate::reconciler::Executor;
use crate::tailnet::Clients;
use forecast::Forecast;
use rehearsal::Rehearsal;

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
    let settings = args.settings.into_settings(Mode::Reconciling);
    let own = args.credentials.client(&settings.login_url)?;
    let connection = args.connection.connect().await?;
    let cache = connection.cache(settings).await;
    connection.load(&cache, Coverage::Survey).await?;
    // Asking for the range takes an attempt at a write.
    NodePortRange(None).record(&cache);
    let mut forecast = cache.read(Forecast::of_cluster);

    let clients = Clients::new(own, connection.cluster.clone(), &cache.settings, std::sync::Arc::new(|_, _| {}));
    let writer = Writer::new(connection.cluster.in_memory(cache.engine.clone()), cache.engine.clone(), || true);
    let rehearsal =
        Rehearsal::run(&Executor::new(&cache, crate::kinds::ALL, &writer, clients, Default::default()).context).await;
    cache.read(|view| forecast.add(view, rehearsal));

    args.output.print(&forecast)?;
    Ok(forecast.has_changes())
}
