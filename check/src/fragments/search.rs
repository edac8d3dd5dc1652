//! Goes through a document that is no manifest of ours, and gathers the fragments in it.

use std::cell::OnceCell;

use tailkeeper_api::annotations::{self, EXPOSE, FUNNEL, PREFIX};
use tailkeeper_rules::{FieldPath, Kind, Segment, Settings};

use super::fragment::{Extent, Fragment};
use super::section::{self, Section};
use super::{operator_values, patch, stand_ins};
use crate::gaps::Signs;
use crate::manifest::{Manifest, Recognition};
use crate::read::{self, Node, Position, segment};
use crate::schema::Schemas;

/// Text within text is read to this depth, as for a patch that sets an Application's values.
const MAX_TEXT_DEPTH: usize = 3;
/// How many values all the text within a file may hold, with aliases expanded.
const MAX_VALUES_IN_TEXT: usize = 500_000;

#[derive(Default)]
pub(crate) struct Found {
    /// Each with its path in the document.
    pub fragments: Vec<(FieldPath, Fragment)>,
    /// Parts of Services that are not ours, which a backend may name.
    pub other_services: Vec<Node>,
    /// The values that are given to the operator's chart.
    pub operator_values: Vec<Node>,
    /// The first Tailscale setting that belongs to no fragment.
    pub unjudged: Option<Position>,
}

/// What the way to a node says about it.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    is_patch: bool,
    /// The kind that a patch is for.
    target: Option<&'a str>,
    is_operator_release: bool,
    text_depth: usize,
}

/// The search of one file.
pub(crate) struct Search<'a> {
    settings: &'a Settings,
    signs: &'a Signs,
    text: &'a str,
    lines: OnceCell<Vec<&'a str>>,
    values_left: usize,
    path: Vec<Segment>,
    found: Found,
}

impl<'a> Search<'a> {
    pub fn new(text: &'a str, settings: &'a Settings, signs: &'a Signs) -> Self {
        let (lines, path, found) = Default::default();
        Self { settings, signs, text, lines, values_left: MAX_VALUES_IN_TEXT, path, found }
    }

    /// `extent` is that of the document itself.
    pub fn run(&mut self, document: &Node, extent: Extent) -> Found {
        let context = Context { is_patch: extent == Extent::Part, ..Context::default() };
        self.visit(document, context);
        std::mem::take(&mut self.found)
    }

    /// Searches only the part of a Gateway that its controller makes a Service of.
    pub fn run_on_gateway(&mut self, gateway: &Node) -> Found {
        let field = FieldPath::new("spec.infrastructure");
        if let Some(infrastructure) = gateway.find(&field) {
            self.path = field.segments().to_vec();
            self.visit(infrastructure, Context::default());
            self.path.clear();
        }
        std::mem::take(&mut self.found)
    }

    fn visit(&mut self, node: &Node, context: Context) {
        if let Some(text) = node.as_str() {
            self.visit_text(node, text, context);
        } else if let Some(fields) = patch::fields_of_operations(node) {
            self.visit_map(&fields, Context { is_patch: true, ..context });
        } else if let Some(items) = node.items() {
            for (index, item) in items.iter().enumerate() {
                self.path.push(Segment::Index(index));
                self.visit(item, context);
                self.path.pop();
            }
        } else if !node.fields().is_empty() {
            self.visit_map(node, context);
        }
    }

    fn visit_text(&mut self, node: &Node, text: &str, context: Context) {
        let may_be_document = text.contains('\n') || self.keys().next_back() == Some("patch");
        // A patch of one of our own kinds need not name Tailscale.
        if !may_be_document || (context.target.is_none() && !self.signs.is_worth_a_search(text)) {
            return;
        }
        let documents = if context.text_depth < MAX_TEXT_DEPTH { self.read_text(node, text) } else { None };
        match documents {
            Some(documents) => {
                let context = Context { text_depth: context.text_depth + 1, ..context };
                documents.iter().for_each(|document| self.visit(document, context));
            }
            None if self.signs.has_setting(text.as_bytes()) => self.leave_unjudged(node),
            None => {}
        }
    }

    /// The documents in a text, placed where they stand in the file.
    fn read_text(&mut self, node: &Node, text: &str) -> Option<Vec<Node>> {
        if self.values_left == 0 {
            return None;
        }
        let mut documents = Vec::new();
        let result = read::parse(text, |document| documents.push(document));
        let values: Option<usize> = documents.iter().map(|document| document.count(self.values_left)).sum();
        self.values_left = self.values_left.saturating_sub(values.unwrap_or(usize::MAX));
        if result.is_err() || values.is_none() || documents.iter().any(|document| document.as_str().is_some()) {
            return None;
        }
        // A literal block has the text's own lines below its key. In any other style they cannot be told apart.
        let lines = self.lines.get_or_init(|| self.text.lines().collect());
        let (index, first) = text.lines().enumerate().find(|(_, line)| !line.trim().is_empty())?;
        let indent = lines.get(node.at.line() + index).and_then(|line| line.strip_suffix(first));
        let place = |at: Position| match indent {
            Some(indent) => Position { line: node.at.line + at.line, column: at.column + indent.len() as u32 },
            None => node.at,
        };
        Some(documents.iter().map(|document| document.moved(&place)).collect())
    }

