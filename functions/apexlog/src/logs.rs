//! Lists the logs, and keeps those whose body could not be fetched until it can be.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_core::config::{ApexLogConfig, Timing};
use tidemark_core::json::Record;
use tidemark_core::operate::Finding;
use tidemark_core::time::TimeExt;
use tidemark_core::window::{Order, Window, WindowReader};
use tidemark_core::{Blame, Facts, Fault, Level, Opened, Unreadable};
use tidemark_salesforce::keyset::{self, Keyed, KeysetReader, time_in};
use tidemark_salesforce::{Client, Slices, soql};

use crate::body::{Body, download};

/// When the log was written. StartTime is when its transaction began, which may be long before.
const WRITTEN: &str = "SystemModstamp";
const FIELDS: &str = "Id,LogUserId,LogLength,Operation,Request,Application,Status,Location,DurationMilliseconds,\
    StartTime,SystemModstamp";
/// With this many bodies failing it is not the logs, and the checkpoint must stay small.
const MOST_WAITING: usize = 24;
/// In an outage, trying every waiting log in every poll would spend the org's API quota.
const MOST_FRUITLESS_RETRIES: usize = 3;

pub(crate) struct Logs {
    pub client: Arc<Client>,
    pub config: ApexLogConfig,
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
    type Resume = String;
    type Notes = Notes;

    fn timing(&self) -> Timing {
        self.config.timing()
    }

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
        let (untried, mut fruitless) = (waiting[..waiting.len() - *tried].to_vec(), 0);
        for waiting in untried {
            let path = self.query(&format!("Id = {}", soql::text(&waiting.id)), "", false).0;
            let page = self.client.get(&path).await?;
            let gone = serde_json::to_string(&waiting).unwrap_or_default();
            let listed = self.client.rows::<Record<'_>>(&path, &page)?.records.pop();
            let log = Keyed::new(listed.map_or_else(|| Record::parse(&gone).map_err(Fault::Failed), Ok)?, WRITTEN)?;
            fruitless += usize::from(!self.deliver(&log, window).await?);
            window.save().await?;
            if fruitless >= MOST_FRUITLESS_RETRIES {
                break;
            }
        }
        Ok(())
    }
}

impl KeysetReader for Logs {
    fn client(&self) -> &Client {
        &self.client
    }

    fn time_field(&self) -> &str {
        WRITTEN
    }

    fn query(&self, conditions: &str, order: &str, _is_sweep: bool) -> (String, Option<usize>) {
        let is_id = |user: &&str| user.starts_with("005") && !user.contains('@');
        let (ids, names): (Vec<&str>, Vec<&str>) = self.config.users.iter().map(|user| user.trim()).partition(is_id);
        let filters =
            [("LogUserId", ids), ("LogUser.Username", names)].into_iter().filter(|(_, users)| !users.is_empty());
        let filters: Vec<String> = filters.map(|(field, users)| format!("{field} IN {}", soql::list(users))).collect();
        let users = if filters.is_empty() { String::new() } else { format!(" AND ({})", filters.join(" OR ")) };
        let query = format!("SELECT {FIELDS} FROM ApexLog WHERE {conditions}{users} {order}");
        (self.client.tooling_query_path(query.trim_end()), None)
    }

    async fn take(
        &self,
        logs: &[Keyed<'_>],
        _conditions: &str,
        window: &mut Window<'_, '_, Self>,
    ) -> Result<(), Fault> {
        for log in logs {
            let is_waiting = window.notes().waiting.iter().any(|waiting| waiting.id == log.id);
            if !is_waiting && !window.steps.has_delivered(&log.id, "") && !window.was_shipped(&log.id, log.time) {
                self.deliver(log, window).await?;
                keyset::passed(log, window).await?;
            }
        }
        Ok(())
    }
}

impl Logs {
    pub(crate) async fn examine(&self) -> Finding {
        let count = async {
            let since = soql::second(self.client.time_now().await?.minus(Duration::from_hours(24)));
            let path = self.query(&format!("{WRITTEN} >= {since}"), "", false).0;
            Ok::<_, Fault>(self.client.rows::<Record<'_>>(&path, &self.client.get(&path).await?)?.total_size)
        };
        match count.await {
            Ok(0) => Finding::warning(
                "ApexLog",
                "no log in the last 24h; set a TraceFlag on a user, and check `users`".to_owned(),
            ),
            count => Finding::of("ApexLog", count.map(|count| format!("{count} logs in the last 24h"))),
        }
    }

    /// False if the log now waits for another try.
    async fn deliver(&self, log: &Keyed<'_>, window: &mut Window<'_, '_, Self>) -> Result<bool, Fault> {
        let started = time_in(&log.record, "StartTime").unwrap_or(log.time);
        let length = log.record.text("LogLength").and_then(|length| length.parse::<f64>().ok()).unwrap_or(0.0) as u64;
        let body = download(&self.client, &log.id, length, self.config.max_body_bytes()).await?;
        let facts = Facts::at(started).key(&log.id, "").place(log.time.as_millisecond());
        window.notes().waiting.retain(|waiting| waiting.id != log.id);
        match body {
            Body::Text(text) => {
                // Status is "Success", or the text of the exception that ended the transaction.
                let has_failed = log.record.text("Status").is_some_and(|status| status != "Success");
                window.steps.text(&log.record, &text, facts.level(if has_failed { Level::Error } else { Level::Info }));
            }
            Body::Deleted => {
                let text = format!("[ApexLog {} was deleted before its body could be read]", log.id);
                window.steps.text(&log.record, &text, facts.level(Level::Warn));
            }
            Body::Failed(reason) => {
                let notes = window.notes();
                if notes.waiting.len() >= MOST_WAITING {
                    return Err(Fault::Failed(format!(
                        "the bodies of {MOST_WAITING} logs and now {} fail: {reason}",
                        log.id
                    )));
                }
                notes.waiting.push(Waiting { id: log.id.clone(), start_time: started, system_modstamp: log.time });
                notes.tried += 1;
                window
                    .steps
                    .unreadable(Unreadable::new(format!("log {}", log.id), reason, Blame::Circumstances))
                    .await?;
                return Ok(false);
            }
        }
        Ok(true)
    }
}
