//! One trip over a range of marks: which items of each page are wanted, and handing them over.

mod cap;
mod restart;
mod restated;

use std::ops::Range;

use jiff::Timestamp;
use tidemark_core::config::{ItemOrder, PagingType};
use tidemark_core::model::time::TimeExt;
use tidemark_core::engine::{Changes, Steps, Trail};
use tidemark_core::model::{Fault, Mark};

pub(super) use self::cap::Doubt;
use self::restated::Restatements;
use super::cursor::{At, Cursor};
use super::window::is_stray;
use super::{OrderedFeed, SECOND, stamp};
use crate::api::{Api, Ask};
use crate::marks;
use crate::page::{Item, Items};
use crate::paging::Evidence;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ended {
    /// Only now may a quiet feed's mark or a sweep move on.
    Whole,
    /// All was read, but some of it lies beyond a jump.
    AtAJump,
    /// At items that may be more than a page holds, as when they share a mark. Only a later one will tell.
    AtATie,
    /// See [`crate::page::Worth::Mute`].
    Mute,
    /// It has been reported, and the engine fails the run for it.
    Unreadable,
}

pub(super) struct Scan<'a, 's> {
    pub feed: &'a OrderedFeed,
    pub cursor: &'a mut Cursor,
    pub steps: &'a mut Steps<'s, OrderedFeed>,
    /// Exclusive.
    pub until: Option<Timestamp>,
    /// Where a sweep starts. `None` for a first read.
    pub sweep_from: Option<Mark>,
    /// The lowest place from which the ledger has been read to its end.
    recalled_from: Option<i64>,
    restatements: Restatements,
}

impl<'a, 's> Scan<'a, 's> {
    pub(super) fn new(
        feed: &'a OrderedFeed,
        cursor: &'a mut Cursor,
        steps: &'a mut Steps<'s, OrderedFeed>,
        until: Option<Timestamp>,
    ) -> Self {
        Self {
            feed,
            cursor,
            steps,
            until,
            sweep_from: None,
            recalled_from: None,
            restatements: Restatements::default(),
        }
    }

    /// The sweep has already read the ledger for its stretch.
    pub(super) fn sweeping(
        feed: &'a OrderedFeed,
        cursor: &'a mut Cursor,
        steps: &'a mut Steps<'s, OrderedFeed>,
        stretch: Range<Timestamp>,
    ) -> Self {
        Self { sweep_from: Some(Mark::Time(stretch.start)), ..Self::new(feed, cursor, steps, Some(stretch.end)) }
    }

