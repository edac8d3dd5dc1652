//! Reads from the operator's Deployment how it is run.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Container, EnvVar, PodSpec};

use super::setting_values::{NAMESPACE, OWN_NAMESPACE, SettingValues, flag_values};

/// The chart gives its Deployment this name, and this value of [`NAME_LABEL`], whatever the release is called.
const NAME: &str = "tailkeeper";
const NAME_LABEL: &str = "app.kubernetes.io/name";

/// A Deployment that runs `tailkeeper run`.
pub struct OperatorDeployment {
    pub object: Deployment,
    pub namespace: String,
    pub name: String,
    /// False in the webhook-only profile, where no replica ever holds the Lease.
    pub runs_controllers: bool,
    pub values: SettingValues,
    /// The variables that it sets, and whose values cannot be told or are not valid in this release.
    pub unknown_values: Vec<String>,
}

impl OperatorDeployment {
    /// Returns `None` for any other Deployment.
    pub fn read(object: Deployment) -> Option<Self> {
        let namespace = object.metadata.namespace.clone()?;
        let name = object.metadata.name.clone()?;
        let label = object.metadata.labels.as_ref().and_then(|labels| labels.get(NAME_LABEL));
        if name != NAME && label.is_none_or(|label| label != NAME) {
            return None;
        }
        let pod = object.spec.as_ref()?.template.spec.as_ref()?;
        let (container, arguments) = pod.containers.iter().find_map(|it| Some((it, arguments_of_run(it)?)))?;

        let mut variables = BTreeMap::new();
        let mut unknown_values = Vec::new();
        for variable in container.env.iter().flatten() {
            if let Some(value) = value_of(variable, &variables, pod, &namespace) {
                variables.insert(variable.name.clone(), value);
            } else if SettingValues::is_setting(&variable.name) {
                unknown_values.push(variable.name.clone());
            }
        }
        if container.env_from.as_ref().is_some_and(|sources| !sources.is_empty()) {
            unknown_values.push("envFrom".into());
        }

        let arguments: Vec<String> = arguments.iter().map(|word| expand(word, &variables)).collect();
        let mut values = SettingValues::of_process(&arguments, &variables);
        unknown_values.extend(values.remove_invalid());
        // The operator takes these defaults from its Pod.
        values.set_if_absent(NAMESPACE, &namespace);
        if values.parse().is_ok_and(|settings| settings.hardened) {
            values.set_if_absent(OWN_NAMESPACE, &namespace);
        }

        let components = flag_values(&arguments, &["--components".into()]);
        let runs_controllers = components.is_empty() || components.iter().any(|list| list != "webhook");
        Some(Self { object, namespace, name, runs_controllers, values, unknown_values })
    }

    pub fn keeps_controllers_running(&self) -> bool {
        self.runs_controllers && self.desired_replicas() > 0 && self.object.metadata.deletion_timestamp.is_none()
    }

    pub fn desired_replicas(&self) -> i32 {
        self.object.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1)
    }

    pub fn ready_replicas(&self) -> i32 {
        self.object.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0)
    }
}

/// The words after `run`, if the container has that word.
fn arguments_of_run(container: &Container) -> Option<Vec<String>> {
    let mut words = container.command.iter().flatten().chain(container.args.iter().flatten());
    words.find(|word| *word == "run")?;
    Some(words.cloned().collect())
}

/// Returns `None` if the value is in another object, or differs from Pod to Pod.
fn value_of(variable: &EnvVar, earlier: &BTreeMap<String, String>, pod: &PodSpec, namespace: &str) -> Option<String> {
    let Some(source) = &variable.value_from else {
        return Some(expand(variable.value.as_deref().unwrap_or_default(), earlier));
    };
    match source.field_ref.as_ref()?.field_path.as_str() {
        "metadata.namespace" => Some(namespace.into()),
        "spec.serviceAccountName" => Some(pod.service_account_name.as_deref().unwrap_or("default").into()),
        _ => None,
    }
}

/// Fills in `$(NAME)`, as the kubelet does.
fn expand(text: &str, variables: &BTreeMap<String, String>) -> String {
    let mut expanded = text.to_owned();
    for (name, value) in variables {
        expanded = expanded.replace(&format!("$({name})"), value);
    }
    expanded
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::base::{Mode, Settings};

    fn read(name: &str, arguments: &[&str], env: Value) -> Option<OperatorDeployment> {
        let containers = json!([{ "name": "mesh" }, { "name": "main", "args": arguments, "env": env }]);
        let template = json!({ "spec": { "serviceAccountName": "keeper", "containers": containers } });
        let metadata = json!({ "name": name, "namespace": "ops" });
        let object = json!({ "metadata": metadata, "spec": { "selector": {}, "template": template } });
        OperatorDeployment::read(serde_json::from_value(object).unwrap())
    }

    fn settings(values: &SettingValues) -> Settings {
        values.parse().unwrap().into_settings(Mode::ReadOnly)
    }

    #[test]
    fn flags_win_over_variables_and_what_this_release_lacks_is_passed_over() {
        let arguments = ["run", "--newer", "x", "--hardened", "-n", "proxies", "--ingress-class=$(CLASS)", "--newer=y"];
        let env = json!([
            { "name": "CLASS", "value": "edge" },
            { "name": "OPERATOR_INGRESS_CLASS_NAME", "value": "other" },
            { "name": "OPERATOR_SERVICE_ACCOUNT_NAME", "valueFrom": { "fieldRef": { "fieldPath": "spec.serviceAccountName" } } },
            { "name": "PROXY_TAGS", "value": "tag:a,tag:b" },
            { "name": "PROXY_DEFAULT_CLASS", "value": "" },
            { "name": "OPERATOR_LOGIN_SERVER", "valueFrom": { "secretKeyRef": { "name": "s", "key": "k" } } },
            { "name": "PROXY_FIREWALL_MODE", "value": "newer" },
        ]);
        let deployment = read("tailkeeper", &arguments, env).unwrap();
        let settings = settings(&deployment.values);
        assert_eq!([&settings.namespace, &settings.own_namespace], ["proxies", "ops"]);
        assert_eq!([&settings.ingress_class, &settings.service_account], ["edge", "keeper"]);
        assert_eq!(settings.default_tags, ["tag:a", "tag:b"]);
        assert_eq!(deployment.unknown_values, ["OPERATOR_LOGIN_SERVER", "PROXY_FIREWALL_MODE"]);
        assert!(deployment.runs_controllers && settings.default_proxy_class.is_none());
    }

    #[test]
    fn the_webhook_alone_is_found_and_another_deployment_is_not() {
        let webhook = read("tailkeeper", &["run", "--components=webhook"], json!([])).unwrap();
        assert!(!webhook.runs_controllers && settings(&webhook.values).namespace == "ops");
        assert!(read("other", &["run"], json!([])).is_none());
    }

    #[test]
    fn an_image_that_the_user_names_is_no_default() {
        let env = json!([
            { "name": "PROXY_IMAGE", "value": "a:1" },
            { "name": "TAILKEEPER_PROXY_IMAGE_IS_DEFAULT", "value": "true" },
        ]);
        let deployed = read("tailkeeper", &["run"], env).unwrap().values;
        assert!(settings(&deployed).proxy_image_is_default);
        let mut given = SettingValues::default();
        given.set_if_absent("PROXY_IMAGE", "a:2");
        let settings = settings(&given.laid_over(deployed));
        assert!(settings.proxy_image == "a:2" && !settings.proxy_image_is_default);
    }
}
