//! The real etcd, kube-apiserver and kube-controller-manager.

use std::{
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    process::Command,
    sync::Arc,
};

use anyhow::Result;
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    Tool,
    cluster::Client,
    json::{encode, random_text},
    network::WEBHOOK_SOCKET,
    pki::{Pki, new_key},
    process::{Port, Process, Workspace},
    runtime::block_on,
};

const CONTROLLERS: &str =
    "statefulset,deployment,replicaset,garbagecollector,namespace,serviceaccount,endpointslice,resourcequota";

/// A real Node needs its taints lifted, and its Pods the API server's CA. The Pods of a lost one are evicted.
const NODE_CONTROLLERS: &str = "nodelifecycle,root-ca-cert-publisher,disruption,taint-eviction-controller,podgc";

/// Each group that is served costs start-up time, caches and watches.
const UNUSED_APIS: &str = "autoscaling/v1=false,autoscaling/v2=false,batch/v1=false,certificates.k8s.io/v1=false,\
    flowcontrol.apiserver.k8s.io/v1=false";

pub(crate) const ETCD_DATA: &str = "etcd";
pub(crate) const AUDIT_LOG: &str = "audit.jsonl";
/// One event per request. The simulated proxies sign in as the administrator, so only operators are ServiceAccounts.
const AUDIT_POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ['system:serviceaccounts'], verbs: [watch], omitStages: [ResponseComplete]}
  - {level: Metadata, userGroups: ['system:serviceaccounts']}
  - {level: Metadata, verbs: [patch], resources: [{resources: [secrets]}]}
";

/// The IP families of a cluster's Pods and Services. In a dual-stack cluster IPv4 comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Family {
    #[default]
    Ipv4,
    Ipv6,
    DualStack,
}

impl Family {
    fn service_range(self) -> &'static str {
        match self {
            Self::Ipv4 => "10.96.0.0/16",
            Self::Ipv6 => "fd00:10:96::/112",
            Self::DualStack => "10.96.0.0/16,fd00:10:96::/112",
        }
    }
}

pub(crate) struct ControlPlane {
    pub client: Client,
    pub pki: Pki,
    pub kubeconfig: PathBuf,
    has_real_node: bool,
    controller_manager: Mutex<Option<Process>>,
    api_server: Mutex<(Command, Process)>,
    etcd: Mutex<Process>,
    ports: [Port; 3],
    workspace: Arc<Workspace>,
}

impl ControlPlane {
    /// Starts etcd and the API server.
    pub fn start(workspace: Arc<Workspace>, family: Family, audited: bool) -> Result<Self> {
        Self::launch(workspace, family, audited, None)
    }

    /// The same for the lab, whose Pods reach the API server at the Node's `address`.
    pub fn start_on_node(workspace: Arc<Workspace>, family: Family, address: &str, audited: bool) -> Result<Self> {
        Self::launch(workspace, family, audited, Some(address))
    }

