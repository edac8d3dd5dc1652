//! The calls on auth keys.

use http::Method;
use serde::Deserialize;
use serde_json::json;

use super::client::{Client, Route, found};
use super::error::Error;
use super::scopes::Scope;
use super::transport::unusable_answer;
use super::types::{KeyId, KeyInfo, MintedKey, key_description, or_default};

pub(super) const KEYS: &[&str] = &["tailnet", "-", "keys"];

const CREATE_KEY: &Route = &Route::new(Method::POST, "create_key", "create an auth key", Scope::AuthKeys);
pub(super) const LIST_KEYS: &Route = &Route::new(Method::GET, "list_keys", "list auth keys", Scope::AuthKeys);
const REVOKE_KEY: &Route = &Route::new(Method::DELETE, "revoke_key", "revoke an auth key", Scope::AuthKeys);

impl Client {
    /// Mints a single-use, pre-authorised key, described by [`key_description`] of `description`. After a
    /// [`ErrorKind::Transient`] error the key may exist: the call is never repeated on a guess.
    pub async fn create_key(&self, tags: &[String], description: &str) -> Result<MintedKey, Error> {
        let create = json!({ "reusable": false, "ephemeral": false, "tags": tags, "preauthorized": true });
        let body = json!({
            "capabilities": { "devices": { "create": create } },
            "expirySeconds": 0,
            "description": key_description(description),
        });
        let minted: MintedKey = self.require(CREATE_KEY, KEYS, Some(&body)).await?.json(CREATE_KEY.call)?;
        if minted.key.expose().is_empty() { Err(unusable_answer(CREATE_KEY.call)) } else { Ok(minted) }
    }

    pub async fn list_keys(&self) -> Result<Vec<KeyInfo>, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default, deserialize_with = "or_default")]
            keys: Vec<KeyInfo>,
        }
        // Otherwise an OAuth token is shown OAuth clients, and no auth key.
        let reply = self.send_with_query(LIST_KEYS, KEYS, &[("all", "true")], None).await?;
        Ok(found(LIST_KEYS, reply)?.json::<List>(LIST_KEYS.call)?.keys)
    }

    /// Succeeds when the key is already gone.
    pub async fn revoke_key(&self, id: &KeyId) -> Result<(), Error> {
        self.send(REVOKE_KEY, &[KEYS, &[id.as_str()]].concat(), None).await.map(drop)
    }
}
