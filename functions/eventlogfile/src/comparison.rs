//! Which of a file's rows its siblings have delivered. Each of their rows stands for one, and takes 8 to 12 bytes.
//!
//! A sibling is known in the first of these ways that is open:
//! 1. by the identities that were noted as it was sent, if it has the same header and transforms;
//! 2. by the columns that both have, from a second download;
//! 3. by the times that were noted, if the org no longer serves it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use tidemark_core::decode::csv::Row;
use tidemark_core::model::Fault;
use tidemark_core::shape::Table;
use tidemark_core::source::{Blame, Reading};

use crate::cursor::{Cursor, OpenFile, Verdict};
use crate::listing::Org;
use crate::portrait::{Portrait, Shared, Studio, likeness_of_time};
use crate::receipts::{Receipt, rows_scope};
use crate::siblings::{Hours, Sibling, Siblings};
use crate::trial::{Charge, Finding, Times, Trial, distinct};
use crate::trouble::{Failure, Trouble};

pub(crate) struct Comparison {
    /// Of the header that it was made for.
    pub spelling: u32,
    /// Sorted. Twins differ here by their rank.
    identities: Vec<u64>,
    /// Those with the most columns first, so that a row does not use up one that is less like it.
    groups: Vec<Group>,
    /// Of Hourly files that are gone, and of whose rows nothing was noted.
    pub unknown_hours: Hours,
    trial: Option<Trial>,
}

