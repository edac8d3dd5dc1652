//! Any object that rules judge.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use tailkeeper_api::gateway::{
    Gateway, GatewayClass, GrpcRoute, HttpRoute, ReferenceGrant, Route, TcpRoute, TlsRoute, UdpRoute,
};
use tailkeeper_api::{
    Connector, DnsConfig, Ingress, Metadata, PeerRelay, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Service,
    Tailnet, TenantPolicy,
};

use crate::{FieldPath, Finding, RuleId, Segment};

macro_rules! kinds {
    ($($variant:ident: $group:literal $kind:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind {
            $($variant,)*
        }

        impl Kind {
            /// The kind with this API group and name, if rules judge it. The core group is empty.
            pub fn find(group: &str, kind: &str) -> Option<Self> {
                match (group, kind) {
                    $(($group, $kind) => Some(Self::$variant),)*
                    _ => None,
                }
            }

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $kind,)*
                }
            }

            pub fn group(self) -> &'static str {
                match self {
                    $(Self::$variant => $group,)*
                }
            }
        }

        #[derive(Clone, Debug)]
        pub enum Resource {
            $($variant(Arc<$variant>),)*
        }

        impl Resource {
            /// Reads an object as the API server would store it: a missing namespace is `namespace`, and
            /// `generateName` yields a stand-in name of the right length.
            pub fn decode_in(kind: Kind, json: &str, namespace: &str) -> Result<Self, DecodeError> {
                let resource: Self = match kind {
                    $(Kind::$variant => parse::<$variant>(json)?.into(),)*
                };
                Ok(resource.completed(namespace))
            }

            /// Fills in what the API server would, with this namespace for an object that names none.
            fn completed(mut self, namespace: &str) -> Self {
                let namespace = if self.kind().is_namespaced() { namespace } else { "" };
                match &mut self {
                    $(Self::$variant(object) => Arc::make_mut(object).metadata.complete(namespace),)*
                }
                self
            }

            pub fn kind(&self) -> Kind {
                match self {
                    $(Self::$variant(_) => Kind::$variant,)*
                }
            }

            fn identity(&self) -> &dyn Identity {
                match self {
                    $(Self::$variant(object) => &object.metadata,)*
                }
            }
        }

        $(
            impl From<Arc<$variant>> for Resource {
                fn from(object: Arc<$variant>) -> Self {
                    Self::$variant(object)
                }
            }

            impl From<$variant> for Resource {
                fn from(object: $variant) -> Self {
                    Arc::new(object).into()
                }
            }
        )*
    };
}

kinds! {
    Connector: "tailscale.com" "Connector",
    DnsConfig: "tailscale.com" "DNSConfig",
    PeerRelay: "tailscale.com" "PeerRelay",
    ProxyClass: "tailscale.com" "ProxyClass",
    ProxyGroup: "tailscale.com" "ProxyGroup",
    ProxyGroupPolicy: "tailscale.com" "ProxyGroupPolicy",
    Recorder: "tailscale.com" "Recorder",
    Tailnet: "tailscale.com" "Tailnet",
    Ingress: "networking.k8s.io" "Ingress",
    Service: "" "Service",
    TenantPolicy: "tailkeeper.dev" "TenantPolicy",
    GatewayClass: "gateway.networking.k8s.io" "GatewayClass",
    Gateway: "gateway.networking.k8s.io" "Gateway",
    HttpRoute: "gateway.networking.k8s.io" "HTTPRoute",
    TcpRoute: "gateway.networking.k8s.io" "TCPRoute",
    GrpcRoute: "gateway.networking.k8s.io" "GRPCRoute",
    TlsRoute: "gateway.networking.k8s.io" "TLSRoute",
    UdpRoute: "gateway.networking.k8s.io" "UDPRoute",
    ReferenceGrant: "gateway.networking.k8s.io" "ReferenceGrant",
}

impl Kind {
    pub fn is_namespaced(self) -> bool {
        matches!(self, Self::ProxyGroupPolicy | Self::Ingress | Self::Service)
            || (self.is_gateway_api() && self != Self::GatewayClass)
    }

