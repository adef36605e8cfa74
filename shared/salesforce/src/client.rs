//! Calls to one org during one poll.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CACHE_CONTROL};
use http::{HeaderMap, HeaderValue, Method};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tidemark_core::model::time::TimeExt;
use tidemark_core::model::{Fault, NOT_SHOWN, without_values};
use tidemark_core::net::{
    Authenticator, Http, Page, Renewal, Request, Response, date, decoded, is_html, reply_in_utf8, request,
};
use tidemark_core::source::{Opened, SourceContext};

use crate::login::Session;
use crate::sessions::Logins;
use crate::{Access, ApiError, Excess};

/// Lists the API versions. It needs no token, and costs no API call.
const VERSIONS: &str = "/services/data/";
/// How long an address from an earlier poll may be silent before a login checks that the org is still there.
const LONGEST_DOUBT: Duration = Duration::from_secs(30);
/// How far a reply's `Date` may be from the clock that the login showed.
const CLOCK_TOLERANCE: Duration = Duration::from_mins(4);

pub struct Client {
    logins: Logins,
    pub http: Http,
    /// How long the poll had for reading when it began.
    pub(crate) budget: Duration,
    has_been_served: AtomicBool,
    /// The org's newest API version, if it lacks the default.
    older_version: OnceLock<u32>,
    paused: Mutex<Option<Fault>>,
    /// Whether errors must quote no value of a record.
    hides_values: bool,
}

/// Why a call with one session gave no result.
enum Miss {
    /// The reply is dated by another clock than the login was.
    OtherClock(Timestamp),
    Error(ApiError),
}

impl Miss {
    fn may_be_the_version(&self) -> bool {
        matches!(self, Self::Error(error @ ApiError::Refused { status, .. })
            if matches!(status, 404 | 410) || error.has_code("UNSUPPORTED_API_VERSION"))
    }

    fn wants_a_login(&self) -> bool {
        match self {
            Self::OtherClock(_) | Self::Error(ApiError::Refused { status: 401, .. }) => true,
            Self::Error(error) => error.has_code("INVALID_SESSION_ID"),
        }
    }
}

impl From<ApiError> for Miss {
    fn from(error: ApiError) -> Self {
        Self::Error(error)
    }
}

impl Client {
    /// `None` for a source that has no org.
    pub fn of(context: &SourceContext<'_>) -> Option<Self> {
        let (name, config) = context.org?;
        let client = Self::new(Logins::new(name, config, context.http.clone(), context.kept()));
        Some(Self { hides_values: context.config.hides_values(), ..client })
    }

    pub(crate) fn new(logins: Logins) -> Self {
        let http = logins.http.clone();
        let (has_been_served, older_version, paused) = Default::default();
        Self { logins, budget: http.time_left(), http, has_been_served, older_version, paused, hides_values: false }
    }

    fn refusal(&self, reply: &Page) -> ApiError {
        let (code, message) = match ApiError::reported_in(reply.body()) {
            Some((error_code, message)) => {
                // A query's error first quotes the query, and says what is wrong only at the end.
                let cause = message.rsplit_once("ERROR at Row:").map_or(&*message, |(_, cause)| cause);
                let cause =
                    cause.split_once('\n').filter(|_| cause.len() < message.len()).map_or(cause, |(_, rest)| rest);
                (self.http.excerpt(error_code.as_bytes()), self.quote_message(cause))
            }
            None => (String::new(), self.quote_body(reply.body())),
        };
        ApiError::Refused { status: reply.status().as_u16(), code, message }
    }

    /// An error's message, which may quote the Ids in a query.
    pub(crate) fn quote_message(&self, message: &str) -> String {
        self.http.excerpt(if self.hides_values { without_values(message) } else { message.to_owned() }.as_bytes())
    }

    /// A body that is not what it should be, and may be records.
    pub(crate) fn quote_body(&self, body: &[u8]) -> String {
        let may_quote = !self.hides_values || is_html(body) || body.is_empty();
        if may_quote { self.http.excerpt(body) } else { NOT_SHOWN.to_owned() }
    }

