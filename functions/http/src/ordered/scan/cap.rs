//! Under `paging: none`, a reply with a round number of items may have been cut at a cap that nothing tells of.

use serde::{Deserialize, Serialize};
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};

use super::Scan;
use crate::decode::{Items, PackedMarks, Slope};
use crate::marks::neighbour;
use crate::ordered::SECOND;
use crate::ordered::by_mark::overfilled;
use crate::ordered::cursor::At;
use crate::paging::{Evidence, Fill, Pointer, Signs, Turn, USUAL_CAP, Visit};

/// Beside the round numbers of [`Fill`]. Here a wrong guess only makes the mark wait.
const RARER_CAPS: [u64; 3] = [30, 40, 75];

/// A reply that the mark waits behind, until a later item shows whether replies can be longer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Doubt {
    count: u64,
    is_cut: bool,
}

impl Scan<'_, '_> {
    /// What follows the only page of the window that starts at `from`, if it shows no way on.
    pub(in crate::ordered) async fn end_of_only_page(
        &mut self,
        (visit, page): (&Visit<'_>, &Items<'_>),
        from: Mark,
        had_news: bool,
    ) -> Result<Turn<Pointer>, Fault> {
        let (feed, count, whole) = (self.feed, page.count(), Ok(Turn::End(Evidence::NoPointer)));
        let may_be_cut = (Fill::of(count, visit.largest, &feed.api.config).looks_full()
            || RARER_CAPS.contains(&count) && count >= visit.largest)
            && !Signs::of(&feed.api, visit, page).say_last();
        let (Some(lowest), Some(top), true) = (page.marks().min(), page.marks().max(), may_be_cut) else {
            return whole;
        };
        let can_ask = feed.watermark().param.is_some();
        if can_ask && self.reread_from.is_none() && lowest == from && top == from {
            let later = feed.probe(neighbour(top, &feed.api.config, true), self.until).await?;
            return Ok(match later.iter().flat_map(PackedMarks::iter).any(|mark| mark > top) {
                true => Turn::Fail(overfilled(count, feed.api.shown(from))),
                false => Turn::End(Evidence::NothingLater),
            });
        }
        if page.slope() == Slope::Rising && can_ask {
            let is_reached = !feed.is_timed() || top <= Mark::Time(self.reading.now());
            return if top > from && is_reached { Ok(Turn::End(Evidence::RisesTo(top))) } else { whole };
        }
        let adjoins = matches!((from, lowest), (Mark::Integer(from), Mark::Integer(low)) if from.abs_diff(low) == 1);
        if lowest <= from || adjoins || self.reread_from.is_some() {
            return whole;
        }
        // A list that cannot be asked from anywhere starts where it does. Failing would never clear.
        if !can_ask && self.cursor.at == At::Start {
            if feed.is_timed() && count.is_multiple_of(USUAL_CAP) {
                self.reading
                    .gap(format!("the first reply stops at {count} items and does not reach back to the start"));
            }
            return whole;
        }

        let is_cut = match (lowest, feed.watermark().has_upper_bound()) {
            (Mark::Time(oldest), true) => {
                let below = feed.probe(from, Some(oldest.whole_second().plus(SECOND))).await?;
                if !below.iter().flat_map(PackedMarks::iter).any(|mark| from < mark && mark < lowest) {
                    return whole;
                }
                true
            }
            _ if can_ask && feed.has_larger_pages(count, from, self.until).await? => return whole,
            _ => {
                let has_not_grown = |earlier: Doubt| earlier.count == count && (earlier.is_cut || had_news);
                count.is_multiple_of(USUAL_CAP) || self.cursor.doubt.is_some_and(has_not_grown)
            }
        };
        self.cursor.doubt = Some(Doubt { count, is_cut });
        Ok(match is_cut {
            true => Turn::Fail(format!(
                "the reply stops at {count} items and does not reach back to the cursor, so older ones may be hidden; set `paging` to the API's own type. If the API has no more, its next item clears this"
            )),
            false => Turn::End(Evidence::NothingLater),
        })
    }
}
