//! Why a step failed, and whether a retry may help.

use std::time::Duration;

use tailkeeper_engine::{ApiError, Kind, Name, WriteError};
use tailkeeper_tailscale::api;

use crate::base::{Cause, Problem};

/// Why a step did not happen.
#[derive(Debug)]
pub enum StepError {
    /// A conflict: an object has changed since the plan read it. The subject is planned again, and nothing is reported.
    Stale,
    Failed {
        problem: Problem,
        /// Whether it may go away by itself, so that it is not worth reporting at once.
        is_transient: bool,
        /// How long to wait before a retry, if that is known.
        retry_after: Option<Duration>,
    },
}

impl StepError {
    /// The error for a failed call to the API server, in which `verb` was tried on the named object.
    pub fn of_call(verb: &str, kind: Kind, name: &Name, error: ApiError) -> Self {
        WriteError::new(verb, kind, name, error).into()
    }
}

impl From<Problem> for StepError {
    fn from(problem: Problem) -> Self {
        Self::Failed { problem, is_transient: false, retry_after: None }
    }
}

impl From<api::Error> for StepError {
    fn from(error: api::Error) -> Self {
        Self::Failed { is_transient: error.is_transient(), retry_after: error.retry_after(), problem: error.into() }
    }
}

impl From<WriteError> for StepError {
    fn from(error: WriteError) -> Self {
        let WriteError::Failed(_, api_error) = &error else { return Self::Stale };

        let mut problem = Problem::new(Cause::WriteFailed, &error);
        problem.refused_fields = api_error.causes().iter().map(|cause| cause.field.clone()).collect();

        // Two plans can pick one node port; the loser sees the winner's Service a moment later.
        let is_port_taken = api_error.causes().iter().any(|cause| cause.message.contains("port is already allocated"));
        Self::Failed { problem, is_transient: api_error.is_transient() || is_port_taken, retry_after: None }
    }
}
