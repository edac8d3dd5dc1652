//! The tour behind `cargo demo`.

use std::{
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::harness::*;

#[test]
fn the_tour_shows_a_refusal_a_default_and_each_step_of_readiness() {
    let mut transcript = Vec::new();
    let outcome = demo::run(BINARY.as_ref(), &mut transcript).map(drop);
    let transcript = String::from_utf8(transcript).unwrap();
    assert!(outcome.is_ok(), "{transcript}\n{outcome:?}");

    let rows: Vec<_> = transcript.lines().filter(|line| line.starts_with("edge ")).collect();
    let summary = |row: &&str| row.split_whitespace().skip(1).take(3).collect::<Vec<_>>().join(" ");
    let steps: Vec<_> = rows.iter().map(summary).collect();
    assert_eq!(steps, ["False False 0/2", "True False 1/2", "True True 2/2", "True False 1/2", "True True 2/2"]);
    assert!(rows[2].contains("edge-0,edge-1"), "{transcript}");
    assert_eq!(rows[2], rows[4], "the new Pod is a different device");
    assert!(transcript.contains("The Ingress \"shop\" is invalid"), "{transcript}");
}

#[test]
fn ctrl_c_leaves_no_process_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut tour = Command::new(std::env::current_exe().unwrap());
    tour.args(["--exact", "demo::the_tour_shows_a_refusal_a_default_and_each_step_of_readiness"]);
    let mut tour = tour.env("TMPDIR", folder.path()).process_group(0).stdout(Stdio::null()).spawn().unwrap();
    eventually("the controller manager runs", || processes_using(folder.path()).contains("kube-controller-manager"));

    // The tour handles no signal, so the two are alike. A test run in the background inherits SIGINT as ignored.
    kill_process_group(Pid::from_child(&tour), Signal::INT).unwrap();
    tour.kill().unwrap();
    assert!(!tour.wait().unwrap().success());
    eventually("no process is left", || processes_using(folder.path()).is_empty());
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

/// The command lines that mention `folder`.
fn processes_using(folder: &Path) -> String {
    let all = run(Command::new("ps").args(["-A", "-ww", "-o", "args="])).success();
    all.lines().filter(|line| line.contains(folder.to_str().unwrap())).collect()
}

#[track_caller]
fn eventually(goal: &str, reached: impl Fn() -> bool) {
    let deadline = Instant::now() + patience();
    while !reached() {
        assert!(Instant::now() < deadline, "gave up waiting until {goal}");
        std::thread::sleep(Duration::from_millis(200));
    }
}
