//! Fairness between namespaces: whatever waits is served round-robin by flow, and in order within a flow.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use compact_str::CompactString;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// Whom a pass is charged to. However many passes one flow has waiting, another waits for only one of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flow {
    pub(crate) namespace: CompactString,
    /// Empty for a namespace's own objects.
    category: &'static str,
}

impl Flow {
    /// The flow of a namespace's own objects.
    pub fn of_namespace(namespace: &str) -> Self {
        Self { namespace: namespace.into(), category: "" }
    }

    /// For work that is in no namespace, which the queue charges to the namespace whose change woke it.
    ///
    /// Each category is a flow of its own there, so that what others need too does not wait for that namespace's backlog.
    pub fn shared(category: &'static str) -> Self {
        Self { namespace: CompactString::default(), category }
    }
}

/// Items that wait, by flow.
pub(crate) struct RoundRobin<T> {
    items: HashMap<Flow, BTreeSet<T>>,
    /// Each key of `items`, the next to be served first.
    order: VecDeque<Flow>,
}

impl<T> Default for RoundRobin<T> {
    fn default() -> Self {
        Self { items: HashMap::new(), order: VecDeque::new() }
    }
}

impl<T: Ord> RoundRobin<T> {
    pub fn insert(&mut self, flow: &Flow, item: T) {
        if !self.items.contains_key(flow) {
            self.order.push_back(flow.clone());
        }
        self.items.entry(flow.clone()).or_default().insert(item);
    }

    /// The flow keeps its place, even if this was its last item.
    pub fn remove(&mut self, flow: &Flow, item: &T) {
        if let Some(items) = self.items.get_mut(flow) {
            items.remove(item);
        }
    }

    /// The least item of the next flow, which then goes to the back.
    pub fn pop(&mut self) -> Option<(Flow, T)> {
        while let Some(flow) = self.order.pop_front() {
            if let Some(item) = self.items.get_mut(&flow).and_then(BTreeSet::pop_first) {
                self.order.push_back(flow.clone());
                return Some((flow, item));
            }
            self.items.remove(&flow);
        }
        None
    }
}

/// A semaphore whose permits go round-robin to the flows that wait.
pub struct FairSemaphore(Mutex<Waiters>);

#[derive(Default)]
struct Waiters {
    free_permits: usize,
    last_ticket: u64,
    tickets: RoundRobin<u64>,
    by_ticket: HashMap<u64, oneshot::Sender<FairPermit>>,
}

/// A permit of a [`FairSemaphore`], which gets it back when this is dropped.
pub struct FairPermit(Option<Arc<FairSemaphore>>);

impl FairSemaphore {
    pub fn new(permits: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Waiters { free_permits: permits, ..Waiters::default() })))
    }

    /// A permit, if one is free now. None is while anything waits.
    pub fn try_acquire(self: &Arc<Self>) -> Option<FairPermit> {
        let mut waiters = self.0.lock();
        waiters.free_permits = waiters.free_permits.checked_sub(1)?;
        Some(FairPermit(Some(self.clone())))
    }

    /// Waits for a permit. Dropping the future gives up its place.
    pub async fn acquire(self: &Arc<Self>, flow: &Flow) -> FairPermit {
        let receiver = {
            let mut waiters = self.0.lock();
            if waiters.free_permits > 0 {
                waiters.free_permits -= 1;
                return FairPermit(Some(self.clone()));
            }
            let (sender, receiver) = oneshot::channel();
            waiters.last_ticket += 1;
            let ticket = waiters.last_ticket;
            waiters.tickets.insert(flow, ticket);
            waiters.by_ticket.insert(ticket, sender);
            receiver
        };
        // A sender is never dropped unused while the semaphore lives.
        receiver.await.unwrap_or(FairPermit(None))
    }

    /// Who gets a permit that has come back. If nothing waits, the permit is free from now on.
    fn next_waiter(&self) -> Option<oneshot::Sender<FairPermit>> {
        let mut waiters = self.0.lock();
        let Some((_, ticket)) = waiters.tickets.pop() else {
            waiters.free_permits += 1;
            return None;
        };
        waiters.by_ticket.remove(&ticket)
    }
}

impl Drop for FairPermit {
    fn drop(&mut self) {
        let Some(semaphore) = self.0.take() else { return };
        while let Some(waiter) = semaphore.next_waiter() {
            match waiter.send(FairPermit(Some(semaphore.clone()))) {
                Ok(()) => return,
                // That one has given up. This loop passes the permit on, so its own drop must not.
                Err(mut unwanted) => unwanted.0 = None,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_flow_waits_for_one_permit_of_another_and_none_is_lost_with_a_waiter_that_gives_up() {
        let semaphore = FairSemaphore::new(1);
        let [noisy, quiet] = ["noisy", "quiet"].map(Flow::of_namespace);
        let held = semaphore.try_acquire();
        let mut waiting = Vec::new();
        for flow in std::iter::repeat_n(&noisy, 1000).chain([&quiet]) {
            let mut waiter = Box::pin(semaphore.acquire(flow));
            assert!((&mut waiter).now_or_never().is_none());
            waiting.push(waiter);
        }

        drop(held);
        drop(waiting.remove(0).now_or_never().unwrap());
        let of_quiet = waiting.pop().unwrap().now_or_never().unwrap();
        assert!(semaphore.try_acquire().is_none());

        waiting.truncate(1);
        drop(of_quiet);
        drop(waiting);
        let only = semaphore.try_acquire();
        assert!(only.is_some() && semaphore.try_acquire().is_none());
    }
}
