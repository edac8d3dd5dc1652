//! Whether a Tailnet's credentials work.

use std::sync::Arc;

use tailkeeper_api::Tailnet;
use tailkeeper_engine::{Cached, Fact};

use super::access::Access;
use crate::base::{Condition, Problem, TailnetName};
use crate::cache::{Body, View};
use crate::policy::admit;
use crate::records::stored;

pub const TAILNET_READY: &str = "TailnetReady";

/// What Tailscale last said of them. A network fault says nothing.
#[derive(PartialEq)]
pub struct CredentialCheck {
    pub access: Access,
    pub refusal: Option<Problem>,
}

impl Fact for CredentialCheck {
    type Key = TailnetName;
}

impl CredentialCheck {
    pub fn of(view: &View, access: &Access) -> Option<Arc<Self>> {
        view.fact::<Self>(&access.name).filter(|check| check.access == *access)
    }
}

/// Why the Tailnet must not be used. Until Tailscale has answered, as after a restart, what its status says stands.
pub fn refusal(view: &View, tailnet: &Cached<Tailnet>, access: &Access) -> Option<String> {
    match (admit(view, &tailnet.object), CredentialCheck::of(view, access)) {
        (Err(problem), _) => Some(problem.to_string()),
        (Ok(()), Some(check)) => check.refusal.as_ref().map(Problem::to_string),
        (Ok(()), None) => {
            let tailnet = view.object(Tailnet::KIND, &tailnet.object.name())?;
            stored::current(tailnet, TAILNET_READY).filter(Condition::is_false).map(|ready| ready.message)
        }
    }
}
