//! Whether an operator runs, and so whether what it has stored is current. This type is part of the JSON output.

use k8s_openapi::List;
use k8s_openapi::api::apps::v1::Deployment;
use serde::Serialize;
use serde_json::json;
use tailkeeper_engine::{ApiError, Kind};

use crate::cache::official;
use crate::cli::installed::Installed;
use crate::cli::leader::Leader;

#[derive(Clone, PartialEq, Serialize)]
#[serde(tag = "state")]
pub enum Operator {
    Running,
    /// No tailkeeper leads, and the official operator runs.
    Official,
    NotRunning {
        message: String,
    },
    Unknown {
        message: String,
    },
}

impl Operator {
    pub async fn find(installed: &Installed) -> Self {
        match installed.leader().await {
            Leader::Running(_) => Self::Running,
            Leader::Unknown(cause) => Self::unknown(&cause),
            Leader::Nobody => match official_operator_runs(installed).await {
                Ok(true) => Self::Official,
                Ok(false) => Self::NotRunning { message: format!("no operator runs: {}", why_none_runs(installed)) },
                Err(error) => Self::unknown(&error.to_string()),
            },
        }
    }

    fn unknown(cause: &str) -> Self {
        Self::Unknown { message: format!("cannot tell whether an operator runs and keeps this up to date: {cause}") }
    }

    pub fn is_down(&self) -> bool {
        matches!(self, Self::NotRunning { .. })
    }
}

/// It has no Lease. The cache is not asked, since with `--in` that holds no Deployments.
async fn official_operator_runs(installed: &Installed) -> Result<bool, ApiError> {
    let path = format!("/apis/apps/v1/namespaces/{}/deployments", installed.settings.namespace);
    let deployments: List<Deployment> = installed.connection.get(&path).await?.unwrap_or_default();
    for deployment in deployments.items {
        let is_ours = installed.found().is_some_and(|ours| ours.object.metadata.uid == deployment.metadata.uid);
        let is_ready = deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0) > 0;
        if is_ready && !is_ours && official::container(Kind::DEPLOYMENT, &json!(deployment).to_string()).is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

fn why_none_runs(installed: &Installed) -> String {
    let Some(deployment) = installed.found() else {
        let namespace = &installed.settings.namespace;
        return format!(
            "nothing renews the Lease in namespace {namespace}; install tailkeeper, or give the proxies' namespace with -n"
        );
    };
    let namespace = &deployment.namespace;
    let name = &deployment.name;
    if !deployment.runs_controllers {
        return format!(
            "Deployment {namespace}/{name} runs only the webhook; start the official operator, or set the chart's \
             profile to full"
        );
    }
    if deployment.desired_replicas() == 0 {
        return format!(
            "Deployment {namespace}/{name} has no replicas; start it with `kubectl -n {namespace} scale deployment \
             {name} --replicas=2`"
        );
    }
    format!("no Pod of Deployment {namespace}/{name} leads; see `kubectl -n {namespace} logs deployment/{name}`")
}
