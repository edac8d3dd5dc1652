//! What can go wrong in a call to the API server.

use kube::core::Status;
use kube::core::response::StatusCause;

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's reply cannot be read: {0}")]
    Garbled(String),
}

impl ApiError {
    /// The HTTP status code, if the API server gave one.
    pub fn code(&self) -> Option<u16> {
        match self {
            ApiError::Refused(status) => Some(status.code),
            ApiError::Unreachable(_) | ApiError::Garbled(_) => None,
        }
    }

    /// The fields that the API server found fault with.
    pub fn causes(&self) -> &[StatusCause] {
        let ApiError::Refused(status) = self else { return &[] };
        status.details.as_ref().map_or(&[], |details| &details.causes)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409)
    }

    /// Whether the same request may well succeed a moment later.
    pub fn is_transient(&self) -> bool {
        self.code().is_none_or(|code| matches!(code, 408 | 429 | 500..))
    }

    pub(crate) fn refused(code: u16, message: impl ToString) -> Self {
        ApiError::Refused(Box::new(Status { code, message: message.to_string(), ..Status::default() }))
    }

    pub(super) fn unreachable(error: &dyn std::error::Error) -> Self {
        let mut root = error;
        while let Some(source) = root.source() {
            root = source;
        }
        ApiError::Unreachable(root.to_string())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => ApiError::Refused(status),
            other => ApiError::unreachable(&other),
        }
    }
}

impl From<serde_json::Error> for ApiError {
    // The parser's own text can quote the input, which may be a Secret.
    fn from(error: serde_json::Error) -> Self {
        ApiError::Garbled(format!("unexpected JSON at column {}", error.column()))
    }
}
