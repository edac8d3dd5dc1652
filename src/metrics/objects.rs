//! The metrics of single objects. One small entry holds all of an object's, so none outlives it or its last reason.

use std::collections::BTreeMap;
use std::fmt;

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use tailkeeper_engine::{Kind, Name};

use crate::base::{Cause, READY};
use crate::status::{ReplicaCount, Summary};

#[derive(Debug, Default)]
pub struct Objects(Mutex<BTreeMap<(Kind, Name), Entry>>);

#[derive(Debug)]
struct Entry {
    cause: Option<Cause>,
    count: Option<ReplicaCount>,
    certificate_expiry: Option<i64>,
}

type Series = (Vec<(&'static str, String)>, i64);

impl Objects {
    /// `None` for an object that is gone, or not ours.
    pub fn set(&self, kind: Kind, name: &Name, summary: Option<&Summary>) {
        let mut entries = self.0.lock();
        let key = (kind, name.clone());
        let Some(summary) = summary else {
            entries.remove(&key);
            return;
        };
        let cause = summary.problem.as_ref().map(|problem| problem.cause);
        let certificate_expiry = summary.certificate_expiry.map(|expiry| expiry.as_second());
        entries.insert(key, Entry { cause, count: summary.count, certificate_expiry });
    }

    /// Only the leader reports on objects, so a replica that stops leading forgets them.
    pub fn clear(&self) {
        self.0.lock().clear();
    }

    fn gauge(
        &self,
        encoder: &mut DescriptorEncoder,
        (metric, help): (&str, &str),
        series: impl Fn(&Name, &Entry) -> Option<Series>,
    ) -> fmt::Result {
        let mut encoder = encoder.encode_descriptor(metric, help, None, MetricType::Gauge)?;
        for ((kind, name), entry) in &*self.0.lock() {
            let Some((mut labels, value)) = series(name, entry) else { continue };
            labels.insert(0, ("kind", kind.name.into()));
            encoder.encode_family(&labels)?.encode_gauge(&value)?;
        }
        Ok(())
    }
}

impl Collector for Objects {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let whole = |name: &Name| vec![("name", name.to_string())];
        let split = |name: &Name| vec![("namespace", name.namespace.to_string()), ("name", name.name.to_string())];
        self.gauge(&mut encoder, ("replicas_desired", "Replicas that a resource asks for."), |name, entry| {
            Some((whole(name), entry.count?.desired.into()))
        })?;
        self.gauge(&mut encoder, ("replicas_ready", "Replicas that run and are on the tailnet."), |name, entry| {
            Some((whole(name), entry.count?.ready.into()))
        })?;
        self.gauge(
            &mut encoder,
            ("object_ready", "1 while no fault is known, else 0 with the reason."),
            |name, entry| {
                let reason = ("reason", entry.cause.map_or(READY.into(), |cause| cause.to_string()));
                Some(([split(name), vec![reason]].concat(), entry.cause.is_none().into()))
            },
        )?;
        let expiry = ("object_certificate_expiry_timestamp_seconds", "When an object's TLS certificate expires.");
        self.gauge(&mut encoder, expiry, |name, entry| Some((split(name), entry.certificate_expiry?)))
    }
}
