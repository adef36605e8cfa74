//! One trip over a range of marks: which items of each page are wanted, and handing them over.

mod cap;
mod restart;
mod restated;
mod ties;

use jiff::Timestamp;
use tidemark_core::config::{ItemOrder, PagingType};
use tidemark_core::model::Changes;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::{PendingMarks, Range, Reading};

pub(super) use self::cap::Doubt;
use self::restated::Restatements;
use super::cursor::{At, Cursor};
use super::{OrderedFeed, SECOND};
use crate::api::{Api, Ask};
use crate::decode::{Item, Items};
use crate::handover::{Handover, stamp};
use crate::marks::is_stray;
use crate::paging::Evidence;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ended {
    /// Only now may a quiet feed's mark or a reread move on.
    Whole,
    /// All was read, but some of it lies beyond a jump.
    AtAJump,
    /// At items that may be more than a page holds, as when they share a mark. Only a later one will tell.
    AtATie,
    /// See [`crate::decode::Worth::Mute`].
    Mute,
    /// It has been reported, and the engine fails the run for it.
    Unreadable,
}

pub(super) struct Scan<'a, 's> {
    pub feed: &'a OrderedFeed,
    /// The whole, of which this may be a window.
    pub range: &'a Range,
    pub cursor: &'a mut Cursor,
    pub reading: &'a mut Reading<'s, Cursor>,
    /// Exclusive. `until` is the same, if it is a time.
    end: Option<Mark>,
    pub until: Option<Timestamp>,
    /// Where a reread starts. `None` for a first read.
    pub reread_from: Option<Mark>,
    /// The lowest position from which repeats are expected.
    expected_from: Option<i64>,
    restatements: Restatements,
}

impl<'a, 's> Scan<'a, 's> {
    pub(super) fn new(
        feed: &'a OrderedFeed,
        range: &'a Range,
        cursor: &'a mut Cursor,
        reading: &'a mut Reading<'s, Cursor>,
        until: Option<Timestamp>,
    ) -> Self {
        let (end, (reread_from, expected_from, restatements)) = (until.map(Mark::Time), Default::default());
        Self { feed, range, cursor, reading, end, until, reread_from, expected_from, restatements }
    }

    pub(super) fn rereading(
        feed: &'a OrderedFeed,
        range: &'a Range,
        cursor: &'a mut Cursor,
        reading: &'a mut Reading<'s, Cursor>,
        window: std::ops::Range<Mark>,
    ) -> Self {
        let scan = Self::new(feed, range, cursor, reading, window.end.time());
        Self { reread_from: Some(window.start), end: Some(window.end), ..scan }
    }

