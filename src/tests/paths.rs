//! Where an Ingress's paths lead, with no webhook in the way. The lab sends real requests.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Kind, Object};

use super::cluster::{TestCluster, group, ingress};
use crate::base::Cause;
use crate::cache::{Body, ConfigMap, Secret};

pub const INGRESS: &str = "shop/i";
/// Standalone, and on a group.
pub const PLACES: [Option<&str>; 2] = [None, Some("pg")];

/// A path, its type and its Service.
pub type Path<'a> = (&'a str, &'a str, &'a str);

/// The Services `app` and `login` have the addresses 10.96.0.1 and 2.
pub fn serving(on: Option<&str>, paths: &[Path]) -> TestCluster {
    let cluster = TestCluster::new();
    on.inspect(|name| cluster.apply(ProxyGroup::KIND, name, group("ingress", 1)));
    for (name, address) in [("shop/app", "10.96.0.1"), ("shop/login", "10.96.0.2"), ("shop/headless", "None")] {
        cluster.apply(Kind::SERVICE, name, json!({ "spec": { "clusterIP": address, "ports": [{ "port": 80 }] } }));
        cluster.set_endpoint(name, true);
    }
    cluster.apply(Kind::INGRESS, INGRESS, ingress("x", on));
    set_paths(&cluster, paths);
    if on.is_some() {
        cluster.write_files("x.tail1.ts.net", &[("tls.crt", "c"), ("tls.key", "k")]);
    }
    cluster
}

pub fn set_paths(cluster: &TestCluster, paths: &[Path]) {
    let entry = |(path, path_type, service): &Path| json!({ "path": path, "pathType": path_type, "backend": { "service": { "name": service, "port": { "number": 80 } } } });
    let rules = json!([{ "http": { "paths": Value::from_iter(paths.iter().map(entry)) } }]);
    cluster.apply(Kind::INGRESS, INGRESS, json!({ "spec": { "defaultBackend": null, "rules": rules } }));
    cluster.settle();
}

pub fn site(cluster: &TestCluster) -> Value {
    cluster.settle();
    if let Some(config) = cluster.get(Kind::CONFIG_MAP, "pg-ingress-config") {
        let file = config.body::<ConfigMap>().unwrap().binary_data.get("serve-config.json").unwrap().to_vec();
        return serde_json::from_slice::<Value>(&file).unwrap()["Services"]["svc:x"].take();
    }
    let file = |secret: &std::sync::Arc<Object>| {
        serde_json::from_slice(secret.body::<Secret>()?.data.get("serve-config")?).ok()
    };
    cluster.all(Kind::SECRET).iter().find_map(file).unwrap_or_default()
}

/// Each as `mount=target`, where the target is a Service or `500`.
pub fn handlers(cluster: &TestCluster) -> String {
    let mut described = Vec::new();
    let site = site(cluster);
    for host in site["Web"].as_object().into_iter().flat_map(|hosts| hosts.values()) {
        for (mount, handler) in host["Handlers"].as_object().into_iter().flatten() {
            let target = match handler["Proxy"].as_str() {
                Some(url) if url.starts_with("http://10.96.0.1:80/") => "app",
                Some(url) if url.starts_with("http://10.96.0.2:80/") => "login",
                Some(url) => url,
                None => "500",
            };
            described.push(format!("{mount}={target}"));
        }
    }
    described.join(" ")
}

pub const GUARDED: [Path; 2] = [("/", "Prefix", "app"), ("/admin", "Prefix", "login")];

#[test]
fn a_path_whose_backend_cannot_be_used_fails_and_goes_to_no_wider_one() {
    for on in PLACES {
        let cluster = serving(on, &GUARDED);
        assert_eq!(handlers(&cluster), "/=app /admin=login");
        for backend in ["misspelt", "headless"] {
            set_paths(&cluster, &[GUARDED[0], ("/admin", "Prefix", backend)]);
            assert_eq!(handlers(&cluster), "/=app /admin=500", "{backend} on {on:?}");
        }
        set_paths(&cluster, &GUARDED);
        cluster.delete(Kind::SERVICE, "shop/login");
        assert_eq!(handlers(&cluster), "/=app /admin=500");
        cluster.delete(Kind::SERVICE, "shop/app");
        assert_eq!(handlers(&cluster), "/=500 /admin=500");
    }
}

#[test]
fn an_exact_path_opens_nothing_below_it() {
    for on in PLACES {
        let cluster = serving(on, &[("/hook", "Exact", "login")]);
        assert_eq!(handlers(&cluster), "/hook=login /hook/=500");
        set_paths(&cluster, &[("/hook", "Exact", "login"), GUARDED[0]]);
        assert_eq!(handlers(&cluster), "/=app /hook=login /hook/=app");
        set_paths(&cluster, &[("/", "Exact", "login")]);
        assert_eq!(handlers(&cluster), "/=login //=500");
    }
}

#[test]
fn a_pattern_in_a_running_ingress_fails_its_literal_prefix() {
    for on in PLACES {
        let cluster = serving(on, &GUARDED[..1]);
        set_paths(&cluster, &[GUARDED[0], ("/admin(/|$)(.*)", "ImplementationSpecific", "login")]);
        assert_eq!(handlers(&cluster), "/=app /admin=500", "{on:?}");
        assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::Invalid));
        let patterns = [("/admin/v[12]", "ImplementationSpecific", "login"), ("/admin/*", "Prefix", "app")];
        set_paths(&cluster, &[GUARDED[0], patterns[0], patterns[1]]);
        assert_eq!(handlers(&cluster), "/=app /admin=500", "{on:?}");
    }
}

#[test]
fn a_path_stays_text_in_the_backends_url() {
    for on in PLACES {
        let cluster = serving(on, &[("/a b#c%3Fd", "Prefix", "app")]);
        let site = site(&cluster).to_string();
        assert!(site.contains(r#""/a b#c?d":{"Proxy":"http://10.96.0.1:80/a%20b%23c%3Fd"}"#), "{site}");
    }
}

#[test]
fn a_rule_for_the_tls_host_is_served_in_both_places() {
    let rule = |host: &str, path: &str| {
        let backend = json!({ "service": { "name": "login", "port": { "number": 80 } } });
        json!({ "host": host, "http": { "paths": [{ "path": path, "pathType": "Prefix", "backend": backend }] } })
    };
    for on in PLACES {
        let cluster = serving(on, &GUARDED);
        let app = json!({ "service": { "name": "app", "port": { "number": 80 } } });
        let rules = [rule("x", "/admin"), rule("y", "/other")];
        cluster.apply(Kind::INGRESS, INGRESS, json!({ "spec": { "defaultBackend": app, "rules": rules } }));
        assert_eq!(handlers(&cluster), "/=app /admin=login", "{on:?}");
    }
}

#[test]
fn a_port_that_the_service_lacks_fails_and_is_not_ready() {
    let set_ports = |cluster: &TestCluster, ports: &Value| {
        cluster.apply(Kind::SERVICE, "shop/login", json!({ "spec": { "clusterIP": "10.96.0.2", "ports": ports } }));
    };
    for on in PLACES {
        for ports in [json!([{ "port": 81 }]), json!([{ "port": 80, "protocol": "UDP" }])] {
            let cluster = serving(on, &GUARDED);
            set_ports(&cluster, &ports);
            assert_eq!(handlers(&cluster), "/=app /admin=500", "{ports} on {on:?}");
            assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::NoBackends), "{ports} on {on:?}");

            set_ports(&cluster, &json!([{ "port": 80 }]));
            assert_eq!(handlers(&cluster), "/=app /admin=login");
            assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), None);
        }
    }
}
