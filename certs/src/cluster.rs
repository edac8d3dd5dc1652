//! Reading and writing the CA Secret and the two webhook configurations.

use std::fmt::Debug;

use futures::stream::{BoxStream, StreamExt, select_all};
use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::serde::de::DeserializeOwned;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tailkeeper_engine::clock;

use crate::authority::{Authorities, SECRET_KEYS};
use crate::{Error, Settings};

const MANAGER: &str = "tailkeeper";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// One named object.
struct Handle<K> {
    api: Api<K>,
    name: String,
    /// Such as `Secret tailscale/tailkeeper-ca`.
    title: String,
}

impl<K: Resource + Clone + DeserializeOwned + Debug + Send + 'static> Handle<K> {
    fn failed(&self, verb: &str) -> impl FnOnce(kube::Error) -> Error + use<K> {
        let action = format!("{verb} {}", self.title);
        |error| Error::api(action, error)
    }

    async fn get(&self) -> Result<Option<K>, Error> {
        self.api.get_opt(&self.name).await.map_err(self.failed("get"))
    }

    /// Broken watches mend themselves, so only a refusal is an error.
    fn changes(&self) -> BoxStream<'static, Result<(), Error>> {
        use watcher::Error::{InitialListFailed, WatchStartFailed};
        let action = format!("list and watch {}", self.title);
        let events = watcher::watch_object(self.api.clone(), &self.name).default_backoff();
        let classify = move |event| match event {
            Err(InitialListFailed(error) | WatchStartFailed(error)) => match Error::api(action.clone(), error) {
                refusal @ Error::Forbidden { .. } => Err(refusal),
                _ => Ok(()),
            },
            Err(watcher::Error::WatchError(status)) if status.code == 403 => {
                Err(Error::Forbidden { action: action.clone() })
            }
            _ => Ok(()),
        };
        events.map(classify).boxed()
    }
}

pub(crate) struct Cluster {
    pub settings: Settings,
    secret: Handle<Secret>,
    configurations: [Handle<DynamicObject>; 2],
}

impl Cluster {
    pub fn new(client: Client, settings: Settings) -> Self {
        let kinds = [
            ApiResource::erase::<ValidatingWebhookConfiguration>(&()),
            ApiResource::erase::<MutatingWebhookConfiguration>(&()),
        ];
        let configurations = kinds.map(|kind| Handle {
            api: Api::all_with(client.clone(), &kind),
            name: settings.configuration.clone(),
            title: format!("{} {}", kind.kind, settings.configuration),
        });
        let secret = Handle {
            api: Api::namespaced(client, &settings.namespace),
            name: settings.secret.clone(),
            title: format!("Secret {}/{}", settings.namespace, settings.secret),
        };
        Self { settings, secret, configurations }
    }

    /// Yields whenever one of the three objects may have changed.
    pub fn changes(&self) -> BoxStream<'static, Result<(), Error>> {
        select_all(self.configurations.iter().map(Handle::changes).chain([self.secret.changes()])).boxed()
    }

    /// Brings the Secret, and then each `caBundle`, up to date. `known` follows the Secret even if the rest fails.
    pub async fn sync(&self, known: &mut Authorities) -> Result<(), Error> {
        // The configurations are read before the Secret and patched only if unchanged since. So a replica that lags
        // can never put back a bundle older than the one that another has just injected.
        let [validating, mutating] = &self.configurations;
        let live = futures::try_join!(validating.get(), mutating.get())?;
        *known = self.sync_secret(known).await?;
        if live.0.is_none() && live.1.is_none() {
            return Err(Error::NoConfiguration { name: self.settings.configuration.clone() });
        }

        let bundle = json!(ByteString(known.bundle()));
        let parameters = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
        for (handle, live) in [(validating, live.0), (mutating, live.1)] {
            if let Some(patch) = live.and_then(|live| injection(&live, &bundle)) {
                let patch = Patch::<()>::Json(patch);
                handle.api.patch(&handle.name, &parameters, &patch).await.map_err(handle.failed("patch"))?;
                tracing::info!("set caBundle in {}", handle.title);
            }
        }
        Ok(())
    }

    async fn sync_secret(&self, remembered: &Authorities) -> Result<Authorities, Error> {
        let Handle { api, name, title } = &self.secret;
        let live = self.secret.get().await?;
        let exists = live.is_some();
        let mut secret = live.unwrap_or_default();
        let mut data = secret.data.take().unwrap_or_default();
        let is_our_key = |key: &String| SECRET_KEYS.contains(&key.as_str());
        if secret.labels().get(MANAGED_BY).is_none_or(|by| by != MANAGER) && !data.keys().all(is_our_key) {
            return Err(Error::ForeignSecret { secret: title.clone() });
        }
        let stored = Authorities::from_data(&data);
        let wanted = stored.renewed(remembered, clock::now(), self.settings.lifetimes)?;
        if wanted == stored {
            return Ok(stored);
        }

        data.retain(|key, _| !is_our_key(key));
        data.extend(wanted.to_data());
        secret.data = Some(data);
        secret.metadata.name = Some(name.clone());
        secret.labels_mut().entry(MANAGED_BY.to_owned()).or_insert_with(|| MANAGER.to_owned());
        let parameters = PostParams { field_manager: Some(MANAGER.to_owned()), dry_run: false };
        if exists {
            api.replace(name, &parameters, &secret).await.map_err(self.secret.failed("update"))?;
        } else {
            api.create(&parameters, &secret).await.map_err(self.secret.failed("create"))?;
        }
        tracing::info!(trusted = wanted.all.len(), "wrote the webhook's CAs to {title}");
        Ok(wanted)
    }
}

/// Sets every `caBundle` that differs and nothing else, provided that the object is still the one that was read.
pub(crate) fn injection(live: &DynamicObject, bundle: &Value) -> Option<json_patch::Patch> {
    let set = |path: &[&str], value: Value| {
        PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path.iter().copied()), value })
    };
    let mut operations: Vec<PatchOperation> = (live.data["webhooks"].as_array()?.iter().enumerate())
        .filter(|(_, webhook)| webhook["clientConfig"]["caBundle"] != *bundle)
        .map(|(index, _)| set(&["webhooks", &index.to_string(), "clientConfig", "caBundle"], bundle.clone()))
        .collect();
    if operations.is_empty() {
        return None;
    }
    operations.push(set(&["metadata", "resourceVersion"], json!(live.resource_version())));
    Some(json_patch::Patch(operations))
}
