//! The list of an org's files. One query serves every feed of a poll.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tidemark_core::Fault;
use tidemark_core::config::{EventLogFileConfig, Interval};
use tidemark_core::operate::History;
use tidemark_core::time::TimeExt;
use tidemark_salesforce::{ApiError, Client, soql};

use crate::cursor::FileKey;

/// Listed beyond what the first feed needs, so that one whose cursor is a moment behind needs no second query.
const MARGIN: Duration = Duration::from_mins(2);
/// An org may turn hourly files on, and from then on the filter is needed.
const RECHECK_INTERVAL_AFTER: Duration = Duration::from_hours(1);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct LogFile {
    pub id: String,
    event_type: Option<String>,
    pub created_date: Timestamp,
    log_date: Option<Timestamp>,
    log_file_length: Option<f64>,
}

impl LogFile {
    /// One odd file must not fail the listing of every type.
    pub(crate) fn event_type(&self) -> &str {
        self.event_type.as_deref().filter(|name| !name.is_empty()).unwrap_or("Unknown")
    }

    pub(crate) fn key(&self) -> FileKey {
        FileKey(self.created_date, self.id.clone())
    }

    pub(crate) fn log_date(&self) -> Timestamp {
        self.log_date.unwrap_or(self.created_date)
    }

    pub(crate) fn length(&self) -> u64 {
        self.log_file_length.unwrap_or(0.0) as u64
    }
}

/// When each org was found to have no `Interval` field. It saves a warm process a refused query in each poll.
#[derive(Clone, Default)]
pub(crate) struct DailyOnlyOrgs(Arc<Mutex<BTreeMap<String, Timestamp>>>);

struct Listing {
    /// Salesforce's clock at the first query.
    now: Timestamp,
    from: Timestamp,
    files: Vec<LogFile>,
}

/// One org, for the length of one poll.
pub(crate) struct Org {
    pub client: Client,
    pub config: EventLogFileConfig,
    history: Option<History>,
    /// Whether any file has been downloaded, which tells one file's failure from an outage.
    pub has_served_a_file: AtomicBool,
    daily_only: DailyOnlyOrgs,
    /// A failure is kept too, so that seventy feeds do not repeat it.
    listing: tokio::sync::Mutex<Option<Result<Listing, Fault>>>,
}

impl Org {
    pub(crate) fn new(
        client: Client,
        config: EventLogFileConfig,
        history: Option<History>,
        daily_only: DailyOnlyOrgs,
    ) -> Self {
        Self { client, config, history, has_served_a_file: false.into(), daily_only, listing: Default::default() }
    }

    /// Salesforce's clock. The first caller lists the files from `since`, or from the configured start.
    pub(crate) async fn now(&self, since: Option<Timestamp>) -> Result<Timestamp, Fault> {
        let mut listing = self.listing.lock().await;
        let listing = match &mut *listing {
            Some(listing) => listing,
            empty => empty.insert(self.first_listing(since).await),
        };
        listing.as_ref().map(|listing| listing.now).map_err(Fault::clone)
    }

    /// The files that `is_wanted`, created from `since` on, oldest first.
    pub(crate) async fn files(
        &self,
        since: Timestamp,
        is_wanted: impl Fn(&LogFile) -> bool,
    ) -> Result<Vec<LogFile>, Fault> {
        let mut listing = self.listing.lock().await;
        let Some(Ok(listing)) = &mut *listing else { return Err(Fault::Failed("the files are not listed".into())) };
        if since < listing.from {
            let earlier = self.list(since.minus(MARGIN).whole_second(), Some(listing.from)).await?;
            listing.files.extend(earlier.files);
            listing.from = earlier.from;
        }
        let files = listing.files.iter().filter(|file| file.created_date >= since && is_wanted(file));
        let by_key: BTreeMap<FileKey, &LogFile> = files.map(|file| (file.key(), file)).collect();
        Ok(by_key.into_values().cloned().collect())
    }

    async fn first_listing(&self, since: Option<Timestamp>) -> Result<Listing, Fault> {
        let likely_now = self.client.likely_time().await?;
        let since = since
            .or(self.history.map(|history| history.from))
            .unwrap_or(likely_now.minus(self.config.lookback()))
            .min(likely_now);
        self.list(since.minus(MARGIN).whole_second(), None).await
    }

    async fn list(&self, from: Timestamp, before: Option<Timestamp>) -> Result<Listing, Fault> {
        let (org, now) = (self.client.org_name(), self.client.likely_time().await?);
        let is_daily = self.config.interval == Interval::Daily;
        let found_daily_only = self.daily_only.0.lock().get(org).copied();
        if !is_daily || found_daily_only.is_none_or(|at| now.elapsed_since(at) > RECHECK_INTERVAL_AFTER) {
            match self.query(from, before, true).await {
                Err(ApiError::Refused { code, message, .. })
                    if code == "INVALID_FIELD" && message.contains("Interval") => {}
                other => return Ok(other?),
            }
            if !is_daily {
                let advice = "set `interval: Daily`, or turn them on in Event Monitoring Settings";
                return Err(Fault::Failed(format!("the org `{org}` has no hourly files; {advice}")));
            }
            self.daily_only.0.lock().insert(org.to_owned(), now);
        }
        Ok(self.query(from, before, false).await?)
    }

    async fn query(&self, from: Timestamp, before: Option<Timestamp>, by_interval: bool) -> Result<Listing, ApiError> {
        let mut conditions = vec![format!("CreatedDate >= {}", soql::second(from))];
        conditions.extend(before.map(|before| format!("CreatedDate < {}", soql::second(before))));
        if let Some(History { from, to, .. }) = self.history {
            // A backfill is about when the events happened, and takes every file that covers a part of that time.
            let period = Duration::from_hours(if self.config.interval == Interval::Daily { 24 } else { 1 });
            conditions.push(format!("LogDate > {}", soql::second(from.minus(period))));
            conditions.extend(to.map(|to| format!("LogDate < {}", soql::second(to))));
        }
        if by_interval {
            let interval = if self.config.interval == Interval::Daily { "Daily" } else { "Hourly" };
            conditions.push(format!("Interval = {}", soql::text(interval)));
        }
        if !self.config.has_wildcard() {
            conditions.push(format!("EventType IN {}", soql::list(self.config.named_types())));
        }
        let mut path = self.client.query_path(&format!(
            "SELECT Id, EventType, CreatedDate, LogDate, LogFileLength FROM EventLogFile WHERE {} ORDER BY CreatedDate, Id",
            conditions.join(" AND ")
        ));
        let mut page = self.client.get(&path).await?;
        let mut files = Vec::new();
        let first_reply = self.client.time_of(&page);
        loop {
            let rows = self.client.rows::<LogFile>(&path, &page)?;
            files.extend(rows.records);
            match rows.next {
                Some(next) => path = next,
                None => return Ok(Listing { now: first_reply.map_err(ApiError::Exchange)?, from, files }),
            }
            page = self.client.get(&path).await?;
        }
    }
}
