//! What a look leaves behind: the flag `missing`, the spans to look at again, and its stored result.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::auditor::{Auditor, Subject};
use super::hours::{HOUR, floor};
use super::look::Look;
use super::mend::Mended;
use super::reply::Late;
use super::table::Facts;
use crate::config::split_key;
use crate::model::audit::{Cell, Note, Verdict};
use crate::model::time::{TimeExt, show_duration};
use crate::model::{Error, Setback, StorageError};
use crate::source::Side;
use crate::storage::audited::{Audited, Lack, NOT_SENT, Open};
use crate::storage::checkpoint::Checkpoint;
use crate::storage::history::Happening;
use crate::storage::results::{self, Looked};

/// With the waits between them, over a week. Loki takes nothing older.
pub(super) const MOST_LOOKS: u32 = 16;
/// How often an hour that has taken a whole run is tried again.
const FURTHER_LONG_LOOKS: u32 = 2;

/// What a look has found.
#[derive(Clone)]
pub(super) struct Finding {
    pub key: String,
    pub at: Timestamp,
    pub cells: Vec<Cell>,
    /// The starts of the cells in which a record is missing for the first time.
    news: BTreeSet<Timestamp>,
    late: Option<Late>,
}

impl Finding {
    pub(super) fn of(key: &str, at: Timestamp, cells: Vec<Cell>) -> Self {
        Self { key: key.to_owned(), at, cells, news: BTreeSet::new(), late: None }
    }

    /// `memory` is how long a missing record is remembered.
    pub(super) fn enter_in(&self, audited: &mut Audited, looks_again: bool, memory: Duration) {
        for cell in &self.cells {
            let (span, counts) = (cell.from..cell.to, cell.found.counts);
            let mut before = audited.close(&span);
            // One that comes before its time, by hand or for another age, uses up no try.
            let looks =
                before.iter().map(|it| it.looks + u32::from(it.last_look < self.at && it.is_due(self.at))).max();
            let open = Open { from: cell.from, to: cell.to, looks: looks.unwrap_or(0), last_look: self.at, lack: None };
            if counts.missing > 0 {
                let since = before.iter().filter_map(|it| Some(it.lack.as_ref()?.since)).min().unwrap_or(self.at);
                let (records, repaired, with_loki) = (counts.missing, counts.repaired, counts.in_loki.is_some());
                let earlier = before.into_iter().find_map(|it| it.lack).map(|lack| lack.detail);
                let was_flagged = earlier.is_some();
                let detail = Some(self.detail_of(cell)).filter(|it| !it.is_empty()).or(earlier).unwrap_or_default();
                let is_news = self.news.contains(&cell.from);
                let lack = Some(Lack { since, records, repaired, with_loki, detail });
                let open = Open { lack, looks: if is_news || repaired > 0 { 0 } else { open.looks }, ..open };
                audited.open.extend(Some(open).filter(|_| is_news || was_flagged || !audited.has_dismissed(&span)));
                audited.last_found = audited.last_found.max(Some(self.at));
                continue;
            }
            before.retain(|it| it.lack.as_ref().is_some_and(|lack| !self.has_found(cell, lack, memory)));
            let is_long = cell.found.has_any(&[Note::TooLarge]);
            let is_open = cell.found.verdict() == Verdict::Pending || cell.found.has_failed() || is_long;
            let open =
                Open { looks: open.looks.max(if is_long { MOST_LOOKS - FURTHER_LONG_LOOKS } else { 0 }), ..open };
            if is_open && (looks_again || looks.is_some()) && open.looks < MOST_LOOKS {
                audited.open.push(open.clone());
            }
            for lacking in before {
                audited.close(&(lacking.from..lacking.to));
                audited.open.push(Open { looks: open.looks, last_look: self.at, ..lacking });
            }
        }
        audited.tidy();
    }

    fn has_found(&self, Cell { found, .. }: &Cell, lack: &Lack, memory: Duration) -> bool {
        match found.verdict() {
            Verdict::Complete => true,
            Verdict::Unchecked => self.at.elapsed_since(lack.since) < memory && found.would_miss_again(lack.with_loki),
            _ => false,
        }
    }

    fn detail_of(&self, cell: &Cell) -> String {
        let why = cell.found.notes.keys().filter(|note| note.verdict() == Verdict::Missing);
        let parts =
            self.late.as_ref().map(Late::to_string).into_iter().chain(why.map(|it| format!("{NOT_SENT}{}", it.text())));
        Vec::from_iter(parts).join(". ")
    }
}

impl std::fmt::Display for Late {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { records, certain, at_most_seconds, sweep_after } = self;
        let by = show_duration(Duration::from_mins(at_most_seconds.div_ceil(60)));
        let how = if *certain { "surfaced late" } else { "may have surfaced late" };
        write!(formatter, "{records} {how}, by {by} at most; a `sweep_after` of {sweep_after} would have caught them")
    }
}

