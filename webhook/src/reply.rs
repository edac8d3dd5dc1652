//! Writing a decision as an AdmissionReview.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use tailkeeper_rules::Finding;

use crate::{admission::Decision, request::Request};

/// More denials or warnings than this are only counted.
const MAX_LINES: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
}

#[derive(Serialize)]
struct Status<'a> {
    status: &'static str,
    code: u16,
    reason: &'static str,
    message: String,
    details: Details<'a>,
}

#[derive(Serialize)]
struct Details<'a> {
    group: &'a str,
    kind: &'a str,
    name: &'a str,
    causes: Vec<Cause>,
}

#[derive(Serialize)]
struct Cause {
    reason: &'static str,
    field: String,
    message: String,
}

pub fn encode<O>(request: &Request<O>, decision: &Decision) -> serde_json::Result<Vec<u8>> {
    let (denials, others): (Vec<_>, Vec<_>) =
        decision.findings.iter().partition(|finding| decision.is_denied && finding.is_denial());
    let warning =
        |finding: &&Finding| format!("{}{finding}", if finding.is_denial() { "would be denied: " } else { "" });
    let response = Response {
        uid: &request.uid,
        allowed: !decision.is_denied,
        status: decision.is_denied.then(|| status(request, &denials)),
        warnings: others.iter().take(MAX_LINES).map(warning).chain(overflow(&others)).collect(),
        patch_type: decision.patch.as_ref().map(|_| "JSONPatch"),
        patch: decision.patch.as_ref().map(|patch| BASE64_STANDARD.encode(patch)),
    };
    serde_json::to_vec(&Review { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
}

/// kubectl prints the causes and drops the message; other clients do the opposite. So each holds every fault.
fn status<'a, O>(request: &'a Request<O>, denials: &[&Finding]) -> Status<'a> {
    let listed = denials.iter().take(MAX_LINES).map(|finding| (finding.field.to_string(), finding.message()));
    let (lines, causes): (Vec<_>, Vec<_>) = listed
        .chain(overflow(denials).map(|rest| ("object".into(), rest)))
        .map(|(field, message)| (format!("{field}: {message}"), Cause { reason: "FieldValueInvalid", field, message }))
        .unzip();
    let name = request.name.as_deref().unwrap_or_default();
    let details = Details { group: &request.kind.group, kind: &request.kind.kind, name, causes };
    Status { status: "Failure", code: 422, reason: "Invalid", message: lines.join("\n"), details }
}

fn overflow(findings: &[&Finding]) -> Option<String> {
    let rest = findings.len().saturating_sub(MAX_LINES);
    (rest > 0).then(|| format!("{rest} more findings are left out; tailkeeper check lists them"))
}
