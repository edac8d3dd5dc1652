//! wrk, as a load generator that is not ours. It checks only the status of each reply.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tailkeeper_sandbox::Sandbox;

use crate::load::{Review, Server};

/// Times are in microseconds.
#[derive(Deserialize)]
pub struct Round {
    requests: f64,
    duration: f64,
    errors: u64,
    p99: f64,
}

pub fn run(
    binary: &Path,
    sandbox: &Sandbox,
    server: &Server,
    reviews: &[Review],
    connections: usize,
    span: Duration,
) -> Result<Round> {
    let mut command = sandbox.command(binary);
    command.args([
        "--threads=1",
        &format!("--connections={connections}"),
        &format!("--duration={}s", span.as_secs().max(1)),
    ]);
    command.arg("--script").arg(sandbox.write_file("wrk.lua", include_str!("wrk.lua"))?);
    command.args([&format!("https://{}{}", server.addr, server.path), "--"]);
    for (index, review) in reviews.iter().enumerate() {
        command.arg(sandbox.write_file(&format!("review-{index}.json"), review.body.to_string())?);
    }
    let output = command.output()?;
    ensure!(output.status.success(), "wrk failed: {}", output.stderr.escape_ascii());
    let round: Round = serde_json::from_str(String::from_utf8(output.stdout)?.lines().last().unwrap_or_default())?;
    ensure!(round.errors == 0, "wrk had {} errors", round.errors);
    Ok(round)
}

pub fn rate(rounds: &[Round]) -> f64 {
    1e6 * rounds.iter().map(|it| it.requests).sum::<f64>() / rounds.iter().map(|it| it.duration).sum::<f64>()
}

/// The mean of the rounds', in milliseconds.
pub fn p99(rounds: &[Round]) -> f64 {
    rounds.iter().map(|it| it.p99).sum::<f64>() / rounds.len() as f64 / 1e3
}
