//! Gathers what `plan` prints. These types are its JSON output.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use tailkeeper_api::{Ingress, ProxyGroup};
use tailkeeper_engine::{Cached, Kind, Object};

use super::dry_run::{DryRun, WriteRequest};
use super::official_settings::{self, Mismatch};
use super::unknown_fields::{self, UnknownField};
use crate::base::{Cause, Subject};
use crate::cache::{Body, ObjectExt, Pod, StatefulSet, View, official};
use crate::installation::least_privilege;
use crate::kinds::{self, api_proxy};
use crate::policy::findings;
use crate::records::template::Inherited;
use crate::tailscale_service::group_config::GroupConfig;
use crate::wave;
use crate::workload::pod::CONFIG_VOLUME_PREFIX;
use crate::workload::rbac;

#[derive(Default, Serialize)]
pub struct PlanReport {
    pub writes: Vec<Write>,
    /// What would change on a tailnet, or outside the cache.
    pub calls: BTreeSet<String>,
    pub restarts: Vec<Restart>,
    pub inherited: Vec<InheritedTemplate>,
    /// What the rules deny.
    pub refused: Vec<Fault>,
    /// What cannot be reconciled until something else changes.
    pub blocked: Vec<Fault>,
    pub warnings: Vec<Fault>,
    /// What works today, and would stop.
    pub unsupported: Vec<String>,
    #[serde(rename = "unknownFields")]
    pub unknown_fields: Vec<UnknownField>,
    pub notes: Vec<String>,
}

/// A write to the cluster, and the fields that it changes.
#[derive(Serialize)]
pub struct Write {
    #[serde(flatten)]
    pub request: WriteRequest,
    pub fields: BTreeSet<String>,
}

/// A workload whose Pods would restart.
#[derive(Serialize)]
pub struct Restart {
    pub workload: String,
    pub pods: Vec<String>,
    pub because: Vec<String>,
    /// Whether it waits until the workload before it works.
    #[serde(rename = "inTurn", skip_serializing_if = "std::ops::Not::not")]
    pub in_turn: bool,
}

/// A Pod template that stays as it is until it is refreshed.
#[derive(Serialize)]
pub struct InheritedTemplate {
    pub object: String,
    pub workload: String,
    pub differences: Vec<String>,
}

#[derive(Serialize)]
pub struct Fault {
    pub object: String,
    pub message: String,
}

impl PlanReport {
    /// What can be told from the cluster as it is, before the dry run changes the cache.
    pub fn of_cluster(view: &View) -> Self {
        let mut report = Self { unknown_fields: unknown_fields::find(view), ..Self::default() };
        for object in view.parents() {
            report.add_denials(view, object);
            report.add_unsupported_features(view, object);
        }
        report.unsupported.sort();
        report.refused.sort_by(|a, b| a.object.cmp(&b.object));

        report.note_official_operator(view);
        if let Some(obstacle) = wave::obstacle(view) {
            report.notes.push(format!("a change to many workloads is under way, and waits for {obstacle}"));
        }
        report.note_narrowed_rights(view);
        report.note_api_proxy_images(view);
        for mismatch in official_settings::mismatches(view) {
            match mismatch {
                Mismatch::Breaking(message) => report.unsupported.push(message),
                Mismatch::Different(message) => report.notes.push(message),
            }
        }
        report
    }

    fn add_denials(&mut self, view: &View, object: &Arc<Object>) {
        for finding in findings(view, object) {
            if !finding.is_denial() {
                continue;
            }
            let mut message = finding.to_string();
            if finding.rule.refuses_only_a_part() {
                message += " (this part is closed, and the rest served)";
            }
            self.refused.push(Fault { object: format!("{object:?}"), message });
        }
    }

    fn add_unsupported_features(&mut self, view: &View, object: &Arc<Object>) {
        if let Some(ingress) = Cached::<Ingress>::of(object)
            && object.is_ours(view)
        {
            self.unsupported.extend(kinds::would_stop(view, &ingress));
        }
        self.unsupported.extend(GroupConfig::diverted_requests(view, object).unwrap_or_default());
    }

    fn note_official_operator(&mut self, view: &View) {
        if let Some(workload) = official::running(view) {
            let note = format!("the official operator runs as {workload:?}; tailkeeper reconciles once it has stopped");
            self.notes.push(note);
        }
    }

    fn note_narrowed_rights(&mut self, view: &View) {
        if let Some(role) = least_privilege::broad_role(view) {
            self.notes.push(format!(
                "{role:?} has let proxies read every Secret beside them; once tailkeeper has narrowed it, replace any \
                 OAuth client that was kept in namespace {}",
                view.settings.namespace
            ));
        }
        for pod in view.all::<Pod>() {
            if pod.account() == rbac::SHARED_ACCOUNT && pod.object.owner().is_none() && !pod.has_ended() {
                self.unsupported.push(format!(
                    "{:?} is no proxy of the operator's, and runs as the ServiceAccount {}, which loses its rights on \
                     Secrets; give it a ServiceAccount of its own",
                    pod.object,
                    pod.account()
                ));
            }
        }
    }

    fn note_api_proxy_images(&mut self, view: &View) {
        if view.settings.api_proxy.is_some() && view.local::<StatefulSet>(api_proxy::NAME).is_none() {
            let images = format!("{} and {}", view.settings.proxy_image, api_proxy::authenticator_image(view.settings));
            self.notes.push(format!("kubectl over the tailnet will need a Node that can pull {images}"));
        }
    }

