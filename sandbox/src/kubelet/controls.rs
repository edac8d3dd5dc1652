//! The levers with which a test steers simulated Pods.

use std::collections::HashMap;

use tokio::sync::watch;

use crate::json::name_matches;

/// A point at which a Pod can be kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Pending, with `PodScheduled` false for the reason `Unschedulable`.
    Unschedulable,
    /// Pending in `ImagePullBackOff`.
    ImagePull,
    /// Pending in `ContainerCreating`.
    Start,
    /// In `CrashLoopBackOff`. This also strikes a container that is already running.
    CrashLoop,
    /// Running, with `pod_uid` written, but not logged in.
    Login,
    /// On the tailnet with a new device, but yet to store that login.
    StoringLogin,
    /// Blind to changes in its Secrets and ConfigMaps, as until a real kubelet's next sync.
    Reload,
    /// Given new files only when its annotations change, which is what makes a real kubelet sync before its time.
    Sync,
    /// Issuing no TLS certificate.
    Certificate,
    /// Terminating, with its proxy still running.
    Termination,
}

/// How a proxy treats its state Secret when it starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Generation {
    /// Keeps `device_id`, `device_fqdn` and `device_ips`.
    #[default]
    Current,
    /// Clears them, as images built from June 2025 to April 2026 do.
    Clearing,
}

#[derive(Default)]
struct Settings {
    holds: Vec<(String, Hold)>,
    generations: Vec<(String, Generation)>,
    restarts: HashMap<String, u32>,
}

#[derive(Clone, Default)]
pub(crate) struct Controls(watch::Sender<Settings>);

/// Keeps Pods at a [`Hold`] until it is released or dropped.
#[must_use = "the Pods go on when this is dropped"]
pub struct Held(Controls, (String, Hold));

impl Held {
    pub fn release(self) {}
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.0.send_modify(|settings| {
            if let Some(index) = settings.holds.iter().position(|hold| *hold == self.1) {
                settings.holds.swap_remove(index);
            }
        });
    }
}

impl Controls {
    pub fn hold(&self, pattern: &str, hold: Hold) -> Held {
        let entry = (pattern.to_owned(), hold);
        self.0.send_modify(|settings| settings.holds.push(entry.clone()));
        Held(self.clone(), entry)
    }

    pub fn set_generation(&self, pattern: &str, generation: Generation) {
        self.0.send_modify(|settings| settings.generations.push((pattern.to_owned(), generation)));
    }

    pub fn restart(&self, pod: &str) {
        self.0.send_modify(|settings| *settings.restarts.entry(pod.to_owned()).or_default() += 1);
    }

    pub fn of(&self, pod: &str) -> PodControls {
        PodControls { all: self.clone(), pod: pod.to_owned() }
    }
}

/// The controls as they bear on one Pod.
#[derive(Clone)]
pub(crate) struct PodControls {
    all: Controls,
    pod: String,
}

impl PodControls {
    pub fn is_held(&self, hold: Hold) -> bool {
        self.applies(&self.all.0.borrow(), hold)
    }

    pub async fn held(&self, hold: Hold) {
        self.until(|settings| self.applies(settings, hold)).await;
    }

    pub async fn released(&self, hold: Hold) {
        self.until(|settings| !self.applies(settings, hold)).await;
    }

    /// Resolves at the first restart that is ordered after this call.
    pub fn restart_ordered(&self) -> impl Future<Output = ()> {
        let before = self.all.0.borrow().restarts.get(&self.pod).copied();
        self.until(move |settings| settings.restarts.get(&self.pod).copied() != before)
    }

    pub fn generation(&self) -> Generation {
        let settings = self.all.0.borrow();
        let chosen = settings.generations.iter().rfind(|(pattern, _)| name_matches(pattern, &self.pod));
        chosen.map(|(_, generation)| *generation).unwrap_or_default()
    }

    fn applies(&self, settings: &Settings, hold: Hold) -> bool {
        settings.holds.iter().any(|(pattern, kind)| *kind == hold && name_matches(pattern, &self.pod))
    }

    async fn until(&self, test: impl Fn(&Settings) -> bool) {
        let _ = self.all.0.subscribe().wait_for(test).await;
    }
}
