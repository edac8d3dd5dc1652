//! The Pod template of a Recorder.

use k8s_openapi::api::core::v1::{
    Container, EnvFromSource, EnvVar, KeyToPath, PodSpec, PodTemplateSpec, SecretEnvSource, SecretVolumeSource, Volume,
    VolumeMount,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_api::Recorder;
use tailkeeper_engine::{Cached, ChildMeta, Labels};

use super::key_secret::key_secret_name;
use super::storage::{RECORDINGS_VOLUME, Storage};
use crate::base::{count, replica_name};
use crate::cache::{StatefulSet, View};
use crate::workload::pod::{DownwardField, mounted, var};
use crate::workload::{Workload, class_env};

/// Its image is the one that the spec names, if any.
pub fn workload(
    view: &View,
    recorder: &Cached<Recorder>,
    child_meta: &ChildMeta,
    login_url: &str,
    storage: Option<Storage>,
) -> Workload {
    let name = recorder.name();
    let set = recorder.spec.stateful_set.clone().unwrap_or_default();
    let mut pod = set.pod.unwrap_or_default();
    let container = pod.container.unwrap_or_default();
    let (mut volumes, mounts): (Vec<_>, _) = volumes(recorder).unzip();
    if storage == Some(Storage::Claim) {
        // The StatefulSet adds it.
        volumes.retain(|volume| volume.name != RECORDINGS_VOLUME);
        // A new volume belongs to root.
        let user = container.security_context.as_ref().and_then(|context| context.run_as_user);
        let user = user.or(pod.security_context.as_ref().and_then(|context| context.run_as_user));
        if let Some(user @ 1..) = user {
            pod.security_context.get_or_insert_default().fs_group.get_or_insert(user);
        }
    }
    let credentials = recorder.s3_secret_name().map(|name| SecretEnvSource { name: name.into(), optional: None });
    let main = Container {
        name: "recorder".into(),
        command: Some(vec!["/tsrecorder".into()]),
        env: Some(env(recorder, &container, login_url)),
        env_from: credentials.map(|secret| vec![EnvFromSource { secret_ref: Some(secret), ..Default::default() }]),
        image: container.image.filter(|image| !image.is_empty()),
        image_pull_policy: container.image_pull_policy.map(|policy| policy.as_str().into()),
        resources: container.resources,
        security_context: container.security_context,
        volume_mounts: Some(mounts),
        ..Default::default()
    };
    let spec = PodSpec {
        service_account_name: Some(recorder.service_account_name().into()),
        affinity: pod.placement.affinity,
        security_context: pod.security_context,
        image_pull_secrets: Some(pod.placement.image_pull_secrets),
        node_selector: Some(pod.placement.node_selector),
        tolerations: Some(pod.placement.tolerations),
        containers: vec![main],
        volumes: Some(volumes),
        ..Default::default()
    };
    // A selector cannot change, so Pods keep the labels that it was created with.
    let selected = view.local::<StatefulSet>(name).and_then(|live| live.spec.selector.match_labels.clone());
    let mut labels: Labels = pod.labels;
    labels.extend(child_meta.labels.clone());
    labels.extend(selected.unwrap_or_default());
    let metadata = ObjectMeta {
        // These two have no effect on Pods, but a template without them is a new revision.
        name: Some(name.into()),
        namespace: Some(view.settings.namespace.clone()),
        labels: Some(labels.clone()),
        annotations: Some(pod.annotations),
        ..Default::default()
    };
    Workload {
        name: name.into(),
        replicas: count(recorder.replicas()),
        selector: labels,
        service_name: None,
        labels: set.labels,
        annotations: set.annotations,
        template: PodTemplateSpec { metadata: Some(metadata), spec: Some(spec) },
        update_strategy: None,
    }
}

fn volumes(recorder: &Cached<Recorder>) -> impl Iterator<Item = (Volume, VolumeMount)> {
    let data = (
        Volume { name: RECORDINGS_VOLUME.into(), empty_dir: Some(Default::default()), ..Default::default() },
        VolumeMount { name: RECORDINGS_VOLUME.into(), mount_path: "/data".into(), ..Default::default() },
    );
    let keys = (0..count(recorder.replicas())).map(|ordinal| {
        let secret = Some(SecretVolumeSource {
            secret_name: Some(key_secret_name(recorder.name(), ordinal)),
            items: Some(vec![KeyToPath { key: "authkey".into(), path: "authkey".into(), mode: None }]),
            ..Default::default()
        });
        let volume = Volume { name: format!("authkey-{ordinal}"), secret, ..Default::default() };
        mounted(volume, format!("/etc/tailscaled/{}", replica_name(recorder.name(), ordinal)))
    });
    [data].into_iter().chain(keys)
}

fn env(recorder: &Recorder, container: &tailkeeper_api::Container, login_url: &str) -> Vec<EnvVar> {
    let mut env = vec![
        DownwardField::Name.var(),
        DownwardField::Uid.var(),
        var("TS_AUTHKEY_FILE", "/etc/tailscaled/$(POD_NAME)/authkey"),
        var("TS_STATE", "kube:$(POD_NAME)"),
        var("TSRECORDER_HOSTNAME", "$(POD_NAME)"),
        var("TSRECORDER_LOGIN_SERVER", login_url),
    ];
    env.extend(class_env(container));
    match recorder.s3() {
        Some(s3) => env.extend([
            var("TSRECORDER_DST", format!("s3://{}", s3.endpoint.as_deref().unwrap_or_default())),
            var("TSRECORDER_BUCKET", s3.bucket.as_deref().unwrap_or_default()),
        ]),
        None => env.push(var("TSRECORDER_DST", "/data/recordings")),
    }
    if recorder.ui_enabled() {
        env.push(var("TSRECORDER_UI", "true"));
    }
    env
}
