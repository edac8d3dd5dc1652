//! Settings in values, patches, templates and other projects' resources.

use serde_json::Value;
use tailkeeper_rules::{RuleId, Settings};

use super::repository::{INGRESS, RELEASE, search};
use super::{GROUP, check, lines};
use crate::judge::Judge;
use crate::read::Origin;
use crate::report::Report;

/// Each finding as `line:column rule`. None may be a denial.
#[track_caller]
fn warnings(report: &Report) -> Vec<String> {
    assert_eq!(report.exit_code(false), 0, "{:#?}", lines(report));
    let places = report.faults.iter().map(|fault| (fault.place.as_ref().unwrap().at, fault.finding.rule));
    places.map(|(at, rule)| format!("{}:{} {rule}", at.line, at.column)).collect()
}

#[track_caller]
fn rules(report: &Report) -> String {
    Vec::from_iter(warnings(report).iter().map(|it| it.split_once(' ').unwrap().1)).join(" ")
}

const APP_TEMPLATE: &str = "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: wiki, namespace: docs}
spec:
  values:
    ingress:
      main:
        className: tailscale
        hosts:
          - host: handbook
            paths:
              - path: /
                service: {identifier: main, port: http}
        tls:
          - hosts: [wiki]
";

#[test]
fn an_ingress_in_a_release_is_judged_at_its_line_and_named_by_its_path() {
    let report = check(APP_TEMPLATE);
    assert_eq!(warnings(&report), ["9:9 ingress-no-backend"]);
    assert_eq!((report.checked, report.skipped, report.notes.len()), (1, 0, 0));
    assert_eq!(report.faults[0].object.to_string(), "Ingress in spec.values.ingress.main");

    let mut printed = Vec::new();
    crate::output::json::write(&report, &mut printed).unwrap();
    let finding = &serde_json::from_slice::<Value>(&printed).unwrap()["findings"][0];
    assert_eq!(
        [&finding["kind"], &finding["field"], &finding["within"]],
        ["Ingress", "spec.rules", "spec.values.ingress.main"]
    );

    assert_eq!(rules(&check(APP_TEMPLATE.replace("handbook", "wiki"))), "");
    assert_eq!(rules(&check(APP_TEMPLATE.replace("handbook", "${HOST}"))), "");
}

#[test]
fn values_get_the_findings_that_they_decide_and_no_others() {
    const HOSTS: &str = "hosts: [{host: a, paths: [{path: /, pathType: Prefix}]}]";
    for (values, checked, expected) in [
        ("ingress: {className: tailscale, HOSTS, tls: [{hosts: [a]}]}", 1, ""),
        ("ingress: {className: tailscale, HOSTS, tls: []}", 1, "ingress-no-backend"),
        ("ingress: {className: tailscale, HOSTS, tls: [{hosts: [a], secretName: a}]}", 1, "ingress-tls-secret-ignored"),
        ("ingress: {className: tailscale, HOSTS, defaultBackend: {service: {}}}", 1, "ingress-rule-host-ignored"),
        ("ingress: {className: tailscale, HOSTS, tls: true}", 1, ""),
        ("ingress: {ingressClassName: tailscale, hosts: [a], tls: [{hosts: [b]}]}", 1, ""),
        ("ingress: {className: tailscale, hosts: [{host: a, tls: true, paths: [{path: /}]}]}", 1, ""),
        (
            "ingress: {className: tailscale, hosts: [{host: a, paths: [{path: /a/*}]}], tls: [{hosts: [a]}]}",
            1,
            "ingress-path-pattern",
        ),
        ("ingress: {enabled: false, className: tailscale, HOSTS}", 0, ""),
        ("web: {enabled: false, ingress: {className: tailscale, HOSTS}}", 0, ""),
        ("ingress: {className: nginx, HOSTS}", 0, ""),
        ("ingress: {className: nginx, annotations: {tailscale.com/funnel: 'true'}}", 1, "annotation-ignored"),
        ("ingress: {annotations: {tailscale.com/funnel: true}}", 1, ""),
        ("ingress: {annotations: {kubernetes.io/ingress.class: tailscale}}", 1, ""),
        (
            "ingress: {class: tailscale, annotations: {nginx.ingress.kubernetes.io/auth-url: a}}",
            1,
            "access-control-ignored",
        ),
        ("service: {annotations: {tailscale.com/hostname: a}}", 1, ""),
        ("service: {type: ClusterIP, annotations: {tailscale.com/hostname: a}}", 1, "annotation-ignored"),
        ("service: {main: {annotations: {tailscale.com/expose: 'yes'}}}", 1, "annotation-value"),
        ("service: {clusterIP: None, annotations: {tailscale.com/expose: 'true'}}", 1, "service-headless"),
        ("service: {annotations: {tailscale.com/tailnet-ip: db}}", 1, "service-target-ip"),
        (
            "service: {spec: {loadBalancerClass: tailscale}, annotations: {tailscale.com/hostname: a_b}}",
            1,
            "service-hostname-invalid",
        ),
        ("serviceAnnotations: {tailscale.com/tags: web}", 1, "tags-invalid"),
        ("a: {loadBalancerClass: tailscale}\nb: {ingressClassName: tailscale}", 2, ""),
        ("storageClass: tailscale", 0, ""),
    ] {
        let report = check(values.replace("HOSTS", HOSTS));
        assert_eq!((report.checked, rules(&report).as_str()), (checked, expected), "{values}: {:#?}", lines(&report));
    }
}

