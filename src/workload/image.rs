//! What an image's tag says of the release in it, and the release that each feature needs.

use std::sync::LazyLock;

use regex::Regex;
use tailkeeper_api::ProxyClass;
use tailkeeper_engine::{Kind, Object};

use crate::base::{Problem, Settings, problem, replica_name};
use crate::cache::{Pod, StatefulSet, View};
use tailkeeper_api::images::{DEFAULT_K8S_PROXY_IMAGE, DEFAULT_RELEASE};

/// The release that a tag stands for. Older ones compare as less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Version {
    Release { minor: u32, patch: u32 },
    Stable,
    Unstable,
}

impl Version {
    /// The release in an image. `None` for a bare digest, or a tag that is not of Tailscale's forms.
    fn of(image: &str) -> Option<Self> {
        let has_digest = image.contains('@');
        match tag(image).unwrap_or("latest") {
            // A digest overrides a moving tag, which then says nothing of the release.
            "latest" | "stable" | "unstable" if has_digest => None,
            "latest" | "stable" => Some(Self::Stable),
            "unstable" => Some(Self::Unstable),
            tag => Self::of_numbered_tag(tag),
        }
    }

    /// Parses a tag such as `v1.102`, `v1.102.3-corp` or `unstable-v1.105.10`.
    fn of_numbered_tag(tag: &str) -> Option<Self> {
        // No release that runs on Kubernetes has a minor version of one digit, so such a tag is someone's own count.
        static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^(?:unstable-)?v1\.(\d{2,})(?:\.(\d+))?(?:$|[-_])").expect("a fixed pattern")
        });
        let parts = RELEASE.captures(tag)?;
        let minor = parts[1].parse().ok()?;
        let patch = match parts.get(2) {
            Some(patch) => patch.as_str().parse().ok()?,
            // Without a patch number, a tag follows the newest patch.
            None => u32::MAX,
        };
        Some(Self::Release { minor, patch })
    }
}

/// Whether going from one image to the other leads to an older release, or may for all that their tags tell.
pub fn may_downgrade(from: &str, to: &str) -> bool {
    match (Version::of(from), Version::of(to)) {
        (Some(from), Some(to)) => to < from,
        (None, Some(Version::Stable | Version::Unstable)) => false,
        _ => from != to,
    }
}

/// Whether the tags prove that going from one image to the other leads to an older release.
pub fn is_downgrade(from: &str, to: &str) -> bool {
    match (Version::of(from), Version::of(to)) {
        (Some(from), Some(to)) => to < from,
        _ => false,
    }
}

/// Whether an image is a stable, numbered release from the same repository as `other`, and a later one.
pub fn is_later_release(image: &str, other: &str) -> bool {
    let is_numbered = tag(image).is_some_and(|tag| tag.starts_with("v1."));
    is_numbered && repository(image) == repository(other) && is_downgrade(image, other)
}

/// What an image of the default release may have been before an upgrade of ours changed that release.
///
/// Empty for any other image, and if `earlier_release`, which is that of a workload's record, is still the default.
pub fn earlier_defaults(image: &str, earlier_release: Option<&str>) -> Vec<String> {
    if tag(image) != Some(DEFAULT_RELEASE) || earlier_release == Some(DEFAULT_RELEASE) {
        return Vec::new();
    }
    let with_tag = |tag: &str| format!("{}:{tag}", repository(image));
    match earlier_release {
        Some(release) => vec![with_tag(release)],
        None => vec![with_tag("latest"), with_tag("stable")],
    }
}

/// The first release whose API server proxy cannot be led to impersonate by a header (TS-2026-018).
pub const API_PROXY_FIX: &str = "v1.104.7";

/// Whether the tag proves that an API server proxy's image is older than [`API_PROXY_FIX`].
pub fn lacks_api_proxy_fix(image: &str) -> bool {
    Version::of(image).is_some_and(|version| Some(version) < Version::of_numbered_tag(API_PROXY_FIX))
}

/// An image's name without its tag and digest.
pub fn repository(image: &str) -> &str {
    let name = without_digest(image);
    match name.rsplit_once(':') {
        // A colon before a slash starts a registry's port.
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => name,
    }
}

fn tag(image: &str) -> Option<&str> {
    let last_segment = without_digest(image).rsplit('/').next()?;
    let (_, tag) = last_segment.split_once(':')?;
    Some(tag)
}

fn without_digest(image: &str) -> &str {
    image.split_once('@').map_or(image, |(name, _digest)| name)
}

/// The image that a class gives a proxy's container.
pub fn of_class(class: Option<&ProxyClass>) -> Option<&str> {
    let container = &class?.tailscale_container()?.container;
    container.image.as_deref().filter(|image| !image.is_empty())
}

/// The image that a user has chosen for a proxy, in its class or in the chart. `None` if it is the chart's default.
pub fn named<'a>(settings: &'a Settings, class: Option<&'a ProxyClass>) -> Option<&'a str> {
    if let Some(image) = of_class(class) {
        return Some(image);
    }
    if settings.proxy_image_is_default { None } else { Some(&settings.proxy_image) }
}

/// The image that a user has chosen for an API server group, in its class or in a setting. `None` for the default.
pub fn named_for_api_server<'a>(settings: &'a Settings, class: Option<&'a ProxyClass>) -> Option<&'a str> {
    if let Some(image) = of_class(class) {
        return Some(image);
    }
    if settings.k8s_proxy_image == DEFAULT_K8S_PROXY_IMAGE { None } else { Some(&settings.k8s_proxy_image) }
}

