//! Builds the status tree from the cache.

use std::cmp::Reverse;
use std::sync::Arc;

use tailkeeper_api::annotations::PROXY_GROUP;
use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Name, Object};

use super::advisories;
use super::tree::{Health, Node, Replica, TailscaleService};
use crate::base::{Problem, Subject, TailnetName, problem};
use crate::cache::{Body, Index, Listing, ObjectExt, View, official};
use crate::cli::target::{Target, listed_kinds};
use crate::installation::least_privilege;
use crate::kinds::{self, api_proxy};
use crate::records::template::Inherited;
use crate::records::{NameEntry, NameRecord, health, installation};
use crate::status::{self, Summary, tailnet_faults};
use crate::tailscale_service::{self, NameSummary, registry};
use crate::wave;
use crate::workload::inherit;

/// Works out each object's status as the aggregator would, whether or not the operator runs.
pub fn from_cluster(view: &View, target: Option<&Target>) -> Vec<Node> {
    // With a target these are not shown, but `--watch` still wakes on what they read.
    let operator_nodes = operator_nodes(view);
    let mut objects = objects_of_listed_kinds(view);
    objects.retain(|object| status::is_listed(view, object));

    if let Some(target) = target {
        objects.retain(|object| target.matches(&object.subject()));
        return objects.into_iter().map(|object| object_node(view, object)).collect();
    }

    let mut nodes = operator_nodes;
    for object in objects {
        if is_shown_under_its_group(view, object) {
            continue;
        }
        let node = object_node(view, object);
        if !node.health.ready || !is_shown_only_when_faulty(object) {
            nodes.push(node);
        }
    }
    nodes
}

/// Shows what the operator has written on the objects, which needs no rights outside their namespace.
pub fn from_stored_status(view: &View, target: Option<&Target>) -> Vec<Node> {
    let mut nodes = Vec::new();
    for object in objects_of_listed_kinds(view) {
        // The annotation counts too, since an app's team need not know the operator's settings, such as its ingress class.
        let is_ours = object.is_parent() && (object.is_ours(view) || object.meta.annotation(health::HEALTH).is_some());
        if is_ours && target.is_none_or(|target| target.matches(&object.subject())) {
            let mut node = node_from_summary(object, status::health::summary(object));
            // The seal is in a Secret, which the team cannot read. A forged record would mislead only its author.
            if let Some(entry) = NameRecord::unverified(object).and_then(|record| record.current) {
                node.tailscale_service = Some(published_service(&entry, &node));
            }
            nodes.push(node);
        }
    }
    nodes
}

fn objects_of_listed_kinds<'a>(view: &View<'a>) -> Vec<&'a Arc<Object>> {
    listed_kinds().flat_map(|listed| view.objects(listed.kind)).collect()
}

fn is_shown_under_its_group(view: &View, object: &Object) -> bool {
    if !object.kind.is_namespaced || object.exposer().is_none() {
        return false;
    }
    let Some(group) = object.meta.annotation(PROXY_GROUP) else { return false };
    view.object(ProxyGroup::KIND, &Name::global(group)).is_some()
}

fn is_shown_only_when_faulty(object: &Object) -> bool {
    object.descriptor().is_some_and(|descriptor| matches!(descriptor.listing, Listing::WhenFaulty(_)))
}

/// The nodes that stand for no object: the operator itself if it has a problem, and its API server proxy if it has one.
fn operator_nodes(view: &View) -> Vec<Node> {
    let mut nodes = Vec::new();
    if let Some(problem) = operator_problem(view) {
        let name = view.settings.own_namespace.clone();
        nodes.push(Node { kind: "Operator", name, health: Health::from(Some(problem)), ..Node::default() });
    }
    if let Some(Summary { problem, addresses, .. }) = api_proxy::status::summary(view) {
        let name = api_proxy::NAME.into();
        let mut node =
            Node { kind: "APIServerProxy", name, health: Health::from(problem), addresses, ..Node::default() };
        add_inherited_template(&mut node, view, &api_proxy::TASK.on(""));
        node.warnings = advisories::of_operators_device(view, &api_proxy::TASK.on(""));
        add_turn(&mut node, view, &api_proxy::TASK.on(""));
        nodes.push(node);
    }
    nodes
}

/// A fault of the operator's own credentials, or else a Role that it should have narrowed by now.
fn operator_problem(view: &View) -> Option<Problem> {
    if let Some(problem) = tailnet_faults::of_credentials(view, &TailnetName::OWN) {
        return Some(problem);
    }
    if !installation::is_reconciled(view) || official::running(view).is_some() {
        return None;
    }
    let role = least_privilege::broad_role(view)?;
    Some(problem!(
        WriteFailed,
        "{role:?} lets proxies read every Secret beside them; see the operator's log for why it has not been narrowed"
    ))
}

fn object_node(view: &View, object: &Arc<Object>) -> Node {
    let mut node = node_from_summary(object, kinds::ALL.report(view, object).summary);
    add_inherited_template(&mut node, view, &object.subject());
    node.tailscale_service = tailscale_service_of(view, object, &node);
    if let Some(group) = object.body::<ProxyGroup>() {
        if group.spec.type_ == ProxyGroupType::KubeApiServer {
            node.warnings = advisories::of_api_server_group(view, &object.subject());
        }
        node.variant = Some(group.spec.type_.as_str());
        node.serves = member_nodes(view, &object.meta.name);
    }
    add_turn(&mut node, view, &object.subject());
    node
}

