//! Removes the admission policies that the official operator generated from ProxyGroupPolicies.
//!
//! Left in place they would go on enforcing their frozen lists, so that widening a policy would seem to do nothing.

use http::Method;
use serde_json::{Value, json};
use tailkeeper_api::annotations::{PROXY_GROUP, TAILNET_IP};
use tailkeeper_engine::{Fact, Kind, Name};
use tailkeeper_rules::RuleId;

use crate::apply::{Impact, Instances, Pass, Plan, Step, StepError, Task, effect};
use crate::base::{Cause, Problem};
use crate::cache::View;

const POLICY: Kind = Kind::ADMISSION_POLICY;
const BINDING: Kind = Kind::ADMISSION_POLICY_BINDING;

/// The generated objects, bindings first.
#[derive(PartialEq)]
struct Leftovers(Vec<(Kind, Name)>);

impl Fact for Leftovers {
    type Key = ();
}

pub const TASK: Task = Task {
    title: "generated admission policies",
    category: "GeneratedPolicies",
    instances: Instances::One,
    skips_suspended: true,
    plan,
};

fn plan(view: &View, _: &str) -> Option<Plan> {
    let find = effect(Impact::Read, "look for generated admission policies", async |pass| {
        pass.set_fact(&(), leftovers(&list(&pass, POLICY).await?, &list(&pass, BINDING).await?));
        Ok(())
    });
    Some(match view.fact::<Leftovers>(&()) {
        _ if view.settings.disabled.contains(&RuleId::ProxyGroupNotAllowed) => Plan::default(),
        None => Plan::of([find]),
        Some(leftovers) if leftovers.0.is_empty() => Plan::default(),
        Some(leftovers) => {
            let confirm = effect(Impact::ReadInClusterOnly, "check that the webhook enforces", confirm_enforcement);
            Plan::of([confirm].into_iter().chain(leftovers.0.iter().cloned().map(delete)).chain([find]))
        }
    })
}

fn delete((kind, name): (Kind, Name)) -> Step {
    effect(Impact::Write, format!("delete {kind} {name}"), async move |pass| {
        pass.writer.check_leadership()?;
        match pass.writer.cluster.call(Method::DELETE, &kind.path(&name), Some(&json!({}))).await {
            Err(error) if !error.is_not_found() => Err(StepError::of_call("delete", kind, &name, error)),
            _ => Ok(()),
        }
    })
}

async fn list(pass: &Pass, kind: Kind) -> Result<Vec<Value>, StepError> {
    match pass.writer.cluster.list(kind, "").await {
        Err(error) if !error.is_not_found() => Err(StepError::of_call("list", kind, &Name::global("*"), error)),
        found => Ok(found.unwrap_or_default()),
    }
}

/// Asks the API server, in a dry run, to store a Service that only our webhook would refuse.
async fn confirm_enforcement(pass: Pass) -> Result<(), StepError> {
    let service = json!({
        "metadata": { "name": "tailkeeper-probe", "annotations": { TAILNET_IP: "not-an-address" } },
        "spec": { "type": "ExternalName", "externalName": "probe.invalid" },
    });
    let path = format!("{}?dryRun=All", Kind::SERVICE.collection(&pass.cache.settings.namespace));
    let reply = pass.writer.cluster.call(Method::POST, &path, Some(&service)).await;
    if reply.is_err_and(|refusal| refusal.to_string().contains(RuleId::ServiceTargetIp.as_str())) {
        return Ok(());
    }
    let message = "the official operator's admission policies stay until our webhook enforces; check --admission-mode";
    Err(StepError::Failed { problem: Problem::new(Cause::WriteFailed, message), is_transient: true, retry_after: None })
}

/// They carry no label or owner, so both name and shape must match.
fn leftovers(policies: &[Value], bindings: &[Value]) -> Leftovers {
    fn name(object: &Value) -> &str {
        object["metadata"]["name"].as_str().unwrap_or_default()
    }
    fn namespace(object: &Value) -> Option<&str> {
        let is_unmarked = ["labels", "ownerReferences"].iter().all(|mark| object["metadata"][mark].is_null());
        name(object).strip_prefix("ts-ingress-").or(name(object).strip_prefix("ts-egress-")).filter(|_| is_unmarked)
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
    let policies = policies.iter().filter(is_generated).map(|policy| (POLICY, Name::global(name(policy))));
    Leftovers(bindings.chain(policies).collect())
}
