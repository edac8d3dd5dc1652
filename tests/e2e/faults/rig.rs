//! Takes many scenarios through their stages side by side on one cluster, and judges where each ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tailkeeper_api::annotations::DELETION_POLICY;
use tailkeeper_sandbox::{
    AuthKey, Call, Injection, KeyState, NAMESPACE, ObjectExt, Sandbox, Tailnet, TailnetState, Traffic, Verb, faults,
    gateway_crds, patience,
};

use super::Scope;
use super::scenarios::{
    self, PARTNER_LOGIN, STAGES, Scenario, Stage, TARGET, TARGET_ADDRESSES, TENANT, named_in, scenario_of,
};
use super::snapshot::{Snapshot, State, difference};
use crate::harness::{BINARY, Run, World, dedicated_with, operator, run};

/// How long a state that is not yet right is left before the next look, unless the operator writes sooner.
const NEXT_LOOK: Duration = Duration::from_millis(500);
/// Starts the lines that tell which identities were made on the way.
const HISTORY: &str = "history:";

pub const API_RESTARTS: &str = "API server restarts";

/// How an undisturbed run went.
#[derive(Default)]
pub struct Baseline {
    states: BTreeMap<Stage, State>,
    writes: BTreeMap<(String, Stage), usize>,
}

impl Baseline {
    pub fn writes(&self, scenario: &str, stage: Stage) -> usize {
        self.writes.get(&(scenario.to_owned(), stage)).copied().unwrap_or_default()
    }

    fn lines(&self, scenario: &str, stage: Stage) -> &[String] {
        self.states.get(&stage).and_then(|state| state.get(scenario)).map_or(&[], Vec::as_slice)
    }
}

/// What goes on while the rig waits for the end state.
pub trait Disturbance {
    /// Whether to wait until the operator has done what it can for this scenario.
    fn awaits(&self, _scenario: &str) -> bool {
        true
    }

    /// How long the operator may take to reach the end state.
    fn time_allowed(&self) -> Duration {
        patience()
    }

    /// Runs each time that the operator is at rest, and tells whether it did something.
    fn act(&mut self, _rig: &mut Rig) -> bool {
        false
    }
}

impl Disturbance for () {}

pub struct Rig {
    pub w: World,
    pub partner: Tailnet,
    pub scope: Scope,
    /// The scenarios that have not failed.
    pub cast: Vec<Scenario>,
    pub baseline: Baseline,
    /// Whether a run must also have made the same devices and Tailscale Services on its way, and no others.
    pub checks_history: bool,
    /// The scenarios whose next runs go straight from creation to deletion.
    pub unedited: Vec<String>,
    /// Lines with this text may differ.
    pub ignored: Option<&'static str>,
    stages: BTreeMap<String, Stage>,
    /// The addresses that Tailscale Services have had in this run.
    addresses: BTreeSet<(String, String)>,
    secrets: BTreeSet<String>,
    output: String,
    failures: Vec<String>,
    tally: BTreeMap<&'static str, usize>,
    started: Instant,
}