    /// The path of a REST resource, such as `sobjects/EventLogFile/describe`.
    pub fn path(&self, resource: &str) -> String {
        format!("{VERSIONS}v{}.0/{resource}", self.logins.config.api_version())
    }

    /// The path of a record's body, such as an EventLogFile's `LogFile`.
    pub fn body_path(&self, object_resource: &str, id: &str, field: &str) -> String {
        self.path(&format!("{object_resource}/{}/{field}", encoded(id)))
    }

    /// The API version in use, which is below the default in an org that lacks that.
    pub fn api_version(&self) -> u32 {
        self.older_version.get().copied().unwrap_or(self.logins.config.api_version())
    }

    /// The version that the config names, if it does.
    pub fn chosen_api_version(&self) -> Option<u32> {
        self.logins.config.chosen_api_version()
    }

    /// Reads a whole reply.
    pub async fn get(&self, path: &str) -> Result<Page, ApiError> {
        self.get_with(path, HeaderMap::new()).await
    }

    pub(crate) async fn get_with(&self, path: &str, headers: HeaderMap) -> Result<Page, ApiError> {
        let headers = &headers;
        self.with_session(|session| async move {
            let asked = self.http.signing_time();
            let reply = self.http.fetch_undecoded(|| self.request(&session, path, "gzip", headers.clone())).await;
            let (head, body) = reply.map_err(ApiError::Exchange)?.into_parts();
            self.note_usage(&head.headers);
            let body = decoded(&body).map_err(|said| ApiError::TooHeavy { excess: Excess::Rows, said })?;
            let body = reply_in_utf8(&head.headers, body);
            let reply = Page::from_parts(head, body);
            if reply.status() != 200 || is_html(reply.body()) || ApiError::reported_in(reply.body()).is_some() {
                return Err(self.refusal(&reply).into());
            }
            self.check_date(&session, &reply, asked).map(|()| reply)
        })
        .await
    }

    /// Opens a reply that is too large to hold.
    pub async fn download(&self, path: &str, compressed: bool) -> Result<Response, ApiError> {
        let encoding = if compressed { "gzip" } else { "identity" };
        self.with_session(|session| async move {
            let reply = self.http.download(|| self.request(&session, path, encoding, HeaderMap::new())).await;
            let reply = reply.map_err(ApiError::Exchange)?;
            self.note_usage(reply.headers());
            match reply.status().as_u16() {
                200 => Ok(reply),
                _ => Err(self.refusal(&self.http.head_of(reply).await).into()),
            }
        })
        .await
    }

    /// Parses a reply.
    pub fn json<'a, T: Deserialize<'a>>(&self, page: &'a Page) -> Result<T, ApiError> {
        serde_json::from_slice(page.body()).map_err(|error| {
            let is_json = matches!(page.body().trim_ascii_start(), [b'{' | b'[', ..]);
            // Not serde's message, which may quote a value that is to be redacted.
            let place = format!("unexpected JSON, at line {} column {}", error.line(), error.column());
            strange(&if is_json { place } else { self.quote_body(page.body()) })
        })
    }

    /// Salesforce's clock when it sent `page`.
    pub fn time_of(&self, page: &Page) -> Result<Timestamp, Fault> {
        let missing = "Salesforce's reply has no Date header, so its clock is unknown; does a proxy remove it?";
        date(page.headers()).ok_or_else(|| Fault::Failed(missing.to_owned()))
    }

    /// Salesforce's clock, for a poll that has no reply to read it from yet. It costs no API call.
    pub async fn time_now(&self) -> Result<Timestamp, Fault> {
        let session = self.logins.session(None).await?;
        if let Some(at_login) = self.logins.logged_in_at() {
            return Ok(at_login);
        }
        let asked = self.http.signing_time();
        let reply = self.http.within(self.doubt(), self.versions(&session)).await.and_then(Result::ok);
        match reply.filter(|reply| reply.status() == 200 && self.check_date(&session, reply, asked).is_ok()) {
            Some(reply) => self.time_of(&reply),
            None => {
                // The org may have moved, and a login shows the clock too.
                let started = self.logins.session(Some(&session)).await?.started;
                started.map_or_else(|| self.time_of(&Page::default()), Ok)
            }
        }
    }

