//! The files that a kustomization applies as patches. They look like manifests, and are only parts of some.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Node, decode, parse, read_bytes};

pub(super) fn patches(folder: &Path) -> Vec<PathBuf> {
    let mut patches = Vec::new();
    let collect = |kustomization: Node| {
        let lists =
            ["patches", "patchesStrategicMerge"].into_iter().filter_map(|list| kustomization.get(list)?.items());
        let paths = lists.flatten().filter_map(|patch| patch.get("path").unwrap_or(patch).as_str());
        patches.extend(paths.map(|path| folder.join(path)));
    };
    // If it cannot be read, that is told when its turn comes.
    let mut files = ["kustomization.yaml", "kustomization.yml", "Kustomization"].iter().map(|name| folder.join(name));
    let bytes = files.find(|file| file.is_file()).and_then(|file| read_bytes(File::open(file).ok()?).ok());
    bytes.and_then(|bytes| parse(&decode(&bytes).ok()?, collect).ok());
    patches
}