    /// For a kind of the Gateway API, each `apiVersion` that its releases serve and that we can read, the usual one first.
    pub const fn gateway_versions(self) -> &'static [&'static str] {
        const V1: &str = "gateway.networking.k8s.io/v1";
        const BETA: &str = "gateway.networking.k8s.io/v1beta1";
        const ALPHA: &str = "gateway.networking.k8s.io/v1alpha2";
        match self {
            Self::GatewayClass | Self::Gateway | Self::HttpRoute => &[V1, BETA],
            Self::TcpRoute | Self::GrpcRoute | Self::UdpRoute => &[V1, ALPHA],
            Self::TlsRoute => &[V1, ALPHA, "gateway.networking.k8s.io/v1alpha3"],
            Self::ReferenceGrant => &[BETA, V1],
            _ => &[],
        }
    }

    pub fn is_gateway_api(self) -> bool {
        self.group() == tailkeeper_api::gateway::GROUP
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Resource {
    /// Reads an object as the API server would store it: a missing namespace is `default`, and `generateName`
    /// yields a stand-in name of the right length.
    pub fn decode(kind: Kind, json: &str) -> Result<Self, DecodeError> {
        Self::decode_in(kind, json, "default")
    }

    pub fn name(&self) -> &str {
        self.identity().name()
    }

    /// Empty for a cluster-scoped kind.
    pub fn namespace(&self) -> &str {
        self.identity().namespace()
    }

    pub fn is_deleting(&self) -> bool {
        self.identity().is_deleting()
    }

    /// `None` for a manifest that no API server has seen.
    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.identity().created()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.identity().annotation(key)
    }

    /// Of a kind that TenantPolicies confine.
    pub fn tenant_metadata(&self) -> Option<&Metadata> {
        match self {
            Self::Ingress(ingress) => Some(&ingress.metadata),
            Self::Service(service) => Some(&service.metadata),
            Self::Gateway(gateway) => Some(&gateway.metadata),
            _ => Some(&self.route()?.metadata),
        }
    }

    pub fn route(&self) -> Option<&Route> {
        match self {
            Self::HttpRoute(route) => Some(route),
            Self::TcpRoute(route) => Some(route),
            Self::GrpcRoute(route) => Some(route),
            Self::TlsRoute(route) => Some(route),
            Self::UdpRoute(route) => Some(route),
            _ => None,
        }
    }

    /// Whether both are versions of one object.
    pub fn is_same_object(&self, other: &Self) -> bool {
        (self.kind(), self.namespace(), self.name()) == (other.kind(), other.namespace(), other.name())
    }
}

/// An object that does not fit its kind's types.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {cause}")]
pub struct DecodeError {
    pub field: FieldPath,
    pub cause: String,
}

impl From<DecodeError> for Finding {
    fn from(error: DecodeError) -> Self {
        Self::new(RuleId::SchemaConstraint, error.field, format!("cannot be read: {}", error.cause))
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, DecodeError> {
    use serde_path_to_error::Segment as Step;

    serde_json::from_str(json).map_err(|error| {
        // Tracking the path is slow, so only a failure pays for it.
        let traced = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(json)).err();
        let field = traced.iter().flat_map(|error| error.path()).filter_map(|step| match step {
            Step::Seq { index } => Some(Segment::Index(*index)),
            Step::Map { key } if key.chars().all(char::is_alphanumeric) => Some(Segment::Field(key.clone().into())),
            Step::Map { key } => Some(Segment::Key(key.clone())),
            Step::Enum { .. } | Step::Unknown => None,
        });
        // The position counts in JSON that the user never saw.
        let text = error.to_string();
        let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
        DecodeError { field: field.collect(), cause: cause.chars().filter(|c| !c.is_control()).take(200).collect() }
    })
}

/// The two forms of metadata, as one.
trait Identity {
    fn name(&self) -> &str;
    fn namespace(&self) -> &str;
    fn is_deleting(&self) -> bool;
    fn created(&self) -> Option<Timestamp>;
    fn annotation(&self, key: &str) -> Option<&str>;
    /// Fills in what the API server would; `namespace` is empty for a cluster-scoped kind.
    fn complete(&mut self, namespace: &str);
}

impl Identity for Metadata {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn namespace(&self) -> &str {
        &self.namespace
    }

    fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn created(&self) -> Option<Timestamp> {
        self.creation_timestamp
    }

    fn complete(&mut self, namespace: &str) {
        if self.name.is_empty() {
            self.name = generated_name(&self.generate_name).into();
        }
        if self.namespace.is_empty() {
            self.namespace = namespace.into();
        }
    }
}

impl Identity for ObjectMeta {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn created(&self) -> Option<Timestamp> {
        self.creation_timestamp.as_ref().map(|time| time.0)
    }

    fn complete(&mut self, namespace: &str) {
        if self.name().is_empty() {
            self.name = self.generate_name.as_deref().map(generated_name);
        }
        if namespace.is_empty() {
            self.namespace = None;
        } else if self.namespace().is_empty() {
            self.namespace = Some(namespace.into());
        }
    }
}

fn generated_name(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { prefix.chars().take(58).chain("xxxxx".chars()).collect() }
}
