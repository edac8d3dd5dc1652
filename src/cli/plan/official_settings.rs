//! Compares the official operator's environment variables with the settings of this plan.

use tailkeeper_api::KubeApiServerMode;
use tailkeeper_engine::Kind;

use crate::base::Settings;
use crate::cache::{Index, View, official};

/// A setting of the official operator that this plan does not share, with the message that says so.
pub enum Mismatch {
    /// Something that works today would stop.
    Breaking(String),
    /// The two values merely differ.
    Different(String),
}

pub fn mismatches(view: &View) -> Vec<Mismatch> {
    let mut mismatches = Vec::new();
    for workload in view.members(&Index::OfficialOperator) {
        if workload.kind != Kind::DEPLOYMENT {
            continue;
        }
        let Some(container) = official::container(workload.kind, &workload.json().to_string()) else { continue };
        let Some(variables) = container["env"].as_array() else { continue };
        for variable in variables {
            if let Some(name) = variable["name"].as_str()
                && let Some(value) = variable["value"].as_str()
                && let Some(mismatch) = compare(view.settings, name, value)
            {
                mismatches.push(mismatch);
            }
        }
    }
    mismatches
}

fn compare(settings: &Settings, name: &str, theirs: &str) -> Option<Mismatch> {
    if theirs.is_empty() {
        return None;
    }
    let enables_api_proxy = matches!(name, "APISERVER_PROXY" | "AUTH_PROXY") && theirs != "false";
    if enables_api_proxy && settings.api_proxy.is_none() {
        return Some(Mismatch::Breaking(format!(
            "the official operator has {name}={theirs} but this plan does not, so kubectl over the tailnet would \
             stop; set it here, and apiServerProxyConfig.mode for tailkeeper"
        )));
    }

    let ours = our_value(settings, name, theirs)?;
    if theirs.trim_end_matches('/') == ours {
        return None;
    }
    Some(Mismatch::Different(format!(
        "the official operator has {name}={theirs} but this plan has {ours:?}; set it here and for tailkeeper"
    )))
}

/// Our setting for a variable, as the official operator would spell it. `None` if there is nothing to compare.
fn our_value(settings: &Settings, variable: &str, theirs: &str) -> Option<String> {
    let value = match variable {
        "APISERVER_PROXY" => match settings.api_proxy.as_ref().map(|proxy| proxy.mode) {
            Some(KubeApiServerMode::Auth) => "true".into(),
            Some(KubeApiServerMode::NoAuth) => "noauth".into(),
            None => "false".into(),
        },
        "OPERATOR_HOSTNAME" => match &settings.api_proxy {
            Some(proxy) => proxy.hostname.clone(),
            // The operator then has no device, so any name will do.
            None => theirs.into(),
        },
        "PROXY_IMAGE" => settings.proxy_image.clone(),
        "K8S_PROXY_IMAGE" => settings.k8s_proxy_image.clone(),
        "PROXY_TAGS" => settings.default_tags.join(","),
        "PROXY_FIREWALL_MODE" => settings.firewall_mode.clone().unwrap_or_default(),
        "PROXY_DEFAULT_CLASS" => settings.default_proxy_class.clone().unwrap_or_default(),
        "PROXY_PRIORITY_CLASS_NAME" => settings.priority_class.clone().unwrap_or_default(),
        "OPERATOR_LOGIN_SERVER" => settings.login_url.clone(),
        "OPERATOR_INGRESS_CLASS_NAME" => settings.ingress_class.clone(),
        "OPERATOR_DEFAULT_LOAD_BALANCER" => settings.default_load_balancer.to_string(),
        "OPERATOR_SHARED_ACME_ACCOUNT_KEY" => settings.shared_acme_account.to_string(),
        "OPERATOR_SECRET" => settings.operator_secret.clone(),
        _ => return None,
    };
    Some(value)
}
