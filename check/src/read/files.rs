//! Turns the command line's paths into a list of inputs.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::{ReadError, read_text};

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

pub(crate) struct Input {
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

    pub fn read(self) -> Result<String, ReadError> {
        match self.error {
            Some(error) => Err(error),
            None if is_stdin(&self.path) => match read_text(io::stdin())? {
                text if text.trim().is_empty() => {
                    Err(ReadError::new("it is empty; did the command before the pipe fail?"))
                }
                text => Ok(text),
            },
            None => read_text(File::open(&self.path).map_err(ReadError::new)?),
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Files are taken whatever their name; folders are searched in name order. No file is listed twice.
pub(crate) fn expand(paths: &[PathBuf]) -> Vec<Input> {
    let mut search = Search::default();
    for path in paths {
        if !search.visit(path) {
            search.fail(path, ReadError::new("the folder holds no .yaml, .yml or .json file"));
        }
    }
    search.inputs
}

#[derive(Default)]
struct Search {
    inputs: Vec<Input>,
    /// Resolved paths, which also end a loop of symbolic links.
    seen: HashSet<PathBuf>,
}

impl Search {
    /// Returns whether there was anything at `path` to read or to report.
    fn visit(&mut self, path: &Path) -> bool {
        if !self.seen.insert(path.canonicalize().unwrap_or_else(|_| path.into())) {
            return true;
        }
        if is_stdin(path) || !path.is_dir() {
            self.inputs.push(Input { path: path.into(), error: None });
            return true;
        }
        match entries(path) {
            Ok(entries) => entries.iter().filter(|entry| self.visit(entry)).count() > 0,
            Err(error) => {
                self.fail(path, ReadError::new(error));
                true
            }
        }
    }

    fn fail(&mut self, path: &Path, error: ReadError) {
        self.inputs.push(Input { path: path.into(), error: Some(error) });
    }
}

/// A folder's subfolders and manifests, less hidden ones such as `.git`.
fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let path = entry.path();
        let named_as_manifest = EXTENSIONS.iter().any(|e| path.extension().is_some_and(|x| x.eq_ignore_ascii_case(e)));
        // A broken link is worth reporting, but opening a pipe would hang.
        let wanted = path.is_dir() || (named_as_manifest && (path.is_file() || !path.exists()));
        if wanted && !entry.file_name().as_encoded_bytes().starts_with(b".") {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}
