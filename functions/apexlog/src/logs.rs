//! Lists the logs, and keeps those whose body could not be fetched until it can be.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::ApexLogConfig;
use tidemark_core::decode::json::{Element, Record};
use tidemark_core::model::Envelope;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, Level};
use tidemark_core::net::Aspect;
use tidemark_core::shape;
use tidemark_core::source::Finding;
use tidemark_core::source::window::{Order, Window, WindowReader};
use tidemark_core::source::{Blame, MOST_WAITING, Opened, Retries, Unreadable};
use tidemark_salesforce::keyset::{self, Keyed, KeysetReader, Resume};
use tidemark_salesforce::{Client, Pages, Queries, Slices, misfit, soql};

use crate::body::{Body, download};

/// When the log was written. StartTime is when its transaction began, which may be long before.
const WRITTEN: &str = "SystemModstamp";
const FIELDS: &str = "Id,LogUserId,LogLength,Operation,Request,Application,Status,Location,DurationMilliseconds,\
    StartTime,SystemModstamp";

pub(crate) struct Logs {
    client: Arc<Client>,
    config: ApexLogConfig,
    queries: Queries,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Notes {
    #[serde(default)]
    slices: Slices,
    /// Logs behind the mark that are not delivered, the one to try next first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    waiting: Vec<Waiting>,
    /// How many at the end of that list have been tried in this run.
    #[serde(skip)]
    tried: usize,
}

/// What is left to say about a log if it is deleted while it waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "PascalCase")]
struct Waiting {
    id: String,
    start_time: Timestamp,
    system_modstamp: Timestamp,
}

impl AsMut<Slices> for Notes {
    fn as_mut(&mut self) -> &mut Slices {
        &mut self.slices
    }
}

impl WindowReader for Logs {
    type Resume = Resume;
    type Notes = Notes;

    fn order(&self) -> Order {
        Order::OldestFirstByKey
    }

    /// That of `SystemLog` logs. `Monitoring` logs last a week.
    fn retention(&self) -> Option<Duration> {
        Some(Duration::from_hours(24))
    }

    async fn open(&self) -> Result<Opened, Fault> {
        self.client.opened(self.client.time_now().await?, "apexlog").await
    }

    async fn read(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        keyset::read(self, window).await
    }

    async fn revisit(&self, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let Notes { waiting, tried, .. } = window.notes();
        let (untried, mut retries) = (waiting[..waiting.len() - *tried].to_vec(), Retries::default());
        for waiting in untried {
            let listed = self.find(&waiting.id).await?;
            let gone = serde_json::to_string(&waiting).unwrap_or_default();
            let log = listed.iter().chain([&gone]).find_map(|row| Keyed::new(Element::parse(row)?, WRITTEN).ok());
            let log = log.ok_or_else(|| Fault::Failed("a log that waits in the cursor has no Id".to_owned()))?;
            retries.note(self.deliver(&log, window).await?);
            window.save().await?;
            if !retries.are_worthwhile() {
                break;
            }
        }
        Ok(())
    }
}

impl KeysetReader for Logs {
    fn time_field(&self) -> &str {
        WRITTEN
    }

    fn query(&self, conditions: &str, ending: &str, _is_reread: bool) -> Pages<'_> {
        let is_id = |user: &&str| user.starts_with("005") && !user.contains('@');
        let (ids, names): (Vec<&str>, Vec<&str>) = self.config.users.iter().map(|user| user.trim()).partition(is_id);
        let filters =
            [("LogUserId", ids), ("LogUser.Username", names)].into_iter().filter(|(_, users)| !users.is_empty());
        let filters: Vec<String> = filters.map(|(field, users)| format!("{field} IN {}", soql::list(users))).collect();
        let users = if filters.is_empty() { String::new() } else { format!(" AND ({})", filters.join(" OR ")) };
        self.queries.ask(&format!("SELECT {FIELDS} FROM ApexLog WHERE {conditions}{users} {ending}"))
    }

