//! From creation to deletion, on each kind of cluster.

use serde_json::{Value, json};
use tailkeeper_sandbox::ObjectExt;

use super::{
    CONFIGURED, FORWARD, HOSTNAME, ON_GROUP, RECORD, SERVE, address, annotate, domain, ingress, lone_group, owners,
    plant, rename_ingress, roll, service, shared_config, tailscale_service, wait_address, wait_advertisers,
    wait_released,
};
use crate::harness::{RECORD_LABEL, World, is_record_of, shared, shared_ipv4, shared_ipv6};
use crate::proxy_group::{KIND as GROUP, group};

const KEY: &str = "default/storefront";
const CLASS: &str = "tailscale.com/proxy-class";

fn create_restart_rename_move_and_delete(w: &World, families: &[&str]) {
    w.apply_file("examples/ingress-ha.yaml");
    let ingress = wait_address(w, "Ingress", KEY, "storefront");
    assert_eq!(address(&ingress)["ports"], json!([{ "port": 443, "protocol": "TCP" }]));
    assert_eq!(ingress["metadata"]["finalizers"], json!(["tailscale.com/ingress-pg-finalizer"]));
    let service = w.wait_message("Service", KEY, CONFIGURED, "2/2 proxy backends ready and advertising");
    let (site, direct) = (tailscale_service(w, "storefront"), tailscale_service(w, "storefront-direct"));
    assert_eq!((&site["ports"], &site["tags"]), (&json!(["tcp:443"]), &json!(["tag:k8s"])));
    assert_eq!((&direct["ports"], &address(&service)["ip"]), (&json!(["do-not-validate"]), &direct["addrs"][0]));

    let cluster_ips = service["spec"]["clusterIPs"].items();
    let backend = std::net::SocketAddr::new(cluster_ips[0].text().parse().unwrap(), 80);
    let web = &shared_config(w, "front-door", SERVE)["Services"]["svc:storefront"]["Web"];
    assert_eq!(
        web[domain("storefront") + ":443"]["Handlers"],
        json!({ "/": { "Proxy": format!("http://{backend}/") } })
    );
    let mappings = families.iter().zip(cluster_ips).map(|(family, ip)| {
        let from = &direct["addrs"][usize::from(*family == "IPv6")];
        (format!("{family}Mapping"), json!({ "TailscaleServiceIP": from, "ClusterIP": ip }))
    });
    assert_eq!(shared_config(w, "front-door", FORWARD)["svc:storefront-direct"], Value::Object(mappings.collect()));
    let certificate = w.get("Secret", &domain("storefront"));
    assert_eq!(
        (certificate["type"].text(), certificate.label("tailscale.com/secret-type")),
        ("kubernetes.io/tls", "certs")
    );

    wait_advertisers(w, "storefront", &["front-door-0", "front-door-1"]);
    w.wait_health("Ingress", KEY, "Ready");
    w.settle("storefront");
    let ingress = w.get("Ingress", KEY);
    roll(w, "front-door", &["storefront", "storefront-direct"], || {
        let service = w.wait_message("Service", KEY, CONFIGURED, "1/2");
        assert_eq!(address(&service)["hostname"], domain("storefront-direct"));
    });
    assert_eq!(w.get("Ingress", KEY)["metadata"]["resourceVersion"], ingress["metadata"]["resourceVersion"]);

    // The name and the group's certificates each have a record, which must be gone in the end.
    for name in ["storefront", "front-door"] {
        w.wait_list("ConfigMap", RECORD_LABEL, |records| records.iter().any(|record| is_record_of(record, name, name)));
    }

    rename_ingress(w, KEY, "showroom");
    annotate(w, "Service", KEY, json!({ HOSTNAME: "Showroom-Direct" }));
    group(w, "side-door", json!({ "replicas": 1 }));
    for (kind, old, new) in [("Ingress", "storefront", "showroom"), ("Service", "storefront-direct", "showroom-direct")]
    {
        wait_address(w, kind, KEY, new);
        wait_released(w, old);
    }

    let before = (tailscale_service(w, "showroom"), w.get("Secret", &domain("showroom"))["data"].clone());
    for (kind, hostname) in [("Ingress", "showroom"), ("Service", "showroom-direct")] {
        annotate(w, kind, KEY, json!({ ON_GROUP: "side-door" }));
        wait_advertisers(w, hostname, &["side-door-0"]);
    }
    assert_eq!((tailscale_service(w, "showroom"), w.get("Secret", &domain("showroom"))["data"].clone()), before);
    w.wait("RoleBinding", &domain("showroom"), |binding| binding["subjects"][0]["name"] == "side-door");
    w.wait("ConfigMap", "front-door-ingress-config", |map| {
        [SERVE, FORWARD].iter().all(|file| map.data_json(file) == json!({}))
    });

    // Deletion finishes without the group.
    w.delete_and_wait("Ingress", KEY);
    wait_released(w, "showroom");
    w.delete("Deployment", KEY);
    ["front-door", "side-door"].into_iter().for_each(|name| w.delete_and_wait(GROUP, name));
    w.wait_event("Service", KEY, "ProxyGroupNotFound");
    w.delete_and_wait("Service", KEY);
    wait_released(w, "showroom-direct");
    for group in ["front-door", "side-door"] {
        w.assert_nothing_left(group, group);
    }
    w.assert_nothing_forbidden();
}

