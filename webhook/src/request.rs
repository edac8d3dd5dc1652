//! Reading an AdmissionReview, without building a tree of the objects in it.

use std::borrow::Cow;

use hyper::StatusCode;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tailkeeper_api::{Ingress, Service};
use tailkeeper_rules::{DecodeError, Kind, Resource};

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

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::ContentType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge | Self::TooManyValues => StatusCode::PAYLOAD_TOO_LARGE,
            Self::HeadersTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Truncated | Self::TooDeep | Self::Malformed { .. } => StatusCode::BAD_REQUEST,
            Self::Aborted => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

#[derive(Deserialize)]
struct Review<'a, O> {
    #[serde(borrow)]
    request: Request<'a, O>,
}

pub type Decoded = Result<Resource, DecodeError>;

/// `O` is how its objects are held.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a, O> {
    #[serde(borrow)]
    pub uid: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: GroupKind<'a>,
    #[serde(borrow)]
    operation: Cow<'a, str>,
    sub_resource: Option<String>,
    pub name: Option<String>,
    namespace: Option<String>,
    pub object: Option<O>,
    pub old_object: Option<O>,
}

#[derive(Deserialize)]
pub struct GroupKind<'a> {
    #[serde(borrow, default)]
    pub group: Cow<'a, str>,
    #[serde(borrow)]
    pub kind: Cow<'a, str>,
}

impl<'a> Request<'a, &'a RawValue> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Refusal> {
        let review: Review<_> = serde_json::from_slice(body)
            .map_err(|error| Refusal::Malformed { line: error.line(), column: error.column() })?;
        Ok(review.request)
    }
}

impl<'a> Request<'a, Decoded> {
    /// Its objects are left out if no rule concerns them.
    pub fn decode(body: &'a [u8]) -> Result<Self, Refusal> {
        let common = |text| {
            Self::of::<Ingress>(text, r#""kind":"Ingress""#)
                .or_else(|| Self::of::<Service>(text, r#""kind":"Service""#))
        };
        if let Some(request) = str::from_utf8(body).ok().and_then(common) {
            return Ok(request);
        }
        let request = Request::parse(body)?;
        let kind = request.judged_kind();
        Ok(request.map(|raw, namespace| Some(Resource::decode_in(kind?, raw.get(), namespace))))
    }

    /// Reads a review of this kind in one scan. Finding an object, and then decoding it, takes a tenth longer.
    fn of<T: DeserializeOwned + Into<Resource>>(text: &'a str, hint: &str) -> Option<Self> {
        let review: Review<T> = serde_json::from_str(Some(text).filter(|text| text.contains(hint))?).ok()?;
        let request = review.request.map(|object, namespace| Some(Ok(object.into().completed(namespace))));
        let kind = request.object.as_ref()?.as_ref().ok().map(Resource::kind);
        (kind == request.judged_kind()).then_some(request)
    }
}

impl<'a, O> Request<'a, O> {
    fn map<T>(mut self, convert: impl Fn(O, &str) -> Option<T>) -> Request<'a, T> {
        let [object, old_object] =
            [self.object.take(), self.old_object.take()].map(|it| convert(it?, self.namespace()));
        let Self { uid, kind, operation, sub_resource, name, namespace, .. } = self;
        Request { uid, kind, operation, sub_resource, name, namespace, object, old_object }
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
pub fn check_shape(json: &[u8]) -> Result<(), Refusal> {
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
