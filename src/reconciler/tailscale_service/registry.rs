//! Which object has each name. One registry covers all three kinds, tailnet by tailnet.

use std::sync::Arc;

use tailkeeper_api::{Ingress, ProxyGroup, Service, ServiceType};
use tailkeeper_rules::RuleId;

use crate::cache::{Cached, Index, IngressClass, Object, Secret, View};
use crate::cluster::Kind;
use crate::holdings::{self, Holding, Holdings, ServiceName};
use crate::problem::{Cause, Problem};
use crate::proxy::serve::PlainHttp;
use crate::reconciler::proxy_group::availability::{is_available, unavailable};
use crate::reconciler::proxy_group::replica_name;
use crate::reconciler::{Parent, admit, count, refuse, tags};
use crate::tailnets::TailnetName;

/// What an object asks for, once the rules admit it and its group can serve it.
#[derive(Clone)]
pub struct Offer {
    pub holding: Holding,
    pub group: Cached<ProxyGroup>,
    pub tailnet_domain: String,
    pub purpose: Purpose,
    pub tags: Vec<String>,
}

#[derive(Clone)]
pub enum Purpose {
    Site(Arc<Ingress>),
    Forward(Arc<Service>),
    ApiServer,
}

impl Offer {
    /// The Tailscale Service's MagicDNS name.
    pub fn domain(&self) -> String {
        self.holding.name.under(&self.tailnet_domain)
    }

    pub fn needs_certificate(&self) -> bool {
        !matches!(self.purpose, Purpose::Forward(_))
    }

    /// The TCP ports that it listens on; `None` if it forwards them all.
    pub fn ports(&self) -> Option<&'static [u16]> {
        match &self.purpose {
            Purpose::Site(ingress) => Some(PlainHttp::of(ingress).ports()),
            Purpose::Forward(_) => None,
            Purpose::ApiServer => Some(&[443]),
        }
    }
}

/// An object's hold on a name.
pub struct Tenure {
    pub holder: Arc<Object>,
    pub holding: Holding,
    /// `None` while the holder is refused. It then keeps what it has and gets nothing new.
    pub offer: Option<Offer>,
}

/// The official operator leaves only a finalizer, which stands for the name that the object asks for.
pub fn holdings(view: &View, object: &Object) -> Holdings {
    Holdings::recorded(view, object).unwrap_or_else(|| {
        let name = ServiceName::asked_by(object).filter(|_| holdings::is_finalized(object));
        let implied = name.zip(group_name(object)).map(|(name, group)| {
            let tailnet = view.spec::<ProxyGroup>(group).map(|group| TailnetName::of(&group.object));
            Holding { name, tailnet: tailnet.unwrap_or_default(), group: group.into() }
        });
        let mut holdings = Holdings::new(object, implied);
        holdings.inherited_tags = holdings.current.is_some().then(|| asked_tags(view, object));
        holdings
    })
}

fn asked_tags(view: &View, object: &Object) -> Vec<String> {
    let or_default = |tags: Option<Vec<&str>>| view.settings.tags_or_default(&tags.unwrap_or_default());
    match (object.body::<Ingress>(), object.body::<Service>(), object.body::<ProxyGroup>()) {
        (Some(ingress), ..) => or_default(ingress.metadata.tags()),
        (_, Some(service), _) => or_default(service.metadata.tags()),
        (.., group) => or_default(group.as_ref().map(|group| group.spec.tags.iter().map(String::as_str).collect())),
    }
}

/// Whether the Tailscale Service is to keep the tags that it had under the official operator.
pub fn keeps_tags(view: &View, holder: &Object) -> bool {
    holdings(view, holder).inherited_tags.is_some_and(|inherited| tags::same(&inherited, &asked_tags(view, holder)))
}

fn group_name(object: &Object) -> Option<&str> {
    match object.kind {
        Kind::ProxyGroup => Some(&object.meta.name),
        _ => object.meta.annotation(tailkeeper_api::annotations::PROXY_GROUP),
    }
}

/// The object's offer, if no other object has a better claim to the name.
pub fn grant(view: &View, object: &Arc<Object>) -> Result<Offer, Problem> {
    let offer = offer(view, object)?;
    let Holding { name, tailnet, .. } = &offer.holding;
    if holder(view, name, tailnet).is_none_or(|(holder, _)| holder.meta.uid == object.meta.uid) {
        return Ok(offer);
    }
    refuse(view.findings(object).iter().filter(|finding| finding.rule == RuleId::HaHostnameDuplicate))?;
    Err(Problem::new(Cause::Invalid, format_args!("another object has {name}; choose another hostname")))
}

pub fn tenure(view: &View, name: &ServiceName, tailnet: &TailnetName) -> Option<Tenure> {
    let (holder, holding) = holder(view, name, tailnet)?;
    let offer = offer(view, holder).ok().filter(|offer| offer.holding == holding);
    Some(Tenure { holder: holder.clone(), holding, offer })
}

