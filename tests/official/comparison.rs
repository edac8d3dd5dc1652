//! One scenario under each operator, then from the official one to ours and back.

use anyhow::{Result, ensure};
use serde_json::Value;
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Official, Sandbox};

use crate::harness::operator;
use crate::populated_cluster::{Footprint, Handover, PopulatedCluster, SNAPSHOT, Scenario, Takeover};

pub fn run(official: &Official, scenario: &Scenario, update_snapshot: bool) -> Result<()> {
    let name = scenario.name;
    let (ours, theirs) = (scenario.configure(operator()), scenario.configure(official.operator()));
    let our_footprint = {
        let w = Scenario::world(Sandbox::builder()).with_operator(&ours);
        Footprint::of(&PopulatedCluster::build(&w, scenario, w.operator()))
    };
    let w = Scenario::world(official.sandbox()?);
    let outgoing = w.add_operator(&theirs);
    let cluster = PopulatedCluster::build(&w, scenario, &outgoing);
    let differences = Footprint::of(&cluster).differences(&our_footprint);
    differences.iter().for_each(|difference| println!("{difference}"));
    println!("{name}: {} objects compared, {} differences", our_footprint.len(), differences.len());
    if update_snapshot && differences.is_empty() {
        std::fs::write(SNAPSHOT, our_footprint.to_string())?;
    }

    outgoing.stop()?;
    w.install_beside()?;
    let Takeover { operator, plan, pods, objects_written } = cluster.take_over();
    for write in plan["writes"].items().iter().filter(|write| write["namespace"] == NAMESPACE) {
        println!("  {} {} {} {}", write["verb"].text(), write["kind"].text(), write["name"].text(), write["fields"]);
    }
    let is_about_recordings = |warning: &Value| warning["message"].text().contains("the recordings are in an emptyDir");
    ensure!(plan["warnings"].items().iter().all(is_about_recordings), "plan warned: {}", plan["warnings"]);
    println!(
        "{name}: take-over restarted 0 of {pods} Pods, left the tailnet alone, and wrote the {objects_written} objects that plan named"
    );

    operator.stop()?;
    let handover = Handover::begin(&cluster);
    outgoing.restart()?;
    let pods = handover.assert_seamless();
    println!("{name}: the way back restarted 0 of {pods} Pods and left the tailnet alone");

    outgoing.stop()?;
    operator.restart()?;
    // An edit that came before it had inherited the templates again would wait for a refresh.
    cluster.settle();
    if name == Scenario::variations().name {
        cluster.assert_class_fields_can_go();
    }
    cluster.demolish();
    println!("{name}: tailkeeper removed what the official operator had made");
    ensure!(differences.is_empty(), "the operators differ");
    Ok(())
}
