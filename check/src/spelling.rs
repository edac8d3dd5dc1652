//! Guessing what a mistyped word was meant to be.

/// Longer words are no typo of anything, and comparing them is slow.
const MAX_LENGTH: usize = 100;

/// The candidate most like `word`.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let scored = candidates.into_iter().map(|candidate| (likeness(word, candidate), candidate));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Whether the two are so alike that one is surely a slip for the other.
pub(crate) fn is_slip(word: &str, candidate: &str) -> bool {
    likeness(word, candidate) >= 0.7
}

/// Whether one character added, left out, changed or swapped makes the one of the other. Numbered siblings, such as
/// `web-1` and `web-2`, do not count.
pub(crate) fn is_one_slip(word: &str, candidate: &str) -> bool {
    let (word, candidate) = (word.as_bytes(), candidate.as_bytes());
    if word.len().abs_diff(candidate.len()) > 1 {
        return false;
    }
    let start = word.iter().zip(candidate).take_while(|(a, b)| a == b).count();
    let (word, candidate) = (&word[start..], &candidate[start..]);
    let end = word.iter().rev().zip(candidate.iter().rev()).take_while(|(a, b)| a == b).count();
    match (&word[..word.len() - end], &candidate[..candidate.len() - end]) {
        ([a], [b]) => !(a.is_ascii_digit() && b.is_ascii_digit()),
        ([one], []) | ([], [one]) => !one.is_ascii_digit(),
        ([a, b], [c, d]) => (a, b) == (d, c) && !(a.is_ascii_digit() && b.is_ascii_digit()),
        _ => false,
    }
}

/// From 0 to 1, ignoring case.
fn likeness(word: &str, candidate: &str) -> f64 {
    if word.len() > MAX_LENGTH {
        return 0.0;
    }
    strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &candidate.to_lowercase())
}
