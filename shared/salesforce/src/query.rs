//! Queries, page by page. A result ends only where Salesforce says so and nothing in its reply says otherwise.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::{HeaderMap, HeaderValue};
use serde::Deserialize;
use serde_json::Value;
use tidemark_core::decode::json::{Element, split_page};
use tidemark_core::model::Fault;
use tidemark_core::model::time::show_duration;
use tidemark_core::net::Aspect;
use tidemark_core::net::Page;

use crate::client::{encoded, strange};
use crate::{ApiError, Client, Excess};

/// Salesforce gives a query two minutes.
const LONGEST_QUERY: Duration = Duration::from_secs(125);

/// The queries of one feed during one poll, and what they learn of the org.
pub struct Queries {
    client: Arc<Client>,
    resource: &'static str,
    /// The keys that make these queries lighter.
    remedy: &'static str,
    wants_deleted_rows: AtomicBool,
    has_small_pages: AtomicBool,
}

impl Queries {
    /// `remedy` ends the error for a query that is too heavy.
    pub fn new(client: Arc<Client>, remedy: &'static str) -> Self {
        Self { client, resource: "query", remedy, wants_deleted_rows: false.into(), has_small_pages: false.into() }
    }

    pub fn in_the_tooling_api(self) -> Self {
        Self { resource: "tooling/query", ..self }
    }

    /// Also reads rows that are archived or in the Recycle Bin, unless the object refuses `queryAll`.
    pub fn with_deleted_rows(self) -> Self {
        Self { wants_deleted_rows: true.into(), ..self }
    }

    /// Whether a reply was too large, so that the least batch size is asked for.
    pub fn has_small_pages(&self) -> bool {
        self.has_small_pages.load(Relaxed)
    }

    pub fn ask(&self, soql: &str) -> Pages<'_> {
        self.pages(Next::Query(encoded(soql.trim_end())))
    }

    /// Goes on from a page of an earlier run's query.
    pub fn resume(&self, path: String) -> Pages<'_> {
        self.pages(Next::Page(path))
    }

    fn pages(&self, next: Next) -> Pages<'_> {
        Pages { queries: self, next, visited: BTreeSet::new(), given: 0, counted: None, limit: u64::MAX }
    }

    async fn first_page(&self, query: &str) -> Result<Page, ApiError> {
        if self.wants_deleted_rows.load(Relaxed) {
            match self.page(&self.client.path(&format!("queryAll?q={query}"))).await {
                Err(error) if refuses_query_all(&error) => self.wants_deleted_rows.store(false, Relaxed),
                answer => return answer,
            }
        }
        self.page(&self.client.path(&format!("{}?q={query}", self.resource))).await
    }

    async fn page(&self, path: &str) -> Result<Page, ApiError> {
        let mut answer = self.in_time(path).await;
        let is_too_large = answer.as_ref().is_err_and(|error| error.excess() == Some(Excess::Rows));
        if is_too_large && !self.has_small_pages.swap(true, Relaxed) {
            answer = self.in_time(path).await;
        }
        answer.map_err(|error| match error.excess() {
            Some(excess) => self.too_heavy(excess, Fault::from(error)),
            None => error,
        })
    }

    /// Gives up before the run does, so that the next query can be lighter. One asked late in a run proves nothing.
    async fn in_time(&self, path: &str) -> Result<Page, ApiError> {
        let mut headers = HeaderMap::new();
        if self.has_small_pages() {
            headers.insert("sforce-query-options", HeaderValue::from_static("batchSize=200"));
        }
        let (http, call) = (&self.client.http, self.client.get_with(path, headers));
        let patience = LONGEST_QUERY.min(http.time_left().mul_f64(0.9));
        if patience < LONGEST_QUERY && http.time_left() < self.client.budget / 2 {
            return call.await;
        }
        http.within(patience, call).await.unwrap_or_else(|| {
            let said = format!("Salesforce gave a query no answer within {}", show_duration(patience));
            Err(ApiError::TooHeavy { excess: Excess::Work, said })
        })
    }

    fn too_heavy(&self, excess: Excess, cause: impl std::fmt::Display) -> ApiError {
        ApiError::TooHeavy { excess, said: format!("{}; {}", cause.to_string().trim_end_matches('.'), self.remedy) }
    }
}

/// Only a refusal that will last. After a passing one, `query` would pass deleted rows by.
fn refuses_query_all(error: &ApiError) -> bool {
    let ApiError::Refused { status, code, message } = error else { return false };
    let is_lasting = ["UNSUPPORTED", "NOT_SUPPORTED", "INVALID_OPERATION", "INVALID_TYPE", "MALFORMED_QUERY"];
    matches!(status, 404 | 405 | 501)
        || is_lasting.iter().any(|words| code.contains(words))
        || *status < 500 && message.to_ascii_lowercase().replace(' ', "").contains("queryall")
}

enum Next {
    Query(String),
    Page(String),
    End,
}

/// One query's result. Call [`Pages::fetch`] and [`Pages::rows`] in turn.
pub struct Pages<'q> {
    queries: &'q Queries,
    next: Next,
    visited: BTreeSet<String>,
    given: u64,
    counted: Option<u64>,
    limit: u64,
}

/// The rows of one page, each as Salesforce wrote it.
pub type Rows<'a> = Vec<Element<'a>>;

