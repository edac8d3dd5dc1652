//! Logs go to standard error, and only when something happens.

use std::io::IsTerminal;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Level {
    Info,
    #[value(alias = "dev")]
    Debug,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn start(level: Level, format: Format) {
    // Libraries stay quiet even at debug level: they log request bodies, and we report their errors ourselves.
    let ours = if level == Level::Debug { LevelFilter::DEBUG } else { LevelFilter::INFO };
    let logger = tracing_subscriber::registry().with(Targets::new().with_target("tailkeeper", ours));
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match format {
        Format::Text => logger.with(lines.with_ansi(has_colour)).init(),
        Format::Json => logger.with(lines.json().flatten_event(true)).init(),
    }
}
