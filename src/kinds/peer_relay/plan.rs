//! What a PeerRelay wants.

use k8s_openapi::api::core::v1::{Container, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_api::{PeerRelay, ProxyClass};
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind};
use tailkeeper_tailscale::proxy::{CapVersion, Config, LOCAL_PORT, TailscaledConfig, config_secret_name};

use super::endpoints::{self, endpoints};
use super::load_balancer;
use crate::base::labels::{self, FINALIZER, SECRET_TYPE};
use crate::base::{Problem, count, replica_name};
use crate::cache::View;
use crate::converge::unknown_children::Endings;
use crate::converge::{DesiredState, Parent};
use crate::policy::{admit, proxy_class};
use crate::records::devices;
use crate::replica::{DesiredReplica, DesiredReplicas};
use crate::tailnet::Access;
use crate::workload::image::{self, Feature};
use crate::workload::pod::{self, DownwardField, var};
use crate::workload::{self, ClassFeatures, Hardening, HealthCheck, Inputs, Workload};

const REPLICA_LABEL: &str = "tailscale.com/peer-relay-replica";
/// Config files gained their relay fields at this version, so every image that can be a relay reads it.
const CONFIG_VERSION: CapVersion = CapVersion(141);

/// A PeerRelay together with all that it depends on.
pub struct Relay {
    resource: Cached<PeerRelay>,
    access: Access,
    class: Option<Cached<ProxyClass>>,
    child_meta: ChildMeta,
}

impl Relay {
    /// Fails with the first thing that keeps the relay from being provisioned.
    pub fn resolve(view: &View, resource: &Cached<PeerRelay>) -> Result<Self, Problem> {
        let access = Access::to(view, &devices::tailnet_of(&resource.object))?;
        admit(view, &resource.object)?;
        let class = proxy_class::resolve(view, resource.proxy_class())?;
        Feature::PeerRelay.check(image::of_class(class.as_deref()).unwrap_or(&view.settings.proxy_image))?;
        let child_meta = ChildMeta::labelled(labels::children_of("peerrelay", resource.name()));
        Ok(Self { resource: resource.clone(), access, class, child_meta })
    }

    fn ordinals(&self) -> std::ops::Range<u32> {
        0..count(self.resource.replicas())
    }

    fn replica_name(&self, ordinal: u32) -> String {
        replica_name(&workload_name(&self.resource), ordinal)
    }

    fn replica_child(&self, kind: Kind, name: &str, ordinal: u32) -> Child {
        self.child_meta.child(kind, name).label(REPLICA_LABEL, ordinal.to_string())
    }

    fn replica(&self, view: &View, ordinal: u32) -> DesiredReplica {
        let name = self.replica_name(ordinal);
        let config = TailscaledConfig {
            server_url: self.access.login_url.clone(),
            hostname: format!("{}-{ordinal}", self.resource.hostname_prefix()),
            relay_server_port: Some(self.resource.port()),
            relay_server_static_endpoints: endpoints(view, &self.resource, &name),
            ..TailscaledConfig::default()
        };
        let secret = |name: &str, role| self.replica_child(Kind::SECRET, name, ordinal).label(SECRET_TYPE, role);
        DesiredReplica {
            // A relay whose Secret is deleted under it makes another, without labels.
            state_secret: Some(secret(&name, "state").adoptable()),
            key_secret: secret(&config_secret_name(&name), "config"),
            config: Config::Tailscaled(&[CONFIG_VERSION], config),
            name,
        }
    }

    fn workload(&self, view: &View) -> Workload {
        let configs = self.ordinals().map(|ordinal| {
            let replica = self.replica_name(ordinal);
            pod::config_volume(ordinal, &replica, config_secret_name(&replica))
        });
        let (volumes, mounts) = configs.unzip();
        let main = Container {
            name: "tailscaled".into(),
            image: Some(view.settings.proxy_image.clone()),
            ports: Some(vec![pod::tcp_port("healthz", LOCAL_PORT)]),
            env: Some(vec![
                DownwardField::Name.var(),
                var("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "/etc/tsconfig/$(POD_NAME)"),
                var("TS_KUBE_SECRET", "$(POD_NAME)"),
                var("TS_ENABLE_HEALTH_CHECK", "true"),
            ]),
            volume_mounts: Some(mounts),
            ..Default::default()
        };
        let pod = PodSpec {
            service_account_name: Some(workload_name(&self.resource)),
            containers: vec![main],
            volumes: Some(volumes),
            ..Default::default()
        };
        let metadata = ObjectMeta { labels: Some(self.child_meta.labels.clone()), ..Default::default() };
        let mut workload = Workload {
            name: workload_name(&self.resource),
            replicas: self.ordinals().end,
            selector: self.child_meta.labels.clone(),
            service_name: Some(workload_name(&self.resource)),
            template: PodTemplateSpec { metadata: Some(metadata), spec: Some(pod) },
            ..Default::default()
        };
        if let Some(class) = &self.class {
            workload.apply_class(class, ClassFeatures { telemetry: false, certificates: false });
        }
        let hardening = Hardening { is_unprivileged: true, health: HealthCheck::Port };
        workload.harden(view, self.class.as_deref(), hardening);
        workload
    }
}

impl Parent for PeerRelay {
    const CHILD_ENDINGS: Endings = &[(Kind::SERVICE, &["-N"])];

    fn desired_state(view: &View, resource: &Cached<Self>) -> Result<DesiredState, Problem> {
        let relay = Relay::resolve(view, resource)?;
        let mut children = Vec::new();
        for ordinal in relay.ordinals() {
            let blank = relay.replica_child(Kind::SERVICE, &relay.replica_name(ordinal), ordinal);
            children.push(load_balancer::service(view, resource, ordinal, blank));
        }
        let workload = relay.workload(view);
        children.extend(workload::account::children(view, &resource.object, &relay.child_meta, &workload));
        children.push(workload.stateful_set(&relay.child_meta));

        let extra = endpoints::plan(view, resource, relay.ordinals().map(|ordinal| relay.replica_name(ordinal)));
        let template_inputs =
            Inputs::of_proxy(view.settings, relay.class.as_ref()).with("replicas", relay.ordinals().end);
        let desired = DesiredReplicas {
            tags: view.settings.tags_or_default(&resource.spec.tags),
            replicas: relay.ordinals().map(|ordinal| relay.replica(view, ordinal)).collect(),
            access: relay.access,
        };
        Ok(DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas: Some(desired), extra })
    }
}

pub fn workload_name(relay: &Cached<PeerRelay>) -> String {
    format!("peerrelay-{}", relay.name())
}
