//! What a template says whatever its values are.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Makes an unfilled value of each action within a line, and blanks those that have lines to themselves. All else stays where it is.
pub(crate) fn without_actions(template: &str) -> String {
    const ACTION: &str = r"\{\{(?:[^}]|\}[^}])*\}\}|\{%[^%]*%\}";
    static ALONE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"(?m)^[ \t]*(?:(?:{ACTION})[ \t]*)+$")).expect("a fixed pattern"));
    static INLINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(ACTION).expect("a fixed pattern"));

    let lines = ALONE.replace_all(template, |found: &Captures| "\n".repeat(found[0].matches('\n').count()));
    let filled = INLINE.replace_all(&lines, |found: &Captures| {
        let first_line = found[0].lines().next().unwrap_or_default();
        let width = first_line.chars().count().max(3) - 1;
        format!("${}{}", "X".repeat(width), "\n".repeat(found[0].matches('\n').count()))
    });
    filled.into_owned()
}
