//! From paths to documents, read as kubectl would read them.

mod encoding;
mod files;
mod kustomize;
mod node;
mod scalar;
mod yaml;

pub(crate) use encoding::{decode, read_bytes};
pub(crate) use files::{Origin, exclusion, expand};
pub(crate) use node::{Node, Position, segment, shorten};
pub(crate) use yaml::parse;

/// Why some input, or the rest of it, was not checked. Never quotes the input, which may hold a Secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ReadError {
    pub at: Option<Position>,
    pub cause: String,
}

impl ReadError {
    pub fn new(cause: impl ToString) -> Self {
        Self { at: None, cause: cause.to_string() }
    }

    pub fn at(position: Position, cause: impl ToString) -> Self {
        Self { at: Some(position), cause: cause.to_string() }
    }
}
