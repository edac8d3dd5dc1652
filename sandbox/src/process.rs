//! Child processes, their ports and their files, none of which outlive this process however it ends.

use std::{
    fs::File,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::runtime::patience;

/// Waits for its input to close, then kills process group `$1` and removes folder `$2`.
const WATCHDOG: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

/// A temporary folder and a process group. A watchdog removes both when the pipe from this process closes, which the
/// kernel sees to even after SIGKILL.
pub(crate) struct Workspace {
    folder: PathBuf,
    group_leader: Child,
    watchdog: Child,
}

impl Workspace {
    pub fn new() -> Result<Self> {
        let shell = |script: &str| {
            let mut command = Command::new("/bin/sh");
            command.args(["-c", script, "tailkeeper-sandbox"]).process_group(0);
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            command
        };
        let folder = tempfile::Builder::new().prefix("tailkeeper-").tempdir().context("create a temporary folder")?;
        let group_leader = shell("read -r _").spawn().context("start /bin/sh")?;
        let watchdog = shell(WATCHDOG).arg(group_leader.id().to_string()).arg(folder.path()).spawn()?;
        Ok(Self { folder: folder.keep(), group_leader, watchdog })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path(name);
        std::fs::write(&path, content).with_context(|| format!("write {}", path.display()))?;
        Ok(path)
    }

    /// A command that the watchdog will end.
    pub fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.process_group(Pid::from_child(&self.group_leader).as_raw_nonzero().get()).stdin(Stdio::null());
        command
    }

    /// Starts `command` with its output appended to the log called `name`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        let log = self.path(&format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        let child = command.stdout(file.try_clone()?).stderr(file).spawn();
        let child = child.with_context(|| format!("start {}", command.get_program().display()))?;
        Ok(Process { name: name.to_owned(), child: Mutex::new(child), log })
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // `wait` closes the child's input first.
        let _ = self.watchdog.wait();
        let _ = self.group_leader.wait();
    }
}

pub(crate) struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    pub fn signal(&self, signal: Signal) {
        let mut child = self.child.lock();
        // Until it is reaped, the ID cannot pass to another process.
        if let Ok(None) = child.try_wait() {
            let _ = kill_process(Pid::from_child(&child), signal);
        }
    }

    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Polls for something that announces no event, such as a port opening. Fails at once if the process ends first.
    pub fn poll<T>(&self, goal: &str, mut reached: impl FnMut() -> Option<T>) -> Result<T> {
        let deadline = Instant::now() + patience();
        loop {
            let ended = self.exit_status();
            if let Some(value) = reached() {
                return Ok(value);
            }
            let problem = match ended {
                Some(status) => format!("ended ({status})"),
                None if Instant::now() > deadline => format!("took over {:?}", patience()),
                None => {
                    std::thread::sleep(Duration::from_millis(40));
                    continue;
                }
            };
            bail!("waiting for {} to {goal}: it {problem}. Its log ends:\n{}", self.name, tail(&self.log(), 25));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn tail(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A free loopback TCP port for a child to listen on.
pub(crate) struct Port {
    pub addr: SocketAddr,
    /// Holding the UDP port of the same number keeps other sandboxes off it, in any process and across restarts.
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Result<Self> {
        let attempt = || -> io::Result<Self> {
            // Below the ephemeral range, where an outgoing connection could take it first.
            let addr = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(12_000..30_000)));
            let claim = UdpSocket::bind(addr)?;
            // A listener would do, but a child forked meanwhile would hold it open.
            tokio::net::TcpSocket::new_v4()?.bind(addr)?;
            Ok(Self { addr, _claim: claim })
        };
        (0..100).find_map(|_| attempt().ok()).context("found no free port on 127.0.0.1")
    }
}

/// A listener for one of the sandbox's own servers.
pub(crate) fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
