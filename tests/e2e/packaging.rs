//! The parts of `deploy/release.sh` that need no compiler and no network. `cargo lab --release` installs the whole.

use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox, Tool, parse_yaml};
use tempfile::TempDir;

use crate::{
    chart::of_kind,
    harness::{Run, dedicated_with, run},
};

const REPOSITORY: &str = "registry.example.com/team/tailkeeper";

/// A git repository that holds the version script and a `Cargo.toml` of version 1.2.3.
struct Checkout(TempDir);

impl Checkout {
    fn new() -> Self {
        let checkout = Self(tempfile::tempdir().unwrap());
        let (root, ours) = (checkout.0.path(), Path::new(env!("CARGO_MANIFEST_DIR")));
        fs::create_dir(root.join("deploy")).unwrap();
        symlink(ours.join("deploy/version.sh"), root.join("deploy/version.sh")).unwrap();
        fs::write(root.join("Cargo.toml"), "[workspace.package]\nversion = \"1.2.3\"\n").unwrap();
        checkout.git("init");
        checkout.git("add .");
        checkout.git("-c user.name=test -c user.email=test@example.com commit --message=first");
        checkout
    }

    /// With none of the user's git settings, and a fixed time for commits.
    fn command(program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("GIT_COMMITTER_DATE", "2026-03-04T05:06:07+02:00");
        command
    }

    fn git(&self, args: &str) -> String {
        run(Self::command(Path::new("git")).arg("-C").arg(self.0.path()).args(args.split(' '))).success()
    }

    fn version(&self) -> Run {
        run(&mut Self::command(&self.0.path().join("deploy/version.sh")))
    }
}

#[test]
fn only_a_clean_checkout_at_its_tag_has_the_declared_version() {
    let checkout = Checkout::new();
    let commit = checkout.git("rev-parse --short=7 HEAD");
    let untagged = checkout.version().success();
    let (number, build) = untagged.split_once('+').unwrap();
    assert_eq!(build, format!("untagged.g{commit}"));
    // Not the commit's time: Helm must prefer the latest build, even of an older commit.
    assert!(number.starts_with("0.0.") && number > "0.0.20260305", "{untagged}");

    checkout.git("tag v1.2.4");
    let refusal = checkout.version();
    assert_eq!(refusal.code, Some(1));
    assert!(refusal.stderr.contains("the tag v1.2.4, but Cargo.toml says 1.2.3"), "{}", refusal.stderr);

    checkout.git("tag --delete v1.2.4");
    checkout.git("tag v1.2.3");
    assert_eq!(checkout.version().success(), "1.2.3\n");

    fs::write(checkout.0.path().join("new.rs"), "").unwrap();
    let dirty = checkout.version();
    assert!(dirty.stderr.contains("not v1.2.3, because git status lists changes"), "{}", dirty.stderr);
    let version = dirty.success();
    assert!(version.starts_with("0.0.") && version.ends_with(".dirty\n"), "{version}");
}

/// Packs the chart for an image whose digest repeats `digit`. Gives its folder, and the image that it must run.
fn pack(digit: &str) -> (TempDir, String) {
    let (folder, digest) = (tempfile::tempdir().unwrap(), format!("sha256:{}", digit.repeat(64)));
    let helm = Tool::Helm.locate().unwrap();
    let mut script = Command::new("deploy/pack-chart.sh");
    script.env("PATH", format!("{}:/usr/bin:/bin", helm.parent().unwrap().display())).env("KUBECONFIG", "/nonexistent");
    run(script.arg(folder.path()).args(["1.2.3", REPOSITORY, "1.2.3", &digest])).success();
    (folder, format!("{REPOSITORY}:1.2.3@{digest}"))
}

fn image_of(deployment: &serde_json::Value) -> String {
    deployment["spec"]["template"]["spec"]["containers"][0]["image"].text().to_owned()
}

#[test]
fn a_rebuilt_image_changes_the_deployment_even_if_values_are_reused() {
    let w = dedicated_with(Sandbox::builder().bare());
    let deploy = |release: &TempDir, option: &str| {
        let chart = release.path().join("tailkeeper-chart.tgz");
        let upgrade = ["upgrade", "--install", "tailkeeper", chart.to_str().unwrap(), "-n", NAMESPACE];
        w.helm(&[&upgrade[..], &["--set=installCRDs=false", option]].concat()).success();
        image_of(&w.get("Deployment", "tailkeeper"))
    };
    let ((first, first_image), (rebuilt, rebuilt_image)) = (pack("a"), pack("b"));
    assert_eq!(deploy(&first, "--create-namespace"), first_image);
    assert_eq!(deploy(&rebuilt, "--reuse-values"), rebuilt_image);
    assert_eq!(deploy(&rebuilt, "--set=operatorConfig.image.tag=mine"), format!("{REPOSITORY}:mine"));

    let manifest = parse_yaml(&fs::read_to_string(rebuilt.path().join("install.yaml")).unwrap()).unwrap();
    assert_eq!(manifest[0]["kind"], "Namespace");
    assert_eq!(image_of(of_kind(&manifest, "Deployment")), rebuilt_image);
}

#[test]
fn mistaken_options_are_refused_by_name() {
    for (args, complaint) in [
        ("--registry", "--registry needs a value"),
        ("--registry team", "--registry must be a host and a path"),
        ("--registry https://localhost/team", "--registry must be a host and a path"),
        ("--registry=localhost/Team", "in lower case"),
        ("--arch riscv64", "--arch must be amd64 or arm64"),
        ("--push", "there is no option --push"),
    ] {
        let refusal = run(Command::new("deploy/release.sh").args(args.split(' ')));
        assert_eq!(refusal.code, Some(2), "{args}");
        assert!(refusal.stderr.contains(complaint), "{args}: {}", refusal.stderr);
    }
}

#[test]
fn every_missing_tool_is_named_at_once() {
    let bin = tempfile::tempdir().unwrap();
    for program in ["dirname", "grep", "tr"] {
        symlink(Path::new("/usr/bin").join(program), bin.path().join(program)).unwrap();
    }
    let attempt = || run(Command::new("deploy/release.sh").env("PATH", bin.path()).arg("--registry=localhost/team"));
    assert!(attempt().stderr.contains("Run it on Debian or Ubuntu"));

    // Only their presence is looked at. What echo prints is neither architecture, so both need a cross compiler.
    for program in ["apt-get", "dpkg", "dpkg-deb"] {
        symlink("/bin/echo", bin.path().join(program)).unwrap();
    }
    let refusal = attempt();
    assert_eq!(refusal.code, Some(1));
    for advice in [
        "helm: see https://helm.sh",
        "apt-get install skopeo",
        "install Rust from https://rustup.rs",
        "apt-get install gcc-x86-64-linux-gnu libc6-dev-amd64-cross",
        "rustup target add aarch64-unknown-linux-gnu",
    ] {
        assert!(refusal.stderr.contains(advice), "{advice} is not in:\n{}", refusal.stderr);
    }
}
