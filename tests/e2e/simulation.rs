//! The sandbox itself. Its simulators are driven by hand here, in place of an operator.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Instant,
};

use serde_json::{Value, json};
use tailkeeper_sandbox::{Generation, Hold, KeyState, NAMESPACE, ObjectExt, Traffic, faults, patience};

use crate::harness::{dedicated, shared, unmanaged};

const VERBS: &str = "get, update, patch";
const CONTAINERBOOT: (&str, &str) = ("TS_EXPERIMENTAL_VERSIONED_CONFIG_DIR", "/etc/tsconfig/$(POD_NAME)");

/// A one-replica StatefulSet with its Secrets, ConfigMap and RBAC, as an operator would write them.
struct Proxy {
    name: &'static str,
    pod: String,
}

impl Proxy {
    fn new(name: &'static str) -> Self {
        Self { name, pod: format!("{name}-0") }
    }

    fn create(&self, verbs: &str, env: &[(&str, &str)]) {
        let Self { name, pod } = self;
        let entry = |(name, value): &(&str, &str)| format!("            - {}\n", json!({"name": name, "value": value}));
        let env: String = env.iter().map(entry).collect();
        unmanaged().apply(&format!(
            r#"
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {name}, namespace: tailscale}}}}
---
{{apiVersion: v1, kind: Secret, metadata: {{name: {pod}, namespace: tailscale}}}}
---
{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: tailscale}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{name: {name}, namespace: tailscale}}
rules: [{{apiGroups: [""], resources: [secrets], verbs: [{verbs}]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: {name}, namespace: tailscale}}
roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: Role, name: {name}}}
subjects: [{{kind: ServiceAccount, name: {name}, namespace: tailscale}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{name: {name}, namespace: tailscale}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      serviceAccountName: {name}
      volumes:
        - {{name: config, secret: {{secretName: {pod}-config}}}}
        - {{name: shared, configMap: {{name: {name}}}}}
      containers:
        - name: tailscale
          image: tailscale/tailscale
          volumeMounts: [{{name: config, mountPath: /etc/tsconfig/{pod}}}, {{name: shared, mountPath: /etc/proxies}}]
          env:
            - {{name: POD_NAME, valueFrom: {{fieldRef: {{fieldPath: metadata.name}}}}}}
            - {{name: POD_UID, valueFrom: {{fieldRef: {{fieldPath: metadata.uid}}}}}}
            - {{name: POD_IPS, valueFrom: {{fieldRef: {{fieldPath: status.podIPs}}}}}}
            - {{name: TS_KUBE_SECRET, value: $(POD_NAME)}}
            - {{name: TS_ENABLE_HEALTH_CHECK, value: "true"}}
{env}
"#
        ));
    }

    fn configure(&self, mut config: Value) {
        let usual = json!({"Version": "alpha0", "Locked": false, "ServerURL": unmanaged().tailnet().url()});
        config.as_object_mut().unwrap().extend(usual.as_object().unwrap().clone());
        let metadata = json!({"name": format!("{}-config", self.pod), "namespace": NAMESPACE});
        let data = json!({"cap-106.hujson": config.to_string(), "cap-999.hujson": "for a later proxy"});
        unmanaged()
            .apply_json(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}));
    }

    /// Writes a config with a fresh auth key, and gives the key.
    fn authorize(&self) -> String {
        let key = unmanaged().tailnet().edit(|tailnet| tailnet.add_key(&["tag:k8s".into()]).secret.clone());
        self.configure(json!({"AuthKey": key, "Hostname": self.pod}));
        key
    }

    fn start(&self, env: &[(&str, &str)]) -> Value {
        self.authorize();
        self.create(VERBS, &[&[CONTAINERBOOT], env].concat());
        self.wait_key("device_ips")
    }

    fn mount(&self, file: &str, content: Value) {
        unmanaged().patch("ConfigMap", self.name, json!({"data": {file: content.to_string()}}));
    }

    #[track_caller]
    fn wait_key(&self, key: &str) -> Value {
        unmanaged().wait("Secret", &self.pod, |state| state.data(key).is_some())
    }

    #[track_caller]
    fn wait_waiting(&self, reason: &str) -> Value {
        let waits = |pod: &Value| pod["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == reason;
        unmanaged().wait("Pod", &self.pod, waits)["status"]["containerStatuses"][0].clone()
    }
}

