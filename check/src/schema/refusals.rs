//! What the API server refuses in a Service or an Ingress that fits its schema. It does so before it calls any webhook.

use std::collections::HashSet;
use std::net::IpAddr;

use serde_json::Value;
use tailkeeper_api::annotations::INGRESS_CLASS;
use tailkeeper_rules::{FieldPath, Finding, Kind, is_dns_subdomain, quote};

use super::fault;
use super::scalar::is_cidr;

const MAX_FINDINGS: usize = 100;

pub(super) fn of(kind: Kind, object: &Value) -> Vec<Finding> {
    let mut refusals = Refusals(Vec::new());
    match kind {
        Kind::Service => refusals.service(&object["spec"]),
        Kind::Ingress => refusals.ingress(object),
        _ => {}
    }
    refusals.0
}

struct Refusals(Vec<Finding>);

impl Refusals {
    fn add(&mut self, applies: bool, field: impl Into<FieldPath>, problem: &str, fix: &str) {
        self.0.extend((applies && self.0.len() < MAX_FINDINGS).then(|| fault(field, problem, fix)));
    }

    fn name(&mut self, is_valid: bool, field: impl Into<FieldPath>, name: &str, form: &str) {
        self.add(!is_valid, field, &format!("{} is not well formed", quote(name)), &format!("use {form}"));
    }

    fn service(&mut self, spec: &Value) {
        let (type_, name, ports) = (text(&spec["type"]), text(&spec["externalName"]), items(&spec["ports"]));
        let (is_alias, is_balancer) = (type_ == "ExternalName", type_ == "LoadBalancer");
        let (has_node_ports, is_headless) = (is_balancer || type_ == "NodePort", spec["clusterIP"] == "None");
        if is_alias && name.is_empty() {
            let fix = "set it; for egress any placeholder will do, as the operator replaces it";
            self.add(true, "spec.externalName", "is required in an ExternalName Service", fix);
        } else if is_alias {
            self.name(is_dns_subdomain(name.strip_suffix('.').unwrap_or(name)), "spec.externalName", name, DOMAIN);
        }
        let address = text(&spec["clusterIP"]);
        self.add(is_alias && !address.is_empty(), "spec.clusterIP", "is set in an ExternalName Service", "remove it");
        self.add(has_node_ports && is_headless, "spec.clusterIP", "is None, which this type rules out", "remove it");
        self.add(!is_alias && !is_headless && ports.is_empty(), "spec.ports", "is required", "list each port");
        let has_ranges = !items(&spec["loadBalancerSourceRanges"]).is_empty();
        for (field, is_set) in [
            ("spec.loadBalancerClass", spec["loadBalancerClass"].is_string()),
            ("spec.loadBalancerSourceRanges", has_ranges),
            ("spec.allocateLoadBalancerNodePorts", spec["allocateLoadBalancerNodePorts"].is_boolean()),
        ] {
            self.add(
                is_set && !is_balancer,
                field,
                "is only for a LoadBalancer",
                "set type: LoadBalancer, or remove it",
            );
        }
        for (i, range) in items(&spec["loadBalancerSourceRanges"]).iter().map(text).enumerate() {
            let field = FieldPath::new("spec.loadBalancerSourceRanges").index(i);
            self.name(is_cidr(range.trim()), field, range, "an address and a prefix length");
        }
        let is_external = has_node_ports || (!is_alias && !items(&spec["externalIPs"]).is_empty());
        let has_policy = !text(&spec["externalTrafficPolicy"]).is_empty();
        self.add(has_policy && !is_external, "spec.externalTrafficPolicy", "has no use in this type", "remove it");

        let (mut names, mut numbers) = (HashSet::new(), HashSet::new());
        for (i, port) in ports.iter().enumerate() {
            let (field, name) = (|name| FieldPath::new("spec.ports").index(i).field(name), text(&port["name"]));
            self.add(name.is_empty() && ports.len() > 1, field("name"), "is required with several ports", "name each");
            self.name(name.is_empty() || is_label(name), field("name"), name, LABEL);
            self.add(!name.is_empty() && !names.insert(name), field("name"), "repeats an earlier one", "rename it");
            let protocol = Some(text(&port["protocol"])).filter(|it| !it.is_empty()).unwrap_or("TCP");
            let is_new = numbers.insert((port["port"].as_i64(), protocol));
            self.add(!is_new, field("port"), "repeats an earlier one", "remove one of them");
            let is_pinned = port["nodePort"].as_i64().is_some_and(|number| number != 0);
            let is_internal = ["", "ClusterIP"].contains(&type_);
            self.add(is_pinned && is_internal, field("nodePort"), "is set in a ClusterIP Service", "remove it");
            match &port["targetPort"] {
                Value::String(name) => {
                    self.name(name.is_empty() || is_port_name(name), field("targetPort"), name, PORT)
                }
                number => {
                    let is_beyond = number.as_i64().is_some_and(|number| u16::try_from(number).is_err());
                    self.add(is_beyond, field("targetPort"), "is no port", "use 1 to 65535");
                }
            }
        }
    }

