//! `tailkeeper filter-headers`: a container of the API server proxy. Inherited Pod templates call it with these flags.

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;

use super::logging::{self, Format, Level};
use crate::service::{self, header_filter};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_name = "IP:PORT")]
    listen: SocketAddr,
    #[arg(long, value_name = "IP:PORT")]
    to: SocketAddr,
}

pub async fn run(Args { listen, to }: Args) -> anyhow::Result<()> {
    logging::start(Level::Info, Format::Text);
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let shutdown = service::shutdown_on_signal()?;
    shutdown.run_until_cancelled(header_filter::serve(listener, to)).await;
    Ok(())
}
