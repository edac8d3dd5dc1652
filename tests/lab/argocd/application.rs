//! An Argo CD Application, driven through its custom resource as `argocd app` would through Argo CD's API server.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, lab::ARGOCD_NAMESPACE};

use crate::trial::Trial;

const KIND: &str = "Application";
/// Argo CD takes this annotation off once it has compared the application again.
const REFRESH: &str = "argocd.argoproj.io/refresh";

pub struct Application<'a> {
    t: &'a Trial<'a>,
    key: String,
}

impl<'a> Application<'a> {
    /// Creates one that syncs `source` to a namespace, and only when it is told to.
    pub fn create(t: &'a Trial<'a>, name: &str, namespace: &str, source: Value) -> Result<Self> {
        let destination = json!({"server": "https://kubernetes.default.svc", "namespace": namespace});
        t.cluster.create(&json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": KIND,
            "metadata": {"name": name, "namespace": ARGOCD_NAMESPACE},
            "spec": {"project": "default", "source": source, "destination": destination},
        }))?;
        Ok(Self { t, key: format!("{ARGOCD_NAMESPACE}/{name}") })
    }

    pub fn set_source(&self, source: Value) -> Result<()> {
        self.t.cluster.patch(KIND, &self.key, &json!([{"op": "replace", "path": "/spec/source", "value": source}]))?;
        Ok(())
    }

    /// Syncs the latest commit with pruning, and fails if the sync does.
    pub fn sync(&self) -> Result<()> {
        let mut failures = self.try_sync()?;
        // Argo CD takes a CRD for Degraded in the moment before it is established, and the manual says to sync again.
        if !failures.is_empty() && failures.iter().all(|failure| failure.ends_with("CRD is not established")) {
            self.t.say(&format!("{}: syncing again, as {} CRDs were not yet established", self.key, failures.len()));
            failures = self.try_sync()?;
        }
        ensure!(failures.is_empty(), "the sync of {} failed: {failures:?}", self.key);
        Ok(())
    }

    /// Gives what failed, which is nothing if the sync succeeded.
    fn try_sync(&self) -> Result<Vec<String>> {
        self.refresh()?;
        self.t.cluster.patch(KIND, &self.key, &json!({"operation": {"sync": {"prune": true}}}))?;
        let synced = self.wait("finish its sync", |application| application["operation"].is_null())?;
        let state = &synced["status"]["operationState"];

        let mut failures = Vec::new();
        for object in state["syncResult"]["resources"].items() {
            if object["hookPhase"] == "Failed" {
                failures.push(format!("{}: {}", kind_and_name(object), object["message"].text()));
            }
        }
        if failures.is_empty() && state["phase"] != "Succeeded" {
            failures.push(state["message"].text().to_owned());
        }
        Ok(failures)
    }

    /// Has Argo CD compare git with the cluster now, and gives the objects that differ as `Kind/name`.
    pub fn drift(&self) -> Result<Vec<String>> {
        let application = self.refresh()?;
        let status = &application["status"];
        ensure!(status["sync"]["status"] != "Unknown", "{} was not compared: {}", self.key, status["conditions"]);
        let drifted = status["resources"].items().iter().filter(|object| object["status"] != "Synced");
        Ok(drifted.map(kind_and_name).collect())
    }

    /// Waits until it is Healthy and Synced. After CRDs have changed, Argo CD's cache is behind for a while.
    pub fn check_settled(&self) -> Result<()> {
        self.refresh()?;
        self.wait("be Healthy and Synced", |application| {
            let status = &application["status"];
            status["health"]["status"] == "Healthy" && status["sync"]["status"] == "Synced"
        })?;
        Ok(())
    }

    pub fn wait_health(&self, health: &str) -> Result<Value> {
        self.wait(&format!("be {health}"), |application| application["status"]["health"]["status"] == health)
    }

    /// Waits until the object `Kind/name` has this health.
    pub fn wait_health_of(&self, object: &str, health: &str) -> Result<()> {
        self.wait(&format!("have {object} {health}"), |application| {
            health_of(application, object)["status"] == health
        })?;
        Ok(())
    }

    /// Waits until the message of that object's health starts with `reason`, and gives the health.
    pub fn wait_reason_of(&self, object: &str, reason: &str) -> Result<String> {
        let has_reason = |application: &Value| health_of(application, object)["message"].text().starts_with(reason);
        let application = self.wait(&format!("say {reason} of {object}"), has_reason)?;
        Ok(health_of(&application, object)["status"].text().to_owned())
    }

    fn refresh(&self) -> Result<Value> {
        self.t.cluster.patch(KIND, &self.key, &json!({"metadata": {"annotations": {REFRESH: "normal"}}}))?;
        self.wait("be refreshed", |application| application["metadata"]["annotations"][REFRESH].is_null())
    }

    fn wait(&self, goal: &str, test: impl Fn(&Value) -> bool) -> Result<Value> {
        self.t.wait(KIND, &self.key, test).with_context(|| format!("{} did not {goal}. {}", self.key, self.summary()))
    }

    /// What Argo CD last said of the sync, and of each object that is not well.
    fn summary(&self) -> String {
        let Ok(Some(application)) = self.t.cluster.get(KIND, &self.key) else { return String::new() };
        let status = &application["status"];
        let mut summary = format!("{} {}", status["operationState"]["message"], status["conditions"]);
        for object in status["resources"].items() {
            if object["status"] != "Synced" || !matches!(object["health"]["status"].text(), "" | "Healthy") {
                summary += &format!("\n{} {} {}", kind_and_name(object), object["status"], object["health"]);
            }
        }
        summary
    }
}

/// The health that an Application's status gives its object `Kind/name`. Null if Argo CD has no check for the kind.
pub fn health_of<'a>(application: &'a Value, object: &str) -> &'a Value {
    let listed = application["status"]["resources"].items().iter().find(|listed| kind_and_name(listed) == object);
    listed.map_or(&Value::Null, |listed| &listed["health"])
}

fn kind_and_name(listed: &Value) -> String {
    format!("{}/{}", listed["kind"].text(), listed["name"].text())
}
