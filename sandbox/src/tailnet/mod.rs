//! A simulated tailnet: its HTTP API on loopback, and the control plane that simulated proxies log in to.

mod answer;
mod api;
mod devices;
mod keys;
mod oauth;
mod policy;
mod registry;
mod services;
mod settings;
mod splitter;
mod state;
#[cfg(test)]
mod tests;

use std::net::Ipv4Addr;
use std::sync::{Arc, Weak};

use anyhow::{Result, ensure};
use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;

use crate::{
    Traffic, patience,
    runtime::{Tasks, patiently},
    server::serve_unclaimed,
};
pub use policy::PolicyRule;
use splitter::Splitter;
pub use state::{AuthKey, Device, KeyState, Scope, TailnetState};

/// Starts the hostname of each device that [`Tailnet::add_target`] adds.
pub const TARGET_PREFIX: &str = "target-at-";

/// Every tailnet of this process. A proxy in any sandbox finds its own here by the `ServerURL` in its config.
static TAILNETS: Mutex<Vec<Weak<Inner>>> = Mutex::new(Vec::new());

/// Clones share one tailnet, which lasts as long as any of them.
#[derive(Clone)]
pub struct Tailnet(Arc<Inner>);

struct Inner {
    url: String,
    state: watch::Sender<TailnetState>,
    traffic: Arc<Traffic>,
    splitter: Arc<Splitter>,
    _tasks: Tasks,
}

impl Tailnet {
    /// Starts a tailnet with this MagicDNS suffix, such as `tail1234.ts.net`.
    pub fn start(suffix: &str) -> Result<Self> {
        let (tasks, traffic) = (Tasks::default(), Arc::<Traffic>::default());
        let state = watch::Sender::new(TailnetState::new(suffix));
        let shared = (state.clone(), traffic.clone());
        let handler = Arc::new(move |request| {
            let (state, traffic) = shared.clone();
            async move { api::handle(&state, &traffic, request).await }.boxed()
        });
        let splitter = Arc::<Splitter>::default();
        let shared = splitter.clone();
        let split = move |stream| {
            let splitter = shared.clone();
            async move { splitter.split(stream).await }
        };
        let url = format!("http://{}", serve_unclaimed(&tasks, None, handler, split)?);
        let tailnet = Arc::new(Inner { url, state, traffic, splitter, _tasks: tasks });
        let mut tailnets = TAILNETS.lock();
        tailnets.retain(|tailnet| tailnet.strong_count() > 0);
        tailnets.push(Arc::downgrade(&tailnet));
        Ok(Self(tailnet))
    }

    pub(crate) fn at(url: &str) -> Option<Self> {
        let url = url.trim_end_matches('/');
        TAILNETS.lock().iter().filter_map(Weak::upgrade).find(|tailnet| tailnet.url == url).map(Self)
    }

    /// From now on, real nodes that log in at this tailnet's URL reach the control server at `control`.
    pub(crate) fn admit_real_nodes(&self, control: std::net::SocketAddr) {
        self.0.splitter.0.get_or_init(|| control);
    }

    /// The base URL, for `OPERATOR_LOGIN_SERVER` or a Tailnet's `spec.loginUrl`.
    pub fn url(&self) -> &str {
        &self.0.url
    }

    /// The calls to the HTTP API.
    pub fn traffic(&self) -> &Traffic {
        &self.0.traffic
    }

    /// A copy of everything in the tailnet.
    pub fn state(&self) -> TailnetState {
        self.read(Clone::clone)
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&TailnetState) -> T) -> T {
        read(&self.0.state.borrow())
    }

    /// Changes the tailnet as its administrator would. Running proxies react at once.
    pub fn edit<T>(&self, change: impl FnOnce(&mut TailnetState) -> T) -> T {
        edit(&self.0.state, change)
    }

    /// Waits until the tailnet passes `test`.
    pub fn wait(&self, test: impl Fn(&TailnetState) -> bool) -> Result<TailnetState> {
        let passed = patiently(self.until(test)).is_some();
        let state = self.state();
        let devices: Vec<_> = state.devices.values().map(|device| (&device.name, &device.tags)).collect();
        let unused: Vec<_> = state.keys.iter().filter(|key| key.is_valid()).map(|key| &key.description).collect();
        let services: Vec<_> = state.services.values().map(Value::to_string).collect();
        let waited = patience();
        ensure!(
            passed,
            "gave up after {waited:?}.\nDevices: {devices:?}\nValid keys: {unused:?}\nServices: {services:?}"
        );
        Ok(state)
    }

    pub(crate) async fn until(&self, test: impl Fn(&TailnetState) -> bool) {
        let _ = self.0.state.subscribe().wait_for(test).await;
    }

    /// The oldest device that asked for `hostname`.
    pub fn device(&self, hostname: &str) -> Option<Device> {
        self.read(|state| state.device(hostname).cloned())
    }

    /// The devices whose hostname starts with `prefix`, by name.
    pub fn devices(&self, prefix: &str) -> Vec<Device> {
        let mut devices: Vec<_> = self.state().devices.into_values().collect();
        devices.retain(|device| device.hostname.starts_with(prefix));
        devices.sort_by(|a, b| a.name.cmp(&b.name));
        devices
    }

    /// The keys, in any state, that carry `tag`. A tag of its own lets a test pick out its keys in a shared tailnet.
    pub fn keys_tagged(&self, tag: &str) -> Vec<AuthKey> {
        self.read(|state| state.keys.iter().filter(|key| key.tags.iter().any(|own| own == tag)).cloned().collect())
    }

    /// The Tailscale Service with this `svc:` name.
    pub fn service(&self, name: &str) -> Option<Value> {
        self.read(|state| state.services.get(name).cloned())
    }

    pub fn add_device(&self, hostname: &str) -> Device {
        self.edit(|state| state.add_device(hostname, &[]))
    }

    /// Makes sure that a device has this IPv4 address, so that a poll finds an egress target there. The hostname of a new
    /// one starts with [`TARGET_PREFIX`].
    pub fn add_target(&self, address: Ipv4Addr) {
        self.edit(|state| {
            if state.devices.values().any(|device| device.addresses[0] == address) {
                return;
            }
            let hostname = format!("{TARGET_PREFIX}{}", address.to_string().replace('.', "-"));
            let mut device = state.add_device(&hostname, &[]);
            device.addresses[0] = address.into();
            state.devices.insert(device.id.clone(), device);
        });
    }

    /// Deletes the device with this node ID, and tells whether it existed. Its proxy exits and asks for a new key.
    pub fn delete_device(&self, id: &str) -> bool {
        self.edit(|state| state.devices.remove(id).is_some())
    }

    /// Expires the key with this ID or secret, and tells whether it was still valid.
    pub fn expire_key(&self, key: &str) -> bool {
        self.edit(|state| {
            let found = state.keys.iter_mut().find(|it| (it.id == key || it.secret == key) && it.is_valid());
            found.map(|key| (key.state, key.expires) = (KeyState::Expired, jiff::Timestamp::now())).is_some()
        })
    }
}

fn edit<T>(state: &watch::Sender<TailnetState>, change: impl FnOnce(&mut TailnetState) -> T) -> T {
    let mut result = None;
    state.send_modify(|state| result = Some(change(state)));
    result.expect("send_modify runs its closure")
}
