//! What the tenants, the administrator and the tailnet can do, as data that can be printed and played again.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use tailkeeper_api::gateway::{Gateway, HttpRoute, TcpRoute};
use tailkeeper_engine::Kind;

use crate::cache::Body;

/// A namespace. Its TenantPolicy has the same name.
pub type Tenant = &'static str;

pub const TENANTS: [Tenant; 2] = ["red", "blue"];
/// The operator's own tag, which needs no grant.
pub const DEFAULT_TAG: &str = "tag:k8s";
/// The tag that the tailnet sometimes refuses.
pub const UNOWNED_TAG: &str = "tag:new";
pub const ROUTE_NAMES: [&str; 7] = ["r1", "r2", "tcp", "big1", "big2", "big3", "big4"];

pub fn other(tenant: Tenant) -> Tenant {
    if tenant == TENANTS[0] { TENANTS[1] } else { TENANTS[0] }
}

pub fn own_name(tenant: Tenant) -> &'static str {
    if tenant == TENANTS[0] { "red-shop" } else { "blue-shop" }
}

/// One of a tenant's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    pub kind: Kind,
    pub tenant: Tenant,
    pub name: &'static str,
}

impl Id {
    pub fn gateway(tenant: Tenant) -> Self {
        Self { kind: Gateway::KIND, tenant, name: "gw" }
    }

    pub fn route(tenant: Tenant, name: &'static str) -> Self {
        Self { kind: if name == "tcp" { TcpRoute::KIND } else { HttpRoute::KIND }, tenant, name }
    }

    pub fn routes() -> impl Iterator<Item = Self> {
        TENANTS.into_iter().flat_map(|tenant| ROUTE_NAMES.map(|name| Self::route(tenant, name)))
    }

    /// Every object that can ask for a name or a proxy.
    pub fn proxies() -> impl Iterator<Item = Self> {
        let names = [(Kind::INGRESS, "a"), (Kind::INGRESS, "b"), (Kind::SERVICE, "a"), (Kind::SERVICE, "b")];
        let others = TENANTS.into_iter().flat_map(move |tenant| names.map(|(kind, name)| Self { kind, tenant, name }));
        others.chain(TENANTS.map(Self::gateway))
    }

    /// Each route has a port of its own on its backend, so that a proxy's config shows whose a path is.
    pub fn backend_port(self) -> usize {
        8000 + Self::routes().position(|route| route == self).unwrap()
    }

    pub fn key(self) -> String {
        format!("{}/{}", self.tenant, self.name)
    }
}

impl Display for Id {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} {}", self.kind.name, self.key())
    }
}

/// What an Ingress, a Service or a Gateway asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub hostname: &'static str,
    pub group: Option<&'static str>,
    pub tag: Option<&'static str>,
    /// Makes a Service an egress Service.
    pub target: Option<&'static str>,
    /// A class other than ours.
    pub class: Option<&'static str>,
    pub funnel: bool,
    pub retain: bool,
    pub finalizer: Option<&'static str>,
}

impl Display for Request {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "hostname {}", self.hostname)?;
        let Self { group, tag, target, class, finalizer, .. } = self;
        let fields = [("group", group), ("tags", tag), ("target", target), ("class", class), ("finalizer", finalizer)];
        for (field, value) in fields {
            if let Some(value) = value {
                write!(f, ", {field} {value}")?;
            }
        }
        for (switch, is_on) in [("Funnel", self.funnel), ("Retain", self.retain)] {
            if is_on {
                write!(f, ", {switch}")?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Paths {
    One(&'static str),
    /// So many long ones that a few such routes fill a group's config.
    Many,
    /// As many, and the first rule's are long redirects.
    ManyWithRedirects,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Route {
    pub gateway: Tenant,
    pub backend: Tenant,
    pub paths: Paths,
}

/// The test's own model of a TenantPolicy. It has no patterns.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grants {
    pub rights: BTreeSet<Right>,
    pub most_names: Option<usize>,
    pub revoke: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Hostname(String),
    Tag(String),
    Group(String),
    Target(String),
    Standalone,
    Funnel,
}

impl Right {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Hostname(_) => "hostname",
            Self::Tag(_) => "tag",
            Self::Group(_) => "group",
            Self::Target(_) => "target",
            Self::Standalone => "standalone proxy",
            Self::Funnel => "Funnel",
        }
    }
}

impl Display for Right {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Hostname(value) | Self::Tag(value) | Self::Group(value) | Self::Target(value) => {
                write!(f, "{} {value}", self.noun())
            }
            Self::Standalone | Self::Funnel => f.write_str(self.noun()),
        }
    }
}

