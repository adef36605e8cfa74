//! Pages by asking again from the new mark.

use tidemark_core::{Fault, Mark, Trail};

use super::cursor::At;
use super::scan::{Ended, Scan};
use crate::api::Ask;
use crate::marks;
use crate::page::{Items, text_of_reply};

/// So many items in falling order are no accident.
const SURELY_NEWEST_FIRST: usize = 10;

impl Scan<'_, '_> {
    pub(super) async fn by_mark(&mut self) -> Result<Ended, Fault> {
        let (api, config) = (&*self.feed.api, &self.feed.api.config);
        // Past a jump, this runs ahead of the cursor.
        let (mut since, mut at) =
            self.sweep_from.map_or((self.cursor.mark, self.cursor.at), |from| (from, At::Position));
        let (mut trail, mut is_first, mut has_seen_more) = (Trail::default(), true, false);
        let mut closer = None;
        loop {
            let one_before = self.sweep_from.is_some() && is_first || at == At::Item && self.cursor.exclusive;
            let asked = closer.unwrap_or(self.feed.position_to_ask(since, one_before));
            let reply = api.send(&self.ask_from(asked)).await?;
            if !reply.status().is_success() && reply.status() != 304 {
                return Err(api.refusal(&reply));
            }
            let text = text_of_reply(&reply);
            let page = match text.as_deref().map_err(Clone::clone).and_then(|text| Items::parse(text, config)) {
                Ok(page) => page,
                Err(unparsed) => {
                    return api
                        .report((format!("the page from {since}"), &reply), unparsed, None, self.steps)
                        .await
                        .map(|_| None);
                }
            };
            let has_reached = page.marks().any(|mark| mark <= since);
            if !has_reached && self.must_test_for_exclusive(at) {
                self.cursor.exclusive = true;
                continue;
            }
            let is_falling = page.marks().rev().is_sorted() && page.marks().next() != page.marks().next_back();
            if is_falling && !has_reached && page.items.len() >= SURELY_NEWEST_FIRST {
                let advice =
                    "asking again from the new mark would pass its older pages; set `paging` to the API's own type";
                return Err(Fault::Failed(format!("the API lists the newest first, so {advice}, or to `none`")));
            }

            let (before, count) = (self.cursor.mark, page.items.len() as u64);
            self.take(&page, &mut trail).await?;
            self.follow(&mut trail);
            let plausible = Some(self.cursor.mark).filter(|mark| *mark > before && *mark > since);
            let mut top = page.marks().filter(|mark| *mark > since && !self.waits(*mark)).max();
            if top.is_some() && plausible.is_none() && !trail.is_empty() {
                top = top.max(self.cursor.beyond);
                self.cursor.beyond = top;
            }
            if let (Some(sweep), Some(Mark::Time(top)), Some(_)) = (&mut self.cursor.sweep, top, self.sweep_from) {
                sweep.advance(top);
            }
            self.save().await?;

            let is_short = config.paging.page_size.is_some_and(|size| count < size);
            let has_more = page.has_more(config);
            if has_more == Some(false) || is_short && has_more.is_none() {
                return Ok(Some(trail.is_empty()));
            }
            // From the highest plausible mark first: a wild item may stand among ordinary ones.
            if let Some(next) = plausible.or(top) {
                (since, at, is_first, has_seen_more, closer) = (next, At::Item, false, false, None);
                continue;
            }
            // Nothing new. That is the end, unless the page was filled by items that the API cannot be asked to pass.
            let is_full = has_more == Some(true) || config.paging.page_size.is_some();
            if page.marks().any(|mark| mark > since) || !is_full && (count < 2 || count < self.cursor.largest_page) {
                return Ok(Some(trail.is_empty()));
            }
            if let Some(position) = self.closer(asked, since, &page) {
                closer = Some(position);
                continue;
            }
            if is_full || has_seen_more {
                let advice = "set `paging` to the API's own type, or ask for larger pages";
                return Err(Fault::Failed(format!(
                    "a full page of {count} items has nothing after {since}, so some may be hidden; {advice}"
                )));
            }
            // Asked for once more if there is, since it may have come in the meantime.
            has_seen_more = self.has_anything_after(since).await?;
            if !has_seen_more {
                return Ok(Some(false));
            }
        }
    }

    /// Where to ask next, if `page` spent its room on items below `since` because it was `asked` from further back.
    fn closer(&self, asked: Mark, since: Mark, page: &Items<'_>) -> Option<Mark> {
        let below = page.marks().filter(|mark| (asked..since).contains(mark)).max()?;
        // An API that sent the very position that it was asked for will do so for `since` too.
        let closer = if below == asked { since } else { below };
        let written = |mark| marks::write(mark, &self.feed.api.config.watermark);
        (written(closer) != written(asked)).then_some(closer)
    }

    fn ask_from(&self, since: Mark) -> Ask {
        Ask::With(self.feed.window(since, self.until))
    }

    async fn has_anything_after(&self, mark: Mark) -> Result<bool, Fault> {
        let (api, config) = (&*self.feed.api, &self.feed.api.config);
        let after = if self.cursor.exclusive { mark } else { marks::neighbour(mark, &config.watermark, true) };
        let reply = api.send(&self.ask_from(after)).await?;
        if !reply.status().is_success() {
            return Err(api.refusal(&reply));
        }
        let text = text_of_reply(&reply).map_err(|unparsed| Fault::Failed(unparsed.reason))?;
        let page = Items::parse(&text, config).map_err(|unparsed| Fault::Failed(unparsed.reason))?;
        Ok(page.marks().any(|other| other > mark))
    }
}
