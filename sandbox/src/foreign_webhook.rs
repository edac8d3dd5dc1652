//! Someone else's mutating webhook.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use serde_json::{Value, json};

use crate::{
    Sandbox,
    json::encode,
    pki::Pki,
    runtime::Spawner,
    server::{Request, respond_json, serve},
};

impl Sandbox {
    /// Serves `mutate`, which gives a JSON patch for the request of a review, and returns a configuration called `name`
    /// that has it called for these rules.
    pub fn foreign_webhook(
        &self,
        name: &str,
        rules: &Value,
        mutate: impl Fn(&Value) -> Value + Send + Sync + 'static,
    ) -> Result<Value> {
        start(&self.tasks, &self.control_plane.pki, name, rules, mutate)
    }
}

pub(crate) fn start(
    tasks: &Spawner,
    pki: &Pki,
    name: &str,
    rules: &Value,
    mutate: impl Fn(&Value) -> Value + Send + Sync + 'static,
) -> Result<Value> {
    let handler = move |request: Request| {
        let mut review: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        let request = review["request"].take();
        let patch = encode(mutate(&request).to_string());
        review["response"] = json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        std::future::ready(Some(respond_json(200, &review))).boxed()
    };
    let address = serve(tasks, Some(pki.acceptor.clone()), Arc::new(handler))?;
    Ok(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": name},
        "webhooks": [{
            "name": format!("{name}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rules,
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": encode(&pki.ca_pem)},
        }],
    }))
}
