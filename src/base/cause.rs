//! The reasons of a false `Ready` condition, and the one table of what each means.

use std::fmt;

/// The condition whose reason is a [`Cause`] while it is false.
pub const READY: &str = "Ready";

/// The first thing that stands between an object and working. Its name is the reason of a false `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Cause {
    /// The spec breaks a rule.
    Invalid,
    ProxyClassMissing,
    ProxyClassInvalid,
    ProxyImageTooOld,
    TailnetUnavailable,
    ProxyGroupMissing,
    /// The group has no running replica, and its `Ready` condition says why.
    ProxyGroupFailing,
    GatewayClassMissing,
    /// No listener of its Gateway takes the route.
    RouteNotAttached,
    /// A route's Gateway is not ready, and its health says why.
    GatewayFailing,
    /// The name belongs to someone else on the tailnet.
    TailscaleServiceTaken,
    /// It was deleted on the tailnet, and cannot be made again.
    TailscaleServiceGone,
    TailscaleServiceNotApproved,
    /// It declares a port that the group does not serve, so the group gets none of its traffic.
    TailscaleServicePortsMissing,
    NoBackends,
    StaticEndpointsUnavailable,
    /// No path of an Ingress leads to a usable Service.
    NoValidBackends,
    /// A child's name belongs to an object that is not ours.
    NameTaken,
    /// The API server refused or failed a write.
    WriteFailed,
    /// An older object does the job that there is only one of.
    Superseded,
    /// Other objects need this one, so its deletion waits.
    InUse,
    LoadBalancerPending,
    CredentialsMissing,
    CredentialsRefused,
    /// The credentials work, for another tailnet than the proxies are on.
    WrongTailnet,
    TagNotPermitted,
    TailscaleApiFailed,
    KeyRejected,
    /// The proxy asks for a new auth key, which is stored and has yet to reach it.
    WaitingForKey,
    DeviceGone,
    DeviceOffline,
    DeviceExpired,
    DeviceNotApproved,
    DeviceLockedOut,
    RouteNotApproved,
    ExitNodeNotApproved,
    StateCorrupt,
    /// Admission, a quota or the kubelet will not have the Pod.
    PodRefused,
    Unschedulable,
    ImagePullFailed,
    CrashLoop,
    NodeLost,
    HostnameTaken,
    /// Another manager keeps reverting our writes.
    Contested,
    Suspended,
    /// A setting of the operator no longer selects it.
    SettingChanged,
    /// A TenantPolicy has had its traffic stopped.
    Revoked,
    /// We may not list TenantPolicies or Namespaces, so we cannot tell what the object is granted.
    PoliciesUnreadable,
    /// Its records name Secrets that a restore from backup may yet bring.
    AwaitingRestore,
    /// A ProxyGroup's config has no room for it.
    GroupFull,
    /// The proxies cannot find an egress Service's name on the tailnet.
    TargetUnresolved,
    /// Nothing on the tailnet has an egress Service's name or address.
    TargetMissing,
    TargetOffline,
    /// An egress Service's target is an address of an IP family that the cluster lacks.
    TargetFamilyMissing,
    /// A new egress Pod does not answer through one of its group's Services.
    ProbeFailed,
    HTTPSNotEnabled,
    CertificatePending,
    CertificateExpired,
    /// It still works, and should have been renewed.
    CertificateOverdue,
    /// The reconciler has yet to apply the spec.
    Progressing,
    /// The group's first replica has yet to come up.
    ProxyGroupUnavailable,
    RollingOut,
    PodStarting,
    WaitingForLogin,
    Terminating,
}

/// Whether waiting will help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Every healthy object passes through this, so it is worth no Event and no log line.
    Routine,
    /// Healthy objects pass through this too, but it can last, and then it is worth an Event.
    Pending,
    /// Something is wrong or absent, and may come right by itself. The object is `Reconciling`.
    Failing,
    /// A person must correct something. The object is `Stalled`.
    Stalled,
}

