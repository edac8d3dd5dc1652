mod cases;
mod fragments;
mod gateway;
mod limits;
mod output;
mod reading;
mod references;
mod repository;
mod schema;

use tailkeeper_rules::Settings;

use crate::judge::Judge;
use crate::read::Origin;
use crate::report::Report;

const GROUP: &str = "apiVersion: tailscale.com/v1alpha1\nkind: ProxyGroup\nmetadata:\n  name: edge\n";

fn check_files(files: &[(&str, &[u8])]) -> Report {
    let mut judge = Judge::new(Settings::default(), "default".into());
    files.iter().for_each(|(name, bytes)| judge.add_file(name, Origin::Named, || Ok(bytes.to_vec())));
    judge.finish()
}

fn check(text: impl AsRef<[u8]>) -> Report {
    check_files(&[("app.yaml", text.as_ref())])
}

/// Each finding as `line:column verdict field: problem; fix [rule]`, then each unreadable input as `line: cause`.
fn lines(report: &Report) -> Vec<String> {
    let faults = report.faults.iter().map(|fault| {
        let at = fault.place.as_ref().unwrap().at;
        format!("{}:{} {} {}", at.line, at.column, fault.finding.verdict.as_str(), fault.finding)
    });
    let errors =
        report.unreadable.iter().map(|it| format!("{}: {}", it.error.at.map_or(0, |at| at.line), it.error.cause));
    faults.chain(errors).collect()
}

/// Asserts that there are as many lines as `expected`, and that each starts as given.
#[track_caller]
fn assert_lines(text: impl AsRef<[u8]>, expected: &[&str]) {
    let lines = lines(&check(text));
    let all_match = lines.iter().zip(expected).all(|(line, start)| line.starts_with(start));
    assert!(lines.len() == expected.len() && all_match, "got {lines:#?}, expected {expected:#?}");
}
