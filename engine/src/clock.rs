//! The time by the API server's clock.
//!
//! The API server stamps objects and verifies the webhook's certificate, and the clock of our Node may be far from its
//! own. Each of its replies has a `Date`, from which we learn the difference.

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

/// A `Date` is cut to the second, and a proxy may have taken it a second before.
const PRECISION: SignedDuration = SignedDuration::from_secs(2);
/// A `Date` that is further off is taken for broken. It also keeps all sums far from overflowing.
const LARGEST_OFFSET: SignedDuration = SignedDuration::from_hours(24 * 365 * 100);

/// How far the API server's clock is ahead of ours. A process talks to one cluster.
static OFFSET: Mutex<SignedDuration> = Mutex::new(SignedDuration::ZERO);

/// The time to compare with any that the cluster holds, and to write there. Measure a delay with an `Instant`.
pub fn now() -> Timestamp {
    Timestamp::now() + *OFFSET.lock()
}

/// Learns from the headers of a reply that has just come, to a request that went out at `sent` by our clock.
pub(crate) fn observe(headers: &http::HeaderMap, sent: Timestamp) {
    let Some(header) = headers.get(http::header::DATE) else { return };
    let Ok(date) = DateTimeParser::new().parse_timestamp(header.as_bytes()) else { return };
    let mut offset = OFFSET.lock();
    *offset = corrected(*offset, date, sent, Timestamp::now());
}

/// The offset that is closest to none, or else to the `current` one, among those that the reply's date allows.
fn corrected(current: SignedDuration, date: Timestamp, sent: Timestamp, received: Timestamp) -> SignedDuration {
    let least = date.duration_since(received);
    let most = date.duration_since(sent) + PRECISION;
    // Our clock may have been set back during the call.
    if least > most || least.abs() > LARGEST_OFFSET {
        return current;
    }
    // A slow reply allows nearly any offset, so it is no reason to drop the current one.
    let is_quick = received.duration_since(sent) < PRECISION;
    if is_quick && (least..=most).contains(&SignedDuration::ZERO) {
        return SignedDuration::ZERO;
    }
    current.clamp(least, most)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_offset_changes_only_as_far_as_a_reply_proves() {
        let at = |second: i64| Timestamp::from_second(1_800_000_000 + second).unwrap();
        // Seconds: the offset so far, the reply's date, when it was asked for and received, and the offset then.
        for (current, date, sent, received, expected) in [
            (0, 0, 0, 0, 0),
            (0, -1, 0, 0, 0),
            (0, 0, 0, 25, 0),
            (0, 180, 0, 0, 180),
            (0, -7200, 0, 0, -7198),
            (180, 179, 0, 0, 180),
            (10, 10, 0, 25, 10),
            (180, 0, 0, 0, 0),
            (180, 180, 0, -60, 180),
            (0, 200_000_000_000, 0, 0, 0),
        ] {
            let offset = corrected(SignedDuration::from_secs(current), at(date), at(sent), at(received));
            assert_eq!(offset.as_secs(), expected, "{current} {date} {sent} {received}");
        }
    }
}
