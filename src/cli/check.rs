//! `tailkeeper check`, which with `--cluster` judges by the settings of the operator there.

use std::process::ExitCode;

use clap::{ArgMatches, Args as _, Command, FromArgMatches};
use tailkeeper_check::Operator;

use super::connection::ConnectionArgs;
use super::installed::InstalledArgs;
use super::setting_values::SettingValues;
use crate::base::Mode;

/// The command's own flags, and which of the operator's settings among them the user has given.
pub struct Args {
    check: tailkeeper_check::Args,
    given: SettingValues,
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        tailkeeper_check::Args::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = SettingValues::given(&Self::augment_args(Command::new("check")), matches);
        Ok(Self { check: tailkeeper_check::Args::from_arg_matches(matches)?, given })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

pub async fn run(args: Args) -> ExitCode {
    let operator = installed_operator(&args).await;
    tailkeeper_check::run_as(args.check, operator).await
}

/// If the cluster cannot be read, the check itself will say why.
async fn installed_operator(args: &Args) -> Option<Operator> {
    let cluster = &args.check.cluster;
    if !cluster.is_wanted() {
        return None;
    }
    let connection = ConnectionArgs { kubeconfig: cluster.kubeconfig.clone(), context: cluster.context.clone() };
    let installed = InstalledArgs { connection, given: args.given.clone() }.connect(Mode::ReadOnly).await.ok()?;
    installed.found()?;

    let settings = installed.settings;
    let own_namespace = if settings.has_own_namespace() { Some(settings.own_namespace) } else { None };
    Some(Operator { settings: settings.rules, login_url: settings.login_url, own_namespace })
}
