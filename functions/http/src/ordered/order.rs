//! Paging by mark passes whatever lies below a page's highest mark. Here is the evidence that nothing does.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};

use super::OrderedFeed;
use crate::decode::{Items, PackedMarks, Slope};
use crate::marks;
use crate::paging::{Fill, Signs, Visit};

const FURTHER_BACK: Duration = Duration::from_hours(6 * 24);

/// What a reply shows of its room for more items.
#[derive(Clone, Copy)]
pub(super) struct Room {
    /// By the config's own fields, or the API's plain word that there is more.
    pub is_full: Option<bool>,
    /// The API says so, in a place that the config does not name.
    pub seems_last: bool,
    pub fill: Fill,
    /// Another page has had more. A limit that was never reached shows nothing.
    is_smaller: bool,
}

/// What may lie unread below a page's highest mark.
pub(super) enum Below {
    Nothing,
    /// The page is one tie, and only a later item will show which end of the list it is.
    Unknown,
    /// With the error to give.
    Items(String),
}

impl OrderedFeed {
    /// `has_seen_a_full_page` is of this scan, since an API may keep to less than `page_size`.
    pub(super) fn room(&self, visit: &Visit<'_>, page: &Items<'_>, has_seen_a_full_page: bool) -> Room {
        let (config, signs) = (&self.api.config, Signs::of(&self.api, visit, page));
        let fill = Fill::of(page.count(), visit.largest, config);
        let leads_on = fill.looks_full() && !signs.say_last() && signs.lead.as_ref().is_some_and(|lead| lead.is_sure);
        let by_size = config.paging.page_size.map(|size| page.count() >= size);
        let is_full = (page.has_more(config).or(page.total(config).map(|total| total > page.count())))
            .or((signs.say_more() || leads_on).then_some(true))
            .or(by_size.filter(|is_full| *is_full || has_seen_a_full_page));
        Room { is_full, seems_last: signs.say_last(), fill, is_smaller: page.count() < visit.largest }
    }

    /// Whether the mark may move to the top of this page, which was asked for from `since` up to `until`.
    pub(super) async fn look_below(
        &self,
        page: &Items<'_>,
        room: Room,
        (since, until): (Mark, Option<Timestamp>),
    ) -> Result<Below, Fault> {
        let (Some(last), Some(top)) = (page.marks().last(), page.marks().max()) else { return Ok(Below::Nothing) };
        let is_full = room.is_full.unwrap_or(room.fill == Fill::Full && !room.seems_last);
        let has_room = room.is_full == Some(false) || room.seems_last || room.is_smaller;
        let is_cut =
            async || Ok::<_, Fault>(is_full || !has_room && !self.has_larger_pages(page.count(), since, until).await?);
        let says_more = is_full && room.fill != Fill::Full;
        let cause = match page.slope() {
            Slope::Mixed if top > since && (is_full || room.fill.looks_full()) && is_cut().await? => {
                "the API lists its items in no order".to_owned()
            }
            Slope::Falling
                if last > since && is_cut().await? && (is_full || !self.has_nothing_older(page, since).await?) =>
            {
                "the API lists the newest first".to_owned()
            }
            Slope::Flat if last > since && (says_more || page.marks().count() > 1) && is_cut().await? => {
                let later = self.probe(marks::neighbour(top, &self.api.config, true), until).await?;
                let from_it = self.probe(top, until).await?;
                match later.iter().chain(&from_it).flat_map(PackedMarks::iter).any(|mark| mark > top) {
                    true => return Ok(Below::Nothing),
                    false if !is_full => return Ok(Below::Unknown),
                    false => {
                        let top = self.api.shown(top);
                        format!("a full page has only items at {top} and nothing comes later, so some may be hidden")
                    }
                }
            }
            _ => return Ok(Below::Nothing),
        };
        let advice = "set `paging` to the API's own type, or to `none` if one reply holds everything";
        Ok(Below::Items(format!("{cause}, and asking again from the new mark could pass items; {advice}")))
    }

    /// Whether the API gives more than `count` items when it is asked from further back than `since`.
    pub(super) async fn has_larger_pages(
        &self,
        count: u64,
        since: Mark,
        until: Option<Timestamp>,
    ) -> Result<bool, Fault> {
        let further_back = match since {
            Mark::Time(since) => Mark::Time(since.minus(self.max_span().map_or(FURTHER_BACK, |span| span / 2))),
            Mark::Integer(1..) => Mark::Integer(0),
            _ => return Ok(false),
        };
        Ok(self.probe(further_back, until).await?.is_some_and(|marks| marks.iter().count() as u64 > count))
    }

    /// Whether the window below a page with the newest first can be asked for, and is empty.
    async fn has_nothing_older(&self, page: &Items<'_>, since: Mark) -> Result<bool, Fault> {
        let Some(Mark::Time(oldest)) = page.marks().min().filter(|_| self.watermark().has_upper_bound()) else {
            return Ok(false);
        };
        let below = self.probe(since, Some(oldest.whole_second().plus(super::SECOND))).await?;
        let is_new = |mark: Mark| mark > since && mark < Mark::Time(oldest);
        Ok(below.is_some_and(|below| !below.iter().any(is_new) && below.iter().count() < (page.count() as usize)))
    }
}
