//! Gets changed files to a Pod at once.
//!
//! Left alone, a kubelet takes up to 90 s. It also refreshes a Pod's volumes when the Pod's annotations change, so we
//! annotate a Pod with digests of its files whenever those change.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Volume;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tailkeeper_engine::{Cached, Fact, Kind, Object, sha256_hex};
use tailkeeper_tailscale::proxy::{Config, config_secret_name};

use crate::apply::{Impact, Instances, Plan, Step, Task, effect};
use crate::base::names::STANDALONE_SERVE_FILE;
use crate::cache::{Cache, ConfigMap, Index, ObjectExt, Secret, View};
use crate::records::Record;

const ANNOTATION: &str = "tailkeeper.dev/files";

/// Annotates a Pod whose files have changed. There is one instance for each Pod that reads files of ours.
pub const TASK: Task = Task {
    title: "the files of Pod ",
    category: "PodFiles",
    instances: Instances::Named(instance_names),
    skips_suspended: false,
    plan,
};

/// Digests of what a Pod reads from its volumes.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Files {
    config: String,
    /// The auth key has a digest of its own, because a Pod need not be told that its used key was removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

/// The annotation holds the files that a Pod was last told of.
impl Record for Files {
    const KEY: &str = ANNOTATION;
}

/// The fact holds the files that a Pod had when we first saw it, so that most Pods never need the annotation.
impl Fact for Files {
    /// The Pod's UID.
    type Key = String;
}

impl Files {
    /// The files as they are now in the Pod's Secrets and ConfigMaps.
    fn of(view: &View, pod: &Object) -> Self {
        let volumes: Vec<Volume> = pod.field(&["spec", "volumes"]);
        let secrets = own_secrets(view, pod, &volumes);
        let config_maps = our_config_maps(view, &volumes);

        let mut contents: Vec<Value> = secrets.iter().map(secret_contents).collect();
        contents.extend(config_maps.iter().map(config_map_contents));
        let key = secrets.iter().find_map(|secret| Config::stored_key(&secret.data));
        Self { config: digest(&Value::Array(contents).to_string()), key: key.map(|key| digest(key.expose())) }
    }

    fn has_changed_since(&self, earlier: &Self) -> bool {
        let has_new_key = self.key.is_some() && self.key != earlier.key;
        self.config != earlier.config || has_new_key
    }
}

/// A Pod mounts the Secrets of all replicas, and reads only its own.
fn own_secrets(view: &View, pod: &Object, volumes: &[Volume]) -> Vec<Cached<Secret>> {
    let mut secrets = Vec::new();
    for name in [pod.meta.name.to_string(), config_secret_name(&pod.meta.name)] {
        let mut mounted = volumes.iter().filter_map(|volume| volume.secret.as_ref());
        if mounted.any(|source| source.secret_name.as_ref() == Some(&name))
            && let Some(secret) = view.local::<Secret>(&name)
        {
            secrets.push(secret);
        }
    }
    secrets
}

fn our_config_maps(view: &View, volumes: &[Volume]) -> Vec<Cached<ConfigMap>> {
    let mut config_maps = Vec::new();
    for volume in volumes {
        if let Some(source) = &volume.config_map
            && let Some(config_map) = view.local::<ConfigMap>(&source.name)
            && config_map.object.owner().is_some()
        {
            config_maps.push(config_map);
        }
    }
    config_maps
}

fn secret_contents(secret: &Cached<Secret>) -> Value {
    json!([Config::stored_without_key(&secret.data), secret.data.text(STANDALONE_SERVE_FILE)])
}

fn config_map_contents(config_map: &Cached<ConfigMap>) -> Value {
    let binary_data = &config_map.binary_data;
    let binary_files: Vec<_> = binary_data.keys().map(|file| (file, binary_data.text(file))).collect();
    json!([config_map.data, binary_files])
}

fn digest(text: &str) -> String {
    sha256_hex(text)[..16].into()
}

fn reads_our_files(pod: &Object) -> bool {
    pod.indexes().any(|index| matches!(index, Index::FileReaders))
}

fn instance_names(object: &Object) -> Vec<&str> {
    if reads_our_files(object) { vec![object.meta.name.as_str()] } else { Vec::new() }
}

/// Notes which files the running Pods have.
///
/// Call it before the first write as leader, or the Pods would seem to have what that write changes already.
pub fn record_initial_files(cache: &Cache) {
    let readers = cache.read(|view| {
        let pods = view.members(&Index::FileReaders);
        pods.iter().map(|pod| (pod.clone(), Files::of(view, pod))).collect::<Vec<_>>()
    });
    for (pod, files) in readers {
        cache.engine.set_fact(&TASK.on(&pod.meta.name), &pod.meta.uid, Some(files));
    }
}

fn plan(view: &View, name: &str) -> Option<Plan> {
    let pod = view.spec_of(Kind::POD, &view.local_name(name))?;
    if !reads_our_files(pod) || pod.meta.is_deleting() {
        return None;
    }
    // The debounce also lets the kubelet learn of the new files before it is asked for them.
    // A Pod's volumes never change, so its UID stands for them.
    let files = view.batched(|| view.memo(pod.meta.uid.clone(), |_| Files::of(view, pod)));

    let Some(delivered) = delivered_files(view, pod) else {
        return Some(Plan::of([note_initial_files(name, pod.meta.uid.clone(), Files::clone(&files))]));
    };
    if !files.has_changed_since(&delivered) {
        return Some(Plan::default());
    }
    let annotations = json!({ ANNOTATION: json!(files).to_string() });
    Some(Plan::of([Step::Annotate(pod.clone(), annotations)]))
}

/// The files that a Pod was last told of, or else those that it had when we first saw it.
fn delivered_files(view: &View, pod: &Object) -> Option<Arc<Files>> {
    match Files::in_annotation(&pod.meta) {
        Some(annotated) => Some(Arc::new(annotated)),
        None => view.unwatched(|| view.fact::<Files>(&pod.meta.uid)),
    }
}

fn note_initial_files(name: &str, uid: String, files: Files) -> Step {
    let description = format!("note which files Pod {name} starts with");
    effect(Impact::ReadInClusterOnly, description, async move |pass| {
        pass.set_fact(&uid, files);
        Ok(())
    })
}
