//! Claims a name on its tailnet.
//!
//! The API has no compare-and-swap, so another cluster can undo a write. Each is read back, looked at again soon
//! after, and from then on whenever a poll lists it otherwise. While none lists it as it is, it is looked at every few minutes.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tailkeeper_engine::{Fact, Object};
use tailkeeper_tailscale::api::Service;

use super::owners::{Exclusive, Owners};
use super::{Exposure, registry};
use crate::apply::{Impact, Pass, Plan, Step, StepError, tailnet_effect};
use crate::base::{Cause, Listener, Problem, ServiceName, TailnetName, problem, warning};
use crate::cache::View;
use crate::records::installation::{OwnerId, owner_of};
use crate::records::{NameEntry, stored};
use crate::tailnet::{Access, tags};

const COMMENT: &str = "This Tailscale Service is managed by the Tailscale Kubernetes Operator, do not modify";
const SECOND_LOOK_SECONDS: std::ops::Range<u64> = 10..20;
const RESYNC_SECONDS: std::ops::Range<u64> = 300..540;
/// A write that rests on an older look would likely undo another cluster's.
const FRESHNESS: Duration = Duration::from_millis(500);
/// How long a look may justify taking a standalone proxy away.
const PRECHECK_LIFE: Duration = Duration::from_secs(30);

pub type Key = (TailnetName, ServiceName);

/// What we want a Tailscale Service to be.
#[derive(Clone, Debug, PartialEq)]
struct DesiredService {
    owner: OwnerId,
    exclusive: Option<Exclusive>,
    tags: Vec<String>,
    ports: Vec<String>,
}

impl DesiredService {
    fn of(view: &View, Exposure { holder, listeners, tags, entry, .. }: &Exposure) -> Self {
        let exclusive = listeners.iter().any(|listener| matches!(listener, Listener::ApiServer)).then(|| Exclusive {
            kind: holder.kind.name.into(),
            name: holder.meta.name.to_string(),
            uid: holder.meta.uid.clone(),
        });
        let ports: Option<Vec<_>> = listeners.iter().map(|it| Some(format!("tcp:{}", it.port()?))).collect();
        Self {
            owner: owner_of(view, &entry.name, &entry.tailnet),
            exclusive,
            tags: tags.clone(),
            ports: ports.filter(|ports| !ports.is_empty()).unwrap_or_else(|| vec!["do-not-validate".into()]),
        }
    }
}

/// What came of the last claim to a name.
#[derive(Debug, PartialEq)]
pub struct ClaimResult {
    desired: DesiredService,
    /// The Tailscale Service's addresses, or why it cannot be ours.
    pub verdict: Result<Vec<IpAddr>, Problem>,
}

impl Fact for ClaimResult {
    type Key = Key;
}

impl ClaimResult {
    pub fn of(view: &View, entry: &NameEntry) -> Option<Arc<Self>> {
        view.fact(&entry.key())
    }

    /// The result, if it answers the exposure as it is now.
    pub fn current(view: &View, exposure: &Exposure) -> Option<Arc<Self>> {
        Self::of(view, &exposure.entry).filter(|result| result.desired == DesiredService::of(view, exposure))
    }
}

/// How far a claim has come. It is apart from [`ClaimResult`], so that a look which finds nothing new wakes nobody else.
pub enum ClaimStage {
    /// A look found that the name could be claimed.
    Prechecked(Instant),
    /// A look found this, which calls for a write. The two are separate steps, so that a dry run can look.
    PendingWrite { found: Option<Box<Service>>, at: Instant, was_tried: AtomicBool },
    /// `kept_tags` are those that it was left with, where they are not the ones asked for.
    /// Unless `is_timed`, the polls decide whether the next look is needed.
    Settled { next_look: Instant, is_timed: bool, kept_tags: Option<Vec<String>>, fingerprint: u64 },
}

