use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::LazyLock,
};

use serde_json::json;
use tokio::time::timeout;

use super::*;
use crate::{Family, ObjectExt, Sandbox, cluster::Client, runtime::block_on};

const CONFIG_MAPS: &str = "/api/v1/namespaces/default/configmaps";
/// Long enough for an event to arrive if nothing holds it back.
const MOMENT: Duration = Duration::from_millis(300);

/// The administrator's client behind a proxy of its own.
struct Replica {
    client: Client,
    proxy: ApiProxy,
    traffic: Arc<Traffic>,
    watches: Watches,
}

impl Replica {
    fn of(sandbox: &Sandbox) -> Self {
        let (traffic, watches, plane) = (Arc::<Traffic>::default(), Watches::default(), &sandbox.control_plane);
        let proxy = ApiProxy::start("one", plane.client.clone(), &plane.pki, traffic.clone(), watches.clone()).unwrap();
        let mut client = plane.client.clone();
        client.url = proxy.url.as_str().into();
        Self { client, proxy, traffic, watches }
    }

    /// The status, which is 0 when there was no answer.
    fn create(&self, name: &str) -> u16 {
        let created = block_on(self.client.post(CONFIG_MAPS, &json!({"metadata": {"name": name}})));
        created.map_or_else(|error| error.code, |_| 201)
    }

    fn watch(&self, name: &str) -> reqwest::Response {
        self.watch_from(name, "0")
    }

    fn watch_from(&self, name: &str, version: &str) -> reqwest::Response {
        let path = format!("{CONFIG_MAPS}?watch=true&resourceVersion={version}&fieldSelector=metadata.name={name}");
        block_on(self.client.request(http::Method::GET, &path).send()).unwrap()
    }
}

/// The type of the next event, or what happened instead.
fn next(watch: &mut reqwest::Response, limit: Duration) -> String {
    match block_on(async { timeout(limit, watch.chunk()).await }) {
        Ok(Ok(Some(event))) => serde_json::from_slice::<Value>(&event).unwrap()["type"].text().to_owned(),
        Ok(Ok(None)) => "ended".into(),
        Ok(Err(_)) => "broken".into(),
        Err(_) => "silent".into(),
    }
}

/// Locked, because one test restarts its API server.
static SANDBOX: LazyLock<Mutex<Sandbox>> =
    LazyLock::new(|| Sandbox::builder().family(Family::Ipv6).bare().start().unwrap().into());

#[test]
fn requests_are_recorded_and_disturbed() {
    let sandbox = SANDBOX.lock();
    let replica = Replica::of(&sandbox);
    let exists = |name| sandbox.cluster().get("ConfigMap", &format!("default/{name}")).unwrap().is_some();
    let _faults = replica.traffic.inject(|call| match call.name.as_str() {
        "conflicting" => Some(Fault::Status(409)),
        "unanswered" => Some(Fault::LostReply),
        _ => None,
    });
    let names = ["plain", "conflicting", "unanswered"];
    assert_eq!(names.map(|name| (replica.create(name), exists(name))), [(201, true), (409, false), (0, true)]);
    let stranger = replica
        .client
        .as_pod(&json!({"metadata": {"name": "p", "namespace": "default"}, "spec": {"serviceAccountName": "default"}}));
    assert_eq!(block_on(stranger.get(CONFIG_MAPS)).unwrap_err().code, 403);

    let changes = replica.traffic.changes_since(0);
    let recorded: Vec<_> = changes.iter().map(|call| (call.name.as_str(), call.status)).collect();
    assert_eq!(recorded, [("plain", Some(201)), ("conflicting", Some(409)), ("unanswered", None)]);
    let [refused] = &replica.traffic.forbidden()[..] else { panic!("expected one refusal") };
    assert_eq!((refused.verb, &*refused.resource, &*refused.namespace), (Verb::List, "configmaps", "default"));
}

#[test]
fn watches_are_paused_delayed_expired_and_dropped() {
    let (sandbox, limit) = (SANDBOX.lock(), crate::patience());
    let replica = Replica::of(&sandbox);
    let mut watch = replica.watch("watched");
    let pause = replica.watches.pause(&["configmaps"]);
    replica.create("watched");
    assert_eq!(next(&mut watch, MOMENT), "silent");
    drop(pause);
    assert_eq!(next(&mut watch, limit), "ADDED");

    let _delay = replica.watches.delay(limit);
    sandbox.cluster().delete("ConfigMap", "default/watched").unwrap();
    assert_eq!(next(&mut watch, MOMENT), "silent");
    replica.watches.expire_all();
    assert_eq!([(); 2].map(|()| next(&mut watch, limit)), ["ERROR", "ended"]);

    let mut watch = replica.watch("absent");
    replica.watches.drop_all();
    assert_eq!(next(&mut watch, limit), "broken");
}

