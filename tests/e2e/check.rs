//! `tailkeeper check` as a command, beside kubectl, and on a live cluster.

use std::fs::File;
use std::process::{Command, Stdio};

use serde_json::Value;
use tailkeeper_sandbox::{ObjectExt, parse_yaml};

use crate::harness::{BINARY, Run, run, tailkeeper, unmanaged};

const DENIED: &str = "tests/cases/ingress-ha-two-tls-hosts.yaml";
const DOUBTFUL: &str = "tests/cases/connector-proxyclass-not-created.yaml";

/// The `verdict rule` of each finding on the objects whose name starts with `prefix`.
fn findings(run: &Run, prefix: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let ours = report["findings"].as_array().unwrap().iter().filter(|it| it["name"].text().starts_with(prefix));
    ours.map(|it| format!("{} {}", it["verdict"].text(), it["rule"].text())).collect()
}

#[test]
fn exit_status_tells_denials_from_unreadable_input() {
    assert_eq!(tailkeeper(&["check", DOUBTFUL]).code, Some(0));
    assert_eq!(tailkeeper(&["check", "--deny-warnings", DOUBTFUL]).code, Some(1));
    assert_eq!(tailkeeper(&["check", DENIED]).code, Some(1));
    assert_eq!(tailkeeper(&["check", "--disable-rules", "ingress-tls-single-host", DENIED]).code, Some(0));

    let partly = tailkeeper(&["check", "absent.yaml", DENIED]);
    assert_eq!(partly.code, Some(2));
    assert!(partly.stderr.starts_with("absent.yaml: error:") && partly.stdout.starts_with(DENIED), "{partly:?}");
}

#[test]
fn a_login_server_of_ones_own_allows_targets_under_its_domain() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let case = std::fs::read_to_string("tests/cases/service-short-fqdn.yaml").unwrap();
    std::fs::write(&file, case.replace("fqdn: build-box", "fqdn: build-box.net.example.com")).unwrap();
    let path = file.path().to_str().unwrap();
    assert_eq!(tailkeeper(&["check", path]).code, Some(1));
    assert_eq!(tailkeeper(&["check", "--login-server", "https://headscale.example.com", path]).code, Some(0));
}

#[test]
fn reads_standard_input_and_colours_only_on_request() {
    let piped =
        |args: &[&str]| run(Command::new(BINARY).env_clear().args(args).stdin(File::open(DENIED).unwrap())).stdout;
    let plain = piped(&["check", "-"]);
    assert!(plain.starts_with("<stdin>:") && !plain.contains('\u{1b}'), "{plain}");
    assert!(piped(&["check", "--color", "always", "-"]).contains('\u{1b}'));
}

#[test]
fn an_empty_pipe_is_no_clean_run() {
    let empty = run(Command::new(BINARY).env_clear().args(["check", "-"]).stdin(Stdio::null()));
    assert!(empty.code == Some(2) && empty.stderr.contains("it is empty"), "{empty:?}");
}

#[test]
fn reads_the_default_load_balancer_setting_as_the_operator_does() {
    let headless = "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {type: LoadBalancer, clusterIP: None}}";
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, headless).unwrap();
    for (value, code) in [("true", 1), ("1", 0)] {
        let mut check = Command::new(BINARY);
        check.env_clear().env("OPERATOR_DEFAULT_LOAD_BALANCER", value).arg("check").arg(file.path());
        assert_eq!(run(&mut check).code, Some(code), "{value}");
    }
}

