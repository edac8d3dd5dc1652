//! The folder that holds all that a lab runs. The lab's root is nobody on the host, and could not read the originals.

use std::{
    env, fs,
    os::unix::fs::{PermissionsExt, chown, symlink},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{LOGIN_HOST, Predecessor, argocd::REDIS, images, namespaces::FIRST_ID, packages, run, source};
use crate::{Tool, pki::Pki, process::Workspace, tools::search};

/// The private CA, and the login server's certificate and key.
pub(super) const CA: &str = "ca.pem";
pub(super) const CERTIFICATE: &str = "login.pem";
pub(super) const KEY: &str = "login.key";

/// The folder of an earlier release, and the tag of its image.
pub(super) const EARLIER: &str = "earlier";
/// The packaged chart of a release, as `deploy/release.sh` names it.
pub(super) const RELEASED_CHART: &str = "tailkeeper-chart.tgz";
const RELEASED_IMAGE: &str = "tailkeeper-image.tar";
pub(super) const GATEWAY_CRDS: &str = "gateway-crds.json";
/// The Gateway API's tests, as `go test -c` names them.
pub const CONFORMANCE_SUITE: &str = "conformance.test";

/// What only some scenarios need.
pub struct Extras<'a> {
    pub headscale: Option<&'a Path>,
    pub predecessor: Option<&'a Predecessor>,
    /// A folder with an earlier release's binary, `tailkeeper`, and its `deploy`.
    pub earlier_release: Option<&'a Path>,
    /// A folder that `deploy/release.sh` has filled.
    pub release: Option<&'a Path>,
    pub has_traefik: bool,
    pub has_network_plugin: bool,
    pub has_argocd: bool,
    /// A folder with [`CONFORMANCE_SUITE`] and its backend, `echo-basic`.
    pub conformance: Option<&'a Path>,
}

/// Dropping it ends every lab that was started from it, and removes their files.
pub struct Stage {
    pub(super) workspace: Workspace,
}

impl Stage {
    /// Installs what is missing and builds the images, with `operator` as tailkeeper's binary.
    pub fn prepare(operator: &Path, extras: Extras) -> Result<Self> {
        let Extras {
            headscale,
            predecessor,
            earlier_release,
            release,
            has_traefik,
            has_network_plugin,
            has_argocd,
            conformance,
        } = extras;
        packages::check_host()?;
        let stage = Self { workspace: Workspace::new()? };
        let root = stage.path("");
        fs::set_permissions(&root, fs::Permissions::from_mode(0o700))?;
        chown(&root, Some(FIRST_ID), Some(FIRST_ID))?;

        if let Some(headscale) = headscale {
            stage.add(headscale, "bin/headscale")?;
        }
        if let Some(folder) = earlier_release {
            stage.add_all(folder, EARLIER, "tailkeeper")?;
            run(Command::new("cp").arg("-R").arg(folder.join("deploy")).arg(stage.path(EARLIER)))?;
        }
        if has_traefik {
            stage.add_all(&packages::traefik()?.join("bin"), "bin", "traefik")?;
        }
        if has_argocd {
            stage.add_argocd()?;
        }
        if let Some(folder) = conformance {
            stage.add_all(folder, "bin", &format!("{CONFORMANCE_SUITE} echo-basic"))?;
        }
        stage.workspace.write(GATEWAY_CRDS, serde_json::to_string(&crate::gateway_crds()?)?)?;
        stage.add(operator, "bin/tailkeeper")?;
        stage.add(&env::current_exe()?, "bin/lab")?;
        stage.add_programs()?;
        if has_network_plugin {
            stage.add_network_plugin()?;
        }
        run(Command::new("cp").arg("-R").args([source("deploy"), source("examples")]).arg(&root))?;
        predecessor.map(|predecessor| predecessor.add_to(&stage)).transpose()?;
        stage.add_tun()?;

        let pki = Pki::also_for(&[LOGIN_HOST])?;
        for (name, content) in [(CA, &pki.ca_pem), (CERTIFICATE, &pki.certificate_pem), (KEY, &pki.key_pem)] {
            stage.workspace.write(name, content)?;
        }
        images::build(&stage, predecessor)?;
        if let Some(folder) = release {
            stage.add_release(folder)?;
        }
        Ok(stage)
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.workspace.path(name)
    }