/// How we learn of a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A report works it out afresh from specs and settings, so what an earlier pass said of it is out of date.
    Cache,
    /// Only one of the operator's own calls shows it. After a restart, only the stored status remembers it.
    Call,
    /// Pods, the proxies' state, other objects or the tailnet's poll show it.
    Observed,
}

/// Which cause is reported when an object has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rank {
    Normal,
    /// It gives way to a fault on the tailnet that explains it, such as a device that awaits approval.
    Symptom,
    /// Traffic still flows, so it gives way to any other cause.
    Minor,
}

/// What a cause means for an object that is being deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Deletion {
    Proceeds,
    Waits,
}

impl Cause {
    /// What each cause means for `Ready`. It has no wildcard, so a new cause does not compile until it has a row.
    #[rustfmt::skip]
    fn meaning(self) -> (Stage, Source, Rank, Deletion) {
        use Deletion::{Proceeds, Waits};
        use Rank::{Minor, Normal, Symptom};
        use Source::{Cache, Call, Observed};
        use Stage::{Failing, Pending, Routine, Stalled};
        match self {
            Cause::Invalid =>                     (Stalled, Cache,    Normal,  Proceeds),
            Cause::ProxyClassMissing =>           (Failing, Cache,    Normal,  Proceeds),
            Cause::ProxyClassInvalid =>           (Stalled, Cache,    Normal,  Proceeds),
            Cause::ProxyImageTooOld =>            (Stalled, Cache,    Normal,  Proceeds),
            Cause::TailnetUnavailable =>          (Failing, Cache,    Normal,  Waits),
            Cause::ProxyGroupMissing =>           (Failing, Observed, Normal,  Proceeds),
            Cause::ProxyGroupFailing =>           (Failing, Observed, Normal,  Proceeds),
            Cause::GatewayClassMissing =>         (Failing, Observed, Normal,  Proceeds),
            Cause::RouteNotAttached =>            (Failing, Observed, Normal,  Proceeds),
            Cause::GatewayFailing =>              (Failing, Observed, Normal,  Proceeds),
            Cause::TailscaleServiceTaken =>       (Stalled, Call,     Normal,  Proceeds),
            Cause::TailscaleServiceGone =>        (Failing, Call,     Normal,  Proceeds),
            Cause::TailscaleServiceNotApproved => (Failing, Observed, Normal,  Proceeds),
            Cause::TailscaleServicePortsMissing => (Failing, Observed, Normal, Proceeds),
            Cause::NoBackends =>                  (Failing, Observed, Normal,  Proceeds),
            Cause::StaticEndpointsUnavailable =>  (Failing, Cache,    Normal,  Proceeds),
            Cause::NoValidBackends =>             (Failing, Cache,    Normal,  Proceeds),
            Cause::NameTaken =>                   (Stalled, Call,     Normal,  Proceeds),
            Cause::WriteFailed =>                 (Failing, Call,     Normal,  Waits),
            Cause::Superseded =>                  (Stalled, Cache,    Normal,  Proceeds),
            Cause::InUse =>                       (Failing, Observed, Normal,  Proceeds),
            Cause::LoadBalancerPending =>         (Failing, Observed, Normal,  Proceeds),
            Cause::CredentialsMissing =>          (Failing, Observed, Normal,  Proceeds),
            Cause::CredentialsRefused =>          (Stalled, Call,     Normal,  Waits),
            Cause::WrongTailnet =>                (Stalled, Call,     Normal,  Waits),
            Cause::TagNotPermitted =>             (Stalled, Call,     Normal,  Proceeds),
            Cause::TailscaleApiFailed =>          (Failing, Call,     Normal,  Waits),
            Cause::KeyRejected =>                 (Failing, Observed, Normal,  Proceeds),
            Cause::WaitingForKey =>               (Failing, Observed, Normal,  Proceeds),
            Cause::DeviceGone =>                  (Failing, Observed, Normal,  Proceeds),
            Cause::DeviceOffline =>               (Failing, Observed, Normal,  Proceeds),
            Cause::DeviceExpired =>               (Failing, Observed, Normal,  Proceeds),
            Cause::DeviceNotApproved =>           (Failing, Observed, Normal,  Proceeds),
            Cause::DeviceLockedOut =>             (Failing, Observed, Normal,  Proceeds),
            Cause::RouteNotApproved =>            (Failing, Observed, Normal,  Proceeds),
            Cause::ExitNodeNotApproved =>         (Failing, Observed, Normal,  Proceeds),
            Cause::StateCorrupt =>                (Stalled, Observed, Normal,  Proceeds),
            Cause::PodRefused =>                  (Failing, Observed, Normal,  Proceeds),
            Cause::Unschedulable =>               (Failing, Observed, Normal,  Proceeds),
            Cause::ImagePullFailed =>             (Failing, Observed, Normal,  Proceeds),
            Cause::CrashLoop =>                   (Failing, Observed, Symptom, Proceeds),
            Cause::NodeLost =>                    (Failing, Observed, Normal,  Waits),
            Cause::HostnameTaken =>               (Stalled, Observed, Minor,   Proceeds),
            Cause::Contested =>                   (Stalled, Observed, Minor,   Proceeds),
            Cause::Suspended =>                   (Stalled, Cache,    Normal,  Proceeds),
            Cause::SettingChanged =>              (Stalled, Cache,    Normal,  Proceeds),
            Cause::Revoked =>                     (Stalled, Observed, Normal,  Proceeds),
            Cause::PoliciesUnreadable =>          (Stalled, Call,     Normal,  Proceeds),
            Cause::AwaitingRestore =>             (Failing, Cache,    Normal,  Proceeds),
            Cause::GroupFull =>                   (Failing, Observed, Normal,  Proceeds),
            Cause::TargetUnresolved =>            (Failing, Observed, Normal,  Proceeds),
            Cause::TargetMissing =>               (Failing, Observed, Normal,  Proceeds),
            Cause::TargetOffline =>               (Failing, Observed, Normal,  Proceeds),
            Cause::TargetFamilyMissing =>         (Failing, Observed, Normal,  Proceeds),
            Cause::ProbeFailed =>                 (Failing, Observed, Normal,  Proceeds),
            Cause::HTTPSNotEnabled =>             (Stalled, Observed, Normal,  Proceeds),
            Cause::CertificatePending =>          (Pending, Observed, Normal,  Proceeds),
            Cause::CertificateExpired =>          (Failing, Observed, Normal,  Proceeds),
            Cause::CertificateOverdue =>          (Failing, Observed, Minor,   Proceeds),
            Cause::Progressing =>                 (Routine, Cache,    Normal,  Proceeds),
            Cause::ProxyGroupUnavailable =>       (Routine, Observed, Normal,  Proceeds),
            Cause::RollingOut =>                  (Routine, Observed, Symptom, Proceeds),
            Cause::PodStarting =>                 (Routine, Observed, Symptom, Proceeds),
            Cause::WaitingForLogin =>             (Routine, Observed, Symptom, Proceeds),
            Cause::Terminating =>                 (Routine, Observed, Normal,  Proceeds),
        }
    }

    /// The cause that a stored reason names, unless it is from a newer release.
    pub fn from_reason(reason: &str) -> Option<Self> {
        serde_json::from_value(reason.into()).ok()
    }

    pub fn stage(self) -> Stage {
        self.meaning().0
    }

    pub fn source(self) -> Source {
        self.meaning().1
    }

    pub fn rank(self) -> Rank {
        self.meaning().2
    }

    /// Whether this can be what a deletion waits for.
    pub fn blocks_deletion(self) -> bool {
        self.meaning().3 == Deletion::Waits
    }

    /// Whether every healthy object passes through this.
    pub fn is_routine(self) -> bool {
        self.stage() == Stage::Routine
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}
