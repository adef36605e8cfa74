//! The paginator. After each page it names the next, or says why the list is at its end, or fails.

mod account;
mod by_position;
mod fill;
mod link;
mod pointer;
mod seam;
mod signs;
mod total;
mod unfollowed;
mod visited;

use std::collections::HashSet;

use tidemark_core::config::PagingType;
use tidemark_core::model::{Fault, Mark};
use tidemark_core::net::Page;

pub(crate) use self::fill::{Fill, USUAL_CAP};
pub(crate) use self::pointer::Pointer;
pub(crate) use self::seam::Seam;
pub(crate) use self::signs::Signs;
pub(crate) use self::total::Count;
use self::visited::{LOOP, Visited};
use crate::api::{Api, Ask};
use crate::decode::{Habits, Items, Slope};

/// An empty page with a new way on may have items behind it, but some APIs make one up for every reply.
const MOST_EMPTY_PAGES: usize = 3;

/// What follows a page. No path ends a list by default.
#[must_use]
pub(crate) enum Turn<Request> {
    Next(Request),
    End(Evidence),
    /// Names the cause and the key to change.
    Fail(String),
}

/// Why a list is at its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Evidence {
    /// By `more_field`, or by a count.
    SaidNoMore,
    /// There is no link or token where the config looks, and no sign of one elsewhere.
    NoPointer,
    /// A page with room to spare points to itself.
    SamePointer,
    EmptyPage,
    /// It came after one that reached `page_size`.
    ShortPage,
    /// After a page that seemed to be the last, the API refused the next, or had nothing new on it.
    NothingBeyond,
    /// The items are in the promised order, and have left the range that is wanted.
    PastTheRange,
    /// Asked from the newest mark, the API had nothing new and room to spare.
    NothingNew,
    /// Only for the items below this mark: the one page, or the query, may be cut, but it is in order.
    RisesTo(Mark),
    /// None for the page itself, which may be cut and has no way on: only nothing later is known to exist.
    NothingLater,
}

/// One request and its reply.
pub(crate) struct Visit<'a> {
    pub ask: &'a Ask,
    /// `None` for the first page.
    pub pointer: Option<&'a Pointer>,
    pub reply: &'a Page,
    /// The most items that an earlier page of the feed has had.
    pub largest: u64,
}

/// What is kept of the page before.
#[derive(Clone, Copy)]
struct Before {
    count: u64,
    digest: u64,
    fill: Fill,
    is_surely_full: bool,
    seems_last: bool,
    /// If it comes again, the API may as well have ignored the parameter.
    may_be_capped: bool,
}

/// Walks one list, in one run.
pub(crate) struct Paginator<'a> {
    api: &'a Api,
    visited: Visited,
    before: Option<Before>,
    has_seen_a_full_page: bool,
    /// Set while a way on that the config does not follow is being tried: what to say if it leads to items.
    on_trial: Option<String>,
    asked_twice: Option<Pointer>,
    counted: HashSet<u64>,
}

impl<'a> Paginator<'a> {
    pub(crate) fn new(api: &'a Api) -> Self {
        let (visited, before, has_seen_a_full_page, on_trial, asked_twice, counted) = Default::default();
        Self { api, visited, before, has_seen_a_full_page, on_trial, asked_twice, counted }
    }

