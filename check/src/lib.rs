//! `tailkeeper check`: the verdicts of the API server and the webhook, on files or on what is already live.
//!
//! This crate is internal: its items may change in any release.

mod cluster;
mod entry;
mod fragments;
mod gaps;
mod intake;
mod judge;
mod listed;
mod manifest;
mod output;
mod overlays;
mod read;
mod references;
mod report;
mod schema;
mod source;
mod spelling;
mod subject;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ColorChoice;
use tailkeeper_api::{Tag, TagError, Tailnet};
use tailkeeper_rules::{RuleId, Settings, UnknownRule};

pub use crate::cluster::ClusterArgs;
use crate::judge::Judge;
use crate::output::Format;
pub use crate::schema::unknown_fields;

/// Check manifests, or a live cluster, against the schemas and the admission rules
#[derive(Debug, clap::Args)]
#[command(after_help = "Exit status: 0 no denial, 1 a denial, 2 unreadable input.")]
pub struct Args {
    /// YAML or JSON files, folders to search for them, or - for standard input
    #[arg(value_name = "PATH", required_unless_present = "cluster")]
    paths: Vec<PathBuf>,
    /// Namespace of the manifests that name none
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Leave out what matches this pattern, as in .gitignore, when searching folders
    #[arg(long, value_name = "PATTERN", value_parser = read::exclusion)]
    exclude: Vec<String>,
    /// Fill in ${VAR} as Flux does; a variable without a value is not checked
    #[arg(long, value_name = "VAR=VALUE", value_parser = variables::assignment)]
    set: Vec<(String, String)>,
    /// The input is all that the cluster has, so report every object that is missing from it
    #[arg(long)]
    complete: bool,
    /// Exit with 1 on warnings too
    #[arg(long, visible_alias = "strict")]
    deny_warnings: bool,
    /// How to print the findings
    #[arg(short = 'o', long, visible_alias = "output", value_enum, default_value_t)]
    format: Format,
    /// When to colour text; auto means on a terminal, unless NO_COLOR is set
    #[arg(long, value_name = "WHEN", default_value_t)]
    color: ColorChoice,
    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterArgs,
    #[command(
        flatten,
        next_help_heading = "The operator's settings (with --cluster, its Deployment has the defaults)"
    )]
    operator: OperatorArgs,
}

#[derive(Debug, clap::Args)]
struct OperatorArgs {
    /// Namespace of the proxies, which holds the Secrets and ServiceAccounts that specs name
    #[arg(long, env = "OPERATOR_NAMESPACE", value_name = "NAMESPACE", default_value = "tailscale")]
    operator_namespace: String,
    /// Namespace that holds the credentials of Tailnets, if the operator runs in another than its proxies
    #[arg(long, env = "TAILKEEPER_OWN_NAMESPACE", value_name = "NAMESPACE")]
    own_namespace: Option<String>,
    /// Control server of the operator's own tailnet; unless it is Tailscale's, MagicDNS names may end in any domain
    #[arg(long, env = "OPERATOR_LOGIN_SERVER", value_name = "URL", default_value = Tailnet::DEFAULT_LOGIN_URL)]
    login_server: String,
    /// IngressClass of the Ingresses that the operator serves
    #[arg(long, env = "OPERATOR_INGRESS_CLASS_NAME", value_name = "NAME", default_value = "tailscale")]
    ingress_class: String,
    /// The operator also serves LoadBalancer Services that have no loadBalancerClass
    #[arg(long, env = "OPERATOR_DEFAULT_LOAD_BALANCER", value_parser = exactly_true)]
    default_load_balancer: bool,
    /// ProxyClass of the proxies that name none
    #[arg(long, env = "PROXY_DEFAULT_CLASS", value_name = "NAME")]
    default_proxy_class: Option<String>,
    /// Tags of the devices whose resource names none
    #[arg(long, env = "PROXY_TAGS", value_name = "TAG,...", value_delimiter = ',', default_value = "tag:k8s", value_parser = tag)]
    proxy_tags: Vec<String>,
    /// The operator's own tags, which no Ingress, Service or Gateway may ask for
    #[arg(long, env = "OPERATOR_INITIAL_TAGS", value_name = "TAG,...", value_delimiter = ',', default_value = "tag:k8s-operator", value_parser = tag)]
    initial_tags: Vec<String>,
    /// Rules to switch off, as ids joined by commas
    #[arg(long, alias = "disable-rule", env = "TAILKEEPER_DISABLE_RULES", value_name = "IDS", value_parser = rule_ids)]
    disable_rules: Vec<BTreeSet<RuleId>>,
}

/// Reads a switch as the official operator does, so that the same variables give the same Pod templates.
pub fn exactly_true(value: &str) -> Result<bool, Infallible> {
    Ok(value == "true")
}

pub fn tag(text: &str) -> Result<String, TagError> {
    text.trim().parse::<Tag>().map(|tag| tag.to_string())
}

fn rule_ids(list: &str) -> Result<BTreeSet<RuleId>, UnknownRule> {
    list.split(',').map(str::trim).filter(|id| !id.is_empty()).map(str::parse).collect()
}

impl From<OperatorArgs> for Settings {
    fn from(args: OperatorArgs) -> Self {
        Self {
            namespace: args.operator_namespace,
            ingress_class: args.ingress_class,
            default_load_balancer: args.default_load_balancer,
            default_proxy_class: args.default_proxy_class.filter(|class| !class.is_empty()),
            proxy_image: String::new(),
            default_tags: args.proxy_tags,
            operator_tags: args.initial_tags,
            disabled: args.disable_rules.into_iter().flatten().collect(),
        }
    }
}

/// The operator whose verdicts are wanted.
pub struct Operator {
    pub settings: Settings,
    pub login_url: String,
    /// Where it runs, if that is not the proxies' namespace.
    pub own_namespace: Option<String>,
}

impl From<OperatorArgs> for Operator {
    fn from(args: OperatorArgs) -> Self {
        Self { login_url: args.login_server.clone(), own_namespace: args.own_namespace.clone(), settings: args.into() }
    }
}

/// Runs the command and prints its report.
pub async fn run(args: Args) -> ExitCode {
    run_as(args, None).await
}

/// Runs the command with the settings of an `installed` operator, if there is one, in place of those in `args`.
pub async fn run_as(args: Args, installed: Option<Operator>) -> ExitCode {
    let Operator { settings, login_url, own_namespace } = installed.unwrap_or_else(|| args.operator.into());
    let mut judge = Judge::new(settings, args.namespace);
    judge.world.set_login_url(&login_url);
    own_namespace.inspect(|namespace| judge.world.set_own_namespace(namespace));
    judge.set_variables(variables::Variables(args.set.into_iter().collect()));
    judge.is_complete = args.complete || args.cluster.is_wanted();
    for input in read::expand(&args.paths, &args.exclude) {
        judge.add_file(&input.name(), input.origin, || input.read());
    }
    if args.cluster.is_wanted() {
        cluster::load(&args.cluster, &mut judge, args.paths.is_empty()).await;
    }
    let report = judge.finish();
    match output::print(&report, args.format, args.color) {
        // A reader such as `head` may leave early, which changes no verdict.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            eprintln!("error: cannot write the report: {error}");
            ExitCode::from(2)
        }
        _ => report.exit_code(args.deny_warnings).into(),
    }
}
