//! The examples of the Gateway API and of an own domain, as they are written.

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt, certificate,
    lab::{Image, Lab, POD_RANGE, run},
    parse_yaml,
};

use crate::{inbound::USER, objects::is_healthy, trial::Trial};

const SHOP: &str = "shop.example.com";

fn apply(t: &Trial, yaml: &str) -> Result<()> {
    parse_yaml(yaml)?.iter().try_for_each(|object| t.apply(object).map(drop))
}

/// A Pod that answers with its namespace's name, on every port of the example's Services.
fn app(t: &Trial, namespace: &str) -> Result<()> {
    t.wait("ServiceAccount", &format!("{namespace}/default"), |_| true)?;
    let mut pod = Lab::web_pod(namespace, &["serve", namespace]);
    pod["metadata"]["namespace"] = namespace.into();
    pod["spec"]["containers"][0]["ports"] =
        ["http", "ssh"].map(|name| json!({"name": name, "containerPort": 80})).into();
    // Server-side apply refuses two names for one port.
    Ok(t.cluster.create(&pod).map(drop)?)
}

pub fn shared_name(t: &Trial) -> Result<()> {
    apply(t, include_str!("../../examples/gateway-api/gateway.yaml"))?;
    ["forge", "wiki"].into_iter().try_for_each(|namespace| app(t, namespace))?;
    t.wait("HTTPRoute", "wiki/wiki", is_healthy)?;
    let host = format!("git.{}", t.suffix());
    let ask = |scheme: &str, rest: &str| t.laptop.ask(&format!("{scheme}://{host}{rest}"));
    ask("https", "/wiki/start")?.answer(&format!("wiki /wiki/start {USER}"))?;
    ask("https", "/wikipedia")?.answer(&format!("forge /wikipedia {USER}"))?;
    // Only HTTPS tells the backend of the login, so this one was redirected.
    ask("http", "/wiki")?.answer(&format!("wiki /wiki {USER}"))?;
    let plain = ask("http", ":22/ssh")?.answer("forge /ssh")?;
    ensure!(!plain.body.contains(USER), "the TCP port was opened on the way: {}", plain.body);

    guard_holds(t, &ask)?;
    // A proxy would exit if it got this change in one step.
    let change = json!([{"op": "replace", "path": "/spec/listeners/1/protocol", "value": "TCP"}]);
    t.cluster.patch("Gateway", "forge/git", &change)?;
    t.cluster.patch("TCPRoute", "forge/ssh", &json!({"spec": {"parentRefs": [{"name": "git"}]}}))?;
    ask("http", "/wiki")?.answer("forge /wiki")?;
    for pod in t.cluster.list("Pod", "tailscale.com/parent-resource=gateways")? {
        ensure!(pod["status"]["containerStatuses"][0]["restartCount"] == 0, "{} has restarted", pod.name());
    }
    Ok(())
}

/// A route with a filter is denied. Had it come before its Gateway, its paths would fail and reach no wider route.
fn guard_holds(t: &Trial, ask: &dyn Fn(&str, &str) -> Result<tailkeeper_sandbox::lab::Requests>) -> Result<()> {
    let login =
        json!({"type": "ExtensionRef", "extensionRef": {"group": "example.com", "kind": "Login", "name": "staff"}});
    let route = |gateway: &str| {
        let rule = json!({"matches": [{"path": {"value": "/admin"}}], "filters": [login], "backendRefs": [{"name": "forge", "port": 80}]});
        json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": "admin", "namespace": "forge"},
            "spec": {"parentRefs": [{"name": gateway}], "rules": [rule]},
        })
    };
    let denial = t.cluster.apply(&route("git")).err().context("a filter was admitted")?;
    ensure!(denial.to_string().contains("[route-unsupported]"), "{denial}");

    t.apply(&route("later"))?;
    let mut later = t.cluster.get("Gateway", "forge/git")?.context("no Gateway")?;
    later["metadata"] =
        json!({"name": "later", "namespace": "forge", "annotations": {crate::objects::GROUP: "gateways"}});
    later["status"].take();
    t.apply(&later)?;
    let parents = json!([{"name": "git", "sectionName": "https"}, {"name": "later", "sectionName": "https"}]);
    t.cluster.patch("HTTPRoute", "forge/forge", &json!({"spec": {"parentRefs": parents}}))?;
    let ask_later = |path: &str| t.laptop.ask(&format!("https://forge-later.{}{path}", t.suffix()));
    ask_later("/public")?.answer("forge /public")?;
    for path in ["/admin", "/admin/users", "/public/../admin", "//admin", "/%61dmin/"] {
        ask_later(path)?.refused_with("500")?;
    }
    ask("https", "/admin")?.answer("forge /admin").map(drop)
}

