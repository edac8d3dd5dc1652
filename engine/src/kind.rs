//! Kinds of object, their names, and where the API server keeps them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};

use compact_str::CompactString;

/// How the API server names and serves a kind.
#[derive(Debug)]
pub struct ApiResource {
    pub name: &'static str,
    pub api_version: &'static str,
    /// The versions to try, in order, if the API server does not serve `api_version`.
    pub other_versions: &'static [&'static str],
    pub plural: &'static str,
    pub is_namespaced: bool,
    /// Names a second cache of the kind. Each has one watch, so another namespace needs its own.
    pub alias: Option<&'static str>,
}

/// A kind of object. It is no enum, so that a new kind needs no change here. Kinds sort by name.
#[derive(Clone, Copy, Debug)]
pub struct Kind(pub &'static ApiResource);

macro_rules! built_in {
    ($($constant:ident: $version:literal $name:literal $plural:literal $is_namespaced:literal,)*) => {
        $(pub const $constant: Self =
            Self(&ApiResource {
                name: $name, api_version: $version, other_versions: &[], plural: $plural,
                is_namespaced: $is_namespaced, alias: None,
            });)*
    };
}

impl Kind {
    built_in! {
        CONFIG_MAP: "v1" "ConfigMap" "configmaps" true,
        CRD: "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" false,
        DEPLOYMENT: "apps/v1" "Deployment" "deployments" true,
        DISRUPTION_BUDGET: "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" true,
        ENDPOINT_SLICE: "discovery.k8s.io/v1" "EndpointSlice" "endpointslices" true,
        EVENT: "v1" "Event" "events" true,
        INGRESS: "networking.k8s.io/v1" "Ingress" "ingresses" true,
        INGRESS_CLASS: "networking.k8s.io/v1" "IngressClass" "ingressclasses" false,
        NAMESPACE: "v1" "Namespace" "namespaces" false,
        NETWORK_POLICY: "networking.k8s.io/v1" "NetworkPolicy" "networkpolicies" true,
        NODE: "v1" "Node" "nodes" false,
        POD: "v1" "Pod" "pods" true,
        ROLE: "rbac.authorization.k8s.io/v1" "Role" "roles" true,
        ROLE_BINDING: "rbac.authorization.k8s.io/v1" "RoleBinding" "rolebindings" true,
        SECRET: "v1" "Secret" "secrets" true,
        SERVICE: "v1" "Service" "services" true,
        SERVICE_ACCOUNT: "v1" "ServiceAccount" "serviceaccounts" true,
        SERVICE_MONITOR: "monitoring.coreos.com/v1" "ServiceMonitor" "servicemonitors" true,
        STATEFUL_SET: "apps/v1" "StatefulSet" "statefulsets" true,
        ADMISSION_POLICY: "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "validatingadmissionpolicies" false,
        ADMISSION_POLICY_BINDING: "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding"
            "validatingadmissionpolicybindings" false,
    }

    /// The kind's alias if it has one, or else its name.
    pub fn label(self) -> &'static str {
        self.0.alias.unwrap_or(self.0.name)
    }

    pub fn is_workload(self) -> bool {
        self == Self::STATEFUL_SET || self == Self::DEPLOYMENT
    }

    /// The plural with its API group, which is also the name of a CRD.
    pub fn resource(self) -> String {
        match self.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", self.plural),
            None => self.plural.to_owned(),
        }
    }

    /// The URL path of the kind's collection; an empty namespace means all of them.
    pub fn collection(self, namespace: &str) -> String {
        self.collection_at(self.api_version, namespace)
    }

    pub(crate) fn collection_at(self, api_version: &str, namespace: &str) -> String {
        let plural = self.plural;
        let api = api_path(api_version);
        match namespace {
            "" => format!("{api}/{plural}"),
            _ => format!("{api}/namespaces/{}/{plural}", escaped(namespace)),
        }
    }

    /// The URL path that answers 404 unless some kind of this one's group and version is installed.
    pub(crate) fn discovery_path(self) -> String {
        api_path(self.api_version)
    }

    /// The URL path of one object.
    pub fn path(self, name: &Name) -> String {
        self.path_at(self.api_version, name)
    }

    pub(crate) fn path_at(self, api_version: &str, name: &Name) -> String {
        format!("{}/{}", self.collection_at(api_version, &name.namespace), escaped(&name.name))
    }
}

// Every lookup compares and hashes kinds, so only the name and the alias count.
impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        if std::ptr::eq(self.0, other.0) {
            Ordering::Equal
        } else {
            (self.name, self.alias).cmp(&(other.name, other.alias))
        }
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.alias) == (other.name, other.alias)
    }
}

impl Eq for Kind {}

impl Hash for Kind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.label().hash(state);
    }
}

impl std::ops::Deref for Kind {
    type Target = ApiResource;

    fn deref(&self) -> &ApiResource {
        self.0
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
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

    /// The name of a cluster-scoped object.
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

fn api_path(api_version: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    format!("/{root}/{api_version}")
}

/// Text made safe for a path segment or a query value.
pub(crate) fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}
