//! Deciding on one request, apart from HTTP.

use std::{str::FromStr, sync::Arc, time::Duration};

use serde_json::Value;
use tailkeeper_rules::{
    Finding, Kind, Lookup, Resource, RuleId, Settings, Verdict, defaults, validate, validate_deletion,
};

use crate::request::{AdmissionRequest, OldObject};

/// What the webhook needs from the program that runs it.
pub trait Host: Send + Sync {
    /// Calls `review` once. It is brief and never blocks, so a read lock may be held across it.
    fn with_lookup(&self, review: &mut dyn FnMut(&dyn Lookup));

    /// Called once for every `POST` to either endpoint, when its response is ready.
    fn observe(&self, observation: &Observation);
}

/// What the webhook decides by.
pub struct Admission {
    pub settings: Settings,
    pub mode: Mode,
    pub host: Arc<dyn Host>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Enforce,
    /// Admits everything, and turns each denial into a warning.
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the admission mode must be enforce or warn")]
pub struct UnknownMode;

impl FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(text: &str) -> Result<Self, UnknownMode> {
        match text {
            "enforce" => Ok(Self::Enforce),
            "warn" => Ok(Self::Warn),
            _ => Err(UnknownMode),
        }
    }
}

/// How one request ended, for metrics.
#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub endpoint: Endpoint,
    /// `None` for a refused request, and for one that no rule concerns.
    pub kind: Option<Kind>,
    pub outcome: Outcome,
    /// In warn mode too, a finding that would have denied the request has the verdict of a denial.
    pub findings: &'a [Finding],
    /// From the end of the request's headers to the reply.
    pub latency: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Endpoint {
    Validate,
    Mutate,
}

impl Endpoint {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::Mutate => "mutate",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Allowed,
    Patched,
    Warned,
    Denied,
    /// The request was no AdmissionReview, or broke a limit.
    Refused,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Patched => "patched",
            Self::Warned => "warned",
            Self::Denied => "denied",
            Self::Refused => "refused",
        }
    }
}

/// The answer to one request. The default admits it unchanged.
#[derive(Clone, Default)]
pub(crate) struct Decision {
    /// `None` if no rule concerns the request.
    pub kind: Option<Kind>,
    pub findings: Vec<Finding>,
    pub is_denied: bool,
    /// A JSON patch that is not empty.
    pub patch: Option<Vec<u8>>,
}

impl Decision {
    pub fn outcome(&self) -> Outcome {
        if self.is_denied {
            Outcome::Denied
        } else if self.patch.is_some() {
            Outcome::Patched
        } else if self.findings.is_empty() {
            Outcome::Allowed
        } else {
            Outcome::Warned
        }
    }
}

impl Admission {
    pub(crate) fn decide(&self, endpoint: Endpoint, request: &AdmissionRequest) -> Decision {
        let Some(kind) = request.kind_to_review() else {
            return Decision::default();
        };
        match endpoint {
            Endpoint::Mutate => {
                let patch = self.defaults_patch(kind, request);
                Decision { kind: Some(kind), findings: Vec::new(), is_denied: false, patch }
            }
            Endpoint::Validate => {
                let findings = self.findings(kind, request);
                let is_denied = self.mode == Mode::Enforce && findings.iter().any(Finding::is_denial);
                Decision { kind: Some(kind), findings, is_denied, patch: None }
            }
        }
    }

    fn findings(&self, kind: Kind, request: &AdmissionRequest) -> Vec<Finding> {
        let old = request.decode_old_object(kind);
        if request.is_deletion() {
            let Some(deleted) = old.resource() else {
                return Vec::new();
            };
            return self.run_rules(|lookup| validate_deletion(deleted, &self.settings, lookup));
        }

        let mut findings = match request.decode_object(kind) {
            Ok(new) => self.run_rules(|lookup| validate(&new, old.resource(), &self.settings, lookup)),
            Err(error) => {
                let is_deleting = old.resource().is_some_and(Resource::is_deleting);
                if is_deleting || self.settings.disabled.contains(&RuleId::SchemaConstraint) {
                    return Vec::new();
                }
                vec![Finding::from(error)]
            }
        };

        // Nobody can tell which faults an undecodable object had, and it must stay open to repair.
        if matches!(old, OldObject::Undecodable) {
            for finding in &mut findings {
                finding.verdict = Verdict::Warn;
            }
        }
        findings
    }

    /// Runs `rules` on the host's view of the cluster.
    fn run_rules(&self, rules: impl Fn(&dyn Lookup) -> Vec<Finding>) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.host.with_lookup(&mut |lookup| findings = rules(lookup));
        findings
    }

    /// The JSON patch that writes the defaults. An object that cannot be parsed gets none: validation reports it.
    fn defaults_patch(&self, kind: Kind, request: &AdmissionRequest) -> Option<Vec<u8>> {
        let new: Value = serde_json::from_str(request.object?.get()).ok()?;
        let old: Option<Value> = request.old_object.and_then(|json| serde_json::from_str(json.get()).ok());
        let patch = defaults(kind, &new, old.as_ref(), &self.settings);
        if patch.is_empty() {
            return None;
        }
        serde_json::to_vec(&patch).ok()
    }
}
