//! Has a name's claim read its Tailscale Service again, when the list shows that someone changed or deleted it.

use std::collections::HashMap;
use std::time::Instant;

use tailkeeper_tailscale::api::Service;

use crate::apply::Pass;
use crate::base::{ServiceName, TailnetName};
use crate::tailscale_service::claim::{ClaimStage, fingerprint};

/// The Tailscale Services that the last poll listed otherwise than their claims had left them.
#[derive(Clone, Default)]
pub struct Disagreements(HashMap<ServiceName, Fingerprints>);

/// Two fingerprints of one Tailscale Service.
#[derive(Clone, PartialEq)]
struct Fingerprints {
    /// As its claim left it.
    settled: u64,
    /// As the list has it. `None` if the list does not.
    listed: Option<u64>,
}

impl Disagreements {
    /// Compares the settled claim of each name with the listed `services`, and restarts those that newly disagree.
    ///
    /// With no list, or one that goes on disagreeing in the same way, a claim is restarted only every few minutes.
    pub fn compare<'a>(
        &mut self,
        pass: &Pass,
        tailnet: &TailnetName,
        names: impl Iterator<Item = &'a ServiceName>,
        services: Option<&[Service]>,
    ) {
        let listed = services.map(fingerprints_by_name);
        let earlier = std::mem::take(&mut self.0);
        for name in names {
            let fact_key = (tailnet.clone(), name.clone());
            let stage = pass.cache.read(|view| view.fact::<ClaimStage>(&fact_key));
            let Some(&ClaimStage::Settled { fingerprint: settled, resync_at, .. }) = stage.as_deref() else { continue };

            let mut is_new_disagreement = false;
            if let Some(listed) = &listed {
                let fingerprints = Fingerprints { settled, listed: listed.get(name).copied() };
                if fingerprints.listed == Some(settled) {
                    continue;
                }
                is_new_disagreement = earlier.get(name) != Some(&fingerprints);
                self.0.insert(name.clone(), fingerprints);
            }

            // Without its stage, the claim starts over by reading the Tailscale Service.
            if is_new_disagreement || resync_at <= Instant::now() {
                pass.remove_fact::<ClaimStage>(&fact_key);
            }
        }
    }
}

fn fingerprints_by_name(services: &[Service]) -> HashMap<ServiceName, u64> {
    let mut fingerprints = HashMap::new();
    for service in services {
        if let Some(name) = ServiceName::parse(&service.name) {
            fingerprints.insert(name, fingerprint(service));
        }
    }
    fingerprints
}
