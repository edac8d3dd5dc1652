//! Reads what is live. Nothing is written, and only the Secrets that a spec names are fetched.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret, Service, ServiceAccount};
use k8s_openapi::api::networking::v1::Ingress;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use serde_json::json;
use tailkeeper_api::installation::{OWN_NAMESPACE, STORE};
use tailkeeper_rules::{Kind, Lookup, Resource};

use crate::judge::Judge;
use crate::listed::{Listed, Page};
use crate::read::ReadError;
use crate::report::Unreadable;
use crate::schema::Schemas;

const REQUEST_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct ClusterArgs {
    /// Audit the objects in the cluster; with PATH, judge the files as changes to that cluster
    #[arg(long)]
    cluster: bool,
    /// Kubeconfig to use in place of KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE", requires = "cluster")]
    pub kubeconfig: Option<PathBuf>,
    /// Context to use in place of the kubeconfig's current one
    #[arg(long, value_name = "NAME", requires = "cluster")]
    pub context: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    // The parser's message would quote the file, tokens included.
    #[error("the kubeconfig is not valid; `kubectl config view` shows where")]
    Unparsable,
    #[error("{0}; name a cluster with --kubeconfig, KUBECONFIG or --context")]
    Config(String),
    #[error("cannot {action}: {cause}")]
    Request { action: String, code: Option<u16>, cause: String },
}

impl Failure {
    fn has_code(&self, wanted: u16) -> bool {
        matches!(self, Self::Request { code: Some(code), .. } if *code == wanted)
    }
}

impl ClusterArgs {
    pub fn is_wanted(&self) -> bool {
        self.cluster
    }

    async fn connect(&self) -> Result<Client, Failure> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let config = match self.kubeconfig.as_ref().map(Kubeconfig::read_from) {
            Some(Ok(kubeconfig)) => Config::from_custom_kubeconfig(kubeconfig, &options).await,
            Some(Err(error)) => Err(error),
            None => Config::from_kubeconfig(&options).await,
        };
        let names_no_cluster =
            self.kubeconfig.is_none() && self.context.is_none() && std::env::var_os("KUBECONFIG").is_none();
        let config = config.or_else(|error| match error {
            kube::config::KubeconfigError::Parse(_) => Err(Failure::Unparsable),
            error => {
                names_no_cluster.then(Config::incluster).and_then(Result::ok).ok_or(Failure::Config(error.to_string()))
            }
        })?;
        Client::try_from(config).map_err(|error| Failure::Config(error.to_string()))
    }
}

/// Adds the cluster's objects to the judge's world, and with `audit` to what it judges.
pub(crate) async fn load(args: &ClusterArgs, judge: &mut Judge, audit: bool) {
    if let Err(failure) = read(args, judge, audit).await {
        // In half a world, every reference would look broken.
        judge.dismiss_all();
        judge.report.unreadable.push(Unreadable { file: None, error: ReadError::new(failure) });
    }
}

async fn read(args: &ClusterArgs, judge: &mut Judge, audit: bool) -> Result<(), Failure> {
    let client = args.connect().await?;
    let namespaces = Api::all_with(client.clone(), &ApiResource::erase::<Namespace>(&()));
    let add = |namespace: Listed| judge.world.insert_context(&namespace.metadata_only("Namespace"));
    match list(&namespaces, "namespaces", add).await {
        Err(failure) if failure.has_code(403) => {
            judge.report.notes.push(format!("TenantPolicies that select by label were skipped: {failure}"))
        }
        result => result?,
    }
    for resource in judged_resources() {
        let Some(kind) = Kind::find(&resource.group, &resource.kind) else { continue };
        let api = Api::all_with(client.clone(), &resource);
        match list(&api, &resource.plural, |object| judge.add_live(kind, &object, audit)).await {
            Err(failure) if failure.has_code(404) => judge.report.notes.push(format!("the cluster has no {kind} CRD")),
            Err(failure) if failure.has_code(403) && kind == Kind::TenantPolicy => {
                judge.report.notes.push(format!("TenantPolicies were skipped: {failure}"))
            }
            result => result?,
        }
    }
    read_gateway_api(&client, judge, audit).await?;
    match request("discover monitoring.coreos.com", client.list_api_group_resources("monitoring.coreos.com/v1")).await {
        Ok(group) => group.resources.iter().for_each(|served| {
            let name = format!("{}.monitoring.coreos.com", served.name);
            judge.world.insert_context(&json!({"kind": "CustomResourceDefinition", "metadata": {"name": name}}));
        }),
        Err(failure) if failure.has_code(404) => {}
        Err(failure) => return Err(failure),
    }
    match read_secrets_and_accounts(&client, judge).await {
        Err(failure) if failure.has_code(403) => {
            judge.world.hide_secrets_and_accounts();
            judge.report.notes.push(format!("rules on Secrets and ServiceAccounts were skipped: {failure}"));
            Ok(())
        }
        result => result,
    }
}

