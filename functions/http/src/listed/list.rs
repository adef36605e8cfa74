//! The pages of one window's list.

use std::ops::Range;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::PagingType;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::window::Window;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Link, Listed};
use crate::api::Ask;
use crate::decode::{Item, Items, Text, Worth};
use crate::marks::{self, SLACK};
use crate::paging::{Count, Evidence, Paginator, Pointer, Turn, USUAL_CAP, Visit};

/// A record that was behind a link of this long ago is known for a repeat. An older one is sent again, as the same entry.
const REPEATS_WITHIN: Duration = Duration::from_hours(1);
const MAY_BE_CUT: &str = "the list may be cut short; set `paging` to the API's own type, or lower `watermark.max_span`";

/// A point in a window's list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Resume {
    pub(super) until: Timestamp,
    page: Option<Pointer>,
    /// How many of that page's links are done with, and their digest. The page may have changed since.
    done: (usize, u64),
    #[serde(default, skip_serializing_if = "Count::is_unused")]
    count: Count,
}

impl Resume {
    pub(super) fn at_the_start(until: Timestamp) -> Self {
        Self { until, page: None, done: (0, 0), count: Count::default() }
    }
}

fn with_one_more((count, digest): (usize, u64), link: &Link) -> (usize, u64) {
    (count + 1, xxh3_64_with_seed(link.link.as_bytes(), digest))
}

impl Listed {
    /// False if the API's answer says nothing.
    pub(super) async fn read_slice(&self, mut at: Resume, window: &mut Window<'_, '_, Self>) -> Result<bool, Fault> {
        let (list, slice) = (&self.list, window.from()..at.until);
        let (mut pages, mut is_resumed, mut has_recalled, mut largest) =
            (Paginator::new(list), at.page.is_some(), false, 0);
        loop {
            let (ask, pointer) = (list.ask_for(at.page.as_ref(), self.bounds(&slice)), at.page.clone());
            let reply = self.switched_on(&ask, window).await?;
            let visit = Visit { ask: &ask, pointer: pointer.as_ref(), reply: &reply, largest };
            if std::mem::take(&mut is_resumed) && list.refuses_a_pointer(&reply) {
                at = Resume::at_the_start(at.until);
                continue;
            }
            list.refuse_an_error_under_success(&reply)?;
            let mut count = at.count.clone();
            let turn = if reply.status().is_success() {
                let text = Text::of(&reply);
                let page = Items::parse(&text, list)?;
                if window.notes().list_habits.vet(&page, list)? == Worth::Mute {
                    return Ok(false);
                }
                let (links, was_on_trial) = (self.links_on(&page, &ask, &slice)?, pages.is_on_trial());
                let turn = pages.turn(&visit, &page, &mut window.notes().list_habits, &mut count);
                largest = largest.max(page.count());
                if !links.is_empty() && !std::mem::replace(&mut has_recalled, true) {
                    let (from, until) = (slice.start.minus(REPEATS_WITHIN), slice.end.plus(SLACK));
                    window.reading.repeats().expect(from.as_millisecond()..until.as_millisecond()).await?;
                }
                if links.iter().take(at.done.0).fold((0, 0), with_one_more) != at.done {
                    at.done = (0, 0);
                }
                for link in links.iter().skip(at.done.0).filter(|_| !was_on_trial) {
                    self.take_listed(link, window).await?;
                    at.done = with_one_more(at.done, link);
                    window.advance(slice.start, Some(at.clone())).await?;
                }
                let is_round = page.count() > 0 && page.count().is_multiple_of(USUAL_CAP);
                if is_round && list.config.paging.r#type == PagingType::None {
                    Turn::Fail(MAY_BE_CUT.into())
                } else {
                    turn
                }
            } else {
                pages.refused(&visit, &count).ok_or_else(|| list.refusal(&reply))?
            };
            let cause = match turn {
                Turn::Next(next) => {
                    at = Resume { page: Some(next), count, ..Resume::at_the_start(at.until) };
                    if !pages.is_on_trial() {
                        window.advance(slice.start, Some(at.clone())).await?;
                    }
                    pages.check_patience()?;
                    continue;
                }
                Turn::End(Evidence::RisesTo(_)) => MAY_BE_CUT.to_owned(),
                Turn::End(_) => return Ok(true),
                Turn::Fail(cause) => cause,
            };
            return window.advance(slice.start, None).await.and(Err(Fault::Failed(cause)));
        }
    }

    /// Fails for an item that has no link, or does not belong to the window.
    pub(super) fn links_on(&self, page: &Items<'_>, ask: &Ask, slice: &Range<Timestamp>) -> Result<Vec<Link>, Fault> {
        let (list, config) = (&self.list, &self.list.config);
        let link_of = |item: &Item<'_>| {
            let lacks = |field: &str, key: &str| {
                Fault::Failed(format!(
                    "a listed item has no usable `{field}`; check `{key}`. The items have: {}",
                    page.names(list)
                ))
            };
            let link = item.record.as_ref().ok().and_then(|record| record.text(&self.fetch.from));
            let link =
                link.filter(|link| !link.trim().is_empty()).ok_or_else(|| lacks(&self.fetch.from, "fetch.from"))?;
            let listed_at = item
                .mark
                .and_then(Mark::time)
                .ok_or_else(|| lacks(&config.mark_fields().concat(), "watermark.from"))?;
            let [own, start, end] = [listed_at, slice.start, slice.end].map(Mark::Time);
            if marks::is_stray(own, start, config) || marks::is_stray(end, own, config) {
                let advice = "check the parameters in `watermark`, its `format`, and `timezone`";
                return Err(Fault::Failed(format!(
                    "asked from {start} to {end}, the API lists an item of {own}; {advice}"
                )));
            }
            Ok(Link { link: list.link(ask, &link)?, listed_at })
        };
        page.items.iter().map(|item| link_of(&item)).collect()
    }
}
