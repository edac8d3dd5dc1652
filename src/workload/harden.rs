//! The probes, requests and limits on privilege that every proxy gets.
//!
//! This comes after the ProxyClass, and fills in only what that left open.

use k8s_openapi::api::core::v1::{
    Capabilities, Container, PodAffinityTerm, PodAntiAffinity, PodSecurityContext, PodSpec, SeccompProfile, Sysctl,
    TopologySpreadConstraint, Volume, VolumeMount, WeightedPodAffinityTerm,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Kind, Labels, Name, Object};

use super::Workload;
use super::pod::{self, var};
use super::probes::{HealthCheck, add_probes};
use crate::cache::View;

/// The user and group that tailkeeper's own image runs as.
const NON_ROOT_USER: i64 = 65532;
/// The annotation of a Namespace whose Pods get their user from OpenShift, which refuses any other.
const ASSIGNED_USERS: &str = "openshift.io/sa.scc.uid-range";
const NODE_LABEL: &str = "kubernetes.io/hostname";
/// docs/contributing/behaviour-pods.md says how these were measured.
const REQUESTS: [(&str, &str); 2] = [("cpu", "10m"), ("memory", "64Mi")];

/// What [`Workload::harden`] must know of a proxy.
#[derive(Clone, Copy)]
pub struct Hardening {
    /// Whether the proxy runs in userspace mode, and so needs no privilege.
    pub is_unprivileged: bool,
    pub health: HealthCheck,
}

impl Workload {
    /// Adds topology spread, a restricted security context and requests where the class sets none, and the probes.
    pub fn harden(&mut self, view: &View, class: Option<&ProxyClass>, hardening: Hardening) {
        let class_container = class.and_then(ProxyClass::tailscale_container).map(|settings| &settings.container);
        let class_sets_security = class_container.is_some_and(|container| container.security_context.is_some());
        let class_sets_resources = class_container.is_some_and(|container| container.resources.is_some());

        let selector = self.selector.clone();
        let pod = self.pod();
        if pod.topology_spread_constraints.as_ref().is_none_or(Vec::is_empty) {
            pod.topology_spread_constraints = Some(spread_over_nodes_and_zones(&selector));
            pod.affinity.get_or_insert_default().pod_anti_affinity.get_or_insert_with(|| avoid_own_nodes(&selector));
        }
        if hardening.is_unprivileged && !class_sets_security {
            restrict(pod, default_user(view));
        }
        // A request of ours could exceed the class's limit.
        if !class_sets_resources {
            set_requests(pod);
        }

        let mut health = hardening.health;
        // An accepted route may cover the kubelet's address, and the reply to its probe would then go into the tunnel.
        if health == HealthCheck::Port && class.is_some_and(ProxyClass::accepts_routes) {
            health = HealthCheck::Command;
        }
        if let Some(main) = self.main() {
            add_probes(main, health);
        }
    }
}

/// The constraints are soft, so a cluster with one Node, or with no zones, still runs every replica.
fn spread_over_nodes_and_zones(selector: &Labels) -> Vec<TopologySpreadConstraint> {
    let spread_over = |key: &str| TopologySpreadConstraint {
        topology_key: key.into(),
        max_skew: 1,
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(pod::selector(selector.clone())),
        ..Default::default()
    };
    vec![spread_over(NODE_LABEL), spread_over("topology.kubernetes.io/zone")]
}

/// The scheduler ignores all soft constraints on a Node that lacks the label of one, as in a cluster with no zones.
/// This keeps replicas apart there too.
fn avoid_own_nodes(selector: &Labels) -> PodAntiAffinity {
    let pod_affinity_term = PodAffinityTerm {
        topology_key: NODE_LABEL.into(),
        label_selector: Some(pod::selector(selector.clone())),
        ..Default::default()
    };
    let preferred = WeightedPodAffinityTerm { weight: 100, pod_affinity_term };
    PodAntiAffinity {
        preferred_during_scheduling_ignored_during_execution: Some(vec![preferred]),
        ..Default::default()
    }
}

fn set_requests(pod: &mut PodSpec) {
    let requests = REQUESTS.map(|(resource, amount)| (resource.to_owned(), Quantity(amount.into())));
    for container in &mut pod.containers {
        // A proxy is configured by variables alone.
        let is_proxy = container.args.is_none();
        if is_proxy {
            container.resources.get_or_insert_default().requests = Some(requests.clone().into());
        }
    }
}

/// The user to run as, or `None` where the platform assigns one.
fn default_user(view: &View) -> Option<i64> {
    let assigns_users = |namespace: &Object| namespace.meta.annotation(ASSIGNED_USERS).is_some();
    match view.aspect(Kind::NAMESPACE, &Name::global(&view.settings.namespace), assigns_users) {
        Some(true) => None,
        Some(false) | None => Some(NON_ROOT_USER),
    }
}

/// Makes the Pod meet the `restricted` Pod Security level.
fn restrict(pod: &mut PodSpec, default_user: Option<i64>) {
    restrict_pod_context(pod.security_context.get_or_insert_default(), default_user);
    for container in &mut pod.containers {
        restrict_container(container);
        let volume = mount_writable_home(container);
        pod.volumes.get_or_insert_default().push(volume);
    }
}

fn restrict_pod_context(context: &mut PodSecurityContext, default_user: Option<i64>) {
    context.run_as_user = context.run_as_user.or(default_user);
    context.run_as_group = context.run_as_group.or(default_user);
    context.run_as_non_root.get_or_insert(context.run_as_user != Some(0));
    context.seccomp_profile.get_or_insert(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None });

    // API server proxies listen on port 80, and a capability does not reach a user other than root.
    let low_ports = Sysctl { name: "net.ipv4.ip_unprivileged_port_start".into(), value: "0".into() };
    context.sysctls.get_or_insert(vec![low_ports]);
}

fn restrict_container(container: &mut Container) {
    let context = container.security_context.get_or_insert_default();
    context.allow_privilege_escalation = Some(false);
    context.read_only_root_filesystem = Some(true);
    context.capabilities = Some(Capabilities { add: None, drop: Some(vec!["ALL".into()]) });
}

/// Makes `/tmp` the home of a container whose root is read-only, and returns the volume that the Pod needs for it.
fn mount_writable_home(container: &mut Container) -> Volume {
    let name = format!("{}-tmp", container.name);
    let mount = VolumeMount { name: name.clone(), mount_path: "/tmp".into(), ..Default::default() };
    container.volume_mounts.get_or_insert_default().push(mount);
    // It goes first, so that a class's own HOME overrides it.
    container.env.get_or_insert_default().insert(0, var("HOME", "/tmp"));
    Volume { name, empty_dir: Some(Default::default()), ..Default::default() }
}
