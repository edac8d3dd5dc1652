//! Tailnet.

use tailkeeper_api::Tailnet;
use url::Url;

use super::Review;
use crate::{RuleId, finding::quote};

const SECRET: &str = "spec.credentials.secretName";

pub fn check(review: &mut Review, tailnet: &Tailnet) {
    let name = &tailnet.spec.credentials.secret_name;
    if let Some(secret) = review.credentials(SECRET, name) {
        for choice in [&["client_id"][..], &["client_secret", "audience"]] {
            if !choice.iter().any(|key| secret.non_empty_keys.contains(*key)) {
                let problem = format!("Secret {} has no value for {}", quote(name), choice.join(" or "));
                review.report(RuleId::TailnetSecretKeys, SECRET, problem);
            }
        }
    }
    // The URL goes unquoted, as it may hold a password.
    if !is_http_url(tailnet.login_url()) {
        review.report(RuleId::TailnetLoginUrl, "spec.loginUrl", "is not an absolute http or https URL");
    }
}

/// `Url` repairs missing slashes and stray spaces, which a proxy does not.
fn is_http_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(scheme, rest)| {
        ["http", "https"].iter().any(|known| known.eq_ignore_ascii_case(scheme)) && !rest.starts_with('/')
    }) && !text.contains(char::is_whitespace)
        && Url::parse(text).is_ok()
}
