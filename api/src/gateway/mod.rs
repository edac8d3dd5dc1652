//! The Gateway API's kinds, cut down to what rules and plans read.
//!
//! Values that the specification lists stay text, as newer releases add to those lists. Its defaults are applied in the
//! methods, since a manifest has yet to get them.

mod class;
mod grant;
mod listener;
mod route;
mod rule;
mod tls_policy;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, de::IgnoredAny};

pub use class::*;
pub use grant::*;
pub use listener::*;
pub use route::*;
pub use rule::*;
pub use tls_policy::BackendTlsPolicy;

pub const GROUP: &str = "gateway.networking.k8s.io";
/// The `controllerName` of our GatewayClasses.
pub const CONTROLLER: &str = "tailkeeper.dev/gateway";
/// The class that the chart makes.
pub const DEFAULT_CLASS: &str = "tailscale";
/// The reason of a route's `Accepted` while every listener that it is attached to is refused.
pub const LISTENER_NOT_SERVED: &str = "ListenerNotServed";

/// A value of which we only need to know that it is there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unread;

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        IgnoredAny::deserialize(deserializer).map(|_| Self)
    }
}

impl JsonSchema for Unread {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Unread".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        Schema::default()
    }
}

/// Adds fields to a schema, whatever they hold.
fn also(fields: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    move |schema| {
        let properties = schema.get_mut("properties").and_then(|it| it.as_object_mut());
        properties
            .into_iter()
            .for_each(|known| known.extend(fields.iter().map(|it| (it.to_string(), Schema::default().into()))));
    }
}
