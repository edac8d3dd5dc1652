//! A Pod, cut down to whether it runs and why not.

use std::ops::Range;
use std::time::Duration;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// A proxy that cannot log in gives up after a minute. This is how long such a run lasts, in seconds.
const FAILED_BOOT: Range<i64> = 58..70;

/// The main containers that we and the official operator make. Others are sidecars, and may come first.
pub const OWN_CONTAINERS: [&str; 4] = ["tailscale", "tailscaled", "recorder", "nameserver"];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    spec: Spec,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    service_account_name: String,
    readiness_gates: Vec<Gate>,
    containers: Vec<Container>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: CompactString,
    image: String,
    readiness_probe: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Gate {
    condition_type: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
    conditions: Vec<PodCondition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Deserialize)]
struct PodIp {
    ip: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodCondition {
    last_transition_time: Option<Timestamp>,
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    last_state: ContainerState,
    ready: bool,
    pub name: String,
    pub image: String,
    pub state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ContainerState {
    pub running: Option<Detail>,
    pub waiting: Option<Detail>,
    pub terminated: Option<Detail>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Detail {
    pub exit_code: i32,
    started_at: Option<Timestamp>,
    finished_at: Option<Timestamp>,
    pub reason: String,
    pub message: String,
}

impl Pod {
    /// The image that its spec gives the main container.
    pub fn image(&self) -> Option<&str> {
        let main = self.spec.containers.iter().find(|container| OWN_CONTAINERS.contains(&container.name.as_str()))?;
        Some(&main.image)
    }

    /// The Pod's addresses, the primary one first.
    pub fn ips(&self) -> impl Iterator<Item = std::net::IpAddr> {
        self.status.pod_ips.iter().filter_map(|address| address.ip.parse().ok())
    }

    pub fn account(&self) -> &str {
        &self.spec.service_account_name
    }

    pub fn node(&self) -> &str {
        &self.spec.node_name
    }

    pub fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition.status == "True")
    }

    pub fn is_ready(&self) -> bool {
        self.is_true("Ready")
    }

    /// When the Pod last became ready, by its Node's clock. `None` unless it is ready.
    pub fn ready_since(&self) -> Option<Timestamp> {
        self.condition("Ready").filter(|ready| ready.status == "True")?.last_transition_time
    }

    /// When its containers last became ready, which a proxy's does at its login. `None` unless they are ready.
    pub fn containers_ready_since(&self) -> Option<Timestamp> {
        self.condition("ContainersReady").filter(|ready| ready.status == "True")?.last_transition_time
    }

    /// The readiness gates that have not passed yet.
    pub fn closed_gates(&self) -> impl Iterator<Item = &str> {
        self.spec.readiness_gates.iter().map(|gate| gate.condition_type.as_str()).filter(|gate| !self.is_true(gate))
    }

    /// Init containers come first.
    pub fn containers(&self) -> impl Iterator<Item = &ContainerStatus> {
        self.status.init_container_statuses.iter().chain(&self.status.container_statuses)
    }

    fn main(&self) -> Option<&ContainerStatus> {
        let all = &self.status.container_statuses;
        all.iter().find(|it| OWN_CONTAINERS.contains(&it.name.as_str())).or(all.first())
    }

    /// Whether the proxy has a readiness probe and passes it, which it does only once it has logged in.
    pub fn passes_readiness_probe(&self) -> bool {
        let Some(status) = self.main() else { return false };
        let main = self.spec.containers.iter().find(|container| container.name == status.name);
        status.ready && main.is_some_and(|main| main.readiness_probe.is_some())
    }

    /// Whether there is evidence that the proxy is not running. Sidecars are not judged.
    pub fn is_down(&self) -> bool {
        let has_stopped = self.main().is_some_and(|it| it.state.waiting.is_some() || it.state.terminated.is_some());
        has_stopped || self.has_lost_node() || self.has_ended()
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
    }

    /// How long until a container that last gave up on logging in has proved that it did better this time.
    ///
    /// It has no probe and keeps its old device's keys, so meanwhile it looks just like one that works.
    pub fn login_grace_left(&self, now: Timestamp) -> Option<Duration> {
        let container = self.main()?;
        let last_run = container.last_state.terminated.as_ref()?;
        let lasted = last_run.finished_at?.duration_since(last_run.started_at?).as_secs();
        if last_run.exit_code != 1 || !FAILED_BOOT.contains(&lasted) {
            return None;
        }
        let age = now.duration_since(container.state.running.as_ref()?.started_at?).as_secs();
        if age >= FAILED_BOOT.end {
            return None;
        }
        Some(Duration::from_secs(FAILED_BOOT.end.abs_diff(age)))
    }

    /// A kubelet says why a Pod is not ready. The node controller, speaking for a lost Node, does not.
    pub fn has_lost_node(&self) -> bool {
        let is_unexplained =
            self.condition("Ready").is_some_and(|ready| ready.status == "False" && ready.reason.is_empty());
        is_unexplained && self.is_running() && self.closed_gates().next().is_none()
    }

    /// Whether the main container runs.
    pub fn is_running(&self) -> bool {
        self.main().is_some_and(|main| main.state.running.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sidecar_that_runs_says_nothing_of_the_proxy() {
        let pod = |sidecar: &str, proxy: &str| -> Pod {
            let statuses = [("istio-proxy", sidecar), ("tailscale", proxy)];
            let statuses = statuses.map(|(name, state)| serde_json::json!({ "name": name, "state": { state: {} } }));
            serde_json::from_value(serde_json::json!({ "status": { "containerStatuses": statuses } })).unwrap()
        };
        let (stuck, working) = (pod("running", "waiting"), pod("waiting", "running"));
        assert!(!stuck.is_running() && stuck.is_down() && working.is_running() && !working.is_down());
    }

    #[test]
    fn only_a_run_that_ended_at_the_boot_timeout_puts_the_next_on_probation() {
        let login_grace_left = |finished: &str, now: &str| {
            let last =
                serde_json::json!({ "exitCode": 1, "startedAt": "2026-01-01T00:00:00Z", "finishedAt": finished });
            let pod: Pod = serde_json::from_value(serde_json::json!({ "status": { "containerStatuses": [{
                "lastState": { "terminated": last }, "state": { "running": { "startedAt": "2026-01-01T01:00:00Z" } },
            }] } }))
            .unwrap();
            pod.login_grace_left(now.parse().unwrap())
        };
        assert_eq!(login_grace_left("2026-01-01T00:01:00Z", "2026-01-01T01:00:30Z"), Some(Duration::from_secs(40)));
        assert_eq!(login_grace_left("2026-01-01T00:01:00Z", "2026-01-01T01:01:10Z"), None);
        assert_eq!(login_grace_left("2026-01-01T00:50:00Z", "2026-01-01T01:00:30Z"), None);
    }
}
