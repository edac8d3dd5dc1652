//! Running kubectl, helm and the binary.

use std::process::Command;

use super::{BINARY, Tool, World};

/// A finished command.
#[derive(Debug)]
pub struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

/// Runs a command from the root of the repository.
#[track_caller]
pub fn run(command: &mut Command) -> Run {
    let output = command.current_dir(env!("CARGO_MANIFEST_DIR")).output().expect("start the command");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Run { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// Runs the binary with no cluster and an empty environment.
#[track_caller]
pub fn tailkeeper(args: &[&str]) -> Run {
    run(Command::new(BINARY).env_clear().env("KUBECONFIG", "/nonexistent").args(args))
}

impl World {
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Run {
        run(self.must("find kubectl", self.tool(Tool::Kubectl)).args(args))
    }

    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Run {
        run(self.must("find helm", self.tool(Tool::Helm)).args(args))
    }

    /// Runs the binary to its end as the cluster's administrator.
    #[track_caller]
    pub fn tailkeeper(&self, args: &[&str]) -> Run {
        run(self.command(BINARY).args(args))
    }
}
