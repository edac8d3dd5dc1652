//! Generates `docs/settings.md` from the command line's definition, and fails when the committed page is stale.

use std::{env, fs};

use clap::{Arg, Command, CommandFactory};

use super::path;

const REGENERATE: &str = "TAILKEEPER_REGENERATE=1 cargo test --lib manual";

const INTRODUCTION: &str = "\
With the chart, set the operator's flags through [its values](../deploy/chart/values.yaml). A flag wins over its variable,
and an empty variable counts as unset. The official operator's variables keep their names, and `AUTH_PROXY=true` means
`APISERVER_PROXY=true`. If you choose `--components`, keep `aggregator` and `reconciler` in one process. Changing an image,
the firewall mode, the default ProxyClass, the priority class or the shared ACME account
[restarts proxies](proxies.md#how-pods-are-replaced), and changing `--proxy-tags` retags their devices.

The commands that read a cluster take the operator's settings from its Deployment, before any default shown here, and a
flag that you give wins. Except for `check`, they accept every operator setting of `run`, also where their table leaves
it out. They do not read a setting that comes from a ConfigMap or Secret. Only `doctor` takes credentials from the
cluster.

[Exit codes and JSON output](reference.md#exit-codes) are described separately. To use the command as a kubectl plugin,
link it into your PATH as `kubectl-tailkeeper`.
";

fn page() -> String {
    let mut page =
        format!("# Commands and settings\n\n<!-- Generated from src/cli by: {REGENERATE} -->\n\n{INTRODUCTION}");
    for command in crate::cli::Command::command().get_subcommands() {
        if !command.is_hide_set() {
            page += &section(command);
        }
    }
    page
}

fn section(command: &Command) -> String {
    let about = command.get_about().expect("every command has a description");
    let mut section = format!("\n## {}\n\n{about}.\n\n", command.get_name());
    section += "| Argument | Variable | Default | Meaning |\n|---|---|---|---|\n";
    for argument in command.get_arguments() {
        if !argument.is_hide_set() {
            section += &row(argument);
        }
    }
    section
}

fn row(argument: &Arg) -> String {
    let variable = argument.get_env().map(|name| format!("`{}`", name.display())).unwrap_or_default();
    let help = argument.get_help().map(|help| help.to_string()).unwrap_or_default();

    // A default that is worked out at run time is described at the end of the help.
    let (meaning, described_default) = help.split_once(" [default: ").unwrap_or((&help, ""));
    let mut default = escape(described_default.trim_end_matches(']'));
    if let Some(value) = argument.get_default_values().first() {
        default = format!("`{}`", value.display());
    }

    let mut sentences = Vec::new();
    if !meaning.is_empty() {
        sentences.push(escape(meaning));
    }
    let choices = choices(argument);
    if !choices.is_empty() {
        sentences.push(format!("Values: {}", choices.join(", ")));
    }
    format!("| {} | {variable} | {default} | {} |\n", spellings(argument).join(", "), sentences.join(". "))
}

/// Each way to write the argument, such as `-n` and `--namespace NS`.
fn spellings(argument: &Arg) -> Vec<String> {
    let value = match argument.get_value_names() {
        Some([name, ..]) => name.to_string(),
        _ => argument.get_id().as_str().to_uppercase(),
    };
    let Some(long) = argument.get_long() else {
        return vec![format!("`{value}`")];
    };

    let mut spellings = Vec::new();
    if let Some(short) = argument.get_short() {
        spellings.push(format!("`-{short}`"));
    }
    if argument.get_action().takes_values() {
        spellings.push(format!("`--{long} {value}`"));
    } else {
        spellings.push(format!("`--{long}`"));
    }
    for alias in argument.get_visible_aliases().unwrap_or_default() {
        spellings.push(format!("`--{alias}`"));
    }
    spellings
}

fn choices(argument: &Arg) -> Vec<String> {
    let mut choices = Vec::new();
    if !argument.get_action().takes_values() {
        return choices;
    }
    for value in argument.get_possible_values() {
        if !value.is_hide_set() {
            choices.push(format!("`{}`", value.get_name()));
        }
    }
    choices
}

/// Markdown would take `<namespace>` for HTML, and `|` for the end of a cell.
fn escape(text: &str) -> String {
    text.replace('<', "\\<").replace('|', "\\|")
}

#[test]
fn the_settings_page_is_current() {
    let file = path("docs/settings.md");
    if env::var_os("TAILKEEPER_REGENERATE").is_some() {
        fs::write(&file, page()).unwrap();
    }
    assert!(fs::read_to_string(file).is_ok_and(|text| text == page()), "docs/settings.md is stale; run: {REGENERATE}");
}