#[test]
fn agrees_with_kubectl_and_the_api_server_on_the_schemas() {
    let w = unmanaged();
    let container = |fields: &str| format!("{{statefulSet: {{pod: {{tailscaleContainer: {fields}}}}}}}");
    let specs = [
        ("Connector", "{exitNode: yes, replicas: 1.0, hostname: ~}", true),
        ("Connector", "{exitNode: no}", false),
        ("Connector", "{exitNode: 'true'}", false),
        ("Connector", "{exitNode: true, hostname: 12}", false),
        ("Connector", "{exitNode: true, hostname: ab, replicas: 0x2}", false),
        ("Connector", "{exitNode: true, <<: {exitNode: false}}", false),
        ("Connector", "{exitnode: true}", false),
        ("Recorder", "{enableUI: on, replicas: ~}", true),
        ("Recorder", "{enableUI: on, replicas: 2}", false),
        ("PeerRelay", "{aws: {elasticIPs: [{allocationID: eipalloc-0, subnetID: subnet-0}]}}", true),
        ("ProxyClass", &container("{resources: {limits: {cpu: 2, memory: 1Gi}}}"), true),
        ("ProxyClass", &container("{resources: {limits: {cpu: 0.5}}}"), false),
        ("ProxyClass", &container("{env: [{name: DEBUG, value: on}]}"), false),
    ];
    for (kind, spec, is_valid) in specs {
        let manifest =
            format!("apiVersion: tailscale.com/v1alpha1\nkind: {kind}\nmetadata: {{name: check-dry}}\nspec: {spec}");
        let path = w.write_file("check-dry.yaml", manifest).unwrap().display().to_string();
        for run in [w.kubectl(&["create", "--dry-run=server", "-f", &path]), tailkeeper(&["check", &path])] {
            assert_eq!(run.code, Some(if is_valid { 0 } else { 1 }), "{spec}: {run:?}");
        }
    }
}

#[test]
fn refuses_the_services_and_ingresses_that_the_api_server_refuses() {
    let w = unmanaged();
    let backend = |port: &str| format!("{{service: {{name: web, port: {port}}}}}");
    let path = |path: &str, type_: &str| {
        format!(
            "rules: [{{http: {{paths: [{{path: '{path}', pathType: {type_}, backend: {}}}]}}}}]",
            backend("{number: 80}")
        )
    };
    let with_default = |fields: &str| format!("{fields}, defaultBackend: {}", backend("{name: http}"));
    let services = [
        ("type: ExternalName, externalName: a.b.", true),
        ("type: ExternalName", false),
        ("type: ExternalName, externalName: a_b", false),
        ("type: ExternalName, externalName: a, clusterIP: 10.96.0.77", false),
        ("selector: {a: b}", false),
        ("ports: [{port: 53, name: a}, {port: 53, name: b, protocol: UDP, targetPort: dns}]", true),
        ("ports: [{port: 80}, {port: 81}]", false),
        ("ports: [{port: 80, name: a}, {port: 81, name: a}]", false),
        ("ports: [{port: 80, name: a}, {port: 80, name: b, protocol: TCP}]", false),
        ("ports: [{port: 80, name: Web}]", false),
        ("ports: [{port: 80, targetPort: '80'}]", false),
        ("ports: [{port: 80, targetPort: 70000}]", false),
        ("ports: [{port: 80, nodePort: 30080}]", false),
        ("ports: [{port: 80}], loadBalancerClass: tailscale", false),
        ("ports: [{port: 80}], externalTrafficPolicy: Local", false),
        ("ports: [{port: 80}], allocateLoadBalancerNodePorts: false", false),
        ("ports: [{port: 80}], loadBalancerSourceRanges: [10.0.0.0/8]", false),
        ("ports: [{port: 80}], type: LoadBalancer, loadBalancerSourceRanges: [10.0.0.1]", false),
        ("ports: [{port: 80}], type: LoadBalancer, loadBalancerClass: tailscale, externalTrafficPolicy: Local", true),
    ];
    let ingresses = [
        (path("/a", "Prefix"), true),
        (path("", "ImplementationSpecific"), true),
        (path("", "Prefix"), false),
        (path("a", "ImplementationSpecific"), false),
        (path("/a//b", "Exact"), false),
        (with_default("tls: [{hosts: [Web]}]"), false),
        (with_default("rules: [{host: 10.0.0.1}]"), false),
        (with_default("rules: [{host: '*.a', http: {paths: []}}]"), false),
        (with_default("rules: [{host: '*.a'}]"), true),
        (format!("defaultBackend: {}", backend("{name: http, number: 80}")), false),
        (format!("defaultBackend: {}", backend("{}")), false),
        (format!("defaultBackend: {}", backend("{name: a-very-long-port-name}")), false),
    ];
    let metadata = "metadata: {name: check-dry, annotations: {tailscale.com/expose: 'true'}}";
    let services = services.map(|(spec, ok)| (format!("apiVersion: v1, kind: Service, spec: {{{spec}}}"), ok));
    let ingresses = ingresses.map(|(spec, ok)| {
        (format!("apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {{ingressClassName: tailscale, {spec}}}"), ok)
    });
    for (fields, is_valid) in services.into_iter().chain(ingresses) {
        let manifest = format!("{{{metadata}, {fields}}}");
        let path = w.write_file("check-refused.yaml", &manifest).unwrap().display().to_string();
        let (live, checked) = (w.cluster().dry_run(&parse_yaml(&manifest).unwrap()[0]), tailkeeper(&["check", &path]));
        assert_eq!((live.is_ok(), checked.code == Some(0)), (is_valid, is_valid), "{fields}: {live:?} {checked:?}");
    }
}

