//! One poll: the slices take turns, a page each and several at a time, until none has more.

use std::collections::VecDeque;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tidemark_core::http::{Page, decoded, has_framing, is_html};
use tidemark_core::{Blame, Fault, Unreadable};

use crate::client::Client;
use crate::cursor::{Cursor, Etag, Key};
use crate::documents::{Documents, Unparsable};
use crate::feed::ChangeFeed;
use crate::layout::Layout;
use crate::read::{Answer, Read};

/// With Cosmos DB's pages of up to 4 MB, this bounds a poll's memory.
pub(crate) const READS_AT_ONCE: usize = 8;
/// After this many replies in a row that lead nowhere, a slice waits for the next run.
const MOST_SETBACKS: u32 = 4;

type Steps<'a> = tidemark_core::Steps<'a, ChangeFeed>;

/// A slice's place in the queue.
struct Turn {
    slice: Key,
    most_items: u32,
    setbacks: u32,
}

pub(crate) struct Rotation<'a> {
    client: &'a Client,
    layout: Layout,
    start: Cursor,
    cursor: Cursor,
    queue: VecDeque<Turn>,
    /// Loses its head with each reply. The next run starts with whatever heads it then.
    first_round: VecDeque<Key>,
    throttled: Option<Fault>,
}

impl<'a> Rotation<'a> {
    pub(crate) fn new(client: &'a Client, layout: Layout, cursor: Cursor) -> Self {
        let (queue, first_round, throttled) = Default::default();
        Self { client, layout, start: cursor.clone(), cursor, queue, first_round, throttled }
    }

    pub(crate) async fn run(mut self, steps: &mut Steps<'_>) -> Result<(), Fault> {
        self.line_up(steps).await?;
        let (client, mut in_flight) = (self.client, FuturesUnordered::new());
        loop {
            while in_flight.len() < READS_AT_ONCE
                && let Some(turn) = self.queue.pop_front()
            {
                let read = self.read_for(&turn);
                in_flight.push(async move { (read.send(client, turn.setbacks).await, read, turn) });
            }
            let Some((answer, read, turn)) = in_flight.next().await else {
                return self.throttled.map_or(Ok(()), Err);
            };
            self.first_round.pop_front();
            self.cursor.next = self.first_round.front().cloned();
            match answer {
                Ok(Answer::Page(page, etag)) => self.take_page(steps, turn, &read, &page, etag).await?,
                Ok(Answer::NothingNew(etag)) => self.move_on(steps, &read, etag).await?,
                Ok(Answer::AskAgain(_, Some(layout))) if layout.container != self.layout.container => {
                    in_flight.clear();
                    self.layout = layout;
                    self.line_up(steps).await?;
                }
                Ok(Answer::AskAgain(fault, layout)) => {
                    self.layout = layout.unwrap_or(self.layout);
                    self.ask_again(steps, turn, &read, fault.to_string()).await?;
                }
                Ok(Answer::EtagRefused(why)) => return self.refuse_cursor(steps, why).await,
                Err(fault @ Fault::Throttled(_)) => self.throttled = Some(fault),
                Err(fault) => self.leave(steps, &read, fault.to_string()).await?,
            }
        }
    }

