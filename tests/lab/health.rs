//! Each fault stops real traffic and is named in time. Once it is mended, traffic flows and the object is Ready again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    ObjectExt, certificate,
    lab::{ACME_PORT, Approval, Lab, PROXY_CLASS, Requests, Setup, run},
};

use crate::{
    objects::{annotated, cluster_url, resource},
    trial::Trial,
};

/// From the tailnet's knowing of a fault to its being named.
const LIMIT: Duration = Duration::from_secs(90);

/// An object, and the requests that go through it.
struct Subject<'a> {
    t: &'a Trial<'a>,
    object: Value,
    ask: Box<dyn Fn() -> Result<Requests> + 'a>,
    /// What a good answer starts with.
    answer: &'a str,
}

impl<'a> Subject<'a> {
    /// Applies an object through which the laptop reaches the backend.
    fn inbound(t: &'a Trial, object: &Value, url: String) -> Result<Self> {
        Ok(Self { t, object: t.apply(object)?, ask: Box::new(move || t.laptop.ask(&url)), answer: t.name })
    }

    fn wait(&self, reason: &str) -> Result<Value> {
        self.t.wait(self.object["kind"].text(), &self.object.key(), |object| {
            object["metadata"]["annotations"]["tailkeeper.dev/health"] == reason
                || object.condition("Ready")["reason"] == reason
        })
    }

    fn works(&self) -> Result<&Self> {
        (self.ask)()?.answers(self.answer, 10)?;
        self.wait("Ready").map(|_| self)
    }

    /// Checks that traffic stops, and that the reason comes within the limit.
    fn fails_as(&self, reason: &str, since: Instant) -> Result<&Self> {
        (self.ask)()?.failures(10)?;
        self.wait(reason)?;
        let elapsed = since.elapsed();
        self.t.say(&format!("{} says {reason} after {elapsed:.0?}", self.object["kind"].text()));
        ensure!(elapsed < LIMIT, "that is over {LIMIT:?}");
        Ok(self)
    }

    /// The Pod and the device of its one proxy.
    fn proxy(&self) -> Result<(Value, String)> {
        let pods = self.t.cluster.list("Pod", &format!("tailscale.com/parent-resource={}", self.object.name()))?;
        let pod = pods.into_iter().next().context("it has no Pod")?;
        let device = self.t.cluster.get("Secret", pod.name())?.and_then(|secret| secret.data("device_id"));
        Ok((pod, device.context("it has no device")?))
    }

    /// Takes an approval back, and gives it again.
    fn needs(&self, approval: Approval, reason: &str) -> Result<()> {
        self.t.approve(&approval, false)?;
        self.fails_as(reason, Instant::now())?;
        self.t.approve(&approval, true)?;
        self.works().map(drop)
    }
}

fn exposed<'a>(t: &'a Trial, is_on_group: bool) -> Result<Subject<'a>> {
    t.backend()?;
    let mut service = t.exposed(t.name);
    if is_on_group {
        t.group(json!({"type": "ingress", "replicas": 1}))?;
        service = t.on_group(service);
    }
    let subject = Subject::inbound(t, &service, format!("http://{}/", t.domain()))?;
    subject.works()?;
    Ok(subject)
}

pub fn device_deleted(t: &Trial) -> Result<()> {
    let service = exposed(t, false)?;
    t.delete_device(&service.proxy()?.1)?;
    service.fails_as("DeviceGone", Instant::now())?.wait("WaitingForKey")?;
    service.works().map(drop)
}

pub fn device_not_approved(t: &Trial) -> Result<()> {
    let service = exposed(t, false)?;
    service.needs(Approval::Device(service.proxy()?.1), "DeviceNotApproved")
}

pub fn device_offline(t: &Trial) -> Result<()> {
    let service = exposed(t, false)?;
    let (pod, device) = service.proxy()?;
    let cut = t.reject(&["--destination", pod["status"]["podIP"].text()])?;
    t.wait_offline(&device)?;
    service.fails_as("DeviceOffline", Instant::now())?;
    drop(cut);
    service.works().map(drop)
}

pub fn route_not_approved(t: &Trial) -> Result<()> {
    let address = t.backend()?["spec"]["clusterIP"].text().to_owned();
    let routes = vec![format!("{address}/32")];
    let spec = json!({"proxyClass": PROXY_CLASS, "subnetRouter": {"advertiseRoutes": routes}});
    let connector = Subject::inbound(t, &resource("Connector", t.name, spec), format!("http://{address}/"))?;
    connector.needs(Approval::Routes(connector.works()?.proxy()?.1, routes), "RouteNotApproved")
}

