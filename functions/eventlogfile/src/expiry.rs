//! Notices that files expired unread. Salesforce does not say how long an org keeps them, but its listing shows it.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::Records;

use crate::cursor::{Cursor, OldestFile};
use crate::listing::Org;
use crate::log_file::{DAY, HOUR, LogFile};

/// What developer and trial orgs keep. No org keeps less.
const SHORTEST_RETENTION: Duration = DAY;
/// The age of the oldest file in such an org, if it makes files all day.
const AGE_AT_THE_CUT: Range<Duration> = Duration::from_hours(18)..Duration::from_hours(26);

impl OldestFile {
    pub(crate) fn hourly(created: Timestamp) -> Self {
        Self { created, day: None, hours_kept: None }
    }

    /// With what this poll's listing shows.
    pub(crate) async fn renewed(last: Option<Self>, org: &Org, now: Timestamp) -> Option<Self> {
        let Some(file) = org.oldest_listed(|_| org.history.is_none()).await else { return last };
        let age = Some(now.elapsed_since(file.created_date)).filter(|age| *age > SHORTEST_RETENTION);
        let hours_kept =
            age.map(|age| (age.as_secs() / HOUR.as_secs()) as u32).max(last.and_then(|last| last.hours_kept));
        let day = org.last_day_listed().await.max(last.and_then(|last| last.day));
        Some(Self { created: file.created_date, day, hours_kept })
    }

    /// How long the org keeps files at the least, given that this one is gone. It may have come to keep them for less.
    fn retention(&self, now: Timestamp) -> Duration {
        let seen = self.hours_kept.map(|hours| HOUR * hours);
        seen.filter(|seen| *seen <= now.elapsed_since(self.created)).unwrap_or(SHORTEST_RETENTION)
    }
}

/// No file that was created from this time on can have been removed yet. Retention is a whole number of days.
pub(crate) async fn surely_kept_from(org: &Org, now: Timestamp) -> Result<Timestamp, Fault> {
    let age = org.oldest_kept().await?.map_or(Duration::ZERO, |oldest| now.elapsed_since(oldest));
    Ok(now.minus((DAY * age.as_secs().div_ceil(DAY.as_secs()) as u32).max(SHORTEST_RETENTION)))
}

/// Raises `gap` if the org has removed all that it had when the cursor was last moved, and so perhaps more.
pub(crate) async fn flag_expired_files(org: &Org, cursor: &Cursor, reading: &mut Records<'_>) -> Result<(), Fault> {
    let (now, last) = (reading.now(), cursor.last_created);
    let is_from_a_poll =
        cursor.has_been_polled() && !cursor.inherited.is_some_and(|it| it.is_by_hand && it.until == last);
    // That one older than `retention` is gone proves nothing new.
    let oldest = cursor.oldest.filter(|oldest| now.elapsed_since(oldest.created) < org.config.retention());
    let retention = oldest.map_or(SHORTEST_RETENTION, |oldest| oldest.retention(now));
    if org.history.is_some() || now.elapsed_since(last) <= retention || oldest.is_none() && !is_from_a_poll {
        return Ok(());
    }
    let known_until = oldest.map_or(last.plus(DAY), |oldest| last.max(oldest.created));
    let next_day = oldest.and_then(|oldest| oldest.day).map(|day| day.plus(DAY));
    let is_left =
        |file: &LogFile| file.created_date <= known_until || file.is_daily && Some(file.log_date()) <= next_day;
    if org.oldest_listed(is_left).await.is_none()
        && let Some(kept) = org.oldest_kept().await?.filter(|kept| *kept > known_until)
        && (oldest.is_some() || AGE_AT_THE_CUT.contains(&now.elapsed_since(kept)))
    {
        reading.gap(format!(
            "the cursor was at {last}, but the org has no file from before {kept}; it seems to keep them for a \
             shorter time than the polls were stopped"
        ));
    }
    Ok(())
}
