//! Argo CD installs tailkeeper, or moves to it from the official operator and back, and syncs an app that uses it.

mod application;

use std::sync::mpsc;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tailkeeper_sandbox::{
    NAMESPACE, ObjectExt,
    lab::{Image, Lab, RELEASE, Repository, run},
};

use crate::{
    every_kind::{check_unchanged, identities},
    guide::{self, script},
    objects::{annotated, cluster_url, resource},
    trial::Trial,
};
use application::{Application, health_of};

/// The app's egress Services. The standalone one is written as a ClusterIP Service, so the operator changes most of it.
const ON_THE_GROUP: &str = "on-group";
const STANDALONE: &str = "standalone";

/// The objects in git that Argo CD syncs to the namespace `default`.
struct App<'a> {
    t: &'a Trial<'a>,
    repository: &'a Repository,
    application: Application<'a>,
}

pub fn install_and_sync(t: &Trial) -> Result<()> {
    let repository = t.start_argocd()?;
    t.cluster.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}))?;
    t.add_ca(NAMESPACE)?;
    match t.add_official_chart(&repository)? {
        Some(official_values) => take_over_and_go_back(t, &repository, &official_values),
        None => install(t, &repository),
    }
}

fn install(t: &Trial, repository: &Repository) -> Result<()> {
    let source = chart_source(repository, "deploy/chart", &t.chart_values()?);
    let operator = Application::create(t, "tailkeeper", NAMESPACE, source)?;
    operator.sync()?;
    operator.check_settled()?;
    t.add_proxy_class()?;
    t.say("tailkeeper is installed, Healthy and Synced");

    let app = App::start(t, repository)?;
    // Otherwise a Synced app would not show that Argo CD puts up with the webhook's defaults.
    let group = t.wait_true("ProxyGroup", t.name, "Ready")?;
    ensure!(group["spec"]["replicas"] == 2, "the webhook gave the ProxyGroup no default: {}", group["spec"]);
    app.check_under_tailkeeper()?;
    check_ca_bundle_stays(t, &operator)
}

/// As `docs/migrating.md` says for Argo CD.
fn take_over_and_go_back(t: &Trial, repository: &Repository, official_values: &Value) -> Result<()> {
    let official = chart_source(repository, "tailscale-operator", official_values);
    let operator = Application::create(t, RELEASE, NAMESPACE, official.clone())?;
    operator.sync()?;
    operator.check_settled()?;
    t.add_proxy_class()?;
    let app = App::start(t, repository)?;
    let before = identities(t)?;

    run(&mut t.in_checkout(&script(guide::GUARD)))?;
    let image = concat!("registry.example.com/tailkeeper:", env!("CARGO_PKG_VERSION"));
    t.tag_image(Image::Tailkeeper, image)?;
    let mut values = official_values.clone();
    values["operatorConfig"]["image"]["repository"] = "registry.example.com/tailkeeper".into();
    operator.set_source(chart_source(repository, "deploy/chart", &values))?;
    operator.sync()?;
    operator.check_settled()?;
    t.wait_true("ProxyGroup", t.name, "Ready")?;
    ensure!(t.cluster.get("Deployment", "operator")?.is_none(), "the official Deployment was not pruned");
    app.check_answers()?;
    check_unchanged(t, &before, "take-over")?;

    app.check_under_tailkeeper()?;
    check_ca_bundle_stays(t, &operator)?;
    t.say(&format!("each of {} accounts reaches only its own Secrets", t.cluster.check_confinement()?));

    let before = identities(t)?;
    run(&mut t.in_checkout(&script(guide::STOP)))?;
    operator.set_source(official)?;
    operator.sync()?;
    operator.check_settled()?;
    // It has gone over its objects once it serves a new one.
    t.apply(&t.on_group(t.egress("last")))?;
    t.ask_from_pod(&cluster_url("last"))?.answer("server")?;
    app.check_answers()?;
    check_unchanged(t, &before, "way back")
}

fn chart_source(repository: &Repository, path: &str, values: &Value) -> Value {
    json!({"repoURL": repository.url(), "targetRevision": "main", "path": path, "helm": {"valuesObject": values}})
}

/// The operator adds the `caBundle`. That is no drift, and another sync leaves it there.
fn check_ca_bundle_stays(t: &Trial, operator: &Application) -> Result<()> {
    let kind = "ValidatingWebhookConfiguration";
    let has_bundle = |configuration: &Value| configuration["webhooks"][0]["clientConfig"]["caBundle"].is_string();
    let before = t.wait(kind, "tailkeeper", has_bundle)?;
    operator.check_settled()?;
    operator.sync()?;
    let after = t.wait(kind, "tailkeeper", has_bundle)?;
    ensure!(after["metadata"]["generation"] == before["metadata"]["generation"], "a sync changed the webhooks");
    operator.check_settled()
}

impl<'a> App<'a> {
    /// Syncs it, and waits until it answers.
    fn start(t: &'a Trial<'a>, repository: &'a Repository) -> Result<Self> {
        commit(repository, &sound_objects(t))?;
        let source = json!({"repoURL": repository.url(), "targetRevision": "main", "path": "app"});
        let app = Self { t, repository, application: Application::create(t, "app", "default", source)? };
        app.application.sync()?;
        t.wait_true("Pod", "default/client", "Ready")?;
        app.check_answers()?;
        Ok(app)
    }

