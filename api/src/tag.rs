//! ACL tags, which decide what a device may do on a tailnet.

use std::{fmt, str::FromStr};

/// `tag:`, a letter, then letters, digits or dashes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(String);

/// Why a text is not a [`Tag`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TagError {
    #[error("it is empty")]
    Empty,
    #[error("it does not start with \"tag:\"")]
    NoPrefix,
    #[error("a letter must follow \"tag:\"")]
    NoLetter,
    #[error("it contains {0:?}")]
    Character(char),
}

impl Tag {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Tag {
    type Err = TagError;

    fn from_str(text: &str) -> Result<Self, TagError> {
        if text.is_empty() {
            return Err(TagError::Empty);
        }
        let name = text.strip_prefix("tag:").ok_or(TagError::NoPrefix)?;
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            return Err(TagError::NoLetter);
        }
        match name.chars().find(|&c| !c.is_ascii_alphanumeric() && c != '-') {
            Some(stray) => Err(TagError::Character(stray)),
            None => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_only_well_formed_tags() {
        assert_eq!("tag:Funnel-1".parse::<Tag>().unwrap().as_str(), "tag:Funnel-1");
        for (text, error) in [
            ("", TagError::Empty),
            ("k8s", TagError::NoPrefix),
            ("tag:", TagError::NoLetter),
            ("tag:8s", TagError::NoLetter),
            ("tag:a_b", TagError::Character('_')),
        ] {
            assert_eq!(text.parse::<Tag>(), Err(error), "{text}");
        }
    }
}
