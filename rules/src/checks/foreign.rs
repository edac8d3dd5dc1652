//! Settings that other controllers act on, and that no proxy does.

use tailkeeper_api::{Metadata, Service};

use super::Review;
use crate::{FieldPath, RuleId::*};

/// Parts of the names of annotations that keep someone out.
const GUARDS: [&str; 11] = [
    "auth",
    "source-range",
    "whitelist",
    "allowlist",
    "allow-list",
    "denylist",
    "deny-list",
    "jwt",
    "inbound-cidrs",
    "modsecurity",
    "middlewares",
];
const USE_GRANTS: &str = "limit access with tailscale.com/tags and the tailnet's policy, or in the app, and remove it";

impl Review<'_> {
    /// `is_public` if the Ingress is open to the internet.
    pub(super) fn foreign_annotations(&mut self, metadata: &Metadata, is_public: bool) {
        for key in metadata.annotations.foreign().take(super::MAX_FINDINGS_PER_RULE.into()) {
            let (field, name) = (FieldPath::annotation(key), key.rsplit('/').next().unwrap_or(key));
            if !GUARDS.iter().any(|guard| name.contains(guard)) {
                let fix = match name {
                    _ if key.contains("cert-manager.io/") || name == "tls-acme" => {
                        "remove it, as the proxy gets its own certificate"
                    }
                    "backend-protocol" | "service.serversscheme" => {
                        "remove it; a backend is called over HTTPS if the Ingress names its port https or 443"
                    }
                    "ssl-redirect" | "force-ssl-redirect" => "use tailscale.com/http-redirect, or remove it",
                    _ => ForeignSettingIgnored.fix(),
                };
                self.report_with_fix(
                    ForeignSettingIgnored,
                    field,
                    "is for another controller, and no proxy reads it",
                    fix,
                );
            } else if is_public {
                let problem = "is not enforced, and Funnel opens this Ingress to the whole internet";
                self.report_with_fix(
                    AccessControlIgnored,
                    field,
                    problem,
                    "turn Funnel off, or have the app enforce it",
                );
            } else {
                self.report_with_fix(AccessControlIgnored, field, NOT_ENFORCED, USE_GRANTS);
            }
        }
    }

    /// For a Service whose load balancer is ours.
    pub(super) fn source_ranges(&mut self, service: &Service) {
        let annotations = service.metadata.annotations.foreign().filter(|key| key.ends_with("source-ranges"));
        let in_spec = service.spec.has_source_ranges.then(|| "spec.loadBalancerSourceRanges".into());
        for field in annotations.map(FieldPath::annotation).chain(in_spec) {
            self.report_with_fix(AccessControlIgnored, field, NOT_ENFORCED, USE_GRANTS);
        }
    }
}

const NOT_ENFORCED: &str = "is not enforced, so all who may reach the proxy get in";
