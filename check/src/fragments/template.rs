//! What a template says whatever its values are.

use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Makes an unfilled value of each action within a line, and blanks those that have lines to themselves. All else stays where it is.
pub(crate) fn without_actions(template: &str) -> String {
    const ACTION: &str = r"\{\{(?:[^}]|\}[^}])*\}\}|\{%[^%]*%\}";
    static ALONE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!(r"(?m)^[ \t]*(?:(?:{ACTION})[ \t]*)+$")).expect("a fixed pattern"));
    static INLINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(ACTION).expect("a fixed pattern"));

    let template = with_one_branch(template);
    let lines = ALONE.replace_all(&template, |found: &Captures| "\n".repeat(found[0].matches('\n').count()));
    let filled = INLINE.replace_all(&lines, |found: &Captures| {
        let first_line = found[0].lines().next().unwrap_or_default();
        let width = first_line.chars().count().max(3) - 1;
        format!("${}{}", "X".repeat(width), "\n".repeat(found[0].matches('\n').count()))
    });
    filled.into_owned()
}

/// Blanks all branches of each `if` but one, since settings that never meet must not be judged together.
fn with_one_branch(template: &str) -> String {
    const MAX_DEPTH: usize = 50;
    // Go's and Jinja's.
    static KEYWORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\{[{%]-?\s*(if|range|with|define|block|for|else|elif|end|endif|endfor|endblock|endwith)\b")
            .expect("a fixed pattern")
    });

    let mut lines = Vec::from_iter(template.split('\n'));
    // For each open block, the lines of its keywords so far.
    let mut blocks: Vec<Vec<usize>> = Vec::new();
    for (number, line) in template.split('\n').enumerate() {
        for found in KEYWORD.captures_iter(line) {
            let keyword = &found[1];
            if keyword.starts_with("end") {
                let mut bounds = blocks.pop().unwrap_or_default();
                bounds.push(number);
                keep_one_branch(&mut lines, &bounds);
            } else if keyword == "else" || keyword == "elif" {
                if let Some(bounds) = blocks.last_mut() {
                    bounds.push(number);
                }
            } else if blocks.len() < MAX_DEPTH {
                blocks.push(vec![number]);
            } else {
                return template.into();
            }
        }
    }
    lines.join("\n")
}

/// The first that speaks of Tailscale stays, or else the first of all. So do those with documents of their own.
fn keep_one_branch(lines: &mut [&str], bounds: &[usize]) {
    let branches = Vec::from_iter(bounds.windows(2).map(|pair| pair[0] + 1..pair[1]).filter(|it| !it.is_empty()));
    let is_ours = |branch: &Range<usize>| lines[branch.clone()].iter().any(|line| line.contains("tailscale"));
    let kept = branches.iter().position(is_ours).unwrap_or(0);
    for (index, branch) in branches.into_iter().enumerate() {
        let branch = &mut lines[branch];
        if index != kept && !branch.iter().any(|line| line.starts_with("---")) {
            branch.fill("");
        }
    }
}
