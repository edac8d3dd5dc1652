//! The checks of the cluster. They only read, or write with a dry run.

mod api;
mod crds;
mod images;
mod pod_security;
mod rbac;
mod webhook;

use super::deadline::{CallError, Deadline};
use super::process::Process;
use super::report::{Check, Outcome};
use crate::cli::connection::Connection;
use crate::cli::installed::Installed;
use crate::cli::leader::Leader;
use api::Api;
use pod_security::Privileged;

const VERSION: &str = "kubernetes-version";
const POD_SECURITY: &str = "pod-security";
/// The chart's `kubeVersion`.
const MIN_MINOR_VERSION: u32 = 30;

pub async fn check_before_installation(
    connection: anyhow::Result<Connection>,
    namespace: &str,
    deadline: &Deadline,
) -> Vec<Check> {
    let without_cluster = |reason: String| {
        let outcome = Outcome::not_possible(reason);
        vec![Check::new(VERSION, outcome.clone()), Check::new(POD_SECURITY, outcome)]
    };
    let connection = match connection {
        Ok(connection) => connection,
        Err(error) => return without_cluster(format!("{error:#}")),
    };
    let api = Api { cluster: &connection.cluster, deadline };
    match check_version(api).await {
        Ok(version) => {
            let pod_security = pod_security::check(api, namespace, Privileged::Assumed).await;
            vec![Check::new(VERSION, version), Check::new(POD_SECURITY, pod_security)]
        }
        Err(error) => without_cluster(format!("no cluster answers: {error}")),
    }
}

pub async fn check_installation(installed: &Installed, process: &Process<'_>, deadline: &Deadline) -> Vec<Check> {
    let api = Api { cluster: &installed.connection.cluster, deadline };
    let settings = &installed.settings;
    let (version, pod_security, leader, webhooks, crds, rbac, images) = tokio::join!(
        check_version(api),
        pod_security::check(api, &settings.namespace, Privileged::IfInUse),
        check_leader(installed, process, deadline),
        webhook::check(api, settings, process),
        crds::check(api, process),
        rbac::check(api, settings, process),
        images::check(api, settings),
    );

    let mut checks =
        vec![Check::new(VERSION, version), Check::new(POD_SECURITY, pod_security), Check::new("leader", leader)];
    checks.extend(webhooks);
    checks.extend([Check::new("crds", crds), Check::new("rbac", rbac)]);
    checks.extend(images);
    checks
}

async fn check_version(api: Api<'_>) -> Result<Outcome, CallError> {
    let version = api.get("/version").await?.unwrap_or_default();
    Ok(judge_version(version["gitVersion"].as_str().unwrap_or_default()))
}

fn judge_version(version: &str) -> Outcome {
    let minor = version.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    match minor {
        Some(minor) if minor >= MIN_MINOR_VERSION => Outcome::passed(format_args!("Kubernetes is {version}")),
        Some(_) => Outcome::failed(
            format_args!("Kubernetes is {version}"),
            format_args!("upgrade the cluster to 1.{MIN_MINOR_VERSION} or later"),
        ),
        None => Outcome::not_possible(format_args!("the version {version:?} is of no known form")),
    }
}

async fn check_leader(installed: &Installed, process: &Process<'_>, deadline: &Deadline) -> Outcome {
    let deployment = process.deployment;
    if !deployment.runs_controllers {
        return Outcome::not_possible("this installation runs only the webhook, which needs no leader");
    }
    let (namespace, name) = (&deployment.namespace, &deployment.name);
    match deadline.wait(installed.leader()).await {
        Some(Leader::Running(holder)) => Outcome::passed(format_args!("{holder} holds the Lease")),
        Some(Leader::Nobody) if deployment.desired_replicas() == 0 => Outcome::failed(
            format_args!("no operator leads, as Deployment {namespace}/{name} is scaled to 0"),
            "scale it up",
        ),
        Some(Leader::Nobody) => Outcome::failed(
            format_args!(
                "no operator leads; {} of the {} replicas of Deployment {namespace}/{name} are ready",
                deployment.ready_replicas(),
                deployment.desired_replicas()
            ),
            format_args!("see why with `kubectl -n {namespace} logs deployment/{name}`"),
        ),
        Some(Leader::Unknown(reason)) => Outcome::not_possible(reason),
        None => CallError::TimedOut.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::doctor::report::Verdict::{Failed, NotPossible, Passed};

    #[test]
    fn the_oldest_version_that_passes_is_the_charts() {
        let chart = include_str!("../../../../deploy/chart/Chart.yaml");
        assert!(chart.contains(&format!("kubeVersion: \">=1.{MIN_MINOR_VERSION}.0-0\"")));
        let verdicts = ["v1.30.0-eks-1", "v1.29.9+k3s1", "v1.100.1", ""].map(|version| judge_version(version).result);
        assert_eq!(verdicts, [Passed, Failed, Passed, NotPossible]);
    }
}