    fn check_answers(&self) -> Result<()> {
        let t = self.t;
        t.laptop.ask(&format!("https://{}/", t.domain()))?.answer(t.name)?;
        for service in [ON_THE_GROUP, STANDALONE] {
            t.ask_from_pod(&cluster_url(service))?.answer("server")?;
        }
        Ok(())
    }

    fn check_under_tailkeeper(&self) -> Result<()> {
        self.patch_argocd()?;
        self.check_sync_keeps_egress()?;
        self.break_and_mend()
    }

    /// Applies `deploy/argocd-health.yaml`, after seeing what Argo CD makes of the app without it.
    fn patch_argocd(&self) -> Result<()> {
        let group = format!("ProxyGroup/{}", self.t.name);
        let unpatched = self.application.wait_health("Healthy")?;
        ensure!(health_of(&unpatched, &group).is_null(), "Argo CD has a health check of its own for ProxyGroups");
        let drift = self.application.drift()?;
        let egress_services = [ON_THE_GROUP, STANDALONE].map(|name| format!("Service/{name}"));
        ensure!(drift == egress_services, "the egress Services alone should be OutOfSync, not {drift:?}");

        run(&mut self
            .t
            .in_checkout("kubectl -n argocd patch configmap argocd-cm --patch-file deploy/argocd-health.yaml"))?;
        self.application.wait_health_of(&group, "Healthy")?;
        self.application.check_settled()?;
        self.t.say("the app's egress Services are OutOfSync without the patch, and Synced with it");
        Ok(())
    }

    /// A sync applies the egress Services as they were written, which must not be stored even for a moment.
    fn check_sync_keeps_egress(&self) -> Result<()> {
        let (sender, versions) = mpsc::channel();
        let following = self.t.cluster.follow("Service", "", move |_, service| {
            let _ = sender.send(service);
        })?;
        self.application.sync()?;
        self.application.check_settled()?;
        drop(following);

        for service in versions.try_iter().flatten() {
            if [ON_THE_GROUP, STANDALONE].contains(&service.name()) {
                let spec = &service["spec"];
                let names_proxy = spec["externalName"].text().contains(&format!(".{NAMESPACE}.svc."));
                let leads_to_proxy = spec["type"] == "ExternalName" && names_proxy;
                ensure!(leads_to_proxy, "a sync took Service {} off its proxy: {spec}", service.name());
            }
        }
        Ok(())
    }

    fn break_and_mend(&self) -> Result<()> {
        let (t, application) = (self.t, &self.application);
        let group = format!("ProxyGroup/{}", t.name);
        let service = format!("Service/{ON_THE_GROUP}");

        let mut objects = sound_objects(t);
        objects.retain(|object| object["kind"] != "Pod" || object.name() != t.name);
        let egress = find(&mut objects, "Service", ON_THE_GROUP)?;
        *egress = annotated(egress.take(), "tailscale.com/tailnet-fqdn", &format!("missing.{}", t.suffix()));
        self.sync(&objects)?;
        let health = application.wait_reason_of(&service, "TargetMissing")?;
        ensure!(health == "Degraded", "a Service without a target is {health}");
        self.check_no_backends()?;
        application.wait_health("Degraded")?;

        let mut objects = sound_objects(t);
        find(&mut objects, "ProxyGroup", t.name)?["spec"]["proxyClass"] = "missing".into();
        self.sync(&objects)?;
        application.wait_health_of(&group, "Degraded")?;

        self.sync(&sound_objects(t))?;
        application.check_settled()?;
        t.say("the app was Degraded by a missing target and by a missing ProxyClass, and is Healthy and Synced again");
        self.check_answers()
    }

    /// For this verdict the script reads the clock, which Argo CD gives it in a way of its own.
    fn check_no_backends(&self) -> Result<()> {
        let name = self.t.name;
        let health = self.application.wait_reason_of(&format!("Ingress/{name}"), "NoBackends")?;
        let ingress = self.t.wait("Ingress", &format!("default/{name}"), |_| true)?;
        let created: Timestamp = ingress["metadata"]["creationTimestamp"].text().parse()?;
        let is_new = Timestamp::now().duration_since(created) < SignedDuration::from_mins(10);
        ensure!(health == "Progressing" || !is_new, "a new Ingress without a backend is {health}");
        Ok(())
    }

    fn sync(&self, objects: &[Value]) -> Result<()> {
        commit(self.repository, objects)?;
        self.application.sync()
    }
}

fn sound_objects(t: &Trial) -> Vec<Value> {
    let mut standalone = t.egress(STANDALONE);
    standalone["spec"] = json!({"type": "ClusterIP", "selector": {"app": "none"}, "ports": [{"port": 80}]});
    let backend = json!({"selector": {"app": t.name}, "ports": [{"port": 80}]});
    vec![
        Lab::web_pod("client", &["pause"]),
        Lab::web_pod(t.name, &["serve", t.name]),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": t.name}, "spec": backend}),
        t.ingress("/"),
        resource("ProxyGroup", t.name, json!({"type": "egress"})),
        t.on_group(t.egress(ON_THE_GROUP)),
        standalone,
    ]
}

fn find<'a>(objects: &'a mut [Value], kind: &str, name: &str) -> Result<&'a mut Value> {
    let found = objects.iter_mut().find(|object| object["kind"] == kind && object.name() == name);
    found.with_context(|| format!("the app has no {kind} {name}"))
}

fn commit(repository: &Repository, objects: &[Value]) -> Result<()> {
    let documents: Vec<String> = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    repository.commit("app/app.yaml", &documents.concat())
}
