//! Why the first lists failed.

use crate::cluster::ApiError;
use crate::kind::Kind;

/// Why the cache could not be filled, with the fix.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{0}. Check KUBECONFIG, or the Pod's network path to the API server")]
    Unavailable(ApiError),
    #[error("the API server does not accept the credentials. Check KUBECONFIG or the ServiceAccount's token")]
    Unauthenticated,
    #[error(
        "this user or ServiceAccount may not list and watch {}. Grant the RBAC of deploy/install.yaml or of the chart",
        .0.join(", ")
    )]
    Forbidden(Vec<String>),
    #[error("these CRDs are not installed: {}. Apply deploy/install.yaml, or install the chart with its CRDs", .0.join(", "))]
    MissingCrds(Vec<String>),
}

impl LoadError {
    /// Folds the failures of all lists into the one message that helps most. `None` if there are no failures.
    pub(super) fn from_failures(failures: Vec<(Kind, ApiError)>) -> Option<Self> {
        if !resources_refused_with(401, &failures).is_empty() {
            return Some(Self::Unauthenticated);
        }
        let forbidden = resources_refused_with(403, &failures);
        if !forbidden.is_empty() {
            return Some(Self::Forbidden(forbidden));
        }
        let not_found = resources_refused_with(404, &failures);
        if !not_found.is_empty() {
            return Some(Self::MissingCrds(not_found));
        }
        let (_, first_error) = failures.into_iter().next()?;
        Some(Self::Unavailable(first_error))
    }
}

fn resources_refused_with(code: u16, failures: &[(Kind, ApiError)]) -> Vec<String> {
    failures.iter().filter(|(_, error)| error.code() == Some(code)).map(|(kind, _)| kind.resource()).collect()
}
