//! The real executor, aggregator and writer on the engine's cluster in memory, beside the simulated Tailscale API.
//!
//! Nothing runs by itself: a test decides when passes run and when Pods start.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tailkeeper_engine::{ChildMeta, Cluster, Kind, Name, Object, Pace, Part, Trigger, Writer, sha256_hex};
use tailkeeper_sandbox::Tailnet;
use tailkeeper_tailscale::api::{Client, Credentials};
use tailkeeper_tailscale::proxy::{Config, machine_key};

use crate::aggregator::Aggregator;
use crate::apply::{Impact, Pass, Plan, Step};
use crate::base::{Cause, Settings, Subject, TailnetName, labels, ordinal, replica_name};
use crate::cache::{Cache, ConfigMap, LastPass, Secret, StatefulSet, View};
use crate::controller::Kinds;
use crate::metrics::Metrics;
use crate::replica::stray;
use crate::status::Report;
use crate::tailnet::{Access, Clients};
use crate::{ingest, kinds, poll, reconciler};

/// A pass that is due within this time counts as queued.
const HORIZON: Duration = Duration::from_secs(3);
/// More than any test needs to drain the queues. A limit in time would fail on a busy machine.
const MAX_STEPS: usize = 100_000;
const FORWARDS: &str = "ingress-config.json";
const POLL_INTERVAL: Duration = Duration::from_secs(3600);

pub struct TestCluster {
    pub cache: Arc<Cache>,
    kinds: Kinds,
    pub tailnet: Tailnet,
    writer: Arc<Writer>,
    pub executor: Arc<reconciler::Executor>,
    aggregator: Arc<Aggregator>,
    created: Cell<i64>,
    pub runtime: tokio::runtime::Runtime,
}

/// `namespace/name`, or a bare name that is cluster-scoped or in the operator's namespace.
fn name(kind: Kind, text: &str) -> Name {
    let (namespace, name) = text.split_once('/').unwrap_or((if kind.is_namespaced { "tailscale" } else { "" }, text));
    Name::new(namespace, name)
}

/// The merge patch that turns `old` into `new`.
fn patch_between(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let mut patch = json!({});
    for key in old.keys().chain(new.keys()) {
        patch[key] = patch_between(old.get(key).unwrap_or(&Value::Null), new.get(key).unwrap_or(&Value::Null));
    }
    patch
}

impl TestCluster {
    pub fn new() -> Self {
        Self::with(kinds::ALL)
    }

    pub fn with(kinds: Kinds) -> Self {
        Self::start(kinds, Settings::default())
    }

    /// After the first, its polls come only from [`Self::poll`].
    pub fn polling() -> Self {
        Self::start(kinds::ALL, Settings { tailnet_poll: Some(POLL_INTERVAL), ..Settings::default() })
    }

    pub fn under(settings: Settings) -> Self {
        Self::start(kinds::ALL, settings)
    }

    /// The same objects and the same tailnet's devices, as an operator with other settings finds them.
    pub fn reopen(&self, settings: Settings) -> Self {
        let next = Self::under(settings);
        next.tailnet.edit(|tailnet| tailnet.devices = self.tailnet.state().devices);
        for object in self.cache.read(|view| Vec::from_iter(view.everything().filter(|it| it.has_json()).cloned())) {
            let mut json = object.json();
            json["metadata"]["resourceVersion"] = "1".into();
            next.cache.engine.learn(object.kind, &json.to_string()).unwrap();
        }
        next
    }