pub fn exit_node_not_approved(t: &Trial) -> Result<()> {
    // An exit node forwards to no private address. The Node answers for this one itself.
    const OUTSIDE: &str = "198.51.100.1";
    t.cluster.patch("Service", &t.backend()?.key(), &json!({"spec": {"externalIPs": [OUTSIDE]}}))?;
    let object = t.apply(&resource("Connector", t.name, json!({"proxyClass": PROXY_CLASS, "exitNode": true})))?;
    let traveller = t.join("traveller")?;
    let ask = Box::new(|| traveller.ask(&format!("http://{OUTSIDE}/")));
    let connector = Subject { t, object, ask, answer: t.name };
    let address = connector.wait("Ready")?["status"]["tailnetIPs"][0].text().to_owned();
    let approval = Approval::Routes(connector.proxy()?.1, vec!["0.0.0.0/0".into(), "::/0".into()]);
    t.approve(&approval, true)?;
    traveller.use_exit_node(&address)?;
    connector.works()?.needs(approval, "ExitNodeNotApproved")
}

pub fn service_not_approved(t: &Trial) -> Result<()> {
    let approval = Approval::Service(format!("svc:{}", t.name));
    t.approve(&approval, false)?;
    t.backend()?;
    t.group(json!({"type": "ingress", "replicas": 1}))?;
    let service = Subject::inbound(t, &t.on_group(t.exposed(t.name)), format!("http://{}/", t.domain()))?;
    t.published(&service.object, "ip")?;
    service.fails_as("TailscaleServiceNotApproved", Instant::now())?;
    t.approve(&approval, true)?;
    service.works().map(drop)
}

pub fn service_deleted(t: &Trial) -> Result<()> {
    let service = exposed(t, true)?;
    let before = t.published(&service.object, "ip")?;
    t.delete_service(&format!("svc:{}", t.name))?;
    t.laptop.ask(&format!("http://{before}/"))?.failures(10)?;
    t.wait("Service", &service.object.key(), |it| it["status"]["loadBalancer"]["ingress"][0]["ip"] != before)?;
    let is_told = |events: &[Value]| events.iter().any(|event| event["reason"] == "TailscaleServiceRecreated");
    t.cluster.wait_list("Event", "", &mut |events| is_told(events))?;
    service.works().map(drop)
}

pub fn target_joins_later(t: &Trial) -> Result<()> {
    t.group(json!({"type": "egress", "replicas": 1}))?;
    let service = |name: &str, on_group: bool| -> Result<Subject> {
        let service = annotated(t.egress(name), "tailscale.com/tailnet-fqdn", &t.domain());
        let (object, url) = (t.apply(&if on_group { t.on_group(service) } else { service })?, cluster_url(name));
        Ok(Subject { t, object, ask: Box::new(move || t.ask_from_pod(&url)), answer: t.name })
    };
    let (services, applied) = ([service("late-shared", true)?, service("late-alone", false)?], Instant::now());
    let pod = || anyhow::Ok(t.cluster.get("Pod", &format!("{}-0", t.name))?.context("no Pod")?["status"].take());
    services[0].fails_as("TargetMissing", applied)?;
    services[1].fails_as("TargetMissing", applied)?;
    let (before, target) = (pod()?, t.join(t.name)?);
    services.iter().try_for_each(|service| service.works().map(drop))?;
    ensure!(pod()?["containerStatuses"] == before["containerStatuses"], "the group's proxy was restarted");
    // It does not say which devices are connected.
    if t.setup == Setup::Headscale {
        return Ok(());
    }
    run(target.command("tailscale").arg("down"))?;
    let stopped = Instant::now();
    services.iter().try_for_each(|service| service.fails_as("TargetOffline", stopped).map(drop))?;
    run(target.command("tailscale").arg("up"))?;
    services.iter().try_for_each(|service| service.works().map(drop))
}

pub fn no_backends(t: &Trial) -> Result<()> {
    let mut subjects = vec![exposed(t, false)?];
    if t.setup != Setup::Headscale {
        let mut ingress = t.ingress("/");
        ingress["spec"]["tls"][0]["hosts"][0] = "no-backends-web".into();
        subjects.push(Subject::inbound(t, &ingress, format!("https://no-backends-web.{}/", t.suffix()))?);
        subjects[1].works()?;
    }
    let (pod, deleted) = (format!("default/{}", t.name), Instant::now());
    t.cluster.delete("Pod", &pod)?;
    subjects.iter().try_for_each(|subject| subject.fails_as("NoBackends", deleted).map(drop))?;
    t.cluster.wait("Pod", &pod, &mut |it| it.is_none())?;
    t.apply(&Lab::web_pod(t.name, &["serve", t.name]))?;
    subjects.iter().try_for_each(|subject| subject.works().map(drop))
}

pub fn certificate_expired(t: &Trial) -> Result<()> {
    t.backend()?;
    t.group(json!({"type": "ingress", "replicas": 1}))?;
    let ingress = Subject::inbound(t, &t.on_group(t.ingress("/")), format!("https://{}/", t.domain()))?;
    ingress.works()?;
    let no_renewal = t.reject(&["--destination-port", &ACME_PORT.to_string()])?;
    let ago = |hours| Timestamp::now() - SignedDuration::from_hours(hours);
    let [chain, key] = certificate(&t.domain(), ago(48)..ago(24))?;
    t.cluster.patch("Secret", &t.domain(), &json!({"stringData": {"tls.crt": chain, "tls.key": key}}))?;
    ingress.fails_as("CertificateExpired", Instant::now())?;
    drop(no_renewal);
    ingress.works().map(drop)
}
