//! What wakes a pass, on a cluster in memory.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::cache::Listed;
use crate::{
    Cache, Check, ChildMeta, Cluster, Fact, IndexKey, Kind, Missing, Name, Object, Pace, Step, Subscriber, Trigger,
    View, WriteError, Writer,
};

#[derive(PartialEq, Eq, Hash)]
struct Colour(String);

impl IndexKey for Colour {}

#[derive(PartialEq)]
struct Weight(u8);

impl Fact for Weight {
    type Key = &'static str;
}

const PASS: &str = "the pass";

/// It starts with the red ConfigMap `a` and the blue ConfigMap `b`.
struct Rig {
    writer: Arc<Writer>,
    subscriber: Arc<Subscriber<&'static str>>,
}

fn name(name: &str) -> Name {
    Name::new("home", name)
}

fn colour(object: &Object) -> Option<String> {
    object.meta.label("colour").map(Into::into)
}

fn painted(colour: &str) -> Value {
    json!({ "metadata": { "labels": { "colour": colour } } })
}

impl Rig {
    fn new() -> Self {
        let cache = Cache::new(|kind, json| {
            let mut object = Object::new(kind, json, Ok(Arc::new(())))?;
            object.add_to(colour(&object).map(Colour));
            object.keep_json(json, &Default::default());
            Ok(object)
        });
        let nowhere = Cluster::connect(kube::Config::new("http://localhost".parse().unwrap())).unwrap();
        let subscriber = cache.subscribe("test", vec![PASS], |_| Vec::new(), |_| crate::Flow::default());
        let rig = Self { writer: Writer::new(nowhere.in_memory(cache.clone()), cache, || true), subscriber };
        rig.create("a", "red");
        rig.create("b", "blue");
        rig
    }

    fn get(&self, object: &str) -> Arc<Object> {
        self.writer.cache.read(|view| view.object(Kind::CONFIG_MAP, &name(object)).unwrap().clone())
    }

    fn take(&self, step: Step<()>) -> Result<(), WriteError> {
        self.writer.take(step).now_or_never().unwrap()?;
        Ok(())
    }

    fn create(&self, object: &str, colour: &str) {
        let child = ChildMeta::default().child(Kind::CONFIG_MAP, object).with(painted(colour));
        self.take(Step::Create(name(object), child)).unwrap();
    }

    fn edit(&self, object: &str, patch: Value) {
        self.take(Step::edit(&self.get(object), patch)).unwrap();
    }

    fn touch(&self, object: &str) {
        self.edit(object, json!({ "data": { "key": "value" } }));
    }

    fn delete(&self, object: &str) {
        self.take(Step::Delete(self.get(object))).unwrap();
    }

    fn weigh(&self, weight: u8) {
        self.writer.cache.set_fact(&"scales", &"a", Some(Weight(weight)));
    }

    async fn pass(&self, read: impl FnOnce(&View)) {
        self.woken();
        let read_and_stay = |view: &View| {
            read(view);
            Some(())
        };
        self.subscriber.read(&PASS, read_and_stay).await;
    }

