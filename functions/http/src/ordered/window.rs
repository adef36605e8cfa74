//! The bounds of a request, and what to make of items that lie outside them.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tidemark_core::config::TimeFormat;
use tidemark_core::decode::json::LISTED;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::net::Page;

use super::cursor::{At, Cursor};
use super::{OrderedFeed, SECOND};
use crate::api::Ask;
use crate::decode::{Habits, Items, PackedMarks, Text};
use crate::marks::{self, SLACK};
use crate::paging::Pointer;
use crate::units::UnitTest;

const NEAREST_ZONE: Duration = Duration::from_mins(55);
const FURTHEST_ZONE: Duration = Duration::from_hours(15);

impl OrderedFeed {
    /// Where a read from `cursor` will start, once the engine has moved it on from what is out of reach.
    pub(super) fn within_reach(&self, cursor: Cursor, now: Timestamp) -> Cursor {
        let edge = marks::edge(now, &self.api.config).map(Mark::Time).filter(|edge| cursor.mark < *edge);
        edge.map_or(cursor, |edge| Cursor::new(edge, At::Position))
    }

    /// The end of a new window from `mark`, on the way to `bound`.
    pub(super) fn fresh_until(&self, mark: Mark, bound: Option<Timestamp>, now: Timestamp) -> Option<Timestamp> {
        let until = self.within_span(mark, bound)?;
        let from = mark.time().filter(|_| self.watermark().has_upper_bound());
        Some(from.map_or(until, |from| marks::clear_of_the_edge(from..until, now, &self.api.config)))
    }

    pub(super) fn position_to_ask(&self, mark: Mark, one_before: bool) -> Mark {
        if one_before { marks::neighbour(mark, &self.api.config, false) } else { mark }
    }

    /// `until`, or as far towards it as `max_span` lets a scan from `mark` reach. That may ask from a second before.
    pub(super) fn within_span(&self, mark: Mark, until: Option<Timestamp>) -> Option<Timestamp> {
        let Mark::Time(time) = mark else { return until };
        self.clamped(Mark::Time(time.minus(SECOND)), until)
    }

    fn clamped(&self, since: Mark, until: Option<Timestamp>) -> Option<Timestamp> {
        match (since, self.max_span()) {
            (Mark::Time(since), Some(span)) => {
                until.map(|until| until.min(since.whole_second().plus(span).whole_second()))
            }
            _ => until,
        }
    }

    /// The parameters that bound a request.
    pub(super) fn window(&self, since: Mark, until: Option<Timestamp>) -> Vec<(String, Value)> {
        let config = &self.api.config;
        // An API may refuse a window that ends before it starts.
        let soonest = marks::neighbour(since, config, true).time().unwrap_or_default();
        marks::bounds(since, self.clamped(since, until).map(|until| until.max(soonest)), config)
    }

    /// `None` unless the window is sent as times.
    pub(super) fn unit_test(
        &self,
        since: Mark,
        until: Option<Timestamp>,
    ) -> Option<UnitTest<'_, impl Fn(Timestamp, TimeFormat) -> Ask + Send + Sync>> {
        let (Mark::Time(since), Some(_)) = (since, &self.watermark().param) else { return None };
        let ask = move |since: Timestamp, unit: TimeFormat| {
            let until = self.clamped(Mark::Time(since), until).map(|until| until.max(since.plus(SECOND)));
            let write = |time| marks::write_in(unit, time);
            self.api.ask_for(None, marks::params(write(since), until.map(write), &self.api.config))
        };
        Some(UnitTest { api: &self.api, since, ask })
    }

    /// The fault for a refused request, with the key that may mend it.
    pub(super) fn refusal(&self, reply: &Page, pointer: Option<&Pointer>) -> Fault {
        let config = &self.api.config;
        let advice = match pointer {
            Some(Pointer::Token(_)) if !config.paging.alone => {
                "if a later page takes its token and nothing else, set `paging.alone`"
            }
            None if config.other_unit().is_some() => {
                "check the unit in `watermark.format`; if the API limits the length of a window, set `watermark.max_span`"
            }
            None if self.is_timed() => "if the API limits the length of a window, set `watermark.max_span`",
            _ => return self.api.refusal(reply),
        };
        match (self.api.refusal(reply), reply.status().as_u16()) {
            (Fault::Failed(said), 400 | 422) => Fault::Failed(format!("{said}; {advice}")),
            (fault, _) => fault,
        }
    }

    /// The marks on the first page of a window that is asked for only to learn about the API. `None` if it is refused.
    pub(super) async fn probe(&self, since: Mark, until: Option<Timestamp>) -> Result<Option<PackedMarks>, Fault> {
        let reply = self.api.send(&self.first_page(since, until)).await?;
        match reply.status().as_u16() {
            400 | 404 | 422 => Ok(None),
            200..300 | 304 => Ok(Some(Items::parse(&Text::of(&reply), &self.api)?.marks().collect())),
            _ => Err(self.api.refusal(&reply)),
        }
    }

    pub(super) fn first_page(&self, since: Mark, until: Option<Timestamp>) -> Ask {
        self.api.ask_for(None, self.window(since, until))
    }

    /// Whether the strays on a page belong to the window. They are history if the API ignores its
    /// bound; if it keeps to it, then their times are off. Those below `lowest` would otherwise be left out.
    pub(super) async fn wants_strays(
        &self,
        page: &Items<'_>,
        [asked, lowest]: [Mark; 2],
        now: Timestamp,
        habits: &mut Habits,
    ) -> Result<bool, Fault> {
        let is_zone_assumed = self.api.config.timezone().is_none() && page.items.has_local_mark;
        let off_by_a_zone = |side: &str| {
            Fault::Failed(format!(
                "the items' times name no zone, and as UTC they lie {side}; set `timezone` to the API's zone"
            ))
        };
        let ahead = Mark::Time(now.plus(SLACK))..Mark::Time(now.plus(FURTHEST_ZONE));
        if is_zone_assumed && page.marks().filter(|mark| ahead.contains(mark)).count() * 2 > page.marks().count() {
            return Err(off_by_a_zone("in the future"));
        }
        let recent = Mark::Time(now.minus(NEAREST_ZONE))..ahead.start;
        habits.is_on_utc |= is_zone_assumed && page.marks().any(|mark| recent.contains(&mark));
        let is_zone_assumed = is_zone_assumed && !habits.is_on_utc;
        let strays = || page.marks().filter(|mark| marks::is_stray(*mark, asked, &self.api.config));
        let matters = strays().min().is_some_and(|oldest| is_zone_assumed || oldest < lowest);
        if !matters || self.watermark().param.is_none() {
            return Ok(false);
        }
        if self.ignores_bound.get().is_none() {
            // From the present on, an API that keeps to its bound has only what has just arrived.
            let mut sample = Vec::from_iter(strays().step_by(strays().count() / LISTED + 1));
            sample.sort_unstable();
            let (soon, middle) = (now.whole_second().plus(SECOND), sample[sample.len() / 2]);
            let present = self.probe(Mark::Time(soon), Some(soon)).await?.unwrap_or_default();
            self.ignores_bound.get_or_init(|| {
                present.iter().any(|mark| mark <= middle) || present.iter().count() >= (page.count() as usize).max(2)
            });
        }
        match self.ignores_bound.get() == Some(&true) {
            true => Ok(false),
            false if is_zone_assumed => Err(off_by_a_zone("before the window that the API gave them for")),
            false => Ok(true),
        }
    }
}
