//! The status of an object that has a Tailscale Service: an Ingress or a Service on a group, or a kube-apiserver group.

use std::net::IpAddr;
use std::sync::Arc;

use serde_json::{Value, json};
use tailkeeper_api::{Ingress, ProxyGroup, Service};

use super::service::{INGRESS_CONFIGURED, INGRESS_VALID};
use super::{Condition, Report};
use crate::cache::{Cached, Object, Pod, Secret, View};
use crate::cluster::Kind;
use crate::holdings::Holding;
use crate::problem::{Cause, Problem};
use crate::proxy::serve::Routing;
use crate::reconciler::Outcome;
use crate::reconciler::proxy_group::availability;
use crate::reconciler::standalone::ingress::lack_of_backends;
use crate::reconciler::tailscale_service::registry::{self, Offer, Purpose};
use crate::reconciler::tailscale_service::{Certificate, Standing, has_own_proxy, has_ready_backend};
use crate::settings::Vantage;
use crate::work::Subject;
use crate::writer::Notice;

const API_SERVER_VALID: &str = "KubeAPIServerProxyValid";
const API_SERVER_CONFIGURED: &str = "KubeAPIServerProxyConfigured";

/// How an object's Tailscale Service is doing.
struct Exposure {
    offer: Result<Offer, Problem>,
    /// The MagicDNS name that is served for the object, which a refused edit leaves as it was.
    domain: Option<String>,
    /// Whether `domain` is a former name, which is served until the tailnet grants the new one.
    is_renaming: bool,
    /// `None` until the tailnet has answered, as after a restart.
    verdict: Option<Result<Vec<IpAddr>, Problem>>,
    /// A fault that is no refusal, such as that of the name's last pass.
    failure: Option<Problem>,
    advertising: usize,
    replicas: i32,
}

impl Exposure {
    /// `validity` is the condition that remembers the tailnet's refusal across a restart.
    fn observe(view: &View, object: &Arc<Object>, validity: &str) -> Self {
        let offer = registry::grant(view, object);
        let held = registry::holdings(view, object).current.filter(|held| {
            registry::holder(view, &held.name, &held.tailnet)
                .is_none_or(|(holder, _)| holder.meta.uid == object.meta.uid)
        });
        let holding = offer.as_ref().map(|offer| &offer.holding).ok().or(held.as_ref());
        let former = held.as_ref().filter(|held| holding.is_some_and(|asked| !asked.is(&held.name, &held.tailnet)));
        let group = former.or(holding).and_then(|holding| view.spec::<ProxyGroup>(&holding.group));
        let served = former.or(holding).zip(group.as_ref());

        let standing = offer
            .as_ref()
            .ok()
            .and_then(|offer| Standing::of(view, &offer.holding).filter(|standing| standing.answers(view, offer)));
        let verdict = standing.map(|standing| standing.verdict.clone()).or_else(|| {
            let message = stored_condition(object, validity)?["message"].as_str()?.to_owned();
            let is_about_it = message.starts_with(&format!("{} {}:", Standing::REFUSED, holding?.name));
            is_about_it.then(|| Err(Problem::new(Cause::TailscaleServiceTaken, message)))
        });
        // A member that still has a proxy of its own asks the tailnet in its own pass. Any other only enrols there.
        let own = Outcome::of(view, object).and_then(|outcome| outcome.problem.clone());
        let failure = match has_own_proxy(object) {
            true => own,
            false => own
                .filter(|problem| problem.cause == Cause::WriteFailed)
                .or_else(|| view.fact::<Outcome>(&Subject::TailscaleService(holding?.name.clone()))?.problem.clone()),
        };
        let is_unanswered = offer.is_ok() && verdict.is_none() && view.settings.vantage != Vantage::Reporting;
        Self {
            domain: served.and_then(|(held, group)| Some(held.name.under(&registry::tailnet_domain(view, group)?))),
            failure: failure
                .filter(|p| p.cause != Cause::TailscaleServiceTaken)
                .or_else(|| is_unanswered.then(|| stored_failure(view, object))?),
            advertising: served.map_or(0, |(holding, group)| view.batched(|| advertising(view, holding, group))),
            replicas: group.map_or(0, |group| group.replicas()),
            is_renaming: former.is_some(),
            offer,
            verdict,
        }
    }

    /// What makes the object invalid: the rules, an older claim, or the name's owner on the tailnet.
    fn refusal(&self) -> Option<&Problem> {
        match (&self.offer, &self.verdict) {
            (Err(problem), _) => Some(problem).filter(|problem| problem.cause == Cause::Invalid),
            (_, verdict) => verdict.as_ref()?.as_ref().err(),
        }
    }