/// Each stage comes from a look of its own, and so is news.
impl PartialEq for ClaimStage {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

impl Fact for ClaimStage {
    type Key = Key;
}

/// Claims the name, unless it is known to be as desired.
pub fn plan(view: &View, exposure: &Exposure) -> Result<Plan, Problem> {
    let (key, result) = (exposure.entry.key(), ClaimResult::of(view, &exposure.entry));
    let (desired, stage) = (DesiredService::of(view, exposure), view.fact::<ClaimStage>(&key));
    let is_edited = result.as_ref().is_some_and(|result| result.desired != desired);
    let was_ours = result.is_some_and(|result| result.verdict.is_ok());
    let (impact, verb) = match stage.as_deref() {
        Some(ClaimStage::Settled { next_look, is_timed, kept_tags, .. })
            if !is_edited && was_ours && (!is_timed || *next_look > Instant::now()) =>
        {
            let bearer = format!("Tailscale Service {}", key.1);
            let warning = kept_tags
                .as_ref()
                .map(|kept| Step::Warn(exposure.holder.clone(), tags::differ_warning(bearer, kept, &desired.tags)));
            return Ok(Plan { recheck: is_timed.then(|| *next_look - Instant::now()), ..Plan::of(warning) });
        }
        Some(ClaimStage::PendingWrite { found: Some(_), .. }) => (Impact::Write, "update"),
        Some(ClaimStage::PendingWrite { found: None, .. }) => (Impact::Write, "create"),
        Some(ClaimStage::Prechecked(_) | ClaimStage::Settled { .. }) | None => (Impact::Read, "read"),
    };
    let was_gone = || stored::problem(&exposure.holder).is_some_and(|it| it.cause == Cause::TailscaleServiceGone);
    let holder = (was_ours || was_gone()).then(|| exposure.holder.clone());
    let keeps_tags = registry::keeps_tags(view, &exposure.holder);
    let claim = Claim { key, desired, is_edited, keeps_tags, earlier_holder: holder };
    let (access, description) = (Access::to(view, &claim.key.0)?, format!("{verb} Tailscale Service {}", claim.key.1));
    let settle = async move |pass, access| claim.settle(&pass, &access, stage).await;
    Ok(Plan::of([tailnet_effect(&access, impact, description, settle)]))
}

/// Stands for all that a claim goes by.
pub fn fingerprint(service: &Service) -> u64 {
    let lists = [&service.addrs, &service.ports, &service.tags].map(BTreeSet::from_iter);
    BuildHasherDefault::<DefaultHasher>::default().hash_one((lists, &service.annotations))
}

/// Fails unless the name is ours, or a recent look says that it can be.
pub fn precheck(view: &View, exposure: &Exposure) -> Result<(), Problem> {
    match (ClaimResult::current(view, exposure), view.fact(&exposure.entry.key()).as_deref()) {
        (Some(result), _) => result.verdict.clone().map(drop),
        (None, Some(ClaimStage::Prechecked(at))) if at.elapsed() < PRECHECK_LIFE => Ok(()),
        _ => Err(problem!(Progressing, "checking that {} can be claimed", exposure.entry.name)),
    }
}

/// Finds out what a claim would come to, without making one.
pub fn look_ahead(view: &View, exposure: &Exposure) -> Result<Plan, Problem> {
    let (key, desired) = (exposure.entry.key(), DesiredService::of(view, exposure));
    let (access, description) = (Access::to(view, &key.0)?, format!("read Tailscale Service {}", key.1));
    Ok(Plan::of([tailnet_effect(&access, Impact::Read, description, async move |pass, access| {
        let found = pass.tailnet(&access)?.get_service(&key.1.to_string()).await?;
        if found.is_none() {
            pass.tailnet(&access)?.probe_services().await?;
        }
        let claim = Claim { key, desired, is_edited: false, keeps_tags: false, earlier_holder: None };
        claim.correction(found.as_ref()).inspect_err(|why| claim.record(&pass, Err(why.clone())))?;
        pass.set_fact(&claim.key, ClaimStage::Prechecked(Instant::now()));
        pass.remove_fact::<ClaimResult>(&claim.key);
        Ok(())
    })]))
}

struct Claim {
    key: Key,
    desired: DesiredService,
    /// Whether what is desired has changed since the last claim.
    is_edited: bool,
    keeps_tags: bool,
    /// The holder, if the last claim worked.
    earlier_holder: Option<Arc<Object>>,
}

impl Claim {
    fn record(&self, pass: &Pass, verdict: Result<Vec<IpAddr>, Problem>) {
        pass.set_fact(&self.key, ClaimResult { desired: self.desired.clone(), verdict });
    }

