use std::time::Duration;

/// Names and lifetimes for a self-managed CA.
#[derive(Clone, Debug)]
pub struct Settings {
    /// Of the Service and the Secret.
    pub namespace: String,
    pub service: String,
    pub secret: String,
    /// The name of both the validating and the mutating webhook configuration.
    pub configuration: String,
    pub lifetimes: Lifetimes,
}

impl Settings {
    /// The names that the chart uses.
    pub fn new(namespace: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            service: "tailkeeper".to_owned(),
            secret: "tailkeeper-ca".to_owned(),
            configuration: "tailkeeper".to_owned(),
            lifetimes: Lifetimes::default(),
        }
    }

    /// The API server checks the first.
    pub(crate) fn dns_names(&self) -> Vec<String> {
        let Self { service, namespace, .. } = self;
        let short = format!("{service}.{namespace}");
        vec![format!("{short}.svc"), format!("{short}.svc.cluster.local"), short, service.clone()]
    }
}

/// How long things last. All follow from the CA's lifetime, so that the phases of a rotation always fit inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifetimes {
    pub(crate) ca: Duration,
    pub(crate) leaf: Duration,
    /// How long a CA stands in `caBundle` before it signs, so that every API server has seen it.
    pub(crate) propagation: Duration,
}

impl Lifetimes {
    /// `ca` is held between 12 seconds and 10 years. A leaf lasts a twelfth of it, and at least 6 seconds.
    pub fn for_ca(ca: Duration) -> Self {
        let ca = ca.clamp(Duration::from_secs(12), Duration::from_hours(10 * 365 * 24));
        Self { ca, leaf: (ca / 12).max(Duration::from_secs(6)), propagation: (ca / 12).min(Duration::from_mins(1)) }
    }

    /// How long a CA whose key was lost stays trusted, for the leaves that it signed.
    pub(crate) fn grace(self) -> Duration {
        self.propagation * 5
    }

    /// How often the wall clock is read. Long sleeps would miss a jump of the clock or a suspended machine.
    pub(crate) fn tick(self) -> Duration {
        self.propagation / 6
    }
}

impl Default for Lifetimes {
    /// A CA for 360 days, and so a leaf for 30.
    fn default() -> Self {
        Self::for_ca(Duration::from_hours(360 * 24))
    }
}
