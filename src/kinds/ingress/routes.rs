//! An Ingress's paths as listeners and routes, and what of them is not served as written.

use std::sync::Arc;

use tailkeeper_api::{Ingress, KeptPath};
use tailkeeper_engine::{Name, Object, WarningEvent};
use tailkeeper_rules::size;

use crate::base::listener::{Action, Backend, Route, WebProtocol};
use crate::base::{Listener, Problem, problem, warning};
use crate::cache::View;
use crate::cache::bodies::IngressClass;
use crate::tailscale_service::backends;

/// The reason of the Events about a rule that is skipped or a path that fails.
const INVALID_BACKEND: &str = "InvalidIngressBackend";

/// The Ingress's listeners, in the order of the ports in its status.
///
/// `tailnet_domain` is as for [`Ingress::kept_paths`].
pub fn listeners(ingress: &Ingress, tailnet_domain: Option<&str>) -> Vec<Listener> {
    let routes: Arc<[Route]> = paths_with_backends(ingress, tailnet_domain)
        .map(|(path, backend)| Route { path: path.matching(), action: Action::ToService(backend) })
        .collect();

    let mut listeners = vec![Listener::Web(WebProtocol::Https, 443, routes.clone())];
    if ingress.http_endpoint() {
        listeners.push(Listener::Web(WebProtocol::Http, 80, routes.clone()));
    }
    if ingress.http_redirect() {
        listeners.push(Listener::Web(WebProtocol::Redirect, 80, routes));
    }
    listeners
}

fn paths_with_backends<'a>(
    ingress: &'a Ingress,
    tailnet_domain: Option<&str>,
) -> impl Iterator<Item = (KeptPath<'a>, Backend)> + use<'a> {
    // The rules refuse a malformed list. Until it is mended, the app is told of no capability.
    let app_capabilities = ingress.metadata.app_capabilities().unwrap_or_default();
    ingress.kept_paths(tailnet_domain).into_iter().map(move |path| {
        let backend = Backend {
            namespace: ingress.metadata.namespace.to_string(),
            service: path.backend.service.clone(),
            app_capabilities: app_capabilities.clone(),
        };
        (path, backend)
    })
}

/// The listeners of what is still served under `host`, while the Ingress is refused or suspended.
pub fn listeners_while_on_hold(ingress: &Ingress, host: &str) -> Vec<Listener> {
    // The Ingress may be leaving a group, where alone the full name counts. A rule with no host counts in both modes.
    let mut held = ingress.clone();
    for rule in &mut held.spec.rules {
        if rule.host == host {
            rule.host.clear();
        }
    }
    let tailnet_domain = host.split_once('.').map(|(_name, domain)| domain);
    listeners(&held, tailnet_domain)
}

/// The listeners of an Ingress on a ProxyGroup. Fails if the IngressClass is not fit for that.
pub fn listeners_on_group(
    view: &View,
    object: &Object,
    tailnet_domain: Option<&str>,
) -> Result<Vec<Listener>, Problem> {
    check_class(view)?;
    let Some(ingress) = object.body::<Ingress>() else { return Ok(Vec::new()) };
    Ok(listeners(&ingress, tailnet_domain))
}

/// Whether the rules refuse the Ingress for its size. Its paths are then read only to close what is open.
pub fn is_past_limits(view: &View, ingress: &Ingress) -> bool {
    size::of_ingress(ingress, view.settings).is_some()
}

/// A warning for each rule that is skipped and each path that fails. Fails if nothing at all is served.
pub fn review(view: &View, ingress: &Ingress, tailnet_domain: Option<&str>) -> Result<Vec<WarningEvent>, Problem> {
    if is_past_limits(view, ingress) {
        return Ok(Vec::new());
    }
    let mut warnings = skipped_rules(ingress, tailnet_domain);
    let mut serves_any = false;
    for (path, backend) in paths_with_backends(ingress, tailnet_domain) {
        match backends::origin(view, &backend) {
            Ok(_) => serves_any = true,
            Err(why) => warnings.push(warning(INVALID_BACKEND, format!("path {:?} answers 500: {why}", path.mount))),
        }
    }

    if !serves_any {
        let reasons: Vec<&str> = warnings.iter().map(|warning| warning.message.as_str()).collect();
        return Err(problem!(NoValidBackends, "nothing is served. {}", reasons.join(". ")));
    }
    Ok(warnings)
}

/// A warning for each rule that names another host.
fn skipped_rules(ingress: &Ingress, tailnet_domain: Option<&str>) -> Vec<WarningEvent> {
    let kept_rules = ingress.kept_rules(tailnet_domain);
    let mut warnings = Vec::new();
    for (index, rule) in ingress.spec.rules.iter().enumerate() {
        let is_kept = kept_rules.binary_search_by_key(&index, |(kept_index, _)| *kept_index).is_ok();
        if !is_kept {
            let message = format!("the rule for {:?} is skipped, as that is not this Ingress's name", rule.host);
            warnings.push(warning(INVALID_BACKEND, message));
        }
    }
    warnings
}

/// Fails unless the operator's IngressClass exists, is ours, and is not the cluster's default.
fn check_class(view: &View) -> Result<(), Problem> {
    const CONTROLLER: &str = Ingress::CONTROLLER;
    const IS_DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";
    let name = &view.settings.ingress_class;
    let invalid = |fault: String| Err(problem!(Invalid, "spec.ingressClassName: IngressClass {name:?} {fault}"));

    let Some(class) = view.get::<IngressClass>(&Name::global(name)) else {
        return invalid(format!("does not exist; create it with the controller {CONTROLLER}"));
    };
    let controller = class.spec.as_ref().and_then(|spec| spec.controller.as_deref());
    if controller != Some(CONTROLLER) {
        return invalid(format!("belongs to another controller; create it anew with the controller {CONTROLLER}"));
    }
    if class.meta().annotation(IS_DEFAULT) == Some("true") {
        return invalid(format!(
            "is the default, which puts every Ingress on the tailnet; remove its annotation {IS_DEFAULT}"
        ));
    }
    Ok(())
}
