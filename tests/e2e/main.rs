//! End-to-end tests of the built binary against a real API server. docs/sandbox.md explains how to write one.

pub mod harness;

mod check;
mod proxy_group;
mod simulation;
