//! The identities that a feed has delivered, kept beside the quarantine. `docs/storage.md` describes the format.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use crate::model::time::TimeExt;
use crate::model::{Fault, StorageError};
use crate::storage::blobs::{self, Blobs, CALLS_AT_ONCE};
use crate::storage::disk;

const HEADER: &[u8] = b"tidemark ledger 1\n";
/// The scope of records that are filed by their position on the cursor.
pub(crate) const BY_POSITION: &str = "place";
const ENTRY_BYTES: usize = 24;

/// The identities of one step, each with its position: a time in milliseconds, or an integer mark.
pub(crate) struct Segment {
    pub scope: String,
    pub entries: Vec<(i64, u128)>,
}

impl Segment {
    pub(crate) fn add_to(segments: &mut Vec<Self>, scope: &str, entries: impl IntoIterator<Item = (i64, u128)>) {
        match segments.iter_mut().rfind(|segment| segment.scope == scope) {
            Some(segment) => segment.entries.extend(entries),
            None => segments.push(Self { scope: scope.to_owned(), entries: entries.into_iter().collect() }),
        }
    }
}

/// What a segment's name says, so that only those in range are read.
pub(crate) struct Listed {
    name: String,
    pub positions: std::ops::RangeInclusive<i64>,
    pub entries: u64,
    written: Timestamp,
    /// Of the content.
    hash: u64,
}

impl Listed {
    fn parse(name: String) -> Option<Self> {
        let mut parts = name.rsplit('/').next()?.split('-');
        let mut number = || u64::from_str_radix(parts.next()?, 16).ok();
        let (last, first, entries, written, hash) = (number()?, number()?, number()?, number()?, number()?);
        let written = Timestamp::from_second(written as i64).ok()?;
        Some(Self { positions: unsortable(first)..=unsortable(last), entries, written, hash, name })
    }

    fn is_older_than(&self, age: Duration, now: Timestamp) -> bool {
        now.elapsed_since(self.written) > age
    }
}

/// Shifts a position so that its hex digits sort as it does.
fn sortable(position: i64) -> u64 {
    position as u64 ^ (1 << 63)
}

fn unsortable(digits: u64) -> i64 {
    (digits ^ (1 << 63)) as i64
}

/// Identities that were read back. Half of each is held: a chance match is one in 10^13 for two million rows.
#[derive(Default)]
pub(crate) struct Recalled {
    fresh: Vec<u64>,
    /// From segments in the second half of their life.
    ageing: Vec<u64>,
}

impl Recalled {
    pub(crate) fn contains(&self, identity: u128) -> bool {
        [&self.fresh, &self.ageing].iter().any(|sorted| sorted.binary_search(&(identity as u64)).is_ok())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fresh.is_empty() && self.ageing.is_empty()
    }

    pub(crate) fn into_count(mut self) -> usize {
        self.fresh.append(&mut self.ageing);
        self.fresh.sort_unstable();
        self.fresh.dedup();
        self.fresh.len()
    }

    /// Whether a known record that keeps coming back must be noted again.
    pub(crate) fn will_soon_forget(&self, identity: u128) -> bool {
        self.fresh.binary_search(&(identity as u64)).is_err()
    }
}

