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

/// From 0 to 1, ignoring case.
fn likeness(word: &str, candidate: &str) -> f64 {
    if word.len() > MAX_LENGTH {
        return 0.0;
    }
    strsim::normalized_damerau_levenshtein(&word.to_lowercase(), &candidate.to_lowercase())
}
