//! The status of a ProxyClass.

use tailkeeper_api::ProxyClass;
use tailkeeper_rules::RuleId;

use super::{Condition, Report};
use crate::cache::{Cached, View};
use crate::problem::Cause;
use crate::reconciler::proxy_class;
use crate::writer::Notice;

const READY: &str = "ProxyClassReady";

pub fn report(view: &View, class: &Cached<ProxyClass>) -> Report {
    let mut report = Report::default();
    let ready = match proxy_class::check(view, class) {
        Ok(()) => Condition::met(READY, "ProxyClassValid"),
        Err(problem) if problem.cause == Cause::Progressing => return report,
        Err(problem) => Condition::new(READY, false, "ProxyClassInvalid", report.summary.problem.insert(problem)),
    };
    report.notices.extend((ready.holds == Some(false)).then(|| ready.as_notice()));
    let overrides =
        view.findings(&class.object).into_iter().filter(|finding| finding.rule == RuleId::ProxyClassEnvOverride);
    report.notices.extend(overrides.map(|finding| Notice::new("CustomTSEnvVar", finding)));
    report.conditions.push(ready.observing(&class.object));
    report
}
