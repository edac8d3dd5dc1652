//! Claims and releases a name on its tailnet.
//!
//! The API has no compare-and-swap, so another cluster can undo a write. Each is read back, looked at again soon
//! after, and from then on every few minutes.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;

use super::owners::{Exclusive, Owners};
use super::registry::{self, Offer, Purpose};
use crate::cache::{Fact, Object, View};
use crate::holdings::{Holding, ServiceName};
use crate::problem::{Cause, Problem};
use crate::reconciler::installation::{OwnerId, owner_id};
use crate::reconciler::{Effect, Executor, Plan, Step, tags};
use crate::tailnet::Service;
use crate::tailnets::{Access, TailnetName};
use crate::writer::Setback;

const COMMENT: &str = "This Tailscale Service is managed by the Tailscale Kubernetes Operator, do not modify";
const SECOND_LOOK_SECONDS: std::ops::Range<u64> = 10..20;
const RESYNC_SECONDS: std::ops::Range<u64> = 300..540;

/// A write that rests on an older look would likely undo another cluster's.
const FRESHNESS: Duration = Duration::from_millis(500);

/// How long a look may justify taking a standalone proxy away.
const PROSPECT_LIFE: Duration = Duration::from_secs(30);

type Key = (TailnetName, ServiceName);

/// What we want a Tailscale Service to be.
#[derive(Clone, Debug, PartialEq)]
struct Terms {
    owner: OwnerId,
    exclusive: Option<Exclusive>,
    tags: Vec<String>,
    ports: Vec<String>,
}

impl Terms {
    fn of(view: &View, offer: &Offer) -> Self {
        let exclusive = matches!(offer.purpose, Purpose::ApiServer).then(|| {
            let (name, uid) = (offer.group.name().into(), offer.group.meta().uid.clone());
            Exclusive { kind: "ProxyGroup".into(), name, uid }
        });
        let ports = match offer.ports() {
            Some(ports) => ports.iter().map(|port| format!("tcp:{port}")).collect(),
            None => vec!["do-not-validate".into()],
        };
        Self { owner: owner_id(view), exclusive, tags: offer.tags.clone(), ports }
    }
}

/// What came of the last claim to a name.
#[derive(Debug, PartialEq)]
pub struct Standing {
    terms: Terms,
    /// The Tailscale Service's addresses, or why it cannot be ours.
    pub verdict: Result<Vec<IpAddr>, Problem>,
}

impl Fact for Standing {
    type Key = Key;
}

impl Standing {
    /// How the message of a refusal starts.
    pub const REFUSED: &str = "cannot own Tailscale Service";

    pub fn of(view: &View, holding: &Holding) -> Option<Arc<Self>> {
        view.fact(&(holding.tailnet.clone(), holding.name.clone()))
    }

    /// Whether it answers the offer as it is now.
    pub fn answers(&self, view: &View, offer: &Offer) -> bool {
        self.terms == Terms::of(view, offer)
    }
}

/// Apart from [`Standing`], so that a look which finds nothing new wakes nobody else.
#[derive(PartialEq)]
struct NextLook(Instant);

impl Fact for NextLook {
    type Key = Key;
}

/// What a look found, when that calls for a write. Looking and writing are two steps, so that a dry run can look.
struct Amiss {
    found: Option<Service>,
    at: Instant,
    /// A write has been tried since, and may have taken effect.
    is_spent: AtomicBool,
}

impl Amiss {
    fn spend(&self) -> bool {
        !self.is_spent.swap(true, Ordering::Relaxed) && self.at.elapsed() < FRESHNESS
    }
}

