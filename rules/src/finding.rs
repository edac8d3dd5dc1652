//! What a rule says about an object.

use std::fmt;

use crate::{FieldPath, RuleId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// It does not work as written, or is not allowed.
    Deny,
    /// It works but is probably not meant, or rests on another object that may yet change.
    Warn,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deny => "deny",
            Self::Warn => "warn",
        }
    }
}

/// One fault. It displays as a line that stands alone: `field: problem; fix [rule]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: RuleId,
    /// The rule's own verdict, except that a fault which an update merely inherits is a warning.
    pub verdict: Verdict,
    pub field: FieldPath,
    pub problem: String,
    pub fix: String,
}

impl Finding {
    /// A finding with the rule's own verdict and general fix.
    pub fn new(rule: RuleId, field: impl Into<FieldPath>, problem: impl Into<String>) -> Self {
        Self { rule, verdict: rule.verdict(), field: field.into(), problem: problem.into(), fix: rule.fix().into() }
    }

    pub fn with_fix(self, fix: impl Into<String>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    pub fn is_denial(&self) -> bool {
        self.verdict == Verdict::Deny
    }

    /// The line without its field, for formats that carry the field apart.
    pub fn message(&self) -> String {
        format!("{}; {} [{}]", self.problem, self.fix, self.rule)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message())
    }
}

/// A user's text inside a message: quoted, escaped, and cut short or before a key of Tailscale's or Headscale's.
pub fn quote(text: &str) -> String {
    let keys = ["tskey-", "hskey-"].into_iter().filter_map(|start| Some(text.find(start)? + start.len()));
    match keys.chain(text.char_indices().nth(100).map(|(end, _)| end)).min() {
        Some(end) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The candidate that `text` is a slip for: nearly the same letters, or the same words with some added or left out.
pub(crate) fn nearest<'a>(text: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let text = text.chars().take(100).collect::<String>().to_lowercase().replace('_', "-");
    let has_words = |of: &str, within: &str| of.split('-').all(|word| within.split('-').any(|it| it == word));
    let near = candidates.into_iter().filter_map(|candidate| {
        let likeness = strsim::normalized_damerau_levenshtein(&text, candidate);
        (likeness >= 0.7 || has_words(&text, candidate) || has_words(candidate, &text)).then_some((likeness, candidate))
    });
    near.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}
