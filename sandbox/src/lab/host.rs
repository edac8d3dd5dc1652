//! A machine on the tailnet: tailscaled in further namespaces, on a link to the Node.

use std::{
    fs,
    net::IpAddr,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering},
    },
};

use anyhow::Result;

use super::{
    LOGIN_HOST, POD_RANGE, Requests, Site,
    control::{Control, ROOTS},
    images::tailscale_variables,
    run,
    shape::POD_RANGE_V6,
};
use crate::process::{Process, Workspace};

/// The script, in the lab's folder, that moves from the Node to the laptop.
pub(super) const SHELL: &str = "enter-laptop";

/// Links host `$1` to the Node as `$2.2`, and runs its tailscaled. WireGuard reaches the Pods' range `$3` directly, and
/// nothing but the tailnet leads to a cluster IP. In a lab with IPv6, `$4` and `$5` are that family's `$2` and `$3`.
const BOOT: &str = r#"set -eu
ip netns add $1
ip link add $1 up type veth peer eth0 netns $1
ip address add $2.1/24 dev $1
ip -netns $1 link set lo up
ip -netns $1 link set eth0 up
ip -netns $1 address add $2.2/24 dev eth0
ip -netns $1 route add $3 via $2.1
if [ $# -gt 3 ]; then
  ip address add $4::1/64 dev $1 nodad
  ip -netns $1 address add $4::2/64 dev eth0 nodad
  ip -netns $1 route add $5 via $4::1
fi
exec nsenter --net=/run/netns/$1 unshare --mount sh -ec '
  mount -t tmpfs tmpfs /run
  echo nameserver 100.100.100.100 > /run/resolv.conf
  [ -e /etc/resolv.conf ] || install -D /dev/null "$(readlink -m /etc/resolv.conf)"
  mount --bind /run/resolv.conf /etc/resolv.conf
  mkdir /run/tailscale
  exec tailscaled --statedir=/run/tailscale'"#;

pub struct Host {
    /// Its MagicDNS name.
    pub name: String,
    /// Its IPv4 address on the tailnet.
    pub address: IpAddr,
    entrance: Entrance,
    daemon: Arc<Process>,
}

struct Entrance {
    process_id: u32,
    roots: PathBuf,
    workspace: Arc<Workspace>,
}

impl Entrance {
    fn command(&self, program: &str) -> Command {
        let mut command = self.workspace.command(Path::new("nsenter"));
        command.args(["--net", "--mount", "--target", &self.process_id.to_string(), program]);
        command.env("SSL_CERT_FILE", &self.roots).env("HOME", self.workspace.path(""));
        command
    }
}

impl Host {
    pub(super) fn join(site: &Site, control: &dyn Control, name: &str, flags: &[&str]) -> Result<Self> {
        static HOSTS: AtomicU8 = AtomicU8::new(1);
        let number = HOSTS.fetch_add(1, Ordering::Relaxed);
        let roots = site.workspace.path(ROOTS);
        let mut boot = site.command("sh");
        boot.args(["-c", BOOT, "sh", &format!("host{number}"), &format!("10.89.{number}"), POD_RANGE]);
        if site.shape.has_ipv6() {
            boot.args([&format!("fd00:10:89:{number}"), POD_RANGE_V6]);
        }
        boot.envs(tailscale_variables()).env("TS_DEBUG_FIREWALL_MODE", "nftables").env("SSL_CERT_FILE", &roots);
        let daemon = site.daemon(name, &mut boot)?;
        let socket = format!("/proc/{}/root/run/tailscale/tailscaled.sock", daemon.id());
        daemon.poll("listen", || fs::metadata(&socket).ok())?;

        let entrance = Entrance { process_id: daemon.id(), roots, workspace: site.workspace.clone() };
        let mut up = entrance.command("tailscale");
        // resolv.conf names MagicDNS already.
        up.args(["up", "--accept-dns=false", "--hostname", name, "--auth-key", &control.user_key(site)?]).args(flags);
        run(up.arg(format!("--login-server=https://{LOGIN_HOST}")).arg(format!("--timeout={:?}", crate::patience())))?;
        let address = run(entrance.command("tailscale").args(["ip", "-4"]))?.parse()?;
        Ok(Self { name: format!("{name}.{}", control.suffix()), address, entrance, daemon })
    }

    /// Joins, and answers HTTP with its name.
    pub(super) fn serve(site: &Site, control: &dyn Control, name: &str) -> Result<Self> {
        let host = Self::join(site, control, name, &[])?;
        site.daemon(&format!("{name}-web"), host.command("web").args(["serve", name])).map(|_| host)
    }

    /// Waits until the device at this address is offered as an exit node, and sends all traffic through it.
    pub fn use_exit_node(&self, address: &str) -> Result<()> {
        let choose = || run(self.command("tailscale").args(["set", "--exit-node", address])).ok();
        self.daemon.poll("take the exit node", choose).map(drop)
    }

    /// A command on this host, which trusts the lab's CAs and has no kubeconfig.
    pub fn command(&self, program: &str) -> Command {
        self.entrance.command(program)
    }

    /// Has commands that start from now on, on any host, trust a self-signed certificate.
    pub fn trust(&self, pem: &str) -> Result<()> {
        let roots = &self.entrance.roots;
        Ok(fs::write(roots, fs::read_to_string(roots)? + pem)?)
    }

    /// Starts requests for `url` from this host.
    pub fn ask(&self, url: &str) -> Result<Requests> {
        Requests::start(&mut self.command("web"), url)
    }

    /// The same, as if DNS gave this address for the URL's host.
    pub fn ask_at(&self, url: &str, address: &str) -> Result<Requests> {
        Requests::start(self.command("web").env("WEB_ADDRESS", address), url)
    }

    /// The PEM of every CA that the lab's hosts trust.
    pub fn trusted(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.entrance.roots)?)
    }

    pub(super) fn write_shell(&self, site: &Site) -> Result<()> {
        let Entrance { process_id, roots, .. } = &self.entrance;
        let (path, home, kubeconfig) = (std::env::var("PATH")?, site.workspace.path(""), site.kubeconfig());
        let script = format!(
            "[ $# -gt 0 ] || set -- bash --norc
            exec env -i TERM=\"$TERM\" PS1='laptop# ' PATH={path:?} HOME={home:?} KUBECONFIG={kubeconfig:?} \
              SSL_CERT_FILE={roots:?} nsenter --net --mount --target {process_id} \"$@\"\n"
        );
        Ok(fs::write(SHELL, script)?)
    }
}
