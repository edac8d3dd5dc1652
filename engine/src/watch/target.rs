//! What to watch, and whether the cache can do without it.

use crate::cluster::ApiError;
use crate::kind::{Kind, escaped};

const NAME_FIELD: &str = "metadata.name";

/// When the cache needs a kind. At other times, the kind is [missing](crate::View::why_missing) and no error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    Always,
    /// While its CRD is established, from when we are first permitted to list it. That CRD must be watched too.
    WithCrd,
    /// Unless the API server answers 404.
    IfFound,
    /// Unless the API server answers 403.
    IfPermitted,
    /// Unless the API server answers 404, or 403 before the first list. One that is starting refuses everything.
    IfInstalled,
}

/// The objects that one list and watch cover.
#[derive(Clone, Debug)]
pub struct Watch {
    pub kind: Kind,
    /// Empty for all namespaces.
    pub namespace: String,
    /// A field selector: the one field and value that objects must have.
    pub only: Option<(&'static str, String)>,
    pub need: Need,
}

impl Watch {
    /// The watch on a kind's CRD. It is by name, so that RBAC can be.
    pub fn crd(of: Kind, need: Need) -> Self {
        Self { kind: Kind::CRD, namespace: String::new(), only: Some((NAME_FIELD, of.resource())), need }
    }

    /// The name of the one object that is watched, if the watch is by name.
    pub(super) fn name(&self) -> Option<&str> {
        match &self.only {
            Some((NAME_FIELD, name)) => Some(name),
            _ => None,
        }
    }

    pub(super) fn url(&self, api_version: &str, query: &str) -> String {
        let collection = self.kind.collection_at(api_version, &self.namespace);
        match &self.only {
            Some((field, value)) => format!("{collection}?{query}&fieldSelector={field}%3D{}", escaped(value)),
            None => format!("{collection}?{query}"),
        }
    }

    /// Whether this error means that the cache goes on without a kind that is not in it.
    pub(super) fn tolerates_before_list(&self, error: &ApiError) -> bool {
        match self.need {
            Need::Always => false,
            Need::IfFound => error.is_not_found(),
            Need::IfPermitted => error.is_forbidden(),
            Need::WithCrd | Need::IfInstalled => error.is_not_found() || error.is_forbidden(),
        }
    }

    /// Whether this error means that the cache drops a kind that it has listed, and goes on without it.
    pub(super) fn tolerates_after_list(&self, error: &ApiError) -> bool {
        match self.need {
            Need::Always => false,
            Need::IfPermitted => error.is_forbidden(),
            Need::IfFound | Need::WithCrd | Need::IfInstalled => error.is_not_found(),
        }
    }
}
