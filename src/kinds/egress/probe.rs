//! Asks `/healthz` through each front until the Pod in question answers. Rounds run beside the passes, not in them.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use http::{HeaderMap, StatusCode};
use tailkeeper_engine::Fact;

use super::route::AddressType;
use crate::apply::{Impact, Step, effect};
use crate::base::{Problem, problem};

const TIMEOUT: Duration = Duration::from_secs(3);
const CONCURRENT_PROBES: usize = 32;
/// The pause after a round that left something unproven. It doubles for each in a row that proved nothing.
const PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What is known of one Pod, by its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probed {
    pub pod_uid: String,
    /// The UIDs of the fronts through which it has answered.
    pub passed: HashSet<String>,
    pub is_underway: bool,
    /// Set once rounds have stopped getting anywhere.
    pub failure: Option<String>,
    /// Whether every probe of the last round passed.
    pub had_no_miss: bool,
    idle_rounds: u32,
}

impl Fact for Probed {
    type Key = String;
}

pub struct Round {
    pub pod: String,
    pub pod_uid: String,
    pub ip: IpAddr,
    /// A front picks any of its Pods, so one miss means little.
    pub attempts: u32,
    /// Each front's UID and URL.
    pub checks: Vec<(String, String)>,
    pub before: Arc<Probed>,
}

impl Round {
    pub fn step(self) -> Step {
        let (pod, services) = (&self.pod, self.checks.len());
        let description = format!("probe Pod {pod} through {services} egress Services, to open its readiness gate");
        effect(Impact::Write, description, async move |pass| {
            let client = client(pass.cache.settings.probe_proxy.as_ref())?;
            pass.set_fact(
                &self.pod,
                Probed { pod_uid: self.pod_uid.clone(), is_underway: true, ..Probed::clone(&self.before) },
            );
            tokio::spawn(async move {
                let probed = self.probe(client).await;
                // The Pod may have been replaced since.
                if pass.cache.read(|view| view.fact::<Probed>(&self.pod)).is_some_and(|now| now.pod_uid == self.pod_uid)
                {
                    pass.set_fact(&self.pod, probed);
                }
            });
            Ok(())
        })
    }

    async fn probe(&self, client: reqwest::Client) -> Probed {
        let probes = self.checks.clone().into_iter().map(|(front, url)| {
            let client = client.clone();
            async move { self.reach(&client, &url).await.map(|()| front) }
        });
        let results: Vec<Result<String, String>> =
            futures::stream::iter(probes).buffered(CONCURRENT_PROBES).collect().await;
        let mut passed = self.before.passed.clone();
        passed.extend(results.iter().flatten().cloned());
        let idle_rounds = if passed.len() > self.before.passed.len() { 0 } else { self.before.idle_rounds + 1 };
        let failure = results.into_iter().find_map(Result::err);
        if failure.is_some() {
            tokio::time::sleep((PAUSE * (1 << idle_rounds.min(5))).min(LONGEST_PAUSE)).await;
        }
        let had_no_miss = failure.is_none();
        let failure = failure.filter(|_| idle_rounds >= 3);
        Probed { pod_uid: self.pod_uid.clone(), passed, is_underway: false, failure, had_no_miss, idle_rounds }
    }

    async fn reach(&self, client: &reqwest::Client, url: &str) -> Result<(), String> {
        let mut last = String::new();
        for _ in 0..self.attempts {
            match client.get(url).header(http::header::CONNECTION, "close").send().await {
                Ok(reply) if is_from(self.ip, reply.status(), reply.headers()) => return Ok(()),
                Ok(reply) if reply.status() == StatusCode::OK => last = "another Pod answers".into(),
                Ok(reply) => last = format!("the answer is {}", reply.status()),
                Err(error) if error.is_timeout() => last = "there is no answer in time".into(),
                Err(_) => last = "the connection fails".into(),
            }
        }
        Err(format!("Pod {} cannot be reached at {url}: {last}; let the operator connect to port 9002 of it", self.pod))
    }
}

/// Proxies before 1.80 do not name their Pod. Nor does one that is off the tailnet, but that one answers 503.
fn is_from(ip: IpAddr, status: StatusCode, headers: &HeaderMap) -> bool {
    let named = headers.get(format!("Pod-{}", AddressType::of(&ip).name())).filter(|named| !named.is_empty());
    status == StatusCode::OK && named.is_none_or(|named| named.to_str().is_ok_and(|named| named.parse() == Ok(ip)))
}

pub fn client(proxy: Option<&url::Url>) -> Result<reqwest::Client, Problem> {
    let builder = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .redirect(reqwest::redirect::Policy::none())
        .pool_max_idle_per_host(0)
        .timeout(TIMEOUT);
    let client = match proxy {
        Some(proxy) => reqwest::Proxy::http(proxy.clone()).and_then(|proxy| builder.proxy(proxy).build()),
        None => builder.build(),
    };
    client.map_err(|error| problem!(ProbeFailed, "cannot set up health probes: {}", error.without_url()))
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
            let headers = header.map(|(name, value)| (http::HeaderName::from_static(name), value.parse().unwrap()));
            let (status, headers) = (StatusCode::from_u16(status).unwrap(), HeaderMap::from_iter(headers));
            assert_eq!(is_from(ip.parse().unwrap(), status, &headers), passes, "{ip} {status} {header:?}");
        }
    }
}
