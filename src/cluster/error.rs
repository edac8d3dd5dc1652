//! What can go wrong in a call to the API server.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{message}")]
    Refused { code: u16, message: String },
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("the API server's reply cannot be read: {0}")]
    Garbled(String),
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        match self {
            Error::Refused { code, .. } => Some(*code),
            _ => None,
        }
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

    pub(super) fn unreachable(error: &dyn std::error::Error) -> Self {
        let mut root = error;
        while let Some(source) = root.source() {
            root = source;
        }
        Error::Unreachable(root.to_string())
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Error::Refused { code: status.code, message: status.message },
            other => Error::unreachable(&other),
        }
    }
}

impl From<serde_json::Error> for Error {
    // The parser's own text can quote the input, which may be a Secret.
    fn from(error: serde_json::Error) -> Self {
        Error::Garbled(format!("unexpected JSON at column {}", error.column()))
    }
}
