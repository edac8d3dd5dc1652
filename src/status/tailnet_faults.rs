//! What the [record of a tailnet's faults](faults) means for an object, and the fix.

use tailkeeper_api::Target;

use super::diagnosis::logs_command;
use super::replicas::Replica;
use crate::base::{Problem, TailnetName, problem};
use crate::cache::View;
use crate::records::NameEntry;
use crate::records::faults::{self, Fault, Item};

const MACHINES: &str = "on the admin console's Machines page";

/// Why no traffic reaches the replica, although its Pod may look well.
pub fn of_device(view: &View, tailnet: &TailnetName, replica: &Replica) -> Option<Problem> {
    let name = &replica.name;
    let problem = match device_fault(view, tailnet, replica)? {
        Fault::Gone(_) => problem!(
            DeviceGone,
            "the tailnet no longer has the device of {name}, whose Pod gets a restart so that it asks for a new one; if \
             this stays, delete Secret {name} and the Pod"
        ),
        // A device that was seen offline under an earlier Pod says nothing of this one.
        Fault::Offline(pod_uid) if replica.is_logged_in() && replica.pod_uid() == pod_uid.as_ref() => problem!(
            DeviceOffline,
            "{name} runs but has lost the control server; check its network path, and see {}",
            logs_command(view, name)
        ),
        Fault::Expired => problem!(
            DeviceExpired,
            "the node key of {name} has expired; disable key expiry for it {MACHINES}, or delete its Pod for a new device"
        ),
        Fault::NotApproved => {
            problem!(DeviceNotApproved, "the device of {name} awaits approval; approve it {MACHINES}")
        }
        Fault::LockedOut => problem!(
            DeviceLockedOut,
            "Tailnet Lock shuts out the device of {name}; sign it with `tailscale lock sign` on a signing node"
        ),
        _ => return None,
    };
    Some(problem)
}

/// The problem of a replica that advertises routes, or itself as an exit node, without approval.
pub fn of_routes(view: &View, tailnet: &TailnetName, replica: &Replica) -> Option<Problem> {
    let name = &replica.name;
    let problem = match device_fault(view, tailnet, replica)? {
        Fault::RoutesNotApproved(routes) => problem!(
            RouteNotApproved,
            "{name} advertises routes that are not approved, such as {}; approve them {MACHINES}, or add its tag to \
             autoApprovers.routes in the tailnet's policy",
            routes.join(", ")
        ),
        Fault::ExitNodeNotApproved => problem!(
            ExitNodeNotApproved,
            "{name} is not approved as an exit node; approve it {MACHINES}, or add its tag to autoApprovers.exitNode in \
             the tailnet's policy"
        ),
        _ => return None,
    };
    Some(problem)
}

fn device_fault(view: &View, tailnet: &TailnetName, replica: &Replica) -> Option<Fault> {
    let device = replica.device()?;
    faults::of(view, tailnet, Item::Device(device.clone()))
}

/// Why an egress Service's target cannot be reached on the tailnet.
pub fn of_target(view: &View, tailnet: &TailnetName, target: Target) -> Option<Problem> {
    let key = faults::target_key(target);
    let state = match faults::of(view, tailnet, Item::Target(key.clone()))? {
        Fault::Missing => {
            return Some(problem!(
                TargetMissing,
                "no device, Tailscale Service or approved route on the tailnet has {key}; correct the annotation, or \
                 have the target join. Two targets are reported missing although they exist: a device shared from \
                 another tailnet and named by address (use its MagicDNS name), and an extra DNS record (use its \
                 address, or a ProxyGroup)"
            ));
        }
        Fault::Expired => "has an expired node key; log it in again",
        Fault::NotApproved => "awaits approval; approve it in the admin console",
        Fault::LockedOut => "is shut out by Tailnet Lock; sign it with `tailscale lock sign` on a signing node",
        _ => "is offline; start it, or check its network",
    };
    Some(problem!(TargetOffline, "the device that has or routes {key} {state}"))
}

/// The problem of a Tailscale Service that none of its group's replicas is approved, or fit, to host.
pub fn of_service(view: &View, entry: &NameEntry) -> Option<Problem> {
    let NameEntry { name, tailnet, group } = entry;
    if let Fault::PortsMissing(declared) = faults::of(view, tailnet, Item::Service(name.clone()))? {
        return Some(problem!(
            TailscaleServicePortsMissing,
            "the tailnet sends {name} only to hosts that serve all of {}, and finds none in ProxyGroup {group:?}; give \
             the name the same ports in each cluster that shares it, or else see the logs of the group's Pods",
            declared.join(", ")
        ));
    }
    Some(problem!(
        TailscaleServiceNotApproved,
        "no replica of ProxyGroup {group:?} is approved to host {name}; approve them on the admin console's Services \
         page, or add the group's tag to autoApprovers.services in the tailnet's policy"
    ))
}

/// The problem of credentials that are refused, or that belong to another tailnet.
pub fn of_credentials(view: &View, tailnet: &TailnetName) -> Option<Problem> {
    let problem = match faults::of(view, tailnet, Item::Credentials)? {
        Fault::Refused(why) => problem!(
            CredentialsRefused,
            "the credentials of {tailnet} have stopped working, so running proxies go on but nothing can change: {why}"
        ),
        _ => problem!(
            WrongTailnet,
            "the credentials of {tailnet} are for another tailnet than its proxies are on, so running proxies go on \
             but nothing can change; put the right ones back. If these are right and their tailnet has no devices, add \
             any device to it. To change tailnets on purpose, delete the objects first, \
             under the old credentials. If those are lost, delete the proxies' state Secrets and Pods: each becomes a \
             new device, and the old devices are left on the old tailnet"
        ),
    };
    Some(problem)
}
