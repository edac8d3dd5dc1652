//! Checking credentials without changing anything.

use super::client::{Client, found};
use super::devices::{DEVICES, LIST_DEVICES};
use super::error::Error;
use super::keys::{KEYS, LIST_KEYS};

impl Client {
    /// Checks that the credentials work and can read devices and keys. The error names every lasting fault, and is
    /// transient only when there is none. Services are left out, as only some tailnets need that scope.
    pub async fn probe(&self) -> Result<(), Error> {
        self.scopes().await?;
        // The filter matches next to nothing, which spares us the list of every device.
        let no_devices = [("hostname", "tailkeeper-probe")];
        let results = futures::future::join(
            self.send_with_query(LIST_DEVICES, DEVICES, &no_devices, None),
            self.send(LIST_KEYS, KEYS, None),
        )
        .await;
        let (passing, lasting): (Vec<Error>, Vec<Error>) = [(LIST_DEVICES, results.0), (LIST_KEYS, results.1)]
            .into_iter()
            .filter_map(|(route, result)| result.and_then(|reply| found(route, reply)).err())
            .partition(Error::is_transient);
        let Some(first) = lasting.first() else { return passing.into_iter().next().map_or(Ok(()), Err) };
        let mut messages: Vec<String> = lasting.iter().map(Error::to_string).collect();
        messages.dedup();
        Err(Error::new(first.kind(), messages.join(". ")))
    }
}
