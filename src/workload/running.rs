//! Compares the Pod template that runs in the cluster with a generated one, and takes over all or part of it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tailkeeper_engine::{Object, changed_fields};

use super::config_volumes;
use super::pod::{main_container, main_image};
use crate::base::FIELDS;
use crate::records::template::Inherited;

/// The variables that say where a standalone proxy sends its traffic.
const TARGET_VARIABLES: [&str; 4] =
    ["TS_DEST_IP", "TS_EXPERIMENTAL_DEST_DNS_NAME", "TS_TAILNET_TARGET_IP", "TS_TAILNET_TARGET_FQDN"];
const MAIN_IMAGE: &str = "/spec/containers/0/image";
const INIT_IMAGE: &str = "/spec/initContainers/0/image";

/// A workload as stored, with any edit of its inherited template undone.
pub struct RunningWorkload {
    json: Value,
}

impl RunningWorkload {
    pub fn new(live: &Object, inherited: Option<&Inherited>) -> Self {
        let mut json = live.json();
        if let Some(inherited) = inherited {
            json["spec"]["template"] = inherited.template.clone();
        }
        Self { json }
    }

    fn template(&self) -> &Value {
        &self.json["spec"]["template"]
    }

    pub fn image(&self) -> &str {
        main_image(self.template())
    }

    /// Whether the running template still suits its parent, which may have been edited while no operator ran.
    pub fn can_serve(&self, generated: &Value, wanted_replicas: &Value) -> bool {
        let running_targets = forwarding_targets(self.template());
        if !running_targets.is_empty() && running_targets != forwarding_targets(generated) {
            return false;
        }
        // A template that mounts a Secret for each replica cannot be scaled as it is. A group's is resized.
        let is_scaled = self.json["spec"]["replicas"] != *wanted_replicas;
        !is_scaled
            || config_volumes::is_of_group(generated)
            || mounted_secrets(self.template()) == mounted_secrets(generated)
    }

    /// The running template, to go on running in place of the generated one. `None` if they do not differ.
    ///
    /// A group's template gets the config volumes of the generated one, so that scaling replaces nothing else.
    pub fn inherit_template(&self, generated: &Value) -> Option<Inherited> {
        let mut workload = self.json.clone();
        if config_volumes::is_of_group(generated) {
            config_volumes::resize(&mut workload["spec"]["template"], generated);
        }
        let workload_patch = FIELDS.patch(&json!({ "spec": { "template": generated } }), &workload)?;
        let patch = workload_patch["spec"].get("template")?;

        let mut template = workload["spec"]["template"].take();
        let differences = changed_fields(patch, &template);
        // Labels and annotations that others add, as `kubectl rollout restart` does, stay theirs to change.
        for map in ["labels", "annotations"] {
            let is_in = |template: &Value, key: &str| template["metadata"][map].get(key).is_some();
            if let Some(Value::Object(entries)) = template.pointer_mut(&format!("/metadata/{map}")) {
                entries.retain(|key, _| is_in(generated, key) || is_in(patch, key));
            }
        }
        Some(Inherited { template, differences })
    }

    /// The generated template, with the running images in place of the generated proxy image.
    pub fn inherit_image(&self, generated: &Value) -> Inherited {
        let generated_image = main_image(generated);
        let mut template = generated.clone();
        replace_image(&mut template, MAIN_IMAGE, generated_image, &json!(self.image()));
        if let Some(init_image) = self.template().pointer(INIT_IMAGE) {
            replace_image(&mut template, INIT_IMAGE, generated_image, init_image);
        }

        let differences = changed_fields(generated, &template);
        Inherited { template, differences }
    }
}

/// Sets the image at `pointer` to `new`, if it is `old` now.
fn replace_image(template: &mut Value, pointer: &str, old: &str, new: &Value) {
    if let Some(image) = template.pointer_mut(pointer)
        && *image == old
    {
        image.clone_from(new);
    }
}

/// The values of those [`TARGET_VARIABLES`] that a template sets, without a DNS name's trailing dot.
fn forwarding_targets(template: &Value) -> BTreeMap<&str, &str> {
    let mut targets = BTreeMap::new();
    for variable in as_list(&main_container(template)["env"]) {
        if let Some(name) = variable["name"].as_str()
            && let Some(value) = variable["value"].as_str()
            && TARGET_VARIABLES.contains(&name)
        {
            targets.insert(name, value.trim_end_matches('.'));
        }
    }
    targets
}

fn mounted_secrets(template: &Value) -> BTreeSet<&str> {
    let volumes = as_list(&template["spec"]["volumes"]);
    volumes.iter().filter_map(|volume| volume["secret"]["secretName"].as_str()).collect()
}

/// The items of a JSON array. Any other value has none.
fn as_list(value: &Value) -> &[Value] {
    value.as_array().map(Vec::as_slice).unwrap_or_default()
}
