//! Calls to one org during one poll.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tidemark_core::config::OrgConfig;
use tidemark_core::http::{Http, Page, Request, Response, date, request};
use tidemark_core::{Fault, Opened, SourceContext};

use crate::ApiError;
use crate::login::{Session, log_in};

/// The tokens of a warm process, by org. Salesforce blocks a user who logs in too often.
#[derive(Clone, Default)]
pub struct Sessions(Arc<Mutex<BTreeMap<String, Kept>>>);

struct Kept {
    /// A token is dropped when the config that it came from changes.
    config: OrgConfig,
    session: Arc<Session>,
}

impl Sessions {
    /// `None` for a source that has no org.
    pub fn client(&self, context: &SourceContext<'_>) -> Option<Client> {
        let (name, config) = context.org?;
        Some(self.connect(name, config, context.http.clone()))
    }

    pub(crate) fn connect(&self, name: &str, config: &OrgConfig, http: Http) -> Client {
        Client {
            name: name.to_owned(),
            config: config.clone(),
            http,
            sessions: self.clone(),
            logging_in: tokio::sync::Mutex::new(()),
            unusable: Mutex::new(None),
            paused: Mutex::new(None),
            logged_in_at: Mutex::new(None),
        }
    }
}

pub struct Client {
    name: String,
    config: OrgConfig,
    http: Http,
    sessions: Sessions,
    logging_in: tokio::sync::Mutex<()>,
    /// Set by the first call that finds the org unusable, so that the other feeds do not ask again.
    unusable: Mutex<Option<Fault>>,
    paused: Mutex<Option<Fault>>,
    /// Salesforce's clock, if this poll has logged in.
    logged_in_at: Mutex<Option<Timestamp>>,
}

/// A session, for an API that is not reached through [`Client`].
pub struct Access(Arc<Session>);

impl Access {
    pub fn token(&self) -> &tidemark_core::Secret {
        &self.0.token
    }

    pub fn instance_url(&self) -> &url::Url {
        &self.0.instance_url
    }

    pub fn org_id(&self) -> &str {
        &self.0.org_id
    }
}

/// One page of a query's result.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Rows<T> {
    pub records: Vec<T>,
    done: bool,
    /// How many rows the query matched, on all pages.
    #[serde(default)]
    pub total_size: u64,
    /// The path of the next page. A short page is not the end: this being `None` is.
    #[serde(rename = "nextRecordsUrl")]
    pub next: Option<String>,
}

impl Client {
    /// The path of a REST resource, such as `sobjects/EventLogFile/describe`.
    pub fn path(&self, resource: &str) -> String {
        format!("/services/data/v{}.0/{resource}", self.config.api_version())
    }

    /// The path of a Tooling API query's first page.
    pub fn tooling_query_path(&self, soql: &str) -> String {
        self.path(&format!("tooling/query?q={}", encoded(soql)))
    }

    /// The path of a record's body, such as an EventLogFile's `LogFile`.
    pub fn body_path(&self, object_resource: &str, id: &str, field: &str) -> String {
        self.path(&format!("{object_resource}/{}/{field}", encoded(id)))
    }

    /// The path of a query's first page.
    pub fn query_path(&self, soql: &str) -> String {
        self.path(&format!("query?q={}", encoded(soql)))
    }

    /// Reads a whole reply.
    pub async fn get(&self, path: &str) -> Result<Page, ApiError> {
        self.with_session(|session| async move {
            let reply = self.http.fetch(|| self.request(&session, path, "gzip")).await.map_err(ApiError::Exchange)?;
            self.note_usage(reply.headers());
            if reply.status() == 200 { Ok(reply) } else { Err(ApiError::from_reply(&self.http, &reply)) }
        })
        .await
    }

    /// Opens a reply that is too large to hold.
    pub async fn download(&self, path: &str, compressed: bool) -> Result<Response, ApiError> {
        let encoding = if compressed { "gzip" } else { "identity" };
        self.with_session(|session| async move {
            let reply =
                self.http.download(|| self.request(&session, path, encoding)).await.map_err(ApiError::Exchange)?;
            self.note_usage(reply.headers());
            match reply.status().as_u16() {
                200 => Ok(reply),
                _ => Err(ApiError::from_reply(&self.http, &self.http.head_of(reply).await)),
            }
        })
        .await
    }

    /// Parses a reply.
    pub fn json<'a, T: Deserialize<'a>>(&self, page: &'a Page) -> Result<T, ApiError> {
        serde_json::from_slice(page.body()).map_err(|error| {
            let is_json = page.body().trim_ascii_start().starts_with(b"{");
            // Not serde's message, which may quote a value that is to be redacted.
            let place = format!("unexpected JSON, at line {} column {}", error.line(), error.column());
            strange(&if is_json { place } else { self.http.excerpt(page.body()) })
        })
    }

    /// Parses the page of a query that came from `path`.
    pub fn rows<'a, T: Deserialize<'a>>(&self, path: &str, page: &'a Page) -> Result<Rows<T>, ApiError> {
        let mut rows: Rows<T> = self.json(page)?;
        rows.next = rows.next.filter(|_| !rows.done);
        if !rows.done && rows.next.as_deref().is_none_or(|next| next == path) {
            return Err(strange("an unfinished result and no next page"));
        }
        Ok(rows)
    }

    /// Salesforce's clock when it sent `page`.
    pub fn time_of(&self, page: &Page) -> Result<Timestamp, Fault> {
        let missing = "Salesforce's reply has no Date header, so its clock is unknown; does a proxy remove it?";
        date(page.headers()).ok_or_else(|| Fault::Failed(missing.to_owned()))
    }

