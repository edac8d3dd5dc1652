//! Whether Pod Security lets privileged proxies into their namespace.

use serde_json::{Value, json};
use tailkeeper_engine::{Kind, Name};

use super::api::{Api, items, text};
use crate::doctor::deadline::CallError;
use crate::doctor::report::Outcome;

const ENFORCE_LABEL: &str = "pod-security.kubernetes.io/enforce";
const REFUSED: &str = "the proxies of Connectors and of egress, and those of Services and ingress ProxyGroups that \
                       lack tailkeeper.dev/userspace";

/// When a refusal of privileged Pods is a failure.
#[derive(Clone, Copy, PartialEq)]
pub enum Privileged {
    Assumed,
    /// Only if a StatefulSet in the namespace has them. Standalone Ingresses, for one, need none.
    IfInUse,
}

enum Admission {
    Admitted,
    Refused,
    /// With the reason.
    Unknown(String),
}

pub async fn check(api: Api<'_>, namespace: &str, privileged: Privileged) -> Result<Outcome, CallError> {
    match admission_in(api, namespace).await? {
        Admission::Admitted => {
            return Ok(Outcome::passed(format_args!("namespace {namespace} admits privileged Pods")));
        }
        Admission::Unknown(reason) => return Ok(Outcome::not_possible(reason)),
        Admission::Refused => {}
    }

    let message = format!("Pod Security refuses privileged Pods in namespace {namespace}: {REFUSED}");
    if privileged == Privileged::IfInUse && !api.list(Kind::STATEFUL_SET, namespace).await?.iter().any(is_privileged) {
        return Ok(Outcome::passed(format_args!("{message}. None is there yet")));
    }
    Ok(Outcome::failed(
        message,
        format_args!("kubectl label --overwrite namespace {namespace} {ENFORCE_LABEL}=privileged"),
    ))
}

/// Asks by a dry run, since the cluster's default level and its exemptions cannot be read. The label is second best.
async fn admission_in(api: Api<'_>, namespace: &str) -> Result<Admission, CallError> {
    let container =
        json!({ "name": "tailscale", "image": "tailscale/tailscale", "securityContext": { "privileged": true } });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": { "generateName": "tailkeeper-doctor-" },
        "spec": { "containers": [container] },
    });
    let refusal = match api.dry_run(&Kind::POD.collection(namespace), &pod).await {
        Ok(_) => return Ok(Admission::Admitted),
        Err(error) if error.cluster_code().is_none() => return Err(error),
        Err(error) => error.to_string(),
    };
    if refusal.contains("violates PodSecurity") {
        return Ok(Admission::Refused);
    }

    let Some(object) = api.get(&Kind::NAMESPACE.path(&Name::global(namespace))).await? else {
        return Ok(Admission::Unknown(format!(
            "namespace {namespace} does not exist yet; create it, and run this again"
        )));
    };
    Ok(match text(&object["metadata"]["labels"][ENFORCE_LABEL]) {
        "privileged" => Admission::Admitted,
        "" => Admission::Unknown(format!("the dry run of a privileged Pod was refused for another reason: {refusal}")),
        _ => Admission::Refused,
    })
}

fn is_privileged(stateful_set: &Value) -> bool {
    let pod = &stateful_set["spec"]["template"]["spec"];
    let mut containers = items(&pod["initContainers"]).iter().chain(items(&pod["containers"]));
    containers.any(|container| container["securityContext"]["privileged"] == true)
}
