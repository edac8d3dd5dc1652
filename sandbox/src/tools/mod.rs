//! Finding, and if need be installing, the programs that the sandbox runs.

mod debian;
mod download;
#[cfg(test)]
mod tests;

use std::{
    env,
    fs::{self, File},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::process::Workspace;
use download::Releases;

/// The programs that can install from conda-forge, the preferred one first.
pub(crate) const CONDAS: [&str; 3] = ["micromamba", "mamba", "conda"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    Scheduler,
    Kubectl,
    Helm,
    Promtool,
    /// Lua 5.1, the dialect of Argo CD.
    Lua,
}

impl Tool {
    /// Looks in `KUBEBUILDER_ASSETS`, on `PATH` and in the cache. Failing that, fills the cache from conda-forge, the
    /// distribution's packages or the tool's own releases, in that order.
    pub fn locate(self) -> Result<PathBuf> {
        Finder::from_env().locate(self)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Promtool => "promtool",
            Self::Lua => "lua5.1",
        }
    }

    /// The conda-forge package and its version constraint.
    fn package(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Etcd => ("etcd", ">=3.4.16"),
            Self::ApiServer | Self::ControllerManager | Self::Scheduler => ("kubernetes-server", "=1.34"),
            Self::Kubectl => ("kubernetes-client", "=1.34"),
            Self::Helm => ("kubernetes-helm", ">=3"),
            Self::Lua => ("lua", "=5.1"),
            // conda-forge's prometheus holds only the server.
            Self::Promtool => return None,
        })
    }

    /// The Debian packages that may hold it. The first that the release has is used.
    fn debian_packages(self) -> &'static [&'static str] {
        match self {
            Self::Promtool => &["promtool", "prometheus"],
            Self::Lua => &["lua5.1"],
            _ => &[],
        }
    }
}

/// The folder that holds what has been installed.
pub(crate) fn cache() -> PathBuf {
    Finder::from_env().cache
}

pub(crate) fn search(name: &str) -> Option<PathBuf> {
    Finder::from_env().search(name)
}

struct Finder {
    search_path: Vec<PathBuf>,
    cache: PathBuf,
    releases: Releases,
}

impl Finder {
    fn from_env() -> Self {
        let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let path = env::var_os("PATH").unwrap_or_default();
        let caches = folder("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        Self {
            search_path: folder("KUBEBUILDER_ASSETS").into_iter().chain(env::split_paths(&path)).collect(),
            cache: caches.unwrap_or_else(env::temp_dir).join("tailkeeper"),
            releases: Releases::official(),
        }
    }

    fn locate(&self, tool: Tool) -> Result<PathBuf> {
        if let Some(path) = self.search(tool.name()) {
            return Ok(path);
        }
        let prefix = self.cache.join(tool.package().map_or(tool.name(), |(package, _)| package));
        let binary = prefix.join("bin").join(tool.name());
        // Parallel tests, in this process or another, wait for the first one to finish installing.
        fs::create_dir_all(&self.cache).with_context(|| format!("create {}", self.cache.display()))?;
        let lock = File::create(self.cache.join("lock"))?;
        lock.lock()?;
        // An interrupted installation leaves this marker, and is done again.
        let unfinished = prefix.with_extension("unfinished");
        if unfinished.exists() && prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        if !is_executable(&binary) {
            File::create(&unfinished)?;
            self.install(tool, &prefix, &binary).with_context(|| {
                format!("could not install {}; put it on PATH or in the folder KUBEBUILDER_ASSETS names", tool.name())
            })?;
            fs::remove_file(&unfinished)?;
        }
        Ok(binary)
    }

    fn search(&self, name: &str) -> Option<PathBuf> {
        self.search_path.iter().map(|folder| folder.join(name)).find(|path| is_executable(path))
    }

    fn install(&self, tool: Tool, prefix: &Path, binary: &Path) -> Result<()> {
        let condas = CONDAS.into_iter().filter_map(|name| self.search(name));
        let conda = condas.filter_map(|conda| Some(install_with_conda(&conda, tool.package()?, prefix, binary)));
        let apt = self.search("apt-get").zip(self.search("dpkg-deb")).filter(|_| !tool.debian_packages().is_empty());
        let debian = apt.into_iter().map(|(apt_get, dpkg_deb)| debian::unpack(&apt_get, &dpkg_deb, tool, binary));
        for attempt in conda.chain(debian) {
            match attempt {
                Ok(()) => return Ok(()),
                Err(error) => progress(format_args!("{error:#}")),
            }
        }
        self.releases.download(tool, binary)
    }
}

fn install_with_conda(installer: &Path, (package, version): (&str, &str), prefix: &Path, binary: &Path) -> Result<()> {
    progress(format_args!("installing {package} from conda-forge into {}", prefix.display()));
    let workspace = Workspace::new()?;
    let mut command = workspace.command(installer);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    let output = command.arg(prefix).arg(format!("{package}{version}")).output()?;
    // conda-forge leaves the version out of a program's name: lua5.1 is lua there.
    if output.status.success() && !binary.exists() && binary.with_file_name(package).exists() {
        symlink(package, binary)?;
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success() && is_executable(binary), "{} failed: {}", installer.display(), complaint.trim());
    Ok(())
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// Writes past the test runner's capture: a first run would otherwise seem to hang.
pub(crate) fn progress(message: std::fmt::Arguments) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "sandbox: {message}");
}
