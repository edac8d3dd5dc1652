//! Whether a tailnet has HTTPS and MagicDNS turned on. The operator's scopes do not cover reading either.

use tailkeeper_tailscale::api::RawAnswer;

use super::answers::Inspector;
use super::deadline::CallError;
use super::needs::Needs;
use super::report::Outcome;

struct Feature {
    name: &'static str,
    field: &'static str,
    scope: &'static str,
}

const HTTPS: Feature = Feature { name: "HTTPS", field: "httpsEnabled", scope: "networking_settings:read" };
const MAGIC_DNS: Feature = Feature { name: "MagicDNS", field: "magicDNS", scope: "dns:read" };

/// The outcomes for HTTPS and for MagicDNS.
pub async fn check(inspector: Inspector<'_>, needs: &Needs) -> (Outcome, Outcome) {
    let (settings, dns) = tokio::join!(
        inspector.get(&["tailnet", "-", "settings"], &[]),
        inspector.get(&["tailnet", "-", "dns", "preferences"], &[]),
    );
    // Headscale has no DNS preferences, and its `httpsEnabled` tells whether it serves TLS itself.
    let is_self_hosted = !inspector.client.base_url().ends_with(".tailscale.com");
    if is_self_hosted && dns.as_ref().is_ok_and(|answer| answer.status == 404) {
        let outcome = Outcome::not_possible("the control server does not show this setting");
        return (outcome.clone(), outcome);
    }
    (HTTPS.judge(settings, needs).into(), MAGIC_DNS.judge(dns, needs).into())
}

impl Feature {
    fn judge(&self, answer: Result<RawAnswer, CallError>, needs: &Needs) -> Result<Outcome, CallError> {
        let Self { name, field, scope } = self;
        let Some(is_on) = answer?.body[field].as_bool() else {
            return Ok(Outcome::not_possible(format_args!(
                "needs the scope {scope}; see whether {name} is on in the admin console, under DNS"
            )));
        };
        if is_on {
            return Ok(Outcome::passed(format_args!("{name} is on")));
        }
        Ok(match &needs.user_of_https {
            Some(user) => Outcome::failed(
                format_args!("{name} is off, and {user} needs it for a certificate"),
                format_args!("turn {name} on in the admin console, under DNS"),
            ),
            None => Outcome::passed(format_args!("{name} is off, and nothing needs a certificate yet")),
        })
    }
}
