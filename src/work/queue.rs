//! A work queue that folds repeats and never hands out one subject twice at once.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::Subject;

/// A batch closes after this long without a further change,
const BATCH_QUIET: Duration = Duration::from_millis(200);
/// or this long after its first.
const BATCH_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pace {
    Now,
    /// Once a burst of changes has died down, so that one pass serves them all.
    Batched,
    After(Duration),
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    waiting: HashMap<Subject, Wait>,
    /// The waiting subjects that are not running, soonest first.
    schedule: BTreeSet<(Instant, Subject)>,
    running: HashSet<Subject>,
}

#[derive(Clone, Copy)]
struct Wait {
    due: Instant,
    latest: Instant,
}

impl Queue {
    pub fn push(&self, subject: &Subject, pace: Pace) {
        let (soonest, latest) = match pace {
            Pace::Now => (Duration::ZERO, Duration::ZERO),
            Pace::Batched => (BATCH_QUIET, BATCH_LIMIT),
            Pace::After(delay) => (delay, delay),
        };
        let now = Instant::now();
        let mut wait = Wait { due: now + soonest, latest: now + latest };
        let mut state = self.state.lock();
        if let Some(earlier) = state.waiting.get(subject).copied() {
            wait.latest = wait.latest.min(earlier.latest);
            wait.due = wait.due.min(if pace == Pace::Batched { wait.latest } else { earlier.due });
            if wait.due == earlier.due && wait.latest == earlier.latest {
                return;
            }
            state.schedule.remove(&(earlier.due, subject.clone()));
        }
        state.waiting.insert(subject.clone(), wait);
        if !state.running.contains(subject) {
            state.schedule.insert((wait.due, subject.clone()));
            self.changed.notify_one();
        }
    }

    /// Runs a task for each subject that comes due until `stop`, then waits for those under way.
    pub async fn serve<F>(&self, stop: &CancellationToken, pass: impl Fn(Subject) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (mut tasks, mut subjects) = (JoinSet::new(), HashMap::new());
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(ended) = tasks.join_next_with_id() => {
                    let task = ended.as_ref().map_or_else(JoinError::id, |(task, ())| *task);
                    let Some(subject) = subjects.remove(&task) else { continue };
                    if ended.is_err() {
                        tracing::error!(%subject, "a pass crashed; please report this");
                        self.push(&subject, Pace::After(Duration::from_secs(60)));
                    }
                    self.done(&subject);
                }
                subject = self.next() => drop(subjects.insert(tasks.spawn(pass(subject.clone())).id(), subject)),
            }
        }
        while tasks.join_next().await.is_some() {}
    }

    /// The next subject that is due. It is not handed out again before [`Queue::done`].
    pub async fn next(&self) -> Subject {
        loop {
            let due = {
                let mut state = self.state.lock();
                let due = state.schedule.first().map(|(due, _)| *due);
                if due.is_some_and(|due| due <= Instant::now())
                    && let Some((_, subject)) = state.schedule.pop_first()
                {
                    state.waiting.remove(&subject);
                    state.running.insert(subject.clone());
                    return subject;
                }
                due
            };
            match due {
                Some(due) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn done(&self, subject: &Subject) {
        let mut state = self.state.lock();
        state.running.remove(subject);
        if let Some(wait) = state.waiting.get(subject).copied() {
            state.schedule.insert((wait.due, subject.clone()));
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
    use futures::FutureExt;

    use super::*;

    const SUBJECT: Subject = Subject::Installation;

    #[tokio::test(start_paused = true)]
    async fn a_running_subject_is_handed_out_again_only_when_done() {
        let queue = Queue::default();
        queue.push(&SUBJECT, Pace::Now);
        queue.push(&SUBJECT, Pace::Now);
        assert_eq!(queue.next().await, SUBJECT);
        queue.push(&SUBJECT, Pace::Now);
        assert_eq!(queue.next().now_or_never(), None);
        queue.done(&SUBJECT);
        assert_eq!(queue.next().now_or_never(), Some(SUBJECT));
        queue.done(&SUBJECT);
        assert_eq!(queue.next().now_or_never(), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_change_cuts_a_retry_delay_short() {
        let queue = Queue::default();
        queue.push(&SUBJECT, Pace::After(Duration::from_secs(60)));
        assert_eq!(queue.next().now_or_never(), None);
        queue.push(&SUBJECT, Pace::Now);
        assert_eq!(queue.next().now_or_never(), Some(SUBJECT));
    }

    #[tokio::test(start_paused = true)]
    async fn a_batch_stays_open_while_changes_come_but_not_for_ever() {
        let queue = Queue::default();
        let start = Instant::now();
        while queue.next().now_or_never().is_none() {
            queue.push(&SUBJECT, Pace::Batched);
            tokio::time::advance(BATCH_QUIET / 2).await;
        }
        assert_eq!(start.elapsed(), BATCH_LIMIT);
    }
}
