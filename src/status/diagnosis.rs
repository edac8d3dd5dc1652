//! Why a replica does not work, and what to do about it.

use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use super::replicas::{Replica, Replicas};
use crate::base::{Cause, Problem, problem};
use crate::cache::bodies::Node;
use crate::cache::{Event, Index, Pod, Secret, View};
use crate::records::parent::ParentRecord;
use crate::replica::hostname;

pub fn diagnose(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    let name = &replica.name;
    if let Some(lost) = replica.pod.as_ref().and_then(|pod| lost_node(view, pod)) {
        return Some(lost);
    }
    if replica.ordinal >= replicas.wanted {
        return Some(problem!(RollingOut, "waiting for surplus Pod {name} to stop"));
    }
    if let Some(corruption) = replica.corruption() {
        return Some(corruption);
    }
    let Some(pod) = &replica.pod else {
        let newest = replicas.all.iter().filter_map(|other| other.pod.as_ref()?.meta().creation_timestamp).max();
        let refusal = replicas.workload.as_ref().and_then(|workload| pod_refusal(view, &workload.meta().uid, newest));
        return refusal.or_else(|| Some(problem!(PodStarting, "waiting for Pod {name} to be created")));
    };
    let logs = format!("`kubectl -n {} logs {name}`", view.settings.namespace);
    if let Some(rejected) = replica.state().and_then(|state| state.rejected_key.as_ref())
        && !pod.meta().is_deleting()
    {
        if config(view, replica).and_then(|it| Config::stored_key(&it.data)).is_some_and(|key| key != *rejected) {
            return Some(problem!(
                WaitingForKey,
                "{name} has been given a new auth key, and waits for the kubelet to mount it; if this stays, see {logs}"
            ));
        }
        return Some(problem!(
            KeyRejected,
            "the tailnet rejected the login of {name}, or could not be reached. It gets a new auth key once its device is \
             deleted or has expired, and a restart until then; if this stays, see {logs}"
        ));
    }
    if let Some(problem) = pod_problem(view, pod) {
        return Some(problem);
    }
    if replica.probation().is_some() {
        return Some(problem!(
            CrashLoop,
            "{name} could not log in within a minute and was restarted; check its route to the control server, and see {logs}"
        ));
    }
    if !replica.is_logged_in() {
        return Some(problem!(
            WaitingForLogin,
            "{name} has not logged in; if this stays, see {logs} and look for it under device approval"
        ));
    }
    if !pod.is_ready() {
        let gate =
            pod.closed_gates().next().map(|gate| format!(": it waits for readiness gate {gate}")).unwrap_or_default();
        let starting = problem!(PodStarting, "Pod {name} is not ready{gate}");
        return Some((replicas.gate_failure)(view, replicas, replica).unwrap_or(starting));
    }
    taken_hostname(view, replicas, replica)
}

/// Why a workload's controller could not create a Pod, if it has said so since it last made one.
fn pod_refusal(view: &View, workload_uid: &str, newest_pod: Option<jiff::Timestamp>) -> Option<Problem> {
    let events = view.members_of_kind::<Event>(&Index::Events(workload_uid.into()));
    let time = |event: &Cached<Event>| event.last_timestamp.as_ref().map(|time| time.0);
    Some(refused(events.max_by_key(time).filter(|event| time(event) >= newest_pod)?.message.as_ref()?))
}

/// The API server's refusal of a Pod, with the fix.
pub fn refused(message: &str) -> Problem {
    let fix = match message {
        refusal if refusal.contains("PodSecurity") => {
            "label the namespace pod-security.kubernetes.io/enforce=privileged, or set a securityContext that it allows"
        }
        refusal if refusal.contains("quota") => "raise the namespace's ResourceQuota, or set resources that fit it",
        _ => "change the Pod's settings, or the policy that refuses them",
    };
    problem!(PodRefused, "{message}; {fix}")
}

