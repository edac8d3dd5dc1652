//! The startup, readiness and liveness probes of a proxy's container.

use k8s_openapi::api::core::v1::{Container, EnvVar, ExecAction, HTTPGetAction, Probe};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tailkeeper_tailscale::proxy::LOCAL_PORT;

use super::image::Feature;
use super::pod::var;

/// The variable that has a proxy serve `/healthz`.
const HEALTH_SWITCH: &str = "TS_ENABLE_HEALTH_CHECK";
const DEFAULT_SOCKET: &str = "/tmp/tailscaled.sock";

/// How the kubelet can ask whether a proxy is logged in.
#[derive(Clone, Copy, PartialEq)]
pub enum HealthCheck {
    /// At a port that a variable opens.
    Port,
    /// At the port that an API server proxy always has.
    FixedPort,
    /// By the CLI, where that port is forwarded or taken.
    Command,
}

/// Gives the container its three probes, unless its ProxyClass has turned the health check off.
pub fn add_probes(main: &mut Container, health: HealthCheck) {
    let image = main.image.as_deref().unwrap_or_default();
    let env = main.env.get_or_insert_default();
    let switch = value_of(env, HEALTH_SWITCH);
    if switch.is_some_and(|value| value != "true") {
        return;
    }

    let probe = match health {
        HealthCheck::FixedPort => http_probe(),
        HealthCheck::Port if can_open_health_port(image, env) => {
            if switch.is_none() {
                env.push(var(HEALTH_SWITCH, "true"));
            }
            http_probe()
        }
        HealthCheck::Port | HealthCheck::Command => command_probe(env),
    };

    let probe = Probe { timeout_seconds: Some(5), success_threshold: Some(1), ..probe };
    // A proxy waits ten minutes for a new auth key, so it gets eleven to start.
    main.startup_probe = Some(Probe { period_seconds: Some(2), failure_threshold: Some(330), ..probe.clone() });
    main.readiness_probe = Some(Probe { period_seconds: Some(10), failure_threshold: Some(3), ..probe.clone() });
    main.liveness_probe = Some(Probe { period_seconds: Some(30), failure_threshold: Some(4), ..probe });
}

/// Whether the image has a health port, and no variable has moved that from its usual number or makes it fatal to open.
fn can_open_health_port(image: &str, env: &[EnvVar]) -> bool {
    let usual_port = format!(":{LOCAL_PORT}");
    let address = value_of(env, "TS_LOCAL_ADDR_PORT");
    let is_moved = address.is_some_and(|address| !address.ends_with(&usual_port));
    // A proxy that is to open the port exits on an address with no host, and on the variable that the switch replaced.
    let is_fatal = address == Some(usual_port.as_str())
        || value_of(env, "TS_HEALTHCHECK_ADDR_PORT").is_some_and(|address| !address.is_empty());
    !is_moved && !is_fatal && Feature::HealthPort.check(image).is_ok()
}

fn http_probe() -> Probe {
    let request = HTTPGetAction {
        path: Some("/healthz".into()),
        port: IntOrString::Int(LOCAL_PORT.into()),
        ..Default::default()
    };
    Probe { http_get: Some(request), ..Default::default() }
}

fn command_probe(env: &[EnvVar]) -> Probe {
    let socket = value_of(env, "TS_SOCKET").unwrap_or(DEFAULT_SOCKET);
    let command = vec!["tailscale".into(), format!("--socket={socket}"), "status".into(), "--peers=false".into()];
    Probe { exec: Some(ExecAction { command: Some(command) }), ..Default::default() }
}

/// The literal value of a variable. Of two with one name, the last counts.
fn value_of<'a>(env: &'a [EnvVar], name: &str) -> Option<&'a str> {
    env.iter().rfind(|variable| variable.name == name)?.value.as_deref()
}
