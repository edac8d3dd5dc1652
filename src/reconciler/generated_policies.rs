//! Removes the admission policies that the official operator generated from ProxyGroupPolicies.
//!
//! Left in place they would go on enforcing their frozen lists, so that widening a policy would seem to do nothing.

use std::fmt;

use futures::future::BoxFuture;
use http::Method;
use serde_json::{Value, json};
use tailkeeper_api::annotations::{PROXY_GROUP, TAILNET_IP};
use tailkeeper_rules::RuleId;

use super::{Effect, Executor, Plan, Step};
use crate::cache::{Fact, View};
use crate::cluster::{Kind, Name};
use crate::problem::{Cause, Problem};
use crate::writer::{Setback, failed};

const POLICY: Kind = Kind::ValidatingAdmissionPolicy;
const BINDING: Kind = Kind::ValidatingAdmissionPolicyBinding;

/// The generated objects, bindings first.
#[derive(PartialEq)]
struct Leftovers(Vec<(Kind, Name)>);

impl Fact for Leftovers {
    type Key = ();
}

pub fn plan(view: &View) -> Plan {
    if view.settings.disabled.contains(&RuleId::ProxyGroupNotAllowed) {
        return Plan::default();
    }
    match view.fact::<Leftovers>(&()) {
        None => Plan::of([Step::effect(Action::Find)]),
        Some(leftovers) if leftovers.0.is_empty() => Plan::default(),
        Some(leftovers) => {
            let deletions = leftovers.0.iter().map(|(kind, name)| Action::Delete(*kind, name.clone()));
            Plan::of([Action::ConfirmEnforcement].into_iter().chain(deletions).chain([Action::Find]).map(Step::effect))
        }
    }
}

enum Action {
    Find,
    ConfirmEnforcement,
    Delete(Kind, Name),
}

impl Effect for Action {
    fn is_read_only(&self) -> bool {
        !matches!(self, Action::Delete(..))
    }

    fn works_from_outside(&self) -> bool {
        matches!(self, Action::Find)
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let writer = &executor.writer;
            match self {
                Action::Find => {
                    let (policies, bindings) = (list(executor, POLICY).await?, list(executor, BINDING).await?);
                    writer.cache.set_fact(&(), Some(leftovers(&policies, &bindings)));
                    Ok(())
                }
                Action::ConfirmEnforcement => confirm_enforcement(executor).await,
                Action::Delete(kind, name) => {
                    writer.check_leadership()?;
                    match writer.cluster.delete(*kind, name, &json!({})).await {
                        Err(error) if !error.is_not_found() => Err(failed("delete", *kind, name, error)),
                        _ => Ok(()),
                    }
                }
            }
        })
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Action::Find => f.write_str("look for generated admission policies"),
            Action::ConfirmEnforcement => f.write_str("check that the webhook enforces"),
            Action::Delete(kind, name) => write!(f, "delete {kind} {name}"),
        }
    }
}

async fn list(executor: &Executor, kind: Kind) -> Result<Vec<Value>, Setback> {
    match executor.writer.cluster.call(Method::GET, &kind.collection(""), None).await {
        Ok(json) => Ok(serde_json::from_str::<Value>(&json).unwrap_or_default()["items"]
            .as_array()
            .cloned()
            .unwrap_or_default()),
        Err(error) if error.is_not_found() => Ok(Vec::new()),
        Err(error) => Err(failed("list", kind, &Name::global("*"), error)),
    }
}

/// Asks the API server, in a dry run, to store a Service that only our webhook would refuse.
async fn confirm_enforcement(executor: &Executor) -> Result<(), Setback> {
    let service = json!({
        "metadata": { "name": "tailkeeper-probe", "annotations": { TAILNET_IP: "not-an-address" } },
        "spec": { "type": "ExternalName", "externalName": "probe.invalid" },
    });
    let path = format!("{}?dryRun=All", Kind::Service.collection(&executor.writer.cache.settings.namespace));
    let reply = executor.writer.cluster.call(Method::POST, &path, Some(&service)).await;
    if reply.is_err_and(|refusal| refusal.to_string().contains(RuleId::ServiceTargetIp.as_str())) {
        return Ok(());
    }
    let message = "the official operator's admission policies stay until our webhook enforces; check --admission-mode";
    Err(Setback::Failed { problem: Problem::new(Cause::WriteFailed, message), is_transient: true, retry_after: None })
}

/// They carry no label or owner, so both name and shape must match.
fn leftovers(policies: &[Value], bindings: &[Value]) -> Leftovers {
    fn name(object: &Value) -> &str {
        object["metadata"]["name"].as_str().unwrap_or_default()
    }
    fn namespace(object: &Value) -> Option<&str> {
        let is_unmarked = ["labels", "ownerReferences"].iter().all(|mark| object["metadata"][mark].is_null());
        ["ts-ingress-", "ts-egress-"]
            .iter()
            .find_map(|prefix| name(object).strip_prefix(prefix))
            .filter(|_| is_unmarked)
    }
    let is_generated = |policy: &&Value| {
        let is_ours =
            |rule: &Value| rule["expression"].as_str().is_some_and(|expression| expression.contains(PROXY_GROUP));
        namespace(policy).is_some()
            && policy["spec"]["validations"].as_array().is_some_and(|rules| rules.iter().all(is_ours))
    };
    let is_generated_binding = |binding: &&Value| {
        let selected =
            &binding["spec"]["matchResources"]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"];
        namespace(binding).is_some_and(|namespace| selected == namespace)
            && binding["spec"]["policyName"] == name(binding)
            && policies.iter().find(|policy| name(policy) == name(binding)).is_none_or(|policy| is_generated(&policy))
    };
    let bindings = bindings.iter().filter(is_generated_binding).map(|binding| (BINDING, Name::global(name(binding))));
    Leftovers(
        bindings
            .chain(policies.iter().filter(is_generated).map(|policy| (POLICY, Name::global(name(policy)))))
            .collect(),
    )
}
