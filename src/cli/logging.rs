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

/// Installs the process's logger.
pub fn start(level: Level, format: Format) {
    let level = match level {
        Level::Info => LevelFilter::INFO,
        Level::Debug => LevelFilter::DEBUG,
    };
    // Libraries stay quiet even at debug level: they log request bodies, and we report their errors ourselves.
    let only_ours = Targets::new().with_target("tailkeeper", level);
    let logger = tracing_subscriber::registry().with(only_ours);

    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let has_colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    match format {
        Format::Text => logger.with(lines.with_ansi(has_colour)).init(),
        Format::Json => logger.with(lines.json().flatten_event(true)).init(),
    }
}
