//! Waiting on watches, and checking what the operator did or left behind.

use std::time::Instant;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, ObjectExt, TailnetState, patience};

use super::{World, objects::is_about};

/// The kinds that the operator makes in any cluster.
pub const CHILD_KINDS: [&str; 10] = [
    "StatefulSet",
    "Deployment",
    "Secret",
    "ConfigMap",
    "Service",
    "EndpointSlice",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "PodDisruptionBudget",
];

/// The labels by which children name their parent.
const PARENT_LABELS: [&str; 4] = [
    "tailscale.com/parent-resource",
    "tailscale.com/proxy-group",
    "ts_proxy_parent_name",
    "app.kubernetes.io/instance",
];

/// Marks the ConfigMaps in which the operator keeps its records. The value is the type of record.
pub const RECORD_LABEL: &str = "tailkeeper.dev/record";

impl World {
    /// Waits until the object exists and passes `test`, and gives that version.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str, mut test: impl FnMut(&Value) -> bool) -> Value {
        let result = self.cluster().wait(kind, name, &mut |object| object.is_some_and(&mut test));
        self.must(format_args!("wait for {kind} {name}"), result).unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_exists(&self, kind: &str, name: &str) -> Value {
        self.wait(kind, name, |_| true)
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: &str, name: &str) {
        let result = self.cluster().wait(kind, name, &mut |object| object.is_none());
        self.must(format_args!("wait for {kind} {name} to go"), result);
    }

    /// Waits until a condition has this status, at the current generation if it records one. Gives the object.
    #[track_caller]
    pub fn wait_condition(&self, kind: &str, name: &str, condition: &str, status: &str) -> Value {
        self.wait(kind, name, |object| current(object, condition)["status"] == status)
    }

    /// Like [`Self::wait_condition`], for a reason.
    #[track_caller]
    pub fn wait_reason(&self, kind: &str, name: &str, condition: &str, reason: &str) -> Value {
        self.wait(kind, name, |object| current(object, condition)["reason"] == reason)
    }

    /// Like [`Self::wait_condition`], for a message that contains `text`.
    #[track_caller]
    pub fn wait_message(&self, kind: &str, name: &str, condition: &str, text: &str) -> Value {
        self.wait(kind, name, |object| current(object, condition)["message"].text().contains(text))
    }

    /// Waits until the health annotation of an Ingress, Service, Gateway or route has this reason. Gives the object.
    #[track_caller]
    pub fn wait_health(&self, kind: &str, name: &str, reason: &str) -> Value {
        self.wait(kind, name, |object| object["metadata"]["annotations"]["tailkeeper.dev/health"] == reason)
    }

    /// Waits until the objects that match a label selector pass `test`.
    #[track_caller]
    pub fn wait_list(&self, kind: &str, labels: &str, mut test: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
        self.must(format_args!("wait for {kind} {labels}"), self.cluster().wait_list(kind, labels, &mut test))
    }

    /// Waits until `parent` has exactly one child of this kind. This finds children with generated names.
    #[track_caller]
    pub fn wait_child(&self, kind: &str, parent: &str) -> Value {
        self.wait_list(kind, &format!("{}={parent}", PARENT_LABELS[0]), |children| children.len() == 1).remove(0)
    }

    /// Waits for an Event with this reason about an object, and gives the Event.
    #[track_caller]
    pub fn wait_event(&self, kind: &str, name: &str, reason: &str) -> Value {
        let is_wanted = |event: &Value| event["reason"] == reason && is_about(event, kind, name);
        self.wait_list("Event", "", |events| events.iter().any(is_wanted))
            .into_iter()
            .find(is_wanted)
            .unwrap_or_default()
    }

    #[track_caller]
    pub fn wait_tailnet(&self, test: impl Fn(&TailnetState) -> bool) -> TailnetState {
        self.must("wait for the tailnet", self.tailnet().wait(test))
    }

    /// Repeats a request until it gets the wanted answer. This is for what no watch reports, such as the API server
    /// loading a webhook's configuration, a CRD's schema or a Role.
    #[track_caller]
    pub fn retry_until(&self, goal: &str, mut request: impl FnMut() -> bool) {
        let deadline = Instant::now() + patience();
        while !request() {
            assert!(Instant::now() < deadline, "gave up waiting until {goal}{}", self.diagnostics());
        }
    }

    /// Waits until the API server calls both webhooks, which it does a moment after their `caBundle` is written. Until
    /// then it admits everything.
    #[track_caller]
    pub fn wait_for_admission(&self) {
        let dry_run = |spec: Value| {
            self.cluster().dry_run(&json!({
                "apiVersion": "tailscale.com/v1alpha1", "kind": "ProxyGroup", "metadata": {"name": "probe"}, "spec": spec,
            }))
        };
        self.retry_until("the mutating webhook is called", || {
            dry_run(json!({"type": "egress"})).is_ok_and(|reply| reply.object["spec"]["replicas"] == 2)
        });
        self.retry_until("the validating webhook is called", || {
            dry_run(json!({"type": "egress", "replicas": 999})).is_err_and(|refusal| refusal.code == 422)
        });
    }

