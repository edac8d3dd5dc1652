//! Finds the lines that findings are about. A parsed file is many times its size, so only its text is kept meanwhile.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use tailkeeper_api::annotations::PREFIX;
use tailkeeper_rules::{Finding, RuleId, Segment};

use crate::manifest::manifests;
use crate::read::{self, Node};
use crate::report::Place;

const MAX_EXCERPT_BYTES: usize = 160;

pub(crate) struct Source {
    pub name: Arc<str>,
    text: String,
}

impl Source {
    pub fn new(name: &Arc<str>, text: String) -> Self {
        Self { name: name.clone(), text }
    }

    pub fn lines(&self) -> Vec<&str> {
        self.text.lines().collect()
    }

    /// Reads the file again, and hands over each manifest with its number.
    pub fn for_each_manifest(&self, mut each: impl FnMut(usize, &Node)) {
        let mut numbers = 0..;
        // Any error has been told already.
        let _ = read::parse(&self.text, |document| {
            manifests(&document)
                .into_iter()
                .zip(&mut numbers)
                .for_each(|(manifest, number)| each(number, manifest.node));
        });
    }

    pub fn place(&self, lines: &[&str], object: &Node, finding: &Finding) -> Place {
        let at = object.locate(&finding.field);
        // A variable, a URL or another controller's setting may hold a credential, and a long line other objects.
        static SECRET: LazyLock<Regex> =
            LazyLock::new(|| Regex::new("(?i)[th]skey-|secret|password|token|accesskey").expect("a fixed pattern"));
        let is_private = |segment: &Segment| match segment {
            Segment::Field(name) => ["env", "loginUrl", "endpoint", "credentials"].contains(&&**name),
            Segment::Key(key) => key.contains('/') && !key.starts_with(PREFIX),
            Segment::Index(_) => false,
        };
        let excerpt = (lines.get(at.line().wrapping_sub(1)))
            .filter(|line| line.len() < MAX_EXCERPT_BYTES && !SECRET.is_match(line))
            .filter(|_| !finding.field.segments().iter().any(is_private))
            // A key that the chart does not know may hold anything.
            .filter(|_| finding.rule != RuleId::ChartValueIgnored)
            .map(|line| line.trim_end().to_owned());
        Place { file: self.name.clone(), at, excerpt }
    }
}
