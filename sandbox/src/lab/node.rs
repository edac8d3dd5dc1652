//! The Nodes: containerd, the kubelet and kube-proxy on each, and the scheduler and cluster DNS on the first.

use std::{process::Command, sync::Arc};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    Image, LOGIN_HOST, NAMESERVER, Site,
    images::ARCHIVES,
    run,
    worker::{FIRST_POD_RANGE, WORKER_ADDRESS, WORKER_NODE, WORKER_POD_RANGE, Worker},
};
use crate::{Cluster, ObjectExt, process::Process};

/// Where a Node's programs run.
struct Node<'a> {
    site: &'a Site,
    /// `None` for the first Node.
    worker: Option<&'a Worker>,
    addresses: &'a [&'a str],
    pod_ranges: &'a [&'a str],
}

impl Node<'_> {
    fn command(&self, program: &str) -> Command {
        match self.worker {
            Some(worker) => worker.command(self.site, program),
            None => self.site.command(program),
        }
    }

    /// The name of this Node's copy of a file or a log.
    fn own(&self, name: &str) -> String {
        if self.worker.is_some() { format!("{WORKER_NODE}-{name}") } else { name.to_owned() }
    }

    fn daemon(&self, name: &str, command: &mut Command) -> Result<Arc<Process>> {
        self.site.daemon(&self.own(name), command)
    }
}

/// There is no cache, so that a measurement does not wait for a record to expire.
pub(super) fn start_dns(site: &Site) -> Result<()> {
    let kubeconfig = site.kubeconfig();
    let kubeconfig = kubeconfig.display();
    let addresses = site.shape.node_addresses().join(" ");
    let records: String = site.shape.node_addresses().iter().map(|ip| format!("{ip} {LOGIN_HOST}\n")).collect();
    let zones = format!(
        "cluster.local {{
            bind {addresses}
            kubernetes {{
                kubeconfig {kubeconfig} sandbox
            }}
        }}
        {LOGIN_HOST} {{
            bind {addresses}
            hosts {{
                {records}
            }}
        }}
        ts.net {{
            bind {addresses}
            forward . {NAMESERVER}
        }}
        . {{
            bind {addresses}
            template ANY ANY {{
                rcode NXDOMAIN
            }}
        }}"
    );
    site.daemon("coredns", site.command("coredns").arg("-conf").arg(site.config("Corefile", zones)?)).map(drop)
}

pub(super) fn start(site: &Site, cluster: &Cluster, worker: Option<&Worker>) -> Result<()> {
    let addresses = site.shape.node_addresses();
    let nodes = match worker {
        None => vec![Node { site, worker: None, addresses, pod_ranges: site.shape.pod_ranges() }],
        Some(_) => vec![
            Node { site, worker: None, addresses, pod_ranges: &[FIRST_POD_RANGE] },
            Node { site, worker, addresses: &[WORKER_ADDRESS], pod_ranges: &[WORKER_POD_RANGE] },
        ],
    };
    for node in &nodes {
        start_containerd(node)?;
        start_kubelet(node)?;
    }
    // A Node that is still tainted would get none of the first Pods.
    let is_usable = |node: &Value| node.condition("Ready")["status"] == "True" && node["spec"]["taints"].is_null();
    let mut are_all_usable = |found: &[Value]| found.len() == nodes.len() && found.iter().all(is_usable);
    cluster.wait_list("Node", "", &mut are_all_usable).with_context(|| site.ended())?;
    for node in &nodes {
        start_kube_proxy(node)?;
    }
    // Last, so that no Pod starts before it can reach the API server.
    let mut scheduler = site.command("kube-scheduler");
    scheduler.arg("--kubeconfig").arg(site.kubeconfig()).args(["--secure-port=0", "--leader-elect=false"]);
    site.daemon("kube-scheduler", &mut scheduler).map(drop)
}

fn start_containerd(node: &Node) -> Result<()> {
    let site = node.site;
    let mut ranges = Vec::new();
    let mut routes = Vec::new();
    for range in node.pod_ranges {
        ranges.push(json!([{"subnet": range}]));
        routes.push(json!({"dst": if range.contains(':') { "::/0" } else { "0.0.0.0/0" }}));
    }
    let bridge = json!({
        "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "ranges": ranges, "routes": routes},
    });
    site.config(&node.own("net.d/lab.conflist"), json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]}))?;
    let (plugins, networks, pause) =
        (site.staged("cni"), site.workspace.path(&node.own("net.d")), Image::Pause.reference());
    // Cgroups, AppArmor and OOM scores belong to the host.
    let config = format!(
        r#"version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{pause}"
        disable_cgroup = true
        disable_apparmor = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        cni = {{ bin_dir = {plugins:?}, conf_dir = {networks:?} }}"#
    );
    let config = site.config(&node.own("containerd.toml"), config)?;
    let containerd = node.daemon("containerd", node.command("containerd").arg("--config").arg(config))?;
    containerd.poll("answer", || run(node.command("ctr").arg("version")).ok())?;
    for archive in site.staged(ARCHIVES).read_dir()? {
        run(node.command("ctr").args(["--namespace=k8s.io", "images", "import"]).arg(archive?.path()))?;
    }
    Ok(())
}

/// How often it syncs Pods and refreshes volumes is left at the defaults, which the measurements depend on.
fn start_kubelet(node: &Node) -> Result<()> {
    let site = node.site;
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [site.shape.node_addresses()[0]],
        "clusterDomain": "cluster.local",
        "featureGates": {"KubeletInUserNamespace": true},
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "localStorageCapacityIsolation": false,
        "failSwapOn": false,
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        // No image could be pulled again, however full the host's disk is.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"memory.available": "1Mi"},
    });
    let mut kubelet = node.command("kubelet");
    kubelet
        .arg("--config")
        .arg(site.config(&node.own("kubelet.json"), config)?)
        .arg("--kubeconfig")
        .arg(site.kubeconfig());
    node.daemon("kubelet", kubelet.args(["--node-ip", &node.addresses.join(",")])).map(drop)
}

fn start_kube_proxy(node: &Node) -> Result<()> {
    let site = node.site;
    let config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": site.kubeconfig()},
        "mode": "iptables",
        "clusterCIDR": site.shape.pod_ranges().join(","),
        // Zero leaves the host's settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    });
    let config = site.config(&node.own("kube-proxy.json"), config)?;
    let kube_proxy = node.daemon("kube-proxy", node.command("kube-proxy").arg("--config").arg(config))?;
    let save = if node.addresses[0].contains(':') { "ip6tables-save" } else { "iptables-save" };
    let has_rules = |rules: &String| rules.contains("default/kubernetes:https");
    kube_proxy.poll("write its rules", || run(&mut node.command(save)).ok().filter(has_rules)).map(drop)
}
