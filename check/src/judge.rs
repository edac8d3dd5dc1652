//! Gathers objects, then judges each with all the others as its world.

use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_rules::{Finding, Kind, Resource, Settings, World};

use crate::gaps::Gaps;
use crate::manifest::{Manifest, Recognition, manifests};
use crate::overlays::Overlays;
use crate::read::{self, Node, Origin, Position, ReadError};
use crate::report::{Fault, ObjectName, Report, Unreadable};
use crate::schema::Schemas;
use crate::source::Source;
use crate::subject::{Reading, Subject};
use crate::variables::{Variables, is_template, is_unfilled};

pub(crate) struct Judge {
    reading: Reading,
    /// What is live. The files are laid over it in `finish`.
    pub world: World,
    /// Whether the world is known to hold every object, whatever the input looks like.
    pub is_complete: bool,
    /// The files' objects that rules read but do not judge.
    context: Vec<Value>,
    batches: Vec<Batch>,
    gaps: Gaps,
    overlays: Overlays,
    pub report: Report,
}

/// The objects of one file, or the live ones.
#[derive(Default)]
struct Batch {
    source: Option<Source>,
    entries: Vec<Entry>,
}

struct Entry {
    name: ObjectName,
    /// Its number among the file's manifests, and where it starts.
    place: (usize, Position),
    has_namespace: bool,
    subject: Subject,
}

impl Judge {
    pub fn new(settings: Settings, default_namespace: String) -> Self {
        Self {
            world: World::new(&settings),
            gaps: Gaps::new(&settings.ingress_class),
            reading: Reading { settings, default_namespace, variables: Variables::default() },
            overlays: Overlays::default(),
            is_complete: false,
            context: Vec::new(),
            batches: Vec::new(),
            report: Report::default(),
        }
    }

    pub fn set_variables(&mut self, variables: Variables) {
        self.reading.variables = variables;
    }

    pub fn settings(&self) -> &Settings {
        &self.reading.settings
    }