    fn start(kinds: Kinds, settings: Settings) -> Self {
        let tailnet = Tailnet::start("tail1.ts.net").unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let _inside = runtime.enter();
        let cache = ingest::new_cache(Settings { login_url: tailnet.url().into(), ..settings }, kinds);
        // The few calls that are not about cached objects get a 404 from there.
        let cluster = Cluster::connect(kube::Config::new(tailnet.url().parse().unwrap())).unwrap();
        let writer = Writer::new(cluster.clone().in_memory(cache.engine.clone()), cache.engine.clone(), || true);
        let (state, metrics) = (tailnet.state(), Arc::new(Metrics::default()));
        let credentials = Credentials::OAuth { client_id: state.client_id, client_secret: state.client_secret };
        let clients =
            Clients::new(Client::new(tailnet.url(), credentials).ok(), cluster, &cache, metrics.call_observer());
        let executor = reconciler::Executor::new(&cache, kinds, &writer, clients, metrics.clone());
        let aggregator = Aggregator::new(cache.clone(), kinds, writer.clone(), metrics, Duration::ZERO);
        let this = Self { cache, kinds, tailnet, writer, executor, aggregator, created: Cell::new(0), runtime };
        this.apply(Kind::INGRESS_CLASS, "tailscale", json!({ "spec": { "controller": "tailscale.com/ts-ingress" } }));
        this
    }

    pub fn get(&self, kind: Kind, object: &str) -> Option<Arc<Object>> {
        self.cache.read(|view| view.object(kind, &name(kind, object)).cloned())
    }

    pub fn all(&self, kind: Kind) -> Vec<Arc<Object>> {
        self.cache.read(|view| view.objects(kind).cloned().collect())
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        self.all(kind).iter().map(|object| object.meta.name.to_string()).collect()
    }

    /// Creates the object, each a second later than the last, or merges the fields into it.
    pub fn apply(&self, kind: Kind, object: &str, mut fields: Value) {
        let (live, name) = (self.get(kind, object), name(kind, object));
        let generation = live.as_ref().map_or(0, |live| live.meta.generation) + i64::from(fields.get("spec").is_some());
        if kind != Kind::SERVICE {
            fields["metadata"]["generation"] = generation.into();
        }
        match live.filter(|live| live.has_json()) {
            Some(live) => drop(self.runtime.block_on(self.writer.patch(&live, Part::Main, fields)).unwrap()),
            None => {
                self.delete(kind, object);
                let created = jiff::Timestamp::from_second(self.created.replace(self.created.get() + 1)).unwrap();
                let mut manifest = ChildMeta::default().child(kind, name.name.as_str()).with(fields).manifest();
                manifest["metadata"]["creationTimestamp"] = json!(created);
                self.runtime.block_on(self.writer.create(kind, &name, &manifest)).unwrap();
            }
        }
    }

    /// Gives the next object that is created this timestamp.
    pub fn create_next_at(&self, second: i64) {
        self.created.set(second);
    }

    /// Makes the object what `whole` says, whether or not its JSON is cached.
    pub fn replace(&self, live: &Object, whole: &Value) {
        let patch = patch_between(&live.json(), whole);
        self.runtime.block_on(self.writer.patch(live, Part::Main, patch)).unwrap();
    }

    pub fn delete(&self, kind: Kind, object: &str) {
        self.get(kind, object).inspect(|live| self.runtime.block_on(self.writer.delete(live)).unwrap());
    }

    /// Runs the pass that is due first in each queue. Returns whether there was one.
    pub fn step(&self) -> bool {
        !self.run_next_passes().is_empty()
    }

    /// Returns what the passes were about.
    fn run_next_passes(&self) -> Vec<Subject> {
        let (plans, reports) = (&self.executor.context.subscriber.queue, &self.aggregator.subscriber.queue);
        let mut subjects = Vec::new();
        if let Some((subject, trigger)) = plans.take_due(HORIZON) {
            self.runtime.block_on(self.executor.clone().pass(subject.clone(), trigger));
            plans.done(&subject);
            subjects.push(subject);
        }
        if let Some((subject, trigger)) = reports.take_due(HORIZON) {
            self.runtime.block_on(self.aggregator.clone().pass(subject.clone(), trigger));
            reports.done(&subject);
            subjects.push(subject);
        }
        subjects
    }

    /// Runs a pass, after waiting for a timer if none is due.
    pub fn step_when_due(&self) {
        if self.step() {
            return;
        }
        let plans = &self.executor.context.subscriber.queue;
        let (subject, trigger) = self.runtime.block_on(plans.next());
        self.runtime.block_on(self.executor.clone().pass(subject.clone(), trigger));
        plans.done(&subject);
    }

