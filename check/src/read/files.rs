//! Turns the command line's paths into a list of inputs.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::kustomize::Kustomization;
use super::{ReadError, read_bytes};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Git's and Flux's.
const IGNORE_FILES: [&str; 2] = [".gitignore", ".sourceignore"];

/// How a path came to be among the inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Named,
    Found,
    /// It was found beside a kustomization, and none lists it.
    Unlisted,
    /// It was found among a chart's templates.
    Template,
    /// It was found, and a kustomization lays it over a manifest.
    Patch,
    /// A file, or a folder with all that is in it.
    Ignored,
}

pub(crate) struct Input {
    pub origin: Origin,
    path: PathBuf,
    /// Set if listing the folder already failed.
    error: Option<ReadError>,
}

impl Input {
    pub fn name(&self) -> String {
        if is_stdin(&self.path) {
            return "<stdin>".into();
        }
        self.path.strip_prefix(".").ok().filter(|rest| rest != &"").unwrap_or(&self.path).display().to_string()
    }

    pub fn read(&self) -> Result<Vec<u8>, ReadError> {
        match &self.error {
            Some(error) => Err(error.clone()),
            None if is_stdin(&self.path) => match read_bytes(io::stdin())? {
                bytes if bytes.trim_ascii().is_empty() => {
                    Err(ReadError::new("it is empty; did the command before the pipe fail?"))
                }
                bytes => Ok(bytes),
            },
            None => read_bytes(File::open(&self.path).map_err(ReadError::new)?),
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// A pattern of `--exclude`. A path from the current folder, as a shell completes it, is one too.
pub(crate) fn exclusion(pattern: &str) -> Result<String, ignore::Error> {
    let starts = [".".into(), resolved(Path::new("."))];
    let within = starts.iter().find_map(|start| Path::new(pattern).strip_prefix(start).ok());
    let pattern = within.map_or(pattern.into(), |path| format!("/{}", path.display()));
    GitignoreBuilder::new("").add_line(None, &pattern)?.build().map(|_| pattern)
}

/// Files are taken whatever their name; folders are searched in name order. No file is listed twice.
pub(crate) fn expand(paths: &[PathBuf], excluded: &[String]) -> Vec<Input> {
    let named = paths.iter().map(|path| resolved(path)).collect();
    let mut search = Search { named, ..Search::default() };
    for path in paths {
        // A pattern holds from where the command runs, and from the folder that is searched.
        let roots = [Path::new("."), path];
        search.excluded = roots.map(|root| matcher(root, excluded)).into();
        search.ignored = inherited_ignores(path);
        if !search.visit(path, Origin::Named) {
            search.fail(path, ReadError::new("the folder holds no .yaml, .yml or .json file"));
        }
    }
    for input in search.inputs.iter_mut().filter(|input| input.origin == Origin::Found) {
        let place = resolved(&input.path);
        let has_kustomization = input.path.parent().is_some_and(|folder| search.kustomized.contains(folder));
        if search.patches.contains(&place) {
            input.origin = Origin::Patch;
        } else if has_kustomization && !search.resources.contains(&place) {
            input.origin = Origin::Unlisted;
        }
    }
    search.inputs
}

#[derive(Default)]
struct Search {
    inputs: Vec<Input>,
    /// Resolved paths, which also end a loop of symbolic links.
    seen: HashSet<PathBuf>,
    named: HashSet<PathBuf>,
    patches: HashSet<PathBuf>,
    resources: HashSet<PathBuf>,
    /// The folders that have a kustomization.
    kustomized: HashSet<PathBuf>,
    excluded: Vec<Gitignore>,
    /// Those of the folders that lead here, the outermost first.
    ignored: Vec<Gitignore>,
}

impl Search {
    /// Returns whether there was anything at `path` to read or to report.
    fn visit(&mut self, path: &Path, origin: Origin) -> bool {
        let (place, is_folder) = (resolved(path), !is_stdin(path) && path.is_dir());
        let origin = if self.named.contains(&place) { Origin::Named } else { origin };
        let origin = if origin != Origin::Named && self.is_ignored(path, is_folder) { Origin::Ignored } else { origin };
        if origin != Origin::Ignored && !self.seen.insert(place) {
            return true;
        }
        if !is_folder || origin == Origin::Ignored {
            self.inputs.push(Input { origin, path: path.into(), error: None });
            return true;
        }
        let is_templates = path.ends_with("templates") && path.with_file_name("Chart.yaml").exists();
        let within = if is_templates || origin == Origin::Template { Origin::Template } else { Origin::Found };
        if let Some(kustomization) = Kustomization::of(path) {
            self.patches.extend(kustomization.patches.iter().map(|patch| resolved(patch)));
            self.resources.extend(kustomization.resources.iter().map(|resource| resolved(resource)));
            self.kustomized.insert(path.into());
        }
        self.ignored.push(ignores_in(path));
        let has_any = match entries(path) {
            Ok(entries) => entries.iter().filter(|entry| self.visit(entry, within)).count() > 0,
            Err(error) => {
                self.fail(path, ReadError::new(error));
                true
            }
        };
        self.ignored.pop();
        has_any
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let place =
            path.parent().zip(path.file_name()).map_or(path.into(), |(folder, name)| resolved(folder).join(name));
        let verdict =
            |it: &Gitignore| Some(it.matched(&place, is_folder)).filter(|it| !it.is_none()).map(|it| it.is_ignore());
        self.excluded.iter().chain(self.ignored.iter().rev()).find_map(verdict) == Some(true)
    }

    fn fail(&mut self, path: &Path, error: ReadError) {
        self.inputs.push(Input { origin: Origin::Named, path: path.into(), error: Some(error) });
    }
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn matcher(root: &Path, patterns: &[String]) -> Gitignore {
    let mut builder = GitignoreBuilder::new(resolved(root));
    patterns.iter().for_each(|pattern| _ = builder.add_line(None, pattern));
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// Git too skips a pattern that it cannot read.
fn ignores_in(folder: &Path) -> Gitignore {
    let files = IGNORE_FILES.iter().map(|name| folder.join(name)).filter(|file| file.is_file());
    let text = Vec::from_iter(files.filter_map(|file| std::fs::read_to_string(file).ok()));
    matcher(folder, &Vec::from_iter(text.iter().flat_map(|text| text.lines()).map(String::from)))
}

/// Those of the folders above, up to the root of the repository. There are none outside one.
fn inherited_ignores(path: &Path) -> Vec<Gitignore> {
    let place = resolved(path);
    let depth = place.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut ignores = Vec::from_iter(place.ancestors().skip(1).take(depth).map(ignores_in));
    ignores.reverse();
    ignores
}

/// A folder's subfolders and manifests, less hidden ones such as `.git`.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let named_as_manifest = EXTENSIONS.iter().any(|e| path.extension().is_some_and(|x| x.eq_ignore_ascii_case(e)));
        // Opening a pipe would hang.
        let wanted = path.is_dir() || (named_as_manifest && path.is_file());
        if wanted && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
