//! The life of a replica of any kind: its Secrets, its auth key and its device.

mod devices;
mod key;
mod mint;
mod retire;
pub mod stray;

use std::sync::Arc;

use serde_json::Value;

pub(super) use mint::Mint;
pub(super) use retire::Retained;

use super::plan::{Expected, check_ownership};
use super::{Child, Plan, Step};
use crate::cache::{Cached, Index, Object, Pod, Secret, View};
use crate::cluster::Kind;
use crate::problem::Problem;
use crate::proxy::Config;
use crate::tailnets::Access;
use crate::work::Subject;
use devices::Books;
use key::{Action, Situation};
use mint::IssueKey;

/// The replicas that a parent wants.
pub struct Fleet {
    pub access: Access,
    pub tags: Vec<String>,
    pub replicas: Vec<Replica>,
}

pub struct Replica {
    /// The name of the Pod, and of the Secret that it keeps its state in.
    pub name: String,
    /// `None` where the key's Secret holds the state too. Give it metadata only: the data is the proxy's.
    pub state_secret: Option<Child>,
    /// The Secret that `config` and the auth key are added to.
    pub key_secret: Child,
    pub config: Config,
}

impl Fleet {
    pub(super) fn secrets(&self) -> impl Iterator<Item = &Child> {
        self.replicas.iter().flat_map(|replica| replica.state_secret.iter().chain([&replica.key_secret]))
    }
}

/// The ordinal that a replica's name ends in.
pub fn ordinal(name: &str) -> Option<u32> {
    name.rsplit_once('-')?.1.parse().ok()
}

/// The ordinals that need access to their Secrets: those wanted, and those whose Pods are still shutting down.
pub fn active_ordinals(view: &View, parent: &Subject, replicas: u32) -> Vec<u32> {
    let pods = view.members(&Index::Pods(parent.clone())).iter();
    let leaving = pods.filter_map(|pod| ordinal(&pod.meta.name)).filter(|ordinal| *ordinal >= replicas);
    (0..replicas).chain(leaving.collect::<std::collections::BTreeSet<_>>()).collect()
}

/// What the replicas of one parent need.
pub(super) struct Roll {
    /// What must be in place before the workload is written.
    pub provisions: Vec<Step>,
    /// What may fail without holding up anything else.
    pub upkeep: Plan,
    /// The new value of the parent's ledger annotation.
    pub ledger_update: Option<Value>,
    pub retained: Retained,
}

impl Roll {
    /// `surplus` are the parent's children that it no longer wants.
    pub fn call(
        view: &View,
        parent: &Arc<Object>,
        fleet: Option<&Fleet>,
        surplus: &[&Arc<Object>],
    ) -> Result<Self, Problem> {
        let mut books = Books::open(view, parent);
        let (mut provisions, mut upkeep) = (Vec::new(), Plan::default());
        if let Some(fleet) = fleet {
            for replica in &fleet.replicas {
                tend(view, parent, fleet, replica, &mut books, &mut provisions, &mut upkeep)?;
            }
            upkeep.add(books.misplacement());
        }
        let retained = retire::plan(view, parent, fleet, surplus, &mut books, &mut upkeep);
        Ok(Self { provisions, upkeep, ledger_update: books.close()?, retained })
    }
}

fn tend(
    view: &View,
    parent: &Arc<Object>,
    fleet: &Fleet,
    replica: &Replica,
    books: &mut Books,
    provisions: &mut Vec<Step>,
    upkeep: &mut Plan,
) -> Result<(), Problem> {
    let subject = parent.subject();
    if let Some(state_secret) = &replica.state_secret {
        provisions.extend(Step::apply(view, &subject, state_secret.clone())?);
    }
    let name = view.local_name(&replica.key_secret.name);
    let live = view.object(Kind::Secret, &name);
    live.map_or(Ok(()), |live| check_ownership(&subject, &replica.key_secret, live))?;
    if live.is_some_and(|live| live.meta.is_deleting()) {
        return Ok(());
    }

    let state = view.local::<Secret>(&replica.name).map(|secret| secret.state().clone()).unwrap_or_default();
    let has_started = view.local::<Pod>(&replica.name).is_some_and(|pod| match parent.kind {
        // These never write their Pod's UID, so a login is the only sign.
        Kind::PeerRelay | Kind::Recorder => pod.is_running() && state.device().is_some(),
        _ => state.is_from(&pod.meta().uid),
    });
    let stored = live.and_then(Cached::<Secret>::of);
    let situation = Situation::new(stored.as_ref(), state, has_started, &replica.config);
    upkeep.add(books.enter(fleet, &replica.name, &situation).unwrap_or_default());

    // With a key at hand, the next Pod would log in while the old device still has the name, and become `name-1`.
    let has_lost_state = replica.state_secret.is_none() && live.is_none() && books.device(&replica.name).is_some();
    match if has_lost_state { Action::Retain } else { situation.action() } {
        action @ (Action::Create | Action::Reissue) => {
            let issue = Step::effect(IssueKey {
                subject,
                access: fleet.access.clone(),
                tags: fleet.tags.clone(),
                replica: replica.name.clone(),
                secret: replica.key_secret.clone(),
                config: replica.config.clone(),
                name,
                stored,
                device: situation.state.device().or(books.device(&replica.name)).cloned(),
                is_reissue: action == Action::Reissue,
                burst: fleet.replicas.len(),
            });
            // Without its first key a replica's Secret is missing, and then no Pod of the workload can start.
            if action == Action::Create {
                provisions.push(issue);
            } else {
                let orphan = situation.key.as_ref().and_then(|_| delete_orphan(view, fleet, replica));
                upkeep.add(orphan.into_iter().flatten().chain([issue]));
            }
        }
        action @ (Action::Retain | Action::Drop) => {
            let is_kept = action == Action::Retain || matches!(replica.config, Config::KeyOnly);
            let key = situation.key.as_ref().filter(|_| is_kept);
            let mut secret =
                replica.key_secret.clone().files(replica.config.files(key, stored.as_ref().map(|s| &s.data)));
            secret = key::with_record(secret, situation.record.as_ref().filter(|_| action == Action::Retain));
            provisions.extend(Step::converge(name, secret, live));
            if action == Action::Drop {
                upkeep.add(situation.spare_key().map(|id| devices::revoke_key(&fleet.access, id)));
            }
        }
    }
    Ok(())
}

/// A later login may have the same machine key, so both Secrets must still be as they were read.
fn delete_orphan(view: &View, fleet: &Fleet, replica: &Replica) -> Option<[Step; 3]> {
    let (key, state) = (view.local::<Secret>(&replica.key_secret.name)?, view.local::<Secret>(&replica.name)?);
    let deletion = devices::delete_unrecorded(&fleet.access, &state)?;
    let confirm = |Cached { object, .. }: Cached<Secret>| Step::Confirm {
        kind: Kind::Secret,
        name: object.name(),
        expected: Expected::Unchanged(object),
    };
    Some([confirm(key), confirm(state), deletion])
}
