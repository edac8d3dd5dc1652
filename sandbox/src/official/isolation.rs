//! Keeping Tailscale's own programs away from every network but loopback.

use std::{env, fs, os::unix::process::CommandExt, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{Tool, process::Workspace};

/// Set on the second run of this program, the one inside the namespaces.
const ENTERED: &str = "TAILKEEPER_SANDBOX_ISOLATED";
pub(super) const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// Runs `$2…` with folder `$1` as its ServiceAccount's files. The new `/run` also hides the host's daemons, the new
/// `resolv.conf` its name servers, and the empty `dmi` the signs by which tailscaled would look for a cloud's metadata.
const CONFINE: &str = r#"set -e
account=/var/run/secrets/kubernetes.io/serviceaccount
mount -t tmpfs tmpfs /var/run
mkdir -p $account /var/run/tailscale
mount --bind "$1" $account
echo 'nameserver 127.0.0.1' >/var/run/resolv.conf
[ ! -e /etc/resolv.conf ] || mount --bind /var/run/resolv.conf /etc/resolv.conf
[ ! -d /sys/class/dmi ] || mount -t tmpfs tmpfs /sys/class/dmi
shift
exec "$@""#;

/// Starts this program again, with the same arguments, in network and mount namespaces of its own. Returns only there.
/// Call it first in `main`.
pub fn isolate() -> Result<()> {
    if env::var_os(ENTERED).is_some() {
        return ensure_only_loopback();
    }
    // Nothing can be downloaded from inside.
    for tool in [Tool::Etcd, Tool::ApiServer, Tool::ControllerManager, Tool::Kubectl, Tool::Helm] {
        tool.locate()?;
    }
    let script = format!(r#"PATH={SYSTEM_PATH} ip link set lo up && exec "$@""#);
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "--mount", "/bin/sh", "-c", &script, "sh"]);
    Err(command.arg(env::current_exe()?).args(env::args_os().skip(1)).env(ENTERED, "1").exec())
        .context("run unshare, which needs Linux with util-linux, iproute2 and user namespaces")
}

fn ensure_only_loopback() -> Result<()> {
    let table = fs::read_to_string("/proc/thread-self/net/dev").context("list the network interfaces")?;
    only_loopback(&table)
}

fn only_loopback(table: &str) -> Result<()> {
    let names: Vec<_> = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())).collect();
    ensure!(names == ["lo"], "Tailscale's programs run only where lo is the sole interface, and here are {names:?}");
    Ok(())
}

/// The only way in which the sandbox starts one of Tailscale's programs. It keeps the process ID.
pub(crate) fn confined(workspace: &Workspace, program: &Path, account: &Path) -> Result<Command> {
    ensure_only_loopback()?;
    fs::create_dir_all(account)?;
    let mut command = workspace.command(Path::new("unshare"));
    command.args(["--mount", "/bin/sh", "-c", CONFINE, "sh"]).arg(account).arg(program);
    command.env_clear().env("PATH", SYSTEM_PATH).envs([
        ("TS_ASSUME_NETWORK_UP_FOR_TEST", "1"),
        ("TS_NO_LOGS_NO_SUPPORT", "true"),
        ("TS_DISABLE_PORTMAPPER", "1"),
        ("TS_DEBUG_ACME_DIRECTORY_URL", "http://127.0.0.1:1/"),
    ]);
    Ok(command)
}

#[cfg(test)]
mod tests {
    use super::only_loopback;

    #[test]
    fn any_interface_but_loopback_is_refused() {
        let table = "Inter-|   Receive\n face |bytes\n    lo: 0 0\n";
        only_loopback(table).unwrap();
        assert!(only_loopback(&format!("{table}  eth0: 0 0\n")).unwrap_err().to_string().contains("eth0"));
        assert!(only_loopback("").is_err());
    }
}