    /// A guess at Salesforce's clock, good enough to choose what to ask for. Bounds come from [`Client::time_of`].
    pub async fn likely_time(&self) -> Result<Timestamp, ApiError> {
        let skew = self.logins.session(None).await?.skew;
        let ours = self.http.signing_time();
        Ok(ours.checked_add(skew).unwrap_or(ours))
    }

    /// A feed's opening, with the org's labels.
    pub async fn opened(&self, now: Timestamp, event_type: &str) -> Result<Opened, Fault> {
        let id = self.org_id().await?;
        let opened = Opened::new(now, event_type).label("org", self.org_name()).label("sf_org_id", &id);
        // An Id may come with 15 characters or 18.
        let opened = opened.origin(format!("the org {id:.15}"));
        Ok(self.logins.config.environment.iter().fold(opened, |opened, value| opened.label("environment", value)))
    }

    pub(crate) async fn org_id(&self) -> Result<String, Fault> {
        Ok(self.logins.session(None).await?.org_id.clone())
    }

    pub fn org_name(&self) -> &str {
        &self.logins.name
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
        let reserve = self.logins.config.api_reserve(max);
        if let Some(reserve) = reserve.filter(|reserve| max.saturating_sub(used) <= *reserve) {
            let why = format!(
                "the org has used {used} of {max} daily API calls, and `api_reserve` keeps {reserve} for others; \
                 wait for the usage to fall, or lower it"
            );
            *self.paused.lock() = Some(Fault::Paused(why));
        }
    }

    /// A cache's old reply would hide new rows, and a date ahead would carry a cursor past rows still to come.
    fn check_date(&self, session: &Session, reply: &Page, asked: Timestamp) -> Result<(), Miss> {
        let theirs = |ours: Timestamp| ours.checked_add(session.skew).unwrap_or(ours);
        let latest = theirs(self.http.signing_time()).plus(session.skew_slack + CLOCK_TOLERANCE);
        let likely = theirs(asked).minus(CLOCK_TOLERANCE)..=latest;
        let odd = date(reply.headers()).filter(|date| session.started.is_some() && !likely.contains(date));
        odd.map_or(Ok(()), |date| Err(Miss::OtherClock(date)))
    }

    fn request(
        &self,
        session: &Session,
        path: &str,
        encoding: &'static str,
        mut headers: HeaderMap,
    ) -> Result<Request, Fault> {
        let path = match (self.older_version.get(), path.strip_prefix(&self.path(""))) {
            (Some(version), Some(resource)) => format!("{VERSIONS}v{version}.0/{resource}"),
            _ => path.to_owned(),
        };
        let url = session.instance_url.join(&path).ok().filter(|url| url.origin() == session.instance_url.origin());
        let url =
            url.ok_or_else(|| Fault::Failed("Salesforce linked to another origin, which gets no token".into()))?;
        headers.extend([
            (AUTHORIZATION, self.http.secret_header("Bearer ", &session.token)?),
            (ACCEPT_ENCODING, HeaderValue::from_static(encoding)),
            (CACHE_CONTROL, HeaderValue::from_static("no-cache")),
        ]);
        request(Method::GET, &url, headers, Bytes::new())
    }

    async fn versions(&self, session: &Session) -> Result<Page, Fault> {
        let url = session.instance_url.join(VERSIONS).unwrap_or_else(|_| session.instance_url.clone());
        let headers = HeaderMap::from_iter([(CACHE_CONTROL, HeaderValue::from_static("no-cache"))]);
        self.http.fetch(|| request(Method::GET, &url, headers.clone(), Bytes::new())).await
    }

    /// After a refusal that may be of the API version: whether this poll has gone down to one that the org has.
    async fn steps_down(&self, session: &Session) -> Result<bool, ApiError> {
        let wanted = self.logins.config.api_version();
        let listed = self.versions(session).await.ok().and_then(|page| self.json::<Vec<Value>>(&page).ok());
        let major = |entry: &Value| entry["version"].as_str()?.strip_suffix(".0")?.parse::<u32>().ok();
        let served: Vec<u32> = listed.iter().flatten().filter_map(major).collect();
        let Some(newest) = served.iter().max().filter(|_| !served.contains(&wanted)) else { return Ok(false) };
        if *newest > wanted || self.chosen_api_version().is_some() {
            let why = format!("the org does not have API version {wanted}.0; set `api_version` to {newest}.0");
            return Err(self.logins.give_up(Fault::Failed(why)));
        }
        self.older_version.get_or_init(|| *newest);
        Ok(true)
    }

