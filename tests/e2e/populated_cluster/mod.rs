//! A cluster full of live objects under either operator. The default tests and the comparison share it.

mod footprint;
mod handover;
mod race;

use std::{path::Path, time::Duration};

use serde_json::{Value, json};
use tailkeeper_sandbox::{
    Family, NAMESPACE, ObjectExt, Operator, OperatorSpec, SandboxBuilder, Tailnet, TailnetState, parse_yaml,
};

use crate::harness::{World, dedicated_with};

pub use footprint::Footprint;
pub use handover::{Handover, Takeover};

/// Our footprint for [`Scenario::variations`], as last found equal to the official operator's.
pub const SNAPSHOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/populated_cluster/variations.snapshot");
/// Kinds that the official operator wants ready before anything refers to them.
const FIRST: [&str; 4] = ["Namespace", "Secret", "Tailnet", "ProxyClass"];
/// The official operator shows no queue, and follows some passes with another after five seconds.
const OFFICIAL_LULL: Duration = Duration::from_secs(7);
/// To lose this many in a row is no longer chance.
const RACES: usize = 4;
const OWN_NAMESPACE_VARIABLE: &str = "TAILKEEPER_OWN_NAMESPACE";

/// Objects, and the operator's settings for them.
pub struct Scenario {
    pub name: &'static str,
    objects: Vec<Value>,
    settings: &'static [(&'static str, &'static str)],
}

impl Scenario {
    /// Every manifest of `examples/`, under the default settings.
    pub fn examples() -> Self {
        let folder = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples")).unwrap();
        let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        files.sort();
        Self { name: "examples", objects: files.iter().flat_map(read).collect(), settings: &[] }
    }

    /// Every kind with every field of a ProxyClass, under every setting that reaches a Pod template.
    pub fn variations() -> Self {
        let settings = &[
            ("PROXY_IMAGE", "registry.example.com/tailscale:v1.104.0"),
            ("K8S_PROXY_IMAGE", "registry.example.com/k8s-proxy:v1.104.0"),
            ("PROXY_TAGS", "tag:k8s,tag:cluster"),
            ("PROXY_PRIORITY_CLASS_NAME", "system-node-critical"),
            ("OPERATOR_SHARED_ACME_ACCOUNT_KEY", "true"),
        ];
        Self { name: "variations", objects: read(Path::new(SNAPSHOT).with_extension("yaml")), settings }
    }

    /// Every kind with few replicas, under the default settings, as the upgrade test's fixtures are recorded.
    pub fn upgrade() -> Self {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/upgrade/objects.yaml");
        Self { name: "upgrade", objects: read(file), settings: &[] }
    }

    /// The same, with the operator in a namespace of its own.
    pub fn upgrade_hardened() -> Self {
        let settings = &[("TAILKEEPER_HARDENED", "true"), (OWN_NAMESPACE_VARIABLE, "tailscale-operator")];
        Self { settings, ..Self::upgrade() }
    }

    /// Where the operator runs and reads credentials.
    pub fn own_namespace(&self) -> &'static str {
        let setting = self.settings.iter().find(|(name, _)| *name == OWN_NAMESPACE_VARIABLE);
        setting.map_or(NAMESPACE, |(_, namespace)| namespace)
    }

    /// Moves the installation to that namespace, if it is not the proxies'.
    pub fn install(&self, w: &World) {
        if self.own_namespace() == NAMESPACE {
            return;
        }
        let values = "proxyConfig.hardened=true,installCRDs=false";
        let rendered = w.helm(&["template", "tailkeeper", "deploy/chart", "-n", NAMESPACE, "--set", values]).success();
        w.delete_and_wait("Deployment", "tailkeeper");
        for object in parse_yaml(&rendered).unwrap() {
            w.apply_json(&object);
        }
    }

    pub fn configure(&self, spec: OperatorSpec) -> OperatorSpec {
        let spec = match self.own_namespace() {
            NAMESPACE => spec,
            own => spec.service_account(&format!("{own}/tailkeeper")),
        };
        self.settings.iter().fold(spec, |spec, (name, value)| spec.env(name, value))
    }

    /// Adds to `builder` what the objects need of a cluster.
    pub fn world(builder: SandboxBuilder) -> World {
        dedicated_with(builder.family(Family::DualStack).with_service_monitors())
    }
}

pub struct PopulatedCluster<'a> {
    pub w: &'a World,
    pub scenario: &'a Scenario,
    /// Where every Tailnet resource points.
    second: Tailnet,
    /// The kind and name of each object that was applied.
    pub applied: Vec<(String, String)>,
}

impl<'a> PopulatedCluster<'a> {
    /// The tailnets and the Node that a scenario needs, and none of its objects.
    pub fn empty(w: &'a World, scenario: &'a Scenario) -> Self {
        let second = w.must("start a tailnet", Tailnet::start("second.ts.net"));
        // Both tailnets count their addresses from the same start, and an address must stand for one device.
        second.edit(|tailnet| {
            (0..500).for_each(|number| drop(tailnet.add_device(&format!("spacer-{number}"), &[])));
            tailnet.devices.clear();
        });
        w.must("add a Node", w.kubelet().add_node("edge", &json!({"edge": "yes"}), &["203.0.113.7"]));
        Self { w, scenario, second, applied: Vec::new() }
    }

    /// Applies the scenario under the running operator.
    pub fn begin(w: &'a World, scenario: &'a Scenario) -> Self {
        let mut cluster = Self::empty(w, scenario);
        let (first, rest): (Vec<_>, Vec<_>) =
            scenario.objects.iter().partition(|object| FIRST.contains(&object["kind"].text()));
        first.into_iter().for_each(|object| cluster.apply(object.clone()));
        cluster.wait_until_working();
        rest.into_iter().for_each(|object| cluster.apply(object.clone()));
        cluster
    }

