//! A fragment, and which findings it can decide.

use tailkeeper_api::annotations::{EXPOSE, HTTP_ENDPOINT};
use tailkeeper_rules::{FieldPath, Finding, RuleId};

use super::stand_ins;
use crate::read::Node;

/// How much of its object a fragment says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extent {
    /// A manifest within another document.
    Whole,
    /// Its Tailscale settings, from which a chart or a controller makes the object.
    Settings,
    /// Some fields, to which any others may be added: a patch, or a template without its actions.
    Part,
}

pub(crate) struct Fragment {
    /// As a manifest, with stand-ins.
    pub node: Node,
    extent: Extent,
}

impl Fragment {
    pub(super) fn new(manifest: Node, extent: Extent, ingress_class: &str) -> Self {
        let node = match extent {
            Extent::Whole => manifest,
            Extent::Settings => stand_ins::complete(manifest, ingress_class),
            Extent::Part => stand_ins::complete_part(manifest, ingress_class),
        };
        Self { node, extent }
    }

    /// Whether the finding holds whatever the rest of the object, and its namespace, turn out to be.
    pub fn decides(&self, finding: &Finding) -> bool {
        if finding.rule.is_about_rivals() || finding.rule.goes_by_namespace() {
            return false;
        }
        if self.extent == Extent::Whole {
            return true;
        }
        // A finding on all of `spec` is about what it lacks.
        if !self.says(&finding.field) || finding.field == "spec".into() {
            return false;
        }
        let is_exposure_assumed = self.node.find(&FieldPath::annotation(EXPOSE)).is_some_and(Node::is_stand_in);
        match finding.rule {
            RuleId::ProxyGroupWrongType => !is_exposure_assumed,
            _ if self.extent == Extent::Settings => true,
            RuleId::IngressNoBackend | RuleId::IngressRuleHostIgnored => {
                self.says(&"spec.tls".into()) && self.says(&"spec.rules".into())
            }
            // The only warning of the schema is on a repeated key, and a template may write just one of the two.
            RuleId::SchemaConstraint => finding.is_denial(),
            // Only a group reads it, and the rest of the object may name one.
            RuleId::AnnotationIgnored => finding.field != FieldPath::annotation(HTTP_ENDPOINT),
            // These compare a field with others, which the rest of the object may have.
            RuleId::ConnectorNoRole
            | RuleId::ConnectorReplicasSameHostname
            | RuleId::GatewayNoGroup
            | RuleId::ProxyClassMonitorNeedsMetrics
            | RuleId::RecorderNoAccess
            | RuleId::RecorderReplicasNeedS3
            | RuleId::RecorderS3Incomplete
            | RuleId::ServiceProxyGroupUnserved
            | RuleId::ServiceTargetRoutes => false,
            _ => true,
        }
    }

    fn says(&self, field: &FieldPath) -> bool {
        self.node.find(field).is_some_and(|node| !node.is_stand_in())
    }
}
