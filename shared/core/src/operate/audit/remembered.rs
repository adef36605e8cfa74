//! The prints of the records that were found missing, in a ledger of the audit's own. By them a later look seeks a
//! record that the source has forgotten, and no record is repaired automatically twice.

use jiff::Timestamp;

use super::auditor::{Auditor, Subject};
use super::hours::Hours;
use super::past::Past;
use super::table::{Facts, Print, Row, Table};
use crate::model::Fault;
use crate::model::time::TimeExt;
use crate::source::Side;
use crate::storage::audited::Audited;
use crate::storage::ledger::{Ledger, Segment};

const SCOPE: &str = "missing";
const IN_ONE_SEGMENT: usize = 100_000;

impl Auditor<'_> {
    fn ledger_of(&self, subject: &Subject) -> Ledger<'_> {
        Ledger::new(&*self.desk.bucket.blobs, &Side::Audit.name_for(&subject.key), "audit", self.source.ledger_life())
    }

    pub(super) async fn remember(
        &self,
        (subject, hours): (&Subject, &Hours),
        rows: impl Iterator<Item = Row>,
        are_repaired: bool,
    ) -> Result<(), Fault> {
        let entry = |row: Row| {
            let Print { nanos, line } = row.print();
            let print = u128::from(nanos as u64) << 64 | u128::from(line) << 32;
            (hours.place(row.hour, row.time()).as_millisecond(), print | u128::from(are_repaired))
        };
        let (ledger, mut entries) = (self.ledger_of(subject), rows.map(entry).peekable());
        if entries.peek().is_some() {
            ledger.prune(self.now()).await?;
        }
        while entries.peek().is_some() {
            let entries = entries.by_ref().take(IN_ONE_SEGMENT).collect();
            ledger.write(Segment { scope: SCOPE.to_owned(), entries }, self.now()).await?;
        }
        Ok(())
    }

    /// False also where the checkpoint has been lost.
    pub(super) fn knows_of_losses(&self, audited: &Audited) -> bool {
        audited.last_found.is_some_and(|found| self.now().elapsed_since(found) <= self.source.ledger_life() * 2)
    }

    /// Marks the rows that were missing before, and gives those that the table lacks.
    pub(super) async fn recall(
        &self,
        (subject, past): (&Subject, &Past),
        (table, hours): (&mut Table, &Hours),
    ) -> Result<Vec<Row>, Fault> {
        let (ledger, mut gone) = (self.ledger_of(subject), Vec::new());
        let mut listed = ledger.list(SCOPE, hours.0.start.as_millisecond()).await?;
        listed.retain(|segment| *segment.positions.start() < hours.0.end.as_millisecond());
        let each = |position, entry: u128| {
            let Some(place) = Timestamp::from_millisecond(position).ok().filter(|it| hours.0.contains(it)) else {
                return;
            };
            let print = Print { nanos: (entry >> 64) as i64, line: (entry >> 32) as u32 };
            let facts = Facts::MISSED_BEFORE | if entry & 1 == 1 { Facts::REPAIRED_BEFORE } else { Facts::empty() };
            match table.find_again(print) {
                Some(index) => table.rows[index].facts |= facts,
                // It may be one of those in another form.
                None if past.is_reshaped(place) && !table.around(print.nanos).is_empty() => {}
                None => gone.push(Row::new(print, hours.number_of(place), facts)),
            }
        };
        ledger.read_entries(&listed, each).await?;
        Ok(gone)
    }
}
