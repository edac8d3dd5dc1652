//! An object to give a verdict on, and the verdict.

use std::collections::HashSet;

use serde_json::Value;
use tailkeeper_api::{IngressMode, ServiceMode};
use tailkeeper_rules::{Finding, Kind, Resource, RuleId, Segment, Settings, Verdict, World, validate};

use crate::manifest::Manifest;
use crate::schema::{Schemas, StandIns, Unfilled};
use crate::variables::Variables;

/// The API server takes 3 MiB in a request, and stores half of that by default.
const MAX_VALUES: usize = 150_000;

/// How manifests are to be read.
pub(crate) struct Reading {
    pub settings: Settings,
    pub default_namespace: String,
    pub variables: Variables,
}

#[derive(Default)]
pub(crate) struct Subject {
    pub resource: Option<Resource>,
    /// Set if rules cannot judge `resource`, which then only stands in the world for others to find.
    is_damaged: bool,
    /// Set for an Ingress or a Service that has nothing to do with Tailscale.
    is_unrelated: bool,
    findings: Vec<Finding>,
    /// What the API server checks once the schema fits.
    further_findings: Vec<Finding>,
    /// Its values that are yet to be filled in, and the same object with other stand-ins for them.
    unfilled: Option<Box<(Unfilled, Subject)>>,
}

impl Subject {
    pub fn live(resource: Resource, settings: &Settings) -> Self {
        let kind = resource.kind();
        let subject = Self { resource: Some(resource), ..Self::default() };
        Self { is_unrelated: !subject.is_served(kind, settings), ..subject }
    }

    pub fn refused(finding: Finding) -> Self {
        Self::with_findings(vec![finding])
    }

    pub fn with_findings(findings: Vec<Finding>) -> Self {
        Self { findings, ..Self::default() }
    }

    pub fn examine(kind: Kind, manifest: &Manifest, reading: &Reading) -> Self {
        let Reading { settings, variables, .. } = reading;
        let with = |stand_ins| {
            let mut object = manifest.node.to_json();
            let unfilled = Schemas::shared().fill(kind, &mut object, variables, stand_ins);
            let subject = Self::conform(kind, object, reading);
            (Self { is_damaged: subject.is_damaged || unfilled.has_holes, ..subject }, unfilled)
        };
        let (mut subject, unfilled) = match manifest.node.count(MAX_VALUES) {
            Some(_) => with(StandIns::On(&settings.ingress_class)),
            None => (Self::refused(too_large()), Unfilled::default()),
        };
        // The shape of other controllers' objects is not for us to judge.
        if !subject.is_served(kind, settings) && !manifest.mentions_tailscale(settings) {
            return Self { is_unrelated: true, resource: subject.resource, ..Self::default() };
        }
        subject.unfilled = (!unfilled.paths.is_empty()).then(|| Box::new((unfilled, with(StandIns::Off).0)));
        for (field, earlier) in manifest.node.repeated_keys() {
            let problem = format!("is also set on line {}, and that value is lost", earlier.line);
            let repeat = Finding::new(RuleId::SchemaConstraint, field, problem).with_fix("keep one");
            let repeat = Finding { verdict: Verdict::Warn, ..repeat };
            subject.unfilled.iter_mut().for_each(|it| it.1.findings.push(repeat.clone()));
            subject.findings.push(repeat);
        }
        subject
    }

    fn conform(kind: Kind, mut object: Value, reading: &Reading) -> Self {
        let schemas = Schemas::shared();
        let outcome = schemas.conform(kind, &mut object);
        let mut subject = Self { findings: outcome.findings, is_damaged: !outcome.is_whole, ..Self::default() };
        match Resource::decode_in(kind, &object.to_string(), &reading.default_namespace) {
            Ok(resource) => subject.resource = Some(resource),
            Err(error) if subject.findings.is_empty() => subject.findings.push(error.into()),
            Err(_) => {}
        }
        if !subject.is_damaged {
            subject.further_findings = schemas.broken_rules(kind, &object);
        }
        subject
    }

