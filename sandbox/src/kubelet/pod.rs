//! The life of one Pod, from scheduling to its removal.

use std::{sync::Arc, time::Duration};

use http::Method;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    Container, Hold, NODE, Node,
    status::{Progress, Stage, render, stamp},
};
use crate::{ObjectExt, cluster::JSON, json::now, proxy};

/// A real kubelet backs off from 10 s to 5 min.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LAST_BACKOFF: Duration = Duration::from_secs(4);
/// Stands in for the grace period, which the last replica of an egress group uses up.
const PRE_STOP_LIMIT: Duration = Duration::from_secs(10);

struct Pod {
    container: Container,
    progress: watch::Sender<Progress>,
    path: String,
}

pub(super) async fn run(node: Arc<Node>, pod: Arc<Value>) {
    let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace(), pod.name());
    let pod = Pod { container: Container::new(node, pod), progress: watch::Sender::default(), path };
    let (key, uid) = (pod.container.pod.key(), pod.container.pod.uid());
    tokio::select! {
        () = pod.live() => {}
        () = pod.report() => {}
        () = pod.signal_when_deleted() => {}
        // A forced deletion gives the container no time to shut down.
        () = pod.container.node.pods.until(&key, |live| live.is_none_or(|live| live.uid() != uid)) => {}
    }
    pod.container.serve_health(None);
}

impl Pod {
    async fn live(&self) {
        let sigterm = &self.container.sigterm;
        if sigterm.run_until_cancelled(self.prepare()).await.is_some() {
            self.supervise().await;
        }
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.container.pod.uid()}});
        self.write(Method::DELETE, "", JSON, &options).await;
    }

    async fn prepare(&self) {
        let pod = &self.container.pod;
        if pod["spec"]["nodeName"].is_null() {
            self.stay(Hold::Unschedulable, Stage::Unschedulable).await;
            let binding = json!({"metadata": {"name": pod.name(), "uid": pod.uid()}, "target": {"name": NODE}});
            self.write(Method::POST, "/binding", JSON, &binding).await;
        }
        let creating = || Stage::Waiting { reason: "ContainerCreating", message: String::new() };
        let message = format!("Back-off pulling image {}", self.container.spec()["image"]);
        self.stay(Hold::ImagePull, Stage::Waiting { reason: "ImagePullBackOff", message }).await;
        self.stay(Hold::Start, creating()).await;
        for (name, volume) in self.container.volumes() {
            if !volume.can_mount(volume.store.get(&volume.key).as_deref()) {
                self.container.node.note(pod, &format!("volume {name} waits for {}", volume.key));
                self.enter(creating());
                volume.store.until(&volume.key, |object| volume.can_mount(object)).await;
            }
        }
    }

    /// Runs the container again and again, until SIGTERM.
    async fn supervise(&self) {
        let Container { controls, sigterm, node, pod, .. } = &self.container;
        let mut backoff = Duration::ZERO;
        loop {
            let (started, restart_ordered) = (Instant::now(), controls.restart_ordered());
            self.progress.send_modify(|progress| {
                progress.stage = Stage::Running { since: now() };
                progress.restarts += u32::from(progress.last_exit.is_some());
            });
            let (code, words) = tokio::select! {
                biased;
                () = controls.held(Hold::CrashLoop) => (1, "crashed".to_owned()),
                () = restart_ordered => (137, "killed".to_owned()),
                result = proxy::run(&self.container) => match result {
                    Ok(()) => (0, String::new()),
                    Err(error) => (1, format!("{error:#}")),
                },
            };
            self.container.serve_health(None);
            if sigterm.is_cancelled() {
                return;
            }
            node.note(pod, &format!("exited with {code} {words}"));
            if code != 1 || started.elapsed() > LAST_BACKOFF {
                backoff = Duration::ZERO;
            }
            let message = format!("back-off restarting failed container {}", self.container.spec()["name"].text());
            self.progress.send_modify(|progress| {
                progress.last_exit = Some((code, words));
                if !backoff.is_zero() || controls.is_held(Hold::CrashLoop) {
                    progress.stage = Stage::Waiting { reason: "CrashLoopBackOff", message };
                }
            });
            let pause = futures::future::join(sleep(backoff), controls.released(Hold::CrashLoop));
            if sigterm.run_until_cancelled(pause).await.is_none() {
                return;
            }
            backoff = (backoff * 2).clamp(FIRST_BACKOFF, LAST_BACKOFF);
        }
    }

    async fn signal_when_deleted(&self) {
        let Container { controls, sigterm, node, pod, .. } = &self.container;
        node.pods.until(&pod.key(), |live| live.is_some_and(Value::is_terminating)).await;
        controls.released(Hold::Termination).await;
        if let Some(path) = self.container.spec()["lifecycle"]["preStop"]["httpGet"]["path"].as_str() {
            let _ = tokio::time::timeout(PRE_STOP_LIMIT, proxy::pre_stop(&self.container, path)).await;
        }
        sigterm.cancel();
        std::future::pending().await
    }

    /// Writes the status whenever the container's progress or a readiness gate changes it.
    async fn report(&self) {
        let Container { node, pod, ips, .. } = &self.container;
        let (mut progress, mut live) = (self.progress.subscribe(), node.pods.subscribe(&pod.key()));
        let mut written = Value::Null;
        loop {
            let current = live.borrow_and_update().clone().unwrap_or_else(|| pod.clone());
            let status = render(&current, ips, &progress.borrow_and_update());
            if let Some(status) = status.filter(|status| *status != written) {
                let patch = json!({"metadata": {"uid": pod.uid()}, "status": stamp(status.clone(), &written)});
                self.write(Method::PATCH, "/status", "application/strategic-merge-patch+json", &patch).await;
                written = status;
            }
            tokio::select! {
                _ = progress.changed() => {}
                _ = live.changed() => {}
            }
        }
    }

    async fn stay(&self, hold: Hold, stage: Stage) {
        if self.container.controls.is_held(hold) {
            self.enter(stage);
            self.container.controls.released(hold).await;
        }
    }

    fn enter(&self, stage: Stage) {
        self.progress.send_modify(|progress| progress.stage = stage);
    }

    /// Retries while the API server is away. Other refusals mean that the Pod is gone or being replaced.
    async fn write(&self, method: Method, subresource: &str, content_type: &str, body: &Value) {
        let (node, path) = (&self.container.node, format!("{}{subresource}", self.path));
        loop {
            match node.client.write(method.clone(), &path, content_type, body).await {
                Err(error) if matches!(error.code, 0 | 429 | 500..) => sleep(FIRST_BACKOFF).await,
                Err(error) if !matches!(error.code, 404 | 409) => {
                    return node.note(&self.container.pod, &format!("{method} {path}: {error}"));
                }
                _ => return,
            }
        }
    }
}
