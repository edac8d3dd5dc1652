//! Ready-made rules for [`Traffic::inject`](super::Traffic::inject). A clone of a rule shares its count and its random
//! sequence.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{Call, Fault, Verb};

pub trait Rule: Fn(&Call) -> Option<Fault> + Clone + Send + Sync + 'static {}

impl<F: Fn(&Call) -> Option<Fault> + Clone + Send + Sync + 'static> Rule for F {}

/// Gives `fault` to the first `count` calls that pass `test`.
pub fn first(count: usize, fault: Fault, test: impl Fn(&Call) -> bool + Clone + Send + Sync + 'static) -> impl Rule {
    let seen = Arc::new(AtomicUsize::new(0));
    move |call: &Call| (test(call) && seen.fetch_add(1, Ordering::Relaxed) < count).then(|| fault.clone())
}

/// Runs `hook` once the `nth` change, counted from 1, has been applied and before its sender hears so.
pub fn after_change(nth: usize, hook: impl Fn() + Send + Sync + 'static) -> impl Rule {
    let (seen, fault) = (Arc::new(AtomicUsize::new(0)), Fault::AfterApplying(Arc::new(hook)));
    move |call: &Call| (call.is_change() && seen.fetch_add(1, Ordering::Relaxed) + 1 == nth).then(|| fault.clone())
}

/// Gives a share `rate` of all calls a fault that a real server or network could give them. Leases are spared.
pub fn random(seed: u64, rate: f64) -> impl Rule {
    let random = Arc::new(Mutex::new(fastrand::Rng::with_seed(seed)));
    move |call: &Call| {
        let mut random = random.lock();
        if call.resource == "leases" || random.f64() >= rate {
            return None;
        }
        let can_conflict = matches!(call.verb, Verb::Update | Verb::Patch) && !call.replica.is_empty();
        Some(match random.u8(..7) {
            0 if can_conflict => Fault::Status(409),
            0 | 1 => Fault::Status(500),
            2 => Fault::Status(503),
            3 => Fault::Throttle { seconds: 1 },
            4 => Fault::LostRequest,
            5 => Fault::LostReply,
            _ => Fault::Delay(Duration::from_millis(random.u64(10..300))),
        })
    }
}
