//! Filling the table from the source, and marking in it what is still ahead of the cursor.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::hours::Hours;
use super::past::Past;
use super::table::{Facts, Print, Row, Table};
use crate::engine::{Observer, Onlooker, Progress};
use crate::model::audit::Note;
use crate::model::{Cover, Draft, Labels, Mark};
use crate::shape::has_lost_key;
use crate::source::Opened;

/// The labels that find a feed's entries, whatever the config has added to them.
#[derive(Default)]
pub(super) struct Streams {
    pub event_types: BTreeSet<String>,
    pub org_id: Option<String>,
}

impl Streams {
    pub(super) fn note(&mut self, labels: &Labels) {
        self.event_types.extend(labels.get("event_type").cloned());
        self.org_id = self.org_id.take().or(labels.get("sf_org_id").cloned());
    }
}

#[derive(Default)]
pub(super) struct Counted {
    pub table: Table,
    pub streams: Streams,
    /// By the number of the hour: the records that were dropped or sampled out.
    pub left_out: Vec<u64>,
    pub remarks: BTreeSet<Note>,
    /// By the source's clock, which may be behind ours.
    pub settled_until: Option<Timestamp>,
    /// The date of the file that is being read.
    pub listed_under: Option<Timestamp>,
}

pub(super) struct Census<'a> {
    pub counted: Mutex<Counted>,
    pub past: &'a Past,
    pub hours: &'a Hours,
    /// Whether the source is asked by its records' positions, and not by their own times.
    pub is_by_position: bool,
    pub longest_line: usize,
    pub most_rows: usize,
    /// Cancelled once there are more.
    pub stop: &'a CancellationToken,
    pub show: &'a (dyn Fn(Progress) + Sync),
}

impl Observer for Census<'_> {
    fn progressed(&self, _key: &str, progress: Progress) {
        (self.show)(progress);
    }

    fn finished(&self, _key: &str) {}
}

impl Onlooker for Census<'_> {
    fn listed_under(&self, time: Timestamp) {
        self.counted.lock().listed_under = Some(time);
    }

    fn has_settled_until(&self, bound: Timestamp) {
        self.counted.lock().settled_until.get_or_insert(bound);
    }

    fn opened(&self, opened: &Opened) {
        self.counted.lock().streams.note(&opened.labels.iter().cloned().collect());
    }

    fn shaped(&self, cover: Cover<'_>, entry: Option<Draft<'_>>) {
        let position = Timestamp::from_millisecond(cover.position).ok().filter(|_| self.is_by_position);
        let asked_by = position.unwrap_or(cover.time);
        let Counted { table, left_out, listed_under, .. } = &mut *self.counted.lock();
        // A later look at the hour that it counts in must meet it again.
        let hour = self.hours.number_of(listed_under.filter(|_| !self.hours.0.contains(&asked_by)).unwrap_or(asked_by));
        let Some(entry) = entry else { return left_out[usize::from(hour)] += 1 };

        let mut facts =
            Facts::AT_SOURCE | table.note_length((entry.time, entry.line), entry.text_of, self.longest_line);
        let mark = cover.reached_at.unwrap_or(Mark::Time(asked_by));
        facts.set(Facts::PASSED_OVER, self.past.has_passed_over(mark, asked_by));
        facts.set(Facts::BORROWS_ITS_TIME, cover.is_time_borrowed);
        // With no mark, the version of a key that may be shared is a hash of the record.
        let has_version = cover.shared_key().is_none() || cover.reached_at.is_some();
        facts.set(Facts::KEYED, cover.key.is_some() && has_version && !has_lost_key(entry.line));
        table.rows.push(Row::new(Print::of(entry.time, entry.line), hour, facts));
        if table.rows.len() > self.most_rows {
            self.stop.cancel();
        }
    }

    fn remark(&self, note: Note) {
        self.counted.lock().remarks.insert(note);
    }
}

pub(super) struct Ahead<'a> {
    pub table: Mutex<&'a mut Table>,
    pub sweep_lead: Option<Duration>,
}

impl Observer for Ahead<'_> {
    fn progressed(&self, _key: &str, _progress: Progress) {}

    fn finished(&self, _key: &str) {}
}

impl Onlooker for Ahead<'_> {
    fn shaped(&self, _cover: Cover<'_>, entry: Option<Draft<'_>>) {
        if let Some(entry) = entry {
            self.table.lock().mark_ahead(Print::of(entry.time, entry.line));
        }
    }

    /// A file or an event that was stored just now may be of an old hour.
    fn takes_the_unsettled(&self) -> bool {
        true
    }

    fn sweep_lead(&self) -> Option<Duration> {
        self.sweep_lead
    }
}
