//! A first run on a repository, where most files are not ours and many values are yet to be filled in.

use std::fs;

use tailkeeper_rules::Settings;

use super::{GROUP, assert_lines, check, lines};
use crate::judge::Judge;
use crate::read::{Origin, expand};
use crate::report::Report;
use crate::variables::{Variables, assignment};

pub(super) const INGRESS: &str = "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: web}\nspec:\n  \
                       ingressClassName: tailscale\n  defaultBackend: {service: {name: web, port: {number: 80}}}\n";
pub(super) const RELEASE: &str =
    "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: &name web}\n";

pub(super) fn search(files: &[(&str, &str)], paths: &[&str], excluded: &[&str]) -> Report {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in files {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let paths = Vec::from_iter(paths.iter().map(|path| root.path().join(path)));
    let mut judge = Judge::new(Settings::default(), "default".into());
    for input in expand(&paths, &Vec::from_iter(excluded.iter().map(ToString::to_string))) {
        judge.add_file(&input.name(), input.origin, || input.read());
    }
    judge.finish()
}

#[test]
fn a_search_passes_over_what_cannot_be_judged_and_a_name_does_not() {
    let (faulty, template) = (&format!("{GROUP}spec: {{}}\n"), &format!("{{{{- if .Values.on }}}}\n{GROUP}a: b: c"));
    let other = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}";
    let patched = "kind: Kustomization\npatches: [{path: ../patch.yaml}]\n";
    for (files, named, notes) in [
        (vec![("a.yaml", "# see https://tailscale.com/kb\na: b: c\n")], 2, 0),
        (vec![("a.json", "// tsconfig\n{\"a\": 1}\n// end\n\0")], 2, 0),
        (vec![("acl.json", "// policy\n{\"app\": {\"tailscale.com/cap/relay\": []}}: a: b")], 2, 0),
        (vec![("a.yaml", "plain text\n")], 2, 0),
        (vec![("a.yaml", template)], 2, 1),
        (vec![("chart/templates/x/a.yaml", other), ("chart/Chart.yaml", "name: a")], 0, 0),
        (vec![("patch.yaml", other), ("prod/kustomization.yaml", patched)], 0, 0),
        (vec![("out/a.yaml", faulty), (".gitignore", "/out\n")], 1, 0),
        (vec![("k/a.yaml", faulty), ("k/.sourceignore", "*.yaml\n")], 1, 0),
        (vec![("old/deep/a.yaml", faulty)], 1, 0),
    ] {
        let report = search(&files, &[""], &["old/"]);
        assert_eq!((report.exit_code(true), report.passed_over, report.notes.len()), (0, 1, notes), "{files:?}");
        assert_eq!(search(&files, &["", files[0].0], &["old/"]).exit_code(false), named, "{files:?}");
    }
    assert_eq!(search(&[("a.yaml", &format!("{GROUP}spec: a: b\n"))], &[""], &[]).exit_code(false), 2);
    assert_eq!(search(&[("templates/a.yaml", faulty)], &[""], &[]).exit_code(false), 1);
    let unignored = [("k/a.yaml", &**faulty), (".gitignore", "*.yaml\n"), ("k/.gitignore", "!a.yaml\n")];
    assert_eq!(search(&unignored, &[""], &[]).exit_code(false), 1);
    let in_repository = [("k/a.yaml", &**faulty), (".gitignore", "k/a.yaml\n"), (".git/HEAD", "")];
    assert_eq!(search(&in_repository, &["k"], &[]).passed_over, 1);
}

#[test]
fn an_alias_can_be_a_key() {
    let report = check(format!("{RELEASE}spec:\n  a:\n    *name:\n      b: {{*name: 1}}\n  c:\n  - *name: 2\n"));
    assert_eq!((report.exit_code(true), report.skipped), (0, 1));
}

fn connector(spec: &str) -> String {
    GROUP.replace("ProxyGroup", "Connector") + "spec:\n  " + &spec.replace("; ", "\n  ")
}

