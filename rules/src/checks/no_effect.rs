//! Settings that Kubernetes stores, and that nothing reads there.

use std::collections::BTreeMap;

use tailkeeper_api::{Service, ServiceMode, annotations::is_known};

use super::{Review, annotations::Reader, placement};
use crate::{FieldPath, Resource, RuleId};

pub fn check(review: &mut Review) {
    let (metadata, description) = match review.resource {
        Resource::Service(service) => return exposed_service(review, service),
        Resource::DnsConfig(config) => (&config.metadata, "a DNSConfig"),
        Resource::PeerRelay(relay) => (&relay.metadata, "a PeerRelay"),
        Resource::ProxyClass(class) => (&class.metadata, "a ProxyClass"),
        Resource::Recorder(recorder) => (&recorder.metadata, "a Recorder"),
        Resource::Tailnet(tailnet) => (&tailnet.metadata, "a Tailnet"),
        _ => return,
    };
    review.annotations_in(metadata, &Reader::new(description, &[]));
}

fn exposed_service(review: &mut Review, service: &Service) {
    let default_load_balancer = review.settings.default_load_balancer;
    let (spec, mode) = (&service.spec, service.mode(default_load_balancer));
    let second_family = if spec.lists_two_families {
        Some("spec.ipFamilies")
    } else if spec.requires_dual_stack {
        Some("spec.ipFamilyPolicy")
    } else {
        None
    };
    if let Some(field) = second_family
        && mode == ServiceMode::ExposeIp
    {
        let problem = "asks for two IP families, and a standalone proxy serves only the first on the tailnet";
        let fix = "to serve both, name an ingress ProxyGroup in tailscale.com/proxy-group";
        review.report_with_fix(RuleId::SettingIgnored, field, problem, fix);
    }
    if spec.has_load_balancer_ip && mode != ServiceMode::NotOurs && service.is_load_balancer(default_load_balancer) {
        let problem = "has no effect, as the tailnet assigns the address";
        review.report(RuleId::SettingIgnored, "spec.loadBalancerIP", problem);
    }
}

impl Review<'_> {
    /// The annotations at `field` are copied to a StatefulSet or Pod, where the operator does not look for settings.
    pub(super) fn settings_on_child(&mut self, field: &FieldPath, annotations: &BTreeMap<String, String>) {
        for (key, value) in annotations {
            if is_known(key) {
                let fix = placement::advice(self.resource, self.settings, key, value);
                let fix = fix.unwrap_or(RuleId::AnnotationIgnored.fix().into());
                let problem = "has no effect on a StatefulSet or Pod";
                self.report_with_fix(RuleId::AnnotationIgnored, field.clone().key(key), problem, fix);
            }
        }
    }
}
