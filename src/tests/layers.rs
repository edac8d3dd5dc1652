//! Imports point one way. Cargo sees to that between crates, and these tests at every level within them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// The top-level modules, from the bottom up. Each may import only those before it.
const LAYERS: [&str; 26] = [
    "base",
    "cache",
    "records",
    "policy",
    "tailnet",
    "apply",
    "workload",
    "replica",
    "installation",
    "converge",
    "status",
    "wave",
    "group",
    "tailscale_service",
    "standalone",
    "poll",
    "metrics",
    "controller",
    "ingest",
    "kinds",
    "reconciler",
    "aggregator",
    "service",
    "doctor",
    "cli",
    "tests",
];

const MAX_FILES_IN_A_FOLDER: usize = 40;

/// A module's path below its crate, such as `["kinds", "ingress", "plan"]`.
type ModulePath = Vec<String>;

struct SourceFile {
    module: ModulePath,
    /// Without comments and without the file's own tests.
    code: String,
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(files_in(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            files.push(path);
        }
    }
    files
}

/// The product's code in a crate's `src`.
fn sources(src: &str) -> Vec<SourceFile> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(src);
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    let mut sources = Vec::new();
    for file in files_in(&root) {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let mut module: ModulePath = relative.iter().map(|part| part.to_str().unwrap().to_owned()).collect();
        module.pop_if(|last| ["mod", "lib", "main"].contains(&last.as_str()));
        if module.iter().any(|part| part == "tests") {
            continue;
        }
        let text = std::fs::read_to_string(&file).unwrap();
        let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        sources.push(SourceFile { module, code: comment.replace_all(product, "").into_owned() });
    }
    sources
}

/// The paths in a `use` tree: `a::{b, c::d}` gives `a::b` and `a::c::d`.
fn flatten(tree: &str) -> Vec<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?-u)[\w:]+\{|[\w:]+(?: as \w+)?|\}").unwrap());
    let mut paths = Vec::new();
    let mut prefixes = vec![String::new()];
    for token in TOKEN.find_iter(tree) {
        let token = token.as_str().split(" as ").next().unwrap();
        let prefix = prefixes.last().unwrap();
        if token == "}" {
            prefixes.pop();
        } else if let Some(group) = token.strip_suffix('{') {
            prefixes.push(format!("{prefix}{group}"));
        } else {
            paths.push(format!("{prefix}{token}"));
        }
    }
    paths
}

impl SourceFile {
    fn name(&self) -> String {
        self.module.join("::")
    }

    /// A path as written in this file, from the crate's root.
    fn absolute(&self, path: &str) -> ModulePath {
        let mut absolute = self.module.clone();
        for part in path.split("::") {
            match part {
                "crate" => absolute.clear(),
                "super" => drop(absolute.pop()),
                "self" => {}
                name => absolute.push(name.to_owned()),
            }
        }
        absolute
    }

    /// Every path that leads out of the file, in a `use` or in the code.
    fn references(&self) -> Vec<ModulePath> {
        static OUTWARD: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?-u:\b)use ((?:crate|super)::[^;]+);|(?-u:\b)((?:crate|super)::[\w:]*\w)").unwrap()
        });
        let mut references = Vec::new();
        for found in OUTWARD.captures_iter(&self.code) {
            let tree = found.get(1).or(found.get(2)).unwrap();
            references.extend(flatten(tree.as_str()).iter().map(|path| self.absolute(path)));
        }
        references
    }
}

fn modules(sources: &[SourceFile]) -> BTreeSet<&[String]> {
    sources.iter().map(|source| source.module.as_slice()).collect()
}

/// What each name that a module imports stands for. A child could otherwise reach its sibling through their parent.
fn aliases(sources: &[SourceFile]) -> BTreeMap<ModulePath, ModulePath> {
    let import = Regex::new(r"(?m)^(?:pub\S* )?use ([^;]+);").unwrap();
    let modules = modules(sources);
    let mut aliases = BTreeMap::new();
    for source in sources {
        for found in import.captures_iter(&source.code) {
            for path in flatten(&found[1]) {
                let target = source.absolute(&path);
                let child = target.get(..=source.module.len()).unwrap_or_default();
                let is_own_child = child.starts_with(&source.module) && modules.contains(child);
                if is_own_child {
                    aliases.insert(source.absolute(target.last().unwrap()), target);
                }
            }
        }
    }
    aliases
}

/// Each import, as an edge between the two modules at which its paths part. Those are siblings.
fn sibling_imports(sources: &[SourceFile]) -> BTreeSet<(ModulePath, ModulePath)> {
    let aliases = aliases(sources);
    let modules = modules(sources);
    let mut edges = BTreeSet::new();
    for source in sources {
        for reference in source.references() {
            let alias = (1..=reference.len()).find_map(|length| aliases.get(&reference[..length]));
            let target = alias.unwrap_or(&reference);
            let shared = source.module.iter().zip(target).take_while(|(ours, theirs)| ours == theirs).count();
            let (Some(from), Some(to)) = (source.module.get(..=shared), target.get(..=shared)) else { continue };
            if modules.contains(to) {
                edges.insert((from.to_vec(), to.to_vec()));
            }
        }
    }
    edges
}