    /// The objects under review so far.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.batches.iter().flat_map(|batch| &batch.entries).filter_map(|entry| entry.subject.resource.as_ref())
    }

    pub fn dismiss_all(&mut self) {
        self.batches.clear();
    }

    pub fn add_file(&mut self, name: &str, origin: Origin, read: impl FnOnce() -> Result<Vec<u8>, ReadError>) {
        let name: Arc<str> = name.into();
        let bytes = match (origin != Origin::Ignored).then(read) {
            None => return self.pass_over(),
            Some(Err(error)) => return self.report.unreadable.push(Unreadable { file: Some(name), error }),
            Some(Ok(bytes)) => bytes,
        };
        let is_ours = self.gaps.concerns_us(&bytes);
        if origin == Origin::Patch {
            self.overlays.add_patch(&read::decode(&bytes).unwrap_or_default());
        }
        let is_whole = [Origin::Named, Origin::Found].contains(&origin);
        match is_whole.then(|| self.add_text(&name, read::decode(&bytes)?)) {
            Some(Ok(())) => {}
            Some(Err(error)) if origin == Origin::Named || (is_ours && !is_template(&bytes, error.at)) => {
                self.report.unreadable.push(Unreadable { file: Some(name), error });
            }
            _ => {
                is_ours.then(|| self.gaps.fragments.add(&name, None));
                self.pass_over();
            }
        }
    }

    fn pass_over(&mut self) {
        self.report.passed_over += 1;
        self.gaps.is_partial = true;
    }

    fn add_text(&mut self, name: &Arc<str>, text: String) -> Result<(), ReadError> {
        let (mut entries, mut numbers, mut plain_text) = (Vec::new(), 0.., None);
        let result = read::parse(&text, |document| {
            // Most often a tool's error message that was piped in, which must not pass as a clean run.
            plain_text = plain_text.or(document.as_str().map(|_| document.at));
            for (manifest, number) in manifests(&document).into_iter().zip(&mut numbers) {
                entries.extend(self.entry(name, &manifest, number));
            }
        });
        self.batches.extend((!entries.is_empty()).then(|| Batch { source: Some(Source::new(name, text)), entries }));
        plain_text.map_or(result, |at| Err(ReadError::at(at, "this is plain text, not a manifest")))
    }

    fn entry(&mut self, file: &Arc<str>, manifest: &Manifest, number: usize) -> Option<Entry> {
        let (kind, subject) = match manifest.recognise(Schemas::shared(), self.settings()) {
            Recognition::Judged(kind) => (Some(kind), Subject::examine(kind, manifest, &self.reading)),
            Recognition::Mistyped(finding) => (None, Subject::refused(finding)),
            Recognition::Unrelated => {
                self.add_context(file, manifest);
                return None;
            }
        };
        let name = self.name(manifest, kind);
        Some(Entry {
            name,
            place: (number, manifest.node.at),
            has_namespace: manifest.metadata("namespace").is_some(),
            subject,
        })
    }

    fn add_context(&mut self, file: &Arc<str>, manifest: &Manifest) {
        self.report.skipped += 1;
        self.gaps.add_other(file, manifest);
        if matches!(manifest.kind, "" | "Kustomization" | "Component") {
            self.overlays.add_kustomization(manifest.node);
        }
        if matches!(manifest.kind, "Secret" | "ServiceAccount" | "Namespace" | "CustomResourceDefinition") {
            let [metadata, data, text] =
                ["metadata", "data", "stringData"].map(|key| manifest.node.get(key).map(Node::to_json));
            self.context.push(json!({"kind": manifest.kind, "metadata": metadata, "data": data, "stringData": text}));
        }
    }

    fn name(&self, manifest: &Manifest, kind: Option<Kind>) -> ObjectName {
        let namespace = manifest.metadata("namespace").unwrap_or(&self.reading.default_namespace);
        let name = manifest.metadata("name").or(manifest.metadata("generateName")).unwrap_or_default();
        let namespace = if kind.is_some_and(Kind::is_namespaced) { namespace } else { "" };
        let shown = |text| read::shorten(&self.reading.variables.fill(text)).into();
        let [kind, namespace, name] = [manifest.kind, namespace, name].map(shown);
        ObjectName { kind, namespace, name }
    }

    /// Takes an object from the cluster, which has passed the schema already. With `audit` it is judged too.
    pub fn add_live(&mut self, kind: Kind, object: &Value, audit: bool) {
        let subject = match Resource::decode(kind, &object.to_string()) {
            Ok(resource) if audit && !resource.is_deleting() => Subject::live(resource),
            Ok(resource) => return drop(self.world.insert(resource)),
            Err(error) => Subject::refused(error.into()),
        };
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default().into());
        let name = ObjectName { kind: kind.as_str().into(), namespace, name };
        let entry = Entry { name, place: (0, Position::START), has_namespace: true, subject };
        self.batches.extend(audit.then(|| Batch { source: None, entries: vec![entry] }));
    }

    pub fn finish(mut self) -> Report {
        let subjects = || self.batches.iter().flat_map(|batch| &batch.entries).map(|entry| &entry.subject);
        let live = |it: &Resource| self.world.get(it.kind(), it.namespace(), it.name()).cloned();
        let mut old_versions = Vec::from_iter(subjects().map(|it| it.resource.as_ref().and_then(live))).into_iter();
        self.context.iter().for_each(|object| self.world.insert_context(object));
        let mut other_world = subjects().any(Subject::has_unfilled_values).then(|| self.world.clone());
        for [resource, other] in subjects().filter_map(Subject::for_others) {
            self.world.insert(resource.clone());
            other_world.iter_mut().for_each(|world| drop(world.insert(other.clone())));
        }
        for Batch { source, entries } in &self.batches {
            for Entry { name, place: (_, at), subject, .. } in entries {
                if subject.is_foreign(&self.world) {
                    self.report.skipped += usize::from(source.is_some());
                    continue;
                }
                let file = source.as_ref().filter(|_| subject.has_unfilled_values());
                file.inspect(|file| self.gaps.unfilled.add(&file.name, Some(at.line())));
                self.gaps.is_partial |= subject.has_unfilled_values() || is_unfilled(&name.to_string());
                self.report.checked += 1;
            }
        }
        let is_complete = self.is_complete || !self.gaps.is_partial;
        for Batch { source, entries } in self.batches {
            let mut faulty = Vec::new();
            for (Entry { name, place: (number, at), has_namespace, subject }, old) in
                entries.into_iter().zip(&mut old_versions)
            {
                if subject.is_foreign(&self.world) {
                    continue;
                }
                let mut findings =
                    subject.judge(old.as_ref(), &self.reading.settings, &self.world, other_world.as_ref());
                findings.iter_mut().for_each(|finding| self.overlays.soften(&name, has_namespace, finding));
                let findings = findings.into_iter();
                let (sure, unsure): (Vec<Finding>, _) =
                    findings.partition(|it| is_complete || !it.rule.is_about_absence());
                let file = unsure.iter().filter_map(|_| source.as_ref());
                file.for_each(|file| self.gaps.unresolved.add(&file.name, Some(at.line())));
                faulty.extend(
                    sure.into_iter().map(|finding| (number, Fault { place: None, object: name.clone(), finding })),
                );
            }
            source.inspect(|source| source.locate(&mut faulty));
            faulty.sort_by_key(|(number, fault)| (*number, fault.place.as_ref().map(|place| place.at)));
            self.report.faults.extend(faulty.into_iter().map(|(_, fault)| fault));
        }
        self.report.notes.extend(self.gaps.notes());
        self.report
    }
}
