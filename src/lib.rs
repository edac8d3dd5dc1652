//! The tailkeeper operator. The command line is its interface; this library exists for the binary and its tests.
//!
//! Each module may import only those below it in `src/tests/layers.rs`. docs/contributing/architecture.md is the map.

mod aggregator;
mod apply;
mod base;
mod cache;
pub mod cli;
mod controller;
mod converge;
mod doctor;
mod group;
mod ingest;
mod installation;
mod kinds;
mod metrics;
mod policy;
mod poll;
mod reconciler;
mod records;
mod replica;
mod service;
mod standalone;
mod status;
mod tailnet;
mod tailscale_service;
#[cfg(test)]
mod tests;
mod wave;
mod workload;
