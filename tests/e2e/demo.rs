//! The tour behind `cargo demo`.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{ChildStdout, Command, Stdio},
    sync::mpsc::{Receiver, channel},
};

use rustix::process::{Pid, Signal, kill_process_group};
use tailkeeper_sandbox::{demo, patience};

use crate::harness::{BINARY, run};

#[test]
fn the_tour_shows_a_refusal_a_default_and_each_step_of_readiness() {
    let mut transcript = Transcript::default();
    let outcome = demo::run(BINARY.as_ref(), &mut transcript).map(drop);
    let transcript = String::from_utf8(transcript.0).unwrap();
    assert!(outcome.is_ok(), "{outcome:?}");

    let rows: Vec<_> = transcript.lines().filter(|line| line.starts_with("edge ")).collect();
    let summary = |row: &&str| row.split_whitespace().skip(1).take(3).collect::<Vec<_>>().join(" ");
    let steps: Vec<_> = rows.iter().map(summary).collect();
    assert_eq!(steps, ["False False 0/2", "True False 1/2", "True True 2/2", "True False 1/2", "True True 2/2"]);
    assert!(rows[2].contains("edge-0,edge-1"));
    assert_eq!(rows[2], rows[4], "the new Pod is a different device");
    assert!(transcript.contains("The Ingress \"shop\" is invalid"));
}

#[test]
fn ctrl_c_leaves_no_process_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    // Every process that the tour starts inherits descriptor 3, so the pipe closes only when the last one has ended.
    let mut tour = Command::new("/bin/sh");
    tour.args(["-c", r#"exec "$0" "$@" 3>&1"#]).arg(std::env::current_exe().unwrap());
    tour.args(["--nocapture", "--exact", "demo::the_tour_shows_a_refusal_a_default_and_each_step_of_readiness"]);
    let mut tour = tour.env("TMPDIR", folder.path()).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let lines = read_lines(tour.stdout.take().unwrap());
    while !processes_using(folder.path()).contains("kube-controller-manager") {
        lines.recv_timeout(patience()).expect("the tour starts a controller manager");
    }

    // The tour handles no signal, so the two are alike. A test run in the background inherits SIGINT as ignored.
    kill_process_group(Pid::from_child(&tour), Signal::INT).unwrap();
    tour.kill().unwrap();
    assert!(!tour.wait().unwrap().success());
    while lines.recv_timeout(patience()).is_ok() {}
    assert_eq!(processes_using(folder.path()), "");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

/// Keeps what is written to it, and prints that as it comes.
#[derive(Default)]
struct Transcript(Vec<u8>);

impl Write for Transcript {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        print!("{}", String::from_utf8_lossy(bytes));
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The channel disconnects when the pipe closes.
fn read_lines(pipe: ChildStdout) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        BufReader::new(pipe).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    lines
}

/// The command lines that mention `folder`.
fn processes_using(folder: &Path) -> String {
    let all = run(Command::new("ps").args(["-A", "-ww", "-o", "args="])).success();
    all.lines().filter(|line| line.contains(folder.to_str().unwrap())).collect()
}
