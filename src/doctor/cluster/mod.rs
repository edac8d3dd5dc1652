//! The checks of the cluster. They only read, or write with a dry run.

mod api;
mod crds;
mod images;
mod pod_security;
mod rbac;
mod webhook;

use tailkeeper_engine::Cluster;

use super::deadline::{CallError, Deadline};
use super::operator::Operator;
use super::report::{Check, Outcome};
use crate::base::Settings;
use api::Api;
use pod_security::Privileged;

const VERSION: &str = "kubernetes-version";
const POD_SECURITY: &str = "pod-security";
/// The chart's `kubeVersion`.
const MIN_MINOR_VERSION: u32 = 30;

pub async fn check_before_installation(
    cluster: anyhow::Result<Cluster>,
    namespace: &str,
    deadline: &Deadline,
) -> Vec<Check> {
    let without_cluster = |reason: String| {
        let outcome = Outcome::not_possible(reason);
        vec![Check::new(VERSION, outcome.clone()), Check::new(POD_SECURITY, outcome)]
    };
    let cluster = match cluster {
        Ok(cluster) => cluster,
        Err(error) => return without_cluster(format!("{error:#}")),
    };
    let api = Api { cluster: &cluster, deadline };
    match check_version(api).await {
        Ok(version) => {
            let pod_security = pod_security::check(api, namespace, Privileged::Assumed).await;
            vec![Check::new(VERSION, version), Check::new(POD_SECURITY, pod_security)]
        }
        Err(error) => without_cluster(format!("no cluster answers: {error}")),
    }
}

pub async fn check_installation(
    cluster: &Cluster,
    settings: &Settings,
    operator: &Operator,
    deadline: &Deadline,
) -> Vec<Check> {
    let api = Api { cluster, deadline };
    let (version, pod_security, webhooks, crds, rbac, images) = tokio::join!(
        check_version(api),
        pod_security::check(api, &settings.namespace, Privileged::IfInUse),
        webhook::check(api, settings, operator),
        crds::check(api, operator),
        rbac::check(api, settings, operator),
        images::check(api, settings, operator),
    );

    let mut checks = vec![Check::new(VERSION, version), Check::new(POD_SECURITY, pod_security)];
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::doctor::report::Verdict::{Failed, NotPossible, Passed};

    #[test]
    fn the_oldest_version_that_passes_is_the_charts() {
        let chart = include_str!("../../../deploy/chart/Chart.yaml");
        assert!(chart.contains(&format!("kubeVersion: \">=1.{MIN_MINOR_VERSION}.0-0\"")));
        let verdicts = ["v1.30.0-eks-1", "v1.29.9+k3s1", "v1.100.1", ""].map(|version| judge_version(version).result);
        assert_eq!(verdicts, [Passed, Failed, Passed, NotPossible]);
    }
}
