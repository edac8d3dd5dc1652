//! The user's manual, followed page by page in a lab with nothing installed.

mod connecting;
mod installation;
mod reader;
mod serving;
mod tutorial;

use anyhow::{Result, ensure};

use crate::trial::Trial;
use reader::{Page, Reader};

/// Each page that has commands, but for two that other scenarios follow: the moves from ingress-nginx and from the
/// official operator. With it go the headings whose commands cannot run here.
const PAGES: [(Page, &[&str]); 18] = [
    // These compile. `--release` installs what they make, and the Node imports the image as k3s would.
    (tutorial::README, &["tailkeeper"]),
    (tutorial::TUTORIAL, &["2. Build tailkeeper", "Without a registry"]),
    // "Install" has the README's command.
    (installation::INSTALL, &["Make a release", "Install"]),
    (installation::CHECK, &[]),
    (installation::MONITORING, &[]),
    (installation::SECURITY, &[]),
    (installation::TROUBLESHOOTING, &[]),
    (serving::INGRESS, &[]),
    (serving::ACCESS, &[]),
    (serving::HIGH_AVAILABILITY, &[]),
    (serving::PROXIES, &[]),
    // The end-to-end tests run these, as they take two clusters.
    (serving::IDENTITY, &["Save", "Restore"]),
    (serving::GATEWAY, &[]),
    (serving::OWN_DOMAINS, &[]),
    (connecting::EGRESS, &[]),
    // The recorder's source is not public.
    (connecting::CONNECTOR, &["Record sessions"]),
    (connecting::API_SERVER, &[]),
    // `--headscale` makes its client in the same way.
    (connecting::TAILNETS, &["Use Headscale"]),
];

pub fn as_written(t: &Trial) -> Result<()> {
    let r = &Reader::new(t);
    r.shell(r#"printf %s "$OAUTH_ID" > client_id; printf %s "$OAUTH_SECRET" > client_secret"#)?;
    installation::check_rendered_manifests(r)?;
    installation::without_helm(r)?;
    tutorial::quickstart(r)?;

    serving::standalone(r)?;
    serving::with_a_class(r)?;
    serving::on_a_group(r)?;
    installation::troubleshoot(r)?;
    serving::behind_a_gateway(r)?;
    connecting::egress(r)?;
    connecting::routers_and_relays(r)?;
    connecting::further_tailnet(r)?;
    connecting::api_server(r)?;

    installation::give_argocd_its_health_checks(r)?;
    installation::look_after(r)?;
    installation::uninstall(r)?;
    tutorial::readme(r)?;

    for (page, elsewhere) in PAGES {
        let left_out = r.not_followed(page);
        ensure!(left_out == elsewhere, "{} has commands under {left_out:?} that were not run", page.file);
    }
    Ok(())
}
