//! What the kinds that put devices on a tailnet share: replicas, tags, the tailnet and hostnames.

use std::{collections::BTreeSet, sync::Arc};

use tailkeeper_api::{Hostname, ProxyGroup, Tag, annotations::DEVICES};

use super::Review;
use crate::{
    Claim, FieldPath, MAX_REPLICAS, Resource,
    RuleId::{self, *},
    claims,
    finding::quote,
};

/// Whether the stored object may have devices on another tailnet than this one.
fn has_devices_outside(stored: &Resource, tailnet: &str) -> bool {
    #[derive(serde::Deserialize)]
    struct Record {
        #[serde(default)]
        tailnet: String,
    }
    if let Some(record) = stored.annotation(DEVICES).and_then(|json| serde_json::from_str::<Record>(json).ok()) {
        return record.tailnet != tailnet;
    }
    // The official operator keeps no record, and a manifest in a file has no status either.
    let (replicas, devices) = match stored {
        Resource::Connector(it) => (it.replicas(), it.status.as_ref().map(|status| status.devices.len())),
        Resource::PeerRelay(it) => (it.replicas(), it.status.as_ref().map(|status| status.endpoints.len())),
        Resource::ProxyGroup(it) => (it.replicas(), it.status.as_ref().map(|status| status.devices.len())),
        Resource::Recorder(it) => (it.replicas(), it.status.as_ref().map(|status| status.devices.len())),
        _ => return false,
    };
    match devices {
        Some(devices) => devices > 0,
        None => replicas > 0,
    }
}

