//! Ordinary and custom objects: oldest first, keyed on Id.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::decode::json::Record;
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::Opened;
use tidemark_core::source::window::{Order, Window, WindowReader};
use tidemark_salesforce::keyset::{self, Keyed, KeysetReader, Resume};
use tidemark_salesforce::{ApiError, Pages, misfit, soql};

use crate::notes::Notes;
use crate::object::{Object, version};
use crate::versions;

/// As many as fit in a URL beside the longest list of fields.
const IDS_PER_QUERY: usize = 200;
const SECOND: Duration = Duration::from_secs(1);
/// No row is stored longer than this before its EventDate.
const CLOCKS_APART: Duration = Duration::from_hours(1);

pub(crate) struct Ordinary(pub Object);

impl WindowReader for Ordinary {
    type Resume = Resume;
    type Notes = Notes;

    fn order(&self) -> Order {
        Order::OldestFirstByKey
    }

    fn retention(&self) -> Option<Duration> {
        self.0.config.retention
    }

    async fn open(&self) -> Result<Opened, Fault> {
        self.0.open().await
    }

    fn first_notes(&self) -> Notes {
        Notes { by_created_date: self.0.config.is_stored_late, ..Notes::default() }
    }

    fn inherit_notes(&self, notes: &mut Notes, replaced: &Notes, mark: Timestamp) {
        notes.inherit(replaced, mark);
    }

    async fn carry_over(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        versions::note_change(&self.0, window);
        let (done, follows_created_date) = (window.done_below(), self.0.time_field() != self.0.own_time_field());
        window.notes().by_event_date_until.take_if(|until| *until <= done);
        if follows_created_date && !window.notes().by_created_date {
            self.leave_event_date(window).await?;
        }
        Ok(())
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if Some(window.from()) < window.notes().by_event_date_until {
            window.reading.repeats().expect(i64::MIN..i64::MAX).await?;
        }
        if !self.0.config.is_keyed {
            // Twins are counted from the first row of their instant.
            window.reading.ranks().restart();
            if window.is_reread() {
                window.advance(window.from(), None).await?;
            }
        }
        if let Some((object, until)) = versions::as_first_read(&self.0, window).await? {
            let whole = window.end_at(until.whole_second().plus(SECOND));
            keyset::read(&Self(object), window).await?;
            window.advance(window.until(), None).await?;
            if !window.extend_to(whole) {
                return Ok(());
            }
        }
        keyset::read(self, window).await.map_err(|fault| match fault {
            Fault::Failed(why) if why.contains("BIG_OBJECT_UNSUPPORTED_OPERATION") => {
                Fault::Failed(format!("{why}; set `big_object: true` on {}", self.0.config.name))
            }
            other => other,
        })
    }
}

impl KeysetReader for Ordinary {
    fn time_field(&self) -> &str {
        self.0.time_field()
    }

    fn limit(&self, is_reread: bool) -> Option<usize> {
        self.0.limit().filter(|_| !self.reads_keys_first(is_reread))
    }

    fn query(&self, conditions: &str, ending: &str, is_reread: bool) -> Pages<'_> {
        match self.reads_keys_first(is_reread) {
            true => self.0.select_keys(conditions, ending),
            false => self.0.select(conditions, ending),
        }
    }

    async fn take(&self, rows: &[Keyed<'_>], conditions: &str, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if !self.reads_keys_first(window.is_reread()) {
            // Among rows of one time, only Ids that are in order and tell them apart make a point to resume at.
            let may_cut_a_tie = self.0.config.is_keyed && rows.last().is_some_and(|row| row.is_in_order_by_id);
            for (row, next) in rows.iter().zip(rows.iter().skip(1).map(Some).chain([None])) {
                self.hand_over(row, window);
                if window.reading.is_full() && next.is_some_and(|next| may_cut_a_tie || next.time != row.time) {
                    keyset::passed(row, window).await?;
                }
            }
            return Ok(());
        }
        let missing: Vec<&Keyed<'_>> = rows.iter().filter(|row| self.is_missing(row, window)).collect();
        for keys in missing.chunks(IDS_PER_QUERY) {
            self.fetch(keys.iter().map(|row| &*row.id).collect(), conditions, window).await?;
            if let Some(last) = keys.last() {
                keyset::passed(last, window).await?;
            }
        }
        Ok(())
    }

    async fn set_aside(&self, row: &str, reason: &str, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let is_key = self.reads_keys_first(window.is_reread());
        let Some(id) = misfit::id_of(row).filter(|id| is_key && !window.has_set_aside(id)) else {
            misfit::set_aside(row, reason, window);
            return Ok(());
        };
        if self.fetch([&*id].into(), "", window).await? == 0 {
            misfit::set_aside(row, reason, window);
        }
        Ok(())
    }
}

