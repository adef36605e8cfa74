//! Pages by asking again from the new mark.

use jiff::Timestamp;
use tidemark_core::config::HttpConfig;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::net::Aspect;
use tidemark_core::source::PendingMarks;

use super::cursor::At;
use super::order::{Below, Room};
use super::scan::{Ended, Scan};
use crate::decode::{Items, PackedMarks, Text, Worth};
use crate::marks;
use crate::paging::{Evidence, Fill, Turn, USUAL_CAP, Visit};

/// One request of the walk.
#[derive(Clone, Copy)]
struct Step {
    /// Past a jump, this runs ahead of the cursor.
    since: Mark,
    at: At,
    /// What the API is asked from, which may lie a little below `since`.
    asked: Mark,
    /// Whether an item after `since` is known to exist.
    has_seen_more: bool,
}

impl Scan<'_, '_> {
    pub(super) async fn by_mark(&mut self) -> Result<Ended, Fault> {
        let (feed, api) = (self.feed, &*self.feed.api);
        let mut step = match self.reread_from {
            Some(from) => Step { asked: feed.position_to_ask(from, true), ..self.step_from(from, At::Position) },
            None => self.step_from(self.cursor.mark, self.cursor.at),
        };
        let (mut pending, mut has_seen_a_full_page, mut wants_strays) = (PendingMarks::default(), false, false);
        loop {
            let ask = feed.first_page(step.asked, self.reach());
            let reply = api.send(&ask).await?;
            if !reply.status().is_success() && reply.status() != 304 {
                return Err(feed.refusal(&reply, None));
            }
            let text = Text::of(&reply);
            let page = match Items::parse(&text, api) {
                Ok(page) => page,
                Err(unparsed) => {
                    let position = format!("the page from {}", api.shown(step.since));
                    return self
                        .reading
                        .unreadable(unparsed.at(position, &reply, None))
                        .await
                        .map(|_| Ended::Unreadable);
                }
            };
            if self.cursor.habits.vet(&page, api)? == Worth::Mute {
                return Ok(Ended::Mute);
            }
            self.vet_unit(&page, step.asked).await?;
            if !page.marks().any(|mark| mark <= step.since) && self.must_test_for_exclusive(step.at) {
                self.cursor.exclusive = true;
                step = self.step_from(step.since, step.at);
                continue;
            }
            let visit = Visit { ask: &ask, pointer: None, reply: &reply, largest: self.cursor.largest_page };
            let room = feed.room(&visit, &page, has_seen_a_full_page);
            has_seen_a_full_page |= room.fill == Fill::Full;
            wants_strays |= self.wants_strays(&page, step.asked).await?;

            // Each page holds the whole of the tie that it starts with.
            self.reading.ranks().restart();
            self.take((&ask, &page), &mut pending, wants_strays.then_some(step.asked)).await?;
            let turn = match feed.look_below(&page, room, (step.since, self.reach())).await? {
                Below::Items(cause) => Turn::Fail(cause),
                Below::Unknown => self.save().await.map(|()| Turn::End(Evidence::NothingLater))?,
                Below::Nothing => {
                    let next = self.move_past(&page, step.since, &mut pending);
                    api.http.explain(Aspect::NextPage, || "by asking again from the highest mark".to_owned());
                    self.save().await?;
                    self.turn(&page, room, step, next).await?
                }
            };
            match turn.account_for(api, || "by asking again from the highest mark".to_owned()) {
                Turn::Next(next) => step = next,
                Turn::End(evidence) => return Ok(self.ended(evidence, &pending)),
                Turn::Fail(cause) => return self.save().await.and(Err(Fault::Failed(cause))),
            }
        }
    }

    fn step_from(&self, since: Mark, at: At) -> Step {
        let asked = self.feed.position_to_ask(since, at == At::Item && self.cursor.exclusive);
        Step { since, at, asked, has_seen_more: false }
    }

    /// A reread or a backfill looks past its stretch, since only a later item shows that a tie is whole.
    fn reach(&self) -> Option<Timestamp> {
        if self.range.history.is_some() {
            return self.until.map(|until| until.max(self.reading.now().whole_second()));
        }
        self.until.max(self.reread_from.and_then(|_| self.feed.until(self.range.horizon)))
    }

