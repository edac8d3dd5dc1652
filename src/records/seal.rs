//! Records that we keep in annotations of users' objects, sealed so that the object's owner cannot forge them.
//!
//! We delete devices and release names on a record's word, and whoever may edit a Service must not gain that power.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tailkeeper_engine::{Kind, Object};

use crate::base::{Problem, problem};
use crate::cache::{View, own_namespace};

pub const SECRET: &str = "tailkeeper-seal";
const KEY: &str = "key";
const FIELD: &str = "seal";
/// Long enough for every object to get a pass.
const GRACE: Duration = Duration::from_secs(600);

/// The record in this annotation, unless it is absent, unreadable or not ours.
pub fn verify<T: DeserializeOwned>(view: &View, object: &Object, annotation: &str) -> Option<T> {
    let mut record: Map<String, Value> = serde_json::from_str(object.meta.annotation(annotation)?).ok()?;
    if needs_seal(object) {
        let seal = BASE64_STANDARD.decode(record.remove(FIELD)?.as_str()?).ok()?;
        hmac::verify(&key(view)?, message(object, annotation, &record).as_bytes(), &seal).ok()?;
    }
    serde_json::from_value(record.into()).ok()
}

/// The annotation's value for this record. It fails only in the moment before the key has been made.
pub fn sign(view: &View, object: &Object, annotation: &str, record: &impl Serialize) -> Result<String, Problem> {
    let mut record = json!(record).as_object().cloned().unwrap_or_default();
    if needs_seal(object) {
        let key = key(view).ok_or_else(|| problem!(Progressing, "waiting for Secret {SECRET}"))?;
        let seal = hmac::sign(&key, message(object, annotation, &record).as_bytes());
        record.insert(FIELD.into(), BASE64_STANDARD.encode(seal).into());
    }
    Ok(Value::from(record).to_string())
}

/// Whoever may edit a cluster-scoped resource of ours already commands every tailnet.
fn needs_seal(object: &Object) -> bool {
    !object.meta.namespace.is_empty()
}

fn message(object: &Object, annotation: &str, record: &Map<String, Value>) -> String {
    json!([object.meta.uid, annotation, record]).to_string()
}

fn key(view: &View) -> Option<hmac::Key> {
    let secret = view.own_secret(SECRET)?;
    Some(hmac::Key::new(hmac::HMAC_SHA256, secret.data.get(KEY).filter(|key| !key.is_empty())?))
}

/// When the key was made, if there is one.
pub fn key_made(view: &View) -> Option<Option<Timestamp>> {
    view.aspect(own_namespace::kind(view.settings, Kind::SECRET), &view.own_name(SECRET), |secret| {
        secret.meta.creation_timestamp
    })
}

/// Whether a record of this object may have been sealed with a key that has just been lost.
pub fn may_be_lost(view: &View, object: &Object) -> bool {
    let is_recent =
        |made: Timestamp| Timestamp::now().duration_since(made).unsigned_abs() < view.settings.restore_wait + GRACE;
    key_made(view).flatten().is_some_and(|made| Some(made) > object.meta.creation_timestamp && is_recent(made))
}

/// The file that the Secret needs, if it has no key.
pub fn missing_key(view: &View) -> Option<(&'static str, [u8; 32])> {
    let fresh = || ring::rand::generate(&ring::rand::SystemRandom::new()).ok();
    Some((KEY, key(view).is_none().then(fresh)??.expose()))
}