    fn is_served(&self, kind: Kind, settings: &Settings) -> bool {
        match &self.resource {
            Some(Resource::Ingress(ingress)) => ingress.mode(&settings.ingress_class) != IngressMode::NotOurs,
            Some(Resource::Service(service)) => service.mode(settings.default_load_balancer) != ServiceMode::NotOurs,
            // Only the rest of the input tells whose it is.
            Some(_) => true,
            None => !matches!(kind, Kind::Ingress | Kind::Service) && !kind.is_gateway_api(),
        }
    }

    /// Whether it is another controller's part of the Gateway API.
    pub fn is_foreign(&self, world: &World) -> bool {
        self.resource.as_ref().is_some_and(|resource| tailkeeper_rules::gateway::is_foreign(resource, world))
    }

    /// Whether it is ours, or meant to be.
    pub fn concerns_us(&self, world: &World) -> bool {
        !self.is_unrelated && !self.is_foreign(world)
    }

    pub fn has_unfilled_values(&self) -> bool {
        self.unfilled.is_some()
    }

    /// What others may be judged against, with each set of stand-ins.
    pub fn for_others(&self) -> Option<[&Resource; 2]> {
        let resource = self.resource.as_ref()?;
        match self.unfilled.as_deref() {
            Some((unfilled, other)) => {
                unfilled.spares_references(resource.kind()).then_some([resource, other.resource.as_ref()?])
            }
            None => Some([resource; 2]),
        }
    }

    /// `other_world` has the second set of stand-ins, if any object needs some.
    pub fn judge(
        &self,
        old: Option<&Resource>,
        settings: &Settings,
        world: &World,
        other_world: Option<&World>,
    ) -> Vec<Finding> {
        let mut findings = self.faults(old, settings, world);
        if let Some(other_world) = other_world.filter(|_| !findings.is_empty()) {
            let (unfilled, other) =
                self.unfilled.as_deref().map_or((None, self), |(paths, other)| (Some(paths), other));
            let others = other.faults(old, settings, other_world);
            let others: HashSet<_> = others.iter().map(|it| (it.rule, &it.field, it.message())).collect();
            findings.retain(|it| {
                others.contains(&(it.rule, &it.field, it.message()))
                    && !unfilled.is_some_and(|paths| paths.may_cause(it))
            });
        }
        findings
    }

    fn faults(&self, old: Option<&Resource>, settings: &Settings, world: &World) -> Vec<Finding> {
        let (by_rules, further) = match self.resource.as_ref().filter(|_| !self.is_damaged) {
            Some(resource) => (validate(resource, old, settings, world), self.further_findings.clone()),
            None => Default::default(),
        };
        merge(self.findings.clone(), further, by_rules)
    }
}

fn too_large() -> Finding {
    let problem = format!("has more than {MAX_VALUES} values, which is more than a cluster stores");
    Finding::new(RuleId::SchemaConstraint, tailkeeper_rules::FieldPath::default(), problem).with_fix("split it up")
}

/// The rules restate much of what the API server checks, but each fault is to be told once.
fn merge(mut findings: Vec<Finding>, mut further: Vec<Finding>, mut by_rules: Vec<Finding>) -> Vec<Finding> {
    let mut refused = HashSet::<&[Segment]>::new();
    for field in findings.iter().filter(|finding| finding.is_denial()).map(|finding| finding.field.segments()) {
        refused.insert(field);
        // The schema blames a map's entry where the rules blame the map.
        if let [map @ .., Segment::Key(_)] = field {
            refused.insert(map);
        }
    }
    by_rules.retain(|finding| !refused.contains(finding.field.segments()));
    let is_restated = |broken: &Finding, finding: &Finding| match broken.rule {
        RuleId::SchemaConstraint => finding.is_denial() && finding.field == broken.field,
        rule => finding.rule == rule,
    };
    further.retain(|broken| !findings.iter().chain(&by_rules).any(|finding| is_restated(broken, finding)));
    findings.extend(further.into_iter().chain(by_rules));
    findings
}
