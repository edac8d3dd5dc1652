//! Running an operator binary against the sandbox, as a local process with the rights of its ServiceAccount.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::{Arc, atomic::Ordering},
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    Injection, NAMESPACE, ObjectExt, Sandbox,
    control_plane::kubeconfig,
    network::Backend,
    official::{CONTROL, InCluster, OPERATOR_METRICS},
    process::{Port, Process, Workspace},
    runtime::{block_on, loopback_client},
    traffic::ApiProxy,
};

/// How to start an operator replica.
#[derive(Clone, Debug)]
pub struct OperatorSpec {
    binary: PathBuf,
    args: Vec<String>,
    env: BTreeMap<String, Option<String>>,
    service_account: String,
    recorded: bool,
    official: bool,
}

impl OperatorSpec {
    /// `binary run` in the namespace of `deploy/install.yaml`, with the credentials of the sandbox's tailnet.
    pub fn new(binary: impl Into<PathBuf>) -> Self {
        let spec = Self {
            binary: binary.into(),
            args: Vec::new(),
            env: BTreeMap::new(),
            service_account: format!("{NAMESPACE}/tailkeeper"),
            recorded: true,
            official: false,
        };
        spec.args(&["run", "--namespace", NAMESPACE, "--webhook-addr", "{webhook}", "--health-addr", "{health}"])
    }

    pub(crate) fn official(binary: PathBuf) -> Self {
        Self { official: true, ..Self::new(binary).only_args(&[]) }
    }

    pub(crate) fn program_name(&self) -> &'static str {
        if self.official { "official" } else { "tailkeeper" }
    }

    /// Adds arguments. In them and in variables, `{webhook}` and `{health}` stand for the replica's addresses.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(ToString::to_string));
        self
    }

    /// Replaces the whole command line.
    pub fn only_args(mut self, args: &[&str]) -> Self {
        self.args.clear();
        self.args(args)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), Some(value.to_owned()));
        self
    }

    /// Leaves out a variable that the sandbox sets. `OPERATOR_LOGIN_SERVER` stays, or the real API would be called.
    pub fn without_env(mut self, name: &str) -> Self {
        self.env.insert(name.to_owned(), None);
        self
    }

    /// Runs as another ServiceAccount, given as `namespace/name`.
    pub fn service_account(mut self, name: &str) -> Self {
        self.service_account = name.to_owned();
        self
    }

    /// Talks straight to the API server, for benchmarks. Its requests are then neither recorded nor disturbed.
    pub fn direct(mut self) -> Self {
        self.recorded = false;
        self
    }
}

/// One replica. Dropping it kills it.
pub struct Operator {
    name: String,
    process: Mutex<Arc<Process>>,
    command: Mutex<Command>,
    backend: Arc<Backend>,
    pub(crate) proxy: ApiProxy,
    http: reqwest::Client,
    webhook: Port,
    health: Port,
    official: bool,
    workspace: Arc<Workspace>,
}

impl Operator {
    pub(crate) fn spawn(sandbox: &Sandbox, spec: &OperatorSpec, name: String) -> Result<Self> {
        let Sandbox { workspace, control_plane, .. } = sandbox;
        let (upstream, pki) = (control_plane.client.clone(), &control_plane.pki);
        let proxy = ApiProxy::start(&name, upstream, pki, sandbox.traffic.clone(), sandbox.watches().clone())?;
        let url = if spec.recorded { &proxy.url } else { sandbox.cluster().url() };
        let token_path = format!("{}/token", sandbox.cluster().path("ServiceAccount", &spec.service_account)?);
        let grant = sandbox.cluster().request("POST", &token_path, &json!({"spec": {"expirationSeconds": 7 * 86_400}}));
        let grant = grant.with_context(|| format!("get a token for {}", spec.service_account))?.object;

        let tailnet = sandbox.tailnet().state();
        let token = grant["status"]["token"].text();
        let mut command = workspace.command(&spec.binary);
        command.env_clear();
        if spec.official {
            sandbox.tailnet().admit_real_nodes(CONTROL);
            command = InCluster { url, ca_pem: &pki.ca_pem, token }.command(workspace, &spec.binary, &name)?;
            // Go sends no loopback request through a proxy, which leaves only the egress probes.
            command.env("HTTP_PROXY", sandbox.probe_proxy_url());
        }
        for (variable, content) in [
            ("KUBECONFIG", kubeconfig(url, pki, token)),
            ("CLIENT_ID_FILE", tailnet.client_id),
            ("CLIENT_SECRET_FILE", tailnet.client_secret),
        ] {
            command.env(variable, workspace.write(&format!("{name}.{variable}"), content)?);
        }
        command.env("HOME", workspace.path("")).envs([
            ("OPERATOR_LOGIN_SERVER", sandbox.tailnet().url()),
            ("POD_NAME", &name),
            ("PROXY_FIREWALL_MODE", "auto"),
            ("TAILKEEPER_DRAIN_SECONDS", "0"),
            ("TAILKEEPER_PROBE_PROXY", sandbox.probe_proxy_url()),
            ("NO_COLOR", "1"),
        ]);
        let (webhook, health) = (Port::claim()?, Port::claim()?);
        let fill = |text: &str| {
            text.replace("{webhook}", &webhook.addr.to_string()).replace("{health}", &health.addr.to_string())
        };
        command.args(spec.args.iter().map(|arg| fill(arg)));
        for (variable, value) in &spec.env {
            match value.as_deref() {
                None | Some("") if variable == "OPERATOR_LOGIN_SERVER" => &mut command,
                Some(value) => command.env(variable, fill(value)),
                None => command.env_remove(variable),
            };
        }
        Ok(Self {
            process: Mutex::new(Arc::new(workspace.spawn(&name, &mut command)?)),
            command: Mutex::new(command),
            backend: sandbox.balancer.add(webhook.addr),
            http: loopback_client(None)?,
            workspace: workspace.clone(),
            name,
            proxy,
            webhook,
            health,
            official: spec.official,
        })
    }