/// The edges that are part of a circle, or that lead from one circle to another.
fn circles(mut edges: BTreeSet<(ModulePath, ModulePath)>) -> Vec<String> {
    loop {
        let before = edges.clone();
        edges.retain(|(from, to)| {
            before.iter().any(|(_, imported)| imported == from) && before.iter().any(|(importer, _)| importer == to)
        });
        if edges == before {
            return edges.iter().map(|(from, to)| format!("{} -> {}", from.join("::"), to.join("::"))).collect();
        }
    }
}

fn assert_absent<'a>(sources: impl IntoIterator<Item = &'a SourceFile>, pattern: &str) {
    let pattern = Regex::new(pattern).unwrap();
    let mut found = Vec::new();
    let mut searched = 0;
    for source in sources {
        found.extend(pattern.find(&source.code).map(|word| format!("{} in {}", word.as_str(), source.name())));
        searched += 1;
    }
    assert!(searched > 0 && found.is_empty(), "{found:#?}");
}

fn is_in(source: &SourceFile, layers: &[&str]) -> bool {
    source.module.first().is_some_and(|layer| layers.contains(&layer.as_str()))
}

#[test]
fn a_top_level_module_imports_only_those_below_it() {
    let sources = sources("src");
    let height = |layer: &str| LAYERS.iter().position(|listed| *listed == layer).expect("it belongs in LAYERS");
    let mut upward = Vec::new();
    for source in &sources {
        let Some(layer) = source.module.first() else { continue };
        for reference in source.references() {
            if height(&reference[0]) > height(layer) {
                upward.push(format!("{} imports {}", source.name(), reference.join("::")));
            }
        }
    }
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut found = Vec::new();
    for src in ["src", "engine/src"] {
        let edges = sibling_imports(&sources(src));
        assert!(edges.len() > 10, "only {} imports were found in {src}", edges.len());
        found.extend(circles(edges));
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_is_found_at_any_depth_and_through_a_parent() {
    let file = |module: &str, code: &str| SourceFile {
        module: module.split("::").map(str::to_owned).collect(),
        code: code.to_owned(),
    };
    let sources = [
        file("a", "mod b; mod c; mod d;\npub use b::{Thing, other};"),
        file("a::b", "fn f() { crate::a::c::g() }"),
        file("a::c", "use super::{Thing, d::{self, H}};"),
        file("a::d", ""),
    ];
    assert_eq!(circles(sibling_imports(&sources)), ["a::b -> a::c", "a::c -> a::b"]);
}

/// A method needs no import, so one that a higher layer adds to a type would hide a circle.
#[test]
fn a_type_has_its_methods_in_its_own_top_level_module() {
    let sources = sources("src");
    let inherent = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    for source in &sources {
        for found in inherent.captures_iter(&source.code) {
            let definition = Regex::new(&format!(r"(?-u)(struct|enum) {}\b", &found[1])).unwrap();
            let mut neighbours = sources.iter().filter(|other| other.module.first() == source.module.first());
            assert!(neighbours.any(|other| definition.is_match(&other.code)), "{} in {}", &found[0], source.name());
        }
    }
}

#[test]
fn imports_name_what_they_take() {
    for src in ["src", "engine/src"] {
        assert_absent(&sources(src), r"\buse [^;]*\*");
    }
}

#[test]
fn no_folder_but_that_of_the_kinds_is_crowded() {
    let sources = sources("src");
    for layer in LAYERS.into_iter().filter(|layer| *layer != "kinds") {
        let files = sources.iter().filter(|source| is_in(source, &[layer])).count();
        assert!(files <= MAX_FILES_IN_A_FOLDER, "src/{layer} has {files} files; split it by job");
    }
}

#[test]
fn only_the_commands_import_the_kinds() {
    for source in sources("src").iter().filter(|source| !is_in(source, &["kinds", "cli"])) {
        assert!(source.references().iter().all(|reference| reference[0] != "kinds"), "{}", source.name());
    }
}

#[test]
fn the_loops_name_no_kind() {
    let sources = sources("src");
    let loops = sources.iter().filter(|source| is_in(source, &["reconciler", "aggregator"]));
    assert_absent(loops, r"tailkeeper_api|\bKind::[A-Z]|::KIND|api_proxy");
}

/// Others refer to ProxyGroups, ProxyClasses, Tailnets and policies, so shared code may name those.
#[test]
fn shared_code_names_no_kind_that_others_do_not_refer_to() {
    let sources = sources("src");
    let exceptions = [
        // The rules look up Recorders and DNSConfigs.
        "policy::lookup",
        "cache::bodies::custom",
        // These list names that Tailscale chose: of its containers, its field managers and its releases' features.
        "cache::bodies::pod",
        "base::managers",
        "workload::image",
    ];
    let shared = sources.iter().filter(|source| !is_in(source, &["kinds", "cli"]));
    let shared = shared.filter(|source| !exceptions.contains(&source.name().as_str()));
    assert_absent(
        shared,
        r#"\b(Connector|PeerRelay|Recorder|DnsConfig)\b|"(connector|peerrelay|recorder|nameserver)""#,
    );
}

#[test]
fn the_engine_has_no_word_of_tailscale() {
    assert_absent(&sources("engine/src"), r"(?i)tailscale|tailnet|proxy_?(group|class)");
}
