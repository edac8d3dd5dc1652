use serde_json::Value;
use tailkeeper_rules::{RuleId, Settings};

use super::{assert_lines, lines};
use crate::judge::Judge;

fn custom(kind: &str, spec: &str) -> String {
    format!("apiVersion: tailscale.com/v1alpha1\nkind: {kind}\nmetadata: {{name: edge}}\nspec: {spec}\n")
}

fn service(metadata: &str, spec: &str) -> String {
    format!("apiVersion: v1\nkind: Service\nmetadata: {{name: db, {metadata}}}\nspec: {spec}\n")
}

#[test]
fn each_kind_of_constraint_gives_one_finding() {
    let pod = |pod: &str| format!("{{statefulSet: {{pod: {pod}}}}}");
    for (kind, spec, expected) in [
        ("ProxyGroup", "", "spec: is required"),
        ("ProxyGroup", "{}", "spec.type: is required; set it to one of egress, ingress, kube-apiserver"),
        ("ProxyGroup", "{type: Egress}", r#"spec.type: "Egress" is not a known value"#),
        ("ProxyGroup", "{type: egress, replicas: '2'}", "spec.replicas: is a string, not an integer"),
        ("ProxyGroup", "{type: egress, replicas: 1.5}", "spec.replicas: is a decimal number"),
        ("ProxyGroup", "{type: egress, replicas: 3000000000}", "spec.replicas: 3000000000 is too large"),
        ("ProxyGroup", "{type: egress, tags: 'tag:a'}", "spec.tags: is a string, not a list"),
        ("ProxyGroup", "{type: egress, tags: [~]}", "spec.tags[0]: is empty, not a string"),
        ("ProxyGroup", "{type: egress, hostnamePrefix: no}", "spec.hostnamePrefix: is a boolean, not a string"),
        ("Connector", "{exitNode: 'true'}", "spec.exitNode: is a string, not a boolean"),
        ("Connector", "{appConnector: {routes: []}}", "spec.appConnector.routes: has too few items"),
        ("Connector", "{appConnector: {routes: [10.0.0.1]}}", r#"routes[0]: "10.0.0.1" is not a CIDR range"#),
        ("ProxyClass", "{statefulSet: {labels: {a: -b}}}", r#"spec.statefulSet.labels[a]: "-b" is not well formed"#),
        ("ProxyClass", &pod("{tailscaleContainer: {resources: {limits: {cpu: 0.5}}}}"), "limits[cpu]: is a decimal"),
        ("ProxyClass", &pod("{tailscaleContainer: {resources: {limits: {memory: 1GB}}}}"), "write a quantity"),
        ("Recorder", "{enableUI: true, statefulSet: {pod: {serviceAccount: {name: A}}}}", "it must match"),
    ] {
        let lines = lines(&super::check(custom(kind, spec)));
        let is_right = |line: &str| line.contains(expected) && line.ends_with("[schema-constraint]");
        assert!(matches!(&lines[..], [only] if is_right(only)), "{spec}: {lines:#?}");
    }
}

#[test]
fn what_the_api_server_lets_by_is_let_by() {
    assert_lines(custom("Connector", "{exitNode: yes, replicas: 1.0, hostname: ~, tags: ~}\nstatus: {x: 1}"), &[]);
    assert_lines(custom("Recorder", "{enableUI: on, replicas: ~}"), &[]);
    assert_lines(custom("Connector", "{exitNode: true}").replace("name: edge", "generateName: edge-"), &[]);
    let pod = "{imagePullSecrets: [{}], nodeSelector: {a: ~}, tailscaleContainer: {resources: {limits: {cpu: 2}}}}";
    assert_lines(custom("ProxyClass", &format!("{{statefulSet: {{pod: {pod}}}}}")), &[]);
}

#[test]
fn a_misspelt_field_is_one_finding_and_hides_no_other() {
    assert_lines(
        custom("Connector", "\n  subnetrouter: {advertiseRoutes: [10.0.0.0/8]}\n  hostname: a1\n  replicas: 2"),
        &["4:1 deny spec: ", "5:3 deny spec.subnetrouter: is not a known field; did you mean subnetRouter?"],
    );
    assert_lines(
        custom("ProxyGroup", "{tpye: egress}"),
        &["4:8 deny spec.tpye: is not a known field; did you mean type?"],
    );
    assert_lines(
        custom("Connector", "{advertiseRoutes: [10.0.0.0/8]}"),
        &["4:8 deny spec.advertiseRoutes: is not a known field; it belongs under subnetRouter"],
    );
    let advice = lines(&super::check(custom("Connector", "{routes: [10.0.0.0/8]}"))).concat();
    assert!(advice.contains("or use subnetRouter.advertiseRoutes"), "{advice}");
}

#[test]
fn only_our_services_and_ingresses_meet_the_schema() {
    let ports = "{ports: [{port: 80, targetport: 8080}]}";
    assert_lines(service("", ports), &[]);
    assert_lines(
        service("annotations: {tailscale.com/expose: 'true'}", ports),
        &["4:27 deny spec.ports[0].targetport"],
    );
    assert_lines(
        service("annotation: {tailscale.com/expose: 'true'}", "{ports: [{port: 80}]}"),
        &["3:22 deny metadata.annotation: "],
    );
    assert_lines(
        service("annotations: {tailscale.com/expose: true}", "{ports: [{port: 80}]}"),
        &["3:36 deny metadata.annotations[tailscale.com/expose]: is a boolean, not a string; put it in quotes"],
    );
    assert_lines(
        service("", "{type: Loadbalancer, loadBalancerClass: tailscale, ports: [{port: 80}]}"),
        &["4:8 deny spec.type"],
    );
    let ingress =
        "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: web}\nspec: {ingressClassname: CLASS}";
    assert_lines(ingress.replace("CLASS", "nginx"), &[]);
    assert_lines(ingress.replace("CLASS", "tailscale"), &["4:1 deny spec.", "4:8 deny spec.ingressClassname"]);
}

#[test]
fn a_mistyped_kind_or_version_is_not_taken_for_an_unrelated_object() {
    let object = |api_version: &str, kind: &str| {
        format!("apiVersion: {api_version}\nkind: {kind}\nspec: {{ingressClassName: tailscale}}")
    };
    for api_version in ["tailscale.com/v1", "tailscale.io/v1alpha1", "tailscale.com", "v1alpha1", ""] {
        assert_lines(object(api_version, "Connector"), &["1:1 deny apiVersion"]);
    }
    assert_lines(object("extensions/v1beta1", "Ingress"), &["1:1 deny apiVersion"]);
    assert_lines(
        object("networking.k8s.io/v1", "ingress"),
        &[r#"2:1 deny kind: "ingress" is not served; did you mean"#],
    );
    assert_lines(object("tailscale.com/v1alpha1", "Proxygroup"), &["2:1 deny kind"]);
    assert_lines(object("tailscale.com/v1alpha1", ""), &["2:1 deny kind: is required"]);
    for (api_version, kind) in [
        ("kafka.example/v1", "Connector"),
        ("serving.knative.dev/v1", "Service"),
        ("networking.k8s.io/v1", "IngressClass"),
    ] {
        assert_lines(object(api_version, kind), &[]);
    }
}

#[test]
fn metadata_is_checked() {
    let policy = |metadata: &str| custom("ProxyGroupPolicy", "{}").replace("name: edge", metadata);
    assert_lines(policy(""), &["3:1 deny metadata.name: is required"]);
    assert_lines(policy("name: Edge"), &["3:12 deny metadata.name"]);
    assert_lines(policy("name: a, labels: {a/b/c: d}"), &["3:30 deny metadata.labels[a/b/c]"]);
    assert_lines(policy("name: a, creationTimestamp: null, annotations: {Example.com/A_b: ~}"), &[]);
}

#[test]
fn cel_rules_hold_even_when_their_admission_rule_is_off() {
    let settings = Settings { disabled: [RuleId::ProxyClassMonitorNeedsMetrics].into(), ..Settings::default() };
    let mut judge = Judge::new(settings, "default".into());
    let class = custom("ProxyClass", "{metrics: {enable: false, serviceMonitor: {enable: true}}}");
    judge.add_file("a", crate::read::Origin::Named, || Ok(class.into()));
    let denial = &lines(&judge.finish())[0];
    assert!(
        denial.starts_with("4:8 deny spec.metrics: the") && denial.ends_with("off [proxyclass-monitor-needs-metrics]")
    );
}

#[test]
fn every_pattern_compiles_and_every_cel_rule_names_an_admission_rule() {
    fn visit(schema: &Value) {
        if let Some(pattern) = schema["pattern"].as_str() {
            regex::Regex::new(pattern).unwrap();
        }
        if let Some(message) = schema["message"].as_str() {
            message.rsplit_once('[').unwrap().1.trim_end_matches(']').parse::<RuleId>().unwrap();
        }
        schema
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .chain(schema.as_array().into_iter().flatten())
            .for_each(visit);
    }
    visit(&serde_json::json!(tailkeeper_api::crds()));
}
