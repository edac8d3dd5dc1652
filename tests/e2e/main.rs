//! End-to-end tests of the built binary against a real API server. docs/contributing/sandbox.md explains how to write one.

pub mod harness;
pub mod populated_cluster;
pub mod upgrade;

mod admission;
mod certificates;
mod chart;
mod check;
mod confinement;
mod demo;
mod doctor;
mod egress;
mod faults;
mod gateway;
mod ha_ingress;
mod identity;
mod installed;
mod kinds;
mod leadership;
mod manual;
mod migration;
mod monitoring;
mod observability;
mod packaging;
mod plan;
mod proxy_group;
mod reachability;
mod release;
mod simulation;
mod standalone;
mod startup;
mod status;
mod takeover;
mod tenancy;
mod values;
