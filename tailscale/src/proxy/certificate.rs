//! The TLS certificates that proxies store.

use jiff::Timestamp;

/// From this capability version on, a standalone proxy renews its certificate without waiting for a request.
pub const RENEWS_UNASKED: u32 = 142;

#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Validity {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Validity {
    /// Of the first certificate in a PEM chain.
    pub fn read(chain: &[u8]) -> Option<Self> {
        let (_, pem) = x509_parser::pem::parse_x509_pem(chain).ok()?;
        let validity = pem.parse_x509().ok()?.validity().clone();
        let [start, end] = [validity.not_before, validity.not_after].map(|it| Timestamp::from_second(it.timestamp()));
        Some(Self { start: start.ok()?, end: end.ok()? })
    }

    /// A proxy renews when a third of the lifetime is left, and looks daily. By half of that, something is wrong.
    pub fn overdue_from(&self) -> Timestamp {
        self.end.checked_sub(self.end.duration_since(self.start) / 6).unwrap_or(self.end)
    }
}
