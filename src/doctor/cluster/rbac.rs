//! Whether the operator's ServiceAccount has every right that the shipped manifest grants it.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::json;
use tailkeeper_api::rbac::rules_of;
use tailkeeper_engine::{Need, Watch};

use super::api::Api;
use crate::base::Settings;
use crate::doctor::deadline::CallError;
use crate::doctor::operator::Operator;
use crate::doctor::report::{Outcome, counted, name_some};
use crate::ingest::Coverage;

/// The chart with its default values.
const MANIFEST: &str = include_str!("../../../deploy/install.yaml");
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const REVIEWS_AT_ONCE: usize = 16;

/// What a verb applies to. An empty namespace or name stands for all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Target {
    group: String,
    /// With its subresource, as in `pods/status`.
    resource: String,
    namespace: String,
    name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Right {
    target: Target,
    verb: String,
}

pub async fn check(api: Api<'_>, settings: &Settings, operator: &Operator) -> Result<Outcome, CallError> {
    let rights = needed_rights(settings, operator);
    let review = async |right| Ok::<_, CallError>((right, is_allowed(api, settings, right).await?));
    let answers: Vec<_> = stream::iter(&rights).map(review).buffered(REVIEWS_AT_ONCE).try_collect().await?;

    let mut denied = BTreeMap::<&Target, Vec<&str>>::new();
    for (right, is_allowed) in answers {
        if !is_allowed {
            denied.entry(&right.target).or_default().push(&right.verb);
        }
    }
    let account = format!("ServiceAccount {}/{}", settings.own_namespace, settings.service_account);
    if denied.is_empty() {
        return Ok(Outcome::passed(format_args!("{account} has the {} it needs", counted(rights.len(), "right"))));
    }
    let denied: Vec<String> = denied.iter().map(|(target, verbs)| target.describe(verbs)).collect();
    Ok(Outcome::failed(
        format_args!("{account} may not {}", name_some(&denied, "; ")),
        "restore the ClusterRole, Roles and bindings named tailkeeper, from the chart or deploy/install.yaml",
    ))
}

fn needed_rights(settings: &Settings, operator: &Operator) -> BTreeSet<Right> {
    let mut rights = BTreeSet::new();
    // The watches follow the profile and the operator's namespace, which the manifest has only one case of.
    let coverage = if operator.runs_controllers { Coverage::Everything } else { Coverage::Admission };
    for watch in coverage.watches(settings, operator.kinds) {
        if watch.need != Need::IfPermitted {
            rights.extend(rights_to_watch(&watch));
        }
    }
    if !operator.runs_controllers {
        return rights;
    }

    let cluster_wide = rights_in(&rules_of(MANIFEST, "ClusterRole", "tailkeeper"), "");
    let local = rights_in(&rules_of(MANIFEST, "Role", "tailkeeper"), &settings.namespace);
    for mut right in cluster_wide.into_iter().chain(local) {
        let Right { target, verb } = &mut right;
        if target.resource == "serviceaccounts/token" {
            target.namespace.clone_from(&settings.own_namespace);
            target.name.clone_from(&settings.service_account);
        }
        if target.resource.ends_with("webhookconfigurations") && verb == "patch" && !operator.has_own_ca {
            continue;
        }
        // Its keys are in its own namespace, where it deletes nothing.
        if target.resource == "secrets" && verb != "delete" {
            let target = Target { namespace: settings.own_namespace.clone(), ..target.clone() };
            rights.insert(Right { target, verb: verb.clone() });
        }
        rights.insert(right);
    }
    rights
}

fn rights_to_watch(watch: &Watch) -> [Right; 2] {
    let name = match &watch.only {
        Some(("metadata.name", name)) => name.clone(),
        _ => String::new(),
    };
    let group = watch.kind.api_version.split_once('/').map_or("", |(group, _version)| group);
    let target =
        Target { group: group.into(), resource: watch.kind.plural.into(), namespace: watch.namespace.clone(), name };
    ["list", "watch"].map(|verb| Right { target: target.clone(), verb: verb.into() })
}

fn rights_in(rules: &[PolicyRule], namespace: &str) -> Vec<Right> {
    let mut rights = Vec::new();
    for rule in rules {
        for target in targets_of(rule, namespace) {
            rights.extend(rule.verbs.iter().map(|verb| Right { target: target.clone(), verb: verb.clone() }));
        }
    }
    rights
}

fn targets_of(rule: &PolicyRule, namespace: &str) -> Vec<Target> {
    let names = rule.resource_names.clone().unwrap_or_else(|| vec![String::new()]);
    let mut targets = Vec::new();
    for group in rule.api_groups.iter().flatten() {
        for resource in rule.resources.iter().flatten() {
            targets.extend(names.iter().map(|name| Target {
                group: group.clone(),
                resource: resource.clone(),
                namespace: namespace.into(),
                name: name.clone(),
            }));
        }
    }
    targets
}

async fn is_allowed(api: Api<'_>, settings: &Settings, Right { target, verb }: &Right) -> Result<bool, CallError> {
    let (resource, subresource) = target.resource.split_once('/').unwrap_or((&target.resource, ""));
    let own_namespace = &settings.own_namespace;
    let review = json!({
        "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
        "spec": {
            "user": format!("system:serviceaccount:{own_namespace}:{}", settings.service_account),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{own_namespace}")],
            "resourceAttributes": {
                "verb": verb, "group": target.group, "resource": resource, "subresource": subresource,
                "namespace": target.namespace, "name": target.name,
            },
        },
    });
    Ok(api.call(http::Method::POST, REVIEWS, Some(&review)).await?["status"]["allowed"] == true)
}

impl Target {
    /// Completes "may not".
    fn describe(&self, verbs: &[&str]) -> String {
        let mut text = format!("{} {}", verbs.join(", "), self.resource);
        if !self.group.is_empty() {
            text += &format!(" of {}", self.group);
        }
        if !self.name.is_empty() {
            text += &format!(" named {}", self.name);
        }
        if !self.namespace.is_empty() {
            text += &format!(" in namespace {}", self.namespace);
        }
        text
    }
}
