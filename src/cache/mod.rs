//! The one watch cache that the webhook, the reconciler and the aggregator read.

mod bodies;
mod facts;
mod index;
mod lookup;
mod meta;
mod object;
mod readers;
mod store;
mod view;
mod watch;

use std::any::TypeId;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};

pub use bodies::*;
pub use facts::Fact;
pub use index::Index;
pub use meta::Meta;
pub use object::{Cached, Object};
pub use readers::Follower;
pub use view::View;
pub use watch::{Coverage, Watches};

use crate::cluster::Kind;
use crate::settings::Settings;
use crate::work::Subject;
use readers::Topic;
use store::{Change, Store};

pub struct Cache {
    pub settings: Settings,
    contents: RwLock<Contents>,
    followers: Mutex<Vec<Weak<Follower>>>,
}

#[derive(Default)]
struct Contents {
    store: Store,
    facts: facts::Facts,
}

impl Cache {
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self { settings, contents: RwLock::default(), followers: Mutex::default() })
    }

    pub fn read<R>(&self, read: impl FnOnce(&View) -> R) -> R {
        read(&View::new(&self.settings, &self.contents.read(), false))
    }

    /// Reads on behalf of a subject, which is queued again when anything it read changes.
    pub async fn read_for<R>(&self, follower: &Follower, subject: &Subject, read: impl FnOnce(&View) -> R) -> R {
        // A thousand passes that all plan at once would keep admission and the Lease's renewal waiting.
        let _turn = follower.turn.lock().await;
        tokio::task::yield_now().await;
        // Held until the reads are recorded, so that no change falls in between.
        let contents = self.contents.read();
        let view = View::new(&self.settings, &contents, true);
        let result = read(&view);
        let is_gone = match subject {
            Subject::Parent(kind, name) => contents.store.get(*kind, name).is_none(),
            Subject::TailscaleService(name) => contents.store.members(&Index::Holders(name.clone())).is_empty(),
            _ => false,
        };
        follower.record(subject, if is_gone { Vec::new() } else { view.into_interests() });
        result
    }

    /// Starts a queue with the subjects of all objects, present and future.
    pub fn follow(&self, roots: fn(&Object) -> Vec<Subject>) -> Arc<Follower> {
        let follower = Arc::new(Follower::new(roots));
        let contents = self.contents.read();
        let mut followers = self.followers.lock();
        followers.retain(|follower| follower.strong_count() > 0);
        followers.push(Arc::downgrade(&follower));
        contents.store.everything().for_each(|object| follower.introduce(object));
        follower
    }

    /// Waits until `look` finds something, looking again whenever what it read changes.
    pub async fn until<R>(&self, look: impl Fn(&View) -> Option<R>) -> R {
        let (follower, only) = (self.follow(|_| Vec::new()), Subject::Installation);
        loop {
            if let Some(found) = self.read_for(&follower, &only, &look).await {
                return found;
            }
            follower.queue.done(&follower.queue.next().await);
        }
    }

    /// Takes in the API server's reply to a request of ours, and returns the object as it is now cached.
    pub fn learn(&self, kind: Kind, json: &str) -> Result<Option<Arc<Object>>, serde_json::Error> {
        let object = Object::parse(kind, json, &self.settings)?;
        let (name, version) = (object.name(), object.meta.version());
        self.update(|store| store.learn(object));
        Ok(self.contents.read().store.get(kind, &name).filter(|cached| cached.meta.version() == version).cloned())
    }

    /// Takes in a reply which showed that the object is gone.
    pub fn bury(&self, object: &Object) {
        self.update(|store| store.bury(object));
    }

    pub fn set_fact<F: Fact>(&self, key: &F::Key, fact: Option<F>) {
        let mut contents = self.contents.write();
        if contents.facts.set(key, fact) {
            self.wake(Topic::of((TypeId::of::<F>(), key)));
        }
    }

    pub fn forget_facts(&self) {
        self.contents.write().facts = facts::Facts::default();
    }

    fn followers(&self) -> Vec<Arc<Follower>> {
        self.followers.lock().iter().filter_map(Weak::upgrade).collect()
    }

    fn wake(&self, topic: Topic) {
        self.followers().iter().for_each(|follower| follower.wake(topic, None));
    }

    fn update<C: IntoIterator<Item = Change>>(&self, change: impl FnOnce(&mut Store) -> C) {
        let mut contents = self.contents.write();
        let changes = change(&mut contents.store);
        // Admission reads on while the followers are told.
        let _contents = parking_lot::RwLockWriteGuard::downgrade(contents);
        let followers = self.followers();
        for Change { old, new } in changes {
            let Some(object) = new.as_ref().or(old.as_ref()) else { continue };
            let indexes = old.iter().chain(&new).flat_map(|version| &version.indexes).map(Topic::of);
            let topics = indexes.chain([Topic::of(object.kind), Topic::of((object.kind, &object.name()))]);
            for topic in topics {
                followers.iter().for_each(|follower| follower.wake(topic, new.as_deref()));
            }
            followers.iter().for_each(|follower| follower.introduce(object));
        }
    }
}
