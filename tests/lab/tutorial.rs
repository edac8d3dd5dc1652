//! docs/tutorial.md, from its third step on.

use anyhow::{Context, Result, ensure};
use tailkeeper_sandbox::lab::{Image, run};

use crate::{guide::script, inbound::USER, trial::Trial};

const APP: &str = "docker.io/traefik/whoami:v1.11";

pub fn as_written(t: &Trial) -> Result<()> {
    let follow = |heading: &str| run(&mut t.as_newcomer(&script(heading))?).context(heading.to_owned());
    run(t.command("ctr").args(["--namespace=k8s.io", "images", "tag", &Image::Web.reference(), APP]))?;
    // The lab has images and a control server of its own. Its values name them, and a CA that must be there first.
    run(&mut t.as_newcomer("kubectl create namespace tailscale")?)?;
    t.add_ca()?;
    let install = script("3. Install the operator").replace("helm install", r#"helm install -f "$VALUES""#);
    run(&mut t.as_newcomer(&install)?).context("3. Install the operator")?;
    t.add_proxy_class()?;

    let answer = follow("4. Put an app on the tailnet")?;
    ensure!(answer.contains(USER), "the app did not answer: {answer}");
    let denial = follow("5. Make a mistake").err().context("the mistake was admitted")?;
    let status = follow("6. Break the app")?;
    let page = include_str!("../../docs/tutorial.md");
    let shown = page.split("```text\n").skip(1).flat_map(|block| block.split("```").next().unwrap_or_default().lines());
    for line in shown {
        ensure!(format!("{denial:#}\n{status}").contains(line), "nothing printed {line:?}:\n{denial:#}\n{status}");
    }
    follow("7. Clean up")?;
    ensure!(t.cluster.list("Secret", "tailscale.com/parent-resource=hello")?.is_empty(), "the proxy's state is left");
    Ok(())
}
