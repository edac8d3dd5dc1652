//! A Service gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use tailkeeper_api::{Service, ServiceMode};

use super::{Blueprint, Parent};
use crate::cache::{Cached, View};
use crate::problem::Problem;

impl Parent for Service {
    fn safeguards(view: &View, service: &Cached<Self>, _is_held_up: bool) -> super::Plan {
        let mut plan = super::Plan::of(super::standalone::external_name::restore(view, service));
        plan.absorb(super::tailscale_service::look_ahead(view, &service.object));
        plan
    }

    fn blueprint(view: &View, service: &Cached<Self>) -> Result<Blueprint, Problem> {
        match service.mode(view.settings.default_load_balancer) {
            ServiceMode::NotOurs => Ok(Blueprint::default()),

            ServiceMode::Unserved => super::admit(view, &service.object).map(|()| Blueprint::default()),

            ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => {
                super::standalone::service::blueprint(view, service)
            }

            ServiceMode::GroupIngress { .. } => super::tailscale_service::blueprint(view, &service.object),

            ServiceMode::GroupEgress { .. } => super::egress::blueprint(view, service),
        }
    }

    fn still_needs(view: &View, service: &crate::cache::Object, finalizer: &str) -> bool {
        finalizer == crate::labels::FINALIZER && super::egress::has_leftovers(view, service)
    }
}