#[test]
fn a_fault_that_never_strikes_fails_its_test_unless_it_may_miss() {
    let sandbox = SANDBOX.lock();
    let Replica { traffic, watches, proxy, .. } = &Replica::of(&sandbox);
    let faults: [&dyn Fn() -> Injection; 6] = [
        &|| traffic.inject(|_| Some(Fault::LostRequest)),
        &|| watches.pause(&["*"]),
        &|| watches.delay(MOMENT),
        &|| watches.drop_all(),
        &|| watches.expire_all(),
        &|| proxy.cut_off(),
    ];
    for inject in faults {
        drop(inject().may_miss());
        let panic = catch_unwind(AssertUnwindSafe(|| drop(inject()))).unwrap_err();
        let message = panic.downcast_ref::<String>().unwrap();
        assert!(message.contains(file!()) && message.ends_with("never struck"), "{message}");
    }
}

#[test]
fn the_barrier_waits_for_late_events_and_for_a_relist() {
    let sandbox = SANDBOX.lock();
    let replica = Replica::of(&sandbox);
    let list = || block_on(replica.client.get(&format!("{CONFIG_MAPS}?fieldSelector=metadata.name=late"))).unwrap();
    let told_at_barrier = || {
        replica.proxy.catch_up().unwrap();
        replica.proxy.delivered().mark()
    };
    let _watch = replica.watch("late");
    let delay = replica.watches.delay(MOMENT);
    replica.create("late");
    assert_eq!(told_at_barrier(), 1);
    sandbox.cluster().delete("ConfigMap", "default/late").unwrap();
    assert_eq!(told_at_barrier(), 2);
    drop(delay);

    let pause = replica.watches.pause(&["configmaps"]);
    replica.create("late");
    pause.wait_for_hits(1).unwrap();
    assert_eq!(told_at_barrier(), 2);
    replica.watches.expire_all();
    drop(pause);
    std::thread::scope(|scope| {
        let barrier = scope.spawn(told_at_barrier);
        let _watch = replica.watch_from("late", list()["metadata"]["resourceVersion"].text());
        assert_eq!(barrier.join().unwrap(), 3);
    });
}

#[test]
fn a_replica_that_is_cut_off_neither_hears_nor_writes() {
    let sandbox = SANDBOX.lock();
    let (cut, whole) = (Replica::of(&sandbox), Replica::of(&sandbox));
    let mut watch = cut.watch("news");
    let cut_off = cut.proxy.cut_off();
    assert_eq!(whole.create("news"), 201);
    assert_eq!(next(&mut watch, MOMENT), "silent");
    let stale = json!({"metadata": {"name": "stale"}});
    assert!(block_on(async { timeout(MOMENT, cut.client.post(CONFIG_MAPS, &stale)).await }).is_err());

    drop(cut_off);
    assert_eq!(next(&mut watch, crate::patience()), "ADDED");
    assert_eq!(cut.create("stale"), 201);
}

#[test]
fn objects_and_the_kubelet_survive_a_restart_of_the_api_server() {
    let sandbox = SANDBOX.lock();
    let (cluster, replica) = (sandbox.cluster(), Replica::of(&sandbox));
    replica.create("lasting");
    sandbox.restart_api_server().unwrap();
    assert_eq!(replica.create("lasting"), 409);

    let spec = json!({"containers": [{"name": "web", "image": "nginx"}]});
    let history = cluster.history("Pod", "", || {
        cluster.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec})).unwrap();
        cluster.wait("Pod", "default/web", &mut |pod| pod.unwrap()["status"]["phase"] == "Running").unwrap();
    });
    let history = history.unwrap();
    let phases: Vec<_> = history.iter().map(|pods| pods.first().map(|pod| pod["status"]["phase"].text())).collect();
    assert_eq!(phases, [None, Some("Pending"), Some("Pending"), Some("Running")]);
    assert!(history[3][0]["status"]["podIP"].text().starts_with("fd00:"));
}
