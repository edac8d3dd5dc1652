use std::fs;
use std::io::Read;

use super::{GROUP, assert_lines, check, check_files, lines};
use crate::read::{decode, expand, read_bytes};

#[test]
fn anchors_and_merges_are_read_as_kubectl_reads_them() {
    let group = |spec: &str| {
        format!("{GROUP}status: [&bad {{type: egress, replicas: -1}}, &good {{replicas: 1}}]\nspec: {spec}")
    };
    assert_lines(group("*bad"), &["5:30 deny spec.replicas: -1 is too small"]);
    assert_lines(group("{<<: *bad, replicas: 2}"), &[]);
    assert_lines(group("{<<: [*good, *bad]}"), &[]);
    assert_lines(group("{replicas: 2, <<: *bad}"), &["5:30 deny spec.replicas"]);
    assert_lines(group("{<<: 1}"), &["6: `<<` merges a map"]);
    assert_lines(group("&self {tags: *self}"), &["6: the alias is inside its own anchor"]);
}

#[test]
fn a_repeated_key_is_a_warning_and_the_last_wins() {
    let text = format!("{GROUP}spec:\n  type: nonsense\n  type: egress\n");
    assert_lines(text, &["7:3 warn spec.type: is also set on line 6"]);
}

#[test]
fn positions_hold_in_a_json_stream_and_in_lists() {
    let group = r#"{"apiVersion":"tailscale.com/v1alpha1","kind":"ProxyGroup","metadata":{"name":"é"},"spec":{"type":"egress"}}"#;
    assert_lines(format!("{group} {group}\n{group}"), &["1:72 deny", "1:181 deny", "2:72 deny"]);
    let typed = "apiVersion: tailscale.com/v1alpha1\nkind: ProxyGroupList\nitems:\n- metadata: {name: a}\n  spec: {}\n";
    assert_lines(typed, &["5:3 deny spec.type: is required"]);
}

#[test]
fn an_unreadable_file_is_named_and_the_rest_is_checked() {
    let bad_group = format!("{GROUP}spec: {{}}\n");
    let broken = format!("{bad_group}---\nkind: Secret\nstringData:\n  token: hunter2: x\n");
    let report = check_files(&[("broken.yaml", broken.as_bytes()), ("next.yaml", bad_group.as_bytes())]);
    assert_eq!((report.denials(), report.exit_code(false)), (2, 2));
    assert_eq!(report.unreadable[0].file.as_deref(), Some("broken.yaml"));
    let error = lines(&report).pop().unwrap();
    assert!(error.starts_with("9: not valid YAML or JSON") && !error.contains("hunter2"), "{error}");
}

#[test]
fn what_is_no_manifest_says_so() {
    assert_lines("something went wrong\n", &["1: this is plain text"]);
    assert!(lines(&check("metadata:\n  name: {{ .Release.Name }}\n"))[0].contains("helm template"));
    assert!(lines(&check("apiVersion:\u{A0}v1\nkind: Service\n"))[0].contains("no-break space"));
    assert!(lines(&check("metadata:\n\tname: a\n"))[0].contains("indent with spaces"));
    for harmless in ["", "# nothing\n", "---\n---\n", "replicas: 2\n", "- op: add\n", "kind: List\nitems: []\n"] {
        assert_lines(harmless, &[]);
    }
}

#[test]
fn bytes_that_are_no_text_are_pointed_at() {
    assert_lines(b"a: 1\nb: \0", &["2: not valid UTF-8"]);
    assert_lines(b"a: 1\r\n# caf\xE9\n", &["2: not valid UTF-8"]);
    assert_lines(b"\xFF\xFEa\0\n\0\x00\xD8", &["2: not valid UTF-8"]);
    let (unmarked_utf16, utf32) = (b"a\0:\0", b"\xFF\xFE\0\0a\0\0\0");
    assert_lines(unmarked_utf16, &["1: not valid UTF-8, nor UTF-16 with a byte-order mark"]);
    assert_lines(utf32, &["1: not valid UTF-8"]);
    assert_lines("a: \u{FFFD}\n", &[]);
}

#[test]
fn each_limit_is_a_refusal() {
    let read_text = |reader: &mut dyn Read| decode(&read_bytes(reader).unwrap());
    assert!(read_text(&mut std::io::repeat(b'#')).unwrap_err().cause.contains("limit of 32 MiB"));
    assert!(read_text(&mut std::io::repeat(b'#').take(1 << 20)).is_ok());

    let nested = |depth: usize, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    assert_lines(nested(100, "1"), &[]);
    for too_deep in [nested(101, "1"), "[".repeat(100_000), "- ".repeat(100_000)] {
        assert_lines(too_deep, &["1: nested deeper than the limit of 100"]);
    }
    assert_lines(format!("- &a {}\n- {}", nested(60, "1"), nested(60, "*a")), &["2: nested deeper"]);

    let level = |n: usize| format!("- &a{} [{}]\n", n + 1, format!("*a{n},").repeat(10));
    assert_lines(format!("- &a0 x\n{}", (0..30).map(level).collect::<String>()), &["7: aliases expand past"]);
    assert_lines(format!("- &a {}\n- [{}]", "x".repeat(100_000), "*a,".repeat(200)), &["2: aliases expand past"]);
}

#[test]
fn one_object_cannot_flood_the_report() {
    let fields: String = (0..500).map(|n| format!("  k{n}: 1\n  k{n}: 1\n")).collect();
    let report = check(format!("{GROUP}? {}\n:\n{fields}spec:\n  type: egress\n{fields}", "x".repeat(5000)));
    assert_eq!((report.denials(), report.warnings()), (100, 10));
    assert!(lines(&report).iter().all(|line| line.len() < 500));
}

#[test]
fn folders_are_searched_once_and_in_order() {
    let root = tempfile::tempdir().unwrap();
    for file in ["b.yml", "a/c.JSON", "a/notes.txt", ".git/d.yaml", "empty/readme.md"] {
        let path = root.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink(root.path(), root.path().join("a/loop")).unwrap();
    let found = |paths: &[&str]| -> Vec<(String, bool)> {
        let inputs = expand(&paths.iter().map(|path| root.path().join(path)).collect::<Vec<_>>(), &[]).into_iter();
        inputs.map(|input| (input.name().rsplit('/').next().unwrap().to_owned(), input.read().is_ok())).collect()
    };
    let expected = [("c.JSON", true), ("b.yml", true), ("notes.txt", true), ("missing.yaml", false)];
    assert_eq!(found(&["", "b.yml", "a/notes.txt", "missing.yaml"]), expected.map(|(name, ok)| (name.to_owned(), ok)));
    assert_eq!(found(&["empty"]), [("empty".to_owned(), false)]);
}
