//! DNSConfig.

use std::{net::IpAddr, sync::Arc};

use tailkeeper_api::DnsConfig;

use super::{Review, names};
use crate::{RuleId, finding::quote};

const CLUSTER_IP: &str = "spec.nameserver.service.clusterIP";

pub fn check(review: &mut Review, config: &DnsConfig, old: Option<&Arc<DnsConfig>>) {
    review.name_length(names::LABEL_LENGTH);
    review.replicas("spec.nameserver.replicas", config.replicas());
    review.image("spec.nameserver.image".into(), Some(&config.image()));
    if let Some(placement) = &config.spec.nameserver.pod {
        review.placement("spec.nameserver.pod", placement);
    }
    if let Some(address) = config.cluster_ip().filter(|address| address.parse::<IpAddr>().is_err()) {
        review.report(RuleId::DnsConfigClusterIp, CLUSTER_IP, format!("{} is not an IP address", quote(address)));
    }
    if old.is_some_and(|old| old.cluster_ip() != config.cluster_ip()) {
        review.report(
            RuleId::UpdateNotApplied,
            CLUSTER_IP,
            "changes, but a Service keeps the cluster IP that it was created with",
        );
    }
    let all = review.lookup.dns_configs();
    let others = all.iter().filter_map(|other| other.metadata.name.as_deref());
    if let Some(other) = others.filter(|name| *name != review.resource.name()).min() {
        let problem = format!("DNSConfig {} exists too, and a cluster has one nameserver", quote(other));
        review.report(RuleId::DnsConfigSingleton, names::NAME, problem);
    }
}
