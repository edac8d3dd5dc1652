//! Calls to the cluster's API server within the deadline.

use http::Method;
use serde_json::Value;
use tailkeeper_engine::{ApiError, Cluster, Kind};

use crate::doctor::deadline::{CallError, Deadline};

#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub cluster: &'a Cluster,
    pub deadline: &'a Deadline,
}

impl Api<'_> {
    /// `None` if nothing is at the path.
    pub async fn get(self, path: &str) -> Result<Option<Value>, CallError> {
        match self.call(Method::GET, path, None).await {
            Err(error) if error.cluster_code() == Some(404) => Ok(None),
            reply => reply.map(Some),
        }
    }

    pub async fn list(self, kind: Kind, namespace: &str) -> Result<Vec<Value>, CallError> {
        self.deadline.call(self.cluster.list(kind, namespace)).await
    }

    /// Has the API server admit the object, and store nothing.
    pub async fn dry_run(self, collection: &str, object: &Value) -> Result<Value, CallError> {
        self.call(Method::POST, &format!("{collection}?dryRun=All"), Some(object)).await
    }

    pub async fn call(self, method: Method, path: &str, body: Option<&Value>) -> Result<Value, CallError> {
        let text = self.deadline.call(self.cluster.call(method, path, body)).await?;
        Ok(serde_json::from_str(&text).map_err(ApiError::from)?)
    }
}

/// The items of a list, or none for any other value.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a string, or none for any other value.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
