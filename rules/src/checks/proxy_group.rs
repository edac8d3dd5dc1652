//! ProxyGroup.

use std::sync::Arc;

use tailkeeper_api::{ProxyClass, ProxyGroup, ProxyGroupType, annotations::SHARE_ACME_ACCOUNT};

use super::{Review, annotations::Reader, names, syntax};
use crate::{Fact, RuleId, finding::quote};

const AUTH_ACCOUNT: &str = "kube-apiserver-auth-proxy";
const CLASS: &str = "spec.proxyClass";

pub fn check(review: &mut Review, group: &ProxyGroup, old: Option<&Arc<ProxyGroup>>) {
    let spec = &group.spec;
    if let Some(old) = old.filter(|old| old.spec.type_ != spec.type_) {
        review.report(
            RuleId::ProxyGroupTypeImmutable,
            "spec.type",
            format!("cannot be changed from {}", old.spec.type_),
        );
    }
    name(review, group);
    review.replicas("spec.replicas", group.replicas());
    review.spec_tags(&spec.tags, old.map(|old| &old.spec.tags[..]));
    review.tailnet(spec.tailnet.as_deref(), old.map(|old| old.spec.tailnet.as_deref()));
    review.numbered_hostnames(group.hostname_prefix(), spec.hostname_prefix.is_some(), group.replicas());
    api_server(review, group);

    let reader = match spec.type_ {
        ProxyGroupType::Ingress => Reader::new("a ProxyGroup", &[SHARE_ACME_ACCOUNT]),
        _ => Reader::new("a ProxyGroup of this type", &[]),
    };
    review.annotations_in(&group.metadata, &reader);

    if let Some(name) = group.proxy_class().or(review.settings.default_proxy_class.as_deref())
        && let Some(class) = review.proxy_class(&CLASS.into(), name)
    {
        class_fit(review, group, &quote(name), &class);
    }
}

fn name(review: &mut Review, group: &ProxyGroup) {
    let most = match group.spec.type_ {
        ProxyGroupType::KubeApiServer => names::STATEFUL_SET_LENGTH,
        type_ => names::LABEL_LENGTH - format!("-{type_}-config").len(),
    };
    review.stateful_set_name("", most);
    review.role_name();
    if review.resource.name() == AUTH_ACCOUNT && !group.is_auth_mode() {
        review.report(
            RuleId::ProxyGroupReservedName,
            names::NAME,
            "is reserved for a kube-apiserver ProxyGroup in auth mode",
        );
    }
}

fn api_server(review: &mut Review, group: &ProxyGroup) {
    let settings = group.spec.kube_api_server.as_ref();
    if settings.is_some() && group.spec.type_ != ProxyGroupType::KubeApiServer {
        let problem = format!("has no effect on a ProxyGroup of type {}", group.spec.type_);
        review.report(RuleId::ProxyGroupApiServerIgnored, "spec.kubeAPIServer", problem);
    }
    if group.is_auth_mode() && review.lookup.service_account(AUTH_ACCOUNT) == Fact::Absent {
        let problem =
            format!("auth needs the ServiceAccount {AUTH_ACCOUNT} in namespace {}", review.settings.namespace);
        review.report(RuleId::ProxyGroupAuthAccountMissing, "spec.kubeAPIServer.mode", problem);
    }
    let has_hostname = settings.is_some_and(|settings| settings.hostname.is_some());
    review.contested_claims(&if has_hostname { "spec.kubeAPIServer.hostname" } else { names::NAME }.into());
}

fn class_fit(review: &mut Review, group: &ProxyGroup, class_name: &str, class: &ProxyClass) {
    let type_ = group.spec.type_;
    let container = class.tailscale_container().map(|proxy| &proxy.container);
    let starts_with_digit = review.resource.name().starts_with(|c: char| c.is_ascii_digit());
    let mut mismatch = |what: String| {
        review.report(RuleId::ProxyGroupClassMismatch, CLASS, format!("ProxyClass {class_name} {what}"));
    };

    let is_api_server = type_ == ProxyGroupType::KubeApiServer;
    let (needed, wrong) = if is_api_server { ("k8s-proxy", "tailscale") } else { ("tailscale", "k8s-proxy") };
    let image_path = container.and_then(|container| syntax::image_path(container.image.as_ref()?));
    if image_path.is_some_and(|path| path.ends_with(wrong)) {
        mismatch(format!("sets a {wrong} image, but type {type_} runs the {needed} image"));
    }
    if is_api_server && class.pod().is_some_and(|pod| pod.tailscale_init_container.is_some()) {
        mismatch(format!("sets tailscaleInitContainer, but type {type_} has no init container"));
    }
    if let Some(node_ports) = class.node_ports() {
        let (ports, replicas) = (node_ports.count(), group.replicas());
        if ports < replicas.into() {
            mismatch(format!("has too few static ports: {ports} for {replicas} replicas"));
        }
    }
    if starts_with_digit && (class.metrics_enabled() || class.node_ports().is_some()) {
        mismatch("needs Services named after the ProxyGroup, and a Service's name cannot start with a digit".into());
    }

    let mut env = container.into_iter().flat_map(|container| &container.env);
    if type_ == ProxyGroupType::Egress && env.any(|variable| variable.name == "TS_LOCAL_ADDR_PORT") {
        let problem = format!("ProxyClass {class_name} moves the health check, which turns graceful failover off");
        review.report(RuleId::ProxyGroupClassLocalAddr, CLASS, problem);
    }
}
