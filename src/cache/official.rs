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
    let pointer = if kind == Kind::DEPLOYMENT {
        "/spec/template/spec/containers"
    } else if kind == Kind::POD {
        "/spec/containers"
    } else {
        return None;
    };
    let object: Value = serde_json::from_str(json).ok()?;
    object.pointer(pointer)?.as_array()?.iter().find(|container| is_official(container)).cloned()
}

fn is_official(container: &Value) -> bool {
    let image = container["image"].as_str().unwrap_or_default();
    let name_and_tag = image.rsplit('/').next().unwrap_or(image);
    if name_and_tag.split([':', '@']).next() == Some(IMAGE_NAME) {
        return true;
    }
    container["env"].as_array().is_some_and(|env| env.iter().any(|variable| variable["name"] == SIGNATURE))
}

/// Whether this is a Deployment or Pod of the official operator.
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
