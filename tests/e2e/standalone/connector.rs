use serde_json::{Value, json};
use tailkeeper_sandbox::{Hold, ObjectExt, Tailnet};

use super::{CONNECTOR_READY, assert_at_rest, connector, remove, replica};
use crate::harness::{World, shared};
use crate::proxy_group::class;

const KIND: &str = "Connector";

fn edit(w: &World, name: &str, spec: Value) -> Value {
    w.patch(KIND, name, json!({ "spec": spec }));
    w.wait_condition(KIND, name, "Ready", "True")
}

fn wait_routes(w: &World, hostname: &str, routes: &[&str]) {
    w.wait_tailnet(|tailnet| tailnet.device(hostname).is_some_and(|device| device.advertised_routes == routes));
}

#[test]
fn a_subnet_router_is_edited_scaled_to_zero_and_back_and_deleted() {
    let (w, name) = (shared(), "office-routes");
    w.apply_file("examples/connector-subnet-router.yaml");
    let ready = w.wait_condition(KIND, name, "Ready", "True");
    assert_eq!(ready.condition(CONNECTOR_READY)["reason"], "ConnectorCreated");
    let status = &ready["status"];
    assert_eq!(status["subnetRoutes"], "192.168.10.0/24,10.40.0.0/14");
    assert_eq!(status["hostname"], "office-routes-0.tail1234.ts.net");
    assert_eq!(status["tailnetIPs"], json!(w.tailnet().device("office-routes-0").unwrap().addresses));
    assert_eq!(status["devices"][1]["hostname"], "office-routes-1.tail1234.ts.net");
    assert_eq!(w.wait_child("PodDisruptionBudget", name)["spec"]["maxUnavailable"], 1);
    assert_at_rest(w, name);
    assert_eq!(
        w.get("Secret", &replica(w, name)).data("cap-107.hujson").unwrap(),
        format!(
            r#"{{"Version":"alpha0","Locked":false,"ServerURL":"{}","Hostname":"office-routes-0","acceptDNS":false,"acceptRoutes":false,"AdvertiseRoutes":["10.40.0.0/14","192.168.10.0/24"],"AppConnector":{{"Advertise":false}},"NoStatefulFiltering":true}}"#,
            w.tailnet().url()
        )
    );

    let pod = w.get("Pod", &replica(w, name));
    edit(w, name, json!({ "subnetRouter": { "advertiseRoutes": ["10.9.0.0/16"] }, "tags": ["tag:office"] }));
    wait_routes(w, "office-routes-1", &["10.9.0.0/16"]);
    w.wait_tailnet(|tailnet| tailnet.device("office-routes-1").is_some_and(|device| device.tags == ["tag:office"]));
    assert_eq!(w.get("Pod", pod.name()).uid(), pod.uid());

    let leaving = w.kubelet().hold(pod.name(), Hold::Termination);
    w.patch(KIND, name, json!({ "spec": { "replicas": 0 } }));
    w.wait("Pod", pod.name(), Value::is_terminating);
    assert!(w.tailnet().device("office-routes-0").is_some() && w.try_get("Secret", pod.name()).is_some());
    leaving.release();
    let empty = w.wait_condition(KIND, name, "Ready", "True");
    assert_eq!((&empty["status"]["hostname"], &empty["status"]["devices"]), (&Value::Null, &Value::Null));
    for kind in ["Secret", "PodDisruptionBudget"] {
        w.wait_list(kind, "tailscale.com/parent-resource=office-routes", <[Value]>::is_empty);
    }
    assert!(w.tailnet().devices(name).is_empty());

    assert_eq!(edit(w, name, json!({ "replicas": 1 }))["status"]["devices"].items().len(), 1);
    assert_eq!(replica(w, name), pod.name());
    remove(w, KIND, name, name);
}

#[test]
fn an_exit_node_is_not_ready_and_has_no_address_unless_its_proxy_is_up() {
    let (w, name) = (shared(), "cluster-exit");
    let login = w.kubelet().hold("ts-cluster-exit-*", Hold::Login);
    w.apply_file("examples/connector-exit-node.yaml");
    let waiting = w.wait_reason(KIND, name, "Ready", "WaitingForLogin");
    assert_eq!(waiting.condition(CONNECTOR_READY)["reason"], "ConnectorCreating");
    assert_eq!((&waiting["status"]["isExitNode"], &waiting["status"]["hostname"]), (&json!(true), &Value::Null));
    login.release();
    w.wait_condition(KIND, name, CONNECTOR_READY, "True");
    wait_routes(w, name, &["0.0.0.0/0", "::/0"]);

    let crash = w.kubelet().hold("ts-cluster-exit-*", Hold::CrashLoop);
    assert_eq!(w.wait_reason(KIND, name, "Ready", "CrashLoop").condition(CONNECTOR_READY)["status"], "False");
    crash.release();
    w.wait_condition(KIND, name, CONNECTOR_READY, "True");
    remove(w, KIND, name, name);
}

