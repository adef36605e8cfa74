//! One look: a span of one feed, compared record by record.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::archived::{Holding, Search};
use super::auditor::{Auditor, Subject, Witness};
use super::census::{Ahead, Census, Counted};
use super::hours::{HOUR, Hours};
use super::judge::{Judge, Standing};
use super::past::Past;
use super::rereading::{Audience, Ended};
use super::shown::Shown;
use super::table::{Facts, Leeway, Table, fold};
use crate::destination::Unread;
use crate::engine::Progress;
use crate::model::audit::{Cell, Found, Note};
use crate::model::time::{TimeExt, until};
use crate::model::{Error, Fault, Mark};
use crate::source::PositionKind;
use crate::storage::audited::Audited;

/// A longer span is split. An hour is not, and takes 16 bytes for each record.
pub(super) const MOST_ROWS: usize = 2_500_000;

pub(super) struct Look {
    pub hours: Hours,
    pub at: Timestamp,
    /// By the number of the hour.
    pub found: Vec<Found>,
    pub errors: Vec<String>,
    /// Only the rows that are missing.
    pub table: Table,
    pub holdings: Vec<Holding>,
    pub past: Past,
    pub landmark: Option<Mark>,
    pub is_loki_empty: bool,
}

/// Why a look has no result.
pub(super) enum GivenUp {
    TooManyRows,
    /// For the time, or with why else.
    Interrupted(Option<String>),
    Error(Error),
}

impl<E: Into<Error>> From<E> for GivenUp {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// A look while it is under way.
pub(super) struct Looking<'a> {
    pub auditor: &'a Auditor<'a>,
    pub subject: &'a Subject,
    pub past: &'a Past,
    pub hours: &'a Hours,
    pub counted: Counted,
    pub search: Option<Search<'a>>,
    pub shown: Shown,
    /// Of the records that cannot be parsed: how many there are, and how many of them the quarantine has.
    pub unparsed: (u64, u64),
    /// Those of every hour.
    pub notes: BTreeSet<Note>,
    pub errors: Vec<String>,
}

impl Auditor<'_> {
    pub(super) async fn look_in_time(
        &self,
        feed: (&Subject, &Audited),
        span: Range<Timestamp>,
        show: &(dyn Fn(Progress) + Sync),
    ) -> Result<Look, GivenUp> {
        let look =
            until(&*self.app.runtime().clock, self.budget.stop_delivering, Box::pin(self.look(feed, span, show)));
        look.await.unwrap_or(Err(GivenUp::Interrupted(None)))
    }

    async fn look(
        &self,
        (subject, audited): (&Subject, &Audited),
        span: Range<Timestamp>,
        show: &(dyn Fn(Progress) + Sync),
    ) -> Result<Look, GivenUp> {
        let (past, hours, at) = (self.past_of(subject).await?, Hours(span), self.now());
        let landmark = self.landmark((subject, &past), audited, hours.0.start);
        let counted = Counted { left_out: vec![0; hours.count()], ..Counted::default() };
        let (search, shown, unparsed, notes, errors) = Default::default();
        let mut looking = Looking {
            auditor: self,
            subject,
            past: &past,
            hours: &hours,
            counted,
            search,
            shown,
            unparsed,
            notes,
            errors,
        };
        let found = match looking.hindrance() {
            Some(note) => vec![Cell::noting(hours.0.clone(), note).found; hours.count()],
            None => Box::pin(looking.compare(audited, landmark, show)).await?,
        };
        let Looking { counted: Counted { table, .. }, search, shown, errors, .. } = looking;
        let (holdings, is_loki_empty) = (search.map(|it| it.holdings).unwrap_or_default(), shown.entries == 0);
        Ok(Look { hours, at, found, errors, table, holdings, past, landmark, is_loki_empty })
    }
}

impl<'a> Looking<'a> {
    /// Why there is nothing to compare.
    fn hindrance(&mut self) -> Option<Note> {
        let Self { auditor, subject, .. } = *self;
        if let Some(Err(why)) = auditor.loki {
            self.fail(if matches!(why, Unread::Refused(_)) { Note::LokiRefuses } else { Note::LokiFailed }, why);
        }
        match (subject.witness, auditor.reader(), &auditor.archive) {
            _ if !self.past.has_begun(&self.hours.0) => {
                Some(if subject.is_undiscovered { Note::Undiscovered } else { Note::NotPolled })
            }
            (Witness::None, ..) => Some(Note::CannotBeReadAgain),
            (Witness::Archive, None, _) | (_, None, None) => self.notes.first().copied().or(Some(Note::ArchiveAlone)),
            _ => None,
        }
    }

    fn fail(&mut self, note: Note, why: impl std::fmt::Display) {
        self.notes.insert(note);
        self.errors.push(self.auditor.presentable(why));
    }

