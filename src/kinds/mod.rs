//! One folder for each kind of object that users write: its descriptor, its plan and its status.
//!
//! `api_proxy` has no object behind it, and `egress` is shared by Services and ProxyGroups.

pub mod api_proxy;
mod connector;
mod dns_config;
mod egress;
mod gateway;
mod ingress;
mod peer_relay;
mod proxy_class;
mod proxy_group;
mod proxy_group_policy;
mod recorder;
pub mod service;
mod tailnet;
mod tenant_policy;

pub use ingress::would_stop;
pub use proxy_group::rollout;
pub use recorder::has_volatile_recordings;

use crate::controller::{Controller, Kinds};

/// Every kind, in the order that `tailkeeper status` shows them. Watches, passes and commands all go by this list.
pub const ALL: Kinds = Kinds { controllers: CONTROLLERS, components: &[api_proxy::COMPONENT] };

const CONTROLLERS: &[Controller] = &[
    tailnet::CONTROLLER,
    proxy_class::CONTROLLER,
    proxy_group::CONTROLLER,
    connector::CONTROLLER,
    peer_relay::CONTROLLER,
    recorder::CONTROLLER,
    dns_config::CONTROLLER,
    proxy_group_policy::CONTROLLER,
    tenant_policy::CONTROLLER,
    ingress::CONTROLLER,
    service::CONTROLLER,
    gateway::CLASS,
    gateway::CONTROLLER,
    gateway::HTTP_ROUTE,
    gateway::TCP_ROUTE,
    gateway::GRPC_ROUTE,
    gateway::TLS_ROUTE,
    gateway::UDP_ROUTE,
    Controller::read_only(&gateway::REFERENCE_GRANT),
    Controller::read_only(&gateway::BACKEND_TLS_POLICY),
];