/// Only `records` has a type, so that nothing else can fail a reply by its form.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope<'a> {
    #[serde(borrow)]
    records: Option<Rows<'a>>,
    done: Value,
    total_size: Value,
    next_records_url: Value,
    error: Value,
    errors: Value,
}

impl Pages<'_> {
    /// For a query with a `LIMIT`.
    pub fn limited_to(self, limit: Option<usize>) -> Self {
        Self { limit: limit.map_or(u64::MAX, |limit| limit as u64), ..self }
    }

    /// The next page, or `None` after the last.
    pub async fn fetch(&self) -> Result<Option<Page>, ApiError> {
        match &self.next {
            Next::Query(query) => self.queries.first_page(query).await.map(Some),
            Next::Page(path) => self.queries.page(path).await.map(Some),
            Next::End => Ok(None),
        }
    }

    /// Refuses a page that leaves the result short of Salesforce's own count, or of the offset in its link.
    pub fn rows<'a>(&mut self, page: &'a Page) -> Result<Rows<'a>, ApiError> {
        let rows = self.rows_however_few(page)?;
        let due = match self.next_path() {
            // Asking for it gives the better error, if it leads to another origin.
            Some(link) if link.contains("//") && self.given == 0 => None,
            Some(link) => link
                .rsplit_once('-')
                .and_then(|(_, offset)| offset.parse().ok())
                .filter(|offset| Some(*offset) < self.counted),
            None => self.counted,
        };
        match due.filter(|due| self.given < self.limit.min(*due)) {
            Some(counted) => {
                let cause = format!("Salesforce counted {counted} rows for a query, but sent {}", self.given);
                Err(self.queries.too_heavy(Excess::Rows, cause))
            }
            None => Ok(rows),
        }
    }

    /// For a caller that has its own way to tell whether a result is whole.
    pub fn rows_however_few<'a>(&mut self, page: &'a Page) -> Result<Rows<'a>, ApiError> {
        let split = split_page(page.body(), "records");
        let sound = split.and_then(|(rows, surround)| {
            let Envelope { done, total_size, next_records_url, error, errors, .. } =
                serde_json::from_str(&surround).ok()?;
            Some(Envelope { records: Some(rows), done, total_size, next_records_url, error, errors })
        });
        let reply = sound.map_or_else(|| self.queries.client.json(page), Ok)?;
        if let Some(error) = [&reply.error, &reply.errors].into_iter().find(|error| is_set(error)) {
            return Err(strange(&format!("an error: {}", self.queries.client.quote_message(&error.to_string()))));
        }
        let total = reply.total_size.as_u64().or_else(|| reply.total_size.as_str()?.parse().ok());
        let rows = reply.records.or((total == Some(0)).then(Vec::new)).ok_or_else(|| strange("no `records`"))?;
        self.given += rows.len() as u64;
        self.counted = self.counted.max(total);

        let done = reply.done.as_bool().or_else(|| reply.done.as_str()?.parse().ok());
        let has_all = self.counted == Some(self.given);
        self.next = match (reply.next_records_url.as_str().filter(|link| !link.is_empty()), done) {
            (_, Some(true)) | (None, None) if has_all => Next::End,
            (None, Some(true)) => Next::End,
            (None, _) => return Err(strange("an unfinished result and no next page")),
            (Some(link), _) if self.visited.insert(link.to_owned()) => Next::Page(link.to_owned()),
            (Some(_), _) => return Err(strange("an unfinished result and no next page that is new")),
        };
        let http = &self.queries.client.http;
        http.explain(Aspect::Items, || format!("{} in `records`", rows.len()));
        http.explain(Aspect::NextPage, || {
            self.next_path().map_or("none: the query is `done`", |_| "from `nextRecordsUrl`").to_owned()
        });
        Ok(rows)
    }

    /// `None` once the last page is in. A short page is not the last for that.
    pub fn next_path(&self) -> Option<&str> {
        if let Next::Page(path) = &self.next { Some(path) } else { None }
    }

    /// How many rows have come.
    pub fn given(&self) -> u64 {
        self.given
    }

    /// How many the query matched, if Salesforce says. For a Big Object it may be wrong.
    pub fn counted(&self) -> Option<u64> {
        self.counted
    }

    /// Whether fewer rows have come than Salesforce counted.
    pub fn is_short(&self) -> bool {
        self.counted.is_some_and(|counted| self.given < counted.min(self.limit))
    }

    /// For the doctor: reads the first page as a poll would, and says how many rows there are at least.
    pub async fn sample(mut self) -> Result<u64, ApiError> {
        if let Some(page) = self.fetch().await? {
            self.rows(&page)?;
        }
        Ok(self.counted.unwrap_or(0).max(self.given))
    }

    /// Reads the first page alone, for its count.
    pub async fn first_count(mut self) -> Result<Option<u64>, ApiError> {
        if let Some(page) = self.fetch().await? {
            self.rows_however_few(&page)?;
        }
        Ok(self.counted)
    }
}

fn is_set(error: &Value) -> bool {
    match error {
        Value::Null => false,
        Value::Bool(is_true) => *is_true,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(list) => !list.is_empty(),
        Value::Object(members) => !members.is_empty(),
    }
}
