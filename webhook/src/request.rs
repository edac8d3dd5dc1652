//! Reading an AdmissionReview, without building a tree of the objects in it.

use std::borrow::Cow;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::value::RawValue;
use tailkeeper_rules::Kind;

/// An update carries two objects of up to 3 MiB each.
pub const MAX_BODY_BYTES: usize = 7 << 20;
/// The deepest of real objects, managed fields included, reach about 20.
const MAX_DEPTH: usize = 100;
/// A value costs far more memory than text. Two of the largest objects that etcd stores by default have fewer.
const MAX_VALUES: usize = 300_000;

/// Why a request gets no verdict.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the Content-Type must be application/json")]
    ContentType,
    #[error("the body is larger than 7 MiB")]
    TooLarge,
    #[error("the body has more than {MAX_VALUES} values")]
    TooManyValues,
    #[error("the headers are larger than 32 KiB")]
    HeadersTooLarge,
    #[error("the body did not arrive in time")]
    Stalled,
    #[error("the body was cut short")]
    Truncated,
    #[error("the body is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("the body is not an AdmissionReview with a request: see line {line}, column {column}")]
    Malformed { line: usize, column: usize },
    #[error("the review could not be finished")]
    Aborted,
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        tracing::debug!(refusal = %self, "refused an admission request");
        let status = match self {
            Self::ContentType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge | Self::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Truncated | Self::TooDeep | Self::Malformed { .. } => StatusCode::BAD_REQUEST,
            Self::Aborted => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, [(header::CONNECTION, "close")], format!("{self}\n")).into_response()
    }
}

#[derive(Deserialize)]
struct Review<'a> {
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: GroupKind<'a>,
    #[serde(borrow)]
    operation: Cow<'a, str>,
    sub_resource: Option<String>,
    pub name: Option<String>,
    namespace: Option<String>,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct GroupKind<'a> {
    #[serde(borrow, default)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

impl<'a> Request<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Refusal> {
        check_shape(body)?;
        let review: Review = serde_json::from_slice(body)
            .map_err(|error| Refusal::Malformed { line: error.line(), column: error.column() })?;
        Ok(review.request)
    }

    /// The object's kind, unless no rule concerns it, this operation on it, or this subresource.
    pub fn judged_kind(&self) -> Option<Kind> {
        let is_whole = self.sub_resource.as_deref().is_none_or(str::is_empty);
        Kind::find(&self.kind.group, &self.kind.kind).filter(|kind| {
            let can_be_in_use = matches!(kind, Kind::ProxyGroup | Kind::ProxyClass);
            is_whole && (matches!(&*self.operation, "CREATE" | "UPDATE") || (self.is_deletion() && can_be_in_use))
        })
    }

    pub fn is_deletion(&self) -> bool {
        self.operation == "DELETE"
    }

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().filter(|namespace| !namespace.is_empty()).unwrap_or("default")
    }
}

/// The parser limits depth only in the fields that it reads, and skips the others at any depth.
fn check_shape(json: &[u8]) -> Result<(), Refusal> {
    // Most reviews have too few brackets to break a limit, and counting is much faster than following strings.
    let brackets = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(matches!(byte, b'{' | b'['))).sum::<u8>();
    if json.len() <= MAX_VALUES && json.chunks(128).map(|it| usize::from(brackets(it))).sum::<usize>() <= MAX_DEPTH {
        return Ok(());
    }
    let (mut depth, mut values, mut bytes) = (0, 0, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'[' if depth == MAX_DEPTH => return Err(Refusal::TooDeep),
            b'{' | b'[' => (depth, values) = (depth + 1, values + 1),
            b',' => values += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            b'"' => {
                while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
                    bytes.next();
                }
            }
            _ => {}
        }
    }
    if values > MAX_VALUES { Err(Refusal::TooManyValues) } else { Ok(()) }
}
