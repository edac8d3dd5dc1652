//! Headscale as the control server and API. The user brings its binary.

use std::{fs, net::TcpStream};

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::{
    LOGIN_HOST, NODE, SERVICE_RANGE, Site,
    control::{Approval, Control, Credentials, ROOTS},
    run,
    stage::{CA, CERTIFICATE, KEY},
};
use crate::{ObjectExt, Tailnet};

const SUFFIX: &str = "tailnet.test";
const CONFIG: &str = "headscale.yaml";

pub(super) struct Headscale {
    user_id: String,
}

impl Headscale {
    pub fn start(site: &Site) -> Result<Self> {
        let policy = json!({
            "tagOwners": {"tag:k8s-operator": [], "tag:k8s": ["tag:k8s-operator"]},
            "autoApprovers": {"routes": {SERVICE_RANGE: ["tag:k8s"]}},
            "acls": [{"action": "accept", "src": ["*"], "dst": ["*:*"]}],
        });
        let file = |name| site.workspace.path(name);
        // The defaults name a public DERP map, public name servers and an update check.
        let config = json!({
            "server_url": format!("https://{LOGIN_HOST}"),
            "listen_addr": format!("{NODE}:443"),
            "tls_cert_path": site.staged(CERTIFICATE),
            "tls_key_path": site.staged(KEY),
            "unix_socket": "/run/headscale.sock",
            "disable_check_updates": true,
            "noise": {"private_key_path": file("noise.key")},
            "prefixes": {"v4": "100.64.0.0/10", "v6": "fd7a:115c:a1e0::/48"},
            "database": {"type": "sqlite", "sqlite": {"path": file("headscale.sqlite")}},
            "policy": {"mode": "file", "path": site.config("policy.json", policy)?},
            "dns": {"magic_dns": true, "base_domain": SUFFIX, "override_local_dns": false},
            "derp": {"urls": [], "auto_update_enabled": false, "server": {
                "enabled": true, "region_id": 999, "region_code": "lab", "region_name": "lab", "ipv4": NODE,
                "stun_listen_addr": format!("{NODE}:3478"), "private_key_path": file("derp.key"),
            }},
        });
        site.config(ROOTS, fs::read_to_string(site.staged(CA))?)?;
        let mut command = site.command("headscale");
        command.arg("--config").arg(site.config(CONFIG, config)?).arg("serve");
        site.daemon("headscale", &mut command)?.poll("listen", || TcpStream::connect((NODE, 443)).ok())?;
        Ok(Self { user_id: administer(site, &["users", "create", "user"])?["id"].to_string().replace('"', "") })
    }
}

fn administer(site: &Site, args: &[&str]) -> Result<Value> {
    let mut command = site.command("headscale");
    command.arg("--config").arg(site.workspace.path(CONFIG)).args(["--output=json", "--force"]).args(args);
    Ok(serde_json::from_str(&run(&mut command)?)?)
}

impl Control for Headscale {
    fn suffix(&self) -> &str {
        SUFFIX
    }

    fn credentials(&self, site: &Site) -> Result<Credentials> {
        let rights = ["--scope=auth_keys", "--scope=devices:core", "--tag=tag:k8s-operator"];
        let client = administer(site, &[&["oauth-clients", "create"], &rights[..]].concat())?;
        Ok(Credentials { client_id: client["id"].text().to_owned(), client_secret: client["key"].text().to_owned() })
    }

    fn user_key(&self, site: &Site) -> Result<String> {
        Ok(administer(site, &["preauthkeys", "create", "--user", &self.user_id])?["key"].text().to_owned())
    }

    fn expire(&self, site: &Site, device_id: &str) -> Result<()> {
        administer(site, &["nodes", "expire", "--identifier", device_id]).map(drop)
    }

    fn delete(&self, site: &Site, device_id: &str) -> Result<()> {
        administer(site, &["nodes", "delete", "--identifier", device_id]).map(drop)
    }

    fn approve(&self, site: &Site, approval: &Approval, is_given: bool) -> Result<()> {
        let Approval::Routes(id, routes) = approval else { bail!("Headscale approves only routes") };
        let routes = if is_given { routes.join(",") } else { String::new() };
        administer(site, &["nodes", "approve-routes", "--identifier", id, "--routes", &routes]).map(drop)
    }

    fn simulated(&self) -> Result<&Tailnet> {
        bail!("this needs the lab's own control server")
    }
}
