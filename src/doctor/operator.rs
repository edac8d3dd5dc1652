//! What the checks need to know of the installed operator, besides its settings.

use crate::controller::Kinds;

pub struct Operator {
    /// The namespace of its Deployment.
    pub namespace: String,
    /// The name of its Deployment.
    pub name: String,
    pub kinds: Kinds,
    /// A Pod with any of these labels is the operator's, or one that it made.
    pub pod_labels: &'static [(&'static str, &'static str)],
    pub ready_replicas: i32,
    /// False in the webhook-only profile.
    pub runs_controllers: bool,
    pub runs_webhook: bool,
    /// Whether it makes the webhook's certificate itself.
    pub has_own_ca: bool,
    pub webhook_port: String,
}
