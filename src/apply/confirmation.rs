//! What the API server must confirm right before something is taken off a tailnet, since the cache may be behind.

use serde_json::json;
use tailkeeper_api::annotations::{DELETION_POLICY, PREFIX, SUSPEND};
use tailkeeper_engine::{Check, Object};
use tailkeeper_tailscale::api::DeletionPermit;

use super::effect::{Pass, Step, StepError};
use crate::cache::SpecVersion;
use crate::tailnet::Access;

/// At least one check. It is the only way to the [`DeletionPermit`] that a deletion needs.
#[derive(Clone)]
pub struct Confirmation(Vec<Check>);

impl Confirmation {
    pub fn of(check: Check) -> Self {
        Self(vec![check])
    }

    pub fn and(mut self, checks: impl IntoIterator<Item = Check>) -> Self {
        self.0.extend(checks);
        self
    }

    pub fn steps(&self) -> impl Iterator<Item = Step> + use<> {
        self.0.clone().into_iter().map(Step::Confirm)
    }

    pub async fn ask(&self, pass: &Pass) -> Result<(), StepError> {
        for step in self.steps() {
            pass.writer.take(step).await?;
        }
        Ok(pass.writer.check_leadership()?)
    }

    /// All waiting for the Tailscale API comes before the checks.
    pub async fn permit(&self, pass: &Pass, access: &Access) -> Result<DeletionPermit, StepError> {
        #[expect(clippy::disallowed_methods, reason = "the one place")]
        let permit = pass.tailnet(access)?.deletion_permit().await?;
        self.ask(pass).await.map(|()| permit)
    }
}

/// The parent still has the spec and the users' annotations that a plan went by, and is still being deleted, or not.
pub fn unedited(parent: &Object) -> Check {
    Check::same(parent, |object @ Object { meta, .. }| {
        let is_users = |key: &str| key.starts_with(PREFIX) || [DELETION_POLICY, SUSPEND].contains(&key);
        let annotations = Vec::from_iter(meta.annotations.iter().filter(|(key, _)| is_users(key)));
        (SpecVersion::of(object), meta.is_deleting(), json!(annotations))
    })
}
