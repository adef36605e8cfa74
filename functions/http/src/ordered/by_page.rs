//! Follows the API's own pages: links, tokens, offsets or numbers.

use std::ops::ControlFlow;
use std::time::Duration;

use tidemark_core::config::{ItemOrder, PagingType};
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::source::Blame;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::by_mark::overfilled;
use super::cursor::{At, Cursor, Pass};
use super::scan::{Ended, Scan};
use crate::decode::{Items, Text, Unparsed, Worth};
use crate::paging::{Evidence, Paginator, Pointer, Seam, Turn, Visit};

/// By default, no reread comes later than this.
const LAST_REREAD: Duration = Duration::from_hours(3 * 24);

/// How a pass ends: at the end of the list, or before it.
type Passed = Result<(Pass, Evidence), Ended>;

impl Scan<'_, '_> {
    pub(super) async fn by_page(&mut self) -> Result<Ended, Fault> {
        loop {
            let from = self.start();
            let (mut pass, evidence) = match self.pass().await? {
                Ok(passed) => passed,
                Err(ended) => return Ok(ended),
            };
            if self.reread_from.is_none() {
                self.cursor.pass = None;
                if !pass.reached && self.must_test_for_exclusive(self.cursor.at) {
                    self.cursor.exclusive = true;
                    continue;
                }
                // Whatever lies below the first pass's top was in its place before the second began.
                if let Some(first) = pass.repeats {
                    pass.pending = first;
                } else if pass.may_have_holes {
                    let repeat = Pass { repeats: Some(pass.pending), skipped: pass.skipped, ..self.fresh_pass() };
                    self.cursor.pass = Some(repeat);
                    continue;
                }
                self.follow(&mut pass.pending);
                self.save().await?;
            }
            match evidence {
                Evidence::RisesTo(top) if pass.pending.is_empty() && !self.waits(top) => {
                    self.reread_up_to(top);
                    self.reread_from = self.reread_from.map(|from| from.max(top));
                    if self.start() <= from {
                        return Err(Fault::Failed(overfilled(self.cursor.largest_page, self.feed.api.shown(from))));
                    }
                }
                // The window would be passed with its rest unread.
                Evidence::RisesTo(_) if !pass.pending.is_empty() && self.is_capped_in_windows() => {
                    let reason =
                        "a query was cut at `max_rows` behind a pause longer than `max_jump`; raise `max_jump`";
                    return Err(Fault::Failed(reason.into()));
                }
                _ => return Ok(self.ended(evidence, &pass.pending)),
            }
        }
    }

    fn is_capped_in_windows(&self) -> bool {
        let config = &self.feed.api.config;
        config.paging.max_rows.is_some() && config.watermark.max_span().is_some()
    }

    fn start(&self) -> Mark {
        self.reread_from.unwrap_or(self.cursor.mark)
    }