impl Review<'_> {
    pub(super) fn replicas(&mut self, field: &'static str, replicas: i32) {
        if replicas < 0 {
            self.report_with_fix(SchemaConstraint, field, "is negative", "use 0 or more");
        } else if replicas > MAX_REPLICAS {
            self.report(ReplicasLimit, field, format!("is {replicas}, above the limit of {MAX_REPLICAS}"));
        }
    }

    /// `spec.tags`, where an empty list means the operator's default.
    pub(super) fn spec_tags(&mut self, tags: &[String], old: Option<&[String]>) {
        for (i, tag) in tags.iter().enumerate() {
            if let Err(why) = tag.parse::<Tag>() {
                let problem = format!("{} is not a tag: {why}", quote(tag));
                self.report_with_fix(
                    SchemaConstraint,
                    FieldPath::new("spec.tags").index(i),
                    problem,
                    TagsInvalid.fix(),
                );
            }
        }
        if let Some(old) = old {
            self.tags_update("spec.tags".into(), tags, old);
        }
    }

    pub(super) fn tags_update<T: AsRef<str>>(&mut self, field: FieldPath, tags: &[T], old: &[T]) {
        let in_effect = |tags: &[T]| -> BTreeSet<String> {
            match tags {
                [] => self.settings.default_tags.iter().cloned().collect(),
                tags => tags.iter().map(|tag| tag.as_ref().into()).collect(),
            }
        };
        if in_effect(tags) != in_effect(old) {
            let fix = "check that the tailnet policy allows the new tags; under the official operator, retag in the admin console";
            self.report_with_fix(
                UpdateNotApplied,
                field,
                "changes: if the update is accepted, tailkeeper retags running devices at once, while the official \
                 operator leaves them as they are",
                fix,
            );
        }
    }

    /// `spec.tailnet` as written, and on an update as it was.
    pub(super) fn tailnet(&mut self, tailnet: Option<&str>, old: Option<Option<&str>>) {
        const FIELD: &str = "spec.tailnet";
        let name = tailnet.unwrap_or_default();
        match old {
            Some(old) if old.unwrap_or_default() == name => {}
            Some(Some(_)) if tailnet.is_some() => self.report(TailnetImmutable, FIELD, "cannot be changed"),
            Some(_) if self.old.is_some_and(|old| has_devices_outside(old, name)) => {
                let problem = "is added or removed, but the devices would go on serving the tailnet that they are on";
                self.report_with_fix(TailnetImmutable, FIELD, problem, "set spec.replicas to 0 first, or restore it");
            }
            Some(_) | None => {}
        }
        if !name.is_empty() && self.reference(&FIELD.into(), "Tailnet", name) && self.lookup.tailnet(name).is_none() {
            self.report(TailnetMissing, FIELD, format!("there is no Tailnet {}", quote(name)));
        }
    }

    /// Reports under `rule` a hostname that is not a DNS label. `source` is the field that it comes from.
    pub(super) fn hostname(&mut self, rule: RuleId, source: &FieldPath, hostname: &str) {
        if let Err(why) = hostname.parse::<Hostname>() {
            self.report(rule, source.clone(), format!("the hostname {} is not a DNS label: {why}", quote(hostname)));
        }
    }

    /// For a kind whose devices are `<prefix>-<ordinal>`. The last has the longest name.
    pub(super) fn numbered_hostnames(&mut self, prefix: &str, is_set: bool, replicas: i32) {
        let source = if is_set { "spec.hostnamePrefix" } else { super::names::NAME };
        self.hostname(DeviceHostnameInvalid, &source.into(), &format!("{prefix}-{}", replicas.max(1) - 1));
    }

    /// Reports the first of the object's claims that another object makes too.
    pub(super) fn contested_claims(&mut self, source: &FieldPath) {
        let claims = claims(self.resource, self.settings);
        let contested = claims.iter().find_map(|claim| {
            let rival = self.lookup.find_claimant(claim, &|other| self.is_rival(claim, other))?;
            Some((claim.clone(), self.describe(&rival)))
        });
        let comes_first = contested.as_ref().is_some_and(|(claim, _)| self.comes_first(claim));
        let fix = |rule: RuleId| if comes_first { super::names::COMES_FIRST } else { rule.fix() };
        match contested {
            None => {
                let problem = claims.iter().find_map(|claim| self.across_modes(claim));
                problem.into_iter().for_each(|problem| self.report(HostnameAcrossModes, source.clone(), problem));
            }
            Some((Claim::DeviceHostname { hostname, .. }, rival)) => {
                let problem = format!("{rival} asks for the hostname {} too", quote(&hostname));
                self.report_with_fix(DeviceHostnameDuplicate, source.clone(), problem, fix(DeviceHostnameDuplicate));
            }
            Some((Claim::TailscaleService(hostname), rival)) => {
                let problem =
                    format!("{rival} asks for the Tailscale Service {} too", quote(&format!("svc:{hostname}")));
                self.report_with_fix(HaHostnameDuplicate, source.clone(), problem, fix(HaHostnameDuplicate));
            }
            Some((Claim::EgressKey { .. }, rival)) => {
                let problem = format!("{rival} has the same <namespace>-<name> entry in this ProxyGroup's config");
                self.report_with_fix(
                    HaHostnameDuplicate,
                    super::names::NAME,
                    problem,
                    "choose another name or ProxyGroup",
                );
            }
        }
    }

    /// Devices and Tailscale Services share a tailnet's names.
    fn across_modes(&self, claim: &Claim) -> Option<String> {
        let tailnet_of = |resource: &Resource| Some(self.group_of(resource)?.tailnet().map(str::to_owned));
        let (hostname, rival, what) = match claim {
            Claim::EgressKey { .. } => return None,
            Claim::DeviceHostname { tailnet, hostname } => {
                let is_rival = |it: &Resource| self.is_another(it) && tailnet_of(it).unwrap_or_default() == *tailnet;
                let theirs = Claim::TailscaleService(hostname.clone());
                (hostname, self.lookup.find_claimant(&theirs, &is_rival)?, "a Tailscale Service")
            }
            Claim::TailscaleService(hostname) => {
                let tailnet = tailnet_of(self.resource).unwrap_or_default();
                let theirs = Claim::DeviceHostname { tailnet, hostname: hostname.clone() };
                (hostname, self.lookup.find_claimant(&theirs, &|it| self.is_another(it))?, "a device")
            }
        };
        Some(format!("{} asks for {} too, as the name of {what}", self.describe(&rival), quote(hostname)))
    }

    fn is_another(&self, other: &Resource) -> bool {
        !other.is_same_object(self.resource) && !other.is_deleting() && !crate::gateway::is_foreign(other, self.lookup)
    }

    pub(super) fn is_rival(&self, claim: &Claim, other: &Resource) -> bool {
        // A group that does not exist yet may turn out to be on either tailnet.
        let groups = || self.group_of(self.resource).zip(self.group_of(other));
        self.is_another(other)
            && (!matches!(claim, Claim::TailscaleService(_))
                || groups().is_none_or(|(ours, theirs)| ours.tailnet() == theirs.tailnet()))
    }

    fn group_of(&self, resource: &Resource) -> Option<Arc<ProxyGroup>> {
        match resource {
            Resource::ProxyGroup(group) => Some(group.clone()),
            _ => self.lookup.proxy_group(resource.tenant_metadata()?.proxy_group()?),
        }
    }

    /// Any Pod may call the webhook, so an object of another namespace goes unnamed.
    fn describe(&self, other: &Resource) -> String {
        crate::Claimant::of(other).described_in(self.resource.namespace())
    }
}
