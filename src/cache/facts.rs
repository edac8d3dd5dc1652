//! What we have learnt outside Kubernetes, such as the result of a probe. Facts are lost on restart.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// A value that passes read like an object, and are woken by like an object.
pub trait Fact: PartialEq + Send + Sync + 'static {
    type Key: Clone + Eq + Hash + Send + Sync;
}

type Table<F> = HashMap<<F as Fact>::Key, Arc<F>>;

#[derive(Default)]
pub struct Facts(HashMap<TypeId, Box<dyn Any + Send + Sync>>);

impl Facts {
    pub fn get<F: Fact>(&self, key: &F::Key) -> Option<Arc<F>> {
        self.0.get(&TypeId::of::<F>())?.downcast_ref::<Table<F>>()?.get(key).cloned()
    }

    /// Returns whether anything changed.
    pub fn set<F: Fact>(&mut self, key: &F::Key, fact: Option<F>) -> bool {
        let table = self.0.entry(TypeId::of::<F>()).or_insert_with(|| Box::new(Table::<F>::new()));
        let Some(table) = table.downcast_mut::<Table<F>>() else { return false };
        if table.get(key).map(Arc::as_ref) == fact.as_ref() {
            return false;
        }
        match fact {
            Some(fact) => table.insert(key.clone(), Arc::new(fact)),
            None => table.remove(key),
        };
        true
    }
}
