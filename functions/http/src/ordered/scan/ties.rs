//! `paging.loses_ties`: an API whose next page starts beyond the time at which the page before ended.

use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::PendingMarks;

use super::Scan;
use crate::decode::{Items, Text};
use crate::marks::neighbour;
use crate::paging::Visit;

const MOST_EMPTY_PAGES: usize = 10;

impl Scan<'_, '_> {
    /// Hands over the items of the instant at which `page` ends.
    pub(in crate::ordered) async fn take_last_tie(
        &mut self,
        page: &Items<'_>,
        pending: &mut PendingMarks,
    ) -> Result<(), Fault> {
        let api = &*self.feed.api;
        let Some(edge) = page.marks().last().filter(|mark| *mark >= self.lowest() && !self.waits(*mark)) else {
            return Ok(());
        };
        let window = self.feed.window(neighbour(edge, &api.config, false), neighbour(edge, &api.config, true).time());
        let mut pointer = None;
        for _ in 0..MOST_EMPTY_PAGES {
            let ask = api.ask_for(pointer.as_ref(), window.clone());
            let reply = api.success(&ask).await?;
            let text = Text::of(&reply);
            let tie = Items::parse(&text, api)?;
            let next =
                api.pointer_in(&Visit { ask: &ask, pointer: pointer.as_ref(), reply: &reply, largest: 0 }, Some(&tie))?;
            if pointer.is_none() {
                self.take((&ask, &tie), pending, None).await?;
                if next.is_none() || tie.count() < self.cursor.largest_page || has_passed(&tie, edge) {
                    return Ok(());
                }
            } else if tie.marks().any(|mark| mark == edge) {
                // The API goes on inside a tie after all, so the window's own pages have the rest.
                return Ok(());
            } else if tie.count() > 0 || next.is_none() {
                break;
            }
            pointer = next;
        }
        self.reading.gap(format!(
            "more items than a page holds may have the time {edge}, and the API gives no further page of them"
        ));
        Ok(())
    }
}

fn has_passed(page: &Items<'_>, edge: Mark) -> bool {
    page.marks().any(|mark| mark == edge) && page.marks().last() != Some(edge)
}
