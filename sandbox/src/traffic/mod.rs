//! A record of the operator's requests to one API, and the place where faults are injected into them.

mod api_proxy;
mod delivered;
pub mod faults;
mod injection;
#[cfg(test)]
mod tests;
mod watches;

use std::{
    fmt,
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{
    runtime::{block_on, patiently},
    server::{Response, respond_json},
};
pub(crate) use api_proxy::ApiProxy;
use injection::Hits;
pub use injection::Injection;
pub use watches::Watches;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

/// One request to the Kubernetes or Tailscale API.
#[derive(Clone, Debug)]
pub struct Call {
    /// The name of the operator replica. Empty on the Tailscale API, which cannot tell.
    pub replica: String,
    pub verb: Verb,
    /// The plural, such as `secrets`. On the Tailscale API: `oauth`, `keys`, `devices`, `services` or `settings`.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    /// For a creation, the name or `generateName` in the body.
    pub name: String,
    pub uri: String,
    pub dry_run: bool,
    pub body: bytes::Bytes,
    /// `None` while in flight, or if the reply was never sent.
    pub status: Option<u16>,
}

impl Call {
    /// Whether this asks to change something stored. Tokens, access reviews and dry runs do not.
    pub fn is_write(&self) -> bool {
        let stores_nothing =
            self.resource == "oauth" || self.resource.ends_with("reviews") || self.subresource == "token";
        !(matches!(self.verb, Verb::Get | Verb::List | Verb::Watch) || self.dry_run || stores_nothing)
    }

    /// A write other than to a Lease, which a leader renews even at rest.
    pub fn is_change(&self) -> bool {
        self.is_write() && self.resource != "leases"
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let status = self.status.map_or("no reply".to_owned(), |code| code.to_string());
        write!(out, "{:?} {} {} -> {status}", self.verb, self.uri, self.name)
    }
}

#[derive(Clone)]
pub enum Fault {
    /// Answers with this status, such as 409, 410 or 503, and applies nothing.
    Status(u16),
    /// Answers 429 with `Retry-After`.
    Throttle { seconds: u32 },
    /// Holds the request for a while and then lets it through.
    Delay(Duration),
    /// Lets the request through, and dates the reply by a clock that is this far ahead.
    Date(jiff::SignedDuration),
    /// Closes the connection and applies nothing.
    LostRequest,
    /// Applies the request and closes the connection without answering.
    LostReply,
    /// Runs the hook, and then lets the request through.
    BeforeApplying(Arc<dyn Fn() + Send + Sync>),
    /// Applies the request, runs the hook, and closes the connection without answering.
    AfterApplying(Arc<dyn Fn() + Send + Sync>),
}

type Rule = dyn Fn(&Call) -> Option<Fault> + Send + Sync;

#[derive(Default)]
pub struct Traffic {
    calls: watch::Sender<Vec<Call>>,
    rules: Mutex<Vec<Weak<Rule>>>,
}

impl Traffic {
    /// The number of calls so far, to pass to [`Self::since`] later.
    pub fn mark(&self) -> usize {
        self.calls.borrow().len()
    }

    pub fn since(&self, mark: usize) -> Vec<Call> {
        self.calls.borrow()[mark..].to_vec()
    }

    pub fn calls(&self) -> Vec<Call> {
        self.since(0)
    }

    /// The calls since `mark` that pass [`Call::is_change`].
    pub fn changes_since(&self, mark: usize) -> Vec<Call> {
        self.calls.borrow()[mark..].iter().filter(|call| call.is_change()).cloned().collect()
    }

    /// The calls that were answered 403.
    pub fn forbidden(&self) -> Vec<Call> {
        self.calls.borrow().iter().filter(|call| call.status == Some(403)).cloned().collect()
    }

    /// Waits for a call since `mark` that passes `test`.
    pub fn wait_for(&self, mark: usize, test: impl Fn(&Call) -> bool) -> Result<Call> {
        let find = |calls: &[Call]| calls[mark..].iter().find(|call| test(call)).cloned();
        patiently(async { self.calls.subscribe().wait_for(|calls| find(calls).is_some()).await.is_ok() });
        find(&self.calls.borrow()).context("the awaited call never came")
    }

    /// Waits for a change since `mark`, but no longer than `limit`.
    pub fn wait_for_change(&self, mark: usize, limit: Duration) {
        let has_change = |calls: &Vec<Call>| calls[mark..].iter().any(Call::is_change);
        block_on(async { tokio::time::timeout(limit, self.calls.subscribe().wait_for(has_change)).await.is_ok() });
    }

    /// Waits until no call that passes `test` has come for `lull`, and gives the mark at that point. This is for the
    /// official operator, which shows no queue; ours has [`Sandbox::wait_for_rest`](crate::Sandbox::wait_for_rest).
    pub fn wait_for_lull(&self, lull: Duration, test: impl Fn(&Call) -> bool) -> Result<usize> {
        let quiet = patiently(async {
            loop {
                let (mark, mut calls) = (self.mark(), self.calls.subscribe());
                if tokio::time::timeout(lull, calls.wait_for(|calls| calls[mark..].iter().any(&test))).await.is_err() {
                    return mark;
                }
            }
        });
        quiet.with_context(|| {
            let calls = self.calls.borrow();
            let latest: Vec<_> = calls.iter().rev().filter(|call| test(call)).take(8).map(Call::to_string).collect();
            format!("the calls never stopped. The latest:\n{}", latest.join("\n"))
        })
    }

    /// Asks `rule` about every call from now on. [`faults`] has ready-made rules.
    #[track_caller]
    #[must_use = "the faults stop when this is dropped"]
    pub fn inject(&self, rule: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) -> Injection {
        Self::inject_across(&[self], rule)
    }

    /// One rule for several APIs, which must strike on any of them.
    #[track_caller]
    #[must_use = "the faults stop when this is dropped"]
    pub fn inject_across(apis: &[&Self], rule: impl Fn(&Call) -> Option<Fault> + Send + Sync + 'static) -> Injection {
        let hits = Hits::default();
        let count = hits.clone();
        let rule: Arc<Rule> = Arc::new(move |call| rule(call).inspect(|_| count.add(1)));
        apis.iter().for_each(|api| api.rules.lock().push(Arc::downgrade(&rule)));
        Injection::new(hits, move || drop(rule))
    }

    /// Records `call` and answers it with `apply`, unless a fault gets in the way.
    pub(crate) async fn pass(&self, call: Call, apply: impl Future<Output = Option<Response>>) -> Option<Response> {
        let fault = {
            let mut rules = self.rules.lock();
            rules.retain(|rule| rule.strong_count() > 0);
            rules.iter().find_map(|rule| rule.upgrade()?(&call))
        };
        let mut index = 0;
        self.calls.send_modify(|calls| {
            index = calls.len();
            calls.push(call);
        });
        let response = match fault {
            None => apply.await?,
            Some(Fault::Status(code)) => respond_json(code, &failure(code)),
            Some(Fault::Throttle { seconds }) => {
                let mut response = respond_json(429, &failure(429));
                response.headers_mut().insert(http::header::RETRY_AFTER, seconds.into());
                response
            }
            Some(Fault::Delay(delay)) => {
                tokio::time::sleep(delay).await;
                apply.await?
            }
            Some(Fault::Date(ahead)) => {
                let mut response = apply.await?;
                let date = (jiff::Timestamp::now() + ahead).strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
                response.headers_mut().insert(http::header::DATE, date.try_into().ok()?);
                response
            }
            Some(Fault::LostRequest) => return None,
            Some(Fault::LostReply) => return apply.await.and(None),
            Some(Fault::BeforeApplying(hook)) => {
                hook();
                apply.await?
            }
            Some(Fault::AfterApplying(hook)) => {
                apply.await;
                let _ = tokio::task::spawn_blocking(move || hook()).await;
                return None;
            }
        };
        self.calls.send_modify(|calls| calls[index].status = Some(response.status().as_u16()));
        Some(response)
    }
}

/// A Kubernetes `Status`, which is also a valid Tailscale API error.
fn failure(code: u16) -> Value {
    let reason = match code {
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    let message = format!("injected fault: {reason}");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}
