//! Whether the credentials may assign each list of tags. Only minting a key tells, so each key is revoked at once.

use std::time::Duration;

use futures::{StreamExt, stream};
use tailkeeper_tailscale::api::{Client, ErrorKind, KeyId, TRIAL_KEY_SECONDS};
use tokio::time::timeout;

use super::deadline::{CallError, Deadline};
use super::needs::TagRequest;
use super::report::{Outcome, counted, name_some};

/// Any team can ask for tags, and each list costs a key.
const MAX_TRIALS: usize = 20;
const TRIALS_AT_ONCE: usize = 4;
/// Neither Ctrl-C nor the deadline cuts these two short, since that could leave a key behind.
const TIME_TO_MINT: Duration = Duration::from_secs(5);
const TIME_TO_REVOKE: Duration = Duration::from_secs(4);

/// How the list of keys showed a trial key while that was valid.
#[derive(Clone, Copy, PartialEq)]
pub enum Listed {
    WithDescription,
    WithoutDescription,
    Missing,
}

struct Trial<'a> {
    request: &'a TagRequest,
    minted: Result<KeyId, CallError>,
    listed: Option<Result<Listed, CallError>>,
    /// The description of a key that may still be valid.
    left_behind: Option<String>,
}

/// The trials on one tailnet.
pub struct Trials<'a> {
    trials: Vec<Trial<'a>>,
    untried: usize,
}

impl<'a> Trials<'a> {
    pub async fn run(client: &Client, deadline: &Deadline, requests: &'a [TagRequest]) -> Self {
        let tried = requests.iter().take(MAX_TRIALS).enumerate();
        let trials = stream::iter(tried).map(|(index, request)| run_trial(client, deadline, request, index));
        // In any order, so that one that hangs holds up no other.
        let mut trials: Vec<Trial> = trials.buffer_unordered(TRIALS_AT_ONCE).collect().await;
        trials.sort_by_key(|trial| &trial.request.tags);
        Self { trials, untried: requests.len().saturating_sub(MAX_TRIALS) }
    }

    /// Whether the credentials were refused a key, whatever its tags.
    pub fn lacks_scope(&self) -> bool {
        self.trials.iter().any(|trial| trial.was_refused_as(ErrorKind::ScopeMissing))
    }

    pub fn listed(&self) -> Option<Result<Listed, CallError>> {
        self.trials.iter().find_map(|trial| trial.listed.clone())
    }

    pub fn judge_tags(&self) -> Outcome {
        let mut refused = Vec::new();
        let mut permitted = Vec::new();
        for trial in &self.trials {
            let TagRequest { tags, requester } = trial.request;
            if trial.was_refused_as(ErrorKind::TagNotPermitted) {
                refused.push(format!("{} ({requester})", tags.join(",")));
            } else if trial.minted.is_ok() {
                permitted.push(tags.join(","));
            }
        }

        if !refused.is_empty() {
            return Outcome::failed(
                format_args!("the credentials may not assign {}", name_some(&refused, ", ")),
                "in tagOwners of the tailnet policy, list each of these tags with the credentials' tag as an owner",
            );
        }
        if let Some(error) = self.trials.iter().find_map(|trial| trial.minted.as_ref().err()) {
            return error.clone().into();
        }
        let mut message = format!("the credentials may assign {}", name_some(&permitted, " and "));
        if self.untried > 0 {
            message += &format!("; {} more lists of tags were not tried", self.untried);
        }
        Outcome::passed(message)
    }

    pub fn judge_cleanup(&self) -> Outcome {
        let left: Vec<String> = self.trials.iter().filter_map(|trial| trial.left_behind.clone()).collect();
        if !left.is_empty() {
            let minutes = TRIAL_KEY_SECONDS / 60;
            return Outcome::failed(
                format_args!("these trial keys may still be valid: {}", name_some(&left, ", ")),
                format_args!("revoke them in the admin console, or wait {minutes} minutes until they expire"),
            );
        }
        let minted = self.trials.iter().filter(|trial| trial.minted.is_ok()).count();
        Outcome::passed(format_args!("revoked {}", counted(minted, "trial key")))
    }
}

impl Trial<'_> {
    fn may_have_a_key(&self) -> bool {
        match &self.minted {
            Err(CallError::Tailnet(error)) => matches!(error.kind(), ErrorKind::Transient | ErrorKind::Other),
            _ => true,
        }
    }

    fn was_refused_as(&self, kind: ErrorKind) -> bool {
        matches!(&self.minted, Err(CallError::Tailnet(error)) if error.kind() == kind)
    }
}

async fn run_trial<'a>(client: &Client, deadline: &Deadline, request: &'a TagRequest, index: usize) -> Trial<'a> {
    let mut trial = Trial { request, minted: Err(CallError::TimedOut), listed: None, left_behind: None };
    if deadline.has_passed() {
        return trial;
    }

    let description = format!("tailkeeper doctor {:016x}", fastrand::u64(..));
    if let Ok(answer) = timeout(TIME_TO_MINT, client.create_trial_key(&request.tags, &description)).await {
        trial.minted = answer.map_err(CallError::from);
    }
    if !trial.may_have_a_key() {
        return trial;
    }

    // One look shows how keys are listed.
    if index == 0
        && let Ok(id) = &trial.minted
    {
        trial.listed = Some(look_for(client, deadline, id, &description).await);
    }
    let revoked = timeout(TIME_TO_REVOKE, revoke(client, &trial.minted, &description)).await;
    if revoked != Ok(true) {
        trial.left_behind = Some(format!("{description:?}"));
    }
    trial
}

async fn look_for(client: &Client, deadline: &Deadline, id: &KeyId, description: &str) -> Result<Listed, CallError> {
    let keys = deadline.call(client.list_keys()).await?;
    Ok(match keys.iter().find(|key| key.id == *id) {
        Some(key) if key.description == description => Listed::WithDescription,
        Some(_) => Listed::WithoutDescription,
        None => Listed::Missing,
    })
}

/// Returns whether it is certain that no key is left.
async fn revoke(client: &Client, minted: &Result<KeyId, CallError>, description: &str) -> bool {
    if let Ok(id) = minted {
        // Revoking twice does no harm, so a failure is worth a second try.
        return client.revoke_key(id).await.is_ok() || client.revoke_key(id).await.is_ok();
    }

    // The key may have been made although no answer came.
    let Ok(keys) = client.list_keys().await else { return false };
    match keys.iter().find(|key| key.description == description) {
        Some(key) => client.revoke_key(&key.id).await.is_ok(),
        // Unless it was refused, the request may yet be carried out, and the list may lag.
        None => matches!(minted, Err(CallError::Tailnet(error)) if !error.is_transient()),
    }
}