impl Comparison {
    /// For a file with its siblings' own spelling, as is usual. `None` if they have none, or some rows were not noted.
    pub(crate) async fn from_notes(
        siblings: &Siblings,
        file: &OpenFile,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Option<Self>, Fault> {
        let spellings: BTreeSet<u32> = siblings.files.iter().map(|sibling| sibling.receipt.spelling).collect();
        let [spelling @ 1..=u32::MAX] = Vec::from_iter(spellings)[..] else { return Ok(None) };
        if siblings.earlier_unlike(spelling).is_some() {
            return Ok(None);
        }
        let mut known = Known::new(file.day());
        let others = known.add_noted(siblings, spelling, reading).await?;
        Ok(others.is_empty().then(|| known.compare((&[], spelling), siblings, file)))
    }

    pub(crate) async fn for_header(
        org: &Org,
        siblings: &Siblings,
        (names, spelling): (&[String], u32),
        file: &mut OpenFile,
        cursor: &mut Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Self, Failure> {
        let mut known = Known::new(file.day());
        let others = known.add_noted(siblings, spelling, reading).await?;
        let mut studio = Studio::open(org, (names, spelling), file, reading).await?;
        for Sibling { receipt, file: sibling } in others {
            if let Some(portrait) = studio.take_stored(receipt) {
                known.add(portrait);
                continue;
            }
            let Some(sibling) = sibling else {
                if !known.add_times(receipt, reading).await? {
                    known.give_up(receipt);
                }
                continue;
            };
            let (portrait, trouble) = studio.portray((sibling, receipt), cursor, reading).await?;
            let Some(trouble) = trouble else {
                known.add(portrait);
                file.compared += 1;
                cursor.keep_open(file);
                reading.advance(cursor.clone()).await?;
                continue;
            };
            // An Hourly file does not wait for a Daily one. Times alone are for a file that the org will not give again.
            let is_lasting = match trouble.blame(true) {
                Blame::Server { .. } => matches!(trouble, Trouble::Refused(_)),
                blame => blame == Blame::Item,
            };
            let should_wait = file.is_daily && !is_lasting;
            if !should_wait && known.add_times(receipt, reading).await? {
                continue;
            }
            match trouble.blame(true) {
                _ if trouble.is_gone() => known.give_up(receipt),
                // It broke at the same row when it was sent.
                Blame::Item => known.add(portrait),
                _ if !file.is_daily => known.add(portrait),
                _ => return Err(Trouble::Sibling(sibling.file.1.clone(), trouble.into()).into()),
            }
        }
        if let Some(earlier) = siblings.earlier_unlike(spelling) {
            match studio.take_stored(earlier) {
                Some(portrait) => known.add(portrait),
                None => {
                    let rows = noted_rows(earlier, file.day(), reading).await?;
                    known.add(studio.keep_times(earlier, &rows, reading));
                }
            }
        }
        Ok(known.compare((names, spelling), siblings, file))
    }

    /// Starts a pass over the file.
    pub(crate) fn rewind(&mut self) {
        self.groups.iter_mut().for_each(Group::rewind);
        self.trial.iter_mut().for_each(Trial::rewind);
    }

    /// Comes before [`Self::matches`], for each row.
    pub(crate) fn look_at(&mut self, table: &Table, row: &Row<'_>) {
        self.groups.iter_mut().for_each(|group| group.current = group.shared.likeness(table, row));
    }

    /// Whether a sibling has delivered the row. That uses up its like.
    pub(crate) fn matches(&mut self, identity: u128) -> bool {
        self.identities.binary_search(&(identity as u64)).is_ok() || self.groups.iter_mut().any(Group::use_up)
    }

    pub(crate) fn count(&mut self, time: Option<Timestamp>, is_matched: bool, is_lacking: bool) {
        self.trial.iter_mut().for_each(|trial| trial.count(time, is_matched, is_lacking));
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.trial.is_some()
    }

    /// `None` while the trial goes on.
    pub(crate) fn finding_so_far(&mut self) -> Option<Finding> {
        let needs_every_row = self.groups.iter().any(Group::has_times_alone);
        self.trial.as_ref().is_none_or(|trial| trial.is_won() && !needs_every_row).then(|| self.end_trial())
    }

    pub(crate) fn end_trial(&mut self) -> Finding {
        let Some(trial) = self.trial.take() else { return Finding::Alike };
        self.groups.iter_mut().for_each(Group::forget_crowded_times);
        trial.finding()
    }
}

/// The rows of the siblings that share one set of columns with the file.
struct Group {
    shared: Shared,
    /// Sorted, and each as often as Loki shows such a row.
    likenesses: Vec<u64>,
    /// At the first of each run of equal likenesses: how many of the file's rows have had it.
    met: Vec<u32>,
    /// The likeness of the row in hand.
    current: u64,
}

impl Group {
    fn new(shared: Shared, mut rows: Vec<(u64, u32)>) -> Self {
        distinct(&mut rows);
        let likenesses: Vec<u64> = rows.iter().map(|(likeness, _)| *likeness).collect();
        Self { shared, met: vec![0; likenesses.len()], likenesses, current: 0 }
    }

    fn has_times_alone(&self) -> bool {
        self.shared.width() == 0
    }

    fn rewind(&mut self) {
        self.met.fill(0);
    }

    fn use_up(&mut self) -> bool {
        let first = self.likenesses.partition_point(|likeness| *likeness < self.current);
        let has_at = |index: usize| self.likenesses.get(index) == Some(&self.current);
        let Some(met) = self.met.get_mut(first).filter(|_| has_at(first)) else { return false };
        *met = met.saturating_add(1);
        has_at(first + *met as usize - 1)
    }

    /// Where a millisecond has more rows than were delivered, times cannot tell which are new. All are then sent.
    fn forget_crowded_times(&mut self) {
        if !self.has_times_alone() {
            return;
        }
        let (mut first, mut kept) = (0, Vec::new());
        for run in self.likenesses.chunk_by(|a, b| a == b) {
            kept.extend_from_slice(if self.met[first] as usize > run.len() { &[] } else { run });
            first += run.len();
        }
        (self.met, self.likenesses) = (vec![0; kept.len()], kept);
    }
}

/// The siblings' rows, while they are gathered.
struct Known {
    day: Timestamp,
    identities: Vec<u64>,
    by_columns: BTreeMap<Vec<usize>, Vec<(u64, u32)>>,
    unknown_hours: Hours,
    times: Times,
}

impl Known {
    fn new(day: Timestamp) -> Self {
        let (identities, by_columns, times) = Default::default();
        Self { day, identities, by_columns, unknown_hours: Hours::none_of(day), times }
    }

    fn add(&mut self, portrait: Portrait) {
        self.identities.extend(portrait.identities);
        if !portrait.likenesses.is_empty() {
            self.by_columns.entry(portrait.columns).or_default().extend(portrait.likenesses);
        }
        self.times.join(portrait.times);
    }

    /// Adds the siblings whose every row was noted under this spelling, and returns the others.
    async fn add_noted<'a>(
        &mut self,
        siblings: &'a Siblings,
        spelling: u32,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<Vec<&'a Sibling>, Fault> {
        let alike =
            siblings.files.iter().map(|sibling| &sibling.receipt).filter(|receipt| receipt.spelling == spelling);
        let mut noted: BTreeMap<u64, Portrait> =
            alike.clone().map(|receipt| (receipt.tag(), Portrait::default())).collect();
        if let Some(any) = alike.copied().next() {
            let each = |position, entry| {
                if let Some(portrait) = noted.get_mut(&tag_in(entry, &any)) {
                    portrait.identities.push(entry as u64);
                    portrait.times.add(self.day, position);
                }
            };
            reading.notes().read(&rows_scope(self.day, any.is_daily), each).await?;
        }
        let mut others = Vec::new();
        for sibling @ Sibling { receipt, .. } in &siblings.files {
            let mut portrait = noted.remove(&receipt.tag());
            portrait.iter_mut().for_each(|portrait| distinct(&mut portrait.identities));
            // A Daily file's notes are of the rows that it added.
            match portrait.filter(|portrait| receipt.is_daily || portrait.identities.len() as u64 >= receipt.rows) {
                Some(portrait) => self.add(portrait),
                None => others.push(sibling),
            }
        }
        Ok(others)
    }

    /// False if nothing was noted of it.
    async fn add_times(&mut self, receipt: &Receipt, reading: &mut Reading<'_, Cursor>) -> Result<bool, Fault> {
        let mut portrait = Portrait::default();
        for (position, identity) in noted_rows(receipt, self.day, reading).await? {
            portrait.likenesses.push((likeness_of_time(position), identity));
            portrait.times.add(self.day, position);
        }
        let has_some = !portrait.likenesses.is_empty();
        self.add(portrait);
        Ok(has_some)
    }

    /// For a sibling that is gone without a trace. One whose rows would have been noted has delivered none.
    fn give_up(&mut self, receipt: &Receipt) {
        if !receipt.is_daily && receipt.spelling == 0 {
            self.unknown_hours.add(receipt.hour);
        }
    }

    fn compare(mut self, (names, spelling): (&[String], u32), siblings: &Siblings, file: &OpenFile) -> Comparison {
        distinct(&mut self.identities);
        let group = |(columns, rows)| Group::new(Shared::new(names, columns), rows);
        let mut groups: Vec<Group> = self.by_columns.into_iter().map(group).collect();
        groups.sort_by_key(|group| Reverse(group.shared.width()));
        let rows = self.identities.len() + groups.iter().map(|group| group.likenesses.len()).sum::<usize>();
        let charge = match siblings.may_judge && file.rows == 0 && file.verdict != Some(Verdict::Alike) {
            false => Charge::None,
            true if file.is_daily => Charge::LacksTheirRows(rows as u64),
            true => Charge::HasTheirTimes,
        };
        let trial = (!matches!(charge, Charge::None) || groups.iter().any(Group::has_times_alone))
            .then(|| Trial::new(charge, self.day, self.times));
        let Self { identities, unknown_hours, .. } = self;
        Comparison { spelling, identities, groups, unknown_hours, trial }
    }
}

/// The time, and a part of the identity, of each row that was noted as a file was sent.
async fn noted_rows(
    receipt: &Receipt,
    day: Timestamp,
    reading: &mut Reading<'_, Cursor>,
) -> Result<Vec<(i64, u32)>, Fault> {
    let mut rows = Vec::new();
    let each =
        |position, entry| rows.extend((tag_in(entry, receipt) == receipt.tag()).then_some((position, entry as u32)));
    reading.notes().read(&rows_scope(day, receipt.is_daily), each).await?;
    Ok(rows)
}

/// Whose row an entry is, in the scope that has the rows of `receipt`. A day has one Daily file, which needs no tag.
fn tag_in(entry: u128, receipt: &Receipt) -> u64 {
    if receipt.is_daily { receipt.tag() } else { (entry >> 64) as u64 }
}
