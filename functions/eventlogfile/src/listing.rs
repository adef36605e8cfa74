//! The list of an org's files. One query serves every feed of a poll.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tidemark_core::config::{EventLogFileConfig, SourceSettings};
use tidemark_core::model::Fault;
use tidemark_core::model::time::TimeExt;
use tidemark_core::source::{Declared, History, PositionKind};
use tidemark_salesforce::{ApiError, Client, Queries, Slices, soql};
use tokio::sync::OnceCell;

use crate::log_file::{DAY, FileKey, HOUR, Kinds, LogFile, Misfit};

/// Listed beyond what the first feed needs, so that one whose cursor is a moment behind needs no second query.
const MARGIN: Duration = Duration::from_mins(2);
/// An org may turn hourly files on, and from then on the filter is needed.
const RECHECK_INTERVAL_AFTER: Duration = Duration::from_hours(1);
const FIELDS: &str = "Id, EventType, CreatedDate, LogDate, LogFileLength";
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
    pub history: Option<History>,
    /// Whether any file has been downloaded, which tells one file's failure from an outage.
    pub has_served_a_file: AtomicBool,
    daily_only: DailyOnlyOrgs,
    has_interval_field: AtomicBool,
    /// A name that is not in the picklist may fail the query, and with it the other types.
    refuses_a_type: AtomicBool,
    /// The values of describe's `EventType`, once a feed has asked.
    pub picklist: OnceCell<Result<Vec<String>, ApiError>>,
    oldest: OnceCell<Result<Option<Timestamp>, ApiError>>,
    /// A failure is kept too, so that seventy feeds do not repeat it.
    listing: tokio::sync::Mutex<Option<Result<Listing, Fault>>>,
}

