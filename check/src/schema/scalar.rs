//! The constraints on a single string or number.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;
use tailkeeper_rules::quote;

/// What is wrong, and how to fix it.
pub(super) type Complaint = (String, String);

/// Compiles each of the schemas' patterns once, when it is first needed.
#[derive(Default)]
pub(super) struct Patterns(Mutex<HashMap<String, Regex>>);

impl Patterns {
    fn matches(&self, pattern: &str, text: &str) -> bool {
        let mut compiled = self.0.lock();
        let compile = || Regex::new(pattern).expect("the schemas' patterns are valid");
        compiled.entry(pattern.into()).or_insert_with(compile).is_match(text)
    }
}

pub(super) fn check_string(schema: &Value, text: &str, patterns: &Patterns) -> Option<Complaint> {
    let length = text.chars().count() as u64;
    if let Some(limit) = schema["maxLength"].as_u64().filter(|limit| length > *limit) {
        return Some((format!("is {length} characters long"), format!("shorten it to {limit}")));
    }
    if schema["format"] == "cidr" && !is_cidr(text) {
        let fix = "write an address and a prefix length, such as 10.0.0.0/24 or 10.0.0.1/32";
        return Some((format!("{} is not a CIDR range", quote(text)), fix.into()));
    }
    let pattern = schema["pattern"].as_str().filter(|pattern| !patterns.matches(pattern, text))?;
    let fix = match schema["form"].as_str() {
        Some(form) => format!("use {form}"),
        None if schema["x-kubernetes-int-or-string"] == true => "write a quantity such as 100m, 64Mi or 2".into(),
        None if pattern.starts_with("^tag:") => "write tag: and a letter, then letters, digits or dashes".into(),
        None => format!("it must match {pattern}"),
    };
    Some((format!("{} is not well formed", quote(text)), fix))
}

pub(super) fn check_integer(schema: &Value, number: i64) -> Option<Complaint> {
    let (least, most) =
        if schema["format"] == "int32" { (i32::MIN.into(), i32::MAX.into()) } else { (i64::MIN, i64::MAX) };
    let bound = |name: &str| schema[name].as_f64().map(|bound| bound as i64);
    let (least, most) = (bound("minimum").unwrap_or(least), bound("maximum").unwrap_or(most));
    if number < least {
        Some((format!("{number} is too small"), format!("use {least} or more")))
    } else if number > most {
        Some((format!("{number} is too large"), format!("use {most} or less")))
    } else {
        None
    }
}

/// As lax as the API server, which lets leading zeros by. The rules report those.
pub(super) fn is_cidr(text: &str) -> bool {
    let is_at_most = |digits: &str, most: u8| !digits.starts_with('+') && digits.parse().is_ok_and(|n: u8| n <= most);
    let Some((address, length)) = text.split_once('/') else { return false };
    if address.split('.').count() == 4 && address.split('.').all(|octet| is_at_most(octet, 255)) {
        is_at_most(length, 32)
    } else {
        address.parse::<Ipv6Addr>().is_ok() && is_at_most(length, 128)
    }
}
