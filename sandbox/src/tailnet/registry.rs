//! What the lab's control server asks of the tailnet on behalf of real nodes. Its client is `lab/control/registry.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::{convert::Infallible, net::SocketAddr, sync::Arc};

use futures::{FutureExt, stream};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Device, Tailnet, TailnetState, services::declared_ports};
use crate::{
    runtime::Spawner,
    server::{Request, Response, respond, respond_json, serve},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    auth_key: String,
    hostname: String,
    machine_key: String,
}

#[derive(Deserialize)]
struct Report {
    id: String,
    hostname: String,
    online: bool,
    #[serde(default)]
    routes: Vec<String>,
    #[serde(default)]
    services: Vec<String>,
    #[serde(default, rename = "servicePorts")]
    service_ports: BTreeMap<String, BTreeSet<u16>>,
}

impl Tailnet {
    pub(crate) fn serve_registry(&self, tasks: &Spawner) -> std::io::Result<SocketAddr> {
        let tailnet = self.clone();
        let handler = move |request| {
            let answer = tailnet.answer(&request).unwrap_or_else(|error| respond(400, error.to_string()));
            std::future::ready(Some(answer)).boxed()
        };
        serve(tasks, None, Arc::new(handler))
    }

    fn answer(&self, request: &Request) -> serde_json::Result<Response> {
        Ok(match request.uri().path() {
            "/state" => respond_json(200, &self.read(snapshot)),
            "/changes" => {
                let mut changes = self.0.state.subscribe();
                changes.mark_changed();
                let lines = stream::unfold(changes, async |mut changes| {
                    changes.changed().await.ok()?;
                    Some((Ok::<_, Infallible>("\n"), changes))
                });
                respond(200, reqwest::Body::wrap_stream(lines))
            }
            "/login" => {
                let login = serde_json::from_slice(request.body())?;
                match self.edit(|state| log_in(state, login)) {
                    Some(id) => respond_json(200, &id.into()),
                    None => respond(401, "invalid key"),
                }
            }
            "/report" => {
                let report = serde_json::from_slice(request.body())?;
                self.edit(|state| record(state, report));
                respond_json(200, &Value::Null)
            }
            _ => respond(404, "not found"),
        })
    }
}

fn snapshot(state: &TailnetState) -> Value {
    let device = |it: &Device| json!({"name": it.name, "addresses": it.addresses, "tags": it.tags, "expired": it.expired, "authorized": it.authorized});
    let devices: Map<_, _> = state.devices.iter().map(|(id, it)| (id.clone(), device(it))).collect();
    let services: Map<_, _> = state.services.iter().map(|(name, it)| (name.clone(), it["addrs"].clone())).collect();
    let ports: Map<_, _> = state.services.iter().map(|(name, it)| (name.clone(), json!(declared_ports(it)))).collect();
    json!({
        "suffix": state.suffix, "https": state.https, "devices": devices, "services": services, "declaredPorts": ports,
        "unapproved": state.unapproved, "policy": state.policy,
    })
}

fn log_in(state: &mut TailnetState, login: Login) -> Option<String> {
    let id = state.log_in(&login.auth_key, &login.hostname)?.id;
    state.devices.get_mut(&id)?.machine_key = login.machine_key;
    Some(id)
}

fn record(state: &mut TailnetState, report: Report) {
    state.rename(&report.id, &report.hostname);
    if let Some(device) = state.devices.get_mut(&report.id) {
        device.online = report.online;
        device.advertised_routes = report.routes;
        device.advertised_services = report.services;
        device.service_ports = report.service_ports;
    }
}
