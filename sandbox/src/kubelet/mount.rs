//! A kubelet refreshes a Pod's volumes whenever the Pod's annotations change.

use serde_json::Value;
use tokio::sync::watch;

use crate::{ObjectExt, cluster::Snapshot};

pub(super) struct Mount {
    pod: watch::Receiver<Snapshot>,
    annotations: Value,
    /// The version of the Pod that last changed them.
    annotated: u64,
}

impl Mount {
    pub fn new(pod: watch::Receiver<Snapshot>) -> Self {
        let annotations = annotations(&pod.borrow());
        Self { pod, annotations, annotated: 0 }
    }

    /// Resolves once the Pod has been annotated since `source` was written. An earlier annotation delivers nothing.
    pub async fn annotated_after(&mut self, source: &watch::Receiver<Snapshot>) {
        // All kinds share one etcd, so versions give the order of writes that two watches may report in any order.
        let written = version(&source.borrow());
        loop {
            let pod = self.pod.borrow_and_update().clone();
            if annotations(&pod) != self.annotations {
                (self.annotations, self.annotated) = (annotations(&pod), version(&pod));
            }
            if self.annotated > written {
                return;
            }
            if self.pod.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }
}

fn annotations(pod: &Snapshot) -> Value {
    pod.as_ref().map(|pod| pod["metadata"]["annotations"].clone()).unwrap_or_default()
}

fn version(object: &Snapshot) -> u64 {
    object.as_ref().and_then(|object| object["metadata"]["resourceVersion"].text().parse().ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::FutureExt;
    use serde_json::json;

    use super::*;

    fn object(version: u64, mark: &str) -> Snapshot {
        Some(Arc::new(json!({"metadata": {"resourceVersion": version.to_string(), "annotations": {"mark": mark}}})))
    }

    #[test]
    fn only_an_annotation_that_follows_the_write_delivers_it() {
        let (pod, secret) = (watch::Sender::new(object(1, "a")), watch::Sender::new(object(5, "")));
        let mut mount = Mount::new(pod.subscribe());
        let mut delivers = |version, mark| {
            pod.send_replace(object(version, mark));
            mount.annotated_after(&secret.subscribe()).now_or_never().is_some()
        };
        assert!(!delivers(4, "b"), "annotated before the write");
        assert!(!delivers(6, "b"), "only the Pod's status changed");
        assert!(delivers(7, "c"));
    }
}
