//! Putting the real and the simulated parts together.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    Cluster, Family, Kubelet, LoadBalancer, ObjectExt, Operator, OperatorSpec, Tailnet, Tool, Traffic, Watches,
    control_plane::{AUDIT_LOG, ControlPlane},
    network::{Endpoints, WEBHOOK_SOCKET, WebhookBalancer},
    parse_yaml,
    process::{Workspace, tail},
    runtime::Tasks,
};

const INSTALL_MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/install.yaml");

/// Commands take their settings from the Deployment, so it must name no image that the sandbox's operator is not given.
fn install_manifest() -> Result<Vec<Value>> {
    let mut objects = read_manifest(Path::new(INSTALL_MANIFEST))?;
    for object in &mut objects {
        if let Some(Value::Array(env)) = object.pointer_mut("/spec/template/spec/containers/0/env") {
            env.retain(|variable| !variable["name"].text().contains("_IMAGE"));
        }
    }
    Ok(objects)
}

#[derive(Clone, Default)]
pub struct SandboxBuilder {
    family: Family,
    bare: bool,
    audited: bool,
    extra_objects: Vec<Value>,
    tailnet: Option<Tailnet>,
}

impl SandboxBuilder {
    pub fn family(mut self, family: Family) -> Self {
        self.family = family;
        self
    }

    /// Leaves out `deploy/install.yaml`, and so the CRDs.
    pub fn bare(mut self) -> Self {
        self.bare = true;
        self
    }

    /// Has the API server keep [`Sandbox::audit_log`].
    pub fn audited(mut self) -> Self {
        self.audited = true;
        self
    }

    /// Also applies these before the controllers start. The garbage collector is slow to notice CRDs that come later.
    pub fn with_objects(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.extra_objects.extend(objects);
        self
    }

    pub fn with_service_monitors(self) -> Self {
        self.with_objects([Sandbox::service_monitor_crd()])
    }

    /// Joins an existing tailnet, such as another sandbox's, instead of starting `tail1234.ts.net`.
    pub fn tailnet(mut self, tailnet: &Tailnet) -> Self {
        self.tailnet = Some(tailnet.clone());
        self
    }

    /// Starts everything but the operator.
    pub fn start(self) -> Result<Sandbox> {
        let mut objects = if self.bare { Vec::new() } else { install_manifest()? };
        objects.extend(self.extra_objects);

        let (tasks, workspace) = (Tasks::default(), Arc::new(Workspace::new()?));
        let balancer = WebhookBalancer::start(&tasks, &workspace.path(WEBHOOK_SOCKET))?;
        let control_plane = ControlPlane::start(workspace.clone(), self.family, self.audited)?;
        let client = control_plane.client.clone();
        let cluster = Cluster::new(client.clone());
        for object in &objects {
            cluster.create(object).with_context(|| format!("create {} {}", object["kind"].text(), object.key()))?;
        }
        cluster.await_crds(&objects)?;
        control_plane.start_controllers()?;

        let endpoints = Endpoints::default();
        endpoints.watch_slices(&tasks, &client);
        let load_balancer = LoadBalancer::start(&tasks, &client, endpoints.services.clone());
        let kubelet = Kubelet::start(&tasks, &client, self.family, endpoints)?;
        Ok(Sandbox {
            probe_proxy_url: format!("http://{}", Endpoints::serve_probes(&tasks, kubelet.0.clone())?),
            tailnet: self.tailnet.map_or_else(|| Tailnet::start("tail1234.ts.net"), Ok)?,
            tasks,
            operators: Mutex::default(),
            operators_named: AtomicUsize::new(0),
            traffic: Arc::default(),
            watches: Watches::default(),
            cluster,
            kubelet,
            load_balancer,
            balancer,
            control_plane,
            workspace,
        })
    }
}

pub(crate) fn read_manifest(path: &Path) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(path).map_err(anyhow::Error::from);
    text.and_then(|text| parse_yaml(&text)).with_context(|| format!("read {}", path.display()))
}

/// A running cluster. Dropping it ends its processes and removes its files.
pub struct Sandbox {
    pub(crate) tasks: Tasks,
    cluster: Cluster,
    kubelet: Kubelet,
    load_balancer: LoadBalancer,
    tailnet: Tailnet,
    probe_proxy_url: String,
    watches: Watches,
    operators: Mutex<Vec<Weak<Operator>>>,
    operators_named: AtomicUsize,
    pub(crate) traffic: Arc<Traffic>,
    pub(crate) balancer: Arc<WebhookBalancer>,
    pub(crate) control_plane: ControlPlane,
    pub(crate) workspace: Arc<Workspace>,
}

