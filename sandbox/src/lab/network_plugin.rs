//! kube-router's firewall, which enforces NetworkPolicies on the Node for as long as a scenario asks.

use std::{fs, sync::Arc};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Lab, Requests, SERVICE_RANGE, run};
use crate::{ObjectExt, process::Process};

/// How the names of kube-router's chains start.
const CHAINS: [&str; 3] = ["KUBE-ROUTER-", "KUBE-POD-FW-", "KUBE-NWPLCY-"];
/// A setting of the lab's own network namespace. Under the limit, most refused connections would time out instead.
const ICMP_RATE_LIMIT: &str = "/proc/sys/net/ipv4/icmp_ratelimit";

impl Lab {
    /// Enforces NetworkPolicies while `action` runs. The Node's firewall is then as it was, even if `action` failed.
    pub fn enforcing_network_policies(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        let rate_limit = fs::read_to_string(ICMP_RATE_LIMIT)?;
        fs::write(ICMP_RATE_LIMIT, "0")?;

        let plugin = self.start_kube_router()?;
        let has_started = plugin.poll("write its rules", || self.filter_table().ok().filter(|table| is_plugins(table)));
        let outcome = has_started.and_then(|_| action());

        plugin.kill();
        fs::write(ICMP_RATE_LIMIT, rate_limit)?;
        outcome.and(self.remove_plugins_rules())
    }

    /// Starts requests for `url` from the network namespace of any running Pod, whatever its image holds.
    pub fn ask_as(&self, pod: &Value, url: &str) -> Result<Requests> {
        let container = pod["status"]["containerStatuses"][0]["containerID"].text().trim_start_matches("containerd://");
        let tasks = run(self.command("ctr").args(["--namespace=k8s.io", "tasks", "list"]))?;
        let task = tasks.lines().find(|line| line.split_whitespace().next() == Some(container));
        let process_id = task.and_then(|line| line.split_whitespace().nth(1));
        let process_id = process_id.with_context(|| format!("Pod {} is not running", pod.key()))?;
        Requests::start(self.command("nsenter").args(["--net", "--target", process_id, "web"]), url)
    }

    fn start_kube_router(&self) -> Result<Arc<Process>> {
        let mut command = self.command("kube-router");
        command.args(["--run-firewall=true", "--run-router=false", "--run-service-proxy=false", "--enable-cni=false"]);
        command.args(["--service-cluster-ip-range", SERVICE_RANGE, "--kubeconfig"]).arg(self.site.kubeconfig());
        self.site.daemon("kube-router", &mut command)
    }

    fn filter_table(&self) -> Result<String> {
        run(self.command("iptables-save").args(["--table", "filter"]))
    }

    /// Not by its `--cleanup-config`, which also goes over IPVS and the routes.
    fn remove_plugins_rules(&self) -> Result<()> {
        let mut rule_deletions = String::new();
        let mut chain_deletions = String::new();
        for line in self.filter_table()?.lines().filter(|line| is_plugins(line)) {
            if let Some(rule) = line.strip_prefix("-A ") {
                rule_deletions += &format!("-D {rule}\n");
            } else if let Some((chain, _)) = line.trim_start_matches(':').split_once(' ') {
                chain_deletions += &format!("-X {chain}\n");
            }
        }
        let edits =
            self.site.config("kube-router.rules", format!("*filter\n{rule_deletions}{chain_deletions}COMMIT\n"))?;
        run(self.command("iptables-restore").args(["--wait", "--noflush"]).arg(edits))?;
        // The kernel lets go of a deleted rule's sets a moment later.
        run(self.command("sh").args(["-c", "timeout 60 sh -c 'until ipset destroy; do sleep 0.1; done'"]))?;

        let table = self.filter_table()?;
        ensure!(!is_plugins(&table), "kube-router's rules are still in the Node's firewall:\n{table}");
        Ok(())
    }
}

/// Whether this output of `iptables-save` has a chain or rule of kube-router's. In others' chains, a comment marks them.
fn is_plugins(text: &str) -> bool {
    CHAINS.iter().any(|chain| text.contains(chain)) || text.contains("KUBE-ROUTER rule")
}
