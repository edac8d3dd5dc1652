//! The rules, through their public interface.

mod advice;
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
mod variables;