impl PartialEq for Amiss {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl Fact for Amiss {
    type Key = Key;
}

/// The tags that a Tailscale Service was left with, where they are not the ones asked for.
#[derive(PartialEq)]
struct KeptTags(Vec<String>);

impl Fact for KeptTags {
    type Key = Key;
}

/// Claims the name, unless it is known to be as offered.
pub fn plan(view: &View, holder: &Arc<Object>, offer: &Offer) -> Plan {
    let key = (offer.holding.tailnet.clone(), offer.holding.name.clone());
    let (terms, standing) = (Terms::of(view, offer), view.fact::<Standing>(&key));
    let is_settled = standing.as_ref().is_some_and(|standing| standing.terms == terms && standing.verdict.is_ok());
    let rest = view.fact::<NextLook>(&key).and_then(|next| next.0.checked_duration_since(Instant::now()));
    if is_settled && rest.is_some() {
        let bearer = format_args!("Tailscale Service {}", key.1);
        let warning = view.fact::<KeptTags>(&key).map(|kept| tags::report(holder, bearer, &kept.0, &terms.tags));
        return Plan { recheck: rest, ..Plan::of(warning) };
    }
    let is_edited = standing.is_some_and(|standing| standing.terms != terms);
    let keeps_tags = registry::keeps_tags(view, holder);
    let amiss = view.fact(&key);
    Access::to(view, &key.0).map_or_else(Plan::from, |access| {
        Plan::of([Step::effect(Claim { access, name: key.1, terms, is_edited, keeps_tags, amiss })])
    })
}

/// When a look last found that the name could be claimed.
#[derive(PartialEq)]
struct Prospect(Instant);

impl Fact for Prospect {
    type Key = Key;
}

/// Fails unless the name is ours, or a recent look says that it can be.
pub fn check_prospect(view: &View, offer: &Offer) -> Result<(), Problem> {
    let Holding { name, tailnet, .. } = &offer.holding;
    let prospect = view.fact::<Prospect>(&(tailnet.clone(), name.clone()));
    match Standing::of(view, &offer.holding).filter(|standing| standing.answers(view, offer)) {
        Some(standing) => standing.verdict.clone().map(drop),
        None if prospect.is_some_and(|prospect| prospect.0.elapsed() < PROSPECT_LIFE) => Ok(()),
        None => Err(Problem::new(Cause::Progressing, format_args!("checking that {name} can be claimed"))),
    }
}

/// Finds out what a claim would come to, without making one.
pub fn look_ahead(view: &View, offer: &Offer) -> Plan {
    Access::to(view, &offer.holding.tailnet).map_or_else(Plan::from, |access| {
        let (name, terms) = (offer.holding.name.clone(), Terms::of(view, offer));
        Plan::of([Step::effect(LookAhead(Claim {
            access,
            name,
            terms,
            is_edited: false,
            keeps_tags: false,
            amiss: None,
        }))])
    })
}

struct LookAhead(Claim);

impl Effect for LookAhead {
    fn tailnet(&self) -> Option<&TailnetName> {
        self.0.tailnet()
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let (cache, Claim { access, name, terms, .. }) = (&executor.writer.cache, &self.0);
            let key = (access.name.clone(), name.clone());
            let found = executor.tailnet(access)?.get_service(&name.to_string()).await?;
            let refusal = self.0.correction(found.as_ref()).err();
            cache.set_fact(&key, refusal.is_none().then(|| Prospect(Instant::now())));
            cache.set_fact(&key, refusal.clone().map(|why| Standing { terms: terms.clone(), verdict: Err(why) }));
            refusal.map_or(Ok(()), |problem| Err(problem.into()))
        })
    }
}

impl fmt::Display for LookAhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

struct Claim {
    access: Access,
    name: ServiceName,
    terms: Terms,
    /// Whether the terms have changed since the last claim.
    is_edited: bool,
    keeps_tags: bool,
    /// Without this, it only looks.
    amiss: Option<Arc<Amiss>>,
}

impl Claim {
    /// What to write in place of `found`, if anything.
    fn correction(&self, found: Option<&Service>) -> Result<Option<Service>, Problem> {
        let Terms { owner, exclusive, tags, ports } = &self.terms;
        let refused = |why| {
            let fix = "delete it in the admin console, or choose another hostname";
            Problem::new(
                Cause::TailscaleServiceTaken,
                format_args!("{} {}: it {why}; {fix}", Standing::REFUSED, self.name),
            )
        };
        let before = found.map(Owners::of).transpose().map_err(refused)?.unwrap_or_default();
        let after = before.clone().with(owner, exclusive.clone()).map_err(refused)?;
        // Clusters that disagree would otherwise overwrite each other at every look.
        let has_the_say = self.is_edited || before.position(owner) == Some(0);
        let tags = found.filter(|_| self.keeps_tags).map_or(tags, |found| &found.tags);
        let meets_terms = |found: &Service| tags::same(tags, &found.tags) && tags::same(ports, &found.ports);
        if found.is_some_and(|found| before == after && (!has_the_say || meets_terms(found))) {
            return Ok(None);
        }
        let (name, tags, ports) = (self.name.to_string(), tags.clone(), ports.clone());
        let mut service = Service { name, tags, ports, comment: COMMENT.into(), ..found.cloned().unwrap_or_default() };
        after.store(&mut service);
        Ok(Some(service))
    }

