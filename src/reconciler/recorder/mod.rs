//! Recorder: a StatefulSet of session recorders, with its Secrets and RBAC.

mod addresses;
mod image;
mod template;

use serde_json::json;
use tailkeeper_api::Recorder;

use super::replica::{self, Fleet, Replica};
use super::{Blueprint, Child, Family, Parent, count, rbac};
use crate::cache::{Cached, View};
use crate::cluster::Kind;
use crate::labels::{self, FINALIZER};
use crate::problem::Problem;
use crate::proxy::Config;
use crate::tailnets::{Access, TailnetName};
pub use addresses::Sighting;

/// Fails with the first thing that keeps the Recorder from being provisioned.
pub fn resolve(view: &View, recorder: &Cached<Recorder>) -> Result<Access, Problem> {
    let access = Access::to(view, &TailnetName::of(&recorder.object))?;
    super::admit(view, &recorder.object)?;
    Ok(access)
}

impl Parent for Recorder {
    fn blueprint(view: &View, recorder: &Cached<Self>) -> Result<Blueprint, Problem> {
        let access = resolve(view, recorder)?;
        let name = recorder.name();
        let labels = labels::from([
            ("app.kubernetes.io/name", "recorder"),
            ("app.kubernetes.io/instance", name),
            ("app.kubernetes.io/managed-by", "tailscale-operator"),
        ]);
        let family = Family::owned_by(&recorder.object, labels);
        let replica = |ordinal| Replica {
            name: replica_name(name, ordinal),
            state_secret: Some(family.child(Kind::Secret, replica_name(name, ordinal))),
            key_secret: family.child(Kind::Secret, key_secret_name(name, ordinal)),
            config: Config::KeyOnly,
        };
        let replicas = (0..count(recorder.replicas())).map(replica).collect();

        let mut children = permissions(view, recorder, &family);
        let workload = template::workload(view, recorder, &family, &access.login_url);
        children.push(image::stateful_set(view, recorder, &family, workload));
        let fleet = Fleet { access, tags: recorder.tags(), replicas };
        let extra = addresses::plan(view, &fleet);
        Ok(Blueprint { finalizers: vec![FINALIZER], children, fleet: Some(fleet), extra })
    }
}

fn permissions(view: &View, recorder: &Cached<Recorder>, family: &Family) -> Vec<Child> {
    let (name, account) = (recorder.name(), recorder.service_account_name());
    let ordinals = replica::active_ordinals(view, &recorder.object.subject(), count(recorder.replicas()));
    let secrets: Vec<_> =
        ordinals.into_iter().flat_map(|i| [replica_name(name, i), key_secret_name(name, i)]).collect();
    let secrets = rbac::secrets_rule(&secrets, &["get", "patch", "update"]);
    let rules = secrets.into_iter().chain([rbac::rule("events", &["get", "create", "patch"])]);
    let grant = rbac::grant(view, family, name, account, rules);

    let annotations = recorder.pod().and_then(|pod| Some(pod.service_account.as_ref()?.annotations.clone()));
    let metadata = json!({ "metadata": { "annotations": annotations.unwrap_or_default() } });
    [family.child(Kind::ServiceAccount, account).with(metadata)].into_iter().chain(grant).collect()
}

fn replica_name(recorder: &str, ordinal: u32) -> String {
    format!("{recorder}-{ordinal}")
}

fn key_secret_name(recorder: &str, ordinal: u32) -> String {
    format!("{recorder}-auth-{ordinal}")
}

/// The replica whose auth key is in the Secret of this name.
pub(super) fn replica_with_key_in(recorder: &str, secret: &str) -> Option<String> {
    let ordinal = replica::ordinal(secret).filter(|ordinal| key_secret_name(recorder, *ordinal) == secret)?;
    Some(replica_name(recorder, ordinal))
}
