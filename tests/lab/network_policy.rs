//! Who reaches whose egress routes, with a network plugin that enforces the operator's NetworkPolicies.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    NAMESPACE, ObjectExt,
    lab::{Lab, run},
};

use crate::trial::Trial;

/// The namespaces that the TenantPolicy selects.
const TENANTS: [&str; 2] = ["red", "blue"];
/// The namespaces that it does not.
const UNSELECTED: [&str; 2] = ["free", "guest"];
/// The namespaces that have egress Services, one of each of these names.
const OWNERS: [&str; 3] = ["red", "blue", "free"];
const ON_THE_GROUP: &str = "on-group";
const STANDALONE: &str = "standalone";

const OPERATOR_PODS: &str = "app.kubernetes.io/name=tailkeeper";
const GATE: &str = "tailscale.com/egress-services";
/// How a request fails that the plugin rejects.
const REJECTED: &str = "connection refused";
/// So many requests in a row must agree.
const STREAK: usize = 5;

/// A row of the table in `docs/contributing/behaviour-tenants.md`.
#[derive(Clone, Copy, Debug)]
enum Isolation {
    Off,
    ByTenantPolicy,
    ByChartValue,
}

impl Isolation {
    fn lets(self, client: &str, owner: &str) -> bool {
        match self {
            Self::Off => true,
            Self::ByTenantPolicy => client == owner || (UNSELECTED.contains(&client) && UNSELECTED.contains(&owner)),
            Self::ByChartValue => client == owner,
        }
    }
}

/// One way to an egress Service's target.
struct Route {
    /// The Service's namespace.
    owner: &'static str,
    url: String,
}

pub fn between_tenants(t: &Trial) -> Result<()> {
    populate(t)?;
    t.enforcing_network_policies(|| {
        check_routes(t, Isolation::Off)?;
        let standalone = standalone_pods(t)?;

        under_a_tenant_policy(t)?;
        under_the_chart_value(t)?;

        t.cluster.wait_list("NetworkPolicy", "", &mut |policies| policies.is_empty())?;
        check_routes(t, Isolation::Off)?;
        ensure!(standalone_pods(t)? == standalone, "a standalone proxy restarted as the NetworkPolicies came and went");
        Ok(())
    })
}

fn populate(t: &Trial) -> Result<()> {
    for namespace in TENANTS.into_iter().chain(UNSELECTED) {
        let labels = json!({"tenant": TENANTS.contains(&namespace).to_string()});
        t.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}}))?;
        t.wait("ServiceAccount", &format!("{namespace}/default"), |_| true)?;
        t.apply(&in_namespace(Lab::web_pod("client", &["pause"]), namespace))?;
    }
    t.group(json!({"type": "egress", "replicas": 2}))?;
    for owner in OWNERS {
        t.apply(&in_namespace(t.on_group(t.egress(ON_THE_GROUP)), owner))?;
        t.apply(&in_namespace(t.egress(STANDALONE), owner))?;
    }
    for owner in OWNERS {
        t.wait_true("Service", &format!("{owner}/{ON_THE_GROUP}"), "TailscaleEgressSvcReady")?;
        t.wait_true("Service", &format!("{owner}/{STANDALONE}"), "TailscaleProxyReady")?;
    }
    Ok(())
}

fn under_a_tenant_policy(t: &Trial) -> Result<()> {
    t.apply(&json!({
        "apiVersion": "tailkeeper.dev/v1alpha1", "kind": "TenantPolicy", "metadata": {"name": t.name},
        "spec": {
            "namespaceSelector": {"matchLabels": {"tenant": "true"}},
            "hostnames": ["{namespace}-*"], "proxyGroups": [t.name], "egressTargets": ["*"], "standalone": true,
        },
    }))?;
    check_isolated(t, Isolation::ByTenantPolicy)?;

    // A match port that is given out later opens to its own namespace alone.
    t.apply(&in_namespace(t.on_group(t.egress("later")), "red"))?;
    check_open(t, &client(t, "red")?, &url_of("later", "red"))?;
    check_closed(t, &client(t, "blue")?, &url_of("later", "red"))?;

    t.cluster.delete("TenantPolicy", t.name)?;
    Ok(())
}

