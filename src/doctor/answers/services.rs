//! What the operator assumes of Tailscale Services.

use std::collections::BTreeSet;

use serde_json::Value;
use tailkeeper_tailscale::api::{RawAnswer, Scope, Scopes};

use super::comparison::Presence::{Expected, Optional, Required};
use super::comparison::{Comparison, Field, LIST, MAP, TEXT};
use super::{Inspector, SERVICES, TailnetLists, items, own_devices};
use crate::doctor::deadline::CallError;
use crate::doctor::report::{Outcome, counted};

const LIST_CALL: &str = "GET vip-services";
const GET_CALL: &str = "GET vip-services/NAME";
const HOSTS_CALL: &str = "GET services/NAME/devices";
const OWNERS: &str = "tailscale.com/owner-references";
/// How many Services are asked for their hosts, since the first may have none.
const MAX_ASKED_FOR_HOSTS: usize = 3;

const FIELDS: [Field; 6] = [
    Field::new("name", TEXT, Required),
    Field::new("addrs", LIST, Expected),
    Field::new("ports", LIST, Optional),
    Field::new("tags", LIST, Optional),
    Field::new("comment", TEXT, Optional),
    Field::new("annotations", MAP, Optional),
];
const HOST_FIELDS: [Field; 3] = [
    Field::new("stableNodeID", TEXT, Optional),
    Field::new("nodeId", TEXT, Optional),
    Field::new("approvalLevel", TEXT, Expected),
];

fn no_list(list: &RawAnswer) -> Outcome {
    Outcome::not_possible(format_args!(
        "the credentials lack the scope services, or the control server has no Services (HTTP {})",
        list.status
    ))
}

fn services(list: &RawAnswer) -> Vec<&Value> {
    items(&list.body["vipServices"]).iter().collect()
}

pub fn compare_list(list: &RawAnswer, scopes: Option<&Scopes>) -> Outcome {
    let mut comparison = Comparison::default();
    let has_scope = scopes.map(|scopes| scopes.can_read(Scope::Services));
    let found = format!("HTTP {}", list.status);
    if has_scope == Some(true) && list.status != 200 {
        comparison.differs(LIST_CALL, "HTTP 200 with the scope services", &found);
    }
    if has_scope == Some(false) && !matches!(list.status, 403 | 404) {
        comparison.differs(LIST_CALL, "HTTP 404 or 403 without the scope services", &found);
    }
    if list.status != 200 {
        return comparison.attach_to(no_list(list));
    }

    let services = services(list);
    comparison.compare_fields(LIST_CALL, &[&list.body], &[Field::new("vipServices", LIST, Optional)]);
    if !list.body.as_object().is_some_and(|body| body.is_empty() || body.contains_key("vipServices")) {
        comparison.differs(LIST_CALL, "vipServices as a list", "no such field");
        comparison.breaks("the operator cannot list Tailscale Services");
    }
    comparison.compare_fields(LIST_CALL, &services, &FIELDS);
    comparison.finish(format_args!("the list of {} is as assumed", counted(services.len(), "Service")))
}

/// Asks for a Service that does not exist, and for one that is named like a machine.
pub async fn compare_names(inspector: Inspector<'_>, lists: &TailnetLists<'_>) -> Result<Outcome, CallError> {
    let (list, devices) = tokio::try_join!(lists.services(), lists.devices())?;
    if list.status != 200 {
        return Ok(no_list(list));
    }
    let get = async |label: &str| inspector.get(&[SERVICES, &[&format!("svc:{label}")]].concat(), &[]).await;

    let unused = get(&format!("tailkeeper-doctor-{:08x}", fastrand::u32(..))).await?;
    let mut of_machine = None;
    let mut labels = own_devices(devices).into_iter().filter_map(|device| device["name"].as_str()?.split('.').next());
    if let Some(label) = labels.find(|label| !label.is_empty()) {
        of_machine = Some(get(label).await?);
    }
    Ok(judge_names(&unused, of_machine.as_ref()))
}

