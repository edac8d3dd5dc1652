//! The Helm steps of docs/migrating.md, as written, on a release of upstream's chart.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result, ensure};
use tailkeeper_sandbox::{NAMESPACE, ObjectExt, Official, Operator, OperatorSpec, assemble_chart};

use crate::guide;
use crate::harness::{self, BINARY, World, operator};
use crate::populated_cluster::{Handover, PopulatedCluster, Scenario};

const RELEASE: &str = "tailscale-operator";

pub fn run(official: &Official) -> Result<()> {
    let (w, folder) = (Scenario::world(Official::bare_sandbox()), tempfile::tempdir()?);
    let tailnet = w.tailnet().state();
    let chart = folder.path().join("official");
    assemble_chart(official.deploy_folder(), &chart)?;
    let values = format!(
        "loginServer={},oauth.clientId={},oauth.clientSecret={}",
        w.tailnet().url(),
        tailnet.client_id,
        tailnet.client_secret
    );
    w.helm(&["install", RELEASE, &chart.to_string_lossy(), "-n", NAMESPACE, "--create-namespace", "--set", &values])
        .success();
    let mut operators = [("operator", official.operator(), None), ("tailkeeper", operator(), None)];
    follow_deployments(&w, &mut operators)?;
    let scenario = Scenario::variations();
    let cluster = PopulatedCluster::build(&w, &scenario, operators[0].2.as_ref().context("the chart has no operator")?);
    let (handover, kept) = (Handover::begin(&cluster), identities(&cluster));

    let (reader, mut reigns) = (guide::Reader::new(BINARY)?, Vec::new());
    for heading in [guide::GUARD, guide::PLAN, guide::HELM, guide::CHECK, guide::STOP, guide::HELM_BACK] {
        let script = guide::script(heading);
        let output = harness::run(&mut reader.follow(w.command("/bin/sh"), heading));
        let found_changes = output.code == Some(1) && output.stdout.contains("Pods restarted: 0.");
        ensure!(output.code == Some(0) || found_changes, "this failed:\n{script}\n{}{}", output.stdout, output.stderr);
        follow_deployments(&w, &mut operators)?;
        reigns.extend(operators.iter().filter(|(.., running)| running.is_some()).map(|(name, ..)| *name));
        handover.assert_seamless();
        // Our chart adds a CRD.
        ensure!(
            identities(&cluster).is_superset(&kept),
            "this replaced a CRD, a resource or the proxies' RBAC:\n{script}"
        );
    }
    reader.assert_no_file_is_left();
    reigns.dedup();
    ensure!(reigns == ["operator", "tailkeeper", "operator"], "the operators ran in the order {reigns:?}");
    let pods = handover.assert_seamless();
    println!("migration: there and back with helm restarted 0 of {pods} Pods and kept {} objects", kept.len());
    Ok(())
}

/// Stands in for the kubelet: each operator runs, with its Deployment's account and settings, while that wants a Pod.
fn follow_deployments(w: &World, operators: &mut [(&str, OperatorSpec, Option<Arc<Operator>>)]) -> Result<()> {
    for (name, spec, running) in operators {
        let deployment = w.try_get("Deployment", name).filter(|deployment| deployment["spec"]["replicas"] != 0);
        match (deployment, &running) {
            (None, Some(operator)) => {
                operator.stop()?;
                *running = None;
            }
            (Some(deployment), None) => {
                let pod = &deployment["spec"]["template"]["spec"];
                let spec = spec.clone().service_account(&format!("{NAMESPACE}/{}", pod["serviceAccountName"].text()));
                let settings = pod["containers"][0]["env"].items().iter();
                let settings = settings.filter(|it| it["value"].is_string() && !it["name"].text().ends_with("_FILE"));
                let spec = settings.fold(spec, |spec, it| spec.env(it["name"].text(), it["value"].text()));
                *running = Some(w.add_operator(&spec));
            }
            _ => {}
        }
    }
    Ok(())
}

fn identities(cluster: &PopulatedCluster) -> BTreeSet<String> {
    let w = cluster.w;
    let rbac = ["ServiceAccount", "Role", "RoleBinding"].map(|kind| w.get(kind, "proxies"));
    let others = [w.get("IngressClass", "tailscale"), w.get("Secret", "operator"), w.get("Secret", "operator-oauth")];
    let objects = [w.list("CustomResourceDefinition", ""), cluster.objects(), rbac.into(), others.into()].concat();
    objects.iter().map(|object| object.uid().to_owned()).collect()
}
