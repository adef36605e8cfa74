//! One trip over a range of marks: which items of each page are wanted, and handing them over.

use std::ops::Range;

use jiff::Timestamp;
use tidemark_core::config::ItemOrder;
use tidemark_core::time::TimeExt;
use tidemark_core::{Fault, Mark, Steps, Trail};

use super::cursor::{At, Cursor};
use super::{OrderedFeed, SECOND, stamp};
use crate::marks;
use crate::page::{Item, Items};

/// `None` if a page could not be read. Otherwise, whether a quiet feed's mark or a sweep may move on: not past
/// a jump, or past a tie that may be larger than a page.
pub(super) type Ended = Option<bool>;

pub(super) struct Scan<'a, 's> {
    pub feed: &'a OrderedFeed,
    pub cursor: &'a mut Cursor,
    pub steps: &'a mut Steps<'s, OrderedFeed>,
    /// Exclusive.
    pub until: Option<Timestamp>,
    /// Where a sweep starts. `None` for a first read.
    pub sweep_from: Option<Mark>,
    /// The lowest place for which the ledger has been read.
    recalled_from: Option<i64>,
}

impl<'a, 's> Scan<'a, 's> {
    pub(super) fn new(
        feed: &'a OrderedFeed,
        cursor: &'a mut Cursor,
        steps: &'a mut Steps<'s, OrderedFeed>,
        until: Option<Timestamp>,
    ) -> Self {
        Self { feed, cursor, steps, until, sweep_from: None, recalled_from: None }
    }

    /// The sweep has already read the ledger.
    pub(super) fn sweeping(
        feed: &'a OrderedFeed,
        cursor: &'a mut Cursor,
        steps: &'a mut Steps<'s, OrderedFeed>,
        stretch: Range<Timestamp>,
    ) -> Self {
        Self {
            feed,
            cursor,
            steps,
            until: Some(stretch.end),
            sweep_from: Some(Mark::Time(stretch.start)),
            recalled_from: Some(i64::MIN),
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
        let may_tie = self.feed.is_timed() || config.mark_field() != config.id_field.as_deref();
        may_tie && at == At::Item && !self.cursor.exclusive && config.watermark.param.is_some()
    }

    /// Hands over a page's wanted items, and adds their marks to `trail`.
    pub(super) async fn take(&mut self, page: &Items<'_>, trail: &mut Trail) -> Result<(), Fault> {
        let (config, mark) = (&self.feed.api.config, self.cursor.mark);
        let records = page.items.iter().filter(|item| item.is_record()).count();
        if page.marks().next().is_none() && records > usize::from(self.cursor.at != At::Start) {
            let field = config.mark_field().unwrap_or_default();
            return Err(Fault::Failed(format!(
                "no item has a usable position in `{field}`; check `watermark.from` and `type`"
            )));
        }
        self.cursor.largest_page = self.cursor.largest_page.max(page.items.len() as u64);

        // A newest-first API ends every pass with old items. From any other, one behind the cursor may be new.
        let is_ordinary_overlap = config.order == Some(ItemOrder::NewestFirst);
        let lowest = self.sweep_from.unwrap_or(if is_ordinary_overlap { mark } else { self.cursor.floor() });
        let wanted: Vec<bool> = page
            .items
            .iter()
            .map(|item| item.mark.map_or(self.sweep_from.is_none(), |m| m >= lowest && !self.waits(m)))
            .collect();
        let marks = || page.items.iter().zip(&wanted).filter(|(_, wanted)| **wanted).filter_map(|(item, _)| item.mark);
        let from = marks::place(marks().min().unwrap_or(mark).min(mark));
        if wanted.contains(&true) && self.recalled_from.is_none_or(|recalled| from < recalled) {
            self.steps.recall(from..i64::MAX).await?;
            self.recalled_from = Some(from);
        }

        let mut behind = None;
        let note = |item: &Item<'_>| behind = item.mark.filter(|own| *own < mark).or(behind);
        page.hand_over(&wanted, (config, stamp(self.cursor.stamp, self.steps.now())), self.steps, note);
        if self.sweep_from.is_some() {
            return Ok(());
        }
        if let Some(behind) =
            behind.or(page.marks().max().filter(|top| *top < self.cursor.floor() && !is_ordinary_overlap))
        {
            self.steps.refuse_backwards(mark, behind);
        }
        // A time a little ahead of the API's own clock is delivered, but the cursor does not run ahead with it.
        let soon = Mark::Time(self.steps.now().plus(SECOND));
        let counts =
            |own: &Mark| *own >= mark && (!self.feed.is_timed() || *own < soon || self.steps.is_in_the_future(*own));
        self.steps.extend_trail(trail, marks().filter(counts));
        Ok(())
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
