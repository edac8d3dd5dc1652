//! Keeps a client from calling another tailnet than the one that a cluster's proxies are on.
//!
//! Credentials do not say which tailnet they are for, and there a foreign device looks just like a deleted one. So
//! each token is checked before its first use, by looking for the proxies' devices.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::client::Client;
use super::error::{Error, ErrorKind};
use super::listing::ListedDevice;
use super::token::Token;
use super::types::DeviceId;

/// How many devices are asked for one by one, before the whole list is.
const SINGLE_LOOKUPS: usize = 3;
/// How long a token that is another tailnet's is refused without a new check.
const REFUSAL_LASTS: Duration = Duration::from_secs(5);

/// A device that one of the cluster's proxies has logged in as.
pub struct KnownDevice {
    pub id: DeviceId,
    /// Its MagicDNS suffix.
    pub domain: Option<String>,
    /// Whether its proxy cannot log in, and asks for a new auth key.
    pub is_rejected: bool,
}

type KnownDevices = Box<dyn Fn() -> Vec<KnownDevice> + Send + Sync>;

pub(super) struct Guard {
    known_devices: KnownDevices,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_check: Option<LastCheck>,
    /// The last OAuth client or federated identity that passed. Each belongs to one tailnet for good.
    accepted_client: Option<String>,
}

struct LastCheck {
    token: Arc<Token>,
    result: Result<(), Error>,
    at: Instant,
}

impl LastCheck {
    /// Whether it answers a caller who came with `token` at the time `asked`.
    fn answers(&self, token: &Arc<Token>, asked: Instant) -> bool {
        if !Arc::ptr_eq(&self.token, token) {
            return false;
        }
        match &self.result {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::WrongTailnet => self.at.elapsed() < REFUSAL_LASTS,
            // Callers who queued behind a failing check share its result; else their deadlines would add up.
            Err(_) => self.at > asked,
        }
    }
}

/// What a tailnet's devices say of whether the proxies are on it.
#[derive(Debug, PartialEq)]
enum Evidence {
    SameTailnet,
    OtherTailnet,
    /// It has no device at all.
    Empty,
}

impl Guard {
    pub fn new(known_devices: KnownDevices) -> Self {
        Self { known_devices, state: Mutex::default() }
    }

    /// Has the next call check its token again.
    pub async fn forget(&self) {
        self.state.lock().await.last_check = None;
    }

    /// Fails unless the token is for the proxies' tailnet. `client` makes the calls, and must have no guard.
    ///
    /// The future is boxed, as the calls that it makes are the ones that it guards.
    pub fn check<'a>(&'a self, client: Client, token: &'a Arc<Token>) -> BoxFuture<'a, Result<(), Error>> {
        async move {
            let asked = Instant::now();
            let mut state = self.state.lock().await;
            if let Some(last) = &state.last_check
                && last.answers(token, asked)
            {
                return last.result.clone();
            }

            let known = (self.known_devices)();
            let was_accepted = state.accepted_client.as_deref() == Some(token.client_id());
            // With no proxy logged in, any tailnet will do. That is not remembered: a backup may yet bring some.
            if !known.is_empty() {
                let result = judge(&client, token, &known, was_accepted).await;
                state.last_check = Some(LastCheck { token: token.clone(), result: result.clone(), at: Instant::now() });
                result?;
            }
            state.accepted_client = Some(token.client_id().to_owned());
            Ok(())
        }
        .boxed()
    }
}

async fn judge(client: &Client, token: &Arc<Token>, known: &[KnownDevice], was_accepted: bool) -> Result<(), Error> {
    let evidence = look_for(client, known).await?;
    if client.token(None).await?.client_id() != token.client_id() {
        return Err(Error::new(ErrorKind::Transient, "the credentials changed while their tailnet was being checked"));
    }

    match evidence {
        Evidence::SameTailnet => Ok(()),
        // All its devices may have been deleted. Proxies that are all turned away bear that out.
        Evidence::Empty if was_accepted || known.iter().all(|device| device.is_rejected) => Ok(()),
        Evidence::Empty => Err(Error::new(
            ErrorKind::WrongTailnet,
            "the Tailscale credentials are for a tailnet with no devices, which may not be the one that the proxies are \
             on; put the right ones back, or if these are right, add any device to that tailnet",
        )),
        Evidence::OtherTailnet => Err(Error::new(
            ErrorKind::WrongTailnet,
            "the Tailscale credentials are for another tailnet than the proxies are on; put the right ones back",
        )),
    }
}

async fn look_for(client: &Client, known: &[KnownDevice]) -> Result<Evidence, Error> {
    for device in known.iter().take(SINGLE_LOOKUPS) {
        match client.get_listed_device(&device.id).await {
            Ok(Some(found)) if !found.is_external => return Ok(Evidence::SameTailnet),
            // A proxy names its own device, so no failure for one of them may be the last word.
            Err(error) if error.is_transient() => break,
            // It is not known how Tailscale refuses to show a foreign device.
            Ok(_) | Err(_) => {}
        }
    }
    Ok(evidence_in(&client.list_devices().await?, known))
}

fn evidence_in(listed: &[ListedDevice], known: &[KnownDevice]) -> Evidence {
    let own: Vec<&ListedDevice> = listed.iter().filter(|device| !device.is_external).collect();
    if own.is_empty() {
        return Evidence::Empty;
    }

    // By its ID, a device is found even after its tailnet was renamed.
    let ids: std::collections::HashSet<DeviceId> = own.iter().filter_map(|device| device.id()).collect();
    if known.iter().any(|device| ids.contains(&device.id)) {
        return Evidence::SameTailnet;
    }

    // Headscale lists no domain. It has one tailnet, so whatever credentials it accepts are for that.
    let Some(listed_domain) = own.iter().find_map(|device| device.domain()) else { return Evidence::SameTailnet };
    let known_domains: Vec<&String> = known.iter().filter_map(|device| device.domain.as_ref()).collect();
    if known_domains.is_empty() || known_domains.iter().any(|domain| domain.eq_ignore_ascii_case(listed_domain)) {
        return Evidence::SameTailnet;
    }
    Evidence::OtherTailnet
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tailnet_is_known_by_a_device_or_else_by_its_domain() {
        let id = DeviceId::parse("n1").unwrap();
        let known = [KnownDevice { id, domain: Some("tail1.ts.net".into()), is_rejected: false }];
        for (listed, expected) in [
            (json!([{ "nodeId": "n1", "name": "a.renamed.ts.net" }]), Evidence::SameTailnet),
            (json!([{ "nodeId": "n2", "name": "b.TAIL1.ts.net." }]), Evidence::SameTailnet),
            (json!([{ "nodeId": "n2", "name": "bare" }]), Evidence::SameTailnet),
            (json!([{ "nodeId": "n2", "name": "b.tail2.ts.net" }]), Evidence::OtherTailnet),
            (json!([{ "nodeId": "n1", "name": "a.tail1.ts.net", "isExternal": true }]), Evidence::Empty),
            (json!([]), Evidence::Empty),
        ] {
            let devices: Vec<ListedDevice> = serde_json::from_value(listed.clone()).unwrap();
            assert_eq!(evidence_in(&devices, &known), expected, "{listed}");
        }
    }
}