impl Grants {
    /// What each tenant has when a history starts.
    pub fn initial(tenant: Tenant) -> Self {
        let mut rights = BTreeSet::from(["in", "in2", "out"].map(|group| Right::Group(group.into())));
        rights.insert(Right::Hostname(own_name(tenant).into()));
        rights.insert(Right::Target("db.tail1.ts.net".into()));
        rights.insert(Right::Standalone);
        Self { rights, ..Self::default() }
    }

    pub fn change(&mut self, change: &Change) {
        match change {
            Change::Grant(right) => {
                self.rights.insert(right.clone());
            }
            Change::Withdraw(right) => {
                self.rights.remove(right);
            }
            Change::LimitNames(most) => self.most_names = *most,
            Change::SetRevoke(revoke) => self.revoke = *revoke,
        }
    }
}

/// An edit of a TenantPolicy.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Grant(Right),
    Withdraw(Right),
    LimitNames(Option<usize>),
    SetRevoke(bool),
}

/// A tenant's write to one of its objects.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Apply(Request),
    /// Drops all other annotations and finalizers, as `kubectl replace` does.
    Replace(Request),
    Route(Route),
    Annotate(&'static str, Option<&'static str>),
    SetFinalizer(Option<&'static str>),
    /// Puts on it the sealed records that an object, perhaps this one, had so many versions ago.
    CopyRecords {
        from: Id,
        age: usize,
    },
    /// Puts on it unsealed records with its own UID, which claim this name and the device that has it.
    ForgeRecords(&'static str),
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    Write(Id, Write),
    /// A tenant makes or deletes the ReferenceGrant that opens its backend to the other's routes.
    ShareBackend(Tenant, bool),
    Policy(Tenant, Change),
    RefuseTag(bool),
    /// The operator gets only so far before the next act.
    Passes(u8),
    Restart,
    Rest,
}

impl Display for Act {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Write(id, Write::Apply(request)) => write!(f, "apply {id}: {request}"),
            Self::Write(id, Write::Replace(request)) => write!(f, "replace {id}: {request}"),
            Self::Write(id, Write::Route(Route { gateway, backend, paths })) => {
                write!(f, "apply {id}: on the Gateway of {gateway}, to the backend of {backend}, paths {paths:?}")
            }
            Self::Write(id, Write::Annotate(key, Some(value))) => write!(f, "annotate {id} {key}={value}"),
            Self::Write(id, Write::Annotate(key, None)) => write!(f, "annotate {id} {key}-"),
            Self::Write(id, Write::SetFinalizer(Some(finalizer))) => write!(f, "add the finalizer {finalizer} to {id}"),
            Self::Write(id, Write::SetFinalizer(None)) => write!(f, "take all finalizers off {id}"),
            Self::Write(id, Write::CopyRecords { from, age }) => {
                write!(f, "copy to {id} the records that {from} had {age} versions ago")
            }
            Self::Write(id, Write::ForgeRecords(name)) => write!(f, "forge records of {name} on {id}"),
            Self::Write(id, Write::Delete) => write!(f, "delete {id}"),
            Self::ShareBackend(tenant, true) => write!(f, "apply the ReferenceGrant of {tenant}"),
            Self::ShareBackend(tenant, false) => write!(f, "delete the ReferenceGrant of {tenant}"),
            Self::Policy(tenant, Change::Grant(right)) => write!(f, "policy {tenant}: grant {right}"),
            Self::Policy(tenant, Change::Withdraw(right)) => write!(f, "policy {tenant}: withdraw {right}"),
            Self::Policy(tenant, Change::LimitNames(most)) => write!(f, "policy {tenant}: limits.names {most:?}"),
            Self::Policy(tenant, Change::SetRevoke(revoke)) => write!(f, "policy {tenant}: revoke {revoke}"),
            Self::RefuseTag(true) => write!(f, "the tailnet refuses {UNOWNED_TAG}"),
            Self::RefuseTag(false) => write!(f, "the tailnet accepts {UNOWNED_TAG}"),
            Self::Passes(count) => write!(f, "{count} passes run"),
            Self::Restart => f.write_str("the operator restarts"),
            Self::Rest => f.write_str("all comes to rest"),
        }
    }
}
