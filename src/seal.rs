//! Records that we keep in annotations of users' objects, sealed so that the object's owner cannot forge them.
//!
//! We delete devices and release names on a record's word, and whoever may edit a Service must not gain that power.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::cache::{Object, Secret, View};
use crate::cluster::Kind;
use crate::labels;
use crate::problem::{Cause, Problem};
use crate::reconciler::{Child, Family};

const SECRET: &str = "tailkeeper-seal";
const KEY: &str = "key";
const FIELD: &str = "seal";

/// The record in this annotation, unless it is absent, unreadable or not ours.
pub fn open<T: DeserializeOwned>(view: &View, object: &Object, annotation: &str) -> Option<T> {
    let mut record: Map<String, Value> = serde_json::from_str(object.meta.annotation(annotation)?).ok()?;
    if needs_seal(object) {
        let seal = BASE64_STANDARD.decode(record.remove(FIELD)?.as_str()?).ok()?;
        hmac::verify(&key(view)?, message(object, annotation, &record).as_bytes(), &seal).ok()?;
    }
    serde_json::from_value(record.into()).ok()
}

/// The annotation's value for this record. It fails only in the moment before the key has been made.
pub fn close(view: &View, object: &Object, annotation: &str, record: &impl Serialize) -> Result<String, Problem> {
    let mut record = json!(record).as_object().cloned().unwrap_or_default();
    if needs_seal(object) {
        let key =
            key(view).ok_or_else(|| Problem::new(Cause::Progressing, format_args!("waiting for Secret {SECRET}")))?;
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
    let secret = view.local::<Secret>(SECRET)?;
    Some(hmac::Key::new(hmac::HMAC_SHA256, secret.data.get(KEY).filter(|key| !key.is_empty())?))
}

/// The Secret with the key. If it is lost, the records are made again from the objects that they describe.
pub fn key_secret(view: &View) -> Child {
    let secret = Family::labelled(labels::from([(labels::MANAGED, "true")])).child(Kind::Secret, SECRET).adoptable();
    let fresh = || ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new()).ok();
    match key(view).is_none().then(fresh).flatten() {
        Some(random) => secret.files([(KEY, random.expose())]),
        None => secret,
    }
}