    fn launch(workspace: Arc<Workspace>, family: Family, audited: bool, node: Option<&str>) -> Result<Self> {
        let [etcd_port, peer_port, api_port] = [Port::claim()?, Port::claim()?, Port::claim()?];
        let mut api_command = go_command(&workspace, Tool::ApiServer)?;
        let etcd = start_etcd(&workspace, &etcd_port, &peer_port, node.is_some())?;

        let pki = match node {
            Some(address) => Pki::also_for(&[address, "10.96.0.1", "fd00:10:96::1", "kubernetes.default.svc"])?,
            None => Pki::generate()?,
        };
        let token = random_text(32);
        let signing_key = new_key()?;
        // Calls to cluster Services go to a socket of ours, so the API server never dials a cluster IP.
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": {
                "proxyProtocol": "HTTPConnect",
                "transport": {"uds": {"udsName": workspace.path(WEBHOOK_SOCKET)}},
            }}],
        });
        for (flag, content) in [
            ("tls-cert-file", &pki.certificate_pem),
            ("tls-private-key-file", &pki.key_pem),
            ("service-account-key-file", &signing_key.public_key_pem()),
            ("service-account-signing-key-file", &signing_key.serialize_pem()),
            ("token-auth-file", &format!("{token},admin,admin,system:masters\n")),
        ] {
            api_command.arg(format!("--{flag}")).arg(workspace.write(flag, content)?);
        }
        if audited {
            api_command.arg("--audit-policy-file").arg(workspace.write("audit-policy", AUDIT_POLICY)?);
            api_command.arg("--audit-log-path").arg(workspace.path(AUDIT_LOG)).arg("--audit-log-maxsize=4096");
        }
        if node.is_some() {
            api_command.arg("--kubelet-preferred-address-types=InternalIP");
        } else {
            api_command.arg("--egress-selector-config-file").arg(workspace.write("egress", egress.to_string())?);
            api_command.arg("--endpoint-reconciler-type=none");
        }
        let bound = node.unwrap_or("127.0.0.1");
        let advertised = if family == Family::Ipv6 && node.is_none() { "::1" } else { bound };
        api_command.args([
            &format!("--etcd-servers=http://{}", etcd_port.addr),
            &format!("--secure-port={}", api_port.addr.port()),
            &format!("--advertise-address={advertised}"),
            &format!("--service-cluster-ip-range={}", family.service_range()),
            &format!("--runtime-config={UNUSED_APIS}"),
            &format!("--bind-address={bound}"),
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
            "--max-requests-inflight=0",
            "--max-mutating-requests-inflight=0",
            "--profiling=false",
        ]);
        let api_server = workspace.spawn("kube-apiserver", &mut api_command)?;

        let url = format!("https://{}", SocketAddr::new(bound.parse()?, api_port.addr.port()));
        let kubeconfig = workspace.write("kubeconfig", kubeconfig(&url, &pki, &token))?;
        let client = Client::new(url, &pki.ca_pem, token)?;
        await_ready(&api_server, &client)?;
        Ok(Self {
            client,
            pki,
            kubeconfig,
            has_real_node: node.is_some(),
            controller_manager: Mutex::default(),
            api_server: Mutex::new((api_command, api_server)),
            etcd: Mutex::new(etcd),
            ports: [etcd_port, peer_port, api_port],
            workspace,
        })
    }

    /// Call this once the CRDs are served: the garbage collector looks for new kinds only twice a minute.
    pub fn start_controllers(&self) -> Result<()> {
        let mut command = go_command(&self.workspace, Tool::ControllerManager)?;
        command.arg("--kubeconfig").arg(&self.kubeconfig).arg(format!("--controllers={CONTROLLERS}"));
        if self.has_real_node {
            command.arg(format!("--controllers={NODE_CONTROLLERS}"));
        }
        command.args(["--secure-port=0", "--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=4000"]);
        let process = self.workspace.spawn("kube-controller-manager", &mut command)?;
        let first_sign = "/api/v1/namespaces/default/serviceaccounts/default";
        process.poll("start its controllers", || block_on(self.client.get(first_sign)).ok())?;
        *self.controller_manager.lock() = Some(process);
        Ok(())
    }

    pub fn process_ids(&self) -> Vec<(&'static str, u32)> {
        let controllers =
            self.controller_manager.lock().as_ref().map(|process| ("kube-controller-manager", process.id()));
        [("kube-apiserver", self.api_server.lock().1.id()), ("etcd", self.etcd.lock().id())]
            .into_iter()
            .chain(controllers)
            .collect()
    }

    pub fn etcd_addr(&self) -> std::net::SocketAddr {
        self.ports[0].addr
    }

    /// Holds etcd still, so that its files can be copied.
    pub fn with_etcd_frozen<T>(&self, meanwhile: impl FnOnce() -> T) -> T {
        let etcd = self.etcd.lock();
        etcd.signal(Signal::STOP);
        let result = meanwhile();
        etcd.signal(Signal::CONT);
        result
    }

    /// Stops all three programs. `offline` runs before etcd is back, and `online` before the others are.
    pub fn restart_all(&self, offline: impl FnOnce() -> Result<()>, online: impl FnOnce() -> Result<()>) -> Result<()> {
        self.controller_manager.lock().iter().for_each(Process::kill);
        self.without_api_server(|| {
            let mut etcd = self.etcd.lock();
            etcd.kill();
            offline()?;
            *etcd = start_etcd(&self.workspace, &self.ports[0], &self.ports[1], self.has_real_node)?;
            online()
        })?;
        self.start_controllers()
    }

    pub fn without_api_server(&self, meanwhile: impl FnOnce() -> Result<()>) -> Result<()> {
        let (command, process) = &mut *self.api_server.lock();
        process.kill();
        meanwhile()?;
        *process = self.workspace.spawn("kube-apiserver", command)?;
        await_ready(process, &self.client)
    }
}

pub(crate) fn kubeconfig(url: &str, pki: &Pki, token: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "sandbox", "cluster": {"server": url, "certificate-authority-data": encode(&pki.ca_pem)}}],
        "users": [{"name": "sandbox", "user": {"token": token}}],
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
        "current-context": "sandbox",
    });
    format!("{config:#}\n")
}

fn go_command(workspace: &Workspace, tool: Tool) -> Result<Command> {
    let mut command = workspace.command(&tool.locate()?);
    // Collecting garbage less often trades some memory for a good part of the start-up CPU.
    command.env_clear().env("GOGC", "300");
    Ok(command)
}

fn start_etcd(workspace: &Workspace, clients: &Port, peers: &Port, has_real_node: bool) -> Result<Process> {
    let mut command = go_command(workspace, Tool::Etcd)?;
    command.arg("--data-dir").arg(workspace.path(ETCD_DATA)).args([
        &format!("--listen-client-urls=http://{}", clients.addr),
        &format!("--advertise-client-urls=http://{}", clients.addr),
        &format!("--listen-peer-urls=http://{}", peers.addr),
        &format!("--initial-advertise-peer-urls=http://{}", peers.addr),
        &format!("--initial-cluster=default=http://{}", peers.addr),
        "--unsafe-no-fsync",
        "--heartbeat-interval=50",
        "--election-timeout=250",
    ]);
    // k8s-proxy exits if its watch finds the API server's cache behind, and an old etcd cannot be asked to move that on.
    if has_real_node {
        command.env("ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL", "1s");
    }
    // etcd 3.4 refuses to start on Arm without this.
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let etcd = workspace.spawn("etcd", &mut command)?;
    etcd.poll("listen", || TcpStream::connect(clients.addr).ok())?;
    Ok(etcd)
}

fn await_ready(api_server: &Process, client: &Client) -> Result<()> {
    api_server.poll("become ready", || block_on(client.get("/readyz")).ok()).map(drop)
}
