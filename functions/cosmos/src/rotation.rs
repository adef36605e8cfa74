//! One poll: the slices take turns, a page each and several at a time, until none has more.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tidemark_core::model::Fault;
use tidemark_core::net::{Aspect, PAGE_LIMIT, Page, decoded, has_framing, is_html};
use tidemark_core::source::{Blame, Unreadable};
use xxhash_rust::xxh3::xxh3_64;

use crate::answer::{Answer, Asking};
use crate::client::Client;
use crate::cursor::{Cursor, Etag, Key};
use crate::documents::{Documents, Flaw, Rules, Unparsable};
use crate::layout::Layout;
use crate::page_size::PageSize;
use crate::read::Read;
use crate::time_field::Search;

/// With Cosmos DB's pages of up to 4 MB, this bounds a poll's memory.
pub(crate) const READS_AT_ONCE: usize = 8;
/// After this many replies in a row that lead nowhere, a slice waits for the next run.
const MOST_SETBACKS: u32 = 4;

type Reading<'a> = tidemark_core::source::Reading<'a, Cursor>;

/// A slice's place in the queue.
struct Turn {
    slice: Key,
    size: PageSize,
    setbacks: u32,
    has_moved: bool,
    goal: Goal,
}

/// Where a slice's reading ends. A range that is written to without pause never answers 304.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    NothingNew,
    /// Its pages have reached the present, so the range's newest position is to be asked for.
    Wanted,
    Position(u64),
}

pub(crate) struct Rotation<'a> {
    client: &'a Client,
    rules: &'a Rules,
    layout: Layout,
    cursor: Cursor,
    queue: VecDeque<Turn>,
    /// Loses its head with each reply. The next run starts with whatever heads it then.
    first_round: VecDeque<Key>,
    throttled: Option<Fault>,
    search: Search,
    /// The slices that wait for some document to have `timestamp_field`.
    parked: Vec<Turn>,
}

impl<'a> Rotation<'a> {
    pub(crate) fn new(client: &'a Client, rules: &'a Rules, layout: Layout, cursor: Cursor) -> Self {
        let (queue, first_round, throttled, search, parked) = Default::default();
        Self { client, rules, layout, cursor, queue, first_round, throttled, search, parked }
    }

    pub(crate) async fn run(mut self, reading: &mut Reading<'_>) -> Result<(), Fault> {
        self.line_up(reading).await?;
        let (client, mut in_flight) = (self.client, FuturesUnordered::new());
        loop {
            while in_flight.len() < READS_AT_ONCE
                && let Some(turn) = self.queue.pop_front()
            {
                let read = self.read_for(&turn);
                in_flight.push(async move {
                    let asking = Asking { client, read: &read, setbacks: turn.setbacks, is_etag_fresh: turn.has_moved };
                    let answer =
                        if turn.goal == Goal::Wanted { asking.newest().await } else { asking.next_page().await };
                    (answer, read, turn)
                });
            }
            let Some((answer, read, turn)) = in_flight.next().await else {
                let unseen = self.rules.timestamp_field.as_ref().filter(|_| !self.parked.is_empty());
                return self.throttled.or(unseen.map(|field| self.search.failure(field))).map_or(Ok(()), Err);
            };
            self.first_round.pop_front();
            self.cursor.next = self.first_round.front().cloned();
            match answer {
                Ok(Answer::Page(page, etag)) => self.take_page(reading, turn, &read, &page, etag).await?,
                Ok(Answer::NothingNew(etag)) => {
                    let moved = etag.map(|etag| self.cursor.moved(&read.slice, etag)).transpose()?;
                    self.move_on(reading, &read, moved).await?;
                }
                Ok(Answer::Unproven) => reading.lack_evidence(),
                Ok(Answer::Newest(newest)) => self.go_on(Turn { goal: Goal::Position(newest), ..turn }),
                Ok(Answer::AskForFewer) => self.queue.push_back(Turn { size: turn.size.halved(), ..turn }),
                Ok(Answer::AskAgain(_, Some(layout))) if layout.container != self.layout.container => {
                    in_flight.clear();
                    self.layout = layout;
                    self.line_up(reading).await?;
                }
                Ok(Answer::AskAgain(fault, layout)) => {
                    self.layout = layout.unwrap_or(self.layout);
                    self.ask_again(reading, turn, &read, fault.to_string()).await?;
                }
                Ok(Answer::EtagRefused(why)) => {
                    in_flight.clear();
                    self.refuse_cursor(reading, why).await?;
                }
                Err(fault @ Fault::Throttled(_)) => self.throttled = Some(fault),
                Err(fault) => self.leave(reading, &read, fault.to_string()).await?,
            }
        }
    }