impl Sandbox {
    pub fn builder() -> SandboxBuilder {
        SandboxBuilder::default()
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    pub fn kubelet(&self) -> &Kubelet {
        &self.kubelet
    }

    pub fn load_balancer(&self) -> &LoadBalancer {
        &self.load_balancer
    }

    /// The tailnet of the operator's own credentials.
    pub fn tailnet(&self) -> &Tailnet {
        &self.tailnet
    }

    /// The requests of all operator replicas to the API server.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The API server's audit events so far: every request of an operator, and every patch of a Secret. Unlike
    /// [`Self::traffic`], this needs no proxy in the path.
    pub fn audit_log(&self) -> Result<Vec<Value>> {
        let log = std::fs::read_to_string(self.workspace.path(AUDIT_LOG)).context("read the audit log")?;
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Ok(whole_lines.map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    /// The real programs of the control plane, by name.
    pub fn process_ids(&self) -> Vec<(&'static str, u32)> {
        self.control_plane.process_ids()
    }

    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    /// The HTTP proxy that stands in for cluster DNS and kube-proxy.
    pub fn probe_proxy_url(&self) -> &str {
        &self.probe_proxy_url
    }

    /// How often the API server has tried to connect to the webhook, whether or not a replica was up.
    pub fn webhook_attempts(&self) -> usize {
        self.balancer.attempts.load(Ordering::Relaxed)
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.control_plane.kubeconfig
    }

    /// Writes a file that goes with the sandbox.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        self.workspace.write(name, content)
    }

    /// A command that acts as the administrator, keeps its caches in the sandbox and ends with it.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = self.workspace.command(program.as_ref());
        command.env_clear().env("KUBECONFIG", self.kubeconfig()).env("HOME", self.workspace.path(""));
        command
    }

    pub fn tool(&self, tool: Tool) -> Result<Command> {
        Ok(self.command(tool.locate()?))
    }

    /// Starts a replica and waits until it is ready.
    pub fn start_operator(&self, spec: &OperatorSpec) -> Result<Arc<Operator>> {
        let operator = self.spawn_operator(spec)?;
        operator.wait_ready()?;
        Ok(operator)
    }

    /// Starts a replica without waiting, for one that is expected to fail.
    pub fn spawn_operator(&self, spec: &OperatorSpec) -> Result<Arc<Operator>> {
        let name = format!("{}-{}", spec.program_name(), self.operators_named.fetch_add(1, Ordering::Relaxed));
        let operator = Arc::new(Operator::spawn(self, spec, name)?);
        self.operators.lock().push(Arc::downgrade(&operator));
        Ok(operator)
    }

    /// The replicas that have been started and not dropped.
    pub fn operators(&self) -> Vec<Arc<Operator>> {
        self.operators.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Creates the objects of `deploy/install.yaml` that the cluster lacks, and so leaves the official CRDs in place.
    pub fn install_beside(&self) -> Result<()> {
        for object in install_manifest()? {
            match self.cluster.create(&object) {
                Err(error) if error.code != 409 => {
                    return Err(error).with_context(|| format!("create {}", object.key()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Kills the API server, starts it again on the same data and address, and waits until it is ready.
    pub fn restart_api_server(&self) -> Result<()> {
        self.control_plane.without_api_server(|| Ok(()))
    }

    /// The same, with `meanwhile` run while it is away. The controllers restart too, or they would back off for minutes.
    pub fn without_api_server(&self, meanwhile: impl FnOnce()) -> Result<()> {
        let offline = || {
            meanwhile();
            Ok(())
        };
        self.control_plane.restart_all(offline, || Ok(()))
    }

    /// What explains most failures: refused requests, container exits and the end of each replica's log.
    pub fn diagnostics(&self) -> String {
        let refused: Vec<_> = self.traffic.forbidden().iter().map(ToString::to_string).collect();
        let mut sections = vec![("refused by RBAC".to_owned(), refused.join("\n"), 5)];
        sections.push(("containers".to_owned(), self.kubelet.log(), 8));
        for operator in self.operators() {
            let ending = operator.exit_status().map(|status| format!(" ({status})")).unwrap_or_default();
            sections.push((format!("{}{ending}", operator.name()), operator.log(), 25));
        }
        sections.retain(|(_, text, _)| !text.is_empty());
        sections.iter().map(|(title, text, lines)| format!("\n--- {title} ---\n{}", tail(text, *lines))).collect()
    }

    /// A ServiceMonitor CRD that accepts any spec.
    pub fn service_monitor_crd() -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "servicemonitors.monitoring.coreos.com"},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
            },
        })
    }
}
