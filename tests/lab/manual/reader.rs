//! Someone at the laptop who pastes from the manual.

use std::{cell::RefCell, collections::BTreeSet};

use anyhow::{Context, Result, ensure};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{LOGIN_HOST, Lab, run},
    patience,
};

use crate::{guide, trial::Trial};

/// What a reader fills in, and what the lab adds: it has images and a control server of its own.
const FILLED_IN: [(&str, &str); 5] = [
    ("clientId=...", r#"clientId="$OAUTH_ID""#),
    ("clientSecret=...", r#"clientSecret="$OAUTH_SECRET""#),
    ("client_id=...", r#"client_id="$OAUTH_ID""#),
    ("client_secret=...", r#"client_secret="$OAUTH_SECRET""#),
    ("helm install", r#"helm install -f "$VALUES""#),
];

#[derive(Clone, Copy)]
pub struct Page {
    pub file: &'static str,
    pub text: &'static str,
}

impl Page {
    fn changed(self, heading: &str, mut blocks: String, changes: &[(&str, &str)]) -> Result<String> {
        ensure!(!blocks.is_empty(), "{} has no such block under {heading:?}", self.file);
        for (old, new) in changes {
            ensure!(blocks.contains(old), "{} has no {old:?} under {heading:?}", self.file);
            blocks = blocks.replace(old, new);
        }
        Ok(blocks)
    }
}

/// The page at this path of the repository.
macro_rules! page {
    ($file:literal) => {
        $crate::manual::reader::Page { file: $file, text: include_str!(concat!("../../../", $file)) }
    };
}
pub(super) use page;

pub struct Reader<'a> {
    pub t: &'a Trial<'a>,
    /// The file and the heading of each section whose commands have been run.
    followed: RefCell<BTreeSet<(&'static str, String)>>,
}

impl<'a> Reader<'a> {
    pub fn new(t: &'a Trial) -> Self {
        Self { t, followed: RefCell::default() }
    }

    /// Runs commands that are not in the manual, and gives what they print.
    pub fn shell(&self, script: &str) -> Result<String> {
        let mut script = guide::with_stand_ins(script);
        for (placeholder, value) in FILLED_IN {
            script = script.replace(placeholder, value);
        }
        // kubectl would wait for a stuck deletion without end.
        let mut shell = self.t.as_newcomer(r#"timeout "$PATIENCE" sh -ec "$SCRIPT""#)?;
        shell.env("PATIENCE", patience().as_secs().to_string()).env("SCRIPT", script);
        shell.env("OPERATOR_LOGIN_SERVER", format!("https://{LOGIN_HOST}"));
        run(&mut shell)
    }

    /// Runs the commands under a heading, and gives what they print.
    pub fn follow(&self, page: Page, heading: &str) -> Result<String> {
        self.follow_with(page, heading, &[])
    }

    /// The same, with the second of each pair in place of the first.
    pub fn follow_with(&self, page: Page, heading: &str, changes: &[(&str, &str)]) -> Result<String> {
        let script = page.changed(heading, guide::blocks(page.text, heading, "sh").concat(), changes)?;
        self.followed.borrow_mut().insert((page.file, heading.to_owned()));
        self.t.say(&format!("{}: {heading}", page.file));
        self.shell(&script).with_context(|| format!("{}: {heading}", page.file))
    }

    /// Runs a command that the page gives within a sentence.
    pub fn quote(&self, page: Page, command: &str) -> Result<String> {
        ensure!(page.text.contains(&format!("`{command}`")), "{} does not give `{command}`", page.file);
        self.shell(command).context(command.to_owned())
    }

    pub fn apply(&self, page: Page, heading: &str) -> Result<()> {
        self.apply_with(page, heading, &[])
    }

    pub fn apply_with(&self, page: Page, heading: &str, changes: &[(&str, &str)]) -> Result<()> {
        self.give_manifests("apply", page, heading, changes)
    }

    pub fn delete(&self, page: Page, heading: &str) -> Result<()> {
        self.give_manifests("delete", page, heading, &[])
    }

    fn give_manifests(&self, verb: &str, page: Page, heading: &str, changes: &[(&str, &str)]) -> Result<()> {
        let manifests = page.changed(heading, guide::blocks(page.text, heading, "yaml").join("---\n"), changes)?;
        self.shell(&format!("kubectl {verb} -f - <<'EOF'\n{manifests}EOF"))
            .with_context(|| format!("{verb} the manifests of {}: {heading}", page.file))?;
        Ok(())
    }

    /// Starts an app that answers with its name, behind a Service with these ports.
    pub fn start_app(&self, name: &str, ports: &[u16]) -> Result<()> {
        let pod = self.t.apply(&Lab::web_pod(name, &["serve", name]))?;
        self.t.wait_true("Pod", &pod.key(), "Ready")?;
        let mut create = format!("kubectl create service clusterip {name}");
        for port in ports {
            create += &format!(" --tcp={port}:80");
        }
        self.shell(&create)?;
        Ok(())
    }

    /// The headings of the page that have commands which this reader has not run.
    pub fn not_followed(&self, page: Page) -> Vec<&'static str> {
        let mut headings = Vec::from_iter(page.text.lines().filter_map(guide::heading_of));
        headings.retain(|heading| !guide::blocks(page.text, heading, "sh").is_empty());
        headings.retain(|heading| !self.followed.borrow().contains(&(page.file, heading.to_string())));
        headings
    }
}

pub fn ensure_shows(output: &str, expected: &str) -> Result<()> {
    ensure!(output.contains(expected), "{expected:?} is not in:\n{output}");
    Ok(())
}
