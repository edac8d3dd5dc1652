//! The status of a ProxyClass.

use tailkeeper_api::ProxyClass;
use tailkeeper_engine::Cached;
use tailkeeper_rules::RuleId;

use crate::base::{Cause, Condition, warning};
use crate::cache::View;
use crate::policy::findings;
use crate::policy::proxy_class::{self, CLASS_READY};
use crate::status::Report;

pub fn report(view: &View, class: &Cached<ProxyClass>) -> Report {
    let mut report = Report::default();
    let ready = match proxy_class::check(view, class) {
        Ok(()) => Condition::met(CLASS_READY, "ProxyClassValid"),
        Err(problem) if problem.cause == Cause::Progressing => return report,
        Err(problem) => {
            let invalid = Condition::new(CLASS_READY, false, "ProxyClassInvalid", &problem);
            report.events.push(invalid.as_event());
            report.summary.problem = Some(problem);
            invalid
        }
    };
    for finding in findings(view, &class.object) {
        if finding.rule == RuleId::ProxyClassEnvOverride {
            report.events.push(warning("CustomTSEnvVar", finding));
        }
    }
    report.conditions.push(ready.observing(&class.object));
    report
}
