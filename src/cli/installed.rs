//! Finds the operator that is installed in the cluster, and the settings that it runs with.

use std::sync::Arc;

use k8s_openapi::List;
use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use tailkeeper_api::installation::{self, STORE};
use tailkeeper_engine::{ApiError, Kind, Name};

use super::connection::{Connection, ConnectionArgs};
use super::deployment::OperatorDeployment;
use super::leader::{self, Leader};
use super::setting_values::{NAMESPACE, OWN_NAMESPACE, SettingValues};
use super::settings::parse_namespace;
use crate::base::{Mode, Settings, printable};
use crate::cache::Cache;
use crate::{ingest, kinds};

const WEBHOOK_PATH: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/tailkeeper";
const BINDING_PATH: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/tailkeeper";

// The flags of a command that looks at an installation. Every setting is accepted, and only `-n` is shown in the help;
// `setting_values::show_settings` shows more. As a doc comment, this would become the command's description.
#[derive(clap::Args)]
pub struct InstalledArgs {
    #[command(flatten)]
    pub connection: ConnectionArgs,
    #[command(flatten)]
    pub given: SettingValues,
}

/// A cluster, and what is known of the operator there.
pub struct Installed {
    pub connection: Connection,
    /// What the user gave, else what the Deployment has, else the defaults.
    pub settings: Settings,
    /// `Ok(None)` if there is none, and an error if we cannot tell, as when the user may not list Deployments.
    pub deployment: Result<Option<OperatorDeployment>, ApiError>,
}

impl InstalledArgs {
    /// Fails only if no cluster is configured. One that cannot be read shows in [`Installed::deployment`].
    pub async fn connect(&self, mode: Mode) -> anyhow::Result<Installed> {
        let connection = self.connection.connect().await?;
        let mut values = self.given.clone();
        let deployment = find_deployment(&connection, &mut values).await;
        if let Ok(Some(deployment)) = &deployment {
            values = self.given.laid_over(deployment.values.clone());
            warn_of_unknown_values(deployment, &self.given);
        }
        let mut settings = values.parse()?.into_settings(mode);
        settings.is_command = true;
        Ok(Installed { connection, settings, deployment })
    }
}

impl Installed {
    /// The operator's Deployment, if there is one and it can be read.
    pub fn found(&self) -> Option<&OperatorDeployment> {
        self.deployment.as_ref().ok()?.as_ref()
    }

    /// Brings `deployment` up to date. The settings stay as they are.
    pub async fn read_deployment_again(&mut self) {
        let mut values = SettingValues::default();
        values.set_if_absent(NAMESPACE, &self.settings.namespace);
        self.deployment = find_deployment(&self.connection, &mut values).await;
    }

    /// An empty cache, for [`Connection::load`].
    pub fn new_cache(&self) -> Arc<Cache> {
        ingest::new_cache(self.settings.clone(), kinds::ALL)
    }

    /// Who reconciles now. In the webhook-only profile that is nobody.
    pub async fn leader(&self) -> Leader {
        let has_ready_replicas = self.found().is_some_and(|found| found.runs_controllers && found.ready_replicas() > 0);
        leader::find(&self.connection, &self.settings, has_ready_replicas).await
    }
}

/// Finds the Deployment, and adds the operator's own namespace to `values` if that is on record.
///
/// Any tenant could make such a Deployment, and have credentials sent to its login server. So it counts only in the
/// namespace that the operator's cluster-wide objects name, if the user may read those.
async fn find_deployment(
    connection: &Connection,
    values: &mut SettingValues,
) -> Result<Option<OperatorDeployment>, ApiError> {
    let named = values.get(NAMESPACE).map(str::to_owned);
    let Ok(assumed) = values.parse().map(|args| args.into_settings(Mode::ReadOnly)) else { return Ok(None) };

    let mut namespace = assumed.own_namespace.clone();
    if !assumed.has_own_namespace()
        && let Some(recorded) = recorded_own_namespace(connection, &assumed.namespace).await?
    {
        values.set_if_absent(OWN_NAMESPACE, &recorded);
        namespace = recorded;
    }
    let is_vouched_for = match installed_namespace(connection).await {
        Ok(Some(installed)) => {
            namespace = installed;
            true
        }
        Ok(None) => return Ok(None),
        Err(error) if error.is_forbidden() => false,
        Err(error) => return Err(error),
    };

    let list = connection.get::<List<Deployment>>(&format!("/apis/apps/v1/namespaces/{namespace}/deployments")).await?;
    for found in list.unwrap_or_default().items.into_iter().filter_map(OperatorDeployment::read) {
        let is_asked_for = named.is_none() || found.values.get(NAMESPACE) == named.as_deref();
        // Otherwise it could have the user read another namespace's credentials for it.
        let keeps_to_itself = found.values.get(OWN_NAMESPACE).or(found.values.get(NAMESPACE)) == Some(&namespace);
        if is_asked_for && (is_vouched_for || keeps_to_itself) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

/// The operator's own namespace, as it has recorded it in the proxies' namespace.
async fn recorded_own_namespace(connection: &Connection, namespace: &str) -> Result<Option<String>, ApiError> {
    let path = Kind::CONFIG_MAP.path(&Name::new(namespace, STORE));
    let Some(store) = unless_forbidden(connection.get::<ConfigMap>(&path).await)? else { return Ok(None) };
    let recorded = store.data.unwrap_or_default().remove(installation::OWN_NAMESPACE);
    Ok(recorded.and_then(|namespace| parse_namespace(&namespace).ok()))
}

/// The namespace that the API server sends admission requests to, or else that of the account with the operator's rights.
async fn installed_namespace(connection: &Connection) -> Result<Option<String>, ApiError> {
    let configuration = connection.get::<ValidatingWebhookConfiguration>(WEBHOOK_PATH).await?;
    let webhooks = configuration.and_then(|configuration| configuration.webhooks).unwrap_or_default();
    if let Some(service) = webhooks.into_iter().find_map(|webhook| webhook.client_config.service) {
        return Ok(parse_namespace(&service.namespace).ok());
    }

    let binding = connection.get::<ClusterRoleBinding>(BINDING_PATH).await?;
    let subjects = binding.and_then(|binding| binding.subjects).unwrap_or_default();
    Ok(subjects.into_iter().find_map(|subject| parse_namespace(&subject.namespace?).ok()))
}

fn unless_forbidden<T>(reply: Result<Option<T>, ApiError>) -> Result<Option<T>, ApiError> {
    match reply {
        Err(error) if error.is_forbidden() => Ok(None),
        other => other,
    }
}

fn warn_of_unknown_values(deployment: &OperatorDeployment, given: &SettingValues) {
    let OperatorDeployment { namespace, name, unknown_values, .. } = deployment;
    for variable in unknown_values.iter().filter(|variable| given.get(variable).is_none()) {
        let warning = format!("cannot take {variable} from Deployment {namespace}/{name}; set the same here");
        eprintln!("warning: {}", printable(&warning));
    }
}
