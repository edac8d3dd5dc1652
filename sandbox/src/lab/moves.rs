//! How often the control server has had to move a Tailscale Service, by its log.

use std::{fs, ops::Sub};

use anyhow::Result;

use super::Lab;

#[derive(Clone, Copy, Debug, Default)]
pub struct Moves {
    /// How often the Service has lost its host.
    pub all: usize,
    /// How often it then had no other.
    pub to_nowhere: usize,
}

impl Sub for Moves {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self { all: self.all - earlier.all, to_nowhere: self.to_nowhere - earlier.to_nowhere }
    }
}

impl Lab {
    /// The moves so far of the Tailscale Service with this name, which has no `svc:`.
    pub fn moves(&self, name: &str) -> Result<Moves> {
        let log = fs::read_to_string(self.site.log("control"))?;
        let leaves = format!("svc:{name} leaves ");
        let mut moves = Moves::default();
        for line in log.lines().filter(|line| line.contains(&leaves)) {
            moves.all += 1;
            if line.ends_with("; 0 other hosts") {
                moves.to_nowhere += 1;
            }
        }
        Ok(moves)
    }
}
