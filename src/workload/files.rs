//! Gets changed files to a Pod at once.
//!
//! Left alone, a kubelet takes up to 90 s. It also refreshes a Pod's volumes when the Pod's annotations change.

use k8s_openapi::api::core::v1::Volume;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::{Cached, Fact, Kind, Object, sha256_hex};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use crate::apply::{Impact, Instances, Plan, Step, Task, effect};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::cache::{Cache, ConfigMap, Index, ObjectExt, Secret, View};

const ANNOTATION: &str = "tailkeeper.dev/files";

pub const TASK: Task = Task {
    title: "the files of Pod ",
    category: "PodFiles",
    instances: Instances::Named(|pod| Vec::from_iter(is_reader(pod).then_some(&*pod.meta.name))),
    skips_suspended: false,
    plan,
};

/// Digests of what a Pod reads from its volumes.
#[derive(PartialEq, Serialize, Deserialize)]
struct Files {
    config: String,
    /// Apart, because a Pod need not hear that its spent key was dropped.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

/// As a fact, they are those that a Pod had when we first saw it. That spares most Pods the annotation.
impl Fact for Files {
    /// The Pod's UID.
    type Key = String;
}

impl Files {
    fn of(view: &View, pod: &Object) -> Self {
        let volumes: Vec<Volume> = pod.field(&["spec", "volumes"]);
        // A Pod mounts the Secrets of all replicas, and reads only its own.
        let own = [pod.meta.name.to_string(), config_secret_name(&pod.meta.name)];
        let is_mounted = |name: &&String| {
            volumes.iter().any(|it| it.secret.as_ref().and_then(|it| it.secret_name.as_ref()) == Some(name))
        };
        let secrets = Vec::from_iter(own.iter().filter(is_mounted).filter_map(|name| view.local::<Secret>(name)));
        let maps = volumes.iter().filter_map(|it| view.local::<ConfigMap>(&it.config_map.as_ref()?.name));

        let of_secret =
            |it: &Cached<Secret>| json!([Config::stored_without_key(&it.data), it.data.text(STANDALONE_SERVE_FILE)]);
        let of_map = |it: Cached<ConfigMap>| {
            json!([it.data, Vec::from_iter(it.binary_data.keys().map(|file| (file, it.binary_data.text(file))))])
        };
        let contents = secrets.iter().map(of_secret).chain(maps.filter(|it| it.object.owner().is_some()).map(of_map));
        let key = secrets.iter().find_map(|secret| Config::stored_key(&secret.data));
        Self { config: digest(&Value::from_iter(contents).to_string()), key: key.map(|key| digest(key.expose())) }
    }

    fn is_news_after(&self, earlier: &Self) -> bool {
        self.config != earlier.config || (self.key.is_some() && self.key != earlier.key)
    }
}

fn digest(text: &str) -> String {
    sha256_hex(text)[..16].into()
}

fn is_reader(pod: &Object) -> bool {
    pod.indexes().any(|index| matches!(index, Index::FileReaders))
}

/// Notes what the running Pods have. It must come before the first write of a term, or that would pass for old.
pub fn record_initial_files(cache: &Cache) {
    let of = |view: &View, pod: &Object| (TASK.on(&pod.meta.name), pod.meta.uid.clone(), Files::of(view, pod));
    let all = cache.read(|view| Vec::from_iter(view.members(&Index::FileReaders).iter().map(|pod| of(view, pod))));
    all.into_iter().for_each(|(subject, uid, files)| cache.engine.set_fact(&subject, &uid, Some(files)));
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let pod = view.spec_of(Kind::POD, &view.local_name(name)).filter(|it| is_reader(it) && !it.meta.is_deleting())?;
    // The pause also lets the kubelet learn of the new files before it is asked for them.
    let (files, uid) = (view.batched(|| Files::of(view, pod)), pod.meta.uid.clone());
    let annotated = pod.meta.annotation(ANNOTATION).and_then(|json| serde_json::from_str::<Files>(json).ok());
    let Some(earlier) = annotated.map(Into::into).or_else(|| view.unwatched(|| view.fact::<Files>(&uid))) else {
        let description = format!("note which files Pod {name} starts with");
        return Some(Plan::of([effect(Impact::ReadInClusterOnly, description, async move |pass| {
            pass.set_fact(&uid, files);
            Ok(())
        })]));
    };
    let annotate = || Step::Annotate(pod.clone(), json!({ ANNOTATION: json!(files).to_string() }));
    Some(Plan::of(files.is_news_after(&earlier).then(annotate)))
}
