//! Hands over one file's rows: those that neither an earlier run nor a sibling has delivered.

use std::ops::ControlFlow;
use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use tidemark_core::decode::csv::Row;
use tidemark_core::model::{Level, Mark};
use tidemark_core::source::Reading;

use crate::body::{Body, Piece};
use crate::comparison::Comparison;
use crate::cursor::{Cursor, OpenFile, Verdict};
use crate::listing::Org;
use crate::log_file::Kinds;
use crate::receipts::{Receipt, rows_scope};
use crate::rows::{Columns, envelope};
use crate::siblings::Siblings;
use crate::trial::Finding;
use crate::trouble::{Failure, Trouble};

/// Downloads of one file in one run.
const MOST_PASSES: usize = 4;
/// One to learn the header, and one for the trial.
const PASSES_TO_COMPARE: usize = 2;

/// Reads one feed's files, one after another.
pub(crate) struct Download<'a> {
    org: &'a Org,
    finished_bytes: u64,
    expected_bytes: u64,
}

/// How one download ended.
enum End {
    Whole,
    /// That the length should agree with LogFileLength is not documented, so it is believed once a second download
    /// ends at the same byte. A shorter one is flagged.
    Doubtful(u64),
    /// The rows that an earlier download gave are not this one's, so their count means nothing.
    OtherRows,
    /// The comparison was not made for this header and its spelling.
    OtherHeader(Vec<String>, u32),
    /// It must wait for the Hourly file with this Id.
    Early(String),
    /// The trial has ended well, and the rows that it held back are to be read again.
    Cleared,
}

impl<'a> Download<'a> {
    pub(crate) fn new(org: &'a Org, expected_bytes: u64) -> Self {
        Self { org, finished_bytes: 0, expected_bytes }
    }

    /// Hands over the rows after `file.rows`, and raises that count as it goes.
    pub(crate) async fn read(
        &mut self,
        file: &mut OpenFile,
        siblings: &Siblings,
        cursor: &mut Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<(), Failure> {
        // The same rows would give the same answer, at the price of a download in every poll.
        let unlike = Verdict::Unlike(siblings.digest() ^ reading.digest_of_transforms());
        if file.verdict == Some(unlike) {
            return Err(Trouble::Unlike.into());
        }
        file.verdict.take_if(|verdict| *verdict != Verdict::Alike);

        let (mut comparison, mut doubt) = (Comparison::from_notes(siblings, file, reading).await?, None);
        for passes in 0.. {
            if passes >= MOST_PASSES + if comparison.is_some() { PASSES_TO_COMPARE } else { 0 } {
                break;
            }
            let mut pass = Pass::new(self.org.kinds(), siblings, comparison.as_mut());
            let end = self.read_once(&mut pass, file, cursor, reading).await?;
            let rows = pass.passed;
            let finding = match end {
                End::OtherRows => {
                    (file.rows, file.digest) = (0, 0);
                    continue;
                }
                End::Early(id) => {
                    file.waited += 1;
                    return Err(Trouble::Awaits(id).into());
                }
                End::OtherHeader(names, spelling) => {
                    drop(comparison.take());
                    let header = (&names[..], spelling);
                    comparison = Some(
                        Box::pin(Comparison::for_header(self.org, siblings, header, file, cursor, reading)).await?,
                    );
                    continue;
                }
                End::Doubtful(length) if doubt.replace(length) != Some(length) => continue,
                End::Cleared => Finding::AlikeWithRowsHeldBack,
                End::Whole | End::Doubtful(_) => comparison.as_mut().map_or(Finding::Alike, Comparison::end_trial),
            };
            match finding {
                Finding::Unlike => {
                    file.verdict = Some(unlike);
                    return Err(Trouble::Unlike.into());
                }
                Finding::AlikeWithRowsHeldBack => {
                    file.verdict = Some(Verdict::Alike);
                    cursor.keep_open(file);
                    reading.advance(cursor.clone()).await?;
                }
                Finding::Alike => {
                    if let Some(length) = doubt.filter(|length| *length < file.length && !matches!(end, End::Whole)) {
                        let (position, listed) = (file.position(), file.length);
                        reading.gap(format!("{position} was listed with {listed} bytes, but twice came with {length}"));
                    }
                    file.rows = rows;
                    self.finished_bytes = self.finished_bytes.saturating_add(file.length);
                    self.org.has_served_a_file.store(true, Relaxed);
                    return Ok(());
                }
            }
        }
        Err(Trouble::Unsteady.into())
    }

    async fn read_once(
        &self,
        pass: &mut Pass<'_>,
        file: &mut OpenFile,
        cursor: &mut Cursor,
        reading: &mut Reading<'_, Cursor>,
    ) -> Result<End, Failure> {
        let scope = rows_scope(file.day(), file.is_daily);
        reading.end_page();
        reading.listed_under(file.log_date);
        if file.is_daily {
            // A replacement holds the day's old rows as well, under whatever Id and in whatever order.
            reading.begin_page(&scope, true).await?;
        }
        let mut body = Body::open(&self.org.client, file).await?;
        loop {
            let before = file.rows;
            let piece = body.read_piece(|row| pass.take(row, file, reading)).await;
            pass.columns.iter().for_each(|columns| columns.account_for(&self.org.client.http));
            if !pass.notes.is_empty() {
                reading.notes().add(&scope, pass.notes.drain(..));
            }
            if std::mem::take(&mut pass.has_withheld) {
                reading.gap(format!(
                    "{} has rows of hours whose Hourly files the org no longer has, and of which nothing was noted; \
                     they were not sent, since most or all are in Loki; a backfill of that day sends them",
                    file.position()
                ));
            }
            match piece? {
                Piece::More => {}
                Piece::Stopped(end) => return Ok(end),
                Piece::Doubtful if pass.passed < file.rows => return Err(body.cut().into()),
                Piece::Doubtful => return Ok(End::Doubtful(body.length())),
                Piece::Whole if pass.passed < file.rows => return Ok(End::OtherRows),
                Piece::Whole => return Ok(End::Whole),
            }
            reading.read_bytes(self.finished_bytes.saturating_add(body.length()), self.expected_bytes);
            if file.rows > before {
                file.failed = false;
                cursor.keep_open(file);
                reading.readable(&file.position());
                reading.advance(cursor.clone()).await?;
            }
        }
    }
}

/// One pass over a file.
struct Pass<'a> {
    kinds: Kinds,
    siblings: &'a Siblings,
    comparison: Option<&'a mut Comparison>,
    columns: Option<Columns>,
    passed: u64,
    /// For an Hourly file whose rows are noted for the day's Daily one: what marks them as this file's.
    tag: Option<u64>,
    notes: Vec<(i64, u128)>,
    /// Whether a row was left out of which nobody can tell if it has been delivered.
    has_withheld: bool,
}

