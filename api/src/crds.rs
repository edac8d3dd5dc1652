//! The CustomResourceDefinitions to install.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};
use kube::CustomResourceExt;

use crate::{
    Connector, DnsConfig, PeerRelay, ProxyClass, ProxyGroup, ProxyGroupPolicy, Recorder, Tailnet, TenantPolicy,
};

/// Fields that hold core Kubernetes types.
const CORE_FIELDS: [&str; 7] = [
    "affinity",
    "dnsConfig",
    "imagePullSecrets",
    "resources",
    "securityContext",
    "tolerations",
    "topologySpreadConstraints",
];

const QUANTITY: &str = r"^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$";

/// The eight definitions of `tailscale.com`, sorted by name. Install these, not `Kind::crd()`, which lacks the finishing done here.
pub fn crds() -> Vec<CustomResourceDefinition> {
    vec![
        finish(Connector::crd()),
        finish(DnsConfig::crd()),
        require_metadata(finish(PeerRelay::crd())),
        finish(ProxyClass::crd()),
        require_metadata(finish(ProxyGroupPolicy::crd())),
        finish(ProxyGroup::crd()),
        finish(Recorder::crd()),
        require_metadata(finish(Tailnet::crd())),
    ]
}

/// [`crds`] as YAML documents, each led by `---`. The text is the same on every call.
pub fn crds_yaml() -> String {
    yaml(&crds())
}

/// The definitions of `tailkeeper.dev`. They are apart, since they are installed beside the official operator's too.
pub fn own_crds() -> Vec<CustomResourceDefinition> {
    vec![finish(TenantPolicy::crd())]
}

/// [`own_crds`] in the form of [`crds_yaml`].
pub fn own_crds_yaml() -> String {
    yaml(&own_crds())
}

fn yaml(crds: &[CustomResourceDefinition]) -> String {
    crds.iter().map(|crd| format!("---\n{}", serde_saphyr::to_string(crd).expect("a CRD is plain data"))).collect()
}

fn root_schemas(crd: &mut CustomResourceDefinition) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
}

fn finish(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let names = &mut crd.spec.names;
    names.list_kind = Some(format!("{}List", names.kind));
    names.categories = Some(vec!["tailscale".into()]);
    // The API server drops empty lists, which GitOps tools would show as drift.
    names.short_names.take_if(|short_names| short_names.is_empty());
    for root in root_schemas(&mut crd) {
        root.title = None;
        tidy(root);
        let envelope = [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")];
        root.properties.get_or_insert_default().extend(envelope.map(|(name, type_)| (name.into(), of_type(type_))));
    }
    crd
}

fn require_metadata(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    root_schemas(&mut crd).for_each(|root| root.required.get_or_insert_default().insert(0, "metadata".into()));
    crd
}

fn of_type(type_: &str) -> JSONSchemaProps {
    JSONSchemaProps { type_: Some(type_.into()), ..Default::default() }
}

/// The schemas directly below this one: fields with their names, and items and map values with none.
fn children(schema: &mut JSONSchemaProps) -> impl Iterator<Item = (&str, &mut JSONSchemaProps)> {
    let item = match (&mut schema.items, &mut schema.additional_properties) {
        (Some(JSONSchemaPropsOrArray::Schema(item)), _) | (_, Some(JSONSchemaPropsOrBool::Schema(item))) => {
            Some(("", &mut **item))
        }
        _ => None,
    };
    schema.properties.iter_mut().flatten().map(|(name, field)| (name.as_str(), field)).chain(item)
}

fn tidy(schema: &mut JSONSchemaProps) {
    // Without `nullable`, the API server takes a null for an absent field, and does not store it.
    schema.nullable = None;
    if let Some(values) = &mut schema.enum_ {
        values.retain(|value| !value.0.is_null());
    }
    if let Some(description) = &mut schema.description {
        *description = description.split("\n\n").next().unwrap_or_default().replace('\n', " ");
    }
    for (name, child) in children(schema) {
        tidy(child);
        if CORE_FIELDS.contains(&name) {
            children(child).for_each(|(name, nested)| restore_core_markers(name, nested));
        }
        if name == "imagePullSecrets" {
            children(child).for_each(|(_, reference)| allow_unnamed(reference));
        }
    }
}

/// k8s-openapi's schemas lack the markers that steer server-side apply, and the syntax of a quantity.
fn restore_core_markers(name: &str, schema: &mut JSONSchemaProps) {
    if name == "claims" {
        schema.x_kubernetes_list_type = Some("map".into());
        schema.x_kubernetes_list_map_keys = Some(vec!["name".into()]);
    } else if schema.items.is_some() {
        schema.x_kubernetes_list_type = Some("atomic".into());
    }
    let is_selector = |field: &String| field == "matchExpressions" || field == "nodeSelectorTerms";
    if schema.properties.iter().flatten().any(|(field, _)| is_selector(field)) {
        schema.x_kubernetes_map_type = Some("atomic".into());
    }
    if schema.x_kubernetes_int_or_string == Some(true) {
        schema.any_of = Some(vec![of_type("integer"), of_type("string")]);
        schema.pattern = Some(QUANTITY.into());
        schema.description = Some("An amount, such as `100m`, `64Mi` or `2`.".into());
    }
    children(schema).for_each(|(name, child)| restore_core_markers(name, child));
}

/// As in a Pod, a reference's name defaults to the empty string.
fn allow_unnamed(reference: &mut JSONSchemaProps) {
    reference.required = None;
    reference.x_kubernetes_map_type = Some("atomic".into());
    children(reference).for_each(|(_, name)| name.default = Some(JSON("".into())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fits_the_annotation_of_a_client_side_apply() {
        for crd in crds() {
            let size = serde_json::to_string(&crd).unwrap().len();
            assert!(size < 200 * 1024, "{:?} takes {size} bytes of 256 KiB", crd.metadata.name);
        }
    }

    #[test]
    fn every_field_is_explained() {
        fn check(path: &str, schema: &mut JSONSchemaProps) {
            for (name, child) in children(schema) {
                assert!(name.is_empty() || child.description.is_some(), "{path}.{name} has no description");
                check(&format!("{path}.{name}"), child);
            }
        }
        for mut crd in [crds(), own_crds()].concat() {
            let kind = crd.spec.names.kind.clone();
            let parts = root_schemas(&mut crd).flat_map(children);
            parts.for_each(|(name, part)| check(&format!("{kind}.{name}"), part));
        }
    }

    #[test]
    fn yaml_holds_the_same_definitions() {
        assert_eq!(serde_saphyr::from_multiple::<CustomResourceDefinition>(&crds_yaml()).unwrap(), crds());
    }
}
