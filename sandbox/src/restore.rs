//! Putting objects, or a whole snapshot, straight into etcd.

use std::{fs, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    ObjectExt, Sandbox,
    control_plane::ETCD_DATA,
    json::encode,
    runtime::{block_on, loopback_client},
};

const SNAPSHOT: &str = "etcd-snapshot";

impl Sandbox {
    /// Stores these objects exactly as they are, where the API server would give them new UIDs and field managers. Owners
    /// must come before their dependants, or the garbage collector takes those.
    pub fn restore(&self, objects: &[Value]) -> Result<()> {
        for object in objects {
            let (kind, name) = (object["kind"].text(), object.key());
            let put = json!({"key": encode(self.storage_key(object)?), "value": encode(object.to_string())});
            self.call_etcd("put", &put)?;
            self.cluster().get(kind, &name)?.with_context(|| format!("the API server does not find {kind} {name}"))?;
        }
        Ok(())
    }

    /// Takes the snapshot that [`Self::restore_etcd`] goes back to.
    pub fn save_etcd(&self) -> Result<()> {
        let mut copy = Command::new("cp");
        copy.arg("-a").args([ETCD_DATA, SNAPSHOT].map(|name| self.workspace.path(name)));
        ensure!(self.control_plane.with_etcd_frozen(|| copy.status())?.success(), "cannot copy etcd's files");
        Ok(())
    }

    /// Restarts the control plane on the snapshot. As `etcdutl` can, it may move the revision past all that were seen.
    pub fn restore_etcd(&self, moves_revision_on: bool) -> Result<()> {
        let tick = || self.call_etcd("put", &json!({"key": encode("tick")}));
        let (data, latest) = (self.workspace.path(ETCD_DATA), tick()?);
        let swap = || Ok(fs::remove_dir_all(&data).and_then(|()| fs::rename(self.workspace.path(SNAPSHOT), &data))?);
        self.control_plane.restart_all(swap, || {
            while moves_revision_on && tick()? <= latest + 100 {}
            moves_revision_on
                .then(|| self.call_etcd("compaction", &json!({"revision": latest + 100})))
                .transpose()
                .map(drop)
        })
    }

    /// Returns etcd's revision.
    fn call_etcd(&self, call: &str, body: &Value) -> Result<u64> {
        let request = loopback_client(None)?.post(format!("http://{}/v3/kv/{call}", self.control_plane.etcd_addr()));
        let reply: Value = block_on(async { request.json(body).send().await?.error_for_status()?.json().await })?;
        Ok(reply["header"]["revision"].text().parse()?)
    }

    fn storage_key(&self, object: &Value) -> Result<String> {
        let path = self.cluster().path(object["kind"].text(), &object.key())?;
        let plural = path.rsplit('/').nth(1).unwrap_or_default();
        let group = object["apiVersion"].text().split('/').next().unwrap_or_default();
        let folder = match plural {
            "services" => "services/specs".to_owned(),
            "ingresses" => "ingress".to_owned(),
            _ if group.starts_with("gateway.") || (group.contains('.') && !group.ends_with(".k8s.io")) => {
                format!("{group}/{plural}")
            }
            _ => plural.to_owned(),
        };
        Ok(format!("/registry/{folder}/{}", object.key()))
    }
}
