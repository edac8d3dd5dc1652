//! The stock images, simulated: containerboot, k8s-proxy and tsrecorder. Each learns everything from its Pod's spec.

mod certificates;
mod config;
mod forwarding;
mod identity;
mod state;

use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use crate::{
    Device, Generation, Health, Hold, ObjectExt, Tailnet, TailnetState,
    kubelet::{Container, File},
};
use certificates::Issuer;
use config::Config;
use forwarding::Forwarding;
pub(crate) use forwarding::pre_stop;
use state::State;

const DEVICE_KEYS: [&str; 3] = ["device_id", "device_fqdn", "device_ips"];
const REISSUE_KEY: &str = "reissue_authkey";

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Containerboot { config_version: u32 },
    K8sProxy,
    Recorder,
}

struct Proxy<'a> {
    container: &'a Container,
    program: Program,
    file: File,
    config: Config,
    state: State,
    tailnet: Tailnet,
    /// Set while the proxy is connected to its tailnet.
    device_id: Option<String>,
}

/// Runs the container's program until it exits. Anything but a Tailscale image just runs until SIGTERM.
pub(crate) async fn run(container: &Container) -> Result<()> {
    let is_for_pod = |(pods, _): &&(String, _)| crate::json::name_matches(pods, container.pod.name());
    let real = container.node.real_proxies.lock().iter().find(is_for_pod).cloned();
    if let Some((_, real)) = real {
        return real.run(container).await;
    }
    let Some((program, file)) = identify(container).await? else {
        container.sigterm.cancelled().await;
        return Ok(());
    };
    let mut proxy = Proxy::boot(container, program, file).await?;
    let outcome = proxy.serve().await;
    outcome.and(proxy.withdraw_services().await)
}

fn capability_version(container: &Container) -> u32 {
    match container.controls.generation() {
        Generation::Current => 145,
        Generation::Clearing => 130,
    }
}

/// Tells the program by its variables, and opens its config file.
async fn identify(container: &Container) -> Result<Option<(Program, File)>> {
    if let Some(folder) = container.env("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR") {
        for rival in ["TS_HOSTNAME", "TS_AUTHKEY", "TS_AUTH_KEY", "TS_ROUTES", "TS_ACCEPT_DNS", "TS_EXTRA_ARGS"] {
            ensure!(container.env(rival).is_none(), "{rival} cannot be set together with a config folder");
        }
        let chosen = config::choose_version(&container.list(folder), capability_version(container));
        let config_version = chosen.with_context(|| format!("no usable cap-N.hujson in {folder}"))?;
        let file = container.open(&format!("{folder}/cap-{config_version}.hujson"));
        return Ok(Some((Program::Containerboot { config_version }, file)));
    }
    if let Some(source) = container.env("TS_K8S_PROXY_CONFIG") {
        let key = source.trim_start_matches("kube:");
        let (namespace, name) = key.split_once('/').context("TS_K8S_PROXY_CONFIG is not kube:<namespace>/<name>")?;
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
        container.client().get(&path).await.context("read the config Secret")?;
        container.node.secrets.until(key, |secret| secret.is_some()).await;
        return Ok(Some((Program::K8sProxy, container.follow(&container.node.secrets, key, "config.hujson"))));
    }
    Ok(container.env("TS_AUTHKEY_FILE").map(|path| (Program::Recorder, container.open(path))))
}

impl Program {
    fn parse(self, container: &Container, text: &str) -> Result<Config> {
        let variable = |name| container.env(name).unwrap_or_default().to_owned();
        match self {
            Self::K8sProxy => config::parse_k8s_proxy(text),
            Self::Containerboot { config_version } => Ok(Config {
                state_secret: Some(container.env("TS_KUBE_SECRET").unwrap_or("tailscale").to_owned()),
                health_check: container.flag("TS_ENABLE_HEALTH_CHECK") == Some(true),
                ..config::parse_tailscaled(text, config_version)?
            }),
            Self::Recorder => Ok(Config {
                server_url: variable("TSRECORDER_LOGIN_SERVER"),
                auth_key: text.trim().to_owned(),
                hostname: variable("TSRECORDER_HOSTNAME"),
                state_secret: variable("TS_STATE").strip_prefix("kube:").map(str::to_owned),
                ..Config::default()
            }),
        }
    }
}

impl<'a> Proxy<'a> {
    async fn boot(container: &'a Container, program: Program, file: File) -> Result<Self> {
        let config = program.parse(container, &file.content)?;
        let name = config.state_secret.as_deref().context("no state Secret is named")?;
        let state = State::open(container.client(), container.pod.namespace(), name).await?;
        let url = &config.server_url;
        let tailnet = Tailnet::at(url).with_context(|| format!("no simulated tailnet is at {url:?}"))?;
        let mut proxy = Self { container, program, file, config, state, tailnet, device_id: None };
        if proxy.state.existed && program != Program::Recorder {
            proxy.reset_state().await?;
        }
        Ok(proxy)
    }