    /// Fits the cursor to the container and its ranges, and queues every slice.
    async fn line_up(&mut self, reading: &mut Reading<'_>) -> Result<(), Fault> {
        let (before, container) = (self.cursor.clone(), self.layout.container.clone());
        if let Some(old) = self.cursor.container.as_ref().filter(|old| **old != container) {
            let loss = "changes that the old one held unread are gone, and the new one is read from its beginning";
            reading.gap(format!("the container was replaced (its _rid was {old} and is {container}): {loss}"));
            self.cursor = Cursor::starting(None);
        }
        self.cursor.container = Some(container);
        self.layout.ranges().iter().for_each(|range| self.cursor.split_at(&range.min));
        self.cursor.check_size()?;
        self.parked.clear();
        self.first_round = self.cursor.slices_in_turn().into();
        let (size, goal) = (PageSize::new(self.client.config.page_size()), Goal::NothingNew);
        let first_turn = |slice: &Key| Turn { slice: slice.clone(), size, setbacks: 0, has_moved: false, goal };
        self.queue = self.first_round.iter().map(first_turn).collect();
        // Even if nothing answers, the next run starts one further on.
        self.cursor.next = self.first_round.get(1).cloned();
        if self.cursor.next.is_some() || self.cursor != before {
            reading.advance(self.cursor.clone()).await?;
        }
        Ok(())
    }

    /// A slice whose range has split during this poll is divided here, when no read of it is under way.
    fn read_for(&mut self, turn: &Turn) -> Read {
        let end_of_range = &self.layout.range_at(&turn.slice).max;
        if **end_of_range < *self.cursor.end_of(&turn.slice) {
            self.cursor.split_at(end_of_range);
            self.queue.push_front(Turn { slice: end_of_range.clone(), ..*turn });
        }
        Read::new(&self.cursor, &self.layout, &turn.slice, turn.size.items)
    }

    async fn take_page(
        &mut self,
        reading: &mut Reading<'_>,
        turn: Turn,
        read: &Read,
        page: &Page,
        beyond: Option<Etag>,
    ) -> Result<(), Fault> {
        if page.body().len() > PAGE_LIMIT {
            let reason = "the page is over the limit of 64 MB, and cannot be skipped since it was not read whole; \
                          Cosmos DB sends no such page, so check for a proxy";
            let why = Unparsable { reason: reason.to_owned(), flaw: Flaw::Incomplete };
            return self
                .take_unparsable(reading, Turn { size: turn.size.halved(), ..turn }, read, page, None, &why)
                .await;
        }
        let body = decoded(page.body()).map_err(|reason| Unparsable { reason, flaw: Flaw::EndsEarly });
        let documents = match body.as_deref().map(|body| (body, Documents::parse(body, page.headers()))) {
            Ok((_, Ok(documents))) => documents,
            Ok((body, Err(_))) if is_html(body) => {
                return self.leave(reading, read, format!("Cosmos DB sent {}", self.client.http.excerpt(body))).await;
            }
            Ok((_, Err(why))) => return self.take_unparsable(reading, turn, read, page, beyond, &why).await,
            Err(why) => return self.take_unparsable(reading, turn, read, page, beyond, why).await,
        };
        let Some(beyond) = beyond else {
            let reason = "Cosmos DB sent a page with no new etag; check for a proxy that caches or drops headers";
            return self.ask_again(reading, turn, read, reason.to_owned()).await;
        };
        if !self.may_send(&documents, read, &beyond).await {
            self.parked.push(turn);
            return Ok(());
        }
        let moved = self.cursor.moved(&read.slice, beyond)?;
        let name = format!("page-{:x}", xxh3_64(read.position(&self.layout.container).as_bytes()));
        let http = &self.client.http;
        http.explain(Aspect::Items, || format!("{} in `Documents`", documents.count()));
        http.explain(Aspect::Id, || "`_rid` with `_etag`".to_owned());
        http.explain(Aspect::Time, || format!("`{}`", self.rules.timestamp_field.as_deref().unwrap_or("_ts")));
        http.explain(Aspect::NextPage, || "from the `etag` header".to_owned());
        reading.begin_page(&name, false).await?;
        documents.hand_to(reading, self.rules, self.layout.modified).await?;
        reading.end_page();
        let is_short = documents.count() < read.most_items as usize;
        let is_at_the_present = is_short && documents.time().is_some_and(|time| time > reading.now());
        drop(documents);
        self.move_on(reading, read, Some(moved)).await?;
        let goal = if is_at_the_present && turn.goal == Goal::NothingNew { Goal::Wanted } else { turn.goal };
        self.go_on(Turn { size: turn.size.widened(), has_moved: true, goal, ..turn });
        Ok(())
    }