    /// Runs one pass of each instance of the task with this title, and no other.
    pub fn run_task(&self, title: &str) {
        for subject in self.executor.context.subscriber.subjects() {
            if matches!(&subject, Subject::Task(task, _) if *task == title) {
                self.runtime.block_on(self.executor.clone().pass(subject, Trigger::Start));
            }
        }
    }

    /// Runs passes until both queues are empty.
    #[track_caller]
    pub fn drain(&self) {
        self.drain_and_list();
    }

    /// Drains, and returns the subjects that had a pass. How many each had depends on the clock, which closes batches.
    #[track_caller]
    pub fn drain_and_list(&self) -> BTreeSet<Subject> {
        let mut all = BTreeSet::new();
        for _ in 0..MAX_STEPS {
            let subjects = self.run_next_passes();
            if subjects.is_empty() {
                return all;
            }
            all.extend(subjects);
        }
        panic!("passes keep coming; left to write: {:?}", self.fresh_writes());
    }

    /// Runs passes, and starts and stops Pods, until neither has anything left to do.
    #[track_caller]
    pub fn settle(&self) {
        self.drain();
        while self.run_pods() {
            self.drain();
        }
    }

    /// Polls the operator's tailnet, and runs the passes that follow.
    pub fn poll(&self) {
        self.poll_of(&TailnetName::OWN);
    }

    pub fn poll_of(&self, tailnet: &TailnetName) {
        let step =
            |view: &View| poll::step(&Access::unchecked(view, tailnet).unwrap(), POLL_INTERVAL, view.fact(tailnet));
        let pass = Pass { context: self.executor.context.clone(), subject: poll::subject(tailnet) };
        self.runtime.block_on(pass.take(self.cache.read(step))).unwrap();
        self.drain();
    }

    /// The reconciler's client for the operator's own tailnet.
    pub fn own_client(&self) -> Client {
        let access = self.cache.read(|view| Access::unchecked(view, &TailnetName::OWN)).unwrap();
        self.executor.context.clients.get(&access).unwrap()
    }

    /// Goes over everything as a new leader would, with the reports first.
    pub fn restart(&self) {
        self.cache.engine.forget_all_facts();
        for subject in self.aggregator.subscriber.subjects() {
            self.runtime.block_on(self.aggregator.clone().pass(subject, Trigger::Start));
        }
        let plans = &self.executor.context.subscriber;
        plans.subjects().iter().for_each(|subject| plans.queue.push(subject, Pace::Now, Trigger::Start));
        self.drain();
    }

    /// Makes the retry of each failed pass due now.
    pub fn end_backoffs(&self) {
        let plans = &self.executor.context.subscriber;
        for subject in plans.subjects() {
            if self.cache.read(|view| LastPass::problem_of(view, &subject).is_some()) {
                plans.queue.push(&subject, Pace::Now, Trigger::Retry);
            }
        }
    }

    /// Differs after any write.
    pub fn versions(&self) -> BTreeSet<String> {
        self.cache.read(|view| view.everything().map(|it| format!("{it:?} {}", it.meta.resource_version)).collect())
    }

    /// Gives a Service one endpoint.
    pub fn set_endpoint(&self, service: &str, is_ready: bool) {
        let metadata = json!({ "labels": { labels::SLICE_SERVICE: name(Kind::SERVICE, service).name } });
        let endpoints = json!([{ "addresses": ["10.244.9.9"], "conditions": { "ready": is_ready } }]);
        self.apply(Kind::ENDPOINT_SLICE, service, json!({ "metadata": metadata, "endpoints": endpoints }));
    }

    /// Every subject's plan and every parent's report, made afresh.
    pub fn plan_everything(&self) -> (Vec<Plan>, Vec<(Arc<Object>, Report)>) {
        let subjects = self.executor.context.subscriber.subjects().into_iter().filter(|it| !stray::is_sweep(it));
        self.cache.read(|view| {
            // One whose call was refused, as for a name that a device has, or whose next key is not due, is queued for a retry.
            let retried = [Cause::TailscaleApiFailed, Cause::KeyRejected];
            let is_retried =
                |it: &Subject| LastPass::problem_of(view, it).is_some_and(|it| retried.contains(&it.cause));
            let subjects = subjects.filter(|subject| !is_retried(subject));
            let plans = subjects.filter_map(|subject| Some(reconciler::plan(view, self.kinds, &subject)?.plan));
            (plans.collect(), view.parents().map(|parent| (parent.clone(), self.kinds.report(view, parent))).collect())
        })
    }

