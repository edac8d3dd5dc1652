//! Which Pods are annotated, so that their kubelet refreshes their files.

use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::{Kind, Object};

use super::cluster::{TestCluster, egress, group};
use crate::cache::Body;
use crate::workload::files;

fn marks(cluster: &TestCluster) -> Vec<Option<String>> {
    let mark = |pod: &Object| pod.meta.annotation("tailkeeper.dev/files").map(str::to_owned);
    cluster.all(Kind::POD).iter().map(|pod| mark(pod)).collect()
}

fn running_group() -> TestCluster {
    let cluster = TestCluster::new();
    cluster.apply(ProxyGroup::KIND, "pg", group("egress", 2));
    cluster.settle();
    cluster
}

#[test]
fn a_pod_is_annotated_when_a_file_that_it_reads_changes_and_only_then() {
    type Change = fn(&TestCluster);
    let cases: [(&str, Change, [bool; 2]); 6] = [
        ("logging in, which drops the keys", |_| {}, [false; 2]),
        ("its state", |it| it.write_files("pg-0", &[("https_endpoint", "x")]), [false; 2]),
        (
            "a label on its config",
            |it| it.apply(Kind::SECRET, "pg-0-config", json!({ "metadata": { "labels": { "a": "b" } } })),
            [false; 2],
        ),
        ("a new key for one", |it| it.expire("pg-1"), [false, true]),
        ("a new member", |it| it.apply(Kind::SERVICE, "shop/db", egress("db.tail1.ts.net", Some("pg"))), [true; 2]),
        ("new names", |it| it.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "hostnamePrefix": "x" } })), [true; 2]),
    ];
    for (what, change, expected) in cases {
        let cluster = running_group();
        change(&cluster);
        cluster.settle();
        assert_eq!(Vec::from_iter(marks(&cluster).iter().map(Option::is_some)), expected, "{what}");
    }
}

#[test]
fn a_restart_annotates_nothing_and_hides_no_change() {
    let cluster = running_group();
    let restart = || {
        ["pg-0", "pg-1"].iter().for_each(|pod| cluster.cache.engine.forget(&files::TASK.on(pod)));
        files::record_initial_files(&cluster.cache);
    };
    let rename = |prefix: &str| {
        cluster.apply(ProxyGroup::KIND, "pg", json!({ "spec": { "hostnamePrefix": prefix } }));
        cluster.settle();
        marks(&cluster)
    };
    restart();
    assert_eq!(cluster.fresh_writes(), Vec::<String>::new());
    let first = rename("a");
    assert!(first.iter().all(Option::is_some));

    // As if the operator had died between the config and the annotation.
    assert_ne!(rename("b"), first);
    let stale: Value = json!({ "metadata": { "annotations": { "tailkeeper.dev/files": first[0] } } });
    cluster.apply(Kind::POD, "pg-0", stale);
    restart();
    assert_eq!(cluster.fresh_writes(), ["update Pod tailscale/pg-0"]);
}
