//! A ProxyClass has no children. Its plan only looks up the node port range, for validation.

use std::ops::RangeInclusive;

use serde_json::json;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Cached, Kind, Name};

use crate::apply::{Impact, Pass, Plan, StepError, effect};
use crate::base::Problem;
use crate::base::labels::FINALIZER;
use crate::cache::View;
use crate::converge::{DesiredState, Parent};
use crate::policy::proxy_class::{NodePortRange, has_default_range_ports};

impl Parent for ProxyClass {
    fn desired_state(view: &View, class: &Cached<Self>) -> Result<DesiredState, Problem> {
        let mut extra = Plan::default();
        if !has_default_range_ports(class) && view.fact::<NodePortRange>(&()).is_none() {
            extra.add([effect(Impact::ReadInClusterOnly, "ask for the cluster's node port range", ask_for_range)]);
        }
        Ok(DesiredState { finalizers: vec![FINALIZER], extra, ..DesiredState::default() })
    }
}

/// No API tells the range, but the refusal of an impossible port does. A dry run skips that check.
async fn ask_for_range(pass: Pass) -> Result<(), StepError> {
    let name = Name::new(&pass.cache.settings.namespace, "tailkeeper-node-port-range");
    let service = json!({
        "metadata": { "name": name.name },
        "spec": { "type": "NodePort", "ports": [{ "port": 1, "nodePort": 777_777 }] },
    });
    let path = Kind::SERVICE.collection(&name.namespace);
    let range = match pass.writer.cluster.call(http::Method::POST, &path, Some(&service)).await {
        Err(error) if error.is_transient() => return Err(StepError::of_call("try out", Kind::SERVICE, &name, error)),
        Err(refusal) => refusal.causes().iter().find_map(|cause| range_in(&cause.message)),
        Ok(_) => None,
    };
    NodePortRange(range).record(&pass.cache);
    Ok(())
}

/// From a message such as `The range of valid ports is 30000-32767`.
fn range_in(message: &str) -> Option<RangeInclusive<i64>> {
    let (_, range) = message.split_once("range of valid ports is")?;
    let mut numbers = range.trim_start().split(|character: char| !character.is_ascii_digit());
    let first = numbers.next()?.parse().ok()?;
    let last = numbers.next()?.parse().ok()?;
    Some(first..=last)
}
