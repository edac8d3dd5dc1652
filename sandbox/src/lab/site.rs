//! The inside of a lab's namespaces: where its files are, and the programs that run for as long as it does.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;

use super::{Shape, namespaces::STAGE_VARIABLE};
use crate::process::{Process, Workspace, tail};

pub(super) struct Site {
    pub workspace: Arc<Workspace>,
    pub shape: Shape,
    stage: PathBuf,
    daemons: Mutex<Vec<(String, Arc<Process>)>>,
}

impl Site {
    pub fn new(shape: Shape) -> Result<Self> {
        let stage = env::var_os(STAGE_VARIABLE).context("this is not a lab's namespace")?.into();
        let workspace = Arc::new(Workspace::new()?);
        symlink(workspace.path(""), "logs")?;
        symlink(workspace.path("kubeconfig"), "kubeconfig")?;
        Ok(Self { workspace, shape, stage, daemons: Mutex::default() })
    }

    pub fn staged(&self, name: &str) -> PathBuf {
        self.stage.join(name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.workspace.path("kubeconfig")
    }

    pub fn log(&self, daemon: &str) -> PathBuf {
        self.workspace.path(&format!("{daemon}.log"))
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = self.workspace.command(Path::new(program));
        command.envs([
            ("HOME", self.workspace.path("")),
            ("KUBECONFIG", self.kubeconfig()),
            ("LD_LIBRARY_PATH", self.staged("lib")),
            ("XTABLES_LIBDIR", self.staged("lib/xtables")),
        ]);
        command
    }

    /// Writes a program's configuration. JSON will do where YAML is expected.
    pub fn config(&self, name: &str, content: impl ToString) -> Result<PathBuf> {
        fs::create_dir_all(self.workspace.path(name).parent().context("no parent folder")?)?;
        self.workspace.write(name, content.to_string())
    }

    pub fn daemon(&self, name: &str, command: &mut Command) -> Result<Arc<Process>> {
        let process = Arc::new(self.workspace.spawn(name, command)?);
        self.daemons.lock().push((name.to_owned(), process.clone()));
        Ok(process)
    }

    /// The last words of each daemon that is no longer running.
    pub fn ended(&self) -> String {
        let last_words = |(name, process): &(String, Arc<Process>)| {
            Some(format!("{name} ended ({}):\n{}\n", process.exit_status()?, tail(&process.log(), 10)))
        };
        self.daemons.lock().iter().filter_map(last_words).collect()
    }
}
