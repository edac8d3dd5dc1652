//! The Helm chart, with real helm.

use std::{collections::BTreeMap, process::Command};

use serde_json::{Value, json};
use tailkeeper_sandbox::{Call, NAMESPACE, ObjectExt, OperatorSpec, Sandbox, TailnetState, Tool, Verb, parse_yaml};

use crate::harness::{Run, World, dedicated_with, operator, run, tailkeeper, unmanaged};

pub const CHART: &str = "deploy/chart";
/// Breaks the rule `proxyclass-port-overlap`, which no schema catches.
pub const BAD_CLASS: &str = "
apiVersion: tailscale.com/v1alpha1
kind: ProxyClass
metadata: {name: overlapping}
spec: {staticEndpoints: {nodePort: {ports: [{port: 30001}, {port: 30001}]}}}";

/// Tailscale's image of this name, of the release that the chart and the binary default to.
pub fn default_image(name: &str) -> String {
    let chart = parse_yaml(include_str!("../../deploy/chart/Chart.yaml")).unwrap();
    format!("tailscale/{name}:{}", chart[0]["annotations"]["tailkeeper.dev/tailscale-version"].text())
}

fn template(args: &[&str]) -> Run {
    let mut helm = Command::new(Tool::Helm.locate().expect("find helm"));
    run(helm.env("KUBECONFIG", "/nonexistent").args(["template", "tailkeeper", CHART, "-n", NAMESPACE]).args(args))
}

pub fn render(values: Value) -> Vec<Value> {
    parse_yaml(&render_text(values)).unwrap()
}

pub fn render_text(values: Value) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    template(&["--set=installCRDs=false", "-f", file.path().to_str().unwrap()]).success()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind} was rendered"))
}

pub fn variables(deployment: &Value) -> BTreeMap<&str, &str> {
    let entries = deployment["spec"]["template"]["spec"]["containers"][0]["env"].items();
    let variables: BTreeMap<_, _> = entries.iter().map(|entry| (entry["name"].text(), entry["value"].text())).collect();
    assert_eq!(variables.len(), entries.len(), "a variable is set twice");
    variables
}

/// Installs or upgrades the release.
pub fn deploy(w: &World, settings: &str) {
    w.helm(&["upgrade", "--install", "tailkeeper", CHART, "-n", NAMESPACE, "--set", settings]).success();
}

fn as_deployed(w: &World) -> OperatorSpec {
    as_deployed_in(w, NAMESPACE)
}

/// What the kubelet would start for the live Deployment, with Secret volumes as files and listeners on loopback.
pub fn as_deployed_in(w: &World, namespace: &str) -> OperatorSpec {
    let deployment = w.get("Deployment", &format!("{namespace}/tailkeeper"));
    let pod = &deployment["spec"]["template"]["spec"];
    let container = &pod["containers"][0];
    let account = pod["serviceAccountName"].text();
    let local = |arg: &Value| arg.text().replace("0.0.0.0:10250", "{webhook}").replace("0.0.0.0:8081", "{health}");
    let args: Vec<String> = container["args"].items().iter().map(local).collect();
    assert!(args.concat().contains("{webhook}") && args.concat().contains("{health}"), "{args:?}");
    let mounted = |path: &str| {
        let (folder, key) = path.rsplit_once('/')?;
        let mount = container["volumeMounts"].items().iter().find(|mount| mount["mountPath"] == folder)?;
        let volume = pod["volumes"].items().iter().find(|volume| volume["name"] == mount["name"])?;
        let content = w.get("Secret", &format!("{namespace}/{}", volume["secret"]["secretName"].text())).data(key)?;
        Some(w.must("write a volume", w.write_file(key, content)).display().to_string())
    };

    let base = operator()
        .only_args(&args.iter().map(String::as_str).collect::<Vec<_>>())
        .service_account(&format!("{namespace}/{account}"))
        .without_env("CLIENT_ID_FILE")
        .without_env("CLIENT_SECRET_FILE");
    container["env"].items().iter().fold(base, |spec, entry| {
        let (name, value) = (entry["name"].text(), entry["value"].text());
        match entry["valueFrom"]["fieldRef"]["fieldPath"].text() {
            "metadata.name" => spec,
            "metadata.namespace" => spec.env(name, namespace),
            "spec.serviceAccountName" => spec.env(name, account),
            _ => spec.env(name, &mounted(value).unwrap_or_else(|| value.to_owned())),
        }
    })
}

