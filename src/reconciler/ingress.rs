//! An Ingress gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use tailkeeper_api::{Ingress, IngressMode};

use super::{Blueprint, Parent};
use crate::cache::{Cached, View};
use crate::problem::Problem;

impl Parent for Ingress {
    fn safeguards(view: &View, ingress: &Cached<Self>, is_held_up: bool) -> super::Plan {
        let mut plan = super::Plan::of(super::standalone::ingress::safeguards(view, ingress, is_held_up));
        plan.absorb(super::tailscale_service::look_ahead(view, &ingress.object));
        plan
    }

    fn blueprint(view: &View, ingress: &Cached<Self>) -> Result<Blueprint, Problem> {
        match ingress.mode(&view.settings.ingress_class) {
            IngressMode::NotOurs => Ok(Blueprint::default()),

            IngressMode::Standalone => super::standalone::ingress::blueprint(view, ingress),

            IngressMode::Group { .. } => super::tailscale_service::blueprint(view, &ingress.object),
        }
    }
}