    async fn compare(
        &mut self,
        audited: &Audited,
        landmark: Option<Mark>,
        show: &(dyn Fn(Progress) + Sync),
    ) -> Result<Vec<Found>, GivenUp> {
        let Self { auditor, subject, past, hours, .. } = *self;
        let (now, loki) = (auditor.now(), auditor.settings.loki.as_ref());
        let mut judge = Judge {
            past,
            hours,
            has_read_source: subject.witness == Witness::Source,
            archive_from: None,
            loki_from: None,
            delivered_early: None,
            pushed: Default::default(),
            visible_after: loki.map(|loki| loki.visible_after()).unwrap_or_default(),
            now,
        };
        self.notes.extend(auditor.settings.otlp.as_ref().map(|_| Note::OtlpNotRead));
        for coverage in past.all().filter_map(|checkpoint| checkpoint.coverage.as_ref()) {
            // With no time, the name changed before the first commit. A run may have pushed all the same.
            let may_be_former = past.is_reshaped(hours.0.start) || coverage.form.since.is_none();
            let former = coverage.former_event_types.iter().filter(|_| may_be_former);
            self.counted.streams.event_types.extend(former.chain([&coverage.event_type]).cloned());
        }
        match judge.has_read_source {
            true => self.read_source(landmark, show).await?,
            false => _ = self.notes.insert(Note::ArchiveStoodIn),
        }
        if let Err(fault) = self.search_destinations(audited, &mut judge).await {
            // Absence is no evidence now.
            (judge.archive_from, judge.loki_from) = (None, None);
            self.fail(Note::StorageFailed, fault);
        }
        if self.counted.table.rows.len() > self.most_rows() || self.search.as_ref().is_some_and(Search::is_overfull) {
            return Err(GivenUp::TooManyRows);
        }
        if auditor.now() >= auditor.budget.stop_fetching {
            return Err(GivenUp::Interrupted(None));
        }
        let is_undelivered = |row: &_| judge.standing(row) == Standing::Missing && !row.is_in_archive();
        if judge.has_read_source && past.live.coverage.is_some() && self.counted.table.rows.iter().any(is_undelivered) {
            self.read_ahead().await?;
        }
        Ok(self.tally(&judge))
    }

    fn most_rows(&self) -> usize {
        if self.hours.count() > 1 { MOST_ROWS } else { usize::MAX }
    }

    async fn read_source(&mut self, landmark: Option<Mark>, show: &(dyn Fn(Progress) + Sync)) -> Result<(), GivenUp> {
        let (Self { auditor, subject, past, hours, .. }, stop) = (&*self, &self.auditor.app.own_stop());
        let (auditor, subject, past, hours, most_rows) = (*auditor, *subject, *past, *hours, self.most_rows());
        let census = Census {
            counted: Mutex::new(std::mem::take(&mut self.counted)),
            past,
            hours,
            is_by_position: matches!(subject.declared.position, PositionKind::Time(_)),
            longest_line: auditor.settings.loki.as_ref().map_or(usize::MAX, |loki| loki.max_line_bytes()),
            most_rows,
            stop,
            show,
        };
        let audience = Audience { onlooker: &census, destination: None, stop };
        let read = auditor.reread((subject, past), (&hours.0, landmark), audience).await?;
        self.counted = census.counted.into_inner();
        match read.ended {
            _ if self.counted.table.rows.len() > most_rows => return Err(GivenUp::TooManyRows),
            Ended::Interrupted(why) => return Err(GivenUp::Interrupted(why)),
            Ended::Failed(why) => self.fail(Note::SourceFailed, why),
            Ended::Whole => {}
        }
        fold(&mut self.counted.table.rows);
        self.notes.extend(self.counted.remarks.iter().copied().chain(read.has_gap.then_some(Note::SourceGap)));
        if !read.set_aside.is_empty() {
            // An object's name comes from its key and its content.
            let stored = BTreeSet::from_iter(auditor.desk.bucket.names_of(&subject.key).await?);
            let kept = read.set_aside.iter().filter(|name| stored.contains(*name)).count();
            self.unparsed = (read.set_aside.len() as u64, kept as u64);
        }
        Ok(())
    }