/// The chart's NetworkPolicy for the operator's own Pods is on as well.
fn under_the_chart_value(t: &Trial) -> Result<()> {
    let set_values = |value: &str| {
        let upgrade = "helm upgrade tailkeeper deploy/chart -n tailscale --reuse-values --wait";
        let values = format!("proxyConfig.egressNetworkPolicies={value},networkPolicy.enabled={value}");
        run(&mut t.in_checkout(&format!("{upgrade} --set {values}")))
    };
    set_values("true")?;
    let outcome = check_isolated(t, Isolation::ByChartValue).and_then(|()| check_webhook(t));
    set_values("false")?;
    outcome
}

/// The webhook fails open, so only a denial shows that the API server reaches it.
fn check_webhook(t: &Trial) -> Result<()> {
    let mut invalid = t.egress("invalid");
    invalid["metadata"]["annotations"] = json!({"tailscale.com/tailnet-ip": "no-address"});
    let denial = t.cluster.dry_run(&invalid).err().context("the webhook let an invalid Service in")?;
    ensure!(denial.to_string().contains("denied the request"), "the webhook was not reached: {denial}");
    Ok(())
}

fn check_isolated(t: &Trial, isolation: Isolation) -> Result<()> {
    check_routes(t, isolation)?;
    roll_the_group(t)?;
    // The new Pods have other addresses.
    check_routes(t, isolation)?;
    check_other_callers(t)
}

/// Has every namespace try every route.
fn check_routes(t: &Trial, isolation: Isolation) -> Result<()> {
    let routes = routes(t)?;
    let mut open = 0;
    let mut closed = 0;
    // Last come those that must be open, so that a route that has merely broken does not pass as closed.
    for should_be_open in [false, true] {
        for namespace in TENANTS.into_iter().chain(UNSELECTED) {
            let pod = client(t, namespace)?;
            for route in routes.iter().filter(|route| isolation.lets(namespace, route.owner) == should_be_open) {
                if should_be_open {
                    check_open(t, &pod, &route.url)?;
                    open += 1;
                } else {
                    check_closed(t, &pod, &route.url)?;
                    closed += 1;
                }
            }
        }
    }
    t.say(&format!("isolation {isolation:?}: {open} ways are open and {closed} are refused"));
    Ok(())
}

/// Each Service by its name, and by the address and port of each Pod that serves it.
fn routes(t: &Trial) -> Result<Vec<Route>> {
    let group = group_pods(t)?;
    let mut routes = Vec::new();
    for owner in OWNERS {
        routes.push(Route { owner, url: url_of(ON_THE_GROUP, owner) });
        let match_port = match_port(t, owner)?;
        for pod in &group {
            routes.push(Route { owner, url: pod_url(pod, match_port) });
        }
        routes.push(Route { owner, url: url_of(STANDALONE, owner) });
        routes.push(Route { owner, url: pod_url(&standalone_proxy(t, owner)?, 80) });
    }
    Ok(routes)
}

/// The callers that `docs/contributing/behaviour-tenants.md` admits besides a namespace's own Pods.
fn check_other_callers(t: &Trial) -> Result<()> {
    let guest = client(t, "guest")?;
    let mut are_ready = |pods: &[Value]| pods.iter().all(is_ready);
    let operators = t.cluster.wait_list("Pod", OPERATOR_PODS, &mut are_ready)?;
    let operator = operators.first().context("the operator has no Pod")?;
    for pod in group_pods(t)? {
        t.ask_as(&guest, &(pod_url(&pod, 9002) + "healthz"))?.answers("ok", STREAK)?;
        // The warm-up would take a rejection for the target's own, so a rollout does not show this.
        check_open(t, operator, &pod_url(&pod, match_port(t, "red")?))?;
    }

    let proxy = standalone_proxy(t, "red")?;
    check_open(t, &proxy, &url_of(ON_THE_GROUP, "red"))?;
    check_closed(t, &proxy, &url_of(ON_THE_GROUP, "blue"))
}

