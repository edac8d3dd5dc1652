//! Starting this program again in namespaces of its own, as a root that is unprivileged on the host.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::fs::chown,
    path::{Path, PathBuf},
    process::{Child, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use super::{
    LOGIN_HOST, NODE, SERVICE_RANGE, Setup, Shape, Stage, lab_name,
    shape::{NODE_V6, SERVICE_RANGE_V6},
};

/// The host's ID for the lab's root. It lies above the ranges that are given to users and their containers.
pub(super) const FIRST_ID: u32 = 1_900_000_000;
/// Names the stage to the program inside.
pub(super) const STAGE_VARIABLE: &str = "TAILKEEPER_LAB_STAGE";
/// The kubelet alone can take a minute and a half to deliver a change.
const PATIENCE: (&str, &str) = ("TAILKEEPER_SANDBOX_PATIENCE", "240");

/// A program in a lab's namespaces. All in them ends with it, or with the stage.
pub struct Isolated {
    child: Child,
    folder: PathBuf,
}

impl Stage {
    /// Starts this program with `args`, in namespaces and a working folder of its own.
    pub fn isolate(&self, setup: Setup, shape: Shape, args: &[String]) -> Result<Isolated> {
        let folder = self.path(&lab_name(setup, shape));
        fs::create_dir(&folder)?;
        chown(&folder, Some(FIRST_ID), Some(FIRST_ID))?;

        // Only a process outside can map more than one ID, so a shell holds the user namespace until it is entered.
        let mut holder = self.workspace.command(Path::new("unshare"));
        holder.args(["--user", "sh", "-c", "echo; read -r _"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut holder = holder.spawn()?;
        BufReader::new(holder.stdout.take().context("no pipe")?).read_line(&mut String::new())?;
        for map in ["uid_map", "gid_map"] {
            fs::write(format!("/proc/{}/{map}", holder.id()), format!("0 {FIRST_ID} 65536")).context("map IDs")?;
        }
        let user_namespace = fs::File::open(format!("/proc/{}/ns/user", holder.id()))?;
        holder.wait()?;

        let mut command = self.workspace.command(Path::new("nsenter"));
        command.stdin(user_namespace).args(["--user=/proc/self/fd/0", "unshare"]);
        command.args(["--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
        command.args(["sh", "-c", include_str!("namespaces.sh"), "sh", "lab"]).args(args);
        command.current_dir(&folder).env_clear().env(STAGE_VARIABLE, self.path("")).envs([
            ("PATH", format!("{}:{}/bin:/usr/sbin:/usr/bin:/sbin:/bin", self.path("bin").display(), folder.display())),
            ("TMPDIR", folder.join("tmp").display().to_string()),
            ("LAB_NODE", NODE.to_owned()),
            ("LAB_NODE_PREFIX", if shape == Shape::TwoNodes { "17" } else { "16" }.to_owned()),
            ("LAB_LOGIN_HOST", LOGIN_HOST.to_owned()),
            ("LAB_SERVICE_RANGE", SERVICE_RANGE.to_owned()),
            (PATIENCE.0, env::var(PATIENCE.0).unwrap_or_else(|_| PATIENCE.1.to_owned())),
        ]);
        if shape.has_ipv6() {
            command.envs([("LAB_NODE_V6", NODE_V6), ("LAB_SERVICE_RANGE_V6", SERVICE_RANGE_V6)]);
        }
        Ok(Isolated { child: command.spawn().context("start nsenter")?, folder })
    }
}

impl Isolated {
    /// The program's working folder, which also holds the lab's `kubeconfig` and `logs`.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Waits for the program to put a file in its working folder, and reads it.
    pub fn await_file(&mut self, name: &str) -> Result<String> {
        loop {
            if let Ok(content) = fs::read_to_string(self.folder.join(name)) {
                return Ok(content);
            }
            if let Some(status) = self.child.try_wait()? {
                bail!("the lab ended early ({status})");
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Ends the lab before its stage does. Its files stay until then.
    pub fn end(mut self) -> Result<()> {
        self.child.kill()?;
        self.child.wait()?;
        Ok(())
    }

    /// Writes a script that opens a shell on the lab's laptop, or runs its arguments there.
    pub fn shell(&self) -> Result<PathBuf> {
        let (id, script) = (self.child.id(), self.folder.join("shell"));
        let enter = format!("nsenter --target {id} --user --mount --uts --pid=/proc/{id}/ns/pid_for_children");
        let text = format!("#!/bin/sh\nexec {enter} sh '{}' \"$@\"\n", self.folder.join(super::host::SHELL).display());
        fs::write(&script, text)?;
        fs::set_permissions(&script, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
        Ok(script)
    }
}

pub(super) fn ensure_no_way_out() -> Result<()> {
    let table = fs::read_to_string("/proc/self/net/dev").context("list the network interfaces")?;
    let names: Vec<_> = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim())).collect();
    ensure!(names == ["lo", "cni0"], "a lab starts only in its own namespaces, and here are the interfaces {names:?}");
    let ids = fs::read_to_string("/proc/self/uid_map")?;
    ensure!(ids.split_whitespace().nth(1) == Some(&FIRST_ID.to_string()), "a lab's root must not be the host's");
    Ok(())
}
