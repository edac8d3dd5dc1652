//! The `tailscale.com/` annotations, and the values that they hold.

use crate::Metadata;

pub const PREFIX: &str = "tailscale.com/";

pub const EXPOSE: &str = "tailscale.com/expose";
pub const HOSTNAME: &str = "tailscale.com/hostname";
pub const TAGS: &str = "tailscale.com/tags";
pub const TAILNET_IP: &str = "tailscale.com/tailnet-ip";
/// The former name of [`TAILNET_IP`], which only standalone proxies read.
pub const OLD_TAILNET_IP: &str = "tailscale.com/ts-tailnet-target-ip";
pub const TAILNET_FQDN: &str = "tailscale.com/tailnet-fqdn";
pub const PROXY_GROUP: &str = "tailscale.com/proxy-group";
/// Also read as a label, which wins.
pub const PROXY_CLASS: &str = "tailscale.com/proxy-class";
pub const FUNNEL: &str = "tailscale.com/funnel";
pub const FORWARD_CLUSTER_TRAFFIC: &str = "tailscale.com/experimental-forward-cluster-traffic-via-ingress";
pub const HTTP_REDIRECT: &str = "tailscale.com/http-redirect";
pub const HTTP_ENDPOINT: &str = "tailscale.com/http-endpoint";
/// On an Ingress or HTTPRoute, the caller's app capabilities that the backend is told of, separated by commas.
pub const ACCEPT_APP_CAPS: &str = "tailscale.com/accept-app-caps";
pub const SHARE_ACME_ACCOUNT: &str = "tailscale.com/share-acme-account";
/// On a TCPRoute, or a Service in userspace mode, `1` or `2`: the version of the header that tells the backend who is calling.
pub const PROXY_PROTOCOL: &str = "tailscale.com/proxy-protocol";

/// Every `tailscale.com/` annotation that a user may set.
pub const ALL: &[&str] = &[
    EXPOSE,
    HOSTNAME,
    TAGS,
    TAILNET_IP,
    OLD_TAILNET_IP,
    TAILNET_FQDN,
    PROXY_GROUP,
    PROXY_CLASS,
    FUNNEL,
    FORWARD_CLUSTER_TRAFFIC,
    HTTP_REDIRECT,
    HTTP_ENDPOINT,
    ACCEPT_APP_CAPS,
    SHARE_ACME_ACCOUNT,
    PROXY_PROTOCOL,
];

/// Whether `key` is one of [`ALL`].
pub fn is_known(key: &str) -> bool {
    ALL.contains(&key)
}

/// `Retain` or `Delete`: what becomes of an object's devices and Tailscale Service when it is deleted.
pub const DELETION_POLICY: &str = "tailkeeper.dev/deletion-policy";
/// While it is `true`, tailkeeper writes only the object's status, and what closes.
pub const SUSPEND: &str = "tailkeeper.dev/suspend";

/// `true` on an ingress ProxyGroup or an exposed Service: its proxies run with no privilege, and carry only TCP.
pub const USERSPACE: &str = "tailkeeper.dev/userspace";
/// On an ingress ProxyGroup: the TLS Secrets, beside the proxies, with which it serves domains of one's own.
pub const CERTIFICATES: &str = "tailkeeper.dev/certificates";

/// The operator's record of an object's devices.
pub const DEVICES: &str = "tailkeeper.dev/devices";
/// The operator's record of the Tailscale Services that an object holds.
pub const TAILSCALE_SERVICES: &str = "tailkeeper.dev/tailscale-services";

/// Kubernetes' deprecated way to choose an Ingress class. It selects nothing here.
pub const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";
/// The label on everything that the operator creates.
pub const MANAGED_LABEL: &str = "tailscale.com/managed";

/// An annotation that turns something on with exactly one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    pub key: &'static str,
    pub on: &'static str,
    pub off: &'static str,
}

impl Switch {
    pub const EXPOSE: Self = Self::boolean(EXPOSE);
    pub const FUNNEL: Self = Self::boolean(FUNNEL);
    pub const FORWARD_CLUSTER_TRAFFIC: Self = Self::boolean(FORWARD_CLUSTER_TRAFFIC);
    pub const HTTP_REDIRECT: Self = Self::boolean(HTTP_REDIRECT);
    pub const HTTP_ENDPOINT: Self = Self { key: HTTP_ENDPOINT, on: "enabled", off: "disabled" };
    pub const SHARE_ACME_ACCOUNT: Self = Self::boolean(SHARE_ACME_ACCOUNT);

    pub const ALL: &[Self] = &[
        Self::EXPOSE,
        Self::FUNNEL,
        Self::FORWARD_CLUSTER_TRAFFIC,
        Self::HTTP_REDIRECT,
        Self::HTTP_ENDPOINT,
        Self::SHARE_ACME_ACCOUNT,
    ];

    const fn boolean(key: &'static str) -> Self {
        Self { key, on: "true", off: "false" }
    }
}

impl Metadata {
    pub fn is_on(&self, switch: Switch) -> bool {
        self.annotations.get(switch.key) == Some(switch.on)
    }

    /// Whether the operator created this object. A user's may have that label too, but names no parent.
    pub fn is_managed(&self) -> bool {
        let parents = ["tailscale.com/parent-resource", "tailscale.com/metrics-target"];
        self.labels.get(MANAGED_LABEL) == Some("true") && parents.iter().any(|key| self.labels.get(key).is_some())
    }

    /// The items of the tags annotation, trimmed but unchecked. `None` means the operator's default tags.
    pub fn tags(&self) -> Option<Vec<&str>> {
        Some(self.annotations.get(TAGS)?.split(',').map(str::trim).collect())
    }

    /// The ProxyClass of a standalone proxy: the label, else the annotation, else `default`. Empty opts out.
    pub fn proxy_class<'a>(&'a self, default: Option<&'a str>) -> Option<&'a str> {
        let named = self.labels.get(PROXY_CLASS).or_else(|| self.annotations.get(PROXY_CLASS));
        named.or(default).filter(|name| !name.is_empty())
    }

    /// Whether the object asks for a proxy with no privilege.
    pub fn asks_for_userspace(&self) -> bool {
        self.annotations.get(USERSPACE) == Some("true")
    }

    /// The version of the PROXY protocol that the object asks for. The error is a value that is no version.
    pub fn proxy_protocol(&self) -> Result<Option<u8>, &str> {
        match self.annotations.get(PROXY_PROTOCOL) {
            None => Ok(None),
            Some("1") => Ok(Some(1)),
            Some("2") => Ok(Some(2)),
            Some(other) => Err(other),
        }
    }

    /// The ProxyGroup that the object names, unless the value is empty.
    pub fn proxy_group(&self) -> Option<&str> {
        self.annotations.non_empty(PROXY_GROUP)
    }
}