    /// What to write in place of `found`, if anything.
    fn correction(&self, found: Option<&Service>) -> Result<Option<Service>, Problem> {
        let (DesiredService { owner, exclusive, tags, ports }, name) = (&self.desired, self.key.1.to_string());
        let refused = |why| {
            let fix = "delete it in the admin console, or choose another hostname";
            problem!(TailscaleServiceTaken, "cannot own Tailscale Service {name}: it {why}; {fix}")
        };
        let before = found.map(Owners::of).transpose().map_err(refused)?.unwrap_or_default();
        let after = before.clone().with(owner, exclusive.clone()).map_err(refused)?;
        // Clusters that disagree would otherwise overwrite each other at every look.
        let has_the_say = self.is_edited || before.position(owner) == Some(0);
        let tags = found.filter(|_| self.keeps_tags).map_or(tags, |found| &found.tags);
        let is_as_desired = |found: &Service| tags::same(tags, &found.tags) && tags::same(ports, &found.ports);
        if found.is_some_and(|found| before == after && (!has_the_say || is_as_desired(found))) {
            return Ok(None);
        }
        let (tags, ports) = (tags.clone(), ports.clone());
        let mut service = Service { name, tags, ports, comment: COMMENT.into(), ..found.cloned().unwrap_or_default() };
        after.store(&mut service);
        Ok(Some(service))
    }

    /// It writes only if `stage` is a pending write.
    async fn settle(&self, pass: &Pass, access: &Access, stage: Option<Arc<ClaimStage>>) -> Result<(), StepError> {
        let name = self.key.1.to_string();
        let mut found = match stage.as_deref() {
            // A write that was tried may have taken effect.
            Some(ClaimStage::PendingWrite { found, at, was_tried })
                if !was_tried.swap(true, Ordering::Relaxed) && at.elapsed() < FRESHNESS =>
            {
                found.as_deref().cloned()
            }
            _ => pass.tailnet(access)?.get_service(&name).await?,
        };
        let mut rest = RESYNC_SECONDS;
        if let Some(service) = self.correction(found.as_ref()).inspect_err(|why| self.record(pass, Err(why.clone())))? {
            if !matches!(stage.as_deref(), Some(ClaimStage::PendingWrite { .. })) {
                let (found, at) = (found.map(Box::new), Instant::now());
                pass.set_fact(&self.key, ClaimStage::PendingWrite { found, at, was_tried: false.into() });
                return Ok(());
            }
            let client = pass.tailnet(access)?;
            let bereft = self.earlier_holder.as_ref().filter(|_| found.is_none());
            client.put_service(&service).await.map_err(|error| match bereft {
                Some(_) if !error.is_transient() => problem!(
                    TailscaleServiceGone,
                    "{name} was deleted on the tailnet, and cannot be made again: {error}"
                )
                .into(),
                _ => StepError::from(error),
            })?;
            if let Some(holder) = bereft {
                let message = format!("{name} was deleted on the tailnet, and has been made again with new addresses");
                pass.take(Step::Warn(holder.clone(), warning("TailscaleServiceRecreated", message))).await?;
            }
            tracing::info!(tailnet = %access.name, "wrote Tailscale Service {name}");
            (found, rest) = (client.get_service(&name).await?, SECOND_LOOK_SECONDS);
            let is_listed =
                |found| Owners::of(found).is_ok_and(|owners| owners.position(&self.desired.owner).is_some());
            if !found.as_ref().is_some_and(is_listed) {
                return Err(StepError::Stale);
            }
        }
        let fingerprint = found.as_ref().map_or(0, fingerprint);
        let Service { tags, addrs, .. } = found.unwrap_or_default();
        let kept_tags = (self.keeps_tags && !tags::same(&tags, &self.desired.tags)).then_some(tags);
        let is_timed = rest == SECOND_LOOK_SECONDS || pass.cache.settings.tailnet_poll.is_none();
        let next_look = Instant::now() + Duration::from_secs(fastrand::u64(rest));
        pass.set_fact(&self.key, ClaimStage::Settled { next_look, is_timed, kept_tags, fingerprint });
        self.record(pass, Ok(addrs.iter().filter_map(|address| address.parse().ok()).collect()));
        Ok(())
    }
}