    async fn settle(&self, executor: &Executor) -> Result<(), Setback> {
        let (cache, name) = (&executor.writer.cache, self.name.to_string());
        let key = (self.access.name.clone(), self.name.clone());
        let record = |verdict| cache.set_fact(&key, Some(Standing { terms: self.terms.clone(), verdict }));
        let mut found = match self.amiss.as_ref().filter(|amiss| amiss.spend()) {
            Some(amiss) => amiss.found.clone(),
            None => executor.tailnet(&self.access)?.get_service(&name).await?,
        };
        let mut rest = RESYNC_SECONDS;
        if let Some(service) = self.correction(found.as_ref()).inspect_err(|problem| record(Err(problem.clone())))? {
            if self.amiss.is_none() {
                cache.set_fact(&key, Some(Amiss { found, at: Instant::now(), is_spent: false.into() }));
                return Ok(());
            }
            let client = executor.tailnet(&self.access)?;
            client.put_service(&service).await?;
            tracing::info!(tailnet = %self.access.name, "wrote Tailscale Service {name}");
            (found, rest) = (client.get_service(&name).await?, SECOND_LOOK_SECONDS);
            let is_listed = |found| Owners::of(found).is_ok_and(|owners| owners.position(&self.terms.owner).is_some());
            if !found.as_ref().is_some_and(is_listed) {
                return Err(Setback::Stale);
            }
        }
        cache.set_fact::<Amiss>(&key, None);
        cache.set_fact::<Prospect>(&key, None);
        cache.set_fact::<Released>(&key, None);
        let kept = found.as_ref().filter(|found| self.keeps_tags && !tags::same(&found.tags, &self.terms.tags));
        cache.set_fact(&key, kept.map(|found| KeptTags(found.tags.clone())));
        cache.set_fact(&key, Some(NextLook(Instant::now() + Duration::from_secs(fastrand::u64(rest)))));
        record(Ok(found.iter().flat_map(|found| &found.addrs).filter_map(|address| address.parse().ok()).collect()));
        Ok(())
    }
}

impl Effect for Claim {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.access.name)
    }

    fn is_read_only(&self) -> bool {
        self.amiss.is_none()
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(self.settle(executor))
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.amiss.as_ref().map_or("read", |amiss| if amiss.found.is_some() { "update" } else { "create" });
        write!(f, "{verb} Tailscale Service {}", self.name)
    }
}

/// Takes this cluster off the name's owners, and deletes a Tailscale Service that is left with none.
pub fn release(view: &View, access: Access, name: &ServiceName) -> Step {
    Step::effect(Release { access, name: name.clone(), owner: owner_id(view) })
}

/// A group drops a name from its config some time after the record has gone. This tells that from a name that had none.
#[derive(PartialEq)]
struct Released;

impl Fact for Released {
    type Key = Key;
}

pub fn was_released(view: &View, name: &ServiceName, tailnet: &TailnetName) -> bool {
    view.fact::<Released>(&(tailnet.clone(), name.clone())).is_some()
}

struct Release {
    access: Access,
    name: ServiceName,
    owner: OwnerId,
}

impl Effect for Release {
    fn tailnet(&self) -> Option<&TailnetName> {
        Some(&self.access.name)
    }

    fn run<'a>(&'a self, executor: &'a Executor) -> BoxFuture<'a, Result<(), Setback>> {
        Box::pin(async move {
            let (cache, name) = (&executor.writer.cache, self.name.to_string());
            let key = (self.access.name.clone(), self.name.clone());
            cache.set_fact::<Standing>(&key, None);
            cache.set_fact::<NextLook>(&key, None);
            cache.set_fact::<Prospect>(&key, None);
            cache.set_fact(&key, Some(Released));
            cache.set_fact::<Amiss>(&key, None);
            cache.set_fact::<KeptTags>(&key, None);
            let ours = async || {
                let found = executor.tailnet(&self.access)?.get_service(&name).await?;
                let owned = found.and_then(|found| Some((Owners::of(&found).ok()?, found)));
                Ok::<_, Setback>(owned.filter(|(owners, _)| owners.position(&self.owner).is_some()))
            };
            let Some((owners, mut service)) = ours().await? else { return Ok(()) };
            let (others, client) = (owners.without(&self.owner), executor.tailnet(&self.access)?);
            if others.is_empty() {
                client.delete_service(&name).await?;
            } else {
                others.store(&mut service);
                client.put_service(&service).await?;
                if ours().await?.is_some() {
                    return Err(Setback::Stale);
                }
            }
            tracing::info!(tailnet = %self.access.name, "done: {self}");
            Ok(())
        })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "release Tailscale Service {}", self.name)
    }
}
