//! Has a name's claim read its Tailscale Service again, when the list has that otherwise than the claim left it.

use std::collections::HashMap;
use std::time::Instant;

use tailkeeper_tailscale::api::Service;

use crate::apply::Pass;
use crate::base::{ServiceName, TailnetName};
use crate::tailscale_service::claim::{ClaimStage, fingerprint};

/// The fingerprints, as settled and as listed, that last disagreed for each name.
#[derive(Clone, Default)]
pub struct Disagreements(HashMap<ServiceName, (u64, Option<u64>)>);

impl Disagreements {
    /// With no list, or one that goes on disagreeing in the same way, a name is read only every few minutes.
    pub fn compare<'a>(
        &mut self,
        pass: &Pass,
        tailnet: &TailnetName,
        names: impl Iterator<Item = &'a ServiceName>,
        services: Option<&[Service]>,
    ) {
        let entry = |service: &Service| Some((ServiceName::parse(&service.name)?, fingerprint(service)));
        let listed: Option<HashMap<_, _>> = services.map(|services| services.iter().filter_map(entry).collect());
        let earlier = std::mem::take(&mut self.0);
        for key in names.map(|name| (tailnet.clone(), name.clone())) {
            let stage = pass.cache.read(|view| view.fact::<ClaimStage>(&key));
            let Some(&ClaimStage::Settled { fingerprint, next_look, .. }) = stage.as_deref() else { continue };
            let pair = listed.as_ref().map(|listed| (fingerprint, listed.get(&key.1).copied()));
            if pair == Some((fingerprint, Some(fingerprint))) {
                continue;
            }
            if next_look <= Instant::now() || (pair.is_some() && pair.as_ref() != earlier.get(&key.1)) {
                pass.remove_fact::<ClaimStage>(&key);
            }
            self.0.extend(pair.map(|pair| (key.1, pair)));
        }
    }
}
