//! The environment variables of a ProxyClass, and which proxies refuse to start with them.
//!
//! A denial holds every proxy that it is about, so only what surely stops the stock image is denied.

use std::{collections::BTreeMap, net::SocketAddr};

use tailkeeper_api::annotations::USERSPACE as USERSPACE_ANNOTATION;
use tailkeeper_api::{Container, Env, IngressMode, Protocol, ProxyClass, ProxyGroupType, ProxyPod, ServiceMode};

use super::{Review, pod::POD, references::class_field};
use crate::{FieldPath, Resource, RuleId, Settings, finding::quote};

const USERSPACE: &str = "TS_USERSPACE";
const CONFIG_FOLDER: &str = "TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR";
const OFFLOADING: &str = "TS_EXPERIMENTAL_ENABLE_FORWARDING_OPTIMIZATIONS";
const CLUSTER_TRAFFIC: &str = "EXPERIMENTAL_ALLOW_PROXYING_CLUSTER_TRAFFIC_VIA_INGRESS";
const LOCAL_ADDRESS: &str = "TS_LOCAL_ADDR_PORT";
const HEALTH_CHECK: &str = "TS_ENABLE_HEALTH_CHECK";
const OLD_HEALTH_ADDRESS: &str = "TS_HEALTHCHECK_ADDR_PORT";
/// Variables that the operator manages besides those that start with `TS_`.
const MANAGED: [&str; 2] = ["EXPERIMENTAL_TS_CONFIGFILE_PATH", CLUSTER_TRAFFIC];
/// The minor version from which proxies know the variables of an OAuth client.
const CLIENT_VARIABLES_SINCE: u32 = 94;

pub fn check_class(review: &mut Review, pod: &ProxyPod) {
    let field = |container, i| FieldPath::new(POD).field(container).field("env").index(i);
    if let Some(main) = &pod.tailscale_container {
        let stock = StockProxy::of(&main.container, review.settings);
        for (i, variable) in main.container.env.iter().enumerate() {
            let (field, name) = (field("tailscaleContainer", i), &variable.name);
            if let Some(refusal) = stock.as_ref().and_then(|stock| stock.refusal(variable)) {
                review.report_with_fix(RuleId::ProxyClassEnvFatal, field, refusal.problem, refusal.fix);
            } else if name == USERSPACE {
                let problem = format!("{} overrides the mode that the operator chose for the proxy", quote(name));
                let advice = userspace_advice("an ingress ProxyGroup or an exposed Service");
                let fix = format!("remove it; for proxies without privileges, {advice}");
                review.report_with_fix(RuleId::ProxyClassEnvOverride, field, problem, fix);
            } else if is_for_tailscale(name) {
                let problem = format!("{} may override how the operator configures the proxy", quote(name));
                review.report(RuleId::ProxyClassEnvOverride, field, problem);
            }
        }
    }
    if let Some(init) = &pod.tailscale_init_container {
        for (i, variable) in init.container.env.iter().enumerate() {
            if is_for_tailscale(&variable.name) {
                let problem = format!("{} has no effect, as the init container runs no proxy", quote(&variable.name));
                review.report(RuleId::SettingIgnored, field("tailscaleInitContainer", i), problem);
            }
        }
    }
}

/// Judges the variables that stop only some proxies, on the object that would run one.
pub fn check_user_of_class(review: &mut Review) {
    let Some((proxy, field, class_name)) = Proxy::of(review) else { return };
    let Some(class) = review.lookup.proxy_class(class_name) else { return };
    let Some(stock) = StockProxy::of_class(&class, review.settings) else { return };
    let class_name = quote(class_name);

    if let Some(refusal) = stock.refusal_as(proxy) {
        let problem = format!("ProxyClass {class_name} {}, so the proxy would not start", refusal.problem);
        review.report_with_fix(RuleId::ProxyClassStopsProxy, field, problem, refusal.fix);
    } else if review.resource.annotation(USERSPACE_ANNOTATION) == Some("true")
        && proxy == Proxy::Userspace
        && stock.userspace() == Some(false)
    {
        let problem = format!("ProxyClass {class_name} turns userspace mode off, which a Pod with no privilege needs");
        review.report_with_fix(RuleId::ProxyClassStopsProxy, field, problem, another_class(USERSPACE));
    } else if proxy == Proxy::EgressGroup && stock.userspace() == Some(true) {
        let problem = format!("ProxyClass {class_name} sets {USERSPACE}, and egress does not work in userspace");
        review.report_with_fix(RuleId::ProxyClassEnvOverride, field, problem, another_class(USERSPACE));
    }
}

