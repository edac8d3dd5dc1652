//! What the operator's Deployment says beyond its settings: the parts that it runs, and where its credentials are.

use k8s_openapi::api::core::v1::{Container, KeyToPath, PodSpec, Volume};
use tailkeeper_api::annotations::MANAGED_LABEL;
use tailkeeper_tailscale::api::DEFAULT_JWT_FILE;

use crate::cli::deployment::OperatorDeployment;
use crate::cli::setting_values::flag_values;
use crate::doctor::operator::Operator;
use crate::kinds;

/// A Pod with one of these labels is the operator's, a proxy, a Recorder or the nameserver.
const OUR_LABELS: [(&str, &str); 4] = [
    ("app.kubernetes.io/name", "tailkeeper"),
    (MANAGED_LABEL, "true"),
    ("app.kubernetes.io/managed-by", "tailscale-operator"),
    ("app", "nameserver"),
];

/// The operator's container, as its Deployment has it.
pub struct Process<'a> {
    pub deployment: &'a OperatorDeployment,
    pod: &'a PodSpec,
    container: &'a Container,
    words: Vec<String>,
}

/// One value of a Secret in the operator's namespace.
#[derive(Debug, PartialEq)]
pub struct SecretKey {
    pub secret: String,
    pub key: String,
}

#[derive(Debug, PartialEq)]
pub enum CredentialSource {
    OAuth {
        client_id: SecretKey,
        client_secret: SecretKey,
    },
    Identity {
        client_id: String,
        audience: String,
    },
    /// Only the Pod can read them, as from a CSI volume.
    Elsewhere,
}

impl<'a> Process<'a> {
    pub fn of(deployment: &'a OperatorDeployment) -> Option<Self> {
        let pod = deployment.object.spec.as_ref()?.template.spec.as_ref()?;
        pod.containers.iter().find_map(|container| {
            let words = [container.command.clone(), container.args.clone()].map(Option::unwrap_or_default).concat();
            let is_operator = words.iter().any(|word| word == "run");
            if is_operator { Some(Self { deployment, pod, container, words }) } else { None }
        })
    }

    /// Whether it runs this one of `--components`.
    pub fn runs(&self, component: &str) -> bool {
        let lists = flag_values(&self.words, &["--components".into()]);
        lists.is_empty() || lists.iter().any(|list| list.split(',').any(|listed| listed == component))
    }

    pub fn operator(&self) -> Operator {
        let runs_webhook = self.runs("webhook");
        let address = flag_values(&self.words, &["--webhook-addr".into()]).pop().unwrap_or_default();
        Operator {
            namespace: self.deployment.namespace.clone(),
            name: self.deployment.name.clone(),
            kinds: kinds::ALL,
            pod_labels: &OUR_LABELS,
            ready_replicas: self.deployment.ready_replicas(),
            runs_controllers: self.deployment.runs_controllers,
            runs_webhook,
            has_own_ca: runs_webhook && self.value("--tls-cert-file", "TAILKEEPER_TLS_CERT_FILE").is_none(),
            webhook_port: address.rsplit_once(':').map_or("10250", |(_host, port)| port).to_owned(),
        }
    }

    pub fn credentials(&self) -> CredentialSource {
        let found = match self.value("--client-id", "CLIENT_ID") {
            Some(client_id) => self.audience().map(|audience| CredentialSource::Identity { client_id, audience }),
            None => self.oauth_source(),
        };
        found.unwrap_or(CredentialSource::Elsewhere)
    }

    fn oauth_source(&self) -> Option<CredentialSource> {
        Some(CredentialSource::OAuth {
            client_id: self.secret_at(&self.value("--client-id-file", "CLIENT_ID_FILE")?)?,
            client_secret: self.secret_at(&self.value("--client-secret-file", "CLIENT_SECRET_FILE")?)?,
        })
    }

    fn audience(&self) -> Option<String> {
        let file = self.value("--identity-token-file", "TAILKEEPER_IDENTITY_TOKEN_FILE");
        let (volume, path) = self.volume_at(file.as_deref().unwrap_or(DEFAULT_JWT_FILE))?;
        let sources = volume.projected.as_ref()?.sources.iter().flatten();
        let mut tokens = sources.filter_map(|source| source.service_account_token.as_ref());
        tokens.find(|token| token.path == path)?.audience.clone()
    }

    fn secret_at(&self, file: &str) -> Option<SecretKey> {
        let (volume, path) = self.volume_at(file)?;
        let source = volume.secret.as_ref()?;
        let key = match source.items.as_deref().unwrap_or_default() {
            [] => path.to_owned(),
            items => items.iter().find(|KeyToPath { path: listed, .. }| listed == path)?.key.clone(),
        };
        Some(SecretKey { secret: source.secret_name.clone()?, key })
    }

    /// The volume that has this file, and the file's path within it.
    fn volume_at<'f>(&self, file: &'f str) -> Option<(&Volume, &'f str)> {
        let (folder, name) = file.rsplit_once('/')?;
        let mut mounts = self.container.volume_mounts.iter().flatten();
        let mount = mounts.find(|mount| mount.mount_path.trim_end_matches('/') == folder)?;
        let volume = self.pod.volumes.iter().flatten().find(|volume| volume.name == mount.name)?;
        Some((volume, name))
    }

    fn value(&self, flag: &str, variable: &str) -> Option<String> {
        if let Some(value) = flag_values(&self.words, &[flag.into()]).pop() {
            return Some(value);
        }
        let entry = self.container.env.iter().flatten().rfind(|entry| entry.name == variable)?;
        entry.value.clone().filter(|value| !value.is_empty())
    }
}
