//! Where in an object a finding points.

use std::{borrow::Cow, fmt};

/// A path such as `spec.rules[0].host` or `metadata.annotations[tailscale.com/tags]`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct FieldPath(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Segment {
    /// A field of an object.
    Field(Cow<'static, str>),
    /// An entry of a map whose keys the user chooses.
    Key(String),
    Index(usize),
}

impl FieldPath {
    /// A path from field names joined by dots.
    pub fn new(dotted: &'static str) -> Self {
        // Few paths grow any longer.
        Self(Vec::with_capacity(6)).field(dotted)
    }

    pub fn annotation(key: &str) -> Self {
        Self::new("metadata.annotations").key(key)
    }

    pub fn field(mut self, dotted: &'static str) -> Self {
        self.0.extend(dotted.split('.').map(|name| Segment::Field(name.into())));
        self
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Segment::Key(key.into()));
        self
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Segment::Index(index));
        self
    }

    pub fn segments(&self) -> &[Segment] {
        &self.0
    }
}

impl From<&'static str> for FieldPath {
    fn from(dotted: &'static str) -> Self {
        Self::new(dotted)
    }
}

impl FromIterator<Segment> for FieldPath {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("object");
        }
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Field(name) if position == 0 => write!(f, "{}", name.escape_debug())?,
                Segment::Field(name) => write!(f, ".{}", name.escape_debug())?,
                Segment::Key(key) => write!(f, "[{}]", key.escape_debug())?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}
