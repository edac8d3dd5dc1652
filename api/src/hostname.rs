//! Names of devices and of Tailscale Services.

use std::{fmt, str::FromStr};

/// One DNS label: 1 to 63 letters, digits or dashes, with no dash at either end. Case is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hostname(String);

/// Why a text is not a [`Hostname`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostnameError {
    #[error("it is empty")]
    Empty,
    #[error("it has {0} characters, and 63 is the most")]
    TooLong(usize),
    #[error("it starts or ends with a dash")]
    OuterDash,
    #[error("it contains {0:?}")]
    Character(char),
}

impl Hostname {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Hostname {
    type Err = HostnameError;

    fn from_str(text: &str) -> Result<Self, HostnameError> {
        if let Some(stray) = text.chars().find(|&c| !c.is_ascii_alphanumeric() && c != '-') {
            return Err(HostnameError::Character(stray));
        }
        match text.len() {
            0 => Err(HostnameError::Empty),
            length @ 64.. => Err(HostnameError::TooLong(length)),
            _ if text.starts_with('-') || text.ends_with('-') => Err(HostnameError::OuterDash),
            _ => Ok(Self(text.to_owned())),
        }
    }
}

impl fmt::Display for Hostname {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_only_dns_labels() {
        assert_eq!("Web-1".parse::<Hostname>().unwrap().as_str(), "Web-1");
        assert!("a".repeat(63).parse::<Hostname>().is_ok());
        for (text, error) in [
            ("", HostnameError::Empty),
            (&"a".repeat(64), HostnameError::TooLong(64)),
            ("-web", HostnameError::OuterDash),
            ("web-", HostnameError::OuterDash),
            ("web.prod", HostnameError::Character('.')),
        ] {
            assert_eq!(text.parse::<Hostname>(), Err(error), "{text}");
        }
    }
}