#[test]
fn funnel_on_a_group_is_told_of_in_values() {
    let values = "server:\n  ingress:\n    ingressClassName: tailscale\n    annotations:\n      \
                  tailscale.com/proxy-group: edge\n      tailscale.com/funnel: 'true'\n    tls: [{hosts: [hooks]}]\n";
    let on = |type_: &str| warnings(&check(format!("{values}---\n{GROUP}spec: {{type: {type_}}}")));
    assert_eq!(on("ingress"), ["6:7 annotation-ignored"]);
    assert_eq!(on("egress"), ["5:7 proxygroup-wrong-type", "6:7 annotation-ignored"]);
}

#[test]
fn inline_text_is_judged_at_its_own_line_or_else_at_its_key() {
    let application =
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nspec:\n  source:\n    helm:\n      values: ";
    let block = "|\n\n        service:\n          annotations:\n            tailscale.com/tags: web\n";
    assert_eq!(warnings(&check(format!("{application}{block}"))), ["10:13 tags-invalid"]);
    assert_eq!(warnings(&check(format!("{application}{block}").replace('\n', "\r\n"))), ["10:13 tags-invalid"]);
    let quoted = r#""service:\n  annotations:\n    tailscale.com/tags: web\n""#;
    assert_eq!(warnings(&check(format!("{application}{quoted}"))), ["6:7 tags-invalid"]);
}

#[test]
fn the_service_templates_of_other_resources_are_judged() {
    const TAGS: &str = "annotations: {tailscale.com/hostname: a, tailscale.com/tags: web}";
    for (type_, spec) in [
        ("gateway.networking.k8s.io/v1 Gateway", "gatewayClassName: envoy, listeners: [], infrastructure: {TAGS}"),
        ("gateway.envoyproxy.io/v1alpha1 EnvoyProxy", "provider: {kubernetes: {envoyService: {TAGS}}}"),
        (
            "postgresql.cnpg.io/v1 Cluster",
            "additional: [{serviceTemplate: {metadata: {TAGS}, spec: {type: LoadBalancer}}}]",
        ),
    ] {
        let (type_, spec) = (type_.replace(' ', "\nkind: "), spec.replace("TAGS", TAGS));
        let report = check(format!("apiVersion: {type_}\nmetadata: {{name: a}}\nspec: {{{spec}}}"));
        assert_eq!((report.checked, rules(&report).as_str()), (1, "tags-invalid"), "{type_}");
    }
}

#[test]
fn a_manifest_within_values_is_judged_whole_and_a_reference_to_one_is_not() {
    let group = "apiVersion: tailscale.com/v1alpha1, kind: ProxyGroup";
    let within = |object: &str| check(format!("{RELEASE}extraObjects: [{{{group}, {object}}}]"));
    assert_eq!(rules(&within("metadata: {name: edge}, spec: {}")), "schema-constraint");
    let reference = within("name: edge");
    assert_eq!((reference.checked, reference.faults.len(), reference.notes.len()), (0, 0, 0));
}

