//! Keeps records that we cannot have written out of the cache, so that no pass pays for their size.

use tailkeeper_engine::Object;

use crate::records::{DeviceRecord, devices};

const OUR_PREFIX: &str = "tailkeeper.dev/";
/// A real record of names gets so large only with hundreds still to release. It is then rebuilt from their registrations.
const MAX_ANNOTATION_BYTES: usize = 16 * 1024;
/// A Service or Ingress has one replica.
const MAX_DEVICES: usize = 8;

/// Drops each oversized annotation of ours from an object that a tenant can write. It then counts as absent.
pub fn drop_annotations(object: &mut Object) {
    object.meta.annotations.remove_if(|key, value| key.starts_with(OUR_PREFIX) && value.len() > MAX_ANNOTATION_BYTES);
    if DeviceRecord::unverified(object).is_some_and(|record| record.devices.len() > MAX_DEVICES) {
        object.meta.annotations.remove_if(|key, _| key == devices::ANNOTATION);
    }
}
