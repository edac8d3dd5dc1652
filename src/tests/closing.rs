//! What closes goes through, whatever holds the rest of an edit up.

use serde_json::{Value, json};
use tailkeeper_api::annotations::SUSPEND;
use tailkeeper_api::{Ingress, ProxyGroup};
use tailkeeper_engine::{Kind, Name};

use super::cluster::{TestCluster, exposed};
use super::paths::{GUARDED, INGRESS, PLACES, Path, handlers, serving, set_paths, site};
use crate::base::Cause;
use crate::cache::{Body, ConfigMap};
use crate::kinds;

const FUNNEL: &str = "tailscale.com/funnel";
const LOGIN: &str = "nginx.ingress.kubernetes.io/auth-url";

fn annotated(key: &str, value: Option<&str>) -> Value {
    json!({ "metadata": { "annotations": { key: value } } })
}

/// What keeps an Ingress from being applied: a suspension, a refusal and a wait.
fn holds() -> [Value; 3] {
    [
        annotated(SUSPEND, Some("true")),
        annotated("tailscale.com/tags", Some("no tag")),
        annotated("tailscale.com/proxy-class", Some("absent")),
    ]
}

fn public() -> TestCluster {
    let cluster = serving(None, &GUARDED);
    cluster.apply(Kind::INGRESS, INGRESS, annotated(FUNNEL, Some("true")));
    assert!(is_public(&cluster));
    cluster
}

fn is_public(cluster: &TestCluster) -> bool {
    site(cluster).get("AllowFunnel").is_some()
}

#[test]
fn a_held_ingress_closes_a_removed_path_and_a_backend_that_is_gone() {
    for on in PLACES {
        for hold in holds() {
            let cluster = serving(on, &[("/a", "Prefix", "app"), ("/b", "Prefix", "app"), GUARDED[1]]);
            cluster.apply(Kind::INGRESS, INGRESS, hold.clone());
            set_paths(&cluster, &[("/a", "Prefix", "app"), GUARDED[1]]);
            assert_eq!(handlers(&cluster), "/a=app /admin=login", "{hold} on {on:?}");
            cluster.delete(Kind::SERVICE, "shop/login");
            assert_eq!(handlers(&cluster), "/a=app /admin=500", "{hold} on {on:?}");
        }
    }
}

#[test]
fn a_suspended_ingress_opens_nothing_and_its_new_guard_fails() {
    for on in PLACES {
        let cluster = serving(on, &[("/app", "Prefix", "app")]);
        cluster.apply(Kind::INGRESS, INGRESS, annotated(SUSPEND, Some("true")));
        set_paths(&cluster, &[("/app", "Prefix", "app"), ("/app/admin", "Prefix", "login"), ("/new", "Prefix", "app")]);
        assert_eq!(handlers(&cluster), "/app=app /app/admin=500", "{on:?}");
    }
}

#[test]
fn a_suspended_group_closes_for_its_members_and_opens_nothing() {
    let cluster = serving(Some("pg"), &[("/a", "Prefix", "app"), ("/b", "Prefix", "app"), GUARDED[1]]);
    cluster.apply(ProxyGroup::KIND, "pg", annotated(SUSPEND, Some("true")));
    set_paths(&cluster, &[("/a", "Prefix", "app"), ("/new", "Prefix", "app"), GUARDED[1]]);
    cluster.delete(Kind::SERVICE, "shop/login");
    assert_eq!(handlers(&cluster), "/a=app /admin=500");
}

#[test]
fn funnel_closes_under_each_hold_and_at_a_deletion_that_waits() {
    for hold in holds() {
        let cluster = public();
        cluster.apply(Kind::INGRESS, INGRESS, hold.clone());
        assert!(is_public(&cluster), "{hold}");
        cluster.apply(Kind::INGRESS, INGRESS, annotated(FUNNEL, None));
        assert_eq!((is_public(&cluster), handlers(&cluster).as_str()), (false, "/=app /admin=login"), "{hold}");
        cluster.apply(Kind::INGRESS, INGRESS, annotated(FUNNEL, Some("true")));
        assert!(!is_public(&cluster), "{hold}");
    }
    let cluster = public();
    cluster.apply(Kind::INGRESS, INGRESS, annotated(SUSPEND, Some("true")));
    cluster.delete(Kind::INGRESS, INGRESS);
    assert!(!is_public(&cluster) && cluster.get(Kind::INGRESS, INGRESS).is_some());
}

#[test]
fn an_edit_that_is_too_large_still_closes() {
    let long = Vec::from_iter((0..400).map(|index| format!("/{index}/{}", "x".repeat(2000))));
    for on in PLACES {
        let cluster = serving(on, &[("/a", "Prefix", "app"), ("/b", "Prefix", "app")]);
        let mut paths: Vec<Path> = long.iter().map(|path| (path.as_str(), "Prefix", "app")).collect();
        paths.push(("/a", "Prefix", "app"));
        if on.is_none() {
            cluster.apply(Kind::INGRESS, INGRESS, annotated(FUNNEL, Some("true")));
            assert!(is_public(&cluster));
            cluster.apply(Kind::INGRESS, INGRESS, annotated(FUNNEL, None));
        }
        set_paths(&cluster, &paths);
        assert_eq!((handlers(&cluster).as_str(), is_public(&cluster)), ("/a=app", false), "{on:?}");
        assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(on.map_or(Cause::Invalid, |_| Cause::GroupFull)));
    }
}

#[test]
fn a_login_that_no_proxy_enforces_ends_funnel_and_keeps_the_tailnets_access() {
    let cluster = public();
    cluster.apply(Kind::INGRESS, INGRESS, annotated(LOGIN, Some("https://sso.example.com")));
    let losses =
        cluster.cache.read(|view| kinds::would_stop(view, &view.get::<Ingress>(&Name::new("shop", "i")).unwrap()));
    assert!(matches!(&losses[..], [loss] if loss.contains("would lose Funnel")), "{losses:?}");
    assert_eq!((is_public(&cluster), handlers(&cluster).as_str()), (false, "/=app /admin=login"));
    assert_eq!(cluster.problem(Kind::INGRESS, INGRESS), Some(Cause::Invalid));
}

#[test]
fn a_held_service_stops_forwarding_to_a_cluster_ip_that_it_gave_up() {
    let moved = json!({ "spec": { "type": "ExternalName", "externalName": "a.example", "clusterIP": null, "clusterIPs": null } });
    for on in PLACES {
        let cluster = serving(Some("pg"), &GUARDED);
        cluster.apply(Kind::SERVICE, "shop/s", exposed("y", on));
        let is_forwarded = || {
            cluster.settle();
            let config = cluster.get(Kind::CONFIG_MAP, "pg-ingress-config").unwrap().body::<ConfigMap>().unwrap();
            config.binary_data.text("ingress-config.json").is_some_and(|file| file.contains("10.96.0.9"))
                || cluster.all(Kind::STATEFUL_SET).iter().any(|it| it.json().to_string().contains("10.96.0.9"))
        };
        assert!(is_forwarded());
        let devices = cluster.tailnet.state().devices.len();
        cluster.apply(Kind::SERVICE, "shop/s", annotated(SUSPEND, Some("true")));
        cluster.apply(Kind::SERVICE, "shop/s", moved.clone());
        assert_eq!((is_forwarded(), cluster.tailnet.state().devices.len()), (false, devices), "{on:?}");
    }
}
