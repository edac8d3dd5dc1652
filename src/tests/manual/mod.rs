//! The manual's links lead somewhere, and what it names exists. `tests/e2e/manual.rs` checks its manifests, and
//! `tests/e2e/reachability.rs` its metrics.

mod settings_page;

use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use clap::CommandFactory;
use clap::error::ErrorKind;
use regex::Regex;
use serde_json::Value;

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn pages_in(folder: &str) -> Vec<(PathBuf, String)> {
    let files = path(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|file| file.extension().is_some_and(|it| it == "md"));
    pages.map(|page| (page.clone(), read_to_string(page).unwrap())).collect()
}

fn users_pages() -> Vec<(PathBuf, String)> {
    [pages_in(""), pages_in("docs")].concat()
}

/// The first group of each match.
fn all<'a>(pattern: &str, text: &'a str) -> Vec<&'a str> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}

/// As GitHub makes them.
fn anchors(page: &str) -> Vec<String> {
    let prose = String::from_iter(page.split("```").step_by(2));
    let anchor = |title: &str| {
        title.to_lowercase().replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "").replace(' ', "-")
    };
    all(r"(?m)^#+ (.+)$", &prose).into_iter().map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_a_heading_or_a_test_and_the_readme_lists_every_page() {
    let (mut broken, readme) = (Vec::new(), read_to_string(path("README.md")).unwrap());
    for (page, text) in [users_pages(), pages_in("docs/contributing")].concat() {
        for link in all(r"\]\(([^)]+)\)", &text).into_iter().filter(|link| !link.starts_with("https://")) {
            // A link's title names a test in its file.
            let (target, test) = link.split_once(' ').unzip();
            let (file, anchor) = target.unwrap_or(link).split_once('#').unwrap_or((target.unwrap_or(link), ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let content = read_to_string(&file).unwrap_or_default();
            let is_found = file.exists()
                && (anchor.is_empty() || anchors(&content).iter().any(|it| it == anchor))
                && test.is_none_or(|name| content.contains(&format!("fn {}(", name.trim_matches('"'))));
            broken.extend((!is_found).then(|| format!("{}: {link}", page.display())));
        }
        let name = page.strip_prefix(path("")).unwrap().display().to_string();
        broken.extend((name != "README.md" && !readme.contains(&format!("({name})"))).then_some(name));
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_flag_and_variable_exists() {
    /// Those of the benchmark, Helm and the release script, and the command's own `--version`.
    const OTHERS: [&str; 5] = ["--limit", "--validate", "--arch", "--registry", "--version"];
    let command = crate::cli::Command::command();
    let names = |command: &clap::Command| {
        let arguments = command.get_arguments().filter(|it| !it.is_hide_set());
        let names = arguments.flat_map(|it| {
            let flags = it.get_long().into_iter().chain(it.get_visible_aliases().into_iter().flatten());
            flags.map(|flag| format!("--{flag}")).chain(it.get_env().map(|it| it.display().to_string()))
        });
        BTreeSet::from_iter(names)
    };
    let (known, mut unknown) = (BTreeSet::from_iter(command.get_subcommands().flat_map(names)), Vec::new());
    for (page, text) in users_pages() {
        let lines = all(r"(?m)(?:^|[$|`] ?)tailkeeper ([a-z]+ [^`|#\n]*)", &text);
        let passed = lines.into_iter().flat_map(|line| all(r" (--[a-z0-9-]+)", line));
        let named = passed.chain(all(r"`(--[a-z0-9-]+|(?:TAILKEEPER|OPERATOR|PROXY)_[A-Z_]+)", &text));
        let named = named.filter(|name| !known.contains(*name) && !OTHERS.contains(name));
        unknown.extend(named.map(|name| format!("{}: {name}", page.display())));
    }
    assert_eq!(unknown, [""; 0]);
}

#[test]
fn every_command_line_parses() {
    let (mut count, mut faults) = (0, Vec::new());
    for (page, text) in users_pages() {
        for (index, part) in text.split("```").enumerate() {
            let is_code_block = index % 2 == 1;
            let pattern =
                if is_code_block { r"(?m)(?:^ *|[$|] )(tailkeeper [^|#\n]+)" } else { "`(tailkeeper [^`]+)`" };
            for line in all(pattern, part) {
                count += 1;
                let Err(error) = crate::cli::Command::command().try_get_matches_from(line.split_whitespace()) else {
                    continue;
                };
                // A sentence may name a command without its arguments.
                let is_only_named = !is_code_block && error.kind() == ErrorKind::MissingRequiredArgument;
                // clap reports `--help` and `--version` as errors too, but prints them to standard output.
                if error.use_stderr() && !is_only_named {
                    faults.push(format!("{}: {line}: {error}", page.display()));
                }
            }
        }
    }
    assert_eq!(faults, [""; 0]);
    assert!(count > 50, "only {count} were found");
}

#[test]
fn every_chart_value_exists() {
    let values: Value = serde_saphyr::from_str(&read_to_string(path("deploy/chart/values.yaml")).unwrap()).unwrap();
    let mut count = 0;
    for (page, text) in users_pages() {
        for name in all(r"(?:`|--set(?:-string|-file)? '?|,)([a-zA-Z]+(?:\.[a-zA-Z]+)+)[`=:]", &text) {
            if values[name.split('.').next().unwrap()].is_object() {
                assert!(
                    values.pointer(&format!("/{}", name.replace('.', "/"))).is_some(),
                    "{}: {name}",
                    page.display()
                );
                count += 1;
            }
        }
    }
    assert!(count > 30, "only {count} were found");
}

#[test]
fn the_table_of_reasons_has_every_cause_and_no_other() {
    let (page, source) = (include_str!("../../../docs/troubleshooting.md"), include_str!("../../base/cause.rs"));
    let table = page.split("\n## ").find(|section| section.starts_with("Reasons")).unwrap();
    let listed = all(r"(?m)^\| ([^|]+)", table).into_iter().flat_map(|cell| all(r"`(\w+)`", cell));
    let causes = all(r"(?m)^    (\w+),$", all(r"(?s)pub enum Cause \{(.*?)\n\}", source)[0]);
    assert_eq!(BTreeSet::from_iter(listed), BTreeSet::from_iter(causes));
}