#[test]
fn an_unfilled_value_is_not_judged_and_the_rest_is() {
    for text in [
        connector("hostname: ${SITE}-router; tags: ['tag:${SITE}']; subnetRouter: {advertiseRoutes: ['${CIDR}']}"),
        connector("exitNode: ${ON}; replicas: ${N}; hostname: a1"),
        connector("subnetRouter: ${ROUTER}; proxyClass: '{{ .Values.class }}'"),
        connector("exitNode: true; tags: $TAGS").replace("edge", "${APP:=a}") + "\nsops: {version: 3}",
        format!("{GROUP}spec:\n  type: ${{TYPE}}\n  kubeAPIServer: {{}}"),
        INGRESS.replace("tailscale", "${CLASS}").replace("web}", "web, annotations: {tailscale.com/funnel: 'true'}}"),
        INGRESS.replace(
            "  defaultBackend: ",
            "  tls: [{hosts: ['${HOST}']}]\n  rules:\n  - host: web\n    http:\n      \
                                               paths:\n      - path: /\n        pathType: Prefix\n        backend: ",
        ),
    ] {
        let report = check(&text);
        assert!(lines(&report).is_empty() && report.notes[0].contains("--set VAR=value"), "{text}: {report:#?}");
    }
    let text = connector("hostname: ${SITE}; replica: 1; subnetRouter: {advertiseRoutes: ['${CIDR}', 10.0.0.1/8]}");
    assert_lines(text, &["7:3 deny spec.replica:", "8:47 deny spec.subnetRouter.advertiseRoutes[1]"]);
}

#[test]
fn a_filled_value_is_judged() {
    let denials = |set: &[&str]| {
        let mut judge = Judge::new(Settings::default(), "default".into());
        judge.set_variables(Variables(set.iter().map(|it| assignment(it).unwrap()).collect()));
        let text = connector("hostname: ${SITE}-a; replicas: '${N:=1}'; subnetRouter:;   advertiseRoutes: ${ROUTES}");
        judge.add_file("a", Origin::Named, || Ok(text.into()));
        let report = judge.finish();
        (Vec::from_iter(report.faults.iter().map(|it| it.finding.field.to_string())), report.notes.len())
    };
    assert_eq!(denials(&["SITE=1", "ROUTES=[10.0.0.0/8]"]), (vec![], 0));
    assert_eq!(denials(&["SITE=1", "ROUTES="]), (vec!["spec.subnetRouter.advertiseRoutes".into()], 0));
    assert_eq!(denials(&["SITE=A_"]), (vec!["spec.hostname".into()], 1));
    assert_eq!(denials(&["SITE=a", "ROUTES=[10.0.0.1/8]"]), (vec!["spec.subnetRouter.advertiseRoutes[0]".into()], 0));
}

#[test]
fn a_missing_object_is_a_finding_only_if_nothing_in_the_input_may_make_it() {
    let beside = |other: &str| {
        let report = check(format!("{INGRESS}---\n{other}"));
        (report.warnings(), report.notes.len())
    };
    assert_eq!(beside("{apiVersion: apps/v1, kind: Deployment}"), (1, 0));
    for maker in [RELEASE, "{apiVersion: argoproj.io/v1alpha1, kind: Application}", "{namespace: a, resources: [b]}"] {
        assert_eq!(beside(maker), (0, 1), "{maker}");
    }
    let mut judge = Judge::new(Settings::default(), "default".into());
    judge.is_complete = true;
    judge.add_file("a", Origin::Named, || Ok(format!("{INGRESS}---\n{RELEASE}").into()));
    assert_eq!(judge.finish().warnings(), 1);
}

#[test]
fn settings_in_no_known_shape_get_a_note() {
    for (values, is_noted) in [
        ("{ingress: [{className: tailscale}]}", false),
        ("{web: {className: tailscale}}", true),
        ("{service: {podAnnotations: {tailscale.com/expose: 'true'}}}", true),
        ("{annotations: {tailscale.com/tags: web}}", true),
        ("{extra: [{apiVersion: tailscale.com/v1alpha1}]}", true),
        ("\"a: b:\\n  loadBalancerClass: tailscale\\n\"", true),
        ("{chart: tailscale, selector: {tailscale.com/managed: 'true'}}", false),
    ] {
        let notes = check(format!("{RELEASE}values: {values}")).notes;
        assert_eq!(notes.iter().any(|note| note.ends_with(": app.yaml:4")), is_noted, "{values}: {notes:?}");
    }
}

