//! From text to documents, within fixed limits. JSON is read as the YAML that it is.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::LazyLock;

use compact_str::CompactString;
use granit_parser::{ErrorKind, Event, Marker, Parser, ScalarStyle, StrInput, Tag};
use regex::Regex;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::node::Content;
use super::{Node, Position, ReadError, scalar};

const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 2_000_000;
const MAX_ALIASED_VALUES: usize = 200_000;
const MAX_ALIASED_MIB: usize = 16;

/// Hands over each document in turn, up to the first error.
pub(crate) fn parse(text: &str, mut each: impl FnMut(Node)) -> Result<(), ReadError> {
    let mut used = Usage::default();
    let mut origin = Position::START;
    let spaced = part_aliases_from_colons(text);
    let mut rest = &*spaced;
    while !rest.is_empty() {
        let part;
        (part, rest) = rest.split_at(first_json_object(rest).unwrap_or(rest.len()));
        Reader::new(part, origin, &mut used).documents(&mut each).map_err(|error| add_likely_cause(text, error))?;
        origin = origin.after(part);
    }
    Ok(())
}

/// For kubectl a colon ends an alias, as in `*name: value`. The specification makes it part of the name.
fn part_aliases_from_colons(text: &str) -> Cow<'_, str> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)((?:^[ -]*|[{,] *)\*[\w-]+):(\s|$)").expect("a fixed pattern"));
    if text.contains('&') { KEY.replace_all(text, "$1 :$2") } else { text.into() }
}

/// The length of a JSON object that another follows. jq writes such streams, and kubectl reads them.
fn first_json_object(text: &str) -> Option<usize> {
    let starts_object = |text: &str| text.trim_start().starts_with('{');
    if !starts_object(text) {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    stream.next()?.ok()?;
    Some(stream.byte_offset()).filter(|end| starts_object(&text[*end..]))
}

/// The parser may notice a fault only on the line after it.
fn add_likely_cause(text: &str, mut error: ReadError) -> ReadError {
    const CAUSES: [(&str, &str); 3] = [
        ("{{", "if this is a template, check its output: helm template CHART | tailkeeper check -"),
        ("\u{A0}", "this line or the one above holds a no-break space (U+00A0), so retype its spaces"),
        ("\t", "indent with spaces, not tabs"),
    ];
    let line = error.at.map_or(0, Position::line);
    let near: Vec<_> = text.lines().take(line).skip(line.saturating_sub(2)).collect();
    let is_json = text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with("{{");
    let is_near = |sign: &str| near.iter().any(|line| line.contains(sign));
    if let Some((_, cause)) = CAUSES.iter().find(|(sign, _)| !is_json && is_near(sign)) {
        error.cause = format!("{}; {cause}", error.cause);
    }
    error
}

/// Keys and values, and the bytes of their text, with aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
}

impl Size {
    fn add(&mut self, other: Size) {
        self.values += other.values;
        self.bytes += other.bytes;
    }
}

#[derive(Default)]
struct Usage {
    total: Size,
    aliased: Size,
    /// The greatest depth reached within the value being read.
    deepest: usize,
}

