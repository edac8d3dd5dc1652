//! What `plan` prints. These types are its JSON output.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use tailkeeper_api::{Ingress, KubeApiServerMode};
use tailkeeper_engine::{Cached, Kind, Name, Object};
use tailkeeper_rules::Finding;

use super::rehearsal::{Rehearsal, Target};
use super::unknown_fields::{self, UnknownField};
use crate::base::{Cause, Settings, Subject, printable};
use crate::cache::{Index, ObjectExt, Pod, StatefulSet, View, official};
use crate::installation::least_privilege;
use crate::kinds::{self, api_proxy};
use crate::policy::findings;
use crate::records::template::Inherited;
use crate::tailscale_service::group_config::GroupConfig;
use crate::workload::rbac;

#[derive(Default, Serialize)]
pub struct Forecast {
    writes: Vec<Write>,
    calls: BTreeSet<String>,
    restarts: Vec<Restart>,
    inherited: Vec<Kept>,
    refused: Vec<Fault>,
    blocked: Vec<Fault>,
    warnings: Vec<Fault>,
    unsupported: Vec<String>,
    #[serde(rename = "unknownFields")]
    unknown_fields: Vec<UnknownField>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Write {
    #[serde(flatten)]
    target: Target,
    fields: BTreeSet<String>,
}

#[derive(Serialize)]
struct Restart {
    workload: String,
    pods: Vec<String>,
    because: Vec<String>,
}

/// A Pod template that stays as it is.
#[derive(Serialize)]
struct Kept {
    object: String,
    workload: String,
    differences: Vec<String>,
}

#[derive(Serialize)]
struct Fault {
    object: String,
    message: String,
}

impl Forecast {
    /// What can be told before any write is rehearsed.
    pub fn of_cluster(view: &View) -> Self {
        let mut forecast = Self { unknown_fields: unknown_fields::find(view), ..Self::default() };
        for object in view.parents() {
            let denials = findings(view, object).into_iter().filter(|finding| finding.is_denial());
            let fault = |denial: Finding| {
                let but =
                    if denial.rule.refuses_only_a_part() { " (this part is closed, and the rest served)" } else { "" };
                Fault { object: format!("{object:?}"), message: format!("{denial}{but}") }
            };
            forecast.refused.extend(denials.map(fault));
            if let Some(ingress) = Cached::<Ingress>::of(object).filter(|_| object.is_ours(view)) {
                forecast.unsupported.extend(kinds::would_stop(view, &ingress));
            }
            forecast.unsupported.extend(GroupConfig::would_stop(view, object).unwrap_or_default());
        }
        forecast.unsupported.sort();
        forecast.refused.sort_by(|a, b| a.object.cmp(&b.object));
        if let Some(workload) = official::running(view) {
            let note = format!("the official operator runs as {workload:?}; tailkeeper reconciles once it has stopped");
            forecast.notes.push(note);
        }
        forecast.note_narrowed_rights(view);
        if view.settings.api_proxy.is_some() && view.local::<StatefulSet>(api_proxy::NAME).is_none() {
            let images = format!("{} and {}", view.settings.proxy_image, api_proxy::authenticator_image(view.settings));
            forecast.notes.push(format!("kubectl over the tailnet will need a Node that can pull {images}"));
        }
        for deployment in
            view.members(&Index::OfficialOperator).iter().filter(|workload| workload.kind == Kind::DEPLOYMENT)
        {
            let container = official::container(deployment.kind, &deployment.json().to_string()).unwrap_or_default();
            let variables = container["env"].as_array().into_iter().flatten();
            for (name, value) in variables.filter_map(|var| var["name"].as_str().zip(var["value"].as_str())) {
                forecast.compare_setting(view.settings, name, value);
            }
        }
        forecast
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
                    "{:?} is no proxy of the operator's, and runs as the account {}, which loses its rights on Secrets; \
                     give it an account of its own",
                    pod.object,
                    pod.account()
                ));
            }
        }
    }

    fn compare_setting(&mut self, settings: &Settings, name: &str, theirs: &str) {
        let ours = match name {
            "APISERVER_PROXY" | "AUTH_PROXY" if settings.api_proxy.is_none() && !matches!(theirs, "" | "false") => {
                return self.unsupported.push(format!(
                    "the official operator has {name}={theirs} but this plan does not, so kubectl over the tailnet would \
                     stop; set it here, and apiServerProxyConfig.mode for tailkeeper"
                ));
            }
            "APISERVER_PROXY" => match settings.api_proxy.as_ref().map(|proxy| proxy.mode) {
                Some(KubeApiServerMode::Auth) => "true".into(),
                Some(KubeApiServerMode::NoAuth) => "noauth".into(),
                None => "false".into(),
            },
            "OPERATOR_HOSTNAME" => settings.api_proxy.as_ref().map_or(theirs, |proxy| &proxy.hostname).into(),
            "PROXY_IMAGE" => settings.proxy_image.clone(),
            "K8S_PROXY_IMAGE" => settings.k8s_proxy_image.clone(),
            "PROXY_TAGS" => settings.default_tags.join(","),
            "PROXY_FIREWALL_MODE" => settings.firewall_mode.clone().unwrap_or_default(),
            "PROXY_DEFAULT_CLASS" => settings.default_proxy_class.clone().unwrap_or_default(),
            "PROXY_PRIORITY_CLASS_NAME" => settings.priority_class.clone().unwrap_or_default(),
            "OPERATOR_LOGIN_SERVER" => settings.login_url.clone(),
            "OPERATOR_INGRESS_CLASS_NAME" => settings.ingress_class.clone(),
            "OPERATOR_DEFAULT_LOAD_BALANCER" => settings.default_load_balancer.to_string(),
            "OPERATOR_SHARED_ACME_ACCOUNT_KEY" => settings.shared_acme_account.to_string(),
            "OPERATOR_SECRET" => settings.operator_secret.clone(),
            _ => return,
        };
        if !theirs.is_empty() && theirs.trim_end_matches('/') != ours {
            self.notes.push(format!(
                "the official operator has {name}={theirs} but this plan has {ours:?}; set it here and for tailkeeper"
            ));
        }
    }

    pub fn add(&mut self, view: &View, rehearsal: Rehearsal) {
        for (target, fields) in rehearsal.writes {
            let because: Vec<_> =
                fields.iter().filter_map(|field| field.strip_prefix("spec.template.")).map(String::from).collect();
            let is_deleted =
                target.verb == "delete" && [Kind::STATEFUL_SET.name, Kind::DEPLOYMENT.name].contains(&target.kind);
            if is_deleted || !because.is_empty() {
                // A Deployment's Pods belong to a ReplicaSet, which is named after it.
                let is_its = |owner: &str| {
                    let deployment = owner.rsplit_once('-').filter(|_| target.kind == Kind::DEPLOYMENT.name);
                    owner == target.name || deployment.is_some_and(|(name, _)| name == target.name)
                };
                let pods =
                    view.objects(Kind::POD).filter(|pod| pod.meta.controller().is_some_and(|it| is_its(&it.name)));
                self.restarts.push(Restart {
                    workload: format!("{} {}", target.kind, target.name),
                    pods: pods.map(|pod| pod.meta.name.to_string()).collect(),
                    because: if is_deleted { vec!["it is deleted".into()] } else { because },
                });
            }
            self.writes.push(Write { target, fields });
        }
        let blocked = rehearsal.blocked.into_iter().map(|(subject, problem)| (subject.to_string(), problem));
        let is_told = |object: &str| self.refused.iter().any(|refused| refused.object == object);
        let blocked = blocked.filter(|(object, problem)| problem.cause != Cause::Invalid || !is_told(object));
        self.blocked = blocked.map(|(object, problem)| Fault { object, message: problem.to_string() }).collect();
        self.warnings = rehearsal.warnings.into_iter().map(|(object, message)| Fault { object, message }).collect();
        let kept = |(workload, inherited): (&Arc<Object>, Inherited)| Kept {
            object: workload.owner().map(Subject::to_string).unwrap_or_default(),
            workload: format!("{} {}", workload.kind, workload.meta.name),
            differences: inherited.differences,
        };
        self.inherited = Inherited::all(view).into_iter().map(kept).collect();
        self.calls = rehearsal.calls;
        self.notes.extend(rehearsal.unknown);
    }

    pub fn has_changes(&self) -> bool {
        !(self.writes.is_empty()
            && self.calls.is_empty()
            && self.unsupported.is_empty()
            && self.unknown_fields.is_empty())
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut section = |title: &str, lines: Vec<String>| {
            let lines: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
            if lines.is_empty() { Ok(()) } else { writeln!(f, "{title}\n{lines}") }
        };
        let write = |Write { target, fields }: &Write| {
            let fields = Vec::from_iter(fields.iter().map(String::as_str)).join(", ");
            let colon = if fields.is_empty() { "" } else { ": " };
            format!("{} {} {}{colon}{fields}", target.verb, target.kind, Name::new(&target.namespace, &target.name))
        };
        let restart = |r: &Restart| format!("{} ({}): {}", r.workload, r.pods.join(", "), r.because.join(", "));
        let faults =
            |faults: &[Fault]| faults.iter().map(|fault| format!("{}: {}", fault.object, fault.message)).collect();
        section("Writes to the cluster", self.writes.iter().map(write).collect())?;
        section("Other changes", self.calls.iter().cloned().collect())?;
        section("Pods that would restart", self.restarts.iter().map(restart).collect())?;
        let kept = |it: &Kept| format!("{} ({}): {}", it.object, it.workload, it.differences.join(", "));
        section("Inherited Pod templates, and what a refresh would change", self.inherited.iter().map(kept).collect())?;
        section("Refused by the rules; their proxies would run on", faults(&self.refused))?;
        section("Waiting for something else", faults(&self.blocked))?;
        section("Warnings", faults(&self.warnings))?;
        section("Would stop working", self.unsupported.clone())?;
        section(unknown_fields::TITLE, self.unknown_fields.iter().map(ToString::to_string).collect())?;
        section("Notes", self.notes.clone())?;
        let pods: usize = self.restarts.iter().map(|restart| restart.pods.len()).sum();
        match self.has_changes() {
            true => writeln!(
                f,
                "Writes: {}. Other changes: {}. Pods restarted: {pods}.",
                self.writes.len(),
                self.calls.len()
            ),
            false => writeln!(f, "Nothing to change."),
        }
    }
}
