//! Which replicas of a group advertise a name.

use tailkeeper_tailscale::proxy::ingress::Forward;

#[derive(Clone)]
pub enum Advertisers {
    None,
    /// Those that do now.
    Unchanged,
    /// Those that do now, and those that have installed this forwarding rule.
    OnceInstalled(Box<Forward>),
    All,
}
