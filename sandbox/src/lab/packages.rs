//! Installing the lab's programs into the cache, by package name. Nothing is installed on the host itself.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use super::{run, source};
use crate::tools::{CONDAS, cache, progress, search};

/// The release of Tailscale's programs. `lab/go.mod` and the chart's default name the same one.
pub(super) const TAILSCALE: &str = "v1.102.5";
pub(super) const TAILSCALE_PROGRAMS: [&str; 6] =
    ["tailscale", "tailscaled", "containerboot", "k8s-proxy", "k8s-nameserver", "k8s-operator"];
const CONDA_PACKAGES: [&str; 3] = ["kubernetes-node=1.34", "cni-plugins", "coredns"];
const DEBIAN_PACKAGES: &str = "containerd runc libseccomp2 busybox-static pebble conntrack iptables \
    libip4tc2 libip6tc2 libxtables12 libmnl0 libnetfilter-conntrack3 libnfnetlink0 libnftnl11";
const KUBE_ROUTER: &str = "github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.1.0";

/// Names all that the host lacks, at once.
pub(super) fn check_host() -> Result<()> {
    let mut lacking = Vec::new();
    if !rustix::process::geteuid().is_root() {
        lacking.push("root, to map a range of user IDs into its namespaces".to_owned());
    }
    for (program, origin) in [
        ("go", "Go 1.26"),
        ("apt-get", "Debian"),
        ("dpkg-deb", "Debian"),
        ("ip", "iproute2"),
        ("curl", "curl"),
        ("unshare", "util-linux"),
        ("nsenter", "util-linux"),
    ] {
        if search(program).is_none() {
            lacking.push(format!("{program} on PATH, from {origin}"));
        }
    }
    if !CONDAS.iter().any(|name| search(name).is_some()) {
        lacking.push("micromamba, mamba or conda on PATH".to_owned());
    }
    if !Path::new("/dev/net/tun").exists() {
        lacking.push("/dev/net/tun, from the kernel module tun".to_owned());
    }
    if !Path::new("/proc/sys/net/bridge").exists() {
        lacking.push("the kernel module br_netfilter".to_owned());
    }
    if !fs::read_to_string("/proc/filesystems").is_ok_and(|known| known.contains("overlay")) {
        lacking.push("the kernel module overlay".to_owned());
    }
    if search("unshare").is_some() && run(Command::new("unshare").args(["--user", "--net", "true"])).is_err() {
        lacking.push("user and network namespaces".to_owned());
    }
    ensure!(lacking.is_empty(), "the lab needs:\n  {}", lacking.join("\n  "));
    Ok(())
}

/// The prefix that holds the kubelet, kube-proxy, CoreDNS and the CNI plugins.
pub(super) fn node() -> Result<PathBuf> {
    from_conda("kubernetes-node", &CONDA_PACKAGES)
}

pub(super) fn traefik() -> Result<PathBuf> {
    from_conda("traefik", &["traefik=3"])
}

/// The prefix that holds Argo CD, whose command-line program is its servers too, and the Redis that they need.
pub(super) fn argocd() -> Result<PathBuf> {
    from_conda("argocd", &["argocd-cli=3.4", "redis-server"])
}

fn from_conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    installed(name, |prefix| {
        let mut conda = Command::new(CONDAS.into_iter().find_map(search).context("find conda")?);
        conda.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
        run(conda.arg(prefix).args(packages)).map(drop)
    })
}

/// The folder that Debian's packages are unpacked in.
pub(super) fn debian() -> Result<PathBuf> {
    from_debian("lab-debian", DEBIAN_PACKAGES)
}

/// The folder that ipset and its library are unpacked in.
pub(super) fn ipset() -> Result<PathBuf> {
    from_debian("ipset", "ipset libipset13")
}

fn from_debian(name: &str, packages: &str) -> Result<PathBuf> {
    installed(name, |root| {
        let downloads = tempfile::tempdir()?;
        let mut apt = Command::new("apt-get");
        apt.current_dir(&downloads).arg("download").args(packages.split_whitespace());
        run(&mut apt).context("download Debian's packages; `apt-get update` may help")?;
        for package in fs::read_dir(&downloads)? {
            run(Command::new("dpkg-deb").arg("--extract").arg(package?.path()).arg(root))?;
        }
        Ok(())
    })
}

/// The folder of Tailscale's programs.
pub(super) fn tailscale(version: &str) -> Result<PathBuf> {
    let prefix = installed(&format!("tailscale-{version}"), |prefix| {
        let packages = TAILSCALE_PROGRAMS.map(|name| format!("tailscale.com/cmd/{name}@{version}"));
        run(go_install(&prefix.join("bin")).args(packages)).map(drop)
    })?;
    Ok(prefix.join("bin"))
}

/// The folder of kube-router.
pub(super) fn kube_router() -> Result<PathBuf> {
    installed("kube-router", |folder| {
        run(go_install(folder).arg(KUBE_ROUTER))?;
        Ok(())
    })
}

/// The folder of `control` and `web`. Go rebuilds them only if their source has changed.
pub(super) fn own_programs() -> Result<PathBuf> {
    // Not in the cache, which another checkout may fill from other source at the same moment.
    let folder = std::path::absolute(source("target/lab-programs"))?;
    run(go_install(&folder).current_dir(source("sandbox/lab")).arg("./..."))?;
    Ok(folder)
}

/// Builds static programs, with the tags of Tailscale's images.
fn go_install(folder: &Path) -> Command {
    let mut go = Command::new("go");
    go.env("CGO_ENABLED", "0").env("GOBIN", folder);
    go.args(["install", "-trimpath", "-buildvcs=false", "-tags=ts_kube,ts_package_container", "-ldflags=-s -w"]);
    go
}

fn installed(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache().join(name);
    fs::create_dir_all(cache())?;
    let lock = File::create(cache().join(format!("{name}.lock")))?;
    lock.lock()?;
    let finished = folder.join(".finished");
    if !finished.exists() {
        progress(format_args!("installing {}", folder.display()));
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder).with_context(|| format!("install {name}"))?;
        File::create(finished)?;
    }
    Ok(folder)
}