impl Rig {
    pub fn start(test: &str) -> Self {
        let (scope, started) = (Scope::of(test), Instant::now());
        let builder = Sandbox::builder().with_service_monitors().with_objects(gateway_crds().unwrap());
        let w = dedicated_with(builder).with_operator(&operator());
        w.tailnet().add_device(TARGET);
        for address in TARGET_ADDRESSES {
            w.add_target(address);
        }
        w.apply_json(&json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": TENANT } }));
        let partner = Tailnet::start("partner.ts.net").unwrap();
        // Both tailnets would give out the same addresses.
        partner.edit(|state| state.allocated = 1 << 20);
        // An operator that restarts cannot tell an empty tailnet from a wrong one.
        partner.add_device(TARGET);
        let TailnetState { client_id, client_secret, .. } = partner.state();
        w.apply_json(&json!({
            "apiVersion": "v1", "kind": "Secret", "metadata": { "name": PARTNER_LOGIN, "namespace": NAMESPACE },
            "stringData": { "client_id": client_id, "client_secret": client_secret },
        }));
        let (cast, baseline, stages, addresses, secrets, output, failures, tally) = Default::default();
        let checks_history = true;
        Self {
            w,
            partner,
            scope,
            cast,
            baseline,
            checks_history,
            unedited: Vec::new(),
            ignored: None,
            stages,
            addresses,
            secrets,
            output,
            failures,
            tally,
            started,
        }
    }

    /// Casts every scenario, or this many in a sample. `TAILKEEPER_FAULTS_ONLY` names them instead.
    pub fn cast_scenarios(&mut self, sample: usize) {
        let all = scenarios::all(self.partner.url());
        self.cast = match std::env::var("TAILKEEPER_FAULTS_ONLY") {
            Ok(only) => all.into_iter().filter(|it| only.split(',').any(|name| name == it.name)).collect(),
            Err(_) => self.scope.pick(sample, all),
        };
        assert!(!self.cast.is_empty(), "TAILKEEPER_FAULTS_ONLY names no scenario");
    }

    pub fn names(&self) -> Vec<String> {
        self.cast.iter().map(|scenario| scenario.name.clone()).collect()
    }

    pub fn tailnets(&self) -> [&Tailnet; 2] {
        [self.w.tailnet(), &self.partner]
    }

    /// Puts a rule in force on the API server and on both tailnets.
    #[track_caller]
    pub fn inject(&self, rule: impl faults::Rule) -> Injection {
        Traffic::inject_across(&self.apis(), rule)
    }

    fn apis(&self) -> [&Traffic; 3] {
        [self.w.traffic(), self.w.tailnet().traffic(), self.partner.traffic()]
    }

    /// Tells which scenario a write is for.
    pub fn attribution(&self) -> impl Fn(&Call) -> Option<String> + Clone + Send + Sync + use<> {
        let tailnets = self.tailnets().map(Tailnet::clone);
        move |call| {
            let text = match call.resource.as_str() {
                _ if !call.is_change() => return None,
                "keys" if call.verb == Verb::Create => call.json()["description"].text().into(),
                "keys" | "devices" => {
                    let mut keys = tailnets.iter().flat_map(|tailnet| tailnet.state().keys);
                    keys.find(|key| key.id == call.name || key.state == KeyState::Used(call.name.clone()))?.description
                }
                _ => call.name.clone(),
            };
            scenario_of(&text).map(str::to_owned)
        }
    }

    pub fn stage(&self, scenario: &str) -> Stage {
        self.stages.get(scenario).copied().unwrap_or(Stage::Deleted)
    }

    /// Applies and deletes what a user would to bring these scenarios to a stage.
    pub fn enter(&mut self, names: &[String], stage: Stage) {
        for scenario in self.cast.iter().filter(|scenario| names.contains(&scenario.name)) {
            let before = self.stages.insert(scenario.name.clone(), stage).unwrap_or(Stage::Deleted);
            let (old, new) = (scenario.objects(before), scenario.objects(stage));
            let (retaining, others): (Vec<_>, Vec<_>) = old
                .iter()
                .rev()
                .filter(|object| !is_among(object, new))
                .partition(|object| object["metadata"]["annotations"][DELETION_POLICY] == "Retain");

            // These go before their successors come, so that only retention keeps the identity.
            for object in retaining {
                if stage == Stage::Deleted {
                    let release = json!({ "metadata": { "annotations": { DELETION_POLICY: "Delete" } } });
                    self.w.patch(object["kind"].text(), &object.key(), release);
                }
                self.w.delete(object["kind"].text(), &object.key());
            }
            for object in new.iter().filter(|object| !old.contains(object)) {
                if object["kind"] == "Gateway" && object.namespace() == TENANT {
                    self.wait_until_granted(object);
                }
                self.w.apply_json(object);
            }
            for object in others {
                self.w.delete(object["kind"].text(), &object.key());
            }
        }
    }

    /// The webhook may not yet have seen the TenantPolicy that was widened just before.
    fn wait_until_granted(&self, object: &Value) {
        self.w.retry_until("the webhook has seen the policy", || {
            !self.w.cluster().dry_run(object).is_err_and(|refusal| refusal.status.to_string().contains("TenantPolicy"))
        });
    }

    /// Brings the whole cast to a stage, and waits until it is as the baseline has it.
    pub fn go_to(&mut self, label: &str, stage: Stage) {
        self.enter(&self.names(), stage);
        self.converge(&format!("{label}, {stage:?}"), &self.names(), &mut ());
    }

    /// For a cast that has come to a stage by other means.
    pub fn assume(&mut self, stage: Stage) {
        self.stages.values_mut().for_each(|now| *now = stage);
    }

    /// Replaces the cast's objects whole with those of a stage. A Tailnet is left, as it needs its finalizer.
    pub fn replace(&mut self, stage: Stage) {
        let mut items = Vec::new();
        for scenario in &self.cast {
            // An edit may also add objects, which cannot be replaced yet.
            let present = scenario.objects(self.stage(&scenario.name));
            items.extend(scenario.objects(stage).iter().filter(|object| is_among(object, present)));
        }
        items.retain(|item| !["Pod", "Tailnet"].contains(&item["kind"].text()));
        for item in &items {
            let path = self.w.must("find a kind", self.w.cluster().path(item["kind"].text(), &item.key()));
            let put = || {
                let mut item = (*item).clone();
                item["metadata"]["resourceVersion"] =
                    self.w.get(item["kind"].text(), &item.key())["metadata"]["resourceVersion"].take();
                self.w.cluster().request("PUT", &path, &item)
            };
            let reply = std::iter::repeat_with(put).find(|reply| !reply.as_ref().is_err_and(|it| it.code == 409));
            self.w.must("replace an object", reply.unwrap());
        }
        self.count("objects replaced", items.len());
    }

    /// Applies the objects that should exist and do not, and tells whether there were any. A deletion cannot be taken
    /// back before it has finished.
    pub fn reapply_missing(&self) -> bool {
        let wanted = self.cast.iter().flat_map(|scenario| scenario.objects(self.stage(&scenario.name)));
        let missing = wanted.filter(|object| self.w.try_get(object["kind"].text(), &object.key()).is_none());
        let applied: Vec<_> = missing.map(|object| self.w.apply_json(object)).collect();
        !applied.is_empty()
    }

    /// Starts a run, with no history.
    pub fn begin(&mut self) {
        self.addresses.clear();
        for tailnet in self.tailnets().map(Tailnet::clone) {
            tailnet.edit(|state| {
                let keys = state.keys.iter().map(|key| &key.secret);
                self.secrets.extend(keys.chain(&state.tokens).chain([&state.client_secret]).cloned());
                state.keys.retain(AuthKey::is_valid);
            });
        }
    }

    /// Takes the cast through these stages undisturbed, and notes how it went.
    pub fn record_baseline(&mut self, stages: &[Stage]) {
        self.begin();
        self.baseline = Baseline::default();
        let (names, owner) = (self.names(), self.attribution());
        for &stage in stages {
            let marks = self.apis().map(Traffic::mark);
            self.enter(&names, stage);
            let state = self.rest(stage);
            self.baseline.states.insert(stage, state);
            let calls = self.apis().into_iter().zip(marks).flat_map(|(api, mark)| api.changes_since(mark));
            for scenario in calls.filter_map(|call| owner(&call)).collect::<Vec<_>>() {
                *self.baseline.writes.entry((scenario, stage)).or_default() += 1;
            }
        }
    }

    /// Waits until `status` finds all well and nothing changes any more, or after deletion until nothing is left.
    pub fn rest(&mut self, stage: Stage) -> State {
        let (deadline, mut previous) = (Instant::now() + patience(), State::new());
        loop {
            let mark = self.idle(&());
            let (mut state, names) = (self.look(), self.names());
            state.retain(|scenario, _| names.contains(scenario));
            let is_unfinished = |line: &&String| match stage {
                Stage::Deleted => !line.starts_with(HISTORY),
                _ => {
                    line.starts_with("unused key")
                        || line.contains(".deletionTimestamp")
                        || line.ends_with("leaving = true")
                }
            };
            let unfinished: Vec<_> = state.values().flatten().filter(is_unfinished).take(20).cloned().collect();
            let status = (state == previous && unfinished.is_empty()).then(|| self.command(&["status", "-o", "json"]));
            if status.as_ref().is_some_and(is_all_ready) {
                return state;
            }
            if Instant::now() > deadline {
                let (status, diagnostics) = (self.command(&["status"]).stdout, self.w.diagnostics());
                panic!("{stage:?} never came to rest: {unfinished:#?}\n{status}{diagnostics}");
            }
            if state == previous || !unfinished.is_empty() {
                self.w.traffic().wait_for_change(mark, NEXT_LOOK);
            }
            previous = state;
        }
    }

    /// Takes these scenarios through their whole life. `disturb` runs before each stage.
    pub fn run<D: Disturbance>(
        &mut self,
        label: &str,
        names: &[String],
        mut disturb: impl FnMut(&mut Self, Stage) -> D,
    ) {
        self.begin();
        for stage in STAGES {
            let mut disturbance = disturb(self, stage);
            let mut names = names.to_vec();
            names.retain(|name| stage != Stage::Edited || !self.unedited.contains(name));
            self.enter(&names, stage);
            self.converge(&format!("{label}, {stage:?}"), &names, &mut disturbance);
        }
    }

    /// Waits until these scenarios are as the baseline has them at their stages. One that never is leaves the cast.
    pub fn converge(&mut self, label: &str, names: &[String], disturbance: &mut impl Disturbance) {
        let started = Instant::now();
        let mut deadline = started + disturbance.time_allowed();
        let differences = loop {
            let mark = self.idle(disturbance);
            if disturbance.act(self) {
                deadline = Instant::now() + disturbance.time_allowed();
                continue;
            }
            if Instant::now() > deadline || !self.pods_are_busy(names) {
                let differences = self.differences(names);
                let is_still = differences.is_empty() && self.w.traffic().changes_since(mark).is_empty();
                if (is_still || Instant::now() > deadline) && !disturbance.act(self) {
                    break differences;
                }
            }
            self.w.traffic().wait_for_change(mark, NEXT_LOOK);
        };
        println!("{label}: {} scenarios in {:.1?}", names.len(), started.elapsed());
        self.count("end states compared", names.len());
        for (scenario, lines) in differences {
            let log = self.w.operator().log() + &self.w.kubelet().log();
            let mut said: Vec<_> = log.lines().rev().filter(|line| line.contains(&scenario)).take(12).collect();
            said.reverse();
            let shown = lines.iter().take(30).map(String::as_str).chain(said).collect::<Vec<_>>().join("\n  ");
            let failure = format!("{label}: {scenario} lacks (-) or has beyond (+) an undisturbed run:\n  {shown}");
            println!("{failure}");
            self.failures.push(failure);
            self.cast.retain(|kept| kept.name != scenario);
        }
    }

    /// A cheap sign that a snapshot would come too early.
    fn pods_are_busy(&self, names: &[String]) -> bool {
        let is_watched = |name: &str| names.iter().any(|it| it == name) && self.cast.iter().any(|it| it.name == name);
        let is_busy = |pod: &Value| pod.is_terminating() || pod.condition("Ready")["status"] != "True";
        self.w.list("Pod", "").iter().any(|pod| scenario_of(pod.name()).is_some_and(is_watched) && is_busy(pod))
    }

    fn differences(&mut self, names: &[String]) -> Vec<(String, Vec<String>)> {
        let state = self.look();
        let differences = self.names().into_iter().filter(|name| names.contains(name)).map(|name| {
            let found = state.get(&name).map_or(&[][..], Vec::as_slice);
            let mut lines = difference(self.baseline.lines(&name, self.stage(&name)), found);
            let is_same_way = self.stage(&name) == Stage::Created || !self.unedited.contains(&name);
            lines.retain(|line| (self.checks_history && is_same_way) || !line.contains(HISTORY));
            lines.retain(|line| self.ignored.is_none_or(|text| !line.contains(text)));
            (name, lines)
        });
        differences.filter(|(_, lines)| !lines.is_empty()).collect()
    }

    /// Waits until the operator is at rest for the cast. Its neighbours may hang for good.
    fn idle(&self, disturbance: &impl Disturbance) -> usize {
        let is_awaited = |name: &str| self.cast.iter().any(|it| it.name == name) && disturbance.awaits(name);
        let rest = self.w.wait_for_rest(|text| scenario_of(text).is_some_and(is_awaited));
        self.w.must("wait for the operator to come to rest", rest)
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.w, &self.tailnets())
    }

