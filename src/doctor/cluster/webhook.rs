//! Whether the API server reaches the webhook. It fails open, so only a dry run that ours must answer shows that.
//!
//! The dry runs are of a ProxyGroup, which no namespace selector or match condition exempts.

use http::header::{CONTENT_TYPE, WARNING};
use serde_json::{Value, json};
use tailkeeper_api::ProxyGroup;
use tailkeeper_engine::ApiError;
use tailkeeper_rules::RuleId;

use super::api::{Api, items, text};
use crate::base::Settings;
use crate::cache::Body;
use crate::doctor::deadline::CallError;
use crate::doctor::operator::Operator;
use crate::doctor::report::{Check, Outcome};

/// The rules that the faulty group breaks. Any one will do, since each can be switched off.
const BROKEN_RULES: [RuleId; 3] = [RuleId::ReplicasLimit, RuleId::ReferenceInvalid, RuleId::AnnotationUnknown];

#[derive(Clone, Copy)]
enum Webhook {
    Validating,
    Mutating,
}

/// What a dry run shows of one webhook.
enum Reply {
    Answered,
    /// The API server went on without it.
    Skipped,
    /// The API server says why the call failed, or gave no answer.
    Broken(String),
    /// Something else decided first.
    Unknown(String),
}

pub async fn check(api: Api<'_>, settings: &Settings, operator: &Operator) -> [Check; 2] {
    let (validating, mutating) = tokio::join!(
        Webhook::Validating.check(api, settings, operator),
        Webhook::Mutating.check(api, settings, operator)
    );
    [Check::new("validating-webhook", validating), Check::new("mutating-webhook", mutating)]
}

impl Webhook {
    fn configuration_kind(self) -> &'static str {
        match self {
            Self::Validating => "ValidatingWebhookConfiguration",
            Self::Mutating => "MutatingWebhookConfiguration",
        }
    }

    async fn check(self, api: Api<'_>, settings: &Settings, operator: &Operator) -> Result<Outcome, CallError> {
        if !operator.runs_webhook {
            return Ok(Outcome::not_possible("this installation runs no webhook"));
        }
        let kind = self.configuration_kind();
        let path = format!("/apis/admissionregistration.k8s.io/v1/{}s/tailkeeper", kind.to_lowercase());
        let (reply, configuration) = tokio::join!(self.dry_run(api, settings), api.get(&path));

        let message = match reply {
            Reply::Answered => return Ok(Outcome::passed("the webhook answered a dry run")),
            Reply::Unknown(reason) => return Ok(Outcome::not_possible(reason)),
            Reply::Skipped => "the API server admitted a dry run without the webhook's answer".into(),
            Reply::Broken(cause) => format!("a dry run did not get the webhook's answer: {cause}"),
        };
        let fix = match configuration {
            Ok(None) => format!("{kind} tailkeeper is missing; restore it from the chart or deploy/install.yaml"),
            Ok(Some(configuration)) if lacks_ca_bundle(&configuration) => {
                format!("{kind} tailkeeper has no caBundle; see the operator's log, or set webhook.tls.caBundle")
            }
            _ => network_fix(operator),
        };
        Ok(Outcome::failed(message, fix))
    }

    async fn dry_run(self, api: Api<'_>, settings: &Settings) -> Reply {
        match self {
            Self::Validating if BROKEN_RULES.iter().all(|rule| settings.disabled.contains(rule)) => {
                Reply::Unknown("the rules that a dry run would break are all switched off".into())
            }
            Self::Validating => try_faulty_group(api).await.unwrap_or_else(Reply::from),
            Self::Mutating => try_group_without_defaults(api).await.unwrap_or_else(Reply::from),
        }
    }
}

impl From<CallError> for Reply {
    fn from(error: CallError) -> Self {
        let message = error.to_string();
        let is_call_to_ours = message.contains("failed calling webhook") && message.contains(".tailkeeper.dev\"");
        match error.cluster_code() {
            Some(404) => Self::Unknown("needs the CRD of ProxyGroups".into()),
            Some(_) if !is_call_to_ours => Self::Unknown(format!("the dry run was refused: {message}")),
            _ => Self::Broken(message),
        }
    }
}

fn group(spec: Value) -> Value {
    let name = format!("tailkeeper-doctor-{:08x}", fastrand::u32(..));
    json!({ "apiVersion": ProxyGroup::KIND.api_version, "kind": "ProxyGroup", "metadata": { "name": name }, "spec": spec })
}

async fn try_group_without_defaults(api: Api<'_>) -> Result<Reply, CallError> {
    let admitted = api.dry_run(&ProxyGroup::KIND.collection(""), &group(json!({ "type": "egress" }))).await?;
    Ok(if admitted["spec"]["replicas"].is_null() { Reply::Skipped } else { Reply::Answered })
}

/// Looks for a rule's id in the refusal or, as with `webhook.mode=warn`, in the warnings.
async fn try_faulty_group(api: Api<'_>) -> Result<Reply, CallError> {
    let mut faulty = group(json!({ "type": "egress", "replicas": 999, "proxyClass": "No Such Class" }));
    faulty["metadata"]["annotations"] = json!({ "tailscale.com/doctor": "true" });
    let answer = api.deadline.call(dry_run_with_warnings(api, &faulty)).await?;

    let names_a_rule = |said: &str| BROKEN_RULES.iter().any(|rule| said.contains(&format!("[{rule}]")));
    if answer.warnings.iter().any(|warning| names_a_rule(warning)) {
        return Ok(Reply::Answered);
    }
    match answer.refusal {
        Some(refusal) if names_a_rule(&refusal.to_string()) => Ok(Reply::Answered),
        Some(refusal) => Err(refusal.into()),
        None => Ok(Reply::Skipped),
    }
}

struct DryRunAnswer {
    warnings: Vec<String>,
    refusal: Option<ApiError>,
}

/// Warnings come as headers, which the ordinary calls drop.
async fn dry_run_with_warnings(api: Api<'_>, group: &Value) -> Result<DryRunAnswer, ApiError> {
    let request = http::Request::post(format!("{}?dryRun=All", ProxyGroup::KIND.collection("")))
        .header(CONTENT_TYPE, "application/json")
        .body(group.to_string().into_bytes().into())
        .map_err(kube::Error::HttpError)?;
    let response = api.cluster.client().send(request).await?;

    let warnings = response.headers().get_all(WARNING).iter();
    let warnings = warnings.map(|warning| String::from_utf8_lossy(warning.as_bytes()).into_owned()).collect();
    if response.status().is_success() {
        return Ok(DryRunAnswer { warnings, refusal: None });
    }
    let status = serde_json::from_slice(&response.into_body().collect_bytes().await?)?;
    Ok(DryRunAnswer { warnings, refusal: Some(ApiError::Refused(status)) })
}

fn lacks_ca_bundle(configuration: &Value) -> bool {
    items(&configuration["webhooks"]).iter().any(|webhook| text(&webhook["clientConfig"]["caBundle"]).is_empty())
}

fn network_fix(operator: &Operator) -> String {
    let namespace = &operator.namespace;
    if operator.ready_replicas == 0 {
        return format!("no replica of Deployment {namespace}/{} is ready; start one", operator.name);
    }
    format!(
        "let the API server reach Service {namespace}/tailkeeper and port {} of its Pods: check firewalls and \
         NetworkPolicies, or set webhook.port or operatorConfig.hostNetwork",
        operator.webhook_port
    )
}
