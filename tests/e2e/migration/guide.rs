//! The commands of the manual, with the checkout in place of a release. `cargo compare` and the lab use this file too.

use std::{
    os::unix::fs::symlink,
    path::Path,
    process::{Command, Stdio},
};

use tailkeeper_sandbox::Tool;
use tempfile::TempDir;

const PAGES: [&str; 3] = [
    include_str!("../../../docs/from-ingress-nginx.md"),
    include_str!("../../../docs/identity.md"),
    include_str!("../../../docs/migrating.md"),
];

/// What the manual takes from a release, and what stands in for it here, where none has been made.
const STAND_INS: [(&str, &str); 3] = [
    ("oci://registry.example.com/team/charts/tailkeeper", "deploy/chart"),
    ("registry.example.com/team/tailkeeper", "registry.example.com/tailkeeper"),
    (
        "kubectl apply -f target/dist/install.yaml",
        r#"sed 's|image: "tailkeeper:|image: "registry.example.com/tailkeeper:|' deploy/install.yaml | kubectl apply -f -"#,
    ),
];

pub const GUARD: &str = "1. Put the guard in place";
/// Exits 1 if anything would change.
pub const PLAN: &str = "2. See what would change";
pub const HELM: &str = "Helm";
pub const CHECK: &str = "4. Check";
pub const STOP: &str = "Stop tailkeeper";
pub const HELM_BACK: &str = "Back with Helm";

/// The text of a line such as `## Upgrade`. The manual's code blocks have no comment that starts a line.
pub fn heading_of(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')
}

/// The page's code blocks in this language, between this heading and the next.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let below = page.lines().skip_while(|line| heading_of(line) != Some(heading)).skip(1);
    let section: String = below.take_while(|line| heading_of(line).is_none()).flat_map(|line| [line, "\n"]).collect();
    let start = format!("```{language}\n");
    section.split(&start).skip(1).filter_map(|rest| Some(rest.split_once("```")?.0.to_owned())).collect()
}

pub fn with_stand_ins(script: &str) -> String {
    let mut script = script.to_owned();
    for (released, stand_in) in STAND_INS {
        script = script.replace(released, stand_in);
    }
    script
}

/// The `sh` blocks under this heading, as one script.
#[track_caller]
pub fn script(heading: &str) -> String {
    let script: String = PAGES.iter().flat_map(|page| blocks(page, heading, "sh")).collect();
    assert!(!script.is_empty(), "the manual has no commands under the heading {heading:?}");
    with_stand_ins(&script)
}

/// A reader's machine: `checkout/` holds only `deploy`, `bin/` the programs, and `tmp/` nothing.
pub struct Reader(TempDir);

impl Reader {
    pub fn new(tailkeeper: &str) -> anyhow::Result<Self> {
        let home = tempfile::tempdir()?;
        for folder in ["bin", "checkout", "tmp"] {
            std::fs::create_dir(home.path().join(folder))?;
        }
        symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy"), home.path().join("checkout/deploy"))?;
        for program in [Tool::Kubectl.locate()?, Tool::Helm.locate()?, tailkeeper.into()] {
            symlink(&program, home.path().join("bin").join(program.file_name().unwrap_or_default()))?;
        }
        Ok(Self(home))
    }

    /// Has `shell`, a `sh` with a kubeconfig, run a heading's commands and stop at the first that fails.
    pub fn follow(&self, mut shell: Command, heading: &str) -> Command {
        let home = self.0.path();
        shell.env("PATH", format!("{}/bin:/usr/bin:/bin", home.display())).env("TMPDIR", home.join("tmp"));
        shell.args(["-ec", &format!("cd \"$0\"\n{}", script(heading))]).arg(home.join("checkout")).stdin(Stdio::null());
        shell
    }

    #[track_caller]
    pub fn assert_no_file_is_left(&self) {
        let files = ["checkout", "tmp"].iter().flat_map(|folder| self.0.path().join(folder).read_dir().unwrap());
        assert_eq!(Vec::from_iter(files.map(|file| file.unwrap().file_name())), ["deploy"]);
    }
}
