//! Gives every Pod the chart's pull secrets, which the chart puts on the shared ServiceAccount.
//!
//! They go on each account that we make, as a change there restarts nothing. Kubernetes gives a Pod those of its
//! account only if it lists none itself, so a template that lists some gets them too.

use serde_json::Value;
use tailkeeper_engine::{Child, Kind, Object};

use super::rbac::SHARED_ACCOUNT;
use crate::cache::View;

const FIELD: &str = "imagePullSecrets";
const IN_TEMPLATE: &str = "/spec/template/spec/imagePullSecrets";

/// Adds the pull secrets to a ServiceAccount, or to a workload that lists its own. Any other child stays as it is.
pub fn add_to(view: &View, child: &mut Child) {
    if child.kind == Kind::SERVICE_ACCOUNT {
        // OpenShift adds a pull secret to each account, so none is ever removed.
        let mut secrets = of_account(view, &child.name);
        add_shared(view, &mut secrets);
        if !secrets.is_empty() {
            child.body[FIELD] = secrets.into();
        }
    } else if child.kind.is_workload()
        && let Some(Value::Array(secrets)) = child.body.pointer_mut(IN_TEMPLATE)
        && !secrets.is_empty()
    {
        add_shared(view, secrets);
    }
}

fn add_shared(view: &View, secrets: &mut Vec<Value>) {
    for shared in of_account(view, SHARED_ACCOUNT) {
        if !secrets.contains(&shared) {
            secrets.push(shared);
        }
    }
}

fn of_account(view: &View, name: &str) -> Vec<Value> {
    let secrets = |account: &Object| -> Vec<Value> { account.field(&[FIELD]) };
    view.aspect(Kind::SERVICE_ACCOUNT, &view.local_name(name), secrets).unwrap_or_default()
}
