//! The Gateway API project's conformance tests, held to the list in docs/contributing/conformance.md.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt,
    lab::{CONFORMANCE_SUITE, Image},
};

use crate::{objects::GROUP, trial::Trial};

const FEATURES: &str = "Gateway,HTTPRoute,ReferenceGrant,TCPRoute,GatewayPort8080,GatewayAddressEmpty,\
    HTTPRouteParentRefPort,HTTPRouteDestinationPortMatching,HTTPRouteNamedRouteRule,HTTPRouteBackendProtocolWebSocket,\
    HTTPRouteSchemeRedirect,HTTPRoutePortRedirect,HTTPRoutePathRedirect,HTTPRoute303RedirectStatusCode,\
    HTTPRoute307RedirectStatusCode,HTTPRoute308RedirectStatusCode";
/// In seconds. Each test that cannot pass waits for one of these.
const TIMEOUTS: &str = "GatewayMustHaveAddress:30;GatewayMustHaveCondition:30;GatewayStatusMustHaveListeners:20;\
    GatewayListenersMustHaveConditions:20;HTTPRouteMustHaveCondition:20;TCPRouteMustHaveCondition:20;\
    RouteMustHaveParents:20;MaxTimeToConsistency:15;NamespacesMustBeReady:60;DefaultTestTimeout:20";

pub fn run(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress", "replicas": 1}))?;
    let rules = json!([{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["gateways", "deployments"]}]);
    let group = t.name;
    t.apply(&t.foreign_webhook(t.name, &rules, move |request| adapt(&request["object"], group))?)?;
    // The suite applies what the webhook denies, to see it refused in status.
    t.cluster.delete("ValidatingWebhookConfiguration", "tailkeeper")?;

    let mut suite = t.laptop.command(CONFORMANCE_SUITE);
    suite.args([
        "-test.v",
        "-test.timeout=1h",
        "-test.run=^TestConformance$",
        "-gateway-class=tailscale",
        "-cleanup-base-resources=false",
    ]);
    suite.args([format!("-supported-features={FEATURES}"), format!("-timeout-config-overrides={TIMEOUTS}")]);
    let log = std::fs::File::create("logs/conformance.log")?;
    suite.env("KUBECONFIG", std::fs::canonicalize("kubeconfig")?).stdout(log.try_clone()?).stderr(log).status()?;
    t.abandon();

    let output = std::fs::read_to_string("logs/conformance.log")?;
    let [passed, failed] = ["PASS", "FAIL"].map(|verdict| {
        let start = format!("    --- {verdict}: TestConformance/");
        BTreeSet::from_iter(output.lines().filter_map(|line| line.strip_prefix(&start)?.split(' ').next()))
    });
    t.say(&format!("{} pass: {passed:?}\n{} fail: {failed:?}", passed.len(), failed.len()));
    let page = include_str!("../../docs/contributing/conformance.md");
    let listed = page.split("\nThese pass:").nth(1).and_then(|rest| rest.split("\n\n").next()).unwrap_or_default();
    let listed = BTreeSet::from_iter(listed.split('`').skip(1).step_by(2));
    let unmet = Vec::from_iter(listed.difference(&passed));
    ensure!(!listed.is_empty() && unmet.is_empty(), "the manual lists these, and they fail: {unmet:?}");
    Ok(())
}

/// The suite knows nothing of groups, and the lab can pull no image.
fn adapt(object: &Value, group: &str) -> Value {
    let set = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    match object["kind"].text() {
        _ if !object.namespace().starts_with("gateway-conformance") => json!([]),
        "Gateway" => {
            let mut annotations = object["metadata"]["annotations"].clone();
            annotations[GROUP] = group.into();
            annotations["tailscale.com/hostname"] =
                object.name()[..object.name().len().min(63)].trim_end_matches('-').into();
            json!([set("/metadata/annotations", annotations)])
        }
        _ => {
            let is_echo = object["spec"]["template"]["spec"]["containers"][0]["image"].text().contains("echo-basic");
            let image = if is_echo { Image::Echo } else { Image::Pause };
            let container = |field| format!("/spec/template/spec/containers/0/{field}");
            json!([
                set("/spec/replicas", 1.into()),
                set(&container("image"), image.reference().into()),
                set(&container("args"), json!([]))
            ])
        }
    }
}
