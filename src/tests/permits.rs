//! A tailnet that hangs holds up only the passes that call it.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tailkeeper_engine::{Kind, Name, Trigger};
use tokio::sync::Semaphore;

use super::cluster::TestCluster;
use crate::apply::{Impact, Instances, Plan, Task, effect, tailnet_effect};
use crate::base::TailnetName;
use crate::cache::View;
use crate::controller::{Component, Kinds};
use crate::reconciler::PERMITS_PER_BACKEND;
use crate::tailnet::Access;

static LOCAL_STEPS_BEGUN: AtomicUsize = AtomicUsize::new(0);
static LOCAL_STEPS_MAY_END: Semaphore = Semaphore::const_new(0);
static CALLS_BEGUN: AtomicUsize = AtomicUsize::new(0);

const TASK: Task = Task { title: "job ", category: "Job", instances: Instances::One, skips_suspended: false, plan };
const KINDS: Kinds = Kinds {
    controllers: &[],
    components: &[Component { task: TASK, is_child: |_| false, name: "job", summary: |_| None }],
};

/// A job takes a local step, or once a Namespace has its name, calls a tailnet that never answers.
fn plan(view: &View, job: &str) -> Option<Plan> {
    if view.object(Kind::NAMESPACE, &Name::global(job)).is_none() {
        return Some(Plan::of([effect(Impact::Write, "work locally", async |_| {
            LOCAL_STEPS_BEGUN.fetch_add(1, Ordering::Relaxed);
            let _end = LOCAL_STEPS_MAY_END.acquire().await;
            Ok(())
        })]));
    }
    let access = Access::unchecked(view, &TailnetName::OWN).ok()?;
    Some(Plan::of([tailnet_effect(&access, Impact::Write, "hang".into(), async |_, _| {
        CALLS_BEGUN.fetch_add(1, Ordering::Relaxed);
        std::future::pending().await
    })]))
}

#[test]
fn a_pass_that_gains_a_call_while_it_waits_does_not_make_it_with_a_local_permit() {
    let cluster = TestCluster::with(KINDS);
    let jobs = |name: &str| Vec::from_iter((0..PERMITS_PER_BACKEND).map(|index| format!("{name}-{index}")));
    let start = |jobs: Vec<String>| {
        for job in jobs {
            cluster.runtime.spawn(cluster.executor.clone().pass(TASK.on(&job), Trigger::Start));
        }
        // The clock is paused, so this ends once no pass can go on.
        cluster.runtime.block_on(async { tokio::time::sleep(std::time::Duration::from_millis(1)).await });
    };
    cluster.runtime.block_on(async { tokio::time::pause() });

    start(jobs("busy"));
    start(jobs("waiting"));
    assert_eq!(LOCAL_STEPS_BEGUN.load(Ordering::Relaxed), PERMITS_PER_BACKEND);
    for job in jobs("waiting") {
        cluster.apply(Kind::NAMESPACE, &job, json!({}));
    }
    LOCAL_STEPS_MAY_END.add_permits(1);
    start(vec!["local".into()]);

    assert_eq!(CALLS_BEGUN.load(Ordering::Relaxed), PERMITS_PER_BACKEND);
    assert_eq!(LOCAL_STEPS_BEGUN.load(Ordering::Relaxed), PERMITS_PER_BACKEND + 1);
}
