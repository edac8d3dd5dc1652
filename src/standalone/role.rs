//! What a standalone proxy is for. Each kind says so for its own.

/// The job of a standalone proxy, and the names that the official operator gives it.
pub struct ProxyRole {
    /// The parent's type in the children's labels.
    pub parent_type: &'static str,
    /// The proxy's type in the labels of its metrics. `None` if it forwards every port, and so has none for metrics.
    pub metrics_type: Option<&'static str>,
    /// How the proxy introduces itself to the control server.
    pub app: &'static str,
    pub traffic: Traffic,
}

/// What a proxy does with the traffic that reaches it.
pub enum Traffic {
    /// It routes subnets, or is an exit node or an app connector.
    Routes,
    /// It forwards every port to one target.
    Forwards(ForwardTarget),
    /// It serves HTTP or forwards TCP by a serve config, to the tailnet and perhaps to the cluster too.
    Serves { forwards_cluster_traffic: bool },
}

/// Where a proxy forwards to, and how its Pod template says so.
pub struct ForwardTarget {
    /// The environment variable that holds the address.
    pub variable: &'static str,
    /// The Pod annotation that holds the address.
    pub annotation: &'static str,
    pub address: String,
    /// A proxy goes on serving the config in its state unless it is given another, so it then needs an empty one.
    pub had_serve_config: bool,
}

impl ProxyRole {
    pub fn has_serve_config(&self) -> bool {
        match &self.traffic {
            Traffic::Routes => false,
            Traffic::Forwards(target) => target.had_serve_config,
            Traffic::Serves { .. } => true,
        }
    }

    /// Whether the proxy runs in userspace mode, and so needs no privilege.
    pub fn is_userspace(&self) -> bool {
        matches!(self.traffic, Traffic::Serves { forwards_cluster_traffic: false })
    }

    pub fn forwards_cluster_traffic(&self) -> bool {
        matches!(self.traffic, Traffic::Serves { forwards_cluster_traffic: true })
    }

    /// Whether the proxy itself can listen on its Pod's address. The others forward all that reaches it.
    pub fn has_local_port(&self) -> bool {
        self.metrics_type.is_some() && !self.forwards_cluster_traffic()
    }

    /// Where the proxy forwards every port to, if that is its job.
    pub fn target(&self) -> Option<&ForwardTarget> {
        match &self.traffic {
            Traffic::Forwards(target) => Some(target),
            Traffic::Routes | Traffic::Serves { .. } => None,
        }
    }
}
