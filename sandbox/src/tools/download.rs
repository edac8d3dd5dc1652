//! Downloads from the Kubernetes, etcd, Helm and Prometheus projects' own releases.

use std::{
    env::consts::{ARCH, OS},
    fs::{self, File, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::{Tool, progress};
use crate::{
    process::Workspace,
    runtime::{block_on, client_builder},
};

const KUBERNETES_VERSION: &str = "v1.34.3";
const ETCD_VERSION: &str = "v3.6.5";
const HELM_VERSION: &str = "v3.19.0";
const PROMETHEUS_VERSION: &str = "3.5.0";

/// The base URL of each project's releases, and the client that fetches them.
pub(super) struct Releases {
    pub kubernetes: String,
    pub etcd: String,
    pub helm: String,
    pub prometheus: String,
    pub client: fn() -> Result<reqwest::Client>,
}

pub(super) struct Asset {
    pub url: String,
    pub checksums_url: String,
    /// Where the binary lies, when the asset is an archive.
    pub member: Option<String>,
}

impl Releases {
    pub fn official() -> Self {
        Self {
            kubernetes: "https://dl.k8s.io/release".into(),
            etcd: "https://github.com/etcd-io/etcd/releases/download".into(),
            helm: "https://get.helm.sh".into(),
            prometheus: "https://github.com/prometheus/prometheus/releases/download".into(),
            client: || {
                let limit = Duration::from_secs(30);
                Ok(client_builder().connect_timeout(limit).read_timeout(limit).build()?)
            },
        }
    }

    pub fn asset(&self, tool: Tool) -> Result<Asset> {
        let arch = match (OS, ARCH) {
            ("linux", "x86_64") => "amd64",
            ("linux", "aarch64") => "arm64",
            _ => bail!("the Kubernetes servers are not released for {OS} on {ARCH}"),
        };
        Ok(match tool {
            Tool::Etcd => {
                let release = format!("{}/{ETCD_VERSION}", self.etcd);
                let folder = format!("etcd-{ETCD_VERSION}-linux-{arch}");
                Asset {
                    url: format!("{release}/{folder}.tar.gz"),
                    checksums_url: format!("{release}/SHA256SUMS"),
                    member: Some(format!("{folder}/etcd")),
                }
            }
            Tool::Helm => {
                let url = format!("{}/helm-{HELM_VERSION}-linux-{arch}.tar.gz", self.helm);
                Asset { checksums_url: format!("{url}.sha256sum"), url, member: Some(format!("linux-{arch}/helm")) }
            }
            Tool::Promtool => {
                let release = format!("{}/v{PROMETHEUS_VERSION}", self.prometheus);
                let folder = format!("prometheus-{PROMETHEUS_VERSION}.linux-{arch}");
                Asset {
                    url: format!("{release}/{folder}.tar.gz"),
                    checksums_url: format!("{release}/sha256sums.txt"),
                    member: Some(format!("{folder}/promtool")),
                }
            }
            Tool::Lua => bail!("Lua is released only as source"),
            Tool::ApiServer | Tool::ControllerManager | Tool::Scheduler | Tool::Kubectl => {
                let url = format!("{}/{KUBERNETES_VERSION}/bin/linux/{arch}/{}", self.kubernetes, tool.name());
                Asset { checksums_url: format!("{url}.sha256"), url, member: None }
            }
        })
    }

    pub fn download(&self, tool: Tool, destination: &Path) -> Result<()> {
        let asset = self.asset(tool)?;
        let workspace = Workspace::new()?;
        let mut file = workspace.path("download");
        block_on(fetch(&(self.client)()?, &asset, &file)).with_context(|| format!("download {}", asset.url))?;
        if let Some(member) = &asset.member {
            let mut tar = workspace.command(Path::new("tar"));
            let output = tar.arg("-xzf").arg(&file).arg("-C").arg(workspace.path("")).arg(member).output()?;
            ensure!(output.status.success(), "unpack {member}: {}", String::from_utf8_lossy(&output.stderr));
            file = workspace.path(member);
        }
        fs::create_dir_all(destination.parent().unwrap_or(destination))?;
        fs::copy(file, destination)?;
        Ok(fs::set_permissions(destination, Permissions::from_mode(0o755))?)
    }
}

async fn fetch(client: &reqwest::Client, asset: &Asset, destination: &Path) -> Result<()> {
    progress(format_args!("downloading {}", asset.url));
    let name = asset.url.rsplit('/').next().unwrap_or_default();
    let checksums = client.get(&asset.checksums_url).send().await?.error_for_status()?.text().await?;
    let expected = checksum_of(name, &checksums).with_context(|| format!("{} omits {name}", asset.checksums_url))?;

    let mut response = client.get(&asset.url).send().await?.error_for_status()?;
    let (mut file, mut digest) = (File::create(destination)?, Sha256::new());
    let (mut received, mut reported) = (0, 0);
    while let Some(chunk) = response.chunk().await? {
        file.write_all(&chunk)?;
        digest.update(&chunk);
        received += chunk.len();
        if received - reported >= 16 << 20 {
            reported = received;
            progress(format_args!("{name}: {} MiB", received >> 20));
        }
    }
    let actual = format!("{:x}", digest.finalize());
    ensure!(actual.eq_ignore_ascii_case(expected), "its SHA-256 is {actual}, but the release says {expected}");
    Ok(())
}

/// Reads `sha256sum` output, or a file that holds a bare checksum.
fn checksum_of<'a>(name: &str, checksums: &'a str) -> Option<&'a str> {
    checksums.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        let checksum = words.next()?;
        words.next().is_none_or(|file| file.trim_start_matches('*') == name).then_some(checksum)
    })
}
