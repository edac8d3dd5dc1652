//! ReferenceGrant and BackendTLSPolicy. We only read them, to resolve the backends of routes.

use std::collections::BTreeSet;

use tailkeeper_api::gateway::{BackendTlsPolicy, ReferenceGrant};
use tailkeeper_engine::{Name, Object};

use crate::base::Settings;
use crate::cache::{Body, Crd, Descriptor, Index, Listing, Ownership, StatusOwner};

pub const REFERENCE_GRANT: Descriptor = read_only::<ReferenceGrant>(index_grant);
pub const BACKEND_TLS_POLICY: Descriptor = read_only::<BackendTlsPolicy>(index_tls_policy);

const fn read_only<T: Body>(index: fn(&mut Object, &Settings)) -> Descriptor {
    Descriptor {
        kind: T::KIND,
        crd: Crd::Optional,
        decode: T::decode,
        resource: |_| None,
        ownership: Ownership { may_be_ours: |_, _| false, is_ours: |_, _| false },
        parent_of: |_, _| None,
        index,
        finalizers: &[],
        status: StatusOwner::Others,
        listing: Listing::Never,
        devices: None,
        exposer: None,
    }
}

/// Indexes a ReferenceGrant under its namespace.
fn index_grant(object: &mut Object, _: &Settings) {
    if object.kind == ReferenceGrant::KIND {
        let namespace = object.meta.namespace.to_string();
        object.add_to([Index::Grants(namespace)]);
    }
}

/// Indexes a BackendTLSPolicy under each Service that it targets.
fn index_tls_policy(object: &mut Object, _: &Settings) {
    let Some(policy) = object.body::<BackendTlsPolicy>() else { return };
    let services: BTreeSet<Name> = policy.services().map(|name| Name::new(&object.meta.namespace, name)).collect();
    object.add_to(services.into_iter().map(Index::TlsPolicies));
}
