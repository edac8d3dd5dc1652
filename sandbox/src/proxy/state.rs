//! A proxy's state Secret, read once at start and then patched, all with the rights of the Pod's ServiceAccount.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use crate::{ObjectExt, cluster::Client, json::encode};

pub(super) struct State {
    client: Client,
    path: String,
    data: BTreeMap<String, String>,
    /// False if the proxy had to create the Secret itself.
    pub existed: bool,
}

impl State {
    pub async fn open(client: Client, namespace: &str, name: &str) -> Result<Self> {
        let attributes = json!({"namespace": namespace, "resource": "secrets", "name": name, "verb": "update"});
        let review = json!({"spec": {"resourceAttributes": attributes}});
        let review = client.post("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &review).await?;
        ensure!(review["status"]["allowed"] == true, "the ServiceAccount may not update the state Secret {name}");

        let secrets = format!("/api/v1/namespaces/{namespace}/secrets");
        let path = format!("{secrets}/{name}");
        let (secret, existed) = match client.get(&path).await {
            Err(error) if error.code == 404 => {
                let created = client.post(&secrets, &json!({"metadata": {"name": name}})).await;
                (created.context("the state Secret is missing")?, false)
            }
            read => (read.context("read the state Secret")?, true),
        };
        let keys = secret["data"].as_object().into_iter().flat_map(Map::keys);
        let data = keys.filter_map(|key| Some((key.clone(), secret.data(key)?))).collect();
        Ok(Self { client, path, data, existed })
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(String::as_str)
    }

    pub fn json(&self, key: &str) -> Value {
        self.get(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub async fn set(&mut self, key: &str, value: &str) -> Result<()> {
        self.write(&[(key, value)], &[]).await
    }

    /// Sets and removes keys in one patch, if that changes anything.
    pub async fn write(&mut self, set: &[(&str, &str)], remove: &[&str]) -> Result<()> {
        let changed = set.iter().filter(|(key, value)| self.get(key) != Some(value));
        let removed = remove.iter().filter(|key| self.get(key).is_some());
        let patch: Map<_, _> = (changed.map(|(key, value)| (key.to_string(), encode(value).into())))
            .chain(removed.map(|key| (key.to_string(), Value::Null)))
            .collect();
        if !patch.is_empty() {
            self.client.merge(&self.path, &json!({"data": patch})).await.context("write the state Secret")?;
        }
        self.data.retain(|key, _| !remove.contains(&key.as_str()));
        self.data.extend(set.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        Ok(())
    }
}
