//! A Pod's status, as its kubelet would report it.

use std::net::IpAddr;

use serde_json::{Value, json};

use crate::{ObjectExt, json::now};

#[derive(Clone, Default, PartialEq)]
pub(super) enum Stage {
    #[default]
    New,
    Unschedulable,
    Waiting {
        reason: &'static str,
        message: String,
    },
    Running {
        since: String,
    },
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Progress {
    pub stage: Stage,
    pub restarts: u32,
    /// The exit code and last words of the previous container.
    pub last_exit: Option<(i32, String)>,
}

/// A strategic merge patch for the status. It leaves alone the conditions that others own, such as readiness gates.
pub(super) fn render(pod: &Value, ips: &[IpAddr], progress: &Progress) -> Option<Value> {
    let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
        let status = if holds { "True" } else { "False" };
        let explain = |text: &str| (!holds).then(|| text.to_owned());
        json!({"type": kind, "status": status, "reason": explain(reason), "message": explain(message)})
    };
    let state = match &progress.stage {
        Stage::New => return None,
        Stage::Unschedulable => {
            let message = "0/1 nodes are available: 1 Insufficient cpu.";
            return Some(json!({"conditions": [condition("PodScheduled", false, "Unschedulable", message)]}));
        }
        Stage::Waiting { reason, message } => json!({"waiting": {"reason": reason, "message": message}}),
        Stage::Running { since } => json!({"running": {"startedAt": since}}),
    };
    let running = matches!(progress.stage, Stage::Running { .. });
    let has_started = running || progress.last_exit.is_some();
    let gates = pod["spec"]["readinessGates"].items();
    let gates_pass = gates.iter().all(|gate| pod.condition(gate["conditionType"].text())["status"] == "True");
    let (unready, why) = if running {
        ("ReadinessGatesNotReady", "a readiness gate has not passed")
    } else {
        ("ContainersNotReady", "containers with unready status")
    };

    let statuses = |field: &str, state: &Value, ready: bool| -> Vec<Value> {
        let status = |container: &Value| {
            let (name, image) = (&container["name"], &container["image"]);
            json!({"name": name, "image": image, "imageID": "", "state": state, "ready": ready, "restartCount": 0})
        };
        pod["spec"][field].items().iter().map(status).collect()
    };
    // Before the first start, it is the init container that waits, as it runs the same image.
    let initialized = has_started || pod["spec"]["initContainers"].items().is_empty();
    let (init_state, main_state) = if initialized {
        (terminated(0, ""), state)
    } else {
        (state, json!({"waiting": {"reason": "PodInitializing"}}))
    };
    let mut containers = statuses("containers", &main_state, running);
    for container in &mut containers {
        container["started"] = running.into();
        container["restartCount"] = progress.restarts.into();
        container["lastState"] =
            progress.last_exit.as_ref().map_or(json!({}), |(code, words)| terminated(*code, words));
    }
    let mut status = json!({
        "phase": if has_started { "Running" } else { "Pending" },
        "initContainerStatuses": statuses("initContainers", &init_state, initialized),
        "containerStatuses": containers,
        "conditions": [
            condition("PodScheduled", true, "", ""),
            condition("Initialized", initialized, "ContainersNotInitialized", "containers with incomplete status"),
            condition("ContainersReady", running, unready, why),
            condition("Ready", running && gates_pass, unready, why),
        ],
    });
    if has_started {
        status["podIP"] = json!(ips[0]);
        status["podIPs"] = ips.iter().map(|ip| json!({"ip": ip})).collect();
    }
    Some(status)
}

/// Dates the conditions that differ from those of `previous`.
pub(super) fn stamp(mut status: Value, previous: &Value) -> Value {
    for condition in status["conditions"].as_array_mut().into_iter().flatten() {
        let same = |old: &Value| old["type"] == condition["type"] && old["status"] == condition["status"];
        if !previous["conditions"].items().iter().any(same) {
            condition["lastTransitionTime"] = now().into();
        }
    }
    status
}

fn terminated(code: i32, message: &str) -> Value {
    let reason = if code == 0 { "Completed" } else { "Error" };
    json!({"terminated": {"exitCode": code, "reason": reason, "message": message}})
}
