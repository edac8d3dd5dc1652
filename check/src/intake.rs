//! From the text of a file to what there is to judge in it.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_rules::Kind;

use crate::entry::{Batch, Entry, Form};
use crate::fragments::{Extent, Found, Search, findings_in_operator_values, without_actions};
use crate::gaps::{Gaps, Signs};
use crate::manifest::{Manifest, Recognition, manifests};
use crate::overlays::Overlays;
use crate::read::{self, Node, Origin, ReadError};
use crate::references::Names;
use crate::report::{ObjectName, Report, Unreadable};
use crate::schema::Schemas;
use crate::source::Source;
use crate::subject::{Reading, Subject};
use crate::variables::{is_template, is_unfilled};

/// All that the files have yielded so far.
#[derive(Default)]
pub(crate) struct Intake {
    pub batches: Vec<Batch>,
    /// The objects that rules read but do not judge.
    pub context: Vec<Value>,
    pub names: Names,
    pub gaps: Gaps,
    pub overlays: Overlays,
}

/// The reading of one file.
pub(crate) struct File<'a> {
    pub name: Arc<str>,
    pub origin: Origin,
    pub reading: &'a Reading,
    pub signs: &'a Signs,
    pub intake: &'a mut Intake,
    pub report: &'a mut Report,
}