    fn served_domain(&self) -> Option<&String> {
        self.domain.as_ref().filter(|_| self.advertising > 0)
    }

    fn tally(&self) -> String {
        format!("{}/{} proxy backends ready and advertising", self.advertising, self.replicas)
    }

    fn problem(&self, view: &View) -> Option<Problem> {
        let offer = match (&self.offer, self.refusal().or(self.failure.as_ref())) {
            (Err(problem), _) | (_, Some(problem)) => return Some(problem.clone()),
            (Ok(offer), None) => offer,
        };
        let (name, group) = (&offer.holding.name, &offer.holding.group);
        if self.advertising == 0 && !availability::is_available(view, group) {
            return Some(availability::unavailable(view, group));
        }
        let obstacle = match &offer.purpose {
            Purpose::Forward(service) => (!has_ready_backend(view, service)).then(|| {
                let message =
                    format_args!("{name} is not advertised, as the Service has no ready endpoint; check its Pods");
                Problem::new(Cause::NoBackends, message)
            }),
            _ => Certificate::of(view, offer).problem(view, offer),
        };
        let waiting = || Problem::new(Cause::Progressing, format_args!("waiting for a replica to advertise {name}"));
        obstacle.or_else(|| (self.advertising == 0).then(waiting))
    }

    /// Ends a member's report. Its Events have the official reasons, where there are any.
    fn conclude(&self, view: &View, member: &Object, invalid: &str, mut report: Report) -> Report {
        report.summary.addresses.splice(..0, self.served_domain().cloned());
        let problem = if member.meta.is_deleting() { self.failure.clone() } else { self.problem(view) };
        let cause = problem.as_ref().map(|problem| problem.cause);
        let reason = match cause {
            Some(Cause::Invalid) => Some(invalid),
            Some(Cause::TailscaleServiceTaken) => Some("InvalidTailscaleService"),
            Some(Cause::ProxyGroupMissing) => Some("ProxyGroupNotFound"),
            Some(Cause::HTTPSNotEnabled) => Some("HTTPSNotEnabled"),
            _ => None,
        };
        let earlier = std::mem::take(&mut report.notices);
        report.conclude(member, problem);
        // The name's pass tells of a pending certificate, once it is overdue.
        report.notices.retain(|_| cause != Some(Cause::CertificatePending));
        report.notices.iter_mut().zip(reason).for_each(|(notice, reason)| notice.reason = reason.into());
        report.notices.extend(earlier);
        report
    }
}

fn stored_condition(object: &Object, name: &str) -> Option<Value> {
    object.status()["conditions"].as_array()?.iter().find(|condition| condition["type"] == name).cloned()
}

/// The failed call that the status tells of, which stands until the tailnet answers.
fn stored_failure(view: &View, object: &Object) -> Option<Problem> {
    match object.kind {
        Kind::ProxyGroup => {
            availability::reported_fault(view, &object.meta.name).filter(|fault| fault.cause.only_a_pass_shows())
        }
        _ => super::last_failure::stored(object),
    }
}

/// How many live Pods advertise the name. No other change to a state Secret wakes the report.
fn advertising(view: &View, holding: &Holding, group: &Cached<ProxyGroup>) -> usize {
    let advertises = |replica: &String| {
        let (replica, name) = (view.local_name(replica), holding.name.to_string());
        let live = |pod: &Object| pod.body::<Pod>().is_some_and(|body| !body.is_down()).then(|| pod.meta.uid.clone());
        let pod_uid = view.aspect(Kind::Pod, &replica, live)??;
        view.aspect(Kind::Secret, &replica, move |secret| {
            secret.body::<Secret>().is_some_and(|secret| {
                let state = secret.state();
                state.is_from(&pod_uid)
                    && state.profile.iter().any(|profile| profile.advertised_services.contains(&name))
            })
        })
    };
    registry::replica_names(group).filter(|replica| advertises(replica) == Some(true)).count()
}

pub fn ingress(view: &View, ingress: &Cached<Ingress>) -> Report {
    let (mut exposure, mut report) = (Exposure::observe(view, &ingress.object, ""), Report::default());
    match (exposure.served_domain(), &exposure.offer) {
        _ if ingress.meta().is_deleting() || has_own_proxy(&ingress.object) => {}
        (None, _) => report.publish(&ingress.object, Vec::new()),
        _ if exposure.is_renaming => {}
        (Some(domain), Ok(offer)) => {
            let has_certificate = Certificate::of(view, offer) == Certificate::Issued;
            let open = offer.ports().into_iter().flatten().filter(|port| has_certificate || **port != 443);
            let ports: Vec<Value> = open.map(|port| json!({ "port": port, "protocol": "TCP" })).collect();
            let entry = (!ports.is_empty()).then(|| json!({ "hostname": domain, "ports": ports }));
            report.publish(&ingress.object, Vec::from_iter(entry));
        }
        (Some(_), Err(_)) => {}
    }
    if let Ok(offer) = &exposure.offer {
        let routing = Routing::of(view, ingress, Some(&offer.tailnet_domain));
        match lack_of_backends(&routing) {
            Some(problem) => drop(exposure.failure.get_or_insert(problem)),
            None => report.notices = routing.notices,
        }
    }
    exposure.conclude(view, &ingress.object, "InvalidIngressConfiguration", report)
}

