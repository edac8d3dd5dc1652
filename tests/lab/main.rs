//! `cargo lab`: scenarios with real requests, on a real Node. `docs/contributing/lab.md` describes them.

mod api_proxy;
mod app_capabilities;
mod app_connector;
mod argocd;
mod bad_image;
mod catalogue;
mod confinement;
mod conformance;
mod doctor;
mod dual_stack;
mod egress;
mod every_kind;
mod evictions;
mod from_nginx;
mod funnel;
mod gateway;
#[allow(dead_code, reason = "the end-to-end tests use the rest")]
#[path = "../e2e/migration/guide.rs"]
mod guide;
mod health;
mod inbound;
mod load;
mod manual;
mod many_routes;
mod measurements;
mod moves;
mod network_policy;
mod node_death;
mod objects;
mod own_certificate;
mod paths;
mod peer_relay;
mod peers;
mod recovery;
mod renewal;
mod report;
mod rollouts;
mod scaling;
mod take_over;
mod trial;
mod upgrade;
mod userspace;

use std::{
    collections::BTreeMap,
    fs,
    io::IsTerminal,
    num::NonZeroUsize,
    path::PathBuf,
    process::{Command, ExitCode},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use clap::{
    Parser,
    builder::{PossibleValuesParser, TypedValueParser},
};
use tailkeeper_sandbox::lab::{ARCH, Extras, Isolated, Lab, Predecessor, Setup, Shape, Stage, lab_name};

use catalogue::{Need, SCENARIOS, Scenario};
use trial::Results;

/// The file in which a lab hands its results out.
const RESULTS: &str = "results.json";

/// Runs tailkeeper's image on a real Node, with stock proxies and a real tailnet.
#[derive(Parser)]
#[command(bin_name = "cargo lab")]
struct Options {
    /// What to run [default: all but argocd and the measurements]
    #[arg(value_name = "SCENARIO", value_parser = PossibleValuesParser::new(catalogue::names()))]
    scenarios: Vec<String>,
    /// Run the measurements, which also run under the official operator
    #[arg(long)]
    measure: bool,
    /// How often a measurement is repeated
    #[arg(long, value_name = "N", default_value = "10")]
    rounds: NonZeroUsize,
    /// How many scenarios run at a time in each lab
    #[arg(long, value_name = "N", default_value = "5")]
    jobs: NonZeroUsize,
    /// How long the lab's control server takes to tell a node of a change
    #[arg(long, value_name = "MILLISECONDS", default_value = "0")]
    control_lag: u64,
    /// Install tailkeeper in a namespace of its own
    #[arg(long, conflicts_with_all = ["official", "take_over"])]
    hardened: bool,
    /// Stay up afterwards, with a shell on a tailnet client
    #[arg(long)]
    keep: bool,
    /// The binary for tailkeeper's image [default: this build's]
    #[arg(long, value_name = "FILE")]
    operator: Option<PathBuf>,
    /// Install the chart and the image that deploy/release.sh has put in this folder
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["operator", "take_over", "upgrade_from"])]
    release: Option<PathBuf>,
    /// Whether the official operator runs them too [default: only the measurements]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    official: Option<bool>,
    /// Also run, against this Headscale binary, what it can serve
    #[arg(long, value_name = "FILE")]
    headscale: Option<PathBuf>,
    /// Take over from this release of the official operator, such as v1.94.2, and go back
    #[arg(long, value_name = "VERSION", requires = "official_deploy", value_parser = version)]
    take_over: Option<String>,
    /// That release's cmd/k8s-operator/deploy, for its chart and CRDs
    #[arg(long, value_name = "FOLDER", requires = "take_over")]
    official_deploy: Option<PathBuf>,
    /// Upgrade from an earlier release of tailkeeper: a folder with its binary, `tailkeeper`, and its `deploy`
    #[arg(long, value_name = "FOLDER")]
    upgrade_from: Option<PathBuf>,
    /// Run the Gateway API's conformance tests, from a folder with conformance.test and echo-basic
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["scenarios", "measure", "take_over", "upgrade_from"])]
    conformance: Option<PathBuf>,
    /// Set on the run inside a lab's namespaces
    #[arg(long, hide = true, value_parser = setup_parser())]
    inside: Option<Setup>,
    #[arg(long, hide = true, value_parser = shape, default_value = "plain")]
    shape: Shape,
}

fn setup_parser() -> impl TypedValueParser<Value = Setup> {
    let named = |name| Setup::ALL.into_iter().find(|setup| setup.name() == name).expect("a possible value");
    PossibleValuesParser::new(Setup::ALL.map(Setup::name)).map(move |name: String| named(name))
}

fn shape(name: &str) -> Result<Shape, &'static str> {
    Shape::ALL.into_iter().find(|shape| shape.name() == name).ok_or("there is no such shape")
}

fn version(text: &str) -> Result<String, &'static str> {
    let is_version = text.strip_prefix('v').is_some_and(|it| it.split('.').all(|part| part.parse::<u16>().is_ok()));
    is_version.then(|| text.to_owned()).ok_or("write it as v1.94.2")
}

impl Options {
    fn has_argocd(&self) -> bool {
        SCENARIOS.iter().any(|it| it.needs.contains(&Need::ArgoCd) && self.scenarios.iter().any(|name| name == it.name))
    }

