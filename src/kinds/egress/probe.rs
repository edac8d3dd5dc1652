//! Asks `/healthz` through each front until the Pod in question answers. Rounds run in the background, not in a pass.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use http::{HeaderMap, StatusCode};
use tailkeeper_engine::{Backoff, Fact};

use super::route::AddressType;
use crate::apply::{Impact, Pass, Step, effect};
use crate::base::{Problem, problem};

const TIMEOUT: Duration = Duration::from_secs(3);
const CONCURRENT_PROBES: usize = 32;
/// The delay after a round in which a probe failed. It doubles for each round in a row in which none passed.
const BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(5) };
/// A failure is reported after so many rounds in a row in which no probe passed.
const FAILURE_THRESHOLD: u32 = 3;

/// What the probes of one Pod have found so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeState {
    pub pod_uid: String,
    /// The UIDs of the fronts through which it has answered.
    pub passed: HashSet<String>,
    /// Whether a round is running, or backing off.
    pub is_running: bool,
    /// Set once rounds have stopped making progress.
    pub failure: Option<String>,
    /// Whether every probe of the last round passed.
    pub last_round_passed: bool,
    rounds_without_progress: u32,
}

impl Fact for ProbeState {
    /// The Pod's name.
    type Key = String;
}

/// Where one front answers health checks.
#[derive(Clone)]
pub struct HealthCheck {
    pub front_uid: String,
    pub url: String,
}

/// One probe of a Pod through each front that it has yet to answer through.
pub struct Round {
    pub pod: String,
    pub pod_uid: String,
    pub ip: IpAddr,
    /// How many requests a probe may send. A front picks any of its Pods, so one miss means little.
    pub attempts: u32,
    pub checks: Vec<HealthCheck>,
    /// What earlier rounds found.
    pub before: Arc<ProbeState>,
}

impl Round {
    /// The step that starts the round. Its result arrives as the Pod's [`ProbeState`].
    pub fn step(self) -> Step {
        let description =
            format!("probe Pod {} through {} egress Services, to open its readiness gate", self.pod, self.checks.len());
        effect(Impact::Write, description, async move |pass| {
            let client = client(pass.cache.settings.probe_proxy.as_ref())?;
            let before = ProbeState::clone(&self.before);
            pass.set_fact(&self.pod, ProbeState { pod_uid: self.pod_uid.clone(), is_running: true, ..before });
            tokio::spawn(self.run(pass, client));
            Ok(())
        })
    }

    async fn run(self, pass: Pass, client: reqwest::Client) {
        let state = self.probe_all(&client).await;
        if !state.last_round_passed {
            // Storing the state wakes the pass that starts the next round, so the backoff comes first.
            tokio::time::sleep(BACKOFF.delay(state.rounds_without_progress)).await;
        }

        // The Pod may have been replaced since.
        let current = pass.cache.read(|view| view.fact::<ProbeState>(&self.pod));
        if current.is_some_and(|current| current.pod_uid == self.pod_uid) {
            pass.set_fact(&self.pod, state);
        }
    }

    async fn probe_all(&self, client: &reqwest::Client) -> ProbeState {
        let probes = futures::stream::iter(self.checks.clone()).map(|check| self.probe(client, check));
        let results: Vec<_> = probes.buffered(CONCURRENT_PROBES).collect().await;

        let mut passed = self.before.passed.clone();
        let mut failures = Vec::new();
        for result in results {
            match result {
                Ok(check) => {
                    passed.insert(check.front_uid);
                }
                Err(failure) => failures.push(failure),
            }
        }

        let has_progressed = passed.len() > self.before.passed.len();
        let rounds_without_progress = if has_progressed { 0 } else { self.before.rounds_without_progress + 1 };
        let is_stalled = rounds_without_progress >= FAILURE_THRESHOLD;
        ProbeState {
            pod_uid: self.pod_uid.clone(),
            passed,
            is_running: false,
            failure: if is_stalled { failures.first().cloned() } else { None },
            last_round_passed: failures.is_empty(),
            rounds_without_progress,
        }
    }

    /// Gives the check back once the Pod has answered it, or else the message for the group's status.
    async fn probe(&self, client: &reqwest::Client, check: HealthCheck) -> Result<HealthCheck, String> {
        let url = &check.url;
        let mut why = String::new();
        for _ in 0..self.attempts {
            let reply = client.get(url).header(http::header::CONNECTION, "close").send().await;
            why = match reply {
                Ok(reply) if is_healthy_reply_from(self.ip, reply.status(), reply.headers()) => return Ok(check),
                Ok(reply) if reply.status() == StatusCode::OK => "another Pod answers".into(),
                Ok(reply) => format!("the answer is {}", reply.status()),
                Err(error) if error.is_timeout() => "there is no answer in time".into(),
                Err(_) => "the connection fails".into(),
            };
        }
        Err(format!("Pod {} cannot be reached at {url}: {why}; let the operator connect to port 9002 of it", self.pod))
    }
}

fn is_healthy_reply_from(pod_ip: IpAddr, status: StatusCode, headers: &HeaderMap) -> bool {
    if status != StatusCode::OK {
        return false;
    }
    let header_name = format!("Pod-{}", AddressType::of(&pod_ip).name());
    let Some(sender) = headers.get(header_name).filter(|value| !value.is_empty()) else {
        // Proxies before 1.80 do not name their Pod. Nor does one that is off the tailnet, but that one answers 503.
        return true;
    };
    sender.to_str().is_ok_and(|sender| sender.parse() == Ok(pod_ip))
}

/// An HTTP client for probes. It reuses no connection, so each request may reach another Pod.
pub fn client(proxy: Option<&url::Url>) -> Result<reqwest::Client, Problem> {
    build_client(proxy).map_err(|error| problem!(ProbeFailed, "cannot set up health probes: {}", error.without_url()))
}

fn build_client(proxy: Option<&url::Url>) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .timeout(TIMEOUT);
    if let Some(proxy) = proxy {
        builder = builder.proxy(reqwest::Proxy::http(proxy.clone())?);
    }
    builder.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_200_from_this_pod_or_from_an_old_proxy_passes() {
        for (ip, status, header, passes) in [
            ("10.1.0.4", 200, Some(("pod-ipv4", "10.1.0.4")), true),
            ("fd00::a", 200, Some(("pod-ipv6", "FD00::A")), true),
            ("10.1.0.4", 200, Some(("pod-ipv4", "10.1.0.5")), false),
            ("fd00::a", 200, Some(("pod-ipv6", "fd00::b")), false),
            ("10.1.0.4", 500, Some(("pod-ipv4", "10.1.0.4")), false),
            ("10.1.0.4", 200, None, true),
            ("10.1.0.4", 503, None, false),
        ] {
            let mut headers = HeaderMap::new();
            if let Some((name, value)) = header {
                headers.insert(name, value.parse().unwrap());
            }
            let status = StatusCode::from_u16(status).unwrap();
            assert_eq!(
                is_healthy_reply_from(ip.parse().unwrap(), status, &headers),
                passes,
                "{ip} {status} {header:?}"
            );
        }
    }
}