    /// What those would write.
    pub fn fresh_writes(&self) -> Vec<String> {
        let (plans, reports) = self.plan_everything();
        let writes = plans.iter().flat_map(Plan::steps).filter(|step| match step {
            Step::Effect(effect) => effect.impact == Impact::Write,
            _ => !matches!(step, Step::Warn(..)),
        });
        let statuses = reports.iter().filter_map(|(parent, report)| {
            let patch =
                report.patch(&parent.status(), jiff::Timestamp::now()).or_else(|| report.annotation_patch(parent));
            patch.map(|patch| format!("status of {parent:?}: {patch}"))
        });
        writes.map(Step::to_string).chain(statuses).collect()
    }

    pub fn problem(&self, kind: Kind, object: &str) -> Option<Cause> {
        let object = self.get(kind, object).unwrap();
        self.cache.read(|view| Some(self.kinds.report(view, &object).summary.problem?.cause))
    }

    /// Does once what the StatefulSet controller, the kubelet and the proxies would. Returns whether that was anything.
    pub fn run_pods(&self) -> bool {
        let (mut wanted, mut has_acted) = (Vec::new(), false);
        for workload in self.all(Kind::STATEFUL_SET) {
            let template = workload.json()["spec"]["template"].take();
            for ordinal in 0..workload.body::<StatefulSet>().unwrap().spec.replicas {
                wanted.push(replica_name(&workload.meta.name, ordinal));
                has_acted |= self.run_pod(&replica_name(&workload.meta.name, ordinal), &template);
            }
        }
        let surplus = Vec::from_iter(self.names(Kind::POD).into_iter().filter(|pod| !wanted.contains(pod)));
        surplus.iter().for_each(|pod| self.delete(Kind::POD, pod));
        has_acted || !surplus.is_empty()
    }

    fn run_pod(&self, pod: &str, template: &Value) -> bool {
        let secret = |name: &str| self.get(Kind::SECRET, name)?.body::<Secret>();
        let (workload, ordinal) = (pod.rsplit_once('-').unwrap().0, ordinal(pod).unwrap());
        let holders = [format!("{pod}-config"), format!("{workload}-auth-{ordinal}"), pod.into()];
        let (Some(config), Some(state)) = (holders.iter().find_map(|name| secret(name)), secret(pod)) else {
            return false;
        };
        if self.get(Kind::POD, pod).is_none() {
            let main = &template["spec"]["containers"][0];
            let status = json!({
                "phase": "Running", "podIPs": [{ "ip": format!("10.244.0.{ordinal}") }],
                "conditions": [{ "type": "Ready", "status": "True" }],
                "containerStatuses": [{ "name": main["name"], "ready": true, "state": { "running": {} } }],
            });
            let metadata =
                json!({ "labels": template["metadata"]["labels"], "annotations": template["metadata"]["annotations"] });
            let spec = json!({ "volumes": template["spec"]["volumes"], "containers": [main] });
            self.apply(Kind::POD, pod, json!({ "metadata": metadata, "spec": spec, "status": status }));
        }
        let mut files = vec![("pod_uid", self.get(Kind::POD, pod).unwrap().meta.uid.clone())];
        let hostname = Config::stored_field(&config.data, "/Hostname").unwrap_or(pod.to_owned());
        let needs_login = state.state().device().is_none() || state.state().rejected_key.is_some();
        let key = Config::stored_key(&config.data).filter(|_| needs_login);
        let login = key.and_then(|key| self.tailnet.edit(|tailnet| tailnet.log_in(key.expose(), &hostname)));
        if let Some(device) = &login {
            files.push(("_machinekey", self.give_machine_key(&device.id)));
            files.extend([("device_id", device.id.clone()), ("device_fqdn", format!("{}.", device.name))]);
            self.apply(Kind::SECRET, pod, json!({ "data": { "reissue_authkey": null } }));
        }
        if let Some(device) = login.map(|device| device.id).or(state.state().device().map(ToString::to_string)) {
            // A proxy that was numbered learns that its device has got the name.
            if let Some(name) = self.tailnet.state().devices.get(&device).map(|device| format!("{}.", device.name))
                && name.starts_with(&format!("{hostname}."))
                && state.data.text("device_fqdn").is_some_and(|stored| stored.starts_with(&format!("{hostname}-")))
            {
                files.push(("device_fqdn", name));
            }
            let services = Config::stored_field::<Value>(&config.data, "/AdvertiseServices");
            let profile = json!({ "AdvertiseServices": services, "Config": { "NodeID": device } });
            files.extend([("_current-profile", "profile-1".into()), ("profile-1", profile.to_string())]);
        }
        let forwards =
            self.get(Kind::CONFIG_MAP, &format!("{workload}-ingress-config")).and_then(|it| it.body::<ConfigMap>());
        if let Some(configs) =
            forwards.and_then(|map| serde_json::from_slice::<Value>(map.binary_data.get(FORWARDS)?).ok())
        {
            files.push((FORWARDS, json!({ "configs": configs, "podIPv4": format!("10.244.0.{ordinal}") }).to_string()));
        }
        files.retain(|(file, content)| state.data.text(file) != Some(content));
        if !files.is_empty() {
            self.write_files(pod, &files);
        }
        !files.is_empty()
    }

