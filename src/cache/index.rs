//! The ways to find objects other than by name. A kind adds keys of its own through its descriptor.

use compact_str::CompactString;
use tailkeeper_engine::{IndexKey, Name};
use tailkeeper_rules::tenancy::Limited;
use tailkeeper_rules::{Claim, Dependency};
use tailkeeper_tailscale::api::DeviceId;

use crate::base::{ServiceName, Subject, TailnetName};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// A subject's children, Pods aside.
    Children(Subject),
    /// The Pods of a subject's workloads.
    Pods(Subject),
    /// The Pods that we write files for.
    FileReaders,
    /// The StatefulSets whose new Pod template waits for its turn.
    AwaitingTurn,
    /// The StatefulSet that has the turn.
    HavingTurn,
    /// The objects that ask for one name.
    Claim(Claim),
    /// The objects that run on one group or class.
    Dependants(Dependency),
    /// The objects that say they hold a Tailscale Service, or have yet to release it.
    Holders(ServiceName),
    /// The ConfigMaps that say who has a Tailscale Service, one for each tailnet.
    Registrations(ServiceName),
    /// Those of the holder with this UID.
    RegisteredBy(String),
    /// The Secrets with the state of a device, retained ones included.
    Device(TailnetName, DeviceId),
    /// The Secrets with the state of a device, by the first label of the device's name.
    DeviceName(TailnetName, String),
    /// The Secrets in which a replica has stored a device.
    ReplicaStates,
    /// The Secrets of retained devices, by namespace and hostname.
    Retained(String, String),
    /// The record of a child's deviations.
    Deviations(String),
    /// Those with contested fields, by subject.
    Contested(String),
    /// The Services, Ingresses and Gateways that name a ProxyGroup.
    GroupMembers(String),
    /// The objects whose devices or Tailscale Services are on a Tailnet.
    TailnetUsers(TailnetName),
    /// Our own records of those, which outlast an object that went without its finalizer.
    TailnetRecords(TailnetName),
    /// The ProxyGroupPolicies of a namespace.
    Policies(String),
    /// Its ReferenceGrants.
    Grants(String),
    /// The BackendTLSPolicies of a Service.
    TlsPolicies(Name),
    /// TenantPolicies, by the first label that their selector asks for.
    TenantPolicies(Option<(CompactString, CompactString)>),
    /// The objects of a namespace that TenantPolicies confine.
    Tenants(String),
    /// Those that ask for some of a limit, and our records of what is served for them.
    Charges(CompactString, Limited),
    /// The EndpointSlices of a Service.
    Slices(Name),
    /// The Service that holds a node port.
    NodePort(i32),
    /// The PodDisruptionBudgets that users made.
    ForeignBudgets,
    /// The Deployments and Pods of the official operator.
    OfficialOperator,
    /// The StatefulSets and Pods of ours that run as the chart's shared account.
    OnSharedAccount,
    /// The Roles that give proxies Secrets which they must lose.
    RolesToNarrow,
    /// The Events about the object with this UID.
    Events(String),
}

impl IndexKey for Index {}
