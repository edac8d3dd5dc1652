//! References that lead nowhere, files that are not applied, and what is counted.

use super::repository::{INGRESS, RELEASE, search};
use super::{GROUP, check, lines};

fn member(group: &str) -> String {
    INGRESS.replacen("web}", &format!("web, annotations: {{tailscale.com/proxy-group: {group}}}}}"), 1)
}

fn service(metadata: &str) -> String {
    format!("{{apiVersion: v1, kind: Service, metadata: {{{metadata}}}, spec: {{ports: [{{port: 80}}]}}}}")
}

#[test]
fn a_missing_group_is_a_warning_with_the_near_name_although_the_input_is_partial() {
    let found = |group| lines(&check(format!("{}---\n{GROUP}spec: {{type: ingress}}\n---\n{RELEASE}", member(group))));
    assert_eq!(found("edge"), [""; 0]);
    assert!(found("edg").concat().contains(r#"there is no ProxyGroup "edg"; did you mean "edge"?"#));
    assert!(found("shared").concat().contains(r#"there is no ProxyGroup "shared"; create"#));
}

#[test]
fn a_group_that_a_template_may_make_is_not_missing() {
    for (template, warnings) in [
        (GROUP.into(), 0),
        (GROUP.replace("edge", "{{ .Values.name }}"), 0),
        (format!("{GROUP}a: b: c"), 0),
        (GROUP.replace("edge", "other"), 1),
    ] {
        let files = [("a.yaml", &*member("edge")), ("c/templates/a.yaml", &template), ("c/Chart.yaml", "name: a")];
        assert_eq!(search(&files, &[""], &[]).warnings(), warnings, "{template}");
    }
}

#[test]
fn the_operators_default_class_is_a_reference_too() {
    let class = GROUP.replace("ProxyGroup", "ProxyClass") + "spec: {}";
    let found = |name| {
        lines(&check(format!("tailscale-operator: {{proxyConfig: {{defaultProxyClass: {name}}}}}\n---\n{class}")))
    };
    assert_eq!(found("edge"), [""; 0]);
    assert!(found("egde").concat().contains(r#"did you mean "edge"?"#));
}

#[test]
fn a_missing_backend_is_a_warning_only_if_it_is_one_slip_from_a_service() {
    for (backend, metadata, is_slip) in [
        ("grafna", "name: grafana", true),
        ("grafnaa", "name: grafana, namespace: shop", true),
        ("grafanas", "name: grafana", true),
        ("grafena", "name: grafana", true),
        ("grafna", "name: grafana, namespace: bank", false),
        ("grafana", "name: grafana", false),
        ("grafana-ui", "name: grafana", false),
        ("web-1", "name: web-2", false),
        ("web2", "name: web", false),
    ] {
        let ingress = INGRESS.replacen("web}", "a, namespace: shop}", 1).replace("web", backend);
        let report = check(format!("{ingress}---\n{}\n---\n{RELEASE}", service(metadata)));
        let has_hint = lines(&report).concat().contains(r#"did you mean "grafana"?"#);
        assert_eq!((report.warnings(), has_hint), (is_slip.into(), is_slip), "{backend} for {metadata}");
        assert_eq!(report.notes.len(), usize::from(!is_slip));
    }
    let template = "apiVersion: v1\nkind: Service\nmetadata:\n  name: webs\n  namespace: {{ .Release.Namespace }}";
    let report =
        search(&[("a.yaml", INGRESS), ("c/templates/a.yaml", template), ("c/Chart.yaml", "name: a")], &[""], &[]);
    assert!(lines(&report).concat().contains(r#"did you mean "webs"?"#), "{report:?}");
}

#[test]
fn a_backend_that_is_named_like_a_release_is_no_slip() {
    let warnings = |release: &str| check(format!("{INGRESS}---\n{}\n---\n{release}", service("name: webs"))).warnings();
    assert_eq!(warnings(RELEASE), 0);
    assert_eq!(warnings(&RELEASE.replace("web", "other")), 1);
}

#[test]
fn a_file_that_no_kustomization_lists_is_judged_and_is_no_duplicate() {
    let exposed = |namespace: &str, more: &str| {
        let annotations = format!("{{tailscale.com/expose: 'true', tailscale.com/hostname: photos, {more}}}");
        service(&format!("name: photos, namespace: {namespace}, annotations: {annotations}"))
    };
    let (former, current) = (exposed("old", "tailscale.com/tags: a"), exposed("media", ""));
    let rules = |of_a: &str, of_b: &str| {
        let files = [
            ("a/a.yaml", &*former),
            ("a/kustomization.yaml", of_a),
            ("b/b.yaml", &current),
            ("b/kustomization.yaml", of_b),
        ];
        Vec::from_iter(search(&files, &[""], &[]).faults.iter().map(|fault| fault.finding.rule.as_str())).join(" ")
    };
    assert_eq!(rules("resources: []", "resources: [b.yaml]"), "tags-invalid");
    for (of_a, of_b) in
        [("resources: [./a.yaml]", "resources: [b.yaml]"), ("resources: []", "resources: [b.yaml, ../a/a.yaml]")]
    {
        assert_eq!(rules(of_a, of_b).matches("device-hostname-duplicate").count(), 2);
    }
}

#[test]
fn only_what_concerns_tailscale_is_counted() {
    let others = [
        service("name: cache"),
        service("name: queue").replace("ports", "prots"),
        INGRESS.replace("tailscale", "nginx"),
    ];
    let report = check(others.join("\n---\n"));
    assert_eq!((report.checked, report.skipped, report.faults.len()), (0, 3, 0));
    let report = check(format!("{INGRESS}---\n{}", service("name: web, annotations: {tailscale.com/hostname: a}")));
    assert_eq!((report.checked, report.skipped), (2, 0));
}
