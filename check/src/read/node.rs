//! A document that remembers where its parts were written.

use std::collections::BTreeMap;
use std::sync::Arc;

use compact_str::CompactString;
use serde_json::{Number, Value};
use tailkeeper_rules::{FieldPath, Segment};

const MAX_REPEATS: usize = 10;

/// Both count from 1; the column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
    /// That of a value which no file has.
    pub const NOWHERE: Self = Self { line: 0, column: 0 };

    pub fn line(self) -> usize {
        self.line as usize
    }

    /// Where `text` ends if it starts here. No file is long enough to overflow.
    pub fn after(self, text: &str) -> Self {
        let (lines, length) = (text.matches('\n').count() as u32, |text: &str| text.chars().count() as u32);
        match text.rsplit_once('\n') {
            Some((_, last)) => Self { line: self.line + lines, column: length(last) + 1 },
            None => Self { column: self.column + length(text), ..self },
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// Where the value's key stands, or the value itself if it has none.
    pub at: Position,
    /// Where the same key stood earlier in the map.
    pub(super) replaces: Option<Position>,
    pub(super) content: Content,
}

/// Lists and maps are shared between an anchor and its aliases.
#[derive(Clone, Debug)]
pub(super) enum Content {
    Text(CompactString),
    Null,
    Bool(bool),
    Number(Number),
    List(Arc<[Node]>),
    Map(Arc<[(CompactString, Node)]>),
}

impl Node {
    pub(super) fn new(at: Position, content: Content) -> Self {
        Self { at, replaces: None, content }
    }

    pub(super) fn map(at: Position, fields: BTreeMap<CompactString, Node>) -> Self {
        Self::new(at, Content::Map(fields.into_iter().collect()))
    }

    pub fn text(at: Position, text: &str) -> Self {
        Self::new(at, Content::Text(text.into()))
    }

    pub fn list(at: Position, items: impl IntoIterator<Item = Node>) -> Self {
        Self::new(at, Content::List(items.into_iter().collect()))
    }

    pub fn object<'a>(at: Position, fields: impl IntoIterator<Item = (&'a str, Node)>) -> Self {
        Self::map(at, fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    /// A copy with `value` at the end of these keys. Maps that are added on the way stand where it does.
    pub fn with(&self, keys: &[&str], value: Node) -> Self {
        let [key, rest @ ..] = keys else { return value };
        let child = self.get(key).cloned().unwrap_or_else(|| Self::new(value.at, Content::Null));
        let mut fields = BTreeMap::from_iter(self.fields().iter().cloned());
        fields.insert((*key).into(), child.with(rest, value));
        Self::map(self.at, fields)
    }

    /// A copy with every position changed.
    pub fn moved(&self, place: &impl Fn(Position) -> Position) -> Self {
        let content = match &self.content {
            Content::List(items) => Content::List(items.iter().map(|item| item.moved(place)).collect()),
            Content::Map(fields) => {
                Content::Map(fields.iter().map(|(key, it)| (key.clone(), it.moved(place))).collect())
            }
            scalar => scalar.clone(),
        };
        Self { at: place(self.at), replaces: self.replaces.map(place), content }
    }

    pub fn is_stand_in(&self) -> bool {
        self.at == Position::NOWHERE
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Null)
    }

    pub fn is_false(&self) -> bool {
        matches!(self.content, Content::Bool(false))
    }

    /// Whether it is null, or text, a list or a map with nothing in it.
    pub fn is_empty(&self) -> bool {
        match &self.content {
            Content::Null => true,
            Content::Text(text) => text.is_empty(),
            Content::List(items) => items.is_empty(),
            Content::Map(fields) => fields.is_empty(),
            Content::Bool(_) | Content::Number(_) => false,
        }
    }

    pub fn fields(&self) -> &[(CompactString, Node)] {
        if let Content::Map(fields) = &self.content { fields } else { &[] }
    }

    pub fn items(&self) -> Option<&[Node]> {
        if let Content::List(items) = &self.content { Some(items) } else { None }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        let fields = self.fields();
        Some(&fields[fields.binary_search_by(|(name, _)| name.as_str().cmp(key)).ok()?].1)
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Content::Text(text) = &self.content { Some(text) } else { None }
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Text(text) => text.as_str().into(),
            Content::Null => Value::Null,
            Content::Bool(value) => (*value).into(),
            Content::Number(number) => number.clone().into(),
            Content::List(items) => items.iter().map(Self::to_json).collect(),
            Content::Map(fields) => fields.iter().map(|(key, value)| (key.as_str(), value.to_json())).collect(),
        }
    }

    /// How many values it has, unless they are more than `most`.
    pub fn count(&self, most: usize) -> Option<usize> {
        let mut children = self.fields().iter().map(|(_, value)| value).chain(self.items().into_iter().flatten());
        children.try_fold(1, |sum, child| Some(sum + child.count(most.checked_sub(sum)?)?)).filter(|sum| *sum <= most)
    }

    fn child(&self, segment: &Segment) -> Option<&Node> {
        match segment {
            Segment::Field(name) => self.get(name),
            Segment::Key(key) => self.get(key),
            Segment::Index(index) => self.items()?.get(*index),
        }
    }

    pub fn find(&self, field: &FieldPath) -> Option<&Node> {
        field.segments().iter().try_fold(self, Self::child)
    }

    /// Where the field stands, or else its nearest parent.
    pub fn locate(&self, field: &FieldPath) -> Position {
        let mut node = self;
        for segment in field.segments() {
            let Some(child) = node.child(segment).filter(|child| !child.is_stand_in()) else { break };
            node = child;
        }
        node.at
    }

    /// The first few keys that their map repeats, each with the position of the one that loses.
    pub fn repeated_keys(&self) -> Vec<(FieldPath, Position)> {
        let mut found = Vec::new();
        self.find_repeats(&mut Vec::new(), &mut found);
        found
    }

    fn find_repeats(&self, path: &mut Vec<Segment>, found: &mut Vec<(FieldPath, Position)>) {
        if found.len() == MAX_REPEATS {
            return;
        }
        found.extend(self.replaces.map(|earlier| (path.iter().cloned().collect(), earlier)));
        let fields = self.fields().iter().map(|(key, value)| (segment(key), value));
        let items = self.items().into_iter().flatten().enumerate().map(|(index, item)| (Segment::Index(index), item));
        for (segment, child) in fields.chain(items) {
            path.push(segment);
            child.find_repeats(path, found);
            path.pop();
        }
    }
}

/// The step to a key that no schema describes: `.name`, but `[example.com/name]`.
pub(crate) fn segment(key: &str) -> Segment {
    let is_word = !key.is_empty() && key.chars().all(char::is_alphanumeric);
    if is_word { Segment::Field(shorten(key).into()) } else { Segment::Key(shorten(key)) }
}

/// Cuts a name or key that many findings may repeat. No valid one is this long.
pub(crate) fn shorten(text: &str) -> String {
    text.chars().take(320).collect()
}
