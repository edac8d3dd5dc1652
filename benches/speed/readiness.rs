//! When each object of some kinds was first written by the operator, and when it became Ready.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;
use tailkeeper_sandbox::{Following, ObjectExt, Sandbox};

use crate::process::poll;
use crate::rollout::is_ready;

#[derive(Clone, Copy, Default)]
pub struct Times {
    /// When a watch showed a second version.
    pub written: Option<Instant>,
    pub ready: Option<Instant>,
}

/// By kind and name. The benchmarks use no name in two namespaces.
type Seen = HashMap<(String, String), Times>;

pub struct Readiness {
    seen: Arc<Mutex<Seen>>,
    _following: Vec<Following>,
}

impl Readiness {
    pub fn follow(sandbox: &Sandbox, kinds: &[&str]) -> Result<Self> {
        let (seen, mut following) = (Arc::new(Mutex::new(Seen::new())), Vec::new());
        for kind in kinds {
            let seen = seen.clone();
            following.push(sandbox.cluster().follow(kind, "", move |_, object| {
                if let Some(object) = object {
                    note(&mut seen.lock(), &object);
                }
            })?);
        }
        Ok(Self { seen, _following: following })
    }

    pub fn of(&self, object: &Value) -> Times {
        self.seen.lock().get(&key(object)).copied().unwrap_or_default()
    }

    pub fn wait(&self, objects: &[Value], limit: Duration) -> Result<()> {
        let mut waiting = Vec::from_iter(objects);
        let result = poll("all to be Ready", limit, || {
            waiting.retain(|object| self.of(object).ready.is_none());
            waiting.is_empty()
        });
        result.map_err(|error| error.context(format!("{} of {} are not Ready", waiting.len(), objects.len())))
    }
}

fn key(object: &Value) -> (String, String) {
    (object["kind"].text().to_owned(), object.name().to_owned())
}

fn note(seen: &mut Seen, object: &Value) {
    let is_known = seen.contains_key(&key(object));
    let times = seen.entry(key(object)).or_default();
    if is_known {
        times.written.get_or_insert_with(Instant::now);
    }
    if is_ready(object) {
        times.ready.get_or_insert_with(Instant::now);
    }
}