fn advertised(state: &Value) -> Value {
    state.data_json(&state.data("_current-profile").unwrap_or_default())["AdvertiseServices"].clone()
}

/// The raw answer to a GET of `url` through an HTTP proxy.
fn http(proxy: &str, url: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(proxy.trim_start_matches("http://")).unwrap(), String::new());
    write!(stream, "GET {url} HTTP/1.1\r\nConnection: close\r\n\r\n").unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_pod_passes_each_hold_in_turn_and_logs_in() {
    let (w, proxy) = (unmanaged(), Proxy::new("stages"));
    let [unschedulable, pull, login] =
        [Hold::Unschedulable, Hold::ImagePull, Hold::Login].map(|hold| w.kubelet().hold("stages-*", hold));
    w.tailnet().add_device("stages-0");
    proxy.create(VERBS, &[CONTAINERBOOT]);
    w.wait_reason("Pod", "stages-0", "PodScheduled", "Unschedulable");
    unschedulable.release();
    proxy.wait_waiting("ImagePullBackOff");
    pull.release();
    // Its config Secret is still missing.
    proxy.wait_waiting("ContainerCreating");
    let key = proxy.authorize();

    let pod = w.wait_condition("Pod", "stages-0", "Ready", "True");
    let state = proxy.wait_key("_machinekey");
    assert_eq!(state.data("pod_uid").unwrap(), pod.uid());
    assert_eq!(state.data("device_id"), None);
    login.release();

    let state = proxy.wait_key("device_ips");
    assert_eq!(state.data("device_fqdn").unwrap(), "stages-0-1.tail1234.ts.net.");
    let spent = w.tailnet().state().keys.into_iter().find(|it| it.secret == key).unwrap();
    assert_eq!(spent.state, KeyState::Used(state.data("device_id").unwrap()));
    assert_eq!(pod["status"]["podIPs"].items().len(), 2);

    let termination = w.kubelet().hold("stages-0", Hold::Termination);
    w.delete("StatefulSet", "stages");
    w.wait("Pod", "stages-0", Value::is_terminating);
    assert!(w.tailnet().devices("stages-0").iter().all(|device| device.online));
    termination.release();
    w.wait_gone("Pod", "stages-0");
    assert!(!w.tailnet().state().devices[&state.data("device_id").unwrap()].online);
}

#[test]
fn only_the_older_generation_clears_its_device_keys_on_restart() {
    let (w, proxy) = (unmanaged(), Proxy::new("generations"));
    let id = proxy.start(&[]).data("device_id");
    let login = w.kubelet().hold(&proxy.pod, Hold::Login);
    let successor = w.replace_pod(&proxy.pod);
    let state = w.wait("Secret", &proxy.pod, |state| state.data("pod_uid").as_deref() == Some(successor.uid()));
    assert_eq!(state.data("device_id"), id);

    w.kubelet().set_generation(&proxy.pod, Generation::Clearing);
    w.restart_container(&proxy.pod);
    w.wait("Secret", &proxy.pod, |state| state.data("device_id").is_none());
    login.release();
    assert_eq!(proxy.wait_key("device_id").data("device_id"), id);
}

#[test]
fn a_proxy_whose_device_is_deleted_asks_for_a_new_key() {
    let (w, proxy) = (unmanaged(), Proxy::new("reissue"));
    let old_id = proxy.start(&[]).data("device_id").unwrap();
    w.tailnet().delete_device(&old_id);
    assert!(proxy.wait_key("reissue_authkey").data("reissue_authkey").unwrap().starts_with("tskey-auth-"));
    proxy.authorize();
    let state = w.wait("Secret", &proxy.pod, |state| state.data("device_id").is_some_and(|id| id != old_id));
    assert_eq!(state.data("reissue_authkey"), None);
}