fn is_for_tailscale(name: &str) -> bool {
    name.starts_with("TS_") || MANAGED.iter().any(|managed| managed.eq_ignore_ascii_case(name))
}

fn userspace_advice(object: &str) -> String {
    format!("give {object} the annotation {USERSPACE_ANNOTATION}: \"true\"")
}

fn another_class(variable: &str) -> String {
    format!("use a ProxyClass without {variable}")
}

/// The proxies that the `tailscale` image runs. A kube-apiserver group has another, which reads none of this.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Proxy {
    /// An Ingress, or a Service or group that asks for userspace.
    Userspace,
    Relay,
    ExposedService,
    /// An exposed Service that userspace could not serve: an ExternalName, or one with a port that is not TCP.
    KernelService,
    EgressService,
    /// An Ingress that forwards cluster traffic.
    ClusterIngress,
    Connector,
    IngressGroup,
    EgressGroup,
}

impl Proxy {
    /// The proxy that the object under review runs, the field that names its class, and that name.
    fn of<'a>(review: &Review<'a>) -> Option<(Self, FieldPath, &'a str)> {
        let (resource, settings) = (review.resource, review.settings);
        let default_class = settings.default_proxy_class.as_deref();
        let asks_for_userspace = resource.annotation(USERSPACE_ANNOTATION) == Some("true");
        let (proxy, class) = match resource {
            Resource::Connector(connector) => (Self::Connector, connector.proxy_class()),
            Resource::PeerRelay(relay) => (Self::Relay, relay.proxy_class()),
            Resource::ProxyGroup(group) => {
                let proxy = match group.spec.type_ {
                    ProxyGroupType::Ingress if asks_for_userspace => Self::Userspace,
                    ProxyGroupType::Ingress => Self::IngressGroup,
                    ProxyGroupType::Egress => Self::EgressGroup,
                    ProxyGroupType::KubeApiServer => return None,
                };
                (proxy, group.proxy_class().or(default_class))
            }
            Resource::Ingress(ingress) if ingress.mode(&settings.ingress_class) == IngressMode::Standalone => {
                let proxy = if ingress.forwards_cluster_traffic() { Self::ClusterIngress } else { Self::Userspace };
                (proxy, ingress.metadata.proxy_class(default_class))
            }
            Resource::Service(service) => {
                let is_all_tcp = service.spec.ports.iter().all(|port| port.protocol == Protocol::Tcp);
                let proxy = match service.mode(settings.default_load_balancer) {
                    ServiceMode::ExposeIp if asks_for_userspace => Self::Userspace,
                    ServiceMode::ExposeIp if is_all_tcp => Self::ExposedService,
                    ServiceMode::ExposeIp | ServiceMode::ExposeName => Self::KernelService,
                    ServiceMode::Egress(_) => Self::EgressService,
                    _ => return None,
                };
                (proxy, service.metadata.proxy_class(default_class))
            }
            _ => return None,
        };
        let field = resource.tenant_metadata().map_or("spec.proxyClass".into(), class_field);
        Some((proxy, field, class?))
    }

    fn starts_in_userspace(self) -> bool {
        matches!(self, Self::Userspace | Self::Relay)
    }

    fn exits_in_userspace(self) -> bool {
        matches!(self, Self::ExposedService | Self::KernelService | Self::EgressService | Self::ClusterIngress)
    }

    fn has_serve_config(self) -> bool {
        matches!(self, Self::Userspace | Self::ClusterIngress | Self::IngressGroup)
    }
}

