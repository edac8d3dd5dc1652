//! Gathers objects, then judges each with all the others as its world.

use tailkeeper_rules::{Finding, Kind, Resource, Settings, Verdict, World};

use crate::entry::{Batch, Entry, Form};
use crate::gaps::Signs;
use crate::intake::{File, Intake};
use crate::listed::Listed;
use crate::read::{Node, Origin, Position, ReadError};
use crate::references::Absence;
use crate::report::{Fault, ObjectName, Report};
use crate::source::Source;
use crate::subject::{Reading, Subject};
use crate::variables::{Variables, is_unfilled};

pub(crate) struct Judge {
    reading: Reading,
    signs: Signs,
    /// What is live. The files are laid over it in `finish`.
    pub world: World,
    /// The same with the second set of stand-ins, if any object needs some.
    other_world: Option<World>,
    /// Whether the world is known to hold every object, whatever the input looks like.
    pub is_complete: bool,
    intake: Intake,
    pub report: Report,
}

impl Judge {
    pub fn new(settings: Settings, default_namespace: String) -> Self {
        Self {
            world: World::new(&settings),
            other_world: None,
            signs: Signs::new(&settings.ingress_class),
            reading: Reading { settings, default_namespace, variables: Variables::default() },
            is_complete: false,
            intake: Intake::default(),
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
        self.intake.batches.iter().flat_map(|batch| &batch.entries).filter_map(|entry| entry.subject.resource.as_ref())
    }

    pub fn dismiss_all(&mut self) {
        self.intake.batches.clear();
    }

    pub fn add_file(&mut self, name: &str, origin: Origin, read: impl FnOnce() -> Result<Vec<u8>, ReadError>) {
        let Self { reading, signs, intake, report, .. } = self;
        File { name: name.into(), origin, reading, signs, intake, report }.add(read);
    }

    /// Takes an object from the cluster, which has passed the schema already. With `audit` it is judged too.
    pub fn add_live(&mut self, kind: Kind, object: &Listed, audit: bool) {
        let (namespace, name) = (object.namespace.as_str(), object.name.as_str());
        self.intake.names.add(kind, namespace, name);
        let subject = match Resource::decode(kind, object.json) {
            Ok(resource) if audit && !resource.is_deleting() => Subject::live(resource, self.settings()),
            Ok(resource) => return drop(self.world.insert(resource)),
            Err(error) => Subject::refused(error.into()),
        };
        if audit {
            let name =
                ObjectName { kind: kind.as_str().into(), namespace: namespace.into(), name: name.into(), within: None };
            let entry = Entry { name, at: Position::START, form: Form::Manifest(0), has_namespace: true, subject };
            self.intake.batches.push(Batch { source: None, is_unlisted: false, entries: vec![entry] });
        }
    }

    pub fn finish(mut self) -> Report {
        let batches = std::mem::take(&mut self.intake.batches);
        let entries = batches.iter().flat_map(|batch| &batch.entries);
        let mut old_versions = Vec::from_iter(entries.map(|entry| self.live_version(entry))).into_iter();
        self.fill_worlds(&batches);
        batches.iter().for_each(|batch| self.count(batch));
        self.is_complete |= !self.intake.gaps.is_partial;
        for batch in batches {
            let mut findings = Vec::new();
            for (entry, old) in batch.entries.iter().zip(&mut old_versions) {
                findings.push(self.judge(entry, old.as_ref(), batch.is_unlisted));
            }
            let judged = batch.entries.iter().zip(findings).filter(|(_, findings)| !findings.is_empty());
            match &batch.source {
                Some(source) => self.report_in(source, judged.collect()),
                None => judged.for_each(|(entry, findings)| self.report_live(entry, findings)),
            }
        }
        self.report.notes.extend(self.intake.gaps.notes());
        self.report
    }

    fn live_version(&self, entry: &Entry) -> Option<Resource> {
        let resource = entry.subject.resource.as_ref().filter(|_| entry.is_manifest())?;
        self.world.get(resource.kind(), resource.namespace(), resource.name()).cloned()
    }

    /// Fragments stay out, since no verdict on a manifest may rest on what a chart is taken to make.
    fn fill_worlds(&mut self, batches: &[Batch]) {
        self.intake.context.iter().for_each(|object| self.world.insert_context(object));
        if batches.iter().flat_map(|batch| &batch.entries).any(|entry| entry.subject.has_unfilled_values()) {
            self.other_world = Some(self.world.clone());
        }
        // Of two objects with one name, the one that is listed must win.
        let (unlisted, listed): (Vec<&Batch>, _) = batches.iter().partition(|batch| batch.is_unlisted);
        for batch in unlisted.into_iter().chain(listed) {
            let manifests = batch.entries.iter().filter(|entry| entry.is_manifest());
            for versions in manifests.filter_map(|entry| entry.subject.for_others()) {
                for (world, resource) in [&mut self.world].into_iter().chain(&mut self.other_world).zip(versions) {
                    match (batch.is_unlisted, resource.kind()) {
                        (false, _) => world.insert(resource.clone()),
                        // Nothing refers to one, and a second is a duplicate.
                        (true, Kind::DnsConfig) => None,
                        (true, _) => world.insert_without_claims(resource.clone()),
                    };
                }
            }
        }
    }

    fn count(&mut self, batch: &Batch) {
        let gaps = &mut self.intake.gaps;
        for entry in batch.entries.iter().filter(|entry| !matches!(entry.form, Form::OperatorValues(_))) {
            let subject = &entry.subject;
            if subject.concerns_us(&self.world) {
                self.report.checked += 1;
            } else if batch.source.is_some() && entry.is_manifest() {
                self.report.skipped += 1;
            }
            if subject.is_foreign(&self.world) {
                continue;
            }
            if let Some(file) = batch.source.as_ref().filter(|_| subject.has_unfilled_values()) {
                gaps.unfilled.add(&file.name, Some(entry.at.line()));
            }
            gaps.is_partial |= subject.has_unfilled_values() || is_unfilled(&entry.name.to_string());
        }
    }

    fn judge(&self, entry: &Entry, old: Option<&Resource>, is_unlisted: bool) -> Vec<Finding> {
        if entry.subject.is_foreign(&self.world) {
            return Vec::new();
        }
        let mut findings = entry.subject.judge(old, self.settings(), &self.world, self.other_world.as_ref());
        match &entry.form {
            Form::Manifest(_) => {
                findings.retain(|finding| !(is_unlisted && finding.rule.is_about_rivals()));
                findings.iter_mut().for_each(|it| self.intake.overlays.soften(&entry.name, entry.has_namespace, it));
            }
            Form::Fragment(fragment) => {
                findings.retain(|finding| fragment.decides(finding));
                // Only the tool that makes the object knows for sure what it will be.
                findings.iter_mut().for_each(|finding| finding.verdict = Verdict::Warn);
            }
            Form::OperatorValues(_) => findings.retain(|finding| !self.settings().disabled.contains(&finding.rule)),
        }
        findings
    }

    fn report_live(&mut self, entry: &Entry, findings: Vec<Finding>) {
        let sure = findings.into_iter().filter(|finding| self.is_complete || !finding.rule.is_about_absence());
        self.report.faults.extend(sure.map(|finding| Fault { place: None, object: entry.name.clone(), finding }));
    }

    fn report_in(&mut self, source: &Source, judged: Vec<(&Entry, Vec<Finding>)>) {
        if judged.is_empty() {
            return;
        }
        let (lines, start) = (source.lines(), self.report.faults.len());
        let mut report = |entry: &Entry, object: &Node, findings: Vec<Finding>| {
            for mut finding in findings {
                if self.stands(&mut finding, entry, object, source) {
                    let place = Some(source.place(&lines, object, &finding));
                    self.report.faults.push(Fault { place, object: entry.name.clone(), finding });
                }
            }
        };
        let mut manifests = Vec::new();
        for (entry, findings) in judged {
            match &entry.form {
                Form::Manifest(number) => manifests.push((*number, entry, findings)),
                Form::Fragment(fragment) => report(entry, &fragment.node, findings),
                Form::OperatorValues(values) => report(entry, values, findings),
            }
        }
        let mut manifests = manifests.into_iter().peekable();
        if manifests.peek().is_some() {
            source.for_each_manifest(|number, object| {
                if let Some((_, entry, findings)) = manifests.next_if(|(of, ..)| *of == number) {
                    report(entry, object, findings);
                }
            });
        }
        self.report.faults[start..].sort_by_key(|fault| fault.place.as_ref().map(|place| place.at));
    }

    /// Whether a finding is to be told, given that the input may not be all there is.
    fn stands(&mut self, finding: &mut Finding, entry: &Entry, object: &Node, source: &Source) -> bool {
        if !finding.rule.is_about_absence() {
            return true;
        }
        let reference = object.find(&finding.field);
        let name = reference.and_then(|it| it.get("name").unwrap_or(it).as_str());
        let name = name.map(|name| self.reading.variables.fill(name));
        match self.intake.names.weigh(finding, entry.own_namespace(), name.as_deref(), self.is_complete) {
            Absence::Reported => true,
            Absence::Disproved => false,
            Absence::Unsure => {
                self.intake.gaps.unresolved.add(&source.name, Some(entry.at.line()));
                false
            }
        }
    }
}