#[test]
fn a_patch_is_judged_by_what_it_sets() {
    let inline = |kind: &str, patch: &str| {
        check(format!("patches:\n- target: {{kind: {kind}}}\n  patch: |-\n    {}\n", patch.replace('\n', "\n    ")))
    };
    let misspelt = "- op: add\n  path: /metadata/annotations/tailscale.com~1exposed\n  value: 'true'";
    assert_eq!(warnings(&inline("Service", misspelt)), ["5:7 annotation-unknown"]);
    for (kind, patch, expected) in [
        ("Service", "[{op: add, path: /metadata/annotations/tailscale.com~1tags, value: a}]", "tags-invalid"),
        ("Service", "[{op: remove, path: /metadata/annotations/tailscale.com~1exposed}]", ""),
        ("Service", "metadata: {annotations: {tailscale.com/hostname: a}}\nspec: {type: ClusterIP}", ""),
        ("Service", "metadata: {annotations: {tailscale.com/tags: null}}\nspec: {$patch: merge}", ""),
        ("Ingress", "metadata:\n  annotations: {tailscale.com/http-endpoint: enabled}", ""),
        ("Ingress", "spec:\n  ingressClassName: tailscale\n  rules: [{host: a}]", ""),
        ("Connector, group: tailscale.com", "- {op: replace, path: /spec/hostname, value: a1}\n", ""),
        ("Connector, group: tailscale.com", "- {op: add, path: /spec/replica, value: 2}\n", "schema-constraint"),
        ("Connector, group: example.com", "- {op: add, path: /spec/host, value: tailscale}\n", ""),
        ("ProxyGroup", "[{op: add, path: /spec/proxyClass, value: big}]", "proxyclass-missing"),
        ("Recorder, group: tailscale.com", "- {op: add, path: /spec/replicas, value: 2}\n", ""),
        (
            "HelmRelease",
            "- {op: add, path: /spec/values/service/annotations, value: {tailscale.com/tags: a}}\n",
            "tags-invalid",
        ),
    ] {
        let report = inline(kind, patch);
        assert_eq!(rules(&report), expected, "{patch}: {:#?}", lines(&report));
    }
}

#[test]
fn a_patch_file_is_no_duplicate_of_its_base() {
    let base = &format!("{INGRESS}  tls: [{{hosts: [web]}}]\n");
    let patch = "apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata:\n  name: any\n  \
                 annotations: {tailscale.com/tags: a}\nspec: {tls: [{hosts: [web]}]}";
    let kustomization = "resources: [base.yaml]\npatches: [{path: patch.yaml}]";
    let report =
        search(&[("base.yaml", base), ("patch.yaml", patch), ("kustomization.yaml", kustomization)], &[""], &[]);
    assert_eq!((warnings(&report), report.passed_over), (vec!["5:17 tags-invalid".into()], 0));
}

#[test]
fn a_template_is_judged_by_what_it_says_outside_its_actions() {
    let template = "{{- /* One\nor two. */}}\n{{- if .Values.on }}\napiVersion: v1\nkind: Service\nmetadata:\n  \
                    name: {{ include \"name\" . }}-a\n  labels:\n    {{- include \"labels\" . | nindent 4 }}\n  \
                    annotations:\n    tailscale.com/hostname: {{ .Values.host | quote }}\n    tailscale.com/tags: web\n\
                    spec:\n  {{- toYaml .Values.spec | nindent 2 }}\n{{- end }}\n";
    let report = search(&[("templates/a.yaml", template), ("Chart.yaml", "name: a")], &[""], &[]);
    assert_eq!((warnings(&report), report.checked), (vec!["12:5 tags-invalid".into()], 1));
}

