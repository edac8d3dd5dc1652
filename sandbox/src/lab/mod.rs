//! A real Node, stock proxies and a real tailnet, in namespaces with no way out. `docs/contributing/lab.md` describes it.
//!
//! A [`Stage`] gathers programs and images on the host, and starts this program again in new namespaces. There,
//! [`Lab::start`] brings everything up.

mod argocd;
mod control;
mod faults;
mod headscale;
mod host;
mod images;
mod install;
mod moves;
mod namespaces;
mod network_plugin;
mod node;
mod packages;
mod predecessor;
mod remote;
mod requests;
mod shape;
mod site;
mod stage;
mod worker;

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{Cluster, Device, control_plane::ControlPlane, process::tail, runtime::Tasks};
pub use argocd::{ARGOCD_NAMESPACE, Repository};
pub use control::{ACME_PORT, Approval};
use control::{Control, Simulated};
pub use faults::Rejection;
use headscale::Headscale;
pub use host::Host;
pub use images::{ARCH, Image};
pub use install::PROXY_CLASS;
pub use namespaces::Isolated;
pub use predecessor::{Predecessor, RELEASE};
pub use requests::{Outcome, Requests};
pub use shape::Shape;
use site::Site;
pub use stage::{CONFORMANCE_SUITE, Extras, Stage};
use worker::Worker;
pub use worker::{FIRST_NODE, WORKER_NODE};

/// The Node's address, on the Pods' bridge. The API server, cluster DNS and the login server listen there too.
const NODE: &str = "10.88.0.1";
pub const POD_RANGE: &str = "10.88.0.0/16";
/// Only the Node and its Pods have a route to these.
pub const SERVICE_RANGE: &str = "10.96.0.0/16";
/// Cluster DNS forwards `ts.net` to this cluster IP, which a DNSConfig can ask for.
pub const NAMESERVER: &str = "10.96.0.53";
/// The name of the control server, the API and the ACME server, under the lab's private CA.
pub const LOGIN_HOST: &str = "login.lab.test";

/// Which operator runs, on which control server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setup {
    Tailkeeper,
    Official,
    /// tailkeeper on Headscale.
    Headscale,
    /// A [`Predecessor`], with tailkeeper yet to be installed.
    TakeOver,
    /// An earlier release of tailkeeper.
    Upgrade,
    /// No operator, and not even its namespace.
    Empty,
}

impl Setup {
    pub const ALL: [Self; 6] =
        [Self::Tailkeeper, Self::Official, Self::Headscale, Self::TakeOver, Self::Upgrade, Self::Empty];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tailkeeper => "tailkeeper",
            Self::Official => "official",
            Self::Headscale => "headscale",
            Self::TakeOver => "take-over",
            Self::Upgrade => "upgrade",
            Self::Empty => "empty",
        }
    }
}

/// What a lab is called in the output, and its folder.
pub fn lab_name(setup: Setup, shape: Shape) -> String {
    if shape == Shape::Plain { setup.name().to_owned() } else { format!("{}-{}", setup.name(), shape.name()) }
}

/// A running lab. Its processes end with its namespaces.
pub struct Lab {
    pub setup: Setup,
    pub shape: Shape,
    pub cluster: Cluster,
    /// A user's machine on the tailnet. It accepts routes.
    pub laptop: Host,
    /// A machine on the tailnet that answers HTTP as `server`.
    pub server: Host,
    control: Box<dyn Control>,
    control_plane: ControlPlane,
    worker: Option<Worker>,
    tasks: Tasks,
    site: Site,
}