    async fn reset_state(&mut self) -> Result<()> {
        let capver = capability_version(self.container).to_string();
        let mut set = vec![("tailscale_capver", capver.as_str())];
        set.extend(self.container.env("POD_UID").map(|uid| ("pod_uid", uid)));
        let mut remove = vec!["https_endpoint", forwarding::EGRESS_KEY, forwarding::INGRESS_KEY];
        if self.container.controls.generation() == Generation::Clearing {
            remove.extend(DEVICE_KEYS);
        }
        if !self.config.auth_key.is_empty() && self.state.get(REISSUE_KEY) != Some(&self.config.auth_key) {
            remove.push(REISSUE_KEY);
        }
        self.state.write(&set, &remove).await
    }

    async fn serve(&mut self) -> Result<()> {
        let container = self.container;
        self.start_daemon().await?;
        self.serve_health(Health::NoTailnetIp);
        if container.sigterm.run_until_cancelled(container.controls.released(Hold::Login)).await.is_none() {
            return Ok(());
        }
        let Some(id) = self.log_in().await? else { return self.await_new_key().await };
        self.tailnet.edit(|tailnet| tailnet.stored_logins.insert(id.clone()));

        let mut forwarding = Forwarding::open(container);
        forwarding.clear_serve(&mut self.state).await?;
        let mut issuer = Issuer::new(container, self.tailnet.clone());
        loop {
            let (device, https) = self.publish_device(&id).await?;
            self.serve_health(Health::Ok(match self.program {
                Program::K8sProxy => device.addresses.to_vec(),
                _ => pod_ips(container),
            }));
            let mut domains = forwarding.apply(&mut self.state, &self.tailnet, https.then_some(&device.name)).await?;
            if forwarding.service_ports != device.service_ports {
                self.edit_device(|device| device.service_ports = forwarding.service_ports.clone());
            }
            domains.extend(self.config.certified_service.iter().map(|service| self.domain_of(service)));
            issuer.certify(domains);

            let netmap_changed = |now: &TailnetState| {
                now.https != https || now.live_device(&id).is_none_or(|live| live.name != device.name)
            };
            tokio::select! {
                () = container.sigterm.cancelled() => return Ok(()),
                () = self.file.changed() => self.config = self.program.parse(container, &self.file.content)?,
                () = forwarding.changed() => {}
                () = self.tailnet.until(netmap_changed) => {}
            }
        }
    }

    /// Applies the config to the device, and writes what the tailnet makes of it. Also tells whether HTTPS is on.
    async fn publish_device(&mut self, id: &str) -> Result<(Device, bool)> {
        let config = &self.config;
        let current = |tailnet: &TailnetState| Some((tailnet.live_device(id)?.clone(), tailnet.https));
        let is_applied = |(device, _): &(Device, bool)| {
            device.online
                && device.hostname == config.hostname
                && device.advertised_services == config.services
                && config.routes.as_ref().is_none_or(|routes| *routes == device.advertised_routes)
        };
        // Every edit wakes all proxies, so there is none without need.
        let netmap = self.tailnet.read(current).filter(is_applied).or_else(|| {
            self.tailnet.edit(|tailnet| {
                tailnet.rename(id, &config.hostname);
                let device = tailnet.devices.get_mut(id)?;
                (device.online, device.advertised_services) = (true, config.services.clone());
                device.advertised_routes = config.routes.clone().unwrap_or(device.advertised_routes.clone());
                current(tailnet)
            })
        });
        let Some((device, https)) = netmap else { bail!("the device was deleted or its node key expired") };
        self.update_profile(Some(&device)).await?;
        if self.program != Program::Recorder {
            self.state.set("device_id", id).await?;
            let (fqdn, ips) = (format!("{}.", device.name), json!(device.addresses).to_string());
            self.state.write(&[("device_fqdn", &fqdn), ("device_ips", &ips)], &[]).await?;
        }
        Ok((device, https))
    }

    async fn withdraw_services(&mut self) -> Result<()> {
        self.config.services.clear();
        self.edit_device(|device| device.advertised_services.clear());
        self.update_profile(None).await
    }

    fn serve_health(&self, health: Health) {
        self.container.serve_health(self.config.health_check.then_some(health));
    }

    fn domain_of(&self, service: &str) -> String {
        self.tailnet.read(|tailnet| format!("{}.{}", service.trim_start_matches("svc:"), tailnet.suffix))
    }

    fn edit_device(&self, change: impl FnOnce(&mut Device)) {
        if let Some(id) = &self.device_id {
            self.tailnet.edit(|tailnet| tailnet.devices.get_mut(id).map(change));
        }
    }

    fn profile(&self) -> Option<(String, serde_json::Value)> {
        let key = self.state.get("_current-profile")?;
        let profile = self.state.json(key);
        (!profile["Config"]["NodeID"].text().is_empty()).then(|| (key.to_owned(), profile))
    }
}

impl Drop for Proxy<'_> {
    fn drop(&mut self) {
        self.edit_device(|device| device.online = false);
    }
}

/// A proxy knows its addresses from `POD_IPS` alone.
fn pod_ips(container: &Container) -> Vec<IpAddr> {
    container.env("POD_IPS").unwrap_or_default().split(',').filter_map(|ip| ip.parse().ok()).collect()
}