    pub(super) async fn read(&mut self) -> Result<Ended, Fault> {
        let from = self.cursor.mark;
        let ended = match self.feed.api.config.paging.r#type {
            PagingType::Watermark => self.by_mark().await?,
            _ => self.by_page().await?,
        };
        if ended == Ended::Whole && self.sweep_from.is_none() {
            self.cursor.doubt = None;
            if let Some(test) = self.feed.unit_test(from, self.until) {
                test.after_nothing(self.until.unwrap_or(self.steps.now().plus(SECOND)), &mut self.cursor.habits)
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

    pub(super) fn ended(&self, evidence: Evidence, trail: &Trail) -> Ended {
        tracing::debug!(source = self.feed.api.name, ?evidence, "the list ends");
        match evidence {
            Evidence::NothingLater => Ended::AtATie,
            _ if trail.is_empty() => Ended::Whole,
            _ => Ended::AtAJump,
        }
    }

    /// Whether an item lies at or past the bound, and so waits for another scan. One in the future would wait
    /// for years, so it is delivered now.
    pub(super) fn waits(&self, mark: Mark) -> bool {
        self.until.is_some_and(|until| mark >= Mark::Time(until))
            && (self.sweep_from.is_some() || !self.steps.is_in_the_future(mark))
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
        self.sweep_from.unwrap_or(if self.is_overlap_ordinary() { self.cursor.mark } else { self.cursor.floor() })
    }

    /// See [`OrderedFeed::wants_strays`].
    pub(super) async fn wants_strays(&mut self, page: &Items<'_>, asked: Mark) -> Result<bool, Fault> {
        self.feed.wants_strays(page, [asked, self.lowest()], self.steps.now(), &mut self.cursor.habits).await
    }

    /// Hands over a page's wanted items, and adds their marks to `trail`. With `strays_of`, those that lie well
    /// before that position are wanted too. True if any was new.
    pub(super) async fn take(
        &mut self,
        (ask, page): (&Ask, &Items<'_>),
        trail: &mut Trail,
        strays_of: Option<Mark>,
    ) -> Result<bool, Fault> {
        let (api, mark, lowest) = (&*self.feed.api, self.cursor.mark, self.lowest());
        check_marks(page, api, self.cursor.at)?;
        self.cursor.largest_page = self.cursor.largest_page.max(page.count());

        let is_wanted = |own| own >= lowest && !self.waits(own) || strays_of.is_some_and(|asked| is_stray(own, asked));
        let wanted: Vec<&Item<'_>> = page.items.iter().filter(|item| item.mark.is_none_or(is_wanted)).collect();
        self.recall_for(&wanted).await?;
        let marks = || wanted.iter().filter_map(|item| item.mark);

        let (mut behind, mut had_news) = (None, false);
        let mut note = |item: &Item<'_>| (behind, had_news) = (item.mark.filter(|own| *own < mark).or(behind), true);
        let stamp = stamp(self.cursor.stamp, self.steps.now());
        let noise = api.changes.get().copied().filter(|changes| *changes == Changes::AreNoise);
        if page.offer((&wanted, |_| noise), (api, stamp), self.steps, &mut note).is_some() {
            let names = self.restated_among(&wanted).await?;
            let is_restated =
                |item: &Item<'_>| item.name_and_content(api).is_some_and(|(name, _)| names.contains(&name));
            page.hand_over((&wanted, is_restated), (api, ask, stamp), self.steps, note).await?;
        }
        self.note_met(&wanted);
        if self.sweep_from.is_some() {
            return Ok(had_news);
        }
        if let Some(behind) =
            behind.or(page.marks().max().filter(|top| *top < self.cursor.floor() && !self.is_overlap_ordinary()))
        {
            self.steps.refuse_backwards(mark, behind);
        }
        // A time a little ahead of the API's own clock is delivered, but the cursor does not run ahead with it.
        let soon = Mark::Time(self.steps.now().plus(SECOND));
        let counts =
            |own: &Mark| *own >= mark && (!self.feed.is_timed() || *own < soon || self.steps.is_in_the_future(*own));
        self.steps.extend_trail(trail, marks().filter(counts));
        Ok(had_news)
    }

    /// Reads the part of the ledger that may have these items.
    async fn recall_for(&mut self, items: &[&Item<'_>]) -> Result<(), Fault> {
        let place = |item: &&Item<'_>| match self.sweep_from {
            None => Some(item.place().min(marks::place(self.cursor.mark))),
            Some(from) if item.mark.is_some_and(|mark| mark < from) => Some(item.place()),
            Some(_) => item.lacks_main_mark.then_some(marks::NO_PLACE),
        };
        let from = items.iter().filter_map(place).min();
        let Some(from) = from.filter(|from| self.recalled_from.is_none_or(|recalled| *from < recalled)) else {
            return Ok(());
        };
        self.recalled_from = Some(from);
        match self.sweep_from {
            Some(_) => self.steps.recall_also(from..i64::MAX).await,
            None => self.steps.recall(from..i64::MAX).await,
        }
    }

    /// Notes that a sweep has everything below `top`.
    pub(super) fn sweep_up_to(&mut self, top: Mark) {
        if let (Some(sweep), Mark::Time(top), Some(_)) = (&mut self.cursor.sweep, top, self.sweep_from) {
            sweep.advance(top);
        }
    }

    /// Moves the mark as far as the jump guard lets it.
    pub(super) fn follow(&mut self, trail: &mut Trail) {
        let (before, cursor) = (trail.clone(), &mut *self.cursor);
        cursor.mark = self.steps.follow_trail(trail, cursor.mark, cursor.at == At::Start);
        if *trail != before {
            cursor.at = At::Item;
        }
    }

    pub(super) async fn save(&mut self) -> Result<(), Fault> {
        self.steps.advance(self.cursor.clone()).await
    }
}

/// One item without a mark may be its own fault, once the feed has had a good one.
pub(super) fn check_marks(page: &Items<'_>, api: &Api, at: At) -> Result<(), Fault> {
    let records = page.items.iter().filter(|item| item.is_record()).count();
    if page.marks().next().is_some() || records <= usize::from(at != At::Start) {
        return Ok(());
    }
    let (fields, names) = (api.config.mark_fields().join("` or `"), page.names(api));
    Err(Fault::Failed(format!(
        "no item has a usable position in `{fields}`; check `watermark.from` and `type`. The items have: {names}"
    )))
}
