//! Gathers objects, then judges each with all the others as its world.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_api::{IngressMode, ServiceMode};
use tailkeeper_rules::{Finding, Kind, Resource, RuleId, Segment, Settings, Verdict, World, validate};

use crate::manifest::{Manifest, Recognition, manifests};
use crate::read::{self, Node, ReadError};
use crate::report::{Fault, ObjectName, Place, Report, Unreadable};
use crate::schema::Schemas;

const MAX_EXCERPT_BYTES: usize = 160;

pub(crate) struct Judge {
    settings: Settings,
    default_namespace: String,
    schemas: &'static Schemas,
    /// What is live. The files are laid over it in `finish`.
    pub world: World,
    /// The files' objects that rules read but do not judge.
    context: Vec<Value>,
    subjects: Vec<Subject>,
    pub report: Report,
}

struct File {
    name: Arc<str>,
    text: String,
    line_starts: Vec<u32>,
}

/// An object to give a verdict on.
struct Subject {
    /// Absent for a live object.
    source: Option<(Arc<File>, Node)>,
    name: ObjectName,
    resource: Option<Resource>,
    /// Whether rules can judge `resource`, or it only stands in the world for others to find.
    is_whole: bool,
    findings: Vec<Finding>,
    cel_findings: Vec<Finding>,
}

impl Subject {
    fn new(name: ObjectName) -> Self {
        Self { source: None, name, resource: None, is_whole: true, findings: Vec::new(), cel_findings: Vec::new() }
    }
}

