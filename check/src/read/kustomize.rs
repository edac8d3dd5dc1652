//! The files that a kustomization applies as patches. They look like manifests, and are only parts of some.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Node, decode, parse, read_bytes};

pub(super) fn patches(file: &Path) -> Vec<PathBuf> {
    let mut patches = Vec::new();
    let collect = |kustomization: Node| {
        let lists =
            ["patches", "patchesStrategicMerge"].into_iter().filter_map(|list| kustomization.get(list)?.items());
        let paths = lists.flatten().filter_map(|patch| patch.get("path").unwrap_or(patch).as_str());
        patches.extend(paths.map(|path| file.with_file_name(path)));
    };
    // If it cannot be read, that is told when its turn comes.
    let is_kustomization = file.file_stem().is_some_and(|stem| stem == "kustomization");
    let bytes = is_kustomization.then(|| read_bytes(File::open(file).ok()?).ok()).flatten();
    bytes.and_then(|bytes| parse(&decode(&bytes).ok()?, collect).ok());
    patches
}
