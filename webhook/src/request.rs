//! Reading an AdmissionReview, without building a tree of the objects in it.

use serde::Deserialize;
use serde_json::value::RawValue;
use tailkeeper_rules::{DecodeError, Kind, Resource};

use crate::refusal::Refusal;

/// The deepest of real objects, managed fields included, reach about 20.
const MAX_DEPTH: usize = 100;
/// A value costs far more memory than text. Two of the largest objects that etcd stores by default have fewer.
const MAX_VALUES: usize = 300_000;

#[derive(Deserialize)]
struct AdmissionReview<'a> {
    #[serde(borrow)]
    request: AdmissionRequest<'a>,
}

/// The `request` of an AdmissionReview. Its objects stay JSON text, so that one that cannot be decoded still gets a
/// verdict.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AdmissionRequest<'a> {
    pub uid: String,
    pub kind: GroupKind,
    operation: String,
    sub_resource: Option<String>,
    pub name: Option<String>,
    namespace: Option<String>,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub struct GroupKind {
    #[serde(default)]
    pub group: String,
    pub kind: String,
}

impl<'a> AdmissionRequest<'a> {
    /// Reads the request out of the body of an AdmissionReview.
    pub fn parse(body: &'a [u8]) -> Result<Self, Refusal> {
        check_depth_and_values(body)?;
        let review: AdmissionReview = serde_json::from_slice(body)
            .map_err(|error| Refusal::Malformed { line: error.line(), column: error.column() })?;
        Ok(review.request)
    }

    /// The object's kind, unless no rule concerns it, this operation on it, or this subresource.
    pub fn kind_to_review(&self) -> Option<Kind> {
        if self.sub_resource.as_ref().is_some_and(|name| !name.is_empty()) {
            return None;
        }
        let kind = Kind::find(&self.kind.group, &self.kind.kind)?;
        match self.operation.as_str() {
            "CREATE" | "UPDATE" => Some(kind),
            // Deleting one of these gets a warning while it is in use.
            "DELETE" if matches!(kind, Kind::ProxyGroup | Kind::ProxyClass) => Some(kind),
            _ => None,
        }
    }

    pub fn is_deletion(&self) -> bool {
        self.operation == "DELETE"
    }

    /// The object's kind and name, with its namespace if it has one: `Ingress "shop/web"`.
    pub fn describe_object(&self) -> String {
        let name = self.name.as_deref().unwrap_or_default();
        let full_name = match self.namespace.as_deref() {
            None | Some("") => name.to_owned(),
            Some(namespace) => format!("{namespace}/{name}"),
        };
        format!("{} {full_name:?}", self.kind.kind)
    }

    /// Decodes `object`. A missing one is read as `null`.
    pub fn decode_object(&self, kind: Kind) -> Result<Resource, DecodeError> {
        let json = self.object.map_or("null", RawValue::get);
        Resource::decode_in(kind, json, self.namespace())
    }

    /// Decodes `oldObject`.
    pub fn decode_old_object(&self, kind: Kind) -> OldObject {
        let Some(json) = self.old_object else {
            return OldObject::Absent;
        };
        match Resource::decode_in(kind, json.get(), self.namespace()) {
            Ok(resource) => OldObject::Decoded(resource),
            Err(_) => OldObject::Undecodable,
        }
    }

    fn namespace(&self) -> &str {
        match self.namespace.as_deref() {
            None | Some("") => "default",
            Some(namespace) => namespace,
        }
    }
}

/// The stored version of the object under review.
pub enum OldObject {
    /// The object is being created.
    Absent,
    Undecodable,
    Decoded(Resource),
}

impl OldObject {
    pub fn resource(&self) -> Option<&Resource> {
        match self {
            Self::Decoded(resource) => Some(resource),
            Self::Absent | Self::Undecodable => None,
        }
    }
}

/// Enforces [`MAX_DEPTH`] and [`MAX_VALUES`] before anything is parsed.
///
/// serde_json has no limit on values. It limits depth only in the fields that it decodes, and skips the others at any
/// depth.
fn check_depth_and_values(json: &[u8]) -> Result<(), Refusal> {
    let mut depth: usize = 0;
    let mut values: usize = 0;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'{' | b'[' => {
                depth += 1;
                values += 1;
                if depth > MAX_DEPTH {
                    return Err(Refusal::TooDeep { limit: MAX_DEPTH });
                }
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' => values += 1,
            b'"' => skip_string(&mut bytes),
            _ => {}
        }
    }
    if values > MAX_VALUES {
        return Err(Refusal::TooManyValues { limit: MAX_VALUES });
    }
    Ok(())
}

/// Advances past the closing quote of a JSON string whose opening quote has been read.
fn skip_string(bytes: &mut std::slice::Iter<'_, u8>) {
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => return,
            b'\\' => {
                // The escaped byte may be a quote.
                bytes.next();
            }
            _ => {}
        }
    }
}
