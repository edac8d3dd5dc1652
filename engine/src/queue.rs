//! A work queue that folds repeats and never hands out one subject twice at once.
//!
//! kube's `Controller` queues objects of one kind, and has no pace for a burst of changes.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{Kind, Name};

/// A batch closes after this long without a further change,
const BATCH_QUIET: Duration = Duration::from_millis(200);
/// or this long after its first.
const BATCH_LIMIT: Duration = Duration::from_secs(3);
/// The longest that a pass may wait for a [lull](Trigger::Lull) at a time.
pub const LULL_LIMIT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    Now,
    /// Once a burst of changes has died down, so that one pass serves them all.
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
    /// Nothing did: this is the slow pass over everything.
    Resync,
    /// Nothing did since the last pass, which left its write for a quieter moment.
    Lull,
}

impl Trigger {
    fn has_cause(&self) -> bool {
        !matches!(self, Self::Resync | Self::Lull)
    }
}

impl fmt::Display for Trigger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Trigger::Change(kind, name) => write!(f, "{kind} {name} changed"),
            Trigger::Fact(path) => write!(f, "{} changed", path.rsplit("::").next().unwrap_or_default()),
            Trigger::Start | Trigger::Retry | Trigger::Timer | Trigger::Resync | Trigger::Lull => {
                fmt::Debug::fmt(self, f)
            }
        }
    }
}

/// What one pass is about.
pub trait QueueKey: Clone + Ord + Hash + fmt::Display + Send + Sync + 'static {}

impl<K: Clone + Ord + Hash + fmt::Display + Send + Sync + 'static> QueueKey for K {}

pub struct Queue<K> {
    state: Mutex<State<K>>,
    backoffs: Mutex<HashMap<K, Backoff>>,
    changed: Notify,
}

struct State<K> {
    waiting: HashMap<K, Wait>,
    /// The waiting subjects that are not running, soonest first.
    schedule: BTreeSet<(Instant, K)>,
    running: HashMap<K, Trigger>,
}

struct Wait {
    due: Instant,
    latest: Instant,
    trigger: Trigger,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let state = State { waiting: HashMap::new(), schedule: BTreeSet::new(), running: HashMap::new() };
        Self { state: state.into(), backoffs: Mutex::default(), changed: Notify::new() }
    }
}

impl<K: QueueKey> Queue<K> {
    pub fn push(&self, subject: &K, pace: Pace, trigger: Trigger) {
        let (soonest, latest) = match pace {
            Pace::Now => (Duration::ZERO, Duration::ZERO),
            Pace::Batched => (BATCH_QUIET, BATCH_LIMIT),
            Pace::After(delay) => (delay, delay),
        };
        let now = Instant::now();
        let mut wait = Wait { due: now + soonest, latest: now + latest, trigger };
        let State { waiting, schedule, running } = &mut *self.state.lock();
        if let Some(earlier) = waiting.get(subject) {
            // A pass without a cause neither cuts a delay short, nor takes the place of one that has a cause.
            if wait.trigger == Trigger::Resync || (wait.trigger == Trigger::Lull && earlier.trigger != Trigger::Resync)
            {
                return;
            }
            if earlier.trigger.has_cause() {
                if earlier.latest <= wait.latest {
                    wait.trigger = earlier.trigger.clone();
                }
                wait.latest = wait.latest.min(earlier.latest);
                wait.due = wait.due.min(if pace == Pace::Batched { wait.latest } else { earlier.due });
                if wait.due == earlier.due && wait.latest == earlier.latest {
                    return;
                }
            }
            schedule.remove(&(earlier.due, subject.clone()));
        }
        if !running.contains_key(subject) {
            schedule.insert((wait.due, subject.clone()));
            self.changed.notify_one();
        }
        waiting.insert(subject.clone(), wait);
    }

    pub fn recheck(&self, subject: &K, delay: Duration) {
        self.push(subject, Pace::After(delay), Trigger::Timer);
    }

    /// Queues a subject whose pass failed, and returns how many have now failed in a row.
    pub fn retry(&self, subject: &K, no_sooner_than: Duration) -> u32 {
        let mut backoffs = self.backoffs.lock();
        let backoff = backoffs.entry(subject.clone()).or_default();
        self.push(subject, Pace::After(backoff.fail().max(no_sooner_than)), Trigger::Retry);
        backoff.failures()
    }

    pub fn succeeded(&self, subject: &K) {
        self.backoffs.lock().remove(subject);
    }

    /// The passes that are running, due as soon as a batch would be, or waiting for a lull.
    pub(crate) fn backlog(&self) -> Vec<(String, Trigger)> {
        let (state, now) = (self.state.lock(), Instant::now());
        let due = state.schedule.iter().take_while(|(due, _)| *due <= now + LULL_LIMIT).filter_map(|(due, subject)| {
            let trigger = &state.waiting.get(subject)?.trigger;
            (*due <= now + BATCH_LIMIT || *trigger == Trigger::Lull).then_some((subject, trigger))
        });
        state.running.iter().chain(due).map(|(subject, trigger)| (subject.to_string(), trigger.clone())).collect()
    }