fn set_pod_security(w: &World, level: &str) {
    let metadata = json!({"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": level}});
    w.apply_json(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
}

fn uninstall(w: &World) {
    w.helm(&["uninstall", "tailkeeper", "-n", NAMESPACE]).success();
    for kind in ["Deployment", "ClusterRole", "ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        w.wait_gone(kind, "tailkeeper");
    }
}

#[test]
fn generated_files_are_current() {
    let stale = "is stale; run deploy/render.sh";
    let crds = include_str!("../../deploy/chart/files/crds.yaml");
    assert!(crds.trim_end() == tailkeeper_api::crds_yaml().trim_end(), "the chart's crds.yaml {stale}");
    let own = include_str!("../../deploy/chart/files/own-crds.yaml");
    assert!(own.trim_end() == tailkeeper_api::own_crds_yaml().trim_end(), "the chart's own-crds.yaml {stale}");

    let defaults = parse_yaml(include_str!("../../deploy/chart/files/defaults.yaml")).unwrap();
    assert!(defaults == parse_yaml(include_str!("../../deploy/chart/values.yaml")).unwrap(), "defaults.yaml {stale}");

    let rendered = template(&[]).success();
    let (rendered, installed) = (parse_yaml(&rendered), parse_yaml(include_str!("../../deploy/install.yaml")));
    let (rendered, installed) = (rendered.unwrap(), installed.unwrap());
    assert_eq!((installed[0]["kind"].text(), installed[0].name()), ("Namespace", NAMESPACE));
    assert!(installed[1..] == rendered, "install.yaml {stale}");
    assert!(installed.iter().all(|object| object["kind"] != "Secret" && !object.to_string().contains("caBundle")));

    let chart = parse_yaml(include_str!("../../deploy/chart/Chart.yaml")).unwrap().remove(0);
    for field in ["version", "appVersion"] {
        assert_eq!(chart[field], env!("CARGO_PKG_VERSION"), "Chart.yaml {stale}");
    }
}

#[test]
fn rendering_repeats() {
    assert!(template(&[]).success() == template(&[]).success(), "two renderings differ");
}

