//! The kinds that tailkeeper reads or writes, and where the API server keeps them.

use std::fmt;

use compact_str::CompactString;

/// A kind of Kubernetes object. Variants are spelt as the API spells them, but for `DnsConfig`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    ProxyGroup,
    ProxyClass,
    Connector,
    DnsConfig,
    Recorder,
    PeerRelay,
    Tailnet,
    ProxyGroupPolicy,
    Service,
    Ingress,
    IngressClass,
    EndpointSlice,
    Node,
    CustomResourceDefinition,
    Secret,
    ConfigMap,
    ServiceAccount,
    Role,
    RoleBinding,
    StatefulSet,
    Deployment,
    Pod,
    PodDisruptionBudget,
    ServiceMonitor,
    Event,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
}

/// Which objects of a kind concern us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The kind has no namespaces.
    Cluster,
    AllNamespaces,
    OwnNamespace,
}

impl Kind {
    pub const CUSTOM: [Kind; 8] = [
        Kind::ProxyGroup,
        Kind::ProxyClass,
        Kind::Connector,
        Kind::DnsConfig,
        Kind::Recorder,
        Kind::PeerRelay,
        Kind::Tailnet,
        Kind::ProxyGroupPolicy,
    ];

    /// API version, kind, plural and reach.
    const fn row(self) -> (&'static str, &'static str, &'static str, Reach) {
        use Reach::*;
        const TAILSCALE: &str = "tailscale.com/v1alpha1";
        const NETWORKING: &str = "networking.k8s.io/v1";
        const ADMISSION: &str = "admissionregistration.k8s.io/v1";
        const RBAC: &str = "rbac.authorization.k8s.io/v1";
        match self {
            Kind::ProxyGroup => (TAILSCALE, "ProxyGroup", "proxygroups", Cluster),
            Kind::ProxyClass => (TAILSCALE, "ProxyClass", "proxyclasses", Cluster),
            Kind::Connector => (TAILSCALE, "Connector", "connectors", Cluster),
            Kind::DnsConfig => (TAILSCALE, "DNSConfig", "dnsconfigs", Cluster),
            Kind::Recorder => (TAILSCALE, "Recorder", "recorders", Cluster),
            Kind::PeerRelay => (TAILSCALE, "PeerRelay", "peerrelays", Cluster),
            Kind::Tailnet => (TAILSCALE, "Tailnet", "tailnets", Cluster),
            Kind::ProxyGroupPolicy => (TAILSCALE, "ProxyGroupPolicy", "proxygrouppolicies", AllNamespaces),
            Kind::Service => ("v1", "Service", "services", AllNamespaces),
            Kind::Ingress => (NETWORKING, "Ingress", "ingresses", AllNamespaces),
            Kind::IngressClass => (NETWORKING, "IngressClass", "ingressclasses", Cluster),
            Kind::EndpointSlice => ("discovery.k8s.io/v1", "EndpointSlice", "endpointslices", AllNamespaces),
            Kind::Node => ("v1", "Node", "nodes", Cluster),
            Kind::CustomResourceDefinition => {
                ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", Cluster)
            }
            Kind::Secret => ("v1", "Secret", "secrets", OwnNamespace),
            Kind::ConfigMap => ("v1", "ConfigMap", "configmaps", OwnNamespace),
            Kind::ServiceAccount => ("v1", "ServiceAccount", "serviceaccounts", OwnNamespace),
            Kind::Role => (RBAC, "Role", "roles", OwnNamespace),
            Kind::RoleBinding => (RBAC, "RoleBinding", "rolebindings", OwnNamespace),
            Kind::StatefulSet => ("apps/v1", "StatefulSet", "statefulsets", OwnNamespace),
            Kind::Deployment => ("apps/v1", "Deployment", "deployments", OwnNamespace),
            Kind::Pod => ("v1", "Pod", "pods", OwnNamespace),
            Kind::PodDisruptionBudget => ("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", OwnNamespace),
            Kind::ServiceMonitor => ("monitoring.coreos.com/v1", "ServiceMonitor", "servicemonitors", OwnNamespace),
            Kind::ValidatingAdmissionPolicy => {
                (ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", Cluster)
            }
            Kind::ValidatingAdmissionPolicyBinding => {
                (ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", Cluster)
            }
            Kind::Event => ("v1", "Event", "events", OwnNamespace),
        }
    }

    pub const fn api_version(self) -> &'static str {
        self.row().0
    }

    pub const fn name(self) -> &'static str {
        self.row().1
    }

    pub const fn plural(self) -> &'static str {
        self.row().2
    }

    pub const fn reach(self) -> Reach {
        self.row().3
    }

    pub fn is_custom(self) -> bool {
        Self::CUSTOM.contains(&self)
    }

    /// The URL path of the kind's collection; an empty namespace means all of them.
    pub fn collection(self, namespace: &str) -> String {
        let (version, _, plural, _) = self.row();
        let root = if version.contains('/') { "apis" } else { "api" };
        match namespace {
            "" => format!("/{root}/{version}/{plural}"),
            _ => format!("/{root}/{version}/namespaces/{}/{plural}", super::escaped(namespace)),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An object's namespace (empty if it has none) and name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    pub namespace: CompactString,
    pub name: CompactString,
}

impl Name {
    pub fn new(namespace: impl AsRef<str>, name: impl AsRef<str>) -> Self {
        Self { namespace: namespace.as_ref().into(), name: name.as_ref().into() }
    }

    pub fn global(name: impl AsRef<str>) -> Self {
        Self::new("", name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}