    /// Moves the cursor or the reread as far as the page lets it, and gives the mark to go on from, if there is a new one.
    fn move_past(&mut self, page: &Items<'_>, since: Mark, pending: &mut PendingMarks) -> Option<Mark> {
        let before = self.cursor.mark;
        self.follow(pending);
        let plausible = Some(self.cursor.mark).filter(|mark| *mark > before && *mark > since);
        let mut top = page.marks().filter(|mark| *mark > since && !self.waits(*mark)).max();
        if top.is_some() && plausible.is_none() && !pending.is_empty() {
            top = top.max(self.cursor.beyond);
            self.cursor.beyond = top;
        }
        top.into_iter().for_each(|top| self.reread_up_to(top));
        // From the highest plausible mark first: a wild item may stand among ordinary ones.
        plausible.or(top)
    }

    async fn turn(&self, page: &Items<'_>, room: Room, step: Step, next: Option<Mark>) -> Result<Turn<Step>, Fault> {
        let (count, since) = (page.count(), step.since);
        if room.is_full == Some(false) {
            return Ok(Turn::End(Evidence::SaidNoMore));
        }
        if let Some(next) = next {
            // Even an id may turn out to be shared, by the first item of the next page.
            let may_be_cut = !self.feed.is_timed() && count >= self.cursor.largest_page.max(3);
            let step = self.step_from(next, At::Item);
            return Ok(Turn::Next(Step { asked: step.asked.min(self.feed.position_to_ask(next, may_be_cut)), ..step }));
        }
        // Nothing new. That is the end, unless the page was filled by items that the API cannot be asked to pass.
        if page.marks().any(|mark| mark > since) {
            return Ok(Turn::End(Evidence::PastTheRange));
        }
        if room.is_full.is_none() && (room.seems_last || count < self.cursor.largest_page.clamp(1, 2)) {
            return Ok(Turn::End(Evidence::NothingNew));
        }
        if let Some(asked) = self.closer(step.asked, since, page) {
            return Ok(Turn::Next(Step { asked, ..step }));
        }
        if room.is_full.is_some() || step.has_seen_more {
            return Ok(Turn::Fail(overfilled(count, self.feed.api.shown(since))));
        }
        let is_likely_cut = room.fill == Fill::Full || room.fill == Fill::Round && count.is_multiple_of(USUAL_CAP);
        Ok(match self.has_anything_after(since).await? {
            // Asked for once more, since it may have come in the meantime.
            true => Turn::Next(Step { has_seen_more: true, ..step }),
            false
                if count < self.cursor.largest_page.max(2)
                    || room.fill == Fill::Short
                    || self.feed.has_larger_pages(count, since, self.reach()).await? =>
            {
                Turn::End(Evidence::NothingNew)
            }
            // No later item would ever show.
            false
                if is_likely_cut
                    && page.marks().any(|mark| is_well_before(mark, step.asked, &self.feed.api.config)) =>
            {
                Turn::Fail(format!(
                    "the API gives {count} items whatever it is asked from, so some may be hidden; check `watermark.param` and `format`"
                ))
            }
            false => Turn::End(Evidence::NothingLater),
        })
    }

    /// Where to ask next, if `page` spent its room on items below `since` because it was `asked` from further back.
    fn closer(&self, asked: Mark, since: Mark, page: &Items<'_>) -> Option<Mark> {
        let below = page.marks().filter(|mark| (asked..since).contains(mark)).max()?;
        // An API that sent the very position that it was asked for will do so for `since` too.
        let closer = if below == asked { since } else { below };
        Some(closer).filter(|closer| marks::is_written_exactly(*closer, &self.feed.api.config))
    }

    async fn has_anything_after(&self, mark: Mark) -> Result<bool, Fault> {
        let highest_from = async |position| {
            Ok::<_, Fault>(self.feed.probe(position, self.reach()).await?.iter().flat_map(PackedMarks::iter).max())
        };
        if self.cursor.exclusive {
            let highest = highest_from(mark).await?;
            // An item at the mark or below shows that the API is not so exclusive after all.
            if highest.is_none_or(|highest| highest > mark) {
                return Ok(highest.is_some());
            }
        }
        Ok(highest_from(marks::neighbour(mark, &self.feed.api.config, true)).await? > Some(mark))
    }
}

/// More than an API that keeps to its bound would give.
fn is_well_before(mark: Mark, asked: Mark, config: &HttpConfig) -> bool {
    if matches!(mark, Mark::Integer(_)) { mark < asked } else { marks::is_stray(mark, asked, config) }
}

pub(super) fn overfilled(count: u64, since: impl std::fmt::Display) -> String {
    let advice = "set `paging` to the API's own type, or ask for larger pages and set `paging.page_size`";
    format!("a page of {count} items has nothing after {since} and may be full, so some may be hidden; {advice}")
}
