//! docs/migrating.md, with real helm and kubectl. No operator runs here.

mod guard;
pub mod guide;
mod installers;

use crate::harness::{Run, World, run};

const CRD: &str = "CustomResourceDefinition";

fn follow(w: &World, reader: &guide::Reader, heading: &str) -> Run {
    run(&mut reader.follow(w.command("/bin/sh"), heading))
}

#[track_caller]
fn assert_refused(run: &Run, words: &str) {
    assert!(run.code == Some(1) && run.stderr.contains(words), "expected a refusal with {words:?}: {run:#?}");
}
