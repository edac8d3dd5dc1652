//! The probes, requests and limits on privilege that every proxy gets. This comes after the ProxyClass, and fills in only what that left open.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, ExecAction, HTTPGetAction, PodSpec, Probe, SeccompProfile, Sysctl,
    TopologySpreadConstraint, Volume, VolumeMount,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Kind, Labels, Name, Object};
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::Workload;
use super::image::Feature;
use super::pod::{self, var};
use crate::cache::View;

const HEALTH_SWITCH: &str = "TS_ENABLE_HEALTH_CHECK";
/// That of tailkeeper's own image.
const USER: i64 = 65532;
/// On a Namespace whose Pods get their user from OpenShift, which refuses any other.
const ASSIGNED_USERS: &str = "openshift.io/sa.scc.uid-range";
/// docs/proxy-pods.md says how they were measured.
const REQUESTS: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "64Mi")];

#[derive(Clone, Copy)]
pub struct Hardening {
    /// Whether the proxy runs in userspace mode, and so needs no privilege.
    pub is_unprivileged: bool,
    pub health: HealthCheck,
}

/// How the kubelet can ask whether a proxy is logged in.
#[derive(Clone, Copy, PartialEq)]
pub enum HealthCheck {
    /// At a port that a variable opens.
    Port,
    /// At the port that an API server proxy always has.
    FixedPort,
    /// By the CLI, where that port is forwarded or taken.
    Command,
}

impl Workload {
    pub fn harden(&mut self, view: &View, class: Option<&ProxyClass>, how: Hardening) {
        let of_class = class.and_then(|class| Some(&class.tailscale_container()?.container));
        let (selector, pod) = (self.selector.clone(), self.pod());
        if pod.topology_spread_constraints.as_ref().is_none_or(Vec::is_empty) {
            pod.topology_spread_constraints = Some(spread(&selector));
        }
        if how.is_unprivileged && of_class.is_none_or(|it| it.security_context.is_none()) {
            restrict(pod, default_user(view));
        }
        // A request of ours could exceed the class's limit.
        if of_class.is_none_or(|it| it.resources.is_none()) {
            let proxies = pod.containers.iter_mut().filter(|container| container.args.is_none());
            let requests = REQUESTS.map(|(resource, amount)| (resource.to_owned(), Quantity(amount.into())));
            proxies.for_each(|it| it.resources.get_or_insert_default().requests = Some(requests.clone().into()));
        }
        // An accepted route may cover the kubelet's address, and the reply to its probe would then go into the tunnel.
        let may_lose_replies = how.health == HealthCheck::Port && class.is_some_and(ProxyClass::accepts_routes);
        if let Some(main) = self.main() {
            add_probes(main, if may_lose_replies { HealthCheck::Command } else { how.health });
        }
    }
}

/// `None` where the platform assigns one.
fn default_user(view: &View) -> Option<i64> {
    let assigns_users = |namespace: &Object| namespace.meta.annotation(ASSIGNED_USERS).is_some();
    match view.aspect(Kind::NAMESPACE, &Name::global(&view.settings.namespace), assigns_users) {
        Some(true) => None,
        Some(false) | None => Some(USER),
    }
}

/// A cluster with one Node, or with no zones, still runs every replica.
fn spread(selector: &Labels) -> Vec<TopologySpreadConstraint> {
    let over = |key: &str| TopologySpreadConstraint {
        topology_key: key.into(),
        max_skew: 1,
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(pod::selector(selector.clone())),
        ..Default::default()
    };
    vec![over("kubernetes.io/hostname"), over("topology.kubernetes.io/zone")]
}

/// Meets the `restricted` Pod Security level.
fn restrict(pod: &mut PodSpec, default_user: Option<i64>) {
    let context = pod.security_context.get_or_insert_default();
    context.run_as_user = context.run_as_user.or(default_user);
    context.run_as_group = context.run_as_group.or(default_user);
    context.run_as_non_root.get_or_insert(context.run_as_user != Some(0));
    context.seccomp_profile.get_or_insert(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None });
    // API server proxies listen on port 80, and a capability does not reach a user other than root.
    let low_ports = Sysctl { name: "net.ipv4.ip_unprivileged_port_start".into(), value: "0".into() };
    context.sysctls.get_or_insert(vec![low_ports]);
    for container in &mut pod.containers {
        let context = container.security_context.get_or_insert_default();
        (context.allow_privilege_escalation, context.read_only_root_filesystem) = (Some(false), Some(true));
        context.capabilities = Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) });
        let name = format!("{}-tmp", container.name);
        let mount = VolumeMount { name: name.clone(), mount_path: "/tmp".into(), ..Default::default() };
        container.volume_mounts.get_or_insert_default().push(mount);
        container.env.get_or_insert_default().insert(0, var("HOME", "/tmp"));
        let volume = Volume { name, empty_dir: Some(Default::default()), ..Default::default() };
        pod.volumes.get_or_insert_default().push(volume);
    }
}

fn add_probes(main: &mut Container, health: HealthCheck) {
    let env = main.env.get_or_insert_default();
    // Of two variables with one name, the last counts.
    let value = |name: &str| env.iter().rfind(|it| it.name == name).and_then(|it| it.value.clone());
    let (switch, socket) = (value(HEALTH_SWITCH), value("TS_SOCKET"));
    if switch.as_ref().is_some_and(|it| it != "true") {
        return;
    }
    let is_moved = value("TS_LOCAL_ADDR_PORT").is_some_and(|it| !it.ends_with(&format!(":{LOCAL_PORT}")));
    let has_port = !is_moved && Feature::HealthPort.check(main.image.as_deref().unwrap_or_default()).is_ok();
    let mut probe = Probe { timeout_seconds: Some(5), success_threshold: Some(1), ..Default::default() };
    if health == HealthCheck::FixedPort || (health == HealthCheck::Port && has_port) {
        env.extend((health == HealthCheck::Port && switch.is_none()).then(|| var(HEALTH_SWITCH, "true")));
        let (path, port) = (Some("/healthz".into()), IntOrString::Int(LOCAL_PORT.into()));
        probe.http_get = Some(HTTPGetAction { path, port, ..Default::default() });
    } else {
        let socket = format!("--socket={}", socket.as_deref().unwrap_or("/tmp/tailscaled.sock"));
        let command = ["tailscale", &socket, "status", "--peers=false"].map(String::from);
        probe.exec = Some(ExecAction { command: Some(command.into()) });
    }
    let every = |seconds, failures| {
        Some(Probe { period_seconds: Some(seconds), failure_threshold: Some(failures), ..probe.clone() })
    };
    // A proxy waits ten minutes for a new auth key.
    (main.startup_probe, main.readiness_probe, main.liveness_probe) = (every(2, 330), every(10, 3), every(30, 4));
}