#[test]
fn the_branches_of_a_template_are_not_judged_together() {
    const START: &str = "apiVersion: v1\nkind: Service\nmetadata:\n  name: a\n  annotations:\n";
    let (ip, name) = ("    tailscale.com/tailnet-ip: 100.64.0.1", "    tailscale.com/tailnet-fqdn: a.b.ts.net");
    let (other, bad_tag) = ("    example.com/a: b", "    tailscale.com/tags: web");
    let (when, otherwise, end) = ("{{- if .Values.a }}", "{{- else }}", "{{- end }}");
    for (annotations, expected) in [
        (vec![when, ip, otherwise, name, end], vec![]),
        (vec!["{% if a %}", ip, "{% elif b %}", name, "{% endif %}"], vec![]),
        (vec![when, ip, "{{ with .Values.b }}", other, end, otherwise, name, end], vec![]),
        (vec![when, ip, end, "{{ if not .Values.a }}", ip, end], vec![]),
        (vec![when, other, otherwise, bad_tag, end], vec!["9:5 tags-invalid"]),
        (vec![when, ip, name, end], vec!["8:5 service-two-targets"]),
        (vec![end, otherwise, bad_tag, when], vec!["8:5 tags-invalid"]),
    ] {
        let template = format!("{START}{}\n", annotations.join("\n"));
        let report = search(&[("templates/a.yaml", &template), ("Chart.yaml", "name: a")], &[""], &[]);
        assert_eq!(report.checked, 1, "{template}");
        assert_eq!(warnings(&report), expected, "{template}");
    }
    let documents = format!("{when}\n---\n{START}{ip}\n{otherwise}\n---\n{START}{name}\n{end}\n");
    assert_eq!(search(&[("templates/a.yaml", &documents), ("Chart.yaml", "name: a")], &[""], &[]).checked, 2);
}

#[test]
fn a_key_that_the_operators_chart_ignores_is_named_wherever_its_values_stand() {
    const VALUES: &str = "{oauth: {existingSecret: hunter2}}";
    for text in [
        "spec: {chart: {spec: {chart: tailscale-operator}}, values: VALUES}",
        "spec: {chartRef: {name: tailkeeper}, values: VALUES}",
        "source: {chart: tailscale-operator, helm: {valuesObject: VALUES}}",
        "source: {chart: tailscale-operator, helm: {values: 'VALUES'}}",
        "helmCharts: [{name: tailscale-operator, valuesInline: VALUES}]",
        "spec: {chart: tailscale-operator, valuesContent: 'VALUES'}",
        "tailscale-operator: VALUES",
        "oauth: {existingSecret: hunter2}\noperatorConfig: {}",
    ] {
        let report = check(text.replace("VALUES", VALUES));
        let found = lines(&report).concat();
        assert_eq!(rules(&report), "chart-value-ignored", "{text}");
        assert!(
            found.contains("oauth.existingSecret: is ignored") && found.contains("use oauthSecretVolume"),
            "{found}"
        );
        assert_eq!((report.checked, &report.faults[0].place.as_ref().unwrap().excerpt), (0, &None));
    }
    for text in [
        "spec: {chart: {spec: {chart: other}}, values: VALUES, about: tailscale}",
        "properties: {oauth: {type: object}, operatorConfig: {type: object}}",
        "tailscale-operator: {enabled: true, operatorConfig: {image: {repo: a}, resources: {limits: {}}, podLabels: {a: b}}}",
        include_str!("../../../deploy/chart/values.yaml"),
    ] {
        assert_eq!(rules(&check(text.replace("VALUES", VALUES))), "", "{text}");
    }
    let slips = "apiServerProxyConfig: {mod: 'true'}\nhostname: a";
    let fixes = Vec::from_iter(check(slips).faults.into_iter().map(|fault| fault.finding.fix));
    assert_eq!(fixes, ["did you mean mode?", "did you mean operatorConfig.hostname?"]);

    let report = check("tailscale-operator: {oauth: {clientSecretKey: a, clientSecrt: b}, operator: {}}");
    let fixes = Vec::from_iter(report.faults.iter().map(|fault| &fault.finding.fix));
    assert!(fixes[0].ends_with("use oauthSecretVolume"), "{fixes:?}");
    assert_eq!(fixes[1..], ["did you mean clientSecret?", "did you mean operatorConfig?"]);

    let settings = Settings { disabled: [RuleId::ChartValueIgnored].into(), ..Settings::default() };
    let mut judge = Judge::new(settings, "default".into());
    judge.add_file("a", Origin::Named, || Ok(slips.into()));
    assert_eq!(judge.finish().warnings(), 0);
}

#[test]
fn aliases_in_inline_text_cannot_expand_without_bound() {
    let level = |n: usize| format!("    a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(", "));
    let block = format!("- |\n    a0: &a0 {{className: tailscale}}\n{}", String::from_iter((1..5).map(level)));
    let report = check(format!("values:\n{}", block.repeat(2000)));
    assert_eq!((report.exit_code(true), report.notes.len()), (0, 1));
}
