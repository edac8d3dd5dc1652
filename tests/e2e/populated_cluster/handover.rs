//! What must not change when one operator follows another.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, ObjectExt, Operator, Verb};

use super::PopulatedCluster;
use crate::harness::{BINARY, World, operator, run};

/// A populated cluster as the outgoing operator left it.
pub struct Handover<'a> {
    cluster: &'a PopulatedCluster<'a>,
    workloads: BTreeMap<String, Value>,
    tailnet_marks: [usize; 2],
    mark: usize,
}

impl<'a> Handover<'a> {
    pub fn begin(cluster: &'a PopulatedCluster) -> Self {
        let tailnet_marks = cluster.tailnets().map(|tailnet| tailnet.traffic().mark());
        Self { cluster, workloads: workloads(cluster.w), tailnet_marks, mark: cluster.w.traffic().mark() }
    }

    /// Waits for the incoming operator to come to rest. Asserts that no Pod restarted, no Pod template changed, and
    /// nothing was written to a tailnet: no key, device or Tailscale Service. Gives the number of Pods.
    #[track_caller]
    pub fn assert_seamless(&self) -> usize {
        let w = self.cluster.w;
        self.cluster.settle();
        self.cluster.wait_until_working();
        let now = workloads(w);
        let names = BTreeSet::from_iter(self.workloads.keys().chain(now.keys()));
        let changed: Vec<_> = names.into_iter().filter(|name| self.workloads.get(*name) != now.get(*name)).collect();
        assert!(changed.is_empty(), "changed or restarted: {changed:#?}{}", w.diagnostics());
        for (tailnet, mark) in self.cluster.tailnets().into_iter().zip(self.tailnet_marks) {
            let writes: Vec<_> = tailnet.traffic().changes_since(mark).iter().map(Call::to_string).collect();
            assert!(writes.is_empty(), "written to a tailnet: {writes:#?}");
        }
        now.keys().filter(|name| name.starts_with("Pod ")).count()
    }

    /// The path of each object that the incoming operator has written, but for Events and its webhook's certificate.
    fn written(&self) -> BTreeSet<String> {
        let mut calls = self.cluster.w.traffic().changes_since(self.mark);
        calls.retain(|call| call.resource != "events" && call.status.is_some_and(|code| code < 300));
        calls.retain(|call| !call.resource.ends_with("webhookconfigurations") && call.name != "tailkeeper-ca");
        let path = |call: &Call| {
            let path = call.uri.split('?').next().unwrap_or_default().trim_end_matches("/status");
            if call.verb == Verb::Create { format!("{path}/{}", call.name) } else { path.to_owned() }
        };
        calls.iter().map(path).collect()
    }
}

/// tailkeeper, running on what another operator left.
pub struct Takeover {
    pub operator: Arc<Operator>,
    /// What `plan -o json` printed beforehand.
    pub plan: Value,
    pub pods: usize,
    pub objects_written: usize,
}

impl PopulatedCluster<'_> {
    /// Starts tailkeeper. Asserts that this is seamless, and that it writes to exactly the objects that `plan` named.
    pub fn take_over(&self) -> Takeover {
        let (w, handover) = (self.w, Handover::begin(self));
        let plan = self.plan(BINARY);
        let operator = w.add_operator(&self.scenario.configure(operator()));
        w.wait_list("ValidatingAdmissionPolicy", "", |all| all.iter().all(|it| it.name() == "tailkeeper-proxy-state"));
        self.settle();
        for harm in ["restarts", "refused", "blocked", "unsupported"] {
            assert_eq!(plan[harm], json!([]), "{harm} in {plan:#}");
        }
        let notes = plan["notes"].items();
        assert!(notes.len() == 1 && notes[0].to_string().contains("OAuth client"), "{plan:#}");
        let pods = handover.assert_seamless();
        w.must("check the proxies' rights", w.cluster().check_confinement());

        let path = |kind: &str, name: &str| w.must("find a kind", w.cluster().path(kind, name));
        let write = |it: &Value| path(it["kind"].text(), &format!("{}/{}", it["namespace"].text(), it["name"].text()));
        let deletion = |call: &Value| match call.text().split(' ').collect::<Vec<_>>()[..] {
            ["delete", kind, name] if kind.starts_with("ValidatingAdmissionPolicy") => path(kind, name),
            _ => panic!("plan foretold a change to a tailnet: {call}"),
        };
        let foretold = plan["writes"].items().iter().map(write).chain(plan["calls"].items().iter().map(deletion));
        let foretold = foretold.filter(|path| !path.ends_with("/tailkeeper-ca"));
        let (foretold, written) = (BTreeSet::from_iter(foretold), handover.written());
        let (needless, missed) = (Vec::from_iter(&foretold - &written), Vec::from_iter(&written - &foretold));
        assert!(
            needless.is_empty() && missed.is_empty(),
            "plan invented {needless:#?} and missed {missed:#?}: {plan:#}"
        );
        let again = self.plan(BINARY);
        assert!(again["writes"] == json!([]) && again["calls"] == json!([]), "plan has more to do: {again:#}");
        Takeover { operator, plan, pods, objects_written: written.len() }
    }

    /// What `plan -o json` of this binary prints.
    pub fn plan(&self, binary: impl AsRef<Path>) -> Value {
        let (w, tailnet) = (self.w, self.w.tailnet().state());
        let mut command = w.command(binary);
        command.args(["plan", "-o", "json", "--proxy-firewall-mode", "auto", "--login-server", w.tailnet().url()]);
        for (variable, content) in
            [("CLIENT_ID_FILE", tailnet.client_id), ("CLIENT_SECRET_FILE", tailnet.client_secret)]
        {
            command.env(variable, w.must("write a credential", w.write_file(variable, content)));
        }
        let output = run(command.envs(self.scenario.settings.iter().copied()));
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("plan failed: {output:?}"))
    }

    /// Empties the variations' fullest ProxyClass, and waits until nothing of it is left in a StatefulSet, whoever wrote it there.
    pub fn assert_class_fields_can_go(&self) {
        let is_styled = |set: &Value| {
            let marks = ["example.com/", "\"tier\"", "\"team\"", "GREETING", "nodeSelector", "tolerations", "fsGroup"];
            let parts = json!([set["spec"], set["metadata"]["labels"], set["metadata"]["annotations"]]);
            let text = parts.to_string().replace("registry.example.com/", "");
            set["metadata"]["labels"]["app.kubernetes.io/name"] != "recorder"
                && marks.iter().any(|mark| text.contains(mark))
        };
        assert!(self.w.list("StatefulSet", "").iter().any(is_styled));
        self.w.patch("ProxyClass", "everything", json!([{"op": "replace", "path": "/spec", "value": {}}]));
        self.w.wait_list("StatefulSet", "", |sets| !sets.iter().any(is_styled));
    }
}

/// Each Pod's identity and restarts, and each workload's template, but for the operators' own.
fn workloads(w: &World) -> BTreeMap<String, Value> {
    let objects = ["Pod", "StatefulSet", "Deployment"].iter().flat_map(|kind| w.list(kind, ""));
    let entry = |object: Value| {
        let restarts = &object["status"]["containerStatuses"][0]["restartCount"];
        let facts = json!([object.uid(), object.is_terminating(), restarts, object["spec"]["template"]]);
        (format!("{} {}", object["kind"].text(), object.key()), facts)
    };
    objects
        .filter(|object| !["tailkeeper", "operator"].iter().any(|own| object.name().starts_with(own)))
        .map(entry)
        .collect()
}
