//! The one watch cache that every part reads.

mod collections;
mod facts;
mod ingest;
mod json;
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
            self.wake(Topic::fact::<F>(key), &Trigger::Fact(type_name::<F>()));
        }
    }

    /// Drops the facts of an owner that is gone.
    pub fn forget(&self, owner: &impl Hash) {
        let mut contents = self.contents.write();
        for topic in contents.facts.forget(FactOwner::of(owner)) {
            self.wake(topic, &Trigger::Fact("facts"));
        }
    }

    /// Drops all facts, and wakes nothing.
    pub fn forget_all_facts(&self) {
        self.contents.write().facts = Facts::default();
    }

    fn for_each_subscriber(&self, mut visit: impl FnMut(&dyn AnySubscriber)) {
        for subscriber in self.subscribers.lock().iter().filter_map(Weak::upgrade) {
            visit(&*subscriber);
        }
    }

    fn wake(&self, topic: Topic, trigger: &Trigger) {
        self.for_each_subscriber(|subscriber| subscriber.wake(topic, None, trigger));
    }

    /// Changes the store, and wakes the passes that read what has changed.
    fn update<C: IntoIterator<Item = Change>>(&self, apply: impl FnOnce(&mut Store) -> C) {
        let mut contents = self.contents.write();
        let changes = apply(&mut contents.store);
        // Admission reads on while the subscribers are told.
        let _contents = RwLockWriteGuard::downgrade(contents);
        for change in changes {
            self.notify(&change);
        }
    }

    fn notify(&self, Change { old, new }: &Change) {
        let Some(object) = new.as_ref().or(old.as_ref()) else { return };
        let name = object.name();

        let mut topics = Vec::new();
        for version in [old, new].into_iter().flatten() {
            topics.extend(version.indexes.iter().map(|index| Topic::index(&**index)));
        }
        topics.push(Topic::kind(object.kind));
        topics.push(Topic::object(object.kind, &name));

        let trigger = Trigger::Change(object.kind, Arc::new(name));
        self.for_each_subscriber(|subscriber| {
            for topic in &topics {
                subscriber.wake(*topic, new.as_deref(), &trigger);
            }
            subscriber.queue_new_subjects(object, &trigger);
        });
    }
}
