//! What an Ingress, a Gateway or an exposed Service can ask for besides its paths.

mod app_capabilities;
mod own_domains;
mod userspace;