#[test]
fn on_ipv4() {
    create_restart_rename_move_and_delete(shared_ipv4(), &["IPv4"]);
}

#[test]
fn on_ipv6() {
    create_restart_rename_move_and_delete(shared_ipv6(), &["IPv6"]);
}

#[test]
fn on_dual_stack() {
    create_restart_rename_move_and_delete(shared(), &["IPv4", "IPv6"]);
}

#[test]
fn moves_to_and_from_a_standalone_proxy_keep_the_name_and_leave_nothing() {
    let w = shared();
    lone_group(w, "commuters");
    let members = [
        ("Ingress", ingress(w, "commuter-site", "commuters", "commuter-site"), "commuter-site"),
        ("Service", service(w, "commuter-db", "commuters", "commuter-db"), "commuter-db"),
    ];
    for (_, _, name) in &members {
        wait_advertisers(w, name, &["commuters-0"]);
    }

    // The name stays for as long as the proxy could not start.
    wait_address(w, "Ingress", &members[0].1, "commuter-site");
    for (kind, key, _) in &members {
        annotate(w, kind, key, json!({ ON_GROUP: null, CLASS: "commuter-class" }));
        w.wait_event(kind, key, "ProxyClassMissing");
    }
    w.settle("commuter");
    wait_address(w, "Ingress", &members[0].1, "commuter-site");
    assert!(w.get("Secret", &domain("commuter-site")).data("tls.crt").is_some());
    for (kind, key, name) in &members {
        assert_eq!(owners(&tailscale_service(w, name)).len(), 1);
        wait_advertisers(w, name, &["commuters-0"]);
        annotate(w, kind, key, json!({ CLASS: null }));
    }
    for (kind, key, name) in &members {
        wait_released(w, name);
        w.wait_tailnet(|tailnet| tailnet.device(name).is_some_and(|device| device.name == domain(name)));
        let alone = w.wait(kind, key, |object| object["metadata"]["finalizers"] == json!(["tailscale.com/finalizer"]));
        assert!(alone["metadata"]["annotations"][RECORD].is_null());
        w.wait(kind, key, |object| object["metadata"]["annotations"]["tailkeeper.dev/devices"].is_string());
        w.wait_condition("Pod", w.wait_child("Pod", name).name(), "Ready", "True");
    }

    // Each event of a proxy that is still starting would wake a pass that fails, and so double the backoff.
    w.settle("commuter");
    for (kind, key, name) in &members {
        plant(w, name, json!([]));
        annotate(w, kind, key, json!({ ON_GROUP: "commuters" }));
    }

    // And the proxy stays for as long as the name cannot be had.
    members.iter().for_each(|(kind, key, _)| drop(w.wait_event(kind, key, "InvalidTailscaleService")));
    w.settle("commuter");
    for (_, _, name) in &members {
        assert!(w.tailnet().device(name).is_some() && !w.wait_child("StatefulSet", name).is_terminating());
        w.tailnet().edit(|tailnet| tailnet.services.remove(&format!("svc:{name}")));
    }
    for (_, _, name) in &members {
        wait_advertisers(w, name, &["commuters-0"]);
        assert!(w.tailnet().device(name).is_none() && w.children("StatefulSet", name).is_empty());
    }

    wait_address(w, "Ingress", &members[0].1, "commuter-site");
    w.patch("Ingress", &members[0].1, json!({ "spec": { "ingressClassName": "other" } }));
    annotate(w, "Service", &members[1].1, json!({ "tailscale.com/expose": null }));
    for (kind, key, name) in &members {
        wait_released(w, name);
        w.wait(kind, key, |object| {
            object["metadata"]["finalizers"].is_null()
                && address(object).is_null()
                && object.condition(CONFIGURED).is_null()
        });
    }
}
