//! Compares the API's answers with what the operator assumes of them. Every call here only reads.

mod comparison;
mod devices;
mod services;
#[cfg(test)]
mod tests;

use serde_json::Value;
use tailkeeper_tailscale::api::{Client, RawAnswer, Scopes};
use tokio::sync::OnceCell;

use super::deadline::{CallError, Deadline};
use super::report::{Check, Outcome};
use super::tags::Listed;
use comparison::Comparison;

/// In the order in which they are shown.
pub const IDS: [&str; 9] = [
    "api-devices",
    "api-device-lookup",
    "api-routes",
    "api-headers",
    "api-services",
    "api-service-names",
    "api-service-ports",
    "api-service-hosts",
    KEYS_ID,
];
const KEYS_ID: &str = "api-keys";

const DEVICES: &[&str] = &["tailnet", "-", "devices"];
const SERVICES: &[&str] = &["tailnet", "-", "vip-services"];

/// Reads from a tailnet within the deadline.
#[derive(Clone, Copy)]
pub struct Inspector<'a> {
    pub client: &'a Client,
    pub deadline: &'a Deadline,
}

impl Inspector<'_> {
    pub async fn get(self, path: &[&str], query: &[(&str, &str)]) -> Result<RawAnswer, CallError> {
        self.deadline.call(self.client.inspect(path, query)).await
    }
}

/// The two lists that many checks read. Each is fetched once.
pub struct TailnetLists<'a> {
    inspector: Inspector<'a>,
    devices: OnceCell<Result<RawAnswer, CallError>>,
    services: OnceCell<Result<RawAnswer, CallError>>,
}

impl<'a> TailnetLists<'a> {
    pub fn new(inspector: Inspector<'a>) -> Self {
        Self { inspector, devices: OnceCell::new(), services: OnceCell::new() }
    }

    pub async fn devices(&self) -> Result<&RawAnswer, CallError> {
        let Inspector { client, deadline } = self.inspector;
        // It has no pages, and is slow on a large tailnet.
        let fetch = async || match deadline.wait_long(client.inspect(DEVICES, &[("fields", "all")])).await {
            Some(answer) => Ok(answer?),
            None => Err(CallError::TimedOut),
        };
        self.devices.get_or_init(fetch).await.as_ref().map_err(Clone::clone)
    }

    pub async fn services(&self) -> Result<&RawAnswer, CallError> {
        self.services.get_or_init(|| self.inspector.get(SERVICES, &[])).await.as_ref().map_err(Clone::clone)
    }
}

/// The devices in a list, but for those shared from another tailnet, which lack many fields.
fn own_devices(list: &RawAnswer) -> Vec<&Value> {
    items(&list.body["devices"]).iter().filter(|device| device["isExternal"] != true).collect()
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// All comparisons but that of keys.
pub async fn compare(inspector: Inspector<'_>, lists: &TailnetLists<'_>, scopes: Option<&Scopes>) -> Vec<Check> {
    let (fields, lookup, routes, headers, list, names, ports, hosts) = tokio::join!(
        async { Ok(devices::compare_fields(lists.devices().await?)) },
        devices::compare_lookups(inspector, lists),
        async { Ok(devices::compare_routes(lists.devices().await?)) },
        devices::compare_headers(inspector, lists),
        async { Ok(services::compare_list(lists.services().await?, scopes)) },
        services::compare_names(inspector, lists),
        async { Ok(services::compare_ports(lists.services().await?)) },
        services::compare_hosts(inspector, lists),
    );
    let outcomes: [Result<Outcome, CallError>; 8] = [fields, lookup, routes, headers, list, names, ports, hosts];
    IDS.into_iter().zip(outcomes).map(|(id, outcome)| Check::new(id, outcome)).collect()
}

/// The operator finds the keys that it has lost by their descriptions.
pub fn compare_keys(listed: Option<Result<Listed, CallError>>) -> Check {
    const CALL: &str = "GET keys?all=true";
    let mut comparison = Comparison::default();
    match listed {
        None => return Check::new(KEYS_ID, Outcome::not_possible("needs a trial key")),
        Some(Err(error)) => return Check::new(KEYS_ID, error),
        Some(Ok(Listed::WithDescription)) => {}
        Some(Ok(Listed::WithoutDescription)) => comparison.differs(CALL, "a key's description", "another, or none"),
        Some(Ok(Listed::Missing)) => comparison.differs(CALL, "a key that was just made", "no such key"),
    }
    Check::new(KEYS_ID, comparison.finish("a new key is listed with its description"))
}
