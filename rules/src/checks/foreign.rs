//! Settings that other controllers act on, and that no proxy does.

use tailkeeper_api::{ForeignKey, Ingress, Metadata, Reach, Service};

use super::Review;
use crate::{FieldPath, RuleId, finding::quote};

/// Parts of the names of annotations that list who may come in.
const ALLOW_LISTS: [&str; 5] = ["source-range", "whitelist", "allowlist", "allow-list", "inbound-cidrs"];
/// Parts of the names of annotations that list who may not come in.
const DENY_LISTS: [&str; 4] = ["blocklist", "denylist", "deny-list", "blacklist"];
/// Parts of the names of annotations that may keep someone out by other means than a list.
const GUARDS: [&str; 11] = [
    "auth",
    "jwt",
    "client-ca",
    "tls.options",
    "modsecurity",
    "app-protect",
    "waf",
    "security-group",
    "middlewares",
    "plugins",
    "snippet",
];
/// These only exempt from the controller's own login or rate limit.
const NO_GUARDS: [&str; 3] = ["enable-global-auth", "limit-whitelist", "limit-allowlist"];
pub const NOT_ENFORCED: &str = "is not enforced, so all who may reach the proxy would get in";

/// The part of a key after its controller's domain.
fn name(annotation: &ForeignKey) -> &str {
    annotation.key.rsplit('/').next().unwrap_or_default()
}

/// Whether it keeps out any of the `callers` that a proxy lets in.
fn keeps_someone_out(annotation: &ForeignKey, callers: Reach) -> bool {
    let has = |parts: &[&str]| parts.iter().any(|part| name(annotation).contains(part));
    if annotation.is_off || NO_GUARDS.contains(&name(annotation)) {
        return false;
    }
    has(&DENY_LISTS) || has(&GUARDS) || (has(&ALLOW_LISTS) && annotation.reach < callers)
}

/// The entry of the tailnet's policy that does the same job.
fn grant(metadata: &Metadata, hostname: &str, ports: &str) -> String {
    let (first, target) = match (metadata.proxy_group(), metadata.tags()) {
        (Some(_), _) => ("", format!("svc:{hostname}")),
        (None, Some(tags)) => ("", tags.first().copied().unwrap_or_default().to_owned()),
        (None, None) => ("set tailscale.com/tags, ", format!("tag:{hostname}")),
    };
    let target = quote(&target);
    format!(
        r#"{first}let only a grant such as {{"src": ["group:staff"], "dst": [{target}], "ip": ["{ports}"]}} reach it, and remove this"#
    )
}

impl Review<'_> {
    pub(super) fn foreign_annotations(&mut self, ingress: &Ingress) {
        let callers = if ingress.funnel() { Reach::Everyone } else { Reach::WholeTailnet };
        for annotation in ingress.metadata.annotations.foreign().iter().take(super::MAX_FINDINGS_PER_RULE.into()) {
            let field = FieldPath::annotation(&annotation.key);
            if !keeps_someone_out(annotation, callers) {
                let problem = "is for another controller, and no proxy reads it";
                self.report_with_fix(RuleId::ForeignSettingIgnored, field, problem, replacement(annotation));
            } else if ingress.funnel() {
                let problem = "is not enforced, and Funnel would open this Ingress to the whole internet";
                let fix = "have the app enforce it and remove this, or turn Funnel off and use a tailnet grant";
                self.report_with_fix(RuleId::AccessControlIgnored, field, problem, fix);
            } else {
                let fix = grant(&ingress.metadata, &ingress.hostname(), "443");
                self.report_with_fix(RuleId::AccessControlIgnored, field, NOT_ENFORCED, fix);
            }
        }
    }

    /// For a Service whose load balancer is ours.
    pub(super) fn source_ranges(&mut self, service: &Service) {
        let mut fields = Vec::new();
        for annotation in service.metadata.annotations.foreign() {
            if annotation.key.ends_with("source-ranges") && keeps_someone_out(annotation, Reach::WholeTailnet) {
                fields.push(FieldPath::annotation(&annotation.key));
            }
        }
        if service.spec.source_ranges < Reach::WholeTailnet {
            fields.push("spec.loadBalancerSourceRanges".into());
        }
        for field in fields {
            self.report_with_fix(
                RuleId::AccessControlIgnored,
                field,
                NOT_ENFORCED,
                grant(&service.metadata, &service.hostname(), "*"),
            );
        }
    }
}

fn replacement(annotation: &ForeignKey) -> &'static str {
    match name(annotation) {
        name if annotation.key.contains("cert-manager.io/") || name == "tls-acme" => {
            "remove it, as the proxy gets its own certificate"
        }
        "backend-protocol" | "service.serversscheme" => {
            "remove it; a backend is called over HTTPS if the Ingress names its port https or 443"
        }
        "ssl-redirect" | "force-ssl-redirect" if !annotation.is_off => "use tailscale.com/http-redirect, or remove it",
        _ => RuleId::ForeignSettingIgnored.fix(),
    }
}
