//! Removes one orphan, by the reconciler's own steps.

use std::sync::Arc;
use std::time::Duration;

use tailkeeper_engine::{Check, Kind, Name};

use super::find::{Orphan, What, certificates};
use crate::apply::{Confirmation, Context, Pass, Step, StepError};
use crate::base::{Problem, Subject, TailnetName, problem};
use crate::cache::{Index, View};
use crate::converge::leftovers;
use crate::records::parent::ParentRecord;
use crate::records::registration::Registration;
use crate::replica::{self, ClaimedDevice};
use crate::tailnet::Access;
use crate::tailscale_service::release;

/// How long a proxy's Pods may take to stop.
const PATIENCE: Duration = Duration::from_secs(180);

pub async fn remove(context: &Arc<Context>, orphan: &Orphan) -> Result<(), Problem> {
    let pass = Pass { context: context.clone(), subject: Subject::Task("the orphan ", orphan.name.as_str().into()) };
    let access = context.cache.read(|view| Access::unchecked(view, &orphan.tailnet))?;
    let steps = match &orphan.what {
        What::Proxy { parent } => {
            let removal = tokio::time::timeout(PATIENCE, remove_proxy(&pass, parent, &orphan.tailnet)).await;
            return removal.unwrap_or_else(|_| Err(problem!(Terminating, "its Pods have yet to stop")));
        }
        What::Device { secret } => context.cache.read(|view| {
            let secret = view.object(Kind::SECRET, secret.as_ref()?)?;
            let device = ClaimedDevice::in_state(&*secret.body()?);
            let is_deletable = |device: &ClaimedDevice| {
                orphan.devices.contains(&device.id)
                    && replica::may_delete(view, &orphan.tailnet, device, &secret.meta.name)
            };
            let confirmation = Confirmation::of(Check::unchanged(secret));
            let deletion =
                device.filter(is_deletable).map(|device| replica::delete_device(&access, device, confirmation));
            Some(deletion.into_iter().chain([Step::Delete(secret.clone())]).collect())
        }),
        What::TailscaleService { name } => context.cache.read(|view| {
            let registration = Registration::of(view, name, &orphan.tailnet).map(|it| it.config_map);
            let objects = certificates(view, name, &orphan.tailnet).iter().chain(registration).cloned();
            Some([release::step(view, access, name, Vec::new())].into_iter().chain(objects.map(Step::Delete)).collect())
        }),
    };
    pass.take_all(Vec::from_iter(steps)).await.map_err(|error| match error {
        StepError::Stale => problem!(Progressing, "it has changed meanwhile"),
        StepError::Failed { problem, .. } => problem,
    })
}

async fn remove_proxy(pass: &Pass, (kind, name): &(Kind, Name), tailnet: &TailnetName) -> Result<(), Problem> {
    let (subject, record) =
        (Subject::Parent(*kind, name.clone()), ParentRecord { tailnet: tailnet.clone(), ..Default::default() });
    // `Some(None)` once nothing is left to do or to wait for.
    let next = |view: &View| {
        if view.object(*kind, name).is_some() {
            return Some(Some(problem!(Progressing, "{subject} exists again").into()));
        }
        let plan = leftovers::remove(view, crate::kinds::ALL.controller(*kind)?.descriptor, name, &record)
            .filter(|it| !it.sequences.is_empty() || it.problem.is_some());
        let is_stopping = view.members(&Index::Children(subject.clone())).iter().any(|child| child.meta.is_deleting())
            || !view.members(&Index::Pods(subject.clone())).is_empty();
        (plan.is_some() || !is_stopping).then_some(plan)
    };
    while let Some(plan) = pass.cache.until(next).await {
        plan.problem.map_or(Ok(()), Err)?;
        if let Err(StepError::Failed { problem, .. }) = pass.take_all(plan.sequences).await {
            return Err(problem);
        }
    }
    Ok(())
}
