//! The one watch cache that every part reads.

mod collections;
mod facts;
mod ingest;
mod json;
mod memos;
mod meta;
mod object;
mod readers;
mod stale;
mod store;
mod subscriber;
mod topic;
mod view;

use std::any::type_name;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};

pub use json::Samples;
pub use meta::Meta;
pub use object::{Cached, Decoded, FieldManager, Object};
pub(crate) use store::Listed;
pub use store::Missing;
pub use subscriber::{Backlog, Subscriber};
pub use topic::{Fact, IndexKey};
pub use view::{CacheSizes, View};

use crate::fair::Flow;
use crate::kind::Kind;
use crate::queue::{QueueKey, Trigger};
use facts::{FactOwner, Facts};
use memos::Memos;
use stale::StaleKinds;
use store::{Change, Store};
use subscriber::AnySubscriber;
use topic::Topic;

/// Turns an object's JSON into what is kept of it, with the indexes that it is in.
type Parser = Box<dyn Fn(Kind, &str) -> serde_json::Result<Object> + Send + Sync>;

/// The watched objects and the facts. A change to either requeues the passes that read it.
pub struct Cache {
    parser: Parser,
    contents: RwLock<Contents>,
    subscribers: Mutex<Vec<Weak<dyn AnySubscriber>>>,
}

#[derive(Default)]
struct Contents {
    store: Store,
    facts: Facts,
    stale_kinds: StaleKinds,
    /// Passes add to it while they read. A change takes from it before anyone can read again.
    memos: Mutex<Memos>,
}

