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
    if view.settings.disabled.contains(&RuleId::ProxyGroupNotAllowed) {
        return Some(Plan::default());
    }
    let find = effect(Impact::Read, "look for generated admission policies", async |pass| {
        let policies = list(&pass, POLICY).await?;
        let bindings = list(&pass, BINDING).await?;
        pass.set_fact(&(), leftovers(&policies, &bindings));
        Ok(())
    });
    let Some(leftovers) = view.fact::<Leftovers>(&()) else { return Some(Plan::of([find])) };
    if leftovers.0.is_empty() {
        return Some(Plan::default());
    }

    let mut steps = vec![effect(Impact::ReadInClusterOnly, "check that the webhook enforces", confirm_enforcement)];
    steps.extend(leftovers.0.iter().cloned().map(delete));
    steps.push(find);
    Some(Plan::of(steps))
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
    let message = "the official operator's admission policies are kept until tailkeeper's webhook denies invalid \
                   objects; check that --admission-mode is enforce, and run `tailkeeper doctor`";
    Err(StepError::Failed { problem: Problem::new(Cause::WriteFailed, message), is_transient: true, retry_after: None })
}

/// They carry no label or owner, so both name and shape must match.
fn leftovers(policies: &[Value], bindings: &[Value]) -> Leftovers {
    let mut leftovers = Vec::new();
    for binding in bindings {
        if is_generated_binding(binding, policies) {
            leftovers.push((BINDING, Name::global(name_of(binding))));
        }
    }
    for policy in policies {
        if is_generated_policy(policy) {
            leftovers.push((POLICY, Name::global(name_of(policy))));
        }
    }
    Leftovers(leftovers)
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// The namespace that a policy or binding was generated for, going by its name.
fn generated_for(object: &Value) -> Option<&str> {
    let metadata = &object["metadata"];
    if !metadata["labels"].is_null() || !metadata["ownerReferences"].is_null() {
        return None;
    }
    let name = name_of(object);
    name.strip_prefix("ts-ingress-").or(name.strip_prefix("ts-egress-"))
}

fn is_generated_policy(policy: &Value) -> bool {
    let Some(rules) = policy["spec"]["validations"].as_array() else { return false };
    let is_about_groups = |rule: &Value| rule["expression"].as_str().is_some_and(|cel| cel.contains(PROXY_GROUP));
    generated_for(policy).is_some() && rules.iter().all(is_about_groups)
}

fn is_generated_binding(binding: &Value, policies: &[Value]) -> bool {
    let Some(namespace) = generated_for(binding) else { return false };
    let spec = &binding["spec"];
    let selected = &spec["matchResources"]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"];
    if selected != namespace || spec["policyName"] != name_of(binding) {
        return false;
    }
    // Its policy may be gone already.
    policies.iter().find(|policy| name_of(policy) == name_of(binding)).is_none_or(is_generated_policy)
}
