//! The doctor's look at a feed: its first pages, judged as a poll would judge them.

use tidemark_core::config::PagingType;
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::Feed;

use super::OrderedFeed;
use super::cursor::At;
use super::order::Below;
use super::scan::check_marks;
use crate::decode::{Habits, Items, Text};
use crate::paging::{Count, Paginator, Turn, Visit};

/// Enough to follow a pointer, and to try one that the config does not follow.
const PAGES: usize = 3;

impl OrderedFeed {
    pub(crate) async fn examine(&self) -> Result<String, Fault> {
        let (api, now) = (&*self.api, self.api.likely_time().whole_second());
        let since = self.within_reach(self.start(now), now).mark;
        let until = self.within_span(since, self.until(self.declared().horizon(now)));
        let (mut pages, mut habits, mut count) = (Paginator::new(api), Habits::default(), Count::default());
        let (mut pointer, mut largest, mut items) = (None, 0, 0);
        for _ in 0..PAGES {
            let ask = api.ask_for(pointer.as_ref(), self.window(since, until));
            let reply = api.send(&ask).await?;
            let visit = Visit { ask: &ask, pointer: pointer.as_ref(), reply: &reply, largest };
            let turn = if reply.status().is_success() {
                let text = Text::of(&reply);
                let page = Items::parse(&text, api)?;
                habits.vet(&page, api)?;
                check_marks(&page, api, if pointer.is_none() { At::Start } else { At::Item })?;
                (largest, items) = (largest.max(page.count()), items + page.count());
                let now = tidemark_core::net::date(reply.headers()).unwrap_or(now);
                if let Some(test) = self.unit_test(since, until).filter(|_| pointer.is_none()) {
                    test.after(&page, &mut habits).await?;
                    test.after_nothing(until.unwrap_or(now.plus(super::SECOND)), &mut habits).await?;
                }
                self.wants_strays(&page, [since; 2], now, &mut habits).await?;
                if api.config.paging.r#type == PagingType::Watermark {
                    return match self.look_below(&page, self.room(&visit, &page, false), (since, until)).await? {
                        Below::Items(cause) => Err(Fault::Failed(cause)),
                        Below::Nothing | Below::Unknown => Ok(format!("{items} items")),
                    };
                }
                pages.turn(&visit, &page, &mut habits, &mut count)
            } else {
                pages.refused(&visit, &count).ok_or_else(|| self.refusal(&reply, visit.pointer))?
            };
            match turn {
                Turn::Next(next) => pointer = Some(next),
                Turn::End(_) => break,
                Turn::Fail(cause) => return Err(Fault::Failed(cause)),
            }
        }
        Ok(format!("{items} items"))
    }
}