pub fn judge_names(unused: &RawAnswer, of_machine: Option<&RawAnswer>) -> Outcome {
    let mut comparison = Comparison::default();
    if unused.status != 404 {
        comparison.differs(GET_CALL, "HTTP 404 for an unused name", format_args!("HTTP {}", unused.status));
        comparison.breaks("the operator cannot tell that a name is free, so it creates no Tailscale Service");
    }
    let Some(of_machine) = of_machine else {
        return comparison.finish("an unused name gets 404; there is no machine whose name could be tried");
    };

    let status = of_machine.status;
    let says_so = of_machine.body["message"].as_str().is_some_and(|message| message.contains("not a service"));
    let is_as_assumed = status == 404 || (matches!(status, 400 | 409) && says_so);
    if !is_as_assumed {
        let assumed = "HTTP 404, or 400 or 409 with \"not a service\", for a machine's name";
        let words = if says_so { "with" } else { "without" };
        comparison.differs(GET_CALL, assumed, format_args!("HTTP {status} {words} those words"));
        comparison.breaks("the operator cannot tell that a machine has a name, so nothing can move to a ProxyGroup");
    }
    comparison.finish(format_args!("an unused name gets 404, and a machine's name {status}"))
}

/// An operator writes `tcp:PORT` or `do-not-validate`, so any other form is the server's doing.
pub fn compare_ports(list: &RawAnswer) -> Outcome {
    if list.status != 200 {
        return no_list(list);
    }
    let mut written = services(list);
    written.retain(|service| service["annotations"][OWNERS].is_string());
    if written.is_empty() {
        return Outcome::not_possible("no Tailscale Service has an operator's annotation yet");
    }

    let mut other_forms = BTreeSet::new();
    for service in &written {
        let ports = items(&service["ports"]);
        if ports.is_empty() {
            other_forms.insert("no ports");
        }
        for port in ports {
            if let Some(form) = other_form(port.as_str().unwrap_or_default()) {
                other_forms.insert(form);
            }
        }
    }
    let mut comparison = Comparison::default();
    for form in other_forms {
        comparison.differs(LIST_CALL, "ports as written, tcp:PORT or do-not-validate", form);
    }
    comparison.finish(format_args!("the ports of {} are in the form written", counted(written.len(), "Service")))
}

/// Describes a port that is in no form that an operator writes.
fn other_form(port: &str) -> Option<&'static str> {
    match port.strip_prefix("tcp:") {
        Some(number) if number.parse::<u16>().is_ok() => None,
        Some(range) if range.contains('-') => Some("a range"),
        None if port == "do-not-validate" => None,
        None if port.parse::<u16>().is_ok() => Some("a bare number"),
        _ => Some("another form"),
    }
}

pub async fn compare_hosts(inspector: Inspector<'_>, lists: &TailnetLists<'_>) -> Result<Outcome, CallError> {
    let (list, devices) = tokio::try_join!(lists.services(), lists.devices())?;
    if list.status != 200 {
        return Ok(no_list(list));
    }
    if devices.status != 200 {
        return Ok(Outcome::not_possible("needs the scope devices:core"));
    }
    let names = services(list).into_iter().filter_map(|service| service["name"].as_str());
    for name in names.take(MAX_ASKED_FOR_HOSTS) {
        let answer = inspector.get(&["tailnet", "-", "services", name, "devices"], &[]).await?;
        if answer.status != 200 || !items(&answer.body["hosts"]).is_empty() {
            return Ok(judge_hosts(&answer));
        }
    }
    Ok(Outcome::not_possible("no Tailscale Service with a host was found"))
}

pub fn judge_hosts(answer: &RawAnswer) -> Outcome {
    let mut comparison = Comparison::default();
    if answer.status != 200 {
        comparison.differs(HOSTS_CALL, "HTTP 200", format_args!("HTTP {}", answer.status));
    }
    let hosts: Vec<&Value> = items(&answer.body["hosts"]).iter().collect();
    comparison.compare_fields(HOSTS_CALL, &hosts, &HOST_FIELDS);

    if hosts.iter().any(|host| host["stableNodeID"].is_null() && host["nodeId"].is_null()) {
        comparison.differs(HOSTS_CALL, "stableNodeID or nodeId", "neither");
    }
    let is_known = |level: &str| level == "not-approved" || level.starts_with("approved");
    if !hosts.iter().filter_map(|host| host["approvalLevel"].as_str()).all(is_known) {
        comparison.differs(HOSTS_CALL, "approvalLevel as not-approved or approved:HOW", "another value");
    }
    let ready = hosts.iter().filter(|host| host["configured"] == "ready").count();
    if ready == 0 && hosts.iter().any(|host| !host["configured"].is_null()) {
        comparison.differs(HOSTS_CALL, "configured as ready on a host that serves", "other values only");
    }
    comparison.finish(format_args!("the fields of {} are as assumed; {ready} ready", counted(hosts.len(), "host")))
}
