//! Event Log Objects: oldest first, with both bounds on every query, and no key.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tidemark_core::config::Timing;
use tidemark_core::json::Record;
use tidemark_core::time::TimeExt;
use tidemark_core::window::{Order, Window, WindowReader};
use tidemark_core::{Fault, Opened};
use tidemark_salesforce::{ApiError, Slices};

use crate::instants::{self, End, InstantReader, TICK, parse};
use crate::object::Object;

/// Salesforce refuses a wider query, and silently narrows one that lacks a bound.
pub(crate) const WIDEST_QUERY: Duration = Duration::from_hours(15 * 24);

pub(crate) struct EventLogObject(pub Object);

/// The window starts at an instant that is partly delivered. The ledger knows which of its rows are.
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
    type Notes = Slices;

    fn timing(&self) -> Timing {
        self.0.config.timing
    }

    fn order(&self) -> Order {
        Order::OldestFirst
    }

    fn retention(&self) -> Option<Duration> {
        self.0.config.retention
    }

    async fn open(&self) -> Result<Opened, Fault> {
        self.0.open().await
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        if window.resume().is_some() {
            self.read_instant(window.from(), window).await?;
        }
        while window.from() < window.until() {
            let from = window.from();
            let until = from.plus(window.notes().width().min(WIDEST_QUERY)).min(window.until());
            let order = format!("ORDER BY {} ASC", self.0.time_field());
            match instants::read(self, self.0.select(&self.0.between(from, until), &order).0, window).await? {
                End::Drained => {
                    let is_last = until == window.until();
                    window.notes().succeeded(is_last);
                    window.advance(until, None).await?;
                }
                End::Doubtful => {}
                End::Tie(instant) => self.read_instant(instant, window).await?,
                End::Refused(error) => {
                    window.notes().narrow(error, from, until)?;
                    window.save().await?;
                }
            }
        }
        Ok(())
    }
}

impl InstantReader for EventLogObject {
    fn object(&self) -> &Object {
        &self.0
    }

    fn may_follow(earlier: Timestamp, later: Timestamp) -> bool {
        later > earlier
    }

    fn hand_over(&self, record: &Record<'_>, instant: Timestamp, window: &mut Window<'_, '_, Self>) {
        window.steps.record(record, self.0.facts(record, instant));
    }

    async fn passed(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        window.advance(instant.plus(TICK), None).await
    }
}

impl EventLogObject {
    /// Passes an instant only when as many rows are delivered as Salesforce counts in it.
    async fn read_instant(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let conditions = self.0.between(instant, instant.plus(TICK));
        // Counted first: a row that surfaces in between is then one too many, not one missing.
        let expected = self.0.count(&conditions).await?;
        let mut inside = window.resume().filter(|_| window.from() == instant).cloned().unwrap_or_default();
        window.recall_instant(instant).await?;
        let resumed = inside.next.take().filter(|next| next.starts_with(&self.0.client.path("query/")));
        if let Some(path) = resumed.clone() {
            match self.read_pages(path, instant, &mut inside, window).await? {
                Ok(_) => inside.needs_whole_pass = true,
                Err(error) if error.has_code("INVALID_QUERY_LOCATOR") || error.is_gone() => {}
                Err(error) => return Err(error.into()),
            }
        }
        let may_be_done = resumed.is_some() || window.is_sweep();
        if may_be_done && window.steps.count_remembered(instant.as_millisecond()).await? >= expected {
            return self.passed(instant, window).await;
        }
        if resumed.is_some() {
            // What this run has sent is not among what it recalled, so the next run makes the pass.
            window.advance(instant, Some(InsideInstant { next: None, ..inside })).await?;
            return Err(Fault::OutOfTime("reading a large tie once more".to_owned()));
        }
        let given = self.read_pages(self.0.select(&conditions, "").0, instant, &mut inside, window).await??;
        if given < expected {
            let later = instant.plus(TICK);
            return Err(Fault::Failed(format!(
                "{expected} rows share the time {instant}, but Salesforce gives only {given}, does not page, and the rows \
                 have no key to split them by; read that hour from EventLogFile, then set the cursor to {later}"
            )));
        }
        self.passed(instant, window).await
    }

    /// How many rows there were from `path` on. The inner error is Salesforce's answer.
    async fn read_pages(
        &self,
        path: String,
        instant: Timestamp,
        inside: &mut InsideInstant,
        window: &mut Window<'_, '_, Self>,
    ) -> Result<Result<u64, ApiError>, Fault> {
        window.steps.restart_ranks();
        let (mut next, mut given) = (Some(path), 0);
        while let Some(path) = next {
            let page = match self.0.client.get(&path).await {
                Ok(page) => page,
                Err(error) => return Ok(Err(error)),
            };
            let page = self.0.client.rows::<&RawValue>(&path, &page)?;
            for row in page.records {
                let record = parse(row.get())?;
                inside.sent =
                    inside.sent.saturating_add(window.steps.record(&record, self.0.facts(&record, instant)).into());
                given += 1;
            }
            next = page.next;
            inside.next = next.clone().filter(|_| !inside.needs_whole_pass);
            window.advance(instant, Some(inside.clone())).await?;
        }
        Ok(Ok(given))
    }
}