    fn doubt(&self) -> Duration {
        LONGEST_DOUBT.min(self.http.time_left() / 3)
    }

    /// Makes a call, and once more if it shows that the org has moved, the token has expired or the version is too new.
    async fn with_session<T, F>(&self, call: impl Fn(Arc<Session>) -> F) -> Result<T, ApiError>
    where
        F: Future<Output = Result<T, Miss>>,
    {
        if let Some(fault) = self.paused.lock().clone() {
            return Err(ApiError::OrgUnusable(fault));
        }
        let call = |session| Box::pin(call(session));
        let was_served = self.has_been_served.load(Relaxed);
        let (mut session, mut result) = self.wherever_the_org_is(&call, was_served).await?;
        let (mut renewal, mut may_step_down) = (Renewal::default(), !was_served);
        while let Err(miss) = &result {
            if miss.wants_a_login()
                && let Some(Access(renewed)) =
                    renewal.after_refusal(self, &Access(session.clone())).await.map_err(ApiError::OrgUnusable)?
            {
                session = renewed;
            } else if !(miss.may_be_the_version()
                && std::mem::take(&mut may_step_down)
                && self.steps_down(&session).await?)
            {
                break;
            }
            result = call(session.clone()).await;
        }
        self.has_been_served.fetch_or(result.is_ok(), Relaxed);
        result.map_err(|miss| self.explain(miss))
    }

    /// Follows the org if its address is silent, or answers as one that it has left would.
    async fn wherever_the_org_is<T, F>(
        &self,
        call: &impl Fn(Arc<Session>) -> F,
        was_served: bool,
    ) -> Result<(Arc<Session>, Result<T, Miss>), ApiError>
    where
        F: Future<Output = Result<T, Miss>> + Unpin,
    {
        let session = self.logins.session(None).await?;
        let mut first = call(session.clone());
        let early =
            if was_served { Some((&mut first).await) } else { self.http.within(self.doubt(), &mut first).await };
        let may_have_moved = match &early {
            None | Some(Err(Miss::Error(ApiError::Exchange(_)))) => true,
            Some(Err(Miss::Error(error @ ApiError::Refused { status, .. }))) => {
                matches!(status, 200 | 300..400 | 404 | 410 | 420 | 421 | 502..) && !(was_served && error.is_gone())
            }
            Some(_) => false,
        };
        if may_have_moved && let Some(moved) = self.logins.after_move(&session).await {
            return Ok((moved.clone(), call(moved).await));
        }
        match early {
            Some(result) => Ok((session, result)),
            None => Ok((session, first.await)),
        }
    }

    fn explain(&self, miss: Miss) -> ApiError {
        let error = match miss {
            Miss::Error(error) => error,
            Miss::OtherClock(date) => {
                return strange(&format!(
                    "the Date {date}, far from its login's; does a proxy cache or redate replies?"
                ));
            }
        };
        let remedy = match error {
            ApiError::Refused { status: 401, .. } => "a new token was refused too; check the app's `api` scope",
            _ if error.has_code("REQUEST_LIMIT_EXCEEDED") => {
                "the org is over its API quota or its limit of long calls; polling resumes when that clears"
            }
            _ => return error,
        };
        self.logins.give_up(Fault::Failed(format!("{}; {remedy}", Fault::from(error))))
    }
}

impl Authenticator for Client {
    type Credential = Access;

    async fn credential(&self) -> Result<Access, Fault> {
        Ok(Access(self.logins.session(None).await?))
    }

    async fn renewed(&self, refused: &Access) -> Result<Option<Access>, Fault> {
        Ok(Some(Access(self.logins.session(Some(&refused.0)).await?)))
    }
}

pub(crate) fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub(crate) fn strange(what: &str) -> ApiError {
    ApiError::Exchange(Fault::Failed(format!("Salesforce answered a query with {what}")))
}
