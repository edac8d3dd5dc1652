//! Imports point one way. Cargo sees to that between crates, and these tests within this one.

use std::path::{Path, PathBuf};

use regex::Regex;

/// Each top-level module, and those that it may import.
const LAYERS: [(&str, &[&str]); 6] = [
    ("model", &[]),
    ("kinds", &["model"]),
    ("reconciler", &["model"]),
    ("aggregator", &["model"]),
    ("service", &["model", "reconciler", "aggregator"]),
    ("cli", &["model", "kinds", "reconciler", "service"]),
];

/// Each file of a module or folder, without its tests.
fn sources(path: impl AsRef<Path>) -> Vec<(PathBuf, String)> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    if path.is_dir() {
        return path.read_dir().unwrap().flat_map(|entry| sources(entry.unwrap().path())).collect();
    }
    let text = std::fs::read_to_string(path.with_extension("rs")).unwrap();
    vec![(path, text.split("#[cfg(test)]\nmod tests {").next().unwrap().into())]
}

fn assert_absent(path: &str, pattern: &str) {
    let pattern = Regex::new(pattern).unwrap();
    for (file, text) in sources(path) {
        assert_eq!(pattern.find(&text).map(|found| found.as_str()), None, "in {}", file.display());
    }
}

#[test]
fn a_module_imports_only_those_below_it() {
    let lib = sources("src/lib").remove(0).1;
    for declared in Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap().captures_iter(&lib) {
        assert!(&declared[1] == "tests" || LAYERS.iter().any(|(module, _)| *module == &declared[1]), "{declared:?}");
    }
    // A group such as `crate::{a, b}` is matched whole, and `super` could climb to the root.
    let import = Regex::new(r"\bcrate::(\w+|\{[^;]*\})").unwrap();
    for (place, (module, allowed)) in LAYERS.into_iter().enumerate() {
        assert!(allowed.iter().all(|below| LAYERS[..place].iter().any(|(earlier, _)| earlier == below)));
        assert_absent(&format!("src/{module}"), "super::super");
        for (file, text) in sources(format!("src/{module}")) {
            let is_root = file.file_stem().unwrap() == module || file.ends_with(format!("{module}/mod.rs"));
            assert!(!(is_root && text.contains("super::")), "{} climbs to the root", file.display());
            for found in import.captures_iter(&text) {
                let mut imported = LAYERS.iter().map(|(name, _)| name).filter(|name| found[1].contains(*name));
                assert!(imported.all(|name| *name == module || allowed.contains(name)), "{} in {file:?}", &found[0]);
            }
        }
    }
}

#[test]
fn the_loops_name_no_kind() {
    for module in ["src/reconciler", "src/aggregator"] {
        assert_absent(module, r"tailkeeper_api|\bKind::[A-Z]|::KIND");
    }
}

#[test]
fn the_engine_has_no_word_of_tailscale() {
    assert_absent("engine/src", r"(?i)tailscale|tailnet|prox(y|ies)");
}