#[test]
fn mistaken_values_are_refused_by_name() {
    for (setting, named) in [
        ("webhook.failurepolicy=Fail", "failurepolicy"),
        ("profile=webhook", "profile"),
        ("webhook.failurePolicy=fail", "failurePolicy"),
        ("operatorConfig.hostNetwork=true", "webhook.port"),
        ("operatorConfig.tailnetPollSeconds=-1", "tailnetPollSeconds"),
        ("prometheusRule.disabledAlerts={TailkeeperDwon}", r#"no alert is named "TailkeeperDwon""#),
    ] {
        let refusal = template(&["--set", setting]);
        assert!(refusal.code == Some(1) && refusal.stderr.contains(named), "{setting}: {}", refusal.stderr);
    }
}

#[test]
fn values_of_the_official_chart_keep_their_meaning() {
    let objects = render(json!({
        "fullnameOverride": "ts",
        "oauth": {"clientId": "0123", "clientSecret": "a: b"},
        "operatorConfig": {
            "hostname": "operator", "defaultTags": ["tag:k8s-operator"], "sharedACMEAccountKey": true,
            "extraEnv": [{"name": "OPERATOR_DEFAULT_LOAD_BALANCER", "value": "true"}],
        },
        "ingressClass": {"name": "private"},
        "proxyConfig": {"image": {"repo": "mirror/proxy", "tag": "v1.90.0"}, "defaultTags": "tag:a,tag:b"},
        "apiServerProxyConfig": {"mode": "false", "allowImpersonation": "true"},
    }));
    let variables = variables(of_kind(&objects, "Deployment"));
    for (name, value) in [
        ("OPERATOR_SECRET", "ts"),
        ("OPERATOR_SHARED_ACME_ACCOUNT_KEY", "true"),
        ("OPERATOR_DEFAULT_LOAD_BALANCER", "true"),
        ("OPERATOR_INGRESS_CLASS_NAME", "private"),
        ("PROXY_IMAGE", "mirror/proxy:v1.90.0"),
        ("PROXY_TAGS", "tag:a,tag:b"),
        ("PROXY_FIREWALL_MODE", "auto"),
    ] {
        assert_eq!(variables[name], value, "{name}");
    }
    let secret = of_kind(&objects, "Secret");
    assert_eq!((secret.name(), secret.data("client_secret").as_deref()), ("ts-oauth", Some("a: b")));
    assert_eq!(of_kind(&objects, "IngressClass").name(), "private");
    assert!(objects.iter().any(|object| object.name() == "kube-apiserver-auth-proxy"));
}

#[test]
fn replicas_avoid_each_other_unless_the_values_place_them() {
    let term = "/spec/template/spec/affinity/podAntiAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/podAffinityTerm";
    let spread = json!([{"topologyKey": "rack", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]);
    let apart = json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack"}]});
    for (config, is_added) in [
        (json!({}), true),
        (json!({"topologySpreadConstraints": spread}), false),
        (json!({"affinity": {"podAntiAffinity": apart}}), false),
    ] {
        let objects = render(json!({"operatorConfig": config}));
        let deployment = of_kind(&objects, "Deployment");
        let own =
            json!({"topologyKey": "topology.kubernetes.io/zone", "labelSelector": deployment["spec"]["selector"]});
        assert_eq!(deployment.pointer(term), is_added.then_some(&own), "{config}");
    }

    // With a key that a Node lacks, the scheduler would ignore every constraint.
    let objects = render(json!({}));
    let constraints = of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["topologySpreadConstraints"].items();
    let keys: Vec<_> = constraints.iter().map(|constraint| constraint["topologyKey"].text()).collect();
    assert_eq!(keys, ["kubernetes.io/hostname"]);
}

#[test]
fn the_poll_interval_and_the_view_role_belong_to_the_full_profile() {
    for (values, seconds) in [
        (json!({"operatorConfig": {"tailnetPollSeconds": 0}, "viewRole": {"enabled": false}}), Some("0")),
        // As after an upgrade that reuses the values of an older chart.
        (json!({"operatorConfig": {"tailnetPollSeconds": null}, "viewRole": null, "grafanaDashboard": null}), None),
        (json!({"profile": "webhook-only"}), None),
    ] {
        let objects = render(values);
        let variables = variables(of_kind(&objects, "Deployment"));
        assert_eq!(variables.get("TAILKEEPER_TAILNET_POLL_SECONDS").copied(), seconds);
        assert!(objects.iter().all(|object| object.name() != "tailkeeper-view"));
    }
}

#[test]
fn every_option_renders_objects_that_the_api_server_accepts() {
    let w = unmanaged();
    for values in [
        json!({
            "oauth": {"clientId": "id", "audience": "audience"},
            "imagePullSecrets": [{"name": "pull"}],
            "operatorConfig": {
                "hostNetwork": true, "podLabels": {"team": "net"}, "annotations": {"a": "b"},
                "tolerations": [{"operator": "Exists"}], "serviceAccountAnnotations": {"a": "b"},
            },
            "webhook": {"port": 9443, "namespaceSelector": {"matchLabels": {"a": "b"}}, "annotations": {"a": "b"}},
            "networkPolicy": {"enabled": true, "metricsFrom": [{"podSelector": {}}], "egress": [{}]},
            "grafanaDashboard": {"enabled": true, "annotations": {"a": "b"}},
        }),
        json!({"apiServerProxyConfig": {"mode": "true"}, "operatorConfig": {"resources": {"limits": {"cpu": "10m"}}}}),
        json!({"oauthSecretVolume": {"csi": {"driver": "secrets"}}, "webhook": {"tls": {"secretName": "tls"}}}),
        json!({"profile": "webhook-only", "replicas": 1, "webhook": {"tls": {"secretName": "tls"}}}),
    ] {
        for mut object in render(values) {
            // A name of its own, so that it is judged alone and not merged with the installed object.
            object["metadata"]["name"] = json!("chart-options");
            let reply = w.must(format_args!("apply {object}"), w.cluster().dry_run(&object));
            assert_eq!(reply.warnings, [""; 0], "{object}");
        }
    }
}

#[test]
fn variables_and_ports_name_things_that_exist() {
    let objects = render(json!({
        "serviceMonitor": {"enabled": true},
        "loginServer": "http://127.0.0.1",
        "proxyConfig": {"defaultProxyClass": "a", "priorityClassName": "a", "kubeAPIServerImage": "a", "recorderImage": "a"},
        "webhook": {"disabledRules": ["a"], "tls": {"secretName": "a"}},
    }));
    let help = tailkeeper(&["run", "--help"]).success();
    for name in variables(of_kind(&objects, "Deployment")).keys() {
        assert!(help.contains(name), "`tailkeeper run --help` does not know {name}");
    }
    let scraped = &of_kind(&objects, "ServiceMonitor")["spec"]["endpoints"][0]["port"];
    assert!(of_kind(&objects, "Service")["spec"]["ports"].items().iter().any(|port| port["name"] == *scraped));
}

fn egress_group(name: &str) -> String {
    format!(
        "{{apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup, metadata: {{name: {name}}}, spec: {{type: egress}}}}"
    )
}

#[test]
fn the_full_profile_installs_runs_upgrades_and_uninstalls() {
    let w = dedicated_with(Sandbox::builder().bare());
    set_pod_security(&w, "restricted");
    let TailnetState { client_id, client_secret, .. } = w.tailnet().state();
    let login =
        format!("oauth.clientId={client_id},oauth.clientSecret={client_secret},loginServer={}", w.tailnet().url());
    deploy(&w, &login);
    w.wait_list("Pod", "app.kubernetes.io/name=tailkeeper", |pods| pods.len() == 2);
    set_pod_security(&w, "privileged");

    let first = w.add_operator(&as_deployed(&w));
    w.wait_for_admission();
    assert!(w.try_apply(BAD_CLASS).unwrap_err().message.contains("proxyclass-port-overlap"));
    assert_eq!(w.apply(&egress_group("out"))["spec"]["replicas"], 2);
    w.wait_condition("ProxyGroup", "out", "ProxyGroupReady", "True");
    let proxies = w.get("StatefulSet", "out");
    w.must("stop", first.stop());

    let bundle =
        || w.get("ValidatingWebhookConfiguration", "tailkeeper")["webhooks"][0]["clientConfig"]["caBundle"].take();
    let injected = bundle();
    deploy(&w, &format!("{login},webhook.mode=warn,serviceAccount.name=operator"));
    assert_eq!(bundle(), injected, "the upgrade disturbed caBundle");
    let second = w.add_operator(&as_deployed(&w));
    assert!(w.try_apply(BAD_CLASS).unwrap().warnings.concat().contains("proxyclass-port-overlap"));
    w.wait_condition("ProxyClass", "overlapping", "ProxyClassReady", "False");
    w.assert_nothing_forbidden();
    w.must("stop", second.stop());

    uninstall(&w);
    assert_eq!(w.list("CustomResourceDefinition", "").iter().filter(|crd| !crd.is_terminating()).count(), 9);
    assert!(!w.get("ProxyGroup", "out").is_terminating() && w.try_get("RoleBinding", "proxies").is_some());
    assert_eq!(w.get("StatefulSet", "out")["spec"], proxies["spec"]);
}

#[test]
fn the_webhook_only_profile_lives_beside_another_release() {
    let is_shared = |object: &Value| {
        ["Namespace", "IngressClass"].contains(&object["kind"].text())
            || object["spec"]["group"] == "tailscale.com"
            || object.name() == "proxies"
    };
    let mut theirs = parse_yaml(include_str!("../../deploy/install.yaml")).unwrap();
    theirs.retain(is_shared);
    let w = dedicated_with(Sandbox::builder().bare().with_objects(theirs.clone()));
    let versions = || theirs.iter().map(|object| w.get(object["kind"].text(), object.name())).collect::<Vec<_>>();
    set_pod_security(&w, "restricted");
    let before = versions();

    // Helm refuses to install over an object that the release does not own.
    deploy(&w, "profile=webhook-only");
    w.wait_list("Pod", "app.kubernetes.io/name=tailkeeper", |pods| pods.len() == 2);
    let replica = w.add_operator(&as_deployed(&w));
    w.wait_for_admission();
    assert!(w.try_apply(BAD_CLASS).unwrap_err().message.contains("proxyclass-port-overlap"));
    assert_eq!(w.apply(&egress_group("out"))["spec"]["replicas"], 2);
    w.settle("");
    w.must("stop", replica.stop());
    // It asks once whether it may read Secrets, and does without them.
    let refused: Vec<_> = w.traffic().forbidden().into_iter().map(|call| (call.verb, call.resource)).collect();
    assert_eq!(refused, [(Verb::List, "secrets".to_owned())]);
    let written: Vec<String> =
        w.traffic().calls().into_iter().filter(Call::is_write).map(|call| call.resource).collect();
    assert_eq!(written, ["secrets", "validatingwebhookconfigurations", "mutatingwebhookconfigurations"]);
    assert!(w.tailnet().traffic().calls().is_empty());
    for request in [["list", "secrets"], ["get", "secret/operator-oauth"], ["patch", "services"]] {
        let account = "--as=system:serviceaccount:tailscale:tailkeeper";
        assert_eq!(w.kubectl(&["auth", "can-i", request[0], request[1], "-n", NAMESPACE, account]).stdout, "no\n");
    }

    deploy(
        &w,
        "profile=webhook-only,webhook.failurePolicy=Fail,operatorConfig.defaultLoadBalancer=true,ingressClass.name=ts",
    );
    assert_only_our_objects_call_the_webhook(&w);
    uninstall(&w);
    assert!(versions() == before, "an object of the other release changed");
}

/// With no replica up and policy `Fail`, a request fails exactly when the API server tries to call us.
fn assert_only_our_objects_call_the_webhook(w: &World) {
    let object = |kind: &str, mut metadata: Value, mut spec: Value| {
        metadata["name"] = json!("probe");
        let version = if kind == "Service" {
            spec["ports"] = json!([{"port": 80}]);
            "v1"
        } else {
            spec["defaultBackend"] = json!({"service": {"name": "web", "port": {"number": 80}}});
            "networking.k8s.io/v1"
        };
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let calls = |object: &Value| match w.cluster().dry_run(object) {
        Ok(_) => false,
        Err(error) if error.message.contains("failed calling webhook") => true,
        Err(error) => panic!("{object}: {error}"),
    };
    let of_new_class = object("Ingress", json!({}), json!({"ingressClassName": "ts"}));
    w.retry_until("the API server has the new configuration", || calls(&of_new_class));

    let managed = json!({"tailscale.com/managed": "true"});
    let balancer = |class: Value| json!({"type": "LoadBalancer", "loadBalancerClass": class});
    for (expected, kind, metadata, spec) in [
        (false, "Service", json!({}), json!({})),
        (false, "Service", json!({"annotations": {"a.io/tailscale.com": "b"}}), balancer(json!("other"))),
        (false, "Service", json!({"namespace": NAMESPACE, "labels": managed}), balancer(json!("tailscale"))),
        (true, "Service", json!({"labels": managed}), json!({})),
        (true, "Service", json!({"annotations": {"tailscale.com/typo": ""}}), json!({})),
        (true, "Service", json!({}), balancer(json!("tailscale"))),
        (true, "Service", json!({}), json!({"type": "LoadBalancer"})),
        (false, "Ingress", json!({}), json!({})),
        (false, "Ingress", json!({}), json!({"ingressClassName": "tailscale"})),
        (true, "Ingress", json!({}), json!({"ingressClassName": "ts"})),
        (true, "Ingress", json!({"annotations": {"kubernetes.io/ingress.class": "ts"}}), json!({})),
    ] {
        let object = object(kind, metadata, spec);
        assert_eq!(calls(&object), expected, "{object}");
    }
}
