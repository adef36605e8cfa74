//! A sibling's rows in the columns that it shares with another header. That takes a second download of it, so the
//! feed notes the result, and a day that is too big for one run goes on in the next.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use jiff::Timestamp;
use tidemark_core::decode::csv::Row;
use tidemark_core::model::Fault;
use tidemark_core::shape::Table;
use tidemark_core::source::Reading;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::body::{Body, Piece};
use crate::cursor::{Cursor, OpenFile};
use crate::listing::Org;
use crate::receipts::{Receipt, scope};
use crate::rows::{Columns, TimeColumns, envelope};
use crate::trial::{Times, distinct};
use crate::trouble::{Failure, Trouble};

/// The columns by which rows are compared, as one of the two files numbers them.
pub(crate) struct Shared {
    columns: Vec<usize>,
    times: TimeColumns,
}

impl Shared {
    pub(crate) fn new(names: &[String], columns: Vec<usize>) -> Self {
        Self { times: TimeColumns::within(names, &columns), columns }
    }

    pub(crate) fn width(&self) -> usize {
        self.columns.len()
    }

    /// The time counts even where the transforms drop its column.
    pub(crate) fn likeness(&self, table: &Table, row: &Row<'_>) -> u64 {
        table.likeness(row, &self.columns)
            ^ self.times.read(row).map_or(0, |time| likeness_of_time(time.as_millisecond()))
    }
}

/// That of a row which is compared by no column.
pub(crate) fn likeness_of_time(millisecond: i64) -> u64 {
    xxh3_64(&millisecond.to_le_bytes())
}

/// The kinds of note: the last two bits of each.
const IDENTITY: u32 = 0;
const LIKENESS: u32 = 1;
const COLUMN: u32 = 2;
const COUNT: u32 = 3;
const KINDS: u32 = 3;

#[derive(Default)]
pub(crate) struct Portrait {
    /// Of a sibling that has the same spelling.
    pub identities: Vec<u64>,
    /// Of any other, each with a part of the row's identity, since Loki shows two rows with one identity once.
    pub likenesses: Vec<(u64, u32)>,
    /// The shared columns, as the other header numbers them.
    pub columns: Vec<usize>,
    pub times: Times,
    /// Noted last.
    count: Option<u64>,
}

impl Portrait {
    fn add(&mut self, day: Timestamp, position: i64, entry: u128) {
        let (value, identity) = ((entry >> 64) as u64, (entry >> 32) as u32);
        match entry as u32 & KINDS {
            COLUMN => return self.columns.push(value as usize),
            COUNT => return self.count = Some(value),
            IDENTITY => self.identities.push(value),
            _ => self.likenesses.push((value, identity)),
        }
        self.times.add(day, position);
    }

    /// Drops what was noted twice.
    fn tidy(&mut self) {
        distinct(&mut self.identities);
        distinct(&mut self.likenesses);
        distinct(&mut self.columns);
    }

    fn len(&self) -> u64 {
        (self.identities.len() + self.likenesses.len() + self.columns.len()) as u64
    }
}

/// The portraits of one day's files for one header.
pub(crate) struct Studio<'a> {
    org: &'a Org,
    names: &'a [String],
    spelling: u32,
    day: Timestamp,
    scope: String,
    stored: BTreeMap<u32, Portrait>,
}

/// What was seen of a sibling, and why that is not all of it.
pub(crate) type Sitting = (Portrait, Option<Trouble>);

