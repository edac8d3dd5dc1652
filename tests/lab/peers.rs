//! What a host's `tailscale status` says of a peer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tailkeeper_sandbox::{
    lab::{Host, run},
    patience,
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The status of the peer with this hostname, or null.
pub fn peer(host: &Host, hostname: &str) -> Result<Value> {
    let status: Value = serde_json::from_str(&run(host.command("tailscale").args(["status", "--json"]))?)?;
    let peers = status["Peer"].as_object().context("the status lists no peers")?;
    Ok(peers.values().find(|peer| peer["HostName"] == hostname).cloned().unwrap_or_default())
}

/// Waits until the peer's status passes `test`. `goal` completes the words "waited for the peer to".
pub fn wait_for_peer(host: &Host, hostname: &str, goal: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
    let deadline = Instant::now() + patience();
    loop {
        let status = peer(host, hostname)?;
        if test(&status) {
            return Ok(status);
        }
        ensure!(Instant::now() < deadline, "{} waited for {hostname} to {goal}. Last seen: {status}", host.name);
        std::thread::sleep(POLL_INTERVAL);
    }
}
