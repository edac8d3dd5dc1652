//! An Ingress gets what its mode calls for. What an earlier mode left behind is pruned like any surplus child.

use tailkeeper_api::{Ingress, IngressMode};
use tailkeeper_engine::{Cached, Object};

use super::{routes, serve_config};
use crate::apply::Plan;
use crate::base::Problem;
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::cache::{ObjectExt, View};
use crate::converge::{DesiredState, Parent};
use crate::records::stored::has_our_address;
use crate::standalone::{ProxyRole, StandaloneProxy, Traffic, identity};
use crate::tailscale_service;

/// The parent's type in the labels of an Ingress's children.
pub const PARENT_TYPE: &str = "ingress";
/// The proxy's type in the labels of an Ingress's metrics.
pub const METRICS_TYPE: &str = "ingress_resource";

impl Parent for Ingress {
    fn desired_state(view: &View, ingress: &Cached<Self>) -> Result<DesiredState, Problem> {
        match ingress.mode(&view.settings.ingress_class) {
            IngressMode::NotOurs => Ok(DesiredState::default()),
            IngressMode::Standalone => standalone_state(view, ingress),
            IngressMode::Group { .. } => tailscale_service::desired_state(view, &ingress.object),
        }
    }

    fn urgent_edits(view: &View, ingress: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = if is_blocked {
            Plan::of(serve_config::follow(view, ingress))
        } else if serve_config::is_revoked(view, ingress) {
            Plan::of(serve_config::close(view, ingress))
        } else {
            Plan::of(serve_config::close_funnel(view, ingress))
        };
        plan.absorb(tailscale_service::plan_precheck(view, &ingress.object));
        plan
    }

    fn still_needs(view: &View, ingress: &Object, finalizer: &str) -> bool {
        // An Ingress that has gone to another class keeps the finalizer until our address is out of its status.
        let has_left_class = !ingress.meta.is_deleting() && !ingress.is_ours(view);
        tailscale_service::finalizer_guards_name(view, ingress, finalizer)
            || (has_left_class && has_our_address(ingress))
    }
}

/// Fails with the first thing that keeps a standalone Ingress's proxy from being provisioned.
pub fn check_standalone(view: &View, ingress: &Cached<Ingress>) -> Result<(), Problem> {
    resolve_proxy(view, ingress)?;
    serve_config::file(view, ingress)?;
    Ok(())
}

fn standalone_state(view: &View, ingress: &Cached<Ingress>) -> Result<DesiredState, Problem> {
    // A proxy that exists stays without backends, as a new one would cost its address and a certificate.
    if let Err(problem) = routes::review(view, ingress, None)
        && identity::existing_name(view, &ingress.object).is_none()
    {
        return Err(problem);
    }
    let proxy = resolve_proxy(view, ingress)?;
    let serve_file = serve_config::file(view, ingress)?;

    let mut replica = proxy.replica(0, proxy.config(ingress.hostname()));
    replica.key_secret = replica.key_secret.files([(STANDALONE_SERVE_FILE, serve_file)]);
    Ok(proxy.desired_state(view, vec![replica]))
}

fn resolve_proxy(view: &View, ingress: &Cached<Ingress>) -> Result<StandaloneProxy, Problem> {
    let role = ProxyRole {
        parent_type: PARENT_TYPE,
        metrics_type: Some(METRICS_TYPE),
        app: "k8s-operator-ingress-resource",
        traffic: Traffic::Serves { forwards_cluster_traffic: ingress.forwards_cluster_traffic() },
    };
    StandaloneProxy::annotated(view, &ingress.object, &ingress.metadata, role)
}
