//! Ten requests a second for one URL, each on a new connection. `lab/web/ask.go` makes them.
//!
//! With a `ws:` or `wss:` URL they are messages on one WebSocket, which is never opened again.

use std::{
    io::{BufRead, BufReader, Lines, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Instant,
};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use crate::patience;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub sent: Timestamp,
    pub ended: Timestamp,
    /// The server's name, the path and, behind an Ingress, the caller's login and address.
    pub body: String,
    /// Why there was no 200 within two seconds.
    pub error: Option<String>,
    /// Why the first attempt failed, if there was a second.
    pub first_error: Option<String>,
    /// The address that the server saw, which is a proxy's if there was one.
    pub peer: Option<String>,
    /// The end of the server's certificate.
    pub expires: Option<Timestamp>,
}

/// The requests stop when this is dropped.
pub struct Requests {
    url: String,
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Requests {
    pub(super) fn start(web: &mut Command, url: &str) -> Result<Self> {
        let mut child = web.args(["ask", url]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("no pipe")?).lines();
        Ok(Self { url: url.to_owned(), child, lines })
    }

    /// From now on, a request that is refused, reset or unanswered for two seconds is sent once more a second later,
    /// on a new connection. One that gets a response is not, whatever its status.
    pub fn retrying_once(mut self) -> Result<Self> {
        writeln!(self.child.stdin.as_mut().context("no pipe")?, "retry")?;
        Ok(self)
    }

    /// The next request to end, well or badly.
    fn outcome(&mut self) -> Result<Outcome> {
        let line = self.lines.next().with_context(|| format!("the requests for {} have stopped", self.url))?;
        Ok(serde_json::from_str(&line?)?)
    }

    /// Checks that the next request fails, with an error that contains `reason`.
    pub fn refusal(&mut self, reason: &str) -> Result<()> {
        let outcome = self.outcome()?;
        let is_refused = outcome.error.as_ref().is_some_and(|error| error.contains(reason));
        ensure!(is_refused, "{} should have failed with `{reason}`, and gave {outcome:?}", self.url);
        Ok(())
    }

    /// Waits for a request that fails in that way.
    pub fn refused_with(&mut self, reason: &str) -> Result<()> {
        self.streak(&format!("fail with `{reason}`"), 1, |it| it.error.as_ref().is_some_and(|it| it.contains(reason)))
            .map(drop)
    }

    /// Waits for an answer whose body starts with `start`.
    pub fn answer(&mut self, start: &str) -> Result<Outcome> {
        self.answers(start, 1)
    }

    /// Waits for `count` such answers in a row, and gives the last.
    pub fn answers(&mut self, start: &str, count: usize) -> Result<Outcome> {
        self.streak(&format!("answer `{start}`"), count, |it| it.error.is_none() && it.body.starts_with(start))
    }

    /// Waits until `count` requests in a row have failed.
    pub fn failures(&mut self, count: usize) -> Result<Outcome> {
        self.streak("fail", count, |outcome| outcome.error.is_some())
    }

    fn streak(&mut self, wanted: &str, count: usize, test: impl Fn(&Outcome) -> bool) -> Result<Outcome> {
        let (deadline, mut streak) = (Instant::now() + patience(), 0);
        loop {
            let outcome = self.outcome()?;
            streak = if test(&outcome) { streak + 1 } else { 0 };
            if streak == count {
                return Ok(outcome);
            }
            if Instant::now() > deadline {
                let last = outcome.error.unwrap_or(outcome.body);
                bail!("{} did not {wanted} within {:?}. Last: {last}", self.url, patience());
            }
        }
    }

    /// Keeps the requests going while `action` runs, and gives every outcome that has not been read.
    pub fn during(mut self, action: impl FnOnce() -> Result<()>) -> Result<Vec<Outcome>> {
        let input = self.child.stdin.take();
        let outcomes = std::thread::scope(|threads| {
            let read = threads.spawn(|| self.lines.by_ref().map(|line| Ok(serde_json::from_str(&line?)?)).collect());
            let (done, has_stopped) = (action(), read.is_finished());
            drop(input);
            ensure!(!has_stopped, "the requests stopped early");
            done.and(read.join().expect("reading does not panic"))
        });
        outcomes.with_context(|| format!("while asking for {}", self.url))
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        self.lines.by_ref().for_each(drop);
        let _ = self.child.wait();
    }
}
