//! The Gateway API, most of which is other controllers'.

use super::*;

const EXAMPLE: &str = include_str!("../../../examples/gateway-api/gateway.yaml");

fn faults(text: &str) -> Vec<String> {
    check(text).faults.iter().map(|fault| format!("{} {}", fault.finding.field, fault.finding.rule)).collect()
}

#[test]
fn our_objects_are_judged_in_every_version() {
    assert_lines(EXAMPLE, &[]);
    assert_lines(EXAMPLE.replace("v1\nkind: TCPRoute", "v1alpha2\nkind: TCPRoute"), &[]);
    for (from, to, fault) in [
        ("PathPrefix", "RegularExpression", "spec.rules[0].matches[0].path.type route-unsupported"),
        ("sectionName: ssh", "sectionname: ssh", "spec.parentRefs[0].sectionname schema-constraint"),
        ("name: wiki\n  labels: {git-gateway: allowed}", "name: wiki", "spec.parentRefs[0] route-not-attached"),
        (
            "[{name: wiki, port: 80}]",
            "[{name: forge, namespace: forge, port: 80}]",
            "spec.rules[0].backendRefs[0] route-backend-missing",
        ),
    ] {
        assert_eq!(faults(&EXAMPLE.replace(from, to)), [fault]);
    }
}

#[test]
fn a_value_that_is_yet_to_be_filled_in_is_not_judged() {
    for (from, to) in [
        ("value: /wiki", "value: \"${PREFIX}\""),
        ("port: 443", "port: ${PORT}"),
        ("name: git, sectionName: ssh", "name: git, sectionName: \"${S}\""),
    ] {
        assert_lines(EXAMPLE.replace(from, to), &[]);
    }
    let named = EXAMPLE.replace("    - name: https\n", "    - name: https\n      hostname: git.${TAILNET}\n");
    assert_lines(named, &[]);
}

#[test]
fn other_controllers_objects_are_skipped_whatever_is_wrong_with_them() {
    let theirs = EXAMPLE.replace("ClassName: tailscale", "ClassName: istio").replace("PathPrefix", "RegularExpression");
    let report = check(theirs.replace("statusCode: 301", "statusCode: \"${CODE}\", typo: 1"));
    assert_eq!((lines(&report), report.notes, report.checked), (vec![], vec![], 1));
}
