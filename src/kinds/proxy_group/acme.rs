//! The Secret in which ingress groups share one ACME account per tailnet.

use serde_json::json;
use tailkeeper_api::annotations::SHARE_ACME_ACCOUNT;
use tailkeeper_api::{ProxyClass, ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Child, Kind, Object};

use super::ACME_FINALIZER;
use crate::apply::Step;
use crate::base::{Problem, Settings, TailnetName, labels, warning};
use crate::cache::{StatefulSet, View};
use crate::workload::image::{self, Feature};

pub const SECRET: &str = "tailscale-acme-accounts";
/// The variable that gives a proxy the Secret's name.
pub const SECRET_VARIABLE: &str = "TS_ACME_ACCOUNT_SECRET_NAME";

/// Whether a group's replicas use the shared account, or each keeps its own.
pub enum Sharing {
    Off,
    On,
    /// The group is asked to share, but cannot.
    Refused(Problem),
}

impl Sharing {
    pub fn of(view: &View, group: &Cached<ProxyGroup>, class: Option<&ProxyClass>) -> Self {
        if !is_requested(view.settings, group) {
            return Self::Off;
        }
        match Feature::SharedAcmeAccount.check(&image_to_run(view, group.name(), class)) {
            Ok(()) => Self::On,
            Err(problem) => Self::Refused(problem),
        }
    }
}

/// Whether the group is asked to share the account, by its annotation or else by the operator's settings.
pub fn is_requested(settings: &Settings, group: &Cached<ProxyGroup>) -> bool {
    let is_on = match group.meta().annotation(SHARE_ACME_ACCOUNT) {
        Some(value) => value == "true",
        None => settings.shared_acme_account,
    };
    is_on && group.spec.type_ == ProxyGroupType::Ingress
}

/// The image that the group's Pods will run. Where none is named, a running one that is newer than the default is kept.
fn image_to_run(view: &View, group: &str, class: Option<&ProxyClass>) -> String {
    if let Some(named) = image::named(view.settings, class) {
        return named.into();
    }
    let default = &view.settings.proxy_image;
    match image::running(view, group) {
        Some(running) if image::may_downgrade(&running, default) => running,
        _ => default.clone(),
    }
}

/// Whether the Pod template that runs uses the Secret. It may be inherited, and then differ from what is asked.
pub fn is_in_use(view: &View, group: &Cached<ProxyGroup>) -> bool {
    if group.spec.type_ != ProxyGroupType::Ingress {
        return false;
    }
    view.aspect(Kind::STATEFUL_SET, &view.local_name(group.name()), has_secret_variable) == Some(true)
}

fn has_secret_variable(stateful_set: &Object) -> bool {
    let Some(stateful_set) = stateful_set.body::<StatefulSet>() else { return false };
    stateful_set.spec.template.variables.iter().any(|name| name == SECRET_VARIABLE)
}

/// The key under which the Secret holds a tailnet's account.
pub fn account_field(tailnet: &TailnetName) -> String {
    format!("{}.acme-account.key.pem", tailnet.resource().unwrap_or("_default"))
}

/// The shared Secret. It belongs to no group, so none ever deletes it: a lost account resets the CA's rate limits.
pub fn secret(view: &View) -> Child {
    let finalizers = match view.object(Kind::SECRET, &view.local_name(SECRET)) {
        Some(live) => live.meta.finalizers_with(ACME_FINALIZER, true),
        None => vec![ACME_FINALIZER],
    };
    let secret = labels::managed().child(Kind::SECRET, SECRET);
    secret.with(json!({ "metadata": { "finalizers": finalizers } })).adoptable()
}

/// A warning on the shared Secret, if somebody has deleted it and only its finalizer keeps it.
pub fn deletion_warning(view: &View) -> Option<Step> {
    let secret = view.object(Kind::SECRET, &view.local_name(SECRET))?;
    if !secret.meta.is_deleting() {
        return None;
    }
    let message = format!(
        "ingress ProxyGroups still keep their ACME account keys in this Secret; back it up before you remove the \
         finalizer {ACME_FINALIZER}"
    );
    Some(Step::Warn(secret.clone(), warning("ACMEAccountsPendingDeletion", message)))
}
