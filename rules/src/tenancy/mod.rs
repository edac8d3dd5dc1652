//! What TenantPolicies allow a namespace's Ingresses, Services, Gateways and routes.

mod grants;
mod limits;
mod usage;

pub(crate) use grants::{Aspect, NAMESPACE, range};
pub use grants::{Grants, Violation};
pub(crate) use limits::Ledger;
pub use limits::{Count, Limited, Tally, Tenant};
pub use usage::Usage;