    /// False while no document has had a time in `timestamp_field`.
    async fn may_send(&mut self, documents: &Documents<'_>, read: &Read, beyond: &Etag) -> bool {
        let rules = self.rules;
        let unproven = rules.timestamp_field.as_deref().filter(|field| self.cursor.timed_by.as_deref() != Some(field));
        let Some((field, has_it)) = unproven.and_then(|field| Some((field, documents.have_time_in(field)?))) else {
            return true;
        };
        if !has_it && !self.search.finds(self.client, field, documents, read, beyond).await {
            return false;
        }
        self.cursor.timed_by = Some(field.into());
        self.queue.extend(self.parked.drain(..));
        true
    }

    async fn take_unparsable(
        &mut self,
        reading: &mut Reading<'_>,
        turn: Turn,
        read: &Read,
        page: &Page,
        beyond: Option<Etag>,
        why: &Unparsable,
    ) -> Result<(), Fault> {
        if read.most_items > 1 {
            self.queue.push_back(Turn { size: turn.size.of_one(), ..turn });
            return Ok(());
        }
        if why.flaw == Flaw::Incomplete {
            return self.leave(reading, read, self.client.quote(&why.reason)).await;
        }
        if why.flaw == Flaw::EndsEarly && !has_framing(page) {
            return self.leave(reading, read, format!("the connection was cut: {}", why.reason)).await;
        }
        let mut item = Unreadable::new(read.position(&self.layout.container), why.reason.clone(), Blame::Item);
        let mut skipped = self.cursor.clone();
        if let Some(beyond) = beyond {
            skipped = self.cursor.moved(&read.slice, beyond)?;
            let raw = futures::stream::iter([Ok(page.body().clone())]).boxed();
            item = item.skippable(skipped.clone(), read.describe(self.client), raw);
        }
        if reading.unreadable(item).await? {
            self.cursor = skipped;
            self.go_on(Turn { size: turn.size.widened(), has_moved: true, ..turn });
        }
        Ok(())
    }

    /// Queues the slice's next request, unless it has reached its goal.
    fn go_on(&mut self, turn: Turn) {
        let position = self.cursor.etag_at(&turn.slice).and_then(|etag| etag.number());
        if !matches!(turn.goal, Goal::Position(goal) if position >= Some(goal)) {
            self.queue.push_back(Turn { setbacks: 0, ..turn });
        }
    }

    async fn move_on(&mut self, reading: &mut Reading<'_>, read: &Read, moved: Option<Cursor>) -> Result<(), Fault> {
        reading.readable(&read.position(&self.layout.container));
        if let Some(moved) = moved {
            self.cursor = moved;
        }
        reading.advance(self.cursor.clone()).await
    }

    async fn ask_again(
        &mut self,
        reading: &mut Reading<'_>,
        turn: Turn,
        read: &Read,
        reason: String,
    ) -> Result<(), Fault> {
        if turn.setbacks + 1 >= MOST_SETBACKS {
            return self.leave(reading, read, reason).await;
        }
        self.queue.push_back(Turn { setbacks: turn.setbacks + 1, ..turn });
        Ok(())
    }

    /// Leaves a slice to the next run, for a cause that can never lead to a skip. The others go on.
    async fn leave(&self, reading: &mut Reading<'_>, read: &Read, reason: String) -> Result<(), Fault> {
        let item = Unreadable::new(read.position(&self.layout.container), reason, Blame::Circumstances);
        reading.unreadable(item).await.map(drop)
    }

    /// Fails, unless the etag was refused because the container has been replaced, which the poll then reads.
    async fn refuse_cursor(&mut self, reading: &mut Reading<'_>, why: String) -> Result<(), Fault> {
        // If other slices have moved, the engine will keep the cursor, so the next run must meet the refusal first.
        self.cursor.refused = Some(why.as_str().into());
        reading.advance(self.cursor.clone()).await?;
        match Layout::load(self.client).await {
            Ok(layout) if layout.container != self.layout.container => {
                self.layout = layout;
                self.line_up(reading).await
            }
            _ => Err(Fault::CursorRefused(why)),
        }
    }
}