pub fn service(view: &View, service: &Cached<Service>) -> Report {
    const INVALID: &str = "IngressSvcInvalid";
    let (exposure, mut report) = (Exposure::observe(view, &service.object, INGRESS_VALID), Report::default());
    let addresses = exposure.verdict.iter().flatten().flatten();
    report.summary.addresses.extend(addresses.clone().map(ToString::to_string));
    let mut report = exposure.conclude(view, &service.object, INVALID, report);
    if service.meta().is_deleting() {
        return report;
    }
    match exposure.refusal() {
        Some(refusal) => report.conditions.push(Condition::new(INGRESS_VALID, false, INVALID, refusal)),
        None => report.retired.push(INGRESS_VALID),
    }
    let fault = report.summary.problem.as_ref().filter(|problem| !problem.cause.is_routine());
    let message = fault.map_or_else(|| exposure.tally(), |fault| format!("{}; {fault}", exposure.tally()));
    if exposure.advertising > 0 {
        report.conditions.push(Condition::new(INGRESS_CONFIGURED, true, "IngressSvcConfigured", message));
    } else if fault.is_some() || stored_condition(&service.object, INGRESS_CONFIGURED).is_some() {
        // A Service that is merely on its way is spared this write.
        report.conditions.push(Condition::new(INGRESS_CONFIGURED, false, "IngressSvcNoBackendsConfigured", message));
    }
    // Kubernetes refuses the field on any other type of Service.
    if service.is_load_balancer(view.settings.default_load_balancer) && !has_own_proxy(&service.object) {
        match (exposure.served_domain(), addresses.min().filter(|_| !exposure.is_renaming)) {
            (None, _) => report.publish(&service.object, Vec::new()),
            (Some(domain), Some(ip)) => report.publish(&service.object, vec![json!({ "hostname": domain, "ip": ip })]),
            (Some(_), None) => {}
        }
    }
    report
}

/// What a kube-apiserver group's Tailscale Service means for the group as a whole.
pub struct ApiServer {
    pub is_refused: bool,
    pub is_advertised: bool,
    pub problem: Option<Problem>,
}

/// Adds the group's two conditions and its URL.
pub fn api_server(view: &View, group: &Cached<ProxyGroup>, report: &mut Report) -> ApiServer {
    let mut exposure = Exposure::observe(view, &group.object, API_SERVER_VALID);
    exposure.replicas = group.replicas();
    let (is_refused, is_advertised) = (exposure.refusal().is_some(), exposure.advertising > 0);
    if group.meta().is_deleting() {
        return ApiServer { is_refused, is_advertised, problem: exposure.failure };
    }
    let valid = match exposure.refusal() {
        Some(refusal) => Some(Condition::new(API_SERVER_VALID, false, "KubeAPIServerProxyInvalid", refusal)),
        None if exposure.verdict.is_some() || is_advertised => Some(Condition::met(API_SERVER_VALID, API_SERVER_VALID)),
        None => None,
    };
    if valid.is_none() && stored_condition(&group.object, API_SERVER_VALID).is_some_and(|old| old["status"] != "True") {
        report.retired.push(API_SERVER_VALID);
    }
    let taken = exposure.refusal().filter(|refusal| refusal.cause == Cause::TailscaleServiceTaken);
    report.notices.extend(taken.map(|refusal| Notice::new("InvalidTailscaleService", refusal)));
    let reason = if is_advertised { API_SERVER_CONFIGURED } else { "KubeAPIServerProxyNoBackends" };
    let configured = Condition::new(API_SERVER_CONFIGURED, is_advertised, reason, exposure.tally());
    report.conditions.extend(valid.into_iter().chain([configured]).map(|condition| condition.observing(&group.object)));
    let url = exposure.served_domain().map(|domain| format!("https://{domain}"));
    report.summary.addresses.extend(url.clone());
    report.set("url", url);
    // With no replica running, the group's own diagnosis says more.
    let is_own = |problem: &Problem| !matches!(problem.cause, Cause::ProxyGroupUnavailable | Cause::ProxyGroupFailing);
    ApiServer { is_refused, is_advertised, problem: exposure.problem(view).filter(is_own) }
}
