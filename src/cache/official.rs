//! Recognises the official operator. It has no Lease, so only its workload shows that it runs.

use std::sync::Arc;

use serde_json::Value;
use tailkeeper_engine::{Kind, Object};

use super::bodies::{Deployment, Pod};
use super::index::Index;
use super::object::ObjectExt;
use super::view::View;

/// Only its own tailnet node needs this variable, and its chart and manifest always set it.
const SIGNATURE: &str = "OPERATOR_INITIAL_TAGS";
const IMAGE_NAME: &str = "k8s-operator";

/// The official operator's container in a Deployment or Pod.
pub fn container(kind: Kind, json: &str) -> Option<Value> {
    let pod_specs = [(Kind::DEPLOYMENT, "/spec/template/spec/containers"), (Kind::POD, "/spec/containers")];
    let (_, pod_spec) = pod_specs.into_iter().find(|(workload, _)| *workload == kind)?;
    let mut object: Value = serde_json::from_str(json).ok()?;
    let is_official = |container: &Value| {
        let image = container["image"].as_str().and_then(|image| image.rsplit('/').next()?.split([':', '@']).next());
        image == Some(IMAGE_NAME)
            || container["env"].as_array().into_iter().flatten().any(|var| var["name"] == SIGNATURE)
    };
    let containers = object.pointer_mut(pod_spec)?.as_array_mut()?;
    containers.iter().position(is_official).map(|index| containers.swap_remove(index))
}

pub fn is_workload(object: &Object, json: &str) -> bool {
    let is_ours = object.owner().is_some() || object.meta.label("app.kubernetes.io/name") == Some("tailkeeper");
    !is_ours && container(object.kind, json).is_some()
}

/// A Deployment or Pod through which it runs, or is about to.
pub fn running<'a>(view: &View<'a>) -> Option<&'a Arc<Object>> {
    view.members(&Index::OfficialOperator).iter().find(|workload| {
        workload.body::<Deployment>().is_some_and(|deployment| deployment.spec.replicas > 0)
            || workload.body::<Pod>().is_some_and(|pod| !pod.has_ended())
    })
}