/// What we may ask of a proxy that not every release can do.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    HealthPort,
    EgressGroup,
    IngressGroup,
    ApiServerGroup,
    Redirect,
    AppCapabilities,
    RouteRedirect,
    ProxyProtocol,
    SendingProxyProtocol,
    ReadingProxyProtocol,
    OwnDomain,
    PeerRelay,
    SharedAcmeAccount,
}

impl Feature {
    /// What a user would call it, and the first minor version that has it.
    fn name_and_first_minor(self) -> (&'static str, u32) {
        match self {
            Self::HealthPort => ("a health port", 78),
            Self::EgressGroup => ("an egress ProxyGroup", 80),
            Self::IngressGroup => ("an ingress ProxyGroup", 84),
            Self::ApiServerGroup => ("a kube-apiserver ProxyGroup", 86),
            Self::Redirect => ("the annotation tailscale.com/http-redirect", 92),
            Self::AppCapabilities => ("the annotation tailscale.com/accept-app-caps", 92),
            Self::RouteRedirect => ("a route's redirect", 92),
            Self::ProxyProtocol => ("the annotation tailscale.com/proxy-protocol", 92),
            Self::SendingProxyProtocol => ("the API server proxy", 92),
            Self::ReadingProxyProtocol => ("the API server proxy", 96),
            Self::OwnDomain => ("a domain of your own", 100),
            Self::PeerRelay => ("a PeerRelay", 102),
            Self::SharedAcmeAccount => ("a shared ACME account", 104),
        }
    }

    /// Fails if the image is known to be too old for the feature. An image whose release is not known passes.
    pub fn check(self, image: &str) -> Result<(), Problem> {
        let (_, minor) = self.name_and_first_minor();
        let first_release = Version::Release { minor, patch: 0 };
        if Version::of(image).is_some_and(|version| version < first_release) {
            return Err(self.refusal(image));
        }
        Ok(())
    }

    /// The problem of an image that is too old for the feature.
    pub fn refusal(self, image: &str) -> Problem {
        let (feature, minor) = self.name_and_first_minor();
        problem!(
            ProxyImageTooOld,
            "{feature} needs Tailscale v1.{minor} or later, and the image is {image}; name a newer one in the chart's \
             proxyConfig or in a ProxyClass, and run `tailkeeper refresh` if the workload runs an older Pod template"
        )
    }
}

/// The image that a StatefulSet runs.
pub fn running(view: &View, workload: &str) -> Option<String> {
    let image = |live: &Object| live.body::<StatefulSet>()?.spec.template.image.clone();
    view.aspect(Kind::STATEFUL_SET, &view.local_name(workload), image)?
}

/// Fails if the StatefulSet's image is too old for the feature, or that of a Pod which has yet to be replaced.
pub fn check_all_pods(view: &View, workload: &str, feature: Feature) -> Result<(), Problem> {
    if let Some(image) = running(view, workload) {
        feature.check(&image)?;
    }
    let image_of = |pod: &Object| Some(pod.body::<Pod>()?.image()?.to_owned());
    let replicas = |live: &Object| Some(live.body::<StatefulSet>()?.spec.replicas);
    let replicas = view.aspect(Kind::STATEFUL_SET, &view.local_name(workload), replicas).flatten();
    for ordinal in 0..replicas.unwrap_or_default() {
        if let Some(Some(image)) = view.aspect(Kind::POD, &view.local_name(&replica_name(workload, ordinal)), image_of)
        {
            feature.check(&image)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_is_safe_only_if_the_tags_show_it() {
        for (from, to, may, is) in [
            ("t:v1.106.5", "t:v1.102.3", true, true),
            ("t:v1.94.2", "mirror:5000/t:v1.102.3", false, false),
            ("t:v1.102.5@sha256:0", "t:v1.102.3", true, true),
            ("t:v1.102", "t:v1.102.3", true, true),
            ("t:unstable-v1.105.10", "t:v1.104.1-corp", true, true),
            ("t:stable", "t:v1.102.3", true, true),
            ("t:unstable", "t", true, true),
            ("t:v1.106.5", "host:5000/t", false, false),
            ("t@sha256:0", "t:v1.102.3", true, false),
            ("t:stable@sha256:0", "t:stable", false, false),
            ("t:v1.94.2", "t:corp-7", true, false),
            ("t:corp-7", "t:corp-7", false, false),
        ] {
            assert_eq!((may_downgrade(from, to), is_downgrade(from, to)), (may, is), "{from} to {to}");
        }
    }

    #[test]
    fn a_feature_is_refused_only_on_a_release_that_is_known_to_lack_it() {
        let passes = |image| Feature::SharedAcmeAccount.check(image).is_ok();
        assert!(["t:v1.104.0", "t:v1.104", "t:stable", "t@sha256:0", "t:v1.2.3", "t:1.90"].into_iter().all(passes));
        let refusal = Feature::SharedAcmeAccount.check("t:v1.102.3").unwrap_err();
        assert!(refusal.message().starts_with("a shared ACME account needs Tailscale v1.104 or later"));
    }

    #[test]
    fn only_an_image_of_the_default_release_had_another_before_an_upgrade() {
        let default = format!("t:{DEFAULT_RELEASE}");
        assert_eq!(earlier_defaults(&default, None), ["t:latest", "t:stable"]);
        assert_eq!(earlier_defaults(&default, Some("v1.100.1")), ["t:v1.100.1"]);
        assert!(earlier_defaults(&default, Some(DEFAULT_RELEASE)).is_empty());
        assert!(earlier_defaults("t:v1.102.3", None).is_empty());
    }

    #[test]
    fn a_registrys_port_is_no_tag() {
        assert_eq!(["h:5000/t", "h:5000/t:v1", "h:5000/t:v1@sha256:0"].map(repository), ["h:5000/t"; 3]);
    }
}