/// Whoever has the name and still asks for it keeps it. Next comes the oldest that can use it. Last is one that could
/// not get what it asks for instead, so that two objects can swap names.
///
/// Anyone can add our finalizer, so that alone counts only while no record has the name.
pub fn holder<'a>(view: &View<'a>, name: &ServiceName, tailnet: &TailnetName) -> Option<(&'a Arc<Object>, Holding)> {
    let by_age = |index: Index| {
        let mut objects: Vec<_> = view.members(&index).iter().filter(|object| !object.meta.is_deleting()).collect();
        objects.sort_by_key(|object| object.meta.seniority());
        objects
    };
    let with = |object, holding: Option<Holding>| Some((object, holding.filter(|held| held.is(name, tailnet))?));
    let recorded =
        |object: &'a Arc<Object>| with(object, Holdings::recorded(view, object)?.active(name, tailnet).cloned());
    let claimants = by_age(Index::Claim(name.claim()));
    let claimants = || claimants.iter().copied();
    claimants().find_map(recorded).or_else(|| {
        let staying = by_age(Index::Holders(name.clone())).into_iter().find_map(|object| {
            with(object, Holdings::recorded(view, object)?.current)
                .filter(|_| ServiceName::asked_by(object).is_some() || cannot_leave(view, object))
        });
        let implied = || claimants().find_map(|object| with(object, holdings(view, object).current));
        (staying.is_none().then(implied).flatten())
            .or_else(|| claimants().find_map(|object| with(object, Some(offer(view, object).ok()?.holding))))
            .or(staying)
    })
}

/// Whether an object that names no group still asks to be exposed, in a way that is refused or blocked.
fn cannot_leave(view: &View, object: &Arc<Object>) -> bool {
    let blueprint = match (Cached::<Ingress>::of(object), Cached::<Service>::of(object)) {
        (Some(ingress), _) => Ingress::blueprint(view, &ingress),
        (_, Some(service)) => {
            // Without a cluster IP, the rule that it has would lead to whoever gets that address next.
            let has_address = service.spec.type_ != ServiceType::ExternalName;
            if !has_address || !service.is_exposed(view.settings.default_load_balancer) {
                return false;
            }
            Service::blueprint(view, &service)
        }
        _ => return object.decode_error().is_some(),
    };
    blueprint.is_err_and(|problem| problem.cause != Cause::Progressing)
}

fn offer(view: &View, object: &Object) -> Result<Offer, Problem> {
    admit(view, object)?;
    let (Some(name), Some(group_name)) = (ServiceName::asked_by(object), group_name(object)) else {
        return Err(Problem::new(Cause::Invalid, "it asks for no Tailscale Service"));
    };
    let purpose = match (object.body(), object.body()) {
        (Some(ingress), _) => check_class(view).map(|()| Purpose::Site(ingress))?,
        (_, Some(service)) => Purpose::Forward(service),
        _ => Purpose::ApiServer,
    };
    let group = view.spec::<ProxyGroup>(group_name).filter(|group| !group.meta().is_deleting()).ok_or_else(|| {
        let message = format_args!("there is no ProxyGroup {group_name:?}; create it, or name another");
        Problem::new(Cause::ProxyGroupMissing, message)
    })?;
    let holding = Holding { name, tailnet: TailnetName::of(&group.object), group: group_name.into() };
    // Only a newcomer waits for the group: it may be leaving one that works.
    let is_new = holdings(view, object).active(&holding.name, &holding.tailnet) != Some(&holding);
    let tailnet_domain = tailnet_domain(view, &group).filter(|_| !is_new || is_available(view, group_name));
    let tailnet_domain = tailnet_domain.ok_or_else(|| unavailable(view, group_name))?;
    Ok(Offer { holding, group, tailnet_domain, purpose, tags: asked_tags(view, object) })
}

fn check_class(view: &View) -> Result<(), Problem> {
    const CONTROLLER: &str = "tailscale.com/ts-ingress";
    const DEFAULT: &str = "ingressclass.kubernetes.io/is-default-class";
    let name = &view.settings.ingress_class;
    let fault = match view.global::<IngressClass>(name) {
        None => format!("does not exist; create it with the controller {CONTROLLER}"),
        Some(class) if class.spec.controller != CONTROLLER => {
            format!("belongs to another controller; create it anew with the controller {CONTROLLER}")
        }
        Some(class) if class.meta().annotation(DEFAULT) == Some("true") => {
            format!("is the default, which puts every Ingress on the tailnet; remove its annotation {DEFAULT}")
        }
        Some(_) => return Ok(()),
    };
    Err(Problem::new(Cause::Invalid, format_args!("spec.ingressClassName: IngressClass {name:?} {fault}")))
}

/// The replicas that a group asks for, within the limit of the rules.
pub fn replica_names(group: &Cached<ProxyGroup>) -> impl Iterator<Item = String> {
    (0..count(group.replicas().min(tailkeeper_rules::MAX_REPLICAS))).map(|ordinal| replica_name(group.name(), ordinal))
}

/// The MagicDNS suffix, once a replica has logged in.
pub fn tailnet_domain(view: &View, group: &Cached<ProxyGroup>) -> Option<String> {
    let suffix = |secret: &Object| {
        let secret = secret.body::<Secret>()?;
        let state = secret.state();
        let names = state.profile.iter().map(|profile| &profile.login_name);
        let mut names = names.chain(state.endpoints.iter().map(|endpoints| &endpoints.fqdn));
        names.find_map(|name| Some(name.split_once('.')?.1.trim_end_matches('.').to_ascii_lowercase()))
    };
    replica_names(group).find_map(|replica| view.aspect(Kind::Secret, &view.local_name(&replica), suffix)?)
}
