//! Telling when the operator has nothing left to do, from its queues and from what its watches have yet to bring.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

use crate::{Operator, Sandbox, patience};

/// The queues announce no event, so they are polled.
const POLL: Duration = Duration::from_millis(40);

impl Sandbox {
    /// Waits until the operator is at rest, and gives the [mark](crate::Traffic::mark) of that moment. Only the lines of
    /// `/queues` and the object names that pass `concerns` count.
    pub fn wait_for_rest(&self, concerns: impl Fn(&str) -> bool) -> Result<usize> {
        let deadline = Instant::now() + patience();
        loop {
            match self.check_rest(&concerns) {
                Err(_) if Instant::now() < deadline => std::thread::sleep(POLL),
                result => return result,
            }
        }
    }

    /// Whether the operator has written, or a replica has been sent, an object whose name contains `fragment`.
    pub fn operator_knows(&self, fragment: &str) -> bool {
        let was_sent = |replica: &Arc<Operator>| {
            replica.proxy.delivered().names_since(0).iter().any(|name| name.contains(fragment))
        };
        self.operators().iter().any(was_sent)
            || self.traffic().changes_since(0).iter().any(|call| call.name.contains(fragment))
    }

    /// At rest, the queues are idle before and after a barrier on every watch, and nothing passes in between. The last
    /// event was thus sent before the barrier began, and any pass that it woke has shown in the queues or by a write.
    fn check_rest(&self, concerns: &impl Fn(&str) -> bool) -> Result<usize> {
        let mut replicas = self.operators();
        replicas.retain(|replica| !replica.is_official() && replica.exit_status().is_none());
        let start = self.traffic().mark();
        let marks: Vec<_> = replicas.iter().map(|replica| replica.proxy.delivered().mark()).collect();

        check_queues(&replicas, concerns)?;
        replicas.iter().try_for_each(|replica| replica.proxy.catch_up())?;
        check_queues(&replicas, concerns)?;

        let end = self.traffic().mark();
        if let Some(call) = self.traffic().changes_since(start).iter().find(|call| concerns(&call.name)) {
            bail!("it still writes: {call}");
        }
        let mut news =
            replicas.iter().zip(marks).flat_map(|(replica, mark)| replica.proxy.delivered().names_since(mark));
        match news.find(|name| concerns(name)) {
            Some(name) => bail!("{name} keeps changing"),
            None => Ok(end),
        }
    }
}

fn check_queues(replicas: &[Arc<Operator>], concerns: &impl Fn(&str) -> bool) -> Result<()> {
    let mut has_leader = false;
    for replica in replicas {
        let (code, body) = replica.http_get("/queues")?;
        ensure!(matches!(code, 200 | 503), "{} answers /queues with {code}", replica.name());
        if code == 200 {
            let due: Vec<_> = body.lines().filter(|line| concerns(line)).collect();
            ensure!(due.is_empty(), "these passes are running or due:\n{}", due.join("\n"));
            has_leader = true;
        }
    }
    // A replica that is about to lead has all its work before it.
    ensure!(has_leader || !replicas.iter().any(|replica| replica.would_lead()), "no replica leads yet");
    Ok(())
}
