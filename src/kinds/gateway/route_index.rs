//! What is worked out for a route as it enters the cache.

use tailkeeper_engine::Object;

use super::route_summary::RouteSummary;
use crate::base::Settings;
use crate::cache::ObjectExt;
use crate::policy::routes;

/// Indexes a route of any kind under each Gateway that it names, and keeps its summary with it.
pub fn index_route(object: &mut Object, _: &Settings) {
    let Some(resource) = object.resource() else { return };
    let Some(route) = resource.route() else { return };

    object.add_to(routes::indexes(route));
    object.add_to([RouteSummary::of(route)]);
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tailkeeper_api::gateway::HttpRoute;

    use super::*;
    use crate::cache::Body;

    #[test]
    fn a_route_has_one_entry_for_each_parent_however_many_paths_it_has() {
        let parents = Value::from_iter((0..32).map(|index| json!({ "name": format!("absent{index}") })));
        let matches = Value::from_iter((0..128).map(|index| json!({ "path": { "value": format!("/{index}") } })));
        let route = json!({
            "metadata": { "namespace": "team", "name": "r", "uid": "1", "resourceVersion": "1" },
            "spec": { "parentRefs": parents, "rules": [{ "matches": matches }] },
        });
        let cache = crate::ingest::new_cache(Settings::default(), crate::kinds::ALL);
        let route = cache.engine.learn(HttpRoute::KIND, &route.to_string()).unwrap();
        assert_eq!(route.indexes::<routes::RoutesOf>().count(), 32);
    }
}