    /// Applies the scenario under the running operator, and waits until all of it works.
    pub fn build(w: &'a World, scenario: &'a Scenario, operator: &Operator) -> Self {
        let cluster = Self::begin(w, scenario);
        if operator.is_official() {
            cluster.settle();
            // It sometimes misses the last event about an egress Service, and then never looks again.
            if !cluster.objects().iter().all(works) {
                w.must("restart the official operator", operator.restart());
            }
        }
        cluster.wait_until_working();
        cluster.settle();
        cluster
    }

    /// Also stands in for what the manifest takes for granted: credentials, tailnet targets and backends.
    fn apply(&mut self, mut object: Value) {
        let (w, second) = (self.w, self.second.state());
        if object["kind"] == "Tailnet" {
            object["spec"]["loginUrl"] = self.second.url().into();
            let name = &object["spec"]["credentials"]["secretName"];
            let metadata = json!({"name": name, "namespace": self.scenario.own_namespace()});
            let login = json!({"client_id": second.client_id, "client_secret": second.client_secret});
            w.apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": login}));
        }
        let annotations = &object["metadata"]["annotations"];
        if let Some((target, _)) = annotations["tailscale.com/tailnet-fqdn"].text().split_once('.') {
            w.tailnet().add_device(target);
        }
        add_target_of(w, &object);
        let stored = w.apply_json(&object);
        if annotations["tailscale.com/proxy-group"].is_string() && object["spec"]["selector"].is_object() {
            let metadata =
                json!({"name": stored.name(), "namespace": stored.namespace(), "labels": object["spec"]["selector"]});
            let spec = json!({"containers": [{"name": "app", "image": "app"}]});
            w.apply_json(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        }
        self.applied.push((stored["kind"].text().to_owned(), stored.key()));
    }

    pub fn wait_until_working(&self) {
        for (kind, name) in &self.applied {
            self.w.wait(kind, name, works);
        }
        let is_up = |set: &Value| set["status"]["readyReplicas"].as_u64().unwrap_or(0) == set["spec"]["replicas"];
        self.w.wait_list("StatefulSet", "", |sets| sets.iter().all(is_up));
    }

    /// Waits until the running operator is at rest.
    pub fn settle(&self) {
        if self.official_runs() {
            self.settle_official();
        }
        self.w.settle("");
    }

    /// Wakes it for the Services on which it lost [its race](race). It must then make them work by itself.
    fn settle_official(&self) {
        for _ in 0..RACES {
            let lull =
                self.w.traffic().wait_for_lull(OFFICIAL_LULL, |call| call.is_change() && call.resource != "events");
            self.w.must("wait for the official operator to stop writing", lull);
            let lost: Vec<_> = self.objects().into_iter().filter(race::is_lost).collect();
            if lost.is_empty() {
                return;
            }
            lost.iter().for_each(|service| race::nudge(self.w, service));
        }
        panic!("the official operator keeps losing its race{}", self.w.diagnostics());
    }

    fn official_runs(&self) -> bool {
        self.w.operators().iter().any(|operator| operator.is_official() && operator.exit_status().is_none())
    }

    pub fn tailnets(&self) -> [&Tailnet; 2] {
        [self.w.tailnet(), &self.second]
    }

    /// The applied objects as they are now.
    pub fn objects(&self) -> Vec<Value> {
        self.applied.iter().map(|(kind, name)| self.w.get(kind, name)).collect()
    }

    /// Deletes what was applied, dependants first, and waits until the operator has cleared the tailnets of it.
    pub fn demolish(&self) {
        for kinds in [&["Ingress", "Service"][..], &["ProxyGroup", "Connector", "PeerRelay", "Recorder", "DNSConfig"]] {
            let objects = || self.applied.iter().filter(|(kind, _)| kinds.contains(&kind.as_str()));
            objects().for_each(|(kind, name)| self.w.delete(kind, name));
            objects().for_each(|(kind, name)| self.w.wait_gone(kind, name));
        }
        self.w.wait_list("StatefulSet", "", <[Value]>::is_empty);
        for tailnet in self.tailnets() {
            let is_clear =
                |now: &TailnetState| now.services.is_empty() && now.devices.values().all(|it| it.tags.is_empty());
            self.w.must("wait for an empty tailnet", tailnet.wait(is_clear));
        }
    }
}

/// Puts a device at the address of an egress Service, so that a poll finds it.
pub fn add_target_of(w: &World, object: &Value) {
    if let Some(address) = object["metadata"]["annotations"]["tailscale.com/tailnet-ip"].as_str() {
        w.add_target(address);
    }
}

fn read(file: impl AsRef<Path>) -> Vec<Value> {
    parse_yaml(&std::fs::read_to_string(file).unwrap()).unwrap()
}

/// Whether the status says so, for an object that gets one.
fn works(object: &Value) -> bool {
    let (spec, status) = (&object["spec"], &object["status"]);
    let conditions = status["conditions"].items();
    let all_hold = !conditions.is_empty() && conditions.iter().all(|condition| condition["status"] == "True");
    let is_published = !status["loadBalancer"]["ingress"].items().is_empty();
    let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
    match object["kind"].text() {
        "Ingress" => is_published,
        "Service" if spec["loadBalancerClass"] == "tailscale" => is_published && all_hold,
        "Service" => all_hold || !annotations.into_iter().any(|(key, _)| key.starts_with("tailscale.com/")),
        "ProxyGroup" if spec["type"] == "kube-apiserver" => all_hold && status["url"].is_string(),
        "ProxyGroupPolicy" => true,
        _ => all_hold || !object["apiVersion"].text().starts_with("tailscale.com/"),
    }
}