    /// Adds what the dry run found. The view shows the cache as the dry run left it.
    pub fn add_dry_run(&mut self, view: &View, dry_run: DryRun) {
        for (request, fields) in dry_run.writes {
            let write = Write { request, fields };
            if let Some(mut restart) = restart_caused_by(view, &write) {
                let request = &write.request;
                restart.in_turn = request.kind == Kind::STATEFUL_SET.name && dry_run.in_turn.contains(&request.name);
                self.restarts.push(restart);
            }
            self.writes.push(write);
        }
        for (subject, problem) in dry_run.blocked {
            let object = subject.to_string();
            let is_listed_as_refused =
                problem.cause == Cause::Invalid && self.refused.iter().any(|refused| refused.object == object);
            if !is_listed_as_refused {
                self.blocked.push(Fault { object, message: problem.to_string() });
            }
        }
        for warning in dry_run.warnings {
            self.warnings.push(Fault { object: warning.object, message: warning.message });
        }
        for (workload, inherited) in Inherited::all(view) {
            self.inherited.push(InheritedTemplate {
                object: workload.owner().map(Subject::to_string).unwrap_or_default(),
                workload: format!("{} {}", workload.kind, workload.meta.name),
                differences: inherited.differences,
            });
        }
        if !dry_run.in_turn.is_empty() {
            self.notes
                .push("workloads that restart in turn do so one at a time, and stop at the first that fails".into());
        }
        self.calls = dry_run.calls;
        self.notes.extend(dry_run.failures);
    }

    /// Whether taking over would write anything, or would lose a feature or a field.
    pub fn has_changes(&self) -> bool {
        !self.writes.is_empty()
            || !self.calls.is_empty()
            || !self.unsupported.is_empty()
            || !self.unknown_fields.is_empty()
    }
}

/// Pods restart when their workload is deleted, or its Pod template changes.
fn restart_caused_by(view: &View, write: &Write) -> Option<Restart> {
    let request = &write.request;
    let is_workload = request.kind == Kind::STATEFUL_SET.name || request.kind == Kind::DEPLOYMENT.name;
    let mut because: Vec<String> = if is_workload && request.verb == "delete" {
        vec!["it is deleted".into()]
    } else {
        write.fields.iter().filter_map(|field| field.strip_prefix("spec.template.")).map(String::from).collect()
    };
    // A group's Pods run on when it is scaled.
    let workload = view.local::<StatefulSet>(&request.name);
    if workload.is_some_and(|workload| workload.object.parent(ProxyGroup::KIND).is_some()) {
        because.retain(|field| !field.contains(&format!("[{CONFIG_VOLUME_PREFIX}")));
    }
    if because.is_empty() {
        return None;
    }

    let pods = view.objects(Kind::POD).filter(|pod| is_pod_of(pod, request));
    Some(Restart {
        workload: format!("{} {}", request.kind, request.name),
        pods: pods.map(|pod| pod.meta.name.to_string()).collect(),
        because,
        in_turn: false,
    })
}

/// Owners of different kinds may have one name, and one Deployment's name may begin with another's.
fn is_pod_of(pod: &Object, workload: &WriteRequest) -> bool {
    let Some(owner) = pod.meta.controller() else { return false };
    if workload.kind != Kind::DEPLOYMENT.name {
        return *owner.kind == *workload.kind && *owner.name == *workload.name;
    }
    // A Deployment's Pods belong to a ReplicaSet, which is called `<deployment>-<hash>`.
    let Some(hash) = pod.meta.label("pod-template-hash") else { return false };
    &*owner.kind == "ReplicaSet" && *owner.name == format!("{}-{hash}", workload.name)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::tests::cluster::TestCluster;

    #[test]
    fn only_a_workloads_own_pods_would_restart() {
        let cluster = TestCluster::new();
        for (pod, kind, owner) in [
            ("nameserver-0", "StatefulSet", "nameserver"),
            ("nameserver-5d8-x", "ReplicaSet", "nameserver-5d8"),
            ("nameserver-eu-0", "StatefulSet", "nameserver-eu"),
            ("nameserver-job", "Job", "nameserver"),
        ] {
            let owners = json!([{ "apiVersion": "apps/v1", "kind": kind, "name": owner, "controller": true }]);
            let metadata = json!({ "ownerReferences": owners, "labels": { "pod-template-hash": "5d8" } });
            cluster.apply(Kind::POD, pod, json!({ "metadata": metadata }));
        }
        for (kind, pod) in [("StatefulSet", "nameserver-0"), ("Deployment", "nameserver-5d8-x")] {
            let request =
                WriteRequest { kind, namespace: "tailscale".into(), name: "nameserver".into(), verb: "delete" };
            let write = Write { request, fields: BTreeSet::new() };
            assert_eq!(cluster.cache.read(|view| restart_caused_by(view, &write)).unwrap().pods, [pod]);
        }
    }

    #[test]
    fn scaling_a_group_is_no_restart() {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "pg", crate::tests::cluster::group("egress", 1));
        cluster.settle();
        for (field, is_restart) in [("volumes[tailscaledconfig-1]", false), ("volumes[other]", true)] {
            let request =
                WriteRequest { kind: "StatefulSet", namespace: "tailscale".into(), name: "pg".into(), verb: "update" };
            let write = Write { request, fields: [format!("spec.template.spec.{field}")].into() };
            assert_eq!(cluster.cache.read(|view| restart_caused_by(view, &write)).is_some(), is_restart, "{field}");
        }
    }
}