impl<'a> Studio<'a> {
    pub(crate) async fn open(
        org: &'a Org,
        (names, spelling): (&'a [String], u32),
        file: &OpenFile,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Self, Fault> {
        let (day, mut stored) = (file.day(), BTreeMap::<u32, Portrait>::new());
        let scope = scope(&format!("like-{}-{spelling:08x}", if file.is_daily { "daily" } else { "hourly" }), day);
        reading
            .notes()
            .read(&scope, |position, entry| stored.entry(entry as u32 & !KINDS).or_default().add(day, position, entry))
            .await?;
        Ok(Self { org, names, spelling, day, scope, stored })
    }

    /// The portrait that an earlier run made, if it is whole.
    pub(crate) fn take_stored(&mut self, receipt: &Receipt) -> Option<Portrait> {
        let mut portrait = self.stored.remove(&tag(receipt))?;
        portrait.tidy();
        (portrait.count == Some(portrait.len())).then_some(portrait)
    }

    /// Keeps the times of a replaced Daily file's rows, before its replacement adds its own to the same scope.
    pub(crate) fn keep_times(
        &self,
        receipt: &Receipt,
        rows: &[(i64, u32)],
        reading: &mut Reading<'_, Cursor>,
    ) -> Portrait {
        let entries = rows
            .iter()
            .map(|(position, identity)| (*position, entry(receipt, LIKENESS, likeness_of_time(*position), *identity)));
        let mut portrait = Portrait::default();
        entries.clone().for_each(|(position, entry)| portrait.add(self.day, position, entry));
        portrait.tidy();
        reading.notes().add(&self.scope, entries.chain([(0, entry(receipt, COUNT, portrait.len(), 0))]));
        portrait
    }

    /// Downloads a sibling, as far as its rows were delivered.
    pub(crate) async fn portray(
        &self,
        (sibling, receipt): (&OpenFile, &Receipt),
        cursor: &Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Sitting, Fault> {
        let mut sitter = Sitter { studio: self, sibling, receipt, header: None, rows: 0, notes: Vec::new() };
        let mut portrait = Portrait::default();
        let read = sitter.read(&mut portrait, cursor, reading).await;
        portrait.tidy();
        match read {
            Ok(()) => reading.notes().add(&self.scope, [(0, entry(receipt, COUNT, portrait.len(), 0))]),
            Err(Failure::File(trouble)) => return Ok((portrait, Some(trouble))),
            Err(Failure::Poll(fault)) => return Err(fault),
        }
        Ok((portrait, None))
    }
}

fn tag(receipt: &Receipt) -> u32 {
    xxh3_64_with_seed(&receipt.rows.to_le_bytes(), receipt.file) as u32 & !KINDS
}

fn entry(receipt: &Receipt, kind: u32, value: u64, identity: u32) -> u128 {
    u128::from(value) << 64 | u128::from(identity) << 32 | u128::from(tag(receipt) | kind)
}

/// One pass over a sibling.
struct Sitter<'a> {
    studio: &'a Studio<'a>,
    sibling: &'a OpenFile,
    receipt: &'a Receipt,
    /// With whether it has the other header's spelling.
    header: Option<(Columns, Shared, bool)>,
    rows: u64,
    notes: Vec<(i64, u128)>,
}

impl Sitter<'_> {
    async fn read(
        &mut self,
        portrait: &mut Portrait,
        cursor: &Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<(), Failure> {
        let mut body = Body::open(&self.studio.org.client, self.sibling).await?;
        loop {
            let piece = body.read_piece(|row| self.take(row, reading)).await;
            self.notes.iter().for_each(|(position, entry)| portrait.add(self.studio.day, *position, *entry));
            reading.notes().add(&self.studio.scope, self.notes.drain(..));
            match piece? {
                Piece::More => reading.advance(cursor.clone()).await?,
                Piece::Doubtful if self.receipt.is_counted() => return Err(body.cut().into()),
                _ => return Ok(()),
            }
        }
    }

    fn take(&mut self, row: &Row<'_>, reading: &mut Reading<'_, Cursor>) -> ControlFlow<()> {
        let Some((columns, shared, is_spelt_alike)) = &mut self.header else {
            self.take_header(reading.table(row.cells().map(str::to_owned)));
            return ControlFlow::Continue(());
        };
        let (time, log_date) = (columns.times.read(row), self.sibling.log_date);
        let likeness = (!*is_spelt_alike || time.is_none()).then(|| shared.likeness(&columns.table, row));
        let mut is_wanted = |identity: u128| {
            let entry = match likeness {
                Some(likeness) => entry(self.receipt, LIKENESS, likeness, identity as u32),
                None => entry(self.receipt, IDENTITY, identity as u64, 0),
            };
            self.notes.push((time.unwrap_or(log_date).as_millisecond(), entry));
            false
        };
        reading.hand_over(envelope(row, &mut columns.table, &mut is_wanted, (time, log_date)));
        self.rows += 1;
        if self.rows < self.receipt.rows { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }

    fn take_header(&mut self, table: Table) {
        let pairs =
            self.studio.names.iter().enumerate().filter_map(|(theirs, name)| Some((theirs, table.column(name)?)));
        let (theirs, ours): (Vec<_>, Vec<_>) = pairs.unzip();
        self.notes.extend(theirs.into_iter().map(|column| (0, entry(self.receipt, COLUMN, column as u64, 0))));
        let (shared, is_spelt_alike) = (Shared::new(table.names(), ours), table.spelling() == self.studio.spelling);
        self.header = Some((Columns::new(table), shared, is_spelt_alike));
    }
}