    /// Salesforce's clock, for a poll that has no reply to read it from yet. It costs no API call.
    pub async fn time_now(&self) -> Result<Timestamp, Fault> {
        let session = self.session(None).await?;
        if let Some(at_login) = *self.logged_in_at.lock() {
            return Ok(at_login);
        }
        let versions = session.instance_url.join("/services/data/").unwrap_or_else(|_| session.instance_url.clone());
        self.time_of(&self.http.fetch(|| request(Method::GET, &versions, HeaderMap::new(), Bytes::new())).await?)
    }

    /// A guess at Salesforce's clock, good enough to choose what to ask for. Bounds come from [`Client::time_of`].
    pub async fn likely_time(&self) -> Result<Timestamp, ApiError> {
        let skew = self.session(None).await?.skew;
        let ours = self.http.signing_time();
        Ok(ours.checked_add(skew).unwrap_or(ours))
    }

    /// A feed's opening, with the org's labels.
    pub async fn opened(&self, now: Timestamp, event_type: &str) -> Result<Opened, Fault> {
        let opened = Opened::new(now, event_type).label("org", &self.name).label("sf_org_id", &self.org_id().await?);
        Ok(self.config.environment.iter().fold(opened, |opened, value| opened.label("environment", value)))
    }

    /// A session other than `expired`.
    pub async fn access(&self, expired: Option<&Access>) -> Result<Access, Fault> {
        Ok(Access(self.session(expired.map(|access| &access.0)).await?))
    }

    pub(crate) async fn org_id(&self) -> Result<String, Fault> {
        Ok(self.session(None).await?.org_id.clone())
    }

    /// Reads `Sforce-Limit-Info: api-usage=25/5000`, and makes no further call once the reserve is reached.
    fn note_usage(&self, headers: &HeaderMap) {
        let usage = || {
            let mut parts = headers.get("sforce-limit-info")?.to_str().ok()?.split([',', ';']);
            let (used, max) = parts.find_map(|part| part.trim().strip_prefix("api-usage="))?.split_once('/')?;
            used.parse::<u64>().ok().zip(max.parse::<u64>().ok())
        };
        let Some((used, max)) = usage() else { return };
        self.http.note_api_usage(used, max);
        if let Some(reserve) = self.config.api_reserve(max).filter(|reserve| max.saturating_sub(used) <= *reserve) {
            let why = format!(
                "the org has used {used} of {max} daily API calls, and `api_reserve` keeps {reserve} for others; \
                 wait for the usage to fall, or lower it"
            );
            *self.paused.lock() = Some(Fault::Paused(why));
        }
    }

    pub fn org_name(&self) -> &str {
        &self.name
    }

    fn request(&self, session: &Session, path: &str, encoding: &'static str) -> Result<Request, Fault> {
        let url = session.instance_url.join(path).ok().filter(|url| url.origin() == session.instance_url.origin());
        let url =
            url.ok_or_else(|| Fault::Failed("Salesforce linked to another origin, which gets no token".into()))?;
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, self.http.secret_header("Bearer ", &session.token)?),
            (ACCEPT_ENCODING, HeaderValue::from_static(encoding)),
        ]);
        request(Method::GET, &url, headers, Bytes::new())
    }

    /// Makes a call, and after a 401 makes it once more with a new token.
    async fn with_session<T, F>(&self, call: impl Fn(Arc<Session>) -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, ApiError>>,
    {
        if let Some(fault) = self.paused.lock().clone() {
            return Err(ApiError::OrgUnusable(fault));
        }
        let session = self.session(None).await?;
        let mut result = call(session.clone()).await;
        if let Err(ApiError::Refused { status: 401, .. }) = result {
            result = call(self.session(Some(&session)).await?).await;
        }
        result.map_err(|error| {
            let remedy = match error {
                ApiError::Refused { status: 401, .. } => "a new token was refused too; check the app's `api` scope",
                _ if error.has_code("REQUEST_LIMIT_EXCEEDED") => {
                    "the org is over its API quota or its limit of long calls; polling resumes when that clears"
                }
                _ => return error,
            };
            self.give_up(Fault::Failed(format!("{}; {remedy}", Fault::from(error))))
        })
    }

    /// Feeds that meet the same `expired` token share one new login.
    async fn session(&self, expired: Option<&Arc<Session>>) -> Result<Arc<Session>, ApiError> {
        let _only_one = self.logging_in.lock().await;
        if let Some(fault) = self.unusable.lock().clone() {
            return Err(ApiError::OrgUnusable(fault));
        }
        let is_good =
            |kept: &&Kept| kept.config == self.config && expired.is_none_or(|e| !Arc::ptr_eq(e, &kept.session));
        if let Some(kept) = self.sessions.0.lock().get(&self.name).filter(is_good) {
            return Ok(kept.session.clone());
        }
        self.sessions.0.lock().remove(&self.name);
        let session = Arc::new(log_in(&self.http, &self.config).await.map_err(|fault| self.give_up(fault))?);
        *self.logged_in_at.lock() = session.started;
        self.sessions
            .0
            .lock()
            .insert(self.name.clone(), Kept { config: self.config.clone(), session: session.clone() });
        Ok(session)
    }

    fn give_up(&self, fault: Fault) -> ApiError {
        ApiError::OrgUnusable(self.unusable.lock().get_or_insert(fault).clone())
    }
}

fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn strange(what: &str) -> ApiError {
    ApiError::Exchange(Fault::Failed(format!("Salesforce answered a query with {what}")))
}
