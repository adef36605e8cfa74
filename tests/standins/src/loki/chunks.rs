//! When a stream's entries reach the object store, which is the only place where a query looks for old ones.

use std::ops::Range;

use jiff::SignedDuration;

use super::settings::Settings;

/// Nanoseconds since 1970, in a type that no sum of times and settings overflows.
pub(super) type Nanos = i128;

struct Chunk {
    oldest: Nanos,
    newest: Nanos,
    bytes: usize,
    /// While the chunk is open, this lies ahead, and each write puts it off.
    flushed_at: Nanos,
}

/// The chunks of one stream, oldest first.
#[derive(Default)]
pub(super) struct Chunks {
    all: Vec<Chunk>,
    last_is_cut: bool,
}

impl Chunks {
    /// Notes a write, and gives the number of the chunk that took it.
    pub(super) fn write(&mut self, at: Nanos, bytes: usize, settings: &Settings, now: Nanos) -> usize {
        if self.last_is_cut || self.all.last().is_none_or(|chunk| chunk.flushed_at <= now) {
            self.all.push(Chunk { oldest: at, newest: at, bytes: 0, flushed_at: now });
        }
        let number = self.all.len() - 1;
        let chunk = &mut self.all[number];
        (chunk.oldest, chunk.newest) = (chunk.oldest.min(at), chunk.newest.max(at));
        chunk.bytes += bytes;
        self.last_is_cut =
            chunk.bytes >= settings.chunk_bytes || chunk.newest - chunk.oldest >= settings.max_chunk_age.as_nanos();
        chunk.flushed_at = if self.last_is_cut { now } else { now + settings.idle_period.as_nanos() };
        number
    }

    pub(super) fn is_synced(&self, number: usize, delay: SignedDuration, now: Nanos) -> bool {
        self.all[number].flushed_at + delay.as_nanos() <= now
    }

    /// A query reads chunks whole, however little of them it wants.
    pub(super) fn bytes_touching(&self, range: &Range<Nanos>) -> usize {
        let touched = self.all.iter().filter(|chunk| chunk.oldest < range.end && chunk.newest >= range.start);
        touched.map(|chunk| chunk.bytes).sum()
    }
}
