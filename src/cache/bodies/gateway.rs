//! The kinds of the Gateway API.

use tailkeeper_engine::{ApiResource, Kind};

use super::Body;

macro_rules! gateway_kinds {
    ($($body:ident: $plural:literal,)*) => {$(
        impl Body for tailkeeper_api::gateway::$body {
            const KIND: Kind = Kind(&ApiResource {
                name: tailkeeper_rules::Kind::$body.as_str(),
                api_version: tailkeeper_rules::Kind::$body.gateway_versions()[0],
                other_versions: tailkeeper_rules::Kind::$body.gateway_versions().split_at(1).1,
                plural: $plural,
                is_namespaced: !matches!(tailkeeper_rules::Kind::$body, tailkeeper_rules::Kind::GatewayClass),
                alias: None,
            });
        }
    )*};
}

gateway_kinds! {
    GatewayClass: "gatewayclasses",
    Gateway: "gateways",
    HttpRoute: "httproutes",
    TcpRoute: "tcproutes",
    GrpcRoute: "grpcroutes",
    TlsRoute: "tlsroutes",
    UdpRoute: "udproutes",
    ReferenceGrant: "referencegrants",
}

impl Body for tailkeeper_api::gateway::BackendTlsPolicy {
    const KIND: Kind = Kind(&ApiResource {
        name: "BackendTLSPolicy",
        api_version: "gateway.networking.k8s.io/v1",
        other_versions: &["gateway.networking.k8s.io/v1alpha3"],
        plural: "backendtlspolicies",
        is_namespaced: true,
        alias: None,
    });
}
