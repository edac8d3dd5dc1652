//! The Secret in which ingress groups share one ACME account per tailnet.

use serde_json::json;
use tailkeeper_api::annotations::SHARE_ACME_ACCOUNT;
use tailkeeper_api::{ProxyClass, ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Cached, Child, Kind, Object};

use super::ACME_FINALIZER;
use crate::apply::Step;
use crate::base::{Problem, Settings, TailnetName, labels, warning};
use crate::cache::View;
use crate::workload::image::{self, Feature};
use crate::workload::pod;

pub const SECRET: &str = "tailscale-acme-accounts";
pub const VARIABLE: &str = "TS_ACME_ACCOUNT_SECRET_NAME";

pub fn is_asked(settings: &Settings, group: &Cached<ProxyGroup>) -> bool {
    let is_on =
        group.meta().annotation(SHARE_ACME_ACCOUNT).map_or(settings.shared_acme_account, |value| value == "true");
    is_on && group.spec.type_ == ProxyGroupType::Ingress
}

/// Fails if the group's image cannot share. Where none is named, a newer one that runs is kept.
pub fn check(view: &View, group: &str, class: Option<&ProxyClass>) -> Result<(), Problem> {
    let default = &view.settings.proxy_image;
    let kept = || image::running(view, group).filter(|running| image::may_downgrade(running, default));
    let image = image::named(view.settings, class).map(String::from).or_else(kept);
    Feature::SharedAcmeAccount.check(image.as_ref().unwrap_or(default))
}

/// Whether the Pod template that runs uses the Secret. It may be inherited, and then differ from what is asked.
pub fn is_in_use(view: &View, group: &Cached<ProxyGroup>) -> bool {
    let has_variable =
        |workload: &Object| pod::main_variable(&workload.field(&["spec", "template"]), VARIABLE).is_some();
    group.spec.type_ == ProxyGroupType::Ingress
        && view.aspect(Kind::STATEFUL_SET, &view.local_name(group.name()), has_variable) == Some(true)
}

/// The Secret's key for a tailnet's account.
pub fn field(tailnet: &TailnetName) -> String {
    format!("{}.acme-account.key.pem", tailnet.resource().unwrap_or("_default"))
}

/// It belongs to no group, so none ever deletes it: a lost account resets the authority's rate limits.
pub fn secret(view: &View) -> Child {
    let live = view.object(Kind::SECRET, &view.local_name(SECRET));
    let finalizers = live.map_or(vec![ACME_FINALIZER], |live| live.meta.finalizers_with(ACME_FINALIZER, true));
    let secret = labels::managed().child(Kind::SECRET, SECRET);
    secret.with(json!({ "metadata": { "finalizers": finalizers } })).adoptable()
}

pub fn deletion_warning(view: &View) -> Option<Step> {
    let secret = view.object(Kind::SECRET, &view.local_name(SECRET)).filter(|secret| secret.meta.is_deleting())?;
    let message =
        format!("ingress groups still use this Secret; back it up before you remove the finalizer {ACME_FINALIZER}");
    Some(Step::Warn(secret.clone(), warning("ACMEAccountsPendingDeletion", message)))
}
