//! Warns of running proxies whose image has a published security flaw.

use std::collections::BTreeMap;

use tailkeeper_engine::Cached;

use crate::base::Subject;
use crate::cache::{Index, Pod, View};
use crate::workload::image::{API_PROXY_FIX, lacks_api_proxy_fix};

/// The container that impersonates callers, in a kube-apiserver group's Pods.
const GROUP_CONTAINERS: [&str; 2] = ["tailscale", "k8s-proxy"];
/// The container that impersonates callers, in the Pod of the operator's device.
const DEVICE_CONTAINERS: [&str; 1] = ["authenticator"];

pub fn of_api_server_group(view: &View, group: &Subject) -> Vec<String> {
    let setting = "the ProxyGroup's ProxyClass or the chart's proxyConfig.kubeAPIServerImage";
    unfixed_api_proxies(view, group, &GROUP_CONTAINERS, setting)
}

pub fn of_operators_device(view: &View, task: &Subject) -> Vec<String> {
    unfixed_api_proxies(view, task, &DEVICE_CONTAINERS, "the chart's proxyConfig.kubeAPIServerImage")
}

/// One warning for each image. It goes by the Pods, which may not run what their template says.
fn unfixed_api_proxies(view: &View, owner: &Subject, containers: &[&str], setting: &str) -> Vec<String> {
    let mut pods_by_image: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for pod in view.members(&Index::Pods(owner.clone())).iter().filter_map(Cached::<Pod>::of) {
        for container in pod.containers() {
            let is_running_proxy = containers.contains(&container.name.as_str()) && container.state.running.is_some();
            if is_running_proxy && lacks_api_proxy_fix(&container.image) {
                pods_by_image.entry(container.image.clone()).or_default().push(pod.name().into());
            }
        }
    }

    let mut warnings = Vec::new();
    for (image, mut pods) in pods_by_image {
        pods.sort();
        warnings.push(format!(
            "{image} in {} lacks the security fix TS-2026-018; name {API_PROXY_FIX} or newer in {setting}, and run \
             `tailkeeper refresh` if it still runs the older Pod template",
            pods.join(", ")
        ));
    }
    warnings
}
