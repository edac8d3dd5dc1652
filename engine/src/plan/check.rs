//! A question for the API server, ahead of a step that cannot be undone.

use std::sync::Arc;

use crate::cache::Object;
use crate::kind::{Kind, Name};

type Expectation = Arc<dyn Fn(Option<&Object>) -> bool + Send + Sync>;

/// Says whether an object, or its absence, is as a plan took it to be.
#[derive(Clone)]
pub struct Check {
    pub kind: Kind,
    pub name: Name,
    pub(crate) is_expected: Expectation,
}

impl Check {
    pub fn new(kind: Kind, name: Name, is_expected: impl Fn(Option<&Object>) -> bool + Send + Sync + 'static) -> Self {
        Self { kind, name, is_expected: Arc::new(is_expected) }
    }

    pub fn absent(kind: Kind, name: Name) -> Self {
        Self::new(kind, name, |found| found.is_none())
    }

    pub fn unchanged(object: &Object) -> Self {
        Self::same(object, |object| object.meta.resource_version.clone())
    }

    /// The object exists, and this aspect of it is as it was.
    pub fn same<A: PartialEq + Send + Sync + 'static>(object: &Object, aspect: fn(&Object) -> A) -> Self {
        let seen = Some(aspect(object));
        Self::new(object.kind, object.name(), move |found| found.map(aspect) == seen)
    }
}
