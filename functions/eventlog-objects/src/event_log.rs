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
use tidemark_salesforce::{Slices, soql};

use crate::instants::{self, End, InstantReader, TICK, parse};
use crate::object::Object;

/// Salesforce refuses a wider query, and silently narrows one that lacks a bound.
const WIDEST_QUERY: Duration = Duration::from_hours(15 * 24);

pub(crate) struct EventLogObject(pub Object);

/// The window starts at an instant that is partly delivered. The ledger knows which of its rows are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct InsideInstant {
    sent: u64,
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
            match instants::read(self, self.0.select(&self.between(from, until), &order).0, window).await? {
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
    fn between(&self, from: Timestamp, until: Timestamp) -> String {
        let field = self.0.time_field();
        format!("{field} >= {} AND {field} < {}", soql::instant(from), soql::instant(until))
    }

    /// Reads an instant from its first row each time, and passes it only if Salesforce counts no more than it gave.
    async fn read_instant(&self, instant: Timestamp, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let conditions = self.between(instant, instant.plus(TICK));
        // Counted first: a row that surfaces in between is then one too many, not one missing.
        let expected = self.0.count(&conditions).await?;
        let mut sent = window.resume().filter(|_| window.from() == instant).map_or(0, |inside| inside.sent);
        window.recall_instant(instant).await?;
        window.steps.restart_ranks();
        let (mut next, mut given) = (Some(self.0.select(&conditions, "").0), 0);
        while let Some(path) = next {
            let page = self.0.client.get(&path).await?;
            let page = self.0.client.rows::<&RawValue>(&path, &page)?;
            for row in page.records {
                let record = parse(row.get())?;
                sent = sent.saturating_add(window.steps.record(&record, self.0.facts(&record, instant)).into());
                given += 1;
            }
            window.advance(instant, Some(InsideInstant { sent })).await?;
            next = page.next;
        }
        if given < expected {
            let later = instant.plus(TICK);
            return Err(Fault::Failed(format!(
                "{expected} rows share the time {instant}, but Salesforce gives only {given}, does not page, and the rows \
                 have no key to split them by; read that hour from EventLogFile, then set the cursor to {later}"
            )));
        }
        self.passed(instant, window).await
    }
}
