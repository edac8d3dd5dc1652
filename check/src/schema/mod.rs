//! What the API server checks before it calls any webhook: the schema and its CEL rules.

mod builtin;
mod pruning;
mod refusals;
mod scalar;
mod unfilled;
mod walk;

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use kube::core::cel::{CompiledSchema, Validator, compile_schema};
use serde_json::{Value, json};
use tailkeeper_rules::{FieldPath, Finding, Kind, RuleId};

use crate::read::segment;
use crate::variables::Variables;
pub(crate) use unfilled::{StandIns, Unfilled};

pub(crate) struct Schemas {
    kinds: BTreeMap<Kind, KindSchema>,
    patterns: scalar::Patterns,
    validator: OnceLock<Validator>,
}

struct KindSchema {
    api_version: String,
    schema: Value,
    cel: OnceLock<CompiledSchema>,
}

pub(crate) struct Outcome {
    pub findings: Vec<Finding>,
    /// False if something had to be left out of the object, so that rules would misjudge the rest.
    pub is_whole: bool,
}

impl Schemas {
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Schemas> = LazyLock::new(Schemas::new);
        &SHARED
    }

    fn new() -> Self {
        let custom = tailkeeper_api::crds().into_iter().chain(tailkeeper_api::own_crds()).filter_map(|crd| {
            let version = crd.spec.versions.first()?;
            let schema = json!(version.schema.as_ref()?.open_api_v3_schema);
            Some((
                Kind::find(&crd.spec.group, &crd.spec.names.kind)?,
                format!("{}/{}", crd.spec.group, version.name),
                schema,
            ))
        });
        let kinds =
            custom.chain(builtin::kinds()).chain(builtin::gateway_kinds()).map(|(kind, api_version, mut schema)| {
                schema["properties"]["metadata"] = builtin::metadata(kind);
                (kind, KindSchema { api_version, schema, cel: OnceLock::new() })
            });
        Self { kinds: kinds.collect(), patterns: Default::default(), validator: OnceLock::new() }
    }

    /// Each kind with its `apiVersion`.
    pub fn kinds(&self) -> impl Iterator<Item = (Kind, &str)> {
        self.kinds.iter().map(|(kind, schema)| (*kind, schema.api_version.as_str()))
    }

    /// Fills in the variables, and puts stand-ins for what is left.
    pub fn fill(&self, kind: Kind, object: &mut Value, variables: &Variables, stand_ins: StandIns) -> Unfilled {
        // Flux takes this off as it decrypts.
        object.as_object_mut().and_then(|fields| fields.remove("sops"));
        unfilled::replace(&self.kinds[&kind].schema, object, variables, stand_ins)
    }

    /// Reports what breaks the schema, and turns `object` into what would be stored once plain slips are mended: with
    /// defaults, and without nulls or status. So one slip is one finding, and hides no other.
    pub fn conform(&self, kind: Kind, object: &mut Value) -> Outcome {
        builtin::prepare(object);
        let mut outcome = walk::conform(&self.kinds[&kind].schema, object, &self.patterns);
        let is_named = ["name", "generateName"].iter().any(|field| object["metadata"][field].as_str() > Some(""));
        if !is_named && outcome.is_whole {
            outcome.findings.push(fault("metadata.name", "is required", "give the object a name"));
            outcome.is_whole = false;
        }
        outcome
    }

    /// The CEL rules and the API server's own that a conformed object breaks on creation.
    pub fn broken_rules(&self, kind: Kind, object: &Value) -> Vec<Finding> {
        let KindSchema { schema, cel, .. } = &self.kinds[&kind];
        let compiled = cel.get_or_init(|| compile_schema(schema));
        let errors = self.validator.get_or_init(Validator::new).validate_compiled(compiled, object, None).err();
        let findings = errors.into_iter().flat_map(|errors| errors.into_vec()).map(|error| {
            // Our messages read `problem; fix [rule]`.
            let (text, id) = error.message.trim_end_matches(']').rsplit_once(" [").unwrap_or((&error.message, ""));
            let rule = id.parse().unwrap_or(RuleId::SchemaConstraint);
            let (problem, fix) = text.split_once("; ").unwrap_or((text, rule.fix()));
            let field: FieldPath = error.field_path.split('.').map(segment).collect();
            Finding::new(rule, field, problem).with_fix(fix)
        });
        findings.chain(refusals::of(kind, object)).collect()
    }
}

/// The fields of a custom resource, its status included, that our CRD for `kind` would prune.
pub fn unknown_fields(kind: Kind, object: &Value) -> Vec<FieldPath> {
    Schemas::shared().kinds.get(&kind).map(|known| pruning::pruned(&known.schema, object)).unwrap_or_default()
}

fn fault(field: impl Into<FieldPath>, problem: impl Into<String>, fix: impl Into<String>) -> Finding {
    Finding::new(RuleId::SchemaConstraint, field, problem).with_fix(fix)
}
