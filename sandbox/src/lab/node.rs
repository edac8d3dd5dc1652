//! The Node: containerd, the kubelet, kube-proxy, the scheduler and cluster DNS.

use anyhow::{Context, Result};
use serde_json::json;

use super::{Image, LOGIN_HOST, NAMESERVER, NODE, POD_RANGE, Site, images::ARCHIVES, run};
use crate::Cluster;

/// There is no cache, so that a measurement does not wait for a record to expire.
pub(super) fn start_dns(site: &Site) -> Result<()> {
    let kubeconfig = site.kubeconfig();
    let kubeconfig = kubeconfig.display();
    let zones = format!(
        "cluster.local {{
            bind {NODE}
            kubernetes {{
                kubeconfig {kubeconfig} sandbox
            }}
        }}
        {LOGIN_HOST} {{
            bind {NODE}
            hosts {{
                {NODE} {LOGIN_HOST}
            }}
        }}
        ts.net {{
            bind {NODE}
            forward . {NAMESERVER}
        }}
        . {{
            bind {NODE}
            template ANY ANY {{
                rcode NXDOMAIN
            }}
        }}"
    );
    site.daemon("coredns", site.command("coredns").arg("-conf").arg(site.config("Corefile", zones)?)).map(drop)
}

pub(super) fn start(site: &Site, cluster: &Cluster) -> Result<()> {
    start_containerd(site)?;
    start_kubelet(site)?;
    cluster.wait_list("Node", "", &mut |nodes| !nodes.is_empty()).with_context(|| site.ended())?;
    start_kube_proxy(site)?;
    // Last, so that no Pod starts before it can reach the API server.
    let mut scheduler = site.command("kube-scheduler");
    scheduler.arg("--kubeconfig").arg(site.kubeconfig()).args(["--secure-port=0", "--leader-elect=false"]);
    site.daemon("kube-scheduler", &mut scheduler).map(drop)
}

fn start_containerd(site: &Site) -> Result<()> {
    let bridge = json!({
        "type": "bridge", "bridge": "cni0", "isGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": POD_RANGE, "routes": [{"dst": "0.0.0.0/0"}]},
    });
    site.config("net.d/lab.conflist", json!({"cniVersion": "0.4.0", "name": "lab", "plugins": [bridge]}))?;
    let (plugins, networks, pause) = (site.staged("cni"), site.workspace.path("net.d"), Image::Pause.reference());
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
    let config = site.config("containerd.toml", config)?;
    let containerd = site.daemon("containerd", site.command("containerd").arg("--config").arg(config))?;
    containerd.poll("answer", || run(site.command("ctr").arg("version")).ok())?;
    for archive in site.staged(ARCHIVES).read_dir()? {
        run(site.command("ctr").args(["--namespace=k8s.io", "images", "import"]).arg(archive?.path()))?;
    }
    Ok(())
}

/// How often it syncs Pods and refreshes volumes is left at the defaults, which the measurements depend on.
fn start_kubelet(site: &Site) -> Result<()> {
    let config = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [NODE],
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
    let mut kubelet = site.command("kubelet");
    kubelet.arg("--config").arg(site.config("kubelet.json", config)?).arg("--kubeconfig").arg(site.kubeconfig());
    site.daemon("kubelet", kubelet.args(["--node-ip", NODE])).map(drop)
}

fn start_kube_proxy(site: &Site) -> Result<()> {
    let config = json!({
        "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
        "kind": "KubeProxyConfiguration",
        "clientConnection": {"kubeconfig": site.kubeconfig()},
        "mode": "iptables",
        "clusterCIDR": POD_RANGE,
        // Zero leaves the host's settings alone.
        "conntrack": {"maxPerCore": 0, "tcpEstablishedTimeout": "0s", "tcpCloseWaitTimeout": "0s"},
    });
    let config = site.config("kube-proxy.json", config)?;
    let kube_proxy = site.daemon("kube-proxy", site.command("kube-proxy").arg("--config").arg(config))?;
    let has_rules = |rules: &String| rules.contains("default/kubernetes:https");
    kube_proxy.poll("write its rules", || run(&mut site.command("iptables-save")).ok().filter(has_rules)).map(drop)
}