/// The Tailscale Service that the object holds, if it holds one.
fn tailscale_service_of(view: &View, object: &Object, node: &Node) -> Option<TailscaleService> {
    if let Some(NameSummary { name, addresses, is_shared }) = tailscale_service::summary(view, object) {
        return Some(TailscaleService { name: name.to_string(), addresses, shared: is_shared });
    }
    // The tailnet has yet to answer.
    object.exposer()?;
    let entry = registry::name_record(view, object).current?;
    if registry::is_held_by_another(view, object, &entry) {
        return None;
    }
    Some(published_service(&entry, node))
}

/// A Tailscale Service, with those of its addresses that the object publishes.
fn published_service(entry: &NameEntry, node: &Node) -> TailscaleService {
    let addresses = node.addresses.iter().filter_map(|address| address.parse().ok()).collect();
    TailscaleService { name: entry.name.to_string(), addresses, shared: false }
}

/// The nodes of the objects that a ProxyGroup serves.
fn member_nodes(view: &View, group: &str) -> Vec<Node> {
    let all_members = view.members(&Index::GroupMembers(group.to_owned()));
    let mut members: Vec<_> = all_members.iter().filter(|member| member.is_ours(view)).collect();
    members.sort_by_key(|member| Reverse(member.kind));
    members.into_iter().map(|member| object_node(view, member)).collect()
}

fn node_from_summary(object: &Object, summary: Summary) -> Node {
    let replicas = summary.replicas.into_iter().map(|replica| Replica {
        name: replica.name,
        health: Health::from(replica.problem),
        device: replica.fqdn,
        ips: replica.ips,
    });
    Node {
        kind: object.kind.name,
        namespace: object.meta.namespace.to_string(),
        name: object.meta.name.to_string(),
        health: Health::from(summary.problem),
        desired_replicas: summary.count.map(|count| count.desired),
        ready_replicas: summary.count.map(|count| count.ready),
        addresses: summary.addresses,
        tags: summary.tags,
        public: summary.is_public,
        replicas: replicas.collect(),
        ..Node::default()
    }
}

/// If the owner's Pod template is inherited, adds what a refresh would change.
fn add_inherited_template(node: &mut Node, view: &View, owner: &Subject) {
    if let Some((_workload, inherited)) = Inherited::of(view, owner) {
        node.refresh_closes = inherit::weaknesses(&inherited);
        node.inherited = Some(inherited.differences);
    }
}

/// If the owner's workload is in the line for a change to many, says what waits for what.
fn add_turn(node: &mut Node, view: &View, owner: &Subject) {
    if let Some(note) = wave::note(view, owner) {
        node.warnings.push(note);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tailkeeper_engine::Kind;

    use super::*;
    use crate::cli::status::render;
    use crate::tests::cluster::{TestCluster, exposed, group};

    #[test]
    fn an_object_on_a_group_shows_its_tailscale_service() {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "pg", group("ingress", 1));
        cluster.apply(Kind::SERVICE, "shop/web", exposed("web", Some("pg")));
        cluster.apply(Kind::SERVICE, "shop/alone", exposed("alone", None));
        cluster.set_endpoint("shop/web", true);
        cluster.settle();

        let target = "service".parse().ok();
        for gather in [from_cluster, from_stored_status] {
            let nodes = cluster.cache.read(|view| gather(view, target.as_ref()));
            let service_of = |name: &str| json!(nodes.iter().find(|node| node.name == name))["tailscaleService"].take();
            assert_eq!(service_of("web")["name"], "svc:web");
            assert!(service_of("alone").is_null());
            assert!(render::tree(&nodes).contains("  svc:web"));
        }
    }

    #[test]
    fn a_running_api_server_proxy_without_the_fix_is_named() {
        let cluster = TestCluster::new();
        cluster.apply(ProxyGroup::KIND, "api", group("kube-apiserver", 1));
        cluster.apply(ProxyGroup::KIND, "in", group("ingress", 1));
        cluster.apply(Kind::SERVICE_ACCOUNT, api_proxy::NAME, json!({}));
        let shown_with = |image: &str| {
            for (parent_type, parent, container) in [
                ("proxygroup", "api", "tailscale"),
                ("proxygroup", "in", "tailscale"),
                ("api-proxy", api_proxy::NAME, "authenticator"),
            ] {
                let labels = crate::base::labels::children_of(parent_type, parent);
                let status =
                    json!({ "containerStatuses": [{ "name": container, "image": image, "state": { "running": {} } }] });
                cluster.apply(
                    Kind::POD,
                    &format!("{parent}-0"),
                    json!({ "metadata": { "labels": labels }, "status": status }),
                );
            }
            cluster.cache.read(|view| {
                let device = advisories::of_operators_device(view, &api_proxy::TASK.on(""));
                render::tree(&from_cluster(view, None)) + &device.concat()
            })
        };
        let old = shown_with("tailscale/k8s-proxy:v1.102.5");
        assert!(old.contains("v1.102.5 in api-0 lacks") && old.contains("in tailkeeper-api-proxy-0 lacks"), "{old}");
        assert!(!old.contains("in in-0 lacks"), "{old}");
        assert!(!shown_with("tailscale/k8s-proxy:v1.104.7").contains("TS-2026-018"));
    }
}
