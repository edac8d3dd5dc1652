//! What the input holds that cannot be judged, and whether it may be all that a cluster gets.

use std::sync::Arc;

use regex::bytes::Regex;
use tailkeeper_api::annotations;

use crate::output::count;

/// How many places a note names.
const NAMED: usize = 5;

/// Some places, and the number of all.
#[derive(Default)]
pub(crate) struct Places {
    first: Vec<String>,
    count: usize,
}

impl Places {
    pub fn add(&mut self, file: &Arc<str>, line: Option<usize>) {
        let place = || line.map_or(file.to_string(), |line| format!("{file}:{line}"));
        self.first.extend((self.count < NAMED).then(place));
        self.count += 1;
    }

    fn note(&self, noun: &str, rest: &str) -> Option<String> {
        let more = if self.count > NAMED { format!(" and {} more", self.count - NAMED) } else { String::new() };
        (self.count > 0).then(|| format!("{} {rest}: {}{more}", count(self.count, noun), self.first.join(", ")))
    }
}

/// Tells from its text alone whether something may concern us.
pub(crate) struct Signs {
    setting: Regex,
    any: Regex,
}

impl Signs {
    pub fn new(ingress_class: &str) -> Self {
        // A tailnet's policy and links to Tailscale's documentation have the domain too.
        let keys: Vec<String> = annotations::ALL.iter().map(|key| regex::escape(key)).collect();
        let keys = keys.join("|");
        let key = &format!(r"{keys}|tailscale\.com/v\d|tailscale\.com~1|tailkeeper\.dev/");
        let class = format!(r#"(?i:class(name)?)["']?\s*:\s*["']?(tailscale|{})\b"#, regex::escape(ingress_class));
        let setting = Regex::new(&format!("(?-u){key}|{class}")).or_else(|_| Regex::new(key)).expect("a fixed pattern");
        let any = Regex::new(
            "tailscale|tailkeeper|ProxyGroup|ProxyClass|operatorConfig|apiServerProxyConfig|oauthSecretVolume",
        );
        Self { setting, any: any.expect("a fixed pattern") }
    }

    /// Whether it has one of our keys or classes.
    pub fn has_setting(&self, text: &[u8]) -> bool {
        self.setting.is_match(text)
    }

    /// Whether it may have those, a misspelt one, or the values of the operator's chart.
    pub fn is_worth_a_search(&self, text: &str) -> bool {
        self.any.is_match(text.as_bytes()) || self.has_setting(text.as_bytes())
    }
}

#[derive(Default)]
pub(crate) struct Gaps {
    /// Templates and patches with settings of ours, which cannot be read.
    pub templates: Places,
    /// Other documents with such settings, in no shape that is known.
    pub embedded: Places,
    /// Objects with values that are yet to be filled in.
    pub unfilled: Places,
    /// References that lead to nothing in the input.
    pub unresolved: Places,
    /// Whether something in the input may make or rename objects.
    pub is_partial: bool,
}

impl Gaps {
    pub fn notes(&self) -> impl Iterator<Item = String> {
        const RENDER: &str = "check the output of helm template or kustomize build";
        let unfilled =
            format!("had values yet to be filled in, which were not judged; use --set VAR=value, or {RENDER}");
        [
            self.unfilled.note("object", &unfilled),
            self.templates.note("template or patch file", &format!("with Tailscale settings went unchecked; {RENDER}")),
            self.embedded.note("other document", &format!("with Tailscale settings went unchecked; {RENDER}")),
            self.unresolved.note(
                "reference",
                "led to nothing in the input, which may not be all there is; --complete or --cluster judges that",
            ),
        ]
        .into_iter()
        .flatten()
    }
}
