//! What `orphans` prints. These types are its JSON output.

use std::fmt;

use serde::Serialize;
use tailkeeper_engine::{Kind, Name};
use tailkeeper_tailscale::api::DeviceId;

use crate::base::{ServiceName, TailnetName, printable};

#[derive(Default, Serialize)]
pub struct Orphans {
    pub items: Vec<Orphan>,
    /// What could not be looked up.
    pub notes: Vec<String>,
}

/// Something on a tailnet or in the cluster that no object accounts for.
#[derive(PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Orphan {
    #[serde(flatten)]
    pub resource: Resource,
    pub name: String,
    pub state: State,
    pub tailnet: TailnetName,
    /// The object that had it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    pub devices: Vec<DeviceId>,
    /// Its objects in the proxies' namespace.
    pub objects: Vec<String>,
}

/// The type of an orphan, with what it takes to find it again for removal.
#[derive(PartialEq, Serialize)]
#[serde(tag = "type")]
pub enum Resource {
    Device {
        /// Its state Secret, if the cluster has one.
        #[serde(skip)]
        secret: Option<Name>,
    },
    TailscaleService {
        #[serde(skip)]
        name: ServiceName,
    },
    /// The children of a parent that does not exist.
    Proxy {
        #[serde(skip)]
        parent_kind: Kind,
        #[serde(skip)]
        parent_name: Name,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum State {
    /// Its owner's deletion policy asked for it to be kept.
    Retained,
    /// It is this installation's, and nobody asked for it to be kept.
    LeftBehind,
    /// It may be someone else's.
    Unproven,
}

impl fmt::Display for Orphans {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for orphan in &self.items {
            write!(f, "{orphan}")?;
        }
        if !self.notes.is_empty() {
            writeln!(f, "Not every tailnet could be listed, so what is left behind there is not known.")?;
        } else if self.items.is_empty() {
            writeln!(f, "Nothing is retained or left behind.")?;
        }
        if self.items.iter().any(|orphan| orphan.state == State::Unproven) {
            writeln!(
                f,
                "\nWhat is Unproven may be another cluster's, and is never deleted from here. Use the admin console."
            )?;
        }
        for note in &self.notes {
            writeln!(f, "note: {}", printable(note))?;
        }
        Ok(())
    }
}

impl fmt::Display for Orphan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut heading = format!("{}  {:?}", self.name, self.state);
        if let Some(owner) = &self.owner {
            heading += &format!("  from {owner}");
        }
        if self.tailnet.resource().is_some() {
            heading += &format!("  on {}", self.tailnet);
        }
        writeln!(f, "{}", printable(&heading))?;

        for id in &self.devices {
            writeln!(f, "  device {}", printable(&id.to_string()))?;
        }
        for object in &self.objects {
            writeln!(f, "  {}", printable(object))?;
        }
        Ok(())
    }
}
