//! The rules, through their public interface.

mod cases;
mod defaults;
mod gateway;
mod manual;
mod messages;
mod properties;
mod self_hosted;
mod support;
mod tenancy;
mod updates;
