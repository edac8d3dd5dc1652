//! The status of an Ingress. It has no conditions, so what is wrong goes into an Event.

use tailkeeper_api::{Ingress, IngressMode};

use super::Report;
use crate::cache::{Cached, View};

pub fn report(view: &View, ingress: &Cached<Ingress>) -> Report {
    match ingress.mode(&view.settings.ingress_class) {
        IngressMode::NotOurs => {
            let mut report = Report::default();
            report.withdraw_stale_address(view, &ingress.object);
            report
        }

        IngressMode::Standalone => super::standalone::ingress::report(view, ingress),

        IngressMode::Group { .. } => super::tailscale_service::ingress(view, ingress),
    }
}
