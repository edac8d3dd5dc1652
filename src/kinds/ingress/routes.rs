//! An Ingress's paths as listeners and routes, and what of them is not served as written.

use std::sync::Arc;

use tailkeeper_api::{Ingress, KeptPath};
use tailkeeper_engine::{Name, Object, WarningEvent};

use crate::base::listener::WebProtocol::{Http, Https, Redirect};
use crate::base::listener::{Action, Backend, Route};
use crate::base::{Listener, Problem, problem, warning};
use crate::cache::View;
use crate::cache::bodies::IngressClass;
use crate::tailscale_service::backends;

fn backend(ingress: &Ingress, path: &KeptPath) -> Backend {
    Backend { namespace: ingress.metadata.namespace.to_string(), service: path.backend.service.clone() }
}

/// `tailnet_domain` is as for [`Ingress::kept_paths`]. The order is that of the ports in status.
pub fn listeners(ingress: &Ingress, tailnet_domain: Option<&str>) -> Vec<Listener> {
    let route = |path: &KeptPath| Route { path: path.matching(), action: Action::ToService(backend(ingress, path)) };
    let routes: Arc<[Route]> = ingress.kept_paths(tailnet_domain).iter().map(route).collect();
    let plain = [ingress.http_endpoint().then_some(Http), ingress.http_redirect().then_some(Redirect)];
    let ports = [(Https, 443)].into_iter().chain(plain.into_iter().flatten().map(|protocol| (protocol, 80)));
    ports.map(|(protocol, port)| Listener::Web(protocol, port, routes.clone())).collect()
}

/// The listeners of what is still served under `host`. The Ingress may be between two modes, which spell hosts differently.
pub fn while_held(ingress: &Ingress, host: &str) -> Vec<Listener> {
    let mut held = ingress.clone();
    for rule in &mut held.spec.rules {
        if rule.host == host || Some(rule.host.as_str()) == ingress.tls_host() {
            rule.host.clear();
        }
    }
    listeners(&held, host.split_once('.').map(|(_, domain)| domain))
}

pub fn on_group(view: &View, ingress: &Object, tailnet_domain: Option<&str>) -> Result<Vec<Listener>, Problem> {
    check_class(view)?;
    Ok(ingress.body().map(|ingress| listeners(&ingress, tailnet_domain)).unwrap_or_default())
}

/// Why rules are skipped or paths fail. It fails if nothing at all is served.
pub fn review(view: &View, ingress: &Ingress, tailnet_domain: Option<&str>) -> Result<Vec<WarningEvent>, Problem> {
    const SKIPPED: &str = "InvalidIngressBackend";
    let (kept, mut events, mut serves_any) = (ingress.kept_rules(tailnet_domain), Vec::new(), false);
    let rules = ingress.spec.rules.iter().enumerate();
    for (_, rule) in rules.filter(|(i, _)| kept.binary_search_by_key(i, |(kept, _)| *kept).is_err()) {
        let message = format_args!("the rule for {:?} is skipped, as that is not this Ingress's name", rule.host);
        events.push(warning(SKIPPED, message));
    }
    for path @ KeptPath { mount, .. } in ingress.kept_paths(tailnet_domain) {
        match backends::origin(view, &backend(ingress, &path)) {
            Ok(_) => serves_any = true,
            Err(why) => events.push(warning(SKIPPED, format_args!("path {mount:?} answers 500: {why}"))),
        }
    }
    if serves_any {
        return Ok(events);
    }
    let reasons = Vec::from_iter(events.iter().map(|event| event.message.as_str())).join(". ");
    Err(problem!(NoValidBackends, "nothing is served. {reasons}"))
}

fn check_class(view: &View) -> Result<(), Problem> {
    const CONTROLLER: &str = Ingress::CONTROLLER;
    const DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";
    let name = &view.settings.ingress_class;
    let fault = match view.get::<IngressClass>(&Name::global(name)) {
        None => format!("does not exist; create it with the controller {CONTROLLER}"),
        Some(class) if class.spec.as_ref().and_then(|spec| spec.controller.as_deref()) != Some(CONTROLLER) => {
            format!("belongs to another controller; create it anew with the controller {CONTROLLER}")
        }
        Some(class) if class.meta().annotation(DEFAULT) == Some("true") => {
            format!("is the default, which puts every Ingress on the tailnet; remove its annotation {DEFAULT}")
        }
        Some(_) => return Ok(()),
    };
    Err(problem!(Invalid, "spec.ingressClassName: IngressClass {name:?} {fault}"))
}