    fn visit_map(&mut self, map: &Node, context: Context) {
        if map.get("enabled").is_some_and(Node::is_false) || self.add_manifest(map, context) {
            return;
        }
        // A schema of the values has their keys too.
        if operator_values::are_evident(map) && self.keys().next_back() != Some("properties") {
            return self.found.operator_values.push(map.clone());
        }
        let is_section = self.add_section(map, context);
        let target = map.get("target").and_then(patch::target_kind);
        for (key, value) in map.fields().iter().filter(|(key, _)| !(is_section && section::reads(key))) {
            self.path.push(segment(key));
            let is_inline_values = ["values", "valuesObject"].contains(&key.as_str());
            if operator_values::are_under(map, key) || (context.is_operator_release && is_inline_values) {
                self.add_operator_values(value);
            } else if self.is_setting(map, key, value) {
                self.leave_unjudged(value);
            } else if !self.add_annotations(key, value) {
                let inner = Context {
                    is_patch: context.is_patch || key.starts_with("patch"),
                    target: target.filter(|_| key == "patch"),
                    // Argo CD has the values one level below the chart's name.
                    is_operator_release: key == "helm" && operator_values::names_the_chart(map),
                    ..context
                };
                self.visit(value, inner);
            }
            self.path.pop();
        }
    }

    fn add_operator_values(&mut self, values: &Node) {
        let documents = match values.as_str() {
            Some(text) => self.read_text(values, text).unwrap_or_default(),
            None => vec![values.clone()],
        };
        self.found.operator_values.extend(documents);
    }

    /// Returns whether the map is a manifest, or a patch, of a kind that rules judge.
    fn add_manifest(&mut self, map: &Node, context: Context) -> bool {
        // A reference to an object has its kind too.
        if map.get("metadata").is_none() && map.get("spec").is_none() {
            return false;
        }
        let written = |key: &str| map.get(key).and_then(Node::as_str);
        let kind = context.target.or(written("kind")).unwrap_or_default();
        let is_part = context.is_patch || map.find(&"metadata.name".into()).is_none();
        let node = match (context.target, Schemas::shared().kinds().find(|(known, _)| known.as_str() == kind)) {
            (Some(_), Some((kind, _))) if written("apiVersion").is_none() => typed(map.clone(), kind),
            _ => map.clone(),
        };
        let manifest = Manifest::of(&node);
        let Recognition::Judged(kind) = manifest.recognise(Schemas::shared(), self.settings) else { return false };
        let is_shared_kind = matches!(kind, Kind::Ingress | Kind::Service) || kind.is_gateway_api();
        if !is_part {
            self.add(node, Extent::Whole);
        } else if !is_shared_kind || manifest.mentions_tailscale(self.settings) {
            self.add(patch::fields_of_merge(&node), Extent::Part);
        } else if kind == Kind::Service {
            self.found.other_services.push(node);
        }
        true
    }

    /// Returns whether the map stands for an Ingress or a Service of ours.
    fn add_section(&mut self, map: &Node, context: Context) -> bool {
        let section = Section(map);
        if !section.is_ours(&self.settings.ingress_class) {
            return false;
        }
        // app-template has a name of the user's between `ingress` and its settings.
        let by_path = self.keys().rev().take(2).take_while(|key| *key != "pod").find_map(section::kind_named_by);
        let by_annotation =
            || kind_by_annotation(map.find(&"metadata.annotations".into())?).filter(|_| context.is_patch);
        let is_other_kind = context.target.is_some() || (map.get("apiVersion").is_some() && map.get("kind").is_some());
        let kind = section.evident_kind().or(by_path).or_else(by_annotation).filter(|_| !is_other_kind);
        let Some(kind) = kind else { return false };
        self.add(typed(section.to_object(kind), kind), if context.is_patch { Extent::Part } else { Extent::Settings });
        true
    }

    /// Returns whether these are annotations that stand apart from their object's other settings, as `serviceAnnotations` do.
    fn add_annotations(&mut self, key: &str, annotations: &Node) -> bool {
        if !key.ends_with("Annotations") || !annotations.fields().iter().any(|(key, _)| key.starts_with(PREFIX)) {
            return false;
        }
        let kind =
            if key == "commonAnnotations" { kind_by_annotation(annotations) } else { section::kind_named_by(key) };
        let Some(kind) = kind else { return false };
        let section = Node::object(annotations.at, [("annotations", annotations.clone())]);
        self.add(typed(Section(&section).to_object(kind), kind), Extent::Part);
        true
    }

    fn add(&mut self, manifest: Node, extent: Extent) {
        let fragment = Fragment::new(manifest, extent, &self.settings.ingress_class);
        self.found.fragments.push((self.path.iter().cloned().collect(), fragment));
    }

    fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.path.iter().filter_map(|segment| match segment {
            Segment::Field(name) => Some(&**name),
            Segment::Key(key) => Some(key.as_str()),
            Segment::Index(_) => None,
        })
    }

    fn is_setting(&self, map: &Node, key: &str, value: &Node) -> bool {
        let text = value.as_str().unwrap_or_default();
        let is_our_class = [&self.settings.ingress_class, "tailscale"].contains(&text);
        annotations::is_known(key)
            || (is_our_class && key.to_lowercase().contains("class"))
            || (key == "apiVersion" && text.starts_with(PREFIX) && map.get("name").is_none())
    }

    fn leave_unjudged(&mut self, setting: &Node) {
        self.found.unjudged.get_or_insert(setting.at);
    }
}

fn typed(object: Node, kind: Kind) -> Node {
    let api_version = Schemas::shared().kinds().find(|(known, _)| *known == kind).map_or("", |(_, version)| version);
    object.with(&["kind"], stand_ins::text(kind.as_str())).with(&["apiVersion"], stand_ins::text(api_version))
}

/// For annotations that nothing else says the kind of.
fn kind_by_annotation(map: &Node) -> Option<Kind> {
    let has = |key: &str| map.get(key).is_some();
    if has(FUNNEL) {
        Some(Kind::Ingress)
    } else if [EXPOSE, annotations::HOSTNAME, annotations::TAILNET_IP, annotations::TAILNET_FQDN].into_iter().any(has) {
        Some(Kind::Service)
    } else {
        None
    }
}
