//! The tailkeeper operator. The command line is its interface; this library exists for the binary and its tests.
//!
//! Each module may import only those below it in `src/tests/layers.rs`. docs/contributing/architecture.md is the map.

mod aggregator;
pub mod cli;
mod kinds;
mod model;
mod reconciler;
mod service;
#[cfg(test)]
mod tests;
