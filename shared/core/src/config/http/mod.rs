//! A source of type `http`.

#[cfg(test)]
mod catalogue;
mod credentials;
mod fetch;
mod fields;
mod inputs;
mod level;
mod login;
mod manners;
mod paging;
mod preset;
mod retention;
mod sent_time;
mod settings;
mod streams;
#[cfg(test)]
mod tests;
mod validate;
mod watermark;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

pub use self::fetch::Fetch;
pub use self::fields::Fields;
use self::fields::{TimePattern, Zone};
use self::level::LevelRule;
use self::login::OAuth2;
use self::manners::KnownError;
pub use self::paging::{Paging, PagingType, TokenAs};
pub use self::preset::Preset;
use self::retention::ShortLived;
pub use self::sent_time::{SentTime, TimeFormat};
pub use self::settings::HttpSource;
pub use self::watermark::{MarkType, UNTIL, Watermark};
use super::common::CommonConfig;
use super::connection::{Proxy, Tls};
use super::timing::{Sweeps, Timing};
use super::values::{Endpoint, Length};
use crate::model::Secret;
use crate::model::time::WrittenTime;
use crate::net::{Hmac, Pace};

/// One feed of an API that answers with JSON.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    /// Settings for a known API, which any other key overrides.
    preset: Option<String>,
    /// Inputs: those that the preset asks for, or any that the other keys name as `{{name}}`.
    #[serde(default, rename = "with")]
    #[schemars(with = "BTreeMap<String, Value>")]
    _with: IgnoredAny,
    /// The logs to read, each a feed of its own. An entry is a name, or has keys that override the source's.
    #[serde(default, rename = "streams")]
    #[schemars(with = "Vec<String>")]
    _streams: IgnoredAny,
    /// Where to ask.
    pub(super) url: Endpoint,
    /// The path to use when `url` has none.
    path: Option<String>,
    /// Whose log it is, where the URL does not say; of an email address, the domain counts. A cursor goes on against no other.
    account: Option<String>,
    /// Default GET.
    #[serde(default)]
    pub method: Method,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<String, Secret>,
    /// Added to the URL.
    #[serde(default)]
    pub query: BTreeMap<String, Secret>,
    /// The names of those in `query` that are also added to a link that lacks them.
    #[serde(default)]
    pub query_in_links: Fields,
    /// The JSON body of a POST, as a mapping or as text.
    body: Option<Value>,
    /// Where the watermark's and the paging's parameters go. Default `query` for GET, `body` for POST.
    params_in: Option<ParamsIn>,
    /// Sent in `token_header`, after `token_scheme`.
    pub token: Option<Secret>,
    /// Default Bearer, or none with `token_header`. A space follows it, unless it ends in `=`.
    token_scheme: Option<String>,
    /// Default Authorization.
    token_header: Option<String>,
    /// For basic authentication, with `password`.
    pub username: Option<String>,
    /// For basic authentication, with `username`.
    pub password: Option<Secret>,
    /// A token from a token endpoint.
    oauth2: Option<OAuth2>,
    /// Signs each request.
    pub hmac: Option<Hmac>,
    /// Such as `100/1m`: so many requests may go in a burst, and no more in that time, for all streams of one run. A 429 slows it.
    #[schemars(with = "Option<String>")]
    pub pace: Option<Pace>,
    /// Replies that mean something else than their status says. The first entry that matches counts.
    #[serde(default)]
    errors: Vec<KnownError>,
    /// Default: whichever the reply is.
    pub format: Option<ReplyFormat>,
    /// The dotted path of the array of items. Leave it out when the body is the array.
    pub items_field: Option<String>,
    /// True takes a reply without `items_field` for an empty page; where the body is the array, a reply with no body.
    #[serde(default)]
    pub items_optional: bool,
    /// A stricter `items_optional`: a reply without `items_field` is an empty page only if it has this field.
    pub empty_page_has: Option<String>,
    /// A field of the body that makes the reply a failure unless it is null, false, zero or empty. Default: the usual names.
    pub error_field: Option<String>,
    /// An item's key: a field, or a list of the fields that make it. Without it an item is known by its content.
    #[serde(default)]
    pub id_field: Fields,
    /// An item's time: a field, or a list of which the first that is present counts. Default: `watermark.from` for a timestamp mark.
    #[serde(default)]
    pub timestamp_field: Fields,
    /// A strftime pattern for the items' times, such as `%d/%m/%Y %H:%M:%S`. The usual forms need none.
    #[schemars(with = "Option<String>")]
    timestamp_format: Option<TimePattern>,
    /// The zone of an item's time that names none, such as `America/Los_Angeles` or `-08:00`. Default UTC.
    #[schemars(with = "Option<String>")]
    timezone: Option<Zone>,
    /// What gives an item its `level`: the worst that an entry finds. Default `info`.
    #[serde(default)]
    level: Vec<LevelRule>,
    /// Where an item has the common fields. False leaves them out, for the whole source.
    #[serde(default)]
    common: CommonConfig,
    /// For an API that lists links to its records. `id_field`, `timestamp_field` and `level` are then of those records.
    pub fetch: Option<Fetch>,
    /// The order of the items, if the API promises one. It saves requests.
    pub order: Option<ItemOrder>,
    /// The position, and how it is sent.
    pub watermark: Watermark,
    /// How the next page is asked for. Default `{type: watermark}`.
    #[serde(default)]
    pub paging: Paging,
    /// Where a feed with no cursor starts, for a timestamp mark or `start_param`. Default 1h.
    lookback: Option<Length>,
    /// How far behind the API's clock a poll stops, for a timestamp mark. Default 0.
    settle_window: Option<Length>,
    /// How long after its first read a window is read again, for a timestamp or an integer mark: one length or a list; 0 is off. Default `[1h, 6h, 2d]`.
    sweep_after: Option<Sweeps>,
    /// How long the API keeps its items. A longer pause in the polls raises `gap`. Default: the preset's, or unknown.
    retention: Option<Length>,
    /// For items that the API may keep for less long. A longer pause raises `gap` too.
    short_lived: Option<ShortLived>,
    /// A private CA and a client certificate, for the API and its token endpoint.
    #[serde(default)]
    tls: Tls,
    /// The proxy to go through, such as `http://proxy.example.com:3128`. Default: HTTPS_PROXY or HTTP_PROXY.
    proxy: Option<Proxy>,
    /// True lets a credential go to an `http://` URL that is not loopback.
    #[serde(default)]
    allow_http: bool,
    #[serde(skip)]
    secret_inputs: Vec<(String, Secret)>,
    #[serde(skip)]
    has_presets_format: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum Method {
    #[default]
    Get,
    Post,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum ParamsIn {
    Query,
    Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplyFormat {
    Json,
    Ndjson,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ItemOrder {
    OldestFirst,
    NewestFirst,
}

impl HttpConfig {
    /// The unit that `watermark.format` may be a slip for.
    pub fn other_unit(&self) -> Option<TimeFormat> {
        match self.watermark.unit().filter(|_| !self.has_presets_format)? {
            TimeFormat::Seconds => Some(TimeFormat::Milliseconds),
            TimeFormat::Milliseconds => Some(TimeFormat::Seconds),
            TimeFormat::Rfc3339 | TimeFormat::Rfc3339Seconds => None,
        }
    }

    pub fn url(&self) -> Url {
        let mut url = self.url.0.clone();
        if let (Some(path), "/") = (&self.path, url.path()) {
            url.set_path(path);
        }
        url
    }

    /// The members of a POST's body.
    pub fn body(&self) -> serde_json::Map<String, Value> {
        self.parsed_body().unwrap_or_default()
    }

    /// What every first request says: the URL's query, `query`, and the members of `body`, each as text.
    pub fn parameters(&self) -> Vec<(String, String)> {
        let query = self.query.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let body = self.body().into_iter().map(|(name, value)| (name, as_text(value)));
        self.url.0.query_pairs().into_owned().chain(query).chain(body).collect()
    }

    fn parsed_body(&self) -> Option<serde_json::Map<String, Value>> {
        match &self.body {
            Some(Value::String(text)) if text != super::de::UNRESOLVED => serde_json::from_str(text).ok(),
            Some(Value::String(_)) | None => Some(Default::default()),
            Some(other) => other.as_object().cloned(),
        }
    }

    pub fn sends_params_in_body(&self) -> bool {
        self.params_in.map_or(self.method == Method::Post, |place| place == ParamsIn::Body)
    }

    pub fn timing(&self) -> Timing {
        Timing::settling(0).with([self.lookback, self.settle_window], &self.sweep_after)
    }

    /// Reads an item's time, by `timestamp_format` or else in any of the usual forms.
    pub fn read_time(&self, text: &str) -> Option<WrittenTime> {
        let by_pattern = self.timestamp_format.as_ref().and_then(|pattern| WrittenTime::read_as(&pattern.0, text));
        by_pattern.or_else(|| WrittenTime::read(text))
    }

    /// A time as `watermark.format` has it.
    pub fn write_time(&self, time: jiff::Timestamp) -> Value {
        self.watermark.format().write(time, self.timezone().unwrap_or(&TimeZone::UTC))
    }

    /// `None` if UTC is only assumed.
    pub fn timezone(&self) -> Option<&TimeZone> {
        self.timezone.as_ref().map(|zone| &zone.0)
    }

    /// The fields of an item that its mark comes from.
    pub fn mark_fields(&self) -> &[String] {
        match (self.watermark.r#type, &self.watermark.from) {
            (MarkType::Opaque, _) => &[],
            (_, Some(field)) => std::slice::from_ref(field),
            (MarkType::Timestamp, None) => &self.timestamp_field,
            (MarkType::Integer, None) => {
                self.id_field.get(..1).filter(|_| self.id_field.len() == 1).unwrap_or_default()
            }
        }
    }

    /// The key that names [`Self::mark_fields`].
    pub fn mark_key(&self) -> &'static str {
        match (&self.watermark.from, self.watermark.r#type) {
            (None, MarkType::Timestamp) => "timestamp_field",
            (None, MarkType::Integer) => "id_field",
            _ => "watermark.from",
        }
    }

    /// The same for two feeds that read the same.
    fn request_in_short(&self) -> String {
        let headers = Vec::from_iter(self.headers.iter().map(|(name, value)| (name, value.expose())));
        let logins = [&self.token, &self.password].map(|secret| secret.as_ref().map(Secret::expose));
        let client = self.grant().map(|grant| (grant.token_url.to_string(), grant.client_id));
        serde_json::json!([self.url().as_str(), self.parameters(), headers, self.watermark.template, logins, client])
            .to_string()
    }
}