/// Why a proxy exits. It quotes no value that may be a credential.
struct Refusal {
    problem: String,
    fix: String,
}

/// The main container of a class that runs Tailscale's own image.
struct StockProxy<'a> {
    /// Of two variables with one name, the later counts.
    in_effect: BTreeMap<&'a str, &'a Env>,
    /// `None` for an image that is not known, or a tag that is no version.
    minor_version: Option<u32>,
}

impl<'a> StockProxy<'a> {
    fn of_class(class: &'a ProxyClass, settings: &Settings) -> Option<Self> {
        Self::of(&class.tailscale_container()?.container, settings)
    }

    /// `None` for another image, which may do anything with a variable.
    fn of(container: &'a Container, settings: &Settings) -> Option<Self> {
        let image = container.image.as_deref().filter(|image| !image.is_empty()).unwrap_or(&settings.proxy_image);
        if !image.is_empty() && !is_stock_image(image) {
            return None;
        }
        let minor = image.split_once(":v1.").and_then(|(_, rest)| rest.split(['.', '@']).next());
        Some(Self {
            in_effect: container.env.iter().map(|variable| (variable.name.as_str(), variable)).collect(),
            minor_version: minor.and_then(|minor| minor.parse().ok()),
        })
    }

    fn value(&self, name: &str) -> Option<&'a str> {
        Some(self.in_effect.get(name)?.value.as_deref().unwrap_or_default())
    }

    fn is_on(&self, name: &str) -> bool {
        self.value(name).and_then(boolean) == Some(true)
    }

    /// The mode that the class surely asks for. A proxy takes all that is not false for true.
    fn userspace(&self) -> Option<bool> {
        let value = self.value(USERSPACE).filter(|value| !is_expanded(value))?;
        Some(boolean(value) != Some(false))
    }

    /// Why every proxy exits on this variable.
    fn refusal(&self, variable: &Env) -> Option<Refusal> {
        let name = variable.name.as_str();
        if !std::ptr::eq(*self.in_effect.get(name)?, variable) {
            return None;
        }
        let value = self.value(name)?;
        if matches!(name, "TS_DEBUG_ADDR_PORT" | OLD_HEALTH_ADDRESS) && is_bad_address(value) {
            let problem = format!("{name} is {}, which is no address, so no proxy would start", quote(value));
            return Some(Refusal { problem, fix: "write it as an IP address and a port, or remove it".into() });
        }
        let fix = self.conflict_with_config(name, value)?.into();
        Some(Refusal { problem: format!("a proxy does not start with {name} beside its config file"), fix })
    }

    /// What to do instead, if the variable sets something that only the config file may.
    fn conflict_with_config(&self, name: &str, value: &str) -> Option<&'static str> {
        // Without the folder there is no config file, and the variables take its place.
        if self.value(CONFIG_FOLDER).is_some_and(|folder| folder.is_empty() || is_expanded(folder)) {
            return None;
        }
        let knows_clients = self.minor_version.is_none_or(|minor| minor >= CLIENT_VARIABLES_SINCE);
        let fix = match name {
            "TS_ROUTES" => "remove it, and set spec.subnetRouter.advertiseRoutes of a Connector",
            _ if value.is_empty() => return None,
            "TS_ACCEPT_DNS" if boolean(value).is_some() => "remove it; proxies do not take the tailnet's DNS settings",
            "TS_EXTRA_ARGS" if only_declines_dns(value) => return None,
            "TS_EXTRA_ARGS" if value.contains("--accept-routes") => {
                "remove it; spec.tailscale.acceptRoutes does what --accept-routes does"
            }
            "TS_EXTRA_ARGS" => {
                "remove it, and set tags, routes and the hostname on the object that uses this ProxyClass"
            }
            "TS_HOSTNAME" => "remove it, and set the hostname on the object that uses this ProxyClass",
            "TS_AUTHKEY" | "TS_AUTH_KEY" => "remove it, as the operator makes a key for each proxy",
            "TS_CLIENT_ID" | "TS_CLIENT_SECRET" | "TS_ID_TOKEN" | "TS_AUDIENCE" if knows_clients => {
                "remove it, as the operator makes a key for each proxy"
            }
            _ => return None,
        };
        Some(fix)
    }

    /// Why this sort of proxy exits, where others would start.
    fn refusal_as(&self, proxy: Proxy) -> Option<Refusal> {
        let in_userspace = match self.value(USERSPACE) {
            Some(_) => self.userspace() == Some(true),
            None => proxy.starts_in_userspace(),
        };
        if in_userspace && proxy.exits_in_userspace() {
            let value = quote(self.value(USERSPACE)?);
            let fix = match proxy {
                Proxy::ExposedService => {
                    format!("{}, and {}", another_class(USERSPACE), userspace_advice("this Service"))
                }
                Proxy::EgressService => format!("{}, as egress needs privileges", another_class(USERSPACE)),
                _ => another_class(USERSPACE),
            };
            return Some(Refusal { problem: format!("turns userspace mode on with {USERSPACE}={value}"), fix });
        }
        for name in [OFFLOADING, CLUSTER_TRAFFIC] {
            if in_userspace && self.is_on(name) {
                let problem = format!("sets {name}, which a proxy in userspace refuses");
                return Some(Refusal { problem, fix: another_class(name) });
            }
        }
        if self.is_on(CLUSTER_TRAFFIC) && !proxy.has_serve_config() && self.value("TS_SERVE_CONFIG").is_none() {
            let problem = format!("sets {CLUSTER_TRAFFIC}, which is for Ingresses only");
            return Some(Refusal { problem, fix: another_class(CLUSTER_TRAFFIC) });
        }
        let has_health_check = match self.value(HEALTH_CHECK) {
            Some(_) => self.is_on(HEALTH_CHECK),
            None => matches!(proxy, Proxy::EgressGroup | Proxy::Relay),
        };
        if has_health_check && self.value(OLD_HEALTH_ADDRESS).is_some_and(|address| !address.is_empty()) {
            let problem = format!("sets {OLD_HEALTH_ADDRESS}, which a proxy refuses beside {HEALTH_CHECK}");
            return Some(Refusal { problem, fix: another_class(OLD_HEALTH_ADDRESS) });
        }
        let address = self.value(LOCAL_ADDRESS).unwrap_or_default();
        if (has_health_check || proxy == Proxy::EgressGroup) && is_bad_address(address) {
            let problem = format!("sets {LOCAL_ADDRESS} to {}, which is no address", quote(address));
            return Some(Refusal { problem, fix: another_class(LOCAL_ADDRESS) });
        }
        None
    }
}

/// Whether it is `tailscale/tailscale`, in any registry or mirror.
fn is_stock_image(image: &str) -> bool {
    let Some((before, after)) = image.rsplit_once("tailscale/tailscale") else { return false };
    (before.is_empty() || before.ends_with('/')) && (after.is_empty() || after.starts_with([':', '@']))
}

/// A value as Go reads it.
fn boolean(value: &str) -> Option<bool> {
    match value {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    }
}

/// Whether Kubernetes fills in a part of it, so that the value is not known here.
fn is_expanded(value: &str) -> bool {
    value.contains("$(")
}

/// A proxy takes this one flag out of its arguments, and then has none.
fn only_declines_dns(arguments: &str) -> bool {
    arguments.trim().strip_prefix("--accept-dns=").and_then(boolean) == Some(false)
}

/// An IPv6 address may also name its zone, after a percent sign.
fn is_bad_address(value: &str) -> bool {
    !value.is_empty() && !is_expanded(value) && !value.contains('%') && value.parse::<SocketAddr>().is_err()
}
