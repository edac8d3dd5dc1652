//! A ProxyClass has no children. Its plan only finds out what judging it takes.

use serde_json::json;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Cached, Kind, Name};

use crate::apply::{Impact, Pass, Plan, StepError, effect};
use crate::base::Problem;
use crate::base::labels::FINALIZER;
use crate::cache::View;
use crate::converge::{DesiredState, Parent};
use crate::policy::proxy_class::{NodePortRange, has_usual_ports};

impl Parent for ProxyClass {
    fn desired_state(view: &View, class: &Cached<Self>) -> Result<DesiredState, Problem> {
        let needs_range = !has_usual_ports(class) && view.fact::<NodePortRange>(&()).is_none();
        let ask = || effect(Impact::ReadInClusterOnly, "ask for the cluster's node port range", ask_for_range);
        Ok(DesiredState {
            finalizers: vec![FINALIZER],
            extra: Plan::of(needs_range.then(ask)),
            ..DesiredState::default()
        })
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
    let refusal = match pass.writer.cluster.call(http::Method::POST, &path, Some(&service)).await {
        Err(error) if error.is_transient() => return Err(StepError::of_call("try out", Kind::SERVICE, &name, error)),
        reply => reply.err(),
    };
    let range = refusal.iter().flat_map(|refusal| refusal.causes()).find_map(|cause| {
        let range = cause.message.split_once("range of valid ports is")?.1.trim_start();
        let mut numbers = range.split(|c: char| !c.is_ascii_digit()).map(str::parse);
        Some(numbers.next()?.ok()?..=numbers.next()?.ok()?)
    });
    NodePortRange(range).record(&pass.cache);
    Ok(())
}