impl Auditor<'_> {
    pub(super) fn audited(&self, key: &str) -> Audited {
        self.desk.checkpoint(&Side::Audit.name_for(key)).audited
    }

    /// Changes the feed's audit checkpoint as it now stands, and gives what that says afterwards.
    pub(super) async fn edit(&self, key: &str, change: impl Fn(&mut Checkpoint)) -> Result<Audited, Error> {
        let edit = |checkpoint: &mut Checkpoint| {
            change(checkpoint);
            Ok(checkpoint.audited.clone())
        };
        self.desk.edit(&Side::Audit.name_for(key), edit).await
    }

    /// Raises the flag for what a look has found missing, and only then repairs. A failure to raise it is among the errors.
    pub(super) async fn act_on(
        &self,
        (subject, audited): (&Subject, &Audited),
        mut look: Look,
        repairs: bool,
    ) -> Result<(Finding, Mended), Error> {
        let news = || look.table.rows.iter().filter(|row| !row.has(Facts::MISSED_BEFORE));
        let starts = news().map(|row| look.hours.span_of(row.hour).start).collect();
        let mut result = Finding { news: starts, ..Finding::of(&subject.key, look.at, look.cells()) };
        let mut errors = std::mem::take(&mut look.errors);
        if !look.table.rows.is_empty() {
            let mut lacking = result.clone();
            lacking.cells.retain(|cell| cell.found.counts.missing > 0);
            let incident = self.happening("missing", &lacking, news().count() as u64);
            let raise = async {
                self.edit(&subject.key, |checkpoint| {
                    lacking.enter_in(&mut checkpoint.audited, false, self.source.ledger_life());
                    incident.iter().for_each(|incident| checkpoint.note(incident.clone()));
                })
                .await?;
                let remembered = self.remember((subject, &look.hours), news().copied(), false).await;
                Ok::<_, Error>(remembered.map_err(|fault| StorageError::new(Setback::Lasting, fault.to_string()))?)
            };
            match raise.await {
                Err(error) if self.is_scheduled => return Err(error),
                raised => {
                    errors.extend(raised.err().map(|it| self.presentable(format_args!("no flag is raised: {it}"))))
                }
            }
        }
        let mut mended = Box::pin(self.mend((subject, audited), &mut look, repairs)).await?;
        mended.details.errors.splice(..0, errors);
        (result.cells, result.late) = (look.cells(), mended.late.clone());
        let sent = result.cells.iter().map(|cell| cell.found.counts.repaired).sum();
        if let Err(error) = self.desk.record(self.happening("repair", &result, sent).as_slice()).await {
            tracing::warn!(key = subject.key, "the history lacks a repair: {error}");
        }
        Ok((result, mended))
    }

    fn happening(&self, what: &str, result: &Finding, records: u64) -> Option<Happening> {
        let mut lacking = result.cells.iter().filter(|cell| records > 0 && cell.found.counts.missing > 0);
        let first = lacking.next()?;
        let span = format!("{} to {}", first.from, lacking.next_back().unwrap_or(first).to);
        Some(self.desk.act(&result.key, what).with_values(Some(span), Some(records.to_string())))
    }

    /// A part of an hour is stored only if it lacks records, so that results fit together.
    pub(super) async fn store(&self, results: &[Finding]) -> Result<(), StorageError> {
        let looked = |result: &Finding| {
            let whole_hours = |cell: &Cell| {
                let span: Range<Timestamp> = super::hours::next_hour(cell.from)..floor(cell.to, HOUR);
                match cell.found.counts {
                    counts if counts.missing > 0 => Some(cell.clone()),
                    counts if span.is_empty() || counts.records() > 0 && span != (cell.from..cell.to) => None,
                    _ => Some(Cell { from: span.start, to: span.end, found: cell.found.clone() }),
                }
            };
            let feed = split_key(&result.key).1.map(str::to_owned);
            Looked { feed, at: result.at, cells: result.cells.iter().filter_map(whole_hours).collect() }
        };
        let (blobs, id) = (&*self.desk.bucket.blobs, self.app.runtime().unique_id());
        results::store(blobs, &self.source.name, &id, results.iter().map(looked).collect()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_look_that_fails_leaves_open_the_hour_beside_one_that_lacks_records() {
        let hour = |number: u32| Timestamp::UNIX_EPOCH.plus(HOUR * number);
        let open = |from, lack| Open { from: hour(from), to: hour(from + 1), looks: 0, last_look: hour(9), lack };
        let lack = Lack { since: hour(9), records: 1, repaired: 1, with_loki: true, detail: String::new() };
        let mut audited = Audited { open: vec![open(6, Some(lack)), open(7, None)], ..Audited::default() };

        let failed = Finding::of("feed", hour(10), vec![Cell::noting(hour(6)..hour(8), Note::SourceFailed)]);
        failed.enter_in(&mut audited, true, HOUR * 24);

        let spans = Vec::from_iter(audited.open.iter().map(|open| (open.from..open.to, open.lack.is_some())));
        assert_eq!(spans, [(hour(6)..hour(7), true), (hour(7)..hour(8), false)]);
    }
}
