//! `tailkeeper status`: everything on the tailnet, judged by the aggregator's own functions. It only reads.

mod advisories;
mod gather;
mod operator;
mod render;
mod tree;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{anyhow, bail};
use serde::de::IgnoredAny;
use serde_json::json;
use tailkeeper_engine::LoadError;
use tokio::sync::watch;

use super::connection::Connection;
use super::installed::{Installed, InstalledArgs};
use super::output::ignore_closed_pipe;
use super::setting_values::{SETTINGS_HELP, show_settings};
use super::settings::parse_namespace;
use super::target::Target;
use crate::base::Mode;
use crate::cache::{Cache, View};
use crate::ingest::Coverage;
use crate::records::installation;
use operator::Operator;
use tree::Node;

/// With `--watch`, changes that come within this time of the last output are shown together.
const DEBOUNCE: Duration = Duration::from_millis(200);

/// With `--watch`, how often it is asked again whether an operator runs.
const OPERATOR_CHECK_INTERVAL: Duration = Duration::from_secs(5);

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Tree,
    Json,
}

#[derive(clap::Args)]
#[command(mut_args(show_settings(&["ingress-class"])), after_help = SETTINGS_HELP)]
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
    /// Exit 1 if anything is not Ready or no operator runs, and 2 if the cluster cannot be read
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

/// Returns whether anything is not ready, or no operator runs.
pub async fn run(args: Args) -> anyhow::Result<bool> {
    let installed = args.installed.connect(Mode::ReadOnly).await?;
    let connection = &installed.connection;
    let cache = installed.new_cache();
    let coverage = args.within.as_deref().map_or(Coverage::Survey, Coverage::Namespace);
    let load = async { connection.load(&cache, coverage).await.map_err(suggest_one_namespace) };
    let (watches, operator) = tokio::try_join!(load, async { Ok(Operator::find(&installed).await) })?;
    if let Some(namespace) = &args.within {
        require_namespace(connection, namespace).await?;
    }
    if args.within.is_none() && !cache.read(installation::is_installed) {
        let namespace = &cache.settings.namespace;
        bail!(
            "no operator is in namespace {namespace}; name the proxies' namespace with -n, or see its apps with \
             --in {namespace}"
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
        let (sender, operator) = watch::channel(operator);
        tokio::spawn(follow_operator(installed, sender));
        return printer.print_on_every_change(&cache, operator).await;
    }
    printer.print_once(&cache, &operator)
}

/// An app's team lacks the operator's rights, and does not need them.
fn suggest_one_namespace(error: anyhow::Error) -> anyhow::Error {
    let Some(LoadError::Forbidden(kinds)) = error.downcast_ref() else { return error };
    let some: Vec<&str> = kinds.iter().take(3).map(String::as_str).collect();
    anyhow!(
        "this user or ServiceAccount may not list all that the operator does, such as {}. To see the apps of one \
         namespace, run `tailkeeper status --in NAMESPACE`",
        some.join(", ")
    )
}

/// A list in a namespace that does not exist is merely empty. Whoever may not read the Namespace goes on.
async fn require_namespace(connection: &Connection, namespace: &str) -> anyhow::Result<()> {
    if let Ok(None) = connection.get::<IgnoredAny>(&format!("/api/v1/namespaces/{namespace}")).await {
        bail!("there is no namespace {namespace}; `kubectl get namespaces` lists those that there are");
    }
    Ok(())
}

async fn follow_operator(mut installed: Installed, sender: watch::Sender<Operator>) {
    loop {
        tokio::time::sleep(OPERATOR_CHECK_INTERVAL).await;
        installed.read_deployment_again().await;
        sender.send_replace(Operator::find(&installed).await);
    }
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
    /// Returns whether anything is not ready, or no operator runs.
    fn print_once(&self, cache: &Cache, operator: &Operator) -> anyhow::Result<bool> {
        let nodes = cache.read(|view| self.gather(view));
        if let Some(target) = &self.target
            && target.has_name()
            && nodes.is_empty()
        {
            bail!("there is no {target} on the tailnet; run `tailkeeper status` to see what there is");
        }
        let has_fault = operator.is_down() || nodes.iter().any(Node::has_fault);
        ignore_closed_pipe(print(&self.format(nodes, operator)))?;
        Ok(has_fault)
    }

    /// Goes on until the output cannot be written.
    async fn print_on_every_change(
        &self,
        cache: &Cache,
        mut operator: watch::Receiver<Operator>,
    ) -> anyhow::Result<bool> {
        let redraws = self.output == Output::Tree && std::io::stdout().is_terminal();
        let mut shown = String::new();
        loop {
            let current = operator.borrow_and_update().clone();
            let text = tokio::select! {
                text = cache.until(|view| self.text_if_changed(view, &current, &shown)) => text,
                Ok(_) = operator.wait_for(|latest| *latest != current) => continue,
            };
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

    fn text_if_changed(&self, view: &View, operator: &Operator, shown: &str) -> Option<String> {
        let text = self.format(self.gather(view), operator);
        if text == shown { None } else { Some(text) }
    }

    fn gather(&self, view: &View) -> Vec<Node> {
        if self.is_one_namespace {
            gather::from_stored_status(view, self.target.as_ref())
        } else {
            gather::from_cluster(view, self.target.as_ref())
        }
    }

    fn format(&self, mut nodes: Vec<Node>, operator: &Operator) -> String {
        if self.only_unhealthy {
            nodes = tree::only_unhealthy(nodes);
        }
        if operator.is_down() {
            tree::mark_stale(&mut nodes);
        }
        match self.output {
            Output::Tree => render::banner(operator) + &self.draw(&nodes, operator),
            // A stream has one document a line.
            Output::Json if self.is_watching => format!("{}\n", json!({ "operator": operator, "items": nodes })),
            Output::Json => format!("{:#}\n", json!({ "operator": operator, "items": nodes })),
        }
    }

    fn draw(&self, nodes: &[Node], operator: &Operator) -> String {
        if !nodes.is_empty() || !self.only_unhealthy {
            return render::tree(nodes);
        }
        if operator.is_down() {
            "Nothing else is known to be unhealthy.\n".into()
        } else {
            "Nothing is unhealthy.\n".into()
        }
    }
}

/// Prints with colours only where they are wanted.
fn print(text: &str) -> std::io::Result<()> {
    let mut out = anstream::stdout();
    out.write_all(text.as_bytes())?;
    out.flush()
}