impl Ordinary {
    fn reads_keys_first(&self, is_reread: bool) -> bool {
        is_reread && self.0.config.is_keyed
    }

    fn is_missing(&self, row: &Keyed<'_>, window: &Window<'_, '_, Self>) -> bool {
        match misfit::time_in(&row.record, self.0.own_time_field()) {
            Ok(time) if window.was_shipped(&row.id, time) => false,
            Ok(time) => !row.has_own_id() || !window.reading.has_delivered(&row.id, &version(time)),
            Err(_) => !window.has_set_aside(&row.id),
        }
    }

    /// Reads the rows that lie ahead of an EventDate and behind the same CreatedDate. From there on the mark is one.
    async fn leave_event_date(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let (own, stored, from, mark) =
            (self.0.own_time_field(), self.time_field(), window.done_below(), window.from());
        let stored_before = self.0.between(from.minus(CLOCKS_APART).whole_second(), mark.plus(SECOND).whole_second());
        let conditions = format!("{own} >= {} AND {stored_before}", soql::second(from));
        window.reading.repeats().expect(i64::MIN..i64::MAX).await?;
        let mut pages = self.0.select_keys(&conditions, "");
        while let Some(page) = pages.fetch().await? {
            let keys: Vec<Keyed<'_>> =
                pages.rows(&page)?.into_iter().filter_map(|row| Keyed::new(row, stored).ok()).collect();
            let is_between =
                |row: &&Keyed<'_>| row.time < mark && misfit::time_in(&row.record, own).is_ok_and(|time| time >= from);
            let missing: Vec<&Keyed<'_>> =
                keys.iter().filter(is_between).filter(|row| self.is_missing(row, window)).collect();
            for keys in missing.chunks(IDS_PER_QUERY) {
                self.fetch(keys.iter().map(|row| &*row.id).collect(), &conditions, window).await?;
            }
        }
        let now = window.reading.now();
        (window.notes().by_created_date, window.notes().by_event_date_until) = (true, Some(now.plus(SECOND)));
        window.drop_resume_points();
        window.save().await
    }

    /// Hands over whole rows, fewer at a time if they are too many for one reply, and counts them.
    async fn fetch(
        &self,
        ids: BTreeSet<&str>,
        conditions: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> Result<u64, Fault> {
        let ids: Vec<&str> = ids.into_iter().collect();
        let (mut left, mut at_once, mut given) = (&ids[..], ids.len(), 0);
        while !left.is_empty() {
            let (next, rest) = left.split_at(at_once.min(left.len()));
            match self.fetch_at_once(next, conditions, window).await {
                Ok(rows) => (left, given) = (rest, given + rows),
                Err(error) if error.wants_fewer_rows() && next.len() > 1 => at_once = next.len().div_ceil(4),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(given)
    }

    async fn fetch_at_once(
        &self,
        ids: &[&str],
        conditions: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> Result<u64, ApiError> {
        let and = if conditions.is_empty() { "" } else { " AND " };
        let conditions = format!("{conditions}{and}Id IN {}", soql::list(ids.iter().copied()));
        let mut pages = self.0.select(&conditions, &self.0.limited(""));
        while let Some(page) = pages.fetch().await? {
            for row in pages.rows(&page)? {
                match Keyed::new(row, self.time_field()) {
                    Ok(row) => self.hand_over(&row, window),
                    Err((row, reason)) => misfit::set_aside(row, &reason, window),
                }
            }
        }
        Ok(pages.given())
    }

    fn hand_over(&self, row: &Keyed<'_>, window: &mut Window<'_, '_, Self>) {
        let own = self.0.own_time_field();
        let time = match if own == self.time_field() { Ok(row.time) } else { misfit::time_in(&row.record, own) } {
            Ok(time) if window.was_shipped(&row.id, time) => return,
            Ok(time) => time,
            Err(reason) => return misfit::set_aside(row.row, &reason, window),
        };
        let (line, version) = (self.0.line(&row.record), version(time));
        let bare = (!self.0.config.related_fields.is_empty()).then(|| misfit::without_attributes(&line));
        let line = bare.as_deref().and_then(|bare| Record::parse(bare).ok()).map_or(line, Cow::Owned);
        let envelope = self.0.envelope(&line, time).position(row.time.as_millisecond());
        window.reading.hand_over(match self.0.config.is_keyed {
            false => envelope,
            true if row.has_own_id() => envelope.key(&row.id, &version),
            true => envelope.key(&row.id, &version).key_is_shared(),
        });
    }
}