    fn look(&mut self) -> State {
        let snapshot = self.snapshot();
        let mut state = snapshot.state();
        let services = snapshot.tailnets.iter().flat_map(|tailnet| &tailnet.services);
        self.addresses.extend(services.map(|(name, service)| (name.clone(), service["addrs"].to_string())));
        // A login that its proxy could not store never became an identity.
        let logins = snapshot.tailnets.iter().flat_map(|tailnet| {
            let is_stored =
                |key: &&AuthKey| matches!(&key.state, KeyState::Used(id) if tailnet.stored_logins.contains(id));
            tailnet.keys.iter().filter(is_stored).map(|key| (&key.description, "a device"))
        });
        for (name, what) in logins.chain(self.addresses.iter().map(|(name, _)| (name, "a Tailscale Service"))) {
            let Some(scenario) = named_in(name) else { continue };
            state.entry(scenario.into()).or_default().push(format!("{HISTORY} {what} was made"));
        }
        state
    }

    /// Runs the binary as the operator is set up, and keeps what it prints for the search for secrets.
    pub fn command(&mut self, args: &[&str]) -> Run {
        let mut command = self.w.command(BINARY);
        command.args(args).envs(["CLIENT_ID_FILE", "CLIENT_SECRET_FILE"].map(|it| (it, self.w.operator().file(it))));
        let run = run(command.env("OPERATOR_LOGIN_SERVER", self.w.tailnet().url()).env("PROXY_FIREWALL_MODE", "auto"));
        self.output.extend([run.stdout.as_str(), &run.stderr]);
        run
    }

