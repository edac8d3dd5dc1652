//! The objects that scenarios share. Those with a namespace go in `default`.

use anyhow::Result;
use serde_json::{Value, json};
use tailkeeper_sandbox::{NAMESPACE, lab::Lab};

use crate::trial::Trial;

pub const GROUP: &str = "tailscale.com/proxy-group";

pub fn resource(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "tailscale.com/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn annotated(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["annotations"][key] = value.into();
    object
}

impl Trial<'_> {
    /// Starts a Pod that answers with the scenario's name, and gives its Service.
    pub fn backend(&self) -> Result<Value> {
        self.apply(&Lab::web_pod(self.name, &["serve", self.name]))?;
        self.wait_true("Pod", &format!("default/{}", self.name), "Ready")?;
        self.apply(&self.service(self.name))
    }

    fn service(&self, name: &str) -> Value {
        let spec = json!({"selector": {"app": self.name}, "ports": [{"port": 80}]});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
    }

    /// A Service that puts the backend on the tailnet as `hostname`.
    pub fn exposed(&self, hostname: &str) -> Value {
        let mut service = annotated(self.service(&format!("{hostname}-exposed")), "tailscale.com/hostname", hostname);
        service["spec"]["type"] = "LoadBalancer".into();
        service["spec"]["loadBalancerClass"] = "tailscale".into();
        service
    }

    /// An Ingress that leads `path` at [`Trial::domain`] to the backend.
    pub fn ingress(&self, path: &str) -> Value {
        let backend = json!({"service": {"name": self.name, "port": {"number": 80}}});
        json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": self.name},
            "spec": {
                "ingressClassName": "tailscale",
                "tls": [{"hosts": [self.name]}],
                "rules": [{"http": {"paths": [{"path": path, "pathType": "Prefix", "backend": backend}]}}],
            },
        })
    }

    /// An egress Service for the lab's server, by its name.
    pub fn egress(&self, name: &str) -> Value {
        let spec = json!({"type": "ExternalName", "externalName": "placeholder", "ports": [{"port": 80}]});
        let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
        annotated(service, "tailscale.com/tailnet-fqdn", &self.server.name)
    }

    /// Starts a ProxyGroup named after the scenario, and waits until it is ready.
    pub fn group(&self, spec: Value) -> Result<Value> {
        self.apply(&resource("ProxyGroup", self.name, spec))?;
        self.wait_true("ProxyGroup", self.name, "ProxyGroupReady")
    }

    /// Runs `action` while the proxies' namespace enforces the `restricted` Pod Security level.
    pub fn while_restricted(&self, action: impl FnOnce() -> Result<()>) -> Result<()> {
        let enforce = |level: Value| {
            let labels = json!({"pod-security.kubernetes.io/enforce": level});
            self.cluster.patch("Namespace", NAMESPACE, &json!({"metadata": {"labels": labels}}))
        };
        enforce("restricted".into())?;
        let ending = action();
        enforce(Value::Null)?;
        ending
    }

    pub fn on_group(&self, object: Value) -> Value {
        annotated(object, GROUP, self.name)
    }

    /// Waits until a Service or Ingress has this member in its load balancer status.
    pub fn published(&self, object: &Value, member: &str) -> Result<String> {
        use tailkeeper_sandbox::ObjectExt;
        let find = |object: &Value| {
            let entries = object["status"]["loadBalancer"]["ingress"].items();
            entries.iter().find_map(|entry| Some(entry[member].as_str()?.to_owned()))
        };
        Ok(find(&self.wait(object["kind"].text(), &object.key(), |it| find(it).is_some())?).unwrap_or_default())
    }
}

/// The URL of a Service in `default`, for a Pod.
pub fn cluster_url(service: &str) -> String {
    format!("http://{service}.default.svc.cluster.local./")
}

/// Whether an Ingress, Service, Gateway or route says that traffic can flow.
pub fn is_healthy(object: &Value) -> bool {
    object["metadata"]["annotations"]["tailkeeper.dev/health"] == "Ready"
}
