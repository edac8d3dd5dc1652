//! A member whose entry follows its spec. It is judged again only when something about that Service changes.

use std::sync::Arc;

use tailkeeper_api::Service;
use tailkeeper_engine::Name;
use tailkeeper_tailscale::proxy::egress::Size;

use super::member::Member;
use crate::cache::View;
use crate::policy::lifecycle;

#[derive(derive_more::Deref)]
pub struct Admitted {
    #[deref]
    member: Member,
    /// The key of its entry.
    pub key: String,
    /// The most that its entry can take up.
    pub size: Size,
}

impl Admitted {
    /// `None` if the Service is refused, suspended or being deleted, or is no egress Service on a group.
    pub fn of(view: &View, service: Name) -> Option<Arc<Self>> {
        let kept = view.memo(service, |service| Self::judge(view, service).map(Arc::new));
        Option::clone(&kept)
    }

    fn judge(view: &View, service: &Name) -> Option<Self> {
        let service = view.get::<Service>(service)?;
        if service.meta().is_deleting() || lifecycle::is_suspended(&service.object) {
            return None;
        }
        let member = Member::of(view, &service)?;
        member.admit(view).ok()?;
        Some(Self { key: service.egress_key(), size: member.wanted_size(view.settings), member })
    }
}
