//! A hanging tailnet and broken objects hold up nothing else.

use std::time::Duration;

use serde_json::{Value, json};
use tailkeeper_sandbox::{Fault, NAMESPACE, Tailnet, TailnetState};

use super::rig::Rig;
use super::scenarios::{PARTNER_LOGIN, custom};

/// Over three times what the operator works on at once, so that waiting behind them would outlast the test's patience.
const HANGING: usize = 50;

/// Takes the cast through its life beside objects that make no progress. They are left in the cluster.
pub fn obstruct(rig: &mut Rig) {
    let w = &rig.w;
    let apply = |name: &str, mut object: Value| {
        object["metadata"]["name"] = name.into();
        w.apply_json(&object);
    };
    let (hung, TailnetState { client_id, client_secret, .. }) =
        (Tailnet::start("hung.ts.net").unwrap(), rig.partner.state());
    hung.edit(|state| (state.client_id, state.client_secret) = (client_id, client_secret));
    apply("hung", custom("Tailnet", json!({ "loginUrl": hung.url(), "credentials": { "secretName": PARTNER_LOGIN } })));
    w.wait_condition("Tailnet", "hung", "Ready", "True");
    let hang = hung.traffic().inject(|_| Some(Fault::Delay(Duration::from_secs(3600))));
    for index in 0..HANGING {
        apply(&format!("hung-{index}"), custom("Connector", json!({ "exitNode": true, "tailnet": "hung" })));
    }
    w.must("wait for calls to hang", hang.wait_for_hits(16));

    let _refusals = w.traffic().inject(|call| (call.name == "refused").then_some(Fault::Status(500)));
    let squatter = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "namespace": NAMESPACE } });
    apply("name-taken-0", squatter);
    for (name, class) in [("refused", ""), ("name-taken", ""), ("no-class", "absent")] {
        apply(name, custom("ProxyGroup", json!({ "type": "ingress", "proxyClass": class })));
    }
    w.wait_reason("ProxyGroup", "name-taken", "Ready", "NameTaken");
    rig.run("beside a hanging tailnet and broken objects", &rig.names(), |_, _| ());
    assert!(hung.state().keys.is_empty(), "the tailnet was to hang throughout");
}