    /// Reads from the stored page, or the first, to the last.
    async fn pass(&mut self) -> Result<Passed, Fault> {
        let (api, from) = (&*self.feed.api, self.start());
        let mut pass = self.stored_pass();
        let one_before = self.reread_from.is_some() || self.cursor.at == At::Item && self.cursor.exclusive;
        let asked = self.feed.position_to_ask(from, one_before);
        let window = self.feed.window(asked, self.until);
        let (mut pages, mut is_resumed, mut first_mark) = (Paginator::new(api), pass.next.is_some(), None);
        self.reading.resume_ranks(&pass.carried.ranks, false).await?;
        let mut seam = pass.carried.seam.clone();
        loop {
            let (ask, pointer) = (api.ask_for(pass.next.as_ref(), window.clone()), pass.next.clone());
            let reply = api.send(&ask).await?;
            let visit =
                Visit { ask: &ask, pointer: pointer.as_ref(), reply: &reply, largest: self.cursor.largest_page };
            // The pointer has expired since the last run. What that run delivered is passed.
            if std::mem::take(&mut is_resumed) && api.refuses_a_pointer(&reply) {
                (pass, seam) = (self.fresh_pass(), Seam::default());
                self.reading.ranks().restart();
                continue;
            }
            api.refuse_an_error_under_success(&reply)?;
            let turn = match reply.status().as_u16() {
                200..300 | 304 => {
                    let (text, position) = (Text::of(&reply), api.position(&api.shown(from), visit.pointer));
                    let mut page = match Items::parse(&text, api) {
                        Ok(page) => page,
                        Err(unparsed) if pages.is_on_trial() => return Err(unparsed.into()),
                        Err(unparsed) => match self.skip(&mut pass, (position, &visit), unparsed, &mut pages).await? {
                            ControlFlow::Continue(()) => continue,
                            ControlFlow::Break(Some(evidence)) => return Ok(Ok((pass, evidence))),
                            ControlFlow::Break(None) => return Ok(Err(Ended::Unreadable)),
                        },
                    };
                    if self.cursor.habits.vet(&page, api)? == Worth::Mute {
                        return Ok(Err(Ended::Mute));
                    }
                    self.reading.readable(&position);
                    if visit.pointer.is_none() {
                        self.vet_unit(&page, asked).await?;
                    }
                    seam.join(&mut page, (api, visit.pointer, &window), &mut self.cursor.habits).await?;
                    // An API that forgets its bound after the first page leads into history, which is not wanted.
                    let is_first = first_mark.is_none();
                    if is_first || api.config.order.is_none() {
                        pass.carried.wants_strays |= self.wants_strays(&page, asked).await? && is_first;
                    }
                    let had_news =
                        self.take((&ask, &page), &mut pass.pending, pass.carried.wants_strays.then_some(asked)).await?;
                    if api.config.paging.loses_ties && api.pointer_in(&visit, Some(&page))?.is_some() {
                        Box::pin(self.take_last_tie(&page, &mut pass.pending)).await?;
                    }
                    pass.carried.ranks = self.reading.ranks().carried();
                    pass.carried.seam = seam.carried(api);
                    pass.reached |= page.marks().any(|mark| mark <= from);
                    pass.may_have_holes |= page.count() > 0 && self.may_follow_a_hole(&pass, pages.was_full());
                    first_mark = first_mark.or(page.marks().next());
                    match first_mark.is_some_and(|first| self.is_past_the_range(&page, first))
                        && !pass.carried.wants_strays
                    {
                        true => Turn::End(Evidence::PastTheRange),
                        false => match pages.turn(&visit, &page, &mut self.cursor.habits, &mut pass.carried.count) {
                            Turn::End(Evidence::NoPointer) if api.config.paging.r#type == PagingType::None => {
                                self.end_of_only_page((&visit, &page), from, had_news).await?
                            }
                            turn => turn,
                        },
                    }
                }
                _ => pages
                    .refused(&visit, &pass.carried.count)
                    .ok_or_else(|| self.feed.refusal(&reply, visit.pointer))?,
            };
            match turn {
                Turn::End(Evidence::NothingLater) => return Ok(Err(Ended::AtATie)),
                Turn::End(evidence) => return Ok(Ok((pass, evidence))),
                Turn::Next(next) => pass.next = Some(next),
                // This page's items still go out. The pages so far may have been one and the same, so start over.
                Turn::Fail(cause) => {
                    *self.cursor = self.at(None);
                    return self.save().await.and(Err(Fault::Failed(cause)));
                }
            }
            // A later run could not tell a trial from a page.
            if !pages.is_on_trial() {
                *self.cursor = self.at(Some(&pass));
            }
            self.save().await?;
            pages.check_patience()?;
        }
    }

    /// Reports a page that cannot be read. Goes on if it is skipped, and ends with evidence if it was a reread's last.
    async fn skip(
        &mut self,
        pass: &mut Pass,
        (position, visit): (String, &Visit<'_>),
        unparsed: Unparsed,
        pages: &mut Paginator<'_>,
    ) -> Result<ControlFlow<Option<Evidence>>, Fault> {
        pass.next = self.feed.api.beyond(visit)?;
        pass.carried.count.give_up();
        // The item at the mark may be on it, so its absence says nothing about the API's bound.
        pass.reached = true;
        let (body, seed) = (visit.reply.body(), xxh3_64(position.as_bytes()));
        // A guess at a hidden value could be tested against a digest of the bytes.
        let digest = if self.feed.api.may_quote { xxh3_64_with_seed(body, seed) } else { seed ^ body.len() as u64 };
        let is_numbered = matches!(pass.next, Some(Pointer::Number(_)));
        if !(is_numbered && pass.skipped.contains(&digest)) {
            pass.skipped.extend(is_numbered.then_some(digest));
            // An integer does not show when it was first read.
            let since = |from: Mark| from.time().unwrap_or(self.reading.now().minus(LAST_REREAD));
            let is_known = self.reread_from.map(since).zip(self.cursor.skipped_at).is_some_and(|(from, at)| from < at);
            // Only a `Link` header says where the list ends without the page's help.
            let is_last = self.feed.api.config.paging.r#type == PagingType::LinkHeader;
            if is_known && unparsed.blame == Blame::Item && (pass.next.is_some() || is_last) {
                // It may have gained late items since it was skipped.
                let item = unparsed.at(position, visit.reply, Some(self.at(Some(pass))));
                self.reading.unreadable(item.waited_out()).await?;
            } else {
                let skipped = Cursor { skipped_at: Some(self.reading.now()), ..self.at(Some(pass)) };
                let beyond = pass.next.is_some().then(|| skipped.clone());
                if !self.reading.unreadable(unparsed.at(position, visit.reply, beyond)).await? {
                    return Ok(ControlFlow::Break(None));
                }
                *self.cursor = skipped;
            }
        }
        let Some(next) = &pass.next else { return Ok(ControlFlow::Break(Some(Evidence::NoPointer))) };
        pages.skip_to(next).map(ControlFlow::Continue)
    }

    fn fresh_pass(&self) -> Pass {
        Pass { until: self.until, ..Pass::default() }
    }

    fn stored_pass(&self) -> Pass {
        let Cursor { pass, reread_page, reread_carried, .. } = &*self.cursor;
        match self.reread_from {
            Some(_) => Pass { next: reread_page.clone(), carried: reread_carried.clone(), ..self.fresh_pass() },
            None => pass.clone().unwrap_or_else(|| self.fresh_pass()),
        }
    }

    /// The cursor that resumes at this point of a pass, or starts it afresh.
    fn at(&self, pass: Option<&Pass>) -> Cursor {
        let pass = pass.cloned();
        match self.reread_from {
            Some(_) => {
                let Pass { next, carried, .. } = pass.unwrap_or_default();
                Cursor { reread_page: next, reread_carried: carried, ..self.cursor.clone() }
            }
            None => Cursor { pass, ..self.cursor.clone() },
        }
    }

    /// New items fill up a short page, and push a wild one further on. A reread by time finds them.
    fn may_follow_a_hole(&self, pass: &Pass, follows_a_full_page: bool) -> bool {
        let config = &self.feed.api.config;
        let may_follow_a_short_page = config.paging.r#type == PagingType::Page && !follows_a_full_page;
        matches!(pass.next, Some(Pointer::Number(_)))
            && !(self.range.will_be_reread && self.feed.is_timed())
            && config.order != Some(ItemOrder::NewestFirst)
            && (may_follow_a_short_page || pass.pending.has_a_jump())
    }

    /// Whether the order shows that no later page has anything for this scan. A whole page must say so, since one item
    /// may be out of place; and the marks since the `first` must have run the way that the config promises.
    fn is_past_the_range(&self, page: &Items<'_>, first: Mark) -> bool {
        page.marks().last().is_some_and(|last| match self.feed.api.config.order {
            Some(ItemOrder::NewestFirst) => last < first && page.marks().all(|mark| mark < self.start()),
            Some(ItemOrder::OldestFirst) => last > first && page.marks().all(|mark| self.waits(mark)),
            None => false,
        })
    }
}
