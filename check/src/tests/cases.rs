//! The shared admission cases: as they are, saved in other ways, and damaged.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use serde_json::{Value, json};

use super::{check_files, lines};
use crate::read::parse;
use crate::report::Report;

/// Each case's text by its file name.
fn cases() -> BTreeMap<String, String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases");
    let inputs = crate::read::expand(&[folder], &[]).into_iter();
    let cases: BTreeMap<_, _> =
        inputs.map(|input| (input.name(), std::fs::read_to_string(input.name()).unwrap())).collect();
    assert!(cases.len() >= 99);
    cases
}

fn documents(text: &str) -> Vec<Value> {
    let mut documents = Vec::new();
    parse(text, |document| documents.push(document.to_json())).unwrap();
    documents
}

#[test]
fn every_case_but_the_updates_gets_its_verdict() {
    let mut wrong = Vec::new();
    for (name, text) in cases() {
        let header = |key: &str| text.lines().find_map(|line| line.strip_prefix(&format!("# {key}: ")));
        let identity = |it: &Value| json!([it["kind"], it["metadata"]["namespace"], it["metadata"]["name"]]);
        let mut earlier: Vec<Value> = documents(&text).iter().map(identity).collect();
        if earlier.pop().is_some_and(|last| earlier.contains(&last)) {
            continue;
        }
        let (world, last) = text.rsplit_once("\n---\n").unwrap_or(("", &text));
        let report = check_files(&[("world", world.as_bytes()), ("last", last.as_bytes())]);
        let own = report.faults.iter().filter(|fault| &*fault.place.as_ref().unwrap().file == "last");
        let findings: Vec<_> = own.map(|fault| &fault.finding).collect();
        let verdict = findings.iter().map(|finding| finding.verdict).min().map_or("allow", |verdict| verdict.as_str());
        let told: HashSet<_> =
            findings.iter().map(|finding| (finding.rule.to_string(), finding.field.to_string())).collect();
        let is_named = header("rule").zip(header("field")).is_none_or(|(rule, field)| {
            told.iter().any(|(told_rule, told_field)| told_rule == rule && told_field.starts_with(field))
        });
        let is_repeated = verdict == "deny" && told.len() < findings.len();
        if Some(verdict) != header("expect") || !is_named || is_repeated || !report.unreadable.is_empty() {
            wrong.push((name, lines(&report)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_way_a_file_is_saved_changes_no_finding() {
    let clean = cases().into_values().collect::<Vec<_>>().join("---\n");
    let objects = documents(&clean);
    let findings = |bytes: &[u8]| -> Vec<String> {
        let report = check_files(&[("file", bytes)]);
        assert!(report.unreadable.is_empty(), "{:?}", report.unreadable);
        let mut findings: Vec<_> = report.faults.iter().map(|it| format!("{} {}", it.object, it.finding)).collect();
        findings.sort();
        findings
    };
    let windows = format!("\u{FEFF}{}", clean.replace('\n', "\r\n"));
    let each_line = |change: fn(&str) -> String| -> Vec<u8> {
        clean
            .lines()
            .map(|line| if line == "---" { line.into() } else { change(line) } + "\n")
            .collect::<String>()
            .into()
    };
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let variants: [(&str, Vec<u8>); 11] = [
        ("BOM and CRLF", windows.clone().into()),
        ("CR", clean.replace('\n', "\r").into()),
        ("UTF-16LE", windows.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", windows.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("joined files", clean.replace("---\n", "...\n---\n# Source: empty.yaml\n--- # next\n\u{FEFF}").into()),
        ("indented", each_line(|line| format!("    {line}"))),
        ("blank lines", each_line(|line| format!("{line}\n"))),
        ("JSON list on one line", list.to_string().into()),
        ("JSON with tabs", format!("{list:#}").replace("\n  ", "\n\t").into()),
        ("JSON stream", objects.iter().map(|object| format!("{object:#}\n")).collect::<String>().into()),
        ("JSON documents", objects.iter().map(|object| format!("{object}\n---\n")).collect::<String>().into()),
    ];
    let expected = findings(clean.as_bytes());
    assert!(expected.len() > 70);
    for (name, bytes) in variants {
        assert_eq!(findings(&bytes), expected, "{name}");
    }
}

#[test]
fn damaged_files_never_panic_and_are_pointed_into() {
    const SPLINTERS: [&str; 22] = [
        "\n",
        " ",
        "\t",
        ": ",
        "- ",
        "[",
        "]",
        "{",
        "}",
        "\"",
        "&a ",
        "*a",
        "<<: ",
        "---\n",
        "!!int ",
        "~",
        "|\n",
        "é",
        "\u{1b}",
        "99999999999",
        "\u{FEFF}",
        "? ",
    ];
    let cases: Vec<_> = cases().into_values().collect();
    let mut random = fastrand::Rng::with_seed(7);
    let mut damaged = Vec::new();
    for _ in 0..3000 {
        let mut bytes = random.choice(&cases).unwrap().clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = (start + random.usize(..12)).min(bytes.len());
            let patch =
                if random.u8(..10) == 0 { vec![random.u8(..)] } else { random.choice(SPLINTERS).unwrap().into() };
            bytes.splice(start..end, patch);
        }
        damaged.push(bytes);
    }
    let report: Report = check_files(&damaged.iter().map(|bytes| ("file", &bytes[..])).collect::<Vec<_>>());
    assert!(report.faults.len() > 500 && report.unreadable.len() > 500);
    assert!(report.unreadable.iter().all(|unreadable| unreadable.error.at.is_some()));

    let mut printed = Vec::new();
    crate::output::text::write_faults(&report, &mut printed).unwrap();
    crate::output::json::write(&report, &mut Vec::new()).unwrap();
}
