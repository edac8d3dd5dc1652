//! The real containerboot and tailscaled as a simulated Pod's container.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde_json::json;

use super::{CONTROL, InCluster, Official, isolation::SYSTEM_PATH};
use crate::{
    Health, ObjectExt, Sandbox,
    json::random_text,
    kubelet::Container,
    process::{Port, Workspace, tail},
    runtime::loopback_client,
};

/// Neither a process's end nor its health announces itself.
const TICK: Duration = Duration::from_millis(100);
const DAEMON_WRAPPER: &str = "#!/bin/sh\nexec setpriv --pdeathsig KILL \"$REAL_TAILSCALED\" \"$@\"\n";

pub(crate) struct RealProxy {
    official: Official,
    workspace: Arc<Workspace>,
    ca_pem: String,
}

impl Official {
    /// Runs the real containerboot in the matching Pods (`*` is any text), with tailscaled in userspace mode. Their
    /// devices are on the control server, not in the simulated tailnet.
    pub fn run_proxies(&self, sandbox: &Sandbox, pods: &str) {
        sandbox.tailnet().admit_real_nodes(CONTROL);
        let (workspace, ca_pem) = (sandbox.workspace.clone(), sandbox.control_plane.pki.ca_pem.clone());
        let proxy = RealProxy { official: self.clone(), workspace, ca_pem };
        sandbox.kubelet().0.real_proxies.lock().push((pods.to_owned(), Arc::new(proxy)));
    }
}

impl RealProxy {
    pub async fn run(&self, container: &Container) -> Result<()> {
        let (pod, client) = (&container.pod, &container.node.client);
        let name = format!("{}-{}", pod.name(), random_text(5));
        let account = format!(
            "/api/v1/namespaces/{}/serviceaccounts/{}",
            pod.namespace(),
            pod["spec"]["serviceAccountName"].text()
        );
        let grant = client.post(&format!("{account}/token"), &json!({"spec": {}})).await?;
        let identity = InCluster { url: &client.url, ca_pem: &self.ca_pem, token: grant["status"]["token"].text() };
        let mut command = identity.command(&self.workspace, &self.official.0.programs.join("containerboot"), &name)?;

        let root = self.workspace.path(&name);
        let folders = container.spec()["volumeMounts"].items().iter().map(|mount| mount["mountPath"].text());
        let mut mounts: Vec<_> = folders
            .map(|folder| Mount { folder, local: root.join(folder.trim_start_matches('/')), files: None })
            .collect();
        for (variable, value) in container.variables() {
            if mounts.iter().any(|mount| value.starts_with(mount.folder)) {
                command.env(variable, format!("{}{value}", root.display()));
            } else {
                command.env(variable, value);
            }
        }
        // containerboot gives tailscaled a process group of its own, which the watchdog would miss.
        let wrapper = format!("{name}.bin");
        fs::create_dir_all(self.workspace.path(&wrapper))?;
        let script = self.workspace.write(&format!("{wrapper}/tailscaled"), DAEMON_WRAPPER)?;
        fs::set_permissions(script, fs::Permissions::from_mode(0o755))?;
        command.env("PATH", format!("{}:{SYSTEM_PATH}", self.workspace.path(&wrapper).display()));
        command.env("REAL_TAILSCALED", self.official.0.programs.join("tailscaled"));
        let port = Port::claim()?;
        command.env("HOME", &root).env("TS_STATE_DIR", root.join("state")).envs([
            ("TS_SOCKET", "/var/run/tailscale/tailscaled.sock"),
            ("TS_LOCAL_ADDR_PORT", &port.addr.to_string()),
            ("TS_USERSPACE", "true"),
            ("TS_TEST_FAKE_NETFILTER", "true"),
        ]);
        mounts.iter_mut().try_for_each(|mount| mount.refresh(container))?;

        let (process, http) = (self.workspace.spawn(&name, &mut command)?, loopback_client(None)?);
        let mut is_stopping = false;
        loop {
            if let Some(status) = process.exit_status() {
                ensure!(status.success(), "{}", tail(&process.log(), 8));
                return Ok(());
            }
            if container.sigterm.is_cancelled() && !std::mem::replace(&mut is_stopping, true) {
                process.signal(Signal::TERM);
            }
            mounts.iter_mut().try_for_each(|mount| mount.refresh(container))?;
            let reply = http.get(format!("http://{}/healthz", port.addr)).timeout(10 * TICK).send().await;
            container.serve_health(reply.ok().as_ref().and_then(health));
            tokio::time::sleep(TICK).await;
        }
    }
}

fn health(reply: &reqwest::Response) -> Option<Health> {
    let address = |header| reply.headers().get(header)?.to_str().ok()?.parse().ok();
    match reply.status().as_u16() {
        200 => Some(Health::Ok(["pod-ipv4", "pod-ipv6"].into_iter().filter_map(address).collect())),
        503 => Some(Health::NoTailnetIp),
        _ => None,
    }
}

/// A volume as a local folder.
struct Mount<'a> {
    folder: &'a str,
    local: PathBuf,
    files: Option<BTreeMap<String, String>>,
}

impl Mount<'_> {
    /// Swaps the link `..data` to a new version of all files at once, as a kubelet does.
    fn refresh(&mut self, container: &Container) -> Result<()> {
        let read = |name: String| (name.clone(), container.open(&format!("{}/{name}", self.folder)).content);
        let files: BTreeMap<_, _> = container.list(self.folder).into_iter().map(read).collect();
        if self.files.as_ref() == Some(&files) {
            return Ok(());
        }
        let version = self.local.join(format!("..{}", random_text(8)));
        fs::create_dir_all(&version)?;
        for (name, content) in &files {
            fs::write(version.join(name), content)?;
            if !self.local.join(name).is_symlink() {
                symlink(format!("..data/{name}"), self.local.join(name))?;
            }
        }
        symlink(&version, self.local.join("..data_tmp"))?;
        self.files = Some(files);
        fs::rename(self.local.join("..data_tmp"), self.local.join("..data")).context("swap a volume's files")
    }
}
