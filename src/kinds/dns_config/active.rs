//! Which DNSConfig the nameserver follows.

use tailkeeper_api::DnsConfig;
use tailkeeper_engine::Object;

use crate::base::{Problem, problem};
use crate::cache::{Body, View};
use crate::policy::admit;

/// The DNSConfig that the nameserver follows: the oldest that is not being deleted.
pub fn active_config<'a>(view: &View<'a>) -> Option<&'a Object> {
    let candidates = view.objects(DnsConfig::KIND).filter(|config| !config.meta.is_deleting());
    let oldest = candidates.min_by_key(|config| config.meta.seniority())?;
    Some(oldest)
}

/// Fails with the first thing that keeps the DNSConfig from being served.
pub fn check(view: &View, config: &Object) -> Result<(), Problem> {
    if let Some(active) = active_config(view)
        && active.meta.name != config.meta.name
    {
        return Err(problem!(
            Superseded,
            "a cluster has one nameserver, and it follows the oldest DNSConfig, {:?}; delete that one or this one",
            active.meta.name
        ));
    }
    admit(view, config)
}