    /// Runs a task for each subject that comes due until `stop`, then waits for those under way.
    ///
    /// A subject stays queued, which takes less memory than a task, until the passes before it have had their `turn`.
    pub(crate) async fn serve<F>(
        &self,
        queue: &str,
        stop: &CancellationToken,
        turn: &tokio::sync::Mutex<()>,
        pass: impl Fn(K, Trigger) -> F,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut tasks, mut subjects) = (JoinSet::new(), HashMap::new());
        // It outlives each round, so as to keep its place in the line for the turn.
        let mut due = Box::pin(futures::stream::repeat(()).then(|()| turn.lock().map(drop).then(|()| self.next())));
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = tasks.join_next_with_id() => {
                    let task = ended.as_ref().map_or_else(JoinError::id, |(task, ())| *task);
                    let Some(subject) = subjects.remove(&task) else { continue };
                    if ended.is_err() {
                        tracing::error!(%subject, "a pass crashed; please report this");
                        self.retry(&subject, Duration::from_secs(60));
                    }
                    self.done(&subject);
                }
                Some((subject, trigger)) = due.next() => {
                    let span = tracing::debug_span!("pass", queue, subject = subject.to_string(), woken_by = %trigger);
                    tracing::debug!(parent: &span, "started");
                    subjects.insert(tasks.spawn(pass(subject.clone(), trigger).instrument(span)).id(), subject);
                }
            }
        }
        drop(due);
        while tasks.join_next().await.is_some() {}
    }

    /// The next subject that is due. It is not handed out again before [`Queue::done`].
    pub async fn next(&self) -> (K, Trigger) {
        loop {
            if let Some(next) = self.take_due(Duration::ZERO) {
                return next;
            }
            let due = self.state.lock().schedule.first().map(|(due, _)| *due);
            match due {
                Some(due) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// As [`Queue::next`], for a subject that is due `within` this time, and without waiting for it.
    pub fn take_due(&self, within: Duration) -> Option<(K, Trigger)> {
        let mut state = self.state.lock();
        state.schedule.first().filter(|(due, _)| *due <= Instant::now() + within)?;
        let (_, subject) = state.schedule.pop_first()?;
        let trigger = state.waiting.remove(&subject)?.trigger;
        state.running.insert(subject.clone(), trigger.clone());
        Some((subject, trigger))
    }

    /// Whether a subject that is running has been woken again. The wake-up is then its pass's to deal with.
    pub fn take_wake_up(&self, subject: &K) -> bool {
        let State { waiting, running, .. } = &mut *self.state.lock();
        let is_due = waiting.get(subject).is_some_and(|wait| wait.due <= Instant::now());
        is_due && running.contains_key(subject) && waiting.remove(subject).is_some()
    }

    pub fn done(&self, subject: &K) {
        let mut state = self.state.lock();
        state.running.remove(subject);
        if let Some(due) = state.waiting.get(subject).map(|wait| wait.due) {
            state.schedule.insert((due, subject.clone()));
            self.changed.notify_one();
        }
    }
}

/// Counts consecutive failures, to space out retries.
#[derive(Clone, Copy, Debug, Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn failures(self) -> u32 {
        self.failures
    }

    /// Records a failure and says how long to wait: from 0.1 s, doubling up to a minute, with jitter.
    pub fn fail(&mut self) -> Duration {
        let delay = Duration::from_millis(100 << self.failures.min(10)).min(Duration::from_secs(60));
        self.failures = self.failures.saturating_add(1);
        delay.mul_f64(0.8 + fastrand::f64() * 0.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUBJECT: &str = "subject";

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
    async fn passes_that_keep_ending_do_not_keep_a_new_subject_from_its_turn() {
        let (queue, stop, turn) = (Queue::default(), CancellationToken::new(), Arc::new(tokio::sync::Mutex::new(())));
        let (start, step) = (Instant::now(), Duration::from_millis(10));
        (1..100).for_each(|subject| queue.push(&subject, Pace::Now, Trigger::Timer));
        queue.push(&0, Pace::After(20 * step), Trigger::Timer);
        queue.push(&100, Pace::After(21 * step), Trigger::Timer);
        let pass = |subject: u32, _| {
            let (turn, stop) = (turn.clone(), stop.clone());
            async move {
                if subject == 100 {
                    assert!(start.elapsed() < 40 * step);
                    return stop.cancel();
                }
                // Each joins the line three turns before it gets its own.
                tokio::time::sleep(subject.saturating_sub(3) * step).await;
                let _turn = turn.lock().await;
                tokio::time::sleep(step).await;
            }
        };
        tokio::time::timeout(200 * step, queue.serve("", &stop, &turn, pass)).await.unwrap();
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
    async fn a_wait_for_a_lull_hides_no_change_and_no_resync_puts_it_off() {
        let queue = Queue::default();
        let lull = (Pace::After(Duration::from_millis(1)), Trigger::Lull);
        let (change, resync) =
            ((Pace::Batched, Trigger::Start), (Pace::After(Duration::from_secs(60)), Trigger::Resync));
        for (pushes, expected) in [
            ([&lull, &change], &change),
            ([&change, &lull], &change),
            ([&resync, &lull], &lull),
            ([&lull, &resync], &lull),
        ] {
            pushes.into_iter().for_each(|(pace, trigger)| queue.push(&SUBJECT, *pace, trigger.clone()));
            assert_eq!(queue.next().await.1, expected.1);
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