    /// How soon the pass is due, and why.
    fn woken(&self) -> String {
        let queue = &self.subscriber.queue;
        let due = [("now", 0), ("soon", 1)].into_iter().find_map(|(when, seconds)| {
            queue.take_due(Duration::from_secs(seconds)).map(|(_, trigger)| format!("{when}: {trigger}"))
        });
        queue.done(&PASS);
        due.unwrap_or_default()
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_wakes_exactly_the_pass_that_read_it() {
    type Read = fn(&View);
    type Row = (Read, fn(&Rig), &'static str);
    let object: Read = |view| _ = view.object(Kind::CONFIG_MAP, &name("a"));
    let absent: Read = |view| _ = view.object(Kind::CONFIG_MAP, &name("c"));
    let aspect: Read = |view| _ = view.aspect(Kind::CONFIG_MAP, &name("a"), colour);
    let spec: Read = |view| _ = view.spec_of(Kind::CONFIG_MAP, &name("a"));
    let reds: Read = |view| _ = view.members(&Colour("red".into()));
    let all: Read = |view| _ = view.objects(Kind::CONFIG_MAP);
    let any: Read = |view| _ = view.has_any(Kind::CONFIG_MAP);
    let fact: Read = |view| _ = view.fact::<Weight>(&"a");
    let batched: Read = |view| _ = view.batched(|| view.object(Kind::CONFIG_MAP, &name("a")));
    let unwatched: Read = |view| _ = view.unwatched(|| view.object(Kind::CONFIG_MAP, &name("a")));
    let both_paces: Read = |view| {
        view.batched(|| view.object(Kind::CONFIG_MAP, &name("a")));
        view.aspect(Kind::CONFIG_MAP, &name("a"), colour);
    };
    let (a, b, c) = ("now: ConfigMap home/a changed", "now: ConfigMap home/b changed", "now: ConfigMap home/c changed");
    let rows: [Row; 27] = [
        (object, |rig| rig.touch("a"), a),
        (object, |rig| rig.delete("a"), a),
        (object, |rig| rig.touch("b"), ""),
        (absent, |rig| rig.create("c", "red"), c),
        (aspect, |rig| rig.touch("a"), ""),
        (aspect, |rig| rig.edit("a", painted("green")), a),
        (aspect, |rig| rig.delete("a"), a),
        (spec, |rig| rig.edit("a", json!({ "status": { "ready": true } })), ""),
        (spec, |rig| rig.edit("a", json!({ "metadata": { "generation": 2 } })), a),
        (spec, |rig| rig.edit("a", json!({ "metadata": { "annotations": { "k": "v" } } })), a),
        (reds, |rig| rig.touch("a"), a),
        (reds, |rig| rig.touch("b"), ""),
        (reds, |rig| rig.edit("b", painted("red")), b),
        (reds, |rig| rig.edit("a", painted("green")), a),
        (all, |rig| rig.create("c", "green"), c),
        (any, |rig| rig.touch("a"), ""),
        (any, |rig| rig.delete("a"), a),
        (any, |rig| rig.create("c", "red"), c),
        (fact, |rig| rig.weigh(1), ""),
        (fact, |rig| rig.weigh(2), "now: Weight changed"),
        (fact, |rig| rig.writer.cache.forget(&"scales"), "now: facts changed"),
        (fact, |rig| rig.writer.cache.forget(&"another owner"), ""),
        (batched, |rig| rig.touch("a"), "soon: ConfigMap home/a changed"),
        (unwatched, |rig| rig.touch("a"), ""),
        (both_paces, |rig| rig.touch("a"), "soon: ConfigMap home/a changed"),
        (both_paces, |rig| rig.edit("a", painted("green")), a),
        (|_| {}, |rig| rig.touch("a"), ""),
    ];
    for (row, (read, change, expected)) in rows.into_iter().enumerate() {
        let rig = Rig::new();
        rig.weigh(1);
        rig.pass(read).await;
        change(&rig);
        assert_eq!(rig.woken(), expected, "row {row}");
    }
}

#[tokio::test(start_paused = true)]
async fn only_the_last_pass_counts_and_one_that_is_gone_waits_for_nothing() {
    let rig = Rig::new();
    rig.pass(|view| _ = view.object(Kind::CONFIG_MAP, &name("a"))).await;
    rig.pass(|view| _ = view.object(Kind::CONFIG_MAP, &name("b"))).await;
    rig.touch("a");
    assert_eq!(rig.woken(), "");
    let read_and_go = |view: &View| {
        view.object(Kind::CONFIG_MAP, &name("b"));
        None::<()>
    };
    rig.subscriber.read(&PASS, read_and_go).await;
    rig.touch("b");
    assert_eq!(rig.woken(), "");
}

#[tokio::test]
async fn a_fact_goes_with_the_owner_that_set_it_last() {
    let rig = Rig::new();
    let cache = &rig.writer.cache;
    let count = || cache.read(|view| view.sizes().facts);
    rig.weigh(1);
    cache.set_fact(&"heir", &"a", Some(Weight(1)));
    cache.forget(&"scales");
    assert_eq!(count(), 1);
    cache.forget(&"heir");
    assert_eq!(count(), 0);
}

#[tokio::test]
async fn a_field_is_read_by_its_path_or_is_the_default() {
    let object = Rig::new().get("a");
    let table: [(&[&str], &str); 4] = [
        (&["metadata", "labels", "colour"], "red"),
        (&["metadata", "labels", "size"], ""),
        (&["metadata", "name", "first"], ""),
        (&["metadata"], ""),
    ];
    for (path, expected) in table {
        assert_eq!(object.field::<String>(path), expected, "{path:?}");
    }
}

#[tokio::test]
async fn steps_that_rest_on_an_old_version_are_stale_and_a_finalizer_holds_a_deletion() {
    let rig = Rig::new();
    let old = rig.get("a");
    let absent = || Step::Confirm(Check::absent(old.kind, old.name()));
    rig.edit("a", json!({ "metadata": { "finalizers": ["example.com/hold"] } }));
    for step in [Step::edit(&old, json!({})), Step::Confirm(Check::unchanged(&old)), absent()] {
        assert!(matches!(rig.take(step), Err(WriteError::Stale)));
    }
    rig.take(Step::Confirm(Check::same(&old, colour))).unwrap();
    rig.delete("a");
    assert!(rig.get("a").meta.is_deleting());
    rig.edit("a", json!({ "metadata": { "finalizers": [] } }));
    rig.take(absent()).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_resync_comes_unasked_and_skips_a_subject_that_waits_to_retry() {
    const MINUTE: Duration = Duration::from_secs(60);
    let rig = Rig::new();
    let triggers = Mutex::new(Vec::new());
    let run = async |minutes| {
        let pass = |_, trigger| {
            triggers.lock().push(trigger);
            async {}
        };
        let stop = CancellationToken::new();
        let _ = tokio::time::timeout(minutes * MINUTE, rig.subscriber.serve(&stop, 20 * MINUTE, pass)).await;
        std::mem::take(&mut *triggers.lock())
    };
    assert_eq!(run(14).await, [Trigger::Start]);
    assert_eq!(run(30).await, [Trigger::Resync]);
    rig.subscriber.queue.retry(&PASS, 40 * MINUTE);
    assert_eq!(run(30).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_change_takes_the_place_of_a_resync_and_the_backlog_leaves_out_distant_timers() {
    let rig = Rig::new();
    let backlog = || rig.writer.cache.backlogs().remove(0).passes;
    rig.pass(|view| _ = view.batched(|| view.object(Kind::CONFIG_MAP, &name("a")))).await;
    rig.subscriber.queue.push(&PASS, Pace::Now, Trigger::Resync);
    rig.touch("a");
    assert_eq!(backlog(), [(PASS.to_owned(), Trigger::Change(Kind::CONFIG_MAP, name("a").into()))]);
    rig.woken();
    rig.subscriber.queue.recheck(&PASS, Duration::from_secs(60));
    assert_eq!(backlog(), []);
}

#[tokio::test(start_paused = true)]
async fn a_pass_that_asked_why_a_kind_is_missing_is_woken_when_the_answer_changes() {
    const KIND: Kind = Kind::SERVICE_MONITOR;
    struct Row {
        change: fn(&Cache),
        wakes: bool,
        answer: Option<Missing>,
    }
    let forbid: fn(&Cache) = |cache| cache.mark_kind_missing(KIND, Missing::Forbidden);
    let uninstall: fn(&Cache) = |cache| cache.mark_kind_missing(KIND, Missing::NotInstalled);
    let forbid_crd: fn(&Cache) = |cache| cache.mark_object_missing(Kind::CRD, &KIND.resource(), Missing::Forbidden);
    let list_crd: fn(&Cache) = |cache| cache.apply_list(Kind::CRD, Some(&KIND.resource()), Vec::new(), Listed::At(1));
    let list: fn(&Cache) = |cache| cache.apply_list(KIND, None, Vec::new(), Listed::At(1));

    let rig = Rig::new();
    let rows = [
        Row { change: forbid, wakes: true, answer: Some(Missing::Forbidden) },
        Row { change: forbid, wakes: false, answer: Some(Missing::Forbidden) },
        Row { change: uninstall, wakes: true, answer: Some(Missing::NotInstalled) },
        Row { change: forbid_crd, wakes: true, answer: Some(Missing::Forbidden) },
        Row { change: list_crd, wakes: true, answer: Some(Missing::NotInstalled) },
        Row { change: list, wakes: true, answer: None },
    ];
    for (index, row) in rows.into_iter().enumerate() {
        rig.pass(|view| _ = view.why_missing(KIND)).await;
        (row.change)(&rig.writer.cache);
        assert_eq!(!rig.woken().is_empty(), row.wakes, "row {index}");
        assert_eq!(rig.writer.cache.read(|view| view.why_missing(KIND)), row.answer, "row {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_memo_is_worked_out_again_only_after_a_change_to_what_it_read() {
    type Row = (fn(&Rig), bool);
    let rows: [Row; 6] = [
        (|rig| rig.touch("a"), false),
        (|rig| rig.touch("b"), false),
        (|rig| rig.edit("a", painted("green")), true),
        (|rig| rig.delete("a"), true),
        (|rig| rig.weigh(2), true),
        (|rig| rig.writer.cache.forget_all_facts(), true),
    ];
    for (row, (change, is_outdated)) in rows.into_iter().enumerate() {
        let (rig, runs) = (Rig::new(), std::cell::Cell::new(0));
        let inner = |view: &View| {
            runs.set(runs.get() + 1);
            (view.aspect(Kind::CONFIG_MAP, &name("a"), colour), view.fact::<Weight>(&"a").map(|weight| weight.0))
        };
        let outer = |view: &View| view.memo("outer", |_| view.memo("inner", |_| inner(view)));
        rig.pass(|view| drop(outer(view))).await;
        // This pass reads only the outer memo.
        rig.pass(|view| drop(outer(view))).await;

        change(&rig);
        assert_eq!(!rig.woken().is_empty(), is_outdated, "row {row}");
        let mut kept = None;
        rig.pass(|view| kept = Some(outer(view))).await;
        assert_eq!(runs.get(), 1 + usize::from(is_outdated), "row {row}");
        assert_eq!(**kept.unwrap(), rig.writer.cache.read(inner), "row {row}");
    }
}

#[tokio::test]
async fn no_memo_outlasts_a_time_that_it_has_asked_about() {
    let rig = Rig::new();
    let end = crate::clock::now() + std::time::Duration::from_millis(100);
    let inner = |view: &View| *view.memo("inner", |_| view.is_before(end));
    // One memo works the inner one out, and the other finds it kept.
    let outer = |view: &View| ["first", "second"].map(|key| *view.memo(key, |_| inner(view)));

    let mut answers = [true; 2];
    let mut is_over = false;
    while !is_over {
        is_over = crate::clock::now() >= end;
        rig.pass(|view| answers = outer(view)).await;
    }
    assert_eq!(answers, [false; 2]);
}
