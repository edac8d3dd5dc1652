//! What a Recorder wants.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use tailkeeper_api::Recorder;
use tailkeeper_engine::{Cached, Child, ChildMeta, Kind, Meta, Name};
use tailkeeper_tailscale::proxy::Config;

use super::key_secret::key_secret_name;
use super::storage::Storage;
use super::{addresses, image, template};
use crate::base::labels::{self, FINALIZER};
use crate::base::{Problem, Subject, count, replica_name};
use crate::cache::{Body, ObjectExt, View};
use crate::converge::unknown_children::Endings;
use crate::converge::{DesiredState, Parent};
use crate::policy::admit;
use crate::records::devices;
use crate::replica::{DesiredReplica, DesiredReplicas};
use crate::tailnet::Access;
use crate::workload::{self, Inputs, rbac};

const LABELS: [(&str, &str); 2] =
    [("app.kubernetes.io/name", "recorder"), ("app.kubernetes.io/managed-by", "tailscale-operator")];
const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Its children have labels of their own, and none of those that other children have.
pub fn parent_of(child: &Meta) -> Option<Subject> {
    let has_our_labels = LABELS.iter().all(|(key, value)| child.label(key) == Some(value));
    if labels::is_managed(child) || !has_our_labels {
        return None;
    }
    Some(Subject::Parent(Recorder::KIND, Name::global(child.label(INSTANCE_LABEL)?)))
}

/// Fails with the first thing that keeps the Recorder from being provisioned.
pub fn resolve(view: &View, recorder: &Cached<Recorder>) -> Result<Access, Problem> {
    let access = Access::to(view, &devices::tailnet_of(&recorder.object))?;
    admit(view, &recorder.object)?;
    Ok(access)
}

impl Parent for Recorder {
    const CHILD_ENDINGS: Endings = &[(Kind::SECRET, &["-auth-N"])];

    fn desired_state(view: &View, recorder: &Cached<Self>) -> Result<DesiredState, Problem> {
        let access = resolve(view, recorder)?;
        let name = recorder.name();
        let labels = labels::from([LABELS[0], LABELS[1], (INSTANCE_LABEL, name)]);
        let child_meta = ChildMeta::owned_by(&recorder.object, labels);
        let replica = |ordinal| DesiredReplica {
            name: replica_name(name, ordinal),
            state_secret: Some(child_meta.child(Kind::SECRET, replica_name(name, ordinal))),
            key_secret: child_meta.child(Kind::SECRET, key_secret_name(name, ordinal)),
            config: Config::KeyOnly,
        };
        let replicas = (0..count(recorder.replicas())).map(replica).collect();

        let mut children = permissions(view, recorder, &child_meta);
        let storage = Storage::of(view, recorder);
        let mut workload = template::workload(view, recorder, &child_meta, &access.login_url, storage);
        let named = image::choose(view, &mut workload);
        if let Some(storage) = storage {
            children.push(storage.add_to(workload.stateful_set(&child_meta)));
        }
        let template_inputs = Inputs::default()
            .with("spec", recorder.object.json()["spec"].take())
            .with_image(view.settings.recorder_image.as_deref().unwrap_or_default())
            .with_named_image(named.as_deref())
            .with("loginUrl", &access.login_url)
            .pinned(storage == Some(Storage::Volatile))
            .refreshed_by(image::FOLLOW_DEFAULT);
        let desired = DesiredReplicas { access, tags: recorder.tags(), replicas };
        let mut extra = addresses::plan(view, &desired);
        extra.add(storage.and_then(|storage| storage.warning(view, recorder)));
        Ok(DesiredState { finalizers: vec![FINALIZER], children, template_inputs, replicas: Some(desired), extra })
    }
}

fn permissions(view: &View, recorder: &Cached<Recorder>, child_meta: &ChildMeta) -> Vec<Child> {
    let name = recorder.name();
    let account = recorder.service_account_name();
    let ordinals = workload::account::active_ordinals(view, &recorder.object.subject(), count(recorder.replicas()));
    let mut secrets = Vec::new();
    for ordinal in ordinals {
        secrets.extend([replica_name(name, ordinal), key_secret_name(name, ordinal)]);
    }
    let mut rules = Vec::new();
    rules.extend(rbac::secrets_rule(&secrets, &["get", "patch", "update"]));
    rules.push(rbac::rule("events", &["get", "create", "patch"]));
    let [role, binding] = rbac::grant(view, child_meta, name, account, rules);

    let annotations = recorder.pod().and_then(|pod| Some(pod.service_account.as_ref()?.annotations.clone()));
    let metadata = ObjectMeta { annotations, ..Default::default() };
    vec![child_meta.child(Kind::SERVICE_ACCOUNT, account).metadata(metadata), role, binding]
}
