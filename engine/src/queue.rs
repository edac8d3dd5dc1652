//! A work queue that merges repeated wake-ups, is fair between namespaces, and never hands out one subject twice at once.
//!
//! kube's `Controller` queues objects of one kind, and cannot debounce a burst of changes.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::backoff::Backoff;
use crate::fair::{FairSemaphore, Flow, RoundRobin};
use crate::kind::{Kind, Name};

/// A batch closes after this long without a further change.
const BATCH_QUIET: Duration = Duration::from_millis(200);
/// A batch closes at the latest this long after its first change.
const BATCH_LIMIT: Duration = Duration::from_secs(3);
/// The least delay before a pass that panicked runs again.
const DELAY_AFTER_PANIC: Duration = Duration::from_secs(60);

/// How soon a queued pass is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    Now,
    /// Debounced: once a burst of changes has died down, so that one pass serves them all.
    Batched,
    After(Duration),
}

/// What woke a pass. Of several causes, the most urgent is kept.
#[derive(Clone, Debug, PartialEq)]
pub enum Trigger {
    Start,
    Change(Kind, Arc<Name>),
    /// A fact of this type changed.
    Fact(&'static str),
    Retry,
    Timer,
    /// The periodic pass over everything, which no change has caused.
    Resync,
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trigger::Change(kind, name) => write!(f, "{kind} {name} changed"),
            Trigger::Fact(path) => write!(f, "{} changed", path.rsplit("::").next().unwrap_or_default()),
            Trigger::Start | Trigger::Retry | Trigger::Timer | Trigger::Resync => fmt::Debug::fmt(self, f),
        }
    }
}

/// What one pass is about.
pub trait QueueKey: Clone + Ord + Hash + fmt::Display + Send + Sync + 'static {}

impl<K: Clone + Ord + Hash + fmt::Display + Send + Sync + 'static> QueueKey for K {}

/// The subjects that wait for a pass, and those whose pass is running.
pub struct Queue<K> {
    state: Mutex<State<K>>,
    flow_of: fn(&K) -> Flow,
    /// How many passes in a row have failed, for each subject whose last one did.
    failures: Mutex<HashMap<K, u32>>,
    changed: Notify,
}

struct State<K> {
    waiting: HashMap<K, Wait>,
    schedule: Schedule<K>,
    running: HashMap<K, Running>,
    /// The earliest start of the next pass, for each subject that is held back.
    not_before: HashMap<K, Instant>,
}

struct Running {
    trigger: Trigger,
    flow: Flow,
}

#[derive(PartialEq)]
struct Wait {
    due: Instant,
    /// How far further changes may put off a batch. For other paces it is `due`.
    deadline: Instant,
    trigger: Trigger,
    /// Each flow that has woken the subject, and when the pass is due for that flow.
    flows: Vec<(Flow, Instant)>,
}

impl Wait {
    fn new(pace: Pace, trigger: Trigger, flow: Flow) -> Self {
        let now = Instant::now();
        let (due, deadline) = match pace {
            Pace::Now => (now, now),
            Pace::Batched => (now + BATCH_QUIET, now + BATCH_LIMIT),
            Pace::After(delay) => (now + delay, now + delay),
        };
        Self { due, deadline, trigger, flows: vec![(flow, due)] }
    }

    fn put_off_until(&mut self, earliest: Instant) {
        self.due = self.due.max(earliest);
        self.deadline = self.deadline.max(earliest);
    }

    /// The one wait that serves both this one and a new wake-up.
    fn merged_with(&self, pace: Pace, trigger: Trigger, flow: Flow) -> Self {
        let new = Self::new(pace, trigger, flow.clone());
        // A resync gives way to any pass that has a cause.
        if self.trigger == Trigger::Resync {
            return new;
        }

        // Each further change keeps a batch open, up to its deadline, but only for its own flow.
        let mut flows = self.flows.clone();
        match flows.iter_mut().find(|(known, _)| *known == flow) {
            Some((_, due)) if pace == Pace::Batched => *due = new.due,
            Some((_, due)) => *due = new.due.min(*due),
            None => flows.push((flow, new.due)),
        }
        let deadline = self.deadline.min(new.deadline);
        let due = flows.iter().map(|(_, due)| *due).fold(deadline, Instant::min);
        let trigger = if self.deadline <= new.deadline { self.trigger.clone() } else { new.trigger };
        Self { due, deadline, trigger, flows }
    }
}

