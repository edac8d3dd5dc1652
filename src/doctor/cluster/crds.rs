//! Whether the cluster's CRDs have all that this binary's have. The API server silently drops a field that they lack.

use futures::future::try_join_all;
use serde_json::{Value, json};
use tailkeeper_engine::{Kind, Name};

use super::api::{Api, items, text};
use crate::doctor::deadline::CallError;
use crate::doctor::operator::Operator;
use crate::doctor::report::{Outcome, counted, name_some};

pub async fn check(api: Api<'_>, operator: &Operator) -> Result<Outcome, CallError> {
    let mut shipped = tailkeeper_api::own_crds();
    // Beside the official operator, the CRDs of tailscale.com are that operator's.
    if operator.runs_controllers {
        shipped.extend(tailkeeper_api::crds());
    }

    let find_fault = async |shipped: Value| {
        let name = text(&shipped["metadata"]["name"]);
        let fault = match api.get(&Kind::CRD.path(&Name::global(name))).await? {
            Some(live) => fault_of(&live, &shipped),
            None => Some("is missing".into()),
        };
        Ok::<_, CallError>(fault.map(|fault| format!("{name} {fault}")))
    };
    let faults = try_join_all(shipped.iter().map(|crd| find_fault(json!(crd)))).await?;
    let faults: Vec<String> = faults.into_iter().flatten().collect();
    if faults.is_empty() {
        return Ok(Outcome::passed(format_args!("found {} with every field", counted(shipped.len(), "CRD"))));
    }
    Ok(Outcome::failed(
        name_some(&faults, "; "),
        "upgrade the chart with its CRDs, or apply those in deploy/chart/files of this release",
    ))
}

fn fault_of(live: &Value, shipped: &Value) -> Option<String> {
    if !live["metadata"]["deletionTimestamp"].is_null() {
        return Some("is being deleted".into());
    }
    let is_established = |condition: &Value| condition["type"] == "Established" && condition["status"] == "True";
    if !items(&live["status"]["conditions"]).iter().any(is_established) {
        return Some("is not established".into());
    }

    let mut lacking = Vec::new();
    for wanted in items(&shipped["spec"]["versions"]) {
        let is_wanted = |version: &&Value| version["name"] == wanted["name"] && version["served"] == true;
        let Some(served) = items(&live["spec"]["versions"]).iter().find(is_wanted) else {
            return Some(format!("does not serve {}", text(&wanted["name"])));
        };
        if wanted["subresources"]["status"].is_object() && !served["subresources"]["status"].is_object() {
            lacking.push("the status subresource".into());
        }
        find_lacking("", &served["schema"]["openAPIV3Schema"], &wanted["schema"]["openAPIV3Schema"], &mut lacking);
    }
    if lacking.is_empty() { None } else { Some(format!("is older, and lacks {}", name_some(&lacking, ", "))) }
}

/// Adds the fields and values that the `wanted` schema takes at this path, and the `live` one does not.
fn find_lacking(path: &str, live: &Value, wanted: &Value, lacking: &mut Vec<String>) {
    if live["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    if let Some(allowed) = live["enum"].as_array() {
        for value in items(&wanted["enum"]).iter().filter(|value| !allowed.contains(value)) {
            lacking.push(format!("{path}: {value}"));
        }
    }
    for (name, field) in wanted["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        match live["properties"].get(name) {
            Some(live_field) => find_lacking(&path, live_field, field, lacking),
            None => lacking.push(path),
        }
    }
    for nested in ["items", "additionalProperties"] {
        if wanted[nested].is_object() {
            find_lacking(path, &live[nested], &wanted[nested], lacking);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crd_may_have_more_than_ours_but_not_less() {
        let shipped = tailkeeper_api::crds().into_iter().find(|crd| crd.spec.names.kind == "ProxyGroup");
        let shipped = json!(shipped);
        let fault_with = |edit: fn(&mut Value)| {
            let mut live = shipped.clone();
            live["status"] = json!({ "conditions": [{ "type": "Established", "status": "True" }] });
            edit(&mut live["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]);
            fault_of(&live, &shipped)
        };
        assert_eq!(fault_with(|spec| spec["newer"] = json!({ "type": "string" })), None);
        let without_field = fault_with(|spec| _ = spec.as_object_mut().unwrap().remove("tailnet"));
        assert_eq!(without_field.unwrap(), "is older, and lacks spec.tailnet");
        let without_value = fault_with(|spec| spec["type"]["enum"] = json!(["egress", "ingress"]));
        assert_eq!(without_value.unwrap(), "is older, and lacks spec.type: \"kube-apiserver\"");
    }
}
