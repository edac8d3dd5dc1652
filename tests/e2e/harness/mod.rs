//! What a test needs: a [`World`], whose helpers panic with the state and logs that explain the failure.
//!
//! Kinds are named as in a manifest. Objects are named `namespace/name`; a bare name is cluster-scoped or in the
//! operator's namespace.

mod commands;
mod objects;
mod waits;

use std::{
    fmt::Display,
    ops::Deref,
    sync::{Arc, LazyLock},
};

pub use commands::{Run, run, tailkeeper};
pub use objects::broad_role;
use parking_lot::{Condvar, Mutex};
use tailkeeper_sandbox::{Family, Operator, OperatorSpec, Sandbox, SandboxBuilder};
pub use waits::{CHILD_KINDS, RECORD_LABEL, is_record_of};

pub const BINARY: &str = env!("CARGO_BIN_EXE_tailkeeper");

const POLL_VARIABLE: &str = "TAILKEEPER_TAILNET_POLL_SECONDS";

/// More control planes than this, beside the shared one, starve each other on a small machine.
const MAX_DEDICATED: usize = 3;

/// A sandbox, whose own methods (`kubelet()`, `tailnet()`, `traffic()`, …) are available here too.
pub struct World {
    operator: Option<Arc<Operator>>,
    sandbox: Sandbox,
    _slot: Option<Slot>,
}

/// The dual-stack world, with the ServiceMonitor CRD and a running operator, that ordinary tests share. Use names that
/// no other test uses, and change nothing that others depend on.
pub fn shared() -> &'static World {
    static SHARED: LazyLock<World> = LazyLock::new(|| {
        World::start(Sandbox::builder().family(Family::DualStack).with_service_monitors(), None).with_default_operator()
    });
    &SHARED
}

/// As [`shared`], on a cluster that has only IPv4.
pub fn shared_ipv4() -> &'static World {
    static IPV4: LazyLock<World> = LazyLock::new(|| World::start(Sandbox::builder(), None).with_default_operator());
    &IPV4
}

/// As [`shared`], on a cluster that has only IPv6.
pub fn shared_ipv6() -> &'static World {
    static IPV6: LazyLock<World> =
        LazyLock::new(|| World::start(Sandbox::builder().family(Family::Ipv6), None).with_default_operator());
    &IPV6
}

/// A shared dual-stack world with `deploy/install.yaml` applied but no operator, so that nothing acts on its objects.
pub fn unmanaged() -> &'static World {
    static UNMANAGED: LazyLock<World> =
        LazyLock::new(|| World::start(Sandbox::builder().family(Family::DualStack), None));
    &UNMANAGED
}

/// An IPv4 world of this test's own with a running operator. It costs seconds of CPU, so prefer [`shared`].
pub fn dedicated() -> World {
    dedicated_with(Sandbox::builder()).with_default_operator()
}

/// A world of this test's own with no operator yet. A test that needs a second one uses [`World::sibling`].
pub fn dedicated_with(builder: SandboxBuilder) -> World {
    World::start(builder, Some(Slot::take()))
}

/// The usual way to run the operator, to be adjusted with `.args()` and `.env()`. It polls the tailnet, as in production,
/// so the target of an egress Service must be on the tailnet: see [`World::add_target`].
pub fn operator() -> OperatorSpec {
    let spec = OperatorSpec::new(BINARY);
    // Most tests end before a second poll. A shorter interval shows what they would meet on a slow machine.
    match std::env::var(POLL_VARIABLE) {
        Ok(seconds) => spec.env(POLL_VARIABLE, &seconds),
        Err(_) => spec,
    }
}

impl World {
    fn start(builder: SandboxBuilder, slot: Option<Slot>) -> Self {
        let sandbox = builder.start().unwrap_or_else(|error| panic!("the sandbox did not start: {error:#}"));
        Self { operator: None, sandbox, _slot: slot }
    }

    fn with_default_operator(self) -> Self {
        let world = self.with_operator(&operator());
        world.wait_for_admission();
        world
    }

    /// A second cluster on this world's tailnet, with no operator yet.
    pub fn sibling(&self, builder: SandboxBuilder) -> Self {
        Self::start(builder.tailnet(self.tailnet()), None)
    }

    /// Starts the replica that [`Self::operator`] gives, after killing any earlier one.
    #[track_caller]
    pub fn with_operator(mut self, spec: &OperatorSpec) -> Self {
        self.replace_operator(spec);
        self
    }

    #[track_caller]
    pub fn replace_operator(&mut self, spec: &OperatorSpec) {
        self.operator = None;
        self.operator = Some(self.add_operator(spec));
    }

    /// Starts a further replica and waits until it is ready. It is killed when dropped.
    #[track_caller]
    pub fn add_operator(&self, spec: &OperatorSpec) -> Arc<Operator> {
        self.must("start the operator", self.start_operator(spec))
    }

    #[track_caller]
    pub fn operator(&self) -> &Arc<Operator> {
        self.operator.as_ref().expect("this world has no operator; call with_operator")
    }

    /// Unwraps the result of a sandbox call.
    #[track_caller]
    pub fn must<T>(&self, action: impl Display, result: Result<T, impl Display>) -> T {
        match result {
            Ok(value) => value,
            Err(error) => panic!("{action}: {error:#}{}", self.diagnostics()),
        }
    }
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

static SLOTS_TAKEN: Mutex<usize> = Mutex::new(0);
static SLOT_FREED: Condvar = Condvar::new();

struct Slot;

impl Slot {
    fn take() -> Self {
        let mut taken = SLOTS_TAKEN.lock();
        SLOT_FREED.wait_while(&mut taken, |taken| *taken >= MAX_DEDICATED);
        *taken += 1;
        Self
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        *SLOTS_TAKEN.lock() -= 1;
        SLOT_FREED.notify_one();
    }
}
