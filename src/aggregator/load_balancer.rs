//! `status.loadBalancer` of a Service or Ingress.

use serde_json::{Value, json};

use super::Report;
use crate::cache::{Object, View};
use crate::reconciler::standalone::traces;

impl Report {
    /// Sets the entries; none clears them.
    pub fn publish(&mut self, object: &Object, entries: Vec<Value>) {
        let mut stored = object.status()["loadBalancer"]["ingress"].as_array().cloned().unwrap_or_default();
        // Newer API servers add this, and older ones would drop it.
        stored.iter_mut().filter_map(Value::as_object_mut).for_each(|entry| drop(entry.remove("ipMode")));
        if stored != entries {
            self.set("loadBalancer", json!({ "ingress": (!entries.is_empty()).then_some(entries) }));
        }
    }

    /// Takes back the address that we gave an object which no longer asks for one.
    pub fn withdraw_stale_address(&mut self, view: &View, object: &Object) {
        if traces::has_stale_address(view, object) {
            self.publish(object, Vec::new());
        }
    }
}