    fn chosen(&self, setup: Setup) -> Vec<&'static Scenario> {
        let is_chosen = |it: &&Scenario| match it.target {
            _ if self.conformance.is_some() || it.needs.contains(&Need::Suite) => {
                self.conformance.is_some() && it.needs.contains(&Need::Suite)
            }
            _ if self.scenarios.iter().any(|name| name == it.name) => true,
            _ if it.needs.contains(&Need::ArgoCd) => false,
            // With Argo CD, it is Argo CD that takes over.
            _ if it.needs.contains(&Need::Predecessor) => self.take_over.is_some() && !self.has_argocd(),
            _ if it.needs.contains(&Need::EarlierRelease) => self.upgrade_from.is_some(),
            Some(_) => self.measure,
            None => {
                self.scenarios.is_empty() && !self.measure && self.take_over.is_none() && self.upgrade_from.is_none()
            }
        };
        let is_wanted = |it: &&Scenario| match setup {
            Setup::Tailkeeper | Setup::Empty => true,
            Setup::Official => self.official.unwrap_or(it.target.is_some()),
            Setup::Headscale => self.headscale.is_some(),
            Setup::TakeOver => self.take_over.is_some(),
            Setup::Upgrade => self.upgrade_from.is_some(),
        };
        SCENARIOS.iter().filter(is_chosen).filter(is_wanted).filter(|it| it.runs_in(setup)).collect()
    }

    fn chosen_on(&self, setup: Setup, shape: Shape) -> Vec<&'static Scenario> {
        self.chosen(setup).into_iter().filter(|scenario| scenario.shapes().contains(&shape)).collect()
    }
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    match options.inside {
        Some(setup) => inside(&options, setup),
        None => outside(&options),
    }
}

fn outside(options: &Options) -> Result<ExitCode> {
    let operator = match (&options.operator, &options.release) {
        (Some(file), _) => file.clone(),
        (None, Some(folder)) => folder.join(format!("tailkeeper-linux-{ARCH}")),
        (None, None) => env!("CARGO_BIN_EXE_tailkeeper").into(),
    };
    for file in [Some(&operator), options.headscale.as_ref()].into_iter().flatten() {
        ensure!(file.is_file(), "{} is not a file", file.display());
    }
    let has_company = options.chosen(Setup::Empty).len() > 1;
    ensure!(!(options.has_argocd() && has_company), "argocd and manual each need the empty lab; run one at a time");
    println!("Gathering programs and building images");
    let predecessor = options.take_over.clone().zip(options.official_deploy.clone());
    let predecessor = predecessor.map(|(version, deploy)| Predecessor { version, deploy });
    let extras = Extras {
        headscale: options.headscale.as_deref(),
        predecessor: predecessor.as_ref(),
        earlier_release: options.upgrade_from.as_deref(),
        release: options.release.as_deref(),
        has_traefik: options.chosen(Setup::Tailkeeper).iter().any(|it| it.needs.contains(&Need::Traefik)),
        has_network_plugin: options.chosen(Setup::Tailkeeper).iter().any(|it| it.needs.contains(&Need::NetworkPlugin)),
        has_argocd: options.has_argocd(),
        conformance: options.conformance.as_deref(),
    };
    let stage = Stage::prepare(&operator, extras)?;
    let mut results = BTreeMap::new();
    let mut labs = Vec::new();
    // One shape at a time, so that a small machine can run them all.
    for shape in Shape::ALL {
        for (setup, mut lab) in start_labs(options, &stage, shape)? {
            let text = lab.await_file(RESULTS).with_context(|| lab_name(setup, shape))?;
            merge(results.entry(setup).or_default(), serde_json::from_str(&text)?);
            if options.keep {
                labs.push(lab);
            } else {
                lab.end()?;
            }
        }
    }
    let passed = report::print(&results);
    if options.keep {
        stay_up(&labs)?;
    }
    Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Starts a lab of this shape for each setup that has something to run in one.
fn start_labs(options: &Options, stage: &Stage, shape: Shape) -> Result<Vec<(Setup, Isolated)>> {
    let mut labs = Vec::new();
    for setup in Setup::ALL {
        if options.chosen_on(setup, shape).is_empty() {
            continue;
        }
        let mut args = vec![format!("--inside={}", setup.name()), format!("--shape={}", shape.name())];
        args.extend(std::env::args().skip(1));
        labs.push((setup, stage.isolate(setup, shape, &args)?));
    }
    Ok(labs)
}

/// A scenario that runs in several shapes fails if it does in any.
fn merge(all: &mut Results, of_one_lab: Results) {
    for (scenario, ending) in of_one_lab {
        let has_failed = matches!(all.get(&scenario), Some(None));
        if !has_failed {
            all.insert(scenario, ending);
        }
    }
}

fn stay_up(labs: &[Isolated]) -> Result<()> {
    println!("\nEach `shell` opens on a tailnet client, with kubectl and KUBECONFIG set. Beside it is `logs`.");
    let shells = labs.iter().map(Isolated::shell).collect::<Result<Vec<_>>>()?;
    shells.iter().for_each(|shell| println!("  {}", shell.display()));
    if std::io::stdin().is_terminal() {
        println!("This is the first. The lab ends when you leave it.");
        Command::new(&shells[0]).status()?;
        return Ok(());
    }
    println!("The lab stays up until Ctrl-C.");
    loop {
        std::thread::park();
    }
}

fn inside(options: &Options, setup: Setup) -> Result<ExitCode> {
    let started = Instant::now();
    let has_own_namespace = options.hardened && setup != Setup::Official;
    let lab = Lab::start(setup, options.shape, has_own_namespace, Duration::from_millis(options.control_lag))?;
    println!("{:<10}  up after {:.0?}", lab_name(setup, options.shape), started.elapsed());
    let results = trial::run_all(&lab, &options.chosen_on(setup, options.shape), options);
    fs::write("results.tmp", serde_json::to_string(&results)?)?;
    fs::rename("results.tmp", RESULTS)?;
    // The program outside ends this one.
    loop {
        std::thread::park();
    }
}