/// One feed's ledger, since its cursor was last set by hand.
pub(crate) struct Ledger<'a> {
    blobs: &'a dyn Blobs,
    feed: String,
    generation: String,
    /// How long a segment is kept. In S3, a lifecycle rule does the removing.
    life: Duration,
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(blobs: &'a dyn Blobs, key: &str, generation: &str, life: Duration) -> Self {
        Self { blobs, feed: folder_of(key), generation: disk::segment(generation), life }
    }

    pub(crate) fn generation(&self) -> &str {
        &self.generation
    }

    pub(crate) fn of_generation(&self, generation: &str) -> Self {
        Self { feed: self.feed.clone(), generation: disk::segment(generation), ..*self }
    }

    fn folder(&self, scope: &str) -> String {
        format!("{}{}/{scope}/", self.feed, self.generation)
    }

    pub(crate) async fn write(&self, segment: Segment, now: Timestamp) -> Result<(), StorageError> {
        let Some((name, bytes)) = self.encode(&segment, now) else { return Ok(()) };
        blobs::keep(self.blobs, &name, bytes.clone(), |stored| *stored == *bytes).await
    }

    /// The name and the content that it would be written with. `None` if it is empty.
    pub(crate) fn encode(&self, segment: &Segment, now: Timestamp) -> Option<(String, Bytes)> {
        let positions = || segment.entries.iter().map(|(position, _)| sortable(*position));
        let (first, last) = (positions().min()?, positions().max()?);
        let mut bytes = Vec::with_capacity(HEADER.len() + segment.entries.len() * ENTRY_BYTES);
        bytes.extend_from_slice(HEADER);
        for (position, identity) in &segment.entries {
            bytes.extend_from_slice(&position.to_be_bytes());
            bytes.extend_from_slice(&identity.to_be_bytes());
        }
        let (entries, written, hash) = (segment.entries.len(), now.as_second(), xxh3_64(&bytes));
        let name =
            format!("{}{last:016x}-{first:016x}-{entries:x}-{written:x}-{hash:016x}", self.folder(&segment.scope));
        Some((name, bytes.into()))
    }

    /// The segments that reach `from` or beyond.
    pub(crate) async fn list(&self, scope: &str, from: i64) -> Result<Vec<Listed>, StorageError> {
        let folder = self.folder(scope);
        let names = self.blobs.list(&folder, &format!("{folder}{:016x}", sortable(from))).await?;
        Ok(names.into_iter().filter_map(Listed::parse).collect())
    }

    /// Also says whether every segment was whole. One that is not only means a resend.
    pub(crate) async fn read(
        &self,
        listed: &[Listed],
        positions: Range<i64>,
        now: Timestamp,
    ) -> Result<(Recalled, bool), Fault> {
        let is_wanted = |segment: &&Listed| *segment.positions.start() < positions.end;
        let reads: Vec<_> = listed
            .iter()
            .filter(is_wanted)
            .map(|segment| {
                let (hash, is_ageing) = (segment.hash, segment.is_older_than(self.life / 2, now));
                self.blobs.get(&segment.name).map_ok(move |content| (content, hash, is_ageing))
            })
            .collect();
        let mut contents = futures::stream::iter(reads).buffer_unordered(CALLS_AT_ONCE);
        let (mut recalled, mut is_whole) = (Recalled::default(), true);
        while let Some((content, hash, is_ageing)) = contents.try_next().await? {
            let identities = if is_ageing { &mut recalled.ageing } else { &mut recalled.fresh };
            let entries = content.as_deref().and_then(|content| content.strip_prefix(HEADER));
            is_whole &= content.as_deref().map(xxh3_64) == Some(hash);
            for [position, _, low_half] in entries.unwrap_or_default().as_chunks::<8>().0.as_chunks::<3>().0 {
                if positions.contains(&i64::from_be_bytes(*position)) {
                    identities.push(u64::from_be_bytes(*low_half));
                }
            }
        }
        recalled.fresh.sort_unstable();
        recalled.ageing.sort_unstable();
        Ok((recalled, is_whole))
    }

    /// Gives `each` every entry of the segments that are whole, with its position.
    pub(crate) async fn read_entries(&self, listed: &[Listed], mut each: impl FnMut(i64, u128)) -> Result<(), Fault> {
        let reads: Vec<_> = listed
            .iter()
            .map(|segment| {
                let hash = segment.hash;
                self.blobs.get(&segment.name).map_ok(move |content| content.filter(|content| xxh3_64(content) == hash))
            })
            .collect();
        let mut contents = futures::stream::iter(reads).buffer_unordered(CALLS_AT_ONCE);
        while let Some(content) = contents.try_next().await? {
            let entries = content.as_deref().and_then(|content| content.strip_prefix(HEADER));
            for [position, high, low] in entries.unwrap_or_default().as_chunks::<8>().0.as_chunks::<3>().0 {
                let [high, low] = [high, low].map(|half| u128::from(u64::from_be_bytes(*half)));
                each(i64::from_be_bytes(*position), high << 64 | low);
            }
        }
        Ok(())
    }

    /// Removes this feed's expired segments, where the storage does not.
    pub(crate) async fn prune(&self, now: Timestamp) -> Result<(), StorageError> {
        if self.blobs.has_lifecycle() {
            return Ok(());
        }
        for segment in self.blobs.list(&self.feed, "").await?.into_iter().filter_map(Listed::parse) {
            if segment.is_older_than(self.life, now) {
                self.blobs.delete(&segment.name).await?;
            }
        }
        Ok(())
    }
}