/// Restarts the group under a tenant's requests. Each new Pod must pass its gate, and each old one finish draining.
fn roll_the_group(t: &Trial) -> Result<()> {
    let old = group_pods(t)?;
    let is_new = |pod: &Value| old.iter().all(|old| old.uid() != pod.uid()) && is_ready(pod);
    let restart = || -> Result<()> {
        run(t.command("kubectl").args(["rollout", "restart", "statefulset", t.name, "--namespace", NAMESPACE]))?;
        t.cluster.wait_list("Pod", &group_labels(t), &mut |pods| pods.len() == old.len() && pods.iter().all(is_new))?;
        Ok(())
    };

    let requests = t.ask_as(&client(t, "red")?, &url_of(ON_THE_GROUP, "red"))?;
    let mut outcomes = Ok(Vec::new());
    let history = t.cluster.history("Pod", &group_labels(t), || outcomes = requests.during(restart))?;
    let outcomes = outcomes?;

    for pod in &old {
        check_drained(pod, &history)?;
    }
    for pod in group_pods(t)? {
        ensure!(pod.condition(GATE)["status"] == "True", "Pod {} is ready without its gate", pod.name());
    }
    // A busy machine lets requests time out, but refuses none.
    let errors: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.error.as_ref()).collect();
    ensure!(!errors.iter().any(|error| error.contains(REJECTED)), "the rollout refused a tenant: {errors:?}");
    t.say(&format!("rollout: both Pods drained and passed the gate; lost {} of {}", errors.len(), outcomes.len()));
    Ok(())
}

/// A proxy that cannot see the other replica answer waits out its whole grace period.
fn check_drained(pod: &Value, history: &[Vec<Value>]) -> Result<()> {
    let versions: Vec<_> = history.iter().flatten().filter(|version| version.uid() == pod.uid()).collect();
    let deadline = versions.iter().find_map(|version| version["metadata"]["deletionTimestamp"].as_str());
    let end = versions
        .iter()
        .find_map(|version| version["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"].as_str());
    let (Some(deadline), Some(end)) = (deadline, end) else { anyhow::bail!("Pod {} was not seen to stop", pod.name()) };
    ensure!(end < deadline, "Pod {} did not drain: it stopped at {end}, and had until {deadline}", pod.name());
    Ok(())
}

fn check_open(t: &Trial, pod: &Value, url: &str) -> Result<()> {
    t.ask_as(pod, url)?.answers("server", STREAK).with_context(|| format!("from Pod {}", pod.key()))?;
    Ok(())
}

fn check_closed(t: &Trial, pod: &Value, url: &str) -> Result<()> {
    let mut requests = t.ask_as(pod, url)?;
    requests.refused_with(REJECTED).with_context(|| format!("from Pod {}", pod.key()))?;
    requests.failures(STREAK).with_context(|| format!("from Pod {}", pod.key()))?;
    Ok(())
}

fn client(t: &Trial, namespace: &str) -> Result<Value> {
    t.wait_true("Pod", &format!("{namespace}/client"), "Ready")
}

fn group_labels(t: &Trial) -> String {
    format!("tailscale.com/parent-resource-type=proxygroup,tailscale.com/parent-resource={}", t.name)
}

fn group_pods(t: &Trial) -> Result<Vec<Value>> {
    t.cluster.wait_list("Pod", &group_labels(t), &mut |pods| pods.len() == 2 && pods.iter().all(is_ready))
}

/// The one child of this kind that a Service has.
fn child(t: &Trial, kind: &str, service: &str, namespace: &str) -> Result<Value> {
    let labels = format!("tailscale.com/parent-resource={service},tailscale.com/parent-resource-ns={namespace}");
    t.cluster.list(kind, &labels)?.pop().with_context(|| format!("Service {namespace}/{service} has no {kind}"))
}

fn standalone_proxy(t: &Trial, namespace: &str) -> Result<Value> {
    child(t, "Pod", STANDALONE, namespace)
}

/// Each standalone proxy's container, which a restart would replace.
fn standalone_pods(t: &Trial) -> Result<Vec<Value>> {
    let mut containers = Vec::new();
    for owner in OWNERS {
        containers.push(standalone_proxy(t, owner)?["status"]["containerStatuses"][0]["containerID"].take());
    }
    Ok(containers)
}

fn match_port(t: &Trial, namespace: &str) -> Result<u64> {
    let front = child(t, "Service", ON_THE_GROUP, namespace)?;
    let port = front["spec"]["ports"].items().iter().find(|port| port["port"] == 80);
    port.and_then(|port| port["targetPort"].as_u64()).with_context(|| format!("{} has no match port", front.key()))
}

fn is_ready(pod: &Value) -> bool {
    !pod.is_terminating() && pod.condition("Ready")["status"] == "True"
}

fn in_namespace(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

fn url_of(service: &str, namespace: &str) -> String {
    format!("http://{service}.{namespace}.svc.cluster.local./")
}

fn pod_url(pod: &Value, port: u64) -> String {
    format!("http://{}:{port}/", pod["status"]["podIP"].text())
}