/// The waiting subjects that are not running.
struct Schedule<K> {
    /// Those that were not yet due at the last look, soonest first.
    later: BTreeSet<(Instant, K)>,
    /// The others, each in every flow that has woken it.
    due: RoundRobin<(Instant, K)>,
}

impl<K: QueueKey> Schedule<K> {
    fn insert(&mut self, subject: &K, wait: &Wait) {
        self.later.insert((wait.due, subject.clone()));
    }

    fn remove(&mut self, subject: &K, wait: &Wait) {
        let entry = (wait.due, subject.clone());
        if !self.later.remove(&entry) {
            for (flow, _) in &wait.flows {
                self.due.remove(flow, &entry);
            }
        }
    }

    /// The next flow's oldest subject that is due. If none is, the soonest that will be `within` this time.
    fn pop(&mut self, waiting: &HashMap<K, Wait>, within: Duration) -> Option<(Flow, K)> {
        let now = Instant::now();
        while self.promote_soonest(waiting, now) {}
        if let Some((flow, (_, subject))) = self.due.pop() {
            return Some((flow, subject));
        }
        self.promote_soonest(waiting, now + within);
        let (flow, (_, subject)) = self.due.pop()?;
        Some((flow, subject))
    }

    /// Moves the soonest subject from `later` to `due`, if it is due by then. Returns whether it was.
    fn promote_soonest(&mut self, waiting: &HashMap<K, Wait>, by: Instant) -> bool {
        if self.later.first().is_none_or(|(due, _)| *due > by) {
            return false;
        }
        if let Some((due, subject)) = self.later.pop_first()
            && let Some(wait) = waiting.get(&subject)
        {
            for (flow, _) in &wait.flows {
                self.due.insert(flow, (due, subject.clone()));
            }
        }
        true
    }
}

/// A queue whose subjects are in no namespace.
impl<K> Default for Queue<K> {
    fn default() -> Self {
        Self::new(|_| Flow::default())
    }
}

impl<K> Queue<K> {
    pub fn new(flow_of: fn(&K) -> Flow) -> Self {
        let state = State {
            waiting: HashMap::new(),
            schedule: Schedule { later: BTreeSet::new(), due: RoundRobin::default() },
            running: HashMap::new(),
            not_before: HashMap::new(),
        };
        Self { state: state.into(), flow_of, failures: Mutex::default(), changed: Notify::new() }
    }
}

impl<K: QueueKey> Queue<K> {
    /// Queues a subject. If it is queued already, one pass serves both wake-ups.
    pub fn push(&self, subject: &K, pace: Pace, trigger: Trigger) {
        let State { waiting, schedule, running, not_before } = &mut *self.state.lock();
        let flow = self.flow_to_charge(subject, &trigger, running.get(subject));
        let earlier = waiting.get(subject);
        let mut wait = match earlier {
            None => Wait::new(pace, trigger, flow),
            // A resync neither cuts a delay short, nor takes the place of a pass that has a cause.
            Some(_) if trigger == Trigger::Resync => return,
            Some(earlier) => earlier.merged_with(pace, trigger, flow),
        };
        if let Some(not_before) = not_before.get(subject) {
            wait.put_off_until(*not_before);
        }
        if let Some(earlier) = earlier {
            if wait == *earlier {
                return;
            }
            schedule.remove(subject, earlier);
        }

        // A running subject is scheduled when it is done.
        if !running.contains_key(subject) {
            schedule.insert(subject, &wait);
            self.changed.notify_one();
        }
        waiting.insert(subject.clone(), wait);
    }

    /// A subject that is in no namespace is charged to that of the change, and a requeue to that of its pass.
    fn flow_to_charge(&self, subject: &K, trigger: &Trigger, running: Option<&Running>) -> Flow {
        let mut flow = (self.flow_of)(subject);
        if !flow.namespace.is_empty() {
            return flow;
        }
        if let Trigger::Change(_, changed) = trigger {
            flow.namespace = changed.namespace.as_str().into();
        } else if let Some(running) = running {
            flow = running.flow.clone();
        }
        flow
    }

