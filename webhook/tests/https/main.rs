//! The webhook over real TLS on loopback.

mod limits;
mod reviews;
mod shutdown;
mod support;
