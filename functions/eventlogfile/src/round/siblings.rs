//! Finds a file's siblings, from receipts, the cursor and the listing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::Reading;

use super::Round;
use crate::cursor::{Cursor, OpenFile};
use crate::expiry::surely_kept_from;
use crate::log_file::{DAY, HOUR, Kinds, LogFile, day_of, hour_of};
use crate::receipts::{Receipt, hash_of};
use crate::siblings::{Hours, Sibling, Siblings};

/// Polls in which a Daily file waits for a failing Hourly one. That may never be read, and the org may remove both.
const MOST_WAITS: u32 = 48;
/// With more files open, an Hourly one is sent without a trial, so that those held back do not stop the feed.
const MOST_OPEN_FOR_A_TRIAL: usize = 12;

impl Round<'_> {
    pub(crate) async fn siblings_of(
        &mut self,
        file: &OpenFile,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Siblings, Fault> {
        let (org, day) = (&self.feed.org, file.day());
        let (none, is_both) = (Hours::none_of(day), org.kinds() == Kinds::Both);
        let (files, earlier, may_judge, unfinished) = Default::default();
        let mut siblings = Siblings { files, earlier, may_judge, hours_passed: none, unknown_hours: none, unfinished };
        let may_have_daily = reading.now() >= day.plus(DAY)
            || self.listed.iter().any(|other| other.is_daily && day_of(other.log_date()) == day);
        if !(file.is_daily || is_both && may_have_daily) {
            return Ok(siblings);
        }

        siblings.files = self.delivered_beside(file, reading).await?;
        siblings.may_judge = is_both && !siblings.files.is_empty();
        if !file.is_daily {
            // A replacement has the rows of the file before it.
            let fullest =
                siblings.files.into_iter().max_by_key(|sibling| (sibling.receipt.rows, sibling.file.is_some()));
            siblings.files = fullest.into_iter().collect();
            siblings.may_judge &= self.cursor.open.len() < MOST_OPEN_FOR_A_TRIAL;
            return Ok(siblings);
        }
        let is_earlier = |it: &&Receipt| it.is_daily && it.rows > 0 && it.file != hash_of(&file.file);
        siblings.earlier = self.receipts.of_day(day, reading).await?.iter().filter(is_earlier).copied().collect();
        if let Some(history) = org.history.filter(|history| is_both || history.is_audited) {
            let is_outside =
                |hour: Timestamp| hour.plus(HOUR) <= history.from || history.to.is_some_and(|to| hour >= to);
            siblings.hours_passed.add_where(is_outside);
        }
        if !is_both {
            // Hourly files are no longer listed, so only what was noted of them can serve.
            siblings.files.retain(|sibling| sibling.receipt.spelling != 0);
            return Ok(siblings);
        }
        let unfinished = self.cursor.open.iter().find(|open| !open.is_daily && open.day() == day);
        siblings.unfinished = unfinished.filter(|_| file.waited < MOST_WAITS).map(|open| open.file.1.clone());
        self.find_unknown_hours(&mut siblings, reading.now()).await?;
        Ok(siblings)
    }

    async fn delivered_beside(
        &mut self,
        file: &OpenFile,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Vec<Sibling>, Fault> {
        let (feed, cursor, day) = (self.feed, &self.cursor, file.day());
        let mut receipts = self.receipts.of_day(day, reading).await?.to_vec();
        receipts.retain(|receipt| receipt.is_daily != file.is_daily);
        // Of two for one file, that with more rows stays.
        receipts.sort();
        let mut by_file: BTreeMap<u64, Sibling> =
            receipts.into_iter().map(|receipt| (receipt.file, Sibling { receipt, file: None })).collect();
        for open in cursor.open.iter().filter(|open| open.is_daily != file.is_daily && open.day() == day) {
            by_file.insert(hash_of(&open.file), Sibling { receipt: Receipt::of(open), file: Some(open.clone()) });
        }

        // Listing further back takes a query.
        let inherits_some = cursor.inherited.is_some_and(|it| it.is_daily != file.is_daily && day < it.before);
        let lacks_some = by_file.keys().any(|hash| !self.listed.iter().any(|listed| hash_of(&listed.key()) == *hash));
        // The cursor's own start has moved on with the files that this poll has read.
        let listed_from = self.listed.iter().map(|listed| listed.created_date).fold(cursor.since(), Timestamp::min);
        let since = if inherits_some || lacks_some { day.min(listed_from) } else { listed_from };
        let is_beside = |other: &LogFile| {
            other.is_of(&feed.event_type) && other.is_daily != file.is_daily && day_of(other.log_date()) == day
        };
        for listed in feed.org.files(since, is_beside).await? {
            let (other, hash) = (OpenFile::from(&listed), hash_of(&listed.key()));
            if let Some(sibling) = by_file.get_mut(&hash) {
                sibling.file.get_or_insert(other);
            } else if cursor.has_inherited(&listed) || cursor.was_shipped(&listed) || self.seen.contains(&other.file) {
                by_file.insert(hash, Sibling { receipt: Receipt::on_trust(&other), file: Some(other) });
            }
        }
        Ok(by_file.into_values().filter(|sibling| sibling.receipt.rows > 0).collect())
    }

    /// An inherited Hourly file that the org has removed left no trace, so what its hour lacks cannot be known.
    async fn find_unknown_hours(&self, siblings: &mut Siblings, now: Timestamp) -> Result<(), Fault> {
        let (org, day) = (&self.feed.org, siblings.unknown_hours.day);
        let Some(inherited) = self.cursor.inherited.filter(|it| !it.is_daily && !it.is_by_hand) else { return Ok(()) };
        let is_hourly = |file: &LogFile| !file.is_daily && file.is_of(&self.feed.event_type);
        if inherited.until <= day || !inherited.has_files && org.oldest_listed(is_hourly).await.is_none() {
            return Ok(());
        }
        let end = surely_kept_from(org, now).await?.min(inherited.until);
        let has_file = |hour| siblings.files.iter().any(|sibling| sibling.receipt.hour == hour_of(hour));
        siblings.unknown_hours.add_where(|hour| hour.plus(HOUR) <= end && !has_file(hour));
        Ok(())
    }
}
