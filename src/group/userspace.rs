//! Whether a group forwards its Services by TCP, as proxies with no privilege must.

use tailkeeper_api::ProxyGroup;
use tailkeeper_api::annotations::USERSPACE;
use tailkeeper_engine::{Cached, Kind, Object};

use super::replica_names;
use crate::cache::View;

/// A privileged proxy can forward by TCP too, so a group does that from the first such Pod to the last.
pub fn forwards_by_tcp(view: &View, group: &Cached<ProxyGroup>) -> bool {
    if group.is_userspace() {
        return true;
    }
    let is_userspace = |pod: &Object| pod.meta.annotation(USERSPACE).is_some();
    replica_names(group).any(|replica| view.aspect(Kind::POD, &view.local_name(&replica), is_userspace) == Some(true))
}
