//! What every kind gets from its descriptor, shown on a kind that exists only here.
//!
//! Like a Gateway, a Widget has an optional CRD, is ours only through its class, and shares its status.

use serde_json::{Value, json};
use tailkeeper_engine::{ApiResource, Cached, ChildMeta, Kind, Name, Need};

use super::cluster::TestCluster;
use crate::base::labels::{self, FINALIZER};
use crate::base::{Cause, Condition, Problem, Settings, Subject};
use crate::cache::bodies::IngressClass;
use crate::cache::{Body, Crd, Descriptor, LastPass, Listing, ObjectExt, Ownership, StatusOwner, View};
use crate::controller::{Controller, Kinds};
use crate::converge::{self, DesiredState, Parent};
use crate::ingest::Coverage;
use crate::status::Report;

#[derive(serde::Deserialize)]
struct Widget {
    spec: Spec,
}

#[derive(serde::Deserialize)]
struct Spec {
    class: String,
    /// A ConfigMap for each. The name `bad` blocks the plan.
    parts: Vec<String>,
}

impl Body for Widget {
    const KIND: Kind = Kind(&ApiResource {
        name: "Widget",
        api_version: "example.com/v1",
        other_versions: &[],
        plural: "widgets",
        is_namespaced: true,
        alias: None,
    });
}

impl Parent for Widget {
    fn desired_state(_: &View, widget: &Cached<Self>) -> Result<DesiredState, Problem> {
        if widget.spec.parts.iter().any(|part| part == "bad") {
            return Err(Problem::new(Cause::Invalid, "bad"));
        }
        let meta = ChildMeta::labelled(labels::children_of("widget", widget.name()));
        let part =
            |name| meta.child(Kind::CONFIG_MAP, name).label(labels::PARENT_NAMESPACE, "shop").files([("k", "v")]);
        let children = widget.spec.parts.iter().map(part).collect();
        Ok(DesiredState { finalizers: vec![FINALIZER], children, ..DesiredState::default() })
    }
}

const WIDGET: Descriptor = Descriptor {
    kind: Widget::KIND,
    crd: Crd::Optional,
    decode: Widget::decode,
    resource: |_| None,
    ownership: Ownership {
        may_be_ours: |_, _| true,
        is_ours: |view, widget| {
            let class = widget.body::<Widget>().and_then(|it| view.get::<IngressClass>(&Name::global(&it.spec.class)));
            class.is_some_and(|class| class.spec.as_ref().unwrap().controller.as_deref() == Some("us"))
        },
    },
    parent_of: |_, meta| Subject::labelled(meta, Widget::KIND, "widget", None),
    index: |_, _| {},
    finalizers: &[FINALIZER],
    status: StatusOwner::Shared,
    listing: Listing::Never,
    devices: None,
    exposer: None,
};

const WIDGET_CONTROLLER: Controller = Controller {
    descriptor: &WIDGET,
    plan: converge::plan::<Widget>,
    close: |_, _| Vec::new(),
    tasks: &[],
    report: |view, widget| {
        Some(if widget.is_ours(view) {
            Report { conditions: vec![Condition::met("Ours", "Ours")], ..Report::default() }
        } else {
            Report { removed: vec!["Ours"], ..Report::default() }
        })
    },
};

const KINDS: Kinds = Kinds { controllers: &[WIDGET_CONTROLLER], components: &[] };

const NAME: &str = "shop/w";

fn edit(cluster: &TestCluster, spec: Value) {
    cluster.apply(Widget::KIND, NAME, json!({ "spec": spec }));
}

fn set_class(cluster: &TestCluster, controller: &str) {
    cluster.apply(Kind::INGRESS_CLASS, "c", json!({ "spec": { "controller": controller } }));
}

/// A Widget of ours with the parts `a` and `b`, on which another controller has a finalizer and a condition.
fn served() -> TestCluster {
    let cluster = TestCluster::with(KINDS);
    let theirs = json!({ "type": "Theirs", "status": "True" });
    let widget = json!({ "metadata": { "finalizers": ["theirs"] }, "status": { "conditions": [theirs] } });
    cluster.apply(Widget::KIND, NAME, widget);
    edit(&cluster, json!({ "class": "c", "parts": ["a", "b"] }));
    cluster.drain();
    assert_eq!(state(&cluster), "parts: , finalizers: theirs, conditions: Theirs");
    set_class(&cluster, "us");
    cluster.drain();
    cluster
}

fn state(cluster: &TestCluster) -> String {
    let (widget, mut parts) = (cluster.get(Widget::KIND, NAME).unwrap(), cluster.names(Kind::CONFIG_MAP));
    parts.retain(|name| name != "tailkeeper-owner");
    let finalizers = widget.meta.finalizers.join(" ").replace(FINALIZER, "ours");
    let conditions =
        Vec::from_iter(crate::records::stored::conditions(&widget).into_iter().map(|condition| condition.name));
    format!("parts: {}, finalizers: {finalizers}, conditions: {}", parts.join(" "), conditions.join(" "))
}

