//! Follows the API's own pages: links, tokens, offsets or numbers.

use tidemark_core::config::{ItemOrder, PagingType};
use tidemark_core::{Blame, Fault, Mark};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::cursor::{At, Cursor, Pass};
use super::scan::{Ended, Scan};
use crate::page::{Items, text_of_reply};
use crate::paging::{Pointer, Visited, position, unreadable};

impl Scan<'_, '_> {
    pub(super) async fn by_page(&mut self) -> Result<Ended, Fault> {
        loop {
            let Some(mut pass) = self.pass().await? else { return Ok(None) };
            if self.sweep_from.is_some() {
                return Ok(Some(true));
            }
            self.cursor.pass = None;
            if !pass.reached && self.must_test_for_exclusive(self.cursor.at) {
                self.cursor.exclusive = true;
                continue;
            }
            // Whatever lies below the first pass's top was in its place before the second began.
            if let Some(first) = pass.repeats {
                pass.trail = first;
            } else if pass.may_have_holes {
                self.cursor.pass = Some(Pass { repeats: Some(pass.trail), skipped: pass.skipped, ..self.fresh_pass() });
                continue;
            }
            self.follow(&mut pass.trail);
            self.save().await?;
            return Ok(Some(pass.trail.is_empty()));
        }
    }

    /// Reads from the stored page, or the first, to the last.
    async fn pass(&mut self) -> Result<Option<Pass>, Fault> {
        let (api, config) = (&*self.feed.api, &self.feed.api.config);
        let fresh = self.fresh_pass();
        let (from, mut pass) = match self.sweep_from {
            Some(from) => (from, Pass { next: self.cursor.sweep_page.clone(), ..fresh.clone() }),
            None => (self.cursor.mark, self.cursor.pass.clone().unwrap_or(fresh.clone())),
        };
        let one_before = self.sweep_from.is_some() || self.cursor.at == At::Item && self.cursor.exclusive;
        let window = self.feed.window(self.feed.position_to_ask(from, one_before), self.until);
        let (mut visited, mut is_resumed) = (Visited::default(), pass.next.is_some());
        loop {
            let ask = api.ask_for(pass.next.as_ref(), window.clone());
            let reply = api.send(&ask).await?;
            let was_resumed = std::mem::take(&mut is_resumed);
            match reply.status().as_u16() {
                200 if reply.body().is_empty() && self.is_promised(pass.next.as_ref()) => {
                    return Err(Fault::Failed("the API announced a next page, and then sent no body".to_owned()));
                }
                200..300 | 304 => {}
                // The pointer has expired since the last run. The ledger passes what that run delivered.
                400 | 404 | 410 | 422 if was_resumed => {
                    pass = fresh.clone();
                    continue;
                }
                _ => return Err(api.refusal(&reply)),
            }
            let (text, position) = (text_of_reply(&reply), position(&from.to_string(), pass.next.as_ref()));
            let page = text.as_deref().map_err(Clone::clone).and_then(|text| Items::parse(text, config));
            let next = api.next((&ask, pass.next.as_ref()), &reply, page.as_ref().ok());
            let page = match page {
                Ok(page) => page,
                Err(unparsed) => {
                    pass.next = next?;
                    if let Some(Pointer::Number(_)) = pass.next {
                        let digest = xxh3_64_with_seed(reply.body(), xxh3_64(position.as_bytes()));
                        if pass.skipped.contains(&digest) {
                            continue;
                        }
                        pass.skipped.push(digest);
                    }
                    let is_known =
                        self.sweep_from.zip(self.cursor.skipped_at).is_some_and(|(from, at)| from < Mark::Time(at));
                    if is_known && unparsed.blame == Blame::Item {
                        // It may have gained late items since it was skipped.
                        self.steps.skip_at_once(unreadable((position, &reply), unparsed, Some(self.at(&pass)))).await?;
                        let Some(next) = &pass.next else { return Ok(Some(pass)) };
                        visited.check_pointer(next)?;
                        continue;
                    }
                    let skipped = Cursor { skipped_at: Some(self.steps.now()), ..self.at(&pass) };
                    let beyond = pass.next.is_some().then(|| skipped.clone());
                    if !api.report((position, &reply), unparsed, beyond, self.steps).await? {
                        return Ok(None);
                    }
                    *self.cursor = skipped;
                    continue;
                }
            };
            self.steps.readable(&position);
            self.take(&page, &mut pass.trail).await?;
            pass.reached |= page.marks().any(|mark| mark <= from);
            pass.may_have_holes |= !page.items.is_empty() && self.may_follow_a_hole(&pass);

            let is_idle = |next: &Pointer| page.items.is_empty() && Some(next) == pass.next.as_ref();
            let is_last = page.has_more(config) == Some(false) || self.is_past_the_range(&page, from);
            let claims_more = !is_last && page.has_more(config) == Some(true);
            let next = next.map(|next| next.filter(|next| !is_last && !is_idle(next)));
            let next = next.and_then(|next| next.iter().try_for_each(|next| visited.check(&page, next)).map(|()| next));
            match next {
                Ok(None) if claims_more => {
                    let why = "the API says that there is more, but gives no next page; check `paging.from`";
                    return self.save().await.and(Err(Fault::Failed(why.to_owned())));
                }
                Ok(None) => return Ok(Some(pass)),
                Ok(next) => pass.next = next,
                // This page's items still go out. The pages so far may have been one and the same, so start over.
                Err(fault) => {
                    *self.cursor = self.at(&fresh);
                    return self.save().await.and(Err(fault));
                }
            }
            *self.cursor = self.at(&pass);
            self.save().await?;
        }
    }

    fn fresh_pass(&self) -> Pass {
        let (next, trail, reached, may_have_holes, repeats, skipped) = Default::default();
        Pass { until: self.until, next, trail, reached, may_have_holes, repeats, skipped }
    }

    /// New items fill up a short page, and push a wild one further on. A time cursor's sweep finds them.
    fn may_follow_a_hole(&self, pass: &Pass) -> bool {
        let config = &self.feed.api.config;
        let paging = &config.paging;
        let may_be_short =
            paging.r#type == PagingType::Page && paging.page_size.is_none() && paging.more_field.is_none();
        matches!(pass.next, Some(Pointer::Number(_)))
            && self.cursor.sweep.is_none()
            && config.order != Some(ItemOrder::NewestFirst)
            && (may_be_short || pass.trail.has_a_jump())
    }

    /// Whether the API itself pointed to this page, and wraps even an empty one in a body.
    fn is_promised(&self, pointer: Option<&Pointer>) -> bool {
        matches!(pointer, Some(Pointer::Url(_) | Pointer::Token(_))) && self.feed.api.config.items_field.is_some()
    }

    /// The cursor that resumes at this point of a pass.
    fn at(&self, pass: &Pass) -> Cursor {
        match self.sweep_from {
            Some(_) => Cursor { sweep_page: pass.next.clone(), ..self.cursor.clone() },
            None => Cursor { pass: Some(pass.clone()), ..self.cursor.clone() },
        }
    }

    /// Whether the promised order shows that no later page has anything for this scan. A whole page must say so,
    /// since one item may be out of place.
    fn is_past_the_range(&self, page: &Items<'_>, from: Mark) -> bool {
        page.marks().next().is_some()
            && match self.feed.api.config.order {
                Some(ItemOrder::NewestFirst) => page.marks().all(|mark| mark < from),
                Some(ItemOrder::OldestFirst) => page.marks().all(|mark| self.waits(mark)),
                None => false,
            }
    }
}
