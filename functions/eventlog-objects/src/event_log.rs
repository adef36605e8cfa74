//! Event Log Objects: oldest first, with both bounds on every query, and no key.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::decode::json::Record;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Taken};
use tidemark_core::source::Opened;
use tidemark_core::source::window::{Order, Window, WindowReader};
use tidemark_salesforce::{ApiError, Pages};

use crate::instants::{self, End, InstantReader, TICK};
use crate::notes::Notes;
use crate::object::{Object, SMALLEST_CAP};
use crate::versions;

/// Salesforce refuses a wider query, and silently narrows one that lacks a bound.
pub(crate) const WIDEST_QUERY: Duration = Duration::from_hours(15 * 24);

pub(crate) struct EventLogObject(pub Object);

/// The window starts at an instant that is partly delivered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct InsideInstant {
    sent: u64,
    /// The page to go on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    next: Option<String>,
    /// Going on from a page left rows over, as identical rows on both sides of it do. They take one whole pass.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    needs_whole_pass: bool,
}

impl WindowReader for EventLogObject {
    type Resume = InsideInstant;
    type Notes = Notes;

    fn order(&self) -> Order {
        Order::OldestFirst
    }

    fn retention(&self) -> Option<Duration> {
        self.0.config.retention
    }

    async fn open(&self) -> Result<Opened, Fault> {
        self.0.open().await
    }

    fn inherit_notes(&self, notes: &mut Notes, replaced: &Notes, mark: Timestamp) {
        notes.inherit(replaced, mark);
    }

    async fn carry_over(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        versions::note_change(&self.0, window);
        Ok(())
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if let Some((object, until)) = versions::as_first_read(&self.0, window).await? {
            let whole = window.end_at(until);
            Self(object).read_window(window).await?;
            window.extend_to(whole);
        }
        self.read_window(window).await
    }
}

impl InstantReader for EventLogObject {
    fn object(&self) -> &Object {
        &self.0
    }

    fn may_follow(earlier: Timestamp, later: Timestamp) -> bool {
        later > earlier
    }

    fn hand_over(&self, records: &[Record<'_>], instant: Timestamp, window: &mut Window<'_, '_, Self>) {
        for record in records {
            window.reading.hand_over(self.0.envelope(record, instant));
        }
    }

    async fn passed(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        window.advance(instant.plus(TICK), None).await
    }
}

impl EventLogObject {
    async fn read_window(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if window.resume().is_some() {
            self.read_instant(window.from(), window).await?;
        }
        while window.from() < window.until() {
            let from = window.from();
            let until = from.plus(window.notes().slices.width().min(WIDEST_QUERY)).min(window.until());
            let order = format!("ORDER BY {} ASC", self.0.time_field());
            let pages = self.0.select(&self.0.between(from, until), &order);
            match instants::read(self, pages, until.elapsed_since(from), window).await? {
                End::Drained => {
                    let is_last = until == window.until() && !window.has_more_after();
                    window.notes().slices.succeeded(is_last);
                    window.advance(until, None).await?;
                }
                End::Doubtful => {}
                End::Tie(instant) => self.read_instant(instant, window).await?,
                End::Refused(error) => {
                    window.notes().slices.narrow_finely(error, from, until)?;
                    window.save().await?;
                }
            }
        }
        Ok(())
    }

    /// Passes an instant only when as many rows are delivered as Salesforce counts in it.
    async fn read_instant(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let conditions = self.0.between(instant, instant.plus(TICK));
        // Counted first: a row that surfaces in between is then one too many, not one missing.
        let expected = self.0.count(&conditions).await?;
        let mut inside = window.resume().filter(|_| window.from() == instant).cloned().unwrap_or_default();
        window.expect_repeats_at(instant).await?;
        let resumed = inside.next.take().filter(|next| next.starts_with("/services/data/") && next.contains("/query/"));
        if let Some(path) = resumed.clone() {
            match self.read_pages(self.0.queries.resume(path), instant, &mut inside, window).await? {
                Ok(_) => inside.needs_whole_pass = true,
                Err(error) if error.has_code("INVALID_QUERY_LOCATOR") || error.is_gone() => {}
                Err(error) => return Err(error.into()),
            }
        }
        let may_be_done = resumed.is_some() || window.is_reread();
        if let Some(expected) = expected.filter(|_| may_be_done)
            && window.reading.repeats().count_at(instant.as_millisecond()).await? >= expected
        {
            return self.passed(instant, window).await;
        }
        if resumed.is_some() {
            // What this run has sent is not among what it recalled, so the next run makes the pass.
            window.advance(instant, Some(InsideInstant { next: None, ..inside })).await?;
            return Err(Fault::OutOfTime("reading a large tie once more".to_owned()));
        }
        let (result, has_paged) =
            self.read_pages(self.0.select(&conditions, ""), instant, &mut inside, window).await??;
        let given = result.given();
        let seems_whole = self.0.is_surely_whole(&result) || !result.is_short() && (has_paged || given < SMALLEST_CAP);
        if !expected.map_or(seems_whole, |expected| given >= expected) {
            let (later, expected) =
                (instant.plus(TICK), expected.map_or("Too many".to_owned(), |count| count.to_string()));
            return Err(Fault::Failed(format!(
                "{expected} rows share the time {instant}, but Salesforce gives only {given}, does not page, and the rows \
                 have no key to split them by; read that hour from EventLogFile, then set the cursor to {later}"
            )));
        }
        self.passed(instant, window).await
    }

    /// Gives the query back, and whether it had several pages. The inner error is Salesforce's answer.
    async fn read_pages<'q>(
        &self,
        mut pages: Pages<'q>,
        instant: Timestamp,
        inside: &mut InsideInstant,
        window: &mut Window<'_, '_, Self>,
    ) -> Result<Result<(Pages<'q>, bool), ApiError>, Fault> {
        window.reading.ranks().restart();
        let mut has_paged = false;
        loop {
            let page = match pages.fetch().await {
                Ok(Some(page)) => page,
                Ok(None) => return Ok(Ok((pages, has_paged))),
                Err(error) => return Ok(Err(error)),
            };
            for record in instants::all_at(self, instant, pages.rows_however_few(&page)?, window)? {
                let is_new = window.reading.hand_over(self.0.envelope(&record, instant)) == Taken::New;
                inside.sent = inside.sent.saturating_add(is_new.into());
                window.reading.make_room().await?;
            }
            has_paged |= pages.next_path().is_some();
            inside.next = pages.next_path().filter(|_| !inside.needs_whole_pass).map(str::to_owned);
            window.advance(instant, Some(inside.clone())).await?;
        }
    }
}
