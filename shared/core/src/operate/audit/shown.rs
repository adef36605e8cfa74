//! Looking for a table's rows in Loki, each at its own time, and in the quarantine.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;

use super::census::Streams;
use super::hours::{HOUR, Hours};
use super::table::{Facts, Print, Row, Table, time_at};
use crate::destination::{Reader, Unread};
use crate::model::time::TimeExt;
use crate::model::{Labels, StorageError};
use crate::storage::quarantine::{Body, Content, Object, Quarantine};

const MILLISECOND: Duration = Duration::from_millis(1);

/// What Loki and the quarantine have beside the table's rows.
#[derive(Default)]
pub(super) struct Shown {
    /// The entries at a row's instant that are no row's own.
    pub strangers: Vec<Row>,
    /// The numbers of the hours in which Loki has an entry that is no row's own.
    pub hours_with_others: BTreeSet<u16>,
    pub entries: u64,
    pub has_warned: bool,
}

impl Shown {
    /// `kept` is the time that Loki may have entries of.
    pub(super) async fn in_loki(
        &mut self,
        (reader, kept): (&Reader, Range<Timestamp>),
        (type_name, streams): (&str, &Streams),
        (table, hours): (&mut Table, &Hours),
    ) -> Result<(), Unread> {
        let windows = windows(table, hours, &kept);
        for (event_type, window) in streams.event_types.iter().flat_map(|it| windows.iter().map(move |its| (it, its))) {
            let labels = [("source", type_name), ("event_type", event_type)].into_iter();
            let labels = labels.chain(streams.org_id.as_deref().map(|id| ("sf_org_id", id)));
            let labels: Labels = labels.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let mut each = |nanos, line: &str| {
                self.entries += 1;
                let is_a_row = self.meet(table, Print::at(nanos, line.as_bytes()), Facts::IN_LOKI);
                let time = Some(time_at(nanos)).filter(|time| !is_a_row && hours.0.contains(time));
                self.hours_with_others.extend(time.map(|time| hours.number_of(time)));
            };
            let is_whole = reader.read(&labels, window.clone(), &mut each).await?;
            self.has_warned |= !is_whole;
        }
        Ok(())
    }

    pub(super) async fn in_quarantine(
        &mut self,
        quarantine: &Quarantine,
        keys: BTreeSet<String>,
        table: &mut Table,
    ) -> Result<(), StorageError> {
        for key in keys {
            for name in quarantine.names_of(&key).await? {
                let Some(Ok(Object { body: Body::Plain(content), .. })) = quarantine.get(&name).await? else {
                    continue;
                };
                let Content::Entries { entries, destination: None, .. } = content else { continue };
                for entry in entries {
                    self.meet(table, Print::of(entry.timestamp, entry.line.as_bytes()), Facts::IN_QUARANTINE);
                }
            }
        }
        Ok(())
    }

    /// False if it is no row's own.
    fn meet(&mut self, table: &mut Table, print: Print, place: Facts) -> bool {
        let is_a_row = table.mark(print, place);
        if !is_a_row && !table.around(print.nanos).is_empty() {
            self.strangers.push(Row::new(print, 0, place));
        }
        is_a_row
    }
}

/// The span, and whole milliseconds around the rows outside it.
fn windows(table: &Table, hours: &Hours, kept: &Range<Timestamp>) -> Vec<Range<Timestamp>> {
    let outside = table.rows.iter().map(Row::time).filter(|time| !hours.0.contains(time) && kept.contains(time));
    let (mut windows, mut outside) = (Vec::<Range<Timestamp>>::new(), outside.peekable());
    let mut add = |next: Range<Timestamp>| match windows.last_mut().filter(|last| next.start <= last.end.plus(HOUR)) {
        Some(last) => last.end = last.end.max(next.end),
        None => windows.push(next),
    };
    let around = |time: Timestamp| time.minus(MILLISECOND)..time.plus(MILLISECOND);
    while let Some(time) = outside.next_if(|time| *time < hours.0.start) {
        add(around(time));
    }
    add(hours.0.start.max(kept.start)..hours.0.end.min(kept.end));
    outside.for_each(|time| add(around(time)));
    windows.retain(|window| !window.is_empty());
    windows
}
