//! Settings as text, so that those that a user gives can be laid over those of the operator's Deployment.

use std::collections::BTreeMap;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::settings::SettingsArgs;

pub const NAMESPACE: &str = "OPERATOR_NAMESPACE";
pub const OWN_NAMESPACE: &str = "TAILKEEPER_OWN_NAMESPACE";

pub const SETTINGS_HELP: &str = "A setting that you do not give is taken from tailkeeper's Deployment, before any default shown \
                                 here. Every setting of `tailkeeper run` is accepted.";

/// Whoever gives the first of a pair does not want the second from elsewhere, as that would change its meaning.
const QUALIFIERS: [(&str, &str); 3] = [
    ("PROXY_IMAGE", "TAILKEEPER_PROXY_IMAGE_IS_DEFAULT"),
    ("APISERVER_PROXY", "AUTH_PROXY"),
    ("AUTH_PROXY", "APISERVER_PROXY"),
];

/// The values of the settings that are set, by the name of their variable. As flags, only `-n` is shown in the help.
#[derive(Clone, Debug, Default)]
pub struct SettingValues(BTreeMap<String, Vec<String>>);

impl SettingValues {
    /// The flags and variables of `command` that the user has given.
    pub fn given(command: &Command, matches: &ArgMatches) -> Self {
        let mut values = Self::default();
        for arg in command.get_arguments() {
            let id = arg.get_id().as_str();
            if let Some(variable) = variable_of(arg)
                && matches.value_source(id) != Some(ValueSource::DefaultValue)
                && let Some(raw) = matches.get_raw(id)
            {
                values.0.insert(variable.into(), raw.map(|value| value.to_string_lossy().into_owned()).collect());
            }
        }
        values
    }

    /// What `tailkeeper run` would take from these arguments and variables. All that is no setting is passed over.
    pub fn of_process(arguments: &[String], variables: &BTreeMap<String, String>) -> Self {
        let mut values = Self::default();
        for arg in definition().get_arguments() {
            let Some(variable) = variable_of(arg) else { continue };
            let mut found = flag_values(arguments, &spellings(arg));
            if found.is_empty()
                && let Some(value) = variables.get(variable)
                && !value.is_empty()
            {
                found.push(value.clone());
            }
            if !found.is_empty() {
                values.0.insert(variable.into(), found);
            }
        }
        values
    }

    pub fn is_setting(variable: &str) -> bool {
        definition().get_arguments().any(|arg| variable_of(arg) == Some(variable))
    }

    pub fn get(&self, variable: &str) -> Option<&str> {
        self.0.get(variable)?.last().map(String::as_str)
    }

    pub fn set_if_absent(&mut self, variable: &str, value: &str) {
        self.0.entry(variable.into()).or_insert_with(|| vec![value.into()]);
    }

    /// Removes the values that this release does not accept, as a newer one may, and returns their variables.
    pub fn remove_invalid(&mut self) -> Vec<String> {
        let mut invalid = Vec::new();
        for (variable, values) in std::mem::take(&mut self.0) {
            let alone = Self([(variable.clone(), values)].into());
            if alone.parse().is_ok() {
                self.0.extend(alone.0);
            } else {
                invalid.push(variable);
            }
        }
        invalid
    }

    /// These values, and those of `base` for the settings that have none here.
    pub fn laid_over(&self, mut base: Self) -> Self {
        for (setting, qualifier) in QUALIFIERS {
            if self.0.contains_key(setting) {
                base.0.remove(qualifier);
            }
        }
        base.0.extend(self.0.clone());
        base
    }

    /// Parses the values as `run` parses its own, with its defaults for the rest.
    pub fn parse(&self) -> Result<SettingsArgs, clap::Error> {
        let definition = definition();
        let mut words = Vec::new();
        for arg in definition.get_arguments() {
            let (Some(long), Some(variable)) = (arg.get_long(), variable_of(arg)) else { continue };
            for value in self.0.get(variable).into_iter().flatten() {
                if arg.get_value_delimiter().is_none() {
                    words.push(format!("--{long}={value}"));
                    continue;
                }
                // `check` accepts empty entries in a list.
                let entries = value.split(',').filter(|entry| !entry.trim().is_empty());
                words.extend(entries.map(|entry| format!("--{long}={entry}")));
            }
        }
        let parser = definition.no_binary_name(true).mut_args(|arg| arg.env(None));
        SettingsArgs::from_arg_matches(&parser.try_get_matches_from(words)?)
    }
}

impl Args for SettingValues {
    fn augment_args(command: Command) -> Command {
        SettingsArgs::augment_args(command).mut_args(|arg| match variable_of(&arg) {
            Some(NAMESPACE) => {
                arg.help("The namespace of the proxies [default: the running operator's, else tailscale]")
            }
            Some(variable) if Self::is_setting(variable) => arg.hide(true),
            _ => arg,
        })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for SettingValues {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self::given(&definition(), matches))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?.laid_over(self.clone());
        Ok(())
    }
}

/// For `#[command(mut_args(..))]`: shows in a command's help the settings with these flags, such as `login-server`.
pub fn show_settings(flags: &'static [&'static str]) -> impl Fn(Arg) -> Arg {
    move |arg| if arg.get_long().is_some_and(|long| flags.contains(&long)) { arg.hide(false) } else { arg }
}

fn definition() -> Command {
    SettingsArgs::augment_args(Command::new("tailkeeper"))
}

fn variable_of(arg: &Arg) -> Option<&str> {
    arg.get_env()?.to_str()
}

/// The ways to write a flag, such as `--namespace` and `-n`.
fn spellings(arg: &Arg) -> Vec<String> {
    let mut longs = arg.get_all_aliases().unwrap_or_default();
    if let Some(long) = arg.get_long() {
        longs.push(long);
    }
    let mut spellings: Vec<String> = longs.iter().map(|long| format!("--{long}")).collect();
    if let Some(short) = arg.get_short() {
        spellings.push(format!("-{short}"));
    }
    spellings
}

/// The values of one flag among `arguments`. clap would stop at the first flag that only another release knows.
pub fn flag_values(arguments: &[String], spellings: &[String]) -> Vec<String> {
    let mut values = Vec::new();
    for (index, word) in arguments.iter().enumerate() {
        for spelling in spellings {
            let Some(rest) = word.strip_prefix(spelling) else { continue };
            let is_short = !spelling.starts_with("--");
            if let Some(value) = rest.strip_prefix('=') {
                values.push(value.to_owned());
            } else if rest.is_empty() {
                // Only a switch can do without a value.
                let next = arguments.get(index + 1).filter(|next| !next.starts_with('-'));
                values.push(next.map_or("true", String::as_str).to_owned());
            } else if is_short {
                values.push(rest.to_owned());
            }
        }
    }
    values
}
