//! The custom resources that other objects or the rules refer to. Any other kind declares itself in its own folder.

use tailkeeper_api::{DnsConfig, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Tailnet, TenantPolicy};

/// Ties a type to its kind, which is of `tailscale.com/v1alpha1` unless another version is named.
macro_rules! custom_kind {
    ($body:ty, $name:literal, $plural:literal, is_namespaced: $is_namespaced:literal) => {
        custom_kind!($body, "tailscale.com/v1alpha1", $name, $plural, is_namespaced: $is_namespaced);
    };
    ($body:ty, $api_version:literal, $name:literal, $plural:literal, is_namespaced: $is_namespaced:literal) => {
        impl $crate::cache::Body for $body {
            const KIND: tailkeeper_engine::Kind = tailkeeper_engine::Kind(&tailkeeper_engine::ApiResource {
                name: $name,
                api_version: $api_version,
                other_versions: &[],
                plural: $plural,
                is_namespaced: $is_namespaced,
                alias: None,
            });

            /// Parsed, they are several times the size of all the rest.
            fn trim(&mut self) {
                self.metadata.managed_fields = None;
            }
        }
    };
}
pub(crate) use custom_kind;

custom_kind!(ProxyGroup, "ProxyGroup", "proxygroups", is_namespaced: false);
custom_kind!(ProxyClass, "ProxyClass", "proxyclasses", is_namespaced: false);
custom_kind!(Tailnet, "Tailnet", "tailnets", is_namespaced: false);
custom_kind!(Recorder, "Recorder", "recorders", is_namespaced: false);
custom_kind!(DnsConfig, "DNSConfig", "dnsconfigs", is_namespaced: false);
custom_kind!(ProxyGroupPolicy, "ProxyGroupPolicy", "proxygrouppolicies", is_namespaced: true);
custom_kind!(TenantPolicy, "tailkeeper.dev/v1alpha1", "TenantPolicy", "tenantpolicies", is_namespaced: false);
