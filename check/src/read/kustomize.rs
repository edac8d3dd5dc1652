//! The files that a kustomization names.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Node, decode, parse, read_bytes};

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Default)]
pub(super) struct Kustomization {
    pub resources: Vec<PathBuf>,
    /// They look like manifests, and are only parts of some.
    pub patches: Vec<PathBuf>,
}

impl Kustomization {
    /// If it cannot be read, that is told when its turn comes.
    pub fn of(folder: &Path) -> Option<Self> {
        let file = NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())?;
        let text = decode(&read_bytes(File::open(file).ok()?).ok()?).ok()?;
        let mut found = Self::default();
        let collect = |node: Node| {
            found.resources.extend(paths(&node, &["resources", "bases"], folder));
            found.patches.extend(paths(&node, &["patches", "patchesStrategicMerge", "patchesJson6902"], folder));
        };
        parse(&text, collect).ok()?;
        Some(found)
    }
}

fn paths(kustomization: &Node, lists: &[&str], folder: &Path) -> Vec<PathBuf> {
    let entries = lists.iter().filter_map(|list| kustomization.get(list)?.items()).flatten();
    entries.filter_map(|entry| entry.get("path").unwrap_or(entry).as_str()).map(|path| folder.join(path)).collect()
}