/// Where every generation of a feed's ledger lies.
pub(crate) fn folder_of(key: &str) -> String {
    format!("ledger/{}/", disk::segment(key))
}

/// `None` for a name that is no segment's.
pub(crate) fn time_written(name: &str) -> Option<Timestamp> {
    Listed::parse(name.to_owned()).map(|listed| listed.written)
}

/// When each of a feed's segments was written, of whichever generation.
pub(crate) async fn times_written(blobs: &dyn Blobs, key: &str) -> Result<Vec<Timestamp>, StorageError> {
    Ok(blobs.list(&folder_of(key), "").await?.iter().filter_map(|name| time_written(name)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::blobs::{FolderBlobs, Purpose};

    const LIFE: Duration = Duration::from_hours(24);

    #[tokio::test]
    async fn identities_are_found_by_place_until_they_expire() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = FolderBlobs(folder.path().into(), Purpose::Quarantine);
        let (ledger, now) = (Ledger::new(&blobs, "a:b", "g", LIFE), Timestamp::from_second(1_800_000_000).unwrap());
        for entries in [vec![(-5, 1), (3, 2)], vec![(4, 3), (9, 4)], vec![(i64::MAX - 1, 5)]] {
            ledger.write(Segment { scope: "s".into(), entries }, now).await.unwrap();
        }
        let known = async |positions: Range<i64>| {
            let (recalled, _) =
                ledger.read(&ledger.list("s", positions.start).await.unwrap(), positions, now).await.unwrap();
            (1..=5).filter(|identity| recalled.contains(*identity)).collect::<Vec<u128>>()
        };
        assert_eq!(known(3..9).await, [2, 3]);
        ledger.prune(now.plus(LIFE)).await.unwrap();
        assert_eq!(known(i64::MIN..i64::MAX).await, [1, 2, 3, 4, 5]);
        ledger.prune(now.plus(LIFE * 2)).await.unwrap();
        assert!(known(i64::MIN..i64::MAX).await.is_empty());
    }

    #[tokio::test]
    async fn a_segment_that_is_cut_at_any_byte_is_not_whole_until_it_is_written_again() {
        let folder = tempfile::tempdir().unwrap();
        let blobs = FolderBlobs(folder.path().into(), Purpose::Quarantine);
        let (ledger, now) = (Ledger::new(&blobs, "a", "g", LIFE), Timestamp::from_second(1_800_000_000).unwrap());
        let write = async || ledger.write(Segment { scope: "s".into(), entries: vec![(1, 1), (2, 2)] }, now).await;
        write().await.unwrap();
        let listed = ledger.list("s", 0).await.unwrap();
        let path = folder.path().join(&listed[0].name);
        let whole = std::fs::read(&path).unwrap();

        for length in 0..whole.len() {
            std::fs::write(&path, &whole[..length]).unwrap();
            let (recalled, is_whole) = ledger.read(&listed, 0..9, now).await.unwrap();
            assert!(!is_whole && !recalled.contains(2), "{length}");
        }

        write().await.unwrap();
        assert!(ledger.read(&listed, 0..9, now).await.unwrap().1);
    }
}
