//! `tailkeeper status`: everything on the tailnet, judged by the aggregator's own functions. It only reads.

mod gather;
mod render;
mod tree;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::bail;
use serde_json::json;

use super::installed::InstalledArgs;
use super::settings::parse_namespace;
use super::target::Target;
use crate::base::Mode;
use crate::cache::{Cache, View};
use crate::ingest::Coverage;
use crate::records::installation;
use tree::Node;

/// With `--watch`, changes that come within this time of the last output are shown together.
const DEBOUNCE: Duration = Duration::from_millis(200);

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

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
    #[arg(long = "in", value_name = "NAMESPACE", value_parser = parse_namespace)]
    within: Option<String>,
    /// Show only what is not Ready
    #[arg(long)]
    unhealthy: bool,
    /// Exit 1 if anything is not Ready, and 2 if the cluster cannot be read
    #[arg(long, conflicts_with = "watch")]
    pub exit_code: bool,
    /// The form of the output
    #[arg(long, short, value_name = "FORMAT", default_value = "tree")]
    output: Output,
    /// Show it again whenever it changes
    #[arg(long, short)]
    watch: bool,
    #[command(flatten)]
    installed: InstalledArgs,
}

/// Returns whether anything is not ready.
pub async fn run(args: Args) -> anyhow::Result<bool> {
    let installed = args.installed.connect(Mode::ReadOnly).await?;
    let connection = &installed.connection;
    let cache = installed.new_cache();
    let coverage = args.within.as_deref().map_or(Coverage::Survey, Coverage::Namespace);
    let watches = connection.load(&cache, coverage).await?;
    if args.within.is_none() && !cache.read(installation::is_installed) {
        let namespace = &cache.settings.namespace;
        bail!(
            "no operator is in namespace {namespace}; name the operator's with -n, or see an app's with --in {namespace}"
        );
    }

    let printer = Printer {
        target: args.target,
        is_one_namespace: args.within.is_some(),
        only_unhealthy: args.unhealthy,
        output: args.output,
        is_watching: args.watch,
    };
    if args.watch {
        tokio::spawn(watches.run());
        return printer.print_on_every_change(&cache).await;
    }
    printer.print_once(&cache)
}

/// What to show, and in which form.
struct Printer {
    target: Option<Target>,
    /// Whether the cache holds only an app's namespace, and so too little to work out any status.
    is_one_namespace: bool,
    only_unhealthy: bool,
    output: Output,
    is_watching: bool,
}

impl Printer {
    /// Returns whether anything is not ready.
    fn print_once(&self, cache: &Cache) -> anyhow::Result<bool> {
        let nodes = cache.read(|view| self.gather(view));
        if let Some(target) = &self.target
            && target.has_name()
            && nodes.is_empty()
        {
            bail!("there is no {target} on the tailnet; run `tailkeeper status` to see what there is");
        }
        let has_fault = nodes.iter().any(Node::has_fault);
        print(&self.format(nodes))?;
        Ok(has_fault)
    }

    /// Goes on until the output cannot be written.
    async fn print_on_every_change(&self, cache: &Cache) -> anyhow::Result<bool> {
        let redraws = self.output == Output::Tree && std::io::stdout().is_terminal();
        let mut shown = String::new();
        loop {
            let text = cache.until(|view| self.text_if_changed(view, &shown)).await;
            if redraws {
                // Not through `print`, which strips escape codes when colours are off.
                std::io::stdout().write_all(CLEAR_SCREEN.as_bytes())?;
            } else if self.output == Output::Tree && !shown.is_empty() {
                writeln!(std::io::stdout())?;
            }
            print(&text)?;
            shown = text;
            tokio::time::sleep(DEBOUNCE).await;
        }
    }

    fn text_if_changed(&self, view: &View, shown: &str) -> Option<String> {
        let text = self.format(self.gather(view));
        if text == shown { None } else { Some(text) }
    }

    fn gather(&self, view: &View) -> Vec<Node> {
        if self.is_one_namespace {
            gather::from_stored_status(view, self.target.as_ref())
        } else {
            gather::from_cluster(view, self.target.as_ref())
        }
    }

    fn format(&self, mut nodes: Vec<Node>) -> String {
        if self.only_unhealthy {
            nodes = tree::only_unhealthy(nodes);
        }
        match self.output {
            Output::Tree if nodes.is_empty() && self.only_unhealthy => "Nothing is unhealthy.\n".into(),
            Output::Tree => render::tree(&nodes),
            // A stream has one document a line.
            Output::Json if self.is_watching => format!("{}\n", json!({ "items": nodes })),
            Output::Json => format!("{:#}\n", json!({ "items": nodes })),
        }
    }
}

/// Prints with colours only where they are wanted.
fn print(text: &str) -> std::io::Result<()> {
    let mut out = anstream::stdout();
    out.write_all(text.as_bytes())?;
    out.flush()
}
