//! What a cluster needs of one tailnet.

use std::collections::BTreeMap;

use tailkeeper_api::{ProxyGroup, ProxyGroupType};
use tailkeeper_engine::{Kind, Name, Object};

use crate::base::{Listener, TailnetName};
use crate::cache::{Body, ObjectExt, View};
use crate::policy::admit;
use crate::records::devices;
use crate::records::faults::{self, Fault, Item};
use crate::tailnet::tags;

/// What the cluster says of the tailnet that its proxies are on.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Proxies {
    /// Its objects could not be read.
    #[default]
    Unknown,
    /// There is no installation yet.
    None,
    /// The client knows their devices, and can tell whether it is on their tailnet.
    Known,
    /// The operator has recorded that its credentials are another tailnet's.
    Elsewhere,
}

#[derive(Default)]
pub struct Needs {
    /// Each list of tags that is asked for, with the first that asks for it. A list is permitted or refused as a whole.
    pub tags: Vec<TagRequest>,
    /// An object that needs Tailscale Services.
    pub user_of_services: Option<String>,
    /// An object that needs certificates.
    pub user_of_https: Option<String>,
    pub proxies: Proxies,
}

pub struct TagRequest {
    pub tags: Vec<String>,
    pub requester: String,
}

impl Needs {
    /// Before an installation, when no object tells what will be used.
    pub fn before_installation(default_tags: &[String]) -> Self {
        Self {
            tags: vec![default_request(default_tags)],
            user_of_services: None,
            user_of_https: Some("every Ingress and API server proxy".into()),
            proxies: Proxies::None,
        }
    }

    pub fn of(view: &View, tailnet: &TailnetName) -> Self {
        let mut needs = Self::default();
        if *tailnet == TailnetName::OWN {
            needs.tags.push(default_request(&view.settings.default_tags));
            if let Some(api_proxy) = &view.settings.api_proxy {
                needs.add_tags(api_proxy.tags.clone(), "the API server proxy");
                needs.user_of_https = Some("the API server proxy".into());
            }
        }

        needs.proxies = match faults::of(view, tailnet, Item::Credentials) {
            Some(Fault::WrongTailnet) => Proxies::Elsewhere,
            _ => Proxies::Known,
        };

        // In order, so that the same objects are named on each run.
        let parents: BTreeMap<_, _> = view.parents().map(|parent| ((parent.kind, parent.name()), parent)).collect();
        for parent in parents.into_values() {
            if tailnet_of(view, parent).as_ref() != Some(tailnet) {
                continue;
            }
            // The operator mints no key for an object that is refused, as for tags that a TenantPolicy withholds.
            if !parent.meta.is_deleting() && parent.is_ours(view) && admit(view, parent).is_ok() {
                needs.add_object(view, parent);
            }
        }
        needs
    }

    fn add_object(&mut self, view: &View, object: &Object) {
        let name = format!("{} {}", object.kind, object.name());
        self.add_tags(object.requested_tags(view.settings), &name);

        let group_type = object.body::<ProxyGroup>().map(|group| group.spec.type_);
        let is_api_server = group_type == Some(ProxyGroupType::KubeApiServer);
        if is_api_server || group_type == Some(ProxyGroupType::Ingress) {
            self.user_of_services.get_or_insert(name.clone());
        }
        if is_api_server || object.kind == Kind::INGRESS || has_listener_with_certificate(view, object) {
            self.user_of_https.get_or_insert(name);
        }
    }

    fn add_tags(&mut self, tags: Vec<String>, requester: &str) {
        if !self.tags.iter().any(|known| tags::same(&known.tags, &tags)) {
            self.tags.push(TagRequest { tags, requester: requester.into() });
        }
    }
}

fn has_listener_with_certificate(view: &View, object: &Object) -> bool {
    let Some(exposer) = object.exposer() else { return false };
    object.claimed_name().is_some()
        && (exposer.listeners)(view, object, None).is_ok_and(|all| all.iter().any(Listener::needs_certificate))
}

pub fn default_request(tags: &[String]) -> TagRequest {
    TagRequest { tags: tags.to_vec(), requester: "the proxies' default".into() }
}

/// The tailnet of an object's devices or Tailscale Service. `None` if it has neither.
fn tailnet_of(view: &View, object: &Object) -> Option<TailnetName> {
    if object.kind.is_namespaced
        && let Some(group) = object.exposer().and_then(|exposer| (exposer.group)(object))
    {
        // An egress Service on a group has no name of its own.
        object.claimed_name()?;
        let group = view.object(ProxyGroup::KIND, &Name::global(group))?;
        return Some(devices::tailnet_of(group));
    }
    object.devices()?;
    Some(devices::tailnet_of(object))
}