#[test]
fn thousands_of_objects_with_one_host_each_get_one_finding() {
    let ingress = |i| INGRESS.replacen("web", &format!("a{i}"), 1) + "  tls: [{hosts: [same]}]\n---\n";
    let report = check(String::from_iter((0..1500).map(ingress)) + RELEASE);
    assert_eq!((report.warnings(), report.faults[1499].place.as_ref().unwrap().at.line), (1500, 8 * 1499 + 7));
}

#[test]
fn a_warning_about_a_key_stands_whatever_its_value() {
    let annotations =
        "web, annotations: {nginx.ingress.kubernetes.io/auth-url: '${URL}', tailscale.com/funel: '${ON}'}}";
    let rules = lines(&check(INGRESS.replacen("web}", annotations, 1))).concat();
    assert!(rules.contains("[access-control-ignored]") && rules.contains("[annotation-unknown]"), "{rules}");
}

#[test]
fn others_are_judged_by_what_is_known_of_an_unfilled_object_and_by_no_stand_in() {
    let member = INGRESS.replacen("web}", "web, annotations: {tailscale.com/proxy-group: edge}}", 1);
    let on = |group: &str| format!("{member}---\n{GROUP}spec: {group}");
    assert_lines(on("{type: ingress, tags: ['${TAG}']}"), &[]);
    assert_lines(
        on("{type: egress, replicas: '${N}'}"),
        &["3:37 deny metadata.annotations[tailscale.com/proxy-group]"],
    );
}

#[test]
fn braces_in_a_value_or_a_comment_do_not_excuse_a_broken_file() {
    let exit_code = |text: &str| search(&[("a.yaml", &format!("{GROUP}{text}"))], &[""], &[]).exit_code(false);
    assert_eq!(exit_code("a: '{{KEY}}' # {{ b }}\nspec: a: b\n"), 2);
    assert_eq!(exit_code("a: \"{{ required \"name\" .Values.name }}\"\n"), 0);
}

#[test]
fn a_denial_that_a_kustomization_may_mend_is_a_warning() {
    let (base, patch) = (&connector("hostname: a1"), &connector("exitNode: true"));
    for (name, kustomization, denials) in [
        ("Kustomization", "patches: [{path: patch.yaml}]", 0),
        ("kustomization.yaml", "patches: [{patch: '[]', target: {kind: Connector}}]", 0),
        ("kustomization.yaml", "replacements: [{targets: [{select: {name: edge}}]}]", 0),
        ("kustomization.yaml", "patches: [{patch: '[]', target: {kind: Connector, name: other}}]", 1),
    ] {
        let files = [("base.yaml", &**base), ("patch.yaml", patch), (name, kustomization)];
        let report = search(&files, &[""], &[]);
        assert_eq!(report.denials(), denials, "{kustomization}: {:?}", lines(&report));
    }
    let policy = GROUP.replace("ProxyGroup", "ProxyGroupPolicy") + "spec: {}";
    let member = INGRESS.replacen("web}", "web, annotations: {tailscale.com/proxy-group: edge}}", 1);
    let denials = |kustomization| {
        search(&[("a/a.yaml", &policy), ("b/b.yaml", &member), ("b/kustomization.yaml", kustomization)], &[""], &[])
            .denials()
    };
    assert_eq!([denials("resources: [b.yaml]"), denials("namespace: b")], [1, 0]);
}

#[test]
fn an_exclusion_can_be_a_path() {
    let absolute = std::env::current_dir().unwrap().join("old").display().to_string();
    assert_eq!(["./old", &absolute, "old/"].map(|it| crate::read::exclusion(it).unwrap()), ["/old", "/old", "old/"]);
}
