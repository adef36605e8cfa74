//! Takes the missing records out of a second read of the source.

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::table::{Facts, Print, Row, Table};
use crate::destination::{Batch, Batcher, Destination, Receipt};
use crate::engine::{Observer, Onlooker, Parcel, Progress, Shipment};
use crate::model::{Cover, Draft, Fault};
use crate::storage::ledger::Recalled;

pub(super) const MOST_EXAMPLES: usize = 3;
const LONGEST_EXAMPLE: usize = 240;

/// Each shipment goes with the places of its records in the table.
pub(super) type Outlet = mpsc::Sender<Shipment<Vec<usize>>>;

pub(super) struct Picker<'a> {
    pub table: &'a Table,
    /// By row: whether it is to be sent.
    pub wanted: &'a [bool],
    pub outlet: Outlet,
    /// What polls have noted as delivered, for the rows that no archive speaks for.
    pub delivered: Option<&'a Recalled>,
    pub may_be_late: bool,
    pub picked: Mutex<Picked>,
    /// Cancelled once every row has come, if none is to be sent.
    pub stop: Option<&'a CancellationToken>,
}

#[derive(Default)]
pub(super) struct Picked {
    /// By row.
    pub has_come: Vec<bool>,
    pub to_come: usize,
    pub examples: Vec<(Timestamp, String)>,
    /// How many no poll has delivered, and the first of those.
    pub late: Option<(u64, Row)>,
    /// For those that are sent: the row's place, and what a ledger would hold of it.
    pub late_entries: Vec<(usize, (i64, u128))>,
    /// The place of the row that has just come, if only its name in the ledger can tell whether it is late.
    may_be_late: Option<usize>,
    parcels: Vec<Parcel>,
    places: Vec<usize>,
    bytes: usize,
}

impl Picked {
    pub(super) fn expecting(table: &Table) -> Self {
        let to_come = table.rows.iter().filter(|row| row.has(Facts::AT_SOURCE)).count();
        Self { has_come: vec![false; table.rows.len()], to_come, ..Self::default() }
    }

    pub(super) fn give_as_example(&mut self, time: Timestamp, line: &[u8]) {
        if self.examples.len() < MOST_EXAMPLES {
            let line = String::from_utf8_lossy(line);
            let start = &line[..line.floor_char_boundary(LONGEST_EXAMPLE)];
            self.examples.push((time, format!("{start}{}", if start.len() < line.len() { "…" } else { "" })));
        }
    }
}

impl Observer for Picker<'_> {
    fn progressed(&self, _key: &str, _progress: Progress) {}

    fn finished(&self, _key: &str) {}
}

impl Onlooker for Picker<'_> {
    fn shaped(&self, _cover: Cover<'_>, entry: Option<Draft<'_>>) {
        let Some(entry) = entry else { return };
        let Some(place) = self.table.find_again(Print::of(entry.time, entry.line)) else { return };
        let (row, picked) = (self.table.rows[place], &mut *self.picked.lock());
        if !row.has(Facts::AT_SOURCE) || std::mem::replace(&mut picked.has_come[place], true) {
            return;
        }
        picked.give_as_example(entry.time, entry.line);
        picked.may_be_late = (self.may_be_late && !row.is_in_archive() && !row.has_reached_loki()).then_some(place);
        if self.wanted[place] {
            let (for_archive, for_loki) = (!row.is_in_archive(), !row.has_reached_loki());
            let (id, text_of, for_others) = (entry.id, entry.text_of, false);
            picked.bytes += entry.line.len() + 1024;
            let entry = entry.to_entry((**entry.labels).clone());
            picked.parcels.push(Parcel { entry, id, text_of, for_archive, for_loki, for_others });
            picked.places.push(place);
        }
        picked.to_come -= 1;
        self.stop.filter(|_| picked.to_come == 0).inspect(|stop| stop.cancel());
    }

    fn named(&self, entries: &[(i64, u128)]) {
        let picked = &mut *self.picked.lock();
        let Some(place) = picked.may_be_late.take() else { return };
        // Any name but the last may be a namesake's too.
        if self.delivered.zip(entries.last()).is_some_and(|(delivered, (_, name))| delivered.contains(*name)) {
            return;
        }
        let row = self.table.rows[place];
        let (count, first) = picked.late.get_or_insert((0, row));
        (*count, *first) = (*count + 1, std::cmp::min_by_key(*first, row, |row| (row.hour, row.nanos)));
        if let Some(parcel) = picked.parcels.last_mut().filter(|_| self.wanted[place]) {
            parcel.for_others = true;
            picked.late_entries.extend(entries.iter().map(|entry| (place, *entry)));
        }
    }
}

/// As a destination, it makes the read wait for the repair.
impl Destination for Picker<'_> {
    fn name(&self) -> &'static str {
        "the repair"
    }

    fn batcher(&self, _feed: &str, _now: Timestamp) -> Box<dyn Batcher + '_> {
        Box::new(self)
    }

    fn own_labels(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Batcher for &Picker<'_> {
    fn add(&mut self, _entry: Draft<'_>) {}

    fn weight(&self) -> usize {
        self.picked.lock().bytes
    }

    fn take(&mut self, _now: Timestamp) -> Result<Batch, Fault> {
        let (picked, outlet) = (&mut *self.picked.lock(), self.outlet.clone());
        let shipment =
            Shipment { parcels: std::mem::take(&mut picked.parcels), tag: std::mem::take(&mut picked.places) };
        picked.bytes = 0;
        Ok(Box::new(move || Box::pin(async move { send(&outlet, shipment).await.map(|()| Receipt::default()) })))
    }
}

pub(super) async fn send(outlet: &Outlet, shipment: Shipment<Vec<usize>>) -> Result<(), Fault> {
    if shipment.tag.is_empty() {
        return Ok(());
    }
    outlet.send(shipment).await.map_err(|_| Fault::Failed("the repair has ended".to_owned()))
}
