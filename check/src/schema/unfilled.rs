//! Puts stand-ins in place of values that are yet to be filled in, so that the rest of an object can be judged.
//!
//! An object is judged twice, with different stand-ins. Only what both runs find cannot depend on them.

use serde_json::{Value, json};
use tailkeeper_rules::{Finding, Kind, RuleId, Segment};

use crate::read::{self, segment, shorten};
use crate::variables::{Variables, is_unfilled};

#[derive(Clone, Copy)]
pub(crate) enum StandIns<'a> {
    /// A name that nothing has, `false` and 1.
    Off,
    /// `true`, 443 and this Ingress class.
    On(&'a str),
}

#[derive(Default)]
pub(crate) struct Unfilled {
    pub paths: Vec<Vec<Segment>>,
    /// Whether a whole list or map is, for which nothing can stand in.
    pub has_holes: bool,
}

impl Unfilled {
    pub fn may_cause(&self, finding: &Finding) -> bool {
        // These compare one host with another.
        let compares_hosts = [RuleId::IngressNoBackend, RuleId::IngressRuleHostIgnored].contains(&finding.rule);
        let is_host = |segment: &Segment| matches!(segment, Segment::Field(name) if name.starts_with("host"));
        let field = finding.field.segments();
        let by_key = [
            RuleId::AccessControlIgnored,
            RuleId::ForeignSettingIgnored,
            RuleId::AnnotationUnknown,
            RuleId::AnnotationIgnored,
        ];
        !by_key.contains(&finding.rule)
            && self.paths.iter().any(|path| field.starts_with(path) || (compares_hosts && path.iter().any(is_host)))
    }

    /// Whether other objects can be judged against this one. Two stand-ins for a port or a grant would both fail them.
    pub fn spares_references(&self, kind: Kind) -> bool {
        let is_matched =
            matches!(kind, Kind::Service | Kind::ProxyGroupPolicy | Kind::TenantPolicy | Kind::ReferenceGrant);
        let is_spared = |path: &Vec<Segment>| match &path[..] {
            [Segment::Field(top), ..] if top == "spec" => !is_matched,
            [_, Segment::Field(field), ..] => !["name", "namespace"].contains(&&**field),
            _ => false,
        };
        !self.has_holes && self.paths.iter().all(is_spared)
    }
}

pub(super) fn replace(schema: &Value, object: &mut Value, variables: &Variables, stand_ins: StandIns) -> Unfilled {
    let mut walk = Walk { variables, stand_ins, path: Vec::new(), unfilled: Unfilled::default() };
    walk.value(schema, object);
    walk.unfilled
}

struct Walk<'a> {
    variables: &'a Variables,
    stand_ins: StandIns<'a>,
    path: Vec<Segment>,
    unfilled: Unfilled,
}

impl Walk<'_> {
    fn value(&mut self, schema: &Value, value: &mut Value) {
        match value {
            Value::String(text) if is_unfilled(text) && !schema.is_null() => {
                let filled = self.variables.fill(text);
                *value = if is_unfilled(&filled) { self.stand_in(schema) } else { typed(schema, filled) };
            }
            Value::Array(items) => {
                items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(i, item)| self.within(Segment::Index(i), &schema["items"], item));
            }
            Value::Object(fields) if schema["properties"].is_object() => {
                fields.iter_mut().for_each(|(name, it)| self.within(segment(name), &schema["properties"][name], it));
            }
            Value::Object(entries) => {
                let filled = std::mem::take(entries).into_iter().map(|(key, value)| (self.variables.fill(&key), value));
                *entries = filled.filter(|(key, _)| !is_unfilled(key)).collect();
                for (key, value) in entries {
                    self.within(Segment::Key(shorten(key)), &schema["additionalProperties"], value);
                }
            }
            _ => {}
        }
    }

    fn within(&mut self, segment: Segment, schema: &Value, value: &mut Value) {
        self.path.push(segment);
        self.value(schema, value);
        self.path.pop();
    }

    fn stand_in(&mut self, schema: &Value) -> Value {
        const MAX_PATHS: usize = 1000;
        // Beyond that many, the whole object counts as unfilled.
        match self.unfilled.paths.len() {
            ..MAX_PATHS => self.unfilled.paths.push(self.path.clone()),
            _ => self.unfilled.paths[0].clear(),
        }
        let allowed = schema["enum"].as_array().map_or(&[][..], Vec::as_slice);
        let is_field = |name: &str| matches!(self.path.last(), Some(Segment::Field(field)) if field == name);
        match (schema["type"].as_str(), self.stand_ins) {
            (Some(type_ @ ("array" | "object")), _) => {
                self.unfilled.has_holes = true;
                if type_ == "array" { json!([]) } else { json!({}) }
            }
            // The type of a Service or a group decides too much for any value to stand in.
            _ if !allowed.is_empty() => {
                self.unfilled.has_holes |= self.path.len() == 2;
                allowed[0].clone()
            }
            (Some("boolean"), stand_ins) => matches!(stand_ins, StandIns::On(_)).into(),
            (Some("string"), StandIns::On(class)) if is_field("ingressClassName") => class.into(),
            (Some("string"), StandIns::On(_)) if is_field("loadBalancerClass") => "tailscale".into(),
            (Some("string"), StandIns::On(_)) => "true".into(),
            (Some("string"), StandIns::Off) => "unfilled".into(),
            (_, StandIns::On(_)) => 443.into(),
            (_, StandIns::Off) => 1.into(),
        }
    }
}

/// A filled value is taken as whatever its field holds, with or without quotes.
fn typed(schema: &Value, text: String) -> Value {
    let mut parsed = (text.is_empty() && schema["type"] != "string").then_some(Value::Null);
    if schema["type"] != "string" || text.starts_with('"') {
        read::parse(&text, |document| parsed = Some(document.to_json())).ok();
    }
    parsed.unwrap_or(text.into())
}
