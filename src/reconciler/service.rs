//! A Service gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use tailkeeper_api::{Service, ServiceMode};

use super::{Blueprint, Parent};
use crate::cache::{Cached, View};
use crate::problem::Problem;

impl Parent for Service {
    fn blueprint(view: &View, service: &Cached<Self>) -> Result<Blueprint, Problem> {
        match service.mode(view.settings.default_load_balancer) {
            ServiceMode::NotOurs => Ok(Blueprint::default()),

            ServiceMode::Unserved => super::admit(view, &service.object).map(|()| Blueprint::default()),

            ServiceMode::ExposeIp | ServiceMode::ExposeName | ServiceMode::Egress(_) => Ok(Blueprint::default()),

            ServiceMode::GroupIngress { .. } => super::tailscale_service::blueprint(view, &service.object),

            ServiceMode::GroupEgress { .. } => Ok(Blueprint::default()),
        }
    }
}
