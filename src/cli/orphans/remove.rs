//! Removes one orphan, by the reconciler's own steps.

use std::sync::Arc;
use std::time::Duration;

use tailkeeper_engine::{Check, Kind, Name};
use tailkeeper_tailscale::api::DeviceId;

use super::find::objects_of_service;
use super::orphan::{Orphan, Resource};
use crate::apply::{Confirmation, Context, Pass, Plan, Step, StepError};
use crate::base::{Problem, ServiceName, Subject, TailnetName, problem};
use crate::cache::{Index, Secret, View};
use crate::converge::leftovers;
use crate::kinds;
use crate::records::parent::ParentRecord;
use crate::replica::{self, ClaimedDevice};
use crate::tailnet::Access;
use crate::tailscale_service::release;

/// How long a proxy's removal may take, most of which is the wait for its Pods to stop.
const PROXY_REMOVAL_TIMEOUT: Duration = Duration::from_secs(180);

/// What has become of an orphan on its tailnet, once it is gone from the cluster.
pub enum Removal {
    Deleted,
    /// These devices are someone else's, or another Secret has their state too.
    DevicesSpared(Vec<DeviceId>),
    /// The Tailscale Service has another owner.
    ServiceSpared,
    /// Why the tailnet could not be asked afterwards.
    Unconfirmed(Problem),
}

impl Removal {
    pub fn describe(&self, name: &str) -> String {
        match self {
            Self::Deleted => format!("deleted {name}"),
            Self::DevicesSpared(ids) => {
                let ids: Vec<String> = ids.iter().map(DeviceId::to_string).collect();
                format!(
                    "removed {name} from the cluster; left on the tailnet, as in use or someone else's: device {}",
                    ids.join(", ")
                )
            }
            Self::Unconfirmed(problem) => {
                format!("removed {name} from the cluster; cannot tell what is left on the tailnet: {problem}")
            }
            Self::ServiceSpared => {
                format!("removed {name} from the cluster; it stays on the tailnet for its other owners")
            }
        }
    }
}

/// Deletes an orphan from the cluster, and from its tailnet all of it that is this installation's alone.
pub async fn remove_orphan(context: &Arc<Context>, orphan: &Orphan) -> Result<Removal, Problem> {
    let pass = Pass { context: context.clone(), subject: Subject::Task("the orphan ", orphan.name.as_str().into()) };
    let access = context.cache.read(|view| Access::unchecked(view, &orphan.tailnet))?;
    remove(&pass, access.clone(), orphan).await?;

    Ok(look_for_remains(context, &access, orphan).await.unwrap_or_else(Removal::Unconfirmed))
}

/// The steps pass over what they may not delete, so only the tailnet can tell what went.
async fn look_for_remains(context: &Context, access: &Access, orphan: &Orphan) -> Result<Removal, Problem> {
    if let Resource::TailscaleService { name } = &orphan.resource
        && context.clients.get(access)?.get_service(&name.to_string()).await?.is_some()
    {
        return Ok(Removal::ServiceSpared);
    }
    let mut spared = Vec::new();
    for id in &orphan.devices {
        if context.clients.get(access)?.get_device(id).await?.is_some() {
            spared.push(id.clone());
        }
    }
    Ok(if spared.is_empty() { Removal::Deleted } else { Removal::DevicesSpared(spared) })
}

async fn remove(pass: &Pass, access: Access, orphan: &Orphan) -> Result<(), Problem> {
    let context = &pass.context;
    match &orphan.resource {
        Resource::Device { secret: None } => Ok(()),
        Resource::Device { secret: Some(secret) } => {
            let steps = context.cache.read(|view| device_removal(view, &access, orphan, secret));
            take_steps(pass, steps).await
        }
        Resource::TailscaleService { name } => {
            let steps = context.cache.read(|view| service_removal(view, access, name, &orphan.tailnet));
            take_steps(pass, steps).await
        }
        Resource::Proxy { parent_kind, parent_name } => {
            let removal = remove_proxy(pass, *parent_kind, parent_name, &orphan.tailnet);
            match tokio::time::timeout(PROXY_REMOVAL_TIMEOUT, removal).await {
                Ok(result) => result,
                Err(_elapsed) => Err(problem!(Terminating, "its Pods have yet to stop")),
            }
        }
    }
}

async fn take_steps(pass: &Pass, steps: Vec<Step>) -> Result<(), Problem> {
    match pass.take_all(vec![steps]).await {
        Ok(()) => Ok(()),
        Err(StepError::Stale) => Err(problem!(Progressing, "it has changed meanwhile")),
        Err(StepError::Failed { problem, .. }) => Err(problem),
    }
}

