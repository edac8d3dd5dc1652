//! A guided tour with real kubectl. Each step checks what it shows, so a tour that ends has proved it.

use std::{io::Write, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};

use crate::{Hold, NAMESPACE, ObjectExt, Operator, OperatorSpec, Sandbox, Tool};

const GROUP: &str = "\
apiVersion: tailscale.com/v1alpha1
kind: ProxyGroup
metadata:
  name: edge
spec:
  type: ingress
";

const INGRESS: &str = "\
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: shop
  annotations:
    tailscale.com/proxy-group: edge
spec:
  ingressClassName: tailscale
  tls:
    - hosts: [shop, store]
  defaultBackend:
    service: {name: shop, port: {number: 80}}
";

const GROUP_COLUMNS: &str = "custom-columns=NAME:.metadata.name,\
    AVAILABLE:.status.conditions[?(@.type==\"ProxyGroupAvailable\")].status,\
    READY:.status.conditions[?(@.type==\"ProxyGroupReady\")].status,\
    PODS:.status.conditions[?(@.type==\"ProxyGroupAvailable\")].message,\
    DEVICES:.status.devices[*].hostname,\
    TAILNET-IPS:.status.devices[*].tailnetIPs[0]";

/// The cluster as the tour left it. It runs until this is dropped.
pub struct Demo {
    pub operator: Arc<Operator>,
    pub sandbox: Sandbox,
}

/// Starts a sandbox with the operator `binary`, and writes the tour to `out`.
pub fn run(binary: &Path, out: &mut dyn Write) -> Result<Demo> {
    Tool::Kubectl.locate()?;
    writeln!(out, "Starting etcd, kube-apiserver and kube-controller-manager, and applying deploy/install.yaml ...")?;
    let sandbox = Sandbox::builder().start()?;
    writeln!(out, "Starting tailkeeper, with a simulated kubelet, proxies and tailnet ...")?;
    let operator = sandbox.start_operator(&OperatorSpec::new(binary))?;
    let tour = Tour { sandbox: &sandbox, out }.give();
    tour.map_err(|error| anyhow::anyhow!("{error:#}{}", sandbox.diagnostics()))?;
    Ok(Demo { operator, sandbox })
}

struct Tour<'a> {
    sandbox: &'a Sandbox,
    out: &'a mut dyn Write,
}

impl Tour<'_> {
    fn give(&mut self) -> Result<()> {
        let kubelet = self.sandbox.kubelet();
        let logins = ["edge-0", "edge-1"].map(|pod| kubelet.hold(pod, Hold::Login));

        self.heading("The webhook fills in a default: this ProxyGroup does not say how many replicas it has.")?;
        ensure!(self.apply("group.yaml", GROUP)?.succeeded, "the ProxyGroup was refused");
        let replicas = self.kubectl(&["get", "proxygroup", "edge", "-o", "jsonpath={.spec.replicas}"])?;
        ensure!(replicas.text == "2", "replicas was not defaulted");

        self.heading("It refuses what can never work: a Tailscale Service has one name, but this Ingress has two.")?;
        let refusal = self.apply("ingress.yaml", INGRESS)?;
        ensure!(!refusal.succeeded && refusal.text.contains("spec.tls"), "the Ingress was not refused for its hosts");

        self.heading("The reconciler has made the Pods. No proxy has logged in to the tailnet yet.")?;
        self.show_group(0)?;
        let [first, second] = logins;
        self.heading("One logs in. The group is Available: it can carry traffic.")?;
        first.release();
        self.show_group(1)?;
        self.heading("The other logs in. The group is Ready.")?;
        second.release();
        self.show_group(2)?;

        self.heading("A Pod is deleted. Ready goes, and Available stays.")?;
        let successor = kubelet.hold("edge-1", Hold::Start);
        // kubectl would wait for ever if the successor took the name before its watch began.
        let deletion = self.kubectl(&["delete", "pod", "edge-1", "-n", NAMESPACE, "--wait=false"])?;
        ensure!(deletion.succeeded, "the Pod was not deleted");
        self.show_group(1)?;
        self.heading("Its successor starts, as the same device.")?;
        successor.release();
        self.show_group(2)
    }

    fn heading(&mut self, text: &str) -> Result<()> {
        Ok(writeln!(self.out, "\n# {text}")?)
    }

    /// Waits for the conditions that go with this many running replicas, and shows them.
    fn show_group(&mut self, running: usize) -> Result<()> {
        let status = |holds: bool| if holds { "True" } else { "False" };
        self.sandbox.cluster().wait("ProxyGroup", "edge", &mut |group| {
            group.is_some_and(|group| {
                let available = group.condition("ProxyGroupAvailable");
                available["message"].text().starts_with(&format!("{running}/2 "))
                    && available["status"] == status(running > 0)
                    && group.condition("ProxyGroupReady")["status"] == status(running == 2)
                    && group["status"]["devices"].items().len() == running
            })
        })?;
        ensure!(self.kubectl(&["get", "proxygroup", "edge", "-o", GROUP_COLUMNS])?.succeeded, "kubectl get failed");
        Ok(())
    }

    fn apply(&mut self, file: &str, manifest: &str) -> Result<Printed> {
        self.sandbox.write_file(file, manifest)?;
        write!(self.out, "$ cat {file}\n{manifest}")?;
        self.kubectl(&["apply", "-f", file])
    }

    fn kubectl(&mut self, args: &[&str]) -> Result<Printed> {
        writeln!(self.out, "$ kubectl {}", args.join(" ").replace(GROUP_COLUMNS, "custom-columns=..."))?;
        let mut command = self.sandbox.tool(Tool::Kubectl)?;
        let output = command.args(args).current_dir(self.sandbox.workspace.path("")).output().context("run kubectl")?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).trim_end().to_owned();
        writeln!(self.out, "{text}")?;
        Ok(Printed { succeeded: output.status.success(), text })
    }
}

struct Printed {
    succeeded: bool,
    text: String,
}
