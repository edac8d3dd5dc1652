//! Every kind of route, as one type.

use std::ops::{Deref, DerefMut};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CONTROLLER, GROUP, LISTENER_NOT_SERVED, Rule, also};
use crate::Metadata;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Route {
    #[serde(skip)]
    pub kind: RouteKind,
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: RouteSpec,
    #[serde(default)]
    status: RouteStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RouteKind {
    #[default]
    Http,
    Tcp,
    Grpc,
    Tls,
    Udp,
}

macro_rules! route_kinds {
    ($($type:ident: $variant:ident $name:literal,)*) => {
        impl RouteKind {
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        $(
            #[derive(Clone, Debug, PartialEq, Deserialize)]
            #[serde(from = "Route")]
            pub struct $type(Route);

            impl From<Route> for $type {
                fn from(route: Route) -> Self {
                    Self(Route { kind: RouteKind::$variant, ..route })
                }
            }

            impl Deref for $type {
                type Target = Route;

                fn deref(&self) -> &Route {
                    &self.0
                }
            }

            impl DerefMut for $type {
                fn deref_mut(&mut self) -> &mut Route {
                    &mut self.0
                }
            }
        )*
    };
}

route_kinds! {
    HttpRoute: Http "HTTPRoute",
    TcpRoute: Tcp "TCPRoute",
    GrpcRoute: Grpc "GRPCRoute",
    TlsRoute: Tls "TLSRoute",
    UdpRoute: Udp "UDPRoute",
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(transform = also(&["useDefaultGateways"]))]
pub struct RouteSpec {
    pub parent_refs: Vec<ParentRef>,
    pub hostnames: Vec<String>,
    rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ParentRef {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub section_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct RouteStatus {
    parents: Vec<ParentStatus>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ParentStatus {
    parent_ref: ParentRef,
    controller_name: String,
    #[serde(default)]
    conditions: Vec<ParentCondition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct ParentCondition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
    #[serde(default)]
    reason: String,
}

impl ParentCondition {
    fn says_served(&self) -> bool {
        self.type_ == "Accepted" && self.status == "True" && self.reason != LISTENER_NOT_SERVED
    }
}

impl Route {
    /// With none given, there is one that matches everything and has no backend.
    pub fn rules(&self) -> &[Rule] {
        static DEFAULT: [Rule; 1] = [Rule::EMPTY];
        if self.spec.rules.is_empty() { &DEFAULT } else { &self.spec.rules }
    }

    /// The namespace and name of the Gateway that this parent is, if it is one.
    pub fn gateway_of<'a>(&'a self, parent: &'a ParentRef) -> Option<(&'a str, &'a str)> {
        let is_gateway = parent.group.as_ref().is_none_or(|group| group == GROUP)
            && parent.kind.as_ref().is_none_or(|kind| kind == "Gateway");
        is_gateway.then(|| (parent.namespace.as_deref().unwrap_or(&self.metadata.namespace), &*parent.name))
    }

    pub fn gateways(&self) -> impl Iterator<Item = (&str, &str)> {
        self.spec.parent_refs.iter().filter_map(|parent| self.gateway_of(parent))
    }

    pub fn has_our_status(&self) -> bool {
        self.our_status().next().is_some()
    }

    /// Whether its status says that we have accepted it for this parent, on a listener that is served.
    pub fn was_accepted_by(&self, parent: &ParentRef) -> bool {
        let entries = self.our_status().filter(|entry| entry.parent_ref == *parent);
        entries.flat_map(|entry| &entry.conditions).any(ParentCondition::says_served)
    }

    fn our_status(&self) -> impl Iterator<Item = &ParentStatus> {
        self.status.parents.iter().filter(|entry| entry.controller_name == CONTROLLER)
    }
}