#[test]
fn a_wrong_role_or_config_crashes_the_proxy() {
    let last_words =
        |proxy: &Proxy| proxy.wait_waiting("CrashLoopBackOff")["lastState"]["terminated"]["message"].clone();
    let (unauthorized, misconfigured) = (Proxy::new("wrong-role"), Proxy::new("wrong-config"));
    unauthorized.authorize();
    unauthorized.create("get, update", &[CONTAINERBOOT]);
    misconfigured.configure(json!({"Hostnam": "typo"}));
    misconfigured.create(VERBS, &[CONTAINERBOOT]);
    assert!(last_words(&unauthorized).text().contains("cannot patch"));
    assert!(last_words(&misconfigured).text().contains("unknown field `hostnam`"));
}

#[test]
fn an_ingress_proxy_reloads_issues_certificates_and_withdraws() {
    let (w, proxy) = (unmanaged(), Proxy::new("serving"));
    proxy.start(&[
        ("TS_SERVE_CONFIG", "/etc/proxies/serve.json"),
        ("TS_INGRESS_PROXIES_CONFIG_PATH", "/etc/proxies/ingress-config.json"),
        ("TS_EXPERIMENTAL_CERT_SHARE", "true"),
    ]);
    let domain = "shop.tail1234.ts.net";
    w.tailnet().edit(|tailnet| tailnet.services.insert("svc:shop".into(), json!({"name": "svc:shop"})));
    w.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {domain}, namespace: tailscale}}}}"));
    proxy.mount("serve.json", json!({"Services": {"svc:shop": {"Web": {format!("{domain}:443"): {}}}}}));
    proxy.mount("ingress-config.json", json!({"svc:db": {}}));
    proxy.configure(json!({"Hostname": "renamed", "AdvertiseServices": ["svc:shop"]}));

    w.wait("Secret", domain, |secret| secret.data("tls.crt").is_some_and(|pem| pem.contains("BEGIN CERTIFICATE")));
    let state = w.wait("Secret", &proxy.pod, |state| {
        state.data("https_endpoint").as_deref() == Some("renamed.tail1234.ts.net")
            && state.data("ingress-config.json").is_some()
    });
    assert_eq!(advertised(&state), json!(["svc:shop"]));
    let ips = &w.wait_condition("Pod", &proxy.pod, "Ready", "True")["status"]["podIPs"];
    let confirmed = json!({"configs": {"svc:db": {}}, "podIPv4": ips[0]["ip"], "podIPv6": ips[1]["ip"]});
    assert_eq!(state.data_json("ingress-config.json"), confirmed);

    w.delete("StatefulSet", proxy.name);
    w.wait_gone("Pod", &proxy.pod);
    assert_eq!(advertised(&w.get("Secret", &proxy.pod)), Value::Null);
}

#[test]
fn an_egress_proxy_confirms_its_config_and_answers_probes_through_its_service() {
    let (w, proxy) = (unmanaged(), Proxy::new("outbound"));
    proxy.start(&[("TS_EGRESS_PROXIES_CONFIG_PATH", "/etc/proxies")]);
    let peer = w.tailnet().add_device("warehouse");
    proxy.mount("egress-services", json!({"default-db": {"tailnetTarget": {"fqdn": peer.name}, "ports": []}}));
    let status = proxy.wait_key("egress-services").data_json("egress-services");
    assert_eq!(status["services"]["default-db"]["tailnetTargetIPs"], json!(peer.addresses));

    // The real EndpointSlice controller lists the Pod.
    w.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: outbound, namespace: tailscale},
          spec: {selector: {app: outbound}, ports: [{name: health, port: 9005, targetPort: 9002}]}}",
    );
    w.wait_list("EndpointSlice", "kubernetes.io/service-name=outbound", |slices| {
        slices.iter().any(|slice| slice["endpoints"][0]["conditions"]["ready"] == true)
    });
    let url = "http://outbound.tailscale.svc.cluster.local:9005/healthz";
    let deadline = Instant::now() + patience();
    let answer = loop {
        let answer = http(w.probe_proxy_url(), url);
        if answer.starts_with("HTTP/1.1 200") || Instant::now() > deadline {
            break answer;
        }
    };
    for (header, family) in [("pod-ipv4", "podIPv4"), ("pod-ipv6", "podIPv6")] {
        assert!(answer.contains(&format!("{header}: {}\r\n", status[family].text())), "{answer}");
    }
    assert!(http(w.probe_proxy_url(), &url.replace("9005", "9002")).starts_with("HTTP/1.1 502"));
}

