//! The app capabilities that a backend is told of, if the tailnet's policy grants them to the caller.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use crate::Metadata;
use crate::annotations::ACCEPT_APP_CAPS;

/// A proxy's config repeats the names for each path.
const MAX_BYTES: usize = 1024;

/// Names such as `example.com/cap/wiki`, sorted and without repeats. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AppCapabilities(Arc<[String]>);

/// Why a text is no list of [`AppCapabilities`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AppCapabilitiesError {
    TooLong {
        max_bytes: usize,
    },
    /// This item is not `<domain>/<name>`.
    Malformed(String),
}

impl AppCapabilities {
    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for AppCapabilities {
    type Err = AppCapabilitiesError;

    /// Takes what `tailscale serve --accept-app-caps` does: names between commas, or nothing.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > MAX_BYTES {
            return Err(AppCapabilitiesError::TooLong { max_bytes: MAX_BYTES });
        }
        if text.is_empty() {
            return Ok(Self::default());
        }
        let mut names = BTreeSet::new();
        for name in text.split(',').map(str::trim) {
            if !is_capability(name) {
                return Err(AppCapabilitiesError::Malformed(name.into()));
            }
            names.insert(name.to_owned());
        }
        Ok(Self(names.into_iter().collect()))
    }
}

/// A domain of two labels or more, a slash, and a name that may have further slashes.
fn is_capability(text: &str) -> bool {
    let Some((domain, name)) = text.split_once('/') else { return false };
    let is_plain = |c: char| c.is_alphanumeric() || c == '-';
    let is_label = |label: &str| !label.is_empty() && label.chars().all(is_plain);

    let is_domain = domain.contains('.') && domain.split('.').all(is_label);
    is_domain && !name.is_empty() && name.chars().all(|c| is_plain(c) || c == '/')
}

impl Metadata {
    /// Those that an Ingress or HTTPRoute asks to have passed on.
    pub fn app_capabilities(&self) -> Result<AppCapabilities, AppCapabilitiesError> {
        self.annotations.get(ACCEPT_APP_CAPS).unwrap_or_default().parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_trimmed_sorted_and_has_each_name_once() {
        for (text, names) in [
            ("", &[][..]),
            ("example.com/cap/wiki", &["example.com/cap/wiki"]),
            ("b.example/x-1 , a.b.example/y/,b.example/x-1", &["a.b.example/y/", "b.example/x-1"]),
            ("bücher.example/lesen", &["bücher.example/lesen"]),
        ] {
            assert_eq!(text.parse::<AppCapabilities>().unwrap().names(), names);
        }
    }

    #[test]
    fn the_first_item_that_is_no_capability_is_named() {
        for item in [
            "",
            "wiki",
            "example/wiki",
            "example.com",
            "example.com/",
            ".com/wiki",
            "example..com/wiki",
            "example.com/cap.wiki",
            "example.com/cap_wiki",
            "example.com/*",
            "example.com/${TS_CERT_DOMAIN}",
            "https://example.com/wiki",
        ] {
            let parsed = format!("example.com/good,{item},bad").parse::<AppCapabilities>();
            assert_eq!(parsed, Err(AppCapabilitiesError::Malformed(item.into())));
        }
    }

    #[test]
    fn a_list_has_a_size_limit() {
        let of_size = |bytes: usize| format!("a.b/{}", "c".repeat(bytes - 4)).parse::<AppCapabilities>();
        assert!(of_size(MAX_BYTES).is_ok());
        assert_eq!(of_size(MAX_BYTES + 1), Err(AppCapabilitiesError::TooLong { max_bytes: MAX_BYTES }));
    }
}