pub fn own_domain(t: &Trial) -> Result<()> {
    t.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "traefik"}}))?;
    apply(t, include_str!("../../examples/own-domain/gateway.yaml"))?;
    let gateway = t.wait_true("Gateway", "traefik/apps", "Programmed")?;
    let address = gateway["status"]["addresses"][0]["value"].text();
    traefik(address).iter().try_for_each(|object| t.apply(object).map(drop))?;

    // This stands in for cert-manager, and `--resolve` below for external-dns.
    let (now, day) = (Timestamp::now(), SignedDuration::from_hours(24));
    let [pem, key] = certificate(SHOP, now - day..now + day)?;
    std::fs::write("shop.pem", &pem)?;
    t.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "shop-tls"}, "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": pem, "tls.key": key},
    }))?;
    let mut service = t.backend()?;
    (service["metadata"], service["spec"]) =
        (json!({"name": "shop"}), json!({"selector": {"app": t.name}, "ports": [{"port": 80}]}));
    t.apply(&service)?;
    apply(t, include_str!("../../examples/own-domain/app.yaml"))?;
    let published = t.published(&t.wait("Ingress", "default/shop", |_| true)?, "ip")?;
    ensure!(published == address, "external-dns would publish {published}, not {address}");
    t.wait("TCPRoute", "traefik/websecure", is_healthy)?;

    let mut curl = t.laptop.command("curl");
    curl.args([
        "--silent",
        "--show-error",
        "--fail",
        "--max-time",
        "5",
        "--retry",
        "60",
        "--retry-delay",
        "1",
        "--retry-all-errors",
    ]);
    curl.arg("--cacert").arg(std::path::absolute("shop.pem")?).args(["--resolve", &format!("{SHOP}:443:{address}")]);
    let answer = run(curl.arg(format!("https://{SHOP}/cart")))?;
    let words = Vec::from_iter(answer.split_whitespace());
    ensure!(words == [t.name, "/cart", &t.laptop.address.to_string()], "the app did not see the laptop: {answer}");
    Ok(())
}

/// With the arguments of docs/own-domains.md.
fn traefik(address: &str) -> [Value; 5] {
    let manual = include_str!("../../docs/own-domains.md").lines().filter_map(|line| line.trim().strip_prefix("- --"));
    let documented = manual.map(|it| format!("--{it}").replace("POD_RANGE", POD_RANGE).replace("ADDRESS", address));
    let of_chart = [
        "--entryPoints.web.address=:8000",
        "--entryPoints.websecure.address=:8443",
        "--entryPoints.websecure.http.tls=true",
        "--providers.kubernetesIngress=true",
        "--global.checkNewVersion=false",
    ];
    let args = Vec::from_iter(of_chart.map(String::from).into_iter().chain(documented));
    let (metadata, labels) = (json!({"name": "traefik", "namespace": "traefik"}), json!({"app": "traefik"}));
    let ports = [("web", 80, 8000), ("websecure", 443, 8443)]
        .map(|(name, port, target)| json!({"name": name, "port": port, "targetPort": target}));
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": "traefik"},
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "traefik", "namespace": "traefik"}],
        }),
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "IngressClass", "metadata": {"name": "traefik"},
            "spec": {"controller": "traefik.io/ingress-controller"},
        }),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": labels, "ports": ports}}),
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "traefik", "namespace": "traefik", "labels": labels},
            "spec": {"serviceAccountName": "traefik", "containers": [{"name": "traefik", "image": Image::Traefik.reference(), "args": args}]},
        }),
    ]
}
