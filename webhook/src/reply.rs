//! Writing a decision as an AdmissionReview.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use tailkeeper_rules::Finding;

use crate::{admission::Decision, request::AdmissionRequest};

/// The most denials, and the most warnings, that a reply lists. The rest are only counted.
const MAX_LISTED: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionReview<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: AdmissionResponse<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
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

impl Cause {
    fn invalid(field: String, message: String) -> Self {
        Self { reason: "FieldValueInvalid", field, message }
    }
}

/// The JSON of the AdmissionReview that answers `request`.
pub fn encode(request: &AdmissionRequest, decision: &Decision) -> serde_json::Result<Vec<u8>> {
    // In warn mode nothing is denied, so every finding is a warning.
    let (denials, warnings): (Vec<&Finding>, Vec<&Finding>) =
        decision.findings.iter().partition(|finding| decision.is_denied && finding.is_denial());

    let mut response = AdmissionResponse {
        uid: &request.uid,
        allowed: !decision.is_denied,
        status: decision.is_denied.then(|| denial_status(request, &denials)),
        warnings: warning_lines(&warnings),
        patch_type: None,
        patch: None,
    };
    if let Some(patch) = &decision.patch {
        response.patch_type = Some("JSONPatch");
        response.patch = Some(BASE64_STANDARD.encode(patch));
    }
    serde_json::to_vec(&AdmissionReview { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
}

fn warning_lines(findings: &[&Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings.iter().take(MAX_LISTED) {
        if finding.is_denial() {
            lines.push(format!("would be denied: {finding}"));
        } else {
            lines.push(finding.to_string());
        }
    }
    if let Some(note) = omission_note(findings) {
        lines.push(note);
    }
    lines
}

/// kubectl prints the details of a lone denial, but only the messages of several, as other clients do of any. So each
/// names the object and holds every fault.
fn denial_status<'a>(request: &'a AdmissionRequest, denials: &[&Finding]) -> Status<'a> {
    let mut causes = Vec::new();
    for finding in denials.iter().take(MAX_LISTED) {
        causes.push(Cause::invalid(finding.field.to_string(), finding.message()));
    }
    if let Some(note) = omission_note(denials) {
        causes.push(Cause::invalid("object".to_owned(), note));
    }

    let lines: Vec<String> = causes.iter().map(|cause| format!("{}: {}", cause.field, cause.message)).collect();
    let name = request.name.as_deref().unwrap_or_default();
    let details = Details { group: &request.kind.group, kind: &request.kind.kind, name, causes };
    let message = format!("{} is invalid: {}", request.describe_object(), lines.join("\n"));
    Status { status: "Failure", code: 422, reason: "Invalid", message, details }
}

/// Says how many findings are beyond [`MAX_LISTED`], if any are.
fn omission_note(findings: &[&Finding]) -> Option<String> {
    if findings.len() <= MAX_LISTED {
        return None;
    }
    let omitted = findings.len() - MAX_LISTED;
    Some(format!("{omitted} more findings are left out; tailkeeper check lists them"))
}