    async fn search_destinations(&mut self, audited: &Audited, judge: &mut Judge<'_>) -> Result<(), Fault> {
        let (Self { auditor, subject, past, hours, .. }, most_rows) = (&*self, self.most_rows());
        let (auditor, subject, past, hours) = (*auditor, *subject, *past, *hours);
        let Counted { table, streams, .. } = &mut self.counted;
        if auditor.knows_of_losses(audited) {
            let mut gone = auditor.recall((subject, past), (table, hours)).await?;
            table.take_in(&mut gone);
        }
        if let Some(archive) = &auditor.archive {
            let is_kept = subject.retention().is_none_or(|kept| hours.0.start >= judge.now.minus(kept));
            let is_whole = judge.has_read_source && is_kept && !table.rows.is_empty() && self.errors.is_empty();
            let search = self.search.insert(Search::new(auditor, archive, (hours, most_rows)));
            search.run((subject, past), (table, streams), is_whole).await?;
            if search.is_overfull() {
                return Ok(());
            }
            let mut strangers = std::mem::take(&mut search.strangers);
            let leeway = |row: &_| judge.leeway(row);
            table.pair(&mut strangers, Facts::UNLIKE_IN_ARCHIVE, |row| unless(row.has(Facts::IN_ARCHIVE), row, leeway));
            strangers.retain(|stranger| hours.0.contains(&stranger.time()));
            table.take_in(&mut strangers);
            judge.archive_from = Some(archive.keep.map_or(Timestamp::MIN, |keep| judge.now.minus(keep)));
        }
        self.search_loki(judge).await?;

        let Counted { table, streams, .. } = &mut self.counted;
        judge.note_early_deliveries(&table.rows);
        if table.rows.iter().any(|row| judge.standing(row) == Standing::Missing) {
            if !auditor.knows_of_losses(audited) {
                auditor.recall((subject, past), (table, hours)).await?;
            }
            // Only now, so that it tells of all that was delivered while the others were read.
            let present = auditor.past_of(subject).await?;
            judge.pushed = auditor.pushes_in(&present, judge.visible_after).await?;
            if present.live.coverage.is_none() && past.live.coverage.is_some() {
                // The checkpoint has been lost during the look.
                judge.pushed.note_unknown(judge.now);
            }
            if let Some(search) = &mut self.search {
                search.catch_up((subject, &present), (table, streams)).await?;
            }
        }
        self.notes.extend(self.search.iter().flat_map(|search| &search.notes));
        Ok(())
    }

    async fn search_loki(&mut self, judge: &mut Judge<'_>) -> Result<(), Fault> {
        let Self { auditor, subject, past, hours, .. } = *self;
        let Some((reader, loki)) = auditor.reader().zip(auditor.settings.loki.as_ref()) else { return Ok(()) };
        let (Counted { table, streams, .. }, shown) = (&mut self.counted, &mut self.shown);
        let kept = judge.now.minus(loki.retention()).max(Timestamp::UNIX_EPOCH)..judge.now.plus(HOUR);
        if let Err(why) =
            shown.in_loki((reader, kept.clone()), (auditor.source.type_name(), streams), (table, hours)).await
        {
            self.fail(Note::LokiFailed, why);
            return Ok(());
        }
        if table.rows.iter().any(|row| !row.has(Facts::IN_LOKI)) {
            shown.in_quarantine(&auditor.desk.bucket, past.keys(&subject.key), table).await?;
            table.join_parts(&mut shown.strangers);
            let leeway = |row: &_| judge.leeway(row);
            table.pair(&mut shown.strangers, Facts::UNLIKE_IN_LOKI, |row| unless(row.has_reached_loki(), row, leeway));
        }
        shown.strangers = Vec::new();
        if shown.has_warned && table.rows.iter().any(|row| !row.has_reached_loki()) {
            self.fail(Note::LokiFailed, "Loki's answer came with a warning, so it may have left entries out");
            return Ok(());
        }
        judge.loki_from = Some(kept.start);
        Ok(())
    }

    /// Marks what the next poll will deliver.
    async fn read_ahead(&mut self) -> Result<(), GivenUp> {
        let Self { auditor, subject, past, hours, .. } = *self;
        // The schedule must not raise a flag for what a sweep of about this age is just about to find.
        let sweep_lead = auditor.is_scheduled.then(|| auditor.now().elapsed_since(hours.0.end) / 8 + HOUR);
        let ahead = Ahead { table: Mutex::new(&mut self.counted.table), sweep_lead };
        let audience = Audience { onlooker: &ahead, destination: None, stop: &auditor.app.own_stop() };
        match auditor.read_ahead(subject, past, audience).await? {
            Ended::Whole => {}
            Ended::Interrupted(why) => return Err(GivenUp::Interrupted(why)),
            Ended::Failed(why) => {
                let undelivered = self.counted.table.rows.iter_mut().filter(|row| !row.is_in_archive());
                undelivered.for_each(|row| row.facts |= Facts::AHEAD);
                self.errors.push(auditor.presentable(format_args!("the next poll would fail: {why}")));
            }
        }
        Ok(())
    }
}

fn unless<Row>(is_there: bool, row: &Row, leeway: impl Fn(&Row) -> Leeway) -> Leeway {
    if is_there { Leeway::None } else { leeway(row) }
}

impl Look {
    /// Hours in a row that have no records, and the same notes, make one.
    pub(super) fn cells(&self) -> Vec<Cell> {
        let cell = |(number, found): (usize, &Found)| {
            let span = self.hours.span_of(number as u16);
            Cell { from: span.start, to: span.end, found: found.clone() }
        };
        let mut cells = Vec::from_iter(self.found.iter().enumerate().map(cell));
        Cell::join_empty(&mut cells);
        cells
    }
}
