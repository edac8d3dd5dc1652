//! The tailkeeper operator. The command line is its interface; this library exists for the binary and its tests.

mod aggregator;
mod cache;
pub mod cli;
mod cluster;
#[cfg(test)]
mod fuzz;
mod holdings;
mod labels;
mod lease;
mod ledger;
mod metrics;
mod official;
mod problem;
mod proxy;
mod reconciler;
mod seal;
mod service;
mod settings;
mod tailnet;
mod tailnets;
mod work;
mod writer;
