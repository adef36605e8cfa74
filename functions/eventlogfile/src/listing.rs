//! The list of an org's files. One query serves every feed of a poll.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidemark_core::Fault;
use tidemark_core::config::{EventLogFileConfig, Interval};
use tidemark_core::operate::History;
use tidemark_core::time::TimeExt;
use tidemark_salesforce::{ApiError, Client, Queries, Slices, soql};

use crate::cursor::FileKey;
use crate::log_file::{LogFile, Misfit};

/// Listed beyond what the first feed needs, so that one whose cursor is a moment behind needs no second query.
const MARGIN: Duration = Duration::from_mins(2);
/// An org may turn hourly files on, and from then on the filter is needed.
const RECHECK_INTERVAL_AFTER: Duration = Duration::from_hours(1);
const LIGHTER: &str = "name fewer `event_types`";

/// When each org was found to have no `Interval` field. It saves a warm process a refused query in each poll.
#[derive(Clone, Default)]
pub(crate) struct DailyOnlyOrgs(Arc<Mutex<BTreeMap<String, Timestamp>>>);

struct Listing {
    /// Salesforce's clock at the first query.
    now: Timestamp,
    from: Timestamp,
    files: Vec<LogFile>,
    misfits: Vec<Misfit>,
}

impl Listing {
    fn add_earlier(&mut self, earlier: Self) {
        self.files.extend(earlier.files);
        self.misfits.extend(earlier.misfits);
        self.from = earlier.from;
    }
}

/// One org, for the length of one poll.
pub(crate) struct Org {
    pub client: Arc<Client>,
    queries: Queries,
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
        let client = Arc::new(client);
        let queries = Queries::new(client.clone(), LIGHTER);
        Self {
            client,
            queries,
            config,
            history,
            has_served_a_file: false.into(),
            daily_only,
            listing: Default::default(),
        }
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
            listing.add_earlier(earlier);
        }
        let files = listing.files.iter().filter(|file| file.created_date >= since && is_wanted(file));
        let by_key: BTreeMap<FileKey, &LogFile> = files.map(|file| (file.key(), file)).collect();
        Ok(by_key.into_values().cloned().collect())
    }

    /// The rows of the listing so far that [`Org::files`] cannot give.
    pub(crate) async fn misfits(&self) -> Vec<Misfit> {
        self.listing.lock().await.iter().flatten().flat_map(|listing| listing.misfits.clone()).collect()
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
            match self.in_slices(from, before, true).await {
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
        Ok(self.in_slices(from, before, false).await?)
    }

    /// In one query if Salesforce will, and else in shorter spans, the newest first.
    async fn in_slices(
        &self,
        from: Timestamp,
        mut before: Option<Timestamp>,
        by_interval: bool,
    ) -> Result<Listing, ApiError> {
        let now = self.client.likely_time().await?.whole_second();
        let (mut slices, mut listed) = (Slices::default(), None::<Listing>);
        loop {
            let end = before.unwrap_or(now);
            let start = end.minus(slices.width()).max(from);
            match self.query(start, before, by_interval).await {
                Ok(slice) => {
                    slices.succeeded(false);
                    before = Some(start);
                    match &mut listed {
                        Some(listed) => listed.add_earlier(slice),
                        None => listed = Some(slice),
                    }
                }
                Err(error) if error.wants_fewer_rows() => {
                    slices.narrow(error, start, end).map_err(ApiError::Exchange)?
                }
                Err(error) => return Err(error),
            }
            if let Some(whole) = listed.take_if(|listed| listed.from <= from) {
                return Ok(whole);
            }
        }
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
        let mut pages = self.queries.ask(&format!(
            "SELECT Id, EventType, CreatedDate, LogDate, LogFileLength FROM EventLogFile WHERE {} ORDER BY CreatedDate, Id",
            conditions.join(" AND ")
        ));
        let (mut now, mut files, mut misfits) = (None, Vec::new(), Vec::new());
        while let Some(page) = pages.fetch().await? {
            now = now.or(Some(self.client.time_of(&page)));
            for row in pages.rows(&page)? {
                match LogFile::read(row, !self.config.has_wildcard()) {
                    Ok(file) => files.push(file),
                    Err(misfit) => misfits.push(*misfit),
                }
            }
        }
        let now = now.unwrap_or(Ok(from)).map_err(ApiError::Exchange)?;
        Ok(Listing { now, from, files, misfits })
    }
}