    /// Its `POD_NAME`, and the `replica` of its [`Call`](crate::Call)s.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn pid(&self) -> u32 {
        self.process().id()
    }

    pub fn webhook_addr(&self) -> SocketAddr {
        self.webhook.addr
    }

    pub fn health_addr(&self) -> SocketAddr {
        if self.official { OPERATOR_METRICS } else { self.health.addr }
    }

    /// The file behind `KUBECONFIG`, `CLIENT_ID_FILE` or `CLIENT_SECRET_FILE`.
    pub fn file(&self, variable: &str) -> PathBuf {
        self.workspace.path(&format!("{}.{variable}", self.name))
    }

    /// Everything that it has printed, across restarts.
    pub fn log(&self) -> String {
        self.process().log()
    }

    /// How many connections the API server has made to this replica's webhook.
    pub fn webhook_connections(&self) -> usize {
        self.backend.connections.load(Ordering::Relaxed)
    }

    /// The status and body at a path of the health address.
    pub fn http_get(&self, path: &str) -> Result<(u16, String)> {
        block_on(async {
            let request = self.http.get(format!("http://{}{path}", self.health_addr())).timeout(crate::patience());
            let response = request.send().await?;
            Ok((response.status().as_u16(), response.text().await?))
        })
    }

    /// Waits until the status and body at a path of the health address pass `test`, and gives the body.
    pub fn wait_http(&self, path: &str, test: impl Fn(u16, &str) -> bool) -> Result<String> {
        let passes = || self.http_get(path).ok().filter(|(code, body)| test(*code, body));
        Ok(self.process().poll(&format!("answer {path} as expected"), passes)?.1)
    }

    /// Waits for `/readyz`, and then lets the API server reach this replica's webhook.
    pub fn wait_ready(&self) -> Result<()> {
        if self.official {
            return self.wait_http("/metrics", |_, metrics| self.all_controllers_work(metrics)).map(drop);
        }
        self.wait_http("/readyz", |code, _| code == 200)?;
        self.backend.ready.store(true, Ordering::Relaxed);
        Ok(())
    }

    pub fn wait_for_log(&self, text: &str) -> Result<()> {
        self.process().poll(&format!("log {text:?}"), || self.log().contains(text).then_some(()))
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process().exit_status()
    }

    pub fn wait_exit(&self) -> Result<ExitStatus> {
        self.process().poll("exit", || self.exit_status())
    }

    /// Sends SIGTERM, and no new webhook connections, as deleting its Pod would.
    pub fn terminate(&self) {
        self.backend.ready.store(false, Ordering::Relaxed);
        self.process().signal(Signal::TERM);
    }

    /// Sends SIGTERM and waits for the exit.
    pub fn stop(&self) -> Result<ExitStatus> {
        self.terminate();
        self.wait_exit()
    }

    /// Sends SIGKILL and waits for the exit.
    pub fn kill(&self) {
        self.backend.ready.store(false, Ordering::Relaxed);
        self.process().kill();
    }

    /// Stops it if it runs, starts it again under the same name and addresses, and waits until it is ready.
    pub fn restart(&self) -> Result<()> {
        self.stop()?;
        *self.process.lock() = Arc::new(self.workspace.spawn(&self.name, &mut self.command.lock())?);
        self.wait_ready()
    }

    /// Lets nothing pass between this replica and the API server, and closes no connection.
    #[track_caller]
    #[must_use = "the replica is connected again when this is dropped"]
    pub fn cut_off(&self) -> Injection {
        self.proxy.cut_off()
    }

    pub fn is_official(&self) -> bool {
        self.official
    }

    /// Whether it runs a loop once it has the Lease: it is no mere webhook, and has not stood down.
    pub(crate) fn would_lead(&self) -> bool {
        let args = self.command.lock().get_args().map(|arg| format!("{} ", arg.display())).collect::<String>();
        let is_webhook = args.replace('=', " ").contains("--components webhook ");
        !is_webhook && !self.log().contains("not reconciling while the official operator runs")
    }

    /// The official operator has no readiness route. Its metrics list its controllers, and each logs when it starts.
    fn all_controllers_work(&self, metrics: &str) -> bool {
        let controllers = metrics.matches("controller_runtime_max_concurrent_reconciles{").count();
        let log = self.log();
        let this_run = log.rsplit("Startup complete").next().unwrap_or_default();
        controllers > 0 && this_run.matches("Starting workers").count() >= controllers
    }

    fn process(&self) -> Arc<Process> {
        self.process.lock().clone()
    }
}