    pub fn count(&mut self, what: &'static str, count: usize) {
        *self.tally.entry(what).or_default() += count;
    }

    /// For a sweep whose single faults may miss.
    #[track_caller]
    pub fn assert_counted(&self, what: &str) {
        assert!(self.tally.get(what).is_some_and(|count| *count > 0), "there were no {what}");
    }

    /// Makes the checks that hold for every run, and fails if any run did.
    pub fn finish(mut self) {
        self.begin();
        let (w, log) = (&self.w, self.w.operator().log());
        let statuses = w.traffic().calls().into_iter().filter(|call| call.subresource == "status");
        let statuses: String = statuses.map(|call| String::from_utf8_lossy(&call.body).into_owned()).collect();
        let events = Value::from(w.list("Event", "")).to_string();
        let metrics = w.must("read the metrics", w.operator().http_get("/metrics")).1;
        for (place, text) in [
            ("log", &log),
            ("Events", &events),
            ("statuses", &statuses),
            ("metrics", &metrics),
            ("output", &self.output),
        ] {
            let has_secret = self.secrets.iter().any(|secret| text.contains(secret));
            assert!(
                !has_secret && !text.contains("privkey:") && !text.contains("PRIVATE KEY"),
                "a secret is in the {place}"
            );
        }
        let deviations = w.list("ConfigMap", "tailkeeper.dev/record=deviations");
        assert!(deviations.is_empty(), "the API server's defaults were taken for a webhook's work: {deviations:#?}");
        assert!(!log.contains("panicked"), "the operator panicked:\n{log}");
        // An API server refuses everything until it has loaded RBAC.
        if !self.tally.contains_key(API_RESTARTS) {
            w.assert_nothing_forbidden();
        }
        println!("done in {:.0?}: {:?}", self.started.elapsed(), self.tally);
        assert!(self.failures.is_empty(), "with seed {}:\n{}", self.scope.seed, self.failures.join("\n"));
    }
}

/// Whether one of the `others` has the object's kind and name.
fn is_among(object: &Value, others: &[Value]) -> bool {
    others.iter().any(|other| other["kind"] == object["kind"] && other.key() == object.key())
}

/// Most scenarios' backends have no Pod, which would only slow the sweep down.
fn is_all_ready(status: &Run) -> bool {
    let count = |text| status.stdout.matches(text).count();
    status.code == Some(0) && count(r#""ready": false"#) == count("no ready endpoint; check its selector")
}
