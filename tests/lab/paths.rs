//! Which backend each spelling of a path reaches.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tailkeeper_sandbox::lab::Lab;

use crate::trial::Trial;

#[derive(Clone, Copy)]
enum Place {
    Standalone,
    Group,
    Gateway,
}

#[derive(Clone, Copy)]
enum Rule {
    Prefix(&'static str, Target),
    Exact(&'static str, Target),
}

#[derive(Clone, Copy)]
enum Target {
    App,
    Login,
    Status(u16),
}

use Rule::{Exact, Prefix};
use Target::{App, Login, Status};

pub fn standalone(t: &Trial) -> Result<()> {
    run(t, Place::Standalone)
}

pub fn on_a_group(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress", "replicas": 1}))?;
    run(t, Place::Group)
}

pub fn of_a_gateway(t: &Trial) -> Result<()> {
    t.group(json!({"type": "ingress", "replicas": 1}))?;
    t.apply(&t.on_group(json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "Gateway",
        "metadata": {"name": t.name, "annotations": {"tailscale.com/hostname": t.name}},
        "spec": {"gatewayClassName": "tailscale", "listeners": [{"name": "https", "protocol": "HTTPS", "port": 443}]},
    })))?;
    run(t, Place::Gateway)
}

fn run(t: &Trial, place: Place) -> Result<()> {
    let login = backend_name(t, Login);
    t.backend()?;
    t.apply(&Lab::web_pod(&login, &["serve", &login]))?;
    let spec = json!({"selector": {"app": login}, "ports": [{"port": 80}]});
    t.apply(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": login}, "spec": spec}))?;
    let serve = |rules: &[Rule]| t.apply(&manifest(t, place, rules));

    serve(&[Exact("/hook", Login)])?;
    expect(t, Login, &["/hook", "/hook?a=b"])?;
    expect(t, Status(500), &["/hook/", "/hook/x", "//hook", "/./hook", "/hook/.", "/hook/../hook", "/hook%2Fx"])?;
    expect(t, Status(404), &["/", "/hooks", "/hook/../x", "/%68ook"])?;

    serve(&[Exact("/", Login)])?;
    expect(t, Login, &["/"])?;
    expect(t, Status(500), &["/x", "//", "/./", "/x/..", "/hook"])?;

    serve(&[Prefix("/", App), Exact("/hook", Login), Prefix("/a%20b%3Fc", Login)])?;
    expect(t, App, &["/", "/hook/", "/hook/x", "/hooks", "/a%20b"])?;
    expect(t, Login, &["/hook", "/a%20b%3Fc/d"])?;
    ask(t, "/hook/x")?.answer(&format!("{} /hook/x ", t.name))?;
    ask(t, "/a%20b%3Fc/d")?.answer(&format!("{login} /a b?c/d "))?;

    let guarded = ["/admin", "/admin/", "/admin/x", "//admin", "/./admin", "/x/../admin", "/%61dmin"];
    serve(&[Prefix("/", App), Prefix("/admin", Login)])?;
    expect(t, Login, &guarded[..3])?;
    // A proxy finds the rule for these, and then cannot strip its path from them.
    expect(t, Status(404), &guarded[3..])?;
    let outcomes = ask(t, "/admin")?.during(|| {
        t.cluster.delete("Service", &format!("default/{login}"))?;
        expect(t, Status(500), &guarded)
    })?;
    let leaked = outcomes.iter().find(|outcome| outcome.body.starts_with(&format!("{} ", t.name)));
    ensure!(leaked.is_none(), "the app got a guarded request: {leaked:?}");
    expect(t, App, &["/", "/administrator"])?;

    for (rule, ingress_rule) in
        [(Exact("/hook/", App), "ingress-path-exact"), (Prefix("/api/*", App), "ingress-path-pattern")]
    {
        let id = if matches!(place, Place::Gateway) { "route-unsupported" } else { ingress_rule };
        let denial = serve(&[rule]).err().with_context(|| format!("{id} denied nothing"))?;
        ensure!(format!("{denial:#}").contains(id), "{denial:#}");
    }
    Ok(())
}

fn backend_name(t: &Trial, target: Target) -> String {
    if matches!(target, Login) { format!("{}-login", t.name) } else { t.name.into() }
}

fn manifest(t: &Trial, place: Place, rules: &[Rule]) -> Value {
    let (mut of_ingress, mut of_route) = (Vec::new(), Vec::new());
    for rule in rules {
        let (path, target, ingress_type, route_type) = match *rule {
            Prefix(path, target) => (path, target, "Prefix", "PathPrefix"),
            Exact(path, target) => (path, target, "Exact", "Exact"),
        };
        let name = backend_name(t, target);
        let backend = json!({"service": {"name": name, "port": {"number": 80}}});
        of_ingress.push(json!({"path": path, "pathType": ingress_type, "backend": backend}));
        let matches = json!([{"path": {"type": route_type, "value": path}}]);
        of_route.push(json!({"matches": matches, "backendRefs": [{"name": name, "port": 80}]}));
    }
    let mut ingress = t.ingress("/");
    ingress["spec"]["rules"][0]["http"]["paths"] = of_ingress.into();
    match place {
        Place::Standalone => ingress,
        Place::Group => t.on_group(ingress),
        Place::Gateway => json!({
            "apiVersion": "gateway.networking.k8s.io/v1", "kind": "HTTPRoute", "metadata": {"name": t.name},
            "spec": {"parentRefs": [{"name": t.name}], "rules": of_route},
        }),
    }
}

fn ask(t: &Trial, path: &str) -> Result<tailkeeper_sandbox::lab::Requests> {
    t.laptop.ask(&format!("https://{}{path}", t.domain()))
}

fn expect(t: &Trial, target: Target, paths: &[&str]) -> Result<()> {
    for path in paths {
        match target {
            Status(code) => ask(t, path)?.refused_with(&code.to_string())?,
            backend => drop(ask(t, path)?.answer(&format!("{} ", backend_name(t, backend)))?),
        }
    }
    Ok(())
}
