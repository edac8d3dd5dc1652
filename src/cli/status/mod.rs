//! `tailkeeper status`: everything on the tailnet, judged by the aggregator's own functions. It only reads.

mod render;
mod tree;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::bail;

use super::connection::ConnectionArgs;
use super::settings::SettingsArgs;
use crate::kinds;
use crate::model::*;
use tree::{Node, Target};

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

pub async fn run(args: Args) -> anyhow::Result<()> {
    let cache = Cache::new(args.settings.into_settings(Mode::ReadOnly), kinds::ALL);
    let watches = args.connection.connect().await?.load(&cache, Coverage::Survey).await?;
    let target = args.target.as_ref();
    if !args.watch {
        let nodes = cache.read(|view| tree::grow(view, target));
        if let Some(target) = target.filter(|target| nodes.is_empty() && target.names_one()) {
            bail!("there is no {target} on the tailnet; run `tailkeeper status` to see what there is");
        }
        return print(&text(&nodes, args.output, false));
    }

    let redraws = args.output == Output::Tree && std::io::stdout().is_terminal();
    let mut shown = String::new();
    tokio::spawn(watches.run());
    loop {
        let changed =
            |view: &View| Some(text(&tree::grow(view, target), args.output, true)).filter(|text| *text != shown);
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

fn text(nodes: &[Node], output: Output, is_stream: bool) -> String {
    let document = serde_json::json!({ "items": nodes });
    match output {
        Output::Tree => render::tree(nodes),
        Output::Json if is_stream => format!("{document}\n"),
        Output::Json => format!("{document:#}\n"),
    }
}

fn print(text: &str) -> anyhow::Result<()> {
    let mut out = anstream::stdout();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}
