//! The shipped RBAC goes by the list of kinds, so that a new kind cannot be left out of it.

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::Value;
use tailkeeper_engine::Kind;

use crate::base::Settings;
use crate::cache::{Descriptor, StatusOwner};
use crate::ingest::Coverage;
use crate::kinds;

/// Whether the operator may do this, anywhere or only in its own namespace.
fn may(verb: &str, kind: Kind, subresource: &str, name: Option<&str>, is_local: bool) -> bool {
    static MANIFESTS: std::sync::LazyLock<Vec<Value>> = std::sync::LazyLock::new(|| {
        let documents = include_str!("../../deploy/install.yaml").split("\n---\n");
        documents.filter(|text| text.contains("\nrules:")).map(|text| serde_saphyr::from_str(text).unwrap()).collect()
    });
    let roles = MANIFESTS.iter().filter(|role| role["metadata"]["name"] == "tailkeeper");
    let roles = roles.filter(|role| role["kind"] == "ClusterRole" || is_local);
    let mut rules = roles.flat_map(|role| serde_json::from_value::<Vec<PolicyRule>>(role["rules"].clone()).unwrap());
    let has = |list: &Option<Vec<String>>, item: &str| list.iter().flatten().any(|listed| listed == item);
    rules.any(|rule| {
        rule.verbs.iter().any(|granted| granted == verb)
            && has(&rule.api_groups, kind.api_version.split_once('/').map_or("", |(group, _)| group))
            && has(&rule.resources, &format!("{}{subresource}", kind.plural))
            && (rule.resource_names.is_none() || name.is_some_and(|name| has(&rule.resource_names, name)))
    })
}

#[test]
fn every_watch_is_permitted() {
    for watch in Coverage::Everything.watches(&Settings::default(), kinds::ALL) {
        let name = watch.only.as_ref().map(|(_, value)| value.as_str());
        for verb in ["list", "watch"] {
            assert!(may(verb, watch.kind, "", name, !watch.namespace.is_empty()), "cannot {verb} {watch:?}");
        }
    }
}

#[test]
fn every_kind_can_be_written() {
    for &Descriptor { kind, status, finalizers, .. } in
        kinds::ALL.descriptors().filter(|it| it.status != StatusOwner::Others)
    {
        let owner_references =
            (status == StatusOwner::Operator && !finalizers.is_empty()).then_some(("update", "/finalizers"));
        for (verb, subresource) in
            [("get", ""), ("patch", ""), ("patch", "/status")].into_iter().chain(owner_references)
        {
            assert!(may(verb, kind, subresource, None, false), "cannot {verb} {}{subresource}", kind.plural);
        }
    }
    assert!(!may("delete", Kind::INGRESS, "", None, false));
}

#[test]
fn network_policies_can_be_written_beside_the_proxies_and_nowhere_else() {
    for verb in ["get", "create", "patch", "delete"] {
        assert!(may(verb, Kind::NETWORK_POLICY, "", None, true), "cannot {verb}");
        assert!(!may(verb, Kind::NETWORK_POLICY, "", None, false), "can {verb} anywhere");
    }
}

#[test]
fn every_crd_that_we_ship_has_a_descriptor() {
    let crds = include_str!("../../deploy/install.yaml").matches("kind: CustomResourceDefinition").count();
    assert_eq!(crds, kinds::ALL.descriptors().filter(|it| it.crd.is_shipped()).count());
}
