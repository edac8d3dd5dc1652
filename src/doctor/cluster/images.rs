//! Whether images pull, going by the Pods that exist. Starting a Pod to find out would leave its image on a Node.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use tailkeeper_engine::Kind;

use super::api::{Api, items, text};
use crate::base::Settings;
use crate::doctor::deadline::CallError;
use crate::doctor::operator::Operator;
use crate::doctor::report::{Check, Outcome, counted, name_some};

const IDS: [&str; 3] = ["images", "proxy-image", "api-proxy-image"];
const PULL_FAILURES: [&str; 5] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable"];
const FIX: &str = "check the image's name and the imagePullSecrets; `kubectl describe pod` has the registry's answer";

#[derive(Default)]
struct Pulls {
    pulled: BTreeSet<String>,
    /// Each image that fails, with one Pod that waits for it.
    failing: BTreeMap<String, String>,
}

pub async fn check(api: Api<'_>, settings: &Settings, operator: &Operator) -> Vec<Check> {
    let outcomes = match list_pods(api, settings).await {
        Ok(pods) => {
            let pulls = Pulls::of(&pods, operator);
            [
                pulls.judge_all(),
                pulls.judge_default(&settings.proxy_image),
                pulls.judge_default(&settings.k8s_proxy_image),
            ]
        }
        Err(error) => IDS.map(|_| error.clone().into()),
    };
    IDS.into_iter().zip(outcomes).map(|(id, outcome)| Check::new(id, outcome)).collect()
}

async fn list_pods(api: Api<'_>, settings: &Settings) -> Result<Vec<Value>, CallError> {
    let mut pods = api.list(Kind::POD, &settings.namespace).await?;
    if settings.has_own_namespace() {
        pods.extend(api.list(Kind::POD, &settings.own_namespace).await?);
    }
    Ok(pods)
}

impl Pulls {
    fn of(pods: &[Value], operator: &Operator) -> Self {
        let mut pulls = Self::default();
        for pod in pods {
            let metadata = &pod["metadata"];
            let is_ours = operator.pod_labels.iter().any(|(key, value)| metadata["labels"][key] == *value);
            let counts_as_failure = is_ours && metadata["deletionTimestamp"].is_null();

            for (image, status) in containers_of(pod) {
                let state = &status["state"];
                let reason = text(&state["waiting"]["reason"]);
                if PULL_FAILURES.contains(&reason) {
                    if counts_as_failure {
                        let name = format!("{}/{}", text(&metadata["namespace"]), text(&metadata["name"]));
                        pulls.failing.insert(image.into(), name);
                    }
                } else if state["running"].is_object()
                    || state["terminated"].is_object()
                    || reason == "CrashLoopBackOff"
                {
                    pulls.pulled.insert(image.into());
                }
            }
        }
        pulls
    }

    fn judge_all(&self) -> Outcome {
        let failures: Vec<String> = self.failing.iter().map(|(image, pod)| cannot_pull(pod, image)).collect();
        if !failures.is_empty() {
            return Outcome::failed(name_some(&failures, "; "), FIX);
        }
        if self.pulled.is_empty() {
            return Outcome::not_possible("no Pod has started yet");
        }
        Outcome::passed(format_args!("Pods have pulled {}, and no pull fails", counted(self.pulled.len(), "image")))
    }

    fn judge_default(&self, image: &str) -> Outcome {
        if let Some(pod) = self.failing.get(image) {
            return Outcome::failed(cannot_pull(pod, image), FIX);
        }
        if self.pulled.contains(image) {
            return Outcome::passed(format_args!("a Pod has pulled {image}"));
        }
        Outcome::not_possible(format_args!("no Pod has pulled {image} yet; try it with `docker manifest inspect`"))
    }
}

fn cannot_pull(pod: &str, image: &str) -> String {
    format!("Pod {pod} cannot pull {image}")
}

/// Each container's image as the spec names it, with its status. The status has the runtime's spelling of the image.
fn containers_of(pod: &Value) -> Vec<(&str, &Value)> {
    let mut containers = Vec::new();
    for (specs, statuses) in [("initContainers", "initContainerStatuses"), ("containers", "containerStatuses")] {
        for status in items(&pod["status"][statuses]) {
            if let Some(spec) = items(&pod["spec"][specs]).iter().find(|spec| spec["name"] == status["name"]) {
                containers.push((text(&spec["image"]), status));
            }
        }
    }
    containers
}
