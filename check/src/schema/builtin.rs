//! Schemas for what no CRD of ours describes: Ingress, Service, the Gateway API and every object's metadata.

use k8s_openapi::api::{core::v1::Service, networking::v1::Ingress};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};
use tailkeeper_api::gateway::{GatewayClassSpec, GatewaySpec, ReferenceGrantSpec, RouteSpec};
use tailkeeper_rules::Kind;

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
const LABEL_WORD: &str = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().subschema_for::<T>().to_value()
}

/// With the enums that decide what the operator does, which the published schemas leave out.
pub(super) fn kinds() -> [(Kind, String, Value); 2] {
    let mut ingress = schema_of::<Ingress>();
    let rule = &mut ingress["properties"]["spec"]["properties"]["rules"]["items"]["properties"];
    rule["http"]["properties"]["paths"]["items"]["properties"]["pathType"]["enum"] =
        json!(["Prefix", "Exact", "ImplementationSpecific"]);

    let mut service = schema_of::<Service>();
    let spec = &mut service["properties"]["spec"]["properties"];
    spec["type"]["enum"] = json!(["ClusterIP", "NodePort", "LoadBalancer", "ExternalName", ""]);
    let port = &mut spec["ports"]["items"]["properties"];
    port["protocol"]["enum"] = json!(["TCP", "UDP", "SCTP", ""]);
    port["port"] = json!({"type": "integer", "minimum": 1, "maximum": 65535});

    [(Kind::Ingress, "networking.k8s.io/v1".into(), ingress), (Kind::Service, "v1".into(), service)]
}

/// Their shapes, as far as rules read them. Their CRDs check more.
pub(super) fn gateway_kinds() -> impl Iterator<Item = (Kind, String, Value)> {
    fn spec<T: JsonSchema>() -> Value {
        let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
        settings.into_generator().into_root_schema_for::<T>().to_value()
    }
    let routes = [Kind::HttpRoute, Kind::TcpRoute, Kind::GrpcRoute, Kind::TlsRoute, Kind::UdpRoute];
    let others = [
        (Kind::GatewayClass, spec::<GatewayClassSpec>()),
        (Kind::Gateway, spec::<GatewaySpec>()),
        (Kind::ReferenceGrant, spec::<ReferenceGrantSpec>()),
    ];
    routes.map(|kind| (kind, spec::<RouteSpec>())).into_iter().chain(others).map(|(kind, spec)| {
        let properties = json!({"apiVersion": {}, "kind": {}, "spec": spec});
        (
            kind,
            kind.gateway_versions()[0].into(),
            json!({"type": "object", "required": ["spec"], "properties": properties}),
        )
    })
}

pub(super) fn metadata(kind: Kind) -> Value {
    let text = |pattern: String, max_length: usize, form: &str| json!({"type": "string", "pattern": format!("^({pattern})?$"), "maxLength": max_length, "form": form});
    let subdomain = format!(r"{DNS_LABEL}(\.{DNS_LABEL})*");
    let label = text(DNS_LABEL.into(), 63, "lower-case letters, digits and inner dashes");
    let key_form = "an optional domain and slash, then up to 63 letters, digits and inner - _ .";

    let mut schema = schema_of::<ObjectMeta>();
    let fields = &mut schema["properties"];
    fields["name"] = match kind {
        Kind::Service => label.clone(),
        _ => text(subdomain.clone(), 253, "lower-case letters, digits, and inner dashes and dots"),
    };
    if kind.is_namespaced() {
        fields["namespace"] = label;
    }
    fields["labels"]["additionalProperties"] = text(LABEL_WORD.into(), 63, "letters, digits and inner - _ .");
    fields["labels"]["propertyNames"] = text(format!("({subdomain}/)?{LABEL_WORD}"), 317, key_form);
    fields["annotations"]["propertyNames"] = text(format!("((?i-u){subdomain}/)?{LABEL_WORD}"), 317, key_form);
    schema
}

/// Does what the API server does while it decodes an object.
pub(super) fn prepare(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    for map in ["/metadata/labels", "/metadata/annotations"] {
        let values =
            object.pointer_mut(map).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut());
        values.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    }
}
