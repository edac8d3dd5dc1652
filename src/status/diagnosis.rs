//! Why a replica does not work, and what to do about it.

use jiff::Timestamp;
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::replicas::{Replica, Replicas};
use crate::base::{Problem, Subject, problem};
use crate::cache::bodies::Node;
use crate::cache::{Event, Index, ObjectExt, Pod, Secret, View};
use crate::records::parent::ParentRecord;
use crate::replica::hostname;

/// The first thing that keeps a replica from working, as far as its Pod and its Secrets show.
pub fn diagnose(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    if let Some(pod) = &replica.pod
        && let Some(problem) = lost_node(view, pod)
    {
        return Some(problem);
    }
    if replica.ordinal >= replicas.wanted {
        return Some(problem!(RollingOut, "waiting for surplus Pod {} to stop", replica.name));
    }
    if let Some(problem) = replica.corruption() {
        return Some(problem);
    }
    let Some(pod) = &replica.pod else {
        return Some(missing_pod(view, replicas, replica));
    };
    if !pod.meta().is_deleting()
        && let Some(problem) = rejected_key(view, replica)
    {
        return Some(problem);
    }
    if let Some(problem) = pod_problem(view, pod) {
        return Some(problem);
    }
    if let Some(problem) = login_problem(view, replica) {
        return Some(problem);
    }
    if !pod.is_ready() {
        return Some(unready_pod(view, replicas, replica, pod));
    }
    taken_hostname(view, replicas, replica)
}

/// Why a replica has no Pod.
fn missing_pod(view: &View, replicas: &Replicas, replica: &Replica) -> Problem {
    match pod_refusal(view, replicas) {
        Some(refusal) => refusal,
        None => problem!(PodStarting, "waiting for Pod {} to be created", replica.name),
    }
}

/// Why the StatefulSet's controller could not create a Pod, if it has said so since it last created one.
fn pod_refusal(view: &View, replicas: &Replicas) -> Option<Problem> {
    let workload = replicas.workload.as_ref()?;
    let last_seen = |event: &Cached<Event>| event.last_timestamp.as_ref().map(|time| time.0);
    let events = view.members_of_kind::<Event>(&Index::Events(workload.meta().uid.as_str().into()));
    let latest_event = events.max_by_key(last_seen)?;

    if last_seen(&latest_event) < newest_pod_creation(replicas) {
        return None;
    }
    Some(refused(latest_event.message.as_ref()?))
}

fn newest_pod_creation(replicas: &Replicas) -> Option<Timestamp> {
    let pods = replicas.all.iter().filter_map(|replica| replica.pod.as_ref());
    pods.filter_map(|pod| pod.meta().creation_timestamp).max()
}

/// The API server's refusal of a Pod, with the fix.
pub fn refused(message: &str) -> Problem {
    let fix = if message.contains("PodSecurity") {
        "label the namespace pod-security.kubernetes.io/enforce=privileged, or set a securityContext that it allows"
    } else if message.contains("quota") {
        "raise the namespace's ResourceQuota, or set resources that fit it"
    } else {
        "change the Pod's settings, or the policy that refuses them"
    };
    problem!(PodRefused, "{message}; {fix}")
}

/// The problem of a replica whose state says that its auth key did not work.
fn rejected_key(view: &View, replica: &Replica) -> Option<Problem> {
    let rejected = replica.state()?.rejected_key.as_ref()?;
    let configured = config_secret(view, replica).and_then(|secret| Config::stored_key(&secret.data));
    let name = &replica.name;
    let logs = logs_command(view, name);

    if configured.is_some_and(|key| key != *rejected) {
        return Some(problem!(
            WaitingForKey,
            "{name} has been given a new auth key, and waits for the kubelet to mount it; if this stays, see {logs}"
        ));
    }
    Some(problem!(
        KeyRejected,
        "the tailnet rejected the login of {name}, or could not be reached. It gets a new auth key once its device is \
         deleted or has expired, and a restart until then; if this stays, see {logs}"
    ))
}

/// Why a replica whose Pod runs is not on the tailnet.
fn login_problem(view: &View, replica: &Replica) -> Option<Problem> {
    let name = &replica.name;
    if replica.login_grace_left().is_some() {
        return Some(problem!(
            CrashLoop,
            "{name} could not log in within a minute and was restarted; check its route to the control server, and see {}",
            logs_command(view, name)
        ));
    }
    if !replica.is_logged_in() {
        return Some(problem!(
            WaitingForLogin,
            "{name} has not logged in; if this stays, see {} and look for it under device approval",
            logs_command(view, name)
        ));
    }
    None
}

/// Why the Pod of a replica that has logged in is not ready.
fn unready_pod(view: &View, replicas: &Replicas, replica: &Replica, pod: &Cached<Pod>) -> Problem {
    if let Some(problem) = (replicas.gate_failure)(view, replicas, replica) {
        return problem;
    }
    let name = &replica.name;
    match pod.closed_gates().next() {
        Some(gate) => problem!(PodStarting, "Pod {name} is not ready: it waits for readiness gate {gate}"),
        None => problem!(PodStarting, "Pod {name} is not ready"),
    }
}

