//! Whether a Tailnet's credentials work.

use std::sync::Arc;

use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Cached, Fact};

use super::access::{Access, not_ready};
use crate::base::{Problem, TailnetName};
use crate::cache::{Body, View};
use crate::policy::admit;
use crate::records::stored;

/// The type of a Tailnet's readiness condition.
pub const TAILNET_READY: &str = "TailnetReady";

/// Tailscale's last answer to a Tailnet's credentials. A network error is no answer, and is not recorded.
#[derive(PartialEq)]
pub struct CredentialCheck {
    /// The credentials that were checked.
    pub access: Access,
    /// `None` if they were accepted.
    pub refusal: Option<Problem>,
}

impl Fact for CredentialCheck {
    type Key = TailnetName;
}

impl CredentialCheck {
    /// The last check, unless the credentials have changed since.
    pub fn of(view: &View, access: &Access) -> Option<Arc<Self>> {
        view.fact::<Self>(&access.name).filter(|check| check.access == *access)
    }
}

impl Access {
    /// Access to a tailnet. It fails if the Tailnet is invalid, or its credentials are missing or known to be refused.
    pub fn to(view: &View, name: &TailnetName) -> Result<Self, Problem> {
        let access = Self::unchecked(view, name)?;
        if let Some(resource) = name.resource()
            && let Some(tailnet) = view.spec::<Tailnet>(resource)
            && let Some(why) = why_unusable(view, &tailnet, &access)
        {
            return Err(not_ready(name, why));
        }
        Ok(access)
    }
}

/// Why the Tailnet must not be used, if there is a reason.
fn why_unusable(view: &View, tailnet: &Cached<Tailnet>, access: &Access) -> Option<String> {
    let admission = admit(view, &tailnet.object);
    let last_check = CredentialCheck::of(view, access);
    if let Err(problem) = admission {
        return Some(problem.to_string());
    }
    if let Some(check) = last_check {
        return check.refusal.as_ref().map(Problem::to_string);
    }

    // Tailscale has not answered yet, as after a restart, so the status stands. Reading the whole object watches that.
    let with_status = view.object(Tailnet::KIND, &tailnet.object.name())?;
    let ready = stored::current_condition(with_status, TAILNET_READY)?;
    if ready.is_false() { Some(ready.message) } else { None }
}