impl<'a> Pass<'a> {
    fn new(kinds: Kinds, siblings: &'a Siblings, mut comparison: Option<&'a mut Comparison>) -> Self {
        comparison.iter_mut().for_each(|comparison| comparison.rewind());
        Self {
            kinds,
            siblings,
            comparison,
            columns: None,
            passed: 0,
            tag: None,
            notes: Vec::new(),
            has_withheld: false,
        }
    }

    fn take(&mut self, row: &Row<'_>, file: &mut OpenFile, reading: &mut Reading<'_, Cursor>) -> ControlFlow<End> {
        let Some(columns) = &mut self.columns else { return self.take_header(row, file, reading) };
        self.passed += 1;
        let (own_time, is_unsent) = (columns.times.read(row), self.passed > file.rows);
        let level = if is_unsent { columns.level(row) } else { Level::Info };
        let is_owed = is_unsent && !own_time.is_some_and(|time| self.siblings.hours_passed.contain(time));
        if let Some(comparison) = &mut self.comparison {
            comparison.look_at(&columns.table, row);
        }
        let is_on_trial = self.comparison.as_ref().is_some_and(|comparison| comparison.is_on_trial());
        let is_unknown = own_time.is_some_and(|time| {
            self.siblings.unknown_hours.contain(time)
                || self.comparison.as_ref().is_some_and(|comparison| comparison.unknown_hours.contain(time))
        });
        // It can match by no more than its time, which another such row may share.
        let is_in_doubt = self.comparison.is_some() && columns.table.is_unparsed(row);
        let mut is_wanted = |identity: u128| {
            // A row with no time takes its file's, and so has another identity in each file.
            if let (Some(tag), Some(time), true) = (self.tag, own_time, is_unsent && !is_on_trial) {
                self.notes.push((time.as_millisecond(), u128::from(tag) << 64 | u128::from(identity as u64)));
            }
            let is_matched = self.comparison.as_mut().is_some_and(|comparison| comparison.matches(identity));
            let is_lacking = is_owed && (!is_matched || is_in_doubt);
            self.comparison.iter_mut().for_each(|comparison| comparison.count(own_time, is_matched, is_lacking));
            self.has_withheld |= is_lacking && is_unknown && !is_on_trial;
            is_lacking && !is_unknown && !is_on_trial
        };
        let envelope = envelope(row, &mut columns.table, &mut is_wanted, (own_time, file.log_date));
        // A file that is listed with no date must not pass for one from before the feed's start.
        let created = Some(file.file.0).filter(|created| *created != Timestamp::UNIX_EPOCH).unwrap_or(Timestamp::MAX);
        reading.hand_over(envelope.level(level).reached_at(Some(Mark::Time(created))));

        if self.passed == file.rows && !columns.table.has_digest(file.digest) {
            return ControlFlow::Break(End::OtherRows);
        }
        match self.comparison.as_mut().map_or(Some(Finding::Alike), |comparison| comparison.finding_so_far()) {
            Some(Finding::AlikeWithRowsHeldBack) => return ControlFlow::Break(End::Cleared),
            Some(Finding::Alike) if is_unsent => (file.rows, file.digest) = (self.passed, columns.table.digest()),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn take_header(
        &mut self,
        row: &Row<'_>,
        file: &mut OpenFile,
        reading: &mut Reading<'_, Cursor>,
    ) -> ControlFlow<End> {
        let table = reading.table(row.cells().map(str::to_owned));
        let spelling = table.spelling();
        if let Some(id) = self.siblings.awaited_by(spelling) {
            return ControlFlow::Break(End::Early(id.clone()));
        }
        let is_prepared = self.comparison.as_ref().is_some_and(|comparison| comparison.spelling == spelling);
        if self.siblings.need_comparing(spelling) && !is_prepared {
            return ControlFlow::Break(End::OtherHeader(table.names().to_vec(), spelling));
        }
        if file.is_daily || self.kinds == Kinds::Both {
            file.spelling = spelling;
            self.tag = (!file.is_daily).then(|| Receipt::of(file).tag());
        }
        self.columns = Some(Columns::new(table));
        ControlFlow::Continue(())
    }
}
