//! GatewayClass and Gateway.

use tailkeeper_api::gateway::{Gateway, GatewayClass};
use tailkeeper_api::{
    ProxyGroupType,
    annotations::{HOSTNAME, PROXY_GROUP, TAGS},
};

use super::{Review, annotations::Reader, names};
use crate::gateway::{Listeners, Refusal, class_refusal, gateway_refusals};
use crate::{FieldPath, RuleId};

const GATEWAY: Reader = Reader::new("a Gateway", &[HOSTNAME, TAGS, PROXY_GROUP]);

pub fn check_class(review: &mut Review, class: &GatewayClass) {
    review.annotations(
        class.metadata.annotations.iter(),
        &Reader { fix: "put it on the Gateway", ..Reader::new("a GatewayClass", &[]) },
    );
    review.refusals(RuleId::GatewayUnsupported, class_refusal(class));
}

pub fn check(review: &mut Review, gateway: &Gateway) {
    let (metadata, spec) = (&gateway.metadata, &gateway.spec);
    review.annotations(metadata.annotations.iter(), &GATEWAY);
    review.tags_annotation(metadata, None);
    review.name_length(names::LABEL_LENGTH);
    match metadata.proxy_group() {
        Some(group) => {
            review.permitted_group(metadata, ProxyGroupType::Ingress);
            review.ingress_group(metadata, group);
        }
        None => review.report(RuleId::GatewayNoGroup, FieldPath::annotation(PROXY_GROUP), "is not set"),
    }
    let source = metadata.annotations.get(HOSTNAME).map_or(names::NAME.into(), |_| FieldPath::annotation(HOSTNAME));
    review.hostname(RuleId::GatewayHostnameInvalid, &source, &gateway.hostname());
    review.contested_claims(&source);
    review.refusals(RuleId::GatewayUnsupported, gateway_refusals(gateway));

    let mut unread = Vec::new();
    for listener in Listeners::of(gateway, None, review.lookup).all {
        review.refusals(
            RuleId::GatewayListenerUnsupported,
            listener.refusal.clone().into_iter().chain(listener.unserved_kind()),
        );
        review.refusals(RuleId::GatewaySettingIgnored, listener.unread_certificate());
        unread.extend(listener.spec.tls.options.map(|_| listener.field("tls.options")));
    }
    let settings = [
        ("spec.infrastructure.labels", spec.infrastructure.labels.is_some()),
        ("spec.infrastructure.annotations", spec.infrastructure.annotations.is_some()),
        ("spec.allowedListeners", spec.allowed_listeners.is_some()),
        ("spec.defaultScope", spec.default_scope.as_ref().is_some_and(|scope| scope != "None")),
    ];
    unread.extend(settings.into_iter().filter(|(_, is_set)| *is_set).map(|(field, _)| field.into()));
    unread.into_iter().for_each(|field| review.report(RuleId::GatewaySettingIgnored, field, "is never read"));
}

impl Review<'_> {
    pub(super) fn refusals(&mut self, rule: RuleId, refusals: impl IntoIterator<Item = Refusal>) {
        for Refusal { field, problem, fix, .. } in refusals {
            // Several listeners or rules can be refused for one setting.
            if !self.findings.last().is_some_and(|last| (last.rule, &last.field) == (rule, &field)) {
                self.report_with_fix(rule, field, problem, fix);
            }
        }
    }
}
