//! The pages on installing, looking after and removing the operator.

use anyhow::{Result, ensure};
use tailkeeper_sandbox::{ObjectExt, lab::Image};

use super::reader::{Page, Reader, ensure_shows, page};

pub const INSTALL: Page = page!("docs/install.md");
pub const CHECK: Page = page!("docs/check.md");
pub const MONITORING: Page = page!("docs/monitoring.md");
pub const SECURITY: Page = page!("docs/security.md");
pub const TROUBLESHOOTING: Page = page!("docs/troubleshooting.md");
const OWN_NAMESPACE: &str = "tailscale-operator";

/// These manifests know nothing of the lab's control server, so only the webhook is tried.
pub fn without_helm(r: &Reader) -> Result<()> {
    let image = format!("registry.example.com/tailkeeper:{}", env!("CARGO_PKG_VERSION"));
    r.t.tag_image(Image::Tailkeeper, &image)?;
    r.follow(INSTALL, "Without Helm")?;
    r.shell("kubectl -n tailscale rollout status deployment/tailkeeper --timeout=4m")?;
    let mistake = "kubectl create ingress web --class=tailscale --rule='web/*=web:80,tls' --dry-run=server \
                   --annotation=tailscale.com/tags=web";
    // The webhook fails open until kube-proxy leads its Service to a Pod.
    r.shell(&format!("until {mistake} 2>&1 | grep -F '[tags-invalid]'; do sleep 1; done"))?;

    let kinds = "deployment,validatingwebhookconfiguration,mutatingwebhookconfiguration";
    r.quote(INSTALL, &format!("kubectl -n tailscale delete {kinds} tailkeeper"))?;
    r.quote(INSTALL, "kubectl delete --ignore-not-found -f deploy/install.yaml")?;
    Ok(())
}

/// Adds `--set` with this to the command that upgrades.
pub fn set_value(r: &Reader, value: &str) -> Result<()> {
    r.follow_with(INSTALL, "Upgrade", &[("--wait", &format!("--wait --set {value}"))])?;
    Ok(())
}

pub fn check_rendered_manifests(r: &Reader) -> Result<()> {
    r.shell(
        "helm create chart; mkdir -p overlays/prod; cp examples/own-domain/gateway.yaml overlays/prod
         echo 'resources: [gateway.yaml]' > overlays/prod/kustomization.yaml",
    )?;
    let report = r.follow_with(CHECK, "Before you commit", &[("kustomize build", "kubectl kustomize")])?;
    ensure_shows(&report, "4 objects checked: 0 denials")
}

pub fn give_argocd_its_health_checks(r: &Reader) -> Result<()> {
    r.shell("kubectl create namespace argocd; kubectl -n argocd create configmap argocd-cm")?;
    r.follow(MONITORING, "Argo CD")?;
    ensure_shows(&r.shell("kubectl -n argocd get configmap argocd-cm -o yaml")?, "resource.customizations")
}

pub fn troubleshoot(r: &Reader) -> Result<()> {
    ensure_shows(
        &r.follow_with(TROUBLESHOOTING, "Troubleshoot", &[("NAME", "edge"), ("--tail=100", "--tail=-1")])?,
        "tailscaled",
    )?;
    r.follow(TROUBLESHOOTING, "Check the installation")?;
    Ok(())
}

/// Upgrades, rotates the client and moves the operator, none of which may touch a proxy.
pub fn look_after(r: &Reader) -> Result<()> {
    let proxies = || -> Result<Vec<String>> {
        let pods = r.t.cluster.list("Pod", "tailscale.com/managed=true")?;
        Ok(pods.iter().map(|pod| pod.uid().to_owned()).collect())
    };
    let before = proxies()?;
    ensure!(!before.is_empty(), "no proxy runs");
    r.follow(INSTALL, "Upgrade")?;
    let version = ("VERSION", env!("CARGO_PKG_VERSION"));
    r.follow_with(INSTALL, "Rotate the OAuth client", &[version])?;

    let create = format!("kubectl create namespace {OWN_NAMESPACE}");
    r.shell(&create)?;
    r.t.add_ca(OWN_NAMESPACE)?;
    r.follow_with(SECURITY, "Give the operator its own namespace", &[(&create, ""), version])?;
    ensure!(proxies()? == before, "a proxy was restarted");
    Ok(())
}

pub fn uninstall(r: &Reader) -> Result<()> {
    r.shell("kubectl delete ingresses,gateways --all --all-namespaces")?;
    r.quote(INSTALL, "kubectl delete proxygroups,connectors,peerrelays,recorders,dnsconfigs --all")?;
    let credentials = "--client-id-file client_id --client-secret-file client_secret";
    r.shell(&format!("tailkeeper orphans svc:apps --delete --yes {credentials}"))?;
    r.quote(INSTALL, "kubectl delete proxyclasses,tailnets --all")?;
    r.quote(INSTALL, "helm uninstall tailkeeper -n tailscale --wait")?;
    r.follow(TROUBLESHOOTING, "A deletion hangs")?;
    r.quote(INSTALL, "kubectl delete --ignore-not-found -f deploy/install.yaml")?;
    r.shell(&format!("kubectl delete namespace {OWN_NAMESPACE}"))?;

    let left =
        r.shell("kubectl get crds,clusterroles,validatingwebhookconfigurations,validatingadmissionpolicies -o name")?;
    ensure!(!left.contains("tailkeeper") && !left.contains("tailscale"), "something is left:\n{left}");
    let services = r.t.edit_tailnet(|tailnet| Vec::from_iter(tailnet.services.keys().cloned()))?;
    ensure!(services.is_empty(), "the tailnet still has {services:?}");
    // The API server proxy on the operator's device has two, which the page says to delete by hand.
    r.t.wait_for_devices(0, |device| !device.tags.is_empty() && !device.name.starts_with("tailscale-operator"))
}
