//! An app connector has routes from its spec, from the tailnet's policy and from DNS. Each leads to a cluster IP here.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt, PolicyRule,
    lab::{Host, PROXY_CLASS},
};

use crate::{objects::resource, peers::wait_for_peer, trial::Trial};

const CLIENT: &str = "app-client";
const TAG: &str = "tag:app-connector";

/// A client, and three addresses of the backend that only Pods reach.
struct App<'a> {
    t: &'a Trial<'a>,
    client: Host,
    in_spec: String,
    in_policy: String,
    in_dns: String,
}

pub fn learns_and_keeps_routes(t: &Trial) -> Result<()> {
    let in_dns = t.backend()?["spec"]["clusterIP"].text().to_owned();
    let (in_spec, in_policy) = (further_address(t, "spec")?, further_address(t, "policy")?);
    let app = App { t, client: t.join(CLIENT)?, in_spec, in_policy, in_dns };
    app.client.accept_routes_and_dns()?;
    let domain = format!("{}.default.svc.cluster.local", t.name);
    app.add_to_policy(&domain)?;
    let url = format!("http://{domain}./");
    app.client.ask(&url)?.failures(3)?;

    let routes = json!({"routes": [route(&app.in_spec)]});
    let spec = json!({"hostname": t.name, "tags": [TAG], "proxyClass": PROXY_CLASS, "appConnector": routes});
    t.apply(&resource("Connector", t.name, spec))?;
    t.wait_true("Connector", t.name, "ConnectorReady")?;
    app.reaches_only(&[&app.in_spec, &app.in_policy]).context("before any query")?;

    app.client.ask(&url)?.answer(t.name)?;
    let all = [app.in_spec.as_str(), &app.in_policy, &app.in_dns];
    app.reaches_only(&all).context("after a query")?;

    // No query follows, so a route that the proxy forgets is not learnt again.
    app.restart_proxy()?;
    app.reaches_only(&all).context("after a restart")?;

    t.cluster.patch("Connector", t.name, &json!({"spec": {"appConnector": {"routes": null}}}))?;
    app.reaches_only(&[&app.in_policy, &app.in_dns]).context("after the spec gave up its route")?;
    let has_no_list = |secret: &Value| secret.data_json("cap-107.hujson")["AdvertiseRoutes"].is_null();
    t.wait("Secret", app.proxy()?.name(), has_no_list)?;
    app.restart_proxy()?;
    app.reaches_only(&[&app.in_policy, &app.in_dns]).context("after a restart with no route in the spec")
}

impl App<'_> {
    fn add_to_policy(&self, domain: &str) -> Result<()> {
        let app = json!({"name": "app", "connectors": [TAG], "domains": [domain], "routes": [route(&self.in_policy)]});
        let attribute = |name, values| PolicyRule::Attribute { to: TAG.into(), name, values };
        self.t.add_to_policy(attribute("tailscale.com/app-connectors", vec![app]))?;
        // With this, a proxy remembers across restarts which routes it has advertised, and does not do so again.
        self.t.add_to_policy(attribute("store-appc-routes", Vec::new()))?;
        self.t.add_to_policy(PolicyRule::AppDomain { from: CLIENT.into(), to: TAG.into(), domain: domain.into() })
    }

    /// Checks that the connector has routes to these addresses and no others, and that only these answer.
    fn reaches_only(&self, addresses: &[&str]) -> Result<()> {
        let wanted: Vec<Value> = addresses.iter().map(|address| route(address).into()).collect();
        wait_for_peer(&self.client, self.t.name, &format!("route exactly {addresses:?}"), |peer| {
            let routes = peer["PrimaryRoutes"].items();
            routes.len() == wanted.len() && wanted.iter().all(|route| routes.contains(route))
        })?;
        for address in [&self.in_spec, &self.in_policy, &self.in_dns] {
            let mut requests = self.client.ask(&format!("http://{address}/"))?;
            if addresses.contains(&address.as_str()) {
                requests.answers(self.t.name, 5)?;
            } else {
                requests.refused_with("network is unreachable")?;
            }
        }
        Ok(())
    }

    fn proxy(&self) -> Result<Value> {
        let pods = self.t.cluster.list("Pod", &format!("tailscale.com/parent-resource={}", self.t.name))?;
        pods.into_iter().next().context("the Connector has no Pod")
    }

    /// Deletes the Pod, and waits until the next one has logged in.
    fn restart_proxy(&self) -> Result<()> {
        let old = self.proxy()?;
        self.t.cluster.delete("Pod", old.name())?;
        let new = self.t.wait("Pod", old.name(), |pod| pod.uid() != old.uid())?;
        self.t.wait("Secret", old.name(), |secret| secret.data("pod_uid").as_deref() == Some(new.uid()))?;
        Ok(())
    }
}

/// Gives the backend one more cluster IP.
fn further_address(t: &Trial, suffix: &str) -> Result<String> {
    let service = t.apply(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": format!("{}-{suffix}", t.name)},
        "spec": {"selector": {"app": t.name}, "ports": [{"port": 80}]},
    }))?;
    Ok(service["spec"]["clusterIP"].text().to_owned())
}

fn route(address: &str) -> String {
    format!("{address}/32")
}