    fn ingress(&mut self, ingress: &Value) {
        let spec = &ingress["spec"];
        let (class, annotated) = (&spec["ingressClassName"], &ingress["metadata"]["annotations"][INGRESS_CLASS]);
        let is_torn = class.is_string() && annotated.is_string() && class != annotated;
        self.add(is_torn, FieldPath::annotation(INGRESS_CLASS), "differs from spec.ingressClassName", "remove it");
        if spec["defaultBackend"].is_object() {
            self.backend(FieldPath::new("spec.defaultBackend"), &spec["defaultBackend"]);
        }
        let is_host = |host: &str| is_dns_subdomain(host.strip_prefix("*.").unwrap_or(host));
        for (i, tls) in items(&spec["tls"]).iter().enumerate() {
            for (j, host) in items(&tls["hosts"]).iter().map(text).enumerate() {
                self.name(is_host(host), FieldPath::new("spec.tls").index(i).field("hosts").index(j), host, DOMAIN);
            }
        }
        for (i, rule) in items(&spec["rules"]).iter().enumerate() {
            let (field, host) = (|name| FieldPath::new("spec.rules").index(i).field(name), text(&rule["host"]));
            self.name(
                host.is_empty() || (is_host(host) && host.parse::<IpAddr>().is_err()),
                field("host"),
                host,
                DOMAIN,
            );
            let paths = items(&rule["http"]["paths"]);
            self.add(rule["http"].is_object() && paths.is_empty(), field("http.paths"), "is empty", "add a path");
            for (j, path) in paths.iter().enumerate() {
                let (field, mount) = (|name| field("http.paths").index(j).field(name), text(&path["path"]));
                let is_plain = ["//", "/./", "/../", "%2f", "%2F"].iter().all(|it| !mount.contains(it))
                    && !(mount.ends_with("/.") || mount.ends_with("/.."));
                let is_valid = if path["pathType"] == "ImplementationSpecific" {
                    mount.is_empty() || mount.starts_with('/')
                } else {
                    mount.starts_with('/') && is_plain
                };
                self.name(is_valid, field("path"), mount, "an absolute path, without //, dot segments or %2F");
                self.backend(field("backend"), &path["backend"]);
            }
        }
    }

    fn backend(&mut self, field: FieldPath, backend: &Value) {
        let (service, field) = (&backend["service"], |name| field.clone().field(name));
        let has_one = service.is_object() != backend["resource"].is_object();
        self.add(!has_one, field("service"), "is required, unless there is a resource", "give one of the two");
        if !service.is_object() {
            return;
        }
        let (name, port) = (text(&service["name"]), text(&service["port"]["name"]));
        let number = service["port"]["number"].as_i64().unwrap_or(0);
        self.name(is_label(name), field("service.name"), name, LABEL);
        self.add(
            port.is_empty() == (number == 0),
            field("service.port"),
            "needs a name or a number",
            "give one of the two",
        );
        self.name(port.is_empty() || is_port_name(port), field("service.port.name"), port, PORT);
        self.add(u16::try_from(number).is_err(), field("service.port.number"), "is no port", "use 1 to 65535");
    }
}

const LABEL: &str = "up to 63 lower-case letters, digits and inner dashes";
const DOMAIN: &str = "a DNS name of lower-case letters, digits, and inner dashes and dots";
const PORT: &str = "a number with no quotes, or a name of up to 15 lower-case letters, digits and single inner dashes";

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn is_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_dns_subdomain(name)
}

fn is_port_name(name: &str) -> bool {
    name.len() <= 15 && is_label(name) && name.contains(char::is_alphabetic) && !name.contains("--")
}
