//! Making a host more like a user's machine that is far from the cluster.

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Host, NODE, POD_RANGE, run};

/// tailscaled replaces `/etc/resolv.conf`, so the host gets an `/etc` of its own. Its other resolver answers nothing.
const OWN_ETC: &str = r#"hosts=$(cat /etc/hosts)
mount -t tmpfs tmpfs /etc
echo "$hosts" > /etc/hosts
echo nameserver 127.0.0.1 > /etc/resolv.conf"#;

impl Host {
    /// Leaves this host a way only to the control server and to `public_range`, which the Node may lead to Pods.
    pub fn reach_only(&self, public_range: &str) -> Result<()> {
        let gateway = self.route_to_node("gateway")?;
        for destination in [NODE, public_range] {
            run(self.command("ip").args(["route", "add", destination, "via", &gateway]))?;
        }
        run(self.command("ip").args(["route", "delete", POD_RANGE]))?;
        Ok(())
    }

    /// The address that the Node sees this host's packets come from.
    pub fn link_address(&self) -> Result<String> {
        self.route_to_node("prefsrc")
    }

    /// Has this host take the tailnet's routes and DNS settings.
    pub fn accept_routes_and_dns(&self) -> Result<()> {
        run(self.command("sh").args(["-ec", OWN_ETC]))?;
        run(self.command("tailscale").args(["set", "--accept-routes", "--accept-dns"]))?;
        Ok(())
    }

    /// Connects to the control server anew, which is when a device learns of its grants.
    pub fn reconnect(&self) -> Result<()> {
        run(self.command("tailscale").arg("down"))?;
        run(self.command("tailscale").arg("up"))?;
        Ok(())
    }

    fn route_to_node(&self, member: &str) -> Result<String> {
        let routes: Value = serde_json::from_str(&run(self.command("ip").args(["-json", "route", "get", NODE]))?)?;
        let value = routes[0][member].as_str().with_context(|| format!("the route to the Node has no {member}"))?;
        Ok(value.to_owned())
    }
}
