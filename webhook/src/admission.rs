//! Deciding on one request, apart from HTTP.

use std::{str::FromStr, sync::Arc, time::Duration};

use serde_json::{Value, value::RawValue};
use tailkeeper_rules::{
    Finding, Kind, Lookup, Resource, RuleId, Settings, Verdict, defaults, validate, validate_deletion,
};

use crate::reply;
use crate::request::{Decoded, Refusal, Request, check_shape};

/// What the webhook needs from the program that runs it.
pub trait Host: Send + Sync {
    /// Calls `review` once. It is brief and never blocks, so a read lock may be held across it.
    fn with_lookup(&self, review: &mut dyn FnMut(&dyn Lookup));

    /// Is told of every request to either endpoint.
    fn observe(&self, observation: &Observation);
}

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

#[derive(Clone, Copy, Debug)]
pub struct Observation<'a> {
    pub endpoint: Endpoint,
    /// `None` for a refused request, and for one that no rule concerns.
    pub kind: Option<Kind>,
    pub outcome: Outcome,
    /// In warn mode, those that would have denied keep that verdict.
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

#[derive(Default)]
pub(crate) struct Decision {
    pub kind: Option<Kind>,
    pub findings: Vec<Finding>,
    pub is_denied: bool,
    /// A JSON patch that is not empty.
    pub patch: Option<Vec<u8>>,
}

impl Decision {
    pub fn outcome(&self) -> Outcome {
        match self {
            Self { is_denied: true, .. } => Outcome::Denied,
            Self { patch: Some(_), .. } => Outcome::Patched,
            Self { findings, .. } if findings.is_empty() => Outcome::Allowed,
            _ => Outcome::Warned,
        }
    }
}

impl Admission {
    /// Gives the reply too.
    pub(crate) fn decide(&self, endpoint: Endpoint, body: &[u8]) -> Result<(Decision, Vec<u8>), Refusal> {
        check_shape(body)?;
        let mut decision = Decision::default();
        let reply = match endpoint {
            Endpoint::Mutate => {
                let request = Request::parse(body)?;
                decision.kind = request.judged_kind();
                decision.patch = decision.kind.and_then(|kind| self.patch(kind, &request));
                reply::encode(&request, &decision)
            }
            Endpoint::Validate => {
                let request = Request::decode(body)?;
                decision.kind = request.judged_kind();
                decision.findings = decision.kind.map(|kind| self.findings(kind, &request)).unwrap_or_default();
                decision.is_denied = self.mode == Mode::Enforce && decision.findings.iter().any(Finding::is_denial);
                reply::encode(&request, &decision)
            }
        };
        Ok((decision, reply.map_err(|_| Refusal::Aborted)?))
    }

    fn findings(&self, kind: Kind, request: &Request<Decoded>) -> Vec<Finding> {
        let old = &request.old_object;
        let readable_old = old.as_ref().and_then(|old| old.as_ref().ok());
        let mut findings = Vec::new();
        if request.is_deletion() {
            if let Some(deleted) = readable_old {
                self.host.with_lookup(&mut |lookup| findings = validate_deletion(deleted, &self.settings, lookup));
            }
            return findings;
        }
        match request.object.clone().unwrap_or_else(|| Resource::decode(kind, "null")) {
            Ok(new) => {
                self.host.with_lookup(&mut |lookup| findings = validate(&new, readable_old, &self.settings, lookup))
            }
            Err(_) if readable_old.is_some_and(Resource::is_deleting) => {}
            Err(_) if self.settings.disabled.contains(&RuleId::SchemaConstraint) => {}
            Err(error) => findings.push(error.into()),
        }
        // Nobody can tell which faults an unreadable object had, and it must stay open to repair.
        if matches!(old, Some(Err(_))) {
            findings.iter_mut().for_each(|finding| finding.verdict = Verdict::Warn);
        }
        findings
    }

    /// What cannot be parsed is left as it is, for validation to speak about.
    fn patch(&self, kind: Kind, request: &Request<&RawValue>) -> Option<Vec<u8>> {
        let parse = |raw: Option<&RawValue>| serde_json::from_str::<Value>(raw?.get()).ok();
        let patch = defaults(kind, &parse(request.object)?, parse(request.old_object).as_ref(), &self.settings);
        if patch.is_empty() { None } else { serde_json::to_vec(&patch).ok() }
    }
}