#[test]
fn an_app_connector_gives_up_its_routes_and_its_role() {
    let (w, name) = (shared(), "saas-apps");
    w.apply_file("examples/connector-app.yaml");
    assert_eq!(w.wait_condition(KIND, name, "Ready", "True")["status"]["isAppConnector"], true);
    wait_routes(w, "saas-apps-0", &["203.0.113.0/24"]);
    let secret = w.get("Secret", &replica(w, name));
    assert_eq!(secret.data_json("cap-107.hujson")["AppConnector"]["Advertise"], true);
    assert_eq!(secret.data_json("cap-95.hujson").get("AppConnector"), None);

    edit(w, name, json!({ "appConnector": { "routes": null } }));
    wait_routes(w, "saas-apps-0", &[]);
    w.wait("Secret", secret.name(), |secret| secret.data_json("cap-107.hujson").get("AdvertiseRoutes").is_none());
    let status = edit(w, name, json!({ "appConnector": null, "exitNode": true }))["status"].take();
    assert_eq!((&status["isAppConnector"], &status["isExitNode"]), (&json!(false), &json!(true)));
    remove(w, KIND, name, name);
}

#[test]
fn a_running_connector_gets_a_static_endpoint() {
    let (w, name) = (shared(), "sa-static");
    connector(w, name, json!({}));
    w.wait_condition(KIND, name, "Ready", "True");
    w.kubelet().add_node("sa-edge", &json!({ "pool": name }), &["203.0.113.40"]).unwrap();
    let node_port = json!({ "ports": [{ "port": 30040 }], "selector": { "pool": name } });
    class(w, name, json!({ "staticEndpoints": { "nodePort": node_port } }));
    edit(w, name, json!({ "proxyClass": name }));
    w.wait(KIND, name, |it| it["status"]["devices"][0]["staticEndpoints"] == json!(["203.0.113.40:30040"]));
    let port = w.get("Service", "sa-static-0-nodeport")["spec"]["ports"][0]["targetPort"].to_string();
    let listens = json!({ "name": "PORT", "value": port });
    w.wait("Pod", &replica(w, name), |pod| pod["spec"]["containers"][0]["env"].items().contains(&listens));
    remove(w, KIND, name, name);
}

#[test]
fn a_missing_tailnet_and_class_show_in_status_and_heal() {
    let (w, name) = (shared(), "sa-waits");
    let other = Tailnet::start("sa-other.ts.net").unwrap();
    connector(w, name, json!({ "tailnet": name, "proxyClass": name }));
    let blocked = w.wait_reason(KIND, name, "Ready", "TailnetUnavailable");
    assert_eq!(blocked.condition(CONNECTOR_READY)["reason"], "ConnectorCreationFailed");

    let credentials = json!({ "client_id": other.state().client_id, "client_secret": other.state().client_secret });
    let metadata = json!({ "name": name, "namespace": "tailscale" });
    w.apply_json(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": credentials }));
    w.apply_json(&json!({
        "apiVersion": "tailscale.com/v1alpha1", "kind": "Tailnet", "metadata": { "name": name },
        "spec": { "loginUrl": other.url(), "credentials": { "secretName": name } },
    }));
    w.wait_reason(KIND, name, "Ready", "ProxyClassMissing");
    assert!(w.children("StatefulSet", name).is_empty());

    class(w, name, json!({ "metrics": { "enable": true } }));
    assert_eq!(w.wait_condition(KIND, name, "Ready", "True")["status"]["hostname"], "sa-waits-0.sa-other.ts.net");
    w.wait_list("Service", "ts_proxy_type=connector,ts_proxy_parent_name=sa-waits", |found| found.len() == 1);
    remove(w, KIND, name, name);
    assert!(other.devices(name).is_empty());
    w.delete_and_wait("Tailnet", name);
}
