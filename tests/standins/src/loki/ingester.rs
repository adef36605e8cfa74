//! A tenant's active streams: their number, their rate and their out-of-order window.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Refusal;
use super::rate::Bucket;
use super::settings::Settings;
use super::validate::{Stream, in_seconds};
use super::wire::WireEntry;

const LISTED_FAILURES: usize = 10;

#[derive(Default)]
pub(super) struct Ingester {
    streams: BTreeMap<String, ActiveStream>,
}

struct ActiveStream {
    newest: Option<Timestamp>,
    last_write: Timestamp,
    bucket: Bucket,
}

impl Ingester {
    pub(super) fn forget_idle_streams(&mut self, settings: &Settings, now: Timestamp) {
        self.streams.retain(|_, stream| now.duration_since(stream.last_write) < settings.idle_period);
    }

    pub(super) fn active_streams(&self) -> usize {
        self.streams.len()
    }

    /// Leaves only the accepted entries in `stream`.
    pub(super) fn append(
        &mut self,
        user: &str,
        Stream { name, entries, .. }: &mut Stream,
        settings: &Settings,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        if !self.streams.contains_key(name) && self.streams.len() >= settings.max_streams {
            entries.clear();
            let message = format!(
                "maximum active stream limit exceeded when trying to create stream {name}, reduce the number of active \
                 streams (reduce labels or reduce label values), or contact your Loki administrator to see if the \
                 limit can be increased, user: '{user}'"
            );
            return Err(Refusal::new(429, message));
        }
        let fresh = ActiveStream { newest: None, last_write: now, bucket: Bucket::default() };
        let active = self.streams.entry(name.clone()).or_insert(fresh);
        let total = entries.len();
        let mut failures = Failures::default();

        let mut newest = active.newest;
        entries.retain(|entry| {
            let at = entry.timestamp();
            if let Some(cutoff) =
                newest.map(|newest| newest - settings.out_of_order_window).filter(|&cutoff| at < cutoff)
            {
                failures.add(400, at, || {
                    let (at, cutoff) = (in_seconds(at), in_seconds(cutoff));
                    format!("entry too far behind, entry timestamp is: {at}, oldest acceptable timestamp is: {cutoff}")
                });
                return false;
            }
            newest = newest.max(Some(at));
            true
        });

        let bytes = entries.iter().map(WireEntry::billed_bytes).sum();
        if let Some(rate) = settings.stream_rate.filter(|&rate| !active.bucket.take(bytes, rate, now)) {
            for entry in entries.drain(..) {
                failures.add(429, entry.timestamp(), || {
                    format!(
                        "Per stream rate limit exceeded (limit: {}/sec) while attempting to ingest for stream '{name}' \
                         totaling {}, consider splitting a stream via additional labels or contact your Loki \
                         administrator to see if the limit can be increased",
                        byte_size(rate.bytes_per_second),
                        byte_size(entry.billed_bytes() as u64),
                    )
                });
            }
        }
        if !entries.is_empty() {
            (active.newest, active.last_write) = (newest, now);
        }

        let Failures { count, listing, last_status } = failures;
        if count == 0 {
            return Ok(());
        }
        let message = format!("{listing}user '{user}', total ignored: {count} out of {total} for stream: {name}");
        Err(Refusal::new(last_status, message))
    }
}

#[derive(Default)]
struct Failures {
    count: usize,
    listing: String,
    last_status: u16,
}

impl Failures {
    fn add(&mut self, status: u16, at: Timestamp, reason: impl FnOnce() -> String) {
        self.count += 1;
        self.last_status = status;
        if self.count <= LISTED_FAILURES {
            // Go's default form: a fraction without trailing zeros, as jiff's also has.
            let at = at.to_string().replace('T', " ").replace('Z', " +0000 UTC");
            self.listing += &format!("entry with timestamp {at} ignored, reason: '{}',\n", reason());
        }
    }
}

/// In the largest unit that divides it, as Loki prints sizes.
fn byte_size(bytes: u64) -> String {
    let unit =
        [(1 << 20, "MB"), (1 << 10, "KB")].into_iter().find(|&(size, _)| bytes > 0 && bytes.is_multiple_of(size));
    let (size, name) = unit.unwrap_or((1, "B"));
    format!("{}{name}", bytes / size)
}