    /// Whom the subject's running pass is charged to.
    pub fn flow(&self, subject: &K) -> Flow {
        match self.state.lock().running.get(subject) {
            Some(running) => running.flow.clone(),
            None => (self.flow_of)(subject),
        }
    }

    /// Requeues a subject after a delay, although nothing may have changed by then.
    pub fn recheck(&self, subject: &K, delay: Duration) {
        self.push(subject, Pace::After(delay), Trigger::Timer);
    }

    /// Requeues a subject whose pass failed, with backoff, and returns how many have now failed in a row.
    pub fn retry(&self, subject: &K, no_sooner_than: Duration) -> u32 {
        let mut all_failures = self.failures.lock();
        let failures = all_failures.entry(subject.clone()).or_default();
        let delay = Backoff::RETRY.jittered_delay(*failures).max(no_sooner_than);
        *failures = failures.saturating_add(1);
        self.push(subject, Pace::After(delay), Trigger::Retry);
        *failures
    }

    /// Keeps a running subject's next pass from starting within `interval`. It queues nothing itself.
    pub fn hold_back(&self, subject: &K, interval: Duration) {
        let mut state = self.state.lock();
        if !state.running.contains_key(subject) {
            return;
        }
        let earliest = Instant::now() + interval;
        state.not_before.insert(subject.clone(), earliest);
        if let Some(wait) = state.waiting.get_mut(subject) {
            wait.put_off_until(earliest);
        }
    }

    /// Resets the subject's backoff.
    pub fn succeeded(&self, subject: &K) {
        self.failures.lock().remove(subject);
    }

    /// The passes that are running, or due as soon as a batch would be.
    pub(crate) fn backlog(&self) -> Vec<(String, Trigger)> {
        let state = self.state.lock();
        let mut backlog = Vec::new();
        for (subject, running) in &state.running {
            backlog.push((subject.to_string(), running.trigger.clone()));
        }

        let horizon = Instant::now() + BATCH_LIMIT;
        let is_pending = |(subject, wait): &(&K, &Wait)| wait.due <= horizon && !state.running.contains_key(*subject);
        let mut pending: Vec<_> = state.waiting.iter().filter(is_pending).collect();
        pending.sort_unstable_by_key(|(subject, wait)| (wait.due, *subject));
        for (subject, wait) in pending {
            backlog.push((subject.to_string(), wait.trigger.clone()));
        }
        backlog
    }

