//! The annotation by which an Ingress or HTTPRoute asks for the caller's app capabilities.

use tailkeeper_api::annotations::ACCEPT_APP_CAPS;
use tailkeeper_api::{AppCapabilitiesError, Metadata};

use crate::{FieldPath, Finding, RuleId, finding::quote};

/// What is wrong with the annotation's value, if anything.
pub(crate) fn fault(metadata: &Metadata) -> Option<Finding> {
    let finding = |problem| Finding::new(RuleId::AppCapsInvalid, FieldPath::annotation(ACCEPT_APP_CAPS), problem);
    Some(match metadata.app_capabilities().err()? {
        AppCapabilitiesError::Malformed(item) => finding(format!("{} is not an app capability", quote(&item))),
        AppCapabilitiesError::TooLong { max_bytes } => {
            finding(format!("has more than {max_bytes} bytes")).with_fix("remove some capabilities")
        }
    })
}
