//! The images of the lab's Node. The operator's is built as users build it; the others stand in for Tailscale's.

use std::{fs, os::unix::fs::symlink, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    ACME_PORT, LOGIN_HOST, Predecessor, Stage,
    packages::TAILSCALE,
    predecessor, run, source,
    stage::{CA, EARLIER},
};

/// Keeps Tailscale's programs from calling anything but the lab's own servers.
pub(super) fn tailscale_variables() -> [(&'static str, String); 3] {
    [
        ("TS_NO_LOGS_NO_SUPPORT", "true".to_owned()),
        ("TS_DISABLE_PORTMAPPER", "1".to_owned()),
        ("TS_DEBUG_ACME_DIRECTORY_URL", format!("https://{LOGIN_HOST}:{ACME_PORT}/dir")),
    ]
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Image {
    Tailkeeper,
    Web,
    Pause,
    Proxy,
    ApiServerProxy,
    Nameserver,
    OfficialOperator,
    Traefik,
    /// The backend of the Gateway API's conformance tests.
    Echo,
}

impl Image {
    const ALWAYS: [Self; 7] = [
        Self::Tailkeeper,
        Self::Web,
        Self::Pause,
        Self::Proxy,
        Self::ApiServerProxy,
        Self::Nameserver,
        Self::OfficialOperator,
    ];

    /// Its name, its entry point, and the other programs that it holds.
    fn parts(self) -> (&'static str, &'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Tailkeeper => ("tailkeeper", &[], &[]),
            Self::Web => ("web", &["web"], &[]),
            Self::Pause => ("pause", &["web", "pause"], &[]),
            Self::Proxy => ("tailscale", &["containerboot"], &["tailscaled", "tailscale", "busybox"]),
            Self::ApiServerProxy => ("k8s-proxy", &["k8s-proxy"], &[]),
            Self::Nameserver => ("k8s-nameserver", &["k8s-nameserver"], &[]),
            Self::OfficialOperator => ("k8s-operator", &["k8s-operator"], &[]),
            Self::Traefik => ("traefik", &["traefik"], &[]),
            Self::Echo => ("echo-basic", &["echo-basic"], &[]),
        }
    }

    pub fn repository(self) -> String {
        format!("lab.test/{}", self.parts().0)
    }

    pub fn tag(self) -> &'static str {
        match self {
            Self::Tailkeeper | Self::Web | Self::Pause | Self::Traefik | Self::Echo => "lab",
            _ => TAILSCALE,
        }
    }

    pub fn reference(self) -> String {
        format!("{}:{}", self.repository(), self.tag())
    }
}

/// This machine's architecture, as images and releases name it.
pub const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// The stage's folder of image archives.
pub(super) const ARCHIVES: &str = "archives";

pub(super) fn build(stage: &Stage, predecessor: Option<&Predecessor>) -> Result<()> {
    [ARCHIVES, "images"].into_iter().try_for_each(|folder| fs::create_dir(stage.path(folder)))?;
    let staged = [Image::Traefik, Image::Echo].into_iter().filter(|it| stage.path("bin").join(it.parts().0).exists());
    let mut all = Vec::from_iter(Image::ALWAYS.into_iter().chain(staged).map(|image| (image, image.tag(), "bin")));
    if let Some(version) = predecessor.map(|it| it.version.as_str()).filter(|version| *version != TAILSCALE) {
        all.extend([Image::Proxy, Image::OfficialOperator].map(|image| (image, version, predecessor::PROGRAMS)));
    }
    // The official chart's values name no tag, so after a take-over new proxies ask for that of our chart.
    let default_tag = charts_default_tag()?;
    if predecessor.is_some() && !all.iter().any(|(image, tag, _)| *image == Image::Proxy && *tag == default_tag) {
        all.push((Image::Proxy, &default_tag, "bin"));
    }
    if stage.path(EARLIER).exists() {
        all.push((Image::Tailkeeper, EARLIER, EARLIER));
    }
    std::thread::scope(|threads| {
        let builds = all.into_iter().map(|(image, tag, bin)| threads.spawn(move || build_one(stage, image, tag, bin)));
        Vec::from_iter(builds).into_iter().try_for_each(|it| it.join().expect("an image's build does not panic"))
    })
}

/// The tag that the chart gives the proxies' image where the values name none.
fn charts_default_tag() -> Result<String> {
    let chart: Value = serde_saphyr::from_str(&fs::read_to_string(source("deploy/chart/Chart.yaml"))?)?;
    let tag = chart["annotations"]["tailkeeper.dev/tailscale-version"].as_str();
    Ok(tag.context("Chart.yaml names no Tailscale version")?.into())
}

/// `bin` is the stage's folder of its programs.
fn build_one(stage: &Stage, image: Image, tag: &str, bin: &str) -> Result<()> {
    let (name, entry_point, others) = image.parts();
    let archive = stage.path(&format!("{ARCHIVES}/{name}-{tag}.tar"));
    let script = |name| {
        let mut command = stage.workspace.command(&source(name));
        command.env("TMPDIR", stage.path("images")).arg(&archive).arg(format!("{}:{tag}", image.repository()));
        command
    };
    if image == Image::Tailkeeper {
        let binary = stage.path(bin).join("tailkeeper");
        return run(script("deploy/image.sh").arg(format!("{ARCH}={}", binary.display()))).map(drop);
    }

    let root = format!("images/{name}-{tag}");
    for program in entry_point[..1].iter().chain(others) {
        let folder = if *program == "busybox" { "bin" } else { bin };
        copy_in(stage, &stage.path(&format!("{folder}/{program}")), &format!("{root}/bin/{program}"))?;
    }
    // conda-forge's build needs no library, but names the loader.
    if image == Image::Traefik {
        let loader = if ARCH == "arm64" { "/lib/ld-linux-aarch64.so.1" } else { "/lib64/ld-linux-x86-64.so.2" };
        copy_in(stage, Path::new(loader), &format!("{root}{loader}"))?;
    }
    if others.contains(&"busybox") {
        for applet in ["sh", "sysctl"] {
            symlink("busybox", stage.path(&format!("{root}/bin/{applet}")))?;
        }
    }
    copy_in(stage, &stage.path(CA), &format!("{root}/etc/ssl/certs/ca-certificates.crt"))?;
    for folder in ["tmp", "root", "var/run"] {
        fs::create_dir_all(stage.path(&format!("{root}/{folder}")))?;
    }
    let mut variables = vec!["PATH=/bin".to_owned(), "HOME=/root".to_owned()];
    variables.extend(tailscale_variables().map(|(name, value)| format!("{name}={value}")));
    let config = json!({"Entrypoint": entry_point, "Env": variables});
    run(script("deploy/oci.sh").arg(config.to_string()).arg(format!("{ARCH}={}", stage.path(&root).display())))
        .map(drop)
}

/// Not a hard link: tar fails if another image or lab links or unlinks the same file while it reads.
fn copy_in(stage: &Stage, original: &Path, name: &str) -> Result<()> {
    let target = stage.path(name);
    fs::create_dir_all(target.parent().context("no parent folder")?)?;
    fs::copy(original, target).with_context(|| format!("read {}", original.display()))?;
    Ok(())
}