struct Anchor {
    node: Node,
    size: Size,
    height: usize,
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    origin: Position,
    anchors: HashMap<usize, Anchor>,
    used: &'a mut Usage,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, origin: Position, used: &'a mut Usage) -> Self {
        let options = granit_parser::options! { emit_comments: false };
        Self { parser: Parser::new_from_str_with_options(text, options), origin, anchors: HashMap::new(), used }
    }

    fn documents(mut self, each: &mut impl FnMut(Node)) -> Result<(), ReadError> {
        // A document is held back until its end, since stray text may yet follow its last value.
        let mut document = None;
        loop {
            match self.next()? {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::DocumentEnd, _) => {
                    self.anchors.clear();
                    document.take().map(&mut *each);
                }
                (event, at) if event.is_node() => document = Some(self.node(event, at, 0)?),
                _ => {}
            }
        }
    }

    fn position(&self, marker: &Marker) -> Position {
        let first_column = if marker.line() <= 1 { self.origin.column } else { 1 };
        let (lines, columns) = (marker.line().saturating_sub(1) as u32, marker.col() as u32);
        Position { line: self.origin.line + lines, column: first_column + columns }
    }

    fn next(&mut self) -> Result<(Event<'a>, Position), ReadError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.position(&span.start))),
            Some(Err(error)) => Err(match error.kind() {
                ErrorKind::RecursionLimitExceeded => too_deep(self.position(error.marker())),
                _ => ReadError::at(self.position(error.marker()), format!("not valid YAML or JSON: {}", error.info())),
            }),
            None => Err(ReadError::new("the text ends in the middle of a document")),
        }
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Node, ReadError> {
        if let Event::Alias(id) = event {
            return self.alias(id, at, depth);
        }
        let (before, deepest_outside) = (self.used.total, std::mem::take(&mut self.used.deepest));
        self.spend(Size { values: 1, bytes: event.scalar().map_or(0, |(text, _)| text.len()) }, depth, at)?;
        let anchor = event.anchor_id();
        let node = match event {
            Event::Scalar(text, style, _, tag) => Node::new(at, value(&text, style, tag.as_deref())),
            Event::SequenceStart(..) => self.list(at, depth + 1)?,
            _ => self.map(at, depth + 1)?,
        };
        if let Some(id) = anchor {
            let after = self.used.total;
            let size = Size { values: after.values - before.values, bytes: after.bytes - before.bytes };
            self.anchors.insert(id, Anchor { node: node.clone(), size, height: self.used.deepest - depth });
        }
        self.used.deepest = self.used.deepest.max(deepest_outside);
        Ok(node)
    }

    fn alias(&mut self, id: usize, at: Position, depth: usize) -> Result<Node, ReadError> {
        let anchor = self.anchors.get(&id).ok_or_else(|| ReadError::at(at, "the alias is inside its own anchor"))?;
        let (node, size, height) = (Node { at, ..anchor.node.clone() }, anchor.size, anchor.height);
        self.used.aliased.add(size);
        if self.used.aliased.values > MAX_ALIASED_VALUES || self.used.aliased.bytes > MAX_ALIASED_MIB << 20 {
            let limit = format!("{MAX_ALIASED_VALUES} values or {MAX_ALIASED_MIB} MiB");
            return Err(ReadError::at(at, format!("aliases expand past the limit of {limit}; use fewer")));
        }
        self.spend(size, depth + height, at)?;
        Ok(node)
    }

    fn spend(&mut self, size: Size, depth: usize, at: Position) -> Result<(), ReadError> {
        self.used.total.add(size);
        self.used.deepest = self.used.deepest.max(depth);
        if depth > MAX_DEPTH {
            Err(too_deep(at))
        } else if self.used.total.values > MAX_VALUES {
            Err(ReadError::at(at, format!("over the limit of {MAX_VALUES} values; split it into several files")))
        } else {
            Ok(())
        }
    }

    fn list(&mut self, at: Position, depth: usize) -> Result<Node, ReadError> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd, _) => return Ok(Node::new(at, Content::List(items.into()))),
                (event, item_at) => items.push(self.node(event, item_at, depth)?),
            }
        }
    }

    fn map(&mut self, at: Position, depth: usize) -> Result<Node, ReadError> {
        let mut fields = BTreeMap::new();
        // Overriding a merged key is what merging is for, so it is no repeat.
        let mut merged = HashSet::new();
        loop {
            let (event, key_at) = self.next()?;
            if event == Event::MappingEnd {
                return Ok(Node::map(at, fields));
            }
            let is_merge = event.scalar() == Some(("<<", ScalarStyle::Plain));
            let key = key_text(&self.node(event, key_at, depth)?)?;
            let (event, value_at) = self.next()?;
            let mut value = Node { at: key_at, ..self.node(event, value_at, depth)? };
            if !is_merge {
                value.replaces = fields.get(&key).filter(|_| !merged.remove(&key)).map(|earlier: &Node| earlier.at);
                fields.insert(key, value);
                continue;
            }
            // Unlike the YAML specification, kubectl lets a merge replace the keys above it.
            for source in value.items().unwrap_or(std::slice::from_ref(&value)).iter().rev() {
                let Content::Map(entries) = &source.content else {
                    return Err(ReadError::at(key_at, "`<<` merges a map or a list of maps, and this is neither"));
                };
                merged.extend(entries.iter().map(|(key, _)| key.clone()));
                fields.extend(entries.iter().cloned());
            }
        }
    }
}

fn too_deep(at: Position) -> ReadError {
    ReadError::at(at, format!("nested deeper than the limit of {MAX_DEPTH} levels"))
}

fn value(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Content {
    let is_typed = |tag: &Tag| matches!(tag.core_suffix(), Some("bool" | "int" | "float" | "null"));
    match tag.map_or(style == ScalarStyle::Plain, is_typed).then(|| scalar::resolve(text)) {
        Some(Value::Null) => Content::Null,
        Some(Value::Bool(value)) => Content::Bool(value),
        Some(Value::Number(number)) => Content::Number(number),
        _ => Content::Text(text.into()),
    }
}

fn key_text(key: &Node) -> Result<CompactString, ReadError> {
    match &key.content {
        Content::Text(text) => Ok(text.clone()),
        Content::Bool(_) | Content::Number(_) => Ok(key.to_json().to_string().into()),
        _ => Err(ReadError::at(key.at, "a key must be text, not null, a list or a map")),
    }
}