    /// Runs a task for each subject that comes due until `stop`, then waits for those under way.
    pub(crate) async fn serve<F>(
        &self,
        queue: &str,
        stop: &CancellationToken,
        planning_lock: &Arc<FairSemaphore>,
        pass: impl Fn(K, Trigger) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut tasks = JoinSet::new();
        let mut subjects_by_task = HashMap::new();
        // Made outside `select!`, so that it keeps its place in the lock's line when another branch wins.
        let mut next = Box::pin(self.next_after_planning(planning_lock));
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = tasks.join_next_with_id() => {
                    let task = match &ended {
                        Ok((task, ())) => *task,
                        Err(panic) => panic.id(),
                    };
                    let Some(subject) = subjects_by_task.remove(&task) else { continue };
                    if ended.is_err() {
                        tracing::error!(%subject, "a reconcile crashed; please report this");
                        self.retry(&subject, DELAY_AFTER_PANIC);
                    }
                    self.done(&subject);
                }
                (subject, trigger) = &mut next => {
                    next.set(self.next_after_planning(planning_lock));
                    let span = tracing::debug_span!("pass", queue, subject = subject.to_string(), woken_by = %trigger);
                    tracing::debug!(parent: &span, "started");
                    let task = tasks.spawn(pass(subject.clone(), trigger).instrument(span));
                    subjects_by_task.insert(task.id(), subject);
                }
            }
        }

        // Left in the lock's line, it would block the passes behind it.
        drop(next);
        while tasks.join_next().await.is_some() {}
    }

    /// The next subject that is due, once each flow that is in line for the lock has planned a pass.
    ///
    /// A subject takes less memory in the queue than as a task that waits for the lock.
    async fn next_after_planning(&self, planning_lock: &Arc<FairSemaphore>) -> (K, Trigger) {
        drop(planning_lock.acquire(&Flow::shared("the queue")).await);
        self.next().await
    }

    /// The next subject that is due. It is not handed out again before [`Queue::done`].
    pub async fn next(&self) -> (K, Trigger) {
        loop {
            if let Some(next) = self.take_due(Duration::ZERO) {
                return next;
            }
            let soonest = self.state.lock().schedule.later.first().map(|(due, _)| *due);
            match soonest {
                Some(due) => {
                    let _ = tokio::time::timeout_at(due, self.changed.notified()).await;
                }
                None => self.changed.notified().await,
            }
        }
    }

    /// Hands out a subject that is due `within` this time, without waiting. Call [`Queue::done`] after its pass.
    pub fn take_due(&self, within: Duration) -> Option<(K, Trigger)> {
        let State { waiting, schedule, running, not_before } = &mut *self.state.lock();
        let (flow, subject) = schedule.pop(waiting, within)?;
        let wait = waiting.remove(&subject)?;
        schedule.remove(&subject, &wait);
        not_before.remove(&subject);
        running.insert(subject.clone(), Running { trigger: wait.trigger.clone(), flow });
        Some((subject, wait.trigger))
    }

    /// Whether a subject that is running has been woken again. If so, the running pass must deal with that wake-up.
    pub fn take_wake_up(&self, subject: &K) -> bool {
        let mut state = self.state.lock();
        let is_due = state.waiting.get(subject).is_some_and(|wait| wait.due <= Instant::now());
        if !is_due || !state.running.contains_key(subject) {
            return false;
        }
        state.waiting.remove(subject);
        true
    }

    /// Ends a subject's pass, so that the subject can be handed out again.
    pub fn done(&self, subject: &K) {
        let State { waiting, schedule, running, .. } = &mut *self.state.lock();
        running.remove(subject);
        if let Some(wait) = waiting.get(subject) {
            schedule.insert(subject, wait);
            self.changed.notify_one();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SUBJECT: &str = "subject";

    fn change_in(namespace: &str) -> Trigger {
        Trigger::Change(Kind::SERVICE, Arc::new(Name::new(namespace, "web")))
    }

    #[tokio::test(start_paused = true)]
    async fn thousands_of_slow_passes_delay_another_namespace_by_a_few() {
        const PASS: Duration = Duration::from_millis(100);
        const QUIET: u32 = 5000;
        let queue = Queue::new(|subject| Flow::of_namespace(if *subject == QUIET { "quiet" } else { "noisy" }));
        let stop = CancellationToken::new();
        let lock = FairSemaphore::new(1);
        for subject in 0..QUIET {
            queue.push(&subject, Pace::Now, Trigger::Start);
        }
        queue.push(&QUIET, Pace::After(10 * PASS), Trigger::Timer);
        let pass = |subject: u32, _| {
            let (lock, stop, flow) = (lock.clone(), stop.clone(), queue.flow(&subject));
            async move {
                let _planning = lock.acquire(&flow).await;
                if subject == QUIET {
                    stop.cancel();
                } else if !stop.is_cancelled() {
                    tokio::time::sleep(PASS).await;
                }
            }
        };
        tokio::time::timeout(14 * PASS, queue.serve("", &stop, &lock, pass)).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn shared_work_runs_once_when_the_first_namespace_that_woke_it_is_served() {
        let queue = Queue::default();
        for subject in 0..1000 {
            queue.push(&subject, Pace::Now, change_in("noisy"));
        }
        assert_eq!(queue.next().await.0, 0);
        queue.push(&999, Pace::Now, change_in("quiet"));
        let order = Vec::from_iter(std::iter::from_fn(|| Some(queue.take_due(Duration::ZERO)?.0)));
        assert_eq!((&order[..3], order.len()), (&[1, 999, 2][..], 999));
        assert_eq!(queue.flow(&999), Flow::of_namespace("quiet"));
    }

    #[tokio::test(start_paused = true)]
    async fn one_namespaces_changes_do_not_keep_anothers_batch_open() {
        let queue = Queue::default();
        queue.push(&SUBJECT, Pace::Batched, change_in("quiet"));
        let start = Instant::now();
        loop {
            queue.push(&SUBJECT, Pace::Batched, change_in("noisy"));
            if queue.next().now_or_never().is_some() {
                break;
            }
            tokio::time::advance(BATCH_QUIET / 2).await;
        }
        assert_eq!(start.elapsed(), BATCH_QUIET);
    }

    #[tokio::test(start_paused = true)]
    async fn a_running_subject_is_handed_out_again_only_when_done() {
        let queue = Queue::default();
        queue.push(&SUBJECT, Pace::Now, Trigger::Timer);
        queue.push(&SUBJECT, Pace::Now, Trigger::Timer);
        assert_eq!(queue.next().await, (SUBJECT, Trigger::Timer));
        queue.push(&SUBJECT, Pace::Now, Trigger::Timer);
        assert_eq!(queue.next().now_or_never(), None);
        queue.done(&SUBJECT);
        assert_eq!(queue.next().now_or_never(), Some((SUBJECT, Trigger::Timer)));
        queue.done(&SUBJECT);
        assert_eq!(queue.next().now_or_never(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn passes_that_keep_ending_do_not_starve_a_new_subject() {
        let queue = Queue::default();
        let stop = CancellationToken::new();
        let lock = FairSemaphore::new(1);
        let start = Instant::now();
        let step = Duration::from_millis(10);
        for subject in 1..100 {
            queue.push(&subject, Pace::Now, Trigger::Timer);
        }
        queue.push(&0, Pace::After(20 * step), Trigger::Timer);
        queue.push(&100, Pace::After(21 * step), Trigger::Timer);
        let pass = |subject: u32, _| {
            let lock = lock.clone();
            let stop = stop.clone();
            async move {
                if subject == 100 {
                    assert!(start.elapsed() < 40 * step);
                    return stop.cancel();
                }
                // Each joins the line three steps before it gets the lock.
                tokio::time::sleep(subject.saturating_sub(3) * step).await;
                let _planning = lock.acquire(&Flow::default()).await;
                tokio::time::sleep(step).await;
            }
        };
        tokio::time::timeout(200 * step, queue.serve("", &stop, &lock, pass)).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_subject_that_is_held_back_waits_once_whenever_it_is_woken() {
        const INTERVAL: Duration = Duration::from_secs(2);
        let queue = Queue::default();
        for is_woken_while_running in [true, false] {
            queue.push(&SUBJECT, Pace::Now, Trigger::Timer);
            let start = Instant::now();
            queue.next().await;
            assert_eq!(start.elapsed(), Duration::ZERO);
            if is_woken_while_running {
                queue.push(&SUBJECT, Pace::Now, Trigger::Timer);
            }
            queue.hold_back(&SUBJECT, INTERVAL);
            queue.done(&SUBJECT);
            if !is_woken_while_running {
                queue.push(&SUBJECT, Pace::Batched, Trigger::Timer);
            }
            queue.next().await;
            assert_eq!(start.elapsed(), INTERVAL);
            queue.done(&SUBJECT);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_cuts_a_retry_delay_short() {
        let queue = Queue::default();
        queue.push(&SUBJECT, Pace::After(Duration::from_secs(60)), Trigger::Timer);
        assert_eq!(queue.next().now_or_never(), None);
        queue.push(&SUBJECT, Pace::Now, Trigger::Timer);
        assert_eq!(queue.next().now_or_never(), Some((SUBJECT, Trigger::Timer)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_resync_gives_way_to_a_recheck_whichever_comes_first() {
        let queue = Queue::default();
        let delay = Duration::from_millis(2500);
        let resync = (Pace::Now, Trigger::Resync);
        let recheck = (Pace::After(delay), Trigger::Timer);
        for pushes in [[&resync, &recheck], [&recheck, &resync]] {
            let start = Instant::now();
            for (pace, trigger) in pushes {
                queue.push(&SUBJECT, *pace, trigger.clone());
            }
            assert_eq!(queue.next().await, (SUBJECT, Trigger::Timer));
            assert_eq!(start.elapsed(), delay);
            queue.done(&SUBJECT);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_stays_open_while_changes_come_but_not_for_ever() {
        let queue = Queue::default();
        let start = Instant::now();
        while queue.next().now_or_never().is_none() {
            queue.push(&SUBJECT, Pace::Batched, Trigger::Timer);
            tokio::time::advance(BATCH_QUIET / 2).await;
        }
        assert_eq!(start.elapsed(), BATCH_LIMIT);
    }
}
