//! Running kubectl, helm and the binary.

use std::{
    process::{Command, Stdio},
    sync::mpsc,
};

use rustix::process::{Pid, Signal, kill_process};
use tailkeeper_sandbox::{Tool, patience};

use super::{BINARY, World};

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

/// Runs a command from the root of the repository. One that hangs is killed.
#[track_caller]
pub fn run(command: &mut Command) -> Run {
    command.current_dir(env!("CARGO_MANIFEST_DIR")).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().expect("start the command");
    let (pid, (finished, running)) = (Pid::from_child(&child), mpsc::channel::<()>());
    std::thread::spawn(move || {
        if running.recv_timeout(patience()) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("killing a command that ran for {:?}", patience());
            let _ = kill_process(pid, Signal::KILL);
        }
    });
    let output = child.wait_with_output().expect("wait for the command");
    drop(finished);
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
