//! Secrets and ConfigMaps.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use serde::Deserialize;
use tailkeeper_engine::clock;
use tailkeeper_tailscale::proxy::certificate::Validity;
use tailkeeper_tailscale::proxy::ingress::{self, FORWARD_FILE, Forwards, SERVE_FILE, Sites};
use tailkeeper_tailscale::proxy::own_certificate::{OwnCertificate, Unusable};
use tailkeeper_tailscale::proxy::{Data, State, egress};

#[derive(Deserialize)]
#[serde(from = "WireSecret")]
pub struct Secret {
    pub data: Data,
    state: OnceLock<Box<State>>,
    egress: OnceLock<Box<egress::Status>>,
    certificate: OnceLock<Option<Box<Validity>>>,
    own_certificate: OnceLock<Box<Result<OwnCertificate, Unusable>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSecret {
    r#type: String,
    data: Data,
}

impl From<WireSecret> for Secret {
    fn from(wire: WireSecret) -> Self {
        // Helm keeps whole releases in Secrets.
        let data = if wire.r#type.starts_with("helm.sh/") { Data::default() } else { wire.data };
        Self {
            data,
            state: OnceLock::new(),
            egress: OnceLock::new(),
            certificate: OnceLock::new(),
            own_certificate: OnceLock::new(),
        }
    }
}

impl Secret {
    pub fn is_empty(&self) -> bool {
        self.data.keys().next().is_none()
    }

    /// The Secret read as a proxy's state.
    pub fn state(&self) -> &State {
        self.state.get_or_init(|| Box::new(State::read(&self.data)))
    }

    /// The certificate in a TLS Secret, if it can be read.
    pub fn certificate(&self) -> Option<Validity> {
        self.certificate.get_or_init(|| Validity::read(self.data.get("tls.crt")?).map(Box::new)).as_deref().copied()
    }

    /// The Secret read as a certificate that an administrator gives a group. It is verified once for each version.
    pub fn own_certificate(&self) -> &Result<OwnCertificate, Unusable> {
        self.own_certificate.get_or_init(|| Box::new(OwnCertificate::read(&self.data, clock::now())))
    }

    /// What an egress proxy has confirmed in this state Secret.
    pub fn egress(&self) -> &egress::Status {
        self.egress.get_or_init(|| Box::new(egress::Status::read(self.data.get(egress::KEY).unwrap_or_default())))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigMap {
    pub data: BTreeMap<String, String>,
    pub binary_data: Data,
    #[serde(skip)]
    egress: OnceLock<Option<egress::Config>>,
    #[serde(skip)]
    egress_size: OnceLock<egress::Size>,
    #[serde(skip)]
    ingress: OnceLock<Box<IngressFiles>>,
    #[serde(skip)]
    record: OnceLock<Option<Arc<dyn Any + Send + Sync>>>,
}

impl ConfigMap {
    /// The one record of ours that the ConfigMap holds. `parse` runs once for each version of it.
    pub fn record<T: Any + Send + Sync>(&self, parse: impl FnOnce() -> Option<T>) -> Option<Arc<T>> {
        let record = self.record.get_or_init(|| Some(Arc::new(parse()?)));
        record.clone()?.downcast().ok()
    }

    /// What an ingress group serves and forwards.
    pub fn ingress(&self) -> &IngressFiles {
        self.ingress.get_or_init(|| Box::new(IngressFiles::read(&self.binary_data)))
    }

    /// An egress group's entries, unless they are absent or cannot be read.
    pub fn egress(&self) -> Option<&egress::Config> {
        self.egress.get_or_init(|| egress::Config::read(self.binary_data.get(egress::KEY)?)).as_ref()
    }

    /// Measured once, since every Service that waits for an entry asks.
    pub fn egress_size(&self) -> egress::Size {
        *self.egress_size.get_or_init(|| self.egress().map(egress::Config::size).unwrap_or_default())
    }
}

/// The two files of an ingress group's ConfigMap.
pub struct IngressFiles {
    pub sites: Arc<Sites>,
    pub forwards: Arc<Forwards>,
    /// The files that must be written again. One that cannot be parsed counts as empty.
    pub corrupt: Vec<&'static str>,
}

impl IngressFiles {
    fn read(data: &Data) -> Self {
        let mut sites = ingress::read::<Sites>(data, SERVE_FILE);
        let forwards = ingress::read::<Forwards>(data, FORWARD_FILE);

        let mut corrupt = Vec::new();
        if sites.as_mut().is_none_or(Sites::drop_stray_domains) {
            corrupt.push(SERVE_FILE);
        }
        if forwards.is_none() {
            corrupt.push(FORWARD_FILE);
        }
        Self { sites: sites.unwrap_or_default().into(), forwards: forwards.unwrap_or_default().into(), corrupt }
    }
}
