//! What an unquoted value means. kubectl reads YAML 1.1, where `no` is a boolean and `010` is eight.

use serde_json::Value;

pub(super) fn resolve(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "y" | "Y" | "on" | "On" | "ON" => true.into(),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "n" | "N" | "off" | "Off" | "OFF" => false.into(),
        _ => number(text).unwrap_or_else(|| text.into()),
    }
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return None;
    }
    let text = text.replace('_', "").to_ascii_lowercase();
    if let Some(integer) = integer(&text) {
        return Some(integer.into());
    }
    let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // `2.0` reaches the API server as `2`.
    Some(if float.fract() == 0.0 && float.abs() < i64::MAX as f64 { (float as i64).into() } else { float.into() })
}

fn integer(text: &str) -> Option<i64> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8), ("", 10)];
    let (digits, radix) = prefixes.iter().find_map(|(prefix, radix)| Some((unsigned.strip_prefix(prefix)?, *radix)))?;
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    (if text.starts_with('-') { -magnitude } else { magnitude }).try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn values_mean_what_they_mean_to_kubectl() {
        let numbers = [("0", 0), ("010", 8), ("08", 8), ("0x1F", 31), ("-0b11", -3), ("1_000", 1000), ("1e3", 1000)];
        let others = [("2.0", json!(2)), (".5", json!(0.5)), ("no", json!(false)), ("Y", json!(true))];
        for (text, value) in numbers.map(|(text, number)| (text, json!(number))).into_iter().chain(others) {
            assert_eq!(super::resolve(text), value, "{text}");
        }
        for text in ["yEs", "1.2.3", "10:30", "2026-01-02", "100m", "0x", "--1", "0-1", "-inf", "_1", "-", "1e999"] {
            assert_eq!(super::resolve(text), text);
        }
    }
}
