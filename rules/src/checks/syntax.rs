//! The grammars of Kubernetes names, quantities and image references.

use std::sync::LazyLock;

use regex::Regex;

/// The form of most objects' names.
pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && !text.contains(char::is_uppercase) && text.split('.').all(|label| is_word(label, b"-"))
}

pub fn is_label_key(key: &str) -> bool {
    let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_dns_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || (value.len() <= 63 && is_word(value, b"-_."))
}

/// Letters and digits, with `inner` allowed between them.
fn is_word(text: &str, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || inner.contains(byte))
}

/// `<device>.<tailnet>.ts.net`, with or without the final dot.
pub fn is_magic_dns_name(name: &str) -> bool {
    let labels = name.strip_suffix('.').unwrap_or(name).strip_suffix(".ts.net").and_then(|rest| rest.split_once('.'));
    labels.is_some_and(|(device, tailnet)| is_label(device) && is_label(tailnet))
}

/// `<device>.<domain>`, as on a control server that has a MagicDNS domain of its own.
pub fn is_qualified_name(name: &str) -> bool {
    let name = name.strip_suffix('.').unwrap_or(name);
    name.contains('.') && name.split('.').all(is_label) && name.parse::<std::net::IpAddr>().is_err()
}

fn is_label(label: &str) -> bool {
    !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

/// Whether this is the URL of another control server than Tailscale's.
pub fn is_self_hosted(login_url: &str) -> bool {
    let is_other = |host: &str| !format!(".{}", host.trim_end_matches('.')).ends_with(".tailscale.com");
    url::Url::parse(login_url).is_ok_and(|url| url.host_str().is_some_and(is_other))
}

/// The path of an image reference, between its registry and its tag; `None` if it is no reference.
pub fn image_path(image: &str) -> Option<&str> {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
        let label = "[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
        let registry = format!(r"(?:{label}(?:\.{label})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?");
        let component = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        let tag = "[a-zA-Z0-9_][a-zA-Z0-9_.-]{0,127}";
        let digest = "sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}";
        Regex::new(&format!("^(?:{registry}/)?({component}(?:/{component})*)(?::{tag})?(?:@(?:{digest}))?$"))
            .expect("the pattern is constant")
    });
    let is_image_id = image.len() == 64 && image.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_image_id || image.len() > 1024 {
        return None;
    }
    Some(REFERENCE.captures(image)?.get(1)?.as_str()).filter(|path| path.len() <= 255)
}

/// The value of a quantity such as `250m` or `1.5Gi`.
pub fn quantity(text: &str) -> Option<f64> {
    if let Some((number, power)) = (1..)
        .zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"])
        .find_map(|(power, suffix)| Some((text.strip_suffix(suffix)?, power)))
    {
        return Some(number.parse::<f64>().ok()? * 1024f64.powi(power));
    }
    // Parsing the exponent along with the digits makes `100m` and `0.1` equal, which multiplying would not.
    let exponents = [('n', -9), ('u', -6), ('m', -3), ('k', 3), ('M', 6), ('G', 9), ('T', 12), ('P', 15), ('E', 18)];
    let scaled = exponents.iter().find_map(|(suffix, power)| Some(format!("{}e{power}", text.strip_suffix(*suffix)?)));
    scaled.as_deref().unwrap_or(text).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn image_references() {
        let pinned = format!("ghcr.io/tailscale/k8s-proxy:v1@sha256:{}", "a".repeat(64));
        for (image, path) in [
            ("busybox", Some("busybox")),
            ("localhost:5000/a/b_c:Tag.1", Some("a/b_c")),
            ("[fd00::1]:5000/tailscale", Some("tailscale")),
            (&pinned, Some("tailscale/k8s-proxy")),
            ("https://ghcr.io/a", None),
            ("ghcr.io/Tailscale", None),
            ("a:b:c", None),
            ("a@sha256:abc", None),
            ("a ", None),
            (&"a".repeat(64), None),
        ] {
            assert_eq!(image_path(image), path, "{image}");
        }
    }

    #[test]
    fn equal_quantities_compare_equal() {
        for (a, b) in [("100m", "0.1"), ("700m", "0.7"), ("1Gi", "1024Mi"), ("1e3", "1k"), ("1.5Ki", "1536")] {
            assert_eq!(quantity(a).unwrap(), quantity(b).unwrap(), "{a}");
        }
        assert!(quantity("1Gi") > quantity("1G"));
        assert_eq!(quantity("lots"), None);
    }

    #[test]
    fn label_keys() {
        for key in ["a", "A_b.c-d", "example.com/a"] {
            assert!(is_label_key(key), "{key}");
        }
        for key in ["", "a b", "/a", "a/", "a/b/c", "Example.com/a", "-a", &"a".repeat(64)] {
            assert!(!is_label_key(key), "{key}");
        }
    }
}
