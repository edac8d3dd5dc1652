//! `tailkeeper status`: everything on the tailnet, judged by the aggregator's own functions. It only reads.

mod render;
mod tree;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::bail;

use super::connection::ConnectionArgs;
use super::settings::SettingsArgs;
use super::target::Target;
use crate::base::Mode;
use crate::cache::View;
use crate::ingest::{self, Coverage};
use crate::kinds;
use crate::records::installation;
use tree::Node;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Tree,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// Show only a kind or one object, such as `pg`, `proxygroup/ingress` or `ingress/shop/web`
    #[arg(value_name = "KIND[/NAMESPACE][/NAME]")]
    target: Option<Target>,
    /// Show the Ingresses, Services, Gateways and routes of one namespace. It needs rights in that namespace alone, and no Secret
    #[arg(long = "in", value_name = "NAMESPACE", value_parser = super::settings::namespace)]
    within: Option<String>,
    /// Show only what is not Ready
    #[arg(long)]
    unhealthy: bool,
    /// Exit 1 if anything is not Ready, and 2 if the cluster cannot be read
    #[arg(long, conflicts_with = "watch")]
    pub exit_code: bool,
    #[arg(long, short, value_name = "FORMAT", default_value = "tree")]
    /// The form of the output
    output: Output,
    /// Show it again whenever it changes
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
    #[command(flatten)]
    settings: SettingsArgs,
}

/// Returns whether anything is not ready.
pub async fn run(args: Args) -> anyhow::Result<bool> {
    let (settings, connection) = (args.settings.into_settings(Mode::ReadOnly), args.connection.connect().await?);
    let (target, within) = (args.target.as_ref(), args.within.as_deref());
    let coverage = within.map_or(Coverage::Survey, Coverage::Namespace);
    let cache =
        if within.is_some() { ingest::new_cache(settings, kinds::ALL) } else { connection.cache(settings).await };
    let watches = connection.load(&cache, coverage).await?;
    if within.is_none() && !cache.read(installation::is_here) {
        let namespace = &cache.settings.namespace;
        bail!(
            "no operator is in namespace {namespace}; name the operator's with -n, or see an app's with --in {namespace}"
        );
    }
    let grow = |view: &View| if within.is_some() { tree::stored(view, target) } else { tree::grow(view, target) };
    let text = |nodes: Vec<Node>, is_stream| {
        let nodes = if args.unhealthy { tree::unhealthy(nodes) } else { nodes };
        let document = serde_json::json!({ "items": nodes });
        match args.output {
            Output::Tree if nodes.is_empty() && args.unhealthy => "Nothing is unhealthy.\n".into(),
            Output::Tree => render::tree(&nodes),
            Output::Json if is_stream => format!("{document}\n"),
            Output::Json => format!("{document:#}\n"),
        }
    };
    if !args.watch {
        let nodes = cache.read(grow);
        if let Some(target) = target.filter(|target| nodes.is_empty() && target.names_one()) {
            bail!("there is no {target} on the tailnet; run `tailkeeper status` to see what there is");
        }
        let has_fault = nodes.iter().any(Node::has_fault);
        return print(&text(nodes, false)).map(|()| has_fault);
    }

    let redraws = args.output == Output::Tree && std::io::stdout().is_terminal();
    let mut shown = String::new();
    tokio::spawn(watches.run());
    loop {
        let changed = |view: &View| Some(text(grow(view), true)).filter(|text| *text != shown);
        let current = cache.until(changed).await;
        let is_next_tree = !shown.is_empty() && args.output == Output::Tree;
        let separator = if redraws {
            "\x1b[H\x1b[2J"
        } else if is_next_tree {
            "\n"
        } else {
            ""
        };
        std::io::stdout().write_all(separator.as_bytes())?;
        print(&current)?;
        shown = current;
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn print(text: &str) -> anyhow::Result<()> {
    let mut out = anstream::stdout();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}
