//! Whether a stored value is what the API server makes of a desired one.
//!
//! A default that is unknown here costs a needless write per version of the object, which the API server ignores.

use serde_json::{Map, Value};

/// The keys of a JSON object. Any other value has none.
pub fn keys(value: &Value) -> impl Iterator<Item = &String> {
    value.as_object().into_iter().flat_map(Map::keys)
}

/// Whether `have` is how the API server stores `want`.
///
/// `key` is the value's own key, and `parent_key` that of the map which holds it.
pub fn equal(parent_key: &str, key: &str, want: &Value, have: &Value) -> bool {
    match (want, have) {
        (_, Value::Null) => is_blank(parent_key, want),
        (Value::Object(wanted), Value::Object(had)) => {
            wanted.iter().all(|(inner, value)| equal(key, inner, value, &have[inner]))
                && had.keys().all(|inner| wanted.contains_key(inner) || is_default(key, inner, have))
        }
        (Value::Array(wanted), Value::Array(had)) => {
            wanted.len() == had.len() && wanted.iter().zip(had).all(|(want, have)| equal(parent_key, key, want, have))
        }
        (Value::String(want), Value::String(have)) if matches!(parent_key, "requests" | "limits") => {
            want == have || nano_units(want).is_some_and(|amount| Some(amount) == nano_units(have))
        }
        _ => want == have,
    }
}

/// Whether the API server leaves this value out.
fn is_blank(parent_key: &str, value: &Value) -> bool {
    let holds_free_text = matches!(
        parent_key,
        "labels" | "annotations" | "data" | "binaryData" | "selector" | "nodeSelector" | "matchLabels"
    );
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty() && !holds_free_text,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// Whether `map[key]` is what the API server fills in by itself.
pub fn is_default(parent_key: &str, key: &str, map: &Value) -> bool {
    let value = &map[key];
    if is_blank(parent_key, value) {
        return true;
    }
    match (parent_key, key) {
        ("spec", "serviceAccount") | ("ports", "nodePort") => true,
        ("spec", "restartPolicy") => value == "Always",
        ("spec", "dnsPolicy") => value == "ClusterFirst",
        ("spec", "schedulerName") => value == "default-scheduler",
        ("spec", "terminationGracePeriodSeconds") => value == 30,
        ("containers" | "initContainers", "terminationMessagePath") => value == "/dev/termination-log",
        ("containers" | "initContainers", "terminationMessagePolicy") => value == "File",
        ("containers" | "initContainers", "imagePullPolicy") => {
            value == default_pull_policy(map["image"].as_str().unwrap_or_default())
        }
        ("fieldRef", "apiVersion") => value == "v1",
        ("secret" | "configMap", "defaultMode") => value == 0o644,
        ("httpGet", "scheme") => value == "HTTP",
        ("ports", "protocol") => value == "TCP",
        ("ports", "targetPort") => *value == map["port"],
        _ => false,
    }
}

fn default_pull_policy(image: &str) -> &'static str {
    let has_digest = image.contains('@');
    let name = image.split('@').next().unwrap_or_default();
    // A colon before the last slash is that of the registry's port.
    let last_segment = name.rsplit('/').next().unwrap_or_default();
    match last_segment.split_once(':') {
        Some((_, "latest")) => "Always",
        None if !has_digest => "Always",
        _ => "IfNotPresent",
    }
}

/// A Kubernetes quantity in billionths, since `0.5` is stored as `500m`.
fn nano_units(quantity: &str) -> Option<i128> {
    let number_end = quantity.find(|c: char| !c.is_ascii_digit() && !".+-".contains(c)).unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;

    let scale = Scale::of(suffix)?;
    let power_of_ten = u32::try_from(9 + scale.power_of_ten - fraction.len() as i64).ok()?;
    digits.checked_mul(10_i128.checked_pow(power_of_ten)?)?.checked_mul(1 << scale.power_of_two)
}

/// What the suffix of a quantity multiplies it by.
struct Scale {
    power_of_two: u32,
    power_of_ten: i64,
}

impl Scale {
    fn of(suffix: &str) -> Option<Self> {
        const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
        const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

        if let Some(position) = BINARY.iter().position(|unit| *unit == suffix) {
            return Some(Self { power_of_two: 10 * (position as u32 + 1), power_of_ten: 0 });
        }
        if let Some(position) = DECIMAL.iter().position(|unit| *unit == suffix) {
            return Some(Self { power_of_two: 0, power_of_ten: 3 * position as i64 - 9 });
        }
        let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Self { power_of_two: 0, power_of_ten: exponent.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_compare_by_amount() {
        for (written, stored) in [("1000m", "1"), ("0.5Gi", "512Mi"), ("1e3", "1k"), (".1", "100m")] {
            assert_eq!(nano_units(written).unwrap(), nano_units(stored).unwrap(), "{written}");
        }
        assert_ne!(nano_units("1M"), nano_units("1Mi"));
        assert_eq!(nano_units("9e999999999"), None);
    }

    #[test]
    fn the_default_pull_policy_follows_the_tag() {
        let policies = ["p", "p:latest", "host:5000/p", "p:v1", "p@sha256:0"].map(default_pull_policy);
        assert_eq!(policies, ["Always", "Always", "Always", "IfNotPresent", "IfNotPresent"]);
    }
}
