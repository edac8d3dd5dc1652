//! What the API server must confirm right before something is taken off a tailnet, since the cache may be behind.

use serde_json::json;
use tailkeeper_api::annotations::{DELETION_POLICY, PREFIX, SUSPEND};
use tailkeeper_engine::{Check, Object};
use tailkeeper_tailscale::api::DeletionPermit;

use super::effect::Step;
use super::error::StepError;
use super::pass::Pass;
use crate::cache::SpecVersion;
use crate::tailnet::Access;

/// One or more checks against the API server. It is the only way to the [`DeletionPermit`] that a deletion needs.
#[derive(Clone)]
pub struct Confirmation(Vec<Check>);

impl Confirmation {
    pub fn of(check: Check) -> Self {
        Self(vec![check])
    }

    /// Adds more checks, all of which must hold too.
    pub fn and(mut self, checks: impl IntoIterator<Item = Check>) -> Self {
        self.0.extend(checks);
        self
    }

    /// The checks as steps of a plan, to put ahead of the steps that they guard.
    pub fn steps(&self) -> impl Iterator<Item = Step> + use<> {
        self.0.clone().into_iter().map(Step::Confirm)
    }

    /// Runs the checks now. It fails if one does not hold, or if we are no longer the leader.
    pub async fn verify(&self, pass: &Pass) -> Result<(), StepError> {
        for step in self.steps() {
            pass.writer.take(step).await?;
        }
        Ok(pass.writer.check_leadership()?)
    }

    /// Gets a permit for one deletion on the tailnet, if the checks hold.
    ///
    /// The permit comes first: getting it may mean waiting for the Tailscale API, and the checks must be fresh.
    pub async fn permit(&self, pass: &Pass, access: &Access) -> Result<DeletionPermit, StepError> {
        #[expect(clippy::disallowed_methods, reason = "the one place")]
        let permit = pass.tailnet(access)?.deletion_permit().await?;
        self.verify(pass).await?;
        Ok(permit)
    }
}

/// Checks that a parent's spec, its user's annotations and whether it is being deleted are as the plan saw them.
pub fn unedited(parent: &Object) -> Check {
    Check::same(parent, |object| {
        let annotations: Vec<_> = object.meta.annotations.iter().filter(|(key, _)| is_user_annotation(key)).collect();
        (SpecVersion::of(object), object.meta.is_deleting(), json!(annotations))
    })
}

fn is_user_annotation(key: &str) -> bool {
    key.starts_with(PREFIX) || key == DELETION_POLICY || key == SUSPEND
}