/// Deletes a retained device, if it is still the one that was listed and may be deleted, and then its state Secret.
fn device_removal(view: &View, access: &Access, orphan: &Orphan, secret_name: &Name) -> Vec<Step> {
    let Some(secret) = view.object(Kind::SECRET, secret_name) else { return Vec::new() };
    let Some(contents) = secret.body::<Secret>() else { return Vec::new() };

    let mut steps = Vec::new();
    if let Some(device) = ClaimedDevice::in_state(&contents)
        && orphan.devices.contains(&device.id)
        && replica::may_delete(view, &orphan.tailnet, &device, &secret.meta.name)
    {
        let confirmation = Confirmation::of(Check::unchanged(secret));
        steps.push(replica::delete_device(access, device, confirmation));
    }
    steps.push(Step::Delete(secret.clone()));
    steps
}

/// Releases a Tailscale Service on its tailnet, and then deletes its objects.
fn service_removal(view: &View, access: Access, name: &ServiceName, tailnet: &TailnetName) -> Vec<Step> {
    let mut steps = vec![release::step(view, access, name, Vec::new())];
    steps.extend(objects_of_service(view, name, tailnet).into_iter().map(Step::Delete));
    steps
}

/// What comes next in the removal of a proxy.
enum ProxyRemoval {
    Continue(Vec<Vec<Step>>),
    Blocked(Problem),
    Done,
}

/// Removes the children and devices of an absent parent. That takes several plans, since the Pods must stop first.
async fn remove_proxy(pass: &Pass, kind: Kind, name: &Name, tailnet: &TailnetName) -> Result<(), Problem> {
    let record = ParentRecord { tailnet: tailnet.clone(), ..Default::default() };
    loop {
        let sequences = match pass.cache.until(|view| plan_proxy_removal(view, kind, name, &record)).await {
            ProxyRemoval::Continue(sequences) => sequences,
            ProxyRemoval::Blocked(problem) => return Err(problem),
            ProxyRemoval::Done => return Ok(()),
        };
        match pass.take_all(sequences).await {
            // After a conflict, the next round plans again.
            Ok(()) | Err(StepError::Stale) => {}
            Err(StepError::Failed { problem, .. }) => return Err(problem),
        }
    }
}

/// Returns `None` while there is nothing to do but wait for the cluster to change.
fn plan_proxy_removal(view: &View, kind: Kind, name: &Name, record: &ParentRecord) -> Option<ProxyRemoval> {
    let parent = Subject::Parent(kind, name.clone());
    if view.object(kind, name).is_some() {
        return Some(ProxyRemoval::Blocked(problem!(Progressing, "{parent} exists again")));
    }
    let descriptor = kinds::ALL.controller(kind)?.descriptor;
    let Plan { sequences, problem, .. } = leftovers::remove(view, descriptor, name, record).unwrap_or_default();
    let is_terminating = has_terminating_children_or_pods(view, &parent);

    if let Some(problem) = problem {
        return Some(ProxyRemoval::Blocked(problem));
    }
    if !sequences.is_empty() {
        return Some(ProxyRemoval::Continue(sequences));
    }
    if is_terminating { None } else { Some(ProxyRemoval::Done) }
}

fn has_terminating_children_or_pods(view: &View, parent: &Subject) -> bool {
    let children = view.members(&Index::Children(parent.clone()));
    children.iter().any(|child| child.meta.is_deleting()) || !view.members(&Index::Pods(parent.clone())).is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tailkeeper_api::Connector;
    use tailkeeper_api::annotations::DELETION_POLICY;

    use super::*;
    use crate::cache::Body;
    use crate::cli::orphans::find::find_orphans;
    use crate::tests::cluster::TestCluster;

    fn with_retained_device() -> TestCluster {
        let cluster = TestCluster::new();
        let metadata = json!({ "annotations": { DELETION_POLICY: "Retain" } });
        cluster.apply(Connector::KIND, "exit", json!({ "metadata": metadata, "spec": { "exitNode": true } }));
        cluster.settle();
        cluster.delete(Connector::KIND, "exit");
        cluster.settle();
        cluster
    }

    fn remove_the_orphan(cluster: &TestCluster) -> String {
        let context = &cluster.executor.context;
        cluster.runtime.block_on(async {
            let orphans = find_orphans(context).await;
            remove_orphan(context, &orphans.items[0]).await.unwrap().describe("it")
        })
    }

    #[test]
    fn only_a_device_that_went_is_called_deleted() {
        let cluster = with_retained_device();
        assert_eq!(remove_the_orphan(&cluster), "deleted it");
        assert!(cluster.tailnet.state().devices.is_empty());

        let cluster = with_retained_device();
        let id = cluster.tailnet.state().devices.into_keys().next().unwrap();
        cluster.tailnet.edit(|tailnet| tailnet.devices.get_mut(&id).unwrap().machine_key = format!("mkey:{:064}", 1));
        let said = remove_the_orphan(&cluster);
        assert!(said.contains("left on the tailnet") && said.ends_with(&id), "{said}");
        assert_eq!(cluster.tailnet.state().devices.len(), 1);
    }
}