const LIVE: &str = "
apiVersion: v1
kind: Secret
metadata: {name: check-live, namespace: tailscale}
stringData: {client_id: hunter2}
---
apiVersion: tailscale.com/v1alpha1
kind: Tailnet
metadata: {name: check-live}
spec: {credentials: {secretName: check-live}, loginUrl: 'http://127.0.0.1:1'}
---
apiVersion: tailscale.com/v1alpha1
kind: Connector
metadata: {name: check-live}
spec: {tailnet: check-live, subnetRouter: {advertiseRoutes: [10.0.0.1/8]}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: check-reader}
rules:
- {apiGroups: [tailscale.com], resources: ['*'], verbs: [list]}
- {apiGroups: ['', networking.k8s.io], resources: [services, ingresses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: check-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: check-reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: User, name: check-reader}]
";

#[test]
fn audits_what_is_live_and_judges_files_as_changes_to_it() {
    let w = unmanaged();
    w.apply(LIVE);
    let check = |args: &[&str]| w.tailkeeper(&[&["check", "--cluster", "--format", "json"], args].concat());
    let audit = check(&[]);
    assert_eq!(findings(&audit, "check-live"), ["deny connector-route-host-bits", "warn tailnet-secret-keys"]);
    assert!(audit.code == Some(1) && !audit.stdout.contains("hunter2"));

    let change =
        LIVE.replace("client_id:", "client_secret: a, client_id:").replace("tailnet: check-live", "tailnet: x");
    let change = w.write_file("check-change.yaml", change).unwrap().display().to_string();
    let mut found = findings(&check(&[&change]), "");
    found.sort();
    assert_eq!(found, ["deny tailnet-immutable", "warn connector-route-host-bits", "warn tailnet-missing"]);

    let check_as = |user: &str| {
        let mut config = parse_yaml(&std::fs::read_to_string(w.kubeconfig()).unwrap()).unwrap().remove(0);
        config["users"][0]["user"]["as"] = user.into();
        check(&["--kubeconfig", &w.write_file(user, config.to_string()).unwrap().display().to_string()])
    };
    w.retry_until("the reader has its role", || w.kubectl(&["get", "connectors", "--as=check-reader"]).code == Some(0));
    let limited = check_as("check-reader");
    assert_eq!(findings(&limited, "check-live"), ["deny connector-route-host-bits"]);
    assert!(limited.stdout.contains("rules on Secrets and ServiceAccounts were skipped"), "{limited:?}");
    let refused = check_as("check-stranger");
    assert!(refused.code == Some(2) && refused.stdout.contains("cannot list connectors"), "{refused:?}");
}
