//! What holds for any object. The objects are the cases, damaged at random from a fixed seed.

use fastrand::Rng;
use serde_json::{Value, json};
use tailkeeper_rules::{Finding, Kind, Resource, Settings, World, defaults, validate};

use crate::support::{case_files, documents, kind_of, resource};

fn damage(value: &mut Value, rng: &mut Rng) {
    let texts =
        ["", "-", ".", "/", "é\n\u{1b}[2J", "true", "None", "kube-apiserver", &"é".repeat(200)].map(Value::from);
    let numbers = [0, -1, 101, i32::MAX.into(), i64::MAX, i64::MIN].map(Value::from);
    let others = [json!(null), json!({}), json!([]), json!(true), json!([{}]), json!({"tailscale.com/\n": ""})];
    let goes_deeper = rng.u8(..10) > 0;
    match value {
        Value::Object(map) if goes_deeper && !map.is_empty() => {
            let keys = map.keys().filter(|key| !["apiVersion", "kind"].contains(&key.as_str()));
            let Some(key) = rng.choice(keys.cloned().collect::<Vec<_>>()) else { return };
            if rng.u8(..8) == 0 { drop(map.remove(&key)) } else { damage(&mut map[&key], rng) }
        }
        Value::Array(items) if goes_deeper && !items.is_empty() => damage(rng.choice(items.iter_mut()).unwrap(), rng),
        Value::String(_) if goes_deeper => *value = rng.choice(texts).unwrap(),
        Value::Number(_) if goes_deeper => *value = rng.choice(numbers).unwrap(),
        _ => *value = rng.choice(others).unwrap(),
    }
}

/// Calls `check` with the world of each case, the case's object and damaged copies of it.
fn for_damaged_cases(mut check: impl FnMut(&World, Kind, &Value, &Value)) {
    let mut rng = Rng::with_seed(7);
    for (_, text) in case_files() {
        let manifests = documents(&text);
        let mut world = World::default();
        manifests.iter().filter_map(resource).for_each(|resource| drop(world.insert(resource)));
        let original = manifests.last().unwrap();
        for _ in 0..60 {
            let mut damaged = original.clone();
            (0..rng.u8(..3)).for_each(|_| damage(&mut damaged, &mut rng));
            check(&world, kind_of(original).unwrap(), original, &damaged);
        }
    }
}

#[test]
fn mutating_twice_equals_mutating_once() {
    for_damaged_cases(|_, kind, original, damaged| {
        for old in [None, Some(original)] {
            let mut once = damaged.clone();
            json_patch::patch(&mut once, &defaults(kind, damaged, old, &Settings::default())).unwrap();
            assert!(defaults(kind, &once, old, &Settings::default()).is_empty(), "{damaged}");
        }
    });
}

#[test]
fn any_object_gets_plain_one_line_findings_and_can_be_reapplied() {
    for_damaged_cases(|world, kind, original, damaged| {
        let findings = match Resource::decode(kind, &damaged.to_string()) {
            Ok(new) => {
                let against = |old| validate(&new, old, &Settings::default(), world);
                assert!(!against(Some(&new)).iter().any(Finding::is_denial), "{damaged}");
                [against(None), against(resource(original).as_ref())].concat()
            }
            Err(error) => vec![error.into()],
        };
        for line in findings.iter().map(Finding::to_string) {
            assert!(!line.contains(char::is_control) && line.chars().count() < 500, "{line:?}");
        }
    });
}
