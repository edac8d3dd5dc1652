//! Putting objects straight into etcd, as a restore from backup does.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::{
    ObjectExt, Sandbox,
    json::encode,
    runtime::{block_on, loopback_client},
};

impl Sandbox {
    /// Stores these objects exactly as they are, where the API server would give them new UIDs and field managers. Owners
    /// must come before their dependants, or the garbage collector takes those.
    pub fn restore(&self, objects: &[Value]) -> Result<()> {
        let (http, url) = (loopback_client(None)?, format!("http://{}/v3/kv/put", self.control_plane.etcd_addr()));
        for object in objects {
            let (kind, name) = (object["kind"].text(), object.key());
            let put = json!({"key": encode(self.storage_key(object)?), "value": encode(object.to_string())});
            block_on(async { http.post(&url).json(&put).send().await?.error_for_status() })?;
            self.cluster().get(kind, &name)?.with_context(|| format!("the API server does not find {kind} {name}"))?;
        }
        Ok(())
    }

    fn storage_key(&self, object: &Value) -> Result<String> {
        let path = self.cluster().path(object["kind"].text(), &object.key())?;
        let plural = path.rsplit('/').nth(1).unwrap_or_default();
        let group = object["apiVersion"].text().split('/').next().unwrap_or_default();
        let folder = match plural {
            "services" => "services/specs".to_owned(),
            "ingresses" => "ingress".to_owned(),
            _ if group.contains('.') && !group.ends_with(".k8s.io") => format!("{group}/{plural}"),
            _ => plural.to_owned(),
        };
        Ok(format!("/registry/{folder}/{}", object.key()))
    }
}