#[test]
fn children_finalizers_and_conditions_follow_the_parent() {
    let whole = "parts: a b, finalizers: theirs ours, conditions: Theirs Ours";
    type Row = (&'static str, fn(&TestCluster), &'static str);
    let rows: [Row; 9] = [
        ("nothing changes", |_| {}, whole),
        ("a child is deleted", |it| it.delete(Kind::CONFIG_MAP, "a"), whole),
        (
            "our finalizer is removed",
            |it| it.apply(Widget::KIND, NAME, json!({ "metadata": { "finalizers": ["theirs"] } })),
            whole,
        ),
        (
            "a part is replaced",
            |it| edit(it, json!({ "parts": ["b", "c"] })),
            "parts: b c, finalizers: theirs ours, conditions: Theirs Ours",
        ),
        ("the plan is blocked", |it| edit(it, json!({ "parts": ["bad"] })), whole),
        ("the spec cannot be read", |it| edit(it, json!({ "parts": 1 })), whole),
        ("its class goes to another", |it| set_class(it, "them"), "parts: , finalizers: theirs, conditions: Theirs"),
        (
            "it names another class",
            |it| edit(it, json!({ "class": "d" })),
            "parts: , finalizers: theirs, conditions: Theirs",
        ),
        ("it is deleted", |it| it.delete(Widget::KIND, NAME), "parts: , finalizers: theirs, conditions: Theirs Ours"),
    ];
    for (event, change, expected) in rows {
        let cluster = served();
        change(&cluster);
        cluster.drain();
        assert_eq!(state(&cluster), expected, "{event}");
    }
}

#[test]
fn a_tampered_child_is_mended_and_what_others_added_stays() {
    let cluster = served();
    cluster.apply(Kind::CONFIG_MAP, "a", json!({ "binaryData": { "k": "eA==", "theirs": "eA==" } }));
    cluster.drain();
    assert_eq!(
        cluster.get(Kind::CONFIG_MAP, "a").unwrap().json()["binaryData"],
        json!({ "k": "dg==", "theirs": "eA==" })
    );
}

#[test]
fn an_object_that_is_not_ours_is_never_overwritten_and_what_it_would_replace_stays() {
    let cluster = served();
    cluster.apply(Kind::CONFIG_MAP, "c", json!({ "data": { "theirs": "1" } }));
    let version = || cluster.get(Kind::CONFIG_MAP, "c").unwrap().meta.resource_version.clone();
    let before = version();
    edit(&cluster, json!({ "parts": ["c"] }));
    cluster.drain();
    let problem =
        cluster.cache.read(|view| LastPass::problem_of(view, &Subject::Parent(Widget::KIND, Name::new("shop", "w"))));
    assert_eq!((problem.unwrap().cause, version()), (Cause::NameTaken, before));
    assert!(state(&cluster).starts_with("parts: a b c,"));
    cluster.delete(Kind::CONFIG_MAP, "c");
    cluster.drain();
    assert!(state(&cluster).starts_with("parts: c,"));
}

#[test]
fn children_stay_when_their_parent_is_absent() {
    let cluster = served();
    cluster.apply(Widget::KIND, NAME, json!({ "metadata": { "finalizers": [] } }));
    cluster.delete(Widget::KIND, NAME);
    cluster.drain();
    assert_eq!(cluster.names(Kind::CONFIG_MAP), ["a", "b", "tailkeeper-owner"]);
}

#[test]
fn an_optional_kind_is_watched_along_with_its_crd() {
    let watches = Coverage::Everything.watches(&Settings::default(), KINDS);
    assert!(watches.iter().any(|watch| watch.kind == Widget::KIND && watch.need == Need::WithCrd));
    assert!(watches.iter().any(|watch| watch.only == Some(("metadata.name", "widgets.example.com".into()))));
}

#[test]
fn different_edits_of_a_child_are_no_fight() {
    let cluster = TestCluster::new();
    cluster.apply(tailkeeper_api::ProxyGroup::KIND, "pg", super::cluster::group("egress", 1));
    cluster.settle();
    let spec = || cluster.get(Kind::STATEFUL_SET, "pg").unwrap().json()["spec"].take();
    let before = spec();
    for edit in [
        json!({ "replicas": 5 }),
        json!({ "template": { "spec": { "serviceAccountName": "other" } } }),
        json!({ "template": { "spec": { "volumes": null } } }),
        json!({ "template": { "spec": { "initContainers": null } } }),
    ] {
        cluster.apply(Kind::STATEFUL_SET, "pg", json!({ "spec": edit }));
        cluster.drain();
        assert_eq!(spec(), before, "{edit}");
    }
}
