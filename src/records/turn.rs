//! A StatefulSet's place in the line for a change that reaches many workloads. `wave.rs` moves the line.

use serde_json::{Value, json};
use tailkeeper_engine::{Kind, Object};

use crate::cache::Index;

pub const ANNOTATION: &str = "tailkeeper.dev/turn";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It keeps its running Pod template until those before it work with theirs.
    Waiting,
    /// It has the turn, and its template has yet to be replaced.
    Next,
    /// It has the turn and its new template. The others wait until it works.
    Started,
    /// It takes its new template at once, and nothing waits for it.
    Now,
}

impl Turn {
    pub fn of(workload: &Object) -> Option<Self> {
        if workload.kind != Kind::STATEFUL_SET {
            return None;
        }
        let value = workload.meta.annotation(ANNOTATION)?;
        [Self::Waiting, Self::Next, Self::Started, Self::Now].into_iter().find(|turn| turn.as_str() == value)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Next => "next",
            Self::Started => "started",
            Self::Now => "now",
        }
    }

    pub fn index(self) -> Option<Index> {
        match self {
            Self::Waiting => Some(Index::AwaitingTurn),
            Self::Next | Self::Started => Some(Index::HavingTurn),
            Self::Now => None,
        }
    }

    /// The merge patch that gives a workload this place, or takes it out of the line.
    pub fn patch(turn: Option<Self>) -> Value {
        json!({ "metadata": { "annotations": { ANNOTATION: turn.map(Self::as_str) } } })
    }
}