    /// Restarts a Pod's container, and waits until it runs again.
    #[track_caller]
    pub fn restart_container(&self, pod: &str) {
        let status = |pod: &Value| pod["status"]["containerStatuses"][0].clone();
        let before = status(&self.wait("Pod", pod, |pod| status(pod)["ready"] == true));
        self.kubelet().restart_container(pod);
        self.wait("Pod", pod, |pod| {
            status(pod)["ready"] == true && status(pod)["restartCount"] != before["restartCount"]
        });
    }

    /// Deletes a StatefulSet's Pod, and gives its successor as soon as that exists.
    #[track_caller]
    pub fn replace_pod(&self, name: &str) -> Value {
        let old = self.get("Pod", name);
        self.delete("Pod", name);
        self.wait("Pod", name, |pod| pod.uid() != old.uid())
    }

    /// Waits until the operator has heard of every change so far, and has no pass left for the objects whose name
    /// contains `fragment`. Gives a mark for [`Self::assert_no_changes`].
    ///
    /// Fails if the operator knows no such object, as it is always at rest for a misspelt name.
    #[track_caller]
    pub fn settle(&self, fragment: &str) -> usize {
        let rest = self.wait_for_rest(|text| text.contains(fragment) || is_for_parent_of(fragment, text));
        let mark = self.must("wait for the operator to come to rest", rest);
        assert!(self.operator_knows(fragment), "the operator knows no object whose name contains {fragment:?}");
        mark
    }

    /// Asserts that from `mark` until it is at rest, the operator wrote to no object whose name contains `fragment`.
    /// There must be such an object.
    #[track_caller]
    pub fn assert_no_changes(&self, mark: usize, fragment: &str) {
        self.settle(fragment);
        let changes = self.traffic().changes_since(mark);
        assert_none("wrote", changes.iter().filter(|call| call.name.contains(fragment)));
    }

    /// Asserts that RBAC refused the operator nothing.
    #[track_caller]
    pub fn assert_nothing_forbidden(&self) {
        assert_none("was refused", self.traffic().forbidden().iter());
    }

    /// Waits until no object names `parent` in its labels, no record is about `parent` or `hostname`, and the tailnet has
    /// neither a Tailscale Service nor a device called `hostname` or `hostname-<number>`.
    #[track_caller]
    pub fn assert_nothing_left(&self, parent: &str, hostname: &str) {
        for kind in ["Pod"].into_iter().chain(CHILD_KINDS) {
            for label in PARENT_LABELS {
                self.wait_list(kind, &format!("{label}={parent}"), <[Value]>::is_empty);
            }
        }
        self.wait_list("ConfigMap", RECORD_LABEL, |records| {
            !records.iter().any(|record| is_record_of(record, parent, hostname))
        });
        let is_ours = |name: &str| {
            name == hostname
                || name.rsplit_once('-').is_some_and(|(stem, n)| stem == hostname && n.parse::<u32>().is_ok())
        };
        self.wait_tailnet(|tailnet| {
            !tailnet.services.contains_key(&format!("svc:{hostname}"))
                && !tailnet.devices.values().any(|device| is_ours(&device.hostname))
        });
    }
}

/// Whether a record ConfigMap is about `parent`, one of its children, or the Tailscale Service `hostname`. Records have
/// no parent label, so their name or content must tell.
pub fn is_record_of(record: &Value, parent: &str, hostname: &str) -> bool {
    match record.label(RECORD_LABEL) {
        "name" => {
            let registration = record.data_json("name.json");
            registration["name"] == hostname || registration["holder"]["name"] == parent
        }
        "certificates" => {
            let without_digest = record.name().rsplit_once('-').unwrap_or_default().0;
            without_digest.strip_prefix("tailkeeper-certificates-") == Some(parent)
        }
        "deviations" => {
            let deviations = record.data_json("deviations.json");
            let (_kind, child) = deviations["child"].text().split_once(' ').unwrap_or_default();
            is_named_after(child, parent)
        }
        _ => false,
    }
}

/// Whether `parent` is a run of whole words in `child`, as `web` is in `ts-web-x7k2p`.
fn is_named_after(child: &str, parent: &str) -> bool {
    format!("-{child}-").contains(&format!("-{parent}-"))
}

/// Whether this line of `/queues` has a subject such as `ProxyGroup web`, for a child such as `web-0-config`.
fn is_for_parent_of(child: &str, line: &str) -> bool {
    let subject = line.split_once(": ").and_then(|(_, rest)| rest.split(" (").next()?.rsplit([' ', '/', ':']).next());
    subject.is_some_and(|name| is_named_after(child, name))
}

/// The condition, unless it speaks of an earlier generation.
fn current<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let condition = object.condition(kind);
    let observed = &condition["observedGeneration"];
    if observed.is_null() || *observed == object["metadata"]["generation"] { condition } else { &Value::Null }
}

#[track_caller]
fn assert_none<'a>(deed: &str, calls: impl Iterator<Item = &'a Call>) {
    let calls: Vec<_> = calls.map(Call::to_string).collect();
    assert!(calls.is_empty(), "the operator {deed}:\n{}", calls.join("\n"));
}