impl Judge {
    pub fn new(settings: Settings, default_namespace: String) -> Self {
        let world = World::new(&settings);
        Self {
            settings,
            default_namespace,
            schemas: Schemas::shared(),
            world,
            context: Vec::new(),
            subjects: Vec::new(),
            report: Report::default(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The objects under review so far.
    pub fn resources(&self) -> impl Iterator<Item = &Resource> {
        self.subjects.iter().filter_map(|subject| subject.resource.as_ref())
    }

    pub fn dismiss_all(&mut self) {
        self.subjects.clear();
    }

    pub fn add_file(&mut self, name: String, text: Result<String, ReadError>) {
        let name: Arc<str> = name.into();
        let result = text.and_then(|text| {
            let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
            let file = Arc::new(File { name: name.clone(), text, line_starts });
            read::parse(&file.text, |document| self.add_document(&file, &document))
        });
        self.report.unreadable.extend(result.err().map(|error| Unreadable { file: Some(name), error }));
    }

    fn add_document(&mut self, file: &Arc<File>, document: &Node) {
        // Most often a tool's error message that was piped in, which must not pass as a clean run.
        if document.as_str().is_some() {
            let error = ReadError::at(document.at, "this is plain text, not a manifest");
            self.report.unreadable.push(Unreadable { file: Some(file.name.clone()), error });
        }
        for manifest in manifests(document) {
            let subject = match manifest.recognise(self.schemas, &self.settings) {
                Recognition::Judged(kind) => self.examine(kind, &manifest),
                Recognition::Mistyped(finding) => {
                    Subject { findings: vec![finding], ..Subject::new(self.name(&manifest, None)) }
                }
                Recognition::Unrelated => {
                    self.add_context(&manifest);
                    continue;
                }
            };
            self.subjects.push(Subject { source: Some((file.clone(), manifest.node.clone())), ..subject });
        }
    }

    fn add_context(&mut self, manifest: &Manifest) {
        self.report.skipped += 1;
        if matches!(manifest.kind, "Secret" | "ServiceAccount" | "Namespace" | "CustomResourceDefinition") {
            let [metadata, data, text] =
                ["metadata", "data", "stringData"].map(|key| manifest.node.get(key).map(Node::to_json));
            self.context.push(json!({"kind": manifest.kind, "metadata": metadata, "data": data, "stringData": text}));
        }
    }

    fn name(&self, manifest: &Manifest, kind: Option<Kind>) -> ObjectName {
        let namespace = manifest.metadata("namespace").unwrap_or(&self.default_namespace);
        let name = manifest.metadata("name").or(manifest.metadata("generateName")).unwrap_or_default();
        let namespace = if kind.is_some_and(Kind::is_namespaced) { namespace } else { "" };
        let [kind, namespace, name] = [manifest.kind, namespace, name].map(read::shorten);
        ObjectName { kind, namespace, name }
    }

    fn examine(&self, kind: Kind, manifest: &Manifest) -> Subject {
        let mut subject = Subject::new(self.name(manifest, Some(kind)));
        let mut object = manifest.node.to_json();
        let outcome = self.schemas.conform(kind, &mut object);
        (subject.findings, subject.is_whole) = (outcome.findings, outcome.is_whole);
        match Resource::decode_in(kind, &object.to_string(), &self.default_namespace) {
            Ok(resource) => subject.resource = Some(resource),
            Err(error) if subject.findings.is_empty() => subject.findings.push(error.into()),
            Err(_) => {}
        }
        if subject.is_whole {
            subject.cel_findings = self.schemas.broken_cel_rules(kind, &object);
        }
        subject.findings.extend(manifest.node.repeated_keys().into_iter().map(|(field, earlier)| {
            let problem = format!("is also set on line {}, and that value is lost", earlier.line);
            Finding {
                verdict: Verdict::Warn,
                ..Finding::new(RuleId::SchemaConstraint, field, problem).with_fix("keep one")
            }
        }));
        // The shape of other controllers' objects is not for us to judge.
        let is_served = match &subject.resource {
            Some(Resource::Ingress(ingress)) => ingress.mode(&self.settings.ingress_class) != IngressMode::NotOurs,
            Some(Resource::Service(service)) => {
                service.mode(self.settings.default_load_balancer) != ServiceMode::NotOurs
            }
            _ => !matches!(kind, Kind::Ingress | Kind::Service),
        };
        if !is_served && !manifest.mentions_tailscale(&self.settings) {
            subject.findings.clear();
        }
        subject
    }

    /// Takes an object from the cluster, which has passed the schema already. With `audit` it is judged too.
    pub fn add_live(&mut self, kind: Kind, object: &Value, audit: bool) {
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default().into());
        let mut subject = Subject::new(ObjectName { kind: kind.as_str().into(), namespace, name });
        match Resource::decode(kind, &object.to_string()) {
            Ok(resource) if audit && !resource.is_deleting() => subject.resource = Some(resource),
            Ok(resource) => return drop(self.world.insert(resource)),
            Err(error) => subject.findings.push(error.into()),
        }
        self.subjects.extend(audit.then_some(subject));
    }

    pub fn finish(mut self) -> Report {
        let live =
            |resource: &Resource| self.world.get(resource.kind(), resource.namespace(), resource.name()).cloned();
        let old_versions: Vec<_> =
            self.subjects.iter().map(|subject| subject.resource.as_ref().and_then(live)).collect();
        for resource in self.subjects.iter().filter_map(|subject| subject.resource.clone()) {
            self.world.insert(resource);
        }
        self.context.iter().for_each(|object| self.world.insert_context(object));
        self.report.checked = self.subjects.len();
        for (subject, old) in self.subjects.into_iter().zip(old_versions) {
            let resource = subject.resource.as_ref().filter(|_| subject.is_whole);
            let by_rules = resource.map(|resource| validate(resource, old.as_ref(), &self.settings, &self.world));
            let findings = merge(subject.findings, subject.cel_findings, by_rules.unwrap_or_default());
            let first = self.report.faults.len();
            self.report.faults.extend(findings.into_iter().map(|finding| {
                let place = subject.source.as_ref().map(|(file, node)| file.place(node, &finding));
                Fault { place, object: subject.name.clone(), finding }
            }));
            self.report.faults[first..].sort_by_key(|fault| fault.place.as_ref().map(|place| place.at));
        }
        self.report
    }
}

/// The rules restate every CEL rule and some of the schema, but each fault is to be told once.
fn merge(mut findings: Vec<Finding>, mut by_cel: Vec<Finding>, mut by_rules: Vec<Finding>) -> Vec<Finding> {
    let mut refused = HashSet::<&[Segment]>::new();
    for field in findings.iter().filter(|finding| finding.is_denial()).map(|finding| finding.field.segments()) {
        refused.insert(field);
        // The schema blames a map's entry where the rules blame the map.
        if let [map @ .., Segment::Key(_)] = field {
            refused.insert(map);
        }
    }
    by_rules.retain(|finding| !refused.contains(finding.field.segments()));
    by_cel.retain(|broken| by_rules.iter().all(|finding| finding.rule != broken.rule));
    findings.extend(by_cel.into_iter().chain(by_rules));
    findings
}

impl File {
    fn place(&self, object: &Node, finding: &Finding) -> Place {
        let at = object.locate(&finding.field);
        let start = self.line_starts.get(at.line - 1).map_or(self.text.len(), |start| *start as usize);
        let end = self.line_starts.get(at.line).map_or(self.text.len(), |next| *next as usize);
        // A variable or a URL may hold a credential, and a long line may hold other objects.
        let is_private =
            ["env", "loginUrl"].iter().any(|&name| finding.field.segments().contains(&Segment::Field(name.into())));
        let line = Some(&self.text[start..end]).filter(|line| line.len() <= MAX_EXCERPT_BYTES);
        let excerpt = line
            .filter(|line| !is_private && !line.contains("tskey-") && !line.contains("hskey-"))
            .map(|line| line.trim_end().to_owned());
        Place { file: self.name.clone(), at, excerpt }
    }
}
