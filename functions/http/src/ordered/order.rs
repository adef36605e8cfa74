//! Paging by mark passes whatever lies below a page's highest mark. Here is the evidence that nothing does.

use std::time::Duration;

use jiff::Timestamp;
use tidemark_core::time::TimeExt;
use tidemark_core::{Fault, Mark};

use super::OrderedFeed;
use crate::marks;
use crate::page::{Items, Slope};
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
        Room { is_full, seems_last: signs.say_last(), fill }
    }

    /// Why the mark must not move to the top of this page, which was asked for from `since` up to `until`.
    pub(super) async fn hidden_below(
        &self,
        page: &Items<'_>,
        room: Room,
        (since, until): (Mark, Option<Timestamp>),
    ) -> Result<Option<String>, Fault> {
        let (Some(last), Some(top)) = (page.marks().next_back(), page.marks().max()) else { return Ok(None) };
        let is_full = room.is_full.unwrap_or(room.fill == Fill::Full && !room.seems_last);
        let has_room = room.is_full == Some(false) || room.seems_last || room.fill == Fill::Short;
        let cause = match page.slope() {
            Slope::Rising => return Ok(None),
            Slope::Mixed if is_full && top > since => "the API lists its items in no order".to_owned(),
            Slope::Falling if last > since && (is_full || !has_room && !self.is_whole(page, since, until).await?) => {
                "the API lists the newest first".to_owned()
            }
            // Only a later item shows which end of the list this is.
            Slope::Flat if last > since && room.is_full == Some(true) && room.fill != Fill::Full => {
                let later = self.probe(marks::neighbour(top, self.watermark(), true), until).await?;
                let from_it = self.probe(top, until).await?;
                if later.into_iter().chain(from_it).flatten().any(|mark| mark > top) {
                    return Ok(None);
                }
                format!("the API has more than this page at {top} but nothing later, so some may be hidden")
            }
            _ => return Ok(None),
        };
        let advice = "set `paging` to the API's own type, or to `none` if one reply holds everything";
        Ok(Some(format!("{cause}, and asking again from the new mark could pass items; {advice}")))
    }

    /// Whether a page with the newest first has nothing below it.
    async fn is_whole(&self, page: &Items<'_>, since: Mark, until: Option<Timestamp>) -> Result<bool, Fault> {
        let oldest = page.marks().min().unwrap_or(since);
        let further_back = match (since, oldest) {
            (_, Mark::Time(oldest)) if self.watermark().until_param.is_some() => {
                let below = self.probe(since, Some(oldest.whole_second().plus(super::SECOND))).await?;
                let is_new = |mark: &Mark| *mark > since && *mark < Mark::Time(oldest);
                return Ok(below.is_some_and(|below| !below.iter().any(is_new) && below.len() < page.items.len()));
            }
            (Mark::Time(since), _) => Mark::Time(since.minus(FURTHER_BACK)),
            (Mark::Integer(1..), _) => Mark::Integer(0),
            _ => return Ok(false),
        };
        // If the page had no room left, the same comes again.
        Ok(self.probe(further_back, until).await?.unwrap_or_default().iter().any(|mark| *mark <= since))
    }
}
