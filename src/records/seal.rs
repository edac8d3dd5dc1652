//! Records that we keep in annotations of users' objects, sealed so that the object's owner cannot forge them.
//!
//! We delete devices and release names on a record's word, and whoever may edit a Service must not gain that power.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use ring::hmac;
use serde::Serialize;
use serde_json::{Map, Value, json};
use tailkeeper_engine::{Kind, Object, clock};

use super::record::Record;
use crate::base::{Problem, problem};
use crate::cache::{View, own_namespace};

/// The Secret, in the operator's own namespace, that holds the HMAC key.
pub const SECRET: &str = "tailkeeper-seal";
/// The key's file in that Secret.
const KEY_FILE: &str = "key";
/// The member of a record that holds the HMAC of its other members.
const SEAL_FIELD: &str = "seal";
/// Long enough for every object to be reconciled, and so sealed again, after a new key is made.
const RESEAL_PERIOD: Duration = Duration::from_secs(600);

/// The object's record of this type, unless it is absent, unreadable or not written by us.
pub fn verify<T: Record>(view: &View, object: &Object) -> Option<T> {
    let record = parse_sealed(view, object);
    if record.is_none() {
        log_if_unreadable::<T>(object);
    }
    record
}

/// Builds the record from the very members that the seal covers, so that nothing unsealed can get into it.
fn parse_sealed<T: Record>(view: &View, object: &Object) -> Option<T> {
    let json = object.meta.annotation(T::KEY)?;
    let mut members: Map<String, Value> = serde_json::from_str(json).ok()?;
    if needs_seal(object) {
        let encoded_seal = members.remove(SEAL_FIELD)?;
        let seal = BASE64_STANDARD.decode(encoded_seal.as_str()?).ok()?;
        let key = key(view)?;
        let message = signed_message(object, T::KEY, &members);
        if hmac::verify(&key, message.as_bytes(), &seal).is_err() {
            return None;
        }
    }
    serde_json::from_value(Value::Object(members)).ok()
}

/// Reads the annotation through [`Record`], which logs an unreadable one once. What it returns is unverified.
fn log_if_unreadable<T: Record>(object: &Object) {
    let _unverified = T::in_annotation(&object.meta);
}

/// The annotation's value for this record. It fails only in the moment before the key has been made.
pub fn sign(view: &View, object: &Object, annotation: &str, record: &impl Serialize) -> Result<String, Problem> {
    let mut members = json!(record).as_object().cloned().unwrap_or_default();
    if needs_seal(object) {
        let key = key(view).ok_or_else(|| problem!(Progressing, "waiting for Secret {SECRET}"))?;
        let seal = hmac::sign(&key, signed_message(object, annotation, &members).as_bytes());
        members.insert(SEAL_FIELD.into(), BASE64_STANDARD.encode(seal).into());
    }
    Ok(Value::Object(members).to_string())
}

/// Whoever may edit a cluster-scoped resource of ours already controls every tailnet, so those need no seal.
fn needs_seal(object: &Object) -> bool {
    !object.meta.namespace.is_empty()
}

/// What the seal covers. The UID and the annotation's key keep a record from being copied elsewhere.
fn signed_message(object: &Object, annotation: &str, members: &Map<String, Value>) -> String {
    json!([object.meta.uid, annotation, members]).to_string()
}

fn key(view: &View) -> Option<hmac::Key> {
    let secret = view.own_secret(SECRET)?;
    let bytes = secret.data.get(KEY_FILE).filter(|bytes| !bytes.is_empty())?;
    Some(hmac::Key::new(hmac::HMAC_SHA256, bytes))
}

/// When the Secret with the seal's key was created.
pub enum KeyCreation {
    /// There is no such Secret yet.
    Pending,
    At(Timestamp),
    /// The Secret has no creation timestamp.
    Undated,
}

/// When the key's Secret was created. Changes to its content do not wake the pass.
pub fn key_creation(view: &View) -> KeyCreation {
    let kind = own_namespace::kind(view.settings, Kind::SECRET);
    let Some(timestamp) = view.aspect(kind, &view.own_name(SECRET), |secret| secret.meta.creation_timestamp) else {
        return KeyCreation::Pending;
    };
    timestamp.map_or(KeyCreation::Undated, KeyCreation::At)
}

/// Whether a record of this object may have been sealed with a key that has just been lost.
pub fn may_be_lost(view: &View, object: &Object) -> bool {
    let KeyCreation::At(key_created) = key_creation(view) else { return false };
    let is_object_older = object.meta.creation_timestamp.is_none_or(|created| created < key_created);
    let period = view.settings.restore_wait + RESEAL_PERIOD;
    // A key from the far future is none that has just been made.
    let is_near = clock::now().duration_since(key_created).unsigned_abs() < period;
    is_object_older && is_near && key_created.checked_add(period).is_ok_and(|end| view.is_before(end))
}

/// The name and the random content of the file that the Secret needs, if it has no key.
pub fn missing_key(view: &View) -> Option<(&'static str, [u8; 32])> {
    if key(view).is_some() {
        return None;
    }
    let random = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?;
    Some((KEY_FILE, random.expose()))
}