/// Why a Pod's containers are not running.
pub fn pod_problem(view: &View, pod: &Cached<Pod>) -> Option<Problem> {
    let (namespace, name) = (&pod.meta().namespace, pod.name());
    if let Some(lost) = lost_node(view, pod) {
        return Some(lost);
    }
    if pod.meta().is_deleting() {
        return Some(problem!(RollingOut, "waiting for Pod {name} to be replaced"));
    }
    if let Some(scheduled) = pod.condition("PodScheduled").filter(|scheduled| scheduled.status == "False") {
        let why = scheduled.message.trim_end_matches('.');
        let fix = if why.contains("PersistentVolumeClaim") {
            "give the cluster a default StorageClass or the claim a volume, or use S3"
        } else {
            "add capacity, or relax its placement and requests"
        };
        return Some(problem!(Unschedulable, "Pod {name} fits on no Node: {why}; {fix}"));
    }
    // The kubelet's own messages alternate between retries, which would rewrite the status each time.
    let failure = pod.containers().find_map(|container| {
        let waiting = container.state.waiting.as_ref();
        let has_crashed = container.state.terminated.as_ref().is_some_and(|exit| exit.exit_code != 0);
        let (cause, message) = match waiting.map(|waiting| waiting.reason.as_str()) {
            Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" | "ErrImageNeverPull") => (
                Cause::ImagePullFailed,
                format!(
                    "Pod {name} cannot pull {:?}; check the image's name and the imagePullSecrets",
                    container.image
                ),
            ),
            Some("CreateContainerConfigError" | "CreateContainerError") => (
                Cause::PodRefused,
                format!("the kubelet cannot start Pod {name}: {}; change the Pod's settings", waiting?.message),
            ),
            reason if reason == Some("CrashLoopBackOff") || has_crashed => (
                Cause::CrashLoop,
                format!(
                    "Pod {name} keeps crashing; see `kubectl -n {namespace} logs {name} -c {} --previous`",
                    container.name
                ),
            ),
            _ => return None,
        };
        Some(Problem::new(cause, message))
    });
    let starting = || problem!(PodStarting, "waiting for Pod {name} to start");
    failure.or_else(|| (pod.is_down() || !pod.is_running()).then(starting))
}

/// It comes before all else: nothing that the Pod last said still holds, and once evicted it never finishes stopping.
fn lost_node(view: &View, pod: &Cached<Pod>) -> Option<Problem> {
    // A Pod that was unready before shows no sign of it.
    let is_silent = |node: &Object| node.body::<Node>().is_some_and(|node| node.is_silent());
    let is_lost = pod.has_lost_node()
        || (!pod.is_ready() && view.aspect(Kind::NODE, &Name::global(pod.node()), is_silent) == Some(true));
    is_lost.then(|| problem!(NodeLost, "the Node of Pod {} does not answer; repair or delete it", pod.name()))
}

fn config(view: &View, replica: &Replica) -> Option<Cached<Secret>> {
    view.local(&config_secret_name(&replica.name)).or_else(|| view.local(&replica.name))
}

/// A tailnet gives a device whose name is in use that name with a number.
fn taken_hostname(view: &View, replicas: &Replicas, replica: &Replica) -> Option<Problem> {
    let requested = |replica: &Replica| {
        Some(Config::stored_field::<String>(&config(view, replica)?.data, "/Hostname")?.to_ascii_lowercase())
    };
    let (actual, wanted) = (replica.endpoints()?.hostname(), requested(replica)?);
    hostname::number(replica.state()?, &wanted)?;
    // Replicas that all ask for one name expect numbers.
    let is_shared =
        replicas.all.iter().any(|other| other.name != replica.name && requested(other).as_ref() == Some(&wanted));
    let tailnet = ParentRecord::of(view.local::<Secret>(&replica.name)?.meta()).unwrap_or_default().tailnet;
    let (holder, fix) = match hostname::is_ours(view, &tailnet, &wanted) {
        true => ("another device of this cluster", "it takes the name once that is gone"),
        false => ("another device", "delete that device and rename this one in the admin console"),
    };
    let name = &replica.name;
    (!is_shared).then(|| {
        problem!(
            HostnameTaken,
            "{name} became {actual} because {holder} is called {wanted}; {fix}, or choose another hostname"
        )
    })
}
