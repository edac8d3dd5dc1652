//! Loopback stand-ins for cluster networking. Pod and cluster IPs are data only, and are never dialled.

mod endpoints;
mod load_balancer;
mod webhook;

pub(crate) use endpoints::Endpoints;
pub use load_balancer::LoadBalancer;
pub(crate) use webhook::{Backend, WEBHOOK_SOCKET, WebhookBalancer};
