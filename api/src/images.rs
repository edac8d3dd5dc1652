//! The images that run where a user names none.

macro_rules! release {
    () => {
        "v1.104.7"
    };
}

/// The Tailscale release of every default image. The chart has a copy, which a test compares with this one.
///
/// Tailscale does not publish all four images for each release, so check them before raising it.
pub const DEFAULT_RELEASE: &str = release!();

pub const DEFAULT_PROXY_IMAGE: &str = concat!("tailscale/tailscale:", release!());
pub const DEFAULT_K8S_PROXY_IMAGE: &str = concat!("tailscale/k8s-proxy:", release!());
pub const DEFAULT_RECORDER_IMAGE: &str = concat!("tailscale/tsrecorder:", release!());
/// A DNSConfig may name the repository and the tag apart.
pub const DEFAULT_NAMESERVER_REPOSITORY: &str = "tailscale/k8s-nameserver";