    async fn take(
        &self,
        logs: &[Keyed<'_>],
        _conditions: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> Result<(), Fault> {
        for log in logs {
            let is_waiting = window.notes().waiting.iter().any(|waiting| waiting.id == log.id);
            if !is_waiting && !window.reading.has_delivered(&log.id, "") && !window.was_shipped(&log.id, log.time) {
                self.deliver(log, window).await?;
                keyset::passed(log, window).await?;
            }
        }
        Ok(())
    }

    async fn set_aside(&self, row: &str, reason: &str, window: &mut Window<'_, '_, Self>) -> Result<(), Fault> {
        let Some(id) = misfit::id_of(row).filter(|id| !window.has_set_aside(id)) else {
            misfit::set_aside(row, reason, window);
            return Ok(());
        };
        let length = Record::parse(row).map_or(0, |record| length_of(&record));
        let text = match self.body(&id, length, window).await? {
            Body::Text(text) => Some(text),
            Body::Deleted => None,
            Body::Failed(why) => return Err(Fault::Failed(format!("log {id}: {why}"))),
        };
        window.set_aside(&id, &misfit::fields_of(row), text.as_deref(), reason);
        Ok(())
    }
}

impl Logs {
    pub(crate) fn new(client: Arc<Client>, config: ApexLogConfig) -> Self {
        let queries = Queries::new(client.clone(), "name a few `users`, by their Ids").in_the_tooling_api();
        Self { client, config, queries }
    }

    pub(crate) async fn examine(&self) -> Finding {
        let count = async {
            let (now, mut slices) = (self.client.time_now().await?, Slices::default());
            loop {
                let from = now.minus(slices.width().min(Duration::from_hours(24)));
                let conditions = format!("{WRITTEN} >= {}", soql::second(from));
                match self.query(&conditions, &keyset::order_by(WRITTEN), false).sample().await {
                    Ok(logs) => return Ok::<_, Fault>(logs),
                    Err(error) => slices.narrow(error, from, now)?,
                }
            }
        };
        match count.await {
            Ok(0) => Finding::warning(
                "ApexLog",
                "no log in the last 24h; set a TraceFlag on a user, and check `users`".to_owned(),
            ),
            count => Finding::of("ApexLog", count.map(|count| format!("{count} logs in the last 24h"))),
        }
    }

    async fn find(&self, id: &str) -> Result<Option<String>, Fault> {
        let mut pages = self.query(&format!("Id IN {}", soql::list([id])), "", false);
        while let Some(page) = pages.fetch().await? {
            if let Some(row) =
                pages.rows(&page)?.iter().map(Element::text).find(|row| misfit::id_of(row).as_deref() == Some(id))
            {
                return Ok(Some(row.to_owned()));
            }
        }
        Ok(None)
    }

    async fn body(&self, id: &str, listed: u64, window: &mut Window<'_, '_, Self>) -> Result<Body, Fault> {
        let (body, doubt) = download(&self.client, id, listed, self.config.max_body_bytes()).await?;
        if let Some(length) = doubt {
            window.reading.gap(format!("log {id} was listed with {listed} bytes, but twice came with {length}"));
        }
        Ok(body)
    }

    /// False if the log now waits for another try.
    async fn deliver(&self, log: &Keyed<'_>, window: &mut Window<'_, '_, Self>) -> Result<bool, Fault> {
        let started = misfit::time_in(&log.record, "StartTime").unwrap_or(log.time);
        let body = self.body(&log.id, length_of(&log.record), window).await?;
        for (aspect, how) in
            [(Aspect::Items, "the text of one log"), (Aspect::Id, "`Id`"), (Aspect::Time, "`StartTime`")]
        {
            self.client.http.explain(aspect, || how.to_owned());
        }
        let hand_over = |text: &str, level, window: &mut Window<'_, '_, Self>| {
            let envelope = Envelope::new(shape::Body::Text(&log.record, text), started).level(level);
            window.reading.hand_over(envelope.key(&log.id, "").position(log.time.as_millisecond()));
        };
        window.notes().waiting.retain(|waiting| waiting.id != log.id);
        match body {
            Body::Text(text) => {
                // Status is "Success", or the text of the exception that ended the transaction.
                let has_failed = log.record.text("Status").is_some_and(|status| status != "Success");
                hand_over(&text, if has_failed { Level::Error } else { Level::Info }, window);
            }
            Body::Deleted => {
                let text = format!("[ApexLog {} was deleted before its body could be read]", log.id);
                hand_over(&text, Level::Warn, window);
            }
            Body::Failed(reason) => {
                let notes = window.notes();
                if notes.waiting.len() >= MOST_WAITING {
                    return Err(Fault::Failed(format!(
                        "the bodies of {MOST_WAITING} logs and now {} fail: {reason}",
                        log.id
                    )));
                }
                notes.waiting.push(Waiting { id: log.id.to_string(), start_time: started, system_modstamp: log.time });
                notes.tried += 1;
                window
                    .reading
                    .unreadable(Unreadable::new(format!("log {}", log.id), reason, Blame::Circumstances))
                    .await?;
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A log of unknown length is still not empty.
pub(crate) fn length_of(log: &Record<'_>) -> u64 {
    log.text("LogLength").and_then(|length| length.parse::<f64>().ok()).map_or(1, |length| length as u64)
}
