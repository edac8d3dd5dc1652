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

/// In the labels of its children.
pub const PARENT_TYPE: &str = "ingress";
/// In the labels of their metrics.
pub const METRICS_TYPE: &str = "ingress_resource";

impl Parent for Ingress {
    fn desired_state(view: &View, ingress: &Cached<Self>) -> Result<DesiredState, Problem> {
        match ingress.mode(&view.settings.ingress_class) {
            IngressMode::NotOurs => Ok(DesiredState::default()),
            IngressMode::Standalone => standalone(view, ingress),
            IngressMode::Group { .. } => tailscale_service::desired_state(view, &ingress.object),
        }
    }

    fn urgent_edits(view: &View, ingress: &Cached<Self>, is_blocked: bool) -> Plan {
        let mut plan = if is_blocked {
            Plan::of(serve_config::follow(view, ingress))
        } else {
            Plan::of(serve_config::close_funnel(view, ingress))
        };
        plan.absorb(tailscale_service::look_ahead(view, &ingress.object));
        plan
    }

    fn still_needs(view: &View, ingress: &Object, finalizer: &str) -> bool {
        let is_dropped = !ingress.meta.is_deleting() && !ingress.is_ours(view);
        tailscale_service::guards(view, ingress, finalizer) || (is_dropped && has_our_address(ingress))
    }
}

/// The proxy and its serve config.
pub fn resolve(view: &View, ingress: &Cached<Ingress>) -> Result<(StandaloneProxy, Vec<u8>), Problem> {
    let role = ProxyRole {
        parent_type: PARENT_TYPE,
        metrics_type: Some(METRICS_TYPE),
        app: "k8s-operator-ingress-resource",
        traffic: Traffic::Serves { forwards_cluster_traffic: ingress.forwards_cluster_traffic() },
    };
    let proxy = StandaloneProxy::annotated(view, &ingress.object, &ingress.metadata, role)?;
    Ok((proxy, serve_config::file(view, ingress)?))
}

fn standalone(view: &View, ingress: &Cached<Ingress>) -> Result<DesiredState, Problem> {
    // A proxy that exists stays without backends, as a new one would cost its address and a certificate.
    if let Err(problem) = routes::review(view, ingress, None)
        && identity::existing_name(view, &ingress.object).is_none()
    {
        return Err(problem);
    }
    let (proxy, file) = resolve(view, ingress)?;
    let mut replica = proxy.replica(0, proxy.config(ingress.hostname()));
    replica.key_secret = replica.key_secret.files([(STANDALONE_SERVE_FILE, file)]);
    Ok(proxy.desired_state(view, vec![replica]))
}