    /// Gives the private half.
    pub fn give_machine_key(&self, device: &str) -> String {
        let private = format!("privkey:{}", sha256_hex(device));
        let public = machine_key(&[("_machinekey", private.as_str())].into_iter().collect()).unwrap();
        self.tailnet.edit(|tailnet| tailnet.devices.get_mut(device).unwrap().machine_key = public.to_string());
        private
    }

    /// Has a replica's device expire, and its proxy ask for a new key.
    pub fn expire(&self, replica: &str) {
        let state = self.get(Kind::SECRET, replica).unwrap().body::<Secret>().unwrap();
        self.tailnet
            .edit(|tailnet| tailnet.devices.get_mut(state.state().device().unwrap().as_str()).unwrap().expired = true);
        self.write_files(replica, &[("reissue_authkey", "")]);
    }

    pub fn write_files(&self, secret: &str, files: &[(&str, impl AsRef<[u8]>)]) {
        let files = files.iter().map(|(name, content)| (name, content));
        self.apply(Kind::SECRET, secret, ChildMeta::default().child(Kind::SECRET, secret).files(files).body);
    }
}

pub fn group(type_: &str, replicas: u32) -> Value {
    json!({ "spec": { "type": type_, "replicas": replicas } })
}

/// A Service that asks for this name, on this group or with a proxy of its own.
pub fn exposed(hostname: &str, group: Option<&str>) -> Value {
    json!({
        "metadata": { "annotations": {
            "tailscale.com/expose": "true", "tailscale.com/hostname": hostname, "tailscale.com/proxy-group": group,
        } },
        "spec": { "clusterIP": "10.96.0.9", "clusterIPs": ["10.96.0.9"], "ports": [{ "name": "http", "port": 80 }] },
    })
}

/// An Ingress that asks for this name, and whose backend is the Service `web`.
pub fn ingress(hostname: &str, group: Option<&str>) -> Value {
    let backend = json!({ "service": { "name": "web", "port": { "number": 80 } } });
    json!({
        "metadata": { "annotations": { "tailscale.com/proxy-group": group } },
        "spec": { "ingressClassName": "tailscale", "tls": [{ "hosts": [hostname] }], "defaultBackend": backend },
    })
}

pub fn egress(target: &str, group: Option<&str>) -> Value {
    json!({
        "metadata": { "annotations": { "tailscale.com/tailnet-fqdn": target, "tailscale.com/proxy-group": group } },
        "spec": { "type": "ExternalName", "externalName": "placeholder", "ports": [{ "name": "http", "port": 80 }] },
    })
}
