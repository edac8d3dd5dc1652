//! What is served for a tenant, going by the proxies' namespace alone, where no tenant can write.
//!
//! An object's spec says what it asks for. What it has may differ: after a refused edit, a suspension, a take-over, or
//! when it takes back what another has retained.

use serde_json::Value;
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Kind, Name, Object};
use tailkeeper_rules::tenancy::Usage;
use tailkeeper_tailscale::proxy::Config;

use crate::base::names::{STANDALONE_SERVE_FILE, group_config_name};
use crate::base::{Settings, TailnetName};
use crate::cache::{ConfigMap, Index, ObjectExt, Secret, View};
use crate::records::parent::ParentRecord;
use crate::records::registration::{Registered, Registration};
use crate::records::seal::{self, KeyCreation};
use crate::records::{NameEntry, NameRecord, devices, installation, names};

/// What each of the object's proxies, egress routes and names uses.
pub fn usages(view: &View, object: &Object) -> Vec<Usage> {
    let mut usages = Vec::new();
    for child in view.members(&Index::Children(object.subject())) {
        if let Some(usage) = usage_of_child(child) {
            usages.push(usage);
        }
    }
    for registration in registrations(view, object) {
        usages.push(registration.served());
    }
    usages
}

fn usage_of_child(child: &Object) -> Option<Usage> {
    let secret = child.body::<Secret>();
    if let Some(record) = ParentRecord::of(&child.meta)
        && let Some(mut usage) = record.usage
    {
        let has_logged_in = secret.is_some_and(|secret| secret.state().device().is_some());
        if has_logged_in {
            usage.tags.extend(record.key_tags);
        }
        return Some(usage);
    }

    // A proxy that was taken over, and has not been applied since, has only its config to go by.
    let secret = secret?;
    let hostname: String = Config::stored_field(&secret.data, "/Hostname")?;
    let serve_config = secret.data.get(STANDALONE_SERVE_FILE).unwrap_or_default();
    let funnel = serde_json::from_slice::<Value>(serve_config).is_ok_and(|config| config.get("AllowFunnel").is_some());
    Some(Usage { hostname: Some(hostname.to_ascii_lowercase()), funnel, ..Usage::default() })
}

/// The registrations of the names that the object holds.
pub fn registrations<'a>(view: &View<'a>, object: &Object) -> impl Iterator<Item = Registered<'a>> + use<'a> {
    Registration::in_index(view, &Index::RegisteredBy(object.meta.uid.clone()))
}

/// Adds tags that a device or Tailscale Service may have to what its object asks for.
///
/// The default tags are left out, or changing that setting would make a violator of every object.
pub fn add_tags(usage: &mut Option<Usage>, tags: &[String], settings: &Settings) {
    let Some(usage) = usage else { return };
    for tag in tags {
        if !usage.tags.contains(tag) && !settings.default_tags.contains(tag) {
            usage.tags.push(tag.clone());
        }
    }
}

/// The tags on a name that the object asks for, and that its holder has left. They come with the name.
pub fn tags_left_on_name(view: &View, object: &Object) -> Option<Vec<String>> {
    let NameEntry { name, tailnet, .. } = requested_entry(view, object)?;
    let registration = Registration::of(view, &name, &tailnet)?;
    let holder = registration.live_holder(view);
    let has_holder =
        holder.is_some_and(|holder| !holder.meta.is_deleting() || holder.meta.annotation(SUSPEND) == Some("true"));
    let is_kept_for_others = registration.retain && registration.holder.namespace != object.meta.namespace;
    if has_holder || is_kept_for_others {
        return None;
    }
    Some(registration.usage.as_ref()?.tags.clone())
}

/// The name that the object asks for, on the group that it names.
pub fn requested_entry(view: &View, object: &Object) -> Option<NameEntry> {
    let name = object.requested_name(view)?;
    let group = (object.exposer()?.group)(object)?;
    let tailnet = view.spec::<ProxyGroup>(group).map_or(TailnetName::OWN, |group| devices::tailnet_of(&group.object));
    Some(NameEntry { name, tailnet, group: group.into() })
}

/// Whether the stored config of the entry's ingress group has its name.
pub fn is_in_config(view: &View, entry: &NameEntry) -> bool {
    let name = entry.name.to_string();
    let has_name = move |config_map: &Object| {
        let Some(config_map) = config_map.body::<ConfigMap>() else { return false };
        let files = config_map.ingress();
        files.sites.services.contains_key(&name) || files.forwards.contains_key(&name)
    };
    let config_map = view.local_name(&group_config_name(&entry.group, ProxyGroupType::Ingress));
    view.aspect(Kind::CONFIG_MAP, &config_map, has_name) == Some(true)
}

/// Whether the object of this kind and name holds a Tailscale Service, or did before a restore from backup.
pub fn holds_name(view: &View, kind: Kind, name: &Name) -> bool {
    let Some(object) = view.spec_of(kind, name) else { return false };
    if registrations(view, object).next().is_some() {
        return true;
    }
    if let Some(claimed) = object.claimed_name()
        && Registration::in_index(view, &Index::Registrations(claimed)).any(|registration| registration.is_for(object))
    {
        return true;
    }

    if object.meta.annotation(names::ANNOTATION).is_none() {
        return false;
    }
    // While no record can be verified, its word must do, or a name would be released that it does hold.
    let cannot_verify = !installation::is_reconciled(view)
        || matches!(seal::key_creation(view), KeyCreation::Pending)
        || seal::may_be_lost(view, object);
    cannot_verify || NameRecord::verified(view, object).is_some()
}
