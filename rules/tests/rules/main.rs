//! The rules, through their public interface.

mod cases;
mod defaults;
mod manual;
mod messages;
mod properties;
mod support;
mod updates;
