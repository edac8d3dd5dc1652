//! Targets on a control server that has a MagicDNS domain of its own.

use serde_json::json;
use tailkeeper_rules::{RuleId, Settings, World, validate};

use crate::support::{custom, resource, service};

const TAILSCALE: &str = "https://controlplane.tailscale.com";
const HEADSCALE: &str = "https://headscale.example.com";

#[test]
fn a_target_may_leave_ts_net_only_where_its_proxies_log_in_elsewhere() {
    // The operator's login server, that of the group's Tailnet, the target, and whether it is accepted.
    for (own, of_group, target, is_accepted) in [
        (TAILSCALE, None, "db.tail1.ts.net", true),
        (TAILSCALE, None, "db.example.com", false),
        ("https://Login.Tailscale.com.:443/", None, "db.example.com", false),
        ("", None, "db.example.com", false),
        ("https://nottailscale.com", None, "db.example.com", true),
        (HEADSCALE, None, "db.net.example.com.", true),
        (HEADSCALE, None, "db.tail1.ts.net", true),
        (HEADSCALE, None, "db.ts.net", false),
        (HEADSCALE, None, "db", false),
        (HEADSCALE, None, "db..example.com", false),
        (HEADSCALE, None, "100.64.0.1", false),
        (HEADSCALE, None, "https://db.example.com", false),
        (TAILSCALE, Some(HEADSCALE), "db.example.com", true),
        (HEADSCALE, Some(TAILSCALE), "db.example.com", false),
    ] {
        let settings = Settings::default();
        let mut world = World::new(&settings);
        world.set_login_url(own);
        let tailnet = custom("Tailnet", "t", json!({"loginUrl": of_group, "credentials": {"secretName": "s"}}));
        let group = custom("ProxyGroup", "g", json!({"type": "egress", "tailnet": of_group.map(|_| "t")}));
        [tailnet, group].iter().for_each(|object| drop(world.insert(resource(object).unwrap())));
        let spec = json!({"type": "ExternalName", "externalName": "x", "ports": [{"port": 80}]});
        let egress = service("shop", "db", &[("tailnet-fqdn", target), ("proxy-group", "g")], spec);
        let findings = validate(&resource(&egress).unwrap(), None, &settings, &world);
        let is_refused = findings.iter().any(|finding| finding.rule == RuleId::ServiceTargetFqdn);
        assert_eq!(!is_refused, is_accepted, "{own} {of_group:?} {target}");
    }
}