    /// What follows a page that was read.
    pub(crate) fn turn(
        &mut self,
        visit: &Visit<'_>,
        page: &Items<'_>,
        habits: &mut Habits,
        count: &mut Count,
    ) -> Turn<Pointer> {
        let config = &self.api.config;
        let has_no_content = matches!(visit.reply.status().as_u16(), 204 | 304);
        if let Some(pointer) = visit.pointer.filter(|pointer| has_no_content && self.must_ask_again(pointer)) {
            return Turn::Next(pointer.clone());
        }
        count.add(page, &mut self.counted, self.api);
        let (signs, fill) = (Signs::of(self.api, visit, page), Fill::of(page.count(), visit.largest, config));
        let (this, before) = (self.remember(page, (&signs, fill), count), self.before);
        self.before = Some(this);
        let repeated = before.filter(|before| page.count() > 0 && before.digest == this.digest);

        let is_by_offset = config.paging.r#type == PagingType::Offset;
        let offset = if is_by_offset { self.api.number_of(visit.pointer).saturating_add(page.count()) } else { 0 };
        let turn = match self.on_trial.take() {
            None if count.is_at_the_cap(offset, config) => match page.marks().max() {
                Some(top) if matches!(page.slope(), Slope::Rising | Slope::Flat) => Turn::End(Evidence::RisesTo(top)),
                _ => Turn::Fail(
                    "the query has reached `paging.max_rows`, and its items do not rise; lower `watermark.max_span`"
                        .into(),
                ),
            },
            Some(cause) if page.count() > 0 && repeated.is_none() => Turn::Fail(cause),
            Some(_) => Turn::End(Evidence::NothingBeyond),
            None if repeated.is_some_and(|before| before.seems_last && !before.may_be_capped) => {
                Turn::End(Evidence::NothingBeyond)
            }
            None => match config.paging.r#type {
                PagingType::Offset | PagingType::Page => self.by_number(visit, page, &signs),
                _ => self.by_pointer(visit, page, (&signs, fill), habits),
            },
        };
        let turn = match turn {
            Turn::Next(next) if self.on_trial.is_none() && !self.is_new(page, &next) => Turn::Fail(LOOP.into()),
            Turn::End(Evidence::RisesTo(_)) | Turn::Next(_) | Turn::Fail(_) => turn,
            Turn::End(_) => count.shortfall(config).map_or(turn, Turn::Fail),
        };
        turn.account_for(self.api, || match config.paging.r#type {
            _ if self.on_trial.is_some() => "none where the config looks, so another way on is tried".to_owned(),
            PagingType::Offset | PagingType::Page => format!("by a higher `{}`", config.paging.param()),
            _ => format!("from {}", self.setting()),
        })
    }

    /// What follows a request that the API refused, if the refusal is about the list. `None` if it is a fault.
    pub(crate) fn refused(&mut self, visit: &Visit<'_>, count: &Count) -> Option<Turn<Pointer>> {
        let before = self.before.filter(|_| matches!(visit.reply.status().as_u16(), 400 | 404 | 410 | 416 | 422))?;
        let end = count.shortfall(&self.api.config).map_or(Turn::End(Evidence::NothingBeyond), Turn::Fail);
        match self.on_trial.take() {
            Some(cause) if before.fill.looks_full() => Some(Turn::Fail(cause)),
            Some(_) => Some(end),
            None => {
                let pointer = visit.pointer.filter(|it| matches!(it, Pointer::Number(_)) && before.seems_last)?;
                Some(if self.must_ask_again(pointer) { Turn::Next(pointer.clone()) } else { end })
            }
        }
    }

    /// Call it before going on from a page that was skipped.
    pub(crate) fn skip_to(&mut self, next: &Pointer) -> Result<(), Fault> {
        self.before = None;
        if self.visited.is_new(None, next) { self.check_patience() } else { Err(Fault::Failed(LOOP.into())) }
    }

    /// Ends a run that has met only empty pages for long. Call it once the way on is stored.
    pub(crate) fn check_patience(&self) -> Result<(), Fault> {
        self.visited.check_patience()
    }

    /// Whether the latest page had no room for items that arrive later.
    pub(crate) fn was_full(&self) -> bool {
        self.before.is_some_and(|before| before.is_surely_full)
    }

    /// Whether the request in hand is only a test of the page before.
    pub(crate) fn is_on_trial(&self) -> bool {
        self.on_trial.is_some()
    }

    fn remember(&mut self, page: &Items<'_>, (signs, fill): (&Signs, Fill), count: &Count) -> Before {
        let config = &self.api.config;
        let is_full = config.paging.page_size.map(|size| page.count() >= size);
        let is_usual_size = self.before.is_some_and(|before| before.count == page.count());
        let is_smaller = is_full.map_or(fill == Fill::Short, |is_full| !is_full) && !is_usual_size;
        let (says_last, says_more) = (signs.say_last() || count.is_reached(), signs.say_more());
        let counts_more = self.before.is_none() && signs.larger_total(page.count()).is_some();
        self.has_seen_a_full_page |= is_full == Some(true);
        Before {
            count: page.count(),
            digest: page.digest(self.api),
            fill,
            is_surely_full: is_full == Some(true) || page.has_more(config) == Some(true),
            seems_last: says_last || is_smaller && !says_more && !(counts_more && fill != Fill::Short),
            may_be_capped: !says_last && page.count().is_multiple_of(50),
        }
    }

    fn is_new(&mut self, page: &Items<'_>, next: &Pointer) -> bool {
        self.visited.is_new((page.count() > 0).then(|| page.digest(self.api)), next)
    }

    /// True the first time for a pointer. A gateway may answer as an API does past its last page, but seldom twice.
    fn must_ask_again(&mut self, pointer: &Pointer) -> bool {
        self.asked_twice.replace(pointer.clone()).as_ref() != Some(pointer)
    }

    fn by_number(&self, visit: &Visit<'_>, page: &Items<'_>, signs: &Signs) -> Turn<Pointer> {
        let (paging, has_more) = (&self.api.config.paging, page.has_more(&self.api.config));
        let is_assumed_first =
            visit.pointer.is_none() && paging.r#type == PagingType::Page && paging.first_page.is_none();
        if let Some(place) = signs.previous.as_ref().filter(|_| is_assumed_first) {
            return Turn::Fail(format!("page 1 points to a page before it, in {place}; set `paging.first_page`"));
        }
        let says_more = has_more == Some(true) || signs.say_more();
        let is_short = self.has_seen_a_full_page && paging.page_size.is_some_and(|size| page.count() < size);
        let is_passable = page.count() == 0 && has_more != Some(false);
        if let Some(next) = is_passable.then(|| self.number_behind_an_empty_page(visit, signs)).flatten() {
            return Turn::Next(next);
        }
        match page.count() {
            _ if has_more == Some(false) => Turn::End(Evidence::SaidNoMore),
            0 if says_more && paging.r#type == PagingType::Offset => {
                Turn::Fail("the API says that there is more, but the page is empty; check `paging`".into())
            }
            0 if !says_more => Turn::End(Evidence::EmptyPage),
            _ if is_short && !says_more && signs.lead.as_ref().is_none_or(|lead| !lead.is_sure) => {
                Turn::End(Evidence::ShortPage)
            }
            count => Turn::Next(self.api.number_after(visit.pointer, count)),
        }
    }

    /// The API may hide a whole page of items from us, and still link to those behind them.
    fn number_behind_an_empty_page(&self, visit: &Visit<'_>, signs: &Signs) -> Option<Pointer> {
        let link = signs.lead.as_ref().filter(|lead| lead.is_sure && lead.is_link)?;
        let (url, param) = (self.api.url(visit.ask).ok()?.join(&link.value).ok()?, self.api.config.paging.param());
        let number = url.query_pairs().find(|(name, _)| name == param)?.1.parse().ok()?;
        let leads_on = number > self.api.number_of(visit.pointer) && self.visited.empty_in_a_row < MOST_EMPTY_PAGES;
        leads_on.then_some(Pointer::Number(number))
    }

    fn by_pointer(
        &mut self,
        visit: &Visit<'_>,
        page: &Items<'_>,
        size: (&Signs, Fill),
        habits: &mut Habits,
    ) -> Turn<Pointer> {
        let has_more = page.has_more(&self.api.config);
        match self.api.pointer_in(visit, Some(page)) {
            _ if has_more == Some(false) => Turn::End(Evidence::SaidNoMore),
            Err(fault) => Turn::Fail(fault.to_string()),
            Ok(None) => self.without_a_pointer(visit, page, size, habits),
            Ok(Some(_)) if page.count() == 0 && self.api.config.paging.ends_when_empty && has_more.is_none() => {
                Turn::End(Evidence::EmptyPage)
            }
            Ok(Some(next)) if Some(&next) != visit.pointer => {
                habits.pages_by = Some(self.setting());
                Turn::Next(next)
            }
            Ok(Some(_)) if size.1 == Fill::Short && has_more != Some(true) && !size.0.say_more() => {
                Turn::End(Evidence::SamePointer)
            }
            Ok(Some(_)) => Turn::Fail(LOOP.into()),
        }
    }

    /// Where the config looks for the next page.
    pub(crate) fn setting(&self) -> String {
        let config = &self.api.config;
        match (config.paging.r#type, &config.watermark.from) {
            (PagingType::LinkHeader, _) => "the `Link` header".to_owned(),
            (PagingType::NextUrl | PagingType::Token, _) => {
                format!("`{}`", [&*config.paging.header, &*config.paging.from].concat().join("` or `"))
            }
            (_, from) => format!("`{}`", from.as_deref().unwrap_or_default()),
        }
    }
}