    /// Fits the cursor to the container and its ranges, and queues every slice.
    async fn line_up(&mut self, steps: &mut Steps<'_>) -> Result<(), Fault> {
        let container = self.layout.container.clone();
        if let Some(old) = self.cursor.container.as_ref().filter(|old| **old != container) {
            let loss = "changes that the old one held unread are gone, and the new one is read from its beginning";
            steps.gap(format!("the container was replaced (its _rid was {old} and is {container}): {loss}"));
            self.cursor = Cursor::starting(None);
        }
        self.cursor.container = Some(container);
        self.layout.ranges().iter().for_each(|range| self.cursor.split_at(&range.min));
        if !self.cursor.fits_a_checkpoint() {
            let (slices, advice) = (self.cursor.etags.len(), "merge partitions, then set the cursor to a time");
            return Err(Fault::Failed(format!("a cursor of {slices} ranges is over the limit of 150 KB; {advice}")));
        }
        self.first_round = self.cursor.slices_in_turn().into();
        let most_items = self.client.config.page_size();
        self.queue =
            self.first_round.iter().map(|slice| Turn { slice: slice.clone(), most_items, setbacks: 0 }).collect();
        // Even if nothing answers, the next run starts one further on.
        self.cursor.next = self.first_round.get(1).cloned();
        if self.cursor.next.is_some() || self.cursor != self.start {
            steps.advance(self.cursor.clone()).await?;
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
        Read::new(&self.cursor, &self.layout, &turn.slice, turn.most_items)
    }

    async fn take_page(
        &mut self,
        steps: &mut Steps<'_>,
        turn: Turn,
        read: &Read,
        page: &Page,
        etag: Option<Etag>,
    ) -> Result<(), Fault> {
        let body = decoded(page.body()).map_err(|reason| Unparsable { reason, ends_early: false });
        let beyond = etag.filter(|etag| Some(etag) != read.etag.as_ref());
        let documents = match body.as_deref().map(|body| (body, Documents::parse(body))) {
            Ok((_, Ok(documents))) => documents,
            Ok((body, Err(_))) if is_html(body) => {
                return self.leave(steps, read, format!("Cosmos DB sent {}", self.client.http.excerpt(body))).await;
            }
            Ok((_, Err(why))) => return self.take_unparsable(steps, turn, read, page, beyond, &why).await,
            Err(why) => return self.take_unparsable(steps, turn, read, page, beyond, why).await,
        };
        if beyond.is_none() {
            let reason = "Cosmos DB sent a page with no new etag; check for a proxy that caches or drops headers";
            return self.ask_again(steps, turn, read, reason.to_owned()).await;
        }
        documents.hand_to(steps, self.client.config.timestamp_field.as_deref(), self.layout.modified);
        // A range that is written to without pause never answers 304, and must not keep the poll open.
        let is_short = documents.count() < read.most_items as usize;
        if !(is_short && documents.time().is_some_and(|time| time > steps.now())) {
            self.widen(turn);
        }
        drop(documents);
        self.move_on(steps, read, beyond).await
    }

    async fn take_unparsable(
        &mut self,
        steps: &mut Steps<'_>,
        turn: Turn,
        read: &Read,
        page: &Page,
        beyond: Option<Etag>,
        why: &Unparsable,
    ) -> Result<(), Fault> {
        if read.most_items > 1 {
            self.queue.push_back(Turn { most_items: 1, ..turn });
            return Ok(());
        }
        if why.ends_early && !has_framing(page) {
            return self.leave(steps, read, format!("the connection was cut: {}", why.reason)).await;
        }
        let mut item = Unreadable::new(read.position(&self.layout.container), why.reason.clone(), Blame::Item);
        let mut skipped = self.cursor.clone();
        if beyond.is_some() {
            skipped.etags.insert(read.slice.clone(), beyond);
            let raw = futures::stream::iter([Ok(page.body().clone())]).boxed();
            item = item.skippable(skipped.clone(), read.describe(self.client), raw);
        }
        if steps.unreadable(item).await? {
            self.cursor = skipped;
            self.widen(turn);
        }
        Ok(())
    }

    /// Queues the slice's next page. Pages that were narrowed to find a bad item double back to their full size.
    fn widen(&mut self, turn: Turn) {
        let most_items = (turn.most_items * 2).min(self.client.config.page_size());
        self.queue.push_back(Turn { most_items, setbacks: 0, ..turn });
    }

    async fn move_on(&mut self, steps: &mut Steps<'_>, read: &Read, etag: Option<Etag>) -> Result<(), Fault> {
        steps.readable(&read.position(&self.layout.container));
        if etag.is_some() {
            self.cursor.etags.insert(read.slice.clone(), etag);
        }
        steps.advance(self.cursor.clone()).await
    }

    async fn ask_again(&mut self, steps: &mut Steps<'_>, turn: Turn, read: &Read, reason: String) -> Result<(), Fault> {
        if turn.setbacks + 1 >= MOST_SETBACKS {
            return self.leave(steps, read, reason).await;
        }
        self.queue.push_back(Turn { setbacks: turn.setbacks + 1, ..turn });
        Ok(())
    }

    /// Leaves a slice to the next run, for a cause that can never lead to a skip. The others go on.
    async fn leave(&self, steps: &mut Steps<'_>, read: &Read, reason: String) -> Result<(), Fault> {
        let item = Unreadable::new(read.position(&self.layout.container), reason, Blame::Circumstances);
        steps.unreadable(item).await.map(drop)
    }

    /// If other slices have moved, the engine will keep the cursor, so the next run must meet the refusal first.
    async fn refuse_cursor(&mut self, steps: &mut Steps<'_>, why: String) -> Result<(), Fault> {
        if self.cursor != self.start {
            self.cursor.unchecked = true;
            steps.advance(self.cursor.clone()).await?;
        }
        Err(Fault::CursorRefused(why))
    }
}