impl Lab {
    /// Call this only in a program that [`Stage::isolate`] has started. The lab's own control server takes
    /// `control_lag` to tell a node of a change.
    pub fn start(setup: Setup, shape: Shape, has_own_namespace: bool, control_lag: Duration) -> Result<Self> {
        namespaces::ensure_no_way_out()?;
        let site = Site::new(shape)?;
        let is_audited = shape == Shape::TwoNodes;
        let control_plane =
            ControlPlane::start_on_node(site.workspace.clone(), shape.family(), shape.node_addresses()[0], is_audited)?;
        let cluster = Cluster::new(control_plane.client.clone());
        node::start_dns(&site)?;
        let control: Box<dyn Control> = match setup {
            Setup::Headscale => Box::new(Headscale::start(&site)?),
            _ => Box::new(Simulated::start(&site, control_lag)?),
        };
        let laptop = Host::join(&site, &*control, "laptop", &["--accept-routes"])?;
        let server = Host::serve(&site, &*control, "server")?;

        if setup != Setup::Empty {
            install::install(&site, &cluster, &*control, setup, has_own_namespace)?;
        }
        control_plane.start_controllers()?;
        let worker = if shape == Shape::TwoNodes { Some(Worker::boot(&site)?) } else { None };
        node::start(&site, &cluster, worker.as_ref())?;
        let tasks = Tasks::default();
        let lab = Self { setup, shape, cluster, laptop, server, control, control_plane, worker, tasks, site };
        if setup != Setup::Empty {
            install::await_ready(&lab.cluster, setup, has_own_namespace).with_context(|| lab.diagnostics())?;
        }
        lab.laptop.write_shell(&lab.site)?;
        Ok(lab)
    }

    /// As [`Sandbox::foreign_webhook`](crate::Sandbox::foreign_webhook).
    pub fn foreign_webhook(
        &self,
        name: &str,
        rules: &Value,
        mutate: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Result<Value> {
        crate::foreign_webhook::start(&self.tasks, &self.control_plane.pki, name, rules, mutate)
    }

    /// The tailnet's MagicDNS suffix.
    pub fn suffix(&self) -> &str {
        self.control.suffix()
    }

    /// Waits until exactly `count` devices of the tailnet pass `test`.
    pub fn wait_for_devices(&self, count: usize, test: impl Fn(&Device) -> bool) -> Result<()> {
        let tailnet = self.control.simulated()?;
        tailnet.wait(|state| state.devices.values().filter(|device| test(device)).count() == count)?;
        Ok(())
    }

    /// A command on the Node, with the administrator's kubeconfig.
    pub fn command(&self, program: &str) -> Command {
        self.site.command(program)
    }

    /// Gives one of the Node's images a further name.
    pub fn tag_image(&self, image: Image, name: &str) -> Result<()> {
        run(self.command("ctr").args(["--namespace=k8s.io", "images", "tag", &image.reference(), name])).map(drop)
    }

    /// Starts requests for `url` from a Pod in the namespace `default`.
    pub fn ask_from_pod(&self, url: &str) -> Result<Requests> {
        Requests::start(self.command("kubectl").args(["exec", "--stdin", install::CLIENT_POD, "--", "/bin/web"]), url)
    }

    /// Puts a further machine on the tailnet, which answers HTTP with its name.
    pub fn join(&self, name: &str) -> Result<Host> {
        Host::serve(&self.site, &*self.control, name)
    }

    /// The `host:port` of each tunnel through the HTTP proxy that the chart is given.
    pub fn tunnels(&self) -> Result<Vec<String>> {
        Ok(std::fs::read_to_string(self.site.log(install::HTTP_PROXY))?.lines().map(str::to_owned).collect())
    }

    /// What explains most failures: the Pods, the latest warnings, and any of the lab's programs that has ended.
    pub fn diagnostics(&self) -> String {
        let kubectl = |args: &str| run(self.command("kubectl").args(args.split(' '))).unwrap_or_else(|e| e.to_string());
        let (pods, warnings) = (kubectl("get pods -A -o wide"), kubectl("events -A --types=Warning"));
        format!("{pods}\n{}\n{}", tail(&warnings, 8), self.site.ended())
    }

    /// A Pod that runs `web` with these arguments, and is labelled `app` with its name.
    pub fn web_pod(name: &str, args: &[&str]) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": name}},
            "spec": {"containers": [{"name": "web", "image": Image::Web.reference(), "args": args}]},
        })
    }
}

/// Runs a command to its end, and gives what it printed.
pub fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().with_context(|| format!("start {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} failed ({}): {}", output.status, tail(&complaint, 25));
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

/// A file or folder of the repository.
fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}
