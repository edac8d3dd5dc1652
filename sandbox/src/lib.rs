//! A local cluster for the demo, the tests and the benchmarks.
//!
//! etcd, kube-apiserver and kube-controller-manager are real. The kubelet, the proxies, the load balancer, cluster DNS
//! and the Tailscale API are simulated, and share no code with the operator so that they can catch its mistakes.
//! Every socket is on loopback. The public API blocks; the simulators run on a runtime of their own.
//!
//! [`lab`] is the exception: a real Node and real proxies, in namespaces with no way out.
//!
//! This crate is internal: its items may change in any release.

mod cluster;
mod confinement;
mod control_plane;
pub mod demo;
mod foreign_webhook;
mod gateway_api;
mod json;
mod kubelet;
pub mod lab;
mod network;
mod official;
mod operator;
mod pki;
mod process;
mod proxy;
mod rest;
mod restore;
mod runtime;
mod sandbox;
mod server;
mod tailnet;
mod tools;
mod traffic;

pub use cluster::{ApiError, Cluster, Following, Reply};
pub use control_plane::Family;
pub use gateway_api::{gateway_crd, gateway_crds};
pub use json::{ObjectExt, parse_yaml};
pub use kubelet::{Generation, Health, Held, Hold, Kubelet};
pub use network::LoadBalancer;
pub use official::{Official, assemble_chart, isolate};
pub use operator::{Operator, OperatorSpec};
pub use pki::{Authority, certificate};
pub use runtime::patience;
pub use sandbox::{Sandbox, SandboxBuilder};
pub use tailnet::{AuthKey, Device, KeyState, PolicyRule, Scope, TARGET_PREFIX, Tailnet, TailnetState};
pub use tools::Tool;
pub use traffic::{Call, Fault, Injection, Traffic, Verb, Watches, faults};

/// The namespace of `deploy/install.yaml`, where the operator keeps its children.
pub const NAMESPACE: &str = "tailscale";
