//! Has a group's Pods trust the private CAs of its own certificates. A proxy serves no certificate that it cannot verify.

use k8s_openapi::api::core::v1::{DownwardAPIVolumeFile, DownwardAPIVolumeSource, ObjectFieldSelector, Volume};

use crate::group::certificates::AUTHORITIES;
use crate::workload::Workload;
use crate::workload::pod::{self, var};

const FOLDER: &str = "/etc/authorities";
const FOLDERS_VARIABLE: &str = "SSL_CERT_DIR";
const SYSTEM_FOLDER: &str = "/etc/ssl/certs";

/// The PEM stands in the template itself. So a new CA is a rollout, and each Pod tells which CAs it has read.
pub fn add(workload: &mut Workload, pem: &str) {
    if pem.is_empty() {
        return;
    }
    workload.annotate_pods(AUTHORITIES, pem);

    let field = ObjectFieldSelector { field_path: format!("metadata.annotations['{AUTHORITIES}']"), api_version: None };
    let file = DownwardAPIVolumeFile { path: "ca.crt".into(), field_ref: Some(field), ..Default::default() };
    let source = DownwardAPIVolumeSource { items: Some(vec![file]), default_mode: None };
    let volume = Volume { name: "authorities".into(), downward_api: Some(source), ..Default::default() };
    let (volume, mount) = pod::mounted(volume, FOLDER);
    workload.pod().volumes.get_or_insert_default().push(volume);

    let Some(main) = workload.main() else { return };
    main.volume_mounts.get_or_insert_default().push(mount);
    let env = main.env.get_or_insert_default();
    // A ProxyClass may have named folders of its own.
    let of_class = env.extract_if(.., |variable| variable.name == FOLDERS_VARIABLE).last();
    let folders = of_class.and_then(|variable| variable.value).unwrap_or_else(|| SYSTEM_FOLDER.into());
    env.push(var(FOLDERS_VARIABLE, format!("{folders}:{FOLDER}")));
}
