//! Writes a name's [`Registration`].

use serde_json::json;
use tailkeeper_engine::{Kind, Object};

use crate::apply::{Step, apply};
use crate::base::{Problem, labels};
use crate::cache::View;
use crate::policy::lifecycle;
use crate::records::installation::owner_of;
use crate::records::registration::{self, Registration};
use crate::records::{NameEntry, NameRecord, Record};

/// The registration of one entry in the holder's record, with no inherited tags, usage or selection yet, and nothing observed.
pub fn registration_for(view: &View, holder: &Object, record: &NameRecord, entry: &NameEntry) -> Registration {
    let is_current = record.current.as_ref().is_some_and(|current| current.is(&entry.name, &entry.tailnet));
    Registration {
        entry: entry.clone(),
        holder: holder.into(),
        owner_ids: owner_of(view, &entry.name, &entry.tailnet).known,
        retain: is_current && lifecycle::retains(holder),
        inherited_tags: None,
        usage: None,
        selection: None,
        route_namespaces: None,
        observed: None,
    }
}

/// The steps that create or update the registration's ConfigMap.
pub fn store(view: &View, registration: &Registration) -> Result<Vec<Step>, Problem> {
    let NameEntry { name, tailnet, .. } = &registration.entry;
    let config_map = labels::record(registration::TYPE)
        .child(Kind::CONFIG_MAP, Registration::config_map_name(name, tailnet))
        .with(json!({ "data": { Registration::KEY: json!(registration).to_string() } }))
        .adoptable();
    apply(view, &name.subject(), [config_map])
}
