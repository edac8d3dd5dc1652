//! The Secret in which ingress groups share one ACME account per tailnet.

use serde_json::json;
use tailkeeper_api::annotations::SHARE_ACME_ACCOUNT;
use tailkeeper_api::{ProxyGroup, ProxyGroupType};

use crate::cache::{Cached, View};
use crate::cluster::Kind;
use crate::labels::{self, ACME_FINALIZER};
use crate::reconciler::{Child, Family, Step};
use crate::settings::Settings;
use crate::tailnets::TailnetName;
use crate::writer::Notice;

pub const SECRET: &str = "tailscale-acme-accounts";

pub fn is_shared(settings: &Settings, group: &Cached<ProxyGroup>) -> bool {
    let is_on =
        group.meta().annotation(SHARE_ACME_ACCOUNT).map_or(settings.shared_acme_account, |value| value == "true");
    is_on && group.spec.type_ == ProxyGroupType::Ingress
}

/// The Secret's key for a tailnet's account.
pub fn field(tailnet: &TailnetName) -> String {
    format!("{}.acme-account.key.pem", tailnet.resource().unwrap_or("_default"))
}

/// It belongs to no group, so none ever deletes it: a lost account resets the authority's rate limits.
pub fn secret(view: &View) -> Child {
    let live = view.object(Kind::Secret, &view.local_name(SECRET));
    let mut finalizers = live.map(|live| live.meta.finalizers.clone()).unwrap_or_default();
    if !finalizers.iter().any(|finalizer| finalizer == ACME_FINALIZER) {
        finalizers.push(ACME_FINALIZER.into());
    }
    let secret = Family::labelled(labels::from([(labels::MANAGED, "true")])).child(Kind::Secret, SECRET);
    secret.with(json!({ "metadata": { "finalizers": finalizers } })).adoptable()
}

pub fn warning(view: &View) -> Option<Step> {
    let secret = view.object(Kind::Secret, &view.local_name(SECRET)).filter(|secret| secret.meta.is_deleting())?;
    let message =
        format!("ingress groups still use this Secret; back it up before you remove the finalizer {ACME_FINALIZER}");
    Some(Step::Notify { about: secret.clone(), notice: Notice::new("ACMEAccountsPendingDeletion", message) })
}
