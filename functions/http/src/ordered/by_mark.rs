//! Pages by asking again from the new mark.

use tidemark_core::http::Page;
use tidemark_core::{Fault, Mark, Trail};

use super::cursor::At;
use super::scan::{Ended, Scan};
use crate::api::Ask;
use crate::marks;
use crate::page::{Items, text_of_reply};

/// So many items in falling order are no accident.
const SURELY_NEWEST_FIRST: u64 = 10;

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
            let reply = self.page_from(asked).await?;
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
            let (count, has_more) = (page.items.len() as u64, page.has_more(config));
            let is_full = has_more.or(config.paging.page_size.map(|size| count >= size));
            let is_falling = page.marks().rev().is_sorted() && page.marks().next() != page.marks().next_back();
            if is_falling && !has_reached && (count >= SURELY_NEWEST_FIRST || is_full == Some(true)) {
                let advice =
                    "asking again from the new mark would pass its older pages; set `paging` to the API's own type";
                return Err(Fault::Failed(format!("the API lists the newest first, so {advice}, or to `none`")));
            }

            let before = self.cursor.mark;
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

            if is_full == Some(false) {
                return Ok(Some(trail.is_empty()));
            }
            // From the highest plausible mark first: a wild item may stand among ordinary ones.
            if let Some(next) = plausible.or(top) {
                (since, at, is_first, has_seen_more, closer) = (next, At::Item, false, false, None);
                continue;
            }
            // Nothing new. That is the end, unless the page was filled by items that the API cannot be asked to pass.
            let has_room = is_full.is_none() && count < self.cursor.largest_page.clamp(1, 2);
            if page.marks().any(|mark| mark > since) || has_room {
                return Ok(Some(trail.is_empty()));
            }
            if let Some(position) = self.closer(asked, since, &page) {
                closer = Some(position);
                continue;
            }
            if is_full.is_some() || has_seen_more {
                let advice = "set `paging` to the API's own type, or ask for larger pages";
                return Err(Fault::Failed(format!(
                    "a full page of {count} items has nothing after {since}, so some may be hidden; {advice}"
                )));
            }
            // Asked for once more if there is, since it may have come in the meantime.
            has_seen_more = self.has_anything_after(since).await?;
            if !has_seen_more {
                let may_be_full = count >= self.cursor.largest_page.max(2);
                return Ok(Some(trail.is_empty() && !may_be_full));
            }
        }
    }

    /// Where to ask next, if `page` spent its room on items below `since` because it was `asked` from further back.
    fn closer(&self, asked: Mark, since: Mark, page: &Items<'_>) -> Option<Mark> {
        let below = page.marks().filter(|mark| (asked..since).contains(mark)).max()?;
        // An API that sent the very position that it was asked for will do so for `since` too.
        let closer = if below == asked { since } else { below };
        Some(closer).filter(|closer| marks::is_written_exactly(*closer, self.feed.watermark()))
    }

    async fn page_from(&self, since: Mark) -> Result<Page, Fault> {
        // A sweep looks past its stretch, since only a later item shows that a tie is whole.
        let until = self.until.max(self.sweep_from.and_then(|_| self.feed.until(self.steps.now())));
        let reply = self.feed.api.send(&Ask::With(self.feed.window(since, until))).await?;
        if reply.status().is_success() || reply.status() == 304 {
            Ok(reply)
        } else {
            Err(self.feed.api.refusal(&reply))
        }
    }

    async fn has_anything_after(&self, mark: Mark) -> Result<bool, Fault> {
        if self.cursor.exclusive {
            let highest = self.highest_from(mark).await?;
            // An item at the mark or below shows that the API is not so exclusive after all.
            if highest.is_none_or(|highest| highest > mark) {
                return Ok(highest.is_some());
            }
        }
        Ok(self.highest_from(marks::neighbour(mark, self.feed.watermark(), true)).await? > Some(mark))
    }

    async fn highest_from(&self, position: Mark) -> Result<Option<Mark>, Fault> {
        let reply = self.page_from(position).await?;
        let text = text_of_reply(&reply).map_err(|unparsed| Fault::Failed(unparsed.reason))?;
        Ok(Items::parse(&text, &self.feed.api.config).map_err(|unparsed| Fault::Failed(unparsed.reason))?.marks().max())
    }
}