/// Most clusters have none or only some of it.
async fn read_gateway_api(client: &Client, judge: &mut Judge, audit: bool) -> Result<(), Failure> {
    for (kind, _) in Schemas::shared().kinds() {
        for (group, version) in kind.gateway_versions().iter().filter_map(|it| it.split_once('/')) {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind.as_str()));
            let api = Api::all_with(client.clone(), &resource);
            match list(&api, &resource.plural, |object| judge.add_live(kind, &object, audit)).await {
                Err(failure) if failure.has_code(404) => continue,
                Err(failure) if failure.has_code(403) => {
                    judge.report.notes.push(format!("the Gateway API was skipped: {failure}"));
                    return Ok(());
                }
                result => result?,
            }
            break;
        }
    }
    Ok(())
}

fn judged_resources() -> impl Iterator<Item = ApiResource> {
    let custom = tailkeeper_api::crds().into_iter().chain(tailkeeper_api::own_crds()).map(|crd| {
        let gvk = GroupVersionKind::gvk(&crd.spec.group, &crd.spec.versions[0].name, &crd.spec.names.kind);
        ApiResource::from_gvk_with_plural(&gvk, &crd.spec.names.plural)
    });
    custom.chain([ApiResource::erase::<Ingress>(&()), ApiResource::erase::<Service>(&())])
}

async fn read_secrets_and_accounts(client: &Client, judge: &mut Judge) -> Result<(), Failure> {
    let namespace = judge.settings().namespace.clone();
    if judge.world.own_namespace().is_none() {
        let maps: Api<ConfigMap> = Api::namespaced(client.clone(), &namespace);
        let store = request(&format!("get ConfigMap {namespace}/{STORE}"), maps.get_opt(STORE)).await.ok().flatten();
        store.and_then(|it| it.data?.remove(OWN_NAMESPACE)).inspect(|own| judge.world.set_own_namespace(own));
    }
    let own = judge.world.own_namespace().unwrap_or(&namespace).to_owned();
    let names = judge.resources().filter_map(|resource| match resource {
        Resource::Tailnet(tailnet) => Some((&own, tailnet.spec.credentials.secret_name.clone())),
        Resource::Recorder(recorder) => Some((&namespace, recorder.s3_secret_name()?.to_owned())),
        _ => None,
    });
    // A name goes into the URL, so one that no Secret can have is not asked for.
    let is_name = |name: &str| {
        name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c))
    };
    for (namespace, name) in BTreeSet::from_iter(names.filter(|(namespace, name)| is_name(namespace) && is_name(name)))
    {
        let secrets: Api<Secret> = Api::namespaced(client.clone(), namespace);
        let secret = request(&format!("get Secret {namespace}/{name}"), secrets.get_opt(&name)).await?;
        judge.world.insert_context(&json!(secret));
    }
    let accounts = Api::namespaced_with(client.clone(), &namespace, &ApiResource::erase::<ServiceAccount>(&()));
    let add = |account: Listed| judge.world.insert_context(&account.metadata_only("ServiceAccount"));
    list(&accounts, "serviceaccounts", add).await
}

async fn list(api: &Api<DynamicObject>, plural: &str, mut each: impl FnMut(Listed)) -> Result<(), Failure> {
    let mut params = ListParams::default().limit(500);
    loop {
        let page = request(&format!("list {plural}"), read_page(api, &params)).await?;
        page.objects().for_each(&mut each);
        params.continue_token = page.continue_token();
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

async fn read_page(api: &Api<DynamicObject>, params: &ListParams) -> kube::Result<Page> {
    let request = kube::core::Request::new(api.resource_url()).list(params).map_err(kube::Error::BuildRequest)?;
    api.clone().into_client().request(request).await
}

async fn request<T>(action: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let (code, cause) = match tokio::time::timeout(REQUEST_DEADLINE, call).await {
        Ok(Ok(reply)) => return Ok(reply),
        Ok(Err(kube::Error::Api(status))) => (Some(status.code), status.message),
        Ok(Err(error)) => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            (None, format!("no reply from the API server: {}", causes.last().unwrap_or(&error)))
        }
        Err(_) => (None, format!("no reply from the API server in {} s", REQUEST_DEADLINE.as_secs())),
    };
    Err(Failure::Request { action: action.into(), code, cause })
}
