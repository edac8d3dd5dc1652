//! The Gateway API, from the arrival of its CRDs to `tailkeeper release`.

use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Sandbox, gateway_crd, gateway_crds, parse_yaml};

use crate::harness::{World, dedicated, dedicated_with};

const GATEWAY: &str = "forge/git";
const DOMAIN: &str = "git.tail1234.ts.net";

fn wait_site(w: &World, test: impl Fn(&Value) -> bool) {
    w.wait("ConfigMap", "gateways-ingress-config", |it| {
        test(&it.data_json("serve-config.json")["Services"]["svc:git"])
    });
}

#[test]
fn the_example_is_served_once_the_crds_arrive_and_every_command_knows_it() {
    let w = &dedicated();
    let example = include_str!("../../examples/gateway-api/gateway.yaml");
    let old_example = &example.replace("v1\nkind: TCPRoute", "v1alpha2\nkind: TCPRoute");
    let mut crds = w.must("read the CRDs", gateway_crds());
    crds.retain(|crd| crd["spec"]["names"]["kind"] != "TCPRoute");
    crds.push(gateway_crd("TCPRoute", "v1alpha2"));
    w.must("install the CRDs", w.cluster().install_crds(&crds));
    w.apply(old_example);
    w.wait_health("Gateway", GATEWAY, "GatewayClassMissing");
    let chart = ["template", "tailkeeper", "deploy/chart", "--show-only=templates/proxies.yaml"];
    let rendered =
        w.helm(&[&chart[..], &["--api-versions=gateway.networking.k8s.io/v1/GatewayClass"]].concat()).success();
    w.apply_json(parse_yaml(&rendered).unwrap().iter().find(|it| it["kind"] == "GatewayClass").unwrap());
    w.wait_condition("GatewayClass", "tailscale", "Accepted", "True");
    w.wait_condition("Gateway", GATEWAY, "Programmed", "True");
    w.wait_health("TCPRoute", "forge/ssh", "NoBackends");
    w.apply_json(&json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "wiki", "namespace": "wiki", "labels": { "app": "wiki" } },
        "spec": { "containers": [{ "name": "web", "image": "nginx", "ports": [{ "name": "http", "containerPort": 80 }] }] },
    }));
    w.wait_health("HTTPRoute", "wiki/wiki", "Ready");
    let ssh = format!("{}:22", w.get("Service", "forge/forge")["spec"]["clusterIP"].text());
    wait_site(w, |site| {
        site["TCP"]["22"]["TCPForward"] == ssh && site["Web"][format!("{DOMAIN}:443")]["Handlers"]["/wiki"].is_object()
    });

    let pattern =
        json!([{ "op": "replace", "path": "/spec/rules/0/matches/0/path/type", "value": "RegularExpression" }]);
    let denial = w.cluster().patch("HTTPRoute", "wiki/wiki", &pattern).unwrap_err().to_string();
    assert!(
        denial.contains("spec.rules[0].matches[0].path.type") && denial.contains("[route-unsupported]"),
        "{denial}"
    );

    // The simulated proxies exit, as the stock ones do, if a port changes its protocol in one step.
    w.patch("Gateway", GATEWAY, json!([{ "op": "replace", "path": "/spec/listeners/1/protocol", "value": "TCP" }]));
    wait_site(w, |site| site["TCP"]["80"]["TCPForward"].is_string());
    w.wait_health("HTTPRoute", "forge/to-https", "RouteNotAttached");
    let mark = w.settle("");
    assert!(w.children("Pod", "gateways").iter().all(|pod| pod["status"]["containerStatuses"][0]["restartCount"] == 0));
    w.must("restart the operator", w.operator().restart());
    w.assert_no_changes(mark, "git");

    let status = w.tailkeeper(&["status"]).success();
    assert!(status.contains("Gateway forge/git") && status.contains(&format!("{DOMAIN}:22")), "{status}");
    let own = w.tailkeeper(&["status", "--in", "forge", "--unhealthy"]).success();
    assert!(own.contains("TCPRoute forge/ssh") && !own.contains("wiki"), "{own}");
    let plan = w.tailkeeper(&["plan", "--login-server", w.tailnet().url(), "--proxy-firewall-mode=auto"]);
    assert_eq!(plan.code, Some(0), "{plan:?}");
    assert!(w.tailkeeper(&["check", "--cluster"]).stdout.contains("[route-not-attached]"));
    let ready = r#"kind="HTTPRoute",namespace="wiki",name="wiki",reason="Ready"} 1"#;
    w.must("read the metrics", w.operator().wait_http("/metrics", |_, metrics| metrics.contains(ready)));

    // A newer release of the CRD serves another version.
    let mut versions = ["v1alpha2", "v1"].map(|it| gateway_crd("TCPRoute", it)["spec"]["versions"][0].take());
    (versions[0]["served"], versions[0]["storage"]) = (false.into(), false.into());
    w.patch(
        "CustomResourceDefinition",
        "tcproutes.gateway.networking.k8s.io",
        json!({ "spec": { "versions": versions } }),
    );
    w.must("wait for v1", w.cluster().await_version("TCPRoute", "gateway.networking.k8s.io/v1"));
    let mut route = parse_yaml(example).unwrap().into_iter().find(|it| it["kind"] == "TCPRoute").unwrap();
    route["metadata"]["annotations"] = json!({ "tailscale.com/proxy-protocol": "1" });
    w.apply_json(&route);
    wait_site(w, |site| site["TCP"]["22"]["ProxyProtocol"] == 1);
    w.assert_nothing_forbidden();

    w.must("stop the operator", w.operator().stop());
    let released = w.tailkeeper(&["release"]).success();
    assert!(
        released.contains("released Gateway forge/git") && released.contains("released TCPRoute forge/ssh"),
        "{released}"
    );
    w.delete_and_wait("Gateway", GATEWAY);
}

#[test]
fn the_chart_makes_its_class_unless_the_name_is_taken() {
    let w = &dedicated_with(Sandbox::builder().bare());
    w.must("install the CRDs", w.cluster().install_crds(&gateway_crds().unwrap()));
    let class = "{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: tailscale}, spec: {controllerName: example.com/envoy}}";
    w.apply(class);
    w.kubectl(&["create", "namespace", NAMESPACE]).success();
    let controller = || {
        // No replica runs, so nothing that the chart makes may depend on the webhook.
        crate::chart::deploy(w, "webhook.failurePolicy=Fail");
        w.get("GatewayClass", "tailscale")["spec"]["controllerName"].take()
    };
    assert_eq!(controller(), "example.com/envoy");
    w.delete_and_wait("GatewayClass", "tailscale");
    assert_eq!([controller(), controller()], ["tailkeeper.dev/gateway"; 2]);
}
