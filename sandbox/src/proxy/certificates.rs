//! Issuing the TLS certificates that the replicas of a group share.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::Result;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    Hold, ObjectExt, Tailnet,
    cluster::Client,
    json::encode,
    kubelet::{Container, Node, PodControls},
};

/// A real proxy waits a minute before its first retry.
const RETRY: Duration = Duration::from_millis(500);

pub(super) struct Issuer {
    context: Arc<Context>,
    orders: HashMap<String, AbortOnDropHandle<()>>,
}

struct Context {
    node: Arc<Node>,
    pod: Arc<Value>,
    client: Client,
    controls: PodControls,
    tailnet: Tailnet,
}

impl Issuer {
    pub fn new(container: &Container, tailnet: Tailnet) -> Self {
        let (node, pod, controls) = (container.node.clone(), container.pod.clone(), container.controls.clone());
        Self {
            context: Arc::new(Context { node, pod, client: container.client(), controls, tailnet }),
            orders: HashMap::new(),
        }
    }

    /// From now on, keeps the Secrets of exactly these domains filled.
    pub fn certify(&mut self, domains: Vec<String>) {
        self.orders.retain(|domain, _| domains.contains(domain));
        for domain in domains {
            let order = self.context.clone().keep_certified(domain.clone());
            self.orders.entry(domain).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(order)));
        }
    }
}

impl Context {
    async fn keep_certified(self: Arc<Self>, domain: String) {
        let key = format!("{}/{domain}", self.pod.namespace());
        let is_empty = |secret: &Value| secret["data"]["tls.crt"].text().is_empty();
        loop {
            // A proxy cannot create the Secret.
            self.node.secrets.until(&key, |secret| secret.is_some_and(is_empty)).await;
            self.tailnet.until(|tailnet| tailnet.https && tailnet.service_at(&domain).is_some()).await;
            self.controls.released(Hold::Certificate).await;
            if let Err(error) = self.issue(&domain).await {
                self.node.note(&self.pod, &format!("certificate for {domain}: {error:#}"));
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn issue(&self, domain: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}/secrets/{domain}", self.pod.namespace());
        if !self.client.get(&path).await?["data"]["tls.crt"].text().is_empty() {
            return Ok(());
        }
        let key = crate::pki::new_key()?;
        let certificate = rcgen::CertificateParams::new([domain.to_owned()])?.self_signed(&key)?;
        let data = json!({
            "tls.crt": encode(certificate.pem()),
            "tls.key": encode(key.serialize_pem()),
            // Raw bytes that are not UTF-8, as in a real fingerprint.
            "acme-account-fingerprint": encode([0xfe; 32]),
        });
        self.client.merge(&path, &json!({"data": data})).await?;
        Ok(())
    }
}
