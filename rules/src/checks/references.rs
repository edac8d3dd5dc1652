//! Names of other objects: whether they can exist, whether they do, and whether they fit.

use std::sync::Arc;

use tailkeeper_api::{
    Metadata, ProxyClass, ProxyGroup, ProxyGroupType,
    annotations::{PROXY_CLASS, PROXY_GROUP},
};

use super::{Review, syntax};
use crate::{Fact, FieldPath, RuleId, SecretFacts, finding::quote};

/// Which optional parts of a ProxyClass a relay or a standalone Ingress or Service takes. None takes static endpoints.
#[derive(Clone, Copy)]
pub struct ClassUse {
    pub metrics: bool,
    pub accept_routes: bool,
}

/// Where a standalone Ingress or Service names its class, or would.
pub(super) fn class_field(metadata: &Metadata) -> FieldPath {
    let map = if metadata.labels.get(PROXY_CLASS).is_some() { "metadata.labels" } else { "metadata.annotations" };
    FieldPath::new(map).key(PROXY_CLASS)
}

impl Review<'_> {
    /// Returns whether an object of this kind could have the name.
    pub(super) fn reference(&mut self, field: &FieldPath, kind: &str, name: &str) -> bool {
        let is_valid = syntax::is_dns_subdomain(name);
        if !is_valid {
            self.report(RuleId::ReferenceInvalid, field.clone(), format!("no {kind} can be named {}", quote(name)));
        }
        is_valid
    }

    /// The class that `field` names.
    pub(super) fn proxy_class(&mut self, field: &FieldPath, name: &str) -> Option<Arc<ProxyClass>> {
        // A fault in the operator's default is not the user's to fix, so it must not refuse their object.
        let is_default = self.settings.default_proxy_class.as_deref() == Some(name);
        if !is_default && !self.reference(field, "ProxyClass", name) {
            return None;
        }
        let class = self.lookup.proxy_class(name);
        if class.is_none() {
            let note = if is_default { ", the operator's default" } else { "" };
            self.report(
                RuleId::ProxyClassMissing,
                field.clone(),
                format!("there is no ProxyClass {}{note}", quote(name)),
            );
        }
        class
    }

    /// The class of a proxy that is neither a ProxyGroup's nor a Connector's.
    pub(super) fn partly_used_class(&mut self, field: FieldPath, name: Option<&str>, uses: ClassUse) {
        let Some((name, class)) = name.and_then(|name| Some((name, self.proxy_class(&field, name)?))) else { return };
        for (setting, is_ignored) in [
            ("staticEndpoints", class.node_ports().is_some()),
            ("metrics", class.metrics_enabled() && !uses.metrics),
            ("tailscale.acceptRoutes", class.accepts_routes() && !uses.accept_routes),
        ] {
            if is_ignored {
                let problem = format!("ProxyClass {} sets {setting}, which this proxy ignores", quote(name));
                self.report(RuleId::ProxyClassPartlyIgnored, field.clone(), problem);
            }
        }
    }

    /// The class of a standalone Ingress or Service.
    pub(super) fn standalone_class(&mut self, metadata: &Metadata, has_metrics: bool) {
        let label = metadata.labels.get(PROXY_CLASS);
        if let Some((label, annotation)) = label.zip(metadata.annotations.get(PROXY_CLASS))
            && label != annotation
        {
            let problem = format!("is ignored, because the label of that name says {}", quote(label));
            self.report(RuleId::ProxyClassLabelWins, FieldPath::annotation(PROXY_CLASS), problem);
        }
        if let Some(name) = metadata.proxy_class(self.settings.default_proxy_class.as_deref()) {
            let uses = ClassUse { metrics: has_metrics, accept_routes: true };
            self.partly_used_class(class_field(metadata), Some(name), uses);
        }
    }

    /// The group that an Ingress, Service or Gateway is on, if it exists and fits.
    pub(super) fn proxy_group(&mut self, name: &str, needed: ProxyGroupType) -> Option<Arc<ProxyGroup>> {
        let field = FieldPath::annotation(PROXY_GROUP);
        if !self.reference(&field, "ProxyGroup", name) {
            return None;
        }
        match self.lookup.proxy_group(name) {
            None => self.report(RuleId::ProxyGroupMissing, field, format!("there is no ProxyGroup {}", quote(name))),
            Some(group) if group.spec.type_ != needed => {
                let problem = format!("ProxyGroup {} is of type {}", quote(name), group.spec.type_);
                self.report_with_fix(
                    RuleId::ProxyGroupWrongType,
                    field,
                    problem,
                    format!("name a ProxyGroup of type {needed}"),
                );
            }
            fitting => return fitting,
        }
        None
    }

    /// Checks the group and the tags of an object that gets a Tailscale Service.
    pub(super) fn ingress_group(&mut self, metadata: &Metadata, name: &str) {
        self.proxy_group(name, ProxyGroupType::Ingress).inspect(|group| self.service_tags(metadata, group));
    }

    /// The Secret beside the proxies that `field` names, if it is known to exist.
    pub(super) fn secret(&mut self, field: &'static str, name: &str) -> Option<SecretFacts> {
        self.found_secret(field, name, self.lookup.secret(name), None)
    }

    /// The Secret with credentials that `field` names, if it is known to exist. Only the operator reads it.
    pub(super) fn credentials(&mut self, field: &'static str, name: &str) -> Option<SecretFacts> {
        self.found_secret(field, name, self.lookup.credentials(name), self.lookup.own_namespace())
    }

    fn found_secret(
        &mut self,
        field: &'static str,
        name: &str,
        found: Fact<SecretFacts>,
        namespace: Option<&str>,
    ) -> Option<SecretFacts> {
        if !self.reference(&field.into(), "Secret", name) {
            return None;
        }
        let namespace = namespace.unwrap_or(&self.settings.namespace);
        match found {
            Fact::Present(secret) => return Some(secret),
            Fact::Unknown => {}
            Fact::Absent => {
                let problem = format!("there is no Secret {} in namespace {namespace}", quote(name));
                self.report(RuleId::SecretMissing, field, problem);
            }
        }
        None
    }
}
