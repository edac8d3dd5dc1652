//! An operator on a sandbox of its own, and what it has cost so far.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;
use tailkeeper_sandbox::{ObjectExt, Official, Operator, OperatorSpec, Sandbox};

use crate::process::{cpu_seconds, poll};
use crate::report::{Target, compare};

pub enum Contender {
    Ours(PathBuf),
    Official(Official),
}

impl Contender {
    /// A cluster with its CRDs and RBAC.
    pub fn sandbox(&self) -> Result<Sandbox> {
        match self {
            Self::Ours(_) => Sandbox::builder().audited().start(),
            Self::Official(official) => official.sandbox()?.audited().start(),
        }
    }

    pub fn spec(&self) -> OperatorSpec {
        match self {
            Self::Ours(binary) => OperatorSpec::new(binary).direct(),
            Self::Official(official) => official.operator().direct(),
        }
    }

    pub fn start(&self, sandbox: &Sandbox) -> Result<Arc<Operator>> {
        sandbox.start_operator(&self.spec())
    }
}

/// Waits until tailkeeper leads and has nothing to do.
pub fn await_rest(operator: &Operator, limit: Duration) -> Result<()> {
    poll("empty queues", limit, || {
        operator.http_get("/queues").is_ok_and(|(code, body)| code == 200 && body.trim().is_empty())
    })
}

/// How many passes its reconciler has made.
pub fn passes(operator: &Operator) -> Result<f64> {
    let metrics = operator.http_get("/metrics")?.1;
    let counts = metrics.lines().filter(|line| line.starts_with("tailkeeper_reconcile_total"));
    Ok(counts.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
}

/// The audit events of the operator's requests to the API server.
pub fn requests(sandbox: &Sandbox) -> Result<Vec<Value>> {
    Ok(sandbox.audit_log()?.into_iter().filter(is_operators).collect())
}

pub fn is_operators(event: &Value) -> bool {
    event["user"]["username"].text().starts_with("system:serviceaccount:")
}

pub fn is_write(event: &Value) -> bool {
    !matches!(event["verb"].text(), "get" | "list" | "watch")
}

/// The commonest requests, as `40 patch services/status, 2 patch pods (409)`.
pub fn tally(events: &[Value]) -> String {
    let mut counts = BTreeMap::<String, usize>::new();
    for event in events {
        let (object, code) = (&event["objectRef"], &event["responseStatus"]["code"]);
        let resource = format!("{}/{}", object["resource"].text(), object["subresource"].text());
        let failure = if code.as_u64() < Some(300) { String::new() } else { format!(" ({code})") };
        *counts.entry(format!("{} {}{failure}", event["verb"].text(), resource.trim_end_matches('/'))).or_default() +=
            1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    counts.iter().take(20).map(|(request, count)| format!("{count} {request}")).collect::<Vec<_>>().join(", ")
}

/// CPU seconds by process.
pub struct CpuTimes(pub Vec<(&'static str, f64)>);

impl CpuTimes {
    pub fn now(sandbox: &Sandbox, operator: &Operator) -> Result<Self> {
        let others = [("simulators and clients", std::process::id()), ("operator", operator.pid())];
        let processes = sandbox.process_ids().into_iter().chain(others);
        processes.map(|(name, pid)| Ok((name, cpu_seconds(pid)?))).collect::<Result<_>>().map(Self)
    }

    pub fn since(self, earlier: &Self) -> Self {
        Self(self.0.iter().zip(&earlier.0).map(|((name, now), (_, then))| (*name, now - then)).collect())
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.iter().zip(other.0).map(|((name, first), (_, second))| (*name, first + second)).collect())
    }

    pub fn total(&self) -> f64 {
        self.0.iter().map(|(_, seconds)| seconds).sum()
    }
}

/// Prints where the CPU went, in two runs.
pub fn compare_cpu<T>(runs: (&T, Option<&T>), times: impl Fn(&T) -> &CpuTimes) {
    for (index, (name, _)) in times(runs.0).0.iter().enumerate() {
        let name = format!("CPU meanwhile, s: {name}");
        compare(&name, runs, |run| times(run).0[index].1, Target::None);
    }
}