#[test]
fn k8s_proxy_reads_its_config_through_the_api() {
    let (w, proxy) = (unmanaged(), Proxy::new("api"));
    let config = json!({
        "Version": "v1alpha1",
        "AuthKey": proxy.authorize(),
        "State": "kube:api-0",
        "ServerURL": w.tailnet().url(),
        "HealthCheckEnabled": true,
        "Hostname": "api-0",
        "AdvertiseServices": ["svc:api"],
    });
    w.set_secret_key("api-0-config", "config.hujson", Some(&config.to_string()));
    proxy.create(VERBS, &[("TS_K8S_PROXY_CONFIG", "kube:tailscale/$(POD_NAME)-config")]);
    let state = proxy.wait_key("device_ips");
    assert_eq!(advertised(&state), json!(["svc:api"]));
    assert_eq!(state.data_json("device_ips"), json!(w.tailnet().device("api-0").unwrap().addresses));
}

#[test]
fn a_recorder_writes_only_its_profile() {
    let (w, proxy) = (unmanaged(), Proxy::new("taping"));
    w.set_secret_key("taping-0-config", "authkey", Some(&proxy.authorize()));
    let env = [
        ("TS_AUTHKEY_FILE", "/etc/tsconfig/$(POD_NAME)/authkey"),
        ("TS_STATE", "kube:$(POD_NAME)"),
        ("TSRECORDER_HOSTNAME", "$(POD_NAME)"),
        ("TSRECORDER_LOGIN_SERVER", w.tailnet().url()),
    ];
    proxy.create(VERBS, &env);
    let state = proxy.wait_key("_current-profile");
    let profile = state.data_json(&state.data("_current-profile").unwrap());
    assert_eq!(profile["Config"]["NodeID"], w.tailnet().device("taping-0").unwrap().id);
    assert_eq!(state.data("pod_uid"), None);
}

#[test]
fn the_load_balancer_gives_the_chosen_addresses() {
    let w = unmanaged();
    let ingress = |service: &Value| service["status"]["loadBalancer"]["ingress"].clone();
    w.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: balanced, namespace: tailscale},
          spec: {type: LoadBalancer, ports: [{port: 41641, protocol: UDP}]}}",
    );
    w.wait("Service", "balanced", |service| ingress(service)[0]["ip"].text().starts_with("198.18."));
    w.load_balancer().set_addresses("balanced", &["localhost"]);
    w.wait("Service", "balanced", |service| ingress(service) == json!([{"hostname": "localhost"}]));
    w.load_balancer().set_addresses("balanced", &[]);
    w.wait("Service", "balanced", |service| ingress(service).is_null());
}

#[test]
fn the_api_server_reaches_services_only_through_the_sandbox() {
    let w = unmanaged();
    let before = w.webhook_attempts();
    let group = json!({
        "apiVersion": "tailscale.com/v1alpha1",
        "kind": "ProxyGroup",
        "metadata": {"name": "unreviewed"},
        "spec": {"type": "egress"},
    });
    w.must("dry run", w.cluster().dry_run(&group));
    assert!(w.webhook_attempts() > before);
}

#[test]
fn a_hook_kills_the_operator_after_a_write_and_the_runner_restarts_it() {
    let w = dedicated();
    w.settle("");
    let operator = w.operator().clone();
    let crash = faults::after_change(3, move || operator.kill());
    let injection = Traffic::inject_across(&[w.traffic(), w.tailnet().traffic()], crash);
    w.apply("{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {name: cut}, spec: {type: egress}}");
    assert_eq!(w.must("wait for the kill", w.operator().wait_exit()).code(), None);
    assert_eq!(injection.hits(), 1);

    w.must("restart", w.operator().restart());
    w.wait_condition("ProxyGroup", "cut", "ProxyGroupReady", "True");
    assert!(w.operator().webhook_connections() > 0);
}

#[test]
#[should_panic(expected = "knows no object whose name contains")]
fn an_assertion_about_a_misspelt_name_fails() {
    let w = shared();
    w.assert_no_changes(w.traffic().mark(), "mispelt-on-purpose");
}
