//! A file's siblings: the files of its day, and of the other kind, whose rows have been delivered.

use jiff::Timestamp;
use tidemark_core::model::time::TimeExt;

use crate::cursor::OpenFile;
use crate::log_file::{HOUR, day_of, hour_of};
use crate::receipts::Receipt;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) struct Sibling {
    pub receipt: Receipt,
    /// What to download it by, if the org still has it.
    pub file: Option<OpenFile>,
}

pub(crate) struct Siblings {
    pub files: Vec<Sibling>,
    /// For a Daily file: those that it replaces.
    pub earlier: Vec<Receipt>,
    /// Whether the file can be found unlike `files`.
    pub may_judge: bool,
    /// The hours of a Daily file that lie outside a backfill.
    pub hours_passed: Hours,
    /// Those whose Hourly files may have been delivered and then removed, with nothing noted.
    pub unknown_hours: Hours,
    /// For a Daily file: the Id of an Hourly one that is still open.
    pub unfinished: Option<String>,
}

impl Siblings {
    /// A replaced Daily file whose rows have other identities, so that they would not pass for repeats.
    pub(crate) fn earlier_unlike(&self, spelling: u32) -> Option<&Receipt> {
        self.earlier.iter().filter(|it| ![0, spelling].contains(&it.spelling)).max_by_key(|it| (it.rows, it.file))
    }

    pub(crate) fn need_comparing(&self, spelling: u32) -> bool {
        !self.files.is_empty() || self.earlier_unlike(spelling).is_some()
    }

    /// The file to wait for. Loki may have rows of it that no run has noted, and hides a repeat only if it is spelt alike.
    pub(crate) fn awaited_by(&self, spelling: u32) -> Option<&String> {
        let is_alike = !self.files.is_empty() && self.files.iter().all(|sibling| sibling.receipt.spelling == spelling);
        self.unfinished.as_ref().filter(|_| !is_alike)
    }

    /// Changes when more of their rows are delivered.
    pub(crate) fn digest(&self) -> u64 {
        let receipts = self.files.iter().map(|Sibling { receipt, .. }| format!("{} {}\n", receipt.file, receipt.rows));
        xxh3_64(receipts.collect::<String>().as_bytes())
    }
}

/// Some of one day's hours.
#[derive(Clone, Copy)]
pub(crate) struct Hours {
    pub day: Timestamp,
    bits: u32,
}

impl Hours {
    pub(crate) fn none_of(day: Timestamp) -> Self {
        Self { day, bits: 0 }
    }

    pub(crate) fn add(&mut self, hour: u8) {
        self.bits |= 1 << (hour % 24);
    }

    pub(crate) fn contain(self, time: Timestamp) -> bool {
        self.bits != 0 && day_of(time) == self.day && self.bits >> hour_of(time) & 1 == 1
    }

    pub(crate) fn add_where(&mut self, is_added: impl Fn(Timestamp) -> bool) {
        let day = self.day;
        (0..24).filter(|hour| is_added(day.plus(HOUR * u32::from(*hour)))).for_each(|hour| self.add(hour));
    }
}