    /// Links a file in, or copies it from another file system.
    pub(super) fn add(&self, original: &Path, name: &str) -> Result<()> {
        let target = self.path(name);
        fs::create_dir_all(target.parent().context("no parent folder")?)?;
        let link = |original| fs::hard_link(&original, &target).or_else(|_| fs::copy(&original, &target).map(drop));
        original.canonicalize().and_then(link).with_context(|| format!("read {}", original.display()))
    }

    pub(super) fn add_all(&self, folder: &Path, target: &str, names: &str) -> Result<()> {
        names.split(' ').try_for_each(|name| self.add(&folder.join(name), &format!("{target}/{name}")))
    }

    fn add_programs(&self) -> Result<()> {
        for tool in [Tool::Etcd, Tool::ApiServer, Tool::ControllerManager, Tool::Scheduler, Tool::Kubectl, Tool::Helm] {
            self.add(&tool.locate()?, &format!("bin/{}", tool.name()))?;
        }
        let (node, debian) = (packages::node()?, packages::debian()?);
        self.add_all(&node.join("bin"), "bin", "kubelet kube-proxy coredns")?;
        self.add_all(&node.join("lib/cni"), "cni", "bridge host-local loopback")?;
        self.add_all(&debian.join("usr/bin"), "bin", "containerd containerd-shim-runc-v2 ctr pebble")?;
        self.add_all(&debian.join("usr/sbin"), "bin", "runc conntrack xtables-nft-multi")?;
        for name in ["iptables", "iptables-save", "iptables-restore"] {
            symlink("xtables-nft-multi", self.path(&format!("bin/{name}")))?;
        }
        // Debian has been moving /bin into /usr.
        let has_moved = debian.join("usr/bin/busybox").exists();
        self.add_all(&debian.join(if has_moved { "usr/bin" } else { "bin" }), "bin", "busybox")?;
        let libraries = debian.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH));
        run(Command::new("cp").arg("-R").arg(libraries).arg(self.path("lib")))?;

        self.add_all(&packages::tailscale(packages::TAILSCALE)?, "bin", &packages::TAILSCALE_PROGRAMS.join(" "))?;
        self.add_all(&packages::own_programs()?, "bin", "control web")
    }

    fn add_release(&self, folder: &Path) -> Result<()> {
        self.add_all(folder, images::ARCHIVES, RELEASED_IMAGE)?;
        self.add(&folder.join(RELEASED_CHART), RELEASED_CHART)?;
        // Scenarios that change a value upgrade from this folder, and must keep the release's image.
        let mut unpack = Command::new("tar");
        unpack.args(["--extract", "--gzip", "--strip-components=1", "--file"]).arg(self.path(RELEASED_CHART));
        run(unpack.arg("--directory").arg(self.path("deploy/chart"))).map(drop)
    }

    fn add_network_plugin(&self) -> Result<()> {
        self.add_all(&packages::kube_router()?, "bin", "kube-router")?;
        let ipset = packages::ipset()?;
        // Debian has been moving /sbin and /lib into /usr.
        let find = |path: &str| if ipset.join(path).exists() { ipset.join(path) } else { ipset.join("usr").join(path) };
        self.add_all(&find("sbin"), "bin", "ipset")?;
        self.add_all(&find(&format!("lib/{}-linux-gnu", env::consts::ARCH)), "lib", "libipset.so.13")
    }

    fn add_argocd(&self) -> Result<()> {
        ensure!(search("git").is_some(), "Argo CD needs git on PATH");
        let prefix = packages::argocd()?;
        self.add_all(&prefix.join("bin"), "bin", "argocd")?;
        self.add_all(&prefix, REDIS, "bin/redis-server lib/libssl.so.3 lib/libcrypto.so.3")
    }

    /// Some hosts let only root open their tun device, and its mode is not ours to change.
    fn add_tun(&self) -> Result<()> {
        let (hosts, ours) = ("/dev/net/tun", self.path("tun"));
        if fs::metadata(hosts)?.permissions().mode() & 0o006 == 0o006 {
            return Ok(symlink(hosts, ours)?);
        }
        run(Command::new("mknod").arg("--mode=666").arg(ours).args(["c", "10", "200"])).map(drop)
    }
}
