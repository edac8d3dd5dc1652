//! The HTTP errors that a request gets in place of a verdict.

use axum::http::{StatusCode, header::CONNECTION};
use axum::response::{IntoResponse, Response};

/// Why a request gets no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the Content-Type must be application/json")]
    ContentType,
    #[error("the body is larger than 7 MiB")]
    TooLarge,
    #[error("the body has more than {limit} values")]
    TooManyValues { limit: usize },
    #[error("the headers are larger than 32 KiB")]
    HeadersTooLarge,
    #[error("the body did not arrive in time")]
    TimedOut,
    #[error("the body was cut short")]
    Truncated,
    #[error("the body is nested more than {limit} levels deep")]
    TooDeep { limit: usize },
    #[error("the body is not an AdmissionReview with a request: see line {line}, column {column}")]
    Malformed { line: usize, column: usize },
    #[error("the review could not be finished")]
    Internal,
}

impl Refusal {
    fn status(&self) -> StatusCode {
        match self {
            Self::ContentType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge | Self::TooManyValues { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::TimedOut => StatusCode::REQUEST_TIMEOUT,
            Self::Truncated | Self::TooDeep { .. } | Self::Malformed { .. } => StatusCode::BAD_REQUEST,
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        tracing::debug!(refusal = %self, "refused an admission request");
        // Part of the body may be unread, so the connection cannot carry another request.
        (self.status(), [(CONNECTION, "close")], format!("{self}\n")).into_response()
    }
}