impl File<'_> {
    pub fn add(mut self, read: impl FnOnce() -> Result<Vec<u8>, ReadError>) {
        if self.origin == Origin::Ignored {
            return self.pass_over();
        }
        let bytes = match read() {
            Ok(bytes) => bytes,
            Err(error) => return self.fail(error),
        };
        if matches!(self.origin, Origin::Template | Origin::Patch) {
            return self.add_parts(&bytes);
        }
        let batches = self.intake.batches.len();
        let Err(error) = read::decode(&bytes).and_then(|text| self.add_manifests(text)) else { return };
        let has_setting = self.signs.has_setting(&bytes);
        if self.origin == Origin::Named || (has_setting && !is_template(&bytes, error.at)) {
            self.fail(error);
        } else if has_setting && self.intake.batches.len() == batches {
            self.add_parts(&bytes);
        } else {
            self.leave_unread(&bytes);
        }
    }

    fn fail(&mut self, error: ReadError) {
        self.report.unreadable.push(Unreadable { file: Some(self.name.clone()), error });
    }

    fn pass_over(&mut self) {
        self.report.passed_over += 1;
        self.intake.gaps.is_partial = true;
    }

    fn leave_unread(&mut self, bytes: &[u8]) {
        if self.signs.has_setting(bytes) {
            self.intake.gaps.templates.add(&self.name, None);
            let text = String::from_utf8_lossy(bytes);
            for kind in [Kind::ProxyGroup, Kind::ProxyClass] {
                if text.contains(&format!("kind: {kind}")) {
                    self.intake.names.add_unknown(kind);
                }
            }
        }
        self.pass_over();
    }

    fn add_manifests(&mut self, text: String) -> Result<(), ReadError> {
        let mut search =
            self.signs.is_worth_a_search(&text).then(|| Search::new(&text, &self.reading.settings, self.signs));
        let (mut entries, mut numbers, mut plain_text) = (Vec::new(), 0.., None);
        let result = read::parse(&text, |document| {
            // Most often a tool's error message that was piped in, which must not pass as a clean run.
            plain_text = plain_text.or(document.as_str().map(|_| document.at));
            for (manifest, number) in manifests(&document).into_iter().zip(&mut numbers) {
                self.add_manifest(&manifest, number, search.as_mut(), &mut entries);
            }
        });
        self.add_batch(text, entries);
        plain_text.map_or(result, |at| Err(ReadError::at(at, "this is plain text, not a manifest")))
    }

    fn add_manifest(
        &mut self,
        manifest: &Manifest,
        number: usize,
        search: Option<&mut Search>,
        entries: &mut Vec<Entry>,
    ) {
        if let Some(entry) = self.entry(manifest, Form::Manifest(number)) {
            entries.push(entry);
            if let Some(search) = search.filter(|_| manifest.kind == "Gateway") {
                self.add_found(search.run_on_gateway(manifest.node), entries);
            }
            return;
        }
        self.add_context(manifest);
        let mut has_objects = false;
        if let Some(search) = search.filter(|_| !manifest.is_built_in() || manifest.kind == "ConfigMap") {
            let found = search.run(manifest.node, Extent::Whole);
            has_objects = !found.fragments.is_empty();
            self.add_found(found, entries);
        }
        self.report.skipped += usize::from(!has_objects);
    }

    /// A patch or a template, whose documents are only parts of objects.
    fn add_parts(&mut self, bytes: &[u8]) {
        let text = read::decode(bytes).unwrap_or_default();
        if self.origin == Origin::Patch {
            self.intake.overlays.add_patch(&text);
        }
        if !self.signs.is_worth_a_search(&text) && !text.contains("kind: Service") {
            return self.pass_over();
        }
        let plain = if self.origin == Origin::Patch { text.clone() } else { without_actions(&text) };
        let (mut search, mut entries) = (Search::new(&plain, &self.reading.settings, self.signs), Vec::new());
        let result = read::parse(&plain, |document| self.add_found(search.run(&document, Extent::Part), &mut entries));
        match result {
            Err(_) => self.leave_unread(bytes),
            Ok(()) if entries.is_empty() => self.pass_over(),
            Ok(()) => self.intake.gaps.is_partial = true,
        }
        self.add_batch(text, entries);
    }

    fn add_batch(&mut self, text: String, entries: Vec<Entry>) {
        if !entries.is_empty() {
            let (source, is_unlisted) = (Some(Source::new(&self.name, text)), self.origin == Origin::Unlisted);
            self.intake.batches.push(Batch { source, is_unlisted, entries });
        }
    }

    fn add_found(&mut self, found: Found, entries: &mut Vec<Entry>) {
        if let Some(setting) = found.unjudged {
            self.intake.gaps.embedded.add(&self.name, Some(setting.line()));
        }
        for (path, fragment) in found.fragments {
            let node = fragment.node.clone();
            let Some(mut entry) = self.entry(&Manifest::of(&node), Form::Fragment(Box::new(fragment))) else {
                continue;
            };
            if !path.segments().is_empty() {
                entry.name.within = Some(read::shorten(&path.to_string()).into());
            }
            entries.push(entry);
        }
        for service in found.other_services.iter().map(Manifest::of) {
            let [namespace, name] = ["namespace", "name"].map(|field| service.metadata(field).unwrap_or_default());
            self.intake.names.add(Kind::Service, namespace, name);
        }
        for values in found.operator_values {
            let name = ObjectName { kind: "values".into(), namespace: "".into(), name: "".into(), within: None };
            let subject = Subject::with_findings(findings_in_operator_values(&values));
            entries.push(Entry {
                name,
                at: values.at,
                form: Form::OperatorValues(values),
                has_namespace: false,
                subject,
            });
        }
    }

    /// `None` for a kind that no rule judges.
    fn entry(&mut self, manifest: &Manifest, form: Form) -> Option<Entry> {
        let (kind, subject) = match manifest.recognise(Schemas::shared(), &self.reading.settings) {
            Recognition::Judged(kind) => (Some(kind), Subject::examine(kind, manifest, self.reading)),
            Recognition::Mistyped(finding) => (None, Subject::refused(finding)),
            Recognition::Unrelated => return None,
        };
        let has_namespace = manifest.metadata("namespace").is_some();
        let mut name = self.name(manifest, kind);
        if matches!(form, Form::Fragment(_)) && (!has_namespace || is_unfilled(&name.namespace)) {
            name.namespace.clear();
        }
        let mut entry = Entry { name, at: manifest.node.at, form, has_namespace, subject };
        if let Some(kind) = kind {
            self.intake.names.add(kind, entry.own_namespace(), &entry.name.name);
        }
        // What stands in for a template's action means nothing to its reader.
        if !entry.is_manifest() && is_unfilled(&entry.name.name) {
            entry.name.name.clear();
        }
        Some(entry)
    }

    fn add_context(&mut self, manifest: &Manifest) {
        if !manifest.is_built_in() {
            self.intake.gaps.is_partial = true;
            self.intake.names.add_maker(manifest.metadata("name").unwrap_or_default());
        }
        if matches!(manifest.kind, "" | "Kustomization" | "Component") {
            self.intake.overlays.add_kustomization(manifest.node);
        }
        if matches!(manifest.kind, "Secret" | "ServiceAccount" | "Namespace" | "CustomResourceDefinition") {
            let [metadata, data, text] =
                ["metadata", "data", "stringData"].map(|key| manifest.node.get(key).map(Node::to_json));
            self.intake
                .context
                .push(json!({"kind": manifest.kind, "metadata": metadata, "data": data, "stringData": text}));
        }
    }

    fn name(&self, manifest: &Manifest, kind: Option<Kind>) -> ObjectName {
        let namespace = manifest.metadata("namespace").unwrap_or(&self.reading.default_namespace);
        let name = manifest.metadata("name").or(manifest.metadata("generateName")).unwrap_or_default();
        let namespace = if kind.is_some_and(Kind::is_namespaced) { namespace } else { "" };
        let shown = |text| read::shorten(&self.reading.variables.fill(text)).into();
        let [kind, namespace, name] = [manifest.kind, namespace, name].map(shown);
        ObjectName { kind, namespace, name, within: None }
    }
}
