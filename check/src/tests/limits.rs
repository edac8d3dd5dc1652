//! A TenantPolicy's limits, on many objects.

use super::check;

#[test]
fn thousands_of_objects_are_counted_exactly_and_the_last_are_beyond_the_limit() {
    let mut text = "{apiVersion: tailkeeper.dev/v1alpha1, kind: TenantPolicy, metadata: {name: all}, \
                    spec: {namespaceSelector: {}, hostnames: ['*'], standalone: true, limits: {names: 1498}}}"
        .to_owned();
    for i in 0..1500 {
        let metadata = format!("{{name: s{i:04}, annotations: {{tailscale.com/expose: 'true'}}}}");
        text +=
            &format!("\n---\n{{apiVersion: v1, kind: Service, metadata: {metadata}, spec: {{ports: [{{port: 80}}]}}}}");
    }
    let report = check(text);
    let found = Vec::from_iter(report.faults.iter().map(|it| format!("{} {}", it.object.name, it.finding.problem)));
    let beyond =
        |name, total| format!("{name} brings this namespace to {total} names, and its TenantPolicy grants 1498");
    assert_eq!(found, [beyond("s1498", 1499), beyond("s1499", 1500)]);
}