/// One event type of an org.
pub(crate) struct TypeFeed {
    pub org: Arc<Org>,
    pub event_type: String,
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
            has_interval_field: true.into(),
            refuses_a_type: false.into(),
            picklist: OnceCell::new(),
            oldest: OnceCell::new(),
            listing: Default::default(),
        }
    }

    pub(crate) fn declared(&self) -> Declared {
        let listing = Declared::new(PositionKind::Listing(self.config.timing()));
        Declared { retention: Some(self.config.retention()), ..listing }
    }

    pub(crate) fn kinds(&self) -> Kinds {
        self.config.interval.into()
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

    /// The oldest file of the listing so far that `is_wanted`.
    pub(crate) async fn oldest_listed(&self, is_wanted: impl Fn(&LogFile) -> bool) -> Option<LogFile> {
        let listing = self.listing.lock().await;
        let files = listing.iter().flatten().flat_map(|listing| &listing.files);
        files.filter(|file| is_wanted(file)).min_by_key(|file| (file.created_date, &file.id)).cloned()
    }

    /// The latest LogDate of a Daily file in the listing so far.
    pub(crate) async fn last_day_listed(&self) -> Option<Timestamp> {
        let listing = self.listing.lock().await;
        listing
            .iter()
            .flatten()
            .flat_map(|listing| &listing.files)
            .filter(|file| file.is_daily)
            .map(LogFile::log_date)
            .max()
    }

    /// When the oldest file that the org has was created, whatever its type and kind. It may take a query.
    pub(crate) async fn oldest_kept(&self) -> Result<Option<Timestamp>, Fault> {
        let any = format!("CreatedDate >= {}", soql::second(Timestamp::UNIX_EPOCH));
        let oldest = self.oldest.get_or_init(|| Box::pin(self.oldest_where(any))).await;
        Ok(oldest.clone()?)
    }

    pub(crate) async fn oldest_where(&self, condition: String) -> Result<Option<Timestamp>, ApiError> {
        let filter = self.has_interval_field.load(Relaxed).then(|| interval_is(Kinds::Both));
        let conditions = [condition].into_iter().chain(filter).collect::<Vec<_>>().join(" AND ");
        let query = format!("SELECT {FIELDS} FROM EventLogFile WHERE {conditions} ORDER BY CreatedDate, Id LIMIT 1");
        let mut pages = self.queries.ask(&query).limited_to(Some(1));
        while let Some(page) = pages.fetch().await? {
            if let Some(row) = pages.rows(&page)?.first() {
                let file = LogFile::read(row.text(), Kinds::Both, false).unwrap_or_else(|misfit| misfit.file);
                return Ok(Some(file.created_date));
            }
        }
        Ok(None)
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
        let needs_hourly = self.kinds() == Kinds::Hourly;
        let found_daily_only = self.daily_only.0.lock().get(org).copied();
        if needs_hourly || found_daily_only.is_none_or(|at| now.elapsed_since(at) > RECHECK_INTERVAL_AFTER) {
            match self.in_slices(from, before, true).await {
                Err(ApiError::Refused { code, message, .. })
                    if code == "INVALID_FIELD" && message.contains("Interval") => {}
                other => return Ok(other?),
            }
            if needs_hourly {
                let advice =
                    "remove `interval: Hourly` to read its Daily ones, or turn them on in Event Monitoring Settings";
                return Err(Fault::Failed(format!("the org `{org}` has no hourly files; {advice}")));
            }
            self.daily_only.0.lock().insert(org.to_owned(), now);
        }
        self.has_interval_field.store(false, Relaxed);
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
            match Box::pin(self.query(start, before, by_interval)).await {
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
                Err(error) if is_not_in_picklist(&error) && !self.refuses_a_type.swap(true, Relaxed) => {}
                Err(error) => return Err(error),
            }
            if let Some(whole) = listed.take_if(|listed| listed.from <= from) {
                return Ok(whole);
            }
        }
    }

    async fn query(&self, from: Timestamp, before: Option<Timestamp>, by_interval: bool) -> Result<Listing, ApiError> {
        let kinds = if by_interval { self.kinds() } else { Kinds::Daily };
        let mut conditions = vec![format!("CreatedDate >= {}", soql::second(from))];
        conditions.extend(before.map(|before| format!("CreatedDate < {}", soql::second(before))));
        if let Some(History { from, to, .. }) = self.history {
            // A backfill is about when the events happened, and takes every file that covers a part of that time.
            let period = if kinds == Kinds::Hourly { HOUR } else { DAY };
            conditions.push(format!("LogDate > {}", soql::second(from.minus(period))));
            conditions.extend(to.map(|to| format!("LogDate < {}", soql::second(to))));
        }
        conditions.extend(by_interval.then(|| interval_is(kinds)));
        if !self.config.has_wildcard() && !self.refuses_a_type.load(Relaxed) {
            conditions.push(format!("EventType IN {}", soql::list(self.config.named_types())));
        }
        let interval = if kinds == Kinds::Both { ", Interval" } else { "" };
        let ends_too_early = |file: &LogFile| {
            !file.is_daily && self.history.is_some_and(|history| file.log_date().plus(HOUR) <= history.from)
        };
        let mut pages = self.queries.ask(&format!(
            "SELECT {FIELDS}{interval} FROM EventLogFile WHERE {} ORDER BY CreatedDate, Id",
            conditions.join(" AND ")
        ));
        let (mut now, mut files, mut misfits) = (None, Vec::new(), Vec::new());
        while let Some(page) = pages.fetch().await? {
            now = now.or(Some(self.client.time_of(&page)));
            for row in pages.rows(&page)? {
                match LogFile::read(row.text(), kinds, !self.config.has_wildcard()) {
                    Ok(file) if ends_too_early(&file) => {}
                    Ok(file) => files.push(file),
                    Err(misfit) => misfits.push(*misfit),
                }
            }
        }
        let now = now.unwrap_or(Ok(from)).map_err(ApiError::Exchange)?;
        Ok(Listing { now, from, files, misfits })
    }
}

/// With no condition on `Interval`, Salesforce lists Daily files alone.
fn interval_is(kinds: Kinds) -> String {
    match kinds {
        Kinds::Hourly => format!("Interval = {}", soql::text("Hourly")),
        Kinds::Daily => format!("Interval = {}", soql::text("Daily")),
        Kinds::Both => format!("Interval IN {}", soql::list(["Hourly", "Daily"])),
    }
}

pub(crate) fn is_not_in_picklist(error: &ApiError) -> bool {
    matches!(error, ApiError::Refused { status: 400, message, .. } if message.contains("restricted picklist"))
}
