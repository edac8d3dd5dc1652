//! What can be broken in a lab, and mended.

use anyhow::{Context, Result, ensure};

use super::{Approval, Lab, run};
use crate::{ObjectExt, PolicyRule, TailnetState};

impl Lab {
    /// Expires a device's node key, as the tailnet's administrator would.
    pub fn expire_device(&self, id: &str) -> Result<()> {
        self.control.expire(&self.site, id)
    }

    /// Deletes a device. Its proxy is not told, and runs on.
    pub fn delete_device(&self, id: &str) -> Result<()> {
        self.control.delete(&self.site, id)
    }

    pub fn delete_service(&self, name: &str) -> Result<()> {
        let existed = self.control.simulated()?.edit(|state| state.services.remove(name).is_some());
        ensure!(existed, "the tailnet has no {name}");
        Ok(())
    }

    /// Changes the tailnet as its administrator would.
    pub fn edit_tailnet<T>(&self, change: impl FnOnce(&mut TailnetState) -> T) -> Result<T> {
        Ok(self.control.simulated()?.edit(change))
    }

    pub fn add_to_policy(&self, rule: PolicyRule) -> Result<()> {
        self.edit_tailnet(|state| state.policy.push(rule))
    }

    pub fn approve(&self, approval: &Approval, is_given: bool) -> Result<()> {
        self.control.approve(&self.site, approval, is_given)
    }

    /// Waits until the control server has noticed that a device is no longer connected.
    pub fn wait_offline(&self, id: &str) -> Result<()> {
        self.control.simulated()?.wait(|state| state.devices.get(id).is_some_and(|device| !device.online)).map(drop)
    }

    /// Waits until the tailnet no longer has a device.
    pub fn wait_deleted(&self, id: &str) -> Result<()> {
        self.control.simulated()?.wait(|state| !state.devices.contains_key(id))?;
        Ok(())
    }

    /// Stops a Pod's container without ending it, so that it can release nothing.
    pub fn freeze(&self, pod: &str) -> Result<()> {
        let pod = self.cluster.get("Pod", pod)?.with_context(|| format!("there is no Pod {pod}"))?;
        let id = pod["status"]["containerStatuses"][0]["containerID"].text().trim_start_matches("containerd://");
        run(self.command("ctr").args(["--namespace=k8s.io", "tasks", "kill", "--signal=SIGSTOP", id])).map(drop)
    }

    /// Has the Node refuse the packets that iptables matches by these options, until the result is dropped.
    pub fn reject(&self, matching: &[&str]) -> Result<Rejection<'_>> {
        let rejection = Rejection { lab: self, matching: matching.iter().map(|it| it.to_string()).collect() };
        rejection.edit("--insert").map(|()| rejection)
    }
}

pub struct Rejection<'a> {
    lab: &'a Lab,
    matching: Vec<String>,
}

impl Rejection<'_> {
    fn edit(&self, verb: &str) -> Result<()> {
        for chain in ["INPUT", "FORWARD", "OUTPUT"] {
            for (protocol, reply) in [("tcp", "tcp-reset"), ("udp", "icmp-port-unreachable")] {
                let mut iptables = self.lab.command("iptables");
                iptables.args(["--wait", verb, chain, "--protocol", protocol]).args(&self.matching);
                run(iptables.args(["--jump", "REJECT", "--reject-with", reply]))?;
            }
        }
        Ok(())
    }
}

impl Drop for Rejection<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.edit("--delete") {
            eprintln!("cannot let packets through again: {error:#}");
        }
    }
}
