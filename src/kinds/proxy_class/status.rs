//! The status of a ProxyClass.

use tailkeeper_api::ProxyClass;
use tailkeeper_rules::RuleId;

use crate::model::proxy_class::CLASS_READY;
use crate::model::*;

pub fn report(view: &View, class: &Cached<ProxyClass>) -> Report {
    let mut report = Report::default();
    let ready = match proxy_class::check(view, class) {
        Ok(()) => Condition::met(CLASS_READY, "ProxyClassValid"),
        Err(problem) if problem.cause == Cause::Progressing => return report,
        Err(problem) => Condition::new(CLASS_READY, false, "ProxyClassInvalid", report.summary.problem.insert(problem)),
    };
    report.events.extend((ready.is_false()).then(|| ready.as_event()));
    let overrides =
        view.findings(&class.object).into_iter().filter(|finding| finding.rule == RuleId::ProxyClassEnvOverride);
    report.events.extend(overrides.map(|finding| warning("CustomTSEnvVar", finding)));
    report.conditions.push(ready.observing(&class.object));
    report
}
