//! What the input holds that cannot be judged, and whether it may be all that a cluster gets.

use std::sync::Arc;

use regex::bytes::Regex;
use tailkeeper_api::annotations;

use crate::manifest::Manifest;
use crate::output::count;
use crate::read::Node;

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

pub(crate) struct Gaps {
    /// Finds one of our keys or classes in text that cannot be parsed.
    setting: Regex,
    ingress_class: String,
    /// Templates and patches with settings of ours.
    pub fragments: Places,
    /// Other documents with such settings, such as a chart's values.
    pub embedded: Places,
    /// Objects with values that are yet to be filled in.
    pub unfilled: Places,
    /// References that lead to nothing in the input.
    pub unresolved: Places,
    /// Whether something in the input may make or rename objects.
    pub is_partial: bool,
}

impl Gaps {
    pub fn new(ingress_class: &str) -> Self {
        // A tailnet's policy and links to Tailscale's documentation have the domain too.
        let keys: Vec<String> = annotations::ALL.iter().map(|key| regex::escape(key)).collect();
        let keys = keys.join("|");
        let key = &format!(r"{keys}|tailscale\.com/v\d|tailkeeper\.dev/");
        let class = format!(r#"(?i:class(name)?)["']?\s*:\s*["']?(tailscale|{})\b"#, regex::escape(ingress_class));
        let setting = Regex::new(&format!("(?-u){key}|{class}")).or_else(|_| Regex::new(key)).expect("a fixed pattern");
        let [fragments, embedded, unfilled, unresolved] = Default::default();
        Self {
            setting,
            ingress_class: ingress_class.into(),
            fragments,
            embedded,
            unfilled,
            unresolved,
            is_partial: false,
        }
    }

    pub fn concerns_us(&self, text: &[u8]) -> bool {
        self.setting.is_match(text)
    }

    /// Takes note of a document that no rule judges.
    pub fn add_other(&mut self, file: &Arc<str>, manifest: &Manifest) {
        // Any other kind has a tool or a controller, which may make Services.
        let group = manifest.api_version.split_once('/').map_or("", |(group, _)| group);
        let is_built_in = !group.contains('.') || (group.ends_with(".k8s.io") && !group.starts_with("kustomize."));
        self.is_partial |= !is_built_in || manifest.kind.is_empty() || manifest.kind == "Kustomization";
        let holds_manifests = !is_built_in || ["", "ConfigMap", "Kustomization"].contains(&manifest.kind);
        if holds_manifests && let Some(setting) = self.find_setting(manifest.node) {
            self.embedded.add(file, Some(setting.at.line()));
        }
    }

    fn find_setting<'a>(&self, node: &'a Node) -> Option<&'a Node> {
        let in_fields = node.fields().iter().find_map(|(key, value)| {
            let text = value.as_str().unwrap_or_default();
            let is_ours = annotations::is_known(key)
                || ([&self.ingress_class, "tailscale"].contains(&text) && key.to_lowercase().contains("class"))
                || (*key == "apiVersion" && text.starts_with(annotations::PREFIX))
                || (text.contains('\n') && self.concerns_us(text.as_bytes()));
            if is_ours { Some(value) } else { self.find_setting(value) }
        });
        in_fields.or_else(|| node.items()?.iter().find_map(|item| self.find_setting(item)))
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        const RENDER: &str = "check the output of helm template or kustomize build";
        let unfilled =
            format!("had values yet to be filled in, which were not judged; use --set VAR=value, or {RENDER}");
        [
            self.unfilled.note("object", &unfilled),
            self.fragments.note("template or patch file", &format!("with Tailscale settings went unchecked; {RENDER}")),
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
