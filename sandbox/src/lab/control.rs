//! The lab's own control server in front of the simulated tailnet, with pebble as its ACME server.

use std::{fs, net::TcpStream, time::Duration};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    LOGIN_HOST, NODE, Site,
    stage::{CA, CERTIFICATE, KEY},
};
use crate::{
    Device, Tailnet,
    runtime::{Tasks, block_on, loopback_client},
};

/// The file of every CA that the lab's hosts trust.
pub(super) const ROOTS: &str = "roots.pem";
pub const ACME_PORT: u16 = 14000;
const SUFFIX: &str = "tail1234.ts.net";

pub(super) struct Credentials {
    pub client_id: String,
    pub client_secret: String,
}

/// What a tailnet's administrator can approve. Devices are named by their IDs.
pub enum Approval {
    Device(String),
    Routes(String, Vec<String>),
    /// With its `svc:` prefix.
    Service(String),
}

/// A control server with Tailscale's API, at `https://`[`LOGIN_HOST`].
pub(super) trait Control: Send + Sync {
    fn suffix(&self) -> &str;
    fn credentials(&self, site: &Site) -> Result<Credentials>;
    /// An auth key for a user's own machine.
    fn user_key(&self, site: &Site) -> Result<String>;
    fn expire(&self, site: &Site, device_id: &str) -> Result<()>;
    fn delete(&self, site: &Site, device_id: &str) -> Result<()>;
    fn approve(&self, site: &Site, approval: &Approval, is_given: bool) -> Result<()>;
    /// For what only the lab's own control server can stage.
    fn simulated(&self) -> Result<&Tailnet>;
}

pub(super) struct Simulated {
    tailnet: Tailnet,
    _tasks: Tasks,
}

impl Simulated {
    pub fn start(site: &Site, lag: Duration) -> Result<Self> {
        let (tailnet, tasks) = (Tailnet::start(SUFFIX)?, Tasks::default());
        let registry = format!("http://{}", tailnet.serve_registry(&tasks)?);
        let mut command = site.command("control");
        command.args(["-host", LOGIN_HOST, "-address", NODE, "-api", tailnet.url(), "-registry", &registry]);
        command.arg(format!("-lag={}ms", lag.as_millis()));
        command.arg("-cert").arg(site.staged(CERTIFICATE)).arg("-key").arg(site.staged(KEY));
        site.daemon("control", &mut command)?.poll("listen", || TcpStream::connect((NODE, 443)).ok())?;
        start_pebble(site)?;
        Ok(Self { tailnet, _tasks: tasks })
    }
}

fn start_pebble(site: &Site) -> Result<()> {
    let config = json!({"pebble": {
        "listenAddress": format!("{NODE}:{ACME_PORT}"),
        "managementListenAddress": "127.0.0.1:15000",
        "certificate": site.staged(CERTIFICATE),
        "privateKey": site.staged(KEY),
    }});
    let mut command = site.command("pebble");
    command.arg("-config").arg(site.config("pebble.json", config)?);
    // By default it stalls and refuses at random, to test ACME clients.
    command.envs([("PEBBLE_VA_ALWAYS_VALID", "1"), ("PEBBLE_VA_NOSLEEP", "1"), ("PEBBLE_WFE_NONCEREJECT", "0")]);
    // It also reuses authorizations at random, and Tailscale's client then fails to renew.
    command.env("PEBBLE_AUTHZREUSE", "0");
    let ca = fs::read_to_string(site.staged(CA))?;
    let client = loopback_client(Some(&ca))?;
    let fetch = async || client.get("https://127.0.0.1:15000/roots/0").send().await?.error_for_status()?.text().await;
    let root = site.daemon("pebble", &mut command)?.poll("publish its root", || block_on(fetch()).ok())?;
    site.config(ROOTS, ca + &root).map(drop)
}

impl Control for Simulated {
    fn suffix(&self) -> &str {
        SUFFIX
    }

    fn credentials(&self, _: &Site) -> Result<Credentials> {
        let state = self.tailnet.state();
        Ok(Credentials { client_id: state.client_id, client_secret: state.client_secret })
    }

    fn user_key(&self, _: &Site) -> Result<String> {
        Ok(self.tailnet.edit(|state| state.add_key(&[]).secret.clone()))
    }

    fn expire(&self, _: &Site, device_id: &str) -> Result<()> {
        self.edit_device(device_id, |device| device.expired = true)
    }

    fn delete(&self, _: &Site, device_id: &str) -> Result<()> {
        self.tailnet.delete_device(device_id).then_some(()).with_context(|| no_device(device_id))
    }

    fn approve(&self, _: &Site, approval: &Approval, is_given: bool) -> Result<()> {
        let names = match approval {
            Approval::Device(id) => return self.edit_device(id, |device| device.authorized = is_given),
            Approval::Routes(_, routes) => routes,
            Approval::Service(name) => std::slice::from_ref(name),
        };
        self.tailnet.edit(|state| {
            if is_given {
                state.unapproved.retain(|name| !names.contains(name));
            } else {
                state.unapproved.extend(names.iter().cloned());
            }
        });
        Ok(())
    }

    fn simulated(&self) -> Result<&Tailnet> {
        Ok(&self.tailnet)
    }
}

impl Simulated {
    fn edit_device(&self, id: &str, edit: impl FnOnce(&mut Device)) -> Result<()> {
        self.tailnet.edit(|state| state.devices.get_mut(id).map(edit)).with_context(|| no_device(id))
    }
}

fn no_device(id: &str) -> String {
    format!("the tailnet has no device {id}")
}