impl Cache {
    pub fn new(parse: impl Fn(Kind, &str) -> serde_json::Result<Object> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { parser: Box::new(parse), contents: RwLock::default(), subscribers: Mutex::default() })
    }

    /// Reads once, with no wake-up when what was read changes.
    pub fn read<R>(&self, read: impl FnOnce(&View) -> R) -> R {
        read(&View::untracked(&self.contents.read()))
    }

    /// Starts a queue with the `fixed_subjects`, and with the `subjects_of` every object, present and future.
    pub fn subscribe<K: QueueKey>(
        self: &Arc<Self>,
        name: &'static str,
        fixed_subjects: Vec<K>,
        subjects_of: impl Fn(&Object) -> Vec<K> + Send + Sync + 'static,
        flow_of: fn(&K) -> Flow,
    ) -> Arc<Subscriber<K>> {
        let subscriber = Arc::new(Subscriber::new(name, self.clone(), fixed_subjects, Box::new(subjects_of), flow_of));
        let contents = self.contents.read();
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        subscribers.push(Arc::downgrade(&subscriber) as Weak<dyn AnySubscriber>);
        subscriber.start(&contents.store);
        subscriber
    }

    /// Waits until `look` finds something, looking again whenever what it read changes.
    pub async fn until<R>(self: &Arc<Self>, look: impl Fn(&View) -> Option<R>) -> R {
        const ONLY_SUBJECT: u8 = 0;
        let subscriber = self.subscribe("", vec![ONLY_SUBJECT], |_| Vec::new(), |_| Flow::default());
        loop {
            subscriber.queue.next().await;
            // The reads are recorded only for a subject that is still there, hence the `Some`.
            let found = subscriber.read(&ONLY_SUBJECT, |view| Some(look(view))).await.flatten();
            if let Some(found) = found {
                return found;
            }
            subscriber.queue.done(&ONLY_SUBJECT);
        }
    }

    /// What each named queue has to do, all at one moment.
    pub fn backlogs(&self) -> Vec<Backlog> {
        let mut backlogs = Vec::new();
        self.for_each_subscriber(|subscriber| backlogs.push(subscriber.backlog()));
        backlogs.retain(|backlog| !backlog.queue.is_empty());
        backlogs
    }

    /// Takes in the API server's reply to a request of ours, and returns that version of the object.
    pub fn learn(&self, kind: Kind, json: &str) -> serde_json::Result<Arc<Object>> {
        let mut object = self.parse(kind, json)?;
        self.contents.read().store.indexes.share_keys(&mut object);
        let object = Arc::new(object);
        self.update(|store| store.learn(object.clone()));

        // The watch may have been quicker. Its copy is then the one that passes see.
        match self.contents.read().store.get(kind, &object.name()) {
            Some(cached) if cached.meta.is_same_version(&object.meta) => Ok(cached.clone()),
            _ => Ok(object),
        }
    }

    /// Takes in a reply which showed that the object is gone.
    pub fn tombstone(&self, object: &Object) {
        self.update(|store| store.tombstone(object));
    }

    /// Sets or removes a fact. It lasts until its `owner` is [forgotten](Self::forget).
    pub fn set_fact<F: Fact>(&self, owner: &impl Hash, key: &F::Key, fact: Option<F>) {
        let mut contents = self.contents.write();
        let is_changed = contents.facts.get::<F>(key).as_deref() != fact.as_ref();
        contents.facts.set(FactOwner::of(owner), key, fact);
        if is_changed {
            self.wake(&mut contents, Topic::fact::<F>(key), &Trigger::Fact(type_name::<F>()));
        }
    }

    /// Drops the facts of an owner that is gone.
    pub fn forget(&self, owner: &impl Hash) {
        let mut contents = self.contents.write();
        for topic in contents.facts.forget(FactOwner::of(owner)) {
            self.wake(&mut contents, topic, &Trigger::Fact("facts"));
        }
    }

    /// Drops all facts, and wakes only the passes that read a memo.
    pub fn forget_all_facts(&self) {
        self.contents.write().facts = Facts::default();
        self.forget_memos();
    }

    /// Has everything worked out afresh, in case a memo has missed a change or is no longer read.
    fn forget_memos(&self) {
        let mut contents = self.contents.write();
        let topics = contents.memos.get_mut().clear();
        self.wake_subscribers(&topics, None, &Trigger::Resync);
    }

    fn for_each_subscriber(&self, mut visit: impl FnMut(&dyn AnySubscriber)) {
        for subscriber in self.subscribers.lock().iter().filter_map(Weak::upgrade) {
            visit(&*subscriber);
        }
    }

    /// For a change to something that is no object.
    fn wake(&self, contents: &mut Contents, topic: Topic, trigger: &Trigger) {
        let mut topics = vec![topic];
        contents.memos.get_mut().outdate(&mut topics, None);
        self.wake_subscribers(&topics, None, trigger);
    }

    fn wake_subscribers(&self, topics: &[Topic], new: Option<&Object>, trigger: &Trigger) {
        self.for_each_subscriber(|subscriber| topics.iter().for_each(|topic| subscriber.wake(*topic, new, trigger)));
    }

    /// Changes the store, and wakes the passes that read what has changed.
    fn update<C: IntoIterator<Item = Change>>(&self, apply: impl FnOnce(&mut Store) -> C) {
        let mut contents = self.contents.write();
        let mut changes = Vec::new();
        for change in apply(&mut contents.store) {
            let mut topics = topics_of(&change);
            contents.memos.get_mut().outdate(&mut topics, change.new.as_deref());
            changes.push((change, topics));
        }

        // Admission reads on while the subscribers are told.
        let _contents = RwLockWriteGuard::downgrade(contents);
        for (Change { old, new }, topics) in changes {
            let Some(object) = new.as_ref().or(old.as_ref()) else { continue };
            let trigger = Trigger::Change(object.kind, Arc::new(object.name()));
            self.wake_subscribers(&topics, new.as_deref(), &trigger);
            self.for_each_subscriber(|subscriber| subscriber.queue_new_subjects(object, &trigger));
        }
    }
}

fn topics_of(Change { old, new }: &Change) -> Vec<Topic> {
    let mut topics = Vec::new();
    for version in [old, new].into_iter().flatten() {
        topics.extend(version.indexes.iter().map(|index| Topic::index(&**index)));
    }
    topics.sort_unstable();
    topics.dedup();
    if let Some(object) = new.as_ref().or(old.as_ref()) {
        topics.extend([Topic::kind(object.kind), Topic::object(object.kind, &object.name())]);
        if old.is_none() || new.is_none() {
            topics.push(Topic::existence(object.kind));
        }
    }
    topics
}
