//! A second Node, in further namespaces. One link joins it to the first, which has the control plane.

use std::{fs, process::Command, sync::Arc};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Lab, Site, run};
use crate::{control_plane::AUDIT_LOG, process::Process};

/// The names of the two Nodes. Each calls its end of the link after the other.
pub const FIRST_NODE: &str = "lab";
pub const WORKER_NODE: &str = "worker";

/// Each Node has half of the Pods' range.
pub(super) const FIRST_POD_RANGE: &str = "10.88.0.0/17";
pub(super) const WORKER_POD_RANGE: &str = "10.88.128.0/17";
pub(super) const WORKER_ADDRESS: &str = "10.88.128.1";

/// Process 1 of the Node `$1`, with its files in the folder `$2` and the address `$3`. It reaps containerd's orphans.
const BOOT: &str = r#"set -eu
hostname $1
mkdir -p "$2/var-lib" "$2/var-log"
mount -t tmpfs -o mode=755 tmpfs /run
mount --bind "$2/var-lib" /var/lib
mount --bind "$2/var-log" /var/log
[ -e /etc/resolv.conf ] || install -D resolv.conf "$(readlink -m /etc/resolv.conf)"
mount --make-rshared /
ip link set lo up
ip link add cni0 address 02:00:00:00:00:02 up type bridge
ip address add $3/17 dev cni0
echo 1 > /proc/sys/net/ipv4/ip_forward
touch "$2/booted"
sleep infinity & wait"#;

/// Links the Node `$1` to the Node `$2`, which has the process `$3` and the Pods' range `$4`.
const LINK: &str = r#"set -eu
ip link add $2 up type veth peer $1 netns $3
ip address add 10.90.0.1/30 dev $2
nsenter --net --target $3 sh -ec "
  ip link set $1 up
  ip address add 10.90.0.2/30 dev $1
  ip route add default via 10.90.0.1"
ip route add $4 via 10.90.0.2"#;

pub(super) struct Worker {
    /// Everything on the Node ends with this process.
    holder: Arc<Process>,
}

impl Worker {
    /// Makes the namespaces and the link. Nothing of Kubernetes runs there yet.
    pub(super) fn boot(site: &Site) -> Result<Self> {
        let folder = site.workspace.path(WORKER_NODE);
        let mut unshare = site.command("unshare");
        unshare.args(["--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
        unshare.args(["sh", "-c", BOOT, "sh", WORKER_NODE]).arg(&folder).arg(WORKER_ADDRESS);
        let holder = site.daemon(WORKER_NODE, &mut unshare)?;
        holder.poll("boot", || fs::metadata(folder.join("booted")).ok())?;

        let id = holder.id().to_string();
        run(site.command("sh").args(["-c", LINK, "sh", FIRST_NODE, WORKER_NODE, &id, WORKER_POD_RANGE]))?;
        Ok(Self { holder })
    }

    pub(super) fn command(&self, site: &Site, program: &str) -> Command {
        let id = self.holder.id();
        let mut nsenter = site.command("nsenter");
        nsenter.args(["--net", "--mount", "--uts", "--ipc", "--target", &id.to_string()]);
        nsenter.arg(format!("--pid=/proc/{id}/ns/pid_for_children")).arg(program);
        nsenter
    }
}

impl Lab {
    fn worker(&self) -> Result<&Worker> {
        self.worker.as_ref().context("this lab has one Node")
    }

    /// Loses every packet between the Nodes. All on the worker runs on.
    pub fn cut_off_worker(&self) -> Result<()> {
        self.edit_link("--insert")
    }

    pub fn reconnect_worker(&self) -> Result<()> {
        self.edit_link("--delete")
    }

    /// Packets are dropped as they arrive. With the link down, a sender would get an error at once.
    fn edit_link(&self, verb: &str) -> Result<()> {
        let on_worker = self.worker()?.command(&self.site, "iptables");
        for (mut iptables, link) in [(self.command("iptables"), WORKER_NODE), (on_worker, FIRST_NODE)] {
            run(iptables.args(["--wait", "-t", "raw", verb, "PREROUTING", "-i", link, "-j", "DROP"]))?;
        }
        Ok(())
    }

    /// Ends every process of the worker, for good.
    pub fn power_off_worker(&self) -> Result<()> {
        self.worker()?.holder.kill();
        Ok(())
    }

    /// The API server's audit events of one Pod's requests. Only a lab with two Nodes keeps them.
    pub fn requests_of_pod(&self, pod: &str) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.site.workspace.path(AUDIT_LOG))?;
        let mut events = Vec::new();
        // The last line may be half written.
        for line in log.split_inclusive('\n').filter(|line| line.ends_with('\n') && line.contains(pod)) {
            let event: Value = serde_json::from_str(line)?;
            if event["user"]["extra"]["authentication.kubernetes.io/pod-name"][0] == pod {
                events.push(event);
            }
        }
        Ok(events)
    }
}
