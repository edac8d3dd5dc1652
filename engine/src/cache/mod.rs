//! The one watch cache that every part reads.

mod doubts;
mod facts;
mod json;
mod meta;
mod object;
mod readers;
mod store;
mod subscriber;
mod view;
mod watch;

use std::any::type_name;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

pub use facts::Fact;
pub use json::Samples;
pub use meta::Meta;
pub use object::{Cached, Decoded, FieldManager, IndexKey, Object};
pub use subscriber::{Backlog, Subscriber};
pub use view::View;
pub use watch::{LoadError, Need, Watch, Watches};

use crate::{Kind, QueueKey, Trigger};
use readers::Topic;
use store::{Change, Store};
use subscriber::Listener;

/// Turns an object's JSON into what is kept of it, with the indexes that it is in.
type Parser = Box<dyn Fn(Kind, &str) -> serde_json::Result<Object> + Send + Sync>;

pub struct Cache {
    parse: Parser,
    contents: RwLock<Contents>,
    subscribers: Mutex<Vec<Weak<dyn Listener>>>,
}

#[derive(Default)]
struct Contents {
    store: Store,
    facts: facts::Facts,
    doubts: doubts::Doubts,
}

impl Cache {
    pub fn new(parse: impl Fn(Kind, &str) -> serde_json::Result<Object> + Send + Sync + 'static) -> Arc<Self> {
        let parse = move |kind, json: &str| if kind == Kind::CRD { watch::parse_crd(json) } else { parse(kind, json) };
        Arc::new(Self { parse: Box::new(parse), contents: RwLock::default(), subscribers: Mutex::default() })
    }

    pub fn read<R>(&self, read: impl FnOnce(&View) -> R) -> R {
        read(&View::new(&self.contents.read(), false))
    }

    /// Starts a queue with the `standing` keys, and with the `roots` of all objects, present and future.
    pub fn subscribe<K: QueueKey>(
        self: &Arc<Self>,
        name: &'static str,
        standing: Vec<K>,
        roots: impl Fn(&Object) -> Vec<K> + Send + Sync + 'static,
    ) -> Arc<Subscriber<K>> {
        let subscriber = Arc::new(Subscriber::new(name, self.clone(), standing, Box::new(roots)));
        let contents = self.contents.read();
        let mut subscribers = self.subscribers.lock();
        subscribers.retain(|subscriber| subscriber.strong_count() > 0);
        subscribers.push(Arc::downgrade(&subscriber) as Weak<dyn Listener>);
        subscriber.start(&contents.store);
        subscriber
    }

    /// Waits until `look` finds something, looking again whenever what it read changes.
    pub async fn until<R>(self: &Arc<Self>, look: impl Fn(&View) -> Option<R>) -> R {
        let subscriber = self.subscribe("", vec![0], |_| Vec::new());
        loop {
            let (only, _) = subscriber.queue.next().await;
            if let Some(Some(found)) = subscriber.read(&only, |view| Some(look(view))).await {
                return found;
            }
            subscriber.queue.done(&only);
        }
    }

    /// What each named queue has to do, all at one moment.
    pub fn backlogs(&self) -> Vec<Backlog> {
        let mut backlogs = Vec::new();
        self.tell(|subscriber| backlogs.push(subscriber.backlog()));
        backlogs.retain(|backlog| !backlog.queue.is_empty());
        backlogs
    }

    /// Takes in the API server's reply to a request of ours, and returns that version of the object.
    pub fn learn(&self, kind: Kind, json: &str) -> serde_json::Result<Arc<Object>> {
        let mut object = (self.parse)(kind, json)?;
        self.contents.read().store.share_indexes(&mut object);
        let object = Arc::new(object);
        self.update(|store| store.learn(object.clone()));
        let cached = self.contents.read().store.get(kind, &object.name()).cloned();
        Ok(cached.filter(|cached| cached.meta.is_same_version(&object.meta)).unwrap_or(object))
    }

    /// Takes in a reply which showed that the object is gone.
    pub fn tombstone(&self, object: &Object) {
        self.update(|store| store.tombstone(object));
    }

    /// Sets or removes a fact. It lasts until its `owner` is [forgotten](Self::forget).
    pub fn set_fact<F: Fact>(&self, owner: &impl Hash, key: &F::Key, fact: Option<F>) {
        let mut contents = self.contents.write();
        if let Some(topic) = contents.facts.set(Topic::of(owner), key, fact) {
            self.wake(topic, &Trigger::Fact(type_name::<F>()));
        }
    }

    /// Drops the facts of an owner that is gone.
    pub fn forget(&self, owner: &impl Hash) {
        let mut contents = self.contents.write();
        contents.facts.forget(Topic::of(owner)).into_iter().for_each(|topic| self.wake(topic, &Trigger::Fact("facts")));
    }

    pub fn forget_all_facts(&self) {
        self.contents.write().facts = facts::Facts::default();
    }

    fn tell(&self, mut tell: impl FnMut(&dyn Listener)) {
        self.subscribers.lock().iter().filter_map(Weak::upgrade).for_each(|subscriber| tell(&*subscriber));
    }

    fn wake(&self, topic: Topic, trigger: &Trigger) {
        self.tell(|subscriber| subscriber.wake(topic, None, trigger));
    }

    fn update<C: IntoIterator<Item = Change>>(&self, change: impl FnOnce(&mut Store) -> C) {
        let mut contents = self.contents.write();
        let changes = change(&mut contents.store);
        // Admission reads on while the subscribers are told.
        let _contents = parking_lot::RwLockWriteGuard::downgrade(contents);
        for Change { old, new } in changes {
            let Some(object) = new.as_ref().or(old.as_ref()) else { continue };
            let indexes = old.iter().chain(&new).flat_map(|version| &version.indexes).map(Topic::of);
            let topics: Vec<_> =
                indexes.chain([Topic::of(object.kind), Topic::of((object.kind, &object.name()))]).collect();
            let trigger = Trigger::Change(object.kind, object.name().into());
            self.tell(|subscriber| {
                topics.iter().for_each(|topic| subscriber.wake(*topic, new.as_deref(), &trigger));
                subscriber.introduce(object, &trigger);
            });
        }
    }
}
