//! Every manifest in the manual passes `check` and admission, unless its page shows the denial.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tailkeeper_sandbox::{ObjectExt, gateway_crds, parse_yaml};

use crate::certificates::{admit_soon, failing_closed};
use crate::harness::{operator, tailkeeper};

/// A YAML block of the manual, or what a command there feeds to kubectl.
struct Block {
    file: PathBuf,
    page: String,
    yaml: String,
}

impl Block {
    /// The other blocks hold chart values, or a part of another project's object.
    fn is_manifest(&self) -> bool {
        self.yaml.starts_with("apiVersion:")
    }

    /// A page prints the denial of a deliberate mistake right below it.
    fn is_shown_as_denied(&self) -> bool {
        let (_, below) = self.page.split_once(&self.yaml).unwrap();
        below.lines().take(5).any(|line| line.contains(": deny: "))
    }
}

fn blocks() -> Vec<Block> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut files = vec![root.join("README.md")];
    for entry in fs::read_dir(root.join("docs")).unwrap() {
        let file = entry.unwrap().path();
        if file.is_file() {
            files.push(file);
        }
    }

    let mut blocks = Vec::new();
    for file in files {
        let page = fs::read_to_string(&file).unwrap();
        for (start, end) in [("```yaml\n", "```"), ("<<EOF\n", "EOF\n")] {
            for rest in page.split(start).skip(1) {
                let (yaml, _) = rest.split_once(end).unwrap();
                blocks.push(Block { file: file.clone(), page: page.clone(), yaml: yaml.into() });
            }
        }
    }
    assert!(blocks.len() > 30, "only {} blocks were found", blocks.len());
    blocks
}

#[test]
fn check_finds_only_what_the_page_shows() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("block.yaml");
    let mut faults = Vec::new();
    for block in blocks() {
        fs::write(&input, &block.yaml).unwrap();
        let run = tailkeeper(&["check", "-o", "json", input.to_str().unwrap()]);
        assert_ne!(run.code, Some(2), "{}: {run:#?}", block.file.display());

        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        for finding in report["findings"].items() {
            // A block stands alone, without the reader's app and without the objects of other pages.
            let is_about_a_missing_object =
                finding["verdict"] == "warn" && finding["rule"].text().ends_with("-missing");
            let message =
                format!("{}: {}; {}", finding["field"].text(), finding["problem"].text(), finding["fix"].text());
            if !is_about_a_missing_object && !block.page.contains(&message) {
                faults.push(format!("{}: {message} [{}]", block.file.display(), finding["rule"].text()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);
}

#[test]
fn the_api_server_and_the_webhook_admit_every_manifest() {
    let w = failing_closed();
    w.must("install the Gateway API", w.cluster().install_crds(&gateway_crds().unwrap()));
    // The webhook alone does not read the Gateway API.
    let w = w.with_operator(&operator().args(&["--components", "webhook,aggregator"]));
    admit_soon(&w);
    // Without the class, the webhook would take the Gateways for another controller's.
    w.apply_json(&json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "GatewayClass", "metadata": {"name": "tailscale"},
        "spec": {"controllerName": "tailkeeper.dev/gateway"},
    }));
    w.settle("");

    let mut faults = Vec::new();
    for block in blocks().into_iter().filter(Block::is_manifest) {
        for object in parse_yaml(&block.yaml).unwrap() {
            if object["apiVersion"] == "cert-manager.io/v1" {
                continue;
            }
            if let Some(namespace) = object["metadata"]["namespace"].as_str() {
                w.apply_json(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
            }
            let error = w.cluster().dry_run(&object).err();
            if error.is_some() != block.is_shown_as_denied() {
                faults.push(format!("{}: {} {}: {error:?}", block.file.display(), object["kind"], object.name()));
            }
        }
    }
    assert_eq!(faults, [""; 0]);

    let readme = &blocks()[0];
    w.kubectl(&["create", "service", "clusterip", "hello", "--tcp=80"]).success();
    w.apply(&readme.yaml);
    w.settle("");
    let refusal = w.kubectl(&["annotate", "ingress", "hello", "tailscale.com/proxy-group=Edge"]);
    assert!(refusal.code == Some(1) && readme.page.contains(&refusal.stderr), "the README shows another: {refusal:#?}");
}