/// Why a Pod's containers are not running.
pub fn pod_problem(view: &View, pod: &Cached<Pod>) -> Option<Problem> {
    let name = pod.name();
    if let Some(problem) = lost_node(view, pod) {
        return Some(problem);
    }
    if pod.meta().is_deleting() {
        return Some(problem!(RollingOut, "waiting for Pod {name} to be replaced"));
    }
    if let Some(problem) = unschedulable(pod) {
        return Some(problem);
    }
    if let Some(problem) = container_failure(pod) {
        return Some(problem);
    }
    if pod.is_down() || !pod.is_running() {
        return Some(problem!(PodStarting, "waiting for Pod {name} to start"));
    }
    None
}

/// The problem of a Pod whose Node does not answer.
///
/// It is checked first: such a Pod's status is stale, and once evicted the Pod never finishes terminating.
pub(super) fn lost_node(view: &View, pod: &Cached<Pod>) -> Option<Problem> {
    // A Pod that was already unready shows no sign of the loss, so for such a Pod the Node is asked.
    let is_lost = pod.has_lost_node() || (!pod.is_ready() && is_node_silent(view, pod.node()));
    if !is_lost {
        return None;
    }
    let (name, node) = (pod.name(), pod.node());
    Some(problem!(
        NodeLost,
        "Node {node} of Pod {name} does not answer; repair the Node, or shut it down and then run `kubectl delete node {node}`"
    ))
}

pub fn is_node_silent(view: &View, name: &str) -> bool {
    let is_silent = |node: &Object| node.body::<Node>().is_some_and(|node| node.is_silent());
    view.aspect(Kind::NODE, &Name::global(name), is_silent) == Some(true)
}

fn unschedulable(pod: &Cached<Pod>) -> Option<Problem> {
    let scheduled = pod.condition("PodScheduled")?;
    if scheduled.status != "False" {
        return None;
    }
    let why = scheduled.message.trim_end_matches('.');
    let fix = if why.contains("PersistentVolumeClaim") {
        "give the cluster a default StorageClass or the claim a volume, or use S3"
    } else {
        "add capacity, or relax its placement and requests"
    };
    Some(problem!(Unschedulable, "Pod {} fits on no Node: {why}; {fix}", pod.name()))
}

/// The problem of the first container that cannot be pulled, cannot be created, or crashes.
///
/// The kubelet's own messages about pulls and crashes alternate between retries. They are left out, or each retry would
/// rewrite the status.
fn container_failure(pod: &Cached<Pod>) -> Option<Problem> {
    let name = pod.name();
    for container in pod.containers() {
        let (reason, message) = match &container.state.waiting {
            Some(waiting) => (waiting.reason.as_str(), waiting.message.as_str()),
            None => ("", ""),
        };
        if matches!(reason, "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") {
            return Some(problem!(
                ImagePullFailed,
                "Pod {name} cannot pull {:?}; check the image's name and the imagePullSecrets",
                container.image
            ));
        }
        if matches!(reason, "CreateContainerConfigError" | "CreateContainerError") {
            return Some(problem!(
                PodRefused,
                "the kubelet cannot start Pod {name}: {message}; change the Pod's settings"
            ));
        }
        let has_crashed = container.state.terminated.as_ref().is_some_and(|exit| exit.exit_code != 0);
        if reason == "CrashLoopBackOff" || has_crashed {
            return Some(problem!(
                CrashLoop,
                "Pod {name} keeps crashing; see `kubectl -n {} logs {name} -c {} --previous`",
                pod.meta().namespace,
                container.name
            ));
        }
    }
    None
}

/// The problem of a replica that got `<hostname>-<number>`, as a tailnet names a device whose hostname is in use.
fn taken_hostname(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    let name = &replica.name;
    let actual = replica.endpoints()?.hostname();
    let wanted = requested_hostname(view, replica)?;
    let was_numbered = hostname::number(replica.state()?, &wanted).is_some();
    if !was_numbered {
        return None;
    }

    let mut siblings = replicas.all.iter().filter(|other| other.name != *name);
    let is_shared = siblings.any(|sibling| requested_hostname(view, sibling).as_ref() == Some(&wanted));
    let state_secret = view.local::<Secret>(name)?;
    let tailnet = ParentRecord::of(state_secret.meta()).unwrap_or_default().tailnet;
    let is_holder_ours = hostname::is_ours(view, &tailnet, &wanted);
    // Replicas that all ask for one name expect numbers.
    if is_shared {
        return None;
    }

    let holder = match (hostname::holder(view, &tailnet, &wanted), state_secret.object.owner()) {
        (Some(holder), Some(Subject::Parent(_, parent))) => holder.claimant().described_in(&parent.namespace),
        _ if is_holder_ours => "another device of this cluster".into(),
        _ => "another device".into(),
    };
    let fix = if is_holder_ours {
        "it takes the name once that is gone"
    } else {
        "delete that device and rename this one in the admin console"
    };
    Some(problem!(
        HostnameTaken,
        "{name} became {actual} because {holder} has the name {wanted}; {fix}, or choose another hostname"
    ))
}

fn requested_hostname(view: &View, replica: &Replica) -> Option<String> {
    let secret = config_secret(view, replica)?;
    let hostname = Config::stored_field::<String>(&secret.data, "/Hostname")?;
    Some(hostname.to_ascii_lowercase())
}

/// The Secret with a replica's config. A standalone proxy keeps its config in its state Secret.
fn config_secret(view: &View, replica: &Replica) -> Option<Cached<Secret>> {
    view.local(&config_secret_name(&replica.name)).or_else(|| view.local(&replica.name))
}

/// The command that shows a proxy's log, quoted for a message.
pub(super) fn logs_command(view: &View, pod: &str) -> String {
    format!("`kubectl -n {} logs {pod}`", view.settings.namespace)
}
