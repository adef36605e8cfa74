//! The list of the files that a feed has finished with, by the day that they cover.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::source::Reading;
use xxhash_rust::xxh3::xxh3_64;

use crate::cursor::{Cursor, OpenFile};
use crate::log_file::{FileKey, LogFile, day_of, hour_of};

/// The count for a file that was delivered without one.
const ALL_ROWS: u64 = u32::MAX as u64;

pub(crate) fn scope(name: &str, day: Timestamp) -> String {
    format!("{name}-{}", day.strftime("%Y%m%d"))
}

/// The scope that has the rows that a day's Daily files sent, or those that its Hourly files held.
pub(crate) fn rows_scope(day: Timestamp, is_daily: bool) -> String {
    scope(if is_daily { "day" } else { "hours" }, day)
}

pub(crate) fn hash_of(FileKey(created, id): &FileKey) -> u64 {
    xxh3_64(format!("{created} {id}").as_bytes())
}

/// What became of one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Receipt {
    /// The hash of its key.
    pub file: u64,
    /// How many, from the top, are accounted for.
    pub rows: u64,
    pub spelling: u32,
    pub hour: u8,
    pub is_daily: bool,
}

impl Receipt {
    pub(crate) fn of(file: &OpenFile) -> Self {
        let OpenFile { rows, spelling, is_daily, .. } = *file;
        Self { file: hash_of(&file.file), rows, spelling, hour: hour_of(file.log_date), is_daily }
    }

    /// For a file that was delivered, though not by a run that noted its rows since the cursor was last set.
    pub(crate) fn on_trust(file: &OpenFile) -> Self {
        Self { rows: ALL_ROWS, ..Self::of(file) }
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.rows != ALL_ROWS
    }

    /// The upper half of the note of each row of an Hourly file.
    pub(crate) fn tag(&self) -> u64 {
        self.file ^ u64::from(self.spelling)
    }

    fn to_entry(self) -> (i64, u128) {
        let details = u64::from(self.spelling) << 32 | u64::from(self.hour) << 8 | u64::from(self.is_daily);
        (self.rows as i64, u128::from(self.file) << 64 | u128::from(details))
    }

    fn from_entry(rows: i64, value: u128) -> Self {
        let (file, spelling, hour) = ((value >> 64) as u64, (value >> 32) as u32, (value >> 8) as u8);
        Self { file, rows: rows as u64, spelling, hour, is_daily: value & 1 == 1 }
    }
}

/// The receipts as one poll sees them. Each day's are read when they are first needed.
#[derive(Default)]
pub(crate) struct Receipts {
    by_day: BTreeMap<Timestamp, Vec<Receipt>>,
    days_read: BTreeSet<Timestamp>,
}

impl Receipts {
    pub(crate) fn add(&mut self, day: Timestamp, receipt: Receipt, reading: &mut Reading<'_, Cursor>) {
        reading.notes().add_in_turn(&scope("files", day), receipt.to_entry());
        self.by_day.entry(day).or_default().push(receipt);
    }

    pub(crate) async fn of_day(
        &mut self,
        day: Timestamp,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<&[Receipt], Fault> {
        let receipts = self.by_day.entry(day).or_default();
        if self.days_read.insert(day) {
            reading
                .notes()
                .read(&scope("files", day), |rows, value| receipts.push(Receipt::from_entry(rows, value)))
                .await?;
        }
        Ok(receipts)
    }

    pub(crate) async fn has(&mut self, file: &LogFile, reading: &mut Reading<'_, Cursor>) -> Result<bool, Fault> {
        let hash = hash_of(&file.key());
        Ok(self.of_day(day_of(file.log_date()), reading).await?.iter().any(|receipt| receipt.file == hash))
    }

    /// Which of `listed` were taken up. Receipts are read only for a file behind the cursor that it does not explain.
    pub(crate) async fn seen_among(
        &mut self,
        listed: &[LogFile],
        cursor: &Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<BTreeSet<FileKey>, Fault> {
        let (mut seen, mut unexplained) = (cursor.seen_among(listed), 0);
        for file in listed {
            if file.created_date > cursor.last_created || seen.contains(&file.key()) {
                continue;
            }
            if self.has(file, reading).await? {
                seen.insert(file.key());
            } else {
                unexplained += 1;
            }
        }
        // The receipts may be gone, or younger than the cursor.
        if unexplained > 1 {
            seen.extend(cursor.folded_but_for_a_late_one(listed));
        }
        Ok(seen)
    }
}