    pub(super) async fn read(&mut self) -> Result<Ended, Fault> {
        let from = self.cursor.mark;
        let ended = match self.feed.api.config.paging.r#type {
            PagingType::Watermark => self.by_mark().await?,
            _ => self.by_page().await?,
        };
        if ended == Ended::Whole && self.reread_from.is_none() {
            self.cursor.doubt = None;
            if let Some(test) = self.feed.unit_test(from, self.until) {
                test.after_nothing(self.until.unwrap_or(self.reading.now().plus(SECOND)), &mut self.cursor.habits)
                    .await?;
            }
            self.vet_ids(from).await?;
        }
        Ok(ended)
    }

    /// Fails if the first page of the window from `asked` shows that to be sent in the wrong unit.
    pub(super) async fn vet_unit(&mut self, page: &Items<'_>, asked: Mark) -> Result<(), Fault> {
        let Some(test) = self.feed.unit_test(asked, self.until) else { return Ok(()) };
        test.after(page, &mut self.cursor.habits).await
    }

    pub(super) fn ended(&self, evidence: Evidence, pending: &PendingMarks) -> Ended {
        tracing::debug!(key = self.feed.api.key(), ?evidence, "the list ends");
        match evidence {
            Evidence::NothingLater => Ended::AtATie,
            _ if pending.is_empty() => Ended::Whole,
            _ => Ended::AtAJump,
        }
    }

    /// Whether an item lies at or past the bound, and so waits for another scan. One in the future would wait
    /// for years, so a poll's first read delivers it now.
    pub(super) fn waits(&self, mark: Mark) -> bool {
        let is_of_the_past = self.reread_from.is_some() || self.range.history.is_some();
        self.end.is_some_and(|end| mark >= end) && (is_of_the_past || !self.reading.is_in_the_future(mark))
    }

    /// Whether several items can share a mark, and an API that leaves out the asked position could so lose some.
    pub(super) fn must_test_for_exclusive(&self, at: At) -> bool {
        let config = &self.feed.api.config;
        let may_tie = self.feed.is_timed() || self.cursor.habits.has_ties || config.mark_fields() != &*config.id_field;
        may_tie && at == At::Item && !self.cursor.exclusive && config.watermark.param.is_some()
    }

    /// A newest-first API ends every pass with old items. From any other, one behind the cursor may be new.
    fn is_overlap_ordinary(&self) -> bool {
        self.feed.api.config.order == Some(ItemOrder::NewestFirst)
    }

    /// Below this, items are not wanted.
    fn lowest(&self) -> Mark {
        self.reread_from.unwrap_or(if self.is_overlap_ordinary() { self.cursor.mark } else { self.cursor.floor() })
    }

    /// See [`OrderedFeed::wants_strays`].
    pub(super) async fn wants_strays(&mut self, page: &Items<'_>, asked: Mark) -> Result<bool, Fault> {
        self.feed.wants_strays(page, [asked, self.lowest()], self.reading.now(), &mut self.cursor.habits).await
    }

    /// Hands over a page's wanted items, and adds their marks to `pending`. With `strays_of`, those that lie well
    /// before that position are wanted too. True if any was new.
    pub(super) async fn take(
        &mut self,
        (ask, page): (&Ask, &Items<'_>),
        pending: &mut PendingMarks,
        strays_of: Option<Mark>,
    ) -> Result<bool, Fault> {
        let (api, mark, lowest) = (&*self.feed.api, self.cursor.mark, self.lowest());
        check_marks(page, api, self.cursor.at)?;
        self.cursor.largest_page = self.cursor.largest_page.max(page.count());

        let is_stray = |own| strays_of.is_some_and(|asked| is_stray(own, asked, &api.config));
        let is_wanted = |scan: &Self, own: Mark| own >= lowest && !scan.waits(own) || is_stray(own);
        // For the whole page at once, or one with the newest first would do it again for each piece.
        let lowest_wanted = page.marks().filter(|own| is_wanted(self, *own)).min();
        self.expect_repeats(lowest_wanted.and_then(|own| self.start_of_repeats(Some(own), false))).await?;

        let (mut behind, mut had_news) = (None, false);
        let mut note = |item: &Item<'_>| (behind, had_news) = (item.mark.filter(|own| *own < mark).or(behind), true);
        let mut handover =
            Handover::begin(page, (api, ask, stamp(self.cursor.stamp, self.reading.now())), self.reading);
        for piece in page.items.pieces() {
            let wanted: Vec<&Item<'_>> =
                piece.iter().filter(|item| item.mark.is_none_or(|own| is_wanted(self, own))).collect();
            self.expect_repeats_of(&wanted).await?;
            let noise = api.changes.get().copied().filter(|changes| *changes == Changes::AreNoise);
            let taken = handover.up_to_a_change(&wanted, &|_| noise, self.reading, &mut note).await?;
            if taken < wanted.len() {
                let names = self.restated_among(&wanted).await?;
                let is_restated =
                    |item: &Item<'_>| item.name_and_content(api).is_some_and(|(name, _)| names.contains(&name));
                handover.all(&wanted[taken..], &is_restated, self.reading, &mut note).await?;
            }
            self.note_met(&wanted);
            if self.reread_from.is_none() {
                self.add_marks(pending, &wanted);
            }
        }
        let is_backwards = |top: &Mark| *top < self.cursor.floor() && !self.is_overlap_ordinary();
        if let Some(behind) = behind.or(page.marks().max().filter(is_backwards)).filter(|_| self.reread_from.is_none())
        {
            self.reading.jumps().refuse_backwards(mark, behind);
        }
        Ok(had_news)
    }

    fn add_marks(&mut self, pending: &mut PendingMarks, items: &[&Item<'_>]) {
        // A time a little ahead of the API's own clock is delivered, but the cursor does not run ahead with it.
        let soon = Mark::Time(self.reading.now().plus(SECOND));
        let counts = |own: &Mark| {
            *own >= self.cursor.mark && (!self.feed.is_timed() || *own < soon || self.reading.is_in_the_future(*own))
        };
        let marks = Vec::from_iter(items.iter().filter_map(|item| item.mark).filter(counts));
        self.reading.jumps().add(pending, marks.into_iter());
    }

    /// From which position on an item may have been delivered. `None` if the range of a reread covers that.
    fn start_of_repeats(&self, mark: Option<Mark>, lacks_main_mark: bool) -> Option<i64> {
        let position = mark.map_or(Mark::NO_POSITION, Mark::position);
        match self.reread_from {
            None => Some(position.min(self.cursor.mark.position())),
            Some(from) if mark.is_some_and(|mark| mark < from) => Some(position),
            Some(_) => lacks_main_mark.then_some(Mark::NO_POSITION),
        }
    }

    async fn expect_repeats_of(&mut self, items: &[&Item<'_>]) -> Result<(), Fault> {
        let from = items.iter().filter_map(|item| self.start_of_repeats(item.mark, item.lacks_main_mark)).min();
        self.expect_repeats(from).await
    }

    async fn expect_repeats(&mut self, from: Option<i64>) -> Result<(), Fault> {
        let Some(from) = from.filter(|from| self.expected_from.is_none_or(|expected| *from < expected)) else {
            return Ok(());
        };
        self.expected_from = Some(from);
        self.reading.repeats().expect(from..i64::MAX).await
    }

    /// Notes that a reread has everything below `top`.
    pub(super) fn reread_up_to(&mut self, top: Mark) {
        if self.reread_from.is_some() {
            self.reading.passed(top);
        }
    }

    /// Moves the mark as far as the jump guard lets it.
    pub(super) fn follow(&mut self, pending: &mut PendingMarks) {
        let (before, cursor) = (pending.clone(), &mut *self.cursor);
        cursor.mark = self.reading.jumps().follow(pending, cursor.mark, cursor.at == At::Start);
        if *pending != before {
            cursor.at = At::Item;
        }
    }

    pub(super) async fn save(&mut self) -> Result<(), Fault> {
        self.reading.advance(self.cursor.clone()).await
    }
}

/// One item without a mark may be its own fault, once the feed has had a good one.
pub(super) fn check_marks(page: &Items<'_>, api: &Api, at: At) -> Result<(), Fault> {
    let records = page.items.iter().filter(|item| item.is_record()).take(2).count();
    if page.marks().next().is_some() || records <= usize::from(at != At::Start) {
        return Ok(());
    }
    let (fields, key, names) = (api.config.mark_fields().join("` or `"), api.config.mark_key(), page.names(api));
    Err(Fault::Failed(format!(
        "no item has a usable position in `{fields}`; check `{key}` and `watermark.type`. The items have: {names}"
    )))
}
