//! ProxyGroupPolicy: its own entries, and the limit that it puts on a namespace.

use std::collections::BTreeSet;

use tailkeeper_api::{Metadata, ProxyGroupPolicy, ProxyGroupType, annotations::PROXY_GROUP};

use super::Review;
use crate::{FieldPath, RuleId, finding::quote};

pub fn check(review: &mut Review, policy: &ProxyGroupPolicy) {
    for (field, type_) in [("spec.ingress", ProxyGroupType::Ingress), ("spec.egress", ProxyGroupType::Egress)] {
        for (i, name) in list(policy, type_).iter().enumerate() {
            if review.lookup.proxy_group(name).is_none_or(|group| group.spec.type_ != type_) {
                let problem = format!("permits nothing, as there is no {type_} ProxyGroup {}", quote(name));
                review.report(RuleId::PolicyGroupUnusable, FieldPath::new(field).index(i), problem);
            }
        }
    }
}

fn list(policy: &ProxyGroupPolicy, type_: ProxyGroupType) -> &[String] {
    if type_ == ProxyGroupType::Egress { &policy.spec.egress } else { &policy.spec.ingress }
}

impl Review<'_> {
    /// Holds the proxy-group annotation, even an empty one, to the namespace's list for `type_`.
    pub(super) fn permitted_group(&mut self, metadata: &Metadata, type_: ProxyGroupType) {
        let Some(group) = metadata.annotations.get(PROXY_GROUP) else { return };
        let policies = self.lookup.policies(&metadata.namespace);
        let permitted = || policies.iter().flat_map(|policy| list(policy, type_)).map(String::as_str);
        if policies.is_empty() || permitted().any(|name| name == group) {
            return;
        }
        let problem = format!("no ProxyGroupPolicy of this namespace lists {} under {type_}", quote(group));
        let names: Vec<_> =
            permitted().collect::<BTreeSet<_>>().iter().map(|name| name.escape_debug().to_string()).collect();
        let fix = if names.is_empty() {
            format!("no {type_} ProxyGroup may be used here, so ask the cluster's administrators")
        } else {
            format!("use one of: {}", names.join(", "))
        };
        self.report_with_fix(RuleId::ProxyGroupNotAllowed, FieldPath::annotation(PROXY_GROUP), problem, fix);
    }
}
